"""Events as AG-UI events.

AG-UI cannot take anything back, so corrections are snapshots of the whole conversation.
"""

import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from glmstream.core import (
    ContextTrimmed,
    MessageAdded,
    PendingCall,
    RunResult,
    Source,
    ToolCall,
    ToolCallDelta,
    ToolCallStarted,
    ToolProgress,
    ToolResult,
    Turn,
    dumps,
)
from glmstream.frontends.ag_ui.thread import Thread, call_entry
from glmstream.frontends.encoder import SSE_HEADERS, ErrorText, masked
from glmstream.frontends.request import ChatRequest
from glmstream.frontends.rounds import Round, open_calls, replay
from glmstream.frontends.translator import Chunk, Part, Translator
from glmstream.tools import jsonable, legal_name

HEADERS = SSE_HEADERS
"""The response's headers."""

_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {
        "approved": {"type": "boolean"},
        "reason": {"type": "string"},
        "editedArgs": {"type": "object"},
    },
    "required": ["approved"],
}


class Encoder(Translator):
    """One run.

    Args:
        thread_id: From the request.
        run_id: From the request.
        messages: The request's messages. They are only ever sent back, in snapshots.
        prefix: What the ids of its messages begin with.
        error_text: What the browser is told of a failure.
    """

    def __init__(
        self,
        thread_id: str,
        run_id: str,
        messages: Sequence[Chunk],
        *,
        prefix: str | None = None,
        error_text: ErrorText = masked,
    ) -> None:
        super().__init__(error_text)
        self._run = {"threadId": thread_id, "runId": run_id}
        self._thread = Thread(messages)
        self._prefix = prefix or secrets.token_hex(8)
        self._attempts = 0
        self._has_leftovers = False  # Emptied messages, which only a later snapshot can remove.
        self._message_id = self._reasoning_id = ""
        self._open: dict[str, list[str]] = {}  # Each open call's argument text so far.
        self._send("RUN_STARTED", **self._run, protocolVersion="1.0")

    @property
    def messages(self) -> list[Chunk]:
        """What the client has after the events so far, progress aside."""
        return self._thread.messages()

    def catch_up(self, so_far: Round) -> None:
        """Begin from the round as it was before this run."""
        reply = so_far.kept
        if so_far.end and so_far.end.shown and self._thread.remove_last_attempt():
            self._snapshot()
        if self._thread.ends_with_user():
            self._out = self.translate(replay(reply))
        elif holder := self._thread.holder():
            self._message_id = holder["id"]
            for call in open_calls(reply):
                if not self._thread.holder(call.id):  # It was withheld at the pause.
                    holder["toolCalls"].append(call_entry(call))
                    self._held[call.id] = call
                    self._start_call(ToolCallStarted(call.id, call.name))
                    self._call_delta(ToolCallDelta(call.id, call.text or "{}"))

    def _send(self, kind: str, **fields: Any) -> None:
        self._out.append({"type": kind, **fields})

    def _name_attempt(self) -> None:
        """Each attempt has its own ids, or clients would add its text to the void one's."""
        self._attempts += 1
        self._message_id = f"{self._prefix}-{self._attempts}"
        self._reasoning_id = f"{self._message_id}-reasoning"

    def _start_step(self) -> None:
        self._name_attempt()
        self._send("STEP_STARTED", stepName=f"step-{self._steps}")

    def _end_step(self) -> None:
        if self._steps:
            self._send("STEP_FINISHED", stepName=f"step-{self._steps}")

    def _start_part(self, part: Part) -> None:
        if part == "text":
            self._send("TEXT_MESSAGE_START", messageId=self._message_id, role="assistant")
        else:
            self._thread.reasoning_id = self._reasoning_id
            self._send("REASONING_START", messageId=self._reasoning_id)
            self._send("REASONING_MESSAGE_START", messageId=self._reasoning_id, role="reasoning")

    def _delta(self, part: Part, text: str) -> None:
        if part == "text":
            kind, message_id = "TEXT_MESSAGE_CONTENT", self._message_id
        else:
            kind, message_id = "REASONING_MESSAGE_CONTENT", self._reasoning_id
        self._out.append({"type": kind, "messageId": message_id, "delta": text})

    def _end_part(self, part: Part) -> None:
        if part == "text":
            self._send("TEXT_MESSAGE_END", messageId=self._message_id)
        else:
            self._send("REASONING_MESSAGE_END", messageId=self._reasoning_id)
            self._send("REASONING_END", messageId=self._reasoning_id)

    def _mark_preamble(self) -> None:
        self._send("CUSTOM", name="preamble", value={"messageId": self._message_id})

    def _start_call(self, event: ToolCallStarted) -> None:
        if self._has_leftovers:
            self._turn_to(self._message_id)
        self._open[event.id] = []
        self._send(
            "TOOL_CALL_START",
            toolCallId=event.id,
            toolCallName=legal_name(event.name),
            parentMessageId=self._message_id,
        )

    def _call_delta(self, event: ToolCallDelta) -> None:
        self._open[event.id].append(event.text)
        self._out.append({"type": "TOOL_CALL_ARGS", "toolCallId": event.id, "delta": event.text})

    def _end_turn(self, turn: Turn) -> None:
        self._thread.add_turn(self._message_id, self._reasoning_id, turn)
        recovered = (
            "".join(self._open[call.id]).strip() != (call.text or "{}") for call in turn.tool_calls
        )
        is_amended = turn.outcome == "tool_calls" and (turn.failed_calls or any(recovered))
        if is_amended:
            self._disarm(call.id for call in turn.failed_calls)
        if is_amended or self._has_leftovers:
            self._snapshot()
        self._has_leftovers = False

    def _snapshot(self, disarming: Sequence[str] = ()) -> None:
        thread = self._thread
        messages = thread.disarmed(self._message_id, disarming) if disarming else thread.snapshot()
        self._send("MESSAGES_SNAPSHOT", messages=messages)

    def _disarm(self, call_ids: Iterable[str]) -> None:
        """Every call has to be ended, and clients act on that. So first it becomes no tool's."""
        if ending := [call_id for call_id in call_ids if self._open.pop(call_id, None) is not None]:
            self._snapshot(disarming=ending)
            for call_id in ending:
                self._send("TOOL_CALL_END", toolCallId=call_id)

    def _discard_turn(self) -> None:
        self._thread.remove(self._message_id, self._reasoning_id)
        self._disarm(list(self._open))
        # assistant-ui lets no snapshot remove the message that it is writing. So begin another.
        self._turn_to(self._message_id)
        self._turn_to(f"{self._message_id}-end")
        self._snapshot()
        self._has_leftovers = True
        self._name_attempt()

    def _turn_to(self, message_id: str) -> None:
        self._send("TEXT_MESSAGE_START", messageId=message_id, role="assistant")
        self._send("TEXT_MESSAGE_END", messageId=message_id)

    def _release(self, call: ToolCall) -> None:
        del self._open[call.id]
        self._send("TOOL_CALL_END", toolCallId=call.id)

    def _activity(self, message_id: str, kind: str, content: Chunk, *, kept: bool = True) -> None:
        fields = {"activityType": kind, "content": content}
        self._send("ACTIVITY_SNAPSHOT", messageId=message_id, **fields)
        if kept:
            self._thread.add({"id": message_id, "role": "activity", **fields})

    def _progress(self, event: ToolProgress) -> None:
        content = {"toolCallId": event.id, "value": event.value}
        self._activity(f"{event.id}-progress", "tool_progress", content, kept=False)

    def _result(self, result: ToolResult, unreleased: ToolCall | None) -> None:
        if result.error_code == "not_run" and not self._thread.holder(result.id):
            return  # The client never had the call.
        posted = None if self._steps else self._thread.result(result.id)
        if posted and (posted.get("content") == result.content or _is_browsers_own(posted)):
            return
        if posted:
            self._thread.remove_result(result.id)
        if result.edited is not None:
            self._thread.edit_call(result.id, result.name, dumps(result.edited).decode())
        if unreleased or posted or result.edited is not None:
            self._disarm([result.id])
            self._snapshot()
        message_id, fields = f"{result.id}-result", {"toolCallId": result.id}
        self._thread.add({"id": message_id, "role": "tool", **fields, "content": result.content})
        self._send("TOOL_CALL_RESULT", messageId=message_id, **fields, content=result.content)
        if result.ui is not None:
            content = {**fields, "toolName": legal_name(result.name), "value": result.ui}
            self._activity(f"{result.id}-ui", "tool_ui", content)

    def _sources(self, owner: str, sources: list[Source]) -> None:
        links = [{"url": each.url, "title": each.title} for each in sources]
        self._activity(f"{self._prefix}-{owner}-sources", "sources", {"sources": links})

    def _add_message(self, event: MessageAdded) -> None:
        self._thread.add({"id": event.message_id, "role": "user", "content": event.text})
        self._send("TEXT_MESSAGE_START", messageId=event.message_id, role="user")
        self._send("TEXT_MESSAGE_CONTENT", messageId=event.message_id, delta=event.text)
        self._send("TEXT_MESSAGE_END", messageId=event.message_id)

    def _note_trim(self, event: ContextTrimmed) -> None:
        self._send("CUSTOM", name="context_trimmed", value={"summarized": event.summarized})

    def _end_run(self, result: RunResult) -> None:
        if result.error:
            if self._open:  # Their turn never became part of the conversation.
                self._thread.remove_calls(self._open)
                self._snapshot()
            message = self._error_text(result.error)
            self._send("RUN_ERROR", message=message, code=result.outcome, usage=_usage(result))
            return
        outcome = self._ask(result.pending)
        self._end_step()
        output = {} if result.output is None else {"output": jsonable(result.output)}
        self._send(
            "RUN_FINISHED",
            **self._run,
            outcome={"type": "cancelled"} if result.outcome == "cancelled" else outcome,
            result={"outcome": result.outcome} | output,
            usage=_usage(result),
        )

    def _ask(self, pending: Sequence[PendingCall]) -> Chunk:
        """End the open calls, and give the outcome, which can ask for only one kind of answer."""
        outputs = [each.id for each in pending if each.needs == "output"]
        for each in pending:
            if each.id in self._open and (each.id in outputs or not outputs):
                self._release(each.call)
        is_interrupt = bool(pending and not outputs)
        # After a success, clients run every call that has no result. So the others must go.
        withheld = set() if is_interrupt else self._thread.unanswered() - set(outputs)
        self._thread.remove_calls(withheld)
        decisions = [self._thread.remove_result(call_id) for call_id in outputs]
        if self._open or withheld or any(decisions):
            self._disarm(list(self._open))
            self._snapshot()
        if is_interrupt:
            return {"type": "interrupt", "interrupts": list(map(_interrupt, pending))}
        return {"type": "success"} | ({"pendingToolCallIds": outputs} if outputs else {})


