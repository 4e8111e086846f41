"""The conversation, and the one owner of what happened in it."""

import json
import threading
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from typing import Annotated, Any, Self

from glmstream.core.entries import (
    CutEntry,
    Entry,
    MessageEntry,
    NoteEntry,
    ResultEntry,
    TurnEntry,
    is_from_user,
)
from glmstream.core.errors import ConfigurationError
from glmstream.core.jsontext import copied, digest, dumps
from glmstream.core.messages import (
    error_content,
    read_edit,
    read_error,
    read_images,
    settled,
    to_messages,
    tool_message,
)
from glmstream.core.turn import Message

FORMAT = 1
_NO_CUT = CutEntry(id="")
_appending = threading.Lock()


class _Log:
    """The entries and their indexes, shared by a transcript and those that extend it."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.positions: dict[str, int] = {}
        self.calls: dict[str, int] = {}
        self.digests: dict[int, str] = {}


class Transcript:
    """A conversation without loss: calls' statuses and arguments, outcomes, usage and UI data.

    It goes wherever messages go, and iterating it gives them. It never changes: `add` returns
    a longer one, at a cost that does not depend on the length.
    """

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        self._log, self._size = _Log(), 0
        self._cut = _NO_CUT
        self._turn: TurnEntry | None = None
        self._results: dict[str, ResultEntry] = {}
        self._app_messages: tuple[int, ...] = ()
        for message in messages:
            self._read(message)

    @property
    def messages(self) -> list[Message]:
        """The whole history as fresh, plain chat-completions messages."""
        return copied(to_messages(settled(self.entries)))

    @property
    def entries(self) -> list[Entry]:
        """Every entry, in the order of appending."""
        return self.between(0)

    def add(self, text_or_message: str | Message) -> Self:
        """The transcript with one more message. Calls that still wait become `not_run`."""
        longer = self.extend(())
        is_text = isinstance(text_or_message, str)
        longer._read({"role": "user", "content": text_or_message} if is_text else text_or_message)
        return longer

    def extend(self, entries: Iterable[Entry]) -> Self:
        """The transcript with more entries. A message or a note passes over calls that wait."""
        longer = object.__new__(type(self))
        vars(longer).update(vars(self))
        for entry in entries:
            longer._append(entry)
        return longer

    def to_json(self) -> str:
        """As JSON, for `from_json`."""
        return dumps({"format": FORMAT, "entries": self.entries}).decode()

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """The transcript that `to_json` wrote."""
        try:
            document = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
            if document["format"] != FORMAT:
                raise ConfigurationError("This transcript has a newer format: upgrade glmstream.")
            return cls().extend(read_entries(document["entries"]))
        except ConfigurationError:
            raise
        except (ValueError, LookupError, TypeError):
            raise ConfigurationError("This is not what Transcript.to_json() writes.") from None

    @property
    def size(self) -> int:
        """The number of entries."""
        return self._size

    def between(self, start: int, stop: int | None = None) -> list[Entry]:
        """The entries from one position to another, or to the end."""
        return self._log.entries[start : self._size if stop is None else min(stop, self._size)]

    def backwards(self) -> Iterator[Entry]:
        """The entries, newest first."""
        return map(self._log.entries.__getitem__, reversed(range(self._size)))

    def position(self, entry_id: str) -> int | None:
        """Where an entry stands, from 0; None if it is not here."""
        at = self._log.positions.get(entry_id, self._size)
        return at if at < self._size else None

    @property
    def cut(self) -> CutEntry:
        """What requests leave out."""
        return self._cut

    @property
    def app_messages(self) -> tuple[int, ...]:
        """The positions of the system and developer messages, which no window drops."""
        return self._app_messages

    @property
    def reach(self) -> str | None:
        """The id of the first entry that a run needs, system messages aside; None for all."""
        return next(iter(self._cut.pinned), self._cut.start)

    @property
    def last_turn(self) -> TurnEntry | None:
        """The model's last turn, unless a message has come since."""
        return self._turn

    @property
    def last_results(self) -> dict[str, ResultEntry]:
        """The results that `last_turn` has so far, by call id."""
        return self._results

    @property
    def open_calls(self) -> list[Message]:
        """The calls of `last_turn` that have no result."""
        calls = self._turn.calls if self._turn else []
        return [call for call in calls if call["id"] not in self._results]

    def closed(self, why: str) -> Self:
        """The transcript with the open calls answered as `not_run`."""
        return self.extend(_not_run(self.open_calls, why))

    def has_call(self, call_id: str) -> bool:
        """Whether a call in the conversation has this id."""
        at = self._log.calls.get(call_id, self._size)
        return at < self._size or call_id in self._cut.taken_ids

    def spoke_at(self) -> int:
        """The position of the user's last message, or 0."""
        spoken = (at for at, entry in enumerate(self.backwards(), 1) if is_from_user(entry))
        return self._size - next(spoken, self._size)

    def digest(self) -> str:
        """A hash of the messages up to the user's last. Each is hashed only once."""
        entries, known = self._log.entries, self._log.digests
        start = last = self.spoke_at()
        while start > 0 and start not in known:
            start -= 1
        start, value = (start + 1, known[start]) if start in known else (0, "")
        for at in range(start, min(last + 1, self._size)):
            if is_from_user(entries[at]):
                value = known[at] = digest(value, to_messages(settled(entries[start : at + 1])))
                start = at + 1
        return value

    def __iter__(self) -> Iterator[Message]:
        return iter(self.messages)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Transcript) and self.entries == other.entries

    def __repr__(self) -> str:
        return f"<Transcript of {self._size} entries>"

    def _read(self, message: Any) -> None:
        """Append a plain message. This is the only place where a status is read from text."""
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise ConfigurationError("Give a prompt, or a list of messages that each have a role.")
        message = copied(message)
        if message["role"] == "assistant":
            self._append(TurnEntry(message))
        elif message["role"] == "tool":
            calls, call_id = self._turn.calls if self._turn else [], message.get("tool_call_id")
            name = next((call["function"]["name"] for call in calls if call["id"] == call_id), "")
            error = read_error(message.get("content")) or {}
            edit, _ = read_edit(error.get("error", message.get("content")))
            code = error.get("error_code")
            self._append(ResultEntry(message, name, code, edit, edited=edit is not None))
        elif (images := read_images(message)) and images.keys() <= self._results.keys():
            for call_id, urls in images.items():
                result = self._results[call_id]
                self._append(replace(result, images=tuple(urls), id=f"{result.id}+"))
        else:
            self._append(MessageEntry(message))

    def _append(self, entry: Entry) -> None:
        if isinstance(entry, MessageEntry | NoteEntry | TurnEntry):
            for result in _not_run(self.open_calls, "the user moved on"):
                self._append(replace(result, passed_over=True))
            self._turn, self._results = None, {}
        if isinstance(entry, TurnEntry):
            _check_calls(entry)
            self._turn = entry
        elif isinstance(entry, ResultEntry):
            self._results = self._results | {entry.call_id: entry}
        elif isinstance(entry, CutEntry):
            self._cut = entry
        elif isinstance(entry, MessageEntry) and not is_from_user(entry):
            self._app_messages += (self._size,)
        with _appending:
            if len(self._log.entries) > self._size:  # Another has gone on from here.
                shared, self._log = self._log, _Log()
                for earlier in shared.entries[: self._size]:
                    _index(self._log, earlier)
            _index(self._log, entry)
            self._size += 1


def _index(log: _Log, entry: Entry) -> None:
    at = len(log.entries)
    log.positions.setdefault(entry.id, at)
    for call in entry.calls if isinstance(entry, TurnEntry) else ():
        log.calls.setdefault(call["id"], at)
    log.entries.append(entry)


def _check_calls(turn: TurnEntry) -> None:
    for call in turn.calls:
        match call:
            case {"id": str(), "function": {"name": str(name), "arguments": _}} if name:
                continue
        raise ConfigurationError("A stored call needs an id, a name and arguments.")


def _not_run(calls: list[Message], why: str) -> Iterator[ResultEntry]:
    for call in calls:
        message = tool_message(call["id"], error_content("not_run", f"Not run: {why}."))
        yield ResultEntry(message, call["function"]["name"], "not_run")


def read_entries(values: Any) -> list[Entry]:
    """Entries from the parsed JSON of `dumps(entries)`. Raises `ValueError` for anything else."""
    entries: list[Entry] = _entries_adapter().validate_python(values)
    return entries


@cache
def _entries_adapter() -> Any:
    from pydantic import Field, TypeAdapter

    return TypeAdapter(list[Annotated[Entry, Field(discriminator="type")]])
