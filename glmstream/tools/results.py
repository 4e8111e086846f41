"""What the model is told about a call."""

import json
import logging
from typing import Any

from glmstream.core import ToolResult, dumps, encodable
from glmstream.tools.context import ToolError
from glmstream.tools.definition import legal_name

logger = logging.getLogger("glmstream.tools")

_ROOM_FOR_ERRORS = 2000  # However small the limit on results, our own explanations fit.


def unknown_outcome() -> ToolError:
    """The failure of a write that was started and never reported back."""
    return ToolError(
        "The tool was started but did not report back, so it may or may not have taken effect. "
        "Do not call it again before checking.",
        code="outcome_unknown",
    )


def not_run(why: str) -> ToolError:
    """The failure of a call that never started."""
    return ToolError(f"Not run: {why}.", code="not_run")


def jsonable(value: Any) -> Any:
    """Dataclasses, pydantic models, dates and the like as plain JSON values."""
    return json.loads(_to_json(value))


def _to_json(value: Any) -> str:
    from pydantic_core import to_json

    return to_json(value, inf_nan_mode="strings").decode()


def result_of(call_id: str, name: str, value: Any, max_chars: int = _ROOM_FOR_ERRORS) -> ToolResult:
    """The result for what a tool returned, or for a `ToolError`."""
    if isinstance(value, ToolError):
        body = {
            "ok": False,
            "error_code": value.code,
            "error": _cut(encodable(str(value)), max(max_chars, _ROOM_FOR_ERRORS)),
            "retryable": value.retryable,
        }
        if value.retry_after_ms is not None:
            body["retry_after_ms"] = value.retry_after_ms
        return ToolResult(call_id, name, dumps(body).decode(), value.code)
    try:
        # Some servers refuse an empty message, so the empty string goes as JSON.
        text = encodable(value) if isinstance(value, str) and value else _to_json(value)
    except Exception:
        # The tool did run: calling this a failure would invite the model to repeat a write.
        logger.exception("The result of %s cannot be serialised", legal_name(name))
        text = "The tool succeeded, but its result could not be turned into JSON."
    return ToolResult(call_id, name, _cut(text, max_chars))


def _cut(text: str, max_chars: int) -> str:
    if len(text) <= max_chars:
        return text
    return f"{text[:max_chars]}\n[Truncated: cut after {max_chars} of {len(text)} characters.]"


def read_error(content: Any) -> dict[str, Any] | None:
    """The failure in a stored tool message's content, if it is one."""
    if isinstance(content, str) and content.startswith('{"ok":false,"error_code":'):
        try:
            return dict(json.loads(content))
        except ValueError:
            return None
    return None
