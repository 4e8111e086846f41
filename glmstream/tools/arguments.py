"""The one form of a call's arguments: decoded, validated, and with defaults at every depth."""

import json
from contextlib import suppress
from decimal import MAX_PREC, Context, Decimal
from itertools import islice
from typing import Any

from glmstream.assembly import parse
from glmstream.core import ConfigurationError, canonical, copied, excerpt
from glmstream.tools.errors import invalid_arguments
from glmstream.tools.problems import MAX_PROBLEMS, problems
from glmstream.tools.schema import Schema, closed, gather_refs, modernised, subschemas
from glmstream.tools.shapes import (
    DEFAULT_FACTORY,
    IS_DECIMAL,
    Catalogue,
    Shape,
    best_shape,
    closest,
    compiled,
    map_members,
    members,
    shapes_at,
)

Arguments = dict[str, Any]

MAX_DEPTH = 32
_TOO_DEEP = f"The arguments nest more than {MAX_DEPTH} levels deep."
_TIMES = ("date", "date-time", "time", "duration")
_NONE = object()  # No default, as opposed to a default of null.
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
        used = {keyword for part in subschemas(rules) for keyword in part}
        self._has_decimals = IS_DECIMAL in used
        self._has_factories = DEFAULT_FACTORY in used
        self._has_defaults = self._has_factories or "default" in used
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
        bare = self._without_broken_defaults(decoded) if self._has_defaults else decoded
        if self.accepts(bare):
            return bare
        found = list(islice(problems(bare, self.shapes), MAX_PROBLEMS))
        raise invalid_arguments(*found or ["$: must fit exactly one of the allowed forms"])

    def effective(self, arguments: Arguments) -> Arguments:
        """A copy of what `read` gave, with its defaults."""
        needs_walk = self._has_defaults or self._has_decimals
        return self._filled(arguments, self.shapes) if needs_walk else copied(arguments)

    def lasting(self, arguments: Arguments) -> Arguments:
        """`effective` without what factories make, since a clock would hide every repeat."""
        if not self._has_factories:
            return self.effective(arguments)
        lasting: Arguments = self._filled(arguments, self.shapes, lasting=True)
        return lasting

    def for_server(self, effective: Arguments, sent: Arguments) -> Arguments:
        """`effective` without defaults that break the schema, which its server would refuse."""
        if self.accepts(effective):
            return effective
        bare = self._without_broken_defaults(effective)
        return bare if self.accepts(bare) else sent

    def is_ambiguous(self, arguments: Arguments) -> bool:
        """Whether a value fits several branches of a union that would fill it differently."""
        return (
            self._has_unions and self._has_defaults and self._fills_differ(arguments, self.shapes)
        )

    def _fills_differ(self, value: Any, shapes: list[Shape]) -> bool:
        if not (isinstance(value, (dict, list)) and (fitting := closest(value, shapes))):
            return False
        if len(fitting) > 1 and len({canonical(self._filled(value, [s])) for s in fitting}) > 1:
            return True
        return any(self._fills_differ(it, fitting[0].at(key)) for key, it in members(value))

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

    def _filled(
        self, value: Any, shapes: list[Shape], deep: int = 0, *, lasting: bool = False
    ) -> Any:
        """`deep` counts the defaults that `value` lies within."""
        if isinstance(value, str) and _all_decimal(shapes, "string"):
            return _plain_decimal(value)
        if not (shape := best_shape(value, shapes)):
            return copied(value)
        filled = map_members(
            value, lambda key, member: self._filled(member, shape.at(key), deep, lasting=lasting)
        )
        if isinstance(value, list):
            return filled
        for key, schema in shape.with_defaults.items():
            if lasting and DEFAULT_FACTORY in schema:
                # Sending what the factory makes is the same call as leaving it out.
                if key in value and _same(filled[key], self._default(shape, key, deep, lasting)):
                    del filled[key]
            elif key not in value and (it := self._default(shape, key, deep, lasting)) is not _NONE:
                filled[key] = it
        return filled

    def _default(self, shape: Shape, key: str, deep: int = 0, lasting: bool = False) -> Any:
        if deep > MAX_DEPTH:
            raise RecursionError
        schema, shapes = shape.with_defaults[key], shape.at(key)
        if not (make := schema.get(DEFAULT_FACTORY)):
            default = schema["default"]
        elif (default := make()) != make():
            return _NONE  # A fresh id: the handler would get another than the one that was shown.
        try:
            decoded = self._decoded(default, shapes, 1)
            return self._filled(decoded, shapes, deep + 1, lasting=lasting)
        except RecursionError:  # A default that holds itself has no end, so it is left out.
            if deep:
                raise
            return _NONE

    def _without_broken_defaults(self, arguments: Arguments) -> Arguments:
        """`limit: int = None` has a default that breaks its own schema, and yet may come back."""
        bare: Arguments = self._stripped(arguments, self.shapes, keep_sound=True)
        # A shape is only near its schema, so a default that looks sound may not be.
        return bare if self.accepts(bare) else self._stripped(bare, self.shapes, keep_sound=False)

    def _stripped(self, value: Any, shapes: list[Shape], *, keep_sound: bool) -> Any:
        if not (shape := best_shape(value, shapes)):
            return value
        bare = map_members(
            value, lambda key, it: self._stripped(it, shape.at(key), keep_sound=keep_sound)
        )
        if isinstance(value, list):
            return bare
        for key in shape.with_defaults.keys() & value.keys() - set(shape.required):
            if _same(value[key], self._default(shape, key)):
                rest = {name: member for name, member in bare.items() if name != key}
                is_sound = any(each.accepts(bare[key]) for each in shape.at(key))
                picks_branch = best_shape(rest, shapes) is not shape
                if not (is_sound and (keep_sound or picks_branch)):
                    bare = rest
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


def _same(value: Any, default: Any) -> bool:
    return default is not _NONE and canonical(value) == canonical(default)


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
