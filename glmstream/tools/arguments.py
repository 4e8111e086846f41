"""The one form of a call's arguments: decoded, validated, and with defaults at every depth."""

import json
from collections.abc import Container, Iterator
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from itertools import islice
from typing import Any

from glmstream.assembly import parse
from glmstream.core import ConfigurationError, canonical, copied, dumps, excerpt
from glmstream.tools.errors import invalid_arguments
from glmstream.tools.schema import Schema, closed, gather_refs, keywords_in, modernised
from glmstream.tools.shapes import (
    DEFAULT_FACTORY,
    IS_DECIMAL,
    KINDS,
    Catalogue,
    Shape,
    closest,
    compiled,
    map_members,
    shapes_at,
)

Arguments = dict[str, Any]
Path = tuple[str | int, ...]

MAX_DEPTH = 32
MAX_PROBLEMS = 5
_TOO_DEEP = f"The arguments nest more than {MAX_DEPTH} levels deep."
_TIMES = ("date", "date-time", "time", "duration")
_EXACT = Context(prec=MAX_PREC)


class Checker:
    """Brings arguments into the form that one tool's schema asks for."""

    def __init__(self, name: str, schema: Schema) -> None:
        try:
            rules = closed(modernised(gather_refs(schema)))
            self._validator = compiled(rules)
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            problem = excerpt(getattr(error, "message", str(error)))
            raise ConfigurationError(f"{name} has no valid JSON Schema: {problem}") from None
        self.shapes = Catalogue(rules).shapes(rules)
        used = keywords_in(rules)
        self._has_decimals = IS_DECIMAL in used
        self._has_defaults = bool(used & {"default", DEFAULT_FACTORY})
        self._has_unions = "anyOf" in used

    def accepts(self, arguments: Arguments) -> bool:
        """Whether `arguments` are valid as they are."""
        return self._validator.is_valid(arguments)

    def read(self, sent: Arguments | str) -> Arguments:
        """What was sent, as a dict or as JSON, decoded and valid. Raises `ToolError` if invalid."""
        arguments = self._parsed(sent) if isinstance(sent, str) else sent
        if arguments is None:
            raise invalid_arguments("The arguments are not a JSON object.")
        if nests_past(MAX_DEPTH, arguments):
            raise invalid_arguments(_TOO_DEEP)
        if not self._has_decimals and self.accepts(arguments):
            return arguments
        decoded: Arguments = self._decoded(arguments, self.shapes, 1)
        if self.accepts(decoded):
            return decoded
        # `limit: int = None` has a default that breaks its own schema, and yet may come back.
        bare: Arguments = self._without_defaults(decoded, self.shapes)
        if self.accepts(bare):
            return bare
        problems = list(islice(_problems(bare, self.shapes, ()), MAX_PROBLEMS))
        raise invalid_arguments(*problems or ["$: must fit exactly one of the allowed forms"])

    def effective(self, arguments: Arguments) -> Arguments:
        """A copy of what `read` gave, with its defaults."""
        needs_walk = self._has_defaults or self._has_decimals
        return self._filled(arguments, self.shapes, 0) if needs_walk else copied(arguments)

    def is_ambiguous(self, arguments: Arguments) -> bool:
        """Whether a value fits several branches of a union that would fill it differently."""
        return (
            self._has_unions and self._has_defaults and self._fills_differ(arguments, self.shapes)
        )

    def _fills_differ(self, value: Any, shapes: list[Shape]) -> bool:
        if not (isinstance(value, (dict, list)) and (fitting := closest(value, shapes))):
            return False
        if len(fitting) > 1 and len({canonical(self._filled(value, [s], 0)) for s in fitting}) > 1:
            return True
        members = value.items() if isinstance(value, dict) else enumerate(value)
        return any(self._fills_differ(member, fitting[0].at(key)) for key, member in members)

    def _parsed(self, text: str) -> Arguments | None:
        arguments = parse(text)
        if arguments and self._has_decimals:
            arguments = json.loads(text, parse_float=Decimal)
        return arguments

    def _decoded(self, value: Any, shapes: list[Shape], depth: int) -> Any:
        """Mend the two mismatches that have one reading: JSON in a string, and a bare integer."""
        if isinstance(value, str) and shapes and not any(each.allows("string") for each in shapes):
            wrapped = self._parsed(f'{{"":{value}}}')
            if wrapped and len(wrapped) == 1 and not isinstance(wrapped[""], str):
                value = wrapped[""]
        if isinstance(value, (dict, list)) and depth > MAX_DEPTH:
            raise invalid_arguments(_TOO_DEEP)
        if isinstance(value, Decimal):
            return str(value) if _all_decimal(shapes, "number") else float(value)
        if type(value) is int and _takes_only_digits(shapes):
            return str(value)
        if not isinstance(value, (dict, list)):
            return value
        fitting = closest(value, shapes)
        return map_members(
            value, lambda key, member: self._decoded(member, shapes_at(fitting, key), depth + 1)
        )

    def _filled(self, value: Any, shapes: list[Shape], defaults_deep: int) -> Any:
        if isinstance(value, str) and _all_decimal(shapes, "string"):
            return _plain_decimal(value)
        if not (isinstance(value, (dict, list)) and (fitting := closest(value, shapes))):
            return copied(value)
        shape = fitting[0]
        filled = map_members(value, lambda key, it: self._filled(it, shape.at(key), defaults_deep))
        if isinstance(value, dict):
            filled.update(self._defaults(shape, value, defaults_deep))
        return filled

    def _defaults(
        self, shape: Shape, given: Container[str], deep: int
    ) -> Iterator[tuple[str, Any]]:
        if deep > MAX_DEPTH:
            raise RecursionError
        for key, schema in shape.with_defaults.items():
            if key in given:
                continue
            default = schema["default"] if "default" in schema else schema[DEFAULT_FACTORY]()
            if "default" not in schema and type(default) in (str, int, float):
                continue  # A fresh id or time would hide every repeat.
            try:
                shapes = shape.at(key)
                yield key, self._filled(self._decoded(default, shapes, 1), shapes, deep + 1)
            except RecursionError:  # A default that holds itself has no end, so it is left out.
                if deep:
                    raise

    def _without_defaults(self, value: Any, shapes: list[Shape]) -> Any:
        if not (isinstance(value, (dict, list)) and (fitting := closest(value, shapes))):
            return value
        shape = fitting[0]
        bare = map_members(value, lambda key, it: self._without_defaults(it, shape.at(key)))
        if isinstance(value, dict):
            for key, default in self._defaults(shape, shape.required, 0):
                if key in value and canonical(value[key]) == canonical(default):
                    del bare[key]
        return bare


