"""Decides which call each fragment belongs to."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import Any

from glmstream.assembly.call import Call
from glmstream.assembly.halt import past, unreadable
from glmstream.assembly.prose import Prose
from glmstream.assembly.wire import Chunk
from glmstream.core import Event, Limits, Notice, Preamble, digest, encodable, excerpt

TakenIds = Iterable[str] | Callable[[str], bool]
"""The call ids in a conversation, or a test of whether an id is among them."""


class Router:
    """The calls of one turn, in order of first appearance."""

    def __init__(
        self, prose: Prose, limits: Limits, argument_deltas: bool, taken_ids: TakenIds
    ) -> None:
        self.calls: list[Call] = []
        self.size = 0
        self.completion_id = ""
        self._prose = prose
        self._limits = limits
        self._argument_deltas = argument_deltas
        self._was_taken = taken_ids if callable(taken_ids) else set(taken_ids).__contains__
        self._ids: set[str] = set()
        self._at_index: dict[object, Call] = {}
        self._by_id: dict[tuple[object, str], Call] = {}
        self._open_calls: dict[str, list[Call]] = defaultdict(list)  # By name; all under "".
        self._serials = count()
        self._foreign: set[object] = set()  # Indexes of calls that the provider runs itself.
        self._started = False

    def take(self, entries: Any, out: list[Event]) -> Call | None:
        """Take a delta's `tool_calls`. If that was one bare fragment, return its call."""
        if type(entries) is not list:
            raise unreadable("`tool_calls` is not a list")
        continued = None
        for entry in entries:
            if type(entry) is not dict:
                if entry:
                    raise unreadable("a call is not an object")
                continue
            function = entry.get("function") or {}
            if type(function) is not dict:
                raise unreadable("a call's `function` is not an object")
            index = entry.get("index")
            call = self._at_index.get(index) if type(index) is int else None
            if call is None or entry.get("id") or function.get("name"):
                call = self._introduce(entry, function, out)
            else:
                continued = call
            if call is None or (fragment := function.get("arguments")) is None:
                continue

            self.add(call, fragment if type(fragment) is str else call.text_for(fragment), out)
        return continued if len(entries) == 1 else None

    def add(self, call: Call, fragment: str, out: list[Event]) -> None:
        """Give `call` a piece of its arguments."""
        self.size += len(fragment)
        if self.size > self._limits.max_argument_chars:
            raise past(self._limits, "max_argument_chars")
        if self._prose.may_split_pairs:
            fragment = call.pairs.feed(fragment)
        if fragment:
            call.add(fragment, out)

    def _introduce(self, entry: Chunk, function: Chunk, out: list[Event]) -> Call | None:
        """Route an entry that may open or name a call. None if it is nothing to us."""
        index = entry.get("index")
        if type(index) is not int:
            index = None if index in (None, "") else str(index)
        wire_id, name = _label(entry.get("id"), "id"), _label(function.get("name"), "name").strip()
        if self._is_foreign(entry, index, bool(wire_id or name), out):
            return None
        if not (wire_id or name) and function.get("arguments") in (None, ""):
            return None

        if index is None:
            call = self._route_by_id(wire_id, name)
        else:
            call = self._route_by_index(index, wire_id, name)
        call = call or self._open(wire_id, out)
        if index is not None:
            self._at_index[index] = call
        if wire_id:
            if not call.wire_id:  # Only the first: some servers make one up for every fragment.
                self._by_id[index, wire_id] = self._by_id[None, wire_id] = call
            call.wire_id = wire_id

        if name and not call.name:
            self._grow(len(name))
            self._end_preamble(out)
            call.set_name(name, out)
            self._open_calls[name].append(call)
        elif name and name != call.name:
            call.fault = "the call was given two names"
        return call

    def _is_foreign(self, entry: Chunk, index: object, labelled: bool, out: list[Event]) -> bool:
        kind = entry.get("type")
        if kind and kind != "function":
            if index not in self._foreign:
                self._make_room()
                self._foreign.add(index)
                self._at_index.pop(index, None)
                detail = f"A call of type {excerpt(str(kind), 40)} is the provider's to run."
                out.append(Notice("foreign_call", detail))
        elif kind or labelled:
            self._foreign.discard(index)
        return index in self._foreign

    def _route_by_index(self, index: object, wire_id: str, name: str) -> Call | None:
        if known := self._by_id.get((index, wire_id)):
            return known
        call = self._at_index.get(index)
        if call and call.name and name and wire_id not in ("", call.wire_id):
            return call if name == call.name and call.is_open else None
        return call

    def _route_by_id(self, wire_id: str, name: str) -> Call | None:
        if known := self._by_id.get((None, wire_id)):
            return known
        if not self.calls or (wire_id and name):
            return None
        last = self.calls[-1]
        candidates = [call for call in self._open_calls[name] if call.is_open]
        self._open_calls[name] = candidates[-2:]  # Two are enough to leave the next one in doubt.
        if name and not last.name:
            candidates.append(last)
        if not candidates:
            # Text after the end is for the last call to judge; it may be only a newline.
            return None if wire_id or name else last
        if len(candidates) > 1:
            for call in candidates:
                call.fault = "a fragment could have belonged to more than one call"
        return candidates[-1]

    def _make_room(self) -> None:
        if len(self.calls) + len(self._foreign) >= self._limits.max_calls:
            raise past(self._limits, "max_calls")

    def _open(self, wire_id: str, out: list[Event]) -> Call:
        self._make_room()
        self._grow(len(wire_id))
        call_id = wire_id
        if not call_id or self._is_taken(call_id):
            call_id = self._mint_id()
            out.append(Notice("id_minted", f"Call {call_id!r} came without an id of its own."))
        self._ids.add(call_id)
        call = Call(call_id, self._limits, self._argument_deltas)
        self.calls.append(call)
        self._open_calls[""].append(call)
        return call

    def _mint_id(self) -> str:
        """Derived, not random, so that the same bytes give the same events."""
        ids = (f"call_{digest(self.completion_id, n)[:24]}" for n in self._serials)
        return next(call_id for call_id in ids if not self._is_taken(call_id))

    def _is_taken(self, call_id: str) -> bool:
        return call_id in self._ids or self._was_taken(call_id)

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size > self._limits.max_argument_chars:
            raise past(self._limits, "max_argument_chars")

    def _end_preamble(self, out: list[Event]) -> None:
        if not self._started:
            self._started = True
            self._prose.flush(out)
            if (text := "".join(self._prose.content)).strip():
                out.append(Preamble(text))


def _label(value: Any, field: str) -> str:
    if value and not isinstance(value, str) and not (field == "id" and type(value) is int):
        raise unreadable(f"a call's `{field}` is not a string")
    return encodable(str(value)) if value else ""
