"""A script entry as bytes and the pauses between them, in either dialect."""

import json
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any, Protocol

from glmstream.core import Source, Usage, dumps
from glmstream.testing.script import Call, HTTPError, Pieces, Recording, Reply

Json = dict[str, Any]
Beat = bytes | float
"""Bytes to send, or seconds to wait."""

_KEEP_ALIVE_EVERY = 0.05
_SSE = {"content-type": "text/event-stream;charset=UTF-8"}
_JSON = {"content-type": "application/json"}


@dataclass(frozen=True, slots=True)
class Response:
    """A response, whichever way it is served. `body` raises `ConnectionResetError` to reset."""

    body: Iterable[Beat]
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=_SSE.copy)


@dataclass(frozen=True, slots=True)
class Fragment:
    """A piece of the arguments of a reply's call number `index`."""

    index: int
    id: str
    name: str
    text: str
    is_first: bool


@dataclass(frozen=True, slots=True)
class Take:
    """A reply cut into pieces, with all that the script left open decided."""

    reasoning: list[str]
    text: list[str]
    fragments: list[Fragment]
    sources: Sequence[Source]
    finish: str
    usage: Usage


class Dialect(Protocol):
    """A module that writes one wire format."""

    def as_completions(self, request: Any) -> Any:
        """The request as chat completions would have it, for the rules that both share."""

    def streams_arguments(self, request: Json) -> bool:
        """Whether a call's arguments come in fragments."""

    def whole(self, take: Take, model: str) -> Json:
        """The body for a request without `stream`."""

    def streamed(self, take: Take, model: str) -> tuple[list[bytes], bytes]:
        """The events of each piece, and those of the ending."""

    def error(self, error: HTTPError) -> Json:
        """An error's body."""

    def event(self, chunk: Json) -> bytes:
        """A chunk as SSE."""


def error_response(dialect: Dialect, error: HTTPError) -> Response:
    """An error in Z.ai's form."""
    return Response([dumps(dialect.error(error))], error.status, {**_JSON, **error.headers})


def replay(recording: Recording, delay: float) -> Response:
    """A recorded body, an event at a time."""
    source = recording.body
    body = source if isinstance(source, bytes) else Path(source).read_bytes()
    events = filter(None, re.split(rb"(?<=\n\n)|(?<=\r\n\r\n)", body))
    return Response(beat for event in events for beat in (delay, event))


def take_of(reply: Reply, fragment_size: int, prompt_tokens: int, *, whole_calls: bool) -> Take:
    """Cut a reply up. By default each fragment costs a token."""
    reasoning, text = _cut(reply.reasoning, fragment_size), _cut(reply.text, fragment_size)
    arguments = [_cut(_argument_text(call), fragment_size) for call in reply.calls]
    completion = len(reasoning) + len(text) + sum(map(len, arguments))
    lanes = [
        _fragments(index, call, ["".join(pieces)] if whole_calls else pieces or [""])
        for index, (call, pieces) in enumerate(zip(reply.calls, arguments, strict=True))
    ]
    return Take(
        reasoning,
        text,
        [*filter(None, chain(*(zip_longest(*lanes) if reply.interleave else lanes)))],
        reply.sources,
        reply.finish or ("tool_calls" if reply.calls else "stop"),
        reply.usage or Usage(prompt_tokens, completion, prompt_tokens + completion, len(reasoning)),
    )


def reply_response(
    dialect: Dialect, reply: Reply, take: Take, request: Json, delay: float
) -> Response:
    """A turn, streamed if the request asks for that."""
    if not request.get("stream"):
        return Response([dumps(dialect.whole(take, request["model"]))], headers=_JSON)
    chunks, ending = dialect.streamed(take, request["model"])
    delay = delay if reply.delay is None else reply.delay
    return Response(_beats(dialect, reply, chunks, ending, delay))


def _beats(
    dialect: Dialect, reply: Reply, chunks: list[bytes], ending: bytes, delay: float
) -> Iterator[Beat]:
    for chunk in chunks[: reply.fault_after if reply.fault else None]:
        yield from (delay, chunk)
    yield delay + reply.pause_before_finish
    match reply.fault:
        case None:
            yield ending
        case "reset":
            raise ConnectionResetError("scripted reset")
        case "garbage":
            yield b'data: {"id":"' + ending
        case "error":
            yield dialect.event(dialect.error(HTTPError(529, "1305", "scripted overload")))
        case "stall":
            while True:
                yield from (b": keep-alive\n\n", _KEEP_ALIVE_EVERY)


def _cut(pieces: Pieces, size: int) -> list[str]:
    if isinstance(pieces, str):
        return [pieces[at : at + size] for at in range(0, len(pieces), size)]
    return list(pieces)


def _argument_text(call: Call) -> Pieces:
    if isinstance(call.arguments, Mapping):
        return json.dumps(dict(call.arguments), ensure_ascii=False, separators=(",", ":"))
    return call.arguments


def _fragments(index: int, call: Call, pieces: list[str]) -> list[Fragment]:
    call_id = call.id or f"call_{secrets.token_hex(12)}"
    return [Fragment(index, call_id, call.name, text, not n) for n, text in enumerate(pieces)]
