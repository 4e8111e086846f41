"""Errors, quiet connections and callers that leave."""

import json
from http.client import HTTPConnection

import httpx
import openai
import pytest

from glmstream.testing import HTTPError, Recording, Reply
from tests.proxy.support import KEY, PARIS, REQUEST, arguments, ask, chunks, until

BEATING = {"heartbeat_seconds": 0.02}


@pytest.mark.parametrize(
    ("scripted", "status", "code"),
    [
        (HTTPError(401, "1000"), 401, "1000"),
        (HTTPError(404), 404, None),
        (HTTPError(400, "1261"), 400, "context_length_exceeded"),
        (HTTPError(429, "1113"), 429, "insufficient_quota"),
        (HTTPError(503), 503, None),
        (HTTPError(302), 502, None),
        (Reply(finish="sensitive"), 400, "content_filter"),
        (Reply(fault="error"), 429, "1305"),
        (Reply(calls=[PARIS], fault="cut"), 502, None),
    ],
)
def test_an_error_keeps_its_status(connect, stream, scripted, status, code):
    with pytest.raises(openai.APIStatusError) as caught:
        ask(connect(scripted, route={"max_retries": 0}), stream)
    assert (caught.value.status_code, caught.value.code) == (status, code)


def test_moderation_is_not_asked_again(connect, model):
    with pytest.raises(openai.APIError) as caught:
        ask(connect(Reply(reasoning="Hm", finish="sensitive"), "Unused."), True)
    assert (caught.value.code, len(model.requests)) == ("content_filter", 1)


def test_a_long_wait_is_left_to_the_caller(connect, model, stream):
    short, long = (HTTPError(429, "1302", "Slow", {"retry-after": s}) for s in ("0.01", "30"))
    with pytest.raises(openai.RateLimitError, match="Slow") as caught:
        ask(connect(short, long, "Unused."), stream)
    assert (caught.value.response.headers["retry-after"], len(model.requests)) == ("30", 2)


def test_a_late_error_has_its_status_and_wait_inside(connect):
    busy = HTTPError(429, "1302", headers={"retry-after": "3600"})
    with pytest.raises(openai.APIError) as caught:
        ask(connect(Reply(reasoning="Hm", fault="cut"), busy), True)
    assert (caught.value.body["status"], caught.value.body["retry_after"]) == (429, 3600)


def test_nothing_follows_an_error_chunk(connect):
    url = f"{connect(Reply('Half', fault='cut')).base_url}chat/completions"
    assert (
        httpx.post(url, json=REQUEST | {"stream": True}).text.split("data: ")[-1][:8] == '{"error"'
    )


@pytest.mark.parametrize(
    "scripted",
    [
        HTTPError(401, KEY, f"{KEY} is wrong", {"x-request-id": KEY}),
        Recording(b'data: {"error": {"message": "%b", "code": "%b"}}\n\n' % ((KEY.encode(),) * 2)),
    ],
)
def test_the_providers_key_never_goes_back(connect, caplog, scripted):
    response = httpx.post(f"{connect(scripted).base_url}chat/completions", json=REQUEST)
    assert "[key]" in response.text
    assert KEY not in f"{response.text}{response.headers.items()}{caplog.text}"


def test_a_quiet_stream_gets_chunks_that_add_nothing(connect, stream):
    slow = Reply(calls=[PARIS], pause_before_finish=0.1)
    sdk = connect(slow, Reply(calls=[PARIS], fault="stall"), **BEATING)
    assert arguments(ask(sdk, stream)) == ['{"city":"Paris"}']
    with chunks(sdk) as beats:
        deltas = [next(beats).choices[0].delta.to_dict() for _ in range(3)]
    assert deltas == [{"role": "assistant"}, {}, {}]


def test_an_unstreamed_failure_after_a_heartbeat_is_no_completion(connect):
    route = {"stall_timeout": 0.5, "max_retries": 0}
    sdk = connect(Reply(fault="stall"), Reply(fault="stall"), route=route, **BEATING)
    with pytest.raises(openai.APIConnectionError):
        ask(sdk, False)

    body = bytearray()  # What a gateway would pass on, if it missed the broken connection.
    with (
        httpx.stream("POST", f"{sdk.base_url}chat/completions", json=REQUEST) as response,
        pytest.raises(httpx.RemoteProtocolError),
    ):
        for data in response.iter_bytes():
            body += data
    assert b"no progress" in body
    with pytest.raises(json.JSONDecodeError):
        json.loads(body)


@pytest.mark.parametrize("options", [{}, BEATING], ids=["before the head", "after it"])
def test_a_caller_that_leaves_closes_the_upstream_request(connect, model, stream, options):
    url = connect(Reply(fault="stall"), "Unused.", **options).base_url
    body = json.dumps(REQUEST | {"stream": stream})
    caller = HTTPConnection(url.host, url.port)
    caller.request("POST", "/v1/chat/completions", body, {"content-type": "application/json"})
    until(lambda: model.open_streams)
    if options:
        assert caller.getresponse().read(1)
    caller.close()
    until(lambda: not model.open_streams)
    assert len(model.requests) == 1
