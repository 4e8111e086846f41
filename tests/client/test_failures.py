"""An error's kind comes from its status, then from a code that agrees with it, then from words."""

import json

import pytest

from glmstream.core import provider_failure


def error(message="No", **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (429, error(code="1300"), "rate_limit"),
        (400, error(code="1300"), "filtered"),
        (503, error(code="1000"), "server"),
        (401, error(code="invalid_request_error"), "authentication"),
        (None, error(code="1303"), "rate_limit"),
        (None, error(code=1312), "rate_limit"),
        (429, error(code="1304"), "quota"),
        (400, error(code="Arrearage"), "quota"),
        (429, error(code="1113", type="rate_limit_error"), "quota"),
        (429, error("[1113][None left][2027]", type="rate_limit_error"), "quota"),
        (429, error("Insufficient balance", code="1302"), "rate_limit"),
        (429, error("ZaiException - Insufficient balance", type="rate_limit_error"), "quota"),
        (400, error("Your credit balance is too low", type="invalid_request_error"), "quota"),
        (403, error("This model requires moderation, and the input was flagged"), "filtered"),
        (429, error("Input is too long for your tokens per minute"), "rate_limit"),
        (422, {"detail": [{"input": "why is my prompt too long?"}]}, "invalid_request"),
        (400, error("max_tokens must be at least 1"), "invalid_request"),
        (504, error("context deadline exceeded"), "server"),
        (None, error(code=429), "rate_limit"),
        (None, error(code=502), "server"),
        (None, error(code="odd"), "provider"),
    ],
)
def test_the_status_decides_which_codes_and_words_count(status, body, kind):
    failure = provider_failure(body, status)
    assert (failure.kind, failure.retryable) == (kind, kind in ("rate_limit", "server"))


@pytest.mark.parametrize(
    ("name", "status", "kind"),
    [
        ("invalid_request_error", 400, "invalid_request"),
        ("authentication_error", 401, "authentication"),
        ("billing_error", 402, "quota"),
        ("permission_error", 403, "authentication"),
        ("not_found_error", 404, "invalid_request"),
        ("request_too_large", 413, "invalid_request"),
        ("rate_limit_error", 429, "rate_limit"),
        ("api_error", 500, "server"),
        ("timeout_error", 504, "server"),
        ("overloaded_error", 529, "rate_limit"),
    ],
)
def test_anthropics_types_mean_the_same_in_mid_stream(name, status, kind):
    body = {"type": "error"} | error(type=name)
    assert [provider_failure(body, each).kind for each in (status, None)] == [kind, kind]


@pytest.mark.parametrize(
    "words",
    [
        "This model's maximum context length is 65536 tokens. However, you requested 70000",
        "This endpoint's maximum context length is 202752 tokens",
        "The decoder prompt (length 9000) is longer than the maximum model length of 8192",
        "The input (9000 tokens) is longer than the model's context length (8192 tokens)",
        "the request exceeds the available context size, try increasing it",
        "Context size has been exceeded.",
        "prompt too long; exceeded max context length by 12 tokens",
        "the input length exceeds the context length",
        "prompt is too long: 213462 tokens > 200000 maximum",
        "input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000",
        "Your input exceeds the context window of this model",
        "Your request exceeded model token limit: 262144",
        "invalid params, context window exceeds limit (2013)",
        "litellm.BadRequestError: ZaiException - Prompt exceeds max length",
        "Range of input length should be [1, 129024]",
        "litellm.ContextWindowExceededError: litellm.BadRequestError",
    ],
)
def test_a_full_context_is_known_by_its_words(words):
    for body in (error(words, type="invalid_request_error"), {"error": words}, words):
        assert {provider_failure(body, each).kind for each in (400, 500, None)} == {"context_full"}


@pytest.mark.parametrize(
    ("status", "upstream", "kind", "says"),
    [
        (400, "At most one image", "invalid_request", "At most one image"),
        (400, json.dumps(error("Unsafe", code="1301")), "filtered", "error: Unsafe."),
        (400, error("Prompt is too long"), "context_full", "too long"),
        (429, json.dumps(error("Busy", code="1301")), "rate_limit", "Busy"),
        (502, "[" * 100_000, "server", "[[["),
    ],
    ids=["text", "a code", "an object", "a code that disagrees", "deep"],
)
def test_a_gateways_error_gives_its_upstreams_cause(status, upstream, kind, says):
    body = error("Provider returned error", code=status, metadata={"raw": upstream})
    failure = provider_failure(body, status)
    assert (failure.kind, says in failure.message) == (kind, True)
