"""A stored conversation, in the shape that frontends show it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from glmstream.agent import stored_calls
from glmstream.core import (
    ContentDelta,
    Event,
    Message,
    Preamble,
    ReasoningDelta,
    ToolCall,
    ToolCallStarted,
    ToolResult,
    Turn,
    TurnFinished,
    TurnStarted,
)
from glmstream.frontends.request import text_part
from glmstream.tools import read_error


@dataclass(frozen=True, slots=True)
class Round:
    """A user's message and all that answered it, with the ids that the browser knows them by."""

    message_id: str
    message: Message
    reply_id: str
    reply: Sequence[Message]

    def parts(self) -> Iterator[tuple[str, str]]:
        """The message's parts: `("text", text)`, or an attachment's media type and URL."""
        content = self.message["content"]
        for part in [text_part(content)] if isinstance(content, str) else content:
            if (kind := part["type"]) == "text":
                yield kind, part["text"]
                continue
            url: str = part[kind]["url"]
            stated = url[len("data:") : 200].partition(",")[0].partition(";")[0]
            guessed = "application/octet-stream" if kind == "file_url" else f"{kind[:-4]}/*"
            yield stated if url.startswith("data:") and "/" in stated else guessed, url


def replay(reply: Sequence[Message]) -> Iterator[Event]:
    """Events that would have led to these stored messages."""
    names: dict[str, str] = {}
    step = 0
    for message in reply:
        content = message.get("content") or ""
        if message["role"] == "tool":
            call_id, error = message["tool_call_id"], read_error(content) or {}
            yield ToolResult(call_id, names[call_id], content, error.get("error_code"))
            continue
        step += 1
        reasoning = message.get("reasoning_content") or ""
        calls = tuple(call for call in stored_calls(message) if isinstance(call, ToolCall))
        names = {call.id: call.name for call in calls}
        yield TurnStarted(step, 1)
        if reasoning:
            yield ReasoningDelta(reasoning)
        if content:
            yield ContentDelta(content)
        if calls and content.strip():
            yield Preamble(content)
        yield from (ToolCallStarted(call.id, call.name) for call in calls)
        yield TurnFinished(Turn("tool_calls" if calls else "answer", reasoning, content, calls))
