"""What the model is told about a call."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from glmstream.core import Source, ToolResult, encodable, error_content, shortened
from glmstream.tools.errors import ToolError, logger
from glmstream.tools.images import image_url, with_images_apart

_ROOM_FOR_ERRORS = 2000  # However small the limit on results, our own explanations fit.
_MAX_DEPTH = 64
_IMAGE_URL = re.compile(r"https?://\S+|data:image/[\w.+-]+;base64,[A-Za-z0-9+/]+=*", re.IGNORECASE)


class ToolReturn:
    """A result with more to it than the `value` that the model reads.

    Args:
        value: As a tool would return it.
        images: `https:` or base64 `data:` URLs, or a file's bytes, which the model gets as images.
        ui: For subscribers alone, as JSON.
        sources: For subscribers alone.
    """

    # No dataclass: inside another result, its images would then be written out as text.
    __slots__ = ("images", "sources", "ui", "value")

    def __init__(
        self,
        value: Any,
        images: Iterable[str | bytes] = (),
        ui: Any = None,
        sources: Iterable[Source] = (),
    ) -> None:
        urls: list[Any] = [image_url(it) if isinstance(it, bytes) else it for it in images]
        if isinstance(images, str) or not all(isinstance(url, str) for url in urls):
            raise TypeError("images must be a list of URLs, or of PNG, JPEG, GIF or WebP bytes.")
        self.images: tuple[str, ...] = tuple(urls)
        self.value, self.ui, self.sources = drained(value), ui, tuple(sources)
        if not all(isinstance(source, Source) for source in self.sources):
            raise TypeError("sources must be a list of Source(url, title).")

    def __repr__(self) -> str:
        return f"ToolReturn({self.value!r}, {len(self.images)} images, {len(self.sources)} sources)"


def drained(value: Any) -> Any:
    """An iterator does its work, and fails, only as it is read. That is part of the call."""
    return list(value) if isinstance(value, Iterator) else value


def result_of(call_id: str, name: str, value: Any, max_chars: int = _ROOM_FOR_ERRORS) -> ToolResult:
    """The result for what a tool returned, or for a `ToolError`."""
    if isinstance(value, ToolError):
        text, _ = with_images_apart(encodable(str(value)), room=0)
        message = shortened(text, max(max_chars, _ROOM_FOR_ERRORS))
        content = error_content(
            value.code, message, retryable=value.retryable, retry_after_ms=value.retry_after_ms
        )
        return ToolResult(call_id, name, content, value.code)
    if isinstance(value, ToolReturn):
        return _with_extras(result_of(call_id, name, value.value, max_chars), value)
    # Some servers refuse an empty message, so the empty string goes as JSON.
    text = encodable(value) if isinstance(value, str) and value else _to_json(value)
    text, images = with_images_apart(text)
    return ToolResult(call_id, name, shortened(text, max_chars), images=images)


def _with_extras(result: ToolResult, extras: ToolReturn) -> ToolResult:
    """A bad URL often comes from data, after the work is done, so it costs only itself."""
    images = tuple(encodable(url) for url in extras.images if _IMAGE_URL.fullmatch(url))
    sources = tuple(
        Source(encodable(each.url), encodable(str(each.title or "")))
        for each in extras.sources
        if _is_link(each.url)
    )
    content, unusable = result.content, len(extras.images) - len(images)
    if unusable and result.ok:
        content += f"\n[Images left out, for want of an http or data URL: {unusable}]"
    if unusable or len(sources) < len(extras.sources):
        logger.warning("Tool %s returned an image or a source with an unusable URL", result.name)
    images = (*result.images, *(url for url in images if url not in result.images))
    return replace(result, content=content, images=images, ui=jsonable(extras.ui), sources=sources)


def _is_link(url: object) -> bool:
    """Pages make links of sources, and some schemes would run there."""
    with suppress(ValueError):
        if isinstance(url, str) and url.strip():
            return urlsplit(url.strip()).scheme not in ("javascript", "vbscript", "data")
    return False


def jsonable(value: Any) -> Any:
    """Dataclasses, pydantic models, dates and the like as plain JSON values."""
    return None if value is None else json.loads(_to_json(value))


def _to_json(value: Any) -> str:
    from pydantic_core import to_json

    def write(value: Any) -> str:
        return to_json(value, inf_nan_mode="strings", fallback=_stand_in).decode()

    try:
        return write(value)
    except Exception:  # The tool did run: calling this a failure would invite a repeat.
        return write(_mended(value, write, ()))


def _stand_in(value: Any) -> Any:
    if isinstance(value, ToolReturn):
        logger.warning("A ToolReturn inside another result gives only its value")
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    return value.tolist() if hasattr(value, "tolist") else str(value)  # numpy's, and `array`.


def _mended(value: Any, write: Callable[[Any], str], inside: tuple[int, ...]) -> Any:
    """`value` with text in place of each part that cannot be written."""
    if id(value) in inside or len(inside) > _MAX_DEPTH:
        return "..."
    if isinstance(value, Iterator):  # The first try has used it up, and it must not read as empty.
        return "<an iterator that could not be read>"
    inside += (id(value),)
    with suppress(Exception):
        if isinstance(value, ToolReturn):
            return _mended(value.value, write, inside)
        if hasattr(value, "model_dump"):  # It knows which fields to exclude.
            value = value.model_dump(by_alias=True)
        elif is_dataclass(value):
            value = {each.name: getattr(value, each.name) for each in fields(value)}
        if isinstance(value, Mapping):
            return {_text(key): _mended(member, write, inside) for key, member in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            return [_mended(member, write, inside) for member in value]
        return json.loads(write(value))
    return _text(value)


def _text(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return image_url(value) or f"<{len(value)} bytes>"
    try:
        return encodable(str(value))
    except Exception:
        return f"<{type(value).__name__}>"
