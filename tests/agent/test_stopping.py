"""Cancels, checkpoints and every other way out of a run."""

import asyncio
from contextlib import suppress

import httpx
import pytest

from glmstream import (
    Agent,
    AsyncClient,
    ContentDelta,
    Failure,
    RunError,
    StreamInterruptedError,
    ToolCallFailed,
    ToolCallReady,
    ToolResult,
)
from glmstream.testing import FakeGLM, Reply
from tests.agent.support import assert_valid, calls, of, scripted, statuses, watch


@pytest.mark.parametrize(
    ("turn", "results"),
    [
        ("write:a write:hang write:c", "ok outcome_unknown not_run"),
        ("read:a write:b read:hang write:d", "ok ok cancelled not_run"),
    ],
)
async def test_a_cancel_keeps_what_has_finished(shop, turn, results):
    async with shop.agent(calls(*turn.split())).stream("Go") as run:
        await shop.hanging.wait()
        run.cancel()
        events = [event async for event in run]
    assert (run.result.outcome, statuses(run.result.messages)) == ("cancelled", results)
    assert len(of(ToolResult, events)) == len(turn.split())


async def test_leaving_the_block_closes_the_stream_and_keeps_the_text(shop):
    async with shop.agent(Reply(["Once"], fault="stall")).stream("Go") as run:
        async for event in run:
            if isinstance(event, ContentDelta):
                break
    assert (run.result.outcome, run.result.text) == ("cancelled", "Once")
    assert run.result.messages[-1] == {"role": "assistant", "content": "Once"}


async def test_a_cancel_in_mid_turn_runs_no_write(shop):
    async with shop.agent(calls("write:a", fault="stall")).stream("Go") as run:
        run.on(ToolCallReady, lambda _: run.cancel())
        result = await run.wait()
    assert (result.outcome, shop.ran, len(result.messages)) == ("cancelled", [], 1)


async def test_a_cancel_before_the_response_has_closed_withdraws_its_calls(shop):
    shop.model, ended = FakeGLM(calls("write:a")), asyncio.Event()

    async def never_closing(request):
        async def body():
            yield shop.model.handle_request(request).read()
            ended.set()
            await asyncio.Event().wait()

        return httpx.Response(200, content=body(), headers={"content-type": "text/event-stream"})

    http = httpx.AsyncClient(transport=httpx.MockTransport(never_closing))
    client = AsyncClient("key", "http://127.0.0.1", http_client=http)
    async with Agent("glm-5.3", shop.tools, client=client).stream("Go") as run:
        await ended.wait()
    withdrawn = [event.id async for event in run if isinstance(event, ToolCallFailed)]
    assert (shop.ran, withdrawn, len(run.result.messages)) == ([], ["c0"], 1)


async def test_cancelling_the_callers_task_ends_the_tools_first(shop):
    task = asyncio.create_task(shop.agent(calls("write:hang")).run("Go"))
    await shop.hanging.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert shop.released.is_set()


async def test_an_exception_in_the_block_passes_through(shop):
    with pytest.raises(KeyError):
        async with shop.agent(calls("write:hang")).stream("Go") as run:
            await shop.hanging.wait()
            raise KeyError
    assert statuses(run.result.messages) == "outcome_unknown"


@pytest.mark.parametrize("swallowing", [False, True])
@pytest.mark.parametrize("hook", ["authorize", "checkpoint"])
async def test_no_write_starts_after_a_stop_from_within(shop, hook, swallowing):
    async def stop(*_):
        run.cancel()
        if swallowing:
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(0)
        return True

    agent = shop.agent(calls("write:a"), authorize=stop if hook == "authorize" else None)
    run = agent.stream("Go", checkpoint=stop if hook == "checkpoint" else None)
    _, result = await watch(run)
    assert (result.outcome, shop.ran, statuses(result.messages)) == ("cancelled", [], "not_run")


async def test_a_write_is_on_record_before_it_starts(shop):
    saved = []

    async def checkpoint(messages):
        assert_valid(messages)
        saved.append((len(shop.ran), statuses(messages)))

    await shop.agent(calls("write:a", "write:b")).run("Go", checkpoint=checkpoint)
    assert saved == [
        (0, "outcome_unknown not_run"),
        (1, "ok not_run"),
        (1, "ok outcome_unknown"),
        *[(2, "ok ok")] * 3,  # After the write, the step and the run.
    ]


async def test_a_write_that_cannot_be_recorded_does_not_start(shop):
    async def checkpoint(_):
        raise OSError("disk full")

    with pytest.raises(RunError) as raised:
        await shop.agent(calls("write:a")).run("Go", checkpoint=checkpoint)
    result = raised.value.result
    assert (result.outcome, statuses(result.messages)) == ("internal_error", "not_run")
    assert (shop.ran, type(raised.value.__cause__)) == ([], OSError)


async def test_a_gentle_stop_lets_a_started_write_finish_and_no_other_begin():
    began, go_on, ran = asyncio.Event(), asyncio.Event(), []

    async def write(item: str):
        began.set()
        await go_on.wait()
        ran.append(item)

    failure = Failure("interrupted", "The server is shutting down.")
    async with scripted([write], calls("write:a", "write:b")).stream("Go") as run:
        await began.wait()
        run.stop(failure)
        go_on.set()
        with pytest.raises(StreamInterruptedError, match="shutting down"):
            await run.wait()
    assert (ran, statuses(run.result.messages)) == (["a"], "ok not_run")


async def test_a_cancel_does_not_keep_text_that_moderation_stopped():
    ended = asyncio.Event()

    async def body():
        yield b'data: {"choices":[{"delta":{"content":"Rude"},"finish_reason":"sensitive"}]}\n\n'
        ended.set()
        await asyncio.Event().wait()

    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=body()))
    client = AsyncClient("key", "http://127.0.0.1", None, httpx.AsyncClient(transport=transport))
    async with Agent("glm-5.3", client=client).stream("Go") as run:
        await ended.wait()
    assert (run.result.outcome, run.result.text) == ("cancelled", "")
    assert "Rude" not in run.result.transcript.to_json()


@pytest.mark.parametrize("script", [[], [calls("write:a")]])
async def test_a_checkpoint_that_hangs_cannot_outlast_a_stop(shop, script, monkeypatch):
    async def checkpoint(_):
        asyncio.get_running_loop().call_soon(run.cancel)
        await asyncio.Event().wait()

    monkeypatch.setattr("glmstream.agent.driver.LAST_SAVE_SECONDS", 0.01)
    run = shop.agent(*script).stream("Go", checkpoint=checkpoint)
    assert ((await watch(run))[1].outcome != "answer", shop.ran) == (True, [])
