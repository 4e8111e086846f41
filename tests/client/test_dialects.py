"""Requests in Anthropic's dialect, and a history that passes from one route to another."""

import copy
from collections.abc import Iterator

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming
from pydantic import BaseModel, TypeAdapter

from fuzz.wire import BEGIN, conclude, delta, end, entry, prose_block, sse, start, use_block
from glmstream import (
    PROVIDERS,
    Agent,
    ConfigurationError,
    Provider,
    Route,
    Source,
    ToolReturn,
    tool,
)
from glmstream.client import build_body
from glmstream.core import error_content
from glmstream.testing import Call, FakeGLM, HTTPError, Recording, Reply

ROWS = [name for name, row in PROVIDERS.items() if row.dialect == "anthropic"]
PLAIN = Provider(dialect="anthropic", cache_marks=False)
USER = {"role": "user", "content": "Hello"}
MARK = {"cache_control": {"type": "ephemeral"}}
PNG = "data:image/png;base64,AAAA"
TYPES = TypeAdapter(MessageCreateParamsStreaming)


@tool
def look(city: str) -> ToolReturn:
    """Look at a city."""
    return ToolReturn("sunny", images=[PNG])


def text(words):
    return {"type": "text", "text": words}


def asks(*ids, **fields):
    calls = [entry(..., call_id, "look", '{"n":10000000000000000000001}') for call_id in ids]
    return {"role": "assistant", "content": "", "tool_calls": calls} | fields


def result(call_id, content="Done"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def body_for(provider, *messages, tools=(), **options):
    row = PROVIDERS[provider] if isinstance(provider, str) else provider
    before = copy.deepcopy(messages)
    body = build_body(row, "glm-5.3", messages or [USER], tools, options)
    assert messages == before
    return body


def drained(value):
    """Pydantic checks iterables only as they are read. The SDK also takes its response blocks."""
    if isinstance(value, BaseModel):
        return value.model_dump(exclude_unset=True, exclude=set(value.model_extra))
    if isinstance(value, dict):
        return {key: drained(item) for key, item in value.items()}
    return [*map(drained, value)] if isinstance(value, list | Iterator) else value


def check_types(body):
    """Validation drops unknown keys, so equality shows that there are none."""
    assert drained(TYPES.validate_python(body)) == body


@pytest.mark.parametrize("provider", ROWS)
def test_a_full_request_fits_the_types_of_anthropics_sdk(provider):
    parts = [
        text("Compare these."),
        {"type": "image_url", "image_url": {"url": PNG}},
        {"type": "image_url", "image_url": {"url": "https://a.example/a.png"}},
        {"type": "file_url", "file_url": {"url": "data:application/pdf;base64,AAAA"}},
    ]
    schema = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"type": "object"}}}
    body = body_for(
        provider,
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": parts},
        asks("a", "functions.look:1", reasoning_content="Hm", content="One moment."),
        result("a"),
        result("functions.look:1", error_content("tool_failed", "Offline.")),
        tools=[look, {"type": "web_search_20250305", "name": "web_search"}],
        thinking=True,
        reasoning_effort="high",
        stop="END",
        user="u-1",
        tool_choice="required",
        parallel_tool_calls=False,
        response_format=schema,
    )
    check_types(body)
    assert body["tool_choice"] == {"type": "any", "disable_parallel_tool_use": True}
    assert body["output_config"].keys() == {"effort", "format"}
    assert (body["stop_sequences"], body["metadata"]) == (["END"], {"user_id": "u-1"})
    with pytest.raises(AssertionError):
        check_types(body | {"stop": ["END"]})


def test_history_becomes_alternating_turns_of_blocks():
    image = {"type": "image_url", "image_url": {"url": PNG}}
    body = body_for(
        PLAIN,
        {"role": "system", "content": "Be brief."},
        USER,
        asks("a", "b", content="\n", reasoning_content="Hm"),
        result("a"),
        result("b", failure := error_content("tool_failed", "Offline.")),
        {"role": "user", "content": [image]},
        {"role": "assistant", "content": ""},
        USER,
    )
    uses = [{"type": "tool_use", "id": c, "name": "look", "input": {"n": 10**22 + 1}} for c in "ab"]
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert body["system"] == [text("Be brief.")]
    assert [turn["content"] for turn in body["messages"]] == [
        [text("Hello")],
        [{"type": "thinking", "thinking": "Hm", "signature": ""}, *uses],
        [
            {"type": "tool_result", "tool_use_id": "a", "content": "Done"},
            {"type": "tool_result", "tool_use_id": "b", "content": failure, "is_error": True},
            {"type": "image", "source": source},
            text("Hello"),
        ],
    ]


