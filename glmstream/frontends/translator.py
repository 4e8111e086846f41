"""The order of things that every frontend needs.

Browsers act on a call once it is released. So none is released before its turn has ended
cleanly, and then only when the run does something with it: runs it, or asks the user or the
browser for it. A turn that is retried, or a call that the gate refuses, never gets that far.
"""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Literal

from glmstream.core import (
    ArgumentDelta,
    ContentDelta,
    ContextTrimmed,
    Event,
    MessageAdded,
    Preamble,
    ReasoningDelta,
    RunFinished,
    RunResult,
    Source,
    SubagentEvent,
    ToolCall,
    ToolCallDelta,
    ToolCallStarted,
    ToolProgress,
    ToolResult,
    ToolRunning,
    Turn,
    TurnFinished,
    TurnRetrying,
    TurnStarted,
    dumps,
    read_edit,
    read_error,
)
from glmstream.frontends.encoder import BaseEncoder, ErrorText
from glmstream.tools import legal_name, result_of, unknown_outcome

Chunk = dict[str, Any]
Part = Literal["reasoning", "text"]
_LINKS = ("https://", "http://", "/")


class Translator(BaseEncoder):
    """Calls its subclass's hooks in a safe order. They append their protocol's chunks to `_out`."""

    def __init__(self, error_text: ErrorText) -> None:
        super().__init__(error_text)
        self._out: list[Chunk] = []
        self._part: Part | None = None
        self._steps = 0
        self._turn: Turn | None = None  # None also before the first, when resuming.
        self._streaming = False
        self._held: dict[str, ToolCall] = {}
        self._early: dict[str, ToolRunning | ToolProgress] = {}
        self._running: dict[str, str] = {}  # Names by id, of the calls that owe a result.

    def encode(self, events: Iterable[Event]) -> bytes:
        """The SSE frames for the next events; possibly none. `RunFinished` ends the body."""
        return b"".join([b"data: %b\n\n" % dumps(chunk) for chunk in self.translate(events)])

    def translate(self, events: Iterable[Event]) -> list[Chunk]:
        """`encode` without the framing, for another transport."""
        for event in events:
            if type(event) is ContentDelta:
                if self._part != "text":
                    self._switch_part("text")
                self._delta("text", event.text)
            elif type(event) is ReasoningDelta:
                if self._part != "reasoning":
                    self._switch_part("reasoning")
                self._delta("reasoning", event.text)
            elif type(event) is ToolCallDelta:
                self._call_delta(event)
            elif type(event) is not ArgumentDelta:  # Clients parse partial arguments themselves.
                self._take(event)
        chunks, self._out = self._out, []
        return chunks

    def _take(self, event: Event) -> None:
        match event:
            case TurnStarted(attempt=attempt):
                self._streaming, self._turn = True, None
                self._held.clear()
                self._early.clear()
                if attempt == 1:
                    self._end_step()
                    self._steps += 1
                    self._start_step()
            case Preamble():
                self._mark_preamble()
            case ToolCallStarted():
                self._switch_part(None)
                self._start_call(event)
            case TurnFinished(turn):
                self._switch_part(None)
                self._streaming, self._turn = False, turn
                self._held = {call.id: call for call in turn.tool_calls}
                if turn.outcome == "filtered":
                    self._discard_turn()
                else:
                    self._end_turn(turn)
                    self._cite(f"step-{self._steps}", turn.sources)
                for early in self._early.values():
                    self._take(early)
            case TurnRetrying():
                self._held.clear()
                self._running.clear()
                self._discard_turn()
            case ToolRunning(call_id, name):
                self._running[call_id] = name
                self._take_activity(event)
            case ToolProgress():
                self._take_activity(event)
            case SubagentEvent(call_id, inner):
                if (news := _news(inner)) is not None:
                    self._take_activity(ToolProgress(call_id, news))
            case ToolResult():
                self._running.pop(event.id, None)
                self._result(_without_notice(event), self._held.pop(event.id, None))
                self._cite(event.id, event.sources)
            case MessageAdded():
                self._add_message(event)
            case ContextTrimmed():
                self._note_trim(event)
            case RunFinished(result):
                self._switch_part(None)
                self._end_lost_calls()
                self._end_run(result)

    def _cite(self, owner: str, sources: Iterable[Source]) -> None:
        """Pages make links of these, so a `javascript:` URL from a search must not get there."""
        if links := [each for each in sources if each.url.lower().startswith(_LINKS)]:
            self._sources(owner, links)

    def _end_lost_calls(self) -> None:
        """When a run's own ending is lost, a call's last progress must not pass for its result."""
        for call_id, name in list(self._running.items()):
            if not self._streaming and self._stands(call_id):
                self._take(result_of(call_id, name, unknown_outcome()))

    def _stands(self, call_id: str) -> bool:
        return not self._turn or any(call.id == call_id for call in self._turn.tool_calls)

    def _take_activity(self, event: ToolRunning | ToolProgress) -> None:
        if self._streaming:
            self._early[event.id] = event
        elif self._stands(event.id):
            if call := self._held.pop(event.id, None):
                self._release(call)
            if isinstance(event, ToolProgress):
                self._progress(event)

    def _switch_part(self, part: Part | None) -> None:
        if self._part:
            self._end_part(self._part)
        self._part = part
        if part:
            self._start_part(part)

    @abstractmethod
    def _start_step(self) -> None: ...
    @abstractmethod
    def _end_step(self) -> None: ...
    @abstractmethod
    def _start_part(self, part: Part) -> None: ...
    @abstractmethod
    def _delta(self, part: Part, text: str) -> None: ...
    @abstractmethod
    def _end_part(self, part: Part) -> None: ...
    @abstractmethod
    def _mark_preamble(self) -> None: ...
    @abstractmethod
    def _start_call(self, event: ToolCallStarted) -> None: ...
    @abstractmethod
    def _call_delta(self, event: ToolCallDelta) -> None: ...
    @abstractmethod
    def _end_turn(self, turn: Turn) -> None: ...
    @abstractmethod
    def _discard_turn(self) -> None: ...
    @abstractmethod
    def _release(self, call: ToolCall) -> None: ...
    @abstractmethod
    def _progress(self, event: ToolProgress) -> None: ...
    @abstractmethod
    def _result(self, result: ToolResult, unreleased: ToolCall | None) -> None: ...
    @abstractmethod
    def _sources(self, owner: str, sources: list[Source]) -> None: ...
    @abstractmethod
    def _add_message(self, event: MessageAdded) -> None: ...
    @abstractmethod
    def _note_trim(self, event: ContextTrimmed) -> None: ...
    @abstractmethod
    def _end_run(self, result: RunResult) -> None: ...


def _without_notice(result: ToolResult) -> ToolResult:
    """Only the model has to be told of edited arguments. The user sees them on the card."""
    if result.edited is None:
        return result
    if not result.ok and (error := read_error(result.content)):
        error["error"] = read_edit(error["error"])[1]
        return replace(result, content=dumps(error).decode())
    return replace(result, content=read_edit(result.content)[1])


def _news(event: Event) -> Any:
    """A sub-agent's milestone as progress. Each replaces the last, so its text cannot stream."""
    match event:
        case SubagentEvent(event=inner):
            return _news(inner)
        case TurnStarted():
            return "Thinking…"
        case ToolCallStarted(name=name):
            return f"Calling {legal_name(name)}…"
        case ToolProgress(value=value):
            return value
    return None
