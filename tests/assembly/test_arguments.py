"""What a call's fragments amount to. Expected values are model-labelled."""

import json

import pytest

from fuzz.wire import call, delta, end, more, sse
from tests.assembly.support import F_X, FIND_OWL, G_Y, OWL, calls, table, turn_of, verify

BIG = 123456789012345678901234567890
FAILS = calls(failed=1)


def sent(first, *rest):
    return [call(0, "a", "find", first), more(0, *rest)]


def gives(arguments):
    return calls(("a", "find", arguments))


@table(
    braces_and_quotes_in_strings=(
        sent('{"s":"}', "\\", '"{ \\\\', '"', ',"n":{"k":[{}]}', "}"),
        gives({"s": '}"{ \\', "n": {"k": [{}]}}),
    ),
    honest_repeats_are_kept=(
        sent('{"n":5', "00", "00", ',"r":[', '{"', 'k":1},', '{"', 'k":1}]}'),
        gives({"n": 50000, "r": [{"k": 1}, {"k": 1}]}),
    ),
    nesting_that_looks_like_a_restatement=(sent('{"a":', '{"a":1}', "}"), gives({"a": {"a": 1}})),
    cut_inside_unicode_escape=(sent(r'{"s":"\u5', r"317\ud83e", r'\udd89"}'), gives({"s": "北🦉"})),
    integer_past_64_bits=(sent('{"n":123456789012345', "678901234567890}"), gives({"n": BIG})),
    numbers_keep_their_type=(sent('{"n":[1,1.0,true,1e2]}'), gives({"n": [1, 1.0, True, 100.0]})),
    whitespace_after_the_end=(FIND_OWL, more(0, " ", "", "\n"), calls(OWL)),
    key_given_one_value_twice=(sent('{"q":"owl","q":"owl"}'), calls(OWL)),
    markup_in_a_value=(sent('{"q":"<arg_key>"}'), gives({"q": "<arg_key>"})),
    empty_values_are_no_update=(sent('{"q":"o', {}, None, [], 'wl"}', {}), calls(OWL)),
)
def test_concatenation_wins(stream, expected):
    verify([stream, end()], expected)


LONG = json.dumps({"q": "owl", "rows": [[n] for n in range(12)]})


@table(
    no_arguments=(
        [call(0, "a", "f"), call(1, "b", "g", ""), call(2, "c", "h", None)],
        [call(3, "d", "i", "null"), call(4, "e", "j", "{"), more(4, "}")],
        calls(*[(call_id, name, {}) for call_id, name in zip("abcde", "fghij", strict=True)]),
    ),
    only_whitespace=(sent(" ", "\n"), gives({})),
    placeholder_then_arguments=(sent("{}", '{"q":', '"owl"}'), calls(OWL)),
    placeholder_as_an_object=(sent({}, '{"q":', '"owl"}'), calls(OWL)),
    same_object_twice=(FIND_OWL, more(0, '{"q": "owl"}'), calls(OWL)),
    same_object_in_another_order=(sent('{"a":1,"b":2}{"b":2,"a":1}'), gives({"a": 1, "b": 2})),
    same_object_again_as_an_object=(FIND_OWL, more(0, {"q": "owl"}), calls(OWL)),
    last_fragment_restates_all=(
        [sent('{"q":', '"owl"'), call(0, arguments='{"q": "owl"}', finish="tool_calls")],
        calls(OWL),
    ),
    restated_with_escapes=(sent('{"q":"北', r'{"q": "\u5317"}'), gives({"q": "北"})),
    cumulative_fragments=(sent('{"q"', '{"q":"o', '{"q":"owl"}'), calls(OWL)),
    cumulative_fragments_only_seem_deep=(
        sent(*[LONG[:size] for size in range(1, len(LONG) + 1)], "\n"),
        gives(json.loads(LONG)),
    ),
    arguments_as_object=(sent({"q": "owl"}), calls(OWL)),
    object_with_a_large_integer=(sent({"n": BIG}), gives({"n": BIG})),
    arguments_encoded_twice=(sent(r'"{\"q\":', r'\"owl\"}"'), calls(OWL)),
    raw_newline_in_string=(sent('{"s":"one\n', '\ttwo"}'), gives({"s": "one\n\ttwo"})),
)
def test_what_has_one_reading_is_recovered(stream, expected):
    verify([stream, end()], expected)


