"""`prepare`, `replace`, fallbacks, `send`, and what a run is charged."""

import asyncio
from dataclasses import replace

import pytest

from glmstream import (
    Approve,
    AuthenticationError,
    ConfigurationError,
    ContentDelta,
    ContentFilteredError,
    MessageAdded,
    RateLimitError,
    Route,
    RunError,
    TurnFinished,
    TurnRetrying,
    TurnStarted,
    Usage,
)
from glmstream.testing import FakeGLM, HTTPError, Reply
from tests.agent.support import assert_valid, calls, of, scripted, statuses, watch
from tests.agent.test_loop import offered

BUSY = HTTPError(429, "1305")


def reads_for_guests(step):
    if step.deps == "guest":
        return replace(step, tools=[each for each in step.tools if each.read_only])
    return None


async def test_a_change_holds_for_one_request_and_never_reaches_the_history(shop):
    async def prepare(step):
        if step.number == 1:
            step.messages[0]["content"] = "Redacted"
            step.options["temperature"] = 0
            return replace(step, model="small", instructions="Other")
        return None

    agent = shop.agent(calls("read:a"), prepare=prepare, instructions=lambda deps: f"For {deps}")
    result = await agent.run("Go", deps="ann")
    said = [
        (r["model"], r.get("temperature"), *(m["content"] for m in r["messages"][:2]))
        for r in shop.model.requests
    ]
    assert said == [("small", 0, "Other", "Redacted"), ("glm-5.3", None, "For ann", "Go")]
    assert result.messages[0]["content"] == "Go"


async def test_a_tool_that_was_not_offered_does_not_run(shop):
    agent = shop.agent(calls("locate:a", "write:b"), prepare=reads_for_guests)
    result = await agent.run("Go", deps="guest")
    assert (offered(shop.model.requests[0]), statuses(result.messages)) == (
        ["read", "peek", "locate"],
        "unknown_tool",
    )


async def test_a_paused_call_needs_its_tool_to_be_on_offer_still(shop):
    agent = shop.agent(calls("refund:a"), prepare=reads_for_guests)
    result = await agent.run((await agent.run("Go")).messages, {"c0": Approve()}, "guest")
    assert (shop.ran, statuses(result.messages)) == ([], "unknown_tool")


async def test_a_tool_that_prepare_adds_on_one_step_runs_after_a_pause(shop):
    def prepare(step):
        return replace(step, tools=shop.tools) if step.number == 2 else None

    agent = shop.agent(calls("read:a"), calls("refund:b", first=1), prepare=prepare)
    agent = agent.replace(tools=shop.tools[:1])
    await agent.run((await agent.run("Go")).transcript, {"c1": Approve()})
    assert shop.ran == ["read:a", "refund:b"]


@pytest.mark.parametrize(
    "wrong", [lambda _: 1 / 0, lambda _: "step", lambda s: replace(s, options={"temprature": 1})]
)
async def test_a_prepare_that_fails_leaves_the_history_whole(shop, wrong):
    agent = shop.agent(
        calls("write:a"), prepare=lambda step: wrong(step) if step.number > 1 else None
    )
    with pytest.raises(RunError) as raised:
        await agent.run("Go")
    result = raised.value.result
    assert (result.outcome, statuses(result.messages)) == ("internal_error", "ok")
    assert raised.value.__cause__


async def test_replace_and_assignment_leave_other_runs_alone(shop):
    agent = shop.agent(calls("read:a"), instructions="First", temperature=1)
    other = agent.replace(model="other", top_p=0.5)
    async with agent.stream("Go") as run:
        agent.instructions = "Second"
        await run.wait()
    await other.run("Go")
    said = [(r["model"], r.get("top_p"), r["messages"][0]["content"]) for r in shop.model.requests]
    assert said == [("glm-5.3", None, "First")] * 2 + [("other", 0.5, "First")]
    assert shop.model.requests[-1]["temperature"] == 1
    with pytest.raises(TypeError, match="temperature"):
        agent.replace(temprature=0)


@pytest.mark.parametrize(
    "wrong",
    [{"prepare": 1}, {"window": 9}, {"fallbacks": ["x"]}, {"instructions": 1}, {"output": int}],
)
def test_wrong_keywords_are_refused_at_once(shop, wrong):
    with pytest.raises((TypeError, ConfigurationError), match=f"(?i){next(iter(wrong))[:6]}"):
        shop.agent(**wrong)


