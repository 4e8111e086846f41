"""Tools from functions and pydantic models. The hints here are text until resolved."""

from __future__ import annotations

import enum
import functools
import json
from dataclasses import dataclass
from datetime import date, datetime
from typing import TYPE_CHECKING, Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator

from glmstream import Agent, ConfigurationError, Tool, ToolContext, ToolError, tool
from glmstream import ToolContext as Context
from tests.tools.support import told

if TYPE_CHECKING:
    from decimal import Decimal


class Size(enum.Enum):
    SMALL = "s"
    LARGE = "l"


@dataclass
class Point:
    x: int
    title: str = ""


class Node(BaseModel):
    name: str = Field(pattern=r"^\p{L}+$")
    children: list[Node] = []


class Cat(BaseModel):
    kind: Literal["cat"]
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"]


class Booking(BaseModel):
    """Book a room."""

    model_config = ConfigDict(strict=True)
    day: date
    size: Size = Field(alias="roomSize")

    @field_validator("day")
    @classmethod
    def is_open(cls, day):
        if day.month == 8:
            raise ValueError("closed in August")
        return day


Pet = Annotated[Cat | Dog, Field(discriminator="kind")]


def taking(hint):
    def take(value): ...

    take.__annotations__ = {"value": hint}
    return tool(take)


def test_the_definition_comes_from_hints_and_the_docstring():
    @tool
    def search(
        query: str,
        context: ToolContext,
        limit: Annotated[int, Field(ge=1, description="At most.")] = 5,
        page: int = Field(1, description="From 1."),
        size: Size = Size.SMALL,
    ) -> Decimal:
        """Search the shop.

        Slowly.

        Args:
            query: What to find.
            limit: Loses to the field's own words.
            size: How big.
        """

    size = {"type": "string", "enum": ["s", "l"], "default": "s", "description": "How big."}
    assert search.definition["function"] == {
        "name": "search",
        "description": "Search the shop.\n\nSlowly.",
        "parameters": {
            "type": "object",
            "required": ["query"],
            "properties": {
                "query": {"type": "string", "description": "What to find."},
                "limit": {"type": "integer", "minimum": 1, "default": 5, "description": "At most."},
                "page": {"type": "integer", "default": 1, "description": "From 1."},
                "size": size,
            },
        },
    }


@pytest.mark.parametrize("notes", [":param city: Where.", "Parameters\n---\ncity : str\n  Where."])
def test_other_docstring_styles(notes):
    def weather(city: str): ...

    weather.__doc__ = "Weather.\n\n" + notes.replace("---", "-" * 10)
    assert tool(weather).parameters["properties"]["city"]["description"] == "Where."


def test_any_parameter_name_and_any_kind_of_default_reach_the_handler():
    @tool
    def send(
        json: int,
        _x: int,
        model_config: int,
        from_: Annotated[str, Field(alias="from")],
        to_: str = Field(alias="to"),
        tags: list[str] = Field(default_factory=list),  # noqa: B008
    ): ...

    odd = {"json": 1, "_x": 2, "model_config": 3}
    _, keywords = send.validate(odd | {"from": "a", "to": "b"})
    assert keywords == odd | {"from_": "a", "to_": "b", "tags": []}


@pytest.mark.parametrize(
    ("hint", "sent", "received"),
    [
        (Size, "l", Size.LARGE),
        (date, "2027-01-02", date(2027, 1, 2)),
        (int, 2**70, 2**70),
        (int, "3", 3),
        (float, 3, 3.0),
        (bool, "false", False),
        (str, "3", "3"),
        (str | None, 90210, "90210"),
        (int | str, 3, 3),
        (str | None, "null", "null"),
        (int | None, "null", None),
        (int | str, "3", "3"),
        (Literal[1, 2], "2", 2),
        (tuple[int, str], ["1", "2"], (1, "2")),
        (dict[int, bool], {"1": "true"}, {1: True}),
        (list[Point] | None, '[{"x": "1", "title": "2"}]', [Point(1, "2")]),
        (Pet, {"kind": "cat", "lives": "9"}, Cat(kind="cat", lives=9)),
    ],
)
def test_arguments_arrive_as_their_types(hint, sent, received):
    made = taking(hint)
    value = made.validate({"value": sent})[1]["value"]
    assert (value, type(value)) == (received, type(received))
    assert "$" not in json.dumps(made.parameters)


