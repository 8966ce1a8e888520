"""The best reading of one call's argument fragments.

The plain join always has the first claim. A fragment that starts the object over opens a rival reading, which takes
over only when the join can no longer be JSON.

    BLANK -> OPEN -> BARE -> OPEN ...    a lone `{}` may be a placeholder, so more may follow
                  -> CLOSED -> OPEN ...  another object: a copy, or a second call
    any   -> BROKEN                      for good

Invariants:
- `fragments` is what came, untouched. Nothing is ever completed: JSON that stops short stays OPEN.
- At most two readings are alive: the draft and its rival. While both are, nothing is certain.
- The lead is the scanner of the first object that has content. `certain` is its output, and only grows.
- Each character is read a bounded number of times.

`gap` reads what stands outside the objects, `opening` finds a lost brace, and `wrapper` takes off a needless key.
"""

import json
import re
from typing import Final

from toolstitch.base.jsonio import ends_in_half_a_character, join_surrogates, whole_characters
from toolstitch.calls.compare import PrefixMatcher, extends, fingerprint, has_rival_keys, value_of
from toolstitch.calls.places import JSON_SPACE, Gap, may_be_wrapped, unwrapped, wrapper_keys
from toolstitch.calls.scanner import Scanner
from toolstitch.model.rules import Rule
from toolstitch.model.schema_types import SchemaTypes

_LONGEST_HEAD = 256
_match_first_key = re.compile(r"""\s*(?P<before>["']?)(?P<key>[\w$.-]*)(?P<after>["']?\s*)(?P<colon>:?)""").match

# BARE is a lone `{}`: closed, but perhaps only a placeholder. TEXT is free-form input, which has no end of its own.
BLANK: Final = "blank"
OPEN: Final = "open"
BARE: Final = "bare"
CLOSED: Final = "closed"
BROKEN: Final = "broken"
TEXT: Final = "text"

_match_gap = re.compile(r'[^{"]*').match


def lost_opening(head: str, shape: SchemaTypes) -> str | None:
    """What a server has swallowed before the first text of some arguments: often "". None until more has come.

    It may be the brace alone, or one token of the brace and the first quote.
    """
    first = _match_first_key(head, 0, _LONGEST_HEAD)
    assert first
    key = first["key"]
    if first["colon"] and key in shape.declared_keys:
        return "{" if first["before"] else "{" + first["after"].strip()
    if first["colon"] or first.end() < len(head):
        return ""
    if first["after"]:
        return None if key in shape.declared_keys else ""
    return None if any(declared.startswith(key) for declared in shape.declared_keys) else ""


def lost_only_its_opening(scanner: Scanner, shape: SchemaTypes) -> bool:
    """Whether the opening brace is all that a server has swallowed.

    With any declared key absent, more may be gone. Another key may be two snapshots, joined.
    """
    return shape.declared_keys == scanner.keys and not has_rival_keys(scanner.text)


class _Draft:
    """One reading of the object in progress."""

    __slots__ = ("echo", "raw", "scanner")

    def __init__(self, scanner: Scanner, echo: PrefixMatcher | None = None) -> None:
        self.scanner = scanner
        self.echo = echo
        self.raw: list[str] = []

    def feed(self, text: str, at: int = 0) -> int:
        left = self.scanner.feed(text, at)
        self.raw.append(text[at : len(text) - left])
        if self.echo is not None:
            if not self.echo.follows(self.raw[-1]):
                self.scanner.problem = "they start over and then differ"
            elif self.echo.caught_up:
                self.echo = None
        return left


