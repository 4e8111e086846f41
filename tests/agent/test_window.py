"""Conversations that outgrow the context."""

import json
import re
from contextlib import suppress
from itertools import count, pairwise

import pytest

from glmstream import (
    Agent,
    ConfigurationError,
    ContentDelta,
    ContextFullError,
    ContextTrimmed,
    GLMStreamError,
    Route,
    ToolReturn,
    Transcript,
    Window,
    tool,
)
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from tests.agent.support import calls, contents, of, statuses, watch

IMAGE = "data:image/png;base64,AAAA"


@tool(read_only=True)
async def read(item: str):
    return f"{item}:" + "x" * 20_000 + ":end"


def agent_on(model, *tools, **options):
    return Agent("glm-5.3", tools, "Be brief.", model.async_client(), **options)


def chatter(turns):
    said = ((f"Question {n}. " + "q" * 180, "a" * 200) for n in range(turns))
    roles = ("user", "assistant")
    return Transcript(
        {"role": r, "content": c} for pair in said for r, c in zip(roles, pair, strict=True)
    )


@pytest.mark.parametrize("window", [Window(), Window(max_tokens=4500)], ids=str)
async def test_300_turns_in_a_window_of_40(window):
    answered = []
    model = FakeGLM(
        respond=lambda r: answered.append(r) or "a" * 200, context_window=4800, fragment_size=200
    )
    agent, transcript = agent_on(model, window=window), Transcript()
    for number in range(300):
        result = await agent.run(transcript.add(f"Question {number}. " + "q" * 180))
        transcript = result.transcript
    sent = [json.dumps(request["messages"])[:-1] for request in model.requests]
    refused = len(model.requests) - len(answered)
    assert (len(answered), result.messages) == (300, chatter(300).messages)
    assert refused == 0 if window.max_tokens else 0 < refused <= len(sent) / 10
    assert sum(after.startswith(before) for before, after in pairwise(sent)) >= 0.85 * len(sent)
    assert all(each["messages"][0]["content"] == "Be brief." for each in model.requests)


@pytest.mark.parametrize("window", [Window(), Window(max_tokens=28_000)], ids=str)
@pytest.mark.parametrize("size", [10, 20_000])
async def test_200_steps_keep_the_task_and_every_write(window, size):
    @tool
    async def edit(text: str, path: str):
        return "y" * size

    def respond(_):
        step = next(numbers)
        call = Call("read", {"item": str(step)})
        call = (
            Call("edit", {"text": "z" * 300, "path": f"file{step}.py"}) if step % 4 == 0 else call
        )
        return Reply(calls=[call]) if step < 200 else "Done."

    numbers, model = count(), FakeGLM(respond=respond, context_window=30_000, fragment_size=500)
    result = await agent_on(model, read, edit, window=window, max_steps=201).run("The task")
    last = json.dumps(model.requests[-1])
    assert (result.text, statuses(result.messages)) == ("Done.", " ".join(["ok"] * 200))
    assert "The task" in last
    assert all(f"file{step}.py" in last for step in range(0, 200, 4))
    assert model.requests[-1]["messages"][-1] == result.messages[-2]


async def test_old_reads_are_cleared_before_any_round_is_dropped():
    model = FakeGLM(
        *[calls(f"read:{n}", first=n) for n in range(4)], "Done.", context_window=18_000
    )
    await agent_on(model, read).run(chatter(1).add("Go"))
    last = model.requests[-1]["messages"]
    assert last[1]["content"].startswith("Question 0")
    assert ["cleared" in each for each in contents(last)] == [True, True, False, False]


async def test_one_batch_that_overflows_alone_is_shortened():
    batch = calls(*(f"read:{n}" for n in range(10)))
    model = FakeGLM(batch, "Done.", context_window=10_000)
    result = await agent_on(model, read).run(chatter(3).add("Go"))
    last = model.requests[-1]["messages"]
    assert last[1]["content"].startswith("Question 0")
    assert [(each[:2], each[-4:]) for each in contents(last)] == [
        (f"{n}:", ":end") for n in range(10)
    ]
    assert all(len(each) > 20_000 for each in contents(result.messages))


