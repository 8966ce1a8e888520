"""The text of a JSON answer: how much of it may go out as it comes, and its one reading once it is whole.

Invariants:
- What goes out early is the model's own text, up to the first repair. So either the repaired answer or the rest
  as it was written can follow it.
- The closing bracket never goes out early, so nothing parses before the answer has been judged.
- Nothing is completed, and no value is taken from inside a broken one.
"""

import json
import re
from dataclasses import dataclass, field

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import as_text, object_in
from toolstitch.calls import mending
from toolstitch.calls.compare import fingerprint
from toolstitch.calls.scanner import Scanner
from toolstitch.markup.think_tags import TAGS
from toolstitch.model.rules import Rule
from toolstitch.model.schema_types import SchemaTypes

NO_JSON = "it holds no JSON"
DECLINED = "it declines to answer"

_LONGEST_HEAD = 256
_FENCE = "```"
_match_head = re.compile(r"[ \t\r\n]*(?P<fence>```\w*\s*)?(?=[{\[])").match
_match_fence = re.compile(r"\s*```(?:[A-Za-z]\w*(?=\s))?").match
_find_end_of_thinking = re.compile("|".join(map(re.escape, TAGS.values()))).search
# Brackets that open JSON, and not a `{placeholder}`, a `[link]` or a citation in a sentence.
_find_opening = re.compile(
    r"""\{\s*+(?:["'}/]|[\w$-]++\s*+:|\Z)|\[\s*+["'{\[]|(?:^|:)[ \t]*+(?P<list>\[)\s*+(?:[-\d\]]|true|false|null)""",
    re.MULTILINE,
).search
_declines = re.compile(r"[^{\[\n]{0,80}?\bI(?: can.?t| cannot| won.t| will not|(?: am|.m) (?:unable|not able))\b").match
_shows_an_example = re.compile(
    r"(?:\b(?:for example|for instance|e\.g\.|such as|something like)"
    r"|(?:^|[.!,] )the (?:\w+ )?(?:form|format|schema) (?:is|\w+ be)"
    r"|^\W*(?:input|example|template|schema))\W*\Z",
    re.IGNORECASE | re.MULTILINE,
).search
_takes_it_back = re.compile(r"\W*(?:correction|wait|actually|oops)\b", re.IGNORECASE).match
_ends_in_a_key = re.compile(r"""(?:^|,)\s*+["'][^"'\n]*+["']:\s*\Z""", re.MULTILINE).search
_ends_its_line = re.compile(r"[ \t]*(?:[\r\n`<]|\Z)").match


@dataclass(slots=True)
class Reading:
    """An answer's JSON with the repairs that it took, or else why there is none."""

    text: str = ""
    problem: str = ""
    rules: list[Rule] = field(default_factory=list)


class AnswerText:
    """Collects an answer's pieces. Only one that opens with its JSON is live, since words may lead up to a draft."""

    def __init__(self, shape: SchemaTypes | None, max_depth: int, *, is_live: bool, drops_a_fence: bool) -> None:
        self.is_blank = True
        self._pieces: list[str] = []
        self._is_live = is_live
        self._drops_a_fence = drops_a_fence
        self._scanner = Scanner(shape, max_depth)
        # The first text, until it shows where the JSON begins; and the length of the fence that was dropped there.
        self._head: str | None = ""
        self._dropped = 0
        self._sent_count = 0

    @property
    def written(self) -> str:
        return "".join(self._pieces)

    @property
    def has_sent(self) -> bool:
        return self._sent_count > 0

    @property
    def sent(self) -> str:
        return "".join(self._scanner.out[: self._sent_count])

    def rest_as_written(self) -> str:
        """What has not gone out. A fence that lost its opening loses its end too."""
        if not self.has_sent:
            return self.written
        rest = self.written[self._dropped + len(self.sent) :]
        return rest.rstrip().removesuffix(_FENCE) if self._dropped and rest.rstrip().endswith(_FENCE) else rest

    def feed(self, piece: str) -> str:
        """Take a piece, and return what may go out now."""
        self._pieces.append(piece)
        self.is_blank = self.is_blank and not piece.strip()
        if not self._is_live:
            return ""
        if self._head is not None:
            piece = self._after_the_head(self._head + piece)
        scanner = self._scanner
        if not scanner.feed_plain(piece):
            _scan(scanner, piece, 0)
        if scanner.rules or scanner.problem:
            self._is_live = False
            return ""
        # A lone minus may begin `-Infinity`, which no other number could then replace.
        count = len(scanner.out) - (scanner.out[-1:] == ["-"])
        text = "".join(scanner.out[self._sent_count : count])
        if not self.has_sent and len(text.strip()) < 2:
            # A bracket alone may open anything, such as `[TOOL_CALLS]`.
            return ""
        self._sent_count = count
        return text

    def _after_the_head(self, head: str) -> str:
        match = _match_head(head)
        if match is None or (match["fence"] and not self._drops_a_fence):
            self._head = head
            self._is_live = len(head) < _LONGEST_HEAD
            return ""
        self._head = None
        self._dropped = match.end() if match["fence"] else 0
        return head[self._dropped :]


