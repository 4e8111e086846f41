"""`FakeGLM` refuses what real servers refuse."""

import pytest

from glmstream import ContextFullError
from glmstream.testing import FakeGLM

USER = {"role": "user", "content": "Hello"}
SAID = {"role": "assistant", "content": "Hi"}


def asks(*ids, name="f", arguments="{}"):
    function = {"name": name, "arguments": arguments}
    calls = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    return {"role": "assistant", "content": "", "tool_calls": calls}


def result(call_id, content="Done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def chat(*messages, tools=()):
    definitions = [{"type": "function", "function": {"name": name}} for name in tools]
    return {"model": "glm-5.2", "messages": messages, "tools": definitions}


REFUSED = [
    (chat({"role": "system", "content": "Be kind"}), "no user message"),
    (chat(USER, asks("a")), "unanswered calls: ['a']"),
    (chat(USER, asks("a", "b"), result("a"), USER), "unanswered calls: ['b']"),
    (chat(USER, result("a")), "no open call"),
    (chat(USER, asks("a"), result("a"), result("a")), "no open call"),
    (chat(USER, asks("a"), result("a", {"ok": True})), "must be a string"),
    (chat(USER, asks("a", arguments="[]"), result("a")), "JSON object"),
    (chat(USER, asks("a", arguments='{"x":'), result("a")), "malformed"),
    (chat(USER, asks("a", arguments={}), result("a")), "malformed"),
    (chat(USER, asks("a", "a"), result("a")), "share an id"),
    (chat(USER, asks(""), result("")), "needs an id"),
    (chat(USER, asks("a", name="f<arg_key>"), result("a")), "illegal call name"),
    (chat(USER, SAID, SAID), "in a row"),
    (chat(USER, SAID | {"content": ""}), "empty message"),
    (chat(USER, {"role": "developer", "content": "x"}), "unknown role"),
    (chat(USER, tools=["a b"]), "illegal tool name"),
    (chat(USER, tools=["f" * 65]), "illegal tool name"),
    (chat(USER, tools=["f", "f"]), "share a name"),
    (chat(USER, tools=[f"f{n}" for n in range(129)]), "more than 128"),
    ({"messages": [USER]}, "model"),
    ([], "malformed"),
]


@pytest.mark.parametrize(("body", "says"), REFUSED, ids=[says for _, says in REFUSED])
def test_a_refusal_says_why_and_leaves_the_script_alone(connect, body, says):
    response = connect(fake := FakeGLM("Hi")).post("/", json=body)
    error = response.json()["error"]
    assert (response.status_code, error["code"]) == (400, "1214")
    assert says in error["message"]
    assert (len(fake.requests), list(fake.script)) == (1, ["Hi"])


def test_a_body_that_is_not_json_is_refused(connect):
    assert connect(FakeGLM("Hi")).post("/", content=b"\xff{").status_code == 400


def test_a_valid_conversation_is_accepted(connect):
    messages = [USER, asks("a", "b"), result("b"), result("a", ""), SAID, USER]
    body = chat(*messages, tools=[f"f{n}" for n in range(128)])
    assert connect(FakeGLM("Hi")).post("/", json=body).status_code == 200


def test_the_context_window_counts_as_usage_does():
    def ask(fake):
        with fake.client().stream(model="glm-5.3", messages=[USER]) as stream:
            return list(stream)[-1].turn

    size = ask(FakeGLM("Hi")).usage.prompt_tokens
    assert ask(FakeGLM("Hi", context_window=size)).content == "Hi"
    with pytest.raises(ContextFullError):
        ask(FakeGLM("Hi", context_window=size - 1))


def test_an_image_has_a_fixed_price_unless_images_are_refused(connect):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 90_000}}
    body = chat({"role": "user", "content": [image]})
    assert (
        1000 < connect(FakeGLM("Hi")).post("/", json=body).json()["usage"]["prompt_tokens"] < 1020
    )
    refused = connect(FakeGLM("Hi", images=False)).post("/", json=body)
    assert (refused.status_code, refused.json()["error"]["code"]) == (400, "1210")


def turns(*contents, **fields):
    roles = ["user", "assistant"] * len(contents)
    messages = [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]
    return {"model": "glm-5.3", "max_tokens": 9, "messages": messages} | fields


TEXT = {"type": "text", "text": "Hi"}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "a", "content": "Done"}
REFUSED_BY_ANTHROPIC = [
    (chat(USER), "max_tokens"),
    (turns("Hi", messages=[{"role": "system", "content": "Hi"}, USER]), "unknown role"),
    (turns(" "), "blank"),
    (turns("Hi", [USE], "And?"), "unanswered calls"),
    (turns("Hi", [USE], [TEXT, RESULT]), "must come first"),
    (turns("Hi", [USE | {"input": "{}"}], [RESULT]), "JSON object"),
    (turns("Hi", [USE | {"id": "f:0"}]), "illegal call id"),
    (turns("Hi", [{"type": "thinking", "thinking": "Hm", "signature": "x"}]), "signature"),
    (turns([TEXT | {"cache_control": {}}] * 5), "cache marks"),
    (turns("Hi", tools=[{"type": "function"}]), "belongs to chat completions"),
]


@pytest.mark.parametrize(("body", "says"), REFUSED_BY_ANTHROPIC)
def test_anthropics_dialect_has_rules_of_its_own(connect, body, says):
    error = connect(FakeGLM("Hi")).post("/v1/messages", json=body).json()["error"]
    assert (error["type"], says in error["message"]) == ("invalid_request_error", True)
