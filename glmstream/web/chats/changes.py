"""How a chat changes once a run has begun, and between runs. The caller commits."""

import textwrap
import time
from collections.abc import Iterable
from dataclasses import replace
from itertools import takewhile

from glmstream.core import (
    CutEntry,
    EndEntry,
    Failure,
    RunResult,
    Transcript,
    TurnEntry,
    Usage,
    new_id,
)
from glmstream.frontends import RequestError, Round, rounds
from glmstream.web.chats.chat import Chat

_OPENING_CHARS, _LONGEST_TITLE = 60, 200


def opening_words(first: Round) -> str:
    """A chat's first title."""
    text = " ".join((first.text or " ".join(file.name for file in first.files))[:500].split())
    lines = textwrap.wrap(text, _OPENING_CHARS) or [""]
    return lines[0] + "…" if len(lines) > 1 else lines[0]


def rename(chat: Chat, title: str) -> None:
    """Give the chat a title. It keeps its place in the list."""
    if not 0 < len(title.strip()) <= _LONGEST_TITLE:
        raise RequestError(f"A title has 1 to {_LONGEST_TITLE} characters.")
    chat.head.title = " ".join(title.split())


async def record(chat: Chat, transcript: Transcript, start: int) -> None:
    """Append what is new in a run's transcript, in which the newest round begins at `start`."""
    node = chat.head.newest
    chat.append(new := transcript.between(start + node.entries))
    if any(isinstance(entry, CutEntry) for entry in new) and transcript.reach:
        later = rounds(transcript.between((transcript.position(transcript.reach) or 0) + 1))
        node.reach = (await chat.path(node.number, len(later) + 1))[0].number


def end(chat: Chat, result: RunResult, approval_seconds: float) -> None:
    """End the run. A waiting approval keeps its token; a new one gets one that is good once."""
    head = chat.head
    issued = {each.id: each for each in head.pending if each.needs == "approval"}
    decided = {verdict.call_id for verdict in head.newest.verdicts}
    pending = []
    for each in result.pending:
        if each.needs == "output":
            pending.append(each)
        elif each.id in issued and issued[each.id].arguments == each.arguments:
            pending.append(issued[each.id])
        elif each.id not in decided:
            expires_at = time.time() + approval_seconds
            pending.append(replace(each, approval_id=new_id(), expires_at=expires_at))
    head.running, head.pending, head.updated_at = False, tuple(pending), time.time()
    head.outcome, head.error, head.usage = result.outcome, result.error, head.usage + result.usage


async def abandon(chat: Chat, failure: Failure) -> None:
    """End the run of a worker that has died, as of its last save."""
    reply = reversed((await chat.newest_round()).reply)
    saved = takewhile(lambda entry: not isinstance(entry, EndEntry), reply)
    usage = sum((entry.usage for entry in saved if isinstance(entry, TurnEntry)), Usage())
    await close_calls(chat, "the run was interrupted")
    chat.append([EndEntry("interrupted", failure, usage)])
    began = chat.head.updated_at  # Being noticed must not move a chat in the list.
    end(chat, RunResult("interrupted", usage=usage, error=failure), 0)
    chat.head.abandoned, chat.head.updated_at = True, began


def hand_over(chat: Chat, call_ids: Iterable[str]) -> set[str]:
    """Those of these browser calls that still wait, and that no tab has had. Now one has."""
    node, waiting = chat.head.newest, {c.id for c in chat.head.pending if c.needs == "output"}
    fresh = waiting.intersection(call_ids).difference(node.handed_over)
    node.handed_over += fresh
    return fresh


async def close_calls(chat: Chat, why: str, *, passed_over: bool = False) -> None:
    """Answer the calls that are still open, which voids their approvals."""
    newest = Transcript().extend((await chat.newest_round()).reply)
    closed = newest.closed(why).last_results
    results = [closed[call["id"]] for call in newest.open_calls]
    chat.append([replace(each, passed_over=passed_over) for each in results])
    chat.head.pending = ()


async def switch(chat: Chat, reply_id: str) -> None:
    """Make a round's branch the current one, down to its newest reply."""
    head = chat.head
    if not (node := await chat.find("reply", reply_id)):
        raise RequestError("This chat has no such round.", 404)
    if head.running:
        raise RequestError("This chat is answering. Stop that, or wait.", 409)
    # A parent is older than its children, so one pass finds the newest round under this one.
    below = {node.number}
    for later in await chat.nodes(range(node.number + 1, head.newest.number + 1)):
        if later.parent in below:
            below.add(later.number)
    if max(below) == head.leaf:
        return
    if head.pending:
        await close_calls(chat, "the user moved on", passed_over=True)
    head.leaf = max(below)
    [last] = await chat.rounds([await chat.node(head.leaf)])
    head.outcome, head.error = (last.end.outcome, last.end.error) if last.end else (None, None)
    head.usage = last.usage
