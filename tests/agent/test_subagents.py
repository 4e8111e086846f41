"""An agent as another's tool."""

import pytest

from glmstream import ConfigurationError, RunError, SubagentEvent, Usage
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


async def test_a_reworded_task_does_not_repeat_its_write(shop):
    again = calls(("helper", {"task": "Please do it"}), first=1)
    await parent_of(shop, calls("write:lost"), "So.", calls("write:lost"), then=[again]).run("Go")
    assert shop.ran == ["write:lost"]


def test_it_is_a_read_if_all_its_tools_are_and_may_not_pause(shop):
    read, write, _, refund, _, click, _ = shop.tools
    agent = shop.agent()
    assert agent.replace(tools=[read]).as_tool("a", "A.").read_only
    assert not agent.replace(tools=[read, write]).as_tool("a", "A.").read_only
    for pausing in (refund, click):
        with pytest.raises(ConfigurationError, match="could pause"):
            agent.replace(tools=[pausing]).as_tool("a", "A.")
