"""One tool call, from its first fragment to its verdict."""

from glmstream.assembly.arguments import JSON_SPACE, Arguments, BadArguments, parse, recover
from glmstream.assembly.deltas import tool_call_delta
from glmstream.assembly.halt import past
from glmstream.assembly.preview import Preview
from glmstream.assembly.prose import Prose
from glmstream.assembly.scanner import Scanner
from glmstream.assembly.surrogates import PairJoiner
from glmstream.assembly.wire import spell
from glmstream.core import (
    Event,
    Limits,
    Notice,
    ToolCall,
    ToolCallReady,
    ToolCallStarted,
    canonical,
)


class Room:
    """The characters that the ids, names and arguments of a turn's calls have used."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.size = limits.max_argument_chars
        self.used = 0

    def take(self, size: int) -> None:
        """Use more."""
        self.used += size
        if self.used > self.size:
            raise past(self.limits, "max_argument_chars")


class Call:
    """Collects a call's fragments, and appends their events to `out`."""

    def __init__(self, call_id: str, room: Room, prose: Prose, argument_deltas: bool) -> None:
        self.id = call_id
        self.name = ""
        self.wire_id = ""
        """The id that the provider last used for it."""
        self.fragments: list[str] = []
        self.pairs = PairJoiner()
        self.scanner = Scanner()
        self.fault: str | None = None
        """Why the call cannot run, whatever its arguments turn out to be."""
        self._came_as_object = False
        self._room, self._prose, self._limits = room, prose, room.limits
        self._preview = Preview(call_id, room.limits.max_depth) if argument_deltas else None
        self._streaming = False  # Named, and not yet ready.
        self._scanned = 0  # Fragments.
        self._parsed = False
        self._ready: ToolCall | None = None

    @property
    def is_open(self) -> bool:
        """Whether its name or some of its arguments may still be to come."""
        return not (self.name and self.scanner.closed)

    def set_name(self, name: str, out: list[Event]) -> None:
        """Announce the call, then whatever came before its name."""
        self.name, self._streaming = name, True
        if "<" in name or ">" in name:
            self.fault = "the name contains markup"
        out.append(ToolCallStarted(self.id, name))
        if self.fragments:
            out.append(tool_call_delta(self.id, earlier := "".join(self.fragments)))
            self._follow(earlier, out)

    def text_for(self, value: object) -> str:
        """The fragment that stands for `arguments` that did not come as text."""
        if self.fragments and value in ({}, []):
            return ""  # No update. Spelt out, it could land inside a string.
        if not isinstance(value, dict):
            self.fault = "the arguments are not a JSON object"
        self._came_as_object = True
        return spell(value)

    def add(self, fragment: str, out: list[Event]) -> None:
        """Take a piece of the arguments."""
        room = self._room  # `room.take`, without the cost of a call for every fragment.
        room.used += len(fragment)
        if room.used > room.size:
            raise past(self._limits, "max_argument_chars")
        if self._prose.may_split_pairs:
            fragment = self.pairs.feed(fragment)
        if not fragment:
            return
        self.fragments.append(fragment)
        # Nothing opens or closes without a bracket, so scanning can wait for one.
        if has_bracket := "}" in fragment or "{" in fragment or "]" in fragment or "[" in fragment:
            self._scan()
        if self._streaming:
            out.append(tool_call_delta(self.id, fragment))
            if has_bracket or self._preview:
                self._follow(fragment, out)

    def _scan(self) -> None:
        self.scanner.feed("".join(self.fragments[self._scanned :]))
        self._scanned = len(self.fragments)
        if self.scanner.deepest > self._limits.max_depth and not self._is_restating():
            raise past(self._limits, "max_depth")

    def _is_restating(self) -> bool:
        """Fragments that each repeat all before them only seem to nest."""
        first, last = self.fragments[0], self.fragments[-1]
        repeats = len(last) > len(first) and last.startswith(self.fragments[-2])
        return repeats or last.isspace()

    def _follow(self, fragment: str, out: list[Event]) -> None:
        if self._preview:
            self._preview.feed(fragment, out)
        if self.scanner.closed and not self._parsed:
            self._parsed = True  # More text cannot make it valid, so one try keeps cost linear.
            text = "".join(self.fragments)
            if not (self.fault or self._came_as_object) and (arguments := self._parse(text)):
                self._announce(arguments, text, out)

    def _parse(self, text: str) -> Arguments | None:
        unfit = self.pairs.lossy or self.scanner.deepest > self._limits.max_depth
        return None if unfit else parse(text)

    def _announce(self, arguments: Arguments, text: str, out: list[Event]) -> ToolCall:
        self._ready = ToolCall(self.id, self.name, arguments, text.strip(JSON_SPACE))
        self._streaming = False
        out.append(ToolCallReady(self._ready))
        return self._ready

    def settle(self, may_be_bare: bool, out: list[Event]) -> ToolCall:
        """At a clean ending: the call, or `BadArguments` with the reason why not."""
        self.pairs.flush()
        if self.fault or not self.name:
            raise BadArguments(self.fault or "the call has no name")
        if self.pairs.lossy:
            raise BadArguments("a string holds half a surrogate pair")
        text = "".join(self.fragments).strip(JSON_SPACE)
        if self._ready and text == self._ready.text:
            return self._ready

        arguments, text, how = self._read(text, may_be_bare)
        if self._ready and canonical(arguments) != canonical(self._ready.arguments):
            raise BadArguments("the arguments changed after they were complete")
        if how:
            out.append(Notice("arguments_recovered", f"Call {self.id!r}: {how}."))
        return self._ready or self._announce(arguments, text, out)

    def _read(self, text: str, may_be_bare: bool) -> tuple[Arguments, str, str]:
        if text in ("", "null", '""'):
            if not may_be_bare:
                raise BadArguments("no arguments came, and the stream may have lost them")
            return {}, text and "{}", "no arguments came"
        if (arguments := self._parse(text)) is not None:
            return (
                arguments,
                text,
                "an object came in place of text" if self._came_as_object else "",
            )
        return recover(self.fragments, self._limits.max_depth)
