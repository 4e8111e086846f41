"""What is sent to each provider."""

import httpx
import pytest

from glmstream import PROVIDERS, ConfigurationError, InvalidRequestError, tool
from tests.client.support import ASK, HELLO, Mock

BASE = ASK | {"stream": True}
TOOL_STREAM = {"tool_stream": True}
USAGE = {"stream_options": {"include_usage": True}}
ZAI = ("zai", "zai-china", "zai-coding")
COMPLETIONS = [name for name, row in PROVIDERS.items() if row.dialect == "completions"]


def table(rows):
    """A row for each provider, from rows for groups of them. The last mention counts."""
    cases = {name: value for names, value in rows for name in names}
    assert cases.keys() == set(COMPLETIONS)
    return pytest.mark.parametrize(("provider", "expected"), cases.items(), ids=list(cases))


@pytest.fixture
def sent(driver):
    """The body of a request, less what is sent unasked if `added`."""

    async def sent(provider="zai", *, added=True, **options):
        client = driver.client(mock := Mock(), provider=provider, base_url="http://mock.invalid")
        await driver.turn(client)
        await driver.turn(client, **options)
        plain, body = mock.bodies
        return {k: v for k, v in body.items() if not added or (k, v) not in plain.items()}

    return sent


@table(
    [
        (ZAI, TOOL_STREAM),
        (("openrouter", "together", "fireworks", "cerebras", "mistral"), {}),
        (("vllm", "sglang", "llamacpp", "ollama", "dashscope", "nvidia"), USAGE),
        (("openai", "deepseek", "kimi"), USAGE),
        (("generic",), TOOL_STREAM | USAGE),
    ]
)
async def test_nothing_optional_is_sent_unless_set(sent, provider, expected):
    unset = {"max_tokens": None, "thinking": None, "tools": [], "extra_body": None}
    assert await sent(provider, added=False, **unset) == BASE | expected


@table(
    [
        ((*ZAI, "fireworks", "deepseek", "kimi", "generic"), {"thinking": {"type": "disabled"}}),
        (("openrouter", "together"), {"reasoning": {"enabled": False}}),
        (
            ("vllm", "sglang", "llamacpp", "nvidia"),
            {"chat_template_kwargs": {"enable_thinking": False}},
        ),
        (("ollama", "cerebras", "mistral", "openai"), {"reasoning_effort": "none"}),
        (("dashscope",), {"enable_thinking": False}),
    ]
)
async def test_thinking_is_switched_off_in_the_providers_own_way(sent, provider, expected):
    assert await sent(provider, thinking=False) == expected


@table(
    [
        (ZAI, {"thinking": {"clear_thinking": False}}),
        (
            ("vllm", "sglang", "llamacpp", "nvidia", "together"),
            {"chat_template_kwargs": {"clear_thinking": False}},
        ),
        (("fireworks",), {"reasoning_history": "preserved"}),
        (("cerebras",), {"clear_thinking": False}),
        (("openrouter", "ollama", "dashscope", "mistral", "generic"), None),
        (("openai", "deepseek", "kimi"), None),
    ]
)
async def test_reasoning_is_preserved_or_the_option_is_refused(sent, provider, expected):
    if expected:
        assert await sent(provider, clear_thinking=False) == expected
    else:
        with pytest.raises(ConfigurationError, match=r"clear_thinking.*extra_body"):
            await sent(provider, clear_thinking=False)


@table(
    [
        (COMPLETIONS, {"max_tokens": 9, "reasoning_effort": "low"}),
        (("cerebras", "openai", "kimi"), {"max_completion_tokens": 9, "reasoning_effort": "low"}),
        (("openrouter",), {"max_tokens": 9, "reasoning": {"effort": "low"}}),
    ]
)
async def test_the_output_limit_and_effort_have_the_providers_names(sent, provider, expected):
    assert await sent(provider, max_tokens=9, reasoning_effort="low") == expected


THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": " Hm\n"}]}


@table(
    [
        (COMPLETIONS, {"content": "Hi", "reasoning_content": " Hm\n"}),
        (("openrouter", "vllm", "ollama", "cerebras"), {"content": "Hi", "reasoning": " Hm\n"}),
        (("openai",), {"content": "Hi"}),
        (("mistral",), {"content": [THOUGHT, {"type": "text", "text": "Hi"}]}),
    ]
)
async def test_reasoning_goes_back_unchanged_where_the_provider_reads_it(sent, provider, expected):
    said = {"role": "assistant", "content": "Hi", "reasoning_content": " Hm\n"}
    body = await sent(provider, messages=[*HELLO, kept := dict(said), *HELLO])
    assert body["messages"] == [*HELLO, {"role": "assistant"} | expected, *HELLO]
    assert kept == said