@pytest.mark.parametrize(
    ("trouble", "tries"),
    [(BUSY, 3), (HTTPError(429, "1113"), 1), (calls("write:x", fault="cut"), 3), (Reply(), 3)],
)
async def test_a_fallback_takes_over_and_the_run_stays_there(shop, trouble, tries):
    spare = FakeGLM(calls("write:a"), "Done.")
    route = Route("z-ai/glm", spare.async_client(provider="openrouter"), temperature=0)
    options = {"thinking": False}
    agent = shop.agent(
        *[trouble] * 9,
        fallbacks=[route],
        prepare=lambda s: replace(s, model="m", options=s.options | {"extra_body": {"own": 1}}),
        **options,
    )
    events, result = await watch(agent.stream("Go"))
    assert (result.text, shop.ran, len(shop.model.requests)) == ("Done.", ["write:a"], tries)
    assert [event.model for event in of(TurnStarted, events)][-3:] == ["m", "z-ai/glm", "z-ai/glm"]
    assert len(of(TurnRetrying, events)) == len(of(TurnStarted, events)) - 2
    fields = spare.requests[0]
    assert (fields["reasoning"], fields["temperature"]) == ({"enabled": False}, 0)
    assert not {"own", "thinking", "tool_stream"} & fields.keys()


@pytest.mark.parametrize(
    ("trouble", "error"),
    [
        (Reply("Rude", finish="sensitive"), ContentFilteredError),
        (HTTPError(401), AuthenticationError),
    ],
)
async def test_no_fallback_hides_moderation_or_a_wrong_key(shop, trouble, error):
    with pytest.raises(error):
        await shop.agent(trouble, fallbacks=[Route("other")]).run("Go")


async def test_the_last_fallbacks_error_is_the_runs(shop):
    with pytest.raises(RateLimitError):
        await shop.agent(*[BUSY] * 9, fallbacks=[Route("b"), Route("c")]).run("Go")
    assert [each["model"] for each in shop.model.requests] == ["glm-5.3"] * 3 + [*"bbbccc"]


def test_a_fallback_that_could_not_be_asked_is_refused_before_the_run(shop):
    with pytest.raises(ConfigurationError, match="seed"):
        shop.agent(fallbacks=[Route("other", seed=1)]).stream("Go")


@pytest.mark.parametrize(
    ("first", "roles"),
    [
        (calls("read:a"), "user assistant tool user assistant"),
        (Reply("Bye."), "user assistant user assistant"),
        (calls("refund:a"), "user assistant tool user assistant"),
    ],
)
async def test_a_sent_message_is_heard_even_by_a_run_about_to_end(shop, first, roles):
    async with shop.agent(replace(first, pause_before_finish=0.02)).stream("Go") as run:
        await anext(aiter(run))
        assert await asyncio.to_thread(run.send, "Also this")
        events = [event async for event in run]
    assert " ".join(each["role"] for each in run.result.messages) == roles
    assert shop.model.requests[-1]["messages"][-1] == {"role": "user", "content": "Also this"}
    assert ([e.text for e in of(MessageAdded, events)], run.result.text) == (["Also this"], "Done.")
    assert run.send("Too late") is False


async def test_a_sent_message_outlasts_a_cancel(shop):
    async with shop.agent(calls("write:hang")).stream("Go") as run:
        await shop.hanging.wait()
        run.send("Also this")
        with pytest.raises(ConfigurationError):
            run.send(" ")
    assert run.result.messages[-1]["content"] == "Also this"
    assert_valid(run.result.messages)


def test_send_works_in_blocking_code():
    with scripted([], Reply("Bye.", pause_before_finish=0.2)).stream_sync("Go") as run:
        next(event for event in run if isinstance(event, ContentDelta))
        run.send("Wait")
        assert run.wait().text == "Done."


async def test_stop_is_not_free(shop):
    async with shop.agent(Reply(["word " * 80], fault="stall")).stream("Go " * 400) as run:
        await anext(event async for event in run if isinstance(event, ContentDelta))
    [finished] = [event async for event in run.subscribe() if isinstance(event, TurnFinished)]
    usage = run.result.usage
    assert (usage, usage.estimated) == (finished.turn.usage, True)
    assert usage.prompt_tokens > 300
    assert 90 < usage.completion_tokens < 110


async def test_only_what_streamed_without_usage_is_estimated(shop):
    result = await shop.agent(BUSY, Reply("Done.", usage=Usage(9, 1, 10))).run("Go")
    assert result.usage == Usage(9, 1, 10)
    assert (await shop.agent(Reply("Half", fault="cut")).run("Go")).usage.estimated
