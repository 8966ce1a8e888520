"""The tools on offer, and the calls that the model means to make."""

import itertools
import json
from typing import NamedTuple

STRING = {"type": "string"}


def _schema(required, **properties):
    return {"type": "object", "properties": properties, "required": required}


SCHEMAS = {
    "sh": _schema(["cmd"], cmd=STRING, timeout={"type": "integer"}),
    "write": _schema(["path", "content"], path=STRING, content=STRING),
    "tag": _schema(
        ["label"], label={"type": ["string", "null"]}, lines={"type": "array", "items": {"type": "integer"}}
    ),
    "ls": _schema([], dir=STRING),
    "now": _schema([]),
    # It is called only by mistake. Beside a value that is meant, an enum would hide damage to that value.
    "sort": _schema(["order"], order={"type": "string", "enum": ["up", "down"]}),
}
USED_TOOLS = ("sh", "write", "sh", "write", "tag", "ls", "now")
COMMANDS = (
    "rm -r build/cache",
    "rm -r build",
    "ls",
    'echo "a b"',
    "awk '{print $1}' f",
    "echo 'it'\\''s'",
    "seq 10000",
)
PATHS = ("a.txt", "build/cache", "build", "C:\\dir\\new", "C:\\temp\\new.txt", "", "é/😀.md")
# No "null" here: as raw text under a nullable string, it is the sound spelling of null.
TEXTS = ("", " ", "line\n", "\n\tone\ntwo\n\n", '{"a":{"a":1}}', "}{", "{}", 'say "hi", ok', "30", "a < b, ]", "aaaaaa")
# Each backslash here would mean something else to a JSON parser. No string has `\'` with no other quote or backslash
# beside it: pasted as it is, that is the usual way to overescape a plain apostrophe.
CODE = (
    "import sys\nprint('\\n'.join(sys.argv))\n",
    r"const url = /^https?:\/\/\w+\.com/;",
    r"print('it\'s')",
    r"rm Bob\'s\ a",
    r"dir \\server\share",
    r"copy C:\temp\new.txt C:\Users",
    r"grep '\d+' f",
)
VALUES = {
    "cmd": (*COMMANDS, *CODE[3:]),
    "timeout": (30, 10000, 132413),
    "path": PATHS,
    "dir": PATHS,
    "content": (*TEXTS, *CODE, "null"),
    "label": (*TEXTS, None, None, None),
    "lines": ([], [1, 1, 11]),
}

MISFITS = {"sh": ({"timeout": "soon"}, {"timeout": ""}), "tag": ({"lines": ["one"]},)}


class Intended(NamedTuple):
    id: str
    name: str
    arguments: dict
    # The name and arguments that it should have had, if the model is mistaken about the tools.
    correction: tuple | None = None

    @property
    def key(self):
        return key_of(self.name, self.arguments)

    @property
    def may_be_empty(self):
        return not (self.arguments and self.name in SCHEMAS and SCHEMAS[self.name]["required"])

    def corrected(self):
        return Intended(self.id, *self.correction) if self.correction else self


def key_of(name, arguments):
    return name, json.dumps(arguments, sort_keys=True)


def _arguments(rng, name):
    schema = SCHEMAS[name]
    keys = [key for key in schema["properties"] if key in schema["required"] or rng.random() < 0.5]
    return {key: rng.choice(VALUES[key]) for key in keys}


def intended_calls(rng):
    calls = []
    for number in range(rng.randint(1, 3)):
        name, chance = rng.choice(USED_TOOLS), rng.random()
        if calls and chance < 0.35:
            name = calls[-1].name
        arguments = _arguments(rng, name)
        if calls and chance < 0.12:
            arguments = dict(calls[-1].arguments)
        calls.append(Intended(f"call_{number}", name, arguments))
    return calls


def mistaken(rng, call):
    """The call with a mistake that no repair can undo: a wrong tool, a wrong value or a wrong key."""
    name, arguments = call.name, call.arguments
    forms = [rng.choice((("run_task", arguments), ("search", arguments), ("sort", {"order": "any"})))]
    if name in MISFITS:
        forms.append((name, {**arguments, **rng.choice(MISFITS[name])}))
    for required in SCHEMAS[name]["required"]:
        # A client takes a missing key for null where the schema allows null.
        if SCHEMAS[name]["properties"][required] == STRING:
            others = {key: value for key, value in arguments.items() if key != required}
            forms.append((name, others or {"text": arguments[required]}))
    return Intended(call.id, *rng.choice(forms), correction=(name, arguments))


def _looks_like(first, later):
    """Whether a call equals or extends an earlier one, as a resend or a snapshot would."""
    start = json.dumps(first.arguments).rstrip('"]}')
    return first.name == later.name and json.dumps(later.arguments).startswith(start)


def has_lookalikes(calls):
    return any(itertools.starmap(_looks_like, itertools.combinations(calls, 2)))
