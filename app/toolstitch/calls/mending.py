"""The text that mends a call: what must follow the arguments that were sent, now that others have been accepted.

`sent` is the start of a JSON object, cut anywhere before its closing brace.

Invariants:
- `sent` and its continuation are the accepted arguments, whitespace outside strings aside.
- `sent` and its restatement parse to the accepted arguments wherever the last of two equal keys wins, whether it
  replaces the first or is merged into it.
- `sent` and its voiding do not parse. A reader that closes them anyway finds null as the last value of every key.
- Padding changes no key, so whatever could be restated before it can be restated after it.
- Nothing parses before the last character of a continuation or a restatement.
"""

import json
import re
from dataclasses import dataclass, field

from toolstitch.base.jsonio import ends_in_half_a_character, join_surrogates
from toolstitch.calls.compare import fingerprint, remainder

# Whether or not a reader takes the quote to open a string, it meets a bracket that closes nothing.
VOID_ENDING = ']"]'

_find_tokens = re.compile(r'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)|[^\s"{}\[\],:]+|\S', re.DOTALL).finditer
_is_whole_string = re.compile(r'"(?:[^"\\]++|\\.)*+"', re.DOTALL).fullmatch
_find_escapes = re.compile(r"\\(?:u[0-9a-fA-F]{0,4}|.|\Z)", re.DOTALL).finditer
_is_first_half = re.compile(r"\\u[dD][89abAB][0-9a-fA-F]{2}").fullmatch
_SECOND_HALF = "\\udc00"
_ANY_ESCAPE = "\\u0020"
# Enough to hold the escapes of one character, whole or cut.
_LONGEST_ESCAPES = 12
_LITERALS = ("true", "false", "null")
_CLOSERS = {"{": "}", "[": "]"}


@dataclass(slots=True)
class _Cut:
    """Where a text stops."""

    # What ends its last token, and then what gives the open member or item a value.
    token_end: str = ""
    filler: str = ""
    is_in_a_key: bool = False
    # The closers of its open brackets but the outermost, innermost first.
    closers: str = ""
    # The outermost object's, as they were spelt.
    keys: list[str] = field(default_factory=list)
    has_list: bool = False

    @property
    def ending(self) -> str:
        return self.token_end + self.filler + self.closers


@dataclass(slots=True)
class _Members:
    """An object with every one of its members, even where a key repeats."""

    pairs: list[tuple[str, object]]


def continuation(sent: str, arguments: str) -> str | None:
    """The rest of the arguments. None if they do not begin with what was sent."""
    if ends_in_half_a_character(sent):
        arguments = _in_halves(arguments)
        sent = _in_halves(sent)
    rest = remainder(sent, arguments)
    if rest is None:
        return None
    if not arguments.startswith(sent) and not _says_the_same(sent + rest, arguments):
        return None
    return join_surrogates(rest)


def restatement(sent: str, arguments: str) -> str | None:
    """The end of what was sent, and then the arguments in the same object. None if a stale key would survive."""
    ending = _cut_of(sent).ending
    try:
        old = json.loads(f"{sent}{ending}}}", object_pairs_hook=_Members, parse_int=str)
        new = json.loads(arguments, parse_int=str)
    except ValueError:
        return None
    if not (isinstance(new, dict) and old.pairs) or _leaves_a_trace(old, new):
        return None
    return f"{ending}, {arguments.strip()[1:]}"


def nulling(sent: str) -> str:
    """The end of what was sent, and then null for each of its keys. `VOID_ENDING` follows it in a voided call."""
    cut = _cut_of(sent)
    return cut.ending + "".join(f", {key}: null" for key in cut.keys)


def padding(sent: str) -> str:
    """What ends the open value, with a space that more spaces may follow. "" if a key is open."""
    cut = _cut_of(sent)
    return "" if cut.is_in_a_key else f"{cut.token_end} "


def has_list(sent: str) -> bool:
    return _cut_of(sent).has_list


def may_be_mended(arguments: str) -> bool:
    """A quick look at past arguments. Restated ones have their first key twice."""
    if arguments.endswith(VOID_ENDING):
        return True
    start = arguments.find('"')
    end = arguments.find('"', start + 1) + 1
    return end > 0 and arguments.find(arguments[start:end], end) > 0


