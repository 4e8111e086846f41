"""AG-UI messages: those in a request, and those in a snapshot."""

from collections.abc import Iterable, Iterator
from typing import Any

from glmstream.agent import assistant_message
from glmstream.core import Message, Output, ToolResult, Turn, TurnFinished, TurnStarted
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
    """Read a run's input. Its `tools`, `context` and `state` are ignored. Raises `RequestError`."""
    match body:
        case {"threadId": str(chat), "runId": str(run), "messages": list(messages)} if all(
            isinstance(message, dict) for message in messages
        ):
            answers = dict(_answers(body.get("resume") or []))
        case _:
            raise RequestError("Expected {threadId, runId, messages}.")
    # AG-UI has no word for edit, regenerate or retry: a client just sends its messages again.
    said = [message for message in messages if message.get("role") not in ("activity", "reasoning")]
    if said and said[-1].get("role") == "user":
        message = user_message(_user_parts(said[-1].get("content")))
        message_id = None if said[-1].get("id") is None else str(said[-1]["id"])
        return ChatRequest(chat, message, message_id, True, run, answers)
    return ChatRequest(chat, None, None, True, run, answers, dict(_outputs(said)))


def _answers(resume: Any) -> Iterator[tuple[str, Answer]]:
    for entry in resume if isinstance(resume, list) else [None]:
        match entry:
            case {"interruptId": str(key), "status": "cancelled"}:
                yield key, Answer(False)
            case {
                "interruptId": str(key),
                "status": "resolved",
                "payload": {"approved": bool(yes)} as payload,
            }:
                yield key, Answer(yes, str(payload.get("reason") or ""), payload.get("editedArgs"))
            case _:
                raise RequestError(
                    "Resolve an interrupt with the payload {approved: true | false}."
                )


def _outputs(messages: list[Chunk]) -> Iterator[tuple[str, Output]]:
    for message in messages:
        match message:
            case {"role": "tool", "toolCallId": str(call_id), "error": str(error)} if error:
                yield call_id, Output(ToolError(error))
            case {"role": "tool", "toolCallId": str(call_id)}:
                yield call_id, Output(message.get("content"))


def _user_parts(content: Any) -> Iterator[Message]:
    for part in content if isinstance(content, list) else [text_part(content)]:
        match part:
            case {"type": "text", "text": str(text)}:
                yield text_part(text)
            case {"source": {"type": "data", "value": str(data), "mimeType": str(media_type)}}:
                yield file_part(f"data:{media_type};base64,{data}", media_type)
            case {"type": str(kind), "source": {"type": "url", "value": str(url)}}:
                yield file_part(url, kind)
            case _:
                raise RequestError("A message's content must be text, or text and media parts.")


def turn_messages(message_id: str, turn: Turn) -> list[Chunk]:
    """A turn's reasoning message and its assistant message, either of which may be empty."""
    stored = assistant_message(turn, with_calls=True)
    return [
        {"id": reasoning_id(message_id), "role": "reasoning", "content": turn.reasoning},
        {
            "id": message_id,
            "role": "assistant",
            "content": turn.content,
            "toolCalls": stored["tool_calls"],
        },
    ]


def reasoning_id(message_id: str) -> str:
    """The id of the reasoning that goes before an assistant message."""
    return f"{message_id}-reasoning"


def result_message(result: ToolResult) -> Chunk:
    """A result as a tool message. Errors and denials have no form but their content."""
    return {
        "id": f"{result.id}-result",
        "role": "tool",
        "toolCallId": result.id,
        "content": result.content,
    }


def is_empty(message: Chunk) -> bool:
    """Whether a turn's message has nothing to show."""
    return not (message["content"] or message.get("toolCalls"))


def to_messages(rounds: Iterable[Round]) -> list[Chunk]:
    """A stored conversation as an agent's `initialMessages`."""
    messages: list[Chunk] = []
    for each in rounds:
        content = each.message["content"]
        if not isinstance(content, str):
            content = [_shown_part(kind, value) for kind, value in each.parts()]
        messages.append({"id": each.message_id, "role": "user", "content": content})
        for event in replay(each.reply):
            match event:
                case TurnStarted(step):
                    message_id = f"{each.reply_id}-{step}"
                case TurnFinished(turn):
                    messages += (m for m in turn_messages(message_id, turn) if not is_empty(m))
                case ToolResult():
                    messages.append(result_message(event))
    return messages


def _shown_part(media_type: str, value: str) -> Chunk:
    if media_type == "text":
        return text_part(value)
    family = media_type.partition("/")[0]
    kind = family if family in ("image", "audio", "video") else "document"
    return {"type": kind, "source": {"type": "url", "value": value}}
