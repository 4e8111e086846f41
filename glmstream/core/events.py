"""Everything that a stream or a run reports. Events never change once emitted."""

from dataclasses import dataclass, field
from typing import Any, Literal

from glmstream.core.jsontext import tag
from glmstream.core.results import RunResult
from glmstream.core.turn import Source, ToolCall, Turn, Usage


@dataclass(frozen=True, slots=True)
class ReasoningDelta:
    """A piece of the model's reasoning; never empty."""

    text: str
    type: Literal["reasoning_delta"] = tag("reasoning_delta")


@dataclass(frozen=True, slots=True)
class ContentDelta:
    """A piece of the model's text; never empty."""

    text: str
    type: Literal["content_delta"] = tag("content_delta")


@dataclass(frozen=True, slots=True)
class Preamble:
    """The text streamed so far was a lead-in to a call, not the answer."""

    text: str
    type: Literal["preamble"] = tag("preamble")


@dataclass(frozen=True, slots=True)
class ToolCallStarted:
    """The model has named a tool: time to show "calling…"."""

    id: str
    name: str
    type: Literal["tool_call_started"] = tag("tool_call_started")


@dataclass(frozen=True, slots=True)
class ToolCallDelta:
    """A raw fragment of a call's arguments."""

    id: str
    text: str
    type: Literal["tool_call_delta"] = tag("tool_call_delta")


@dataclass(frozen=True, slots=True)
class ArgumentDelta:
    """A decoded piece of a string, or another finished leaf, at `path`. For display only."""

    id: str
    path: tuple[str | int, ...]
    value: Any
    type: Literal["argument_delta"] = tag("argument_delta")


@dataclass(frozen=True, slots=True)
class _AboutCall:
    call: ToolCall

    @property
    def id(self) -> str:
        """The call's id."""
        return self.call.id


@dataclass(frozen=True, slots=True)
class ToolCallReady(_AboutCall):
    """A call's arguments are complete. The turn may still fail, so hold back side effects."""

    type: Literal["tool_call_ready"] = tag("tool_call_ready")


@dataclass(frozen=True, slots=True)
class ToolCallFailed:
    """A call will not run. After `ToolCallReady`, this withdraws it."""

    id: str
    name: str
    reason: str
    raw: str
    type: Literal["tool_call_failed"] = tag("tool_call_failed")


@dataclass(frozen=True, slots=True)
class Notice:
    """Something odd in the stream was handled."""

    code: str
    detail: str
    type: Literal["notice"] = tag("notice")


@dataclass(frozen=True, slots=True)
class SourcesFound:
    """The provider's own search found these."""

    sources: tuple[Source, ...]
    type: Literal["sources_found"] = tag("sources_found")


@dataclass(frozen=True, slots=True)
class TurnFinished:
    """The last event of every turn, however it ended."""

    turn: Turn
    type: Literal["turn_finished"] = tag("turn_finished")


@dataclass(frozen=True, slots=True)
class TurnStarted:
    """A run is asking the model. Steps and attempts count from 1."""

    step: int
    attempt: int
    model: str = field(default="", compare=False)
    type: Literal["turn_started"] = tag("turn_started")


@dataclass(frozen=True, slots=True)
class TurnRetrying:
    """The attempt that just finished is void: discard what it showed."""

    reason: str
    """The outcome that the run would have had."""
    delay: float
    type: Literal["turn_retrying"] = tag("turn_retrying")


@dataclass(frozen=True, slots=True)
class ApprovalRequested(_AboutCall):
    """The run is about to pause until this call is approved or denied."""

    type: Literal["approval_requested"] = tag("approval_requested")


@dataclass(frozen=True, slots=True)
class ToolRunning:
    """A call has passed the gate and gone to the executor."""

    id: str
    name: str
    type: Literal["tool_running"] = tag("tool_running")


@dataclass(frozen=True, slots=True)
class ToolProgress:
    """What a running tool reported. The model never sees it."""

    id: str
    value: Any
    type: Literal["tool_progress"] = tag("tool_progress")


@dataclass(frozen=True, slots=True)
class ToolResult:
    """A call's result. `content` is exactly what the model is told."""

    id: str
    name: str
    content: str
    error_code: str | None = None
    images: tuple[str, ...] = ()
    """URLs, `data:` ones too, which the model gets as images."""
    ui: Any = None
    """For the page alone, as are `sources`."""
    sources: tuple[Source, ...] = ()
    edited: dict[str, Any] | None = None
    """The arguments that ran, if the user changed them on approving."""
    type: Literal["tool_result"] = tag("tool_result")

    @property
    def ok(self) -> bool:
        """Whether the tool ran and succeeded."""
        return self.error_code is None


@dataclass(frozen=True, slots=True)
class ContextTrimmed:
    """The window left more out of the request. The history is whole. Sizes are estimates."""

    tokens_before: int
    tokens_after: int
    summarized: bool = False
    usage: Usage = Usage()
    """What the summary cost."""
    type: Literal["context_trimmed"] = tag("context_trimmed")


@dataclass(frozen=True, slots=True)
class MessageAdded:
    """A text from `run.send` has joined the conversation, as the entry with this id."""

    message_id: str
    text: str
    type: Literal["message_added"] = tag("message_added")


@dataclass(frozen=True, slots=True)
class SubagentEvent:
    """An event of the agent that is running as the call `id`."""

    id: str
    event: "Event"
    type: Literal["subagent_event"] = tag("subagent_event")


@dataclass(frozen=True, slots=True)
class RunFinished:
    """The last event of every run, however it ended."""

    result: RunResult
    type: Literal["run_finished"] = tag("run_finished")


Event = (
    ReasoningDelta
    | ContentDelta
    | Preamble
    | ToolCallStarted
    | ToolCallDelta
    | ArgumentDelta
    | ToolCallReady
    | ToolCallFailed
    | Notice
    | SourcesFound
    | TurnFinished
    | TurnStarted
    | TurnRetrying
    | ApprovalRequested
    | ToolRunning
    | ToolProgress
    | ToolResult
    | ContextTrimmed
    | MessageAdded
    | SubagentEvent
    | RunFinished
)
