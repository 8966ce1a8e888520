"""What the mock model says: reasoning and prose, or calls that write source files."""

import json
import random
import re
import string
from dataclasses import dataclass
from typing import Any, Literal

Json = dict[str, Any]
Kind = Literal["text", "calls", "broken"]

TOOL = "write_file"
FIRST_WORD = "Certainly"

# It has no backslash, since one beside raw line breaks has two readings, and the broken call would be refused.
_SOURCE = r'''def load_{n}(path: Path, retries: int = {n}) -> dict[str, Any]:
    """Read the settings — or fail with the reason."""
    text = re.sub(r" +#.*", "", path.read_text(encoding="utf-8"))
    if not text.startswith("{"):
        raise ValueError(f"{path!r} holds no object: {text[:40]}")
    return {key.lower(): value for key, value in json.loads(text).items()}
'''
_PROSE = " The loader in module {n} reads the whole file first, so a `ValueError` names the path — not the line.\n\n"
# About four characters each. Like a real tokenizer, it sometimes cuts an escape in two.
_TOKEN = re.compile(r" {2,8}| ?\w{1,8}|\\n| ?[^\w\s]{1,3}|\s")


@dataclass(frozen=True)
class Reply:
    """A text's parts are its reasoning and its prose. Each call is one part. `meant` holds the parts once repaired."""

    kind: Kind
    parts: list[list[str]]
    meant: list[str]

    @property
    def chunks(self) -> int:
        return sum(map(len, self.parts))


def identifier(prefix: str, seed: object) -> str:
    """Looks like a provider's id, and is the same in every run."""
    return prefix + "".join(random.Random(f"{prefix}{seed}").choices(string.ascii_letters + string.digits, k=24))


def source(size: int) -> str:
    copies = range(size // len(_SOURCE) + 1)
    return "\n".join(_SOURCE.replace("{n}", str(n)) for n in copies)[:size]


def prose(thinking: int, saying: int) -> Reply:
    """So many tokens of reasoning, and then so many of text."""
    text = "".join(_PROSE.replace("{n}", str(n)) for n in range(max(thinking, saying) // 15 + 1))
    tokens = [FIRST_WORD, *_TOKEN.findall(text)]
    parts = [tokens[:thinking], tokens[:saying]]
    return Reply("text", parts, ["".join(part) for part in parts])


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


def arguments(number: int, size: int, *, broken: bool = False) -> str:
    """Broken arguments have raw newlines in a string, and a trailing comma."""
    content = ("\n" if broken else "\\n").join(map(_escaped, source(size).split("\n")))
    return f'{{"path": "src/module_{number}.py", "content": "{content}", "overwrite": true{"," if broken else ""}}}'


def calls(count: int, size: int, *, broken: bool = False, fragment: int | None = None) -> Reply:
    """Each call writes `size` characters, in tokens or in fragments of a fixed length."""
    cutter = re.compile(f".{{1,{fragment}}}", re.DOTALL) if fragment else _TOKEN
    parts = [cutter.findall(arguments(number, size, broken=broken)) for number in range(count)]
    return Reply("broken" if broken else "calls", parts, [arguments(number, size) for number in range(count)])


def steady_call(tokens: int) -> Reply:
    """No escape is cut, so a proxy has something to send for every chunk."""
    content = [_escaped(token) for token in _TOKEN.findall(source(10 * tokens))[:tokens]]
    fragments = ['{"path": "src/module.py", "content": "#', *content, '"}']
    return Reply("calls", [fragments], ["".join(fragments)])


def misfit_call(number: int, size: int) -> Reply:
    """It lacks a required key, so the model is asked again."""
    text = arguments(number, size).replace('"path"', '"file"', 1)
    return Reply("calls", [re.findall(".{1,64}", text)], [text])
