"""Arguments that are not simply where they belong.

They may stand under another key than their API's own, or under two. A server's parser may have left them in the name,
as in `read<arg_key>path</arg_key><arg_value>a`. A model may have put a fence or prose around them, or one more key, as
in `{"arguments": {"cmd": "ls"}}`.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, loads
from toolstitch.calls.compare import squeezed
from toolstitch.calls.scanner import Scanner
from toolstitch.model.rules import Rule
from toolstitch.model.schema_types import SchemaTypes, type_of
from toolstitch.model.tools import Tools

ARGUMENT_KEYS = ("arguments", "parameters", "params", "args", "kwargs", "input", "inputs")
_PLACEHOLDERS = ("", "{}", "[]", "null", '""', '"{}"')

_match_name = re.compile(r"\s*([\w.-]+)\s*(?=<arg_key>|\{)").match
_match_key = re.compile(r"\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>").match
_find_tag = re.compile(r"</?(?:arg_key|arg_value|tool_call)>").search

JSON_SPACE = " \t\r\n"
# A `null` may come in growing snapshots.
_is_filler = re.compile(r"\s*(?:(?:n?(?:nu)?(?:nul)?null|None|```(?:[a-zA-Z][a-zA-Z0-9]{0,9})?)\s*){0,3}").fullmatch
_is_filler_start = re.compile(r"[nulNoe\s]*(?:`[`a-zA-Z0-9\s]*)?").fullmatch
_opens_a_fence = re.compile(r"```[a-zA-Z]").search
# A quote or bracket may be the real end of a string that seemed closed, or part of another call.
# An apostrophe inside a word is neither, and nor is a closing tag or a special token.
_find_syntax = re.compile(r"""["{}\[\]()]|(?<=\W)'|'(?=\W)|<(?=[^/|\uff5c])""").search
_goes_on_with_a_value = re.compile(r"\s*[\d,:=>|&\\]").match
_LONGEST_FILLER = 24
_LONGEST_GAP = 1024

_KEYS = frozenset(("arguments", "input"))
# Each layer is read once more, so their number is bounded.
_MOST_LAYERS = 4
_match_opening = re.compile(r'\s*\{\s*"\w+"\s*:\s*(?=["{])').match
_decode_at = json.JSONDecoder().raw_decode


def find_arguments(holders: Sequence[Json]) -> Any:
    """The arguments or a fragment of them, wherever they stand. The first holder is where they belong."""
    usual = holders[0].get("arguments")
    values = [value for value in values_under(holders, ARGUMENT_KEYS) if value is usual or not is_schema(value)]
    if len(values) < 2:
        return values[0] if values else usual
    first, *others = [value for value in values if squeezed(value) not in _PLACEHOLDERS] or values[:1]
    if not isinstance(_decoded(first), dict):
        # A fragment may stand beside a running copy of the whole.
        others = [other for other in others if squeezed(first) not in squeezed(other)]
    return agreed([first, *others], "sets of arguments")


def values_under(holders: Iterable[Json], keys: Sequence[str]) -> list[Any]:
    return [holder[key] for holder in holders for key in keys if holder.get(key) not in (None, "")]


def agreed(copies: list[Any], what: str) -> Any:
    """The first copy, if all say the same."""
    if any(_decoded(copy) != _decoded(copies[0]) for copy in copies[1:]):
        raise ToolstitchError("tool_call_ambiguous", f"A tool call has two different {what}.")
    return copies[0]


def is_schema(value: Any) -> bool:
    """Whether the value is the tool's definition, which some upstreams echo in each call."""
    return isinstance(value, dict) and value.get("type") == "object" and isinstance(value.get("properties"), dict)


def _decoded(value: Any) -> Any:
    try:
        while isinstance(value, str):
            value = loads(value.encode())
    except (ValueError, RecursionError):
        pass
    return value


def call_in_name(text: str, tools: Tools) -> tuple[str, str] | None:
    """The offered tool and its arguments, if the text has one reading as a call."""
    head = _match_name(text)
    if head is None or (name := tools.resolve(head[1])) not in tools:
        return None
    rest = text[head.end() :].rstrip().removesuffix("</tool_call>").rstrip()
    arguments = rest if rest.startswith("{") else _tagged_arguments(rest, tools.shape(name))
    return (name, arguments) if arguments else None


def _tagged_arguments(text: str, shape: SchemaTypes | None) -> str:
    """Each value as a string, which the scanner converts where the schema allows none. "" if there is doubt."""
    *pairs, unclosed = text.split("</arg_value>")
    if unclosed:
        return ""
    values: dict[str, str] = {}
    for pair in pairs:
        opening = _match_key(pair)
        if opening is None:
            return ""
        key, value = opening[1].strip(), pair[opening.end() :]
        if key in values or _find_tag(value) or _has_two_types(value, shape and shape.child(key)):
            return ""
        values[key] = value
    return json.dumps(values, ensure_ascii=False)


