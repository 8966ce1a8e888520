"""A rewritten schema allows whatever the original allows, and stays as telling and as small as it can."""

import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from toolstitch.providers.quirks import Quirks, SchemaRule
from toolstitch.providers.schemas import with_accepted_schema

TEXT = {"type": "string"}
KEYWORDS = ["const", "additionalProperties", "patternProperties", "exclusiveMinimum", "prefixItems"]


def rewritten(schema, *rules, dropped=()):
    quirks = Quirks(schema_rules=list(rules), drop_schema_keywords=list(dropped))
    return with_accepted_schema({"parameters": schema}, "parameters", quirks)["parameters"]


def holding(**properties):
    return {"type": "object", "properties": properties}


def compound(inner):
    several = st.lists(inner, min_size=1, max_size=2)
    keywords = {
        "type": st.sampled_from(["object", "array", "string"]),
        "properties": st.dictionaries(st.sampled_from("ab"), inner),
        "patternProperties": st.fixed_dictionaries({"a": inner}),
        "required": st.just(["a"]),
        **dict.fromkeys(("anyOf", "oneOf", "allOf", "prefixItems"), several),
        **dict.fromkeys(("not", "if", "then", "items", "additionalProperties"), inner),
    }
    chosen = st.lists(st.sampled_from(list(keywords)), min_size=1, max_size=3, unique=True)
    return chosen.flatmap(lambda keys: st.fixed_dictionaries({key: keywords[key] for key in keys}))


LEAVES = [True, False, TEXT, {"const": 1}, {"pattern": "x"}, {"minLength": 2000}, {"exclusiveMinimum": 1}]
definitions = st.recursive(st.sampled_from(LEAVES), compound, max_leaves=3)
schemas = st.recursive(st.sampled_from([*LEAVES, {"$ref": "#/$defs/d"}]), compound, max_leaves=6)
SCALARS = [1, 2, "x", "y", None]
VALUES = [*SCALARS, {}, [], *([a, b] for a in (1, "x") for b in (1, "y")), *({k: v} for k in "ab" for v in SCALARS)]


@given(schemas, definitions, st.sets(st.sampled_from(get_args(SchemaRule))), st.sets(st.sampled_from(KEYWORDS)))
def test_no_rule_narrows_what_is_allowed(schema, definition, rules, dropped):
    original = {**holding(p=schema), "$defs": {"d": definition}}
    before, after = map(Draft202012Validator, (original, rewritten(original, *rules, dropped=sorted(dropped))))
    after.check_schema(after.schema)
    assert [value for value in VALUES if before.is_valid({"p": value}) and not after.is_valid({"p": value})] == []


def test_a_union_at_the_root_becomes_one_object_that_takes_every_branch():
    move = {**holding(kind={"const": "move"}, to=TEXT), "required": ["kind", "to"], "additionalProperties": False}
    stop = {**holding(kind={"const": "stop"}), "required": ["kind"]}
    schema = {"oneOf": [{"$ref": "#/$defs/move"}, stop, {"type": "null"}], "$defs": {"move": move}}
    function = with_accepted_schema(
        {"schema": schema, "strict": True}, "schema", Quirks(schema_rules=["no_root_union"])
    )
    kinds = {"anyOf": [{"const": "move"}, {"const": "stop"}]}
    assert function == {"schema": {**holding(kind=kinds, to=TEXT), "required": ["kind"]}}


def test_names_and_data_are_not_taken_for_keywords():
    schema = holding(const=TEXT, examples={"default": {"const": 1, "$ref": "#"}, "enum": [{"oneOf": []}]}, pattern=TEXT)
    assert rewritten(schema, *get_args(SchemaRule), dropped=["const", "examples"]) is schema


def test_what_a_provider_takes_stays():
    schema = holding(a={"pattern": "^a$", "maxLength": 1999, "oneOf": [TEXT], "not": {"const": "b"}})
    assert rewritten(schema, "anchored_patterns", "short_repeats", "object_root", "no_root_union") is schema


def test_a_reference_into_a_part_that_moves_still_holds():
    schema = holding(
        pair={"items": [TEXT], "additionalItems": {"type": "integer"}}, b={"$ref": "#/properties/pair/items/0"}
    )
    assert Draft7Validator(schema).is_valid({"pair": ["a", 1], "b": "b"})
    expected = holding(pair={"prefixItems": [TEXT], "items": {"type": "integer"}}, b=TEXT)
    assert rewritten(schema, "prefix_items") == expected


@pytest.mark.parametrize("reference", ["#/$defs/absent", "https://schemas.test/a.json", "#anchor"])
def test_a_reference_that_leads_nowhere_allows_anything(reference):
    assert rewritten(holding(a={"$ref": reference, "title": "A"}), "inline_refs") == holding(a={"title": "A"})


def test_a_cycle_ends_in_its_type():
    node = holding(next={"$ref": "#/$defs/node"})
    schema = {**holding(first={"$ref": "#/$defs/node"}), "$defs": {"node": node}}
    assert rewritten(schema, "inline_refs") == holding(first=holding(next={"type": "object"}))


def test_references_that_double_at_every_level_stay_in_proportion():
    levels = {f"d{at}": holding(**{key: {"$ref": f"#/$defs/d{at + 1}"} for key in "ab"}) for at in range(500)}
    schema = {"$ref": "#/$defs/d0", "$defs": levels}
    assert len(json.dumps(rewritten(schema, "inline_refs"))) < 20 * len(json.dumps(schema))
