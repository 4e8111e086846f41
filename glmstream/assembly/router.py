"""Decides which call each fragment belongs to."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count

from glmstream.assembly.call import Call, Room
from glmstream.assembly.halt import past
from glmstream.assembly.prose import Prose
from glmstream.core import Event, Limits, Notice, Preamble, digest, excerpt

TakenIds = Iterable[str] | Callable[[str], bool]
"""The call ids in a conversation, or a test of whether an id is among them."""


class Router:
    """The calls of one turn, in order of first appearance."""

    def __init__(
        self, prose: Prose, limits: Limits, argument_deltas: bool, taken_ids: TakenIds
    ) -> None:
        self.calls: list[Call] = []
        self.at_index: dict[object, Call] = {}
        self.foreign_calls = 0
        self.room = Room(limits)
        self.completion_id = ""
        self._prose = prose
        self._limits = limits
        self._argument_deltas = argument_deltas
        self._was_taken = taken_ids if callable(taken_ids) else set(taken_ids).__contains__
        self._ids: set[str] = set()
        self._by_id: dict[tuple[object, str], Call] = {}
        self._open_calls: dict[str, list[Call]] = defaultdict(list)  # By name; all under "".
        self._serials = count()
        self._started = False

    def route(self, index: object, wire_id: str, name: str, out: list[Event]) -> Call:
        """The call that these labels point to, opened and named if need be. Any may be missing."""
        if index is None:
            call = self._route_by_id(wire_id, name)
        else:
            call = self._route_by_index(index, wire_id, name)
        call = call or self._open(wire_id, out)
        if index is not None:
            self.at_index[index] = call
        if wire_id:
            if not call.wire_id:  # Only the first: some servers make one up for every fragment.
                self._by_id[index, wire_id] = self._by_id[None, wire_id] = call
            call.wire_id = wire_id

        if name and not call.name:
            self.room.take(len(name))
            if not self._started:
                self._end_preamble(out)
            call.set_name(name, out)
            self._open_calls[name].append(call)
        elif name and name != call.name:
            call.fault = "the call was given two names"
        return call

    def pass_over(self, kind: object, out: list[Event]) -> None:
        """Count a call that the provider runs itself."""
        self._make_room()
        self.foreign_calls += 1
        detail = f"A call of type {excerpt(str(kind), 40)} is the provider's to run."
        out.append(Notice("foreign_call", detail))

    def _route_by_index(self, index: object, wire_id: str, name: str) -> Call | None:
        if known := self._by_id.get((index, wire_id)):
            return known
        call = self.at_index.get(index)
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
        if len(self.calls) + self.foreign_calls >= self._limits.max_calls:
            raise past(self._limits, "max_calls")

    def _open(self, wire_id: str, out: list[Event]) -> Call:
        self._make_room()
        self.room.take(len(wire_id))
        call_id = wire_id
        if not call_id or self._is_taken(call_id):
            call_id = self._mint_id()
            out.append(Notice("id_minted", f"Call {call_id!r} came without an id of its own."))
        self._ids.add(call_id)
        call = Call(call_id, self.room, self._prose, self._argument_deltas)
        self.calls.append(call)
        self._open_calls[""].append(call)
        return call

    def _mint_id(self) -> str:
        """Derived, not random, so that the same bytes give the same events."""
        ids = (f"call_{digest(self.completion_id, n)[:24]}" for n in self._serials)
        return next(call_id for call_id in ids if not self._is_taken(call_id))

    def _is_taken(self, call_id: str) -> bool:
        return call_id in self._ids or self._was_taken(call_id)

    def _end_preamble(self, out: list[Event]) -> None:
        self._started = True
        self._prose.flush(out)
        if (text := "".join(self._prose.content)).strip():
            out.append(Preamble(text))
