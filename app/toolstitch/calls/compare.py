"""Ways in which two JSON texts can say the same, and in which a number can be spelt for its schema."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from toolstitch.base.jsonio import as_text
from toolstitch.model.schema_types import SchemaTypes

_WINDOW = 256
_TOKEN = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|[^\s"]')
_SPACE = re.compile(r"\s*")

_INTEGER = r"-?(?:0|[1-9][0-9]*)"
_NUMBER = rf"({_INTEGER})(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]+))?"
match_number = re.compile(_NUMBER).fullmatch
_match_digits = re.compile(r"[-0-9]*").match
# An exponent is written out only as far as a 64-bit integer reaches.
_LARGEST_EXPONENT = 19
_LARGEST_SAFE_INTEGER = 2**53 - 1
_SPACE_IN_JSON = r"[ \t\r\n]*"
# It has no comma, so the commas of a run count its items.
_PLAIN_STRING = r'"[^"\\\x00-\x1f,]{0,200}"'
_find_separator = re.compile(r"[,;|、\N{FULLWIDTH COMMA}\N{FULLWIDTH SEMICOLON}]|[^\S ]|\A[\[({<]").search
_WORDS_FOR_NO_ITEM = ("", "none", "null", "nil", "undefined", "n/a")


class PrefixMatcher:
    """Follows text that may repeat earlier text, ignoring whitespace. It reads only as much of that as it needs."""

    def __init__(self, earlier: list[str]) -> None:
        self._windows = _squeezed_windows(islice(earlier, len(earlier)))
        self._expected = next(self._windows, "")

    @property
    def caught_up(self) -> bool:
        return not self._expected

    def follows(self, fragment: str) -> bool:
        text, at = "".join(fragment.split()), 0
        while self._expected and at < len(text):
            piece = text[at : at + len(self._expected)]
            if not self._expected.startswith(piece):
                return False
            at += len(piece)
            self._expected = self._expected[len(piece) :] or next(self._windows, "")
        return True


def squeezed(value: Any) -> str:
    """Text, or any other value as JSON, without its whitespace."""
    return "".join(as_text(value).split())


def _squeezed_windows(pieces: Iterator[str]) -> Iterator[str]:
    for piece in pieces:
        for at in range(0, len(piece), _WINDOW):
            if window := "".join(piece[at : at + _WINDOW].split()):
                yield window


def remainder(sent: str, text: str) -> str | None:
    """What must follow `sent` to make `text`, ignoring whitespace outside strings. None if they differ."""
    if text.startswith(sent):
        return text[len(sent) :]
    at = 0
    for token in _TOKEN.findall(sent):
        at = _SPACE.match(text, at).end()  # type: ignore[union-attr]
        if not text.startswith(token, at):
            return None
        at += len(token)
    rest = text[at:]
    splits_a_number = sent[-1].isspace() and text[at - 1].isdigit() and rest[:1] in tuple("0123456789.eE")
    return None if splits_a_number else rest


def value_of(text: str) -> Any:
    """The value of checked JSON text. Numbers become tagged strings, so that none is rounded."""
    return json.loads(text, parse_int="\0{}".format, parse_float="\0{}".format)


def has_rival_keys(text: str) -> bool:
    """Whether some object in checked JSON text gives one key two different values."""
    rivals: list[str] = []

    def build(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            rivals.extend(key for key, value in pairs if members[key] != value)
        return members

    json.loads(text, object_pairs_hook=build, parse_int="\0{}".format, parse_float="\0{}".format)
    return bool(rivals)


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in whitespace, key order, or the spelling of strings and numbers."""
    return json.dumps(json.loads(text, parse_int=_exact_number, parse_float=_exact_number), sort_keys=True)


def _exact_number(text: str) -> str:
    mantissa, _, exponent = text.lower().partition("e")
    whole, _, fraction = mantissa.partition(".")
    digits = (whole + fraction).rstrip("0")
    if len(exponent) > 20:
        return f"\0{text}"
    sign, shift = "-" * whole.startswith("-"), len(whole) - len(digits) + int(exponent or 0)
    return f"\0{sign}{significant}e{shift}" if (significant := digits.lstrip("-0")) else "\0"


