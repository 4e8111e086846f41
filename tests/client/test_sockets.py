"""The default HTTP clients against real connections that break, and what they leave behind."""

import asyncio
import gc
import multiprocessing
import socket
import threading
import warnings
from contextlib import closing

import pytest

from glmstream import (
    AsyncClient,
    Client,
    ConnectionFailedError,
    QuotaError,
    ServerError,
    StreamInterruptedError,
    TurnFinished,
)
from tests.client.raw_server import (
    BEGUN,
    END,
    HEAD,
    WHOLE,
    RawServer,
    chunk,
    close,
    reset,
    silence,
    wait_for,
)
from tests.client.support import (
    ASK,
    DONE,
    AsyncDriver,
    finish,
    let_the_loop_read,
    say,
    text_of,
    until,
)


@pytest.mark.parametrize(
    "steps",
    [
        pytest.param([BEGUN, reset], id="reset"),
        pytest.param([BEGUN, close], id="early close"),
        pytest.param([BEGUN + b"ff\r\ndata", close], id="close inside an HTTP chunk"),
        pytest.param([BEGUN + END], id="well-formed HTTP without an ending"),
        pytest.param([b"HTTP/1.0 200 OK\r\n\r\n" + say("Hi"), close], id="close as the framing"),
        pytest.param(
            [b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n" + say("Hi"), close], id="short body"
        ),
    ],
)
async def test_a_broken_stream_raises_with_what_had_come_and_is_not_retried(driver, raw, steps):
    server, client = raw(steps, WHOLE)
    error = await driver.error(client, seen := [])
    assert isinstance(error, StreamInterruptedError)
    assert (error.retryable, error.turn.outcome, error.turn.content) == (True, "interrupted", "Hi")
    assert seen[-1] == TurnFinished(error.turn)
    assert server.requests == 1


@pytest.mark.parametrize("is_waiting", [True, False])
async def test_broken_http_framing_in_mid_stream_is_a_failed_connection(driver, raw, is_waiting):
    go = threading.Event()
    steps = [BEGUN, wait_for(go), b"not a chunk size\r\n", silence if is_waiting else close]
    server, client = raw(steps, stall_timeout=30)
    async with driver.open(client) as (_, events):
        await anext(events)
        go.set()
        if not is_waiting:
            await until(server.hung_up)
            await let_the_loop_read()
        with pytest.raises(ConnectionFailedError):
            [event async for event in events]


@pytest.mark.parametrize("ending", [reset, close])
@pytest.mark.parametrize(
    ("rest", "outcome"),
    [(b"", "interrupted"), (finish(), "answer"), (finish() + DONE, "answer")],
    ids=["cut", "finished", "done"],
)
async def test_a_slow_consumer_gets_the_bytes_that_came_before_a_break(
    driver, raw, ending, rest, outcome
):
    more = chunk(say(" there") * 300 + rest)  # More than one read takes.
    server, client = raw([BEGUN, wait_for(go := threading.Event()), more, ending])
    async with driver.open(client) as (stream, events):
        seen = [await anext(events)]
        go.set()
        await until(server.hung_up)
        await let_the_loop_read()
        while not isinstance(seen[-1], TurnFinished):
            seen.append(await anext(events))
    assert (stream.turn.outcome, text_of(seen)) == (outcome, "Hi" + " there" * 300)


BEFORE_ANY_EVENT = [
    pytest.param([close], id="close"),
    pytest.param([reset], id="reset"),
    pytest.param([HEAD[:30], close], id="half a head"),
    pytest.param([HEAD, reset], id="reset after the head"),
    pytest.param([b"SSH-2.0-OpenSSH_9.6\r\n\r\n", close], id="not HTTP"),
    pytest.param([b"HTTP/1.1 200 OK\r\nX: " + b"x" * 300_000, close], id="endless header"),
    pytest.param(
        [b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\nnot gzip", close], id="bad gzip"
    ),
]


@pytest.mark.parametrize("steps", BEFORE_ANY_EVENT)
async def test_a_connection_lost_before_any_event_is_retried_then_reported(driver, raw, steps):
    server, client = raw(steps, steps, steps, WHOLE, max_retries=1)
    error = await driver.error(client)
    assert (type(error), error.retryable, server.requests) == (ConnectionFailedError, True, 2)
    assert (await driver.turn(client)).content == "Hi"


@pytest.mark.parametrize("ending", [close, reset])
async def test_a_reused_connection_that_drops_is_replaced_at_no_cost(driver, raw, ending):
    server, client = raw(WHOLE, [ending], WHOLE, max_retries=0, retry_delay=1000)
    assert [(await driver.turn(client)).content for _ in range(2)] == ["Hi", "Hi"]
    assert len(server.connections) == 2


@pytest.mark.parametrize(
    "script", [([close], [close]), ([HEAD, close],)], ids=["so does a new one", "after its head"]
)
async def test_only_a_connection_that_may_have_been_stale_is_free(driver, raw, script):
    server, client = raw(WHOLE, *script, WHOLE, max_retries=0)
    await driver.turn(client)
    assert type(await driver.error(client)) is ConnectionFailedError
    assert server.requests == 1 + len(script)


@pytest.mark.parametrize("driver", [AsyncDriver()], ids=["async"])
async def test_a_request_that_drops_every_connection_is_not_sent_on_all_of_them(driver, raw):
    together = threading.Barrier(8)
    _, client = raw(*[[lambda _: together.wait(30), *WHOLE]] * 8, *[[close]] * 4, max_retries=0)
    await asyncio.gather(*(driver.turn(client) for _ in range(8)))
    assert type(await driver.error(client)) is ConnectionFailedError


@pytest.mark.parametrize("driver", [AsyncDriver()], ids=["async"])
async def test_a_consumer_that_waits_holds_the_server_back_and_loses_nothing(driver, raw):
    sent, piece = threading.Event(), "x" * 2**16
    flood = [chunk(say(piece))] * 200  # More than the kernel's buffers take.
    ending = chunk(finish() + DONE) + END
    server, client = raw([BEGUN, *flood, lambda _: sent.set(), ending], WHOLE)
    async with driver.open(client) as (stream, events):
        await anext(events)
        await asyncio.sleep(0.3)
        assert not sent.is_set()
        [event async for event in events]
    assert stream.turn.content == "Hi" + piece * 200
    assert ((await driver.turn(client)).content, len(server.connections)) == ("Hi", 1)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("child_closes", [False, True])
def test_a_forked_child_leaves_its_parents_connection_alone(driver, child_closes):
    async def in_the_child():
        await driver.turn(client)
        if child_closes:
            await driver.close(client)
        gc.collect()

    with closing(RawServer(WHOLE, WHOLE, WHOLE)) as server, asyncio.Runner() as runner:
        client = driver.client(base_url=server.url, max_retries=0, stall_timeout=20)
        runner.run(driver.turn(client))
        child = multiprocessing.get_context("fork").Process(
            target=lambda: asyncio.run(in_the_child())
        )
        child.start()
        child.join()
        assert (child.exitcode, len(server.connections)) == (0, 2)
        assert runner.run(driver.turn(client)).content == "Hi"
        assert len(server.connections) == 2
        runner.run(driver.close(client))


async def test_a_refused_connection_says_what_to_check(driver):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = driver.client(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}")
        error = await driver.error(client)
        await driver.close(client)
    assert (type(error), error.status) == (ConnectionFailedError, None)
    assert "base URL" in str(error)


async def test_a_status_line_that_is_not_utf8_raises_our_error(driver, raw):
    head = b"HTTP/1.1 502 Passerelle erron\xe9e\r\nContent-Length: 0\r\n\r\n"
    _, client = raw([head], max_retries=0)
    assert isinstance(await driver.error(client), ServerError | ConnectionFailedError)


async def test_a_secret_in_the_url_stays_out_of_errors(driver):
    with closing(RawServer([b"not HTTP\r\n\r\n", close])) as server:
        client = driver.client(base_url=server.url + "?token=hunter2", max_retries=0)
        error = await driver.error(client)
        await driver.close(client)
    assert "hunter2" not in str(error)


@pytest.mark.parametrize("ending", [silence, close, reset])
async def test_an_error_body_that_never_ends_is_still_read(driver, raw, ending):
    head = b"HTTP/1.1 429 Too Many Requests\r\nTransfer-Encoding: chunked\r\n\r\n"
    _, client = raw([head + chunk(b'{"error":{"code":"1113"}}'), ending], finish_grace=0.3)
    assert isinstance(await driver.error(client), QuotaError)


@pytest.mark.parametrize("events_read", [0, 1])
async def test_leaving_the_block_early_closes_the_connection(driver, raw, events_read):
    server, client = raw([BEGUN, silence])
    async with driver.open(client) as (stream, events):
        for _ in range(events_read):
            await anext(events)
    await until(server.hung_up)
    assert (stream.turn.outcome, stream.turn.content) == ("interrupted", "Hi" * events_read)


@pytest.mark.parametrize("driver", [AsyncDriver()], ids=["async"])
@pytest.mark.parametrize("sent", [b"", BEGUN], ids=["before the head", "in the body"])
async def test_cancelling_is_no_stall_and_closes_the_connection(driver, raw, sent):
    asked = threading.Event()
    server, client = raw([sent, lambda _: asked.set(), silence])
    task = asyncio.create_task(driver.turn(client))
    await until(asked)
    await let_the_loop_read()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    await until(server.hung_up)


async def test_turns_and_retries_share_one_connection(driver, raw):
    overload = [b"HTTP/1.1 503 Busy\r\nContent-Length: 4\r\n\r\nbusy"]
    server, client = raw(WHOLE, overload, WHOLE, WHOLE)
    for _ in range(3):
        await driver.turn(client)
    assert (server.requests, len(server.connections)) == (4, 1)


@pytest.fixture
def no_resource_warnings(caplog):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ResourceWarning)
        yield
        gc.collect()
    assert [str(warning.message) for warning in caught] == []
    assert [record.message for record in caplog.get_records("call")] == []


@pytest.mark.usefixtures("no_resource_warnings")
def test_one_async_client_serves_several_event_loops():
    with closing(RawServer(WHOLE, WHOLE, WHOLE)) as server:
        client = AsyncClient(base_url=server.url, max_retries=0)
        for _ in range(3):
            server.hung_up.clear()
            assert asyncio.run(AsyncDriver().turn(client)).content == "Hi"
            assert server.hung_up.wait(30)


@pytest.mark.usefixtures("no_resource_warnings")
async def test_a_client_that_is_never_closed_leaks_nothing(driver):
    with closing(RawServer(WHOLE)) as server:
        await driver.turn(driver.client(base_url=server.url))
        gc.collect()
        await until(server.hung_up)


def test_a_stream_outlives_the_client_that_made_it():
    with closing(RawServer(WHOLE)) as server, Client(base_url=server.url).stream(**ASK) as stream:
        gc.collect()
        assert text_of(stream) == "Hi"
