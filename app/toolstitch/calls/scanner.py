"""An incremental JSON scanner that repairs as it reads, and never completes anything.

Invariants:
- Valid JSON with no value to convert comes out byte for byte.
- What is in `out` is final. Anything in doubt (a comma, half an escape, a value of the wrong type, a key that may
  change or go) waits outside it.
- The outermost closing bracket is never put in `out`, so `out` alone cannot be parsed.
- Each character is read a bounded number of times.
- Where JSON's reading and that of Python, a shell or pasted text would give different values, the scanner breaks.
"""

import copy
import json
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from toolstitch.base.errors import ToolstitchError, over_limit
from toolstitch.calls.compare import (
    as_integer,
    certain_part,
    has_rival_keys,
    is_one_item,
    loses_digits,
    match_number,
    plain_items,
    value_of,
)
from toolstitch.model.rules import Rule
from toolstitch.model.schema_types import SchemaTypes, type_of
from toolstitch.model.tools import bare_key, holds_a_token

_VALUE, _KEY, _COLON, _NEXT, _STRING, _WORD, _CLOSED, _BROKEN = range(8)

# The repeat is bounded because the regex engine keeps a frame for each round.
_RUN = r"""(?:[^"%s\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4}){0,1000}"""
_STRING_RUNS = {'"': re.compile(_RUN % "").match, "'": re.compile(_RUN % "'").match}
_match_plain_run = re.compile(r'((?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]){0,64})(\\?)').fullmatch
_find_special = re.compile(r'["\\\x00-\x1f]').search
_match_unfinished_escape = re.compile(r"\\(?:u[0-9a-fA-F]{0,3}|x[0-9a-fA-F]?|U[0-9a-fA-F]{0,7}|N)?\Z").match
# Python reads these but never writes them, so `\1` or `C:\apps` may well mean its backslash.
_match_doubtful_python_escape = re.compile(r"\\(?:[0-7av\r\n]|N\{)").match
_match_python_escape = re.compile(r"\\(?:x[0-9a-fA-F]{2}|U00(?:0[0-9a-fA-F]|10)[0-9a-fA-F]{4})").match
_match_space = re.compile(r"[ \t\r\n]*").match
_match_word = re.compile(r"[\w$.+-]*").match
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_RULES_OF_PYTHON = frozenset((Rule.PYTHON_LITERAL, Rule.TRAILING_COMMA))
_CLOSERS = {"{": "}", "[": "]", "(": ")"}

# Beyond these the scanner is the faster, since it reads long strings and lists in runs.
_LONGEST_WHOLE = 8192
_MOST_WHOLE_BRACKETS = 64
# An object becomes a tuple of its members, so that a repeated key shows. `int` refuses NaN and Infinity.
_decode_at = json.JSONDecoder(object_pairs_hook=tuple, parse_constant=int).raw_decode
_TYPE_NAMES: dict[type, str] = {
    tuple: "object", list: "array", str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null",
}  # fmt: skip


@dataclass(slots=True)
class _Container:
    closer: str
    shape: SchemaTypes | None
    commas: int = 0
    # A member has gone out, so the next one needs its comma.
    has_member: bool = False
    # Noted only where there is a shape to hold them against.
    keys: set[str] = field(default_factory=set)


