"""How a run ends, and the decisions that let a paused one go on."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, Literal, Self

from typing_extensions import TypeVar

from glmstream.core.failures import Failure
from glmstream.core.transcript import Transcript
from glmstream.core.turn import Message, RunOutcome, ToolCall, Usage


@dataclass(frozen=True, slots=True)
class PendingCall:
    """A call that waits for `Approve` or `Deny`, or for the caller's `Output`."""

    call: ToolCall
    needs: Literal["approval", "output"]
    approval_id: str
    """What a frontend quotes to approve it: the call's id, or in `chat_app` a one-time token."""
    expires_at: float | None = None
    """When `chat_app` stops accepting the approval, in seconds since the epoch."""

    @property
    def id(self) -> str:
        """The call's id: its key in `decisions`."""
        return self.call.id

    @property
    def name(self) -> str:
        """The tool's name."""
        return self.call.name

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments that the tool would get."""
        return self.call.arguments


OutputT = TypeVar("OutputT", default=Any, covariant=True)


class _HasTranscript:
    __slots__ = ("_transcript",)  # No field, so that a result's JSON has its history only once.
    _transcript: Transcript


@dataclass(frozen=True, slots=True)
class RunResult(_HasTranscript, Generic[OutputT]):
    """How a run ended. Whatever the outcome, `messages` can start the next run."""

    outcome: RunOutcome
    text: str = ""
    """The answer, or as much of it as came before `length` or a cancel."""
    messages: list[Message] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    """The sum over all attempts, failed ones too."""
    pending: tuple[PendingCall, ...] = ()
    error: Failure | None = None
    """Set for exactly those endings that raise."""
    output: OutputT | None = field(default=None, compare=False)
    """The answer of an agent with `output=`."""

    @classmethod
    def of(cls, transcript: Transcript, outcome: RunOutcome, **fields: Any) -> Self:
        """A result whose `messages` are made only if they are read."""
        result = cls(outcome, **fields)
        object.__setattr__(result, "_transcript", transcript)
        object.__delattr__(result, "messages")
        return result

    @property
    def transcript(self) -> Transcript:
        """The history without loss. It goes wherever `messages` go."""
        return getattr(self, "_transcript", None) or Transcript(self.messages)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name != "messages":
                raise AttributeError(f"'RunResult' object has no attribute {name!r}")
            object.__setattr__(self, name, self._transcript.messages)
            return self.messages


@dataclass(frozen=True, slots=True)
class Approve:
    """Let a pending call run. It passes the gate again first."""

    arguments: dict[str, Any] | None = None
    """In place of the model's, which is then told."""


@dataclass(frozen=True, slots=True)
class Deny:
    """Refuse a pending call. The model is told `reason`."""

    reason: str = ""


@dataclass(frozen=True, slots=True)
class Output:
    """The result of a call that the caller ran. Pass a `ToolError` if it failed."""

    value: Any


Decision = Approve | Deny | Output
