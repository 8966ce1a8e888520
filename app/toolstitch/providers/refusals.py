"""Reads a refusal into what it names: its words, and the fields of the refused request that those point to."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from toolstitch.base.jsonio import Json, as_list
from toolstitch.model.api import Api
from toolstitch.providers.paths import kind_of

_LONGEST_BODY = 1 << 16
_LONGEST_WORDS = 4000
_DEEPEST = 8
# These repeat the request, or say nothing of it.
_SKIPPED = frozenset(("input", "url", "id", "request_id", "object", "provider_name", "failed_generation", "user_id"))
_NOISE = re.compile(
    r"invalid_request_error|(?:'input': |, value: |input_value=).*|https?://\S+|\b(?=[a-z_-]*\d)[\w-]{20,}", re.I
)
# Where in the body a parser stopped, the time, and an error's own number.
_INCIDENTAL = re.compile(
    r"\bline \d+,? col(?:umn)? \d+|\b(?:char|position|offset|code|status)\W{1,3}\d+\b|\d\d:\d\d:\d\d[\d.]*|^\d+$",
    re.IGNORECASE | re.MULTILINE,
)
_LOCATION = re.compile(r"\b(?:loc|path)['\"]?: ?[(\[]([^)\]]{1,200})[)\]]")
_SUBSCRIPT = re.compile(r"\[['\"]?(\w*)['\"]?\]| -> ")
# What follows is what the upstream would take, and not what it refuses.
_ALTERNATIVES = re.compile(
    r"(?:expected one of|did you mean|\b(?:supported|allowed|valid) (?:param|field|key|argument)\w*(?: are|:)).*", re.I
)
_MENTION = re.compile(r"[\w$]+(?:[./]+[\w$]+)*", re.ASCII)
_is_introduced = re.compile(r"(?:['\"`]|(?:param\w*|field|argument|property|key|supplied|supported|\n):? ?)$").search
# As plain words in a sentence, these name no field.
_EVERYDAY = frozenset(("user", "n", "text", "name", "id", "status", "include", "index", "format", "type", "model"))
# What stands below these is a client's or a model's own, and may use any key.
FREE_FORM = frozenset(("parameters", "input_schema", "schema", "arguments", "logit_bias"))
is_a_key = re.compile(r"[A-Za-z_$][\w$-]{0,63}", re.ASCII).fullmatch


@dataclass(frozen=True, slots=True)
class Field:
    """One key of a request, wherever it stands."""

    # With the position of each list's element, and with its type or role.
    steps: tuple[str, ...]
    kinds: tuple[str, ...]
    value: Any

    @property
    def key(self) -> str:
        return self.steps[-1]

    @property
    def path(self) -> str:
        """The path to it in every element."""
        return ".".join("*" if step.isdigit() else step for step in self.steps)

    @property
    def narrow_path(self) -> str:
        """The path to it in the elements of the same type or role."""
        return ".".join(self.kinds)


@dataclass
class Refused:
    """A refusal's words, beside the request that was really sent and the one that the client made."""

    status: int
    words: str
    api: Api
    sent: Json
    client_api: Api
    asked: Json
    # The flags in the header `anthropic-beta`.
    betas: tuple[str, ...] = ()
    # The upstream took the client's request, and refuses it only now that our feedback follows.
    has_feedback: bool = False

    def says(self, *patterns: str) -> bool:
        """Whether its words hold each of these."""
        return all(re.search(pattern, self.words, re.IGNORECASE) for pattern in patterns)

    def has_word(self, word: str) -> bool:
        return self.says(rf"(?<![\w$-]){re.escape(word)}(?![\w-])")

    @cached_property
    def fields(self) -> dict[str, list[Field]]:
        """The fields of the sent request, by their key in any spelling."""
        found = defaultdict(list)
        for field in _fields_in(self.sent, (), ()):
            found[_spelled_alike(field.key)].append(field)
        return dict(found)

    @cached_property
    def named(self) -> list[Field]:
        """The fields of the sent request that the words name, in their order."""
        words = _ALTERNATIVES.sub("", self.words)
        found: dict[str, Field] = {}
        earlier: list[str] = []
        for mention in _MENTION.finditer(words):
            is_marked = mention.start() == 0 or _is_introduced(words[max(0, mention.start() - 16) : mention.start()])
            if mention[0].lower() in _EVERYDAY and not is_marked:
                continue
            steps = [_spelled_alike(step) for step in re.split("[./]+", mention[0])]
            if field := self._field_at(steps, earlier):
                found.setdefault(field.path, field)
                earlier = steps
        # In `reasoning: unknown field effort`, the first only leads to the second.
        return [field for path, field in found.items() if not any(other.startswith(f"{path}.") for other in found)]

    def _field_at(self, steps: list[str], earlier: list[str]) -> Field | None:
        """The deepest field on a path. A validator's path also has steps of its own, such as a union's tag."""

        def likeness(field: Field) -> tuple[int, int, int]:
            return _shared_steps(field, steps), _shared_steps(field, earlier), -len(field.steps)

        for key in ("".join(steps), *reversed(steps)):
            if fields := self.fields.get(key):
                return max(fields, key=likeness)
        return None

    def without_incidentals(self) -> "Refused":
        """The same without the numbers that are no limit, and that may differ each time."""
        return replace(self, words=_INCIDENTAL.sub("", self.words))

    def without_echoes(self) -> "Refused":
        """The same without the request's own phrases, by which a client could put words in the upstream's mouth."""
        words = self.words
        for text in {text for text in _texts_in(self.sent) if " " in text.strip()}:
            # Validators cut the middle out of a long value.
            for piece in (text, text[:20], text[-20:]):
                words = words.replace(piece, "...") if " " in piece.strip() else words
        return replace(self, words=words)


