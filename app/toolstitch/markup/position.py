"""Where in the text are we? Markup in code, a block quote, a table or reasoning is no call."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from toolstitch.markup.dialect import Dialect, Place, Tail, TextCall, WillNotRunError
from toolstitch.markup.tape import Reading, Tape
from toolstitch.markup.think_tags import TAGS

_TOKENS = re.compile(r"`+|~+|\n|[^`~\n]+")
# What may stand before a fence: indentation, and the marks of quotes and lists.
_is_line_prefix = re.compile(r"(?:[\s>]|[-*+] |\d{1,9}[.)] )*").fullmatch
_is_quote_or_table = re.compile(r"(?:\s|[-*+] |\d{1,9}[.)] )*[>|]").match
_LONGEST_PREFIX = 64
_MARKUP_STARTS = ("<", "[", "]")
_SENTENCE_ENDS = tuple(".!?。\N{FULLWIDTH EXCLAMATION MARK}\N{FULLWIDTH QUESTION MARK}")
_REASONING_TAGS = {
    **TAGS,
    "<|content_thinking|>": "<|end_message|>",
    "<|plamo:begin_think:plamo|>": "<|plamo:end_think:plamo|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "to=self<|message|>": "<|eom|>",
}
# These come with no opener where the template wrote that.
ENDS_OF_DRAFTS = (
    "</think>",
    "</seed:think>",
    "</mm:think>",
    "[/THINK]",
    "<|END_THINKING|>",
    "<|plamo:end_think:plamo|>",
    "<|close|>think<|sep|>",
)
_REASONING_MARKS = re.compile("|".join(map(re.escape, (*_REASONING_TAGS, *_REASONING_TAGS.values()))))
_MARK_ENDS = frozenset(mark[-1] for pair in _REASONING_TAGS.items() for mark in pair)
# The first word of a piece of text, or after what may be the end of reasoning.
_FIRST_WORDS = re.compile(rf"(?:\A|[{re.escape(''.join(sorted(_MARK_ENDS)))}])\s*(?=\w)")
_LONGEST_MARK = max(map(len, _REASONING_TAGS))

_LONGEST_OPENING = 120
_ENDS_OF_UNMARKED_CALLS = ("}", "]", ")", "```", ">")
# Other markers also begin or end a message in words.
_names_a_call = re.compile("call|tool|function|invoke|DSML", re.IGNORECASE).search
_is_only_tags = re.compile(r"(?:[^\s<]|\s*<|(?<=[｜|]) | name=)*\s*").fullmatch


class TextPosition:
    """Follows the text, and knows whether a call may stand at its end."""

    def __init__(self) -> None:
        self.is_at_start = True
        # Counts each closer of reasoning that had no opener: all before it was reasoning.
        self.drafts_ended = 0
        self._markdown = _Markdown()
        self._reasoning_closer = ""
        self._tail = ""

    @property
    def is_in_reasoning(self) -> bool:
        return bool(self._reasoning_closer)

    @property
    def allows_calls(self) -> bool:
        """Whether a call may begin here. It may in a code span that has other text, whose backtick may be a stray."""
        return not self._reasoning_closer and not self._markdown.is_quoting()

    @property
    def span(self) -> int:
        """How many backticks have opened a code span."""
        return self._markdown.open_span()

    @property
    def has_unclosed_markup(self) -> bool:
        """A code span began with markup and was never closed, so it may have hidden a call."""
        return self._markdown.has_unclosed_markup

    @property
    def has_unclosed_code(self) -> bool:
        return bool(self.span or self._markdown.fence) or self.has_unclosed_markup

    @property
    def is_at_line_start(self) -> bool:
        return self.is_at_start or self._markdown.is_line_blank

    @property
    def is_against_a_sentence(self) -> bool:
        return self._tail.endswith(_SENTENCE_ENDS)

    def first_words(self, text: str) -> list[int]:
        """Where in the next text the answer's first word may stand."""
        if not self.is_at_start and _MARK_ENDS.isdisjoint(text):
            return []
        return [found.end() for found in _FIRST_WORDS.finditer(text)]

    def feed(self, text: str) -> None:
        joined, at = self._tail + text, len(self._tail)
        may_end_a_mark = not _MARK_ENDS.isdisjoint(text)
        for found in _REASONING_MARKS.finditer(joined) if may_end_a_mark else ():
            if found.end() > at:
                self._advance(joined[at : found.end()])
                self._meet(found.group())
                at = found.end()
        self._advance(joined[at:])
        self._tail = joined[-_LONGEST_MARK:]

    def _advance(self, text: str) -> None:
        self.is_at_start = self.is_at_start and not text.strip()
        if not self._reasoning_closer:
            self._markdown.feed(text)

    def _meet(self, mark: str) -> None:
        if mark == self._reasoning_closer:
            self._reasoning_closer, self.is_at_start = "", True
        elif self.allows_calls and not self.span and mark in _REASONING_TAGS:
            self._reasoning_closer = _REASONING_TAGS[mark]
        elif mark in ENDS_OF_DRAFTS and not (self._reasoning_closer or self._markdown.fence):
            self.drafts_ended += 1
            self.is_at_start = True


