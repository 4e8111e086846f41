"""How a turn ends. Expected values are model-labelled."""

import pytest

from fuzz.promises import cut, read_and_check
from fuzz.wire import DONE, call, delta, end, more, say, sse, think
from glmstream import Usage
from tests.assembly.support import (
    F_X,
    FIND_OWL,
    G_Y,
    OWL,
    Expected,
    answer,
    calls,
    table,
    turn_of,
    verify,
)

BUSY = {"code": "1305", "message": "busy"}
CAPPED = {"max_tokens": 64}


def relayed(reason, native):
    """An ending as OpenRouter sends it."""
    return [{"choices": [{"finish_reason": reason, "native_finish_reason": native}]}, DONE]


@table(
    stop_with_calls=(FIND_OWL, end("stop"), calls(OWL)),
    blank_finish_on_every_chunk=(
        call(0, "a", "find", "", finish=""),
        [call(0, arguments=text, finish="") for text in ('{"q":', '"owl"}')],
        end(),
        calls(OWL),
    ),
    finish_on_each_call=(
        call(0, "a", "f", '{"x":1}', finish="tool_calls"),
        call(1, "b", "g", '{"y":2}', finish="tool_calls"),
        end(),
        calls(F_X, G_Y),
    ),
    done_without_finish=(FIND_OWL, DONE, calls(OWL)),
    done_without_finish_or_arguments=(call(0, "a", "purge", ""), DONE, calls(failed=1)),
    finish_came_only_for_an_earlier_call=(
        [call(0, "a", "f", '{"x":1}', finish="tool_calls"), call(1, "b", "purge", ""), DONE],
        calls(F_X, failed=1),
    ),
    finish_without_done=(FIND_OWL, delta("tool_calls"), calls(OWL)),
    reasoning_only=(think("hm"), end("stop"), Expected("empty", reasoning="hm")),
    blank_text_only=(say("\n"), end("stop"), Expected("empty", "\n")),
    eos=(say("hi"), end("eos"), answer("hi")),
    upper_case_reason=(say("hi"), end("STOP"), answer("hi")),
    older_name_for_tool_calls=(FIND_OWL, end("function_call"), calls(OWL)),
    unknown_native_reason=(say("hi"), relayed("stop", "completed"), answer("hi")),
)
def test_clean_endings(stream, expected):
    verify(stream, expected)


CUT_CALL = Expected("length", failed=1)


@table(
    length_in_text=(say("The ans"), end("length"), Expected("length", "The ans")),
    length_in_arguments=(
        [call(0, "a", "f", '{"x":1}'), call(1, "b", "save", '{"body":"ha'), end("length")],
        Expected("length", failed=2),
    ),
    length_before_arguments=(call(0, "a", "purge", ""), end("length"), CUT_CALL),
    length_then_clean_finish=(FIND_OWL, delta("length"), end(), CUT_CALL),
    length_behind_a_clean_reason=(FIND_OWL, relayed("tool_calls", "length"), CUT_CALL),
    server_closed_the_json_at_the_cap=(
        [call(0, "a", "save", '{"body":"first ha'), more(0, '"}'), end(completion_tokens=64)],
        Expected("length", failed=1, options=CAPPED),
    ),
    just_under_the_cap=(FIND_OWL, end(completion_tokens=63), calls(OWL, options=CAPPED)),
    text_that_ends_at_the_cap=(say("hi"), end("stop", 64), answer("hi", options=CAPPED)),
)
def test_nothing_runs_from_a_turn_cut_by_length(stream, expected):
    verify(stream, expected)


LOST_CALL = Expected("interrupted", failed=1)