async def test_what_cannot_fit_raises_and_costs_no_memory():
    model = FakeGLM("Fine.", context_window=2000)
    with pytest.raises(ContextFullError) as raised:
        await agent_on(model).run(chatter(5).add("x" * 20_000))
    await agent_on(model).run(raised.value.result.transcript.add("Shorter"))
    assert model.requests[-1]["messages"][1:] == chatter(5).add("Shorter").messages


async def test_no_window_no_trim():
    model = FakeGLM("Fine.", context_window=2000)
    with pytest.raises(ContextFullError):
        await agent_on(model, window=None).run(chatter(50).add("Go"))
    assert len(model.requests) == 1


async def test_the_cut_outlasts_json_and_needs_nothing_before_its_reach():
    model = FakeGLM(respond=lambda _: "Fine.", context_window=2000)
    events, result = await watch(agent_on(model).stream(chatter(30).add("Go")))
    assert all(each.tokens_after < each.tokens_before for each in of(ContextTrimmed, events))
    whole = Transcript.from_json(result.transcript.to_json())
    tail = Transcript().extend(whole.between(whole.position(whole.reach)))
    assert tail.size < whole.size - 20
    model.requests.clear()
    for transcript in (whole, tail):
        await agent_on(model).run(transcript.add("And?"))
    first, second = model.requests
    assert first == second


async def test_ids_and_writes_are_judged_on_what_is_no_longer_sent():
    @tool
    async def pay(item: str):
        return "y" * 3000

    filler = [Reply("t" * 4000, calls=[Call("read", {"item": str(n)})]) for n in range(6)]
    model = FakeGLM(calls("pay:a"), *filler, calls("pay:a"), "Done.")
    result = await agent_on(model, pay, read, window=Window(max_tokens=9000)).run("Go")
    assert '"c0"' not in json.dumps(model.requests[-2])
    assert statuses(result.messages).split()[-1] == "not_run"
    assert result.messages[-2]["tool_call_id"] != "c0"


async def test_a_system_message_in_the_history_is_never_dropped():
    model = FakeGLM("Fine.", context_window=2000)
    rules = {"role": "system", "content": "House rules"}
    await Agent("glm-5.3", client=model.async_client()).run([rules, *chatter(30).add("Go")])
    assert model.requests[-1]["messages"][0] == rules


@pytest.mark.parametrize(
    ("summary", "is_used"),
    [
        (Reply("SUMMARY"), True),
        (Reply("SUMMARY", fault="cut"), False),
        (Reply("SUMMARY", finish="length"), False),
        (HTTPError(400, "1214", "SUMMARY"), False),
    ],
)
async def test_a_summary_counts_only_if_whole_and_is_never_shown(summary, is_used):
    model = FakeGLM(summary, "Fine.")
    agent = agent_on(model, read, window=Window(max_tokens=2000, summarize=True))
    events, result = await watch(agent.stream(chatter(20).add("Go")))
    asked, answered = model.requests
    [trimmed] = of(ContextTrimmed, events)
    assert "Question 0" in asked["messages"][0]["content"]
    assert "tools" not in asked
    assert ("SUMMARY" in json.dumps(answered), trimmed.summarized) == (is_used, is_used)
    assert "".join(event.text for event in of(ContentDelta, events)) == "Fine."
    assert "SUMMARY" not in json.dumps(result.messages)
    assert result.usage == trimmed.usage + events[-2].turn.usage


async def test_a_far_smaller_fallback_sums_up_every_round():
    def remember(request):
        numbers = [int(n) for n in re.findall(r"Question (\d+)", json.dumps(request["messages"]))]
        is_summary = "<conversation>" in request["messages"][-1]["content"]
        return f"Question {min(numbers)} to Question {max(numbers)}" if is_summary else "Fine."

    small = FakeGLM(respond=remember, context_window=2000)
    agent = agent_on(
        FakeGLM(HTTPError(429, "1113", "No balance.")),
        window=Window(summarize=True),
        fallbacks=[Route("small", small.async_client())],
    )
    events, result = await watch(agent.stream(chatter(200).add("Go")))
    assert result.text == "Fine."
    assert all(each.summarized for each in of(ContextTrimmed, events))
    assert "Question 0 to" in json.dumps(small.requests[-1])


@pytest.mark.parametrize("tokens", [0, -1, "9", True])
def test_a_wrong_window_is_refused(tokens):
    with pytest.raises(ConfigurationError):
        Window(max_tokens=tokens)