@table(
    cut_arguments_with_clean_finish=(
        [call(0, "a", "f", '{"x":1}'), call(1, "b", "save", '{"body":"first ha')],
        calls(F_X, failed=1),
    ),
    missing_outer_brace=(sent('{"m":"a","o":{"k":1}'), FAILS),
    restatement_or_missing_brace=(sent('{"a":', '{"a":1}'), FAILS),
    restatement_that_differs=(sent('{"q":"cat', '{"q":"owl"}'), FAILS),
    extra_closing_brace=(FIND_OWL, more(0, "}"), FAILS),
    different_objects_in_a_row=(sent('{"f":"a"}', '{"f":"b"}'), FAILS),
    objects_equal_only_to_python=(sent('{"f":1}', '{"f":true}'), FAILS),
    empty_object_after_the_real_one=(FIND_OWL, more(0, "{}"), FAILS),
    more_keys_after_the_end=(FIND_OWL, more(0, ',"n":2}'), FAILS),
    not_json=(
        [call(0, "a", "f", '{"code":42xy}'), call(1, "b", "g", '{"y":2}')],
        calls(G_Y, failed=1),
    ),
    trailing_comma=(sent('{"x":1,}'), FAILS),
    code_fence=(sent("```json\n", '{"x":1}', "\n```"), FAILS),
    not_an_object=(call(0, "a", "f", "[1,2]"), call(1, "b", "g", "7"), calls(failed=2)),
    fragment_that_came_as_a_number=(sent('{"version":"', 1.10, '"}'), FAILS),
    nan=(sent('{"x":NaN}'), FAILS),
    overflow_to_infinity=(sent('{"x":1e999}'), FAILS),
    integer_too_long_to_convert=(sent('{"x":' + "9" * 5000 + "}"), FAILS),
    key_given_two_values=(sent('{"sum":5,"sum":500}'), FAILS),
    nested_key_given_two_values=(sent('{"a":[{"sum":5,"sum":500}]}'), FAILS),
    key_given_two_values_in_an_object=(sse(sent({"x": 1, "y": 2})).replace(b'"y"', b'"x"'), FAILS),
    markup_in_key=(sent('{"city<arg_key":"days</arg_key><arg_value>3"}'), FAILS),
)
def test_everything_else_fails_that_call_only(stream, expected):
    verify([stream, end()], expected)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('{"q":"ow', "cut off"),
        ('{"q":owl}', "not valid JSON"),
        ("[]", "not a JSON object"),
        ('{"q":1,"q":2}', "'q' was given two values"),
    ],
)
def test_a_failed_call_says_why_and_keeps_its_text_and_place(text, reason):
    turn = turn_of(sent(text), call(1, "b", "g", "{}"), end())
    failed, good = turn.calls
    assert reason in failed.reason
    assert (failed.id, failed.name, failed.raw, good.id) == ("a", "find", text, "b")


@pytest.mark.parametrize(
    ("fragments", "text"),
    [([' {"q": ', "1e2}\n"], '{"q": 1e2}'), (["{}", '{"q": "北"}'], '{"q":"北"}'), ([""], "")],
)
def test_a_call_keeps_the_models_own_spelling_where_it_can(fragments, text):
    assert turn_of(sent(*fragments), end()).tool_calls[0].text == text


def test_a_chunk_with_two_deltas_is_unreadable():
    chunk = sse(call(0, "a", "f", {"x": 1})).replace(b'"delta"', b'"delta": {}, "delta"')
    assert turn_of(chunk, delta("tool_calls")).outcome == "interrupted"


PRICE = '{"price":0.12345678901234567890,"note":"a\\nb"}'


@pytest.mark.parametrize(
    "fragments",
    [
        ["{}", PRICE],
        [PRICE, PRICE],
        [PRICE[:12], PRICE],
        [json.dumps(PRICE)],
        [PRICE.replace("\\n", "\n")],
    ],
)
def test_a_recovered_call_keeps_the_models_digits(fragments):
    assert turn_of(call(0, "a", "f"), more(0, *fragments), end()).tool_calls[0].text == PRICE
