"""Why something failed, as data, and how a provider's error becomes that data."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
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

# What each status means, and then what a code or words may narrow it to. Hosts reuse one another's
# codes: 1300 is moderation at Z.ai, under 400, and a rate limit at Mistral, under 429.
_STATUSES: dict[int, tuple[FailureKind, ...]] = {
    400: ("invalid_request", "context_full", "filtered", "quota"),  # And any other below 500.
    401: ("authentication", "quota"),
    402: ("quota",),
    403: ("authentication", "quota", "filtered"),
    408: ("server",),
    409: ("server",),
    429: ("rate_limit", "quota"),
    500: ("server", "rate_limit", "context_full"),  # And any other from 500 on.
}
# The numbers are Z.ai's. The names are values of `code` or `type`, on any host.
_CODES: dict[FailureKind, str] = {
    "authentication": "1000 1001 1002 1003 1004 1005 1220"
    " invalid_api_key authentication_error permission_error",
    "invalid_request": "1210 1211 1212 1213 1214 1215 1221 1222 1231"
    " invalid_request_error not_found_error request_too_large",
    "quota": "1110 1111 1112 1113 1121 1304 1308 1309 1310 1311 1313 1314 1315 1316 1317 1318 1319"
    " 1320 1321 insufficient_quota exceeded_current_quota_error billing_error budget_exceeded"
    " Arrearage",
    "rate_limit": "1302 1303 1305 1312 rate_limit_exceeded rate_limit_error overloaded_error",
    "server": "1100 1120 1200 1230 1234 server_error api_error timeout_error",
    "filtered": "1300 1301 content_filter content_policy_violation data_inspection_failed",
    "context_full": "1261 context_length_exceeded exceed_context_size_error",
}
_KIND_OF_CODE = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
_WORDS: dict[FailureKind, str] = {
    "context_full": r"(max(imum)?|model's) (context|prompt|model) (length|size)"
    r"|(exceed\w*|(long|great)er than)( \S+){0,4} (context (length|window|size|limit)|token limit)"
    r"|context.?(length|window|size)(.|\shas been )?exceed|(prompt|input)( is)? too long"
    r"|range of input length|prompt exceeds max length|prompt ?超长|`inputs` tokens \+",
    "filtered": r"ContentPolicyViolation|requires moderation|unsafe or sensitive content",
    "quota": r"insufficient (balance|credits)|credit balance is too low|budget has been exceeded",
}
_CATCH_ALLS = ("invalid_request", "server")


def provider_failure(
    body: Any, status: int | None = None, throttles: Collection[str] = ()
) -> Failure:
    """Read a provider's error: `{"error": {...}}`, its flat form, or plain text.

    `throttles` are the codes that, on this host, only ask us to slow down.
    """
    errors = [_fields_of(body)]
    if isinstance(more := errors[0].get("metadata"), dict) and more.get("raw"):
        errors.append(_fields_of(more["raw"]))  # A gateway quotes what its upstream said.
    said = [excerpt(str(error["message"]), 1000).rstrip(".") for error in errors]
    code = excerpt(str(errors[0]["code"]), 64) if errors[0].get("code") else None

    def named_by(key: str) -> list[FailureKind | None]:
        names = [str(error.get(key)) for error in reversed(errors)]
        return ["rate_limit" if name in throttles else _KIND_OF_CODE.get(name) for name in names]

    # A validation error is a list that quotes the request, and the user's words must not count.
    words = " ".join(t for t, e in zip(said, errors, strict=True) if isinstance(e["message"], str))
    worded = [kind for kind, pattern in _WORDS.items() if re.search(pattern, words, re.IGNORECASE)]
    hints = [*named_by("code"), *worded, *named_by("type")]  # A type often only restates a status.
    # In mid-stream, gateways put the upstream's status in the code.
    quoted = int(code) if code and re.fullmatch("[45][0-9][0-9]", code) else None
    kind = _classify(status or quoted, [hint for hint in hints if hint])

    labels = [f"HTTP {status}"] if status else []
    labels += [f"code {code}"] if code else []
    where = f" ({', '.join(labels)})" if labels else ""
    detail = ": ".join(filter(None, said)) or "no detail given"
    message = f"The provider reported an error{where}: {detail}. {ADVICE[kind]}"
    return Failure(kind, message, kind in ("rate_limit", "server"), status, code)


def _fields_of(body: Any) -> dict[str, Any]:
    """An error's fields, always with a `message`."""
    if isinstance(body, str):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    error = (body.get("error") or body) if isinstance(body, dict) else body
    if not isinstance(error, dict):
        return {"message": error}
    said = error.get("message") or error.get("msg") or error.get("detail") or error
    # In Anthropic's dialect, Z.ai's messages begin with the code, as in `[1113][No balance]`.
    labelled = isinstance(said, str) and re.match(r"\[([0-9]{4})\]\[", said)
    return error | {"message": said, "code": error.get("code") or (labelled and labelled[1])}


def _classify(status: int | None, hints: list[FailureKind]) -> FailureKind:
    """The first hint that agrees with the status and says something, or else the status's kind."""
    if status is None:
        kinds: tuple[FailureKind, ...] = (hints[0] if hints else "provider", *hints)
    else:
        kinds = _STATUSES.get(status) or _STATUSES[500 if status >= 500 else 400]
    return next((hint for hint in hints if hint in kinds and hint not in _CATCH_ALLS), kinds[0])


def limit_failure(name: str, value: int) -> Failure:
    """The failure for passing the field of `Limits` called `name`."""
    return Failure(
        "limit",
        f"The response is past Limits.{name} ({value:,}). Raise that limit if this is expected.",
    )


def interruption(what: str) -> Failure:
    """The failure of a turn that broke off and is worth asking for again."""
    return Failure("interrupted", f"{what} The turn is incomplete; ask again.", retryable=True)