def _has_two_types(value: str, shape: SchemaTypes | None) -> bool:
    try:
        kind = type_of(json.loads(value))
    except (ValueError, RecursionError):
        return False
    return kind != "string" and (shape is None or {kind, "string"} <= shape.types)


class Gap:
    """Text outside a call's JSON objects, where only whitespace, a fence, a null or closing prose may stand.

    What it takes to drop the text is noted in `rules`.
    """

    __slots__ = ("_rules", "allows_prose", "is_prose", "text")

    def __init__(self, rules: dict[Rule, None]) -> None:
        self._rules = rules
        self.allows_prose = False
        self.is_prose = False
        # Of prose, only the last character is kept.
        self.text = ""

    @property
    def is_space(self) -> bool:
        return not (self.is_prose or self.text.strip(JSON_SPACE))

    @property
    def stops_short(self) -> bool:
        return bool(self.text) and not (self.is_prose or _is_filler(self.text.strip()))

    @property
    def has_lone_fence(self) -> bool:
        return self.text.count("```") == 1

    @property
    def opens_a_fence(self) -> bool:
        return bool(_opens_a_fence(self.text))

    def add(self, text: str, is_before_object: bool) -> bool:
        """Take more text. False if it cannot stand here."""
        if self.is_prose:
            return not is_before_object and self._take_prose(self.text + text)
        if len(self.text) > _LONGEST_GAP:
            # A model can emit whitespace without end, and the gap is read again with each fragment.
            self.text = self.text.strip()
        self.text += text
        if not (is_before_object or text.strip()):
            return True
        filler = self.text.strip()
        fits = _is_filler if is_before_object else _is_filler_start
        if len(filler) > _LONGEST_FILLER or not fits(filler):
            return not is_before_object and self._begin_prose()
        if "`" in filler:
            self._rules[Rule.ARGUMENTS_FENCED] = None
        elif filler:
            self._rules[Rule.ARGUMENTS_PLACEHOLDER if is_before_object else Rule.ARGUMENTS_EMPTY] = None
        return True

    def reads_as_prose(self, text: str) -> bool:
        """Whether the text, if it came next, could only be closing prose."""
        if self.is_prose:
            return not _find_syntax(self.text + text)
        return self.allows_prose and not _is_filler(text) and _may_begin_prose(text)

    def settle(self) -> None:
        """No more is coming, so a word that began like `None` was only a word."""
        if self.stops_short and self.text.strip("`" + JSON_SPACE):
            self._begin_prose()

    def _begin_prose(self) -> bool:
        if not (self.allows_prose and _may_begin_prose(self.text)):
            return False
        self.is_prose = True
        self._rules.pop(Rule.ARGUMENTS_EMPTY, None)
        self._rules[Rule.PROSE_TAIL] = None
        self.text = self.text[-1:]
        return True

    def _take_prose(self, text: str) -> bool:
        self.text = text[-1:]
        return not _find_syntax(text)


def _may_begin_prose(text: str) -> bool:
    return not (_goes_on_with_a_value(text) or _find_syntax(" " + text))


def wrapper_keys(shape: SchemaTypes | None) -> frozenset[str]:
    """The keys that cannot be the one argument of a right call."""
    if shape is None or (shape.has_required(()) and shape.invites_other_keys):
        return frozenset()
    return _KEYS - shape.declared_keys


def may_be_wrapped(scanner: Scanner, keys: frozenset[str]) -> bool:
    return len(scanner.keys) == 1 and scanner.keys <= keys


def unwrapped(outer: Scanner, shape: SchemaTypes | None, max_depth: int) -> Scanner:
    """The reading of the object inside a closed one, or else `outer`."""
    keys = wrapper_keys(shape)
    if shape is None or not may_be_wrapped(outer, keys):
        return outer
    layer = outer
    for _ in range(_MOST_LAYERS):
        inner = _read_inside(layer.text, shape, max_depth)
        if inner is None:
            break
        if may_be_wrapped(inner, keys):
            layer = inner
        elif _fits(inner.keys, shape):
            inner.rules[Rule.ARGUMENTS_WRAPPED] = None
            return inner
        else:
            break
    return outer


def _read_inside(text: str, shape: SchemaTypes, max_depth: int) -> Scanner | None:
    opening = _match_opening(text)
    if opening is None:
        return None
    value = text[opening.end() : -1]
    if value.startswith('"'):
        decoded, end = _decode_at(value)
        value = decoded.lstrip() + value[end:]
    if not value.startswith("{"):
        return None
    inner = Scanner(shape, max_depth)
    rest = value[len(value) - inner.feed(value) :]
    return inner if inner.closed and not rest.strip() else None


def _fits(keys: set[str], shape: SchemaTypes) -> bool:
    # Where no key is required, only a declared one shows that the object is meant for this tool.
    return shape.has_required(keys) and not (keys and keys.isdisjoint(shape.declared_keys))
