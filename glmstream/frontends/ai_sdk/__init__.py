"""The Vercel AI SDK's UI message stream, as `useChat` speaks it."""

from glmstream.frontends.ai_sdk.messages import to_messages
from glmstream.frontends.ai_sdk.request import parse_request
from glmstream.frontends.ai_sdk.stream import HEADERS, Encoder, encoder_for

__all__ = ["HEADERS", "Encoder", "encoder_for", "parse_request", "to_messages"]
