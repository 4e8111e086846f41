"""The shapes of OpenAI's chat completions, as a server writes them."""

import math
import secrets
from collections.abc import Iterable
from typing import Any

from glmstream.core import Failure, FailureKind, Message, Usage, dumps

LONGEST_MODEL = 256
"""Every chunk repeats the name that the caller gave."""
_STATUS_OF_KIND: dict[FailureKind, int] = {
    "authentication": 401,
    "invalid_request": 400,
    "quota": 429,
    "rate_limit": 429,
    "filtered": 400,
    "context_full": 400,
    "stalled": 504,
}
# Tools act on these: a coding tool shortens its history on `context_length_exceeded`.
_CODE_OF_KIND: dict[FailureKind, str] = {
    "quota": "insufficient_quota",
    "filtered": "content_filter",
    "context_full": "context_length_exceeded",
}
_TYPE_OF_STATUS = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class Completion:
    """One response, as chunks or whole. `created` is in seconds since the epoch."""

    def __init__(self, model: str, created: float) -> None:
        self._head: Message = {
            "id": f"chatcmpl-{secrets.token_hex(12)}",
            "object": "chat.completion.chunk",
            "created": int(created),
            "model": model,
        }
        self._before = b'data: %b,"choices":[{"index":0,"delta":' % dumps(self._head)[:-1]
        self._role: Message = {"role": "assistant"}

    def delta(self, fields: Message) -> bytes:
        """The frame for a piece of the message. The first also names the role."""
        if self._role:
            fields, self._role = self._role | fields, {}
        return b'%b%b,"finish_reason":null}]}\n\n' % (self._before, dumps(fields))

    def ending(self, finish_reason: str, usage: Usage, *, include_usage: bool = False) -> bytes:
        """The last frames of a success. Usage has a chunk of its own if the caller asked for it."""
        choice = {"index": 0, "delta": self._role, "finish_reason": finish_reason}
        last: Message = {"choices": [choice]}
        counts: Message = {"usage": _usage(usage)}
        chunks = [last, {"choices": []} | counts] if include_usage else [last | counts]
        return b"".join(frame(self._head | chunk) for chunk in chunks) + b"data: [DONE]\n\n"

    def whole(self, message: Message, finish_reason: str, usage: Usage) -> dict[str, Any]:
        """The body of a response that is not streamed."""
        choice = {"index": 0, "message": message, "finish_reason": finish_reason}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(usage)}
        return self._head | body


def frame(value: Any) -> bytes:
    """Any JSON as one event. After an error, send nothing: `[DONE]` would read as success."""
    return b"data: %b\n\n" % dumps(value)


def error(message: str, status: int, code: str | None = None) -> dict[str, Any]:
    """An error's body, or in a `frame` its chunk. There the status is found only inside it."""
    kind = _TYPE_OF_STATUS.get(status, "server_error" if status >= 500 else "invalid_request_error")
    fields = {"message": message, "type": kind, "param": None, "code": code, "status": status}
    return {"error": fields}


def error_of(failure: Failure, message: str) -> dict[str, Any]:
    """`error` for a failure, of which the caller is told `message`."""
    body = error(message, status_of(failure), _CODE_OF_KIND.get(failure.kind, failure.code))
    if failure.retry_after is not None:
        body["error"]["retry_after"] = failure.retry_after
    return body


def status_of(failure: Failure) -> int:
    """The provider's own status, unless the failure came under a 200 or with no response."""
    if failure.status and failure.status >= 300:
        return failure.status if 400 <= failure.status < 600 else 502
    return _STATUS_OF_KIND.get(failure.kind, 502)


def headers_of(failure: Failure) -> dict[str, str]:
    """The headers that go with `error_of`."""
    wait = failure.retry_after
    return {} if wait is None else {"retry-after": str(math.ceil(wait))}


def models(names: Iterable[str]) -> dict[str, Any]:
    """The body of `/v1/models`."""
    fields = {"object": "model", "created": 0, "owned_by": "glmstream"}
    return {"object": "list", "data": [{"id": name, **fields} for name in names]}


def _usage(usage: Usage) -> dict[str, Any]:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
    }