class _Markdown:
    def __init__(self) -> None:
        self.fence = ""
        self.has_unclosed_markup = False
        self._fence_is_on_this_line = False
        # A fence that names a language inside another opens one more, as in a Markdown file that is shown whole.
        self._inner_fences = 0
        self._may_close = self._may_nest = False
        self._span = 0
        # The first character on the span's first line; a space if there is none.
        self._span_start = ""
        self._fence_prefix = ""
        self._run_char, self._run, self._run_prefix = "", 0, ""
        self._run_follows_a_letter = False
        # The start of the line so far, and its last character.
        self._line = ""
        self._last = ""
        self._may_indent = False
        self._has_text = False

    @property
    def is_line_blank(self) -> bool:
        return not self._line.strip()

    @property
    def _is_indented(self) -> bool:
        return self._may_indent and self._line.expandtabs(4).startswith("    ")

    def open_span(self) -> int:
        self._end_run()
        return self._span

    def is_quoting(self) -> bool:
        span = self.open_span()
        if span >= 3 or (span and (not self._span_start or self._span_start in _MARKUP_STARTS)):
            return True
        return bool(self.fence or self._is_indented or _is_quote_or_table(self._line))

    def feed(self, text: str) -> None:
        for token in _TOKENS.findall(text):
            if token[0] != self._run_char:
                self._end_run()
            if token == "\n":
                self._end_line()
                continue
            if token[0] in "`~":
                is_escaped = self._last == "\\" and not (self.fence or self._span)
                if not self._run:
                    self._run_char, self._run_prefix = token[0], self._line
                    self._run_follows_a_letter = self._last.isascii() and self._last.isalpha()
                self._run += len(token) - is_escaped
            elif not token.isspace():
                self._may_nest = self._may_nest or (self._may_close and token.lstrip()[0].isalpha())
                self._may_close = False
                self._span_start = self._span_start or token.lstrip()[0]
            self._line = (self._line + token[:_LONGEST_PREFIX])[:_LONGEST_PREFIX]
            self._last = token[-1]

    def _end_run(self) -> None:
        char, length, prefix = self._run_char, self._run, self._run_prefix
        self._run_char, self._run = "", 0
        if not length:
            return
        if self.fence:
            matches = char == self.fence[0] and length >= len(self.fence)
            if matches and self._fence_is_on_this_line:
                self.fence = ""
            is_aligned = len(prefix.expandtabs(4)) < len(self._fence_prefix.expandtabs(4)) + 4
            self._may_close = matches and is_aligned and not prefix.strip(" \t" + ">" * (">" in self._fence_prefix))
        elif length >= 3 and _is_line_prefix(prefix) and self._span != length:
            self.fence, self._fence_prefix, self._fence_is_on_this_line, self._span = char * length, prefix, True, 0
        elif char == "`" and self._span == length:
            self._span = 0
        elif char == "`" and not self._span:
            is_an_apostrophe = length == 1 and self._run_follows_a_letter
            self._span, self._span_start = 0 if is_an_apostrophe else length, ""

    def _end_line(self) -> None:
        is_blank = self.is_line_blank
        if self._may_nest:
            self._inner_fences += 1
        elif self._may_close and self._inner_fences:
            self._inner_fences -= 1
        elif self._may_close:
            self.fence = ""
        self._span_start = self._span_start or " "
        # A stray backtick ends with its paragraph. Three or more may be a fence that began in mid-line.
        if is_blank and 0 < self._span < 3:
            self.has_unclosed_markup = self.has_unclosed_markup or self._span_start in _MARKUP_STARTS
            self._span = 0
        self._has_text = self._has_text or not is_blank
        self._may_indent = self._has_text and (is_blank or self._is_indented or self._line.startswith("#"))
        self._may_close = self._may_nest = self._fence_is_on_this_line = False
        self._line = self._last = ""


