"""The shortcut for look-alike events changes nothing. The oracle is a reader that lacks it."""

from contextlib import suppress
from unittest.mock import patch

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from glmstream import Assembler, ContentDelta, GLMStreamError, Limits, iter_events

DELTAS = [
    '{"content":%s}',
    '{"content": %s,"reasoning":null}',
    '{"reasoning_content":%s,"content":""}',
    '{"reasoning_content":%s,"reasoning":"ab"}',
    '{"reasoning_content":"ab","reasoning":%s}',
    '{"reasoning":%s,"content":"ab"}',
    '{"content":%s,"refusal":"no"}',
    '{"content":%s,"x":{"content":"ab"}}',
    '{"content":%s},"finish_reason":"stop","x":{}',
    '{"content":%s},"usage":{"total_tokens":99},"x":{}',
    '{"x":{"content":%s},"content":"ab"}',
    '{},"message":{"content":%s}',
    '{"tool_calls":[{"index":0,"function":{"arguments":%s}}]}',
    '{"tool_calls":[{"index":1,"function":{"arguments":%s}}]}',
    '{"tool_calls":[{"index":0,"function":{"arguments":%s}},{"index":1}]}',
    '{"tool_calls":[{"index":0,"id":"a","function":{"name":"f","arguments":%s}}]}',
    '{"tool_calls":[{"index":0,"id":"b","function":{"name":"g","arguments":%s}}]}',
    '{"tool_calls":[{"index":1,"id":"c","function":{"name":"f","arguments":%s}}]}',
    '{"tool_calls":[{"function":{"name":"f","arguments":%s}}]}',
    '{"content":"ab","tool_calls":[{"index":0,"function":{"arguments":%s}}]}',
    '{"reasoning":%s,"reasoning_details":[{"type":"reasoning.text","text":%s}]}',
    '{"reasoning":%s,"reasoning_details":[{"type":"reasoning.text","text":"ab"}]}',
    '{"reasoning":%s,"reasoning_details":[{"type":"reasoning.text","text":%s,"signature":"s"}]}',
    '{"reasoning_details":[{"type":"reasoning.text","text":"ab"}],"reasoning":%s,"x":{"text":%s}}',
    '{"reasoning_details":[{"type":"reasoning.text","text":%s}],"reasoning":%s}',
]
COMPLETIONS = [f'{{"choices":[{{"index":0,"delta":{delta}}}]' for delta in DELTAS]
_DELTA = '{"type":"content_block_delta","index":%d,"delta":{"type":"%s_delta","%s":%%s}'
MESSAGES = [
    *(_DELTA % (index, kind, kind) for kind in ("text", "thinking") for index in (0, 1)),
    *(_DELTA % (index, "input_json", "partial_json") for index in (1, 2)),
    _DELTA % (0, "signature", "signature"),
    '{"type":"content_block_stop","index":1',
    '{"type":"message_delta","delta":{"stop_reason":"tool_use"}',
]
OPENING = (
    'data: {"type":"message_start","message":{}}\n\ndata: {"type":"content_block_start",'
    '"index":1,"content_block":{"type":"tool_use","id":"a","name":"f","input":{}}}\n\n'
)
VALUES = ['"ab"', '"c"', '"想"', '"<think>"', r'"{\"a\":1"', '"}"', r'"\"}}]"', r'"\\"', '""']
ODD_VALUES = [
    *(r'"\ud83e"', r'"\udd89"', "null", "7", '{"a":1}', '"cut', r'"\"', '"a\n\nb"', '\n"a"'),
    *('"a","refusal":"b"', '"a","arguments":"b"', '"a\rb"', '"\udcff"', '"a" ', '"[[[[[["'),
]
# What stands before the chunk, and after all of it but its last brace.
FRAMES = [
    *(("data: ", end) for end in ("}\n\n", "   }\r\n\r\n", ',"obfuscation":"x9"}\n\n')),
    ("event: delta\ndata:", "}\n\n"),
    ("data: ", ',"usage":{"total_tokens":%n,"prompt_tokens_details":{"cached_tokens":%n}}}\n\n'),
]
ODD_FRAMES = [
    *((start, "}\n\n") for start in ("event: error\ndata: ", "id: 1\ndata: ", ": ", "\ndata: ")),
    *(("data: ", end) for end in ("}\n", "}", "}\r\r", "}\n\n\n", "}\nevent: error\n\n")),
    ("data: ", ',"obfuscation":"x","error":"y"}\n\n'),
    ("data: ", "}\n\nevent: error\n"),
    ("data: ", ',"usage":{"prompt_tokens":%n},"error":{"code":1}}\n\n'),
    ("data: ", ',"usage":{"prompt_tokens":%n},"x":{}}\n\n'),
]
THOUGHT = 'data: {"choices":[{"delta":{"reasoning":"a"}}]}\r\r'
ONE = '{"total_tokens":1}'
LIMITS = [{}, {"max_chunks": 6}, {"max_text_chars": 6}, {"max_argument_chars": 9}]
LIMITS += [{"max_event_bytes": 62}, {"max_response_bytes": 333}, {"max_depth": 3}]


