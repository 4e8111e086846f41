"""What `glmstream probe` asks, and how it reads each reply. No I/O.

A finding is made of our own words only, so that a report can be shared as it is.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from glmstream.cli.wording import count
from glmstream.client import tool_choice_for_anthropic
from glmstream.core import Failure, Message, Turn, dumps

Verdict = Literal["passed", "failed", "enforced", "ignored", "rejected", "inconclusive"]


@dataclass(frozen=True, slots=True)
class Finding:
    """A verdict, and what it rests on."""

    verdict: Verdict
    detail: str = ""


@dataclass(frozen=True, slots=True)
class Sample:
    """A reply, and the most fragments that any of its calls came in."""

    turn: Turn
    fragments: int

    @property
    def called(self) -> list[str]:
        """The names in all calls, good or failed."""
        return [call.name for call in self.turn.calls]


@dataclass(frozen=True, slots=True)
class Check:
    """One request, and the rule for a reply that ended cleanly."""

    name: str
    title: str
    messages: list[Message]
    read: Callable[[Sample], Finding]
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The request fields under test, to be sent as they are."""
    control: str | None = None
    """The check that sends the same prompt without `fields`."""

    def request_in(self, dialect: str) -> tuple[Sequence[dict[str, Any]], Mapping[str, Any]]:
        """The tools, and `fields` as this dialect has them."""
        if dialect != "anthropic" or not self.fields:
            return TOOLS, self.fields
        if "tool_stream" in self.fields:
            eager = {"eager_input_streaming": True}
            return [tool | {"function": tool["function"] | eager} for tool in TOOLS], {}
        return TOOLS, {"tool_choice": tool_choice_for_anthropic(self.fields)}

    def judge(self, sample: Sample, earlier: Mapping[str, Finding]) -> Finding:
        """The finding for `sample`, given those of earlier checks by name."""
        turn = sample.turn
        control = earlier[self.control].verdict if self.control else "passed"
        if turn.error:
            refused = turn.error.kind == "invalid_request" and control != "rejected"
            return Finding("rejected" if refused else "inconclusive", _describe(turn.error))
        if turn.outcome == "length":
            return Finding("inconclusive", "cut short; raise --max-tokens")
        if turn.outcome == "empty":
            return Finding("inconclusive", "an empty reply")
        finding = self.read(sample)
        # Obeying proves nothing unless the model does the opposite when left alone.
        if finding.verdict == "enforced" and control != "passed":
            return Finding("inconclusive", "the model may do this unforced")
        return finding


def _describe(failure: Failure) -> str:
    parts = [f"{failure.kind.replace('_', ' ')} error"]
    parts += [f"HTTP {failure.status}"] if failure.status else []
    parts += [f"code {failure.code}"] if failure.code and failure.code.isdecimal() else []
    return ", ".join(parts)


