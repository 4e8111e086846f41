"""Requests, history, retries, ceilings and `tool_choice`."""

import copy
import json

import pytest

from glmstream import (
    Agent,
    AuthenticationError,
    ConfigurationError,
    ContentFilteredError,
    ContextFullError,
    RateLimitError,
    RunError,
    RunFinished,
    StreamInterruptedError,
    TurnFinished,
    TurnRetrying,
    TurnStarted,
    Usage,
    tool,
)
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from tests.agent.support import assert_valid, calls, of, statuses, watch

MARKUP = "<tool_call>write<arg_key>item</arg_key><arg_value>a</arg_value></tool_call>"
ONLY_READ = {"type": "function", "function": {"name": "read"}}
QUESTION = {"role": "user", "content": "Go"}


def offered(request):
    return [entry["function"]["name"] for entry in request.get("tools", [])]


async def test_a_turn_goes_back_unchanged_and_each_request_extends_the_last(shop):
    call = Call("read", '{ "item": "北京" }', id="c0")
    turn = Reply(" Let me look.\n", reasoning="\nHmm ", calls=[call])
    given = [copy.copy(QUESTION)]
    result = await shop.agent(turn, calls("write:b", first=1), instructions="Be brief.").run(given)
    function = {"name": "read", "arguments": '{ "item": "北京" }'}
    assert result.messages[:3] == [
        QUESTION,
        {
            "role": "assistant",
            "content": " Let me look.\n",
            "reasoning_content": "\nHmm ",
            "tool_calls": [{"id": "c0", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c0", "content": "read 北京"},
    ]
    sent = [{"role": "system", "content": "Be brief."}, *result.messages]
    assert [each["messages"] for each in shop.model.requests] == [sent[:2], sent[:4], sent[:6]]
    assert len({json.dumps(each["tools"]) for each in shop.model.requests}) == 1
    assert (result.text, given) == ("Done.", [QUESTION])


@pytest.mark.parametrize(
    ("bad", "reason", "error"),
    [
        (Reply("Half", fault="cut"), "interrupted", StreamInterruptedError),
        (Reply("Half", fault="reset"), "interrupted", StreamInterruptedError),
        (calls("write:a", finish="network_error"), "interrupted", StreamInterruptedError),
        (Reply("Half", fault="error"), "provider_error", RateLimitError),
        (Reply(reasoning="Hmm"), "empty", RunError),
        (Reply(MARKUP), "tool_markup", RunError),
    ],
)
async def test_a_bad_turn_is_retried_a_bounded_number_of_times(shop, bad, reason, error):
    events, result = await watch(shop.agent(bad, bad).stream("Go"))
    marks = of(TurnStarted | TurnFinished | TurnRetrying, events)
    assert list(map(type, marks)) == ([TurnStarted, TurnFinished, TurnRetrying] * 3)[:-1]
    assert (marks[2].reason, marks[-2]) == (reason, TurnStarted(1, 3))
    assert result.messages == [QUESTION, {"role": "assistant", "content": "Done."}]
    with pytest.raises(error) as raised:
        await shop.agent(bad, bad, bad).run("Go")
    assert (raised.value.result.outcome, shop.ran) == (reason, [])


@pytest.mark.parametrize(
    ("bad", "error", "advice", "requests"),
    [
        (calls(("write", '{"item": "a'), finish="length"), RunError, "Raise max_tokens", 1),
        (Reply(reasoning="Hmm", finish="length"), RunError, "Raise max_tokens", 1),
        (Reply("Rude", finish="sensitive"), ContentFilteredError, None, 1),
        (Reply("So", finish="model_context_window_exceeded"), ContextFullError, None, 1),
        (HTTPError(401, "1000"), AuthenticationError, None, 1),
        (HTTPError(429, "1305"), RateLimitError, None, 3),  # The client's retries, not squared.
    ],
)
async def test_a_failure_raises_after_run_finished(shop, bad, error, advice, requests):
    async with shop.agent(*[bad] * 9).stream("Go") as run:
        with pytest.raises(error, match=advice) as raised:
            async for event in run:
                last = event
    assert last == RunFinished(raised.value.result)
    assert (run.result.messages, len(shop.model.requests)) == ([QUESTION], requests)


async def test_text_cut_by_length_is_kept_quietly(shop):
    result = await shop.agent(Reply("Once upon", finish="length")).run("Go")
    assert (result.outcome, result.text) == ("length", "Once upon")
    assert result.messages[-1]["content"] == "Once upon"


@pytest.mark.parametrize("text", [f"It looks like `{MARKUP}`.", MARKUP.replace("write", "other")])
async def test_talk_about_markup_is_an_answer(shop, text):
    assert (await shop.agent(text).run("Go")).text == text


async def test_usage_sums_all_attempts(shop):
    usage = Usage(10, 5, 15, reasoning_tokens=2, cached_tokens=3)
    script = Reply(usage=usage), calls("read:a", usage=usage), Reply("Done.", usage=usage)
    assert (await shop.agent(*script).run("Go")).usage == Usage(30, 15, 45, 6, 9)


@pytest.mark.parametrize(
    ("ceiling", "value", "turn", "results"),
    [
        ("max_steps", 2, ["read:a"], "ok ok"),
        ("max_calls", 3, ["read:a", "write:b"], "ok ok ok budget_exceeded"),
        ("max_total_tokens", 250, ["read:a"], "ok ok ok"),
        ("max_repeats", 2, ["read:a"], "ok ok ok"),
    ],
)
async def test_each_ceiling_has_its_own_outcome(shop, ceiling, value, turn, results):
    script = [calls(*turn, usage=Usage(90, 10, 100))] * 9
    with pytest.raises(RunError) as raised:
        await shop.agent(*script, **{ceiling: value}).run("Go")
    result = raised.value.result
    assert (result.outcome, statuses(result.messages)) == (ceiling, results)
    assert_valid(result.messages)


async def test_the_time_ceiling_stops_a_run_that_would_never_end(shop):
    with pytest.raises(RunError, match="max_seconds") as raised:
        await shop.agent(calls("write:hang"), max_seconds=0.1).run("Go")
    assert raised.value.result.outcome == "max_seconds"
    assert_valid(raised.value.result.messages)


async def test_retries_stop_at_the_token_ceiling(shop):
    agent = shop.agent(Reply(usage=Usage(90, 10, 100)), max_total_tokens=100)
    assert (await watch(agent.stream("Go")))[1].outcome == "max_total_tokens"


async def test_polling_with_changing_results_is_no_repeat():
    ticks = iter(range(9))

    @tool(read_only=True)
    def poll():
        return next(ticks)

    model = FakeGLM(*[calls(("poll", {}))] * 4, "Done.")
    agent = Agent("glm-5.3", [poll], client=model.async_client(), max_repeats=1)
    assert (await agent.run("Go")).outcome == "answer"


async def test_tool_choice_none_sends_no_tools_and_runs_none(shop):
    result = await shop.agent(calls("read:a"), tool_choice="none").run("Go")
    assert [offered(request) for request in shop.model.requests] == [[], []]
    assert (shop.ran, statuses(result.messages)) == ([], "unknown_tool")


@pytest.mark.parametrize(
    ("choice", "ignoring", "count"),
    [("required", "No.", 7), (ONLY_READ, "No.", 1), (ONLY_READ, calls("write:a"), 1)],
)
async def test_a_forced_choice_is_asked_for_twice_and_binds_one_step(shop, choice, ignoring, count):
    result = await shop.agent(ignoring, calls("read:a"), tool_choice=choice).run("Go")
    assert [len(offered(request)) for request in shop.model.requests] == [count, count, 7]
    assert [each["role"] for each in result.messages] == ["user", "assistant", "tool", "assistant"]
    with pytest.raises(RunError) as raised:
        await shop.agent(ignoring, ignoring, calls("read:b"), tool_choice=choice).run("Go")
    assert (raised.value.result.outcome, shop.ran) == ("tool_choice_ignored", ["read:a"])


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"tool_choice": "required"}, ConfigurationError),
        ({"tool_choice": ONLY_READ}, ConfigurationError),
        ({"tool_choice": "read"}, ConfigurationError),
        ({"temprature": 1}, TypeError),
        ({"client": FakeGLM().client()}, TypeError),
    ],
)
def test_a_wrong_setup_is_refused_at_once(options, error):
    with pytest.raises(error):
        Agent("glm-5.3", **options)


