"""The error tree, and which errors are retried."""

import asyncio
import gzip
import pickle
import time
import traceback
import tracemalloc
import zlib
from email.utils import formatdate

import httpx
import pytest

import glmstream as g
from glmstream.client import streams
from glmstream.client.retry import backoff
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from tests.client.support import ANSWER, DONE, KEY, Mock, finish, say, sse, text_of

CODES = [
    (401, "1000 1001 1002 1003 1004 1005", g.AuthenticationError),
    (403, "1220", g.AuthenticationError),
    (400, "1210 1211 1212 1213 1214 1215 1221 1222 1231", g.InvalidRequestError),
    (400, "1261", g.ContextFullError),
    (400, "1300 1301", g.ContentFilteredError),
    (429, "1302 1303 1305 1312", g.RateLimitError),
    (429, "1113 1304 1308 1309 1310 1311 1313 1314 1315 1316 1321", g.QuotaError),
    (500, "1100 1120 1200 1230 1234", g.ServerError),
]
RETRIED = (g.RateLimitError, g.ServerError)


@pytest.mark.parametrize("under_200", [False, True])
@pytest.mark.parametrize(("status", "codes", "kind"), CODES)
async def test_the_business_code_picks_the_error_and_the_retries(
    driver, status, codes, kind, under_200
):
    status = 200 if under_200 else status
    for code in codes.split():
        fake = FakeGLM(*[HTTPError(status, code, "Because", {"x-request-id": "r-1"})] * 9)
        error = await driver.error(driver.zai(fake))
        assert (type(error), error.status, error.code) == (kind, status, code)
        assert (error.request_id, error.retryable) == ("r-1", kind in RETRIED)
        assert len(fake.requests) == (3 if kind in RETRIED else 1)
        assert "Because" in str(error)
        assert (error.turn.error.code, fake.open_streams) == (code, 0)


