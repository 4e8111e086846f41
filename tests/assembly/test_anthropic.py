"""Anthropic's dialect: its blocks, its endings, and what has to go back."""

import json

import anthropic
import pytest

from fuzz.promises import of, read_and_check
from fuzz.wire import (
    BEGIN,
    DONE,
    STOP,
    call,
    close,
    conclude,
    end,
    extend,
    prose_block,
    say,
    sse,
    start,
    use_block,
)
from glmstream import Limits, Source, SourcesFound, ToolCallReady, Usage
from glmstream.testing import Call, FakeGLM, Reply, serve
from tests.assembly.support import (
    F_X,
    G_Y,
    MINTED,
    Expected,
    answer,
    calls,
    events_of,
    fed,
    notices,
    table,
    turn_of,
    verify,
)

F = use_block(0, "a", "f", "", '{"x"', ":1}")
HI = prose_block(1, "text", "H", "i")
END = conclude("end_turn")
PING = {"type": "ping"}
LOST = Expected("interrupted", failed=1)
OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
PAGE = {"type": "web_search_result", "url": "https://a.example/", "title": "A"}
SEARCH = use_block(0, "s", "web_search", '{"query":', '"owl"}', type="server_tool_use")
FOUND = [start(2, "web_search_tool_result", tool_use_id="s", content=[PAGE]), close(2)]


def fragment(index, text):
    return extend(index, "input_json", partial_json=text)


@table(
    text=[PING, BEGIN, PING, HI, {"type": "novelty"}, END, answer("Hi")],
    no_blocks=[BEGIN, END, Expected("empty")],
    text_around_thinking=[
        *[BEGIN, prose_block(0, "text", "\n"), prose_block(2, "thinking", "hm"), HI, END],
        answer("\nHi", reasoning="hm"),
    ],
    text_in_a_start=[BEGIN, start(0, "text", text="Hi"), END, answer("Hi")],
    text_without_a_start=[BEGIN, extend(0, "text", text="Hi"), END, answer("Hi")],
    a_split_surrogate_pair=[BEGIN, prose_block(0, "text", "\ud83e", "\udd89"), END, answer("🦉")],
    calls_left_open_together=[
        *[BEGIN, F[:3], use_block(1, "b", "g", '{"y":2}'), F[3:], conclude()],
        calls(F_X, G_Y),
    ],
    calls_on_one_index=[BEGIN, F, use_block(0, "b", "g", '{"y":2}'), conclude(), calls(F_X, G_Y)],
    a_start_sent_twice=[BEGIN, BEGIN, F[0], F, conclude(), calls(F_X)],
    an_id_used_twice=[
        *[BEGIN, F, use_block(1, "a", "f", '{"x":2}'), conclude()],
        calls(F_X, (MINTED, "f", {"x": 2})),
    ],
    the_input_at_the_start=[
        *[BEGIN, start(0, "tool_use", id="a", name="f", input={"n": 10**30}), conclude()],
        calls(("a", "f", {"n": 10**30})),
    ],
    two_different_inputs=[
        *[BEGIN, start(0, "tool_use", id="a", name="f", input={"x": 2}), F[1:], conclude()],
        calls(failed=1),
    ],
    a_call_that_ends_the_turn=[BEGIN, F, END, calls(F_X)],
    a_closed_block_with_cut_json=[BEGIN, F[:3], close(0), conclude(), calls(failed=1)],
    the_providers_own_calls=[
        *[BEGIN, SEARCH, use_block(3, "m", "pay", "{}", type="mcp_tool_use"), FOUND, HI, END],
        answer("Hi"),
    ],
)
def test_blocks(stream, expected):
    verify(stream, expected)


