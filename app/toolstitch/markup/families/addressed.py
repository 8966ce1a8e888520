"""A message whose header names its recipient, as in harmony: `<|channel|>commentary to=NAME<|message|>`."""

from toolstitch.markup.dialect import Dialect, Tail, TextCall, note_opening
from toolstitch.markup.families.elements import Values, read_arguments
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.markup.values import Tags, parsed, read_object

# The prompt supplies the first `<|start|>assistant`.
_OPENERS = ("<|start|>assistant", "<|channel|>", "to=")
_STOP_TOKEN = "<|call|>"
_CLOSERS = (_STOP_TOKEN, "<|end|>")
_HEADER_WORDS = ("<|channel|>", "commentary", "analysis", "<|constrain|>", "json", "code", "xml")


def addressed_json() -> Dialect:
    """Other recipients than `functions.` are the server's own tools."""

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        name, _ = yield from _read_header(tape, "to=functions.")
        yield from note_opening(tape, name, "<|")
        yield from tape.expect("<|message|>")
        arguments = yield from read_object(tape)
        yield from tape.close(*_CLOSERS)
        return [TextCall(name, arguments)]

    return Dialect(_OPENERS, parse, tails=(Tail(_STOP_TOKEN),))


def addressed_elements(values: Values) -> Dialect:
    """The body is the arguments, an element for each."""
    argument = values.element
    tags = Tags(argument.closer, argument.opener, _CLOSERS, openers=(argument.opener,), may_end_the_text=True)

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        name, words = yield from _read_header(tape, "to=")
        if "xml" not in words:
            raise NoMatchError
        tape.has_opened = True
        yield from tape.expect("<|message|>")
        arguments = yield from read_arguments(tape, name, values, tags)
        if not (yield from tags.end_call(tape)) and _may_stop_short(tape, name, arguments):
            raise NoMatchError
        return [TextCall(name, arguments)]

    return Dialect(_OPENERS, parse, tails=(tags.tail,))


def _may_stop_short(tape: Tape, name: str, arguments: str) -> bool:
    """Whether a call with no closer could have had more arguments, on a server that lets its stop token through."""
    if _STOP_TOKEN not in tape.seen_closers:
        return False
    shape = tape.shape(name)
    return shape is None or not shape.declared_keys.issubset(parsed(arguments))


def addressed(body: Dialect) -> Dialect:
    """The body is a whole block, which names the tool again."""

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        recipient, _ = yield from _read_header(tape, "to=")
        if recipient in ("self", "user"):
            raise NoMatchError
        yield from tape.expect("<|message|>")
        return (yield from body.parse(tape))

    return Dialect(_OPENERS, parse, tails=body.tails)


def _read_header(tape: Tape, address: str) -> Reading[tuple[str, set[str]]]:
    """The recipient, and the words after it."""
    yield from tape.maybe("<|start|>assistant")
    if (yield from tape.maybe("<|channel|>")):
        yield from tape.expect("commentary", "analysis")
    yield from tape.expect(address)
    name = yield from tape.name()
    words = set()
    while (word := (yield from tape.maybe(*_HEADER_WORDS))) and word not in words:
        words.add(word)
    return name, words
