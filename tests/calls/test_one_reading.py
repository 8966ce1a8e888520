"""Names and arguments that the tool's schema gives one safe reading, and their neighbours that have none."""

import json

import pytest

from toolstitch.calls.arguments import CLOSED, Arguments
from toolstitch.calls.compare import remainder
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.model.tools import Tools

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
SH = {"properties": {"cmd": STRING, "n": INTEGER}, "required": ["cmd"]}
LS = {"properties": {"dir": STRING}}
SAME = object()


def read(text, schema):
    """The text that goes out and its repairs, or None. However the text is cut, what went out early must hold."""
    results = []
    halves = ([text[:at], text[at:]] for at in range(1, len(text)))
    for fragments in ([text], list(text), *halves):
        arguments, early = Arguments(SchemaTypes(schema), 128), ""
        for fragment in fragments:
            arguments.feed(fragment)
            early = "".join(arguments.certain(verbatim=False) or early)
        arguments.settle()
        is_whole = arguments.state == CLOSED
        assert not is_whole or remainder(early, arguments.text) is not None
        results.append((arguments.text, {rule.slug for rule in arguments.rules}) if is_whole else None)
    assert all(result == results[0] for result in results)
    return results[0]


def check(text, schema, expected, rule):
    if expected is SAME:
        assert read(text, schema) == (text, set())
    elif expected is None:
        assert read(text, schema) is None
    else:
        repaired, rules = read(text, schema)
        assert repaired == expected
        assert rule in rules


def check_value(member, given, expected, rule):
    text = '{{"v":{}}}'.format
    check(text(given), {"properties": {"v": member}}, expected if expected is SAME else text(expected), rule)


@pytest.mark.parametrize(
    ("member", "given", "expected"),
    [
        (INTEGER, "4500.0", "4500"),
        (INTEGER, "-4.50E+3", "-4500"),
        (INTEGER, "12345678901234567891.00", "12345678901234567891"),
        (INTEGER, '"30.0"', "30"),
        ({"items": INTEGER}, "[1, 2.0, 3,4.5]", "[1, 2, 3,4.5]"),
        ({"prefixItems": [{}, INTEGER]}, "[1.0,2.0,3.0]", "[1.0,2,3.0]"),
        (INTEGER, "1.00000000000000000001", SAME),
        (INTEGER, "1e999999999", SAME),
        (INTEGER, "10e-1", SAME),
        (INTEGER, "0.5e1", SAME),
        ({"type": "number"}, "1.0", SAME),
        ({"anyOf": [INTEGER, {"type": "number"}]}, "1.0", SAME),
        ({"enum": [1.0, 2.0]}, "1.0", SAME),
    ],
)
def test_a_whole_float(member, given, expected):
    check_value(member, given, expected, "whole-float")


@pytest.mark.parametrize(
    ("member", "given", "expected"),
    [
        (STRING, "1.10", '"1.10"'),
        ({"type": ["string", "null"]}, "-1e3", '"-1e3"'),
        ({"items": STRING}, '["a",7,"b", 8]', '["a","7","b", "8"]'),
        ({"type": ["string", "boolean"]}, "1", SAME),
        ({"type": ["string", "integer"]}, "1.5", SAME),
        (STRING, "true", SAME),
    ],
)
def test_a_number_for_a_string(member, given, expected):
    check_value(member, given, expected, "number-for-string")


@pytest.mark.parametrize(
    ("text", "schema", "expected"),
    [
        ('{"cmd":"ls", "n" : null }', SH, '{"cmd":"ls" }'),
        ('{"n":null,"cmd":"ls"}', SH, '{"cmd":"ls"}'),
        ("{n: None,cmd:'ls',}", SH, '{"cmd":"ls"}'),
        ('{"dir":null}', LS, "{}"),
        ('{"v":[{"dir":null},{"dir":"a"}]}', {"properties": {"v": {"items": LS}}}, '{"v":[{},{"dir":"a"}]}'),
        ('{"cmd":null}', SH, SAME),
        ('{"cmd":"ls","other":null}', SH, SAME),
        ('{"dir":"a","dir":null}', LS, SAME),
        ('{"v":null}', {"properties": {"v": {"type": "string", "nullable": True}}}, SAME),
        ('{"v":[null]}', {"properties": {"v": {"items": STRING}}}, SAME),
        ('{"HOME":null}', {"additionalProperties": STRING}, SAME),
        ('{"dir":null}', {**LS, "anyOf": [{"required": ["dir"]}, {}]}, SAME),
        ('{"dir":nul}', LS, None),
    ],
)
def test_a_null_for_an_optional_key(text, schema, expected):
    check(text, schema, expected, "null-for-optional")


