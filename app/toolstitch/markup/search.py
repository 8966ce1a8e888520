"""Find where a block may begin, and which dialects it may be in. All of it derives from their markers."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from toolstitch.markup.dialect import Dialect, Place, Tail, TextCall, WillNotRunError
from toolstitch.markup.position import ENDS_OF_DRAFTS
from toolstitch.markup.tape import Reading, Tape

_LONGEST_OPENING = 120
_ENDS_OF_UNMARKED_CALLS = ("}", "]", "```", ">")
# Other markers also begin or end a message in words.
_names_a_call = re.compile("call|tool|function|invoke|DSML", re.IGNORECASE).search
_is_only_tags = re.compile(r"(?:[^\s<]|\s*<|(?<=[｜|]) | name=)*\s*").fullmatch


class Search:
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

    def places(self, first_character: str) -> set[Place]:
        return self._places[first_character]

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
