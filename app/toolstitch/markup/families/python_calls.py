"""`NAME(KEY=VALUE)` with Python's literals: in a list, or one after another. Nothing is evaluated."""

import math
import re
from typing import Any

from toolstitch.calls.scanner import Scanner
from toolstitch.markup.dialect import Dialect, TextCall
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.markup.values import (
    JSON_WORDS,
    Notation,
    Shape,
    is_number,
    json_text,
    object_of,
    parsed,
    read_literal,
    read_object,
)

_WORDS = {"True": True, "False": False, "None": None, **JSON_WORDS}
_WORD = re.compile(r"[\w.+-]*")
_is_python_number = re.compile(r"[-+]?(?!0[\d_])[\d_.]+(?:[eE][-+]?\d+)?").fullmatch
_QUOTES = ('"', "'")


def python_calls() -> Dialect:
    def parse(tape: Tape) -> Reading[list[TextCall]]:
        is_list = yield from tape.maybe("[")
        calls: list[TextCall] = []
        while not calls or (yield from tape.visible(1)).isidentifier():
            name = yield from read_callee(tape)
            tape.has_opened = tape.has_opened or not (yield from tape.peek("...", "…"))
            calls.append((yield from read_call(tape, name)))
            yield from tape.maybe(",")
        if is_list:
            yield from tape.expect("]")
        return calls

    return Dialect((), parse)


def read_callee(tape: Tape) -> Reading[str]:
    name = yield from tape.name()
    if (yield from tape.ahead(1)) != "(":
        raise NoMatchError
    tape.take(1)
    return name


def read_call(tape: Tape, name: str) -> Reading[TextCall]:
    """From after the opening parenthesis. An argument with no keyword would need a guess at the order of the keys."""
    if (yield from tape.peek("{")):
        return TextCall(name, (yield from _read_arguments_as_an_object(tape, name)))
    pairs = []
    while not (yield from tape.maybe(")")):
        key = yield from tape.word(_WORD)
        yield from tape.expect("=")
        pairs.append((key, (yield from read_literal(tape, _PYTHON, None, depth=1))))
        if (yield from tape.expect(",", ")")) == ")":
            break
    return TextCall(name, json_text(object_of(pairs)))


def _read_arguments_as_an_object(tape: Tape, name: str) -> Reading[str]:
    """`NAME({...})`. With a key that the tool lacks, the object may be the value of its first argument."""
    arguments = yield from read_object(tape)
    yield from tape.expect(")")
    shape = tape.shape(name)
    if shape is None or not parsed(arguments).keys() <= shape.declared_keys:
        raise NoMatchError
    return arguments


def _read_key(tape: Tape) -> Reading[str]:
    key = yield from _read_single(tape, None)
    yield from tape.expect(":")
    return key if isinstance(key, str) else json_text(key)


def _read_single(tape: Tape, _: Shape) -> Reading[Any]:
    if opener := (yield from tape.maybe(*_QUOTES, 'r"', "r'")):
        return (yield from _read_string(tape, opener[-1], is_raw=opener[0] == "r"))
    word = yield from tape.word(_WORD)
    if word in _WORDS:
        return _WORDS[word]
    return parsed(word) if is_number(word) else _number(word)


def _number(word: str) -> int | float:
    """One that JSON would spell otherwise, such as `.5` or `1_000`."""
    try:
        number = int(word) if word.lstrip("+-").replace("_", "").isdigit() else float(word)
    except ValueError:
        raise NoMatchError from None
    if not (_is_python_number(word) and math.isfinite(number)):
        raise NoMatchError
    return number


def _read_string(tape: Tape, quote: str, is_raw: bool) -> Reading[str]:
    """From after the first quote."""
    more_quotes = quote * 2 if (yield from tape.ahead(2)) == quote * 2 else ""
    tape.take(len(more_quotes))
    pieces = []
    while True:
        piece = yield from tape.until(quote)
        is_escaped = (len(piece) - len(piece.rstrip("\\"))) % 2 == 1
        if not is_escaped and (yield from tape.ahead(len(more_quotes))) == more_quotes:
            break
        pieces += [piece, quote if is_escaped or is_raw else f"\\{quote}"]
    tape.take(len(more_quotes))
    body = "".join(pieces) + piece
    return body if is_raw else _unescaped(tape, f"{quote}{body}{quote}")


def _unescaped(tape: Tape, literal: str) -> str:
    """The scanner knows which escapes have a safe reading. `None` tells it that these are Python's."""
    scanner = Scanner(None, tape.max_depth)
    scanner.feed(f"[None,{literal}]")
    if not scanner.closed:
        raise NoMatchError
    return str(parsed(scanner.text)[1])


_PYTHON = Notation(_read_key, _read_single)
