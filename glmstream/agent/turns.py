"""A turn as it is stored, and a stored turn's calls."""

from glmstream.assembly import parse
from glmstream.core import FailedCall, Message, ToolCall, Turn, TurnEntry, copied, dumps
from glmstream.tools import legal_name


def turn_entry(turn: Turn, model: str, *, with_calls: bool = True) -> TurnEntry:
    """A turn as it goes back to the model, reasoning and preamble unchanged."""
    message: Message = {"role": "assistant", "content": turn.content}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if with_calls and turn.calls:
        message["tool_calls"] = [_stored_call(call) for call in turn.calls]
    if not turn.error:  # Servers refuse signed reasoning that was cut short.
        message |= copied(turn.echo)
    return TurnEntry(message, turn.usage, turn.model or model, turn.sources)


def _stored_call(call: ToolCall | FailedCall) -> Message:
    # Servers reject a history whose arguments are not an object, or whose names are illegal.
    arguments = (isinstance(call, ToolCall) and call.text) or "{}"
    function = {"name": legal_name(call.name), "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def stored_calls(message: Message) -> list[ToolCall | FailedCall]:
    """The calls of a transcript's assistant message."""
    calls: list[ToolCall | FailedCall] = []
    for position, entry in enumerate(message.get("tool_calls") or ()):
        call_id, name, text = entry["id"], entry["function"]["name"], entry["function"]["arguments"]
        text = text if isinstance(text, str) else dumps(text).decode()
        if (arguments := parse(text or "{}")) is None:
            reason = "the arguments are not a JSON object"
            calls.append(FailedCall(call_id, name, reason, text, position))
        else:
            calls.append(ToolCall(call_id, name, arguments, text))
    return calls
