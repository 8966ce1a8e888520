"""The work that reading arguments takes, counted in Python calls."""

import json
import sys

import pytest

from toolstitch.calls.arguments import Arguments
from toolstitch.model import schema_types as schema
from toolstitch.model.schema_types import SchemaTypes

INTEGER = {"type": "integer"}
SELF = {"$ref": "#/$defs/self"}


def calls_made(action):
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event == "call"

    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls


def read_counting(value, root):
    text = json.dumps(value)
    arguments = Arguments(SchemaTypes(root), 128)
    calls = calls_made(lambda: arguments.feed(text))
    return json.loads(arguments.text), calls


@pytest.mark.parametrize(("item", "kind"), [(-1.5e30, "number"), (7, "integer"), (None, "null"), ("word", "string")])
def test_a_list_of_plain_values_is_read_in_bulk(item, kind):
    value = {"v": [item] * 50_000}
    result, calls = read_counting(value, {"properties": {"v": {"items": {"type": kind}}}})
    assert result == value
    assert calls < 2000


@pytest.mark.parametrize(
    ("member", "expected"), [({"enum": list(range(5000))}, 7), (SELF, "7")], ids=["large-enum", "names-itself"]
)
@pytest.mark.parametrize("is_declared", [False, True])
def test_a_schema_is_worked_out_once_for_all_its_keys(member, expected, is_declared):
    keys = [f"k{number}" for number in range(1000)]
    root = {"additionalProperties": member, "$defs": {"self": {"anyOf": [SELF, SELF, INTEGER]}, "member": member}}
    if is_declared:
        root["properties"] = {key: {"$ref": "#/$defs/member"} for key in keys}
    result, calls = read_counting(dict.fromkeys(keys, "7"), root)
    assert result == dict.fromkeys(keys, expected)
    assert calls < 150 * len(keys)


@pytest.mark.parametrize(
    ("before", "unit", "after"),
    [
        ('{"v":[1]}', " and so on", ""),
        ('{"input":{"v":[', "1.0,", "1]}}"),
        ('"v":[', "1.0,", "1]}"),
        ('{"v":[1.', "0000", "]}"),
        ('{"v":[1],"', "<|x|", '":1}'),
    ],
    ids=["prose", "wrapper", "lost-brace", "long-fraction", "long-key"],
)
def test_a_repair_takes_a_steady_amount_of_work_for_each_fragment(before, unit, after):
    def work(count):
        arguments = Arguments(SchemaTypes({"properties": {"v": {"items": INTEGER}}}), 128)
        calls = calls_made(lambda: [arguments.feed(text) for text in (before, *[unit] * count, after) if text])
        assert json.loads(arguments.text)["v"][-1] == 1
        return calls

    assert work(2000) < 2.1 * work(1000)


def test_a_recursive_union_has_one_shape_at_every_depth():
    options = [{"type": "object", "properties": {"next": {"$ref": "#"}, "n": INTEGER}} for _ in range(8)]
    shape = SchemaTypes({"anyOf": options})
    shapes = [shape := shape.child("next") for _ in range(100)]
    assert len(set(shapes)) == 1
    assert shape.child("n").types == {"integer"}


def test_past_its_allowance_of_work_a_schema_converts_nothing(monkeypatch):
    monkeypatch.setattr(schema, "_MAX_TOTAL_STEPS", 1000)
    keys = [f"k{number}" for number in range(1000)]
    result, _ = read_counting(dict.fromkeys(keys, "7"), {"properties": {key: dict(INTEGER) for key in keys}})
    assert (result["k0"], result["k999"]) == (7, "7")
