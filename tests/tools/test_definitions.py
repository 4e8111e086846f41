"""Tools from plain chat-completions definitions."""

import copy
import json

import pytest

from glmstream import ConfigurationError, Tool, ToolError
from tests.tools.support import told

INT, TEXT = {"type": "integer"}, {"type": "string"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def obj(**properties):
    return {"type": "object", "properties": properties}


def defined(schema, handler=None):
    function = {"name": "t", "parameters": schema}
    return Tool.from_definition({"type": "function", "function": function}, handler)


def accepts(schema, arguments):
    try:
        return bool(defined(schema).validate(arguments))
    except ToolError:
        return False


async def test_the_handler_gets_keywords_that_it_may_change():
    made, sent = defined(obj(a={"type": "array"}), lambda a: a.pop()), {"a": [1]}
    made.validate(sent)[1]["a"].clear()
    assert await told(made, sent) == ["1"]


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        (obj(a=INT), {"a": 1}, {"a": 1, "b": 2}),
        (obj(a=INT), {"a": 1}, {"a": True}),
        (obj(a=INT) | {"required": ["a"]}, {"a": 1}, {}),
        (obj(a=obj(b=INT)), {"a": {"b": 1}}, {"a": {"c": 1}}),
        (obj(a={"type": "object"}), {"a": {"c": 1}}, {"a": []}),
        (obj(a=TEXT | {"pattern": "^x"}), {"a": "xy"}, {"a": "yx"}),
        (obj() | {"additionalProperties": INT}, {"b": 1}, {"b": "x"}),
        (obj() | {"patternProperties": {"^x": INT}}, {"x1": "1"}, {"y": 1}),
        ({"allOf": [obj(a=INT), obj(b=INT)]}, {"a": 1, "b": 2}, {"c": 1}),
        (DRAFT_7 | {"allOf": [obj(a=INT), obj(b=INT)]}, {"a": 1, "b": 2}, {"c": 1}),
        ({"oneOf": [obj(a=INT), obj(b=INT)]}, {"b": 2}, {"a": 1, "b": 2}),
        (obj(a=INT) | {"anyOf": [obj(b=INT)]}, {"a": 1, "b": 2}, {"c": 1}),
        (obj(a={"$ref": "#"}), {"a": {"a": {}}}, {"a": {"b": 1}}),
        (obj(b=INT) | {"$ref": "#/$defs/A", "$defs": {"A": obj(a=INT)}}, {"a": 1}, {"a": []}),
        (None, {}, {"a": 1}),
        ({"type": "object", "properties": []}, {}, {"a": 1}),
        (obj(a={"type": "array", "items": []}, b=[]), {"a": [1], "b": 1}, {"a": 1}),
        (obj(a={"$id": "T0"} | obj(b={"$ref": "T0"})), {"a": {"b": {}}}, {"a": {"b": 1}}),
        (obj(a={"$ref": "#n"}, b={"$anchor": "n"} | INT), {"a": 1}, {"a": []}),
        (obj() | {"patternProperties": {r"^[\w-.]+$": INT}}, {"a-b": 1}, {"a b": 1}),
        (obj(a=TEXT | {"pattern": r"^\<a\>$"}), {"a": "<a>"}, {"a": "a"}),
        (obj(a=TEXT | {"x-factory": "theirs"}), {}, {"a": []}),
        (obj(a=obj()), {"a": {"any": 1}}, {"a": []}),
        (obj(a=INT) | {"required": ["b"]}, {"b": 1}, {"b": 1, "c": 1}),
        (obj(a=INT) | {"required": None, "description": None}, {}, {"a": []}),
        ({"type": "object", "properties": None}, {"a": 1}, "[]"),
        (obj(a=INT | {"required": True}), {"a": 1}, {}),
        (obj(a={"enum": ["x"], "nullable": True}), {"a": None}, {"a": "y"}),
        (obj(a=INT | {"nullable": False}), {"a": 1}, {"a": None}),
        (obj(a={"minimum": 0, "exclusiveMinimum": True}), {"a": 1}, {"a": 0}),
        (obj(a={"maximum": 0, "exclusiveMaximum": False}), {"a": 0}, {"a": 1}),
        (obj(a={"items": [INT], "additionalItems": False}), {"a": [1]}, {"a": [1, 2]}),
        (DRAFT_7 | obj(a=INT, b=INT) | {"dependencies": {"a": ["b"]}}, {"a": 1, "b": 1}, {"a": 1}),
        (obj(a={"multipleOf": 0.01}), {"a": 19.99}, {"a": 19.999}),
        (obj(a=TEXT | {"pattern": r"^\p{L}{2,3}$"}), {"a": "Zoë"}, {"a": "Z3"}),
        (obj(a=TEXT | {"pattern": r"^{[\w-.]{,3}}\Z"}), {"a": "{a-.}"}, {"a": "{a/}"}),
        (obj(a=obj(b={"$ref": "#/properties/a"})), {"a": {"b": {"b": {}}}}, {"a": {"b": {"c": 1}}}),
        (obj(a={"allOf": [{"$ref": "#"}, obj(b=INT)]}), {"a": {"a": {}, "b": 1}}, {"a": {"c": 1}}),
    ],
)
def test_arguments_are_checked_and_unknown_keys_fail(schema, good, bad):
    assert accepts(schema, good)
    assert not accepts(schema, bad)


