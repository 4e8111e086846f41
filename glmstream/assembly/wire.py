"""Where providers put things in a chunk."""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

from glmstream.assembly.halt import unreadable
from glmstream.core import Usage, canonical, excerpt

Chunk = dict[str, Any]

_COUNTS = (
    # The field of `Usage`, the part of `usage` that holds it, and its key. Later rows win.
    ("prompt_tokens", None, "prompt_tokens"),
    ("completion_tokens", None, "completion_tokens"),
    ("total_tokens", None, "total_tokens"),
    ("reasoning_tokens", None, "reasoning_tokens"),
    ("reasoning_tokens", "completion_tokens_details", "reasoning_tokens"),
    ("cached_tokens", None, "prompt_cache_hit_tokens"),
    ("cached_tokens", None, "cached_tokens"),
    ("cached_tokens", "prompt_tokens_details", "cached_tokens"),
)


def parse_exactly(payload: str | bytes) -> Any:
    """Parse what orjson refuses (half a surrogate pair) or rounds (integers past 64 bits)."""
    try:
        text = payload if isinstance(payload, str) else payload.decode()
        return json.loads(text, object_pairs_hook=_spoil_conflicts, strict=False)
    except UnicodeDecodeError:
        raise unreadable("it is not UTF-8") from None
    except (ValueError, RecursionError):
        if "\n{" in text or "\n[DONE]" in text:
            raise unreadable("events must be separated by a blank line") from None
        raise unreadable(f"it is not JSON ({excerpt(text, 80)})") from None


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


def first_choice(choices: Any) -> Chunk:
    """The choice with index 0; empty if this chunk lacks it."""
    for choice in objects(choices, "choices"):
        if choice.get("index") in (0, None, "0"):
            return choice
    return {}


def whole_message(choice: Chunk) -> Any:
    """A choice's `message`, as a delta. Each of its calls is whole, whatever its index says."""
    message = choice.get("message")
    if isinstance(message, dict) and (calls := message.get("tool_calls")):
        calls = objects(calls, "tool_calls")
        return message | {"tool_calls": [call | {"index": n} for n, call in enumerate(calls)]}
    return message


def has_parsed_arguments(calls: Any) -> bool:
    """Whether arguments came as an object, so that orjson may have changed a value in them."""
    for call in calls if type(calls) is list else ():
        function = call.get("function") if type(call) is dict else None
        if type(function) is dict and type(function.get("arguments")) is dict:
            return True
    return False


def objects(items: Any, field: str) -> list[Chunk]:
    """The objects in a list field, nulls left out."""
    if not isinstance(items, list) or any(item and not isinstance(item, dict) for item in items):
        raise unreadable(f"`{field}` is not a list of objects")
    return [item for item in items if item]


def is_flat_error(chunk: Chunk) -> bool:
    """Whether a chunk without choices is an error that lacks the usual `error` wrapper."""
    if chunk.get("success") is False or "error" in (chunk.get("object"), chunk.get("type")):
        return True
    has_code = chunk.get("code") not in (None, "", 0, "0", 200, "200")
    return has_code and ("message" in chunk or "msg" in chunk)


def text_of(value: Any, field: str) -> str:
    """A text field, given as a string or as a list of parts."""
    if value is None or isinstance(value, str):
        return value or ""
    if value == {}:
        return ""
    parts = objects([value] if isinstance(value, dict) else value, field)
    texts = [part.get("text") or part.get("summary") or part.get("refusal") or "" for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise unreadable(f"`{field}` has a part whose text is not a string")
    return "".join(texts)


def content_parts(content: Any) -> Iterator[tuple[bool, str]]:
    """The pieces of a content list, each with whether it is reasoning."""
    for part in objects(content or [] if isinstance(content, dict) else content, "content"):
        if part.get("type") in ("thinking", "reasoning"):
            thought = part.get("thinking") or part.get("text") or part.get("summary")
            yield True, text_of(thought, "thinking")
        else:
            yield False, text_of(part, "content")


def note_counts(usage: Any, counts: dict[str, int]) -> None:
    """Update `counts` with the token counts in `usage`, wherever the provider keeps them."""
    if isinstance(usage, dict):
        for field, part, key in _COUNTS:
            holder = usage.get(part) if part else usage
            count = holder.get(key) if isinstance(holder, dict) else None
            if count and type(count) in (int, float) and 1 <= count < 2**53:
                counts[field] = int(count)


def usage_of(counts: dict[str, int]) -> Usage:
    """The counts as a `Usage`, with a total even if the provider gave none."""
    total = counts.get("prompt_tokens", 0) + counts.get("completion_tokens", 0)
    return Usage(**{"total_tokens": total} | counts, estimated=False)
