"""The one form of arguments that policies, repeat detection and handlers share."""

import json
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Literal
from uuid import UUID, uuid4

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from glmstream import LocalExecutor, Tool, ToolCall, ToolError, tool
from glmstream.tools import Gate, effective_arguments, fingerprint
from tests.tools.test_definitions import INT, TEXT, defined, obj
from tests.tools.test_functions import taking


class Options(BaseModel):
    recursive: bool = True
    owners: list[str] = Field(default_factory=lambda: ["root"])
    request: UUID = Field(default_factory=uuid4)
    token: SecretStr = SecretStr("hunter2")


class Job(BaseModel):
    options: Options = Field(default_factory=Options)
    limit: int = None


class ByNumber(BaseModel):
    ids: list[int]
    force: bool = False


class ByName(BaseModel):
    ids: list[str]
    force: bool = True


OPTIONS = {"recursive": True, "owners": ["root"]}


@pytest.mark.parametrize(
    ("hint", "sent", "effective"),
    [
        (list[Options], [{}, '{"recursive": "false"}'], [OPTIONS, OPTIONS | {"recursive": False}]),
        (dict[str, Options | None], {"a": {}, "b": None}, {"a": OPTIONS, "b": None}),
        (Job, {}, {"options": OPTIONS, "limit": None}),
        (ByNumber | ByName, {"ids": ["a"]}, {"ids": ["a"], "force": True}),
        (ByNumber | ByName, {"ids": [1]}, {"ids": [1], "force": False}),
        (Decimal, "19.90", 19.9),
        (Decimal | None, "2.0e1", 20),
        (Decimal, "1.2345678901234567890", "1.234567890123456789"),
        (Decimal | str, "007", "007"),
    ],
)
def test_the_form_has_defaults_at_every_depth_and_passes_again(hint, sent, effective):
    made = taking(hint)
    first, keywords = made.validate({"value": sent})
    assert first == {"value": effective}
    assert made.validate(json.dumps(first))[0] == first
    if isinstance(effective, dict) and "force" in effective:
        assert keywords["value"].force is effective["force"]


def test_a_model_still_knows_which_fields_were_sent():
    options = taking(Options).validate({"value": {"recursive": True}})[1]["value"]
    assert options.model_fields_set == {"recursive"}


def test_a_definitions_handler_gets_the_defaults_that_its_schema_allows():
    nested = obj(a=obj(b=INT | {"default": 1}) | {"default": {}})
    assert defined(nested).validate({}) == ({"a": {"b": 1}},) * 2
    assert defined(obj(a=INT | {"default": None})).validate({}) == ({"a": None}, {})
    assert defined(obj(a={"$ref": "#", "default": {}})).validate({})[0] == {"a": {"a": {}}}


@pytest.mark.parametrize("text", ["[1.234567890123456789, 1.10]", '"[1.234567890123456789, 1.10]"'])
def test_a_decimal_keeps_the_models_digits(text):
    @tool
    def send(amounts: list[Decimal], fee: float): ...

    effective, keywords = send.validate(f'{{"amounts": {text}, "fee": 0.5}}')
    assert [str(each) for each in keywords["amounts"]] == ["1.234567890123456789", "1.10"]
    assert json.dumps(effective) == '{"amounts": ["1.234567890123456789", 1.1], "fee": 0.5}'


def test_a_call_is_known_however_it_was_spelled():
    @tool
    def pay(amount: Decimal, account: str, job: Job, rate: float = 1): ...

    def known_as(text):
        return fingerprint("pay", effective_arguments(pay, ToolCall("c", "pay", {}, text)))

    first = known_as('{"amount": 1.50, "account": 7, "job": {}}')
    assert first == known_as('{"rate": 1.0, "job": "{}", "account": "7", "amount": "1.5"}')
    assert first != known_as('{"amount": 1.51, "account": 7, "job": {}}')
    assert effective_arguments(pay, ToolCall("c", "pay", {"a": 1}, '{"a": 1}')) == {"a": 1}


