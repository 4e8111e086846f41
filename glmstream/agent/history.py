"""The conversation as plain chat-completions messages."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from glmstream.assembly import parse
from glmstream.core import (
    ConfigurationError,
    FailedCall,
    Message,
    ToolCall,
    ToolResult,
    Turn,
    dumps,
)
from glmstream.tools import legal_name, not_run, read_error, result_of


def assistant_message(turn: Turn, *, with_calls: bool) -> Message:
    """A turn as it goes back to the model, reasoning and preamble unchanged."""
    message: Message = {"role": "assistant", "content": turn.content}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if with_calls:
        message["tool_calls"] = [_stored_call(call) for call in turn.calls]
    return message


def _stored_call(call: ToolCall | FailedCall) -> Message:
    # Servers reject a history whose arguments are not an object, or whose names are illegal.
    arguments = (isinstance(call, ToolCall) and call.text) or "{}"
    function = {"name": legal_name(call.name), "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def tool_message(result: ToolResult) -> Message:
    """A result as it goes back to the model."""
    return {"role": "tool", "tool_call_id": result.id, "content": result.content}


def stored_calls(message: Message) -> list[ToolCall | FailedCall]:
    """The calls of an assistant message."""
    calls: list[ToolCall | FailedCall] = []
    for position, entry in enumerate(message.get("tool_calls") or ()):
        try:
            call_id, name = entry["id"], entry["function"]["name"]
            text = entry["function"]["arguments"]
        except (KeyError, TypeError):
            raise ConfigurationError("A stored call needs an id, a name and arguments.") from None
        text = text if isinstance(text, str) else dumps(text).decode()
        if (arguments := parse(text or "{}")) is None:
            reason = "the arguments are not a JSON object"
            calls.append(FailedCall(call_id, name, reason, text, position))
        else:
            calls.append(ToolCall(call_id, name, arguments, text))
    return calls


def uncertain_calls(messages: Iterable[Message]) -> list[ToolCall]:
    """The calls since the user last spoke that ended as `outcome_unknown`."""
    calls: dict[str, ToolCall] = {}
    uncertain: list[ToolCall] = []
    for message in reversed([*takewhile(lambda m: m["role"] != "user", reversed([*messages]))]):
        calls |= {call.id: call for call in stored_calls(message) if isinstance(call, ToolCall)}
        error = read_error(message.get("content")) or {}
        if error.get("error_code") == "outcome_unknown" and message.get("tool_call_id") in calls:
            uncertain.append(calls[message["tool_call_id"]])
    return uncertain


@dataclass(slots=True)
class Opening:
    """A conversation, split for a run to go on from."""

    messages: list[Message] = field(default_factory=list)
    """All of it, short of the results of `calls`."""
    calls: list[ToolCall | FailedCall] = field(default_factory=list)
    """The last turn's calls, if it is paused."""
    answered: dict[str, Message] = field(default_factory=dict)
    """The results that those calls already have."""
    passed_over: list[ToolResult] = field(default_factory=list)
    """Results made up for calls that a later message left behind."""
    arguments: dict[str, Any] = field(default_factory=dict)
    """The arguments of those calls by id, for the audit log."""


def open_conversation(prompt: str | Iterable[Message]) -> Opening:
    """Find the calls that lack results, and answer those that the conversation has moved past."""
    opening = Opening()
    turn: Message = {}
    for message in [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt:
        if not isinstance(message, dict) or "role" not in message:
            raise ConfigurationError("Give a prompt, or a list of messages that each have a role.")
        if message["role"] == "tool" and turn:
            opening.answered[message.get("tool_call_id", "")] = message
            continue
        _close_turn(opening, turn)
        opening.messages.append(message)
        turn = message if message.get("tool_calls") else {}
    if _is_paused(opening, turn):
        opening.calls = stored_calls(turn)
    else:
        _close_turn(opening, turn)
    return opening


def _is_paused(opening: Opening, turn: Message) -> bool:
    return any(call.get("id") not in opening.answered for call in turn.get("tool_calls", ()))


def _close_turn(opening: Opening, turn: Message) -> None:
    if _is_paused(opening, turn):
        for call in stored_calls(turn):
            if call.id not in opening.answered:
                opening.passed_over.append(
                    result_of(call.id, call.name, not_run("the user moved on"))
                )
                opening.arguments[call.id] = call.arguments if isinstance(call, ToolCall) else None
            stored = opening.answered.get(call.id)
            opening.messages.append(stored or tool_message(opening.passed_over[-1]))
    else:
        opening.messages += opening.answered.values()
    opening.answered = {}