@pytest.mark.parametrize(
    ("hint", "sent"),
    [
        (int, True),
        (int, "true"),
        (int, 1.5),
        (int, "1, 2"),
        (bool, 1),
        (bool, "yes"),
        (float, "NaN"),
        (str, 3.5),
        (str, True),
        (datetime, 20270102),
        (Size, "xl"),
        (date, "tomorrow"),
        (Point, {"x": 1, "y": 2}),
        (Point, '{"x": 1'),
        (Point, '{"x": 1, "x": 2}'),
        (Pet, {"kind": "dog", "lives": 1}),
        (Annotated[int, Field(le=5)], 6),
        (Node, {"name": "a", "children": [{"name": "1"}]}),
        (Node, {"name": "a", "children": [{"name": "b", "extra": 1}]}),
    ],
)
def test_wrong_arguments_are_refused_with_their_path(hint, sent):
    with pytest.raises(ToolError, match=r"\$\.value") as raised:
        taking(hint).validate({"value": sent})
    assert (raised.value.code, raised.value.retryable) == ("invalid_arguments", True)


def test_a_recursive_type_is_spelled_out_once_and_decoded_at_any_depth():
    made = taking(Node)
    assert "name" in made.parameters["properties"]["value"]["properties"]
    assert "title" not in json.dumps(made.parameters)
    _, keywords = made.validate({"value": {"name": "树", "children": ['{"name": "b"}']}})
    assert keywords["value"].children == [Node(name="b")]


def join(left: str, right: str, context: Context):
    """Join."""
    return left + right


@functools.wraps(join)
def wrapped(*args, **kwargs):
    return join(*args, **kwargs)


class Joiner:
    """Join."""

    left = "a"

    async def __call__(self, right: str):
        return self.left + right

    def method(self, right: str, context: ToolContext | None = None):
        """Join."""
        return self.left + right

    decorated = tool(method, read_only=True)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (functools.partial(join, "a"), "join"),
        (functools.partial(wrapped, left="a"), "join"),
        (Joiner(), "Joiner"),
        (Joiner().method, "method"),
        (Joiner().decorated, "method"),
    ],
)
async def test_any_callable_is_a_tool(function, name):
    made = Agent("glm-5.3", [function]).tools[name]
    assert (made.description, list(made.parameters["properties"])) == ("Join.", ["right"])
    assert await told(made, {"right": "b"}) == ["ab"]


async def test_a_context_may_name_the_type_of_its_deps():
    def known(context: Context[Point] | None):
        return context.deps.x

    def only_for_mypy(context: ToolContext[Decimal]):
        return context.deps.x

    for function in known, only_for_mypy:
        assert await told(tool(function), {}, deps=Point(7)) == ["7"]


def test_a_tool_can_still_be_called():
    assert tool(join)("a", "b", None) == Joiner().decorated("b") == "ab"


async def test_a_model_is_a_tool_and_its_handler_gets_an_instance():
    def book(context: ToolContext, booking):
        return [booking.day.year, booking.size.name]

    made = Tool.from_model(Booking, book, read_only=True)
    days = ({"day": day, "roomSize": "s"} for day in ("2027-01-02", "2027-08-02"))
    booked, refused = await told(made, *days)
    assert (made.name, made.description, booked) == ("Booking", "Book a room.", '[2027,"SMALL"]')
    assert "closed in August" in refused


def variadic(*items: str): ...
def unresolved(price: Decimal): ...
def opaque(joiner: Joiner): ...
def 天气(): ...
async def yielding():
    yield


@pytest.mark.parametrize(
    ("tools", "advice"),
    [
        ([variadic], "named arguments"),
        ([unresolved], "module level"),
        ([opaque], "deps"),
        ([yielding], "yields"),
        ([Point], "from_model"),
        ([Joiner.decorated], "instance"),
        ([天气], "no tool name"),
        ([lambda: None], "no tool name"),
        ([{"name": "a" * 65}], "no tool name"),
        ([{"name": "a\n"}], "no tool name"),
        ([{"name": ""}], "no tool name"),
        ([join, wrapped], "duplicates"),
        ([{"name": f"t{number}"} for number in range(129)], "128"),
    ],
)
def test_what_cannot_work_is_refused_at_definition(tools, advice):
    with pytest.raises(ConfigurationError, match=advice):
        Agent("glm-5.3", tools)