@tool(read_only=True)
async def screenshot(item: str):
    return ToolReturn("Taken.", images=[IMAGE], ui={"zoom": 2})


async def test_a_tools_image_goes_as_an_image_and_is_not_the_user_speaking(shop):
    shop.tools.append(screenshot)
    agent = shop.agent(
        calls("write:a", "screenshot:b"), calls("refund:c", first=2), calls("write:a")
    )
    paused = await agent.run("Go")
    *_, result, images = shop.model.requests[-1]["messages"]
    assert (result["content"], images["content"][1]["image_url"]) == ("Taken.", {"url": IMAGE})
    assert "zoom" not in json.dumps(shop.model.requests)
    assert Transcript(paused.messages).messages == paused.messages
    await agent.run(Transcript(paused.messages).closed("no"))
    assert shop.ran == ["write:a"]


async def test_a_model_that_refuses_images_is_asked_without_and_only_once_with():
    model = FakeGLM(calls("screenshot:a"), "Done.", "Again.", images=False)
    result = await agent_on(model, screenshot).run("Go")
    await agent_on(model, screenshot).run(result.transcript.add("And?"))
    assert [IMAGE in json.dumps(request) for request in model.requests] == [
        False,
        True,
        False,
        False,
    ]
    assert IMAGE in json.dumps(result.messages)


@pytest.mark.parametrize("where", ["message", "result"])
async def test_what_the_provider_refuses_does_not_block_the_conversation(shop, where):
    agent = shop.agent(*[calls(("read", {"item": "x"}))] * (where == "result"))
    shop.model._respond = lambda r: HTTPError(400, "1301") if "read x" in json.dumps(r) else "Done."
    with suppress(GLMStreamError):
        async with agent.stream("read x" if where == "message" else "Go") as run:
            await run.wait()
    assert run.result.outcome == "filtered"
    result = await agent.run(run.result.transcript.add("Hello"))
    assert (result.text, "read x" in json.dumps(result.messages)) == ("Done.", True)


async def test_a_refused_message_that_is_then_accepted_stays(shop):
    agent = shop.agent(HTTPError(400, "1214"))
    _, failed = await watch(agent.stream("First"))
    await agent.run((await agent.run(failed.transcript)).transcript.add("Second"))
    assert shop.model.requests[-1]["messages"][0]["content"] == "First"


async def test_a_mistake_in_the_options_is_not_blamed_on_the_message(shop):
    agent = shop.agent(HTTPError(400, "1210", "max_tokens is out of range"))
    _, failed = await watch(agent.stream("First"))
    await agent.run(failed.transcript.add("Try again"))
    assert shop.model.requests[-1]["messages"][0]["content"] == "First"


async def test_one_refused_image_does_not_cost_later_ones():
    script = calls("screenshot:a"), HTTPError(400, "1210"), calls("screenshot:b", first=1), "Done."
    await agent_on(model := FakeGLM(*script), screenshot).run("Go")
    assert json.dumps(model.requests[-1]).count(IMAGE) == 1


async def test_a_batch_of_images_that_overflows_alone_is_thinned():
    model = FakeGLM(calls(*(f"screenshot:{n}" for n in range(12))), "Done.", context_window=8000)
    assert (await agent_on(model, screenshot).run("Go")).text == "Done."
    assert "Ask for fewer" in json.dumps(model.requests[-1])


async def test_going_on_after_a_ceiling_keeps_the_task_and_its_writes(shop):
    filler = [Reply("t" * 4000, calls=[Call("read", {"item": str(n)})]) for n in range(12)]
    agent = shop.agent(calls("write:first"), *filler, window=Window(max_tokens=6000), max_steps=4)
    _, stopped = await watch(agent.stream("The task"))
    await agent.replace(max_steps=20).run(stopped.transcript.add("Go on"))
    last = json.dumps(shop.model.requests[-1])
    assert all(text in last for text in ("The task", "write(item=first)", "Go on"))


async def test_more_writes_than_the_window_can_list_do_not_end_the_run(shop):
    script = [calls(f"write:{n}" + "w" * 99, first=n) for n in range(120)]
    agent = shop.agent(*script, window=Window(max_tokens=3000), max_steps=121)
    assert (await agent.run("Go")).text == "Done."
    assert len(json.dumps(shop.model.requests[-1]["messages"])) < 4 * 3000
