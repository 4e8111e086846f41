"""A function's type hints and docstring, as a pydantic model and a description."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin, get_type_hints

from glmstream.core import ConfigurationError

if TYPE_CHECKING:
    from pydantic import BaseModel

Function = Callable[..., Any]


class Injected:
    """The base of `ToolContext`: a parameter of such a type is ours to fill, not the model's."""

    __slots__ = ()


def unwrap(function: Function) -> Function:
    """The function that carries the hints and docstring of a partial or a callable object."""
    while isinstance(function, partial):
        function = function.func
    return function if inspect.isroutine(function) else function.__call__  # type: ignore[operator]


def is_unbound_method(function: Function) -> bool:
    """Whether `function` still waits for its `self`, as it does in a class body."""
    names = inspect.signature(function).parameters if inspect.isfunction(function) else ()
    return next(iter(names), None) == "self"


def _hint(function: Function, name: str) -> Any:
    """One parameter's type. The other hints, such as the return type, need not be resolvable."""
    source = inspect.unwrap(unwrap(function))
    holder = SimpleNamespace(__annotations__={name: source.__annotations__.get(name, Any)})
    return get_type_hints(holder, getattr(source, "__globals__", {}), include_extras=True)[name]


def context_parameter(function: Function) -> str | None:
    """The name of the parameter annotated `ToolContext`, if there is one."""
    for name, written in getattr(unwrap(function), "__annotations__", {}).items():
        try:
            found = _is_injected(_hint(function, name))
        except Exception:  # A hint may be any expression, or imported under `TYPE_CHECKING`.
            found = bool(re.search(r"\bToolContext\b", str(written)))
        if found and name != "return":
            return str(name)
    return None


def _is_injected(hint: Any) -> bool:
    kind = get_origin(hint) or hint
    if isinstance(kind, type) and issubclass(kind, Injected):
        return True
    return any(map(_is_injected, get_args(hint)))


def open_parameters(function: Function) -> list[inspect.Parameter]:
    """The parameters that are left for the model to fill."""
    taken = {context_parameter(function), *getattr(function, "keywords", ())}
    parameters = list(inspect.signature(function).parameters.values())
    return [each for each in parameters[is_unbound_method(function) :] if each.name not in taken]


@dataclass(frozen=True, slots=True)
class Signature:
    """What a function says about itself."""

    name: str
    description: str
    model: "type[BaseModel]"
    parameter_of: dict[str, str]
    """For each field of `model`, the parameter that it stands for."""


def describe(function: Function) -> Signature:
    """Read a function, a method, a partial or a callable object."""
    # Imported here because programs without tools should not wait for them.
    from docstring_parser import parse
    from pydantic import Field, create_model

    source = unwrap(function)
    name, text = source.__name__, inspect.getdoc(source)
    if name == "__call__":
        kind = type(source.__self__)  # type: ignore[attr-defined]
        name, text = kind.__name__, source.__doc__ or inspect.getdoc(kind)
    docstring = parse(text or "")
    notes = {param.arg_name: param.description for param in docstring.params}

    # Numbered fields with aliases let a parameter be called `json` or `_x`, which a field may not.
    fields: dict[str, Any] = {}
    parameter_of = {}
    for number, parameter in enumerate(open_parameters(function)):
        hint = _checked_hint(function, parameter)
        base, *theirs = get_args(hint) if get_origin(hint) is Annotated else [hint]
        ours = Field(alias=parameter.name, description=notes.get(parameter.name))
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"field_{number}"] = Annotated[base, ours, *theirs], default  # The later one wins.
        parameter_of[f"field_{number}"] = parameter.name
    model = create_model("Arguments", **fields)
    return Signature(name, (docstring.description or "").strip(), model, parameter_of)


def _checked_hint(function: Function, parameter: inspect.Parameter) -> Any:
    owner = unwrap(function).__qualname__
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ConfigurationError(
            f"{owner} takes {parameter}, but a model can only pass named arguments."
        )
    try:
        return _hint(function, parameter.name)
    except NameError as error:
        raise ConfigurationError(
            f"A type hint of {owner} cannot be resolved: {error}. Define the type at module level."
        ) from None
