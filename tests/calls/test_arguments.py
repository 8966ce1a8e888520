import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolstitch.base.errors import ToolstitchError
from toolstitch.calls.arguments import BROKEN, CLOSED, OPEN, Arguments
from toolstitch.calls.compare import fingerprint
from toolstitch.calls.scanner import Scanner
from toolstitch.model.schema_types import SchemaTypes

INTEGER, STRING = {"type": "integer"}, {"type": "string"}


def read(text, schema=None):
    """Read the text whole and character by character, which must agree."""
    results = []
    for fragments in ([text], list(text)):
        arguments = Arguments(schema and SchemaTypes(schema), 128)
        for fragment in fragments:
            arguments.feed(fragment)
        arguments.settle()
        results.append(json.loads(arguments.text) if arguments.state == CLOSED else arguments.state)
    assert results[0] == results[1]
    return results[0]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("{a: 1, $b_2: [1,2,],}", {"a": 1, "$b_2": [1, 2]}),
        (
            """{'a': 'say "hi"', 'b': "it's", 'c': None, 'd': (1, 2)}""",
            {"a": 'say "hi"', "b": "it's", "c": None, "d": [1, 2]},
        ),
        (r"{'a': 'it\'s\n\x41\U0001F600'}", {"a": "it's\nA😀"}),
        (r'{"a": "it\'s\nfine"}', {"a": "it's\nfine"}),
        (r'{"a": "C:\users\me", "b": "\"x\""}', {"a": r"C:\users\me", "b": '"x"'}),
        ('{"a": "\\d\n"}', {"a": "\\d\n"}),
        ('```\n{"a": "```"}\n```', {"a": "```"}),
        ('null{"a": 1}', {"a": 1}),
        (json.dumps(json.dumps(json.dumps({"a": "\\"}))), {"a": "\\"}),
        ('{"a":1,"b":2} {"b":2,"a":1}', {"a": 1, "b": 2}),
    ],
)
def test_repairs_keep_the_value(text, value):
    assert read(text) == value


@pytest.mark.parametrize(
    "text",
    [
        "[1]", "12", '"prose"', '{"a":}', '{"a" 1}', '{"a":1 "b":2}', '{"a":01}', '{"a":1.}', '{"a":Infinity}', "{,}",
        '{"a":[1,,2]}', '{"a":[1}', '{"a":(1)}', '{"a":word}', '{"a":1}}', '{"a":"x"y"}', r'{"a":"\t\q"}',
        '{"a":1},{"a":2}', '{"a":\u0661}',
    ],
)  # fmt: skip
def test_what_has_no_safe_reading_is_broken(text):
    assert read(text) == BROKEN


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (r"""{'a': "it's\xa0ok\U0001F600"}""", "it's\xa0ok😀"),
        (r"""{'a': 'echo \'it\'\\\'\'s\''}""", r"echo 'it'\''s'"),
        (r"""{'a': '\d\New\xyz'}""", r"\d\New\xyz"),
        (r"""{'a': '\\/\\1'}""", r"\/\1"),
        (r"""{"a": "\'\'\'doc\'\'\'"}""", "'" * 3 + "doc" + "'" * 3),
        (r"""{"a": "s/(\x41)/\1\a/"}""", r"s/(\x41)/\1\a/"),
        ("{a: 'x', 'a': 'x'}", "x"),
        ('{"a": "x", "a": "y",}', "y"),
    ],
)
def test_an_escape_or_key_with_one_reading_gets_it(text, value):
    assert read(text) == {"a": value}


@pytest.mark.parametrize(
    "text",
    [
        r"""{"a": "echo 'it'\''s'"}""", r"""{"a": "echo 'dogs'\' x"}""", r"""{'a': "echo \''tis'"}""",
        r"{'a': '\101'}", r"{'a': '\0'}", r"{'a': 'C:\apps'}", r"{'a': '\v'}", r"{'a': '\N{BULLET}'}",
        r"{'a': 'x\/y'}", "{'a': 'x\\\ny'}", r"""{'a': "\1"}""", r"{'a': 'C:\dir\x64'}",
        r"""{"a": "\x41", 'b': 1}""", r'{"a": "\/", "b": True}', r'{"a": "\0", "b": (1, 2)}',
        "{1: 'x', '1': 'y'}", '{"o": {a: 1, "a": 2}}', r'{"\d": 1, "\\d": 2}', "{True: 1}",
        r'{"a": "C:\temp\new.txt", "b": "C:\Users"}', r'{"a": "\d\\n"}', r'{"a": "\/\w"}', r'{"a": "\\host\share"}',
        '{"a": "x\n\\n"}', '{"a": "x\n", "b": "\\u00e9"}', r"""{"a": "print('it\'s')"}""", r"""{"a": "Bob\'s\ a"}""",
    ],
)  # fmt: skip
def test_what_has_two_readings_is_broken(text):
    assert read(text) == BROKEN


@pytest.mark.parametrize("items", ["1,02", "1,2.", "1,2 3", "1,truer", '"a","b" "c"', "1,-"])
def test_a_fault_in_a_run_of_items_is_found(items):
    assert read(f'{{"a":[{items},4]}}') == BROKEN