def runs(chunks):
    """Each run repeats one chunk in one frame, with now and then an odd value or frame."""
    value = st.sampled_from(VALUES * 5 + ODD_VALUES)
    odd_frame = st.sampled_from([None] * 60 + ODD_FRAMES + FRAMES)
    events = st.lists(st.tuples(value, odd_frame), min_size=1, max_size=6)
    frame = st.sampled_from(FRAMES * 6 + ODD_FRAMES)
    return st.lists(st.tuples(st.sampled_from(chunks), frame, events), max_size=4).map(spell)


def spell(runs):
    return [
        chunk.replace("%s", value).join(odd_frame or frame).replace("%n", str(len(value)))
        for chunk, frame, events in runs
        for value, odd_frame in events
    ]


def events_of(reads, **limits):
    seen = []
    with suppress(GLMStreamError):
        seen.extend(iter_events(reads, limits=Limits(**limits)))
    return seen


def check(texts, limits, size=50):
    reads = [text.encode(errors="surrogateescape") for text in texts]
    body = b"".join(reads)
    with patch("glmstream.assembly.shortcut.Shortcut.learn"):
        wanted = events_of([body], **limits)
    cut_anywhere = [body[at : at + size] for at in range(0, len(body), size)]
    for each in (reads, [body], cut_anywhere):
        assert events_of(each, **limits) == wanted


@settings(max_examples=max(settings().max_examples, 500))
@given(
    runs(COMPLETIONS) | runs(MESSAGES).map(lambda events: [OPENING, *events]),
    st.sampled_from(LIMITS),
    st.integers(1, 200),
)
def test_the_shortcut_changes_no_event(texts, limits, size):
    check(texts, limits, size)


@pytest.mark.parametrize("chunk", COMPLETIONS + MESSAGES)
def test_nor_with_any_one_oddity_among_look_alikes(chunk):
    opening, usual = [OPENING] * (chunk in MESSAGES), ['"ab"', '"ab"', '"cd"', '"efg"']
    for frame in FRAMES + ODD_FRAMES:
        alike = spell([(chunk, frame, [(value, None) for value in usual])])
        for other in FRAMES[-2:]:
            check([*opening, *alike, *spell([(chunk, other, [('"h"', None)])]), *alike], {})
        check([*opening, *[THOUGHT + alike[0]] * 3], {})
    for value in VALUES + ODD_VALUES:
        check(opening + spell([(chunk, FRAMES[0], [(v, None) for v in (*usual, value)])]), {})


@pytest.mark.parametrize(
    "ends",
    [
        (',"usage":{}}],"x":{}}', ',"usage":{}}'),
        [f'}}],"x_groq":{{"usage":{{"total_tokens":7}}}},"usage":{u}}}' for u in (ONE, "{}")],
    ],
    ids=["not the last value", "not the only one"],
)
def test_a_count_that_is_not_plainly_the_chunks_own_takes_the_full_path(ends):
    check([f'data: {{"choices":[{{"delta":{{"content":"a"}}{end}\n\n' for end in ends], {})