def test_cache_marks_end_the_fixed_part_the_last_request_and_this_one():
    said, system = {"role": "assistant", "content": "Hi"}, {"role": "system", "content": "Rules"}
    body = body_for("anthropic", system, USER, said, USER, said, USER, tools=[look])
    marked = ["cache_control" in turn["content"][-1] for turn in body["messages"]]
    assert marked == [False, False, True, False, True]
    assert body["system"] == [text("Rules") | MARK]
    assert body_for("anthropic", tools=[look])["tools"][0].items() >= MARK.items()
    own = {"role": "user", "content": [text("Long") | MARK, text("Short")]}
    assert str(body_for("anthropic", system, own)).count("cache_control") == 1


@pytest.mark.parametrize(
    ("provider", "options"),
    [
        (PLAIN, {"seed": 1}),
        (PLAIN, {"clear_thinking": False}),
        (PLAIN, {"response_format": {"type": "json_object"}}),
        ("anthropic", {"temperature": 0}),
    ],
)
def test_an_option_that_the_dialect_lacks_is_refused(provider, options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        body_for(provider, **options)


@pytest.mark.parametrize(
    "message",
    [
        {"role": "tool", "content": "Done"},
        {"role": "user", "content": ["Hello"]},
        asks() | {"tool_calls": [entry(..., "a", "look", "[]")]},
    ],
)
def test_a_message_that_cannot_be_translated_is_a_clear_error(message):
    with pytest.raises(ConfigurationError, match=r"chat-completions form|no object"):
        body_for(PLAIN, USER, message)


def agent_on(fake, provider):
    return Agent("glm-5.3", [look], client=fake.async_client(provider=provider))


LOOK = Reply("One moment.", reasoning="Hm.", calls=[Call("look", {"city": "Oslo"}, "a")])
DETAILS = [{"type": "reasoning.encrypted", "data": "SECRET"}]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_any_route_takes_over_a_conversation_but_not_its_signatures(provider):
    fake = FakeGLM(
        LOOK,
        "Sunny.",
        Recording(sse(delta(reasoning_details=DETAILS, content="Yes."), end("stop"))),
        "Bye.",
    )
    history = agent_on(fake, "zai-anthropic").run_sync("Oslo?").messages
    history = agent_on(fake, "openrouter").run_sync([*history, USER]).messages
    assert agent_on(fake, provider).run_sync([*history, USER]).text == "Bye."
    sent, signature = str(fake.requests[-1]), history[1]["thinking_blocks"][0]["signature"]
    assert (signature in sent) == (provider == "zai-anthropic")
    assert ("SECRET" in sent) == (provider == "openrouter")
    assert ("Hm." in sent) == (provider not in ("openai", "anthropic"))
    assert "AAAA" in sent
    assert not any(key in sent for key in ("signed_by", "thinking_blocks"))


@pytest.mark.parametrize("provider", ["generic-anthropic", Provider(dialect="anthropic")])
@pytest.mark.parametrize("host", ["one", "other"])
def test_nor_do_signatures_travel_between_two_servers_of_one_row(provider, host):
    fake = FakeGLM(LOOK, "Sunny.", "Bye.")
    first, second = (
        Agent("glm-5.3", [look], client=fake.async_client(provider=provider, base_url=url))
        for url in ("http://one.invalid", f"http://{host}.invalid")
    )
    history = first.run_sync("Oslo?").messages
    second.run_sync([*history, USER])
    signature = history[1]["thinking_blocks"][0]["signature"]
    assert (signature in str(fake.requests[-1])) == (host == "one")
    assert "invalid" not in str(history)


def test_the_history_is_the_same_in_both_dialects():
    def history(provider):
        messages = agent_on(FakeGLM(LOOK, "Sunny."), provider).run_sync("Oslo?").messages
        return [{k: m[k] for k in m.keys() - {"signed_by", "thinking_blocks"}} for m in messages]

    assert history("zai-anthropic") == history("zai")


def test_blocks_go_back_in_their_order_with_the_ids_that_we_gave():
    hidden = {"type": "redacted_thinking", "data": "X"}
    blocks = [use_block(0, "a", "look", '{"city":"Rome"}'), start(1, **hidden)]
    fake = FakeGLM(
        LOOK, Recording(sse(BEGIN, blocks, prose_block(2, "text", "So"), conclude())), "Ok"
    )
    history = agent_on(fake, "anthropic").run_sync("Oslo?").messages
    use, *rest = fake.requests[-1]["messages"][3]["content"]
    assert use["id"] != "a"
    assert (use["input"], rest) == ({"city": "Rome"}, [hidden, text("So")])
    check_types(fake.requests[-1])

    edited = [m | {"content": "Edited"} if m["content"] == "So" else m for m in history]
    assert body_for("anthropic", *edited)["messages"][3]["content"][:2] == [hidden, text("Edited")]


@pytest.mark.parametrize("lead_in", ["", "Searching. "])
def test_a_paused_turn_is_sent_back_and_is_one_message_elsewhere(lead_in):
    paused = Reply(lead_in, sources=[Source("https://a.example/", "A")], finish="pause_turn")
    fake = FakeGLM(paused, "Found.", "Bye.")
    done = agent_on(fake, "anthropic").run_sync("Search.")
    assert done.text.endswith("Found.")
    kinds = [block["type"] for block in fake.requests[1]["messages"][-1]["content"]]
    assert kinds[:2] == ["server_tool_use", "web_search_tool_result"]
    check_types(fake.requests[1])
    agent_on(fake, "zai").run_sync([*done.messages, USER])
    assert fake.requests[2]["messages"][1:-1] == [
        {"role": "assistant", "content": f"{lead_in}Found."}
    ]


@pytest.mark.parametrize("provider", ["mistral", "anthropic"])
def test_a_fallback_is_not_asked_to_go_on_with_anothers_paused_turn(provider):
    fake = FakeGLM(Reply("Searching.", finish="pause_turn"), HTTPError(429, "1113"), "Found.")
    other = Route("other", fake.async_client(provider=provider))
    assert agent_on(fake, "zai-anthropic").replace(fallbacks=[other]).run_sync("Search.").text
    assert [request["messages"][-1]["role"] for request in fake.requests[1:]] == [
        "assistant",
        "user",
    ]


def test_what_was_left_unfinished_goes_back_only_while_it_can_be_finished():
    def said(*blocks):
        return {"role": "assistant", "content": "", "content_blocks": list(blocks)}

    def kinds(*messages):
        turns = body_for("anthropic", USER, *messages)["messages"]
        return [block["type"] for turn in turns for block in turn["content"]][1:]

    use = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}}
    found = {"type": "web_search_tool_result", "tool_use_id": "s", "content": []}
    cut = {"type": "thinking", "thinking": "So", "signature": ""}
    assert kinds(said(use, cut)) == ["server_tool_use"]
    assert kinds(said(use), said(found), USER) == [use["type"], found["type"], "text"]
    assert kinds(said(use) | asks("a"), result("a")) == [use["type"], "tool_use", "tool_result"]
    assert kinds(said(cut | {"signature": "S"}, use), USER) == ["text"]
    assert kinds(said(found)) == []
    assert kinds(said(use, found, cut | {"signature": "S"}), USER)[-2:] == [found["type"], "text"]


