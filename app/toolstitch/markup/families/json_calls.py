"""Calls written as JSON: `{"name": "read", "arguments": {}}`, several, a list, or arguments after a name."""

import re
from collections.abc import Callable
from typing import Any

from toolstitch.base.jsonio import Json
from toolstitch.markup.dialect import Dialect, Tail, TextCall, note_opening, object_follows
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.markup.values import forbid_more_json, json_text, object_of, parsed, read_object

_NAME_KEYS = ("name", "tool_name")
_ARGUMENT_KEYS = ("arguments", "parameters", "args")
_CALL_KEYS = (*_NAME_KEYS, *_ARGUMENT_KEYS, "type", "id", "tool_call_id")
# After a marker these begin a call too, though not one that this parser can read.
_OTHER_BODIES = ("```", '"name"', "<name>", "<invoke", "<parameter", "<arg_key>")

_match_decorated_name = re.compile(r"(?:functions\.)?(.+?)(?::\d+)?").fullmatch


def call_from(fields: Json) -> TextCall:
    name = _one_of(fields, _NAME_KEYS)
    if not isinstance(name, str) or fields.keys() - _CALL_KEYS:
        raise NoMatchError
    return _call(name, arguments_in(fields))


def call_under_its_name(fields: Json) -> TextCall:
    if len(fields) != 1:
        raise NoMatchError
    return _call(*fields.popitem())


def arguments_in(fields: Json) -> Any:
    return _one_of(fields, _ARGUMENT_KEYS)


def json_calls(*, begins: str = "", read_call: Callable[[Json], TextCall] = call_from) -> Dialect:
    """JSON that holds both the name and the arguments.

    `begins` is for a marker that prose has too: it opens a call only if the JSON begins so, whitespace aside.
    """

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        for length in range(1, len(begins) + 1):
            if (yield from tape.visible(length)) != begins[:length]:
                raise NoMatchError
        if (yield from tape.peek(*_OTHER_BODIES)):
            tape.has_opened = True
        calls: list[TextCall] = []
        while (yield from object_follows(tape)):
            tape.has_opened = True
            calls += map(read_call, _objects_in(parsed((yield from tape.json()))))
            yield from tape.maybe(";")
        if not calls:
            raise NoMatchError
        yield from forbid_more_json(tape)
        return calls

    return Dialect((), parse)


def _objects_in(value: Any) -> list[Json]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in values):
        raise NoMatchError
    return values


def _one_of(fields: Json, spellings: tuple[str, ...]) -> Any:
    """The spellings count as one key."""
    return object_of(("", fields[key]) for key in spellings if key in fields).get("")


def _call(name: str, arguments: Any) -> TextCall:
    if isinstance(arguments, dict | None):
        return TextCall(name, json_text(arguments or {}))
    if isinstance(arguments, str) and isinstance(parsed(arguments), dict | None):
        return TextCall(name, arguments)
    raise NoMatchError


def named_json(grammar: str) -> Dialect:
    """A name in the markup, and then the arguments as a JSON object.

    `grammar` lists the markers around `NAME` and `{}`, with spaces between.

    A marker that ends in `?` may be missing, and one that ends in `ID` has an id after it.
    """
    steps = grammar.split()
    name_at, object_at = steps.index("NAME"), steps.index("{}")
    before_name, after_name, after_object = steps[:name_at], steps[name_at + 1 : object_at], steps[object_at + 1 :]
    # Prose has punctuation after a name too.
    sure_signs = [_marker(step) for step in after_name if len(_marker(step)) > 1]

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        for step in before_name:
            if not (yield from _passes(tape, step)):
                raise NoMatchError
        if (yield from tape.peek("functions.", *sure_signs)) or (yield from object_follows(tape)):
            tape.has_opened = True
        name = _plain_name(tape, (yield from tape.name()))
        if (yield from tape.peek(*sure_signs)):
            tape.has_opened = True
        for step in after_name:
            if not (yield from _passes(tape, step)):
                yield from note_opening(tape, name)
                raise NoMatchError
        yield from note_opening(tape, name)
        arguments = yield from read_object(tape)
        yield from forbid_more_json(tape, *(sign for sign in sure_signs if sign not in map(_marker, after_object)))
        for step in after_object:
            if not ((yield from _passes(tape, step)) or (yield from tape.is_over())):
                raise NoMatchError
        return [TextCall(name, arguments)]

    tails = tuple(Tail(_marker(step)) for step in after_object if step.startswith("<"))
    return Dialect((steps[0],), parse, tails=tails)


def _marker(step: str) -> str:
    return step.removesuffix("?").removesuffix("ID")


def _passes(tape: Tape, step: str) -> Reading[bool]:
    if not (yield from tape.maybe(_marker(step))):
        return step.endswith("?")
    if step.removesuffix("?").endswith("ID"):
        yield from tape.name()
    return True


def _plain_name(tape: Tape, name: str) -> str:
    """`functions.read:0` is both the name and the call's id."""
    found = _match_decorated_name(name)
    return found[1] if found and name not in tape.tools else name
