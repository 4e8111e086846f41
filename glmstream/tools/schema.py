"""JSON Schema as GLM needs it, and arguments checked against it."""

import json
import re
from collections.abc import Callable
from itertools import islice
from typing import Any
from urllib.parse import unquote

from glmstream.assembly import parse
from glmstream.core import ConfigurationError, excerpt

Schema = dict[str, Any]

_BRANCHES = ("anyOf", "oneOf", "allOf")
_IN_PLACE = (*_BRANCHES, "not", "if", "then", "else", "dependentSchemas")
_TABLES = ("$defs", "definitions")
_MAPS = ("properties", "patternProperties", "dependentSchemas", *_TABLES)
_NESTED = (
    *_IN_PLACE,
    *_MAPS,
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_SAYS_WHAT_ELSE = ("additionalProperties", "unevaluatedProperties")
_ANNOTATIONS = {"title", "description", "default", "examples"}


def _map_children(schema: Schema, change: Callable[[str, Schema], Schema]) -> Schema:
    """A copy with `change(keyword, child)` for each subschema. Defaults and enums are data."""

    def visit(keyword: str, child: Any) -> Any:
        if isinstance(child, list):
            return [visit(keyword, item) for item in child]
        return change(keyword, child) if isinstance(child, dict) else child

    result = dict(schema)
    for keyword in schema.keys() & _NESTED:
        value = schema[keyword]
        if keyword in _MAPS and isinstance(value, dict):
            result[keyword] = {name: visit(keyword, child) for name, child in value.items()}
        else:
            result[keyword] = visit(keyword, value)
    return result


def inline_refs(root: Schema) -> Schema:
    """`root` without `$ref`, behind which GLM sends objects as strings. Only cycles keep theirs."""
    cyclic: set[str] = set()

    def expand(schema: Schema, trail: tuple[str, ...]) -> Schema:
        own = {keyword: value for keyword, value in schema.items() if keyword not in _TABLES}
        own = _map_children(own, lambda _, child: expand(child, trail))
        if not isinstance(ref := schema.get("$ref"), str):
            return own
        # Unrolling every path through n types that refer to each other would take n! copies.
        if ref in trail or (ref in cyclic and len(trail) > 1):
            cyclic.add(ref)
            return own
        del own["$ref"]
        target = expand(_resolve(root, ref), (*trail, ref))
        if any(own[key] != target[key] for key in own.keys() & target.keys() - _ANNOTATIONS):
            return own | {"allOf": [target, *own.get("allOf", ())]}  # Both have to hold.
        return target | own

    flat = expand(root, ("#",))
    return flat | {table: root[table] for table in _TABLES if cyclic and table in root}


def _resolve(root: Schema, ref: str) -> Schema:
    target: Any = root
    try:
        if ref != "#" and not ref.startswith("#/"):
            raise LookupError
        for step in ref.split("/")[1:]:
            step = unquote(step).replace("~1", "/").replace("~0", "~")
            target = target[int(step) if isinstance(target, list) else step]
    except (LookupError, TypeError, ValueError):
        raise ConfigurationError(
            f"$ref {excerpt(ref)!r} does not point into the schema. Nothing is ever fetched."
        ) from None
    return target if isinstance(target, dict) else {} if target else {"not": {}}


def without(keywords: set[str], schema: Schema) -> Schema:
    """`schema` with these keywords removed at every level."""
    kept = {keyword: value for keyword, value in schema.items() if keyword not in keywords}
    return _map_children(kept, lambda _, child: without(keywords, child))


def _closed(schema: Schema, *, partial: bool = False) -> Schema:
    """Forbid unknown keys wherever a schema lists properties and is silent about others."""
    shared = "properties" in schema  # Then branches describe only part of the same object.

    def close_child(keyword: str, child: Schema) -> Schema:
        alternative = keyword in ("anyOf", "oneOf") and not (shared or partial)
        if keyword in ("not", "if"):
            return child
        return _closed(child, partial=keyword in _IN_PLACE and not alternative)

    result = _map_children(schema, close_child)
    if partial or any(keyword in schema for keyword in _SAYS_WHAT_ELSE):
        return result
    composed = any(keyword in schema for keyword in (*_IN_PLACE, "$ref"))
    if shared or any("properties" in part for part in _dicts(schema.get("allOf"))):
        result["unevaluatedProperties" if composed else "additionalProperties"] = False
    return result


def _dicts(items: Any) -> list[Schema]:
    return [item for item in items or () if isinstance(item, dict)]


class Checker:
    """Checks arguments against one tool's schema."""

    def __init__(self, name: str, schema: Schema) -> None:
        # Imported here because programs without tools should not wait for it.
        from jsonschema import Draft7Validator, Draft202012Validator, SchemaError, validators
        from referencing import Registry

        kind = validators.validator_for(schema, Draft202012Validator)
        try:
            kind.check_schema(schema)
        except SchemaError as error:
            raise ConfigurationError(
                f"{name} has no valid JSON Schema: {excerpt(error.message)}"
            ) from None
        self._schema = schema
        if kind is Draft7Validator:  # It lacks the keyword that closes a composed object.
            closer = Draft202012Validator.VALIDATORS["unevaluatedProperties"]
            kind = validators.extend(kind, {"unevaluatedProperties": closer})  # type: ignore[no-untyped-call]
        self._validator = kind(_closed(schema), registry=Registry())  # Empty: it fetches nothing.

    def check(self, arguments: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
        """The arguments, with stringified values decoded, and what is wrong with them."""
        if self._validator.is_valid(arguments):
            return arguments, []
        arguments = self._decode(arguments, [self._schema])
        errors = islice(self._validator.iter_errors(arguments), 5)
        return arguments, [_describe(error) for error in errors]

    def _decode(self, value: Any, schemas: list[Any]) -> Any:
        """Decode a string that holds JSON, where none of `schemas` allows a string."""
        options = [leaf for schema in schemas for leaf in self._alternatives(schema)]
        if isinstance(value, str) and options and not any(map(_allows_string, options)):
            wrapped = parse(f'{{"":{value}}}')
            if wrapped and len(wrapped) == 1 and not isinstance(wrapped[""], str):
                value = wrapped[""]
        if isinstance(value, dict):
            objects = [option for option in options if _allows(option, "object")]
            return {k: self._decode(v, _for_key(objects, k)) for k, v in value.items()}
        if isinstance(value, list):
            arrays = [option for option in options if _allows(option, "array")]
            return [self._decode(v, [_for_item(a, n) for a in arrays]) for n, v in enumerate(value)]
        return value

    def _alternatives(self, schema: Any) -> list[Schema]:
        if not isinstance(schema, dict):
            return [{}] if schema else []
        if "$ref" in schema:
            schema = _resolve(self._schema, schema["$ref"])
        branches = [branch for keyword in _BRANCHES for branch in schema.get(keyword, ())]
        leaves = [leaf for branch in branches for leaf in self._alternatives(branch)]
        return [schema] if not leaves or "properties" in schema else [schema | x for x in leaves]


def _allows(schema: Schema, kind: str) -> bool:
    types = schema.get("type", kind)
    return kind == types or (isinstance(types, list) and kind in types)


def _allows_string(schema: Schema) -> bool:
    listed = [schema["const"]] if "const" in schema else schema.get("enum", [""])
    return _allows(schema, "string") and any(isinstance(value, str) for value in listed)


def _for_key(schemas: list[Schema], key: str) -> list[Any]:
    found = []
    for schema in schemas:
        patterns = schema.get("patternProperties", {})
        named = [child for pattern, child in patterns.items() if re.search(pattern, key)]
        if key in schema.get("properties", ()):
            named.append(schema["properties"][key])
        found += named or [schema.get("additionalProperties", "properties" not in schema)]
    return found


def _for_item(schema: Schema, position: int) -> Any:
    prefix = schema.get("prefixItems", ())
    return prefix[position] if position < len(prefix) else schema.get("items", True)


def _describe(error: Any) -> str:
    from jsonschema.exceptions import best_match

    error = best_match([error])
    problem = error.message
    if len(problem) > 200:  # It quotes the value, which may be a whole file.
        problem = f"fails {error.validator}: {excerpt(json.dumps(error.validator_value), 100)}"
    return f"{excerpt(error.json_path, 100)}: {problem}"
