"""What all encoders share: SSE, and errors that are fit for a browser."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterable, AsyncIterator, Callable, Iterable

from glmstream.core import (
    Event,
    Failure,
    FailureKind,
    GLMStreamError,
    RunFinished,
    RunResult,
    interruption,
)

SSE_HEADERS = {
    "content-type": "text/event-stream",
    "cache-control": "no-cache, no-transform",
    "x-accel-buffering": "no",
}
ErrorText = Callable[[Failure], str]

_BROKE_OFF = "The answer broke off. Please try again."
_MASKS: dict[FailureKind, str] = {
    "filtered": "The answer was blocked by a content filter.",
    "context_full": "This conversation has become too long. Please start a new one.",
    "rate_limit": "The model is busy. Please try again shortly.",
    "connection": _BROKE_OFF,
    "stalled": _BROKE_OFF,
    "interrupted": _BROKE_OFF,
}


def masked(failure: Failure) -> str:
    """The default `error_text`: it says nothing of accounts, hosts or the provider's own words."""
    return _MASKS.get(failure.kind, "The assistant could not finish its answer.")


def broken_off(what: str) -> RunFinished:
    """The ending for a run whose own ending is lost."""
    return RunFinished(RunResult("interrupted", error=interruption(what)))


class BaseEncoder(ABC):
    """Turns one run's events into one response body."""

    def __init__(self, error_text: ErrorText) -> None:
        self._error_text = error_text

    @abstractmethod
    def encode(self, events: Iterable[Event]) -> bytes:
        """The SSE frames for the next events; possibly none. `RunFinished` ends the body."""

    async def stream(self, events: AsyncIterable[Event]) -> AsyncIterator[bytes]:
        """The whole body for a run. A failure is reported in the body, and not raised."""
        try:
            async for event in events:
                if frames := self.encode((event,)):
                    yield frames
                if isinstance(event, RunFinished):
                    return
        except GLMStreamError:
            pass  # A subscription that lagged. Browsers take a body that just stops for success.
        yield self.encode((broken_off("The run's events stopped early."),))