@pytest.mark.parametrize(("provider", "blank"), [("deepseek", ""), ("kimi", " ")])
def test_calls_without_reasoning_get_a_blank_one_where_that_is_required(provider, blank):
    history = [USER, asks("a"), result("a")]
    assert body_for(provider, *history)["messages"][1]["reasoning_content"] == blank
    thinking = body_for(f"{provider}-anthropic", *history)["messages"][1]["content"][0]
    assert thinking["thinking"] == blank


def test_mistral_gets_ids_of_its_form_and_no_user_straight_after_a_result():
    history = [USER, asks("call_1", "abcDEF123"), result("call_1"), result("abcDEF123"), USER]
    _, turn, *results, bridge, _ = body_for("mistral", *history)["messages"]
    ids = [call["id"] for call in turn["tool_calls"]]
    assert ids == [each["tool_call_id"] for each in results]
    assert (len(ids[0]), ids[0].isalnum(), ids[1]) == (9, True, "abcDEF123")
    assert bridge["role"] == "assistant"


SEARCH = {"type": "web_search", "web_search": {"enable": True, "search_result": True}}


@pytest.mark.parametrize("extra", [[SEARCH], [look.definition, SEARCH]])
def test_the_tools_in_extra_body_join_ours(extra):
    assert body_for("zai", tools=[look], extra_body={"tools": extra})["tools"] == [
        look.definition,
        SEARCH,
    ]


@pytest.mark.parametrize("extra", [SEARCH, [{"type": "function", "function": {"name": "look"}}]])
def test_tools_in_extra_body_that_cannot_join_are_refused(extra):
    with pytest.raises(ConfigurationError, match="extra_body"):
        body_for("zai", tools=[look], extra_body={"tools": extra})