def read_answer(text: str, shape: SchemaTypes | None, max_depth: int) -> Reading:
    """The one JSON value that a whole answer stands for. Valid JSON that needs no conversion keeps its bytes."""
    if whole := _as_one_value(text, shape, max_depth):
        return whole
    if not _match_head(text):
        end = _find_end_of_thinking(text)
        if end and text[end.end() :].strip():
            text = text[end.end() :]
        elif text.lstrip().startswith(tuple(TAGS)):
            return Reading(problem=NO_JSON)
        if _declines(text.lstrip()):
            return Reading(problem=DECLINED)
    fence = _match_fence(text)
    inner = text[fence.end() :].rstrip().removesuffix(_FENCE) if fence else text
    reading = _as_one_value(inner.strip(), shape, max_depth) or _among_words(text, shape, max_depth)
    reading.rules.append(Rule.ANSWER_IN_TEXT)
    return reading


def ending_for(sent: str, answer: str, *, may_restate: bool) -> str | None:
    """What must follow the start of a rejected answer, so that it parses to this one. None if nothing can."""
    ending = mending.continuation(sent, answer)
    if ending is None:
        ending = _missing_members(sent, answer)
    # Apps take a list item by item, and cannot take one back.
    if ending is None and may_restate and not mending.has_list(sent):
        ending = mending.restatement(sent, answer)
    return ending


def _missing_members(sent: str, answer: str) -> str | None:
    """The members that the answer adds, if it only has the sent ones in another order or spelling."""
    old, new = object_in(sent + "}"), object_in(answer)
    if not (old and new):
        return None
    added = {key: value for key, value in new.items() if key not in old}
    ending = f", {as_text(added)[1:]}" if added else "}"
    try:
        return ending if fingerprint(sent + ending) == fingerprint(answer) else None
    except (ValueError, RecursionError):
        return None


def _scan(scanner: Scanner, text: str, at: int) -> int:
    """Returns where the scanner stopped."""
    try:
        return len(text) - scanner.feed(text, at)
    except ToolstitchError:
        scanner.problem = "it is nested too deeply"
        return at


def _is_json(text: str) -> bool:
    """Python's parser also takes `NaN` and `Infinity`, which others reject."""
    constants: list[str] = []
    try:
        json.loads(text, parse_int=str, parse_constant=constants.append)
    except (ValueError, RecursionError):
        return False
    return not constants


def _as_one_value(text: str, shape: SchemaTypes | None, max_depth: int) -> Reading | None:
    is_json = _is_json(text)
    if is_json and shape is None:
        return Reading(text)
    scanner = Scanner(shape, max_depth)
    # The space ends a bare number.
    end = _scan(scanner, text + " ", 0)
    if scanner.closed and scanner.rules and not text[end:].strip():
        return Reading(scanner.text, rules=list(scanner.rules))
    return Reading(text) if is_json else None


def _among_words(text: str, shape: SchemaTypes | None, max_depth: int) -> Reading:
    found: Reading | None = None
    words: list[str] = []
    at = 0
    while opening := _find_opening(text, at):
        start = opening.start("list") if opening["list"] else opening.start()
        scanner = Scanner(shape, max_depth)
        words.append(text[at:start])
        at = _scan(scanner, text, start)
        if not scanner.closed:
            return Reading(problem=scanner.problem or "it stops before its closing bracket")
        if found is None and not _stands_apart(text, start, at):
            return Reading(problem="its JSON is part of a sentence")
        if found and fingerprint(found.text) != fingerprint(scanner.text):
            return Reading(problem="it holds more than one JSON value")
        found = found or Reading(scanner.text, rules=list(scanner.rules))
    if found is None:
        return Reading(problem=NO_JSON)
    if _takes_it_back(text, at):
        return Reading(problem="the words after its JSON take it back")
    if _is_a_part(words[0], "".join(words[1:]) + text[at:]):
        return Reading(problem="its brackets do not match")
    return found


def _stands_apart(text: str, start: int, end: int) -> bool:
    """Whether a value is given, and not only mentioned, as in `Send me something like {"id": 1}.`"""
    if text[start] == "[" and not _ends_its_line(text, end):
        return False
    if _shows_an_example(text[:start][-_LONGEST_HEAD:].replace("```json", "")):
        return False
    lead = text[:start].rpartition("\n")[2].strip()
    return not lead or lead.rstrip("*` ").endswith((":", ">")) or _FENCE in lead or not text[end:].strip()


def _is_a_part(before: str, after: str) -> bool:
    """Whether the text around a value is the rest of a larger one."""
    if _ends_in_a_key(before[-_LONGEST_HEAD:]) or after.lstrip().startswith((",", ":", '"', "'")):
        return True
    return any(side.count(pair[0]) != side.count(pair[1]) for side in (before, after) for pair in ("{}", "[]"))
