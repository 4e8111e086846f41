"""`app.chats`: the stored chats from Python, for an app's own routes and jobs."""

import builtins
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Self

from starlette.requests import Request

from glmstream.core import (
    Approve,
    ConfigurationError,
    Deny,
    Failure,
    Message,
    PendingCall,
    RunFinished,
    RunOutcome,
    RunResult,
    Transcript,
    Usage,
    dumps,
)
from glmstream.frontends import Answer, ChatRequest, RequestError, Round, entries_of
from glmstream.web.chats import Chat, Head, Verdict, key_of, owner_key, read_chat
from glmstream.web.hosting import Host, logger
from glmstream.web.http import User, with_body

_ROWS_AT_ONCE = 200
_NEWEST = (2**62, "")


@dataclass(frozen=True, slots=True)
class ChatState:
    """A chat without its history."""

    id: str
    title: str
    created_at: float
    updated_at: float
    version: str
    """Changes whenever the chat does."""
    run: str
    """The id of the latest run."""
    running: bool
    outcome: RunOutcome | None
    error: Failure | None
    usage: Usage
    """Of the last reply, across its pauses."""
    pending: tuple[PendingCall, ...]
    cursor: str = field(repr=False)
    """Lists the chats after this one."""

    @classmethod
    def of(cls, chat: Chat, **more: Any) -> Self:
        """The state of a stored chat."""
        shared = Head.model_fields.keys() & ChatState.__dataclass_fields__.keys()
        more |= {name: getattr(chat.head, name) for name in shared}
        cursor = f"{chat.place[0]}-{chat.id.encode().hex()}"
        return cls(id=chat.id, version=chat.revision or "", cursor=cursor, **more)


@dataclass(frozen=True, slots=True)
class ChatHistory(ChatState):
    """A chat with its current branch."""

    rounds: Sequence[Round]
    decisions: Sequence[Verdict]
    """Who approved or denied what."""

    @property
    def transcript(self) -> Transcript:
        """The branch, as an agent takes it."""
        return Transcript().extend(entries_of(self.rounds))

    @property
    def messages(self) -> list[Message]:
        """The branch as plain messages."""
        return self.transcript.messages


@dataclass(frozen=True, slots=True)
class Approval:
    """A call that waits for a decision in somebody's chat."""

    user: User
    chat_id: str
    approval_id: str
    name: str
    arguments: dict[str, Any]
    expires_at: float | None


class Chats:
    """Every user's chats. Who may see them is for the caller to check."""

    def __init__(self, host: Host) -> None:
        self._host, self._store = host, host.settings.store

    async def list(
        self, user: User, limit: int | None = None, cursor: str | None = None
    ) -> list[ChatState]:
        """A user's chats, newest first. For the next page, pass the last one's `cursor`."""
        chats = await self._recent(owner_key(user), _read_cursor(user, cursor), limit)
        return [ChatState.of(chat) for chat in chats]

    async def get(self, user: User, chat_id: str) -> ChatHistory | None:
        """A chat, if there is one."""
        if not (chat := await self._host.read(key_of(user, chat_id))).revision:
            return None
        nodes = await chat.path(chat.head.leaf)
        decisions = [verdict for node in nodes for verdict in node.verdicts]
        return ChatHistory.of(chat, rounds=await chat.rounds(nodes), decisions=decisions)

    async def delete(self, user: User, chat_id: str) -> bool:
        """Stop and erase a chat, with its branches, files and events. False if there was none."""
        return await self._host.delete(key_of(user, chat_id))

    async def delete_user(self, user: User) -> int:
        """Erase all of a user's chats, and return how many there were."""
        count = 0
        while rows := await self._store.recent(owner_key(user), _NEWEST, _ROWS_AT_ONCE):
            for row in rows:
                count += await self._host.delete(row.key)
        return count

    async def pending(self, limit: int | None = None) -> builtins.list[Approval]:
        """The approvals that wait in any user's chats: in the newest `limit` such chats, or all."""
        return [
            Approval(chat.owner, chat.id, c.approval_id, c.name, c.arguments, c.expires_at)
            for chat in await self._recent(None, _NEWEST, limit)
            for c in chat.head.pending
            if c.needs == "approval"
        ]

    async def decide(
        self,
        user: User,
        chat_id: str,
        approval_id: str,
        decision: Approve | Deny,
        *,
        by: User,
        request: Request | None = None,
    ) -> RunResult:
        """Decide on an approval in `user`'s chat, and wait for the run that follows.

        It raises `RequestError` where the route would refuse. A run that fails does not raise.

        Args:
            user: Owns the chat. The run gets this user's agent and `deps`.
            chat_id: The chat.
            approval_id: From `pending`.
            decision: `Approve()`, `Approve(arguments=...)` or `Deny(reason)`.
            by: Who decides. `can_approve` is asked, and the name is stored.
            request: For the agent function and `deps`. By default it has no headers, and its body
                has only the `model` that the owner last sent.
        """
        if not isinstance(decision, Approve | Deny):
            raise TypeError("A decision is Approve(), Approve(arguments=...) or Deny(reason).")
        if isinstance(decision, Approve):
            answer = Answer(True, edited=decision.arguments)
        else:
            answer = Answer(False, decision.reason)
        chat = await self._host.existing(key_of(user, chat_id))
        asked = ChatRequest(chat_id, "decide", answers={approval_id: answer})
        started = await self._host.start(request or _stand_in(chat), chat.owner, asked, by)
        async with aclosing(self._host.events.follow(started.run)) as batches:
            async for batch in batches:
                ending = batch[-1]
        assert isinstance(ending, RunFinished)
        return ending.result

    async def _recent(
        self, user: str | None, before: tuple[int, str], limit: int | None
    ) -> builtins.list[Chat]:
        chats: builtins.list[Chat] = []
        while wanted := _ROWS_AT_ONCE if limit is None else min(limit - len(chats), _ROWS_AT_ONCE):
            for row in (rows := await self._store.recent(user, before, wanted)):
                try:
                    chats.append(await self._host.settle(await read_chat(self._store, row)))
                except ConfigurationError as error:  # One chat must not hide all the others.
                    logger.error("%s is not listed. %s", row.key, error)
            if len(rows) < wanted:
                break
            before = row.updated, row.key
        return [chat for chat in chats if chat.revision]


def _read_cursor(user: User, cursor: str | None) -> tuple[int, str]:
    if not cursor:
        return _NEWEST
    try:
        updated, chat_id = cursor.split("-")
        return min(int(updated), _NEWEST[0]), key_of(user, bytes.fromhex(chat_id).decode())
    except ValueError:
        raise RequestError("This is not a cursor that a list gave.") from None


def _stand_in(chat: Chat) -> Request:
    """For the owner's request. Its headers and other fields may be secret, so none are stored."""
    scope = {"type": "http", "method": "POST", "path": "/", "query_string": b"", "headers": []}
    return with_body(scope, dumps({"model": chat.head.model} if chat.head.model else {}))
