"""What to leave out when a conversation no longer fits. No I/O.

A trim goes well below the limit, so that the next is far off and the requests in between extend
one another byte for byte.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from glmstream.agent.window.tokens import message_tokens, tokens_in
from glmstream.agent.window.view import CLEARED, View
from glmstream.core import (
    CutEntry,
    EndEntry,
    Entry,
    MessageEntry,
    NoteEntry,
    ResultEntry,
    TurnEntry,
    excerpt,
    is_from_user,
    opens_reply,
    to_messages,
)

KEPT_SHARE = 0.6
SUMMARY_SHARE = 0.1
_MARK = 40  # The tokens of a result's call id, and of the mark where it is cut.
_MOST_TAKEN_IDS = 256  # A server that counts its ids starts again at the first.
_SHORTEST_RANDOM_ID = 20  # Longer call ids do not come twice.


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
    return _drop_oldest(view, target)


def _newest_step(live: list[Entry]) -> int:
    """Where the model's last turn stands, if it is part of this reply; else the user's message."""
    starts = (at for at, e in enumerate(live) if isinstance(e, TurnEntry) or opens_reply(e))
    return max(starts, default=0)


def _clip_newest(view: View, target: int, limit: int) -> CutEntry:
    live = view.live()
    newest = live[_newest_step(live) :]
    sizes = {entry.id: size_of([entry]) for entry in newest if isinstance(entry, ResultEntry)}
    batch = sum(sizes.values())
    rest = view_size(view) - batch
    floor = view_size(replace(view, cut=_drop_oldest(view, 0))) - batch
    if batch + floor <= limit:
        return view.cut
    room, clipped = max(target - rest, (target - floor) // 2), dict(view.cut.clipped)
    for done, result in enumerate(sorted(sizes, key=sizes.__getitem__)):
        share, size = max(room // (len(sizes) - done) - _MARK, 0), sizes[result]
        if size > share + 2 * _MARK:  # Short ones stay whole, and leave the others more.
            clipped[result] = clipped.get(result, 1) * share / size
        room -= min(size, share + _MARK)
    return replace(view.cut, clipped=clipped)


def _clear_reads(view: View, surplus: int) -> CutEntry:
    cut, live = view.cut, view.live()
    for entry in live[: _newest_step(live)]:
        if surplus > 0 and isinstance(entry, ResultEntry) and view.can_clear(entry):
            surplus -= size_of([entry]) - message_tokens([entry.message | {"content": CLEARED}])
            cut = replace(cut, cleared=entry.id)
    return cut


@dataclass(frozen=True, slots=True)
class _Remains:
    """What is still sent of the task in which the window starts."""

    pinned: tuple[str, ...] = ()
    record: tuple[str, ...] = ()
    tokens: int = 0


def _drop_oldest(view: View, target: int) -> CutEntry:
    """Move the start on, round by round, and within a long reply step by step."""
    cut, live, size = view.cut, view.live(), view_size(view)
    newest = _newest_step(live)
    if size <= target or not newest:
        return cut
    at, remains = next(
        (at, remains)
        for at, remains, saved in _starts(view, live[: newest + 1], target)
        if size - saved <= target or at == newest
    )
    turns = [entry for entry in live[:at] if isinstance(entry, TurnEntry)]
    ids = [c["id"] for turn in turns for c in turn.calls if len(c["id"]) < _SHORTEST_RANDOM_ID]
    return replace(
        cut,
        start=live[at].id,
        pinned=remains.pinned,
        record=_newest_lines(remains.record, target),
        clipped={e.id: cut.clipped[e.id] for e in live[at:] if e.id in cut.clipped},
        taken_ids=(*cut.taken_ids, *ids)[:_MOST_TAKEN_IDS],
    )


def _starts(view: View, live: list[Entry], target: int) -> Iterator[tuple[int, _Remains, int]]:
    """Each place to start from: its index, what remains of its task, and the tokens saved."""
    cut = view.cut
    first = view_size(view) - view_size(replace(view, cut=replace(cut, pinned=(), record=())))
    remains, passed = _Remains(cut.pinned, cut.record, first), first
    turn: TurnEntry | None = None
    is_unfinished = False
    for at, entry in enumerate(live):
        # After a reply that broke off, "go on" means nothing without the task.
        goes_on = is_unfinished and remains.tokens < target * KEPT_SHARE
        if at and opens_reply(entry) and not goes_on:
            remains, turn = _Remains(), None
        # A round's first turn and its answer are not worth parting from the question.
        is_next_step = turn and isinstance(entry, TurnEntry) and entry.calls
        if at and (opens_reply(entry) or is_next_step or at == len(live) - 1):
            yield at, remains, passed - remains.tokens
        size = size_of([entry])
        if is_from_user(entry) or isinstance(entry, NoteEntry):
            remains = _Remains((*remains.pinned, entry.id), remains.record, remains.tokens + size)
        elif isinstance(entry, MessageEntry):
            size = 0  # The app's messages always stay.
        elif isinstance(entry, TurnEntry):
            turn = entry
        elif isinstance(entry, EndEntry):
            is_unfinished = entry.outcome != "answer"
        elif isinstance(entry, ResultEntry) and view.is_write(entry):
            record = (*remains.record, _line(turn, entry))
            remains = _Remains(remains.pinned, record, remains.tokens + tokens_in(record[-1]))
        passed += size


def _newest_lines(record: tuple[str, ...], tokens: int) -> tuple[str, ...]:
    """As a last resort, the oldest go. The ledger still keeps them from running again."""
    kept = sum(total <= tokens for total in accumulate(map(tokens_in, reversed(record))))
    return record if kept == len(record) else ("(and earlier ones)", *record[len(record) - kept :])


def _line(turn: TurnEntry | None, write: ResultEntry) -> str:
    """Each argument is cut by itself, so that a file's text does not hide its path."""
    if write.arguments is None:
        sent = {call["id"]: call["function"]["arguments"] for call in (turn.calls if turn else ())}
        arguments = str(sent.get(write.call_id, ""))
    else:
        arguments = ", ".join(f"{k}={excerpt(str(v), 80)}" for k, v in write.arguments.items())
    return f"{write.name}({excerpt(arguments, 400)}): {excerpt(write.content, 80)}"
