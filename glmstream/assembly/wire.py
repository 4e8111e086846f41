"""Reading JSON that a server wrote, whatever its dialect."""

import json
import math
from collections.abc import Mapping
from typing import Any

from glmstream.assembly.halt import unreadable
from glmstream.core import canonical, encodable, excerpt

Chunk = dict[str, Any]
Payload = str | bytes | None
"""A chunk's text, if it was orjson that parsed it."""

_encode = json.JSONEncoder(ensure_ascii=False).encode


class _Spelt(float):
    """A number that remembers its digits, of which a float holds only so many."""

    def __init__(self, digits: str) -> None:
        self.digits = digits


def parse_exactly(payload: str | bytes) -> Any:
    """Parse what orjson refuses (half a surrogate pair) or rounds (long numbers)."""
    try:
        text = payload if isinstance(payload, str) else payload.decode()
        return json.loads(
            text, object_pairs_hook=_spoil_conflicts, parse_float=_Spelt, strict=False
        )
    except UnicodeDecodeError:
        raise unreadable("it is not UTF-8") from None
    except (ValueError, RecursionError):
        if "\n{" in text or "\n[DONE]" in text:
            raise unreadable("events must be separated by a blank line") from None
        raise unreadable(f"it is not JSON ({excerpt(text, 80)})") from None


def spell(value: Any) -> str:
    """A value as compact JSON, with the digits that `parse_exactly` read."""
    if isinstance(value, dict):
        pairs = (f"{spell(str(key))}:{spell(item)}" for key, item in value.items())
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(spell, value))}]"
    return value.digits if isinstance(value, _Spelt) else _encode(value)


def _spoil_conflicts(pairs: list[tuple[str, Any]]) -> Chunk:
    """Make a key that was given two values NaN, which no argument may be."""
    result: Chunk = {}
    for key, value in pairs:
        conflict = key in result and canonical(result[key]) != canonical(value)
        result[key] = math.nan if conflict else value
    return result


def from_sdk(chunk: object) -> Chunk:
    """A mapping, or an SDK's pydantic chunk, as a dict."""
    if isinstance(chunk, Mapping):
        return dict(chunk)
    if not hasattr(chunk, "model_dump"):
        raise TypeError(f"Expected text, bytes, a dict or an SDK chunk, not {type(chunk).__name__}")
    dumped: Chunk = chunk.model_dump(warnings=False)  # Off-schema values are ours to judge.
    return dumped


def objects(items: Any, field: str) -> list[Chunk]:
    """The objects in a list field, nulls left out."""
    if not isinstance(items, list) or any(item and not isinstance(item, dict) for item in items):
        raise unreadable(f"`{field}` is not a list of objects")
    return [item for item in items if item]


def label(value: Any, field: str) -> str:
    """A call's id or name; empty if it has none."""
    if type(value) is str:
        return value if value.isascii() else encodable(value)
    if value and not (field == "id" and type(value) is int):
        raise unreadable(f"a call's `{field}` is not a string")
    return str(value) if value else ""


def count_at(holder: Any, *path: str) -> int | None:
    """The token count at `path`, if there is one."""
    for key in path:
        holder = holder.get(key) if type(holder) is dict else None
    return count_of(holder)


def count_of(value: Any) -> int | None:
    """A token count, if it can be believed."""
    return int(value) if type(value) in (int, float, _Spelt) and 0 <= value < 2**53 else None