@pytest.mark.parametrize(
    ("schema", "decoded"),
    [
        ({"type": "array"}, True),
        ({"type": ["array", "null"]}, True),
        ({"enum": [[1], 2]}, True),
        ({"type": ["array", "string"]}, False),
        ({"anyOf": [{"type": "array"}, TEXT]}, False),
        ({}, False),
    ],
)
def test_a_string_is_decoded_only_where_strings_are_forbidden(schema, decoded):
    arguments, _ = defined(obj(a=schema, b=INT)).validate({"a": "[1]", "b": "2"})
    assert arguments == {"a": [1] if decoded else "[1]", "b": 2}


def test_references_are_inlined_and_data_is_left_alone():
    data = {"default": {"$ref": "not a schema"}}
    schema = obj(a={"$ref": "#/definitions/a~1b", "description": "Mine."}, title=data)
    schema["definitions"] = {"a/b": INT | {"description": "Theirs."}}
    before = copy.deepcopy(schema)
    assert defined(schema).parameters == obj(a=INT | {"description": "Mine."}, title=data)
    assert schema == before


def test_types_that_all_refer_to_each_other_stay_small():
    node = obj(**{name: {"$ref": f"#/$defs/{name}"} for name in "abcdefg"})
    schema = obj(root={"$ref": "#/$defs/a"}) | {"$defs": dict.fromkeys("abcdefg", node)}
    assert len(json.dumps(defined(schema).parameters)) < 3 * len(json.dumps(schema))
    assert accepts(schema, {"root": {"g": {"a": {}}}})


def test_references_that_double_at_each_level_are_not_all_inlined():
    refs = [{"$ref": f"#/$defs/n{n}"} for n in range(26)]
    pairs = {f"n{n}": obj(a=ref, b=ref) for n, ref in enumerate(refs[1:])}
    schema = obj(root=refs[0]) | {"$defs": pairs | {"n25": INT}}
    made = defined(schema)
    assert len(json.dumps(made.parameters)) < 2 * len(json.dumps(schema))
    assert list(made.parameters["properties"]["root"]["properties"]) == ["a", "b"]
    assert made.validate({"root": {"a": '{"b": {}}'}})[0] == {"root": {"a": {"b": {}}}}
    assert not accepts(schema, {"root": {"a": {"b": {"c": 1}}}})


@pytest.mark.parametrize(
    ("schema", "advice"),
    [
        (obj(a={"$ref": "other.json#/a"}), "Nothing is ever fetched"),
        (obj(a={"$ref": "#/$defs/missing"}), "does not point"),
        (obj(a={"type": "text"}), "t has no valid JSON Schema"),
        (obj(a={"$dynamicRef": "other.json#a"}), "t has no valid JSON Schema"),
        (obj(a={"pattern": "("}), "t has no valid JSON Schema"),
        (obj(a={"properties": 1}), "t has no valid JSON Schema"),
        (TEXT, "object schema"),
        ("{}", "object schema"),
    ],
)
def test_a_bad_schema_is_refused(schema, advice):
    with pytest.raises(ConfigurationError, match=advice):
        defined(schema)


def test_a_refusal_does_not_quote_a_whole_file():
    with pytest.raises(ToolError, match=r"^\$\.a: fails maxLength: 5$"):
        defined(obj(a={"maxLength": 5})).validate({"a": "x" * 10_000})


def test_a_schema_of_absurd_depth_is_refused():
    schema = TEXT
    for _ in range(1000):
        schema = obj(a=schema)
    with pytest.raises(ConfigurationError, match="too deeply"):
        defined(schema)
