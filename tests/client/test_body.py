"""`iter_events` and `aiter_events`: any body, however it is cut into reads."""

import asyncio
import gc
import http.client
import itertools
import json
from contextlib import suppress

import aiohttp
import httpx
import pytest

from glmstream import (
    ConnectionFailedError,
    ContentFilteredError,
    GLMStreamError,
    LimitError,
    Limits,
    ProviderError,
    QuotaError,
    RateLimitError,
    StreamInterruptedError,
    aiter_events,
    iter_events,
)
from tests.client.support import DONE, KEEP_ALIVE, finish, say, sse, text_of

BOM = b"\xef\xbb\xbf"
TEXT = "héllo\u2028\x85天气"
BODY = say(TEXT) + finish() + DONE


async def as_async(reads):
    for data in reads:
        yield data


@pytest.fixture(params=["iter_events", "aiter_events"])
def read(request):
    """Gives the events and the error, if any."""

    async def read(reads, **options):
        seen = []
        try:
            if request.param == "iter_events":
                seen.extend(iter_events(reads, **options))
            else:
                async for event in aiter_events(as_async(reads), **options):
                    seen.append(event)
        except GLMStreamError as error:
            assert error.turn is seen[-1].turn
            return seen, error
        return seen, None

    return read


@pytest.fixture
def read_every_way(read):
    async def read_every_way(body, **options):
        events, error = await read([body], **options)
        halves = ([body[:cut], b"", body[cut:]] for cut in range(min(len(body), 400)))
        for reads in [*halves, [body[at : at + 1] for at in range(len(body))]]:
            assert (await read(reads, **options))[0] == events
        return events, error

    return read_every_way


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(BOM + BODY, id="byte-order mark"),
        pytest.param(BODY.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(BODY.replace(b"\n", b"\r"), id="CR"),
        pytest.param(BOM + b"\r\n" + BODY.replace(b"\n", b"\r\r\n"), id="converted twice"),
        pytest.param(b"\n \n" + BODY.replace(b"\n", b"\n\n"), id="more blank lines"),
        pytest.param(BODY.rstrip(), id="no last line end"),
        pytest.param(BODY.replace(b"data: ", b"data:"), id="no space"),
        pytest.param(KEEP_ALIVE + b"id: 1\n\n\nretry: 5\n\n" + BODY, id="other fields"),
        pytest.param(b"HTTP/1.1 200 OK\r\nServer: x\r\n\r\n" + BODY, id="curl -i"),
        pytest.param(BODY + b"data: junk\n\n", id="junk after the end"),
    ],
)
async def test_a_capture_reads_the_same_however_it_was_saved(read_every_way, saved):
    events, error = await read_every_way(saved)
    assert (events, error) == (list(iter_events([BODY])), None)
    assert text_of(events) == TEXT


OVERLOAD = {"error": {"code": "1305", "message": "Busy"}}
MODERATED = {"code": 1301, "message": "Unsafe"}


@pytest.mark.parametrize(
    ("body", "kind", "says"),
    [
        (json.dumps(OVERLOAD, indent=2).encode(), RateLimitError, "Busy"),
        (BOM + b"\n  " + json.dumps(OVERLOAD).encode(), RateLimitError, "1305"),
        (b'{"code":1113,"msg":"No balance","success":false}', QuotaError, "No balance"),
        (b'{"error":"No such path"}', ProviderError, "No such path"),
        (b'{"detail":"Needs \\"choices\\""}', ProviderError, "Needs"),
        (b'{"choices":null,"base_resp":{"status_msg":"Bad key"}}', ProviderError, "Bad key"),
        (b'{"choices":[],"message":"Upstream down"}', ProviderError, "Upstream down"),
        (b"{}", ProviderError, "no detail"),
        (b"<!doctype html>\n\n<title>Sign in\x1b[2J</title>", ProviderError, r"Sign in\x1b"),
        (b"upstream timed out", ProviderError, "upstream timed out"),
        (BODY.decode().encode("utf-16"), ProviderError, "UTF-16"),
        (BODY.decode().encode("utf-16-le"), ProviderError, "UTF-16"),
        (say("Hi") + sse(OVERLOAD), RateLimitError, "Busy"),
        (b"event: error\n" + sse(OVERLOAD), RateLimitError, "Busy"),
        (b"event: error\n" + sse(MODERATED), ContentFilteredError, "Unsafe"),
        (say("Hi") + b"event: error\ndata: Oops\n\n" + DONE, ProviderError, "Oops"),
        (say("Hi") + b"event: error\n\n" + DONE, ProviderError, "no detail"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_body_that_is_an_error_names_it(read_every_way, body, kind, says):
    _, error = await read_every_way(body)
    assert (type(error), error.turn.outcome) == (kind, "provider_error")
    assert says in str(error)
    assert str(error).isprintable()


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"", "without an ending"),
        (BOM + b"\n", "without an ending"),
        (KEEP_ALIVE, "without an ending"),
        (b'{"choices":[{"delta":{"content":"message"}}]}', "without an ending"),
        (b'{"choices":[{"message":{"content":"Hi', "not JSON"),
        (BODY.replace(b"\n\n", b"\n"), "blank line"),
        (BODY.replace("é".encode(), b"\xe9"), "not UTF-8"),
        (say("1") + b"\r100  412 --:--:--" + say("25") + BODY, "begins with '100 412"),
        ((say("1") + b" " + BODY).replace(b"\n", b"\r"), "begins with"),
        (say("1") + b": keep-alive" + BODY, "begins with ': keep-alive'"),
        (say("1") + BOM + BODY, "begins with"),
    ],
)
async def test_an_incomplete_or_unreadable_body_is_an_interruption(read_every_way, body, says):
    _, error = await read_every_way(body)
    assert type(error) is StreamInterruptedError
    assert says in str(error)