@pytest.mark.parametrize(
    ("text", "schema", "expected"),
    [
        ('{ "arguments" : {"cmd":"ls","n":"3"} }', SH, '{"cmd":"ls","n":3}'),
        (json.dumps({"input": '{"cmd":"ls"}'}), SH, '{"cmd":"ls"}'),
        ('{"arguments":{"arguments":{"cmd":"ls"}}}', SH, '{"cmd":"ls"}'),
        ('{"input":{"dir":"a"}}', LS, '{"dir":"a"}'),
        ('{"arguments":{}}', {"properties": {}}, "{}"),
        ('{"arguments":{"n":1}}', SH, SAME),
        ('{"arguments":{"cmd":"ls"},"n":1}', SH, SAME),
        ('{"arguments":{"cmd":"ls"},"arguments":{"cmd":"rm"}}', SH, SAME),
        (json.dumps({"input": '{"cmd":"ls"}{"cmd":"rm"}'}), SH, SAME),
        (json.dumps({"input": '{"cmd":"ls"'}), SH, SAME),
        ('{"options":{"cmd":"ls"}}', SH, SAME),
        ('{"input":{"other":1}}', LS, SAME),
        ('{"input":{"dir":"a"}}', {"properties": {"input": {}, "dir": STRING}}, SAME),
        ('{"input":{"dir":"a"}}', {**LS, "additionalProperties": True}, SAME),
        ('{"input":{}}', {"type": "object"}, SAME),
    ],
)
def test_a_wrapper_key(text, schema, expected):
    check(text, schema, expected, "arguments-wrapped")


@pytest.mark.parametrize(
    ("text", "schema", "expected"),
    [
        ('{"cmd</arg_key>":"ls","<arg_key>n":"3"}', SH, '{"cmd":"ls","n":3}'),
        ('{"<parameter=cmd>":"</arg_key>"}', SH, '{"cmd":"</arg_key>"}'),
        (json.dumps({'<|"|>cmd<|"|>': "ls"}), SH, '{"cmd": "ls"}'),
        ('{"other</arg_key>":1}', SH, None),
        ('{"cmd</arg_key><arg_value>rm":"ls"}', SH, None),
        ('{"cmd":"a","b\\nc":"d"}', SH, None),
        ('{"cmd":"a","b c":"d"}', SH, SAME),
        ('{"b\\nc":"d"}', {"type": "object"}, SAME),
        ('{"b\\nc":"d"}', {**SH, "additionalProperties": {"type": "string"}}, SAME),
        ('{"a</b>":1}', {"properties": {"a": {}, "a</b>": {}}}, SAME),
        ('{"cmd":"ls","cmd</arg_key>":"rm"}', SH, None),
    ],
)
def test_a_token_on_a_key(text, schema, expected):
    check(text, schema, expected, "template-token")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("sh<|channel|>commentary", "sh"),
        ("functions.sh<|channel|>commentary <|constrain|>json", "sh"),
        ("assistant<|channel|>analysis to=functions.sh", "sh"),
        ("functions.sh:0", "sh"),
        ("[TOOL_CALLS]sh[ARGS]", "sh"),
        ("<tool_call>sh\n</tool_call>", "sh"),
        ("<function=sh>", "sh"),
        ("function<\uff5ctool\u2581sep\uff5c>sh", "sh"),
        ("port:80", SAME),
        ("other<|channel|>commentary", SAME),
        ("sh<|call|>port", SAME),
        ("sh<arg_key>cmd</arg_key><arg_value>ls</arg_value>", SAME),
        ("sh<all>", SAME),
    ],
)
def test_a_token_on_a_name(name, expected):
    tools = Tools()
    for offered in ("sh", "port", "port:80"):
        tools.add(offered)
    assert tools.resolve(name) == (name if expected is SAME else expected)


@pytest.mark.parametrize(
    "tail", ["Running it...", "\nNow I'll wait.", " No", "</tool_call>", "<|call|>", "\n```\nDone"]
)
def test_prose_after_the_object_is_dropped(tail):
    check('{"cmd":"ls"}' + tail, SH, '{"cmd":"ls"}', "prose-tail")


@pytest.mark.parametrize(
    "text",
    [
        '{"n":1} and so on', '{"cmd":"echo "} > out"}', '{"cmd":"echo "} > out', '{"cmd":"ls"}, n: 3', '{"cmd":"ls"}00',
        """{'cmd':'echo '} hi' """, '{"cmd":"ls"} then {"cmd":"rm"}', '{"cmd":"ls"} then sh(cmd=rm)',
        '{"cmd":"ls"} <function=now>', '{"cmd":"ls"}"quoted"', 'Here: {"cmd":"ls"}',
    ],
)  # fmt: skip
def test_other_text_beside_the_object_is_not(text):
    assert read(text, SH) is None


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('"cmd":"ls","n":1}', '{"cmd":"ls","n":1}'),
        ('\n n":1,"cmd":"ls"}', '{"n":1,"cmd":"ls"}'),
        ("'cmd' :'ls','n':None}", '{"cmd" :"ls"}'),
        ('"cmd":"ls"}', None),
        ('"cmd":"ls","n":1', None),
        ('"cmd":"ls","n":1}}', None),
        ('"cmd":"ls","n":1,"cmd":"rm"}', None),
        ('cmd":"ls","ncmd":"ls","n":1}', None),
        ('md":"ls","n":1}', None),
        ('"cmd"', None),
    ],
)
def test_a_lost_opening(text, expected):
    check(text, SH, expected, "opening-lost")
