"""What a request does to a chat before its run starts. The caller's commit claims it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from glmstream.agent import Agent
from glmstream.core import (
    Approve,
    Decision,
    Deny,
    Entry,
    MessageEntry,
    NoteEntry,
    Output,
    PendingCall,
    ResultEntry,
    ToolCall,
    ToolResult,
    Transcript,
    Usage,
    dumps,
    edit_notice,
    new_id,
    tool_message,
)
from glmstream.frontends import START, ChatRequest, RequestError, Round, entries_of, rounds
from glmstream.tools import ToolError, result_of
from glmstream.web.chats.changes import close_calls, opening_words
from glmstream.web.chats.chat import Chat
from glmstream.web.chats.stored import Node, Verdict
from glmstream.web.chats.writes import notes_of_writes

MAX_FILES, MAX_POSTED_ROUNDS = 100, 2000


@dataclass(frozen=True, slots=True)
class Opening:
    """What a run starts from."""

    transcript: Transcript
    decisions: Mapping[str, Approve | Deny]
    results: Sequence[ToolResult]
    """Of browser tools. They are in the transcript already, and are the run's first events."""
    round: Round
    """Up to where those events begin."""


async def resolve(chat: Chat, asked: ChatRequest) -> ChatRequest:
    """The request with its intent settled. Refuses one that was served before."""
    if asked.request_id and await chat.find("request", asked.request_id):
        raise RequestError("This request has already been served.", 409)
    stored, failed = None, chat.head.error is not None
    if asked.entry and (node := await chat.find_message(asked.entry.id)):
        if node.message_id != asked.entry.id:
            raise RequestError("A message that was sent during a reply cannot be replaced.", 409)
        stored = (await chat.rounds([node]))[0].message
    asked = asked.resolved(stored, failed)
    if asked.intent != "retry":
        return asked
    if not failed:
        raise RequestError("The last reply did not fail, so there is nothing to retry.", 409)
    [last] = await chat.rounds([await chat.node(chat.head.leaf)])
    turn = Transcript().extend(last.reply).last_turn
    if chat.head.leaf == chat.head.newest.number and not (turn and not turn.calls):
        return asked
    return replace(asked, intent="regenerate", entry=last.message)  # That reply cannot go on.


def checked_decisions(
    chat: Chat, asked: ChatRequest, agent: Agent
) -> list[tuple[PendingCall, Decision]]:
    """The request's decisions, each with its call as that would run."""
    pending = chat.head.pending
    if asked.intent != "decide":  # A new message voids approvals, but what has run has run.
        asked = replace(asked, answers={})
    decisions = asked.decisions(pending)
    if asked.intent == "decide" and not decisions:
        raise RequestError("Nothing in this chat is waiting for that decision.", 409)
    checked = []
    for waiting in (each for each in pending if each.id in decisions):
        if isinstance(decision := decisions[waiting.id], Approve):
            if waiting.expires_at is not None and waiting.expires_at < time.time():
                raise RequestError("This approval has expired. Deny it, or ask again.", 410)
            if decision.arguments is not None:
                waiting = replace(waiting, call=_edited(waiting.call, decision.arguments, agent))
        checked.append((waiting, decision))
    return checked


def _edited(call: ToolCall, arguments: object, agent: Agent) -> ToolCall:
    """Policies must see the one form of the arguments, with no default left out."""
    text = dumps(arguments).decode()
    if not (tool := agent.tools.get(call.name)) or len(text) > agent.max_argument_chars:
        raise RequestError("This call cannot be run with those arguments.")
    try:
        return ToolCall(call.id, call.name, tool.validate(text)[0], text)
    except ToolError as error:
        raise RequestError(f"The edited arguments cannot be used. {error}") from None


