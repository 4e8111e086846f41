"""An agent as another's tool."""

import asyncio

import pytest

from glmstream import (
    Approve,
    ConfigurationError,
    LocalExecutor,
    RunError,
    SubagentEvent,
    ToolContext,
    Transcript,
    Usage,
    tool,
)
from glmstream.testing import HTTPError, Reply
from tests.agent.support import calls, contents, of, scripted, statuses, watch

TEN = Usage(9, 1, 10)
DELEGATE = calls(("helper", {"task": "Do it"}), usage=TEN)


def parent_of(shop, *script, then=(), **options):
    child = shop.agent(*script).replace(tools=shop.tools[:3])
    return scripted([child.as_tool("helper", "Helps.")], DELEGATE, *then, **options)


async def test_its_events_tokens_and_answer_reach_the_parent(shop):
    script = calls("write:a", usage=TEN), Reply("Did it.", usage=TEN)
    events, result = await watch(
        parent_of(shop, *script, then=[Reply("So.", usage=TEN)]).stream("Go")
    )
    inner = of(SubagentEvent, events)
    assert {event.id for event in inner} == {"c0"}
    assert (inner[0].event.type, inner[-1].event.type) == ("turn_started", "run_finished")
    assert (contents(result.messages), result.usage.total_tokens) == (["Did it."], 40)


async def test_it_spends_the_parents_ceiling(shop):
    script = [calls(f"read:{n}", first=n, usage=TEN) for n in range(9)]
    with pytest.raises(RunError, match="max_total_tokens"):
        await parent_of(shop, *script, max_total_tokens=30).run("Go")
    assert len(shop.model.requests) == 2


async def test_a_cancel_reaches_it(shop):
    async with parent_of(shop, calls("write:hang", "write:b", usage=TEN)).stream("Go") as run:
        await shop.hanging.wait()
    assert (shop.released.is_set(), shop.ran) == (True, ["write:hang"])
    assert (statuses(run.result.messages), run.result.usage.total_tokens) == ("outcome_unknown", 20)


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ([HTTPError(401, message="secret")], "tool_error"),
        ([Reply("Half", finish="length")], "tool_error"),
        ([calls("write:a"), HTTPError(401, message="secret")], "outcome_unknown"),
    ],
)
async def test_its_failure_is_the_calls(shop, script, status):
    result = await parent_of(shop, *script).run("Go")
    assert statuses(result.messages) == status
    assert "secret" not in contents(result.messages)[0]


@pytest.mark.parametrize("item", ["a", "lost"])
async def test_a_reworded_task_does_not_repeat_its_write(shop, item):
    again = calls(("helper", {"task": "Please do it"}), first=1)
    await parent_of(shop, *[calls(f"write:{item}"), "So."] * 2, then=[again]).run("Go")
    assert shop.ran == [f"write:{item}"]


def test_it_is_a_read_if_all_its_tools_are_and_may_not_pause(shop):
    read, write, _, refund, _, click, _ = shop.tools
    agent = shop.agent()
    assert agent.replace(tools=[read]).as_tool("a", "A.").read_only
    assert not agent.replace(tools=[read, write]).as_tool("a", "A.").read_only
    for pausing in (refund, click):
        with pytest.raises(ConfigurationError, match="could pause"):
            agent.replace(tools=[pausing]).as_tool("a", "A.")


async def test_the_parent_does_not_repeat_its_write_after_a_pause(shop):
    then = calls("peek:secret", first=1), calls("write:a", first=2)
    agent = parent_of(shop, calls("write:a"), then=then)
    agent = agent.replace(tools=[*agent.tools.values(), *shop.tools])
    stored = Transcript.from_json((await agent.run("Go")).transcript.to_json())
    result = await agent.run(stored, {"c1": Approve()})
    assert (shop.ran, statuses(result.messages)) == (["write:a", "peek:secret"], "ok ok not_run")


async def test_its_own_tool_of_the_same_name_is_another_write_with_another_key():
    keys = []

    def deploy():
        def handler(item: str, context: ToolContext):
            keys.append(context.idempotency_key)

        return tool(handler, name="deploy")

    child = scripted([deploy()], calls("deploy:1")).as_tool("helper", "Helps.")
    await scripted([deploy(), child], DELEGATE, calls("deploy:1", first=1)).run("Go")
    assert len(set(keys)) == 2


async def test_a_gentle_stop_ends_it_after_the_write_that_it_is_in():
    ran = []

    async def write(item: str):
        run.stop()
        await asyncio.sleep(0)
        ran.append(item)

    executor = LocalExecutor(max_concurrency=1)  # The parent's call must not hold the only slot.
    child = scripted([write], calls("write:a", "write:b"), executor=executor)
    run = scripted([child.as_tool("helper", "Helps.")], DELEGATE, executor=executor).stream("Go")
    assert ((await watch(run))[1].outcome, ran) == ("cancelled", ["a"])
