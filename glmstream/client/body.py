"""A response body's bytes to events, whether it is SSE, one JSON value or an error page."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from httpx_sse import ServerSentEvent

from glmstream.assembly import Assembler
from glmstream.client import framing
from glmstream.client.post import connection_failure, wire_errors
from glmstream.core import (
    DEFAULT_LIMITS,
    Event,
    Failure,
    Limits,
    excerpt,
    interruption,
    limit_failure,
    provider_failure,
    raise_if_failed,
)

_SSE_STARTS = (b"data:", b":", b"event:", b"id:", b"retry:")
_HEAD_BYTES = 200
_FRAMING_ALLOWANCE = 2**20  # For field names and comments, which are no part of an event's data.
# Events go to the parser one by one, so that the shortcut can take over after any of them.
# Where it keeps failing to, they mostly go in bulk.
_EAGER_TRIES, _LAZY_INTERVAL, _BULK_BYTES = 8, 16, 4096
_find_blank_line = re.compile(rb"\n\r?\n").search
# An SSE parser skips a line that it does not know. Two kinds must not go unnoticed: older
# llama.cpp's `error:` field, and a chunk that has other output in front of it, or within `data:`.
_find_skipped = re.compile(
    rb'\n(?!data:)(?:error: ([^\n]++)|([^\n]*?)(?:data: ?\{|"delta" ?:))'
).search


def json_or_text(body: bytes) -> Any:
    """A body's JSON, or failing that its text."""
    try:
        return json.loads(body, strict=False)
    except (ValueError, RecursionError):
        return body.decode(errors="replace")


def _as_error(payload: bytes) -> dict[str, Any]:
    """A chunk that reports `payload` as an error, whatever its form."""
    error = json_or_text(payload)
    inner = error.get("error") if isinstance(error, dict) else None
    return {"error": inner or error or "no detail given"}


def _failure_in(error_field: bytes | None, clutter: bytes | None) -> Failure:
    """What a line that the parser would skip means."""
    if error_field:
        return provider_failure(json_or_text(error_field))
    shown = excerpt((clutter or b"").decode(errors="replace"), 80)
    return interruption(
        f"A chunk was unreadable: its line begins with {shown!r}, not with `data:`. "
        "If this is a capture, save the body alone, as with `curl -sN`."
    )


class BodyReader:
    """Feeds an assembler from reads of any size. It does no I/O and never raises."""

    def __init__(self, assembler: Assembler, limits: Limits) -> None:
        self._assembler = assembler
        self._limits = limits
        self._push = framing.start(self._assemble)
        self._events: list[Event] = []
        self._format: Literal["sse", "json"] | None = None
        self._head = b""  # The first bytes, to tell the format and to quote in errors.
        self._json = bytearray()
        self._line = bytearray()  # One that has not ended yet.
        self._received = 0
        self._unframed = 0  # The bytes since the last event.
        self._has_events = False
        self._is_between_events = False
        self._misses = 0

    def feed(self, data: bytes) -> list[Event]:
        """The events that `data` completes."""
        if (received := self._received + len(data)) > self._limits.max_response_bytes:
            events = self.feed(data[: self._limits.max_response_bytes - self._received])
            self._refuse("max_response_bytes")
            return events
        self._received = received
        events = []
        if self._is_between_events and not self._line:
            if at := self._assembler.feed_repeats(data, 0, events):
                self._misses = self._unframed = 0
                if at == len(data):
                    return events
                data = data[at:]
        elif not self._has_events:
            data = self._read_start(data)
        self._events = events
        if data.endswith(b"\n") and not self._line:
            self._read_lines(data)
            return events
        if end := max(data.rfind(b"\n"), data.rfind(b"\r")) + 1:
            lines = bytes(self._line) + data[:end] if self._line else data[:end]
            self._line[:] = data[end:]
            self._read_lines(lines)
        else:
            self._line += data
        self._check_size(len(self._line))
        return events

    def _read_lines(self, lines: bytes) -> None:
        assembler, at = self._assembler, 0
        while not assembler.ended:
            is_trying = self._misses < _EAGER_TRIES or not self._misses % _LAZY_INTERVAL
            blank = _find_blank_line(lines, at if is_trying else at + _BULK_BYTES)
            part = lines[at : blank.end() if blank else None]
            at += len(part)
            self._parse(part)
            self._misses += 1
            self._is_between_events = self._has_events and part.endswith((b"\n\n", b"\n\r\n"))
            if is_trying and blank:
                assembler.expect_repeats(part)
            if at < len(lines) and (end := assembler.feed_repeats(lines, at, self._events)) > at:
                at, self._misses, self._unframed = end, 0, 0
            if at == len(lines):
                return

    def _parse(self, lines: bytes) -> None:
        skipped = _find_skipped(b"\n" + lines.replace(b"\r", b"\n"))
        self._unframed += len(lines)
        if skipped:
            lines = lines[: skipped.start()] + b":"  # The parser holds a last CR until more comes.
        # Latin-1 carries the bytes through unchanged, so that bad UTF-8 ends the turn
        # instead of becoming U+FFFD in a tool's arguments.
        self._push(lines.decode("latin-1"))
        if skipped and not self._assembler.ended:
            self._assembler.fail(_failure_in(*skipped.groups()))
        self._check_size()

    async def _assemble(self, frames: AsyncIterator[ServerSentEvent]) -> None:
        feed = self._assembler.feed
        async for frame in frames:
            self._has_events, self._unframed = True, 0
            payload = frame.data.encode("latin-1")
            self._events += feed(_as_error(payload) if frame.event == "error" else payload)

    def _check_size(self, held: int = 0) -> None:
        if self._unframed + held > self._limits.max_event_bytes + _FRAMING_ALLOWANCE:
            self._refuse("max_event_bytes")

    def _refuse(self, limit: str) -> None:
        if not self._assembler.ended:
            self._assembler.fail(limit_failure(limit, getattr(self._limits, limit)))

    def _read_start(self, data: bytes) -> bytes:
        """Tell the format from the first bytes, and return those that are SSE."""
        if not self._format:
            data, self._head = self._head + data, b""
            start = data.removeprefix(BOM_UTF8).lstrip()
            if not start or BOM_UTF8.startswith(data):
                self._unframed = self._received
                self._head = data[: len(BOM_UTF8)]
                return b""
            data, self._format = start, "json" if start.startswith(b"{") else "sse"
        self._head += data[: _HEAD_BYTES - len(self._head)]
        if self._format == "sse":
            return data
        self._json += data
        self._unframed = self._received
        return b""

    def finish(self) -> list[Event]:
        """The last events, `TurnFinished` last."""
        assembler = self._assembler
        events = self._events = []
        self._parse(bytes(self._line) + b"\n\n")  # The last event may lack its blank line.
        with suppress(StopIteration):
            self._push(None)
        if self._json and not assembler.ended:
            events += self._read_json(bytes(self._json))
        elif self._head and not (self._has_events or assembler.ended or self._starts_like_sse()):
            assembler.fail(self._not_a_stream())
        return events + assembler.finish()

    def _starts_like_sse(self) -> bool:
        head = self._head.removeprefix(BOM_UTF8).lstrip()
        return any(start.startswith(head[: len(start)]) for start in (*_SSE_STARTS, BOM_UTF8))

    def _read_json(self, body: bytes) -> list[Event]:
        assembler = self._assembler
        events = assembler.feed(body)
        if not assembler.end_body(json_or_text(body)):
            assembler.feed(_as_error(body))
        return events

    def _not_a_stream(self) -> Failure:
        start = excerpt(self._head.decode(errors="backslashreplace"), _HEAD_BYTES)
        return Failure(
            "provider",
            "The body is neither an event stream nor JSON in UTF-8. Check the base URL and any "
            f"proxy, or save a capture as UTF-8 (not UTF-16). It begins: {start}",
        )


