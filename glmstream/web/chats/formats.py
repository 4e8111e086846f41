"""Opening a stored chat, whichever release wrote it."""

import json
from typing import Literal

from pydantic import BaseModel, ValidationError

from glmstream.core import (
    ConfigurationError,
    EndEntry,
    Failure,
    Message,
    MessageEntry,
    PendingCall,
    RunOutcome,
    Transcript,
    Usage,
)
from glmstream.frontends import rounds
from glmstream.web.chats.changes import opening_words
from glmstream.web.chats.chat import Chat
from glmstream.web.chats.stored import Head
from glmstream.web.stores import Row, Store


class _Format1(BaseModel):
    """The whole chat as one document."""

    format: Literal[1]
    messages: list[Message]
    ids: list[tuple[str, str]]
    """For each user message, its id and its reply's."""
    runs: list[str]
    requests: list[str]
    running: bool
    checkpoint: list[Message] | None
    """The last reply as it stands if the running worker has died."""
    pending: tuple[PendingCall, ...]
    outcome: RunOutcome | None
    error: Failure | None
    usage: Usage


async def load_chat(store: Store, key: str) -> Chat:
    """The chat as it is now. If there is none, it is empty and has no revision."""
    row = await store.load(key)
    return await read_chat(store, row) if row else Chat(store, key, Head(), None)


async def read_chat(store: Store, row: Row) -> Chat:
    """The chat of a row. One of format 1 is upgraded, in a single commit."""
    try:
        return Chat(store, row.key, Head.model_validate_json(row.data), row.revision)
    except ValidationError as error:
        found = next((each["input"] for each in error.errors() if each["loc"] == ("format",)), None)
    if found != 1:
        cause = "has a newer format: upgrade glmstream" if found else "is damaged"
        raise ConfigurationError(f"A stored chat {cause}.")
    at = row.updated / 1e6
    chat = Chat(store, row.key, Head(created_at=at, updated_at=at), row.revision)
    try:
        await _fill(chat, _Format1.model_validate(json.loads(row.data)))
    except (ValueError, LookupError):
        raise ConfigurationError("A stored chat is damaged.") from None
    return chat if await chat.commit() else await load_chat(store, row.key)


async def _fill(chat: Chat, old: _Format1) -> None:
    head, messages = chat.head, old.messages
    if old.checkpoint is not None:
        spoke_at = max(at for at, message in enumerate(messages) if message["role"] == "user")
        messages = [*messages[: spoke_at + 1], *old.checkpoint]
    found = rounds(Transcript(messages).entries)
    for each, (message_id, reply_id) in zip(found, old.ids, strict=True):
        message = MessageEntry(each.message.message, id=message_id)
        await chat.grow(head.newest, message, each.reply, reply_id)
    if old.outcome:
        chat.append([EndEntry(old.outcome, old.error, old.usage)])
    for request_id in old.requests:
        chat.index("request", request_id)
    head.title, head.segments_before_run = opening_words(found[0]), 1
    head.newest.runs, head.run, head.running = old.runs, old.runs[-1], old.running
    head.pending, head.outcome = old.pending, old.outcome
    head.error, head.usage = old.error, old.usage