def test_the_shortcut_keeps_the_limit_on_an_event():
    check(spell([(COMPLETIONS[0], FRAMES[0], [('"a"', None), (f'"{"a" * 99}"', None)])]), LIMITS[4])


@pytest.fixture
def parsed(monkeypatch):
    """The payloads that took the full path."""
    parsed = []
    monkeypatch.setattr(
        "glmstream.assembly.assembler.loads", lambda text: parsed.append(text) or orjson.loads(text)
    )
    return parsed


@pytest.mark.parametrize("per_read", [1, 7])
@pytest.mark.parametrize("chunk", [COMPLETIONS[0], COMPLETIONS[-5], MESSAGES[0]])
def test_look_alike_events_are_parsed_whole_only_once(parsed, chunk, per_read):
    events = spell([(chunk, FRAMES[0], [(f'"{n}"', FRAMES[n % 3]) for n in range(100)])])
    reads = ["".join(events[at : at + per_read]).encode() for at in range(0, 100, per_read)]
    opening = [b'data: {"type":"message_start","message":{}}\n\n'] * (chunk in MESSAGES)
    assert [event.text for event in events_of(opening + reads)[:-1]] == [*map(str, range(100))]
    assert len(parsed) == len(opening) + 1


def calls_with(fragment, opening=""):
    """Calls whose further fragments are all `fragment`, but for the index."""
    first = '{"index":%d,"id":"c%d","function":{"name":"f","arguments":"{\\"a\\":\\""}}'
    event = 'data: {"choices":[{"delta":{"tool_calls":[%s]}}]%s}\n\n'
    return "".join(
        event % (first % (n, n), opening) + f"data: {fragment.replace('N', str(n))}\n\n" * 3
        for n in range(3)
    ).encode()


BARE = '{"choices":[{"delta":{"tool_calls":[{"index":N,"function":{"arguments":"b"}}]}}]}'


def test_a_calls_fragments_are_expected_to_look_like_the_last_calls(parsed):
    turn = events_of([calls_with(BARE)])[-1].turn
    assert [call.raw for call in turn.failed_calls] == ['{"a":"bbb'] * 3
    assert len(parsed) == 3 + 1


@pytest.mark.parametrize(
    ("fragment", "opening"),
    [
        (BARE.replace('"function"', '"index":0,"function"'), ""),
        (
            BARE.replace(
                '"tool_calls":[{"index":N',
                '"x":{"tool_calls":[{"index":N,"y":1}]},"tool_calls":[{"index": 0',
            ),
            "",
        ),
        (BARE[:-1] + ',"usage":{"prompt_tokens":1}}', ',"usage":{"prompt_tokens":2}'),
    ],
)
def test_no_fragment_is_expected_that_could_mean_something_else(fragment, opening):
    body = calls_with(fragment, opening)
    with patch("glmstream.assembly.shortcut.Shortcut.learn"):
        wanted = events_of([body])
    assert events_of([body]) == wanted


def test_the_shortcut_comes_back_after_events_that_all_differ(parsed):
    event = 'data: {"n":%d,"choices":[{"delta":{"content":"a"}}]}\n\n'
    body = "".join(event % min(n, 50) for n in range(5000)).encode()
    assert events_of([body])[:-1] == [ContentDelta("a")] * 5000
    assert len(parsed) < 1500


def test_a_running_count_takes_the_shortcut_and_is_kept(parsed):
    event = 'data: {"choices":[{"delta":{"content":"a"}}],"usage":{"total_tokens":%d}}\n\n'
    turn = events_of((event % n).encode() for n in range(100))[-1].turn
    assert (turn.content, turn.usage.total_tokens, len(parsed)) == ("a" * 100, 99, 1)


def test_payloads_that_were_framed_elsewhere_are_parsed_whole_only_once(parsed):
    assembler, payload = Assembler(), b'{"choices":[{"delta":{"content":"%d"}}]}'
    texts = [event.text for n in range(100) for event in assembler.feed(payload % n)]
    assert (texts, len(parsed)) == ([*map(str, range(100))], 1)
