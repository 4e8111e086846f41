"""What chat completions carry beside text and calls."""

import pytest

from fuzz.promises import of
from fuzz.wire import DONE, call, delta, end, say
from glmstream import Assembler, Limits, Source, SourcesFound, Usage
from tests.assembly.support import events_of, fed, turn_of

COUNTS = {"prompt_tokens": 10, "completion_tokens": 2, "cached_tokens": 4}


def test_null_is_a_keep_alive():
    assert turn_of(say("a"), "null", say("b"), end("stop")).content == "ab"
    assert fed([say("a"), None, delta("stop")])[-1].turn.outcome == "answer"


@pytest.mark.parametrize(
    "place",
    [
        {"x_groq": {"usage": COUNTS}},
        {"timings": {"prompt_n": 6, "cache_n": 4, "predicted_n": 2}},
        {"timings": {"prompt_n": 1}, "usage": COUNTS},
    ],
)
def test_usage_is_found_where_servers_put_it(place):
    assert turn_of(say("a"), delta("stop") | place, DONE).usage == Usage(10, 2, 12, 0, 4)


def test_search_results_and_citations_are_sources_once_each():
    pages = [{"link": "https://a.example/", "title": "A"}, {"link": "javascript:x"}, {"link": ""}]
    cited = [{"url_citation": {"url": f"https://{host}.example/"}} for host in "ab"]
    found = say("So") | {"web_search": pages}
    events = events_of(found, found, delta(annotations=cited), end("stop"))
    a, b = Source("https://a.example/", "A"), Source("https://b.example/")
    assert of(SourcesFound, events) == [SourcesFound((a,)), SourcesFound((b,))]
    assert events[-1].turn.sources == (a, b)


def detail(text=None, **fields):
    entry = {"type": "reasoning.text", "index": 0} | fields | ({"text": text} if text else {})
    return delta(reasoning=text, reasoning_details=[entry])


def test_reasoning_details_are_joined_in_their_order():
    hidden = {"type": "reasoning.encrypted", "data": "X"}
    stream = [detail("h"), detail("h"), detail("m"), detail(signature="S"), detail("so")]
    turn = turn_of(stream, detail(**hidden), detail(**hidden), end("stop"))
    text = {"type": "reasoning.text", "index": 0}
    assert turn.reasoning == "hhmso"
    assert turn.echo["reasoning_details"] == [
        text | {"text": "hhm", "signature": "S"},
        text | {"text": "so"},
        *[text | hidden] * 2,
    ]


def test_details_count_against_the_text_limit():
    hidden = detail(type="reasoning.encrypted", data="X" * 99)
    assert turn_of(hidden, end("stop"), limits=Limits(max_text_chars=99)).outcome == "client_limit"


@pytest.mark.parametrize(
    ("reason", "outcome"),
    [("tool_calls", "tool_calls"), ("stop", "interrupted"), (None, "interrupted")],
)
def test_on_a_route_that_names_call_endings_any_other_is_a_cut(reason, outcome):
    assembler = Assembler()
    assembler.names_call_endings = True
    for chunk in call(0, "a", "f", "{}"), delta(reason), DONE:
        assembler.feed(chunk)
    assert assembler.finish()[-1].turn.outcome == outcome
