"""Numbers that the schema wants spelt another way, and the runs of list items that need no such care."""

import re
from decimal import Decimal

from toolstitch.model.schema_types import SchemaTypes

_INTEGER = r"-?(?:0|[1-9][0-9]*)"
_NUMBER = rf"({_INTEGER})(?:\.([0-9]+))?(?:[eE]([+-]?[0-9]+))?"
match_number = re.compile(_NUMBER).fullmatch
_match_digits = re.compile(r"[-0-9]*").match
# An exponent is written out only as far as a 64-bit integer reaches.
_LARGEST_EXPONENT = 19
_LARGEST_SAFE_INTEGER = 2**53 - 1
_SPACE = r"[ \t\r\n]*"
# It has no comma, so the commas of a run count its items.
_PLAIN_STRING = r'"[^"\\\x00-\x1f,]{0,200}"'


def certain_part(piece: str, shape: SchemaTypes | None) -> str:
    """How much of a number's next piece stays as it is, however the number ends."""
    if shape is None:
        return piece
    if shape.wants_string:
        return ""
    if shape.wants_integer:
        return _match_digits(piece).group()  # type: ignore[union-attr]
    return piece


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
    item = rf"(?:{'|'.join(kinds)}|true|false|null)(?={_SPACE}[,\]])"
    # The repeat is bounded because the regex engine keeps a frame for each round.
    return re.compile(rf"{item}(?:{_SPACE},{_SPACE}{item}){{0,1000}}")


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
