"""The one tree of errors.

GLMStreamError
├── ConfigurationError
├── ProviderError
│   ├── AuthenticationError
│   ├── InvalidRequestError
│   ├── QuotaError
│   ├── RateLimitError
│   ├── ServerError
│   ├── ContentFilteredError
│   └── ContextFullError
├── StreamInterruptedError
│   ├── ConnectionFailedError
│   └── StalledError
├── LimitError
├── RunError
└── LaggedError
"""

from typing import TYPE_CHECKING

from glmstream.core.failures import Failure, FailureKind
from glmstream.core.turn import Turn

if TYPE_CHECKING:
    from glmstream.core.results import RunResult


class GLMStreamError(Exception):
    """The root of every error that glmstream raises."""

    status: int | None = None
    """The HTTP status, if a response came."""
    code: str | None = None
    """The provider's business code, such as `"1305"`."""
    request_id: str | None = None
    retryable: bool = False
    """Whether the same request may succeed later."""
    retry_after: float | None = None
    """The seconds that the server asked us to wait."""
    turn: Turn | None = None
    """What had arrived of the last turn."""
    result: "RunResult | None" = None
    """The run that this error ended, with a history that can be continued."""


class ConfigurationError(GLMStreamError, ValueError):
    """The caller's setup is wrong: a missing key, a bad tool, a decision about no call."""


class ProviderError(GLMStreamError):
    """The provider answered with an error."""


class AuthenticationError(ProviderError):
    """The key is wrong, expired or not allowed to do this."""


class InvalidRequestError(ProviderError):
    """The provider refused the request as it stands."""


class QuotaError(ProviderError):
    """The balance is empty, or the plan does not cover this."""


class RateLimitError(ProviderError):
    """Too many requests, or the provider is overloaded."""


class ServerError(ProviderError):
    """The provider failed on its side."""


class ContentFilteredError(ProviderError):
    """Moderation stopped the turn. Text already shown may need withdrawing."""


class ContextFullError(ProviderError):
    """The conversation no longer fits the model's context."""


class StreamInterruptedError(GLMStreamError):
    """The turn broke off before a clean ending."""


class ConnectionFailedError(StreamInterruptedError):
    """The connection could not be made, or was lost."""


class StalledError(StreamInterruptedError):
    """The model made no progress for `stall_timeout` seconds."""


class LimitError(GLMStreamError):
    """The response went past one of the `Limits`."""


class RunError(GLMStreamError):
    """A run ended without an answer; `result.outcome` says why."""


class LaggedError(GLMStreamError):
    """A subscriber fell further behind than the run's log reaches."""


_CLASSES: dict[FailureKind, type[GLMStreamError]] = {
    "authentication": AuthenticationError,
    "invalid_request": InvalidRequestError,
    "quota": QuotaError,
    "rate_limit": RateLimitError,
    "server": ServerError,
    "provider": ProviderError,
    "filtered": ContentFilteredError,
    "context_full": ContextFullError,
    "connection": ConnectionFailedError,
    "stalled": StalledError,
    "interrupted": StreamInterruptedError,
    "limit": LimitError,
    "run": RunError,
}


def error_for(
    failure: Failure, turn: Turn | None, result: "RunResult | None" = None
) -> GLMStreamError:
    """The exception that stands for `failure`."""
    error = _CLASSES[failure.kind](failure.message)
    error.status, error.code, error.request_id = failure.status, failure.code, failure.request_id
    error.retryable, error.retry_after = failure.retryable, failure.retry_after
    error.turn, error.result = turn, result
    return error


def raise_if_failed(turn: Turn | None) -> None:
    """Raise the error that ended `turn`, if one did."""
    if turn and turn.error:
        raise error_for(turn.error, turn)
