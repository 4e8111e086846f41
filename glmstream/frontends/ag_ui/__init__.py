"""AG-UI 1.0, as `HttpAgent` speaks it."""

from glmstream.frontends.ag_ui.messages import to_messages
from glmstream.frontends.ag_ui.request import parse_request
from glmstream.frontends.ag_ui.stream import HEADERS, Encoder, encoder_for

__all__ = ["HEADERS", "Encoder", "encoder_for", "parse_request", "to_messages"]
