"""Events as AG-UI events.

AG-UI cannot take anything back, so corrections are snapshots of the whole conversation.
"""

import secrets
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

from glmstream.core import (
    PendingCall,
    RunResult,
    ToolCall,
    ToolCallDelta,
    ToolCallStarted,
    ToolProgress,
    ToolResult,
    Turn,
)
from glmstream.frontends.ag_ui.messages import is_empty, reasoning_id, result_message, turn_messages
from glmstream.frontends.encoder import SSE_HEADERS, ErrorText, masked
from glmstream.frontends.translator import Chunk, Part, Translator
from glmstream.tools import legal_name

HEADERS = SSE_HEADERS
"""The response's headers."""

_APPROVAL_SCHEMA = {
    "type": "object",
    "properties": {"approved": {"type": "boolean"}, "reason": {"type": "string"}},
    "required": ["approved"],
}


class Encoder(Translator):
    """One run.

    Args:
        thread_id: From the request.
        run_id: From the request.
        messages: The request's messages. They are only ever sent back, in snapshots.
        error_text: What the browser is told of a failure.
    """

    def __init__(
        self,
        thread_id: str,
        run_id: str,
        messages: Sequence[Chunk],
        *,
        error_text: ErrorText = masked,
    ) -> None:
        super().__init__(error_text)
        self._run = {"threadId": thread_id, "runId": run_id}
        self._earlier = messages
        self._messages: list[Chunk] = []
        self._turn_at = 0  # Where the latest turn's two messages are, or will be.
        self._has_reasoned = False
        self._prefix = secrets.token_hex(8)
        self._message_id = self._reasoning_id = ""
        self._open: dict[str, list[str]] = {}  # Each open call's argument text so far.
        self._send("RUN_STARTED", **self._run)

    def _send(self, kind: str, **fields: Any) -> None:
        self._out.append({"type": kind, **fields})

    def _start_step(self) -> None:
        self._message_id = f"{self._prefix}-{self._steps}"
        self._reasoning_id = reasoning_id(self._message_id)
        self._turn_at = len(self._messages)
        self._send("STEP_STARTED", stepName=f"step-{self._steps}")

    def _end_step(self) -> None:
        if self._steps:
            self._send("STEP_FINISHED", stepName=f"step-{self._steps}")

    def _start_part(self, part: Part) -> None:
        if part == "text":
            self._send("TEXT_MESSAGE_START", messageId=self._message_id, role="assistant")
        else:
            self._has_reasoned = True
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
        self._messages += turn_messages(self._message_id, turn)
        recovered = (
            "".join(self._open[call.id]).strip() != (call.text or "{}") for call in turn.tool_calls
        )
        if turn.outcome == "tool_calls" and (turn.failed_calls or any(recovered)):
            self._end_unreleased(call.id for call in turn.failed_calls)

    def _snapshot(self, hiding: Iterable[str] = ()) -> None:
        hidden = set(hiding)
        messages = []
        for message in self._messages:
            if calls := message.get("toolCalls"):
                message = message | {"toolCalls": [c for c in calls if c["id"] not in hidden]}
            if not is_empty(message):
                messages.append(message)
        if self._has_reasoned and all(message["role"] != "reasoning" for message in messages):
            # A client keeps its reasoning if a snapshot has none, so that has to be emptied.
            messages.append({"id": self._reasoning_id, "role": "reasoning", "content": ""})
        self._send("MESSAGES_SNAPSHOT", messages=[*self._earlier, *messages])

    def _end_unreleased(self, call_ids: Iterable[str]) -> None:
        """Every call has to be ended, but the client acts only on one that is in its messages."""
        if ending := [call_id for call_id in call_ids if self._open.pop(call_id, None) is not None]:
            self._snapshot(hiding=ending)
            for call_id in ending:
                self._send("TOOL_CALL_END", toolCallId=call_id)
        self._snapshot()

    def _discard_turn(self) -> None:
        del self._messages[self._turn_at :]
        self._end_unreleased(list(self._open))

    def _release(self, call: ToolCall) -> None:
        del self._open[call.id]
        self._send("TOOL_CALL_END", toolCallId=call.id)

    def _progress(self, event: ToolProgress) -> None:
        self._send(
            "ACTIVITY_SNAPSHOT",
            messageId=f"{event.id}-progress",
            activityType="tool_progress",
            content={"toolCallId": event.id, "value": event.value},
        )

    def _result(self, result: ToolResult, unreleased: ToolCall | None) -> None:
        if not self._steps and any(m.get("toolCallId") == result.id for m in self._earlier):
            return  # The browser ran it, and has its own message for that.
        if unreleased:
            self._end_unreleased([result.id])
        self._messages.append(message := result_message(result))
        self._send(
            "TOOL_CALL_RESULT",
            messageId=message["id"],
            toolCallId=result.id,
            content=result.content,
        )

    def _end_run(self, result: RunResult) -> None:
        usage = {
            "inputTokens": result.usage.prompt_tokens,
            "outputTokens": result.usage.completion_tokens,
            "totalTokens": result.usage.total_tokens,
            "reasoningTokens": result.usage.reasoning_tokens,
            "cachedInputTokens": result.usage.cached_tokens,
        }
        for pending in result.pending:
            if pending.id in self._open:
                self._release(pending.call)
        if self._open and not result.pending:  # Its turn never became part of the conversation.
            for stored in self._messages[self._turn_at :]:
                stored.pop("toolCalls", None)
        if result.error:
            if result.outcome == "filtered":
                del self._messages[self._turn_at :]
            if self._open or result.outcome == "filtered":
                self._snapshot()
            message = self._error_text(result.error)
            self._send("RUN_ERROR", message=message, code=result.outcome, usage=[usage])
            return
        if self._open:
            self._end_unreleased(list(self._open))
        self._end_step()
        self._send(
            "RUN_FINISHED",
            **self._run,
            outcome=_outcome(result),
            result={"outcome": result.outcome},
            usage=[usage],
        )


def _outcome(result: RunResult) -> Chunk:
    if result.outcome == "cancelled":
        return {"type": "cancelled"}
    # An outcome names only one kind. Approvals wait behind the browser's calls, so those go first.
    if outputs := [each.id for each in result.pending if each.needs == "output"]:
        return {"type": "success", "pendingToolCallIds": outputs}
    if result.pending:
        return {"type": "interrupt", "interrupts": [_interrupt(each) for each in result.pending]}
    return {"type": "success"}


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