class Search:
    """Finds where a block may begin, and which dialects it may be in. All of it derives from their markers."""

    def __init__(self, dialects: Sequence[Dialect]) -> None:
        tails = dict.fromkeys(tail for dialect in dialects for tail in dialect.tails)
        everything = [*dialects, *map(_end_of_a_lost_call, tails), _END_OF_A_DRAFT]
        # The dialects by each start of an opener, and by each whole one. Their order is kept as a number.
        self._by_start: dict[str, dict[int, Dialect]] = {}
        self._by_opener: dict[str, dict[int, Dialect]] = {}
        for number, dialect in enumerate(everything):
            for opener in dialect.openers:
                self._by_opener.setdefault(opener, {})[number] = dialect
                for length in range(1, len(opener) + 1):
                    self._by_start.setdefault(opener[:length], {})[number] = dialect
        self._places = {
            start: {dialect.place for dialect in found.values()}
            for start, found in self._by_start.items()
            if len(start) == 1
        }
        marked = (dialect for dialect in dialects if dialect.place in (Place.ANSWER, Place.ANSWER_OR_REASONING))
        self._markers = {opener for dialect in marked for opener in dialect.openers}
        self._find_marker = re.compile(_any_of(self._markers, or_cut="")).search
        self.has_an_opener = re.compile(_any_of(self._by_opener, or_cut="")).match
        # An opener, or the start of one that the text ends in.
        self.find = re.compile(_any_of(self._by_opener, or_cut=r"|\Z")).search

    def starts(self, text: str) -> list[int]:
        """Every place where `find` matches."""
        starts, at = [], 0
        while found := self.find(text, at):
            starts.append(found.start())
            at = found.start() + 1
        return starts

    def places(self, first_character: str) -> set[Place]:
        return self._places.get(first_character, set())

    def dialects(self, text: str, at: int, places: Sequence[Place]) -> list[Dialect]:
        """Those with an opener that stands at `at`, or may once more text has come."""
        if not places:
            return []
        found: dict[int, Dialect] = {}
        for end in range(at + 1, len(text) + 1):
            start = text[at:end]
            if start not in self._by_start:
                break
            found |= self._by_start[start] if end == len(text) else self._by_opener.get(start, {})
        return [found[number] for number in sorted(found) if found[number].place in places]

    def begins_a_block(self, text: str) -> bool:
        """Whether the text has a marker at its start, or is the start of one. A word could be prose."""
        if len(text) < 2 or text[0].isalpha():
            return False
        return any(text.startswith(marker) or marker.startswith(text) for marker in self._markers)

    def is_only_an_opener(self, text: str) -> bool:
        """Whether the text is a call's marker, with at most some more tags."""
        marker = self._find_marker(text)
        if marker is None or marker.start() or text[0].isalpha() or len(text) > _LONGEST_OPENING:
            return False
        return bool(_names_a_call(text) and _is_only_tags(text)) and "{" not in text and "</" not in text

    def has_a_marker(self, text: str) -> bool:
        return bool(self._find_marker(text))

    def may_hold_a_block(self, text: str) -> bool:
        """A quick look at a whole text."""
        return text.rstrip().endswith(_ENDS_OF_UNMARKED_CALLS) or self.has_a_marker(text)


def _any_of(markers: Iterable[str], or_cut: str) -> str:
    """A pattern in the shape of a trie, so that a character costs the same however many markers there are."""
    branches = []
    for first, group in groupby(sorted(markers), key=lambda marker: marker[0]):
        rests = [marker[1:] for marker in group]
        branches.append(re.escape(first) + ("" if "" in rests else f"(?:{_any_of(rests, or_cut)}{or_cut})"))
    return "|".join(branches)


def _end_of_a_lost_call(tail: Tail) -> Dialect:
    def parse(tape: Tape) -> Reading[list[TextCall]]:
        yield from tape.expect(tail.marker)
        if not tail.followers or (yield from tape.peek(*tail.followers)):
            raise WillNotRunError
        return []

    return Dialect((tail.marker,), parse, Place.ANSWER if tail.followers else Place.AFTER_ARGUMENTS)


def _read_end_of_a_draft(tape: Tape) -> Reading[list[TextCall]]:
    """No call: it only keeps the tag in one piece, so that the blocks it turns back into text can go before it."""
    yield from tape.expect(*ENDS_OF_DRAFTS)
    return []


_END_OF_A_DRAFT = Dialect(ENDS_OF_DRAFTS, _read_end_of_a_draft, Place.AFTER_A_BLOCK)