@table(
    no_ending=[BEGIN, F, LOST],
    the_last_event_without_a_reason=[BEGIN, F, STOP, LOST],
    done_without_a_reason=[BEGIN, F, DONE, LOST],
    a_call_after_the_reason=[BEGIN, conclude()[0], F, STOP, LOST],
    a_reason_without_the_last_event=[BEGIN, F, conclude()[0], calls(F_X)],
    max_tokens=[BEGIN, F, conclude("max_tokens"), Expected("length", failed=1)],
    usage_at_the_limit=[
        *[BEGIN, F, conclude(output_tokens=9)],
        Expected("length", failed=1, options={"max_tokens": 9}),
    ],
    usage_of_two_generations=[
        *[BEGIN, SEARCH, FOUND, F, conclude(output_tokens=12)],
        calls(F_X, options={"max_tokens": 9}),
    ],
    refusal=[BEGIN, F, conclude("refusal"), Expected("filtered", failed=1)],
    context_full=[BEGIN, conclude("model_context_window_exceeded"), Expected("context_full")],
    schema_failure=[BEGIN, F, conclude("schema_enforcement_failed"), LOST],
    calls_announced_only=[BEGIN, conclude(), Expected("interrupted")],
    an_error=[BEGIN, F, OVERLOADED, conclude(), Expected("provider_error", failed=1)],
    an_error_first=[b"event: error\n", OVERLOADED, DONE, Expected("provider_error")],
    a_second_message=[BEGIN, F[:3], BEGIN, F, conclude(), LOST],
    another_dialect=[BEGIN, F, say("Hi"), conclude(), LOST],
    arguments_of_no_call=[BEGIN, F, fragment(1, "{}"), conclude(), LOST],
    a_fragment_that_is_no_text=[BEGIN, F[:3], fragment(0, 5), F[3:], conclude(), LOST],
)
def test_endings(stream, expected):
    verify(stream, expected)


def test_a_call_without_arguments_is_told_from_one_that_was_cut_after_its_name():
    bare = use_block(0, "a", "f", "")
    events = events_of(BEGIN, bare, conclude())
    assert (events[-1].turn.tool_calls[0].text, notices(events)) == ("{}", [])
    assert not of(ToolCallReady, events_of(BEGIN, bare, conclude("max_tokens")))
    assert turn_of(BEGIN, bare[:-1], conclude()).tool_calls[0].text == ""


def test_usage_adds_up_the_cache_and_the_last_count_stands():
    opening = {"input_tokens": 223, "cache_creation_input_tokens": 7, "output_tokens": 1}
    begin = {"type": "message_start", "message": {"id": "m1", "model": "k", "usage": opening}}
    last = {"input_tokens": 0, "cache_read_input_tokens": 223, "cache_creation_input_tokens": None}
    last |= {"output_tokens": 9, "output_tokens_details": {"thinking_tokens": 4}}
    turn = turn_of(begin, HI, conclude("end_turn", **last))
    assert (turn.id, turn.model, turn.usage) == ("m1", "k", Usage(230, 9, 239, 4, 223))
    assert turn_of(begin, HI).usage == Usage(230, 0, 230)


SIGNED = {"type": "thinking", "thinking": "hm", "signature": "AB"}
THOUGHT = [
    *prose_block(5, "thinking", "h", "m"),
    *(extend(5, "signature", signature=s) for s in "AB"),
]
REDACTED = {"type": "redacted_thinking", "data": "XY"}


def test_only_what_the_plain_message_would_lose_is_kept():
    assert turn_of(BEGIN, prose_block(5, "thinking", "hm"), HI, F, conclude()).echo == {}
    turn = turn_of(BEGIN, start(4, **REDACTED), THOUGHT, HI, F, conclude())
    assert turn.echo == {"thinking_blocks": [REDACTED, SIGNED]}


def test_an_unusual_order_and_the_providers_own_calls_are_kept():
    cited = extend(1, "citations", citation={"url": "https://b.example/", "title": "B"})
    events = events_of(BEGIN, SEARCH, FOUND, HI, cited, THOUGHT, F, conclude())
    turn = events[-1].turn
    assert turn.echo["content_blocks"] == [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "owl"}},
        FOUND[0]["content_block"],
        {"type": "text", "text": "Hi", "citations": [cited["delta"]["citation"]]},
        SIGNED,
        {"type": "tool_use", "id": "a"},
    ]
    assert turn.sources == (Source(PAGE["url"], "A"), Source("https://b.example/", "B"))
    assert [found.sources for found in of(SourcesFound, events)] == [(s,) for s in turn.sources]


