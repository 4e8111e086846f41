"""JSON and text helpers that keep values exact."""

import hashlib
import json
from dataclasses import field
from typing import Any, TypeVar, cast

import orjson

T = TypeVar("T")
_encode_sorted = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=str).encode


def dumps(value: Any) -> bytes:
    """Compact UTF-8 JSON, with integers of any size."""
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:
        from pydantic_core import to_json  # Slower, but it does not stop at 64 bits.

        return to_json(value)


def canonical(value: Any) -> str:
    """Text that is equal for equal JSON values. Unlike `==`, it tells `1` from `true`."""
    return _encode_sorted(value)


def digest(*values: Any) -> str:
    """A short hash of JSON values that is the same in every process."""
    return hashlib.sha256(canonical(values).encode()).hexdigest()[:32]


def encodable(text: str) -> str:
    """Join the surrogate pairs in `text`, and replace lone halves with U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def excerpt(text: str, length: int = 300) -> str:
    """The start of untrusted text, as one line that is safe in a log or a terminal."""
    line = " ".join(text[:length].split())
    safe = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in line)
    return safe + "…" if len(text) > length else safe


def copied(value: T) -> T:
    """A JSON value that shares no dict or list with the original."""
    if isinstance(value, dict):
        return cast(T, {key: copied(item) for key, item in value.items()})
    return cast(T, [copied(item) for item in value]) if isinstance(value, list) else value


def shortened(text: str, max_chars: int) -> str:
    """The head and the tail of a long text, since a log or a test run has its verdict last."""
    if len(text) <= max_chars:
        return text
    head, left_out = (max_chars + 1) // 2, len(text) - max_chars
    mark = f"[Truncated: {left_out} of {len(text)} characters are left out here.]"
    return f"{text[:head]}\n{mark}\n{text[head + left_out :]}"


def tag(name: str) -> Any:
    """A dataclass's `type` field. It reaches JSON and the schema, but no pattern or repr."""
    return field(default=name, kw_only=True, repr=False)
