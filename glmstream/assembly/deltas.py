"""The events that nearly every chunk brings, made at half the cost of their constructors.

A frozen dataclass sets each field through `object.__setattr__`. Its slots can be set directly.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from glmstream.core import ContentDelta, ReasoningDelta, ToolCallDelta

Delta = TypeVar("Delta", ContentDelta, ReasoningDelta)
_new = object.__new__


def _setters(kind: type, *names: str) -> list[Callable[[Any, str], None]]:
    return [getattr(kind, name).__set__ for name in names]


def _maker(kind: type[Delta]) -> Callable[[str], Delta]:
    tag, (set_text, set_type) = kind("").type, _setters(kind, "text", "type")

    def make(text: str) -> Delta:
        event = _new(kind)
        set_text(event, text)
        set_type(event, tag)
        return event

    return make


content_delta, reasoning_delta = _maker(ContentDelta), _maker(ReasoningDelta)
_set_id, _set_text, _set_type = _setters(ToolCallDelta, "id", "text", "type")


def tool_call_delta(call_id: str, text: str) -> ToolCallDelta:
    """`ToolCallDelta(call_id, text)`."""
    event = _new(ToolCallDelta)
    _set_id(event, call_id)
    _set_text(event, text)
    _set_type(event, "tool_call_delta")
    return event
