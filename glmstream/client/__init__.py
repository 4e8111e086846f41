"""HTTP, SSE, providers and retries."""

from glmstream.client.body import aiter_events, iter_events
from glmstream.client.clients import AsyncClient, Client
from glmstream.client.dialects import tool_choice_for_anthropic
from glmstream.client.endpoint import resolve
from glmstream.client.providers import PROVIDERS, Provider
from glmstream.client.request import ModelOptions, build_body, check_options, encode, forced_name
from glmstream.client.retry import backoff, is_retried_by_client, retry_delay
from glmstream.client.streams import AsyncStream, Stream

__all__ = [
    "PROVIDERS",
    "AsyncClient",
    "AsyncStream",
    "Client",
    "ModelOptions",
    "Provider",
    "Stream",
    "aiter_events",
    "backoff",
    "build_body",
    "check_options",
    "encode",
    "forced_name",
    "is_retried_by_client",
    "iter_events",
    "resolve",
    "retry_delay",
    "tool_choice_for_anthropic",
]
