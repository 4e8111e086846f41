"""What the model is told about a call."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from glmstream.core import Source, ToolResult, encodable, error_content, shortened
from glmstream.tools.context import ToolError
from glmstream.tools.definition import legal_name

logger = logging.getLogger("glmstream.tools")

_ROOM_FOR_ERRORS = 2000  # However small the limit on results, our own explanations fit.


@dataclass(frozen=True, slots=True)
class ToolReturn:
    """A result with more to it than the `value` that the model reads."""

    value: Any
    images: Sequence[str] = ()
    ui: Any = None
    sources: Sequence[Source] = ()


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
        message = shortened(encodable(str(value)), max(max_chars, _ROOM_FOR_ERRORS))
        content = error_content(
            value.code, message, retryable=value.retryable, retry_after_ms=value.retry_after_ms
        )
        return ToolResult(call_id, name, content, value.code)
    if isinstance(value, ToolReturn):
        return replace(
            result_of(call_id, name, value.value, max_chars),
            images=tuple(value.images),
            ui=jsonable(value.ui),
            sources=tuple(value.sources),
        )
    try:
        # Some servers refuse an empty message, so the empty string goes as JSON.
        text = encodable(value) if isinstance(value, str) and value else _to_json(value)
    except Exception:
        # The tool did run: calling this a failure would invite the model to repeat a write.
        logger.exception("The result of %s cannot be serialised", legal_name(name))
        text = "The tool succeeded, but its result could not be turned into JSON."
    return ToolResult(call_id, name, shortened(text, max_chars))
