"""A schema as the alternatives that it allows at each place in a value.

A validator only says yes or no cheaply: asked for errors, it explores every branch of every union,
which on a recursive type takes exponential time. So whatever needs more than a verdict walks down
the value once, and follows the branch that fits best.
"""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property, reduce
from itertools import islice, product
from typing import TYPE_CHECKING, Any

from glmstream.tools.schema import DEFINITION, Schema, map_children, without

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

# Keywords of our own, by which a pydantic model says what JSON Schema cannot.
PYTHON_KEYWORDS = "x-glmstream-decimal", "x-glmstream-factory", "x-glmstream-class"
IS_DECIMAL, DEFAULT_FACTORY, CLASS = PYTHON_KEYWORDS

KINDS = {
    dict: "object",
    list: "array",
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    Decimal: "number",
    type(None): "null",
}
_MEMBERS = ("properties", "patternProperties", "additionalProperties", "items", "prefixItems")
_COMPOSING = ("$ref", "$defs", "allOf", "anyOf", "oneOf")
_MAX_ALTERNATIVES = 1000  # An `allOf` of unions multiplies them.


def compiled(schema: Schema) -> "Validator":
    """A validator that fetches nothing."""
    # Imported here because programs without tools should not wait for it.
    from jsonschema_rs import Draft202012Validator

    plain = without(PYTHON_KEYWORDS, schema)
    return Draft202012Validator(plain, validate_formats=False, offline=True)


class Shape:
    """One alternative: a schema whose references and branches are merged into it."""

    def __init__(self, schema: Schema, catalogue: "Catalogue") -> None:
        self.schema, self._catalogue = schema, catalogue
        self.properties: Schema = schema.get("properties", {})
        self.required: list[str] = schema.get("required", [])
        self.listed = [schema["const"]] if "const" in schema else schema.get("enum")
        stated = schema.get("type", KINDS.values())
        self.kinds = {stated} if isinstance(stated, str) else set(stated)
        if "type" not in schema and self.listed is not None:
            self.kinds = {KINDS.get(type(value), "string") for value in self.listed}

    def allows(self, kind: str) -> bool:
        """Whether some values of this JSON type may fit."""
        return kind in self.kinds or (kind == "integer" and "number" in self.kinds)

    def accepts(self, value: Any) -> bool:
        """Whether `value` fits, at every depth."""
        return self._validator.is_valid(value)

    def own_errors(self, value: Any) -> "Iterator[ValidationError]":
        """What is wrong with `value` itself, as opposed to its members."""
        return self._shallow_validator.iter_errors(value)

    def at(self, key: str | int) -> "list[Shape]":
        """The alternatives for a member."""
        if isinstance(key, int):
            prefix = self.schema.get("prefixItems", ())
            child = prefix[key] if key < len(prefix) else self.schema.get("items", True)
        elif (child := self.properties.get(key)) is None:
            matches = (child for names, child in self._patterns if names.is_valid(key))
            others = self.schema.get("unevaluatedProperties", True)
            child = next(matches, self.schema.get("additionalProperties", others))
        return self._catalogue.shapes(child)

    def misfit(self, value: dict[str, Any]) -> tuple[int, int]:
        """How many tags are wrong, and how many keys are missing or unknown."""
        tags, keys = 0, sum(key not in value for key in self.required)
        for key, member in value.items():
            shapes = self.at(key)
            if not shapes:
                keys += 1
            elif all(shape.listed and member not in shape.listed for shape in shapes):
                tags += 1
        return tags, keys

    @cached_property
    def with_defaults(self) -> dict[str, Schema]:
        """The properties that have a default. That of a secret is only stars, so does not count."""
        members = {key: shapes[0].schema for key in self.properties if (shapes := self.at(key))}
        return {
            key: schema
            for key, schema in members.items()
            if schema.keys() & {"default", DEFAULT_FACTORY} and not schema.get("writeOnly")
        }

    @cached_property
    def _patterns(self) -> "list[tuple[Validator, Any]]":
        patterns = self.schema.get("patternProperties", {})
        return [(compiled({"pattern": pattern}), child) for pattern, child in patterns.items()]

    @cached_property
    def _validator(self) -> "Validator":
        return compiled(self.schema | {"$defs": self._catalogue.definitions})

    @cached_property
    def _shallow_validator(self) -> "Validator":
        own = map_children(self.schema, lambda keyword, child: keyword in _MEMBERS or child)
        return compiled(own | {"$defs": dict.fromkeys(self._catalogue.definitions, True)})


