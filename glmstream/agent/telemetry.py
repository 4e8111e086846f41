"""The audit log, and OpenTelemetry spans by the GenAI conventions. Neither holds any text."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from glmstream.agent.step import Step
from glmstream.client import AsyncClient
from glmstream.core import Turn, Usage, digest
from glmstream.tools import legal_name

audit_logger = logging.getLogger("glmstream.audit")
Attributes = dict[str, Any]


def audit(step: int, call_id: str, name: str, arguments: Any, status: str, seconds: float) -> None:
    """Log one call at INFO. The fields are also attributes of the record."""
    if audit_logger.isEnabledFor(logging.INFO):
        fields = {
            "step": step,
            "tool": legal_name(name),
            "call_id": legal_name(call_id),
            "arguments_digest": digest(arguments),
            "status": status,
            "duration_ms": round(seconds * 1000, 1),
        }
        audit_logger.info(" ".join(f"{key}=%s" for key in fields), *fields.values(), extra=fields)


@cache
def _trace() -> Any:
    try:
        from opentelemetry import trace
    except ImportError:
        return None
    return trace


@contextmanager
def span(operation: str, subject: str, attributes: Attributes) -> Iterator[Attributes]:
    """A span, if a tracer provider is set up. What is put in the yielded dict is added to it."""
    found: Attributes = {}
    trace = _trace()
    tracer = trace and trace.get_tracer("glmstream")
    if not tracer or type(tracer) is trace.ProxyTracer:
        yield found
        return
    with tracer.start_as_current_span(
        f"{operation} {subject}".strip(),
        kind=trace.SpanKind.CLIENT if operation == "chat" else trace.SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation, **attributes},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield found
        finally:
            current.set_attributes(
                {key: value for key, value in found.items() if value is not None}
            )
            if found.get("error.type"):
                current.set_status(trace.StatusCode.ERROR)


def usage_attributes(usage: Usage) -> Attributes:
    """Token counts under their conventional names."""
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens,
    }


def route_attributes(model: str, client: AsyncClient, conversation_id: str | None) -> Attributes:
    """Who is asked."""
    url = client.settings.endpoint.url
    return {
        "gen_ai.provider.name": client.provider.name,
        "gen_ai.request.model": model,
        "server.address": url.host,
        "server.port": url.port or (443 if url.scheme == "https" else 80),
    } | ({"gen_ai.conversation.id": conversation_id} if conversation_id else {})


@contextmanager
def chat_span(step: Step, conversation_id: str | None) -> Iterator[Callable[[Turn], None]]:
    """The span of one request. Call what it yields with the turn."""

    def report(turn: Turn) -> None:
        found.update(usage_attributes(turn.usage))
        found["gen_ai.response.id"] = turn.id or None
        found["gen_ai.response.model"] = turn.model or None
        found["gen_ai.response.finish_reasons"] = [turn.finish_reason or turn.outcome]
        found["error.type"] = turn.error and turn.error.kind

    about = route_attributes(step.model, step.client, conversation_id)
    with span("chat", step.model, about | {"gen_ai.request.stream": True}) as found:
        yield report
