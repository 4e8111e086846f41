"""A copy of the client's messages, from which snapshots correct it."""

from collections.abc import Container, Sequence

from glmstream.core import FailedCall, ToolCall, Turn
from glmstream.frontends.translator import Chunk
from glmstream.tools import legal_name

WITHHELD = "glmstream.withheld"
"""The name under which a call that must not run is ended. No tool can have it."""


class Thread:
    """The posted messages, which may be anything, and then the run's own."""

    def __init__(self, posted: Sequence[Chunk]) -> None:
        self._messages = [m | {"toolCalls": c} if (c := _calls(m)) else m for m in posted]
        self.reasoning_id = ""
        """Of the last reasoning that the client was sent."""

    def messages(self) -> list[Chunk]:
        """Those that have something to show."""
        return [message for message in self._messages if not _is_empty(message)]

    def snapshot(self) -> list[Chunk]:
        """The messages as they are now. Activities are left out, so the client keeps its own."""
        messages = [dict(each) for each in self.messages() if each.get("role") != "activity"]
        if self.reasoning_id and all(each.get("role") != "reasoning" for each in messages):
            # A client keeps its reasoning if a snapshot has none, so that has to be emptied.
            messages.append({"id": self.reasoning_id, "role": "reasoning", "content": ""})
        return messages

    def disarmed(self, message_id: str, call_ids: Sequence[str]) -> list[Chunk]:
        """A snapshot in which these calls of a message have no arguments, and are `WITHHELD`."""
        messages = self.snapshot()
        if not (holder := next((each for each in messages if each.get("id") == message_id), None)):
            messages.append(holder := {"id": message_id, "role": "assistant", "content": ""})
        blank = {"type": "function", "function": {"name": WITHHELD, "arguments": "{}"}}
        calls = {call["id"]: call for call in _calls(holder)}
        calls |= {call_id: {"id": call_id, **blank} for call_id in call_ids}
        holder["toolCalls"] = list(calls.values())
        return messages

    def ends_with_user(self) -> bool:
        """Whether the client has nothing of the reply."""
        roles = (each.get("role") for each in reversed(self._messages))
        return next((role for role in roles if role not in ("activity", "reasoning")), "") == "user"

    def holder(self, call_id: str | None = None) -> Chunk | None:
        """The last message that has this call, or any call."""
        for message in reversed(self._messages):
            if any(call_id in (None, call["id"]) for call in _calls(message)):
                return message
        return None

    def result(self, call_id: str) -> Chunk | None:
        """The tool message for a call."""
        return next((m for m in reversed(self._messages) if m.get("toolCallId") == call_id), None)

    def add(self, message: Chunk) -> None:
        """Append a message."""
        self._messages.append(message)

    def add_turn(self, message_id: str, reasoning_id: str, turn: Turn) -> None:
        """Append a turn's reasoning and its assistant message, either of which may be empty."""
        calls = [call_entry(call) for call in turn.calls]
        self._messages += [
            {"id": reasoning_id, "role": "reasoning", "content": turn.reasoning},
            {"id": message_id, "role": "assistant", "content": turn.content, "toolCalls": calls},
        ]

    def remove(self, *message_ids: str) -> None:
        """Take messages out."""
        self._messages = [each for each in self._messages if each.get("id") not in message_ids]

    def remove_result(self, call_id: str) -> bool:
        """Take out what poses as a call's result: CopilotKit posts the user's decision as one."""
        if posted := self.result(call_id):
            self._messages.remove(posted)
        return bool(posted)

    def remove_last_attempt(self) -> bool:
        """Take out what a failed run left after its last step. False if there is nothing."""
        size = len(self._messages)
        while self._messages and _is_models(last := self._messages[-1]) and not _calls(last):
            if self._messages.pop()["role"] == "reasoning":
                self.reasoning_id = str(last.get("id"))
        return len(self._messages) < size

    def remove_calls(self, call_ids: Container[str]) -> None:
        """Take calls out of the last message that has any."""
        if holder := self.holder():
            holder["toolCalls"] = [call for call in _calls(holder) if call["id"] not in call_ids]

    def unanswered(self) -> set[str]:
        """The calls without a result, in the last message that has any calls."""
        calls = _calls(self.holder() or {})
        return {call["id"] for call in calls if not self.result(call["id"])}

    def edit_call(self, call_id: str, name: str, arguments: str) -> None:
        """Give a call other arguments."""
        if holder := self.holder(call_id):
            edited = call_entry(ToolCall(call_id, name, {}, arguments))
            holder["toolCalls"] = [edited if c["id"] == call_id else c for c in _calls(holder)]


def call_entry(call: ToolCall | FailedCall) -> Chunk:
    """A call as one of a message's `toolCalls`."""
    arguments = (isinstance(call, ToolCall) and call.text) or "{}"
    function = {"name": legal_name(call.name), "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _calls(message: Chunk) -> list[Chunk]:
    calls = message.get("toolCalls")
    listed = calls if isinstance(calls, list) and isinstance(message.get("id"), str) else ()
    return [call for call in listed if isinstance(call, dict) and isinstance(call.get("id"), str)]


def _is_models(message: Chunk) -> bool:
    return message.get("role") in ("assistant", "reasoning")


def _is_empty(message: Chunk) -> bool:
    return _is_models(message) and not (message.get("content") or message.get("toolCalls"))