async def test_a_whole_completion_becomes_events(read_every_way):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": '{"x":1}'}}
    message = {"reasoning_content": "Hm", "content": TEXT, "tool_calls": [call, call | {"id": "b"}]}
    whole = {"choices": [{"message": message, "finish_reason": "tool_calls"}]}
    events, error = await read_every_way(json.dumps(whole, ensure_ascii=False).encode())
    turn = events[-1].turn
    assert (error, turn.reasoning, text_of(events)) == (None, "Hm", TEXT)
    assert [(c.id, c.arguments) for c in turn.tool_calls] == [("a", {"x": 1}), ("b", {"x": 1})]
    assert "notice" not in [event.type for event in events]


def then_raise(data, error):
    yield data
    raise error


@pytest.mark.parametrize(
    "fault",
    [
        ConnectionResetError(),
        httpx.ReadError("reset"),
        aiohttp.ClientPayloadError("cut"),
        http.client.IncompleteRead(b""),
    ],
    ids=lambda fault: type(fault).__name__,
)
async def test_a_source_that_breaks_fails_the_turn_unless_it_had_finished(read, fault):
    _, error = await read(then_raise(say("Hi"), fault))
    assert (type(error), error.turn.content) == (ConnectionFailedError, "Hi")
    events, error = await read(then_raise(say("Hi") + finish(), fault))
    assert (error, events[-1].turn.outcome) == (None, "answer")


async def test_a_bug_in_the_source_is_not_taken_for_a_wire_fault(read):
    with pytest.raises(KeyError):
        await read(then_raise(say("Hi"), KeyError()))


async def test_nothing_is_read_after_done(read):
    assert (await read(then_raise(BODY, AssertionError())))[1] is None


@pytest.mark.parametrize(
    ("start", "again"),
    [(b"data: ", b"x"), (b"", b"data: x\n"), (b'{"a":"', b"x"), (b"", b" "), (b"", KEEP_ALIVE)],
    ids=["line", "event", "JSON", "blanks", "comments"],
)
async def test_endless_input_is_refused(read, start, again):
    reads = itertools.chain([start], itertools.repeat(again * 10_000))
    _, error = await read(reads, limits=Limits(max_event_bytes=1000))
    assert (type(error), error.turn.outcome) == (LimitError, "client_limit")
    assert "max_event_bytes" in str(error)


async def test_the_response_limit_falls_on_the_same_byte_under_any_chunking(read_every_way):
    limits = Limits(max_response_bytes=len(say("a")) * 2)
    events, error = await read_every_way(say("a") * 3 + finish(), limits=limits)
    assert (type(error), text_of(events)) == (LimitError, "aa")


@pytest.mark.parametrize("in_a_loop", [False, True])
def test_an_abandoned_iterator_is_collected_quietly(in_a_loop, caplog):
    def abandon():
        cycle = [events := iter_events([say("a"), say("b")])]
        cycle.append(cycle)
        next(events)

    async def abandon_in_a_loop():
        abandon()

    asyncio.run(abandon_in_a_loop()) if in_a_loop else abandon()
    gc.collect()
    assert not caplog.records


def test_a_whole_body_needs_no_list_around_it():
    assert text_of(iter_events(BODY)) == TEXT


def test_wherever_curls_meter_lands_no_text_is_lost_unnoticed():
    body = say("1") + say("25") + say("0") + finish() + DONE
    for at in range(len(say("1")), len(body)):
        with suppress(StreamInterruptedError):
            assert text_of(iter_events(body[:at] + b"\r100 412 --:--:--" + body[at:])) == "1250"
