"""What `useChat` and assistant-ui post."""

from collections.abc import Iterator
from typing import Any

from glmstream.core import Attachment, Output
from glmstream.frontends.request import (
    START,
    Answer,
    ChatRequest,
    Intent,
    RequestError,
    attachment,
    last_id,
    user_entry,
)
from glmstream.tools import ToolError


def parse_request(body: Any) -> ChatRequest:
    """Read `{id, messages}`, or `{id, message, earlier?}`. Raises `RequestError`."""
    match body:
        case {"id": str(), "message": last} if isinstance(earlier := body.get("earlier", []), list):
            sees_start = "earlier" in body
        case {"id": str(), "messages": [*earlier, last]}:
            # A lone message is an append, since pages trim what they post. But assistant-ui, known
            # by the `tools` that it always adds, posts all it shows: it is editing the first.
            sees_start = "tools" in body
        case _:
            raise RequestError("Expected {id, messages}.")
    match last:
        case {"role": "user", "parts": list(parts)}:
            entry = user_entry(last.get("id"), _user_parts(parts))
            return ChatRequest(
                body["id"],
                _intent(body, entry.id),
                entry,
                follows=last_id(earlier, "user") or (START if sees_start else None),
                follows_reply=last_id(earlier[-1:], "assistant"),
                outputs=dict(_outputs(earlier[-1] if earlier else None)),
                definitions=_definitions(body),
            )
        case {"role": "assistant", "parts": list(parts)}:
            return ChatRequest(
                body["id"],
                "decide",
                answers=dict(_answers(parts, body.get("arguments"))),
                outputs=dict(_outputs(last)),
                definitions=_definitions(body),
            )
    raise RequestError("The last message must be a user's or an assistant's, with parts.")


def _intent(body: dict[str, Any], message_id: str) -> Intent:
    if body.get("trigger") == "regenerate-message":
        return "regenerate"
    return "edit" if body.get("messageId") == message_id else "send"


def _user_parts(parts: list[Any]) -> Iterator[str | Attachment]:
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                yield text
            case {"type": "file", "url": str(url), "mediaType": str(media_type)}:
                yield attachment(url, media_type, part.get("filename"))
            case {"type": "text" | "file"}:
                raise RequestError("A text part needs text, and a file part url and mediaType.")


def _answers(parts: list[Any], edits: Any) -> Iterator[tuple[str, Answer]]:
    if not isinstance(edits, dict | None):
        raise RequestError("Edited arguments go by approval id: {arguments: {[id]: {...}}}.")
    for part in parts:
        match part:
            case {
                "state": "approval-responded",
                "approval": {"id": str(key), "approved": bool(yes)},
            }:
                reason = str(part["approval"].get("reason") or "")
                yield key, Answer(yes, reason, part.get("input"), (edits or {}).get(key))


def _outputs(message: Any) -> Iterator[tuple[str, Output]]:
    parts = message.get("parts") if isinstance(message, dict) else None
    for part in parts if isinstance(parts, list) else ():
        match part:
            case {"state": "output-available", "toolCallId": str(call_id)}:
                yield call_id, Output(part.get("output"))
            case {"state": "output-error", "toolCallId": str(call_id)}:
                yield call_id, Output(ToolError(str(part.get("errorText") or "It failed.")))


def _definitions(body: dict[str, Any]) -> list[Any]:
    tools = body.get("tools")
    named = tools.items() if isinstance(tools, dict) else ()
    return [tool | {"name": name} if isinstance(tool, dict) else tool for name, tool in named]
