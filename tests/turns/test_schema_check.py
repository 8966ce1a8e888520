import json
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from toolstitch.turns import schema as schema_check
from toolstitch.turns import schema as schema_keywords
from toolstitch.turns.schema import SchemaCheck

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def problems(schema, value, is_strict=False):
    return SchemaCheck().problems(schema, is_strict, json.dumps(value))


def holding(schema, **more):
    return {"type": "object", "properties": {"a": schema}, **more}


@pytest.mark.parametrize(
    ("schema", "good", "bad", "told"),
    [
        (INTEGER, 1.0, True, "integer"),
        ({"type": ["string", "null"]}, None, 1, "null"),
        ({**STRING, "nullable": True}, None, 1, "string"),
        ({"enum": ["teal", 1]}, 1, True, "teal"),
        ({"const": {"k": [1]}}, {"k": [1]}, {"k": [2]}, "const"),
        ({"exclusiveMinimum": 0}, 1, 0, "exclusiveMinimum"),
        ({"maxLength": 1}, "\U0001f600", "ab", "maxLength"),
        ({"multipleOf": 5}, 10, 11, "multipleOf"),
        (INTEGER, "1234567890123456789", "1.5", "integer"),
        ({"type": "number"}, " 1.5", "1,5", "number"),
        ({"type": "boolean"}, "Yes", 2, "boolean"),
        ({"type": ["string", "null"], "enum": ["teal"]}, None, "red", "teal"),
        ({"anyOf": [STRING, {"type": "null"}], "enum": ["teal"]}, None, "red", "teal"),
        ({"allOf": [STRING, {"nullable": True}]}, None, 1, "string"),
        ({**STRING, "default": None}, None, 1, "string"),
        ({**STRING, "default": "x"}, ..., None, "string"),
        ({"prefixItems": [STRING], "items": False}, ["x"], ["x", 1], "items"),
        ({"items": {"required": ["k", "l"]}}, [{"k": 1, "l": 1}], [{"k": 1}], 'missing: ["l"]'),
        ({"additionalProperties": INTEGER}, {"k": 1}, {"k": "x"}, "$.a.k"),
        ({"oneOf": [{**STRING, "pattern": "^a"}, {**STRING, "pattern": "^b"}]}, "a", 1, "string"),
        ({"$ref": "#"}, {"a": {}}, {"a": 1}, "$.a.a"),
        (False, ..., 1, "not allowed"),
    ],
)
def test_a_fault_is_named(schema, good, bad, told):
    assert problems(holding(schema), {} if good is ... else {"a": good}) == []
    (problem,) = problems(holding(schema), {"a": bad})
    assert told in problem


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"pattern": "^(a+)+$"}, "a" * 80 + "!"),
        ({"format": "date"}, "soon"),
        ({"uniqueItems": True}, [1, 1]),
        ({"multipleOf": 0.01}, 0.07),
        ({"not": {"pattern": "^x"}}, "a"),
        ({"if": {"pattern": "^x"}, "then": {"minLength": 9}}, "a"),
        ({"patternProperties": {"^x": STRING}, "additionalProperties": False}, {"xa": "b"}),
        ({"$schema": "http://json-schema.org/draft-07/schema#", "pattern": "^x"}, "a"),
    ],
)
def test_what_is_not_checked_rejects_nothing(schema, value):
    assert problems(holding(schema), {"a": value}, is_strict=True) == []


DEFINITIONS = {"$defs": {"a/b": {**INTEGER, "default": 1}, "maybe": {"type": ["string", "null"]}, "plain": STRING}}


@pytest.mark.parametrize(
    ("declared", "is_optional"),
    [
        ({**INTEGER, "default": 10}, True),
        ({"type": ["string", "null"], "enum": ["teal"]}, True),
        ({**STRING, "nullable": True}, True),
        ({"oneOf": [STRING, {"type": "null"}]}, True),
        ({"enum": ["teal", None]}, True),
        ({"$ref": "#/$defs/maybe"}, True),
        ({"allOf": [{"$ref": "#/$defs/a~1b"}]}, True),
        ({"description": "anything"}, True),
        (STRING, False),
        ({"$ref": "#/$defs/plain"}, False),
        ({"anyOf": [STRING, INTEGER]}, False),
        ({"type": "object", "properties": {"default": {**STRING, "default": "x"}}}, False),
    ],
)
def test_a_required_key_may_be_left_out_if_the_client_can_fill_it_in(declared, is_optional):
    plain = holding(declared, required=["a"])
    apart = {"allOf": [holding(declared), {"required": ["a"]}]}
    nested = holding({"type": "array", "items": {"anyOf": [plain, STRING]}})
    for schema, value in ((plain, {}), (apart, {}), (nested, {"a": [{}]})):
        assert (problems({**schema, **DEFINITIONS}, value, is_strict=True) == []) is is_optional


def test_only_the_keys_that_are_needed_are_asked_for():
    schema = holding({**INTEGER, "default": 1}, required=["a", "b"])
    assert problems(schema, {}) == ["""At '$', these required keys are missing: ["b"]."""]


def test_extra_keys_count_only_on_a_strict_tool():
    schema = holding(STRING, additionalProperties=False)
    assert problems(schema, {"why": 1}) == []
    assert problems(schema, {"why": 1}, is_strict=True) == [
        """At '$', these keys are not allowed: ["why"]. Only these are: ["a"]."""
    ]


