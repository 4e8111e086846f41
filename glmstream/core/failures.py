"""Why something failed, as data, and how a provider's error becomes that data."""

from dataclasses import dataclass
from typing import Any, Literal

from glmstream.core.jsontext import excerpt

FailureKind = Literal[
    "authentication",
    "invalid_request",
    "quota",
    "rate_limit",
    "server",
    "provider",
    "filtered",
    "context_full",
    "connection",
    "stalled",
    "interrupted",
    "limit",
    "run",
]


@dataclass(frozen=True, slots=True)
class Failure:
    """The serialisable twin of a `GLMStreamError`; `kind` picks the exception's class."""

    kind: FailureKind
    message: str
    retryable: bool = False
    status: int | None = None
    code: str | None = None
    request_id: str | None = None
    retry_after: float | None = None


ADVICE: dict[FailureKind, str] = {
    "authentication": "Check the API key, and that it belongs to this base URL.",
    "invalid_request": "Check the base URL, the model name and the request's parameters.",
    "quota": "Top up the account, check its plan, or wait for the quota to reset.",
    "rate_limit": "Try again shortly, or send fewer requests at once.",
    "server": "Try again shortly.",
    "provider": "See the provider's documentation for this error.",
    "filtered": "Rephrase the request.",
    "context_full": "Shorten the conversation.",
}

# Z.ai answers 429 both for overload and for an empty balance, so the code outranks the status.
_CODES: dict[FailureKind, str] = {
    "authentication": "1000 1001 1002 1003 1004 1005 1110 1111 1112 1121 1220 invalid_api_key",
    "invalid_request": "1210 1211 1212 1213 1214 1215 1221 1222 1231 invalid_request_error",
    "quota": "1113 1308 1309 1310 1311 1313 1314 1315 1316 1317 1318 1319 1320 1321"
    " insufficient_quota exceeded_current_quota_error",
    "rate_limit": "1302 1305 rate_limit_exceeded overloaded_error",
    "server": "1100 1120 1200 1230 1234 server_error",
    "filtered": "1300 1301 content_filter data_inspection_failed",
    "context_full": "1261 context_length_exceeded exceed_context_size_error",
}
_KIND_OF_CODE = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
_KIND_OF_STATUS: dict[int, FailureKind] = {
    401: "authentication",
    402: "quota",
    403: "authentication",
    408: "server",
    409: "server",
    429: "rate_limit",
}


def provider_failure(body: Any, status: int | None = None) -> Failure:
    """Read a provider's error: `{"error": {...}}`, its flat form, or plain text."""
    error = (body.get("error") or body) if isinstance(body, dict) else body
    fields = error if isinstance(error, dict) else {"message": error}
    said = fields.get("message") or fields.get("msg") or fields.get("detail") or error
    code = excerpt(str(fields["code"]), 64) if fields.get("code") else None
    kind = _classify(code, str(fields.get("type")), status)

    labels = [f"HTTP {status}"] if status else []
    labels += [f"code {code}"] if code else []
    where = f" ({', '.join(labels)})" if labels else ""
    detail = excerpt(str(said), 1000).rstrip(".") or "no detail given"
    message = f"The provider reported an error{where}: {detail}. {ADVICE[kind]}"
    return Failure(kind, message, kind in ("rate_limit", "server"), status, code)


def _classify(code: str | None, error_type: str, status: int | None) -> FailureKind:
    if code in _KIND_OF_CODE:
        return _KIND_OF_CODE[code]
    if status is None and code and len(code) == 3 and code.isdecimal():
        status = int(code)  # Gateways put the upstream's status in a mid-stream error's code.
    named = _KIND_OF_CODE.get(error_type)
    # `invalid_request_error` is a catch-all that also comes with 401 and 429.
    if named and (named != "invalid_request" or status is None):
        return named
    if status is None:
        return "provider"
    return _KIND_OF_STATUS.get(status, "server" if status >= 500 else "invalid_request")


def limit_failure(name: str, value: int) -> Failure:
    """The failure for passing the field of `Limits` called `name`."""
    return Failure(
        "limit",
        f"The response is past Limits.{name} ({value:,}). Raise that limit if this is expected.",
    )


def interruption(what: str) -> Failure:
    """The failure of a turn that broke off and is worth asking for again."""
    return Failure("interrupted", f"{what} The turn is incomplete; ask again.", retryable=True)
