"""A tool: what the model is told, what runs, and how carefully."""

import copy
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from types import MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from glmstream.core import ConfigurationError, copied
from glmstream.tools.arguments import Arguments, Checker
from glmstream.tools.schema import Schema, inline_refs, without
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

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", covariant=True)
Decorated = TypeVar("Decorated", bound=Function)
Owner = TypeVar("Owner")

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
    errors: tuple[type[Exception], ...]


@dataclass(frozen=True, slots=True)
class _Typed:
    """What a pydantic model adds to a tool."""

    model: "type[BaseModel]"
    parameters: Schema
    rules: Schema
    """`parameters` with what JSON Schema cannot say."""
    keywords: Callable[["BaseModel"], Arguments]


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
    """Whether an identical write may run again."""
    timeout: float | None = 120
    """In seconds."""
    errors: tuple[type[Exception], ...] = ()
    """Exceptions which mean that nothing happened, and whose text the model may see."""
    _typed: _Typed | None = field(default=None, repr=False)
    _checker: Checker = field(init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_fields()
        rules = self.parameters
        if typed := self._typed:  # `dataclasses.replace` may have narrowed the parameters.
            rules = typed.rules if rules is typed.parameters else without({"pattern"}, rules)
        object.__setattr__(self, "_checker", Checker(self.name, rules))

    def _check_fields(self) -> None:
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
        kinds = self.errors if isinstance(self.errors, tuple) else [None]
        if not all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds):
            raise ConfigurationError(f"The errors of {self.name} must be a tuple of exceptions.")
        # A predicate or "false" is truthy, and would let a write start early or run twice.
        if any(flag not in (True, False, None) for flag in (self.read_only, self.repeatable)):
            raise ConfigurationError(f"read_only and repeatable of {self.name} must be bools.")
        if not isinstance(self.timeout, int | float | None):
            raise ConfigurationError(f"The timeout of {self.name} must be seconds, or None.")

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
        found: ToolOptions = {"name": about.name, "description": about.description}

        def keywords(instance: "BaseModel") -> Arguments:
            return {about.parameter_of[key]: value for key, value in instance}

        typed = _typed(about.model, keywords, function)
        return cls(**(found | options), parameters=typed.parameters, handler=function, _typed=typed)

    @classmethod
    def from_model(
        cls,
        model: "type[BaseModel]",
        handler: Function | None = None,
        **options: Unpack[ToolOptions],
    ) -> Self:
        """A tool whose arguments are a pydantic model; `handler` gets an instance of it."""
        names = [each.name for each in open_parameters(handler)] if handler else ["arguments"]
        if not names:
            raise ConfigurationError(f"The handler needs a parameter for the {model.__name__}.")
        typed = _typed(model, lambda instance: {names[0]: instance}, model)
        description = typed.parameters.pop("description", "")
        found: ToolOptions = {"name": model.__name__, "description": description}
        return cls(**(found | options), parameters=typed.parameters, handler=handler, _typed=typed)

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

    def validate(self, arguments: Arguments | str) -> tuple[Arguments, Arguments]:
        """The effective arguments, and the handler's keywords. Raises `ToolError` if invalid.

        Given as JSON text, a `Decimal` keeps all its digits. The two results share nothing.
        """
        sent = self._checker.read(arguments)
        effective = self._checker.effective(sent)
        if typed := self._typed:
            from glmstream.tools.models import instance_of

            # From what was sent, so that `exclude_unset` still tells a default from a change.
            return effective, typed.keywords(instance_of(typed.model, sent, self._checker))
        return effective, copied(self._checker.for_server(effective, sent))

    def lasting_arguments(self, arguments: Arguments | str) -> Arguments:
        """The effective arguments without what factories make: all that tells two calls apart."""
        return self._checker.lasting(self._checker.read(arguments))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Call the handler directly, as if it had not been decorated."""
        if not self.handler:
            raise TypeError(f"{self.name} has no handler")
        return self.handler(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        """Bind as a method does, so that `@tool` works in a class body."""
        if instance is None or not (self.handler and is_unbound_method(self.handler)):
            return self
        bound = copy.copy(self)  # Not `replace`, which would compile the schema again.
        object.__setattr__(bound, "handler", MethodType(self.handler, instance))
        return bound


class FunctionTool(Tool, Generic[F]):
    """What `@tool` makes: a `Tool` whose direct calls are typed as its function's are."""

    # Generic in the whole function: with a ParamSpec, mypy takes `[one, other]` for `list[object]`.
    if TYPE_CHECKING:

        def __call__(  # noqa: D102
            self: "FunctionTool[Callable[P, R]]", *args: P.args, **kwargs: P.kwargs
        ) -> R: ...

        @overload
        def __get__(self, instance: None, owner: type | None = None) -> Self: ...
        @overload
        def __get__(
            self: "FunctionTool[Callable[Concatenate[Owner, P], R]]",
            instance: Owner,
            owner: type | None = None,
        ) -> "FunctionTool[Callable[P, R]]": ...
        @overload
        def __get__(self, instance: object, owner: type | None = None) -> Self: ...
        def __get__(self, instance: object, owner: type | None = None) -> Any: ...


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


def _typed(
    model: "type[BaseModel]", keywords: Callable[["BaseModel"], Arguments], owner: object
) -> _Typed:
    from glmstream.tools.models import schemas_of

    with _types_explained(owner):
        return _Typed(model, *schemas_of(model), keywords)


@overload
def tool(function: Decorated, /, **options: Unpack[ToolOptions]) -> FunctionTool[Decorated]: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[Decorated], FunctionTool[Decorated]]: ...
def tool(function: Function | None = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Make a function a `Tool`, bare or with options such as `read_only=True`."""
    if function is None:
        return lambda function: tool(function, **options)
    return FunctionTool.from_function(function, **options)
