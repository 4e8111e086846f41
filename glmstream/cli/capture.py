"""A response as people save it, read as the events that a client would have given."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain, islice, takewhile
from typing import TextIO

from glmstream.assembly import Assembler
from glmstream.client import iter_events
from glmstream.core import (
    DEFAULT_LIMITS,
    ConfigurationError,
    Event,
    provider_failure,
    raise_if_failed,
)

_LONGEST_LINE = 2 * DEFAULT_LIMITS.max_event_bytes  # The reader refuses what is cut here.
_TELLING_LINES, _MOST_ERROR_LINES = 20, 1000
_match_status = re.compile(r"HTTP/[\d.]+ ([0-9]{3})\b").match
_NOT_READ = {
    r'\{\s*"log"\s*:': "a HAR file",
    r'(---|\{|"?version"?: ?\d+,?|\s)*"?(http_)?interactions"?:': "a cassette",
    r"\[\s*\{": "a JSON array",
    r"\w+(Chunk|Event)\(|\{'|b'": "Python's printout of chunks",
}


def read_capture(file: TextIO, max_tokens: int | None) -> Iterator[Event]:
    """The events in `file`. A failed response raises after the last of them."""
    lines: Iterator[str] = iter(partial(file.readline, _LONGEST_LINE), "")
    status, headers, first = _read_heads(lines)
    if status >= 300:
        return _refusal(status, first + "".join(islice(lines, _MOST_ERROR_LINES)))
    if not first:
        raise ConfigurationError("The capture is empty.")
    start = [first]
    while not _is_sse(first) and len(start) < _TELLING_LINES and (line := next(lines, "")):
        start.append(line)
    for pattern, name in _NOT_READ.items():
        if re.match(pattern, "".join(start).lstrip()):
            raise ConfigurationError(
                f"This is {name}, which inspect does not read. "
                "Save one response's body, or its chunks as JSON, one to a line."
            )
    body: Iterable[str] = chain(start, lines)
    if not first.lstrip().startswith("{"):
        body = map(_end_event, body)
    elif "".join(start[1:]).strip() and _is_whole(first):
        body = (f"data: {line}\n" for line in body)
    reads = (line.encode(errors="surrogateescape") for line in body)
    return iter_events(reads, max_tokens=max_tokens, headers=headers)


def _read_heads(lines: Iterator[str]) -> tuple[int, dict[str, str], str]:
    """The status, the headers and the body's first line. Behind a proxy, curl saves two heads."""
    status, headers = 200, {}
    while head := _match_status(first := next(filter(str.strip, lines), "")):
        fields = (line.partition(":") for line in takewhile(str.strip, lines))
        status, headers = int(head[1]), {name.lower(): value.strip() for name, _, value in fields}
    return status, headers, first


def _refusal(status: int, body: str) -> Iterator[Event]:
    assembler = Assembler()
    assembler.fail(provider_failure(body, status))
    yield from assembler.finish()
    raise_if_failed(assembler.turn)


def _is_sse(line: str) -> bool:
    return line.startswith(("data:", "event:", ":"))


def _end_event(line: str) -> str:
    """Loops that print a stream's lines often leave out the blank ones."""
    return line + "\n" if line.startswith("data:") and _is_whole(line[5:]) else line


def _is_whole(payload: str) -> bool:
    try:
        json.loads(payload, strict=False)
    except (ValueError, RecursionError):
        return payload.strip() == "[DONE]"
    return True
