"""Nearly every SSE event is the one before it with other text in one string.

Such an event means what that one meant, so it needs neither framing nor decoding: only the string
is parsed, and it goes where the last one went. Any other event, and any doubt, takes the one full
path. A payload that was framed elsewhere can still skip the decoding.
The property test in `fuzz/test_shortcut.py` holds the two equal.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from orjson import JSONDecodeError, loads

from glmstream.core import Event, Limits

Deliver = Callable[[str, list[Event]], None]
_MatchEnd = Callable[[bytes, int], re.Match[bytes] | None]

_REACH = 4096  # Bounds each search. A longer string gains little from the shortcut.
_EAGER_TRIES, _LAZY_INTERVAL = 4, 16  # Some servers vary every chunk's envelope.
# An event's end may differ too: OpenAI and Anthropic pad it, and some hosts keep a running count.
_match_padded = re.compile(rb'\}\n\n|(?:,"obfuscation":"\w{0,99}+")? {0,99}+\}\r?\n\r?\n').match
_match_counted = re.compile(rb',"usage":(\{[^\r\n]{0,999}\})\}\r?\n\r?\n').match
_match_fields = re.compile(rb"(?:event: ?\w++\r?\n)?data: ?").fullmatch
_match_value = re.compile(rb': ?("(?:[^"\\]++|\\.)*+")').match


class Shortcut:
    """The bytes around the last event's text, and what took that text."""

    __slots__ = ("_frame", "_limits", "_misses", "_offer", "_payload_frame", "chunks", "note_usage")

    def __init__(self, limits: Limits) -> None:
        self.chunks = 0
        """How many the turn has had, by either path."""
        self.note_usage: Callable[[Any], None] = _ignore
        """What takes a chunk's `usage`, in a dialect that has it there."""
        self._limits = limits
        self._misses = 0
        self.forget()

    def forget(self) -> None:
        """A chunk is taking the full path, and may change what the last one would now mean."""
        self._offer: tuple[bytes, str, Deliver, str, bytes] | None = None
        self._frame: tuple[bytes, bytes, bytes, _MatchEnd, Deliver] | None = None
        self._payload_frame: tuple[bytes, bytes] | None = None

    def close(self) -> None:
        """Let go of the decoder, which holds us: in a cycle, both would wait for a collection."""
        self.note_usage = _ignore
        self.forget()

    def learn(
        self, payload: bytes, key: str, deliver: Deliver, twin: str = "", like: bytes = b""
    ) -> None:
        """`payload` brought nothing but the string under `key`, which went to `deliver`.

        `twin` is another key that has the same string, and whose part `deliver` also does.
        With `like`, all this is true not of `payload` but of that chunk, which is likely to follow.
        """
        self._offer = payload, key, deliver, twin, like

    def expect(self, event: bytes) -> None:
        """`event` has just been framed. If it is only the last chunk, look for more like it."""
        if not self._offer or len(event) + 3 * _REACH > self._limits.max_event_bytes:
            return
        payload, key, deliver, twin, like = self._offer
        start = event.find(payload)
        if start < 0 or not _match_fields(event, 0, start):
            return
        if like:
            event, payload = event[:start] + like + event[start + len(payload) :], like
        found = _stem_of(event, start + len(payload) - 1)
        if not (found and (string := _string_under(key, stem := found[0]))):
            return
        if not twin:
            before, after = stem[: string.start(1) + 1], stem[string.end() - 1 :]
            self._frame = before, after, b"", found[1], deliver
        elif other := _string_under(twin, stem):
            (opens, closes), (opens_again, closes_again) = sorted([string.span(1), other.span(1)])
            between = stem[closes - 1 : opens_again]
            self._frame = stem[: opens + 1], between, stem[closes_again:], found[1], deliver

    def take(self, data: bytes, at: int, out: list[Event]) -> int:
        """Deliver the look-alike events that begin at `at`. Returns where they end."""
        if not self._frame:
            return at
        before, after, after_twin, match_end, deliver = self._frame
        while data.startswith(before, at) and self.chunks < self._limits.max_chunks:
            start = at + len(before)
            if (stop := data.find(after, start, start + _REACH)) <= start:
                break
            string = data[start - 1 : stop + 1]
            stop += len(after)
            if after_twin:
                if not data.startswith(rest := string + after_twin, stop):
                    break
                stop += len(rest)
            if not (end := match_end(data, stop)):
                break
            try:
                text = loads(string)  # It refuses a bare quote or line end, and bad UTF-8.
                if end.lastindex:
                    self.note_usage(loads(end[1]))
            except JSONDecodeError:
                break
            self.chunks += 1
            deliver(text, out)
            if (at := end.end()) == len(data):
                break
        return at

    def take_payload(self, payload: bytes, out: list[Event]) -> bool:
        """Deliver one look-alike chunk that has no framing. False if it is none."""
        if not self._offer:
            return False
        last, key, deliver, twin, like = self._offer
        if not self._payload_frame:
            self._misses += 1
            is_trying = self._misses <= _EAGER_TRIES or not self._misses % _LAZY_INTERVAL
            if twin or like or not (is_trying and (string := _string_under(key, last))):
                return False
            self._payload_frame = last[: string.start(1)], last[string.end() :]
        before, after = self._payload_frame
        if not (payload.startswith(before) and payload.endswith(after)):
            return False
        try:
            text = loads(payload[len(before) : -len(after)])
        except JSONDecodeError:
            return False
        if not (text and type(text) is str):
            return False
        self._misses, self._offer = 0, (payload, key, deliver, twin, like)
        deliver(text, out)
        return True


def _ignore(_: object) -> None:
    pass


def _stem_of(event: bytes, last_brace: int) -> tuple[bytes, _MatchEnd] | None:
    """`event` without the end that may differ, and what matches such an end."""
    at = event.find(b',"usage":{')
    if at > 0 and event.count(b'"usage"') == 1 and (end := _match_counted(event, at)):
        with suppress(JSONDecodeError):  # Unless it is whole, it is not the chunk's last value.
            loads(end[1])
            return (event[:at], _match_counted) if end.end() == len(event) else None
    at = event.rfind(b',"obfuscation":')
    stem = event[: at if at > 0 else last_brace].rstrip(b" ")
    end = _match_padded(event, len(stem))
    return (stem, _match_padded) if end and end.end() == len(event) else None


def _string_under(key: str, text: bytes) -> re.Match[bytes] | None:
    """The string that is the value of `key`, if `text` has that key just once."""
    quoted = b'"%b"' % key.encode()
    at = text.find(quoted)
    return _match_value(text, at + len(quoted)) if at == text.rfind(quoted) >= 0 else None
