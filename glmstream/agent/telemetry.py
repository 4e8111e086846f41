"""The audit log, and OpenTelemetry spans by the GenAI conventions. Neither holds any text."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from glmstream.core import Usage, digest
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
    }
