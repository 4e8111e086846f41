"""Which calls of a turn run, and when."""

import asyncio
import json

import pytest

from glmstream import (
    ToolCallFailed,
    ToolContext,
    ToolProgress,
    ToolResult,
    ToolRunning,
    TurnFinished,
    tool,
)
from tests.agent.support import assert_valid, calls, contents, of, scripted, statuses, watch

CUT = ("write", '{"item": "a')
WRONG = ("write", {"item": []})


@pytest.mark.parametrize(
    ("turn", "ran", "results"),
    [
        (["read:a", "write:b", "read:c"], "read:a write:b read:c", "ok ok ok"),
        (["write:boom", "write:b", "read:c"], "write:boom read:c", "outcome_unknown not_run ok"),
        (["write:lost", "write:b"], "write:lost", "outcome_unknown not_run"),
        (["read:boom", "write:b"], "read:boom write:b", "tool_failed ok"),
        (["read:lost"], "read:lost", "tool_failed"),
        ([WRONG, "write:b"], "", "invalid_arguments not_run"),
        ([CUT, "write:b"], "", "invalid_call not_run"),
        (["wrte:a", "write:b", "read:c"], "read:c", "unknown_tool not_run ok"),
        (["write:a", "write:a", "write:b"], "write:a write:b", "ok not_run ok"),
        (["write:default", ("write", {})], "write:default", "ok not_run"),
        (["append:a", "append:a"], "append:a append:a", "ok ok"),
        (["read:a", "read:a"], "read:a read:a", "ok ok"),
        ([("write", "")], "", "invalid_arguments"),
        ([("read", "")], "read:default", "ok"),
    ],
)
async def test_what_runs_and_what_the_model_is_told(shop, turn, ran, results):
    events, result = await watch(shop.agent(calls(*turn)).stream("Go"))
    assert (" ".join(shop.ran), statuses(result.messages)) == (ran, results)
    told = sorted(of(ToolResult, events), key=lambda event: event.id)
    assert [event.content for event in told] == contents(result.messages)
    assert result.text == "Done."


@pytest.mark.parametrize(
    "ending",
    [{"finish": why} for why in ("network_error", "length", "sensitive", "unheard_of")]
    + [{"fault": fault} for fault in ("cut", "reset", "garbage", "error")],
    ids=str,
)
async def test_no_write_runs_from_a_failed_turn(shop, ending):
    agent = shop.agent(calls("write:a", "read:b", **ending), turn_retries=0)
    events, result = await watch(agent.stream("Go"))
    assert (shop.ran, of(ToolResult, events)) == ([], [])
    assert result.error
    assert result.messages == [{"role": "user", "content": "Go"}]


@pytest.mark.parametrize(
    ("turn", "options", "early"),
    [
        (["read:a", "read:b", "write:c", "read:d"], {}, ["c0", "c1"]),
        (["peek:open", "read:b"], {}, ["c0", "c1"]),
        (["peek:secret", "read:b"], {}, []),
        (["unknown:a", "read:b"], {}, []),
        (["locate:a", "read:b"], {}, ["c1"]),
        (["read:a", "read:b"], {"parallel_tool_calls": False}, ["c0"]),
    ],
)
async def test_only_reads_that_nothing_holds_back_start_early(shop, turn, options, early):
    events, _ = await watch(shop.agent(calls(*turn), **options).stream("Go"))
    during = events[: events.index(of(TurnFinished, events)[0])]
    assert [event.id for event in of(ToolRunning, during)] == early
    assert not of(ToolResult, during)


async def test_an_early_read_is_cancelled_when_its_turn_fails(shop):
    events, result = await watch(shop.agent(calls("read:hang", fault="reset")).stream("Go"))
    assert shop.released.is_set()
    assert (result.text, contents(result.messages), of(ToolResult, events)) == ("Done.", [], [])


async def test_a_withdrawn_read_is_cancelled_and_says_no_more():
    @tool(read_only=True)
    async def read(item: str, context: ToolContext):
        try:
            await asyncio.Event().wait()
        finally:
            context.progress("too late")

    turn = calls(("read", ['{"item":"a"}', " ", '{"item":"b"}']))
    events, result = await watch(scripted([read], turn).stream("Go"))
    about = of(ToolRunning | ToolProgress | ToolCallFailed | ToolResult, events)
    assert list(map(type, about)) == [ToolRunning, ToolCallFailed, ToolResult]
    assert statuses(result.messages) == "invalid_call"


async def test_reads_overlap_and_a_write_runs_alone():
    trace, both = [], asyncio.Barrier(2)

    @tool(read_only=True)
    async def read(item: str):
        trace.append("(")
        await both.wait()
        trace.append(")")

    @tool
    async def write(item: str):
        trace.append("[")
        await asyncio.sleep(0.01)
        trace.append("]")

    turn = calls("read:a", "read:b", "write:c", "write:d", "read:e", "read:f", interleave=True)
    await scripted([read, write], turn).run("Go")
    assert "".join(trace) == "(())[][](())"


async def test_without_parallel_tool_calls_reads_take_turns(shop):
    agent = shop.agent(calls("read:a", "read:b", "read:c"), parallel_tool_calls=False)
    events, _ = await watch(agent.stream("Go"))
    assert list(map(type, of(ToolRunning | ToolResult, events))) == [ToolRunning, ToolResult] * 3


async def test_a_write_of_unknown_outcome_is_not_tried_again_nor_built_on(shop):
    agent = shop.agent(calls("write:lost"), calls("write:lost", "write:receipt", first=1))
    result = await agent.run("Go")
    assert shop.ran == ["write:lost"]
    assert statuses(result.messages) == "outcome_unknown not_run not_run"


async def test_the_same_amount_in_another_spelling_is_a_repeat():
    def pay(amount: float): ...

    turn = calls(("pay", '{"amount": 10}'), ("pay", '{"amount":10.0}'))
    assert statuses((await scripted([pay], turn).run("Go")).messages) == "ok not_run"


async def test_a_failed_call_is_stored_in_a_form_that_servers_take(shop):
    result = await shop.agent(calls(("write<arg_key>", '{"a'), "read:b")).run("Go")
    stored = result.messages[1]["tool_calls"][0]["function"]
    assert stored == {"name": "write_arg_key_", "arguments": "{}"}
    assert json.loads(contents(result.messages)[0])["retryable"] is True
    assert_valid(result.messages)
