"""JSON Schema as servers write it, rewritten for the model to read and for us to check."""

import math
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from glmstream.core import ConfigurationError, excerpt

Schema = dict[str, Any]

DEFINITION = "#/$defs/"
_BRANCHES = ("anyOf", "oneOf", "allOf")
_IN_PLACE = (*_BRANCHES, "not", "if", "then", "else", "dependentSchemas", "dependencies")
_TABLES = ("$defs", "definitions")
_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", *_TABLES)
_NESTED = (
    *_IN_PLACE,
    *_MAPS,
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_ANNOTATIONS = {"title", "description", "default", "examples"}
_NOT_CHECKED = {"$schema", "$id", "id", "$anchor", "title", "description", "examples", "deprecated"}
_ROOM_TO_INLINE = 2000  # Subschemas, which is some 20,000 tokens of every request.
_LOOSE_PATTERN = re.compile(
    r"(?P<dash>\\[wdsWDS]-|-(?=\\[wdsWDS]))|\\[pPu]\{.*?\}|\\.|\{\d+,?\d*\}|\{,\d+\}|[{}]"
)
_STRICT_SPELLINGS = {r"\Z": "$", "{": r"\{", "}": r"\}", r"\<": "<", r"\>": ">"}


def map_children(schema: Schema, change: Callable[[str, Schema], Any]) -> Schema:
    """A copy with `change(keyword, child)` for each subschema. Defaults and enums are data."""

    def visit(keyword: str, child: Any) -> Any:
        if child == [] and keyword not in (*_BRANCHES, "prefixItems"):
            return {}  # PHP writes an empty object so.
        if isinstance(child, list):
            return [visit(keyword, item) for item in child]
        return change(keyword, child) if isinstance(child, dict) else child

    result = dict(schema)
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            result[keyword] = {name: visit(keyword, child) for name, child in value.items()}
        elif keyword in _NESTED:
            result[keyword] = visit(keyword, value)
    return result


def without(keywords: Collection[str], schema: Schema) -> Schema:
    """`schema` with these keywords removed at every level."""
    kept = {keyword: value for keyword, value in schema.items() if keyword not in keywords}
    return map_children(kept, lambda _, child: without(keywords, child))


def subschemas(schema: Schema) -> list[Schema]:
    """`schema`, and its parts at every level."""
    found = [schema]
    for each in found:
        map_children(each, lambda _, child: found.append(child))
    return found


def inline_refs(root: Schema) -> Schema:
    """`root` without `$ref`, behind which GLM sends objects as strings.

    Cycles keep theirs, and so does a schema that would grow too large.
    """
    try:
        for levels in math.inf, 1:
            with suppress(OverflowError):
                return _Inliner(root).inlined(levels)
        return gather_refs(root)
    except RecursionError:
        raise ConfigurationError("A tool's schema nests too deeply.") from None


def gather_refs(root: Schema) -> Schema:
    """`root` with every `$ref` pointing straight into its `$defs`."""
    return _Inliner(root).inlined(0)


class _Inliner:
    def __init__(self, root: Schema) -> None:
        self._root, self._room = root, _ROOM_TO_INLINE
        self._kept: dict[str, str] = {}

    def inlined(self, levels: float) -> Schema:
        flat = self._expand(self._root, (), levels)
        definitions: Schema = {}
        while missing := list(self._kept.items())[len(definitions) :]:
            definitions |= {name: self._expand(self._resolve(ref), (), 0) for ref, name in missing}
        return flat | ({"$defs": definitions} if definitions else {})

    def _expand(self, schema: Schema, trail: tuple[str, ...], levels: float) -> Schema:
        self._room -= bool(trail)
        if self._room < 0 or len(trail) > 32:
            raise OverflowError
        own = {keyword: value for keyword, value in schema.items() if keyword not in _TABLES}
        own = map_children(own, lambda _, child: self._expand(child, trail, levels))
        if not isinstance(ref := schema.get("$ref"), str):
            return own
        # Unrolling every path through n types that refer to each other would take n! copies.
        if len(trail) >= levels or ref in ("#", *trail) or (trail and ref in self._kept):
            return own | {"$ref": DEFINITION + self._keep(ref)}
        del own["$ref"]
        target = self._expand(self._resolve(ref), (*trail, ref), levels)
        if any(own[key] != target[key] for key in own.keys() & target.keys() - _ANNOTATIONS):
            return own | {"allOf": [target, *own.get("allOf", ())]}  # Both have to hold.
        return target | own

    def _keep(self, ref: str) -> str:
        if ref not in self._kept:
            name = re.sub(r"\W", "_", ref.rpartition("/")[2], flags=re.ASCII)
            self._kept[ref] = f"{name}-{len(self._kept)}" if name in self._kept.values() else name
        return self._kept[ref]

    @cached_property
    def _named(self) -> dict[str, Schema]:
        """The parts that name themselves, as TypeBox's recursive types do."""
        parts = subschemas(self._root)
        ids = {part["$id"]: part for part in parts if isinstance(part.get("$id"), str)}
        return ids | {f"#{part['$anchor']}": part for part in parts if "$anchor" in part}

    def _resolve(self, ref: str) -> Schema:
        target: Any = self._root
        try:
            if ref != "#" and not ref.startswith("#/"):
                return self._named[ref]
            for step in ref.split("/")[1:]:
                step = unquote(step).replace("~1", "/").replace("~0", "~")
                target = target[int(step) if isinstance(target, list) else step]
        except (LookupError, TypeError, ValueError):
            raise ConfigurationError(
                f"$ref {excerpt(ref)!r} does not point into the schema. Nothing is ever fetched."
            ) from None
        return target if isinstance(target, dict) else {} if target else {"not": {}}


def modernised(schema: Schema) -> Schema:
    """What an older draft, or OpenAPI, means in the words of draft 2020-12."""
    new = {
        keyword: value
        for keyword, value in schema.items()
        if keyword not in _NOT_CHECKED and (value is not None or keyword in ("const", "default"))
    }
    if isinstance(new.get("required"), bool):  # Draft 3 says it on the property.
        del new["required"]
    if required := [*dict.fromkeys(_required(new))]:
        new["required"] = required
    for exclusive, bound in ("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    if isinstance(new.get("items"), list):
        new["prefixItems"], new["items"] = new["items"], new.pop("additionalItems", True)
    if isinstance(new.get("pattern"), str):
        new["pattern"] = _strict(new["pattern"])
    if patterns := new.get("patternProperties"):
        new["patternProperties"] = {_strict(each): child for each, child in patterns.items()}
    new = map_children(new, lambda _, child: modernised(child))
    if new.pop("nullable", False) is True:
        outer = {keyword: new.pop(keyword) for keyword in ("default", "$defs") if keyword in new}
        return outer | {"anyOf": [new, {"type": "null"}]}
    return new


def _required(schema: Schema) -> Iterator[str]:
    yield from schema.get("required", ())
    for name, child in schema.get("properties", {}).items():
        if isinstance(child, dict) and child.get("required") is True:
            yield name


def _strict(pattern: str) -> str:
    r"""Browsers read `[\w-.]` and a lone brace, and Python `\Z` and `{,3}`; strict ECMA-262 not."""

    def tightened(token: re.Match[str]) -> str:
        if token["dash"]:
            return token[0].replace("-", r"\-")
        return _STRICT_SPELLINGS.get(token[0], token[0].replace("{,", "{0,"))

    return _LOOSE_PATTERN.sub(tightened, pattern)


def closed(root: Schema) -> Schema:
    """Forbid unknown keys wherever a schema lists properties and is silent about others."""
    result = _closed(root, partial=False, is_root=True)
    for name, definition in root.get("$defs", {}).items():
        result["$defs"][f"{name}.open"] = _closed(definition, partial=True)
    return result


def _closed(schema: Schema, *, partial: bool, is_root: bool = False) -> Schema:
    # Below the root, `properties: {}` is how servers write an object of any keys.
    lists_keys = bool(schema.get("properties")) or (is_root and "properties" in schema)
    branches_are_partial = lists_keys or partial

    def close_child(keyword: str, child: Schema) -> Schema:
        if keyword in ("not", "if"):
            return child
        alternative = keyword in ("anyOf", "oneOf") and not branches_are_partial
        return _closed(child, partial=keyword in _IN_PLACE and not alternative)

    result = map_children(schema, close_child)
    if "$ref" in schema and branches_are_partial:
        result["$ref"] += ".open"
    if partial or schema.keys() & {"additionalProperties", "unevaluatedProperties"}:
        return result
    parts = [part for part in schema.get("allOf", ()) if isinstance(part, dict)]
    if lists_keys or any(part.get("properties") for part in parts):
        composed = schema.keys() & {*_IN_PLACE, "$ref"}
        result["unevaluatedProperties" if composed else "additionalProperties"] = False
        undescribed = dict.fromkeys(schema.get("required", ()), True)
        result["properties"] = undescribed | result.get("properties", {})
    return result