class Scanner:
    """Reads one JSON value."""

    __slots__ = (
        "_differs_in_python", "_escape", "_escaped_apostrophes", "_has_escape", "_has_needless_escape",
        "_has_repaired_key", "_has_unescaped", "_held", "_held_digits", "_in_key", "_is_probe", "_is_python",
        "_max_depth", "_member_at", "_quote", "_shape", "_sink", "_stack", "_start", "_state", "_word", "closer",
        "has_content", "keys", "out", "problem", "ruled_out_at", "rules",
    )  # fmt: skip

    # Once compiled, a class can be copied only if it can be made with no arguments.
    def __init__(self, shape: SchemaTypes | None = None, max_depth: int = 0) -> None:
        self.out: list[str] = []
        self.closer = ""
        self.has_content = False
        # Those of the outermost object, if it has a shape.
        self.keys: set[str] = set()
        self.problem = ""
        # Where in `out` the first member or item begins whose value its schema rules out. 0 if there is none.
        self.ruled_out_at = 0
        self.rules: dict[Rule, None] = {}
        self._state = _VALUE
        self._shape = shape
        self._max_depth = max_depth
        self._stack: list[_Container] = []
        # What leads up to a member that may never go out: its comma, and then its key and colon.
        self._held: list[str] = []
        self._held_digits: list[str] = []
        self._word: list[str] = []
        self._in_key = False
        self._quote = '"'
        self._sink = self.out
        self._start = 0
        self._member_at = 0
        self._escape = ""
        # A raw control character or an unknown escape shows that text was pasted in, in any of the strings.
        # The backslash of an escape may then be the text's own, unless a quote needs it.
        self._has_unescaped = False
        self._has_escape = False
        # An apostrophe is escaped between double quotes. That is a habit only if every apostrophe is.
        self._has_needless_escape = False
        self._escaped_apostrophes = 0
        # The sign of a Python literal may come after an escape that Python would have read otherwise.
        self._is_python = False
        self._differs_in_python = False
        self._has_repaired_key = False
        self._is_probe = False

    @property
    def closed(self) -> bool:
        return self._state == _CLOSED

    @property
    def text(self) -> str:
        return "".join(self.out) + self.closer

    def feed_plain(self, text: str) -> str | None:
        """Take a fragment that only lengthens a string, as most do. Returns what it adds; None leaves it unread."""
        if self._state != _STRING or self._quote != '"':
            return None
        if self._escape or _find_special(text):
            run = _match_plain_run(self._escape + text)
            if run is None:
                return None
            text, self._escape = run.groups()
            self._note_escapes(text)
        if text:
            self._sink.append(text)
        return text

    def feed(self, text: str, at: int = 0) -> int:
        """Read until the value closes or breaks; return how many characters are left."""
        if self._escape:
            text, at, self._escape = self._escape + text[at:], 0, ""
        elif not (at or self._stack) and self._state == _VALUE and self._takes_whole(text):
            return 0
        end = len(text)
        while at < end and self._state < _CLOSED:
            if self._state == _STRING:
                at = self._read_string(text, at)
            elif self._state == _WORD:
                at = self._read_word(text, at)
            else:
                at = self._read_structure(text, at)
        return end - at

    def value_so_far(self) -> object:
        """The value if it ended here, for comparison only. None where it cannot end here."""
        if self._held and self._state != _KEY and self._stack[-1].closer == "}":
            return None
        quote = '"' if self._state == _STRING and self._sink is self.out else ""
        closers = "".join("}" if container.closer == "}" else "]" for container in reversed(self._stack))
        try:
            return value_of("".join(self.out) + quote + closers)
        except ValueError:
            return None

    def could_take(self, text: str) -> bool:
        probe = copy.copy(self)
        probe.out = probe._sink = []
        probe.rules, probe._held, probe._held_digits, probe._word, probe._shape = {}, [], [], self._word[:], None
        probe._stack = [_Container(container.closer, None, container.commas) for container in self._stack]
        probe._is_probe = True
        probe.feed(text)
        return not probe.problem

    def _takes_whole(self, text: str) -> bool:
        """Take one whole object that needs no repair, which a parser reads several times faster."""
        if len(text) > _LONGEST_WHOLE or not (text.startswith("{") and text.endswith("}")):
            return False
        if text.count("{") + text.count("[") > min(self._max_depth, _MOST_WHOLE_BRACKETS):
            return False
        try:
            members, end = _decode_at(text)
        except ValueError:
            return False
        if end < len(text) or not _needs_no_repair(members, self._shape):
            return False
        self.out.append(text[:-1])
        self.closer, self.has_content, self._state = "}", bool(members), _CLOSED
        if self._shape is not None:
            self.keys = {key for key, _ in members}
        return True

    def _read_structure(self, text: str, at: int) -> int:
        char, state = text[at], self._state
        if char in " \t\r\n":
            end = _match_space(text, at).end()  # type: ignore[union-attr]
            (self._held or self.out).append(text[at:end])
            return end
        if state == _COLON:
            (self._held or self.out).append(":")
            self._state = _VALUE
            if char != ":":
                self._break("a key has no colon after it")
        elif char in "}])":
            self._close(char)
        elif state != _NEXT:
            return self._begin(text, at)
        elif char == ",":
            container = self._stack[-1]
            container.commas += 1
            if container.has_member:
                self._held.append(",")
            self._expect_member()
        else:
            self._break("a value is followed by neither a comma nor a closing bracket")
        return at + 1

    def _begin(self, text: str, at: int) -> int:
        char = text[at]
        self.has_content = bool(self._stack)
        self._in_key = self._state == _KEY
        if self._stack:
            container = self._stack[-1]
            is_list_item = container.closer != "}"
            if self._in_key or is_list_item:
                self._member_at = len(self.out)
            may_be_null = char in "nN" and not (self._in_key or is_list_item)
            may_change = self._in_key and container.shape is not None
            if not (may_be_null or may_change):
                self._keep_member()
            if is_list_item and (items := self._plain_items(text, at)):
                container.commas += items.count(",")
                self.out.append(items)
                self._state = _NEXT
                return at + len(items)
        if char in "\"'":
            self._begin_string(char)
        elif char in _CLOSERS and not self._in_key:
            self._open(char)
        else:
            self._state = _WORD
            return at
        return at + 1

    def _keep_member(self) -> None:
        self._stack[-1].has_member = True
        if self._held:
            self.out += self._held
            self._held.clear()

    def _plain_items(self, text: str, at: int) -> str:
        container = self._stack[-1]
        if self._shape is not None and self._shape.takes_only_listed_strings:
            return ""
        items_are_alike = container.shape is None or container.commas >= container.shape.leading_items
        return plain_items(text, at, self._shape) if items_are_alike else ""

    def _allows_string(self) -> bool:
        return self._shape is None or "string" in self._shape.types

    def _check_type(self, kind: str) -> None:
        """Note a value that is about to go out as it is, if it has the wrong type."""
        shape = self._shape
        if shape is None or kind in shape.types or self.ruled_out_at:
            return
        # Clients take `1` and `"yes"` for true.
        if "boolean" not in shape.types or kind not in ("integer", "string"):
            self.ruled_out_at = self._member_at

    def _check_enum(self, shape: SchemaTypes) -> None:
        """Note the string that has just ended in `out`, if its enum lacks it."""
        if not self.ruled_out_at and json.loads("".join(self.out[self._start :])) not in shape.listed_strings:
            self.ruled_out_at = self._member_at

    def _note_python(self) -> None:
        self.rules[Rule.PYTHON_LITERAL] = None
        self._is_python = True

    def _open(self, bracket: str) -> None:
        if len(self._stack) >= self._max_depth:
            raise over_limit("The nesting of a call's arguments", "max_json_depth", self._max_depth)
        if bracket == "(":
            self._note_python()
        self._check_type("object" if bracket == "{" else "array")
        self.out.append("{" if bracket == "{" else "[")
        container = _Container(_CLOSERS[bracket], self._shape)
        if not self._stack:
            self.keys = container.keys
        self._stack.append(container)
        self._expect_member()

    def _expect_member(self) -> None:
        container = self._stack[-1]
        if container.closer == "}":
            self._state = _KEY
        else:
            self._state, self._shape = _VALUE, container.shape and container.shape.child(container.commas)

    def _close(self, bracket: str) -> None:
        container = self._stack.pop() if self._stack else _Container("", None)
        lacks_value = bracket == "}" and self._state == _VALUE
        is_no_tuple = bracket == ")" and self._state == _NEXT and not container.commas
        if bracket != container.closer or lacks_value or is_no_tuple:
            self._break("a closing bracket is out of place")
            return
        if self._held:
            self.rules[Rule.TRAILING_COMMA] = None
            self._held.clear()
        if self._stack:
            self.out.append("}" if bracket == "}" else "]")
        else:
            self.closer = "}" if bracket == "}" else "]"
        self._end_value()

    def _end_value(self) -> None:
        if self._is_python and self._differs_in_python:
            self._break("an escape means one thing in JSON and another in Python, so it has no safe reading")
        elif self._stack:
            self._state = _NEXT
        elif self._has_repaired_key and not self._is_probe and has_rival_keys(self.text):
            self._break("a key has two different values")
        elif self._has_needless_escape and not self._is_probe and self.text.count("'") > self._escaped_apostrophes:
            self._break("only some apostrophes are escaped, so the backslash of \\' has no safe reading")
        else:
            self._state = _CLOSED

    def _begin_key(self) -> None:
        self._sink = self.out if self._stack[-1].shape is None else self._held
        self._start = len(self._sink)

    def _end_key(self) -> None:
        container = self._stack[-1]
        shape = container.shape
        self._state, self._shape = _COLON, None
        if shape is None:
            return
        key_json = "".join(self._held[self._start :])
        key = json.loads(key_json) if "\\" in key_json else key_json[1:-1]
        if key not in shape.declared_keys and (bare := bare_key(key)) in shape.declared_keys:
            key = bare
            self._held[self._start :] = [json.dumps(key, ensure_ascii=False)]
            self._note_string_repair(Rule.TEMPLATE_TOKEN)
        self._shape = shape.child(key)
        if self._shape is None and _is_rest_of_a_value(key, shape):
            self._break("a string ends early, and the rest of it has become a key")
            return
        # To leave out a key's second value would bring back its first.
        if key in container.keys or not shape.null_means_absent(key):
            self._keep_member()
        container.keys.add(key)

    def _read_word(self, text: str, at: int) -> int:
        end = _match_word(text, at).end()  # type: ignore[union-attr]
        if end > at:
            self._word.append(text[at:end])
            if not self._in_key and self._word[0][0] in "-0123456789":
                self._read_digits(self._word[-1])
        if end < len(text):
            self._end_word("".join(self._word))
            self._word.clear()
        return end

    def _read_digits(self, piece: str) -> None:
        certain = "" if self._held_digits else certain_part(piece, self._shape)
        if certain:
            self._check_type("integer")
            self.out.append(certain)
        if len(certain) < len(piece):
            self._held_digits.append(piece[len(certain) :])

    def _end_word(self, word: str) -> None:
        if self._in_key and word:
            self._end_unquoted_key(word)
            return
        if word in _PYTHON_WORDS:
            self._note_python()
            word = _PYTHON_WORDS[word]
        if word == "null" and self._held:
            self.rules[Rule.NULL_FOR_OPTIONAL] = None
            self._held.clear()
        elif word in ("true", "false", "null"):
            kind = "null" if word == "null" else "boolean"
            fitted = word if word == "null" else self._as_a_list(word, kind)
            if fitted == word:
                self._check_type(kind)
            self.out.append(fitted)
        elif not (number := match_number(word)):
            self._break("something stands where a key or value should")
            return
        elif self._held_digits:
            self._end_held_number(number)
        self._end_value()

    def _end_held_number(self, number: re.Match[str]) -> None:
        spelt = number.group()
        already_out = len(spelt) - sum(map(len, self._held_digits))
        self._held_digits.clear()
        if self._shape is not None and self._shape.only_item is not None:
            self.out.append(self._as_a_list(spelt, type_of(float(spelt))))
            return
        if self._shape is not None and self._shape.wants_string:
            fitted, rule = f'"{spelt}"', Rule.NUMBER_FOR_STRING
        else:
            fitted, rule = as_integer(number), Rule.WHOLE_FLOAT
        if fitted != spelt:
            self.rules[rule] = None
        else:
            self._check_type(type_of(float(spelt)))
        self.out.append(fitted[already_out:])

    def _wanted_item(self) -> SchemaTypes | None:
        """The shape of its items, if a key's value must be a list. Inside a list, `[1, 2]` could be one row or two."""
        is_of_a_key = bool(self._stack) and self._stack[-1].closer == "}"
        return self._shape.only_item if self._shape is not None and is_of_a_key else None

    def _as_a_list(self, value: str, kind: str) -> str:
        """A number or a truth value in brackets, if the schema wants a list of those. Otherwise it stays as it is."""
        item = self._wanted_item()
        if item is None or kind not in item.types:
            return value
        return self._read_again(f"[{value}]", Rule.SINGLE_VALUE) or value

    def _end_unquoted_key(self, word: str) -> None:
        if word in _PYTHON_WORDS:
            self._break(f"the key {word} may be a name or a Python constant")
            return
        self.rules[Rule.UNQUOTED_KEY] = None
        self._has_repaired_key = True
        self._begin_key()
        self._sink.append(f'"{word}"')
        self._end_key()

    def _begin_string(self, quote: str) -> None:
        if quote == "'":
            self._note_python()
            self._note_string_repair(Rule.PYTHON_LITERAL)
        if self._in_key:
            self._begin_key()
        else:
            self._sink = self.out if self._allows_string() else []
            self._start = len(self.out)
        self._state = _STRING
        self._quote = quote
        self._sink.append('"')

    def _note_string_repair(self, rule: Rule) -> None:
        self.rules[rule] = None
        if self._in_key:
            self._has_repaired_key = True

    def _read_string(self, text: str, at: int) -> int:
        run = _STRING_RUNS[self._quote](text, at).group()  # type: ignore[union-attr]
        if run:
            self._sink.append(run)
            self._note_escapes(run)
            at += len(run)
            if text[at : at + 1] != self._quote:
                return at
        char = text[at]
        if char == self._quote:
            self._end_string()
        elif char == "\\":
            return self._read_odd_escape(text, at)
        else:
            if char != '"':
                self._note_string_repair(Rule.CONTROL_CHARACTER)
                self._has_unescaped = True
            self._sink.append(json.dumps(char)[1:-1])
        return at + 1

    def _note_escapes(self, run: str) -> None:
        if "\\" not in run:
            return
        if not self._has_escape:
            self._has_escape = "\\" in run.replace('\\"', "")
        if "\\/" in run and "\\/" in run.replace("\\\\", ""):
            self._differs_in_python = True

    def _read_odd_escape(self, text: str, at: int) -> int:
        if _match_unfinished_escape(text, at):
            self._escape = text[at:]
            return len(text)
        if text[at + 1] == "'":
            self._read_escaped_apostrophe()
            return at + 2
        python_escape = _match_python_escape(text, at)
        if python_escape and self._is_python:
            self._note_string_repair(Rule.PYTHON_LITERAL)
            self._has_escape = True
            self._sink.append(json.dumps(chr(int(python_escape.group()[2:], 16)))[1:-1])
            return python_escape.end()
        if python_escape or _match_doubtful_python_escape(text, at):
            self._differs_in_python = True
        self._note_string_repair(Rule.UNKNOWN_ESCAPE)
        self._has_unescaped = True
        self._sink.append("\\\\")
        return at + 1

    def _read_escaped_apostrophe(self) -> None:
        if self._quote == '"':
            self._note_string_repair(Rule.UNKNOWN_ESCAPE)
            self._has_escape = True
            self._has_needless_escape = True
        self._escaped_apostrophes += 1
        self._sink.append("'")

    def _end_string(self) -> None:
        self._sink.append('"')
        if self._has_unescaped and self._has_escape:
            self._break(
                "raw line breaks, tabs or lone backslashes stand beside escapes such as \\n or \\\\, "
                "so a backslash has no safe reading"
            )
        elif self._in_key:
            self._end_key()
        else:
            if self._sink is not self.out:
                self.out.append(self._converted("".join(self._sink)))
            elif self._shape is not None and self._shape.takes_only_listed_strings:
                self._check_enum(self._shape)
            self._end_value()

    def _converted(self, string_json: str) -> str:
        """A string where the schema allows none, as the value that it spells or as a list's only item."""
        shape = self._shape
        assert shape is not None
        text = json.loads(string_json)
        inner = text.strip(" \t\r\n")
        kind = self._type_spelt_by(inner)
        if kind in shape.types and not loses_digits(inner):
            return self._read_again(inner, Rule.VALUE_TYPE) or string_json
        item = self._wanted_item()
        if item is not None and is_one_item(text, kind, item):
            return self._read_again(f"[{string_json}]", Rule.SINGLE_VALUE) or string_json
        self._check_type("string")
        return string_json

    def _type_spelt_by(self, text: str) -> str:
        """The type of the text as JSON or as a Python literal; "" if it is neither."""
        with suppress(ValueError, RecursionError):
            return type_of(json.loads(text))
        literal = Scanner(None, self._max_depth)
        with suppress(ToolstitchError, ValueError, RecursionError):
            is_whole = literal.feed(text + " ") == 1 and literal.closed
            if is_whole and Rule.PYTHON_LITERAL in literal.rules and _RULES_OF_PYTHON.issuperset(literal.rules):
                return type_of(json.loads(literal.text))
        return ""

    def _read_again(self, text: str, rule: Rule) -> str:
        """The text as the present value, with that value's own repairs; "" if it cannot be read."""
        nested = Scanner(self._shape, self._max_depth - len(self._stack))
        nested.feed(text + " ")  # The space ends a bare number.
        if not nested.closed:
            return ""
        self.rules[rule] = None
        self.rules.update(nested.rules)
        return nested.text

    def _break(self, problem: str) -> None:
        self._state, self.problem = _BROKEN, problem


def _needs_no_repair(value: Any, shape: SchemaTypes | None) -> bool:
    """Whether a value from `_decode_at` has only declared keys, and the types and strings that its shape allows."""
    if shape is None:
        return True
    if _TYPE_NAMES[type(value)] not in shape.types:
        return False
    if type(value) is tuple:
        declared = shape.declared_keys
        for key, member in value:
            if (declared and key not in declared) or not _needs_no_repair(member, shape.child(key)):
                return False
    elif type(value) is list:
        return all(_needs_no_repair(item, shape.child(at)) for at, item in enumerate(value))
    return type(value) is not str or not shape.takes_only_listed_strings or value in shape.listed_strings


def _is_rest_of_a_value(key: str, shape: SchemaTypes) -> bool:
    """Whether a server's parser seems to have ended a string early, and made a key of what followed."""
    if not shape.declared_keys or key in shape.declared_keys:
        return False
    return "\n" in key or "\r" in key or holds_a_token(key)