def unmended(arguments: str) -> str:
    """Past arguments as the model meant them: `{}` for void ones, and only the last member of a repeated key."""
    if arguments.startswith("{") and arguments.endswith(VOID_ENDING):
        return "{}"
    try:
        value = json.loads(arguments, object_pairs_hook=_Members, parse_int=str)
    except (ValueError, RecursionError):
        return arguments
    if not isinstance(value, _Members):
        return arguments
    last_places = {key: place for place, (key, _) in enumerate(value.pairs)}
    if len(last_places) == len(value.pairs):
        return arguments
    members = _members_of(arguments)
    kept = ",".join(members[place] for place in sorted(last_places.values()))
    return f"{{{kept.lstrip()}}}"


def _cut_of(sent: str) -> _Cut:
    cut = _Cut()
    brackets: list[str] = []
    # The latest key inside each open bracket.
    keys: list[str] = []
    token, is_key = "", False
    for match in _find_tokens(sent):
        is_key = token in ("{", ",") and brackets[-1:] == ["{"] and match.group().startswith('"')
        token = match.group()
        if is_key:
            keys[-1] = token
            if len(brackets) == 1:
                cut.keys.append(token)
        elif token in _CLOSERS:
            brackets.append(token)
            keys.append("")
            cut.has_list = cut.has_list or token == "["
        elif token in ("}", "]"):
            del brackets[-1:], keys[-1:]
    cut.token_end = _end_of(token)
    cut.is_in_a_key = is_key and bool(cut.token_end)
    if is_key and len(brackets) == 1:
        cut.keys[-1] += cut.token_end
    if is_key:
        cut.filler = ": null"
    elif token == "," and brackets[-1:] == ["{"]:
        # A new key would be a stale one.
        cut.filler = f"{keys[-1]}: null"
    elif token in (",", ":"):
        cut.filler = "null"
    cut.closers = "".join(_CLOSERS[bracket] for bracket in reversed(brackets[1:]))
    return cut


def _end_of(token: str) -> str:
    if token.startswith('"'):
        return "" if _is_whole_string(token) else f'{_end_of_character(token)}"'
    for literal in _LITERALS:
        if token and literal.startswith(token):
            return literal[len(token) :]
    return "0" if token.endswith(("-", "+", ".", "e", "E")) else ""


def _end_of_character(string: str) -> str:
    """What completes an open string's last character. Strict parsers refuse half of a surrogate pair."""
    if ends_in_half_a_character(string):
        return chr(0xDC00)
    last = before = ""
    end = 0
    for match in _find_escapes(string):
        if match.end() > len(string) - _LONGEST_ESCAPES:
            before = last if match.start() == end else ""
            last, end = match.group(), match.end()
    if end < len(string) or not (last == "\\" or last.startswith("\\u")):
        return ""
    if _is_first_half(before):
        return _SECOND_HALF[len(last) :]
    rest = _ANY_ESCAPE[len(last) :]
    return rest + _SECOND_HALF if _is_first_half(last + rest) else rest


def _leaves_a_trace(old: object, new: object) -> bool:
    """Whether a parser that merges the values of a repeated key would keep something of the old one."""
    if isinstance(old, _Members):
        members = new if isinstance(new, dict) else {}
        if any(key not in members or _leaves_a_trace(value, members[key]) for key, value in old.pairs):
            return True
    elif isinstance(old, list):
        items = new if isinstance(new, list) else []
        if any(map(_leaves_a_trace, old, items)) or any(map(_has_a_key, old[len(items) :])):
            return True
    return new is None and old is not None


def _has_a_key(value: object) -> bool:
    if isinstance(value, list):
        return any(map(_has_a_key, value))
    return isinstance(value, _Members) and bool(value.pairs)


def _says_the_same(one: str, other: str) -> bool:
    try:
        return fingerprint(one) == fingerprint(other)
    except ValueError:
        return False


def _in_halves(text: str) -> str:
    """The text with each character beyond U+FFFF as its surrogate pair."""
    return "".join(char if ord(char) <= 0xFFFF else _halves_of(ord(char) - 0x10000) for char in text)


def _halves_of(offset: int) -> str:
    return chr(0xD800 + (offset >> 10)) + chr(0xDC00 + (offset & 0x3FF))


def _members_of(text: str) -> list[str]:
    """The members of a valid object, as they are spelt."""
    members: list[str] = []
    depth, start = 0, text.index("{") + 1
    for match in _find_tokens(text):
        token = match.group()
        if depth == 1 and token in (",", "}"):
            members.append(text[start : match.start()])
            start = match.end()
        if token in _CLOSERS:
            depth += 1
        elif token in ("}", "]"):
            depth -= 1
    return members