@pytest.mark.parametrize(
    ("status", "body", "kind", "says"),
    [
        (429, b'{"code":1113,"message":"Flat"}', g.QuotaError, "Flat"),
        (429, b'{"error":{"type":"insufficient_quota"}}', g.QuotaError, "Top up"),
        (429, b"", g.RateLimitError, "HTTP 429"),
        (402, b'{"error":{"code":402,"message":"Credits"}}', g.QuotaError, "Credits"),
        (401, b'{"error":{"type":"invalid_request_error"}}', g.AuthenticationError, "API key"),
        (404, b'{"error":"No path"}', g.InvalidRequestError, "No path"),
        (422, b'{"detail":[{"msg":"Extra"}]}', g.InvalidRequestError, "Extra"),
        (400, b'{"error":{"code":[1],"message":"\\ud83d"}}', g.InvalidRequestError, r"\ud83d"),
        (408, b"null", g.ServerError, "HTTP 408"),
        (502, b"<h1>Bad\x1b[2J\xff\ngateway</h1>" * 9999, g.ServerError, "gateway"),
        (500, b"[" * 1020 + b"]" * 1020, g.ServerError, "HTTP 500"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_any_error_body_gives_one_short_safe_line(driver, status, body, kind, says):
    client = driver.zai(Mock(httpx.Response(status, content=body)), max_retries=0)
    error = await driver.error(client)
    assert (type(error), error.status) == (kind, status)
    assert says in str(error)
    assert str(error).isprintable()
    assert len(str(error)) < 2000


@pytest.mark.parametrize(
    ("ending", "kind", "outcome"),
    [
        ({"finish": "sensitive"}, g.ContentFilteredError, "filtered"),
        ({"finish": "model_context_window_exceeded"}, g.ContextFullError, "context_full"),
        ({"finish": "network_error"}, g.StreamInterruptedError, "interrupted"),
        ({"fault": "reset"}, g.ConnectionFailedError, "interrupted"),
        ({"fault": "error"}, g.RateLimitError, "provider_error"),
    ],
)
async def test_a_failure_after_an_event_carries_the_turn_and_is_never_retried(
    driver, ending, kind, outcome
):
    fake = FakeGLM(Reply("Paying", calls=[Call("pay", {"sum": 1})], **ending), "unused")
    error = await driver.error(driver.zai(fake), seen := [])
    assert (type(error), error.turn.outcome, error.turn.content) == (kind, outcome, "Paying")
    assert (error.turn.tool_calls, len(error.turn.failed_calls)) == ((), 1)
    assert (seen[-1], len(fake.requests)) == (g.TurnFinished(error.turn), 1)
    assert error.request_id
    assert vars(pickle.loads(pickle.dumps(error))) == vars(error)


async def test_a_retried_attempt_leaves_no_trace_in_the_events(driver):
    fake = FakeGLM(HTTPError(429, "1305"), Reply(fault="error"), "Hi")
    await driver.turn(driver.zai(fake), seen := [])
    assert ([event.type for event in seen], text_of(seen)) == (
        ["content_delta", "turn_finished"],
        "Hi",
    )
    assert fake.requests[0] == fake.requests[2]


@pytest.fixture
def waits(monkeypatch):
    """The sleeps between attempts, which take no time."""
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(streams.time, "sleep", waits.append)
    monkeypatch.setattr(streams.asyncio, "sleep", lambda delay: waits.append(delay) or sleep(0))
    return waits


def overload(retry_after):
    return httpx.Response(429, headers={"retry-after": retry_after})


@pytest.mark.parametrize(
    ("header", "least", "most"),
    [("7", 7, 7.1), ("date", 20, 41), ("-1", 0, 0.1), ("soon", 0.5, 1), ("nan", 0.5, 1)],
)
async def test_retry_after_sets_the_wait(driver, waits, header, least, most):
    header = formatdate(time.time() + 40, usegmt=True) if header == "date" else header
    await driver.turn(driver.zai(Mock(overload(header)), retry_delay=1))
    [wait] = waits
    assert least <= wait <= most


async def test_a_long_retry_after_is_left_to_the_caller(driver, waits):
    error = await driver.error(driver.zai(Mock(overload("3600"))))
    assert (error.retry_after, error.retryable, waits) == (3600, True, [])


def test_backoff_doubles_with_jitter_up_to_a_ceiling():
    for retries, most in [(0, 1), (1, 2), (4, 16), (5000, 16)]:
        delays = {backoff(retries, 1) for _ in range(20)}
        assert len(delays) > 1
        assert all(most / 2 <= delay <= most for delay in delays)


async def test_usage_at_max_tokens_and_ids_in_the_history_reach_the_assembler(driver):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "Go"},
        {"role": "assistant", "content": "", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "Done"},
    ]
    reply = Reply(calls=[Call("f", {"x": 1}, id="a")], usage=g.Usage(completion_tokens=5))
    client = driver.zai(FakeGLM(reply, reply))
    assert (await driver.turn(client, max_tokens=5)).outcome == "length"
    assert (await driver.turn(client, messages=history)).tool_calls[0].id != "a"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (401, f'{{"error":{{"message":"Bad key {KEY}"}}}}'.encode()),
        (200, say("Hi") + sse({"error": {"message": f"Bad key {KEY}"}})),
        (200, sse({"error": {"message": KEY, "code": KEY}})),
        (200, f"<p>Bearer {KEY}".encode()),
        (200, b"<p>" + b" " * 175 + KEY.encode()),
    ],
    ids=["status", "stream", "code", "page", "cut by the excerpt"],
)
async def test_a_key_that_the_server_quotes_is_shown_nowhere(driver, tmp_path, status, body):
    client = driver.zai(Mock(httpx.Response(status, content=body)), record_to=tmp_path)
    error = await driver.error(client, seen := [])
    [recording] = tmp_path.iterdir()
    shown = [client, client.settings, error, vars(error), seen, traceback.format_exception(error)]
    assert "[key]" in str(error)
    assert KEY[:12] not in repr([shown, recording.read_bytes()])


async def test_the_turn_is_not_there_before_its_end(driver):
    async with driver.open(driver.zai(Mock(httpx.Response(200, content=ANSWER)))) as (stream, _):
        with pytest.raises(g.ConfigurationError, match="read the stream first"):
            _ = stream.turn


