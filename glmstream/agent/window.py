"""What to leave out when a conversation no longer fits. No I/O.

A trim goes well below the limit, so that the next is far off and the requests in between extend
one another byte for byte.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from glmstream.agent.tokens import BYTES_PER_TOKEN, message_tokens, tokens_in
from glmstream.agent.view import CLEARED, View
from glmstream.core import (
    ConfigurationError,
    CutEntry,
    Entry,
    MessageEntry,
    NoteEntry,
    ResultEntry,
    TurnEntry,
    dumps,
    excerpt,
    is_from_user,
    to_messages,
)

KEPT_SHARE = 0.6
SUMMARY_SHARE = 0.1
_SHORTEST_CLIP = 200
_MARK = 160  # Bytes that a result takes beside its text: its call's id, and the mark of the cut.
_SHORTEST_RANDOM_ID = 20  # Longer call ids do not come twice.


@dataclass(frozen=True, slots=True, kw_only=True)
class Window:
    """Keeps a conversation going when it outgrows the model's context. The history stays whole."""

    max_tokens: int | None = None
    """Trim before a request would pass this. Without it, trim when the provider refuses one."""
    summarize: bool = False
    """Have the model sum up the rounds that are dropped."""

    def __post_init__(self) -> None:
        if self.max_tokens is not None and not (
            type(self.max_tokens) is int and self.max_tokens > 0
        ):
            raise ConfigurationError("A window's max_tokens must be a positive integer.")


def size_of(entries: Sequence[Entry]) -> int:
    """In estimated tokens."""
    return message_tokens(to_messages(entries))


def view_size(view: View) -> int:
    """The size of all that is sent."""
    return size_of([*view.head(), *view.live()])


def trim(view: View, target: int, limit: int) -> CutEntry:
    """The cut that brings `view` down to `target` tokens, or as near as can be.

    The newest results are shortened only if they would pass `limit` with all else gone.
    """
    view = replace(view, cut=_clip_newest(view, target, limit))
    view = replace(view, cut=_clear_reads(view, view_size(view) - target))
    return _drop_oldest(view, view_size(view) - target)


def _newest_step(live: list[Entry]) -> int:
    """Where the model's last turn stands, if it is part of this reply; else the user's message."""
    starts = (at for at, e in enumerate(live) if isinstance(e, TurnEntry) or _opens_round(e))
    return max(starts, default=0)


def _opens_round(entry: Entry) -> bool:
    return isinstance(entry, MessageEntry) and is_from_user(entry) and not entry.steering


def _clip_newest(view: View, target: int, limit: int) -> CutEntry:
    live = view.live()
    newest = live[_newest_step(live) :]
    results = [entry for entry in newest if isinstance(entry, ResultEntry)]
    batch = size_of(results)
    rest = view_size(view) - batch
    floor = view_size(replace(view, cut=_drop_oldest(view, rest + batch))) - batch
    if batch + floor <= limit:
        return view.cut
    room = max(target - rest, (target - floor) // 2) * BYTES_PER_TOKEN
    clipped = dict(view.cut.clipped)
    for left, result in zip(range(len(results), 0, -1), sorted(results, key=_bytes), strict=True):
        share, size = max(room // left - _MARK, _SHORTEST_CLIP), _bytes(result)
        if size > share + _SHORTEST_CLIP:  # Short ones stay whole, and leave the others more.
            clipped[result.id] = len(result.content) * share // size
        room -= min(size, share) + _MARK
    return replace(view.cut, clipped=clipped)


def _bytes(result: ResultEntry) -> int:
    return len(dumps(result.content))


def _clear_reads(view: View, surplus: int) -> CutEntry:
    cut, live = view.cut, view.live()
    for entry in live[: _newest_step(live)]:
        if surplus > 0 and isinstance(entry, ResultEntry) and view.can_clear(entry):
            surplus -= size_of([entry]) - message_tokens([entry.message | {"content": CLEARED}])
            cut = replace(cut, cleared=entry.id)
    return cut


def _drop_oldest(view: View, surplus: int) -> CutEntry:
    """Move the start on, round by round, and within a long reply step by step."""
    cut, live = view.cut, view.live()
    newest, dropped = _newest_step(live), 0
    for at, pinned, record, saved in _boundaries(view, live[: newest + 1]) if surplus > 0 else ():
        if saved >= surplus or at == newest:
            cut = replace(cut, start=live[at].id, pinned=tuple(pinned), record=tuple(record))
            dropped = at
            break
    turns = [entry for entry in live[:dropped] if isinstance(entry, TurnEntry)]
    ids = [c["id"] for turn in turns for c in turn.calls if len(c["id"]) < _SHORTEST_RANDOM_ID]
    clipped = {e.id: cut.clipped[e.id] for e in live[dropped:] if e.id in cut.clipped}
    return replace(cut, taken_ids=(*cut.taken_ids, *ids), clipped=clipped)


def _boundaries(view: View, live: list[Entry]) -> Iterator[tuple[int, list[str], list[str], int]]:
    """Each place to start from: its index, what stays of its round, and the tokens saved."""
    pinned, record = list(view.cut.pinned), list(view.cut.record)
    with_the_round = view_size(view) - view_size(
        replace(view, cut=replace(view.cut, pinned=(), record=()))
    )
    saved = 0
    turn: TurnEntry | None = None
    for at, entry in enumerate(live):
        if _opens_round(entry):
            saved, with_the_round, pinned, record, turn = saved + with_the_round, 0, [], [], None
        is_last = at == len(live) - 1
        # A round's first turn and its answer are not worth parting from the question.
        if at and (_opens_round(entry) or is_last or (turn and _makes_calls(entry))):
            yield at, pinned, record, saved
        size = size_of([entry])
        if is_from_user(entry) or isinstance(entry, NoteEntry):
            pinned.append(entry.id)
            with_the_round += size
        elif not isinstance(entry, MessageEntry):
            saved += size
        if isinstance(entry, TurnEntry):
            turn = entry
        elif isinstance(entry, ResultEntry) and entry.may_have_written(
            is_read=entry.name in view.reads
        ):
            record.append(_line(turn, entry))
            saved -= tokens_in(record[-1])
            with_the_round += tokens_in(record[-1])


def _makes_calls(entry: Entry) -> bool:
    return isinstance(entry, TurnEntry) and bool(entry.calls)


def _line(turn: TurnEntry | None, write: ResultEntry) -> str:
    """Each argument is cut by itself, so that a file's text does not hide its path."""
    if write.arguments is None:
        sent = (
            (c["function"]["arguments"] for c in turn.calls if c["id"] == write.call_id)
            if turn
            else iter(())
        )
        arguments = excerpt(str(next(sent, "")), 200)
    else:
        arguments = ", ".join(f"{k}={excerpt(str(v), 80)}" for k, v in write.arguments.items())
    return f"{write.name}({excerpt(arguments, 400)}): {excerpt(write.content, 80)}"
