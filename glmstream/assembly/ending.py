"""What a turn's finish reasons and failures add up to."""

from typing import Any

from glmstream.core import (
    ADVICE,
    Failure,
    FailureKind,
    TurnOutcome,
    encodable,
    excerpt,
    interruption,
    provider_failure,
)

_CALLS = frozenset({"tool_calls", "tool_use", "function_call"})
_CLEAN = _CALLS | {"stop", "eos", "eos_token", "end_turn", "stop_sequence"}
_LENGTH = frozenset({"length", "max_tokens"})
_REFUSALS: dict[str, FailureKind] = {
    "sensitive": "filtered",
    "content_filter": "filtered",
    "refusal": "filtered",
    "model_context_window_exceeded": "context_full",
    "model_length": "context_full",
}
_KNOWN_BAD = _LENGTH | {*_REFUSALS, "network_error"}
_OUTCOMES: dict[FailureKind, TurnOutcome] = {
    "filtered": "filtered",
    "context_full": "context_full",
    "connection": "interrupted",
    "stalled": "interrupted",
    "interrupted": "interrupted",
    "limit": "client_limit",
}


class Ending:
    """Keeps the worst thing said about how the turn ended, so that nothing later erases it."""

    def __init__(self) -> None:
        self.reason: str | None = None
        self.closed = False
        """Whether nothing more is to come."""
        self.done = False
        """Whether the server itself said that the turn is over."""
        self.last_event = "[DONE]"
        """What it says that with. Empty if we would not see it."""
        self.pause_reason: str | None = None
        """The reason, in this dialect, for a turn that goes on when it is sent back."""
        self.paused = False
        self.names_calls = False
        """Whether whole calls always end with a reason that names them."""
        self.failure: Failure | None = None
        self.outcome: TurnOutcome | None = None
        """None while nothing has gone wrong."""
        self.promised_calls = False

    def note_reason(self, value: Any, native: Any) -> bool:
        """Take a `finish_reason`. False if it is blank, which is no reason.

        `native` is the upstream's own reason, which a gateway may have turned into a clean one.
        """
        sent = encodable(str(value))
        reason = sent.strip().lower()
        if not reason:
            return False
        if reason in _CLEAN and str(native).lower() in _KNOWN_BAD:
            reason = native.lower()
        if self.failure or (self.outcome and reason in _CLEAN):
            return True
        self.reason = sent
        self.promised_calls |= reason in _CALLS
        self.paused = reason == self.pause_reason
        if reason in _LENGTH:
            self.outcome = "length"
        elif kind := _REFUSALS.get(reason):
            self.fail(Failure(kind, f"The provider ended the turn with {reason!r}. {ADVICE[kind]}"))
        elif not (reason in _CLEAN or self.paused):
            self.fail(interruption(f"The provider ended the turn with '{excerpt(reason, 60)}'."))
        return True

    def close(self, *, done: bool) -> None:
        """Take the stream's last event."""
        self.closed, self.done = True, done

    def fail(self, failure: Failure) -> None:
        """End the turn badly. The first cause stands."""
        if not self.failure:
            self.failure = failure
            self.outcome = _OUTCOMES.get(failure.kind, "provider_error")

    def fail_by_error(self, error: Any) -> None:
        """End the turn with the provider's own error, which says more than any finish reason."""
        self.closed, self.failure, self.outcome = True, provider_failure(error), "provider_error"
