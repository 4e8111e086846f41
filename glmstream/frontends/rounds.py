"""A stored conversation, in the shape that frontends show it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from glmstream.agent import stored_calls
from glmstream.assembly import Preview
from glmstream.core import (
    Attachment,
    ContentDelta,
    EndEntry,
    Entry,
    Event,
    Limits,
    Message,
    MessageAdded,
    MessageEntry,
    NoteEntry,
    PendingCall,
    Preamble,
    ReasoningDelta,
    ResultEntry,
    RunFinished,
    RunResult,
    SourcesFound,
    ToolCall,
    ToolCallStarted,
    ToolResult,
    Turn,
    TurnEntry,
    TurnFinished,
    TurnStarted,
    Usage,
    is_from_user,
    parts_of,
    read_edit,
    read_error,
    settled,
    to_messages,
)
from glmstream.frontends.request import stated_type


@dataclass(frozen=True, slots=True)
class Round:
    """A user's message and all that answered it. `reply_id` is the browser's name for that."""

    message: MessageEntry
    reply_id: str
    reply: Sequence[Entry] = ()

    @property
    def text(self) -> str:
        """What the user wrote."""
        return _text(self.message.message)

    @property
    def files(self) -> list[Attachment]:
        """What the user attached, in a plain message's own parts too."""
        parts = (part for part in parts_of(self.message.message) if part["type"] != "text")
        return [*map(_as_attachment, parts), *self.message.attachments]

    @property
    def end(self) -> EndEntry | None:
        """How the reply's last finished run ended."""
        return next((each for each in reversed(self.reply) if isinstance(each, EndEntry)), None)

    @property
    def kept(self) -> list[Entry]:
        """The reply without its endings, whose failed attempts a further run withdraws."""
        return [each for each in self.reply if not isinstance(each, EndEntry)]

    @property
    def usage(self) -> Usage:
        """The sum over the reply's runs."""
        return sum((each.usage for each in self.reply if isinstance(each, EndEntry)), Usage())

    def ending(self, pending: Iterable[PendingCall] = ()) -> RunFinished:
        """The event that follows `replay`. A reply whose first run is not over reads as paused."""
        end = self.end or EndEntry("paused")
        result: RunResult = RunResult(end.outcome, usage=self.usage, error=end.error)
        return RunFinished(replace(result, pending=tuple(pending)))


def _text(message: Message) -> str:
    return "\n".join(part["text"] for part in parts_of(message) if part["type"] == "text")


def _as_attachment(part: Message) -> Attachment:
    kind = part["type"]
    url: str = part[kind]["url"]
    guessed = "application/octet-stream" if kind == "file_url" else f"{kind[:-4]}/*"
    return Attachment(url, stated_type(url) or guessed)


def rounds(
    entries: Iterable[Entry], reply_id: Callable[[MessageEntry], str] = lambda m: f"{m.id}-reply"
) -> list[Round]:
    """The entries, split at each message of the user's that began a reply."""
    found: list[Round] = []
    reply: list[Entry] = []
    for entry in entries:
        if isinstance(entry, MessageEntry) and is_from_user(entry) and not entry.steering:
            found.append(Round(entry, reply_id(entry), reply := []))
        else:
            reply.append(entry)
    return found


def entries_of(found: Iterable[Round]) -> list[Entry]:
    """The rounds joined up again."""
    return [entry for each in found for entry in (each.message, *each.reply)]


def visible_messages(entries: Iterable[Entry]) -> list[Message]:
    """Plain messages, without the notes that only the model is to see."""
    return to_messages([each for each in settled(entries) if not isinstance(each, NoteEntry)])


def open_calls(reply: Sequence[Entry]) -> list[ToolCall]:
    """The calls of the reply's last turn that have no result."""
    answered = set()
    for entry in reversed(reply):
        if isinstance(entry, ResultEntry):
            answered.add(entry.call_id)
        elif isinstance(entry, TurnEntry):
            return [call for call in _turn(entry).tool_calls if call.id not in answered]
    return []


def replay(reply: Sequence[Entry]) -> Iterator[Event]:
    """Events that would have led to these entries, short of `RunFinished`."""
    results = {each.call_id: each for each in reply if isinstance(each, ResultEntry)}
    steps = count(1)
    for before, entry, after in zip([None, *reply], reply, [*reply[1:], None], strict=False):
        match entry:
            case TurnEntry():
                turn = _turn(entry)
                if rest := _unkept_calls(entry, after):
                    turn = replace(turn, tool_calls=rest.tool_calls, failed_calls=rest.failed_calls)
                yield from _turn_events(next(steps), turn)
            case ResultEntry() if results[entry.call_id] is entry:
                yield _result(entry)
            case MessageEntry(steering=True):
                yield MessageAdded(entry.id, _text(entry.message))
            case EndEntry(shown=Turn() as shown) if not (after or _unkept_calls(before, entry)):
                yield from _turn_events(next(steps), shown)  # A retry would have withdrawn it.


def _unkept_calls(kept: Entry | None, end: Entry | None) -> Turn | None:
    """A stopped turn is stored in two: its text for the model, and its calls for display."""
    if isinstance(kept, TurnEntry) and isinstance(end, EndEntry) and (shown := end.shown):
        return None if shown.content or shown.reasoning else shown
    return None


def _turn(entry: TurnEntry) -> Turn:
    calls = tuple(call for call in stored_calls(entry.message) if isinstance(call, ToolCall))
    return Turn(
        "tool_calls" if calls else "answer",
        entry.message.get("reasoning_content") or "",
        _text(entry.message),
        calls,
        usage=entry.usage,
        model=entry.model,
        sources=entry.sources,
    )


def _turn_events(step: int, turn: Turn) -> Iterator[Event]:
    calls = [call for call in turn.calls if call.name]
    yield TurnStarted(step, 1, turn.model)
    if turn.reasoning:
        yield ReasoningDelta(turn.reasoning)
    if turn.content:
        yield ContentDelta(turn.content)
    if calls and turn.content.strip():
        yield Preamble(turn.content)
    yield from (ToolCallStarted(call.id, call.name) for call in calls)
    previews: list[Event] = []
    for call in turn.failed_calls:  # They have no arguments, but their beginnings were on show.
        if call.name:
            Preview(call.id, Limits().max_depth).feed(call.raw, previews)
    yield from previews
    if turn.sources:
        yield SourcesFound(turn.sources)
    yield TurnFinished(turn)


def _result(entry: ResultEntry) -> ToolResult:
    edited = None
    if entry.edited:  # `arguments` are missing if the call never got to the gate.
        error = read_error(entry.content) if entry.error_code else None
        edited = read_edit(error["error"] if error else entry.content)[0]
    shown = entry.images, entry.ui, entry.sources, edited
    return ToolResult(entry.call_id, entry.name, entry.content, entry.error_code, *shown)