class Arguments:
    """Collects one call's fragments, and keeps their best reading up to date."""

    __slots__ = (
        "_draft", "_fingerprinted", "_gap", "_half_character", "_head", "_headless", "_lead", "_max_depth", "_rival",
        "_seen", "_shape", "_stops_short", "_wrapper_keys", "fragments", "objects", "problem", "rules", "size", "state",
    )  # fmt: skip

    def __init__(self, shape: SchemaTypes | None, max_depth: int) -> None:
        self.state: str = BLANK
        self.fragments: list[str] = []
        self.size = 0
        self.objects: list[str] = []
        self.problem = ""
        self.rules: dict[Rule, None] = {}
        self._shape = shape
        self._max_depth = max_depth
        self._draft: _Draft | None = None
        self._rival: _Draft | None = None
        self._lead: Scanner | None = None
        self._wrapper_keys = wrapper_keys(shape)
        # The first text, until it shows whether the opening brace is lost. Then the scanner that was given one.
        self._head: str | None = "" if shape and shape.declared_keys else None
        self._headless: Scanner | None = None
        self._gap = Gap(self.rules)
        self._half_character = ""
        self._stops_short = False
        self._seen: set[str] = set()
        self._fingerprinted: tuple[int, tuple[str, ...]] = (-1, ())

    @property
    def in_doubt(self) -> bool:
        """Whether two readings are still alive."""
        return self._rival is not None

    @property
    def ends_in_prose(self) -> bool:
        return self._gap.is_prose

    @property
    def lacks_opening(self) -> bool:
        return self._headless is not None

    @property
    def follows_placeholder(self) -> bool:
        """Whether an object is under way after a `{}`."""
        return bool(self.objects) and self._lead is not None and not self._lead.closed

    @property
    def is_still_wrapped(self) -> bool:
        """Whether it has only a wrapper's key, around something that does not fit the tool."""
        has_wrapper = self._lead is not None and may_be_wrapped(self._lead, self._wrapper_keys)
        return has_wrapper and Rule.ARGUMENTS_WRAPPED not in self.rules

    @property
    def may_be_empty(self) -> bool:
        """Whether the tool's schema allows `{}`."""
        return self._shape is not None and self._shape.has_required(())

    @property
    def _closed_rival(self) -> _Draft | None:
        return self._rival if self._rival and self._rival.scanner.closed else None

    @property
    def text(self) -> str:
        """The first object, once it has closed."""
        if not self.objects:
            rival = self._closed_rival
            return unwrapped(rival.scanner, self._shape, self._max_depth).text if rival else "{}"
        is_untouched = len(self.objects) == 1 and not self.rules
        if is_untouched and self._gap.is_space:
            return self.objects[0] + self._gap.text
        return self.objects[0]

    @property
    def fingerprints(self) -> tuple[str, ...]:
        """Equal for two copies of the same finished arguments. Empty for unfinished ones."""
        if self._fingerprinted[0] != len(self.fragments):
            is_finished = self.state in (BLANK, BARE, CLOSED)
            texts = [self.text, *self.objects[1:]] if is_finished else []
            self._fingerprinted = (len(self.fragments), tuple(map(fingerprint, texts)))
        return self._fingerprinted[1]

    def value_so_far(self) -> object:
        """The first object if it ended here, for comparison only. None where it cannot end here."""
        if self._draft is None or self._rival or self._draft.scanner is not self._lead:
            return None
        return self._draft.scanner.value_so_far()

    def certain(self, verbatim: bool) -> list[str] | None:
        """The growing list of pieces that every possible repair begins with."""
        lead = self._lead
        if lead is None or not lead.has_content:
            return None
        is_catching_up = self._draft is not None and self._draft.echo is not None
        if self._rival or self.problem or is_catching_up:
            return None
        if lead is self._headless or may_be_wrapped(lead, self._wrapper_keys):
            return None
        if not verbatim:
            return lead.out
        was_repaired = bool(self.rules or lead.rules) or self.follows_placeholder
        return None if was_repaired else lead.out

    @property
    def ruled_out_at(self) -> int:
        """Where among the certain pieces a member begins whose value the schema rules out. 0 if none does."""
        return self._lead.ruled_out_at if self._lead else 0

    def takes_tail(self, fragment: str) -> bool:
        """Whether the fragment is only trailing space, or closes the fence that the arguments opened."""
        if fragment.isspace():
            return True
        has_open_fence = Rule.ARGUMENTS_FENCED in self.rules and "```" not in self._gap.text
        return has_open_fence and not fragment.strip("`" + JSON_SPACE)

    def takes_prose(self, fragment: str) -> bool:
        return self._gap.reads_as_prose(fragment)

    def could_continue(self, fragment: str) -> bool:
        return self._draft is not None and not self.problem and self._draft.scanner.could_take(fragment)

    def feed_plain(self, fragment: str) -> str | None:
        """As `Scanner.feed_plain`, in the only reading there is."""
        draft = self._draft
        if draft is None or self._rival or draft.echo or self.problem or self._half_character:
            return None
        if "{" in fragment and _begins_object(fragment):
            return None
        if not fragment.isascii() and ends_in_half_a_character(fragment):
            return None
        added = draft.scanner.feed_plain(fragment)
        if added is not None:
            draft.raw.append(fragment)
            self.fragments.append(fragment)
            self.size += len(fragment)
        return added

    def feed(self, fragment: str) -> None:
        if self.feed_plain(fragment) is not None:
            return
        self.fragments.append(fragment)
        self.size += len(fragment)
        if self.problem:
            return
        if self._half_character or ends_in_half_a_character(fragment):
            fragment, self._half_character = whole_characters(self._half_character + fragment)
        draft = self._draft
        if self._head is not None:
            self._read_head(self._head + fragment)
        elif draft is None:
            self._read_between(fragment, 0)
        elif self._rival or draft.echo or ("{" in fragment and _begins_object(fragment)):
            self._read_both_ways(draft, fragment)
        else:
            self._after(draft, fragment, draft.feed(fragment))
        self._judge()

    def settle(self) -> None:
        """No more is coming, so a finished restart beats an unfinished join."""
        if rival := self._closed_rival:
            self._after(self._switch_to(rival), "", 0)
        if head := self._head:
            self._head = None
            self._read_between(head, 0)
        self._gap.settle()
        self._judge()
        if not self._fingerprinted[1]:
            # They may have been finished with no further fragment.
            self._fingerprinted = (-1, ())

    def _read_head(self, head: str) -> None:
        assert self._shape
        if not head.strip():
            self._read_between(head, 0)
            return
        opening = lost_opening(head, self._shape)
        self._head = head if opening is None else None
        if opening:
            self.rules[Rule.OPENING_LOST] = None
            self._gap = Gap(self.rules)
            draft = self._begin(is_object=True)
            self._headless = draft.scanner
            text = opening + head.lstrip()
            self._after(draft, text, draft.feed(text))
        elif opening is not None:
            self._read_between(head, 0)

    def _read_both_ways(self, draft: _Draft, fragment: str) -> None:
        begins_object = _begins_object(fragment)
        rival = self._rival
        if begins_object:
            rival = self._restart(draft, fragment) or rival
        rival_left = rival.feed(fragment) if rival else 0
        left = draft.feed(fragment)
        if rival and rival.scanner.problem:
            rival = None
        has_join_failed = bool(draft.scanner.problem)
        if has_join_failed and rival is None and begins_object:
            rival, rival_left = self._respelled(draft, fragment)
        if has_join_failed and rival:
            self._after(self._switch_to(rival), fragment, rival_left)
            return
        # Only a plain join can have more text after the rival's object.
        has_text_after_rival = bool(fragment[len(fragment) - rival_left :].strip())
        self._rival = None if has_text_after_rival else rival
        self._after(draft, fragment, left)

    def _restart(self, draft: _Draft, fragment: str) -> _Draft | None:
        """A new reading, if the fragment begins as the latest one did."""
        earlier = (self._rival or draft).raw
        echo = PrefixMatcher(earlier)
        if not echo.follows(fragment):
            return None
        if echo.caught_up:
            return _Draft(self._new_scanner())
        if self._rival:
            return None
        return _Draft(self._new_scanner(), PrefixMatcher(earlier))

    def _respelled(self, draft: _Draft, fragment: str) -> tuple[_Draft | None, int]:
        """A whole object that says all that the draft said, though with other escapes or in another order."""
        before = self._new_scanner()
        before.feed("".join(draft.raw[:-1]))
        said = before.value_so_far()
        rival = _Draft(self._new_scanner())
        left = rival.feed(fragment)
        if said and rival.scanner.closed and extends(said, value_of(rival.scanner.text)):
            return rival, left
        return None, left

    def _new_scanner(self) -> Scanner:
        return Scanner(self._shape, self._max_depth)

    def _switch_to(self, rival: _Draft) -> _Draft:
        self.rules[Rule.ARGUMENTS_SNAPSHOTS] = None
        if self._draft and self._lead is self._draft.scanner:
            self._lead = rival.scanner
        self._draft = rival
        self._rival = None
        return rival

    def _after(self, draft: _Draft, text: str, left: int) -> None:
        if self._ended(draft) and left:
            self._read_between(text, len(text) - left)

    def _ended(self, draft: _Draft) -> bool:
        scanner = draft.scanner
        if scanner.problem:
            self.problem = scanner.problem
            self._rival = None
            return False
        if not scanner.closed:
            return False
        self._draft = self._rival = None
        self.rules.update(scanner.rules)
        if scanner.closer:
            self._add_object(scanner)
        else:
            self.rules[Rule.ARGUMENTS_ENCODED_TWICE] = None
            self._read_decoded(json.loads(scanner.text))
        return not self.problem

    def _read_decoded(self, text: str) -> None:
        self._read_between(text, 0)
        self._stops_short = self._draft is not None
        self._draft = None

    def _add_object(self, scanner: Scanner) -> None:
        shape = self._shape
        if shape and scanner is self._headless and not lost_only_its_opening(scanner, shape):
            self.problem = "their beginning is missing"
            return
        content = unwrapped(scanner, shape, self._max_depth)
        self.rules.update(content.rules)
        self._gap.allows_prose = shape is None or shape.has_required(content.keys)
        text = content.text
        if self._lead is scanner:
            if self.objects:
                self.rules[Rule.ARGUMENTS_PLACEHOLDER if scanner.has_content else Rule.ARGUMENTS_REPEATED] = None
            self.objects[:] = [text]
            return
        if not self._seen:
            self._seen.add(fingerprint(self.objects[0]))
        if (mark := fingerprint(text)) in self._seen:
            self.rules[Rule.ARGUMENTS_REPEATED] = None
        else:
            self._seen.add(mark)
            self.objects.append(text.strip())

    def _read_between(self, text: str, at: int) -> None:
        while at < len(text):
            gap = _match_gap(text, at).group()  # type: ignore[union-attr]
            at += len(gap)
            is_before_object = at < len(text)
            follows_open_json = self._stops_short and (is_before_object or bool(gap.strip()))
            if follows_open_json or not self._gap.add(gap, is_before_object):
                self.problem = "text follows the JSON object" if self.objects else "they are not a JSON object"
            if self.problem or not is_before_object:
                return
            draft = self._begin(is_object=text[at] == "{")
            at = len(text) - draft.feed(text, at)
            if not self._ended(draft):
                return

    def _begin(self, is_object: bool) -> _Draft:
        """What is no object is a string that holds JSON."""
        scanner = self._new_scanner() if is_object else Scanner(None, self._max_depth)
        has_lead = self._lead is not None and self._lead.has_content
        if is_object and not has_lead:
            self._lead = scanner
            if self._gap.text and self._gap.is_space and not self.objects:
                scanner.out.append(self._gap.text)
        self._gap = Gap(self.rules)
        self._draft = _Draft(scanner)
        return self._draft

    def _judge(self) -> None:
        if self.problem:
            self.state = BROKEN
        elif self._draft:
            self.state = CLOSED if self._closed_rival else OPEN
        elif self._stops_short or self._head or self._gap.stops_short:
            self.state = OPEN
        elif self._lead is None:
            self.state = OPEN if self._gap.has_lone_fence else BLANK
        elif self._lead.has_content:
            self.state = CLOSED
        else:
            self.state = OPEN if self._gap.opens_a_fence else BARE


def _begins_object(fragment: str) -> bool:
    return fragment.lstrip().startswith("{")


def read_whole(text: str, shape: SchemaTypes | None, max_depth: int) -> Arguments:
    arguments = Arguments(shape, max_depth)
    if text:
        arguments.feed(text)
    return arguments


class FreeText(Arguments):
    """A custom tool's input. Nothing in it shows where it ends, so only the upstream can close it."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(None, 0)

    @property
    def text(self) -> str:
        return join_surrogates("".join(self.fragments))

    @property
    def fingerprints(self) -> tuple[str, ...]:
        return (self.text,)

    def certain(self, verbatim: bool) -> list[str] | None:
        return self.fragments

    def settle(self) -> None:
        """It has only one reading."""

    def feed(self, fragment: str) -> None:
        self.fragments.append(fragment)
        self.size += len(fragment)
        self.state = TEXT
