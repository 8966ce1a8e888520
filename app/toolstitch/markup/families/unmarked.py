"""Calls with no marker. Only a close fit, with nothing after it, tells them from an answer about the tool."""

import re
from typing import Any

from toolstitch.base.jsonio import as_text
from toolstitch.markup.dialect import Dialect, TextCall, WillNotRunError, skip_end_of_turn
from toolstitch.markup.families.json_calls import arguments_in, call_from
from toolstitch.markup.families.python_calls import read_call, read_callee
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.markup.values import object_of, parsed, read_object

_ARGUMENT_KEYS = ("arguments", "parameters")
_CALL_KEYS = ("name", *_ARGUMENT_KEYS, "type", "id")
_match_keyword = re.compile(r"[\w-]*=?").fullmatch
_match_literal_argument = re.compile(r"""[\w-]+=["'\[{\d]""").fullmatch
_LANGUAGES = ("json", "python", "xml", "tool_code", "tool_call")


def to_the_end(body: Dialect) -> Dialect:
    def parse(tape: Tape) -> Reading[list[TextCall]]:
        calls = yield from body.parse(tape)
        tape.has_opened = False
        yield from skip_end_of_turn(tape)
        if not (yield from tape.is_over()):
            raise NoMatchError
        return calls

    return Dialect(body.openers, parse)


def fenced(body: Dialect) -> Dialect:
    def parse(tape: Tape) -> Reading[list[TextCall]]:
        yield from tape.expect("```")
        yield from tape.maybe(*_LANGUAGES)
        calls = yield from body.parse(tape)
        while not (yield from tape.maybe("```")):
            calls += yield from body.parse(tape)
        return calls

    return to_the_end(Dialect(("```",), parse))


def _bare_json(tape: Tape) -> Reading[list[TextCall]]:
    is_list = yield from tape.maybe("[")
    calls = [(yield from _bare_call(tape))]
    while (yield from tape.maybe(",", ";")) or (yield from tape.peek("{")):
        calls.append((yield from _bare_call(tape)))
    if is_list:
        yield from tape.expect("]")
    return calls


def _bare_call(tape: Tape) -> Reading[TextCall]:
    """It is read key by key, so that an ordinary JSON answer is let go early."""
    pairs: list[tuple[str, Any]] = []
    name = ""
    separator = yield from tape.expect("{")
    while separator != "}":
        key = (yield from tape.expect(*(f'"{key}"' for key in _CALL_KEYS)))[1:-1]
        yield from tape.expect(":")
        if key in _ARGUMENT_KEYS:
            if name and not tape.offers(name):
                raise WillNotRunError
            tape.has_opened = bool(name) or key == "arguments"
        value = parsed((yield from tape.json()))
        pairs.append((key, value))
        if key == "name":
            name = as_text(value)
        separator = yield from tape.expect(",", "}")
        # Another key, such as a description, makes it ordinary JSON.
        if separator == "," and (yield from tape.peek('"')):
            tape.has_opened = False
    tape.has_opened = tape.offers(name)
    fields = object_of(pairs)
    tape.has_opened = False
    call = call_from(fields)
    if arguments_in(fields) is None or not _has_required_keys(tape, call):
        raise NoMatchError
    return call


def _bare_python(tape: Tape) -> Reading[list[TextCall]]:
    yield from tape.expect("[")
    calls = [(yield from _bare_python_call(tape))]
    try:
        while (yield from _another_follows(tape)):
            calls.append((yield from _bare_python_call(tape)))
    except NoMatchError:
        if tape.has_opened:
            raise
        # It may be code, such as a comprehension, or calls with a slip between them.
        raise WillNotRunError from None
    return calls


def _another_follows(tape: Tape) -> Reading[bool]:
    if (yield from tape.maybe(",")) and not (yield from tape.peek("]")):
        return True
    yield from tape.expect("]")
    if (yield from tape.maybe("[")):
        return True
    yield from skip_end_of_turn(tape)
    if (yield from tape.is_over()) or (yield from tape.peek("```")):
        return False
    raise NoMatchError


def _bare_python_call(tape: Tape) -> Reading[TextCall]:
    name = yield from read_callee(tape)
    is_like_a_call = yield from _literal_argument_follows(tape)
    if not tape.offers(name):
        raise WillNotRunError if is_like_a_call else NoMatchError
    tape.has_opened = is_like_a_call
    call = yield from read_call(tape, name)
    tape.has_opened = False
    if not _has_required_keys(tape, call):
        raise NoMatchError
    return call


def _named_calls(tape: Tape) -> Reading[list[TextCall]]:
    """`read(path="a")`, or a name and then an object, as GLM-4 and Functionary 3.2 write it."""
    calls = [(yield from _named_call(tape))]
    while True:
        yield from tape.maybe(",", ";", ">>>")
        if not (yield from _name_follows(tape)):
            return calls
        calls.append((yield from _named_call(tape)))


def _name_follows(tape: Tape) -> Reading[bool]:
    """Prose is let go at its first letter that no name has."""
    return bool((yield from tape.peek("functions.", *tape.tools.all_names())))


def _named_call(tape: Tape) -> Reading[TextCall]:
    if not (yield from _name_follows(tape)):
        raise NoMatchError
    name = yield from tape.name()
    if not tape.offers(name):
        raise NoMatchError
    if (yield from tape.ahead(1)) == "(":
        tape.take(1)
        call = yield from read_call(tape, name)
    else:
        call = TextCall(name, (yield from read_object(tape)))
    if not _has_required_keys(tape, call):
        raise NoMatchError
    return call


def _literal_argument_follows(tape: Tape) -> Reading[bool]:
    start = ""
    while _match_keyword(start):
        longer = yield from tape.visible(len(start) + 1)
        if longer == start:
            return False
        start = longer
    return bool(_match_literal_argument(start))


def _has_required_keys(tape: Tape, call: TextCall) -> bool:
    shape = tape.shape(call.name)
    return shape is None or shape.has_required(parsed(call.arguments) or {})


BARE_JSON = Dialect(("{", "["), _bare_json)
BARE_PYTHON = Dialect(("[",), _bare_python)
NAMED = Dialect((), _named_calls)