def encoded(encoding, body, status=200):
    headers = {"content-encoding": encoding}
    return Mock(httpx.Response(status, headers=headers, stream=httpx.ByteStream(body)))


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
        ("GZIP", lambda body: gzip.compress(body[:9]) + gzip.compress(body[9:])),
    ],
)
async def test_a_body_that_was_compressed_unasked_is_read(driver, encoding, compress):
    body = compress(say("Hi") * 2000 + finish() + DONE)
    assert (await driver.turn(driver.zai(encoded(encoding, body)))).content == "Hi" * 2000
    refusal = encoded(encoding, compress(b'{"error":{"code":"1113"}}'), 429)
    assert type(await driver.error(driver.zai(refusal))) is g.QuotaError


@pytest.mark.parametrize(
    ("encoding", "status", "says"),
    [("gzip", 200, "max_event_bytes"), ("gzip", 400, "HTTP 400"), ("gzip, gzip", 200, "gzip, g")],
)
async def test_the_limits_bound_what_a_compressed_body_becomes(driver, encoding, status, says):
    body = gzip.compress(b"data: " + b"a" * 40 * 2**20, 1)
    client = driver.zai(encoded(encoding, body, status), max_retries=0)
    tracemalloc.start()
    try:
        error = await driver.error(client, limits=g.Limits(max_event_bytes=1000))
        assert tracemalloc.get_traced_memory()[1] < 10 * 2**20
    finally:
        tracemalloc.stop()
    assert says in str(error)


@pytest.mark.parametrize(("reason", "runs"), [("tool_calls", 1), ("stop", 0)])
async def test_behind_litellm_calls_that_end_with_stop_were_cut(driver, reason, runs):
    call = {"index": 0, "id": "a", "function": {"name": "pay", "arguments": '{"sum":1}'}}
    body = sse({"choices": [{"delta": {"tool_calls": [call]}}]}) + finish(reason) + DONE
    for headers, wanted in [({"X-LiteLLM-Version": "1.115"}, runs), ({}, 1)]:
        client = driver.zai(Mock(httpx.Response(200, headers=headers, content=body)))
        turn = await driver.turn(client) if wanted else (await driver.error(client)).turn
        assert len(turn.tool_calls) == wanted


@pytest.mark.parametrize(
    ("status", "words"),
    [(400, "Tool choice must be auto"), (404, "No endpoints support the provided 'tool_choice'")],
)
async def test_a_route_that_refuses_tool_choice_is_asked_without_it(driver, status, words):
    mock = Mock(httpx.Response(status, json={"error": {"message": words}}))
    client = driver.zai(mock, max_retries=0)
    tools = [{"type": "function", "function": {"name": name}} for name in "ab"]
    for _ in range(2):
        await driver.turn(client, tools=tools, tool_choice=tools[1])
    assert ["tool_choice" in body for body in mock.bodies] == [True, False, False]
    assert [tool["function"]["name"] for tool in mock.bodies[1]["tools"]] == ["b"]


@pytest.mark.parametrize(("host", "kind"), [("dashscope", g.RateLimitError), ("zai", g.QuotaError)])
async def test_insufficient_quota_is_a_throttle_only_on_dashscope(driver, host, kind):
    refusal = httpx.Response(429, json={"error": {"code": "insufficient_quota"}})
    assert type(await driver.error(driver.zai(Mock(refusal), provider=host, max_retries=0))) is kind


async def test_behind_litellm_a_forced_call_is_asked_for_so_that_its_ending_tells(driver):
    mock = Mock(httpx.Response(200, headers={"x-litellm-version": "1"}, content=ANSWER))
    client, tools = driver.zai(mock), [{"type": "function", "function": {"name": n}} for n in "ab"]
    for _ in range(2):
        await driver.turn(client, tools=tools, tool_choice=tools[1])
    assert [body["tool_choice"] for body in mock.bodies] == [tools[1], "required"]
    assert [tool["function"]["name"] for tool in mock.bodies[1]["tools"]] == ["b"]