def extends(first: Any, second: Any) -> bool:
    """Whether `second` could be a later snapshot of `first`."""
    if isinstance(first, dict) and isinstance(second, dict):
        return all(key in second and extends(value, second[key]) for key, value in first.items())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) <= len(second) and all(map(extends, first, second))
    if isinstance(first, str) and isinstance(second, str):
        return second.startswith(first)
    if isinstance(first, str) and isinstance(second, list | dict):
        # The string may have been converted only once it was whole.
        return first.lstrip()[:1] in ("", "[", "{")
    return bool(first == second)


def certain_part(piece: str, shape: SchemaTypes | None) -> str:
    """How much of a number's next piece stays as it is, however the number ends."""
    if shape is None:
        return piece
    if shape.wants_string or shape.only_item is not None:
        return ""
    if shape.wants_integer:
        return _match_digits(piece).group()  # type: ignore[union-attr]
    return piece


def is_one_item(text: str, spelt_type: str, item: SchemaTypes) -> bool:
    """Whether a string that stands for a list can only be its one item. `spelt_type` is its type as a literal."""
    if spelt_type in ("null", "array", "string"):
        return False
    if "string" not in item.types:
        return spelt_type in item.types and not loses_digits(text.strip())
    if spelt_type in item.types or _find_separator(text):
        return False
    if text in item.listed_strings:
        return True
    # Spaces may part a command's words or several paths. They do not part a name such as "New York".
    words = text.split(" ")
    is_a_name = all(word.isalpha() and word.istitle() for word in words)
    return (len(words) == 1 or is_a_name) and text.lower() not in _WORDS_FOR_NO_ITEM


def as_integer(number: re.Match[str]) -> str:
    """A whole number in digits alone, if that only adds to the digits before its point. Any other stays as it is."""
    whole, fraction, exponent = number.groups("")
    if len(exponent) > 3:
        return number.group()
    shift = int(exponent or 0)
    has_leading_zero = shift > 0 and whole.lstrip("-") == "0"
    if not 0 <= shift <= _LARGEST_EXPONENT or has_leading_zero or fraction[shift:].strip("0"):
        return number.group()
    return whole + fraction[:shift].ljust(shift, "0")


def loses_digits(text: str) -> bool:
    """Whether the text is a number that a double, and so any JavaScript client, may read as another."""
    number = match_number(text)
    if number is None:
        return False
    if len(number[3] or "") > 4:
        return True
    double = float(text)
    return abs(double) > _LARGEST_SAFE_INTEGER or Decimal(repr(double)) != Decimal(text)


def _items_pattern(*kinds: str) -> re.Pattern[str]:
    item = rf"(?:{'|'.join(kinds)}|true|false|null)(?={_SPACE_IN_JSON}[,\]])"
    # The repeat is bounded because the regex engine keeps a frame for each round.
    return re.compile(rf"{item}(?:{_SPACE_IN_JSON},{_SPACE_IN_JSON}{item}){{0,1000}}")


_ANY_ITEMS = _items_pattern(_NUMBER, _PLAIN_STRING)
_STRINGS = _items_pattern(_PLAIN_STRING)
_NUMBERS = _items_pattern(_NUMBER)
_INTEGERS = _items_pattern(_INTEGER)


def plain_items(text: str, at: int, shape: SchemaTypes | None) -> str:
    """The run of whole list items here that need no repair, if all have this shape."""
    if shape is None:
        pattern = _ANY_ITEMS
    elif shape.wants_string:
        pattern = _STRINGS
    elif shape.wants_integer:
        pattern = _INTEGERS
    else:
        pattern = _ANY_ITEMS if "string" in shape.types else _NUMBERS
    items = pattern.match(text, at)
    return items.group() if items else ""


def look_alike(first_json: str, second_json: str) -> bool:
    """Whether two objects are equal, or one extends the other."""
    first = value_of(first_json)
    second = value_of(second_json)
    return extends(first, second) or extends(second, first)
