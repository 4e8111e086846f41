"""Arguments that a pydantic model describes. Imported only once a tool has one."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema, to_jsonable_python

from glmstream.core import dumps
from glmstream.tools.arguments import Arguments, Checker, nests_past
from glmstream.tools.errors import invalid_arguments
from glmstream.tools.problems import MAX_PROBLEMS, Path, problem
from glmstream.tools.schema import Schema, inline_refs, without
from glmstream.tools.shapes import (
    CLASS,
    DEFAULT_FACTORY,
    IS_DECIMAL,
    PYTHON_KEYWORDS,
    Shape,
    best_shape,
    map_members,
)

T = TypeVar("T")
_SHALLOW = 6
_MAX_TRIES = 10_000


class _Annotating(GenerateJsonSchema):
    """Adds our own keywords."""

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> Schema:
        described = super().decimal_schema(schema)
        for branch in described.get("anyOf", [described]):
            branch[IS_DECIMAL] = True
        return described

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> Schema:
        described = super().default_schema(schema)
        if "default_factory" in schema and not schema.get("default_factory_takes_data"):
            return described | {DEFAULT_FACTORY: partial(_made, schema["default_factory"])}
        return described

    def model_schema(self, schema: core_schema.ModelSchema) -> Schema:
        described = super().model_schema(schema) | {CLASS: schema["cls"]}
        hidden = sorted(schema["cls"].model_fields.keys() - described.get("properties", {}).keys())
        if hidden and described.get("additionalProperties") and "properties" in described:
            # Sent by its name, an aliased field would get past a policy that reads the alias.
            described["propertyNames"] = {"not": {"enum": hidden}}
        return described

    def dataclass_schema(self, schema: core_schema.DataclassSchema) -> Schema:
        return super().dataclass_schema(schema) | {CLASS: schema["cls"]}


def _made(factory: Callable[..., Any]) -> Any:
    if isinstance(value := factory(), BaseModel):  # Its own defaults are filled in as any are.
        return value.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return to_jsonable_python(value, by_alias=True, fallback=str)


def schemas_of(model: type[BaseModel]) -> tuple[Schema, Schema]:
    """The schema that the language model reads, and the one that its arguments are checked by."""
    whole = inline_refs(model.model_json_schema(schema_generator=_Annotating))
    # Titles repeat the names, and a discriminator's mapping points at definitions now gone.
    shown = without({"title", "discriminator", *PYTHON_KEYWORDS}, whole)
    return shown, without({"pattern"}, whole)  # pydantic checks those, in a dialect of its own.


def instance_of(model: type[BaseModel], arguments: Arguments, checker: Checker) -> BaseModel:
    """Build `model`, which runs its validators. Raises `ToolError` if they object."""
    # pydantic tries every branch of a plain union at every level, so a deep tree of them is built
    # from the leaves up, where each step meets only finished members. That also holds pydantic to
    # the branch whose defaults the policies saw.
    if nests_past(_SHALLOW, arguments) or checker.is_ambiguous(arguments):
        built = _built(arguments, checker.shapes, (), 1)
        if built != arguments:
            return _validated((), lambda: model.model_validate(built, strict=False))
    # As JSON, because a strict model takes a date or an enum from text only then.
    return _validated((), lambda: model.model_validate_json(dumps(arguments)))


def _built(value: Any, shapes: list[Shape], path: Path, tries: int) -> Any:
    if not (shape := best_shape(value, shapes)):
        return value
    if tries > _MAX_TRIES:  # A TypedDict has no finished form, so nothing spares it the search.
        raise invalid_arguments(problem(path, "nests too deeply for a union with no discriminator"))
    is_in_union = sum("object" in each.kinds for each in shapes) > 1
    kind = shape.schema.get(CLASS) if is_in_union else None

    def build_member(key: str | int, member: Any) -> Any:
        if kind or "discriminator" in shape.schema:
            return _built(member, shape.at(key), (*path, key), 1 if kind else tries)
        rivals = sum(key in each.properties for each in shapes) or 1
        return _built(member, shape.at(key), (*path, key), tries * rivals)

    built = map_members(value, build_member)
    if kind:
        return _validated(path, lambda: _adapter(kind).validate_python(built, strict=False))
    return built


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _validated(path: Path, build: Callable[[], T]) -> T:
    try:
        return build()
    except ValidationError as error:
        details = error.errors(include_url=False, include_input=False)[:MAX_PROBLEMS]
        problems = (problem((*path, *detail["loc"]), detail["msg"]) for detail in details)
        raise invalid_arguments(*problems) from None
