"""Source code that a model escapes carelessly is mended to that very code, or refused."""

import json
import random

import pytest

from toolstitch.calls.arguments import CLOSED, Arguments

LINES = [
    "import sys", "\tcount += 1", 'print("done")', "name = 'x'", r"print('\n'.join(rows))", r"say('it\'s')",
    r"url = /^https?:\/\/\w+/", r"grep '\d+' log", r"copy \\server\share .", r"cd C:\temp\new", r"dir C:\Users",
    r'text = "a \"b\" c"', r"rm Bob\'s\ a", r"sign = '\u00e9'", "make \\", "path = {'a': [1]}",
]  # fmt: skip
SLIPS = {
    "pasted": lambda code: code.replace('"', '\\"'),
    "backslashes not doubled": lambda code: code.replace('"', '\\"').replace("\n", "\\n").replace("\t", "\\t"),
    "raw line breaks": lambda code: code.replace("\\", "\\\\").replace('"', '\\"'),
    "apostrophes escaped": lambda code: json.dumps(code)[1:-1].replace("'", "\\'"),
}


def is_json(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def mended(text, rng):
    arguments = Arguments(None, 128)
    while text:
        size = rng.choice((1, 3, 20, 500))
        arguments.feed(text[:size])
        text = text[size:]
    arguments.settle()
    return json.loads(arguments.text) if arguments.state == CLOSED else None


@pytest.mark.parametrize("slip", SLIPS)
def test_mending_never_changes_code(slip):
    rng, escape, played = random.Random(slip), SLIPS[slip], 0
    for _ in range(1500):
        meant = {key: "\n".join(rng.choices(LINES, k=rng.randint(1, 3))) for key in ("old", "new")}
        text = f'{{"old":"{escape(meant["old"])}","new":"{escape(meant["new"])}"}}'
        if is_json(text):
            continue
        played += 1
        has_one_reading = slip == "apostrophes escaped" or "\\" not in "".join(meant.values())
        assert mended(text, rng) in ([meant] if has_one_reading else [meant, None]), text
    assert played > 500
