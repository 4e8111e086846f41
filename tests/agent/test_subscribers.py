"""`on`, `subscribe` and the log behind them."""

import asyncio

import pytest

from glmstream import (
    ConfigurationError,
    ContentDelta,
    LaggedError,
    ReasoningDelta,
    RunFinished,
    Subscription,
    ToolResult,
    ToolRunning,
)
from glmstream.agent.state.log import EventLog
from tests.agent.support import calls


async def read(events):
    return [event async for event in events]


async def test_every_reader_gets_every_event_whenever_it_starts(shop):
    async with shop.agent(calls("read:a")).stream("Go") as run:
        own, other, result = await asyncio.gather(read(run), read(run.subscribe()), run.wait())
    assert own == other == await read(run.subscribe())
    assert own[-1] == RunFinished(result)
    late = run.subscribe(after=3)
    assert (await anext(late), late.position) == (own[3], 4)


async def test_handlers_get_their_types_in_order_and_finish_before_the_block_ends(shop):
    plain, slow = [], []

    async def slowly(event):
        await asyncio.sleep(0.01)
        slow.append(event.text)

    async with shop.agent(calls("read:a")).stream("Go") as run:
        run.on(ToolRunning | ToolResult, plain.append)
        run.on(ContentDelta, slowly)
        await run.wait()
    assert (list(map(type, plain)), "".join(slow)) == ([ToolRunning, ToolResult], "Done.")


async def test_a_broken_or_stuck_handler_is_logged_and_harms_nobody(shop, caplog, monkeypatch):
    monkeypatch.setattr("glmstream.agent.following.run.HANDLER_PATIENCE", 0.01)
    async with shop.agent().stream("Go") as run:
        run.on(ContentDelta, lambda _: 1 / 0)
        run.on(ContentDelta, lambda _: asyncio.Event().wait())
        assert (await run.wait()).text == "Done."
    assert caplog.text.count("handler raised") == 2
    assert "still busy" in caplog.text


async def test_a_reader_may_give_up_waiting_and_come_back():
    events = Subscription(log := EventLog())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(anext(events), 0.001)
    log.publish([ContentDelta("a")], last=True)
    assert await read(events) == [ContentDelta("a")]


async def test_the_log_is_bounded_except_for_the_runs_own_reader():
    events = [ContentDelta(str(number)) for number in range(100)]
    bounded, kept = EventLog(capacity=10), EventLog(capacity=10)
    kept.keep_from = 0
    for log in bounded, kept:
        log.publish(events, last=True)
    with pytest.raises(LaggedError):
        await anext(Subscription(bounded))
    assert await read(Subscription(bounded, after=90)) == events[90:]
    assert await read(Subscription(kept)) == events


async def test_a_packed_log_gives_the_same_events_and_holds_none_of_its_text_events():
    log, events = EventLog(), [ReasoningDelta("a"), ContentDelta("b"), ToolRunning("1", "t")] * 50
    for _ in range(2):
        log.publish(events)
        log.pack()
    log.publish(events[:3], last=True)
    assert await read(Subscription(log, after=1)) == (events * 2 + events[:3])[1:]
    assert sum(isinstance(each, ContentDelta | ReasoningDelta) for each in log._events) == 2


async def test_a_handler_sleeps_through_other_events_but_never_falls_behind():
    log = EventLog()
    woken = log.changed(ToolRunning)
    log.publish([ContentDelta("a")])
    assert not woken.done()
    log.publish([ToolRunning("1", "t")])
    assert woken.done()
    woken = log.changed(ToolRunning)
    for _ in range(2000):
        log.publish([ContentDelta("a")])
    assert woken.done()


async def test_misuse_of_a_run_is_explained(shop):
    run = shop.agent().stream("Go")
    with pytest.raises(ConfigurationError, match="Enter"):
        await run.wait()
    async with run:
        with pytest.raises(ConfigurationError, match="not ended"):
            _ = run.result
    with pytest.raises(ConfigurationError, match="only once"):
        await run.__aenter__()
