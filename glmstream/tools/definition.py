"""A tool: what the model is told, what runs, and how carefully."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import MethodType
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, overload

from glmstream.core import ConfigurationError, dumps, excerpt
from glmstream.tools.context import ToolError
from glmstream.tools.schema import Checker, Schema, inline_refs, without
from glmstream.tools.signature import (
    Function,
    context_parameter,
    describe,
    is_unbound_method,
    open_parameters,
    unwrap,
)

if TYPE_CHECKING:
    from pydantic import BaseModel

Arguments = dict[str, Any]
_ILLEGAL = re.compile(r"[^a-zA-Z0-9_-]")


def legal_name(name: str) -> str:
    """The nearest thing to `name` that providers accept."""
    return _ILLEGAL.sub("_", name[:64]) or "unnamed"


class ToolOptions(TypedDict, total=False):
    """The keywords that every way of making a `Tool` takes; see its fields."""

    name: str
    description: str
    read_only: bool
    needs_approval: bool | Callable[[Arguments], Any]
    repeatable: bool
    timeout: float | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Tool:
    """A tool. Make one with `@tool`, `Tool.from_model` or `Tool.from_definition`."""

    name: str
    description: str = ""
    parameters: Schema = field(repr=False)
    handler: Function | None = field(default=None, repr=False)
    """Without one, the call is the caller's to run, and the run pauses for its `Output`."""
    read_only: bool = False
    """A read may start while the model is still talking. Anything else is a write."""
    needs_approval: bool | Callable[[Arguments], Any] = False
    """A bool, or a predicate on the arguments with their defaults filled in."""
    repeatable: bool = False
    """Whether the same write may run twice in a turn, or again after `outcome_unknown`."""
    timeout: float | None = 120
    """In seconds."""
    convert: Callable[[Arguments], Arguments] | None = field(default=None, repr=False)
    """Turns JSON arguments into fresh keywords for the handler, or raises `ValueError`."""
    _checker: Checker = field(init=False, repr=False)

    def __post_init__(self) -> None:
        if self.name != legal_name(self.name):
            raise ConfigurationError(
                f"{self.name!r} is no tool name: use 1 to 64 letters, digits, `_` or `-`."
            )
        if self.parameters.get("type", "object") != "object":
            raise ConfigurationError(f"The parameters of {self.name} must be an object schema.")
        source = self.handler and unwrap(self.handler)
        if inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
            raise ConfigurationError(
                f"{self.name} yields, so calling it would run nothing. Return the result, and "
                "report along the way with ToolContext.progress."
            )
        # Typed tools leave patterns to pydantic, whose dialect Python's `re` does not share.
        schema = without({"pattern"}, self.parameters) if self.convert else self.parameters
        object.__setattr__(self, "_checker", Checker(self.name, schema))

    @classmethod
    def from_function(cls, function: Function, **options: Unpack[ToolOptions]) -> Self:
        """A tool from a function's name, type hints and docstring."""
        if not callable(function):
            raise TypeError(f"A tool needs a function, not {function!r}. Options are keywords.")
        if isinstance(function, type):
            raise ConfigurationError(
                f"{function.__name__} is a class. For a pydantic model, use Tool.from_model."
            )
        with _types_explained(function):
            about = describe(function)
            schema = _schema_of(about.model)
        found: ToolOptions = {"name": about.name, "description": about.description}

        def convert(given: Arguments) -> Arguments:
            return {about.parameter_of[key]: value for key, value in _build(about.model, given)}

        return cls(**(found | options), parameters=schema, handler=function, convert=convert)

    @classmethod
    def from_model(
        cls,
        model: "type[BaseModel]",
        handler: Function | None = None,
        **options: Unpack[ToolOptions],
    ) -> Self:
        """A tool whose arguments are a pydantic model; `handler` gets an instance of it."""
        with _types_explained(model):
            schema = _schema_of(model)
        found: ToolOptions = {"name": model.__name__, "description": schema.pop("description", "")}
        names = [each.name for each in open_parameters(handler)] if handler else ["arguments"]
        if not names:
            raise ConfigurationError(f"The handler needs a parameter for the {model.__name__}.")
        return cls(
            **(found | options),
            parameters=schema,
            handler=handler,
            convert=lambda given: {names[0]: _build(model, given)},
        )

    @classmethod
    def from_definition(
        cls,
        definition: Mapping[str, Any],
        handler: Function | None = None,
        **options: Unpack[ToolOptions],
    ) -> Self:
        """A tool from a chat-completions definition; `handler` gets the arguments as keywords."""
        function = definition.get("function", definition)
        if definition.get("type", "function") != "function" or "name" not in function:
            raise ConfigurationError("A tool definition must be of type 'function', with a name.")
        found: ToolOptions = {
            "name": function["name"],
            "description": function.get("description") or "",
        }
        schema = function.get("parameters") or {"type": "object", "properties": {}}
        if not isinstance(schema, dict):
            raise ConfigurationError(f"The parameters of {found['name']} must be an object schema.")
        return cls(**(found | options), parameters=inline_refs(schema), handler=handler)

    @cached_property
    def context_parameter(self) -> str | None:
        """The name under which the handler takes a `ToolContext`, if it does."""
        return context_parameter(self.handler) if self.handler else None

    @property
    def definition(self) -> dict[str, Any]:
        """The entry for a request's `tools`."""
        about = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": about}

    def validate(self, arguments: Arguments) -> tuple[Arguments, Arguments]:
        """The arguments as JSON and as the handler's keywords. Raises `ToolError` if invalid."""
        arguments, problems = self._checker.check(arguments)
        if not problems:
            try:
                # A copy, because events hold the original and a handler may change its own.
                return _defaults(self) | arguments, (self.convert or copy.deepcopy)(arguments)
            except ValueError as error:
                problems = _problems(error)
        raise ToolError("; ".join(problems), code="invalid_arguments", retryable=True)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the handler directly, as if it had not been decorated."""
        if not self.handler:
            raise TypeError(f"{self.name} has no handler")
        return self.handler(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Bind as a method does, so that `@tool` works in a class body."""
        if instance is None or not (self.handler and is_unbound_method(self.handler)):
            return self
        return replace(self, handler=MethodType(self.handler, instance))


