"""`call:NAME{KEY:VALUE}`, with bare keys, and strings that stand between two copies of a token and have no escapes."""

import re
from functools import partial
from typing import Any

from toolstitch.markup.dialect import Dialect, TextCall, note_opening
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.markup.values import JSON_WORDS, Notation, Shape, is_number, json_text, parsed, read_members

_BARE_KEY = re.compile(r"""[^:,{}\[\]<"\n]*""")
# With no colon, so that it cannot hold the next key.
_BARE_VALUE = re.compile(r"""[^:,{}\[\]<>"\n]*""")


def gemma(quote: str) -> Dialect:
    notation = Notation(partial(_read_key, quote), partial(_read_single, quote))

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        yield from tape.expect("call:")
        name = yield from tape.name()
        yield from note_opening(tape, name)
        yield from tape.expect("{")
        arguments = yield from read_members(tape, notation, tape.shape(name), depth=1)
        return [TextCall(name, json_text(arguments))]

    return Dialect(("call:",), parse)


def _read_string(quote: str, tape: Tape) -> Reading[str | None]:
    if (yield from tape.maybe(quote)):
        return (yield from tape.until(quote))
    if (yield from tape.peek('"', "'")):
        return str(parsed((yield from tape.json())))
    return None


def _read_key(quote: str, tape: Tape) -> Reading[str]:
    key = yield from _read_string(quote, tape)
    if key is None:
        key = yield from tape.word(_BARE_KEY)
    yield from tape.expect(":")
    return key


def _read_single(quote: str, tape: Tape, shape: Shape) -> Reading[Any]:
    text = yield from _read_string(quote, tape)
    if text is not None:
        return text
    word = yield from tape.word(_BARE_VALUE)
    if shape and shape.types <= {"string", "null"} and word != "null":
        return word
    if word in JSON_WORDS or is_number(word):
        return parsed(word)
    raise NoMatchError
