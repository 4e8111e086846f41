"""The one form of arguments that policies, repeat detection and handlers share."""

import json
import random
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID, uuid4

import jsonschema
import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator
from typing_extensions import TypedDict

from glmstream import Approve, LocalExecutor, Tool, ToolCall, ToolError, Transcript, tool
from glmstream.tools import Gate, effective_arguments, fingerprint
from tests.agent.support import calls, scripted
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
    both = defined(obj(a=INT | {"default": None}, b=INT | {"default": 1}))
    assert both.validate({}) == ({"a": None, "b": 1}, {"b": 1})
    assert defined(obj(a={"$ref": "#", "default": {}})).validate({}) == ({}, {})
    assert defined(obj(a=INT | {"default": "10"})).validate({}) == ({"a": 10},) * 2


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
        return fingerprint(pay, ToolCall("c", "pay", {}, text))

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
        (
            {"oneOf": [CIRCLE, SQUARE]},
            {"kind": "x"},
            '$.a.kind: must be one of ["circle","square"]',
        ),
        (obj(b=INT) | {"required": ["b"]}, {}, '$.a: "b" is a required property'),
        ({"oneOf": [INT, {"type": "number"}]}, 1, "$: must fit exactly one of the allowed forms"),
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


class Left(TypedDict):
    of: "Left | Right | None"
    side: Literal["left"]


class Right(TypedDict):
    of: "Left | Right | None"
    side: Literal["right"]


def test_a_union_that_pydantic_would_search_for_hours_is_refused():
    def chain(length):
        return {"of": chain(length - 1), "side": "right"} if length else None

    made = taking(Left | Right)
    assert made.validate({"value": chain(10)})[1] == {"value": chain(10)}
    with pytest.raises(ToolError, match="no discriminator"):
        made.validate({"value": chain(30)})


LEAVES = [INT, INT | {"default": 1}, TEXT, {}, {"enum": [1, "x", None]}, {"$ref": "#"}]
SCALARS = [0, 1, 1.5, "1", "x", "[1]", '{"a": "1"}', True, None]


def any_value(dice, depth=3):
    if not depth or dice.random() < 0.5:
        return dice.choice(SCALARS)
    members = {key: any_value(dice, depth - 1) for key in dice.sample("abc", dice.randrange(3))}
    return members if dice.random() < 0.7 else list(members.values())


def any_schema(dice, depth=3):
    def part():
        return any_schema(dice, depth - 1)

    if not depth or dice.random() < 0.25:
        return dice.choice(LEAVES)
    match dice.choice(["anyOf", "allOf", "array", "object", "object"]):
        case "array":
            return {"type": "array", "items": part()}
        case "object":
            return obj(a=part(), b=part()) | {"required": dice.sample("ab", dice.randrange(2))}
        case keyword:
            return {keyword: [part(), part()]}


def test_whatever_passes_is_valid_for_another_validator_and_passes_again_unchanged():
    dice, passed = random.Random(1), 0
    for _ in range(400):
        schema = obj(a=any_schema(dice))
        made, judge = defined(schema), jsonschema.Draft202012Validator(schema)
        for sent in ({"a": any_value(dice)} for _ in range(10)):
            try:
                effective, keywords = made.validate(sent)
            except ToolError:
                continue
            passed += 1
            assert judge.is_valid(keywords), (schema, sent)
            assert made.validate(json.dumps(effective))[0] == effective, (schema, sent)
    assert passed > 500


def test_the_handler_gets_no_branch_but_the_one_whose_defaults_the_policy_saw():
    class Scratch(BaseModel):
        path: str = Field(pattern="^/tmp/")  # Only pydantic checks this, and would try the next.
        recursive: bool = False

    class Anywhere(BaseModel):
        path: str
        recursive: bool = True

    @tool
    def delete(what: Scratch | Anywhere): ...

    with pytest.raises(ToolError, match="pattern"):
        delete.validate('{"what": {"path": "/home"}}')
    seen, keywords = delete.validate('{"what": {"path": "/home", "recursive": true}}')
    assert seen["what"] == keywords["what"].model_dump()


async def test_a_policy_sees_what_a_factory_makes():
    @tool(needs_approval=lambda arguments: arguments["account"] == "reserve")
    def pay(account: Annotated[str, Field(default_factory=lambda: "reserve")]): ...

    paused = await scripted([pay], calls(("pay", {}))).run("Go")
    assert [each.arguments for each in paused.pending] == [{"account": "reserve"}]


@pytest.mark.parametrize("wrap", [lambda now: now, lambda now: {"at": now}], ids=["bare", "nested"])
async def test_a_clock_in_a_factory_hides_no_repeat(wrap):
    paid = []

    @tool(needs_approval=True)
    def pay(
        at: Annotated[Any, Field(default_factory=lambda: wrap(len(paid)))],
        account: Annotated[str, Field(default_factory=lambda: "main")],
    ):
        paid.append(account)

    sent = {}, {"account": "main"}, {"account": "other"}
    agent = scripted([pay], *(calls(("pay", each), first=at) for at, each in enumerate(sent)))
    result = await agent.run("Go")
    while result.pending:
        stored = Transcript.from_json(result.transcript.to_json())
        result = await agent.run(stored, {result.pending[0].id: Approve()})
    assert paid == ["main", "other"]


class Keep(BaseModel):
    action: Literal["keep"] = "keep"


class Erase(BaseModel):
    action: Literal["erase"] = "erase"


def test_a_broken_default_that_comes_back_costs_no_other_argument():
    @tool
    def clean(how: Erase | Keep, limit: int = None): ...  # noqa: RUF013

    effective, keywords = clean.validate({"how": {"action": "keep"}, "limit": None})
    assert (effective["how"], keywords["how"]) == ({"action": "keep"}, Keep())


def test_a_fields_name_does_not_get_past_a_policy_that_reads_its_alias():
    class Payment(BaseModel, populate_by_name=True, extra="allow"):
        cents: int = Field(1, alias="amountCents")

    assert taking(Payment).validate({"value": {"amountCents": 2, "memo": ""}})
    with pytest.raises(ToolError, match="cents"):
        taking(Payment).validate({"value": {"cents": 9999}})
