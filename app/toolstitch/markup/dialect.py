"""What a dialect is, and what every parser needs.

A parser sets `tape.has_opened` once the text is surely a call. Failing before that means prose that mentions a marker;
failing after it means a broken block.
"""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from toolstitch.markup.tape import NoMatchError, Reading, Tape

# Stop tokens, which some servers leave in the text after a block.
_ENDS_OF_TURN = (
    "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end|>", "<|endoftext|>", "<|end_of_text|>",
    "<｜end▁of▁sentence｜>", "<|end▁of▁sentence|>", "</s>", "<SPECIAL_12>", "<|END_OF_TURN_TOKEN|>", "<|observation|>",
    "<|tool_response>", "<start_function_response>", "<end_of_turn>", "<turn|>", "<|plamo:tag|>",
    "<|content_model_end_sampling|>", "<|close|>message<|sep|>",
)  # fmt: skip
_match_prose = re.compile(r""" \w|[.,;:!?)'"]""").match


class TextCall(NamedTuple):
    """A call that was read from text. Its arguments are JSON."""

    name: str
    arguments: str


class Place(Enum):
    """Where a block counts. None does inside Markdown code, and an opener that is a word must begin its line."""

    ANSWER = auto()
    # Also as the last thing in reasoning that was never closed.
    ANSWER_OR_REASONING = auto()
    REPLY_START = auto()
    # Only if `tool_choice` forces a call.
    FORCED_REPLY_START = auto()
    # With no space between, as where a server has dropped a special token.
    AGAINST_A_SENTENCE = auto()
    AFTER_ARGUMENTS = auto()
    AFTER_A_BLOCK = auto()


class Tail(NamedTuple):
    """How a block ends. Outside any block, it shows that one had a damaged opener, or was closed too early."""

    marker: str
    # One of these comes next. With none, the marker must follow what looks like arguments.
    followers: tuple[str, ...] = ()


class Dialect(NamedTuple):
    """One way of writing calls as text: its markers, its parser, and where it counts."""

    # A block starts with one of these. The parser reads it from its first character.
    openers: tuple[str, ...]
    parse: Callable[[Tape], Reading[list[TextCall]]]
    place: Place = Place.ANSWER
    tails: tuple[Tail, ...] = ()

    def at(self, place: Place) -> "Dialect":
        return self._replace(place=place)


class WillNotRunError(NoMatchError):
    """The text is a call that cannot be recovered, so none may be. It need not be held, or read further."""


def note_opening(tape: Tape, name: str, *argument_openers: str) -> Reading[None]:
    """A marker and a name open a call if arguments follow, or if the tool is offered and no sentence goes on."""
    if tape.has_opened or (yield from tape.peek(*argument_openers)):
        tape.has_opened = True
    elif (yield from tape.peek("{")):
        tape.has_opened = yield from object_follows(tape)
    elif tape.offers(name):
        tape.has_opened = not _match_prose((yield from tape.ahead(2)))


def object_follows(tape: Tape) -> Reading[bool]:
    """Whether an object or a list of objects comes next, and not a placeholder such as `{...}`."""
    start = yield from tape.visible(1)
    if start == "[":
        start = yield from tape.visible(2)
    if not start.endswith("{"):
        return False
    return not (yield from tape.visible(len(start) + 1)).endswith((".", "…"))


def skip_end_of_turn(tape: Tape) -> Reading[None]:
    while (yield from tape.maybe(*_ENDS_OF_TURN)):
        pass
