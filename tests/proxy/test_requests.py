"""What goes on to the provider, and what is refused."""

import httpx
import openai
import pytest

from glmstream import AsyncClient, Client
from glmstream.testing import FakeGLM, Reply
from glmstream.web import proxy_app
from tests.proxy.support import KEY, MESSAGES, PARIS, REQUEST, TOOLS, ask


async def anyone(request):
    return "ann"


def post(sdk, **request):
    return httpx.post(f"{sdk.base_url}chat/completions", **request)


def test_messages_tools_and_options_go_on_with_tool_stream(connect, model, stream):
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    messages = [{"role": "user", "name": "ann", "content": [picture]}]
    own = {"thinking": {"type": "disabled"}, "do_sample": False}
    options = {"temperature": 0, "seed": 7, "frequency_penalty": 0.5, "tool_choice": "auto"}
    respelt = {"stop": "END", "user": "ann", "max_completion_tokens": 99}
    ask(
        connect("Hi"),
        stream,
        model="glm-x",
        messages=messages,
        extra_body=own,
        **options,
        **respelt,
    )
    assert model.requests == [
        {"model": "glm-x", "messages": messages, "tools": TOOLS, **options, **own}
        | {"stop": ["END"], "user_id": "ann", "max_tokens": 99, "stream": True, "tool_stream": True}
    ]


def test_what_only_openai_understands_is_translated_or_left_out(connect, model):
    messages = [{"role": "developer", "content": "Be brief."}, *MESSAGES]
    ask(connect("Hi"), False, messages=messages, n=1, logprobs=False, top_p=None, tools=[])
    [sent] = model.requests
    assert sent.keys() == {"model", "messages", "stream", "tool_stream"}
    assert sent["messages"][0] == {"role": "system", "content": "Be brief."}


def test_the_provider_gets_its_own_key_and_none_of_the_callers_headers(connect, model):
    async def spy(scope, receive, send):
        seen.update(scope["headers"])
        await model(scope, receive, send)

    seen = {}
    body = {"extra_headers": {"cookie": "b"}}
    ask(connect("Hi", behind=spy), False, extra_headers={"cookie": "a"}, extra_body=body)
    assert (seen[b"authorization"], seen.get(b"cookie")) == (f"Bearer {KEY}".encode(), None)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ([], "JSON object"),
        ({"messages": MESSAGES}, "model"),
        (REQUEST | {"messages": []}, "messages"),
        (REQUEST | {"messages": ["Hi"]}, "messages.0"),
        (REQUEST | {"messages": [{"role": "assistant", "tool_calls": [{}]}]}, "tool_calls.0.id"),
        (REQUEST | {"tools": [{"function": None}]}, "tools.0.function"),
        (REQUEST | {"tools": [{"type": "custom", "custom": {"name": "f"}}]}, "tools.0.custom"),
        (REQUEST | {"model": "x" * 257}, "model"),
        (REQUEST | {"max_tokens": "9"}, "max_tokens"),
        (REQUEST | {"stream": "false"}, "stream"),
        (REQUEST | {"n": 2}, "drop n"),
        (REQUEST | {"functions": [{"name": "f"}]}, "drop functions"),
        (REQUEST | {"tools": TOOLS, "tool_choice": "any"}, "tool_choice"),
        (REQUEST | {"tools": TOOLS, "tool_choice": {"function": {"name": "x"}}}, "tool_choice"),
    ],
)
def test_a_bad_request_is_refused_before_it_costs(connect, model, body, complaint):
    response = post(connect(), json=body)
    assert (response.status_code, model.requests) == (400, [])
    assert complaint in response.json()["error"]["message"]


def spoilings(value):
    """`value` with each of its parts in turn left out, or of another type."""
    yield from (None, 7, "x", [7], {})
    if isinstance(value, dict):
        for key, item in value.items():
            yield {other: value[other] for other in value if other != key}
            yield from (value | {key: spoilt} for spoilt in spoilings(item))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from ([*value[:at], spoilt, *value[at + 1 :]] for spoilt in spoilings(item))


@pytest.mark.parametrize("provider", ["mistral", "anthropic"])
async def test_no_malformed_request_is_a_server_error(provider):
    call = {"id": "c", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    parts = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": "u"}}]
    echo = {"reasoning_content": "Hm", "content_blocks": [{"type": "tool_use", "id": "c"}]}
    messages = [
        {"role": "user", "content": parts},
        {"role": "assistant", "tool_calls": [call], **echo},
        {"role": "tool", "tool_call_id": "c", "content": "18"},
    ]
    options = {"tool_choice": {"function": {"name": "weather"}}, "reasoning_effort": "high"}
    request = REQUEST | options | {"messages": messages, "tools": TOOLS, "stream_options": {}}
    model = FakeGLM(respond=lambda _: Reply(calls=[PARIS]))
    app = proxy_app(model.async_client(provider=provider), identify=anyone)
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as caller:
        url = "http://proxy.invalid/v1/chat/completions"
        statuses = {(await caller.post(url, json=body)).status_code for body in spoilings(request)}
    assert statuses == {200, 400, 415}


def test_a_large_request_and_an_unknown_path_are_refused_in_openais_shape(connect):
    sdk = connect(max_request_bytes=50)
    with pytest.raises(openai.APIStatusError, match="larger than 50") as caught:
        ask(sdk, True)
    assert (caught.value.status_code, caught.value.type) == (413, "invalid_request_error")
    with pytest.raises(openai.NotFoundError, match="/v1/chat/completions"):
        sdk.responses.create(model="glm-5.3", input="Hi")


def test_models_are_listed(connect):
    assert [each.id for each in connect().models.list()] == ["glm-5.3"]
    assert [each.id for each in connect(models=["a", "b"]).models.list()] == ["a", "b"]


def test_only_those_whom_identify_knows_are_served(connect, model):
    sdk = connect(
        "Hi", identify=lambda request: {"Bearer a": 1}.get(request.headers["authorization"])
    )
    for attempt in (sdk.models.list, lambda: ask(sdk, True)):
        with pytest.raises(openai.AuthenticationError):
            attempt()
    assert not model.requests
    assert ask(sdk.copy(api_key="a"), True).choices[0].message.content == "Hi"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://rebound.example:8000", "host": "rebound.example:8000"}, 403),
        ({"content-type": "text/plain"}, 415),
    ],
)
def test_another_sites_page_cannot_spend_the_key(connect, model, headers, status):
    response = post(connect("Hi"), json=REQUEST, headers=headers)
    assert (response.status_code, model.requests) == (status, [])


def test_a_named_sites_page_may_call(connect):
    mine, other = {"origin": "https://mine.example"}, {"origin": "https://other.example"}
    sdk = connect("Hi", origins=[mine["origin"]])
    asking = {"access-control-request-method": "POST", "access-control-request-headers": "x-a"}
    assert httpx.options(f"{sdk.base_url}chat/completions", headers=mine | asking).is_success
    answered = post(sdk, json=REQUEST, headers=mine)
    assert (answered.status_code, answered.headers["access-control-allow-origin"]) == (
        200,
        *mine.values(),
    )
    assert post(sdk, json=REQUEST, headers=other).status_code == 403


def test_misuse_is_explained():
    with pytest.raises(TypeError, match="AsyncClient"):
        proxy_app(Client("key"), identify=str)
    with pytest.raises(TypeError, match="lists"):
        proxy_app(AsyncClient("key"), identify=str, origins="https://mine.example")