@pytest.mark.parametrize("text", ["{", '{"a"', '{"a":1', '{"a":tru', '{"a":[{}]', '"{\\"a\\":1}', "```json\n{", "nu"])
def test_what_stops_short_stays_open(text):
    assert read(text) == OPEN


@pytest.mark.parametrize(
    ("schema", "given", "expected"),
    [
        (INTEGER, "30", 30),
        (INTEGER, "007", "007"),
        (INTEGER, "1.5", "1.5"),
        (INTEGER, "true", "true"),
        ({"type": "number"}, "NaN", "NaN"),
        ({"type": "number"}, "2", 2),
        ({"type": "boolean"}, "True", True),
        ({"enum": [1, 2]}, "2", 2),
        ({"enum": ["1", 2]}, "2", "2"),
        ({"type": "integer", "nullable": True}, "null", None),
        ({"anyOf": [INTEGER, STRING]}, "3", "3"),
        ({"oneOf": [INTEGER, {}]}, "3", "3"),
        ({"allOf": [{"$ref": "#/$defs/n"}]}, "3", 3),
        ({"$ref": "#/$defs/loop"}, "3", "3"),
        ({"$ref": "https://example.com/n"}, "3", "3"),
        ({"type": "array", "items": INTEGER}, '["1", 2]', [1, 2]),
        ({"prefixItems": [STRING, INTEGER]}, ["1", "2", "3"], ["1", 2, "3"]),
        ({"prefixItems": [{}, {}, STRING], "items": INTEGER}, [1, 2, "3", "4", 5, "6"], [1, 2, "3", 4, 5, 6]),
        ({"prefixItems": [STRING, STRING, INTEGER]}, ["a,b", "2", "3"], ["a,b", "2", 3]),
        ({"additionalProperties": INTEGER}, {"x": "1"}, {"x": 1}),
        ({"additionalProperties": INTEGER, "patternProperties": {"^x": STRING}}, {"x": "1"}, {"x": "1"}),
        ({"$ref": "#"}, {"v": {"v": "{}"}}, {"v": {"v": {}}}),
        (STRING, True, True),
        (INTEGER, "9007199254740991", 9007199254740991),
        (INTEGER, "-9007199254740993", "-9007199254740993"),
        ({"type": "number"}, "0.10", 0.1),
        ({"type": "number"}, "0.1234567890123456789", "0.1234567890123456789"),
        ({"type": "number"}, "1e-99999", "1e-99999"),
        ({"nullable": True, "oneOf": [STRING, INTEGER]}, None, None),
        ({"nullable": True, "$ref": "#/$defs/n"}, None, None),
        ({"allOf": [{"$ref": "#/$defs/n"}, {"nullable": True}]}, None, None),
    ],
)
def test_a_string_is_converted_only_where_the_schema_allows_none(schema, given, expected):
    root = {"type": "object", "properties": {"v": schema}, "$defs": {"n": INTEGER, "loop": {"$ref": "#/$defs/loop"}}}
    assert json.dumps(read(json.dumps({"v": given}), root)) == json.dumps({"v": expected})


_LEAVES = st.sampled_from(
    ["1", "-0", "2.0", "2.5", "1e2", "true", "null", "NaN", '"x"', '"y"', '"7"', '"[1]"', '"\\/"']
)
_KEYS = st.sampled_from(["a", "a", "b", "arguments", "a</arg_key>", "x\\ny"])
_TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", ["string", "null"]])


def _objects(values):
    members = st.lists(st.tuples(_KEYS, values).map(lambda pair: '"{}": {}'.format(*pair)), max_size=2)
    return members.map(lambda each: "{" + " ,".join(each) + " }")


def _lists(values):
    return st.lists(values, max_size=2).map(lambda each: f"[{','.join(each)}]")


def _object_schemas(members):
    fields = {"properties": st.fixed_dictionaries({"a": members}), "required": st.sampled_from([[], ["a"]])}
    return st.fixed_dictionaries({"type": st.just("object"), **fields})


_SCHEMAS = st.recursive(
    st.fixed_dictionaries({"type": _TYPES}) | st.sampled_from([{}, {"type": "string", "enum": ["x"]}]),
    lambda inner: _object_schemas(inner) | st.fixed_dictionaries({"type": st.just("array"), "items": inner}),
    max_leaves=2,
)


@given(
    _objects(st.recursive(_LEAVES, lambda inner: _objects(inner) | _lists(inner), max_leaves=3)),
    st.none() | _object_schemas(_SCHEMAS),
)
def test_a_whole_object_is_read_as_its_pieces_are(text, schema):
    def reading(*fragments):
        scanner = Scanner(schema and SchemaTypes(schema), 3)
        try:
            for fragment in fragments:
                scanner.feed(fragment)
        except ToolstitchError as error:
            return error.message
        found = (scanner.problem, scanner.rules, scanner.keys, scanner.has_content, bool(scanner.ruled_out_at))
        return scanner.text, scanner.closed, found

    assert reading(text) == reading(text[:1], text[1:])


def test_arguments_that_only_their_end_finishes_have_fingerprints():
    arguments = Arguments(None, 128)
    arguments.feed('{"a": 1}No')
    assert arguments.fingerprints == ()
    arguments.settle()
    assert arguments.fingerprints == (fingerprint('{"a": 1}'),)
