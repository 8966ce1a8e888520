"""Argument values inside markup: JSON, notations that are nearly JSON, and raw text between tags.

Numbers keep their spelling, and a key has one value.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NamedTuple

from toolstitch.base.jsonio import Json
from toolstitch.calls.scanner import Scanner
from toolstitch.markup.dialect import Tail
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.model.schema_types import SchemaTypes, type_of

JSON_WORDS = {"true": True, "false": False, "null": None}
is_number = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]+)?").fullmatch

Shape = SchemaTypes | None

_EVERY_TYPE = frozenset(("string", "number", "boolean", "null", "array", "object"))

_LONGEST_KEY = 256
# A key that holds one of these has lost its closer.
_find_markup_in_key = re.compile(r"\n|</|<arg_|<parameter").search
_match_end_of_element = re.compile(r"[ \t\r]*(?:[\n<]|\Z)").match
# The first quote must open a quotation, or the two may be the end of one value and the start of the next.
_match_quoted_tag = re.compile(r"""(?<![^\s(\[{=,:])(["'`])<[^\s"'`<>]{1,256}>?\1""").match
_match_opener_without_key = re.compile(r"""(?<=.)<[^<>=\n]{1,32}=(?:[ ,.)]|["'`](?!\w))(?![^<>\n]{0,256}>)""").match


class _Number(NamedTuple):
    """A number as it was written, which a float might round."""

    text: str


def parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_int=_Number, parse_float=_Number, object_pairs_hook=object_of)
    except (ValueError, RecursionError):
        raise NoMatchError from None


def object_of(pairs: Iterable[tuple[str, Any]]) -> Json:
    """A key with two values may be two calls run together, so neither is chosen."""
    members: Json = {}
    for key, value in pairs:
        if members.setdefault(key, value) != value:
            raise NoMatchError
    return members


def json_text(value: Any) -> str:
    if isinstance(value, dict):
        members = (f"{json_text(key)}:{json_text(inner)}" for key, inner in value.items())
        return "{" + ",".join(members) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(json_text, value)) + "]"
    if isinstance(value, _Number):
        return value.text
    return json.dumps(value, ensure_ascii=False)


def read_object(tape: Tape) -> Reading[str]:
    if not (yield from tape.peek("{")):
        raise NoMatchError
    text = yield from tape.json()
    parsed(text)  # Refuses a key with two values.
    return text


def forbid_more_json(tape: Tape, *other_signs: str) -> Reading[None]:
    """Raise if more JSON follows. Where no closer is needed, only that shows that the JSON closed too early."""
    yield from tape.forbid('"', ",", "{", "}", "]", *other_signs)


class Notation(NamedTuple):
    """A way of writing lists and objects that is nearly JSON, with its own keys and single values."""

    # Reads the key and the sign after it.
    read_key: Callable[[Tape], Reading[str]]
    read_single: Callable[[Tape, Shape], Reading[Any]]


def read_literal(tape: Tape, notation: Notation, shape: Shape, depth: int) -> Reading[Any]:
    bracket = yield from tape.maybe("{", "[", "(")
    if not bracket:
        return (yield from notation.read_single(tape, shape))
    if depth >= tape.max_depth:
        raise NoMatchError
    if bracket == "{":
        return (yield from read_members(tape, notation, shape, depth + 1))
    closer = "]" if bracket == "[" else ")"
    items: list[Any] = []
    while not (yield from tape.maybe(closer)):
        items.append((yield from read_literal(tape, notation, shape and shape.child(len(items)), depth + 1)))
        if (yield from tape.expect(",", closer)) == closer:
            is_no_tuple = closer == ")" and len(items) == 1
            return items[0] if is_no_tuple else items
    return items


def read_members(tape: Tape, notation: Notation, shape: Shape, depth: int) -> Reading[Json]:
    """An object, from after its opening brace."""
    pairs = []
    while not (yield from tape.maybe("}")):
        key = yield from notation.read_key(tape)
        pairs.append((key, (yield from read_literal(tape, notation, shape and shape.child(key), depth))))
        if (yield from tape.expect(",", "}")) == "}":
            break
    return object_of(pairs)


def typed(tape: Tape, text: str, shape: SchemaTypes | None, stated_type: str = "") -> Any:
    """A value that was written as raw text, with its type.

    What the markup states goes before the schema. "json" states any type but a string.
    """
    if stated_type == "string":
        return text
    if stated_type in (*_EVERY_TYPE, "integer", "json"):
        scanner = _scanned(tape, text)
        return parsed(scanner.text) if scanner else text
    return _typed_by_schema(tape, text, shape)


def _typed_by_schema(tape: Tape, text: str, shape: SchemaTypes | None) -> Any:
    """The type other than string that the text spells and the schema allows, or else the text."""
    if shape is None or shape.types == {"string"} or shape.types >= _EVERY_TYPE:
        return text
    scanner = _scanned(tape, text)
    if scanner is None:
        return text
    needed_repair = bool(scanner.rules)
    if needed_repair and "string" in shape.types:
        return text
    try:
        kind = type_of(json.loads(scanner.text))
    except ValueError:
        return text
    if kind == "string" or kind not in shape.types:
        return text
    return parsed(scanner.text)


def _scanned(tape: Tape, text: str) -> Scanner | None:
    """None unless the text is exactly one value."""
    scanner = Scanner(None, tape.max_depth)
    unread = scanner.feed(text.strip() + " ")  # The space ends a bare number.
    if unread != 1 or not scanner.closed:
        return None
    return scanner


class Tags(NamedTuple):
    """The tags around one dialect's values."""

    value_closer: str
    next_argument: str
    call_closers: tuple[str, ...]
    # What begins a call or an argument, which a value may only mention.
    openers: tuple[str, ...]
    other_closers: tuple[str, ...] = ()
    # The call's closer is a stop token, which servers swallow.
    may_end_the_text: bool = False

    @property
    def tail(self) -> Tail:
        return Tail(self.value_closer, (self.next_argument, *self.call_closers, "</tool_call>"))

    def goes_on(self, tape: Tape) -> Reading[bool]:
        """Whether what comes next may follow a value."""
        if (yield from tape.peek(self.next_argument, *self.call_closers)):
            return True
        return self.may_end_the_text and (yield from tape.is_over())

    def end_call(self, tape: Tape) -> Reading[str]:
        """Returns the closer, or "" if the text has ended without one."""
        if self.may_end_the_text:
            closer = yield from tape.close(*self.call_closers)
        else:
            closer = yield from tape.expect(*self.call_closers)
        # Either would show that the closer came too early.
        yield from tape.forbid(self.next_argument, self.value_closer)
        return closer


def read_key(tape: Tape, closer: str) -> Reading[str]:
    key = (yield from tape.until(closer, _LONGEST_KEY)).strip()
    if not key or _find_markup_in_key(key):
        raise NoMatchError
    return key


def read_value(tape: Tape, tags: Tags) -> Reading[str]:
    """Nothing is escaped in these values, so a closing tag ends one only if the block goes on properly after it."""
    pieces = [(yield from tape.until(tags.value_closer))]
    while not (yield from tags.goes_on(tape)):
        pieces.append((yield from tape.until(tags.value_closer)))
    text = tags.value_closer.join(pieces)
    closers = frozenset((tags.value_closer, *tags.call_closers, *tags.other_closers, *tape.outer_closers))
    if _has_run_over(text, tags, _tag_pattern(closers)):
        raise NoMatchError
    return text


def read_cdata(tape: Tape, tags: Tags) -> Reading[str]:
    pieces = []
    while (yield from tape.maybe("<![CDATA[")):
        pieces.append((yield from tape.until("]]>")))
        has_run_into_the_next = "<![CDATA[" in pieces[-1].partition(tags.next_argument)[2]
        if has_run_into_the_next:
            raise NoMatchError
    yield from tape.expect(tags.value_closer)
    return "".join(pieces)


@cache
def _tag_pattern(closers: frozenset[str]) -> re.Pattern[str]:
    """Finds the tags that these close, and the closers themselves, however their bars are spelt."""
    names = {re.sub(r"^.*?(?:</|<\|close\|>)|<\|sep\|>$|>$", "", closer) for closer in closers}
    spelt = (re.sub(r"(?:｜|\\\|)+", "[｜|]{1,2}", re.escape(name)).replace(r"\*", r" ?\w+") for name in sorted(names))
    start = r"(?:(?P<slash></|<\|close\|>)|<\|open\|>|<)"
    return re.compile(rf"{start}(?P<name>{'|'.join(spelt)})(?!\w)(?:>|<\|sep\|>)?")


def _has_run_over(text: str, tags: Tags, any_tag: re.Pattern[str]) -> bool:
    """Whether a missing or misplaced closer may have let the value swallow some of the markup around it."""
    end_of_text = len(text.rstrip())
    # A file may have elements of its own with these names. Their tags come in pairs.
    open_elements: Counter[str] = Counter()
    has_stray_closer = False
    for tag in any_tag.finditer(text):
        name = tag["name"]
        if not tag["slash"]:
            if has_stray_closer:
                return True
            if not text.startswith(tags.openers, tag.start()):
                open_elements[name] += 1
            elif not _is_only_mentioned(text, tag.start()):
                return True
        elif open_elements[name]:
            open_elements[name] -= 1
        else:
            has_stray_closer = True
            could_end_the_value = tag.group() == tags.value_closer and _match_end_of_element(text, tag.end())
            if could_end_the_value or tag.end() == end_of_text:
                return True
    return False


def _is_only_mentioned(text: str, at: int) -> bool:
    """Whether the opener here cannot be the start of the next argument or call."""
    return bool(_match_quoted_tag(text, at - 1) or _match_opener_without_key(text, at))