class Catalogue:
    """The shapes of one schema's parts, each worked out when it is first needed."""

    def __init__(self, root: Schema) -> None:
        self.definitions: Schema = root.get("$defs", {})
        self._known: dict[int, tuple[Schema | bool, list[Shape]]] = {}

    def shapes(self, schema: Schema | bool) -> list[Shape]:
        """The alternatives that `schema` allows."""
        if not (known := self._known.get(id(schema))):
            shapes = [Shape(each, self) for each in self._alternatives(schema, ())]
            known = self._known[id(schema)] = schema, shapes  # Holding it keeps its id its own.
        return known[1]

    def _alternatives(self, schema: Schema | bool, trail: tuple[str, ...]) -> list[Schema]:
        if isinstance(schema, bool):
            return [{}] if schema else []
        factors = [self._alternatives(part, trail) for part in schema.get("allOf", ())]
        if (ref := schema.get("$ref")) and ref not in trail:
            target = self.definitions[ref.removeprefix(DEFINITION)]
            factors.append(self._alternatives(target, (*trail, ref)))
        for branches in filter(None, (schema.get("anyOf"), schema.get("oneOf"))):
            factors.append([each for one in branches for each in self._alternatives(one, trail)])
        own = {keyword: value for keyword, value in schema.items() if keyword not in _COMPOSING}
        choices = islice(product(*factors, [own]), _MAX_ALTERNATIVES)
        return [reduce(_merged, choice) for choice in choices]


def _merged(first: Any, second: Any) -> Any:
    """Nearly what both ask for. The verdict never rests on it, and an exact one could explode."""
    if isinstance(first, bool) or isinstance(second, bool):
        return second if first is True or second is False else first
    ours, theirs = first.get("properties", {}), second.get("properties", {})
    shared = {key: _merged(ours[key], theirs[key]) for key in ours.keys() & theirs.keys()}
    required = dict.fromkeys([*first.get("required", ()), *second.get("required", ())])
    merged = first | second | {"properties": ours | theirs | shared, "required": [*required]}
    if "type" in first and isinstance(second.get("type"), list):
        merged["type"] = first["type"]
    return merged


def closest(value: Any, shapes: list[Shape]) -> list[Shape]:
    """Those of `shapes` that `value` was most likely meant to fit."""
    kind = KINDS.get(type(value), "")
    shapes = [shape for shape in shapes if shape.allows(kind)]
    if len(shapes) > 1 and kind == "object":
        misfits = [shape.misfit(value) for shape in shapes]
        least = min(misfits)
        shapes = [shape for shape, misfit in zip(shapes, misfits, strict=True) if misfit == least]
    if len(shapes) > 1:
        return [shape for shape in shapes if shape.accepts(value)] or shapes
    return shapes


def best_shape(value: Any, shapes: list[Shape]) -> Shape | None:
    """The shape to follow into an object or an array. None for any other value."""
    return next(iter(closest(value, shapes)), None) if isinstance(value, (dict, list)) else None


def shapes_at(shapes: list[Shape], key: str | int) -> list[Shape]:
    """The alternatives that any of `shapes` allows for a member."""
    if len(shapes) == 1:
        return shapes[0].at(key)
    return [*dict.fromkeys(child for shape in shapes for child in shape.at(key))]


def members(value: Any) -> Iterable[tuple[str | int, Any]]:
    """The members of an object or an array, each with its key or index."""
    if isinstance(value, dict):
        return value.items()
    return enumerate(value) if isinstance(value, list) else ()


def map_members(value: Any, change: Callable[[str | int, Any], Any]) -> Any:
    """A copy of an object or an array with `change(key, member)` for each member."""
    if isinstance(value, dict):
        return {key: change(key, member) for key, member in value.items()}
    if isinstance(value, list):
        return [change(index, member) for index, member in enumerate(value)]
    return value