def iter_events(
    byte_chunks: Iterable[bytes] | bytes,
    *,
    max_tokens: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
    argument_deltas: bool = False,
    taken_ids: Iterable[str] = (),
    headers: Mapping[str, str] | None = None,
) -> Iterator[Event]:
    """The events in one response's bytes, from anywhere. The options are `Assembler`'s.

    The response's `headers` may name a gateway that hides broken turns.
    After a failed turn's `TurnFinished`, this raises a `GLMStreamError`.
    """
    assembler = Assembler(max_tokens, limits, argument_deltas, taken_ids)
    heed_headers(assembler, headers or {})
    reader = BodyReader(assembler, limits)
    try:
        for data in [byte_chunks] if isinstance(byte_chunks, bytes) else byte_chunks:
            yield from reader.feed(data)
            if assembler.ended:
                break
    except wire_errors() as error:
        note_lost_connection(assembler, error)
    yield from reader.finish()
    raise_if_failed(assembler.turn)


async def aiter_events(
    byte_chunks: AsyncIterable[bytes],
    *,
    max_tokens: int | None = None,
    limits: Limits = DEFAULT_LIMITS,
    argument_deltas: bool = False,
    taken_ids: Iterable[str] = (),
    headers: Mapping[str, str] | None = None,
) -> AsyncIterator[Event]:
    """`iter_events` for an async source."""
    assembler = Assembler(max_tokens, limits, argument_deltas, taken_ids)
    heed_headers(assembler, headers or {})
    reader = BodyReader(assembler, limits)
    try:
        async for data in byte_chunks:
            for event in reader.feed(data):
                yield event
            if assembler.ended:
                break
    except wire_errors() as error:
        note_lost_connection(assembler, error)
    for event in reader.finish():
        yield event
    raise_if_failed(assembler.turn)


def heed_headers(assembler: Assembler, headers: Mapping[str, str]) -> None:
    """LiteLLM gives a turn that broke off the reason `stop`, and whole calls `tool_calls`."""
    assembler.names_call_endings = "x-litellm-version" in map(str.lower, headers)


def note_lost_connection(assembler: Assembler, error: Exception) -> None:
    """Fail the turn, unless the model had already finished it."""
    if not (assembler.ended or assembler.has_reason):
        assembler.fail(connection_failure(error))
