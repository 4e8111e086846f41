"""UI messages: those in a request, and those that restore a page."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from glmstream.core import (
    ContentDelta,
    Message,
    Output,
    PendingCall,
    Preamble,
    ReasoningDelta,
    ToolCall,
    ToolResult,
    TurnFinished,
    TurnStarted,
)
from glmstream.frontends.ai_sdk.stream import PREAMBLE, held_approval_id, result_state
from glmstream.frontends.request import (
    Answer,
    ChatRequest,
    RequestError,
    file_part,
    text_part,
    user_message,
)
from glmstream.frontends.rounds import Round, replay
from glmstream.frontends.translator import Chunk
from glmstream.tools import ToolError


def parse_request(body: Any) -> ChatRequest:
    """Read what `useChat` posts. Only its last message counts. Raises `RequestError`."""
    match body:
        case {"id": str(chat), "messages": [*_, {"role": "user", "parts": list(parts)} as last]}:
            message_id = None if last.get("id") is None else str(last["id"])
            is_edit = message_id is not None and body.get("messageId") == message_id
            rewind = is_edit or body.get("trigger") == "regenerate-message"
            return ChatRequest(chat, user_message(_user_parts(parts)), message_id, rewind)
        case {"id": str(chat), "messages": [*_, {"role": "assistant", "parts": list(parts)}]}:
            return _read_decisions(chat, parts)
    raise RequestError("Expected {id, messages}, ending in a user or an assistant message.")


def _user_parts(parts: list[Any]) -> Iterator[Message]:
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                yield text_part(text)
            case {"type": "file", "url": str(url), "mediaType": str(media_type)}:
                yield file_part(url, media_type)
            case {"type": "text" | "file"}:
                raise RequestError("A text part needs text, and a file part url and mediaType.")


def _read_decisions(chat: str, parts: list[Any]) -> ChatRequest:
    answers, outputs = {}, {}
    for part in parts:
        match part:
            case {
                "state": "approval-responded",
                "approval": {"id": str(key), "approved": bool(yes)},
            }:
                reason = str(part["approval"].get("reason") or "")
                answers[key] = Answer(yes, reason, part.get("input"))
            case {"state": "output-available", "toolCallId": str(call_id)}:
                outputs[call_id] = Output(part.get("output"))
            case {"state": "output-error", "toolCallId": str(call_id)}:
                outputs[call_id] = Output(ToolError(str(part.get("errorText") or "It failed.")))
    return ChatRequest(chat, answers=answers, outputs=outputs)


def to_messages(rounds: Iterable[Round], pending: Sequence[PendingCall] = ()) -> list[Chunk]:
    """A stored conversation as the `messages` that `useChat` starts from."""
    messages: list[Chunk] = []
    for each in rounds:
        parts = [
            text_part(value)
            if kind == "text"
            else {"type": "file", "mediaType": kind, "url": value}
            for kind, value in each.parts()
        ]
        messages.append({"id": each.message_id, "role": "user", "parts": parts})
        if each.reply:
            parts = _reply_parts(each.reply, {waiting.id: waiting for waiting in pending})
            messages.append({"id": each.reply_id, "role": "assistant", "parts": parts})
    return messages


def _reply_parts(reply: Sequence[Message], pending: dict[str, PendingCall]) -> list[Chunk]:
    parts: list[Chunk] = []
    calls: dict[str, Chunk] = {}
    for event in replay(reply):
        match event:
            case TurnStarted():
                parts.append({"type": "step-start"})
            case ReasoningDelta(text):
                parts.append({"type": "reasoning", "text": text, "state": "done"})
            case ContentDelta(text):
                parts.append({"type": "text", "text": text, "state": "done"})
            case Preamble():
                parts[-1]["providerMetadata"] = PREAMBLE
            case TurnFinished(turn):
                calls = {
                    call.id: _open_part(call, pending.get(call.id)) for call in turn.tool_calls
                }
                parts += calls.values()
            case ToolResult():
                state, fields = result_state(event)
                approval = calls[event.id].pop("approval", {})
                if state == "output-denied":
                    fields = {"approval": {"id": approval.get("id", event.id), "approved": False}}
                calls[event.id] |= {"state": state, **fields}
    return parts


def _open_part(call: ToolCall, pending: PendingCall | None) -> Chunk:
    part: Chunk = {"type": f"tool-{call.name}", "toolCallId": call.id, "input": call.arguments}
    if pending and pending.needs == "output":
        return part | {"state": "input-available"}
    part["providerExecuted"] = True
    if pending:
        return part | {"state": "approval-requested", "approval": {"id": pending.approval_id}}
    approval = {"id": held_approval_id(call.id), "approved": True, "isAutomatic": True}
    return part | {"state": "approval-responded", "approval": approval}
