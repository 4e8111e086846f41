"""When each event comes, and how it looks as JSON."""

import dataclasses
import json
import typing

import jsonschema
import pytest

import glmstream as g
from fuzz.promises import of
from fuzz.wire import DONE, call, delta, end, more, say, sse, think
from tests.assembly.support import FIND_OWL, events_of, notices


def test_each_event_comes_on_the_chunk_that_causes_it():
    feed = g.Assembler().feed
    assert feed(think("hm")) == [g.ReasoningDelta("hm")]
    assert feed(say("So")) == [g.ContentDelta("So")]
    assert feed(call(0, "a", "f", "")) == [g.Preamble("So"), g.ToolCallStarted("a", "f")]
    assert feed(call(0, arguments='{"x":"}"')) == [g.ToolCallDelta("a", '{"x":"}"')]
    ready = g.ToolCallReady(g.ToolCall("a", "f", {"x": "}"}))
    assert feed(call(0, arguments="}")) == [g.ToolCallDelta("a", "}"), ready]
    assert feed(call(0, arguments="\n")) == []
    assert feed(call(1, "b", "g")) == [g.ToolCallStarted("b", "g")]


@pytest.mark.parametrize("arguments", ["", "{}", {"x": 1}, '{"x":"\n"}', r'"{\"x\":1}"'])
def test_empty_or_recovered_arguments_are_ready_only_at_the_ending(arguments):
    assembler = g.Assembler()
    chunks = [call(0, "a", "f", arguments), *end()]
    assert not of(g.ToolCallReady, [event for chunk in chunks for event in assembler.feed(chunk)])
    assert of(g.ToolCallReady, assembler.finish())


def test_a_failed_turn_withdraws_a_ready_call():
    kinds = [event.type for event in events_of(FIND_OWL, end("network_error"))]
    assert kinds[-3:] == ["tool_call_ready", "tool_call_failed", "turn_finished"]


def test_a_finished_assembler_stays_as_it_is():
    assembler = g.Assembler()
    [finished] = assembler.finish()
    assert assembler.feed(say("late")) == assembler.finish() == []
    assert assembler.turn is finished.turn


async def test_aiter_events_yields_the_same_and_then_raises():
    stream = [think("hm"), say("So"), FIND_OWL, end("sensitive")]

    async def reads():
        for byte in sse(stream):
            yield bytes([byte])

    events = []
    with pytest.raises(g.ContentFilteredError) as raised:
        async for event in g.aiter_events(reads()):
            events.append(event)
    assert events == events_of(stream)
    assert raised.value.turn is events[-1].turn


@pytest.mark.parametrize(
    ("stream", "codes"),
    [
        ([think("hm"), say("So"), FIND_OWL, call(1, "b", "g", "{}"), end()], []),
        ([say("hi"), DONE], ["missing_finish_reason"]),
        ([say("hi"), delta("stop")], ["missing_done"]),
        ([say("<tool_"), say("call>f"), end("stop")], ["tool_markup"]),
        ([call(0, ..., "f", "{}"), end()], ["id_minted"]),
        ([call(0, "a", "f", ""), end()], ["arguments_recovered"]),
        ([call(0, "a", "f", {"x": 1}), end()], ["arguments_recovered"]),
        ([FIND_OWL, more(0, '{"q":"owl"}'), end()], ["arguments_recovered"]),
        ([call(0, "m", type="mcp"), call(0, type="mcp"), end("stop")], ["foreign_call"]),
    ],
)
def test_what_was_odd_gets_one_notice(stream, codes):
    assert notices(events_of(stream)) == codes


def previews(*fragments):
    events = events_of(call(0, "a", "f"), more(0, *fragments), end(), argument_deltas=True)
    return [(event.path, event.value) for event in of(g.ArgumentDelta, events)]