def words_in(body: bytes) -> str:
    """All that an error's body says, however it is wrapped, with each location as a dotted path."""
    words = "\n".join(dict.fromkeys(_said_in(body[:_LONGEST_BODY].decode(errors="replace"), 0)))
    words = _NOISE.sub("", words[: 2 * _LONGEST_WORDS])[:_LONGEST_WORDS]
    words = _LOCATION.sub(lambda found: ".".join(re.findall(r"[\w$]+", found[1])), words)
    return _SUBSCRIPT.sub(lambda found: f".{found[1] or ''}", words).strip()


def _said_in(value: Any, depth: int) -> Iterator[str]:
    if depth > 2 * _DEEPEST:
        return
    if isinstance(value, str):
        yield from _unwrapped(value, depth)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if key in ("loc", "path") and isinstance(inner, list):
                yield ".".join(map(str, inner))
            elif key not in _SKIPPED:
                yield from _said_in(inner, depth + 1)
    else:
        for inner in as_list(value):
            yield from _said_in(inner, depth + 1)


def _unwrapped(text: str, depth: int) -> Iterator[str]:
    """A gateway puts its own upstream's body into its message."""
    if start := re.search(r'(?:\[\s*)?\{\s*"', text):
        with suppress(ValueError, RecursionError):
            inner, end = json.JSONDecoder().raw_decode(text, start.start())
            yield text[: start.start()]
            yield from _said_in(inner, depth + 1)
            text = text[end:]
    yield text.replace('\\"', '"').replace("\\'", "'").replace("\\n", "\n")


def _spelled_alike(name: str) -> str:
    return name.replace("_", "").lower()


def _shared_steps(field: Field, steps: list[str]) -> int:
    return sum(_spelled_alike(step) in steps for step in field.steps)


def _fields_in(value: Any, steps: tuple[str, ...], kinds: tuple[str, ...]) -> Iterator[Field]:
    if len(steps) > _DEEPEST:
        return
    if isinstance(value, list):
        for at, element in enumerate(value):
            kind = f"*:{kind_of(element)}" if is_a_key(kind_of(element)) else "*"
            yield from _fields_in(element, (*steps, str(at)), (*kinds, kind))
    elif isinstance(value, dict):
        for key in filter(is_a_key, value):
            field = Field((*steps, key), (*kinds, key), value[key])
            yield field
            is_a_calls_input = key == "input" and bool(steps)
            if key not in FREE_FORM and not is_a_calls_input:
                yield from _fields_in(field.value, field.steps, field.kinds)


def _texts_in(request: Json) -> Iterator[str]:
    """Every key and string."""
    waiting: list[Any] = [request]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list):
            waiting += value


def text_size(request: Json) -> int:
    """How many characters of a request a model reads as text. An image or a ciphertext is a long run with no space."""
    return sum(len(text) + 1 for text in _texts_in(request) if len(text) < 1000 or " " in text or not text.isascii())