@contextmanager
def _types_explained(owner: object) -> Iterator[None]:
    from pydantic import PydanticUserError

    try:
        yield
    except PydanticUserError as error:
        raise ConfigurationError(
            f"A model cannot send the parameters of {owner!r} as JSON. Pass objects of your own "
            f"through ToolContext.deps. {error.message}"
        ) from None


def _defaults(tool: Tool) -> Arguments:
    described = tool.parameters.get("properties", {}).items()
    return {key: p["default"] for key, p in described if isinstance(p, dict) and "default" in p}


def _build(model: "type[BaseModel]", arguments: Arguments) -> "BaseModel":
    # As JSON, because a strict model takes a date or an enum from text only then.
    return model.model_validate_json(dumps(arguments))


def _schema_of(model: "type[BaseModel]") -> Schema:
    # Titles repeat the names, and a discriminator's mapping points at definitions now gone.
    return without({"title", "discriminator"}, inline_refs(model.model_json_schema()))


def _problems(error: ValueError) -> list[str]:
    from pydantic import ValidationError

    if not isinstance(error, ValidationError):
        raise error
    return [
        excerpt(f"{'.'.join(map(str, ('$', *detail['loc'])))}: {detail['msg']}")
        for detail in error.errors()[:5]
    ]


@overload
def tool(function: Function, /, **options: Unpack[ToolOptions]) -> Tool: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None, /, **options: Unpack[ToolOptions]
) -> Tool | Callable[[Function], Tool]:
    """Make a function a `Tool`, bare or with options such as `read_only=True`."""
    if function is None:
        return lambda function: Tool.from_function(function, **options)
    return Tool.from_function(function, **options)