async def begin(
    chat: Chat,
    asked: ChatRequest,
    decisions: Sequence[tuple[PendingCall, Decision]],
    agent: Agent,
    by: str,
) -> Opening:
    """Apply a resolved request and its checked decisions, and mark a new run as running."""
    head, before = chat.head, chat.head.newest.segments
    results = _decide(chat, decisions, agent, by)
    if asked.entry:
        await _ask(chat, asked, asked.entry, agent)
        before, results = head.newest.segments, []
    if asked.request_id:
        chat.index("request", asked.request_id)
    head.newest.runs.append(run := new_id())
    head.run, head.running, head.segments_before_run = run, True, before
    head.abandoned = head.loaded_midway = False
    head.model = asked.model or head.model
    head.outcome, head.error, head.updated_at = None, None, time.time()

    node = head.newest
    window = await chat.rounds(await chat.path(node.number, first=node.reach))
    entries = entries_of([*window[:-1], await chat.newest_round()] if results else window)
    if asked.entry and asked.context and _last_context(entries) != asked.context:
        chat.append([note := NoteEntry(asked.context)])
        entries.append(note)
    transcript = Transcript().extend(entries)
    still_open = {call["id"] for call in transcript.open_calls}
    given = {each.call_id: each.decision for each in node.verdicts if each.call_id in still_open}
    return Opening(transcript, given, results, window[-1])


def _last_context(entries: Sequence[Entry]) -> str:
    notes = (each for each in reversed(entries) if isinstance(each, NoteEntry))
    return next((note.text for note in notes if not note.writes), "")


def _decide(
    chat: Chat, decisions: Sequence[tuple[PendingCall, Decision]], agent: Agent, by: str
) -> list[ToolResult]:
    """Store each at once: what the browser has run has happened, whatever becomes of the run."""
    node, results, entries = chat.head.newest, [], []
    for waiting, decision in decisions:
        if not isinstance(decision, Output):
            node.verdicts.append(Verdict.of(waiting.id, decision, by))
            continue
        result = result_of(waiting.id, waiting.name, decision.value, agent.max_result_chars)
        if edited := any(v.call_id == waiting.id and v.arguments for v in node.verdicts):
            content = edit_notice(waiting.arguments, result.content, result.ok)
            result = replace(result, content=content, edited=waiting.arguments)
        is_write = not ((tool := agent.tools.get(waiting.name)) and tool.read_only)
        told = tool_message(result.id, result.content), result.name, result.error_code
        entries.append(
            ResultEntry(*told, waiting.arguments, is_write, result.images, edited=edited)
        )
        results.append(result)
    chat.append(entries)
    decided = {waiting.id for waiting, _ in decisions}
    chat.head.pending = tuple(each for each in chat.head.pending if each.id not in decided)
    return results


async def _ask(chat: Chat, asked: ChatRequest, message: MessageEntry, agent: Agent) -> None:
    head = chat.head
    parent, history = await _place(chat, asked, message)
    if len(message.attachments) > MAX_FILES:
        raise RequestError(f"A message can have at most {MAX_FILES} files.", 413)
    if len(history) > MAX_POSTED_ROUNDS:
        raise RequestError(f"A chat can start from at most {MAX_POSTED_ROUNDS:,} rounds.", 413)
    if head.outcome == "paused":
        await close_calls(chat, "the user moved on", passed_over=True)
    notes = await notes_of_writes(chat, parent, agent.tools)
    for each in (*history, Round(message, new_id())):
        await chat.grow(parent, each.message, [*notes, *each.reply], each.reply_id)
        parent, notes, head.title = head.newest, [], head.title or opening_words(each)
    head.usage = Usage()


async def _place(chat: Chat, asked: ChatRequest, message: MessageEntry) -> tuple[Node, list[Round]]:
    """The round that the sender sees last before the message, and any rounds between the two."""
    if asked.intent != "send" and (replaced := await chat.find_message(message.id)):
        return await chat.node(replaced.parent), []
    leaf = await chat.node(chat.head.leaf)
    if asked.follows_reply == leaf.reply_id:  # The usual case needs no search.
        return leaf, []
    if asked.follows_reply and (seen := await chat.find("reply", asked.follows_reply)):
        return seen, []
    if asked.follows and (seen := await chat.find_message(asked.follows)):
        return seen, []
    if asked.follows == START or asked.history:
        posted = rounds(asked.history, lambda _: new_id())
        # Open WebUI adds excerpts of files to a message, and posts it without them from then on.
        if len(posted) > 1 and (seen := await chat.find_message(posted[-2].message.id)):
            return seen, posted[-1:]
        return await chat.node(0), posted
    return leaf, []
