"""Open WebUI's native cards. It takes items of the Responses API inside a completion's stream.

It would run any call that is left without an output, so each gets one, or is withdrawn.
"""

import secrets

from glmstream.agent import FINAL_ANSWER
from glmstream.core import (
    PendingCall,
    RunResult,
    Source,
    ToolCall,
    ToolCallStarted,
    ToolProgress,
    ToolResult,
    Turn,
    dumps,
)
from glmstream.frontends import completions
from glmstream.frontends.completions import Completion
from glmstream.frontends.encoder import ErrorText, masked
from glmstream.frontends.openai import wording
from glmstream.frontends.openai.request import Posted
from glmstream.frontends.openai.stream import TextEncoder
from glmstream.frontends.rounds import Round, open_calls
from glmstream.frontends.translator import Chunk, Part
from glmstream.tools import legal_name

_DELTAS = {"text": "response.output_text.delta", "reasoning": "response.reasoning_text.delta"}
_LONGEST_QUESTION = 500  # The dialog drops the rest without a sign.
_OPTIONS = [  # The first is marked "Recommended".
    {"label": "Deny", "description": "Do not run it."},
    {"label": wording.APPROVE, "description": "Run it once."},
]


class CardEncoder(TextEncoder):
    """One run as a list of items, each of which can be replaced."""

    def __init__(
        self, posted: Posted, so_far: Round, completion: Completion, error_text: ErrorText
    ) -> None:
        super().__init__(posted, completion, error_text)
        self._prefix = secrets.token_hex(8)
        self._items = self._attempt_at = 0
        self._pieces: list[str] = []
        self._cards: dict[str, int] = {}  # Where the calls without an output are.
        self._status = ""
        # The cards of the calls that waited for this run were withdrawn at the pause.
        self._held = {call.id: call for call in open_calls(so_far.reply)}

    def _frame(self, chunk: Chunk) -> bytes:
        return self._completion.delta(chunk) if "tool_calls" in chunk else completions.frame(chunk)

    def _add(self, item: Chunk) -> int:
        self._items += 1
        self._put(self._items - 1, item, "added")
        return self._items - 1

    def _put(self, index: int, item: Chunk, how: str = "done") -> None:
        item = {"id": f"{self._prefix}-{index}", **item}
        self._out.append(
            {"type": f"response.output_item.{how}", "output_index": index, "item": item}
        )

    def _tell(self, kind: str, data: Chunk) -> None:
        self._out.append({"choices": [], "event": {"type": kind, "data": data}})

    def _write(self, markdown: str) -> None:
        self._add(_text_item("text", markdown))

    def _start_step(self) -> None:
        self._attempt_at = self._items

    def _start_part(self, part: Part) -> None:
        self._pieces = []
        self._add(_text_item(part, "") | {"status": "in_progress"})

    def _delta(self, part: Part, text: str) -> None:
        self._pieces.append(text)
        self._out.append({"type": _DELTAS[part], "output_index": self._items - 1, "delta": text})

    def _end_part(self, part: Part) -> None:
        self._put(self._items - 1, _text_item(part, "".join(self._pieces)))

    def _start_call(self, event: ToolCallStarted) -> None:
        if event.name != FINAL_ANSWER:
            card = _call_item(ToolCall(event.id, event.name, {}), "in_progress")
            self._cards[event.id] = self._add(card)

    def _end_turn(self, turn: Turn) -> None: ...

    def _discard_turn(self) -> None:
        for index in range(self._attempt_at, self._items):
            self._put(index, _text_item("text", ""))
        self._cards.clear()
        self._attempt_at = self._items

    def _release(self, call: ToolCall) -> None:
        if call.id not in self._cards:
            self._start_call(ToolCallStarted(call.id, call.name))
        if call.id in self._cards:
            self._put(self._cards[call.id], _call_item(call, "completed"))

    def _progress(self, event: ToolProgress) -> None:
        self._status = event.value if isinstance(event.value, str) else dumps(event.value).decode()
        self._tell("status", {"description": self._status, "done": False})

    def _end_status(self) -> None:
        if self._status:
            self._tell("status", {"description": self._status, "done": True, "hidden": True})
        self._status = ""

    def _result(self, result: ToolResult, unreleased: ToolCall | None) -> None:
        if result.edited is not None:
            unreleased = ToolCall(result.id, result.name, result.edited)
        if unreleased or result.id in self._failed_calls():
            self._release(unreleased or ToolCall(result.id, result.name, {}))
        self._end_status()
        if self._cards.pop(result.id, None) is not None:
            output = [{"type": "input_text", "text": result.content}]
            status = "completed" if result.ok else "failed"
            fields = {"call_id": result.id, "output": output, "status": status}
            self._add({"type": "function_call_output", **fields})

    def _failed_calls(self) -> list[str]:
        return [call.id for call in self._turn.failed_calls] if self._turn else []

    def _sources(self, owner: str, sources: list[Source]) -> None:
        for each in sources:
            name = each.title or each.url
            about = {"document": [name], "metadata": [{"source": each.url, "name": name}]}
            self._tell("source", {"source": {"name": name, "url": each.url}, **about})

    def _end_run(self, result: RunResult) -> None:
        self._end_status()
        for index in self._cards.values():
            self._put(index, _text_item("text", ""))
        if result.outcome == "length":
            self._write(wording.line("The answer was cut off at its length limit."))
        super()._end_run(result)

    def _ask(self, pending: PendingCall) -> str:
        if not self._posted.has_dialog:
            return super()._ask(pending)
        text = f"Run {pending.name} with {wording.arguments_of(pending)}?"
        if len(text) > _LONGEST_QUESTION:
            self._write(wording.request_for(pending))
            text = f"Run {pending.name} with the arguments above? Edits to them do not count."
        question = {
            "id": pending.approval_id,
            "header": "Approval",
            "question": text,
            "options": _OPTIONS,
        }
        function = {
            "name": wording.ASK_USER,
            "arguments": dumps({"questions": [question]}).decode(),
        }
        call_id = wording.DIALOG_PREFIX + pending.approval_id
        call = {"index": 0, "id": call_id, "type": "function", "function": function}
        self._out.append({"tool_calls": [call]})
        return "tool_calls"


def encoder_for(
    posted: Posted, so_far: Round, completion: Completion, error_text: ErrorText = masked
) -> TextEncoder:
    """The encoder for a run that adds to a round, in the richest form that the caller shows."""
    if posted.has_cards:
        return CardEncoder(posted, so_far, completion, error_text)
    return TextEncoder(posted, completion, error_text)


def _text_item(part: Part, text: str) -> Chunk:
    kind = {"type": "message", "role": "assistant"} if part == "text" else {"type": "reasoning"}
    return {**kind, "status": "completed", "content": [{"type": "output_text", "text": text}]}


def _call_item(call: ToolCall, status: str) -> Chunk:
    fields = {"name": legal_name(call.name), "arguments": dumps(call.arguments).decode()}
    return {"type": "function_call", "call_id": call.id, **fields, "status": status}