@table(
    eof_after_a_closed_call=(FIND_OWL, LOST_CALL),
    eof_inside_text=(say("The ans"), Expected("interrupted", "The ans")),
    eof_inside_a_chunk=(say("a"), sse(say("b"))[:30], Expected("interrupted", "a")),
    eof_after_a_blank_reason=(FIND_OWL, delta(" "), LOST_CALL),
    eof_in_a_call_after_a_reason=(
        [FIND_OWL, delta("tool_calls"), call(1, "b", "g", "{")],
        Expected("interrupted", failed=2),
    ),
    empty_body=(b"", Expected("interrupted")),
    network_error_after_a_closed_call=(FIND_OWL, end("network_error"), LOST_CALL),
    network_error_then_clean_finish=(FIND_OWL, delta("network_error"), end(), LOST_CALL),
    network_error_behind_a_clean_reason=(FIND_OWL, relayed("stop", "network_error"), LOST_CALL),
    unknown_finish=(FIND_OWL, end("abort"), LOST_CALL),
    tool_calls_finish_without_calls=(
        [say("I will check."), end()],
        Expected("interrupted", "I will check."),
    ),
    spliced_generations=(
        [say("One"), b'data: {"id":"r1","created":100,"choi', say("Two"), end("stop")],
        Expected("interrupted", "One"),
    ),
    sensitive=(say("So"), FIND_OWL, end("sensitive"), Expected("filtered", "So", failed=1)),
    content_filter=(say("So"), end("content_filter"), Expected("filtered", "So")),
    context_window=(end("model_context_window_exceeded"), Expected("context_full")),
    error_object_in_stream=(
        [FIND_OWL, {"choices": [], "error": BUSY}, DONE],
        Expected("provider_error", failed=1),
    ),
    error_event=(
        [say("Hel"), b"event: error\n", {"error": {"code": 502, "message": "busy"}}],
        Expected("provider_error", "Hel"),
    ),
)
def test_failed_endings(stream, expected):
    verify(stream, expected)


@pytest.mark.parametrize(
    "chunk",
    [
        {"error": "busy"},
        BUSY,
        {"code": 500, "msg": "busy", "success": False},
        {"object": "error", "message": "busy"},
        delta("error") | {"error": BUSY},
        {"choices": [{"index": 0, "error": BUSY}]},
    ],
)
def test_an_error_in_any_shape_outranks_a_clean_reason(chunk):
    turn = turn_of(FIND_OWL, delta("tool_calls"), chunk, end())
    assert (turn.outcome, turn.error.request_id) == ("provider_error", "r1")
    assert "busy" in turn.error.message


@pytest.mark.parametrize(
    "chunk",
    [
        "ping",
        "[]",
        sse(say("é")).replace("é".encode(), b"\xe9"),
        {"choices": "x"},
        {"choices": [{"delta": "x"}]},
        delta(content=7),
        delta(reasoning_content=["x"]),
        delta(tool_calls={"index": 0}),
        delta(tool_calls=["x"]),
        delta(tool_calls=[{"function": "x"}]),
        call(1, "b", ["g"]),
    ],
)
def test_an_unreadable_chunk_ends_the_turn(chunk):
    verify([FIND_OWL, chunk, say("more"), end()], LOST_CALL)


@pytest.mark.parametrize(
    ("reasons", "kept"), [(["EOS"], "EOS"), (["length", "stop"], "length"), ([""], None)]
)
def test_the_finish_reason_is_kept_as_sent(reasons, kept):
    assert turn_of(say("hi"), [*map(delta, reasons)], DONE).finish_reason == kept


COUNTS = {"prompt_tokens": 9, "completion_tokens": 4}
DETAILS = {
    "prompt_tokens_details": {"cached_tokens": 2},
    "completion_tokens_details": {"reasoning_tokens": 3},
}


@pytest.mark.parametrize(
    "chunks",
    [
        [{"choices": [], "usage": COUNTS | DETAILS}],
        [{"choices": [{"usage": COUNTS | {"reasoning_tokens": 3, "prompt_cache_hit_tokens": 2}}]}],
        [{"usage": DETAILS | {"completion_tokens": 1}}, {"usage": COUNTS}, {"usage": None}],
        [
            {"usage": COUNTS | DETAILS},
            {"usage": {"prompt_tokens": 0, "prompt_tokens_details": {"cached_tokens": None}}},
        ],
    ],
)
def test_usage_is_the_last_count_given_for_each_field(chunks):
    assert turn_of(say("hi"), delta("stop"), chunks, DONE).usage == Usage(9, 4, 13, 3, 2)


@pytest.mark.parametrize("before", [b"", b'data: {"choices":[{"delta":{"content":"Hal"}}]}\n\n'])
def test_the_error_field_of_older_llama_cpp_fails_the_turn(before):
    body = before + b'error: {"code":500,"message":"slot lost"}\n\ndata: [DONE]\n\n'
    turn = read_and_check(body, cut(body, range(len(body))))[-1].turn
    assert (turn.outcome, "slot lost" in turn.error.message) == ("provider_error", True)