def test_zais_search_result_is_json_in_a_string():
    content = json.dumps([{"type": "text", "text": [{"title": "A", "link": PAGE["url"]}]}])
    turn = turn_of(BEGIN, SEARCH, start(1, "tool_result", tool_use_id="s", content=content), END)
    assert turn.sources == (Source(PAGE["url"], "A"),)


def test_a_paused_turn_is_unfinished_unless_it_failed():
    turn = turn_of(BEGIN, SEARCH, conclude("pause_turn"))
    assert (turn.outcome, turn.unfinished, len(turn.echo["content_blocks"])) == ("empty", True, 1)
    assert not turn_of(BEGIN, SEARCH, conclude("pause_turn")[0], OVERLOADED).unfinished


@pytest.mark.parametrize(
    ("limit", "stream"),
    [
        ("max_text_chars", prose_block(0, "text", *"abcdef")),
        ("max_text_chars", [extend(0, "signature", signature="abcdef")]),
        ("max_text_chars", [start(0, **REDACTED)]),
        ("max_argument_chars", SEARCH),
        ("max_calls", [SEARCH] * 6),
        ("max_depth", [start(0, "novelty", content=[[[[[[]]]]]])]),
    ],
)
def test_the_limits_cover_what_is_kept_but_not_shown(limit, stream):
    assert limit in turn_of(BEGIN, stream, END, limits=Limits(**{limit: 5})).error.message


def test_a_whole_message_is_read_like_a_stream():
    use = {"type": "tool_use", "id": "a", "name": "f", "input": {"n": 10**30}}
    message = {"type": "message", "content": [SIGNED, use], "stop_reason": "tool_use"}
    turn = read_and_check(json.dumps(message).encode())[-1].turn
    assert (turn.reasoning, turn.tool_calls[0].arguments) == ("hm", use["input"])
    assert turn.echo == {"thinking_blocks": [SIGNED]}
    unended = json.dumps(message | {"stop_reason": None}).encode()
    assert read_and_check(unended)[-1].turn.outcome == "interrupted"


def test_anthropics_own_sdk_and_the_assembler_read_the_fake_alike():
    source = Source("https://a.example/", "A")
    reply = Reply("One moment.", reasoning="Hm.", calls=[Call("f", {"x": 1})], sources=[source])
    ask = {"model": "glm-5.3", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}
    with (
        serve(FakeGLM(reply, reply)) as url,
        anthropic.Anthropic(api_key="fake", base_url=url) as sdk,
        sdk.messages.stream(**ask) as stream,
    ):
        turn = fed(stream)[-1].turn
        *blocks, use = [block.to_dict() for block in stream.get_final_message().content]
        whole = fed([sdk.messages.create(**ask)])[-1].turn
    assert [without_nulls(block) for block in turn.echo["content_blocks"][:-1]] == blocks
    assert [(call.id, call.arguments) for call in turn.tool_calls] == [(use["id"], use["input"])]
    assert (whole.content, whole.sources, whole.usage) == (turn.content, (source,), turn.usage)


def without_nulls(value):
    return json.loads(
        json.dumps(value), object_hook=lambda o: {k: v for k, v in o.items() if v is not None}
    )


def test_every_form_of_an_event_gives_the_same_turn():
    stream = [BEGIN, *THOUGHT, *HI, *F, *conclude()]
    assert fed(stream) == fed(map(json.dumps, stream)) == read_and_check(sse(stream))


@pytest.mark.parametrize(
    "stream",
    [
        [BEGIN, start(0, type="tool_use", id="a", name="f", input={"n": [0.25]}), conclude()],
        [call(0, "a", "f", {"n": [0.25]}), end("tool_calls")],
    ],
    ids=["anthropic", "completions"],
)
def test_arguments_that_come_as_an_object_keep_the_models_digits(stream):
    digits = "1234567890.12345678901234567890"
    events = read_and_check(sse(stream).replace(b"0.25", digits.encode()))
    assert events[-1].turn.tool_calls[0].text == f'{{"n":[{digits}]}}'
