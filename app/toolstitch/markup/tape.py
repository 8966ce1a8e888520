"""What a dialect's parser reads from.

A parser is a generator that yields whenever it needs more text, so it reads like a parser of a whole string while no
character is scanned twice.
"""

import re
from collections.abc import Generator
from typing import TypeVar

from toolstitch.calls.scanner import Scanner
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.model.tools import Tools

Result = TypeVar("Result")
Reading = Generator[None, None, Result]

_LONGEST_GAP = 256
_LONGEST_NAME = 256
_NAME = re.compile(r"[\w.:/-]*")
_SHORT_WORD = re.compile(r" ?[\w.-]{0,64}")


class NoMatchError(Exception):
    """The text is not a complete block of this dialect."""


class Tape:
    """The text that has arrived so far. Each read is a generator, which yields until there is enough to decide."""

    def __init__(self, tools: Tools, max_depth: int, seen_closers: set[str]) -> None:
        self.tools = tools
        self.max_depth = max_depth
        self.rest = ""
        self.consumed = 0
        self.ended = False
        # Set by the parser once the text is surely a call, and no mere mention of a marker.
        self.has_opened = False
        # Those of the wrappers around the call, which a raw value must not have swallowed.
        self.outer_closers: set[str] = set()
        # The closers that `close` has met in this reply. The server does not swallow these.
        self.seen_closers = seen_closers

    def offers(self, name: str) -> bool:
        return self.tools.resolve(name) in self.tools

    def shape(self, tool: str, key: str | None = None) -> SchemaTypes | None:
        """Of the tool's arguments, or of one of them."""
        shape = self.tools.shape(self.tools.resolve(tool))
        return shape.child(key) if shape and key is not None else shape

    def take(self, count: int) -> str:
        taken = self.rest[:count]
        self.rest = self.rest[count:]
        self.consumed += len(taken)
        return taken

    def more(self) -> Reading[None]:
        if self.ended:
            raise NoMatchError
        yield

    def ahead(self, count: int) -> Reading[str]:
        """The next characters, left unread; fewer if the text ends."""
        while len(self.rest) < count and not self.ended:
            yield
        return self.rest[:count]

    def visible(self, count: int) -> Reading[str]:
        """Like `ahead`, but passing over whitespace."""
        while True:
            found = "".join(self.rest[:_LONGEST_GAP].split())[:count]
            if len(found) == count or self.ended or len(self.rest) >= _LONGEST_GAP:
                return found
            yield

    def is_over(self) -> Reading[bool]:
        """Whether the text ends here, but for whitespace."""
        return not (yield from self.visible(1)) and self.ended and not self.rest.strip()

    def peek(self, *options: str) -> Reading[str]:
        """The option that comes next, after any whitespace; "" if none does. None may be the start of another."""
        while True:
            ahead = self.rest.lstrip()
            for option in options:
                if ahead.startswith(option):
                    return option
            could_come = any(option.startswith(ahead) for option in options)
            if self.ended or not could_come or len(self.rest) - len(ahead) > _LONGEST_GAP:
                return ""
            yield

    def maybe(self, *options: str) -> Reading[str]:
        if found := (yield from self.peek(*options)):
            self.take(self.rest.index(found) + len(found))
        return found

    def maybe_around_a_word(self, start: str, end: str) -> Reading[bool]:
        while (yield from self.peek(start)):
            at = _end_of(_SHORT_WORD, self.rest, self.rest.index(start) + len(start))
            if self.rest.startswith(end, at):
                self.take(at + len(end))
                return True
            if self.ended or not end.startswith(self.rest[at:]):
                break
            yield
        return False

    def expect(self, *options: str) -> Reading[str]:
        if found := (yield from self.maybe(*options)):
            return found
        raise NoMatchError

    def forbid(self, *options: str) -> Reading[None]:
        if (yield from self.peek(*options)):
            raise NoMatchError

    def close(self, *options: str) -> Reading[str]:
        """A closing marker that servers may swallow as a stop token; "" if the text ends without it."""
        if found := (yield from self.maybe(*options)):
            self.seen_closers.add(found)
        elif not (yield from self.is_over()):
            raise NoMatchError
        return found

    def space(self) -> Reading[None]:
        while True:
            self.take(len(self.rest) - len(self.rest.lstrip()))
            if self.rest or self.ended:
                return
            yield

    def name(self) -> Reading[str]:
        odd_names = [name for name in self.tools.all_names() if not _NAME.fullmatch(name)]
        for name in sorted(odd_names, key=len, reverse=True):
            if (yield from self.maybe(name)):
                return name
        return (yield from self.word(_NAME))

    def word(self, pattern: re.Pattern[str]) -> Reading[str]:
        """A run of the characters that `pattern` matches, less the whitespace around it."""
        yield from self.space()
        while (end := _end_of(pattern, self.rest)) == len(self.rest) <= _LONGEST_NAME:
            yield from self.more()
        if not 0 < end <= _LONGEST_NAME:
            raise NoMatchError
        return self.take(end).rstrip()

    def until(self, marker: str, most: int | None = None) -> Reading[str]:
        pieces, start = [], self.consumed
        while (at := self.rest.find(marker)) < 0:
            pieces.append(self.take(max(0, len(self.rest) - len(marker) + 1)))
            if most is not None and self.consumed - start > most:
                raise NoMatchError
            yield from self.more()
        pieces.append(self.take(at))
        self.take(len(marker))
        if most is not None and self.consumed - start > most + len(marker):
            raise NoMatchError
        return "".join(pieces)

    def json(self) -> Reading[str]:
        """One value, repaired as arguments are. A closing marker inside one of its strings is only text."""
        yield from self.space()
        scanner = Scanner(None, self.max_depth)
        while True:
            self.take(len(self.rest) - scanner.feed(self.rest))
            if scanner.problem:
                raise NoMatchError
            if scanner.closed:
                return scanner.text
            yield from self.more()


def _end_of(pattern: re.Pattern[str], text: str, at: int = 0) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