def _definition(name: str, description: str, parameter: str) -> dict[str, Any]:
    properties = {parameter: {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": [parameter]}
    about = {"name": name, "description": description, "parameters": schema}
    return {"type": "function", "function": about}


TOOLS = (
    _definition("get_time", "The local time in a city.", "city"),
    _definition("get_weather", "The current weather in one city.", "city"),
    _definition("count_words", "The number of words in a text.", "text"),
)


def _ask(prompt: str) -> list[Message]:
    return [{"role": "user", "content": prompt}]


def _answered(result: Mapping[str, Any]) -> list[Message]:
    """A conversation in which `get_weather` has just returned `result`."""
    call_id = "probe0001"  # Mistral takes nine letters or digits only.
    function = {"name": "get_weather", "arguments": '{"city":"Paris"}'}
    calls = [{"id": call_id, "type": "function", "function": function}]
    return [
        *_ask("Get the weather in Paris, once. Then quote the station or error code it returns."),
        {"role": "assistant", "content": "", "reasoning_content": "One call.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": call_id, "content": dumps(result).decode()},
    ]


def _calls_for_weather(*cities: str) -> Callable[[Sample], Finding]:
    def read(sample: Sample) -> Finding:
        if len(sample.called) != len(cities):
            return Finding("failed", f"made {count(len(sample.called), 'call')}")
        if set(sample.called) != {"get_weather"}:
            return Finding("failed", "called another tool")
        asked = " ".join(str(call.arguments.get("city")) for call in sample.turn.tool_calls)
        if not all(city in asked.lower() for city in cities):
            return Finding("failed", "wrong or broken arguments")
        return Finding("passed")

    return read


def _calls_nothing(sample: Sample) -> Finding:
    return Finding("failed", "called a tool") if sample.called else Finding("passed")


def _quotes(code: str) -> Callable[[Sample], Finding]:
    def read(sample: Sample) -> Finding:
        if code in sample.turn.content:
            return Finding("passed")
        return Finding("failed", "called again" if sample.called else "the answer left it out")

    return read


def _streams(sample: Sample) -> Finding:
    if sample.fragments > 1:
        return Finding("passed", count(sample.fragments, "fragment"))
    if any(len(call.text) > len(_PASSAGE) / 2 for call in sample.turn.tool_calls):
        return Finding("ignored", "the arguments came whole")
    return Finding("inconclusive", "made no long call")


def _calls_something(sample: Sample) -> Finding:
    return Finding("enforced") if sample.called else Finding("ignored", "made no call")


def _calls_for_time(sample: Sample) -> Finding:
    if set(sample.called) == {"get_time"}:
        return Finding("enforced")
    return Finding("ignored", "called another tool" if sample.called else "made no call")


def _calls_once(sample: Sample) -> Finding:
    if len(sample.called) == 1:
        return Finding("enforced")
    made = f"made {count(len(sample.called), 'call')}"
    return Finding("ignored" if sample.called else "inconclusive", made)


_ONE_CITY = _ask("What is the weather in Paris right now?")
_TWO_CITIES = _ask("Get the weather in Paris and in Tokyo. Make both calls at once, in this turn.")
_NO_TOOL = _ask("Do not call any tool. Reply with the one word: hello")
_PASSAGE = "The quick brown fox jumps over the lazy dog, then naps in the afternoon sun. " * 4
_STATION, _FAULT = "KX7431", "QZ9052"  # Nothing that a model could guess.

BASICS = (
    Check("right_tool", "the right tool", _ONE_CITY, _calls_for_weather("paris")),
    Check("no_tool", "no tool when told so", _NO_TOOL, _calls_nothing),
    Check("two_calls", "two calls in a turn", _TWO_CITIES, _calls_for_weather("paris", "tokyo")),
    Check(
        "tool_result",
        "a result reaches the answer",
        _answered({"celsius": 14, "station": _STATION}),
        _quotes(_STATION),
    ),
    Check(
        "tool_error",
        "an error reaches the answer",
        _answered({"ok": False, "error_code": _FAULT, "error": "Offline.", "retryable": False}),
        _quotes(_FAULT),
    ),
)
"""What any tool loop needs."""

FIELDS = (
    Check(
        "tool_stream",
        "tool_stream=true",
        _ask(f"Call count_words with all of this text: {_PASSAGE}"),
        _streams,
        {"tool_stream": True},
    ),
    Check(
        "tool_choice_required",
        "tool_choice=required",
        _NO_TOOL,
        _calls_something,
        {"tool_choice": "required"},
        control="no_tool",
    ),
    Check(
        "tool_choice_function",
        "tool_choice=<function>",
        _ONE_CITY,
        _calls_for_time,
        {"tool_choice": {"type": "function", "function": {"name": "get_time"}}},
        control="right_tool",
    ),
    Check(
        "parallel_tool_calls_false",
        "parallel_tool_calls=false",
        _TWO_CITIES,
        _calls_once,
        {"parallel_tool_calls": False},
        control="two_calls",
    ),
)
"""Request fields that a server may honour, ignore or reject."""

CHECKS = BASICS + FIELDS