def encoder_for(request: ChatRequest, so_far: Round, error_text: ErrorText = masked) -> Encoder:
    """The encoder for a run that adds to a round."""
    encoder = Encoder(
        request.chat_id, request.request_id or "", request.echo, error_text=error_text
    )
    encoder.catch_up(so_far)
    return encoder


def _is_browsers_own(message: Chunk) -> bool:
    """An error or a list of parts says more than the text that we would put in its place."""
    return bool(message.get("error")) or isinstance(message.get("content"), list)


def _usage(result: RunResult) -> list[Chunk]:
    counts = {
        "inputTokens": result.usage.prompt_tokens,
        "outputTokens": result.usage.completion_tokens,
        "totalTokens": result.usage.total_tokens,
        "reasoningTokens": result.usage.reasoning_tokens,
        "cachedInputTokens": result.usage.cached_tokens,
    }
    return [counts]


def _interrupt(pending: PendingCall) -> Chunk:
    interrupt: Chunk = {
        "id": pending.approval_id,
        "reason": "tool_call",
        "toolCallId": pending.id,
        "message": f"Allow {pending.name}?",
        "responseSchema": _APPROVAL_SCHEMA,
    }
    if pending.expires_at is not None:
        interrupt["expiresAt"] = datetime.fromtimestamp(pending.expires_at, UTC).isoformat()
    return interrupt