@pytest.mark.parametrize(
    ("fragments", "shown"),
    [
        (['{"pa', 'th":"a', "\\", 'nb"}'], [(("path",), "a"), (("path",), "\nb")]),
        ([r'{"s":"\ud8', r"3e\udd", '89"}'], [(("s",), "🦉")]),
        (['{"n":1', "2", ',"t":tr', "ue}"], [(("n",), 12), (("t",), True)]),
        (['{"r":[{"k":null},[],""]}'], [(("r", 0, "k"), None), (("r", 1), []), (("r", 2), "")]),
        (["{}", '{"x":1}'], [(("x",), 1)]),
        (['{"x":1}', '{"x":1}'], [(("x",), 1)]),
        (['{"x":1,"y":NaN,"z":2}'], [(("x",), 1)]),
        (['["x"]'], []),
    ],
)
def test_argument_deltas_show_decoded_values_by_path(fragments, shown):
    assert previews(*fragments) == shown


def test_argument_deltas_are_opt_in():
    assert not of(g.ArgumentDelta, events_of(FIND_OWL, end()))


CALL = g.ToolCall("a", "f", {"n": 10**30, "f": 1.0, "s": "北\n"}, text="{ }")
FAILURE = g.Failure("rate_limit", "busy", True, 429, "1305", "r1", 1.5)
FAILED = g.FailedCall("b", "", "no name", "{", 1)
SAMPLES = [
    g.SourcesFound((g.Source("https://example.org", "Example"),)),
    g.ContextTrimmed(900, 500, True, g.Usage(400, 20, 420, estimated=True)),
    g.MessageAdded("m1", "Also this"),
    g.SubagentEvent("a", g.SubagentEvent("b", g.ContentDelta("Hi"))),
    g.ReasoningDelta("hm"),
    g.ContentDelta("a\nb"),
    g.Preamble("So"),
    g.ToolCallStarted("a", "f"),
    g.ToolCallDelta("a", "{"),
    g.ArgumentDelta("a", ("rows", 0, "0"), -(10**30)),
    g.ToolCallReady(CALL),
    g.ToolCallFailed("b", "", "no name", "{"),
    g.Notice("missing_done", "…"),
    g.TurnFinished(g.Turn("tool_calls", "hm", "So", (CALL,), (FAILED,), "stop", g.Usage(1, 2, 3))),
    g.TurnStarted(1, 2),
    g.TurnRetrying("empty", 0.5),
    g.ApprovalRequested(CALL),
    g.ToolRunning("a", "f"),
    g.ToolProgress("a", {"done": [1, None]}),
    g.ToolResult("a", "f", "{}", "denied"),
    g.RunFinished(
        g.RunResult(
            "paused",
            messages=[{"role": "user", "content": "hi"}],
            pending=(g.PendingCall(CALL, "approval", "a"),),
            error=FAILURE,
        )
    ),
]


def test_every_kind_of_event_has_a_sample():
    assert {type(event) for event in SAMPLES} == set(typing.get_args(g.Event))


@pytest.mark.parametrize("event", SAMPLES, ids=lambda event: event.type)
def test_an_event_is_one_line_of_json_that_fits_the_schema_and_comes_back(event):
    line = g.event_to_json(event)
    assert "\n" not in line
    jsonschema.Draft202012Validator(g.event_schema()).validate(json.loads(line))
    assert g.event_from_json(line) == event
    assert g.event_to_json(g.event_from_json(line)) == line


@pytest.mark.parametrize("event", SAMPLES, ids=lambda event: event.type)
def test_an_event_is_frozen_and_slotted(event):
    assert not hasattr(event, "__dict__")
    with pytest.raises(dataclasses.FrozenInstanceError):
        event.type = "other"


@pytest.mark.parametrize("value", [{"text": "hi"}, {"type": "other"}, {"type": "preamble"}, []])
def test_other_json_is_no_event(value):
    assert not jsonschema.Draft202012Validator(g.event_schema()).is_valid(value)
    with pytest.raises(ValueError):
        g.event_from_json(json.dumps(value))
