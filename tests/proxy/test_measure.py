"""Stock clients on the shared streams, where those are present."""

import pytest

from benchmarks import guard


@pytest.mark.parametrize("client", guard.CLIENTS.values(), ids=guard.CLIENTS)
def test_no_stream_goes_wrong_through_the_proxy(captures, client):
    small, recorded = (guard.load(captures.parent, name) for name in ("cases", "captures"))
    verdicts = guard.measure(small + recorded, client, proxied=True)
    assert {name: each for name, each in verdicts.items() if each != guard.RIGHT} == {}


@pytest.mark.parametrize("client", guard.CLIENTS.values(), ids=guard.CLIENTS)
def test_nor_does_a_recording_in_anthropics_dialect(captures, client):
    verdicts = guard.measure(guard.load(captures.parent, "anthropic"), client, proxied=True)
    assert set(verdicts.values()) == {guard.RIGHT}


@pytest.mark.parametrize(
    ("got", "outcome", "verdict"),
    [
        (guard.Got("tool_calls", "", [["f", {"n": 1}]]), "tool_calls", guard.RIGHT),
        (guard.Got("tool_calls", "", [["f", {"n": 1.0}]]), "tool_calls", guard.WRONG_CALL),
        (guard.Got("stop", "", []), "tool_calls", guard.WRONG_CALL),
        (guard.Got("tool_calls", "?", [["f", {"n": 1}]]), "tool_calls", guard.WRONG_TEXT),
        (None, "tool_calls", guard.LOST),
        (guard.Got(None, "", []), "interrupted", guard.FALSE_SUCCESS),
        (guard.Got("length", "", []), "length", guard.RIGHT),
    ],
)
def test_the_measure_tells_right_from_wrong(got, outcome, verdict):
    calls = [{"name": "f", "arguments": {"n": 1}}]
    expect = {"outcome": outcome, "content": "", "calls": calls, "failed": 0}
    assert guard.judge(got, expect) == verdict
