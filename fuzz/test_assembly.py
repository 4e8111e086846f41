"""Properties of assembly, over good turns and over anything at all."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from fuzz.promises import (
    check,
    check_against_the_standard_parser,
    cut,
    exact,
    leaves,
    of,
    previewed,
    read,
    read_and_check,
)
from fuzz.strategies import fragmented_objects, json_of, pieces, places, scalars, scripts, texts
from fuzz.wire import call, delta, end, entry, more, say, sse
from glmstream import Assembler, ToolCallReady
from glmstream.assembly.scanner import Scanner


@given(scripts(), places, st.sampled_from([b"\n", b"\r\n", b"\r"]))
def test_any_turn_assembles_to_itself(script, cuts, line_end):
    body = sse(script.chunks).replace(b"\n", line_end)
    turn = read_and_check(body, cut(body, cuts), argument_deltas=True)[-1].turn
    assert (turn.reasoning, turn.content) == (script.reasoning, script.content)
    assert exact([(c.id, c.name, c.arguments) for c in turn.tool_calls]) == exact(script.calls)
    assert not (turn.failed_calls or turn.error)


@given(fragmented_objects())
def test_a_call_is_ready_on_its_closing_fragment_and_never_before(sample):
    value, fragments = sample
    feed = Assembler().feed
    feed(call(0, "a", "f"))
    *early, [ready] = [of(ToolCallReady, feed(chunk)) for chunk in more(0, *fragments)]
    assert not any(early)
    assert exact(ready.call.arguments) == exact(value)


@given(fragmented_objects(), st.integers(0))
def test_a_proper_prefix_never_runs_even_after_a_clean_ending(sample, place):
    fragments = sample[1]
    text = "".join(fragments)
    kept = cut(text[: 1 + place % (len(text) - 1)], map(len, fragments))
    assert not of(ToolCallReady, read_and_check(sse(call(0, "a", "f"), more(0, *kept), end())))


@settings(max_examples=settings().max_examples // 10)
@given(scripts(min_calls=1).filter(lambda script: len(script.chunks) < 12))
def test_a_stream_cut_at_any_byte_before_its_ending_has_no_runnable_call(script):
    body = sse(script.chunks[:-1]).rstrip()
    for size in range(len(body)):
        turn = read([body[:size]])[-1].turn
        assert (turn.outcome, turn.tool_calls) == ("interrupted", ())


def depth_of(value):
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@given(fragmented_objects())
def test_the_scanner_agrees_with_the_standard_parser(sample):
    value, fragments = sample
    scanner = Scanner()
    for fragment in fragments:
        assert not scanner.closed
        scanner.feed(fragment)
    assert (scanner.closed, scanner.deepest) == (True, depth_of(value))


@given(fragmented_objects())
def test_argument_deltas_agree_with_the_standard_parser(sample):
    value, fragments = sample
    body = sse(call(0, "a", "f"), more(0, *fragments), end())
    assert previewed(read_and_check(body, argument_deltas=True)) == leaves(value)


TOKENS = [*'{}[]:,"\\ \n', '{"a":', '"b"', "1", "-0.5e", "null", "NaN", r"\ud83e", "\udd89", "{}"]


@given(st.lists(st.sampled_from(TOKENS), max_size=12))
def test_any_argument_text_keeps_the_promises(fragments):
    body = sse(call(0, "a", "f"), more(0, *fragments), end())
    events = read_and_check(body, argument_deltas=True)
    check_against_the_standard_parser("".join(fragments), events)


TAGS = ["<think>", "</think>", "<", "</", "think>", " ", "\n", "a", "\ud83e", "\udd89"]


@given(st.lists(st.sampled_from(TAGS), max_size=8).map("".join).flatmap(pieces))
def test_where_content_is_cut_does_not_change_the_turn(parts):
    whole = read_and_check(sse(say("".join(parts)), end("stop")))
    assert read_and_check(sse(*map(say, parts), end("stop")))[-1] == whole[-1]


FRAMING = [b"data:", b"event: error", b"\n", b"\r", b"\n\n", b":", b"{", b"\xef\xbb\xbf", b"[DONE]"]
noise = st.sampled_from([*FRAMING, sse(say("北")), sse(call(0, "a", "f", "{}")), sse(end())])


@given(st.lists(noise | st.binary(max_size=6)).map(b"".join), places)
def test_arbitrary_bytes_raise_only_our_errors(body, cuts):
    read_and_check(body, cut(body, cuts), cut(body, range(len(body))))


def full_chunk():
    """A chunk with every field that is ever read."""
    part = {"type": "thinking", "thinking": [{"text": "hm"}], "text": "", "summary": ""}
    chunk = delta("tool_calls", content=[part], refusal="", tool_calls=[entry(0, "a", "f", {})])
    choice = chunk["choices"][0]
    detail = {"type": "reasoning.text", "text": "hm", "index": 0, "signature": ""}
    choice["delta"] |= {
        "reasoning_content": "",
        "reasoning": "",
        "reasoning_details": [detail, {**detail}],
    }
    choice["delta"]["annotations"] = [{"url_citation": {"url": "https://a.example", "title": "A"}}]
    chunk |= {"web_search": [{"link": ""}], "x_groq": {"usage": {}}, "timings": {"cache_n": 1}}
    usage = {"completion_tokens": 1, "prompt_tokens_details": {"cached_tokens": 1}}
    choice |= {"message": {"tool_calls": []}, "usage": {}, "error": {}, "native_finish_reason": ""}
    return chunk | {"usage": usage, "error": {}, "code": 0, "message": "", "success": True}


FIELDS = sorted(
    {path[: n + 1] for path in leaves(full_chunk()) for n in range(len(path))}, key=repr
)
KEYS = st.sampled_from(sorted({key for path in FIELDS for key in path if isinstance(key, str)}))
anything = json_of(scalars | st.floats() | texts | st.sampled_from(["\ud83e", 10**400]), KEYS)


@settings(max_examples=settings().max_examples * 4)
@given(st.lists(st.tuples(st.sampled_from(FIELDS), anything), min_size=1, max_size=3))
def test_arbitrary_json_in_any_field_raises_only_our_errors(changes):
    chunk = full_chunk()
    for (*parents, key), value in sorted(changes, key=lambda change: -len(change[0])):
        holder = chunk
        for parent in parents:
            holder = holder[parent]
        holder[key] = value

    read_and_check(sse(chunk, chunk, end()), argument_deltas=True, max_tokens=64)
    read_and_check(json.dumps(chunk).encode())
    assembler = Assembler(argument_deltas=True)
    check(assembler.feed(chunk) + assembler.finish())
