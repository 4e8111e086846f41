"""HTTP, SSE, providers and retries."""

from glmstream.client.body import aiter_events, iter_events
from glmstream.client.clients import AsyncClient, Client
from glmstream.client.endpoint import resolve
from glmstream.client.exchange import RETRIED_BY_CLIENT
from glmstream.client.providers import PROVIDERS, Provider
from glmstream.client.request import ModelOptions, build_body, check_options, encode, forced_name
from glmstream.client.retry import backoff
from glmstream.client.streams import AsyncStream, Stream

__all__ = [
    "PROVIDERS",
    "RETRIED_BY_CLIENT",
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
    "iter_events",
    "resolve",
]
