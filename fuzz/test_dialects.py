"""One turn means the same in both dialects, and Anthropic's keeps the promises on any input."""

import json
from contextlib import suppress
from dataclasses import replace

from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.promises import check, cut, leaves, read, read_and_check
from fuzz.strategies import fragmented_objects, json_of, pieces, places, scalars, texts
from fuzz.wire import BEGIN, STOP, close, conclude, extend, prose_block, sse, start, use_block
from glmstream import Assembler, GLMStreamError, Notice, Source, TurnFinished, Usage
from glmstream.testing import Call, FakeGLM, Reply

prose = texts.flatmap(pieces)
arguments = fragmented_objects().map(lambda sample: sample[1])
broken = arguments.map(lambda fragments: [*fragments[:-1], "]"])
replies = st.builds(
    Reply,
    prose,
    reasoning=prose,
    calls=st.lists(
        st.builds(Call, st.sampled_from("fg"), arguments | broken | st.just({})), max_size=3
    ).map(lambda calls: [replace(call, id=f"id{n}") for n, call in enumerate(calls)]),
    sources=st.sampled_from([(), [Source("https://a.example/", "A")]]),
    interleave=st.booleans(),
    finish=st.none() | st.sampled_from(["stop", "length", "sensitive", "network_error"]),
    usage=st.just(Usage(30, 7, 37, 2, 10)),
    fault=st.none() | st.none() | st.sampled_from(["cut", "reset", "garbage", "error"]),
    fault_after=st.none() | st.integers(1, 20),
)


def played(reply, provider):
    """A reply's events, less what is by its nature the dialect's own."""
    client, events = FakeGLM(reply).client(provider=provider, max_retries=0), []
    ask = {"model": "glm-5.3", "messages": [{"role": "user", "content": "Hi"}]}
    with suppress(GLMStreamError), client.stream(**ask, argument_deltas=True) as stream:
        for event in stream:
            events.append(event)
    check(events)
    turn = events.pop().turn
    turn = replace(turn, id="", finish_reason=None, echo={}, error=turn.error and turn.error.kind)
    shared = [e for e in events if not (isinstance(e, Notice) and e.code == "foreign_call")]
    return [*shared, TurnFinished(turn)]


@given(replies.filter(lambda reply: reply.text or reply.reasoning or reply.calls))
def test_one_scripted_turn_gives_the_same_events_in_both_dialects(reply):
    assert played(reply, "zai-anthropic") == played(reply, "zai")


def test_a_stream_cut_at_any_byte_before_its_reason_has_no_runnable_call():
    body = sse(BEGIN, use_block(0, "a", "f", "{}"), use_block(1, "b", "g"), conclude()[0]).rstrip()
    for size in range(len(body)):
        turn = read([body[:size]])[-1].turn
        assert (turn.outcome, turn.tool_calls) == ("interrupted", ())


PAGE = {"url": "https://a.example/", "title": "A", "content": {"title": "A"}}
EVENTS = [
    {"type": "message_start", "message": {"id": "r", "model": "m", "content": [], "usage": {}}},
    *prose_block(0, "thinking", "hm", "\ud83e"),
    extend(0, "signature", signature="S"),
    start(1, "text", text="", citations=[PAGE]),
    *(extend(1, "text", text=text) for text in ("<think>", "a", "b")),
    extend(1, "citations", citation=PAGE),
    *use_block(2, "a", "f", '{"x":', "1}"),
    start(2, "tool_use", id="b", name="g", input={"y": 2}),
    *use_block(3, "s", "web_search", '{"q":', "1}", type="server_tool_use"),
    start(4, "web_search_tool_result", content=[PAGE]),
    start(5, "redacted_thinking", data="X"),
    close(9),
    conclude("tool_use", input_tokens=1, output_tokens_details={"thinking_tokens": 1})[0],
    conclude("pause_turn")[0],
    STOP,
]


@given(st.lists(st.sampled_from(EVENTS), max_size=16), places)
def test_events_in_any_order_keep_the_promises(events, cuts):
    body = sse(BEGIN, events)
    expected = read_and_check(body, cut(body, cuts), argument_deltas=True)
    assembler = Assembler(argument_deltas=True)  # Dicts take no shortcut.
    got = [each for event in (BEGIN, *events) for each in assembler.feed(event)]
    assert (got + assembler.finish())[-1] == expected[-1]


FIELDS = sorted({path[:n] for path in leaves(EVENTS) for n in range(2, len(path) + 1)}, key=repr)
WORDS = st.sampled_from(sorted({key for path in FIELDS for key in path if isinstance(key, str)}))
anything = json_of(scalars | st.floats() | WORDS | st.sampled_from(["\ud83e", 10**400]), WORDS)


@settings(max_examples=settings().max_examples * 3)
@given(st.sampled_from(FIELDS), anything)
def test_arbitrary_json_in_any_field_raises_only_our_errors(path, value):
    holder = events = json.loads(json.dumps(EVENTS))
    for key in path[:-1]:
        holder = holder[key]
    holder[path[-1]] = value
    read_and_check(sse(events), argument_deltas=True, max_tokens=64)
