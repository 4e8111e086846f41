"""Finds the fragment on which a JSON value closes, looking at each fragment once."""

import re

_find_marks = re.compile(r'\\.?|["{}\[\]]', re.DOTALL).findall


class Scanner:
    """Counts brackets outside strings. It does not validate: the parser does that, once."""

    __slots__ = ("_escaped", "_in_string", "closed", "deepest", "depth")

    def __init__(self) -> None:
        self.depth = 0
        self.deepest = 0
        self.closed = False
        """Whether a bracket has opened, and none is open now."""
        self._in_string = False
        self._escaped = False

    def feed(self, fragment: str) -> None:
        """Advance over a non-empty fragment."""
        if self._escaped:
            self._escaped, fragment = False, fragment[1:]
        in_string = self._in_string
        if in_string and '"' not in fragment and "\\" not in fragment:
            return
        for mark in _find_marks(fragment):
            if mark == '"':
                in_string = not in_string
            elif mark == "\\":  # Alone only at the fragment's end.
                self._escaped = True
            elif in_string:
                continue
            elif mark in "{[":
                self.depth += 1
                self.closed = False
                if self.depth > self.deepest:
                    self.deepest = self.depth
            elif mark in "}]":
                self.depth -= 1
                self.closed = self.depth <= 0
        self._in_string = in_string


def depth_of(text: str) -> int:
    """How deeply a JSON text nests."""
    scanner = Scanner()
    scanner.feed(text)
    return scanner.deepest
