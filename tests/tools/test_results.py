"""What a tool is given, and what the model hears back."""

import asyncio
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial

import numpy
import pytest
from pydantic import BaseModel, Field, SecretStr

from glmstream import (
    ConfigurationError,
    Source,
    ToolContext,
    ToolError,
    ToolProgress,
    ToolResult,
    ToolReturn,
    Transcript,
    tool,
)
from glmstream.tools import result_of
from tests.agent.support import calls, contents, of, scripted, watch
from tests.tools.support import error_of, told

PIXEL = "data:image/png;base64,eA=="


@dataclass
class Forecast:
    city: str
    day: date


class Price(BaseModel):
    amount: Decimal


class Account(BaseModel):
    avatar: bytes
    password: str = Field(exclude=True)
    token: SecretStr


class Odd:
    def __str__(self):
        return "odd"


class Unprintable:
    def __str__(self):
        raise ValueError


def circular():
    value = {"name": "loop"}
    value["self"] = value
    return value


def raising(error, **options):
    def fail():
        raise error

    return tool(fail, **options)


@pytest.mark.parametrize(
    ("value", "content"),
    [
        ('plain "text"', 'plain "text"'),
        ("", '""'),
        (None, "null"),
        (Forecast("北京", date(2027, 1, 2)), '{"city":"北京","day":"2027-01-02"}'),
        ([Price(amount="1.10")], '[{"amount":"1.10"}]'),
        ({1: 2**70, "x": float("nan")}, '{"1":1180591620717411303424,"x":"NaN"}'),
        ("half \ud83d", "half \ufffd"),
        ({"ok": 1, "odd": [Odd(), b"\x89PNG"]}, '{"ok":1,"odd":["odd","<4 bytes>"]}'),
        ({"caf\udce9": Forecast("\udce9", None)}, '{"caf\ufffd":{"city":"\ufffd","day":null}}'),
        ([Unprintable(), 1], '["<Unprintable>",1]'),
        (circular(), '{"name":"loop","self":"..."}'),
        ({"mean": numpy.float32(1.5), "ids": numpy.arange(2)}, '{"mean":1.5,"ids":[0,1]}'),
        ({numpy.int64(1): numpy.bool_(True)}, '{"1":true}'),
        (
            Account(avatar=b"\xff", password="x", token="y"),
            '{"avatar":"<1 bytes>","token":"**********"}',
        ),
        ([ToolReturn("chart", images=[PIXEL])], '["chart"]'),
    ],
    ids=lambda value: type(value).__name__,
)
async def test_results_are_serialised(value, content):
    assert await told(tool(lambda: value, name="t"), {}) == [content]


async def test_a_long_result_keeps_its_head_and_its_tail():
    made = tool(lambda size: "一二三四五六"[:size], name="t")
    assert await told(made, {"size": 5}, {"size": 6}, max_result_chars=5) == [
        "一二三四五",
        "一二三\n[Truncated: 1 of 6 characters are left out here.]\n五六",
    ]


def test_only_the_value_of_a_tool_return_is_text_for_the_model():
    source = Source("https://example.com/a", "A")
    returned = ToolReturn({"rows": 2}, [PIXEL], {"day": date(2027, 1, 2)}, [source])
    assert result_of("c0", "t", returned) == ToolResult(
        "c0", "t", '{"rows":2}', images=(PIXEL,), ui={"day": "2027-01-02"}, sources=(source,)
    )


@pytest.mark.parametrize(
    "url", ["eA==", "file:///a.png", "data:text/html;base64,eA==", PIXEL + "'"]
)
def test_an_unusable_url_costs_only_itself(url, caplog):
    sources = [Source(" JavaScript:alert(1)"), Source("/docs/1")]
    result = result_of("c0", "t", ToolReturn("paid", [url, PIXEL], sources=sources))
    assert (result.images, result.sources) == ((PIXEL,), (Source("/docs/1"),))
    assert result.content == "paid\n[Images left out, for want of an http or data URL: 1]"
    assert "unusable URL" in caplog.text


@pytest.mark.parametrize("extras", [{"images": PIXEL}, {"images": [b"x"]}, {"sources": ["a"]}])
def test_a_tool_return_refuses_the_wrong_types(extras):
    with pytest.raises(TypeError, match="must be a list"):
        ToolReturn("done", **extras)


async def test_large_arguments_are_refused():
    made = tool(lambda text: text, name="t")
    error = await error_of(made, {"text": "x" * 20}, max_argument_chars=20)
    assert error["error_code"] == "arguments_too_large"


