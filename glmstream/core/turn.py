"""What one model response amounted to."""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from glmstream.core.failures import Failure

Message = dict[str, Any]
"""A plain chat-completions message."""

TurnOutcome = Literal[
    "answer",
    "tool_calls",
    "empty",
    "length",
    "filtered",
    "context_full",
    "provider_error",
    "interrupted",
    "client_limit",
]

RunOutcome = Literal[
    "answer",
    "paused",
    "cancelled",
    "length",
    "empty",
    "filtered",
    "context_full",
    "provider_error",
    "interrupted",
    "client_limit",
    "max_steps",
    "max_calls",
    "max_total_tokens",
    "max_seconds",
    "max_repeats",
    "tool_choice_ignored",
    "tool_markup",
    "internal_error",
]


@dataclass(frozen=True, slots=True)
class Source:
    """A page that an answer or a result rests on."""

    url: str
    title: str = ""


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A complete call, with exactly the arguments that the model sent."""

    id: str
    name: str
    arguments: dict[str, Any]
    text: str = field(default="", compare=False, repr=False)
    """`arguments` as JSON, in the model's own spelling where possible. Empty if no text came."""


@dataclass(frozen=True, slots=True)
class FailedCall:
    """A call that must not run. `name` is empty if none came."""

    id: str
    name: str
    reason: str
    raw: str
    position: int
    """Its place among all calls of the turn, from 0."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts, 0 where the provider gave none. Usages add up with `+`."""

    prompt_tokens: int = 0
    completion_tokens: int = 0
    total_tokens: int = 0
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    estimated: bool = False
    """Whether some of it is our estimate, for an attempt that ended before its usage came."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.total_tokens + other.total_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
            self.cached_tokens + other.cached_tokens,
            self.estimated or other.estimated,
        )


@dataclass(frozen=True, slots=True)
class Turn:
    """One model response. Only the calls in `tool_calls` may run."""

    outcome: TurnOutcome
    reasoning: str = ""
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    failed_calls: tuple[FailedCall, ...] = ()
    finish_reason: str | None = None
    """As the provider sent it."""
    usage: Usage = field(default_factory=Usage)
    error: Failure | None = None
    """Set for exactly those outcomes that make iteration raise."""
    id: str = field(default="", compare=False)
    """The provider's id for the response."""
    model: str = ""
    """The model that answered, as the provider names it."""
    sources: tuple[Source, ...] = ()
    """What the provider's own search found."""
    echo: dict[str, Any] = field(default_factory=dict, repr=False)
    """Fields that go back on the assistant message as they are, such as signed reasoning."""
    unfinished: bool = False
    """Whether the provider paused its own tools, and goes on if this turn is sent back."""

    @property
    def calls(self) -> list[ToolCall | FailedCall]:
        """Good and failed calls together, in the order the model made them."""
        calls: list[ToolCall | FailedCall] = list(self.tool_calls)
        for failed in self.failed_calls:
            calls.insert(failed.position, failed)
        return calls