def test_a_key_is_needed_to_run_but_not_to_define_an_agent():
    agent = Agent("glm-5.3")
    with pytest.raises(ConfigurationError, match="ZAI_API_KEY"):
        agent.stream("Go")


@pytest.mark.parametrize(
    "messages", [QUESTION, ["Go"], [QUESTION, {"role": "assistant", "tool_calls": [{"id": "a"}]}]]
)
def test_malformed_messages_are_refused_at_once(messages):
    with pytest.raises(ConfigurationError):
        Agent("glm-5.3", client=FakeGLM().async_client()).stream(messages)


def test_messages_that_cannot_be_sent_are_refused_before_the_run(shop):
    with pytest.raises(ConfigurationError, match="cannot be sent as JSON"):
        shop.agent().stream("half a pair: \udcff")


def test_a_misused_argument_gets_directions(shop):
    agent = shop.agent()
    with pytest.raises(TypeError, match="new user message goes at the end"):
        agent.run_sync([{"role": "user", "content": "Hi"}], "And you?")
    with pytest.raises(TypeError, match="Model options go to Agent"):
        agent.run_sync("Hi", temperature=1)
    with pytest.raises(TypeError, match="needs an AsyncClient"):
        agent.client = shop.model.client()
    with pytest.raises(TypeError, match="messages must be a list"):
        agent.client.stream(model="glm", messages="Hi")
