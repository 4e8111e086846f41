"""Decodes argument values while they stream, for `ArgumentDelta`.

This is for display, so it checks little and goes quiet at the first thing it cannot read.
What a tool gets always comes from `arguments.py`.
"""

import math
import re
from json import JSONDecoder
from json.decoder import scanstring  # type: ignore[attr-defined]
from typing import Any

from glmstream.assembly.surrogates import PairJoiner
from glmstream.core import ArgumentDelta, Event

_match_string_body = re.compile(r'(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+').match
_match_token = re.compile(r'[ \t\r\n]*+(?:([{}\[\]:,"])|([^ \t\r\n{}\[\]:,"]++))?').match
_decode = JSONDecoder().decode
_LONGEST_ESCAPE = len(r"\u0000")
_MOST_EVENTS = 100_000  # From one chunk. Two characters can make one, and each holds a path.


class Preview:
    """Follows one call's JSON, and appends an `ArgumentDelta` to `out` for each leaf piece."""

    def __init__(self, call_id: str, max_depth: int) -> None:
        self._id = call_id
        self._max_depth = max_depth
        self._path: list[Any] = []  # None stands for a key that is still to come.
        self._pairs = PairJoiner()
        self._in_string = False
        self._pieces: list[str] = []  # Of the key or the number being read.
        self._escape = ""  # One that the last fragment ended in.
        self._fresh = False  # The innermost string or container has shown nothing yet.
        self._quiet = False

    def feed(self, text: str, out: list[Event]) -> None:
        """Advance over a fragment."""
        if self._escape:
            text, self._escape = self._escape + text, ""
        at = 0
        try:
            while at < len(text) and not self._quiet:
                at = (self._string if self._in_string else self._token)(text, at, out)
        except ValueError:
            self._quiet = True

    def _string(self, text: str, start: int, out: list[Event]) -> int:
        end: int = _match_string_body(text, start).end()  # type: ignore[union-attr]
        piece = text[start:end]
        if "\\" in piece:
            piece = scanstring(piece + '"', 0, False)[0]
        piece = self._pairs.feed(piece)
        closes = text.startswith('"', end)
        if closes:
            self._in_string = False
            piece += self._pairs.flush()
        elif len(text) - end < _LONGEST_ESCAPE:
            self._escape = text[end:]
        else:
            raise ValueError("bad escape")

        if self._path[-1] is None:
            self._pieces.append(piece)
            if closes:
                self._path[-1] = self._take_pieces()
        elif piece or (closes and self._fresh):
            self._show(piece, out)
        return end + 1 if closes else len(text)

    def _token(self, text: str, start: int, out: list[Event]) -> int:
        token = _match_token(text, start)
        assert token is not None
        mark, literal = token.groups()
        path = self._path
        if not path and (literal or mark not in ("{", None)):
            raise ValueError("not an object")
        if literal:
            self._pieces.append(literal)
        elif mark:
            if self._pieces:
                self._show(_scalar(self._take_pieces()), out)
            self._follow(mark, out)
        return token.end()

    def _follow(self, mark: str, out: list[Event]) -> None:
        path = self._path
        if mark == '"':
            self._in_string = self._fresh = True
        elif mark == ",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif mark in "{[":
            if len(path) >= self._max_depth:
                raise ValueError("too deep")
            path.append(None if mark == "{" else 0)
            self._fresh = True
        elif mark in "}]":
            path.pop()
            if not path:
                self._quiet = not self._fresh  # The real object may follow a `{}`.
            elif self._fresh:
                self._show({} if mark == "}" else [], out)

    def _take_pieces(self) -> str:
        text = "".join(self._pieces)
        self._pieces.clear()
        return text

    def _show(self, value: Any, out: list[Event]) -> None:
        if None in self._path:
            raise ValueError("a value without a key")
        if len(out) >= _MOST_EVENTS:
            raise ValueError("too many at once")
        self._fresh = False
        out.append(ArgumentDelta(self._id, tuple(self._path), value))


def _scalar(text: str) -> Any:
    value = _decode(text)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("not finite")
    return value
