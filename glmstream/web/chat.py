"""A stored chat, and every way in which it can change. No I/O."""

import secrets
from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from glmstream.core import (
    Approve,
    ConfigurationError,
    Decision,
    Failure,
    Message,
    Output,
    PendingCall,
    RunOutcome,
    RunResult,
    ToolResult,
    Transcript,
    TurnFinished,
    Usage,
    tool_message,
)
from glmstream.frontends import ChatRequest, RequestError, Round, replay
from glmstream.tools import Tool, result_of

_NEVER_STARTED = {
    *("not_run", "denied", "unauthorized", "budget_exceeded"),
    *("unknown_tool", "invalid_call", "invalid_arguments", "arguments_too_large"),
}


def new_id() -> str:
    """An id that cannot be guessed."""
    return secrets.token_hex(16)


class Chat(BaseModel):
    """The stored form of a conversation. Changing a field's meaning needs a new `format`."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1] = 1
    messages: list[Message] = []
    """While a run is going, as they were when it began; its events tell the rest."""
    ids: list[tuple[str, str]] = []
    """For each user message, its id and its reply's."""
    runs: list[str] = []
    requests: list[str] = []
    """The ids of the requests that began runs, where their protocol has such ids."""
    running: bool = False
    checkpoint: list[Message] | None = None
    """The last reply as it stands if the running worker dies."""
    pending: tuple[PendingCall, ...] = ()
    outcome: RunOutcome | None = None
    error: Failure | None = None
    usage: Usage = Usage()

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Read what `model_dump_json` wrote."""
        try:
            return cls.model_validate_json(data)
        except ValidationError as error:
            newer = any(detail["loc"] == ("format",) for detail in error.errors())
            cause = "has a newer format: upgrade glmstream" if newer else "is damaged"
            raise ConfigurationError(f"A stored chat {cause}.") from None

    def _but(self, **changes: object) -> Self:
        return self.model_copy(update=changes)

    def rounds(self) -> list[Round]:
        """The conversation, split at each user message."""
        starts = _starts(self.messages)
        return [
            Round(message_id, self.messages[start], reply_id, self.messages[start + 1 : end])
            for (message_id, reply_id), start, end in zip(
                self.ids, starts, [*starts[1:], None], strict=False
            )
        ]

    def begin(
        self, request: ChatRequest, run: str, tools: Mapping[str, Tool], now: float
    ) -> tuple[Self, dict[str, Decision]]:
        """The chat with a run begun, and that run's decisions. Storing it claims them."""
        if self.running:
            raise RequestError("This chat is already answering. Stop that, or wait.", 409)
        if request.request_id in self.requests:
            raise RequestError("This request has already been served.", 409)
        known = [message_id for message_id, _ in self.ids]
        decisions: dict[str, Decision] = {}
        # Even an edit can come with answers: an AG-UI client must answer its open interrupts in
        # every request, and a run that fails leaves them open.
        approves = any(each.approved for each in request.answers.values())
        if request.message and request.message_id not in known:
            chat = self._asking(request.message, request.message_id or new_id())
        elif request.message and (self.error or not approves):
            if not request.rewind:
                raise RequestError("This message has already been sent.", 409)
            chat = self._rewound(known.index(str(request.message_id)), request.message, tools)
        elif request.rewind and self.error and self.messages[-1]["role"] != "assistant":
            chat = self  # A retry. Its answers were used up by the run that failed.
        else:
            chat, decisions = self, self._claim(request, now)
        requests = [*self.requests, request.request_id] if request.request_id else self.requests
        begun = type(self)(
            messages=chat.messages,
            ids=chat.ids,
            runs=[*self.runs, run],
            requests=requests,
            running=True,
            checkpoint=chat._reply_with_outputs(decisions),
        )
        return begun, decisions

    def _asking(self, message: Message, message_id: str) -> Self:
        ids = [*self.ids, (message_id, new_id())]
        return self._but(messages=[*self.messages, message], ids=ids)

    def _rewound(self, index: int, message: Message, tools: Mapping[str, Tool]) -> Self:
        """Edit, or regenerate, which keeps the writes that ran lest the model redo them."""
        old = self.rounds()[index]
        before = self._but(messages=self.messages[: _starts(self.messages)[index]])
        chat = before._but(ids=self.ids[:index])._asking(message, old.message_id)
        if message != old.message:
            return chat
        return chat._but(messages=[*chat.messages, *old.reply[: _end_of_writes(old, tools)]])

    def _claim(self, request: ChatRequest, now: float) -> dict[str, Decision]:
        if not (decisions := request.decisions(self.pending)):
            raise RequestError("Nothing in this chat is waiting for that decision.", 409)
        for waiting in self.pending:
            expired = waiting.expires_at is not None and waiting.expires_at < now
            if expired and isinstance(decisions.get(waiting.id), Approve):
                raise RequestError("This approval has expired. Deny it, or ask again.", 410)
        return decisions

    def _reply_with_outputs(self, decisions: Mapping[str, Decision]) -> list[Message] | None:
        """What the browser has run has happened, even if the worker dies before it says so."""
        results = [
            tool_message(result_of(waiting.id, waiting.name, decision.value))
            for waiting in self.pending
            if isinstance(decision := decisions.get(waiting.id), Output)
        ]
        return [*last_reply(self.messages), *results] if results else None

    def at_checkpoint(self, messages: list[Message]) -> Self:
        """The running chat, prepared for its worker's death."""
        return self._but(checkpoint=last_reply(messages))

    def ended(self, result: RunResult, approvals_expire_at: float) -> Self:
        """The chat after its run. Each approval gets a token that is good for this pause alone."""
        pending = tuple(
            replace(waiting, approval_id=new_id(), expires_at=approvals_expire_at)
            if waiting.needs == "approval"
            else waiting
            for waiting in result.pending
        )
        return self._but(
            messages=result.messages,
            running=False,
            checkpoint=None,
            pending=pending,
            outcome=result.outcome,
            error=result.error,
            usage=result.usage,
        )

    def abandoned(self, failure: Failure) -> Self:
        """The chat after its worker died: as of the last checkpoint, with every call answered."""
        messages = self.messages
        if self.checkpoint is not None:
            messages = [*messages[: _starts(messages)[-1] + 1], *self.checkpoint]
        closed = Transcript(messages).closed("the run was interrupted").messages
        return self.ended(RunResult("interrupted", messages=closed, error=failure), 0)


def _starts(messages: list[Message]) -> list[int]:
    return [at for at, message in enumerate(messages) if message["role"] == "user"]


def last_reply(messages: list[Message]) -> list[Message]:
    """What follows the last user message."""
    return messages[_starts(messages)[-1] + 1 :]


def _end_of_writes(old: Round, tools: Mapping[str, Tool]) -> int:
    """How many messages of a reply reach to the end of the last step in which a write ran."""
    messages = end = 0
    wrote = False
    for event in replay(old.reply):
        if isinstance(event, TurnFinished):
            messages, wrote = messages + 1, False
        elif isinstance(event, ToolResult):
            is_write = not (event.name in tools and tools[event.name].read_only)
            messages += 1
            wrote |= is_write and event.error_code not in _NEVER_STARTED
            end = messages if wrote else end
    return end