async def test_neither_a_subscriber_nor_a_policy_changes_what_the_next_one_sees():
    seen = []

    def meddle(arguments):
        seen.append(json.dumps(arguments))
        arguments["to"].append("eve")
        return True

    made = replace(defined(obj(to={"type": "array"})), needs_approval=meddle)
    gate = Gate({"t": made}, LocalExecutor(), lambda call, _: meddle(call.arguments), None, 100)
    call = ToolCall("c0", "t", {"to": ["ann"]}, '{"to": ["ann"]}')
    meddle(call.arguments)
    admitted = await gate.admit(call, within_budget=True)
    meddle(admitted.call.arguments)
    assert [*seen, json.dumps(admitted.keywords)] == [call.text] * 5


def test_a_typed_tool_is_checked_by_parameters_that_replaced_its_own():
    narrowed = replace(taking(str), parameters=obj(value={"enum": ["a"]}))
    assert narrowed.validate({"value": "a"})[1] == {"value": "a"}
    with pytest.raises(ToolError, match="one of"):
        narrowed.validate({"value": "b"})


@pytest.mark.parametrize("spell", [json.loads, str])
def test_nesting_stops_at_32_also_inside_a_string(spell):
    made = defined(obj(a={"type": "array"}))
    assert made.validate({"a": spell("[" * 31 + "]" * 31)})
    with pytest.raises(ToolError, match="more than 32 levels"):
        made.validate({"a": spell("[" * 32 + "]" * 32)})


CIRCLE, SQUARE = (obj(kind={"const": kind}, size=INT) for kind in ("circle", "square"))


@pytest.mark.parametrize(
    ("schema", "sent", "message"),
    [
        (TEXT, 1.5, "$.a: must be string, not number"),
        (INT | {"nullable": True}, "many", "$.a: must be integer or null, not string"),
        ({"oneOf": [{"const": "x"}, {"const": "y"}]}, "z", '$.a: must be one of ["x","y"]'),
        (
            {"items": {"oneOf": [CIRCLE, SQUARE]}},
            [{"kind": "square", "size": []}],
            "$.a[0].size: must be integer, not array",
        ),
        (obj(b=INT) | {"required": ["b"]}, {}, '$.a: "b" is a required property'),
        ({"oneOf": [INT, {"type": "number"}]}, 1, "$: does not fit the schema"),
    ],
)
def test_a_refusal_says_where_and_what_is_wanted(schema, sent, message):
    with pytest.raises(ToolError) as raised:
        defined(obj(a=schema)).validate({"a": sent})
    assert str(raised.value) == message


class Leaf(BaseModel):
    value: int

    @field_validator("value")
    @classmethod
    def is_lucky(cls, value):
        assert value != 13, "unlucky"
        return value


class Not(BaseModel):
    of: "Filter"
    op: Literal["not"]


class Maybe(BaseModel):
    of: "Filter"
    op: Literal["maybe"]


@dataclass
class Surely:
    of: "Filter"
    op: Literal["surely"]
    weight: int = 1


Filter = Not | Maybe | Surely | Leaf


def nested(value):
    """Trying each branch at each level would take 3**30 steps."""
    where = {"value": value}
    for _ in range(30):
        where = {"of": where, "op": "surely"}
    return {"value": where}


def test_a_recursive_union_is_followed_down_one_branch():
    typed = taking(Filter)
    plain = Tool.from_definition(typed.definition)
    for made in typed, plain:
        assert json.dumps(made.validate(nested("1"))[0]).count('"weight": 1') == 30
        with pytest.raises(ToolError, match=r"(\.of){30}\.value: must be integer, not string$"):
            made.validate(nested("x"))
    assert repr(typed.validate(nested(1))[1]["value"]).startswith("Surely(of=" * 30 + "Leaf(")
    with pytest.raises(ToolError, match=r"(\.of){30}\.value: Assertion failed, unlucky"):
        typed.validate(nested(13))