@pytest.mark.parametrize(
    ("provider", "options", "expected"),
    [
        ("zai", {"temperature": 0, "user": "u-1234"}, {"temperature": 0, "user_id": "u-1234"}),
        ("zai", {"stop": "END"}, {"stop": ["END"]}),
        ("zai", {"tool_choice": "auto", "parallel_tool_calls": False}, {}),
        (
            "zai",
            {"thinking": True, "extra_body": {"thinking": {"x": 1}, "n": 2**70}},
            {"thinking": {"type": "enabled", "x": 1}, "n": 2**70},
        ),
        ("mistral", {"seed": 0}, {"random_seed": 0}),
        ("fireworks", {"thinking": True, "reasoning_effort": "low"}, {"reasoning_effort": "low"}),
    ],
)
async def test_options_become_fields(sent, provider, options, expected):
    assert await sent(provider, **options) == expected


@tool
def ping() -> str:
    """Ping."""


PONG = {"type": "function", "function": {"name": "pong", "description": "", "parameters": {}}}


@pytest.mark.parametrize(
    ("choice", "offered"),
    [
        (None, [ping.definition, PONG]),
        ("none", None),
        ({"type": "function", "function": {"name": "pong"}}, [PONG]),
    ],
)
async def test_the_tools_on_offer_follow_tool_choice(sent, choice, offered):
    assert (await sent(tools=[ping, PONG], tool_choice=choice)).get("tools") == offered


@pytest.mark.parametrize(
    ("options", "kind", "says"),
    [
        ({"temprature": 1}, TypeError, "'temprature'. Did you mean temperature"),
        ({"top_k": 1}, TypeError, "'top_k'. Fields of the provider's own go in extra_body"),
        ({"api_key": "k"}, TypeError, "belongs to the client"),
        ({"thinking": {"type": "enabled"}}, TypeError, "True or False"),
        ({"seed": 1}, ConfigurationError, "no field for seed"),
        ({"thinking": False, "reasoning_effort": "low"}, ConfigurationError, "contradict"),
        ({"tool_choice": "any"}, ConfigurationError, "tool_choice must be"),
        ({"tool_choice": {"function": {"name": "x"}}}, ConfigurationError, "not among"),
        ({"extra_body": {"x": object()}}, ConfigurationError, "JSON"),
        ({"messages": [{"role": "user", "content": "\ud83d"}]}, ConfigurationError, "JSON"),
        ({"extra_headers": {"X-Key": "hunter2\n"}}, ConfigurationError, "X-Key"),
    ],
)
async def test_a_mistake_is_named_before_anything_is_sent(driver, options, kind, says):
    with pytest.raises(kind, match=says) as caught:
        await driver.turn(driver.zai(mock := Mock()), **options)
    assert not mock.requests
    assert "hunter2" not in str(caught.value)


def refusal(field, status=400):
    return httpx.Response(status, json={"error": {"message": f"Unknown field: {field}"}})


@pytest.fixture
def gateway(driver):
    def gateway(*responses):
        mock = Mock(*responses)
        return mock, driver.client(mock, base_url="http://gateway.invalid/v1", max_retries=0)

    return gateway


async def test_an_unknown_host_gets_tool_stream_for_glm_models_only(driver, gateway):
    mock, client = gateway()
    for model in ("zai-org/GLM-5.2", "kimi-k2.5"):
        await driver.turn(client, model=model)
    assert ["tool_stream" in body for body in mock.bodies] == [True, False]


@pytest.mark.parametrize(("field", "status"), [("tool_stream", 400), ("stream_options", 422)])
async def test_a_field_refused_by_name_is_left_out_for_that_model(driver, gateway, field, status):
    mock, client = gateway(refusal(field, status))
    await driver.turn(client)
    await driver.turn(client)
    await driver.turn(client, model="glm-4.7")
    await driver.turn(client, extra_body={field: True})
    assert [field in body for body in mock.bodies] == [True, False, False, True, True]
    assert mock.bodies[0].keys() - mock.bodies[1].keys() == {field}


@pytest.mark.parametrize(
    ("named", "options", "requests"),
    [("top_k", {}, 1), ("tool_stream", {"extra_body": TOOL_STREAM}, 1), ("tool_stream", {}, 2)],
    ids=["another field", "the user's own field", "refused without it too"],
)
async def test_other_refusals_are_raised(driver, gateway, named, options, requests):
    mock, client = gateway(refusal(named), *[refusal(named)] * (requests - 1))
    assert type(await driver.error(client, **options)) is InvalidRequestError
    assert len(mock.requests) == requests
    await driver.turn(client)
    assert mock.bodies[-1]["tool_stream"]
