"""DeepSeek's wrapper around calls. Its tags come misspelt, cut short, doubled, or with a bar or a bracket missing."""

import re
from collections.abc import Sequence

from toolstitch.markup.dialect import Dialect, Tail, TextCall
from toolstitch.markup.tape import NoMatchError, Reading, Tape

_BARS = ("｜｜", "｜", "||", "|")
_OPENERS = (*(f"<{bar}DSML" for bar in _BARS), "<DSML", "｜DSML｜", "|DSML|")
_CLOSERS = (*(f"</{bar}DSML" for bar in _BARS), "</DSML")
_match_rest_of_tag = re.compile(r"[｜|]{0,2} ?[\w.:▁-]{0,64}[｜|]{0,2}>?").match
# With one of these it is the tag of a call or an argument, which must not be passed over.
_find_inner_name = re.compile("invoke|param").search


def dsml(spellings: Sequence[Dialect]) -> Dialect:
    """`spellings` each read one call."""
    by_opener = {opener: dialect for dialect in spellings for opener in dialect.openers}
    closers = [f"</{bar}DSML{bar}" for bar in _BARS]

    def parse(tape: Tape) -> Reading[list[TextCall]]:
        is_open = False
        while not (yield from tape.peek(*by_opener)):
            if not (yield from _skip_tag(tape, _OPENERS)):
                raise NoMatchError
            is_open = True
        tape.outer_closers.update(f"{closer}*>" for closer in closers)
        calls: list[TextCall] = []
        while (is_open or not calls) and (opener := (yield from tape.peek(*by_opener))):
            calls += yield from by_opener[opener].parse(tape)
        is_closed = yield from _skip_tag(tape, _CLOSERS)
        if is_open and not is_closed and not (yield from tape.is_over()):
            raise NoMatchError
        return calls

    tails = (*(tail for dialect in spellings for tail in dialect.tails), *map(Tail, closers))
    return Dialect(_OPENERS, parse, tails=tails)


def _skip_tag(tape: Tape, starts: tuple[str, ...]) -> Reading[bool]:
    start = yield from tape.peek(*starts)
    if not start:
        return False
    at = tape.rest.index(start) + len(start)
    while True:
        found = _match_rest_of_tag(tape.rest, at)
        assert found
        if tape.ended or found.end() < len(tape.rest) or found[0].endswith(">"):
            break
        yield
    if _find_inner_name(found[0]):
        return False
    tape.take(found.end())
    return True