async def test_a_tool_error_reaches_the_model():
    error = ToolError("Slow down.", code="busy", retryable=True, retry_after_ms=500)
    assert await error_of(raising(error), {}) == {
        "ok": False,
        "error_code": "busy",
        "error": "Slow down.",
        "retryable": True,
        "retry_after_ms": 500,
    }


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(("read_only", "code"), [(True, "tool_failed"), (False, "outcome_unknown")])
@pytest.mark.parametrize(
    "kind",
    [ValueError, TimeoutError, SystemExit, StopIteration, asyncio.CancelledError, BaseException],
)
async def test_other_exceptions_are_logged_and_masked(kind, read_only, code, is_async, caplog):
    async def fail():
        raise kind("hunter2")

    make = partial(tool, fail) if is_async else partial(raising, kind("hunter2"))
    error = await error_of(make(read_only=read_only), {})
    assert error["error_code"] == code
    assert "hunter2" not in error["error"]
    assert "hunter2" in caplog.text


async def test_declared_errors_mean_that_nothing_happened():
    named = await error_of(raising(KeyError("A17"), errors=(LookupError,)), {})
    other = await error_of(raising(OSError("A17"), errors=(LookupError,)), {})
    assert (named["error_code"], named["error"]) == ("tool_error", "KeyError: 'A17'")
    assert other["error_code"] == "outcome_unknown"
    with pytest.raises(ConfigurationError, match="tuple of exceptions"):
        raising(KeyError(), errors=KeyError)


@pytest.mark.parametrize(
    ("read_only", "code", "retryable"), [(True, "timeout", True), (False, "outcome_unknown", False)]
)
async def test_a_timeout(read_only, code, retryable):
    async def hang():
        await asyncio.Event().wait()

    error = await error_of(tool(hang, read_only=read_only, timeout=0.01, errors=(OSError,)), {})
    assert (error["error_code"], error["retryable"]) == (code, retryable)


async def test_the_context_has_the_id_the_deps_and_a_key_for_each_call():
    @tool(repeatable=True)
    def describe(context: ToolContext):
        return f"{context.call_id} {context.deps} {context.idempotency_key}"

    first, second = map(str.split, await told(describe, {}, {}, deps="ann"))
    assert (first[:2], second[:2]) == (["c0", "ann"], ["c1", "ann"])
    assert first[2] != second[2]


async def test_progress_reaches_the_ui_in_order_and_never_the_model():
    def work(context: ToolContext):
        for value in 1, Odd(), date(2027, 1, 2):
            context.progress(value)
        return "done"

    events, result = await watch(scripted([work], calls(("work", {}))).stream("Go"))
    assert of(ToolProgress | ToolResult, events) == [
        ToolProgress("c0", 1),
        ToolProgress("c0", "odd"),
        ToolProgress("c0", "2027-01-02"),
        ToolResult("c0", "work", "done"),
    ]
    assert contents(result.messages) == ["done"]


def rows(fails):
    yield 1
    if fails:
        raise ConnectionResetError


async def async_rows(fails):
    for row in rows(fails):
        yield row


async def awaited_rows(fails):
    return rows(fails)


@pytest.mark.parametrize(
    "make", [rows, async_rows, awaited_rows, lambda fails: ToolReturn(rows(fails))]
)
async def test_an_iterator_is_read_as_part_of_the_call(make):
    made = tool(lambda fails: make(fails), name="export")
    assert await told(made, {"fails": False}) == ["[1]"]
    assert (await error_of(made, {"fails": True}))["error_code"] == "outcome_unknown"


async def test_an_iterator_that_was_used_up_does_not_read_as_empty():
    [content] = await told(tool(lambda: {"rows": rows(True)}, name="export"), {})
    assert content == '{"rows":"<an iterator that could not be read>"}'


@pytest.mark.parametrize(("code", "stored"), [(404, "404"), ("", "tool_error")])
async def test_any_error_code_can_be_read_back(code, stored):
    def find():
        raise ToolError("Gone.", code=code, retryable=1)

    result = await scripted([find], calls(("find", {}))).run("Go")
    for again in Transcript.from_json(result.transcript.to_json()), Transcript(result.messages):
        assert [entry.error_code for entry in again.entries if entry.type == "result"][-1] == stored


@pytest.mark.parametrize(
    "options", [{"read_only": lambda _: False}, {"repeatable": "false"}, {"timeout": "5"}]
)
def test_an_option_of_the_wrong_type_is_refused(options):
    with pytest.raises(ConfigurationError, match=next(iter(options))):
        tool(lambda: None, name="t", **options)
