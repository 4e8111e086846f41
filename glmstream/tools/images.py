"""Images in a result's text. As base64 they would cost a fortune in tokens, and show nothing."""

import base64
import re

_MAX_IMAGES = 10  # A listing may have a thumbnail in every row.
_SHORTEST_WITHIN_TEXT = 1000  # Less is an icon in a file, which the model may have to write back.
_KINDS = {"iVBORw0KGg": "png", "/9j/": "jpeg", "R0lGOD": "gif", "UklGR": "webp"}
"""The kinds that models take, by how their base64 begins."""
_DIGIT = "[A-Za-z0-9+/]"
_START = r"data:image/(?P<kind>[\w.+-]{1,40})(?:;[\w=.-]{1,40}){0,3};base64,"
_BARE_START = r"iVBORw0KGg|/9j/|R0lGOD|UklGR.{6}XRUJQ"
# MIME breaks its lines after 76 characters. In JSON, each break is a backslash and a letter.
_DATA = rf"(?:{_DIGIT}{{76}}(?:\r?\n|(?:\\r)?\\n))*{_DIGIT}+={{0,2}}"
_BARE = rf"(?={_BARE_START})(?:(?<!{_DIGIT})|(?<=\\n))(?={_DIGIT}{{64}})"
_IMAGE = re.compile(rf"(?:{_START}|{_BARE})(?P<data>{_DATA})")
_BREAK = re.compile(r"\s|\\[rn]")


def with_images_apart(text: str, *, room: int = _MAX_IMAGES) -> tuple[str, tuple[str, ...]]:
    """`text` with a mark for each image that was in it, and those images as `data:` URLs."""
    urls: list[str] = []

    def mark(found: re.Match[str]) -> str:
        if not _is_worth_taking(found):
            return found[0]
        data = _BREAK.sub("", found["data"])
        kind = _kind_of(data) or found["kind"]
        url = f"data:image/{kind};base64,{data}"
        if url not in urls and len(urls) < room and kind in _KINDS.values():
            urls.append(url)
        return f"[image {urls.index(url) + 1}]" if url in urls else f"[image/{kind} left out]"

    may_have_images = any(start in text for start in (";base64,", *_KINDS))  # Far quicker.
    return _IMAGE.sub(mark, text) if may_have_images else text, tuple(urls)


def image_url(data: bytes | bytearray) -> str | None:
    """A `data:` URL, if these bytes are an image."""
    if not re.match(_BARE_START, head := base64.b64encode(data[:12]).decode()):
        return None
    return f"data:image/{_kind_of(head)};base64,{base64.b64encode(data).decode()}"


def _is_worth_taking(found: re.Match[str]) -> bool:
    text, length = found.string, len(found["data"])
    before, after = text[found.start() - 1 : found.start()], text[found.end() : found.end() + 1]
    is_json_string = text.startswith(("{", "[", '"')) and before == after == '"'
    return is_json_string or len(found[0]) == len(text) or length >= _SHORTEST_WITHIN_TEXT


def _kind_of(data: str) -> str | None:
    return next((kind for start, kind in _KINDS.items() if data.startswith(start)), None)