def nests_past(limit: int, value: Any) -> bool:
    """Whether objects and arrays stand more than `limit` deep, counting `value` itself."""
    level = [value]
    for _ in range(limit):
        level = [
            member
            for each in level
            for member in (each.values() if isinstance(each, dict) else each)
            if isinstance(member, (dict, list))
        ]
        if not level:
            return False
    return True


def _takes_only_digits(shapes: list[Shape]) -> bool:
    """Not for a time: pydantic would read the digits as seconds since 1970."""
    return not any(each.allows("integer") for each in shapes) and any(
        each.allows("string") and each.schema.get("format") not in _TIMES for each in shapes
    )


def _all_decimal(shapes: list[Shape], kind: str) -> bool:
    marks = [IS_DECIMAL in shape.schema for shape in shapes if shape.allows(kind)]
    return bool(marks) and all(marks)


def _plain_decimal(text: str) -> float | str:
    """One spelling for each amount: a number that a policy can compare, if one holds it exactly."""
    with suppress(ArithmeticError, ValueError):
        exact = Decimal(text)
        if exact.is_finite() and exact.adjusted() < 100 and exact == exact.to_integral_value():
            return int(exact)
        if exact.is_finite() and exact == Decimal(repr(float(exact))):
            return float(exact)
        return str(exact.normalize(_EXACT))
    return text


def _problems(value: Any, shapes: list[Shape], path: Path) -> Iterator[str]:
    fitting = closest(value, shapes)
    if not isinstance(value, (dict, list)) and any(shape.accepts(value) for shape in shapes):
        return
    if all(shape.listed for shape in shapes):
        allowed = [each for shape in shapes for each in shape.listed or ()]
        yield problem(path, f"must be one of {dumps(allowed).decode()}")
    elif not fitting:
        wanted = " or ".join(sorted({kind for shape in shapes for kind in shape.kinds}))
        yield problem(path, f"must be {wanted}, not {KINDS.get(type(value), 'this')}")
    else:
        for error in fitting[0].own_errors(value):
            if len(message := error.message) > 200:  # It quotes the value, which may be a file.
                keyword = str(error.schema_path[-1])
                message = f"fails {keyword}: {fitting[0].schema.get(keyword)}"
            yield problem((*path, *error.instance_path), message)
        members = value.items() if isinstance(value, dict) else ()
        for key, member in enumerate(value) if isinstance(value, list) else members:
            # A tag that fits no branch should be told every tag that there is.
            everyones = shapes_at(fitting, key)
            if (
                theirs := everyones
                if all(each.listed for each in everyones)
                else fitting[0].at(key)
            ):
                yield from _problems(member, theirs, (*path, key))


def problem(path: Path, message: str) -> str:
    """What is wrong and where, for the model."""
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"${excerpt(steps, 200)}: {excerpt(message)}"
