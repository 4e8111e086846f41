"""Events as UI message chunks."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from glmstream.core import (
    ContextTrimmed,
    Event,
    MessageAdded,
    RunResult,
    Source,
    ToolCall,
    ToolCallDelta,
    ToolCallStarted,
    ToolProgress,
    ToolResult,
    Turn,
    Usage,
    dumps,
    read_error,
)
from glmstream.frontends.encoder import SSE_HEADERS, ErrorText, masked
from glmstream.frontends.request import ChatRequest
from glmstream.frontends.rounds import Round, open_calls, replay
from glmstream.frontends.translator import Chunk, Part, Translator
from glmstream.tools import legal_name

HEADERS = SSE_HEADERS | {"x-vercel-ai-ui-message-stream": "v1"}
"""The response's headers."""

_PREAMBLE = {"glmstream": {"preamble": True}}
_FINISH_REASONS = {
    "answer": "stop",
    "length": "length",
    "paused": "tool-calls",
    "cancelled": "interrupted",
}


class Encoder(Translator):
    """One run as one assistant message.

    Args:
        message_id: The message's id. Keep it when going on after a pause, and when replaying.
        continues: Whether the browser already has the message's earlier steps.
        error_text: What the browser is told of a failure.
    """

    def __init__(
        self,
        message_id: str | None = None,
        *,
        continues: bool = False,
        error_text: ErrorText = masked,
    ) -> None:
        super().__init__(error_text)
        self._continues = continues
        self._parts = 0
        self._part_id = ""
        self._shown: set[str] = set()
        self._unfinished: dict[str, str] = {}  # The names of calls whose card still spins.
        self._finished = False
        self._spent = Usage()
        if not (message_id or continues):
            message_id = secrets.token_hex(8)
        self._out.append({"type": "start"} | ({"messageId": message_id} if message_id else {}))

    def encode(self, events: Iterable[Event]) -> bytes:
        """The SSE frames for the next events; possibly none. `RunFinished` ends the body."""
        frames = super().encode(events)
        return frames + b"data: [DONE]\n\n" if frames and self._finished else frames

    def catch_up(self, so_far: Round) -> None:
        """Begin from the round as it was before this run."""
        self._spent = so_far.usage
        if self._continues:
            self._held = {call.id: call for call in open_calls(so_far.reply)}
        else:
            self._out = self.translate(replay(so_far.kept))

    def _start_step(self) -> None:
        self._out.append({"type": "start-step"})

    def _end_step(self) -> None:
        if self._steps:
            self._out.append({"type": "finish-step"})

    def _start_part(self, part: Part) -> None:
        self._parts += 1
        self._part_id = f"{part}-{self._parts}"
        self._out.append({"type": f"{part}-start", "id": self._part_id})

    def _delta(self, part: Part, text: str) -> None:
        kind = "text-delta" if part == "text" else "reasoning-delta"
        self._out.append({"type": kind, "id": self._part_id, "delta": text})

    def _end_part(self, part: Part) -> None:
        self._out.append({"type": f"{part}-end", "id": self._part_id})

    def _mark_preamble(self) -> None:
        if self._part == "text":
            self._switch_part(None)
            self._out[-1]["providerMetadata"] = _PREAMBLE

    def _about(self, call_id: str, kind: str, **fields: Any) -> None:
        self._out.append({"type": f"tool-{kind}", "toolCallId": call_id, **fields})

    def _start_call(self, event: ToolCallStarted) -> None:
        self._shown.add(event.id)
        self._unfinished[event.id] = name = legal_name(event.name)
        self._about(event.id, "input-start", toolName=name)

    def _call_delta(self, event: ToolCallDelta) -> None:
        self._out.append(
            {"type": "tool-input-delta", "toolCallId": event.id, "inputTextDelta": event.text}
        )

    def _end_turn(self, turn: Turn) -> None:
        for call in turn.failed_calls:
            self._fail_input(call.id, legal_name(call.name), f"Not run: {call.reason}.")

    def _fail_input(self, call_id: str, name: str, why: str) -> None:
        self._shown.add(call_id)
        self._unfinished.pop(call_id, None)
        self._about(
            call_id, "input-error", toolName=name, input={}, errorText=why, providerExecuted=True
        )

    def _discard_turn(self) -> None:
        self._unfinished.clear()
        self._out.append({"type": "reset-step"})

    def _release(self, call: ToolCall, *, to_browser: bool = False) -> None:
        # Without `providerExecuted`, the page's `onToolCall` would take the call for its own.
        self._about(
            call.id,
            "input-available",
            toolName=legal_name(call.name),
            input=call.arguments,
            providerExecuted=not to_browser,
        )

    def _progress(self, event: ToolProgress) -> None:
        self._about(event.id, "output-available", output=event.value, preliminary=True)

    def _result(self, result: ToolResult, unreleased: ToolCall | None) -> None:
        state, fields = _result_state(result)
        if not (result.id in self._shown or self._continues):
            # It belongs to an earlier message. A stream cannot change that, but `onData` can.
            data = {"toolCallId": result.id, "state": state, **fields}
            self._out.append({"type": "data-voided", "data": data, "transient": True})
            return
        if result.edited is not None:
            unreleased = ToolCall(result.id, result.name, result.edited)
        if unreleased:
            self._release(unreleased)
        self._unfinished.pop(result.id, None)
        # From here on even a browser's call is ours, or the page would post its output again.
        self._about(result.id, state, **fields, providerExecuted=True)
        if result.ui is not None:
            kind = f"data-{legal_name(result.name)}"
            self._out.append({"type": kind, "id": result.id, "data": result.ui})

    def _sources(self, owner: str, sources: list[Source]) -> None:
        for number, source in enumerate(sources, 1):
            link = {"sourceId": f"{owner}-{number}", "url": source.url}
            titled = {"title": source.title} if source.title else {}
            self._out.append({"type": "source-url", **link, **titled})

    def _add_message(self, event: MessageAdded) -> None:
        data = {"text": event.text}
        self._out.append({"type": "data-user-message", "id": event.message_id, "data": data})

    def _note_trim(self, event: ContextTrimmed) -> None:
        data = {"summarized": event.summarized}
        self._out.append({"type": "data-context-trimmed", "data": data, "transient": True})

    def _end_run(self, result: RunResult) -> None:
        if result.outcome == "paused":
            self._pause(result)
        else:
            for call_id, name in list(self._unfinished.items()):
                self._fail_input(call_id, name, "The run ended before this call did.")
        self._end_step()
        metadata: Chunk = {"outcome": result.outcome, "usage": asdict(self._spent + result.usage)}
        if result.error:
            # `finish` with the reason "error" would leave the chat looking fine.
            metadata["error"] = self._error_text(result.error)
            self._out.append({"type": "message-metadata", "messageMetadata": metadata})
            self._out.append({"type": "error", "errorText": metadata["error"]})
        else:
            if result.outcome == "cancelled":
                self._out.append({"type": "abort"})
            reason = _FINISH_REASONS[result.outcome]
            self._out.append(
                {"type": "finish", "finishReason": reason, "messageMetadata": metadata}
            )
        self._finished = True

    def _pause(self, result: RunResult) -> None:
        for pending in result.pending:
            self._held.pop(pending.id, None)
            self._release(pending.call, to_browser=pending.needs == "output")
            if pending.needs == "approval":
                self._about(pending.id, "approval-request", approvalId=pending.approval_id)
        for call in self._held.values():
            self._release(call)
            if result.pending:  # Otherwise it is another tab that has been asked.
                self._queue(call.id)

    def _queue(self, call_id: str) -> None:
        """Show a call that waits its turn as approved, or the client would never post an answer."""
        approval_id = f"held-{call_id}"
        self._about(call_id, "approval-request", approvalId=approval_id, isAutomatic=True)
        self._out.append(
            {"type": "tool-approval-response", "approvalId": approval_id, "approved": True}
        )


def encoder_for(
    request: ChatRequest | None, so_far: Round, error_text: ErrorText = masked
) -> Encoder:
    """The encoder for a run that adds to a round. Without a request, it is for a resume."""
    continues = request is not None and request.entry is None
    encoder = Encoder(so_far.reply_id, continues=continues, error_text=error_text)
    encoder.catch_up(so_far)
    return encoder


def _result_state(result: ToolResult) -> tuple[str, Chunk]:
    """The state that a result puts its tool part in, and that state's fields."""
    if result.error_code == "denied":
        return "output-denied", {}
    if result.error_code:
        error = read_error(result.content) or {}
        return "output-error", {"errorText": error.get("error", result.content)}
    return "output-available", {"output": _as_value(result.content)}


def _as_value(content: str) -> Any:
    """What the tool returned. Text that only resembles JSON, like "1.10", stays text."""
    try:
        value = json.loads(content)
        return value if dumps(value) == content.encode() else content
    except (ValueError, RecursionError):
        return content