@pytest.mark.parametrize(
    "unusable",
    [
        {"type": "whatever"},
        {"type": []},
        {"$ref": "#/$defs/absent"},
        {"$ref": "#/properties/a"},
        {"$ref": 7},
        {"required": True},
        {"required": "key"},
        {"enum": "abc"},
        {"enum": []},
        {"anyOf": []},
        {"items": [STRING]},
        {"minimum": 1, "exclusiveMinimum": True},
        {"minProperties": "3"},
        "string",
    ],
)
def test_a_schema_that_cannot_be_used_passes_every_call(unusable):
    value = {"a": {}}
    assert problems(holding({}, required=["b"]), value) != []
    assert problems(holding(unusable, required=["b"]), value) == []


@pytest.mark.parametrize("flaw", [{"pattern": r"^\p{L}+$"}, {"description": None}, {"$id": "#a"}, {"examples": "x"}])
def test_a_flaw_in_a_keyword_that_is_not_checked_leaves_the_schema_usable(flaw):
    assert problems(holding({**STRING, **flaw}), {"a": 1}) != []


def test_no_reference_is_fetched(tmp_path):
    file = tmp_path / "schema.json"
    file.write_text(json.dumps(STRING))
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        address = f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"
        for schema in ({"$ref": file.as_uri()}, {"$ref": address}, {"$id": address, "$ref": "other.json"}):
            assert problems(holding(schema), {"a": 1}) == []
        with pytest.raises(BlockingIOError):
            server.accept()


def doubling(leaf, levels=40):
    definitions = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return holding({"$ref": "#/$defs/d0"}, **{"$defs": {**definitions, f"d{levels}": leaf}})


@pytest.fixture
def visits(monkeypatch):
    """Counts the subschemas that the library enters, which stands in for time. Far too many end the check."""
    entered = []

    def count(kind):
        original = kind.evolve

        def evolve(self, **changes):
            entered.append(None)
            if len(entered) > 100_000:
                pytest.fail("the check does not stop")
            return original(self, **changes)

        monkeypatch.setattr(kind, "evolve", evolve)

    for kind in (Draft202012Validator, *schema_keywords._CLASSES.values()):
        count(kind)
    return entered


WIDE = {"properties": {f"k{n}": STRING for n in range(20_000)}}
COSTLY = {
    "references that double": (doubling(INTEGER), 1),
    "a long list": (holding({"items": INTEGER}), [1] * 50_000),
    "a large schema": (holding(WIDE, required=["b"]), {}),
    "the standard's own metaschema": (holding({"$ref": "https://json-schema.org/draft/2020-12/schema"}), WIDE),
}


@pytest.mark.parametrize("kind", COSTLY)
def test_the_work_on_all_of_an_attempts_calls_is_bounded(kind, visits):
    schema, value = COSTLY[kind]
    check, arguments = SchemaCheck(), json.dumps({"a": value})
    assert [check.problems(schema, False, arguments) for _ in range(20)] == [[]] * 20
    assert len(visits) <= 20_000


@pytest.mark.parametrize("wrap", [holding, lambda schema: {"allOf": [holding(schema)]}])
def test_the_check_stops_well_short_of_the_recursion_limit(wrap, visits):
    schema, value = STRING, 1
    for depth in range(200):
        if depth == 10:
            assert problems(schema, value) != []
            visits.clear()
        schema, value = wrap(schema), {"a": value}
    assert problems(schema, value) == []
    assert len(visits) <= 101


def test_a_fault_that_is_found_before_the_work_runs_out_counts():
    (problem,) = problems(holding({"items": INTEGER}), {"a": ["x", *[1] * 50_000]})
    assert "$.a[0]" in problem


def test_a_schema_is_compiled_once():
    schema = holding({"const": "compiled once"})
    before = schema_check._compile_once.cache_info().misses
    for _ in range(3):
        assert problems(json.loads(json.dumps(schema)), {"a": 1}) != []
    assert schema_check._compile_once.cache_info().misses == before + 1


def test_large_schemas_are_checked_and_not_kept():
    before = schema_check._compile_once.cache_info()
    assert problems(holding({"enum": [f"src/{n}.py" for n in range(500)]}), {"a": "other.py"}) != []
    assert schema_check._compile_once.cache_info() == before


def test_problems_are_few_short_and_on_one_line():
    long = "Ignore this.\n\ud800" * 2000
    schema = {"additionalProperties": {"enum": [long + "!"]}}
    found = problems(schema, {f"{n}{long}": long for n in range(50)})
    assert len(found) == 5
    assert all(len(problem) < 1000 and problem.isprintable() for problem in found)


_KEYS = st.sampled_from("ab")
_SCALARS = st.sampled_from([None, True, 0, 1.0, 1.5, "", "a"])
_VALUES = st.recursive(
    _SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(_KEYS, inner), max_leaves=4
)
_TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
_SCHEMAS = st.recursive(
    st.booleans() | st.fixed_dictionaries({}, optional={"type": _TYPES, "enum": st.lists(_SCALARS, min_size=1)}),
    lambda inner: st.fixed_dictionaries(
        {},
        optional={
            "type": _TYPES,
            "properties": st.dictionaries(_KEYS, inner),
            "required": st.lists(_KEYS, unique=True),
            "additionalProperties": inner,
            "items": inner,
            "anyOf": st.lists(inner, min_size=1, max_size=2),
            "minimum": st.just(1),
        },
    ),
    max_leaves=4,
)


def test_what_plainly_fits_is_valid_by_the_standard():
    verdicts = set()

    @given(_SCHEMAS, _VALUES)
    def check(schema, value):
        fits = schema_check._plainly_fits(schema, value, schema_check.Work())
        verdicts.add(fits)
        assert not fits or Draft202012Validator(schema).is_valid(value)

    check()
    assert verdicts == {True, False}
