"""The UI messages that restore a page. They are folded from the chunks that it gets live."""

from collections.abc import Iterable, Sequence

from glmstream.core import Attachment, PendingCall
from glmstream.frontends.ai_sdk.stream import Encoder
from glmstream.frontends.encoder import ErrorText, masked
from glmstream.frontends.rounds import Round, replay
from glmstream.frontends.translator import Chunk


def to_messages(
    rounds: Iterable[Round], pending: Sequence[PendingCall] = (), error_text: ErrorText = masked
) -> list[Chunk]:
    """A stored conversation as the `messages` that `useChat` starts from."""
    messages: list[Chunk] = []
    for each in (rounds := list(rounds)):
        text = [{"type": "text", "text": each.text}] if each.text else []
        parts = [*map(_file_part, each.files), *text]
        messages.append({"id": each.message.id, "role": "user", "parts": parts})
        if (events := list(replay(each.reply))) or each.end:
            ending = each.ending(pending if each is rounds[-1] else ())
            encoder = Encoder(each.reply_id, error_text=error_text)
            messages.append(reply := _fold(encoder.translate([*events, ending])))
            if not each.end:
                del reply["metadata"]
    return messages


def _file_part(file: Attachment) -> Chunk:
    named = {"filename": file.name} if file.name else {}
    return {"type": "file", "mediaType": file.media_type, "url": file.url, **named}


def _fold(chunks: list[Chunk]) -> Chunk:
    """What the client makes of a replay, which takes nothing back and has no pieces."""
    parts: list[Chunk] = []
    calls: dict[str, Chunk] = {}
    part: Chunk = {}
    for chunk in chunks:
        match chunk["type"].split("-", 1):
            case ["start", "step"]:
                parts.append({"type": "step-start"})
            case ["text" | "reasoning" as kind, "delta"]:
                parts.append({"type": kind, "text": chunk["delta"], "state": "done"})
            case ["text", "end"] if "providerMetadata" in chunk:
                parts[-1]["providerMetadata"] = chunk["providerMetadata"]
            case ["data" | "source", _]:
                parts.append(chunk)
            case ["tool", "approval-response"]:
                part["state"], part["approval"]["approved"] = "approval-responded", True
            case ["tool", action]:
                if (call_id := chunk["toolCallId"]) not in calls:
                    calls[call_id] = {"type": f"tool-{chunk['toolName']}", "toolCallId": call_id}
                    parts.append(calls[call_id])
                part = calls[call_id]
                part |= _changes(action, chunk)
    metadata = next(c["messageMetadata"] for c in reversed(chunks) if "messageMetadata" in c)
    return {"id": chunks[0]["messageId"], "role": "assistant", "parts": parts, "metadata": metadata}


def _changes(action: str, chunk: Chunk) -> Chunk:
    if action == "approval-request":
        automatic = {"isAutomatic": True} if "isAutomatic" in chunk else {}
        return {"state": "approval-requested", "approval": {"id": chunk["approvalId"], **automatic}}
    fields: Chunk = {
        k: chunk[k] for k in ("input", "output", "errorText", "providerExecuted") if k in chunk
    }
    if action == "output-denied":
        fields["approval"] = {"id": chunk["toolCallId"], "approved": False}
    return fields | {"state": "output-error" if action == "input-error" else action}
