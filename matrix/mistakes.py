"""The ways in which the scripted model, or the server in front of it, goes wrong."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace

from matrix.script import REASONING, Api, Call, Turn
from matrix.wires import WIRES

_SPARE_CITY = "Lima"


def _sound(*calls: Call) -> Turn:
    return Turn(calls=calls)


@dataclass(frozen=True)
class Mistake:
    name: str
    description: str
    # From the calls that the job still needs.
    turn: Callable[..., Turn] = _sound
    # How the server spells the turn, if not soundly: a key of the wire's `faults`.
    stream_fault: str = ""
    # The calls are to the client's other tool.
    has_other_tool: bool = False


def _invalid_json(call: Call, *_: Call) -> Turn:
    rest = call.arguments.removeprefix(call.cut().arguments)
    return _sound(call.cut(then=f'" + "{rest}'))


def _no_brace(call: Call, *_: Call) -> Turn:
    return _sound(replace(call, arguments=call.arguments[:-1]))


def _token_limit(call: Call, *_: Call) -> Turn:
    return Turn(calls=(call.cut(),), ending="token limit")


def _dead_connection(call: Call, *_: Call) -> Turn:
    return Turn(calls=(call.cut(),), ending="dead connection")


def _leaked(call: Call, *_: Call) -> Turn:
    written = json.dumps({"name": call.name, "arguments": json.loads(call.arguments)})
    return Turn(text=f"<tool_call>\n{written}\n</tool_call>")


def _good_then_broken(*calls: Call) -> Turn:
    return _sound(*calls[:-1], calls[-1].cut())


def _off_schema(call: Call, *_: Call) -> Turn:
    return _sound(replace(call, arguments=json.dumps({"place": call.city})))


def _unknown_tool(call: Call, *_: Call) -> Turn:
    return _sound(replace(call, name="notify_user"))


def _other_value(call: Call, *_: Call) -> Turn:
    before, _city, after = call.arguments.rpartition(call.city)
    return _token_limit(replace(call, arguments=before + _SPARE_CITY + after, city=_SPARE_CITY))


def _good_then(fault: Callable[[Call], Turn]) -> Callable[..., Turn]:
    """The fault strikes the last call, and those before it are sound."""

    def turn(*calls: Call) -> Turn:
        faulty = fault(calls[-1])
        return replace(faulty, calls=(*calls[:-1], *faulty.calls))

    return turn


def _spare(fault: Callable[[Call], Turn]) -> Callable[..., Turn]:
    """The fault strikes a further call, which the job does not need."""

    def turn(*calls: Call) -> Turn:
        last = calls[-1]
        spare = Call(f"{last.id}s", last.name, last.arguments.replace(last.city, _SPARE_CITY), _SPARE_CITY)
        return _good_then(fault)(*calls, spare)

    return turn


NONE = Mistake("none", "Two sound calls")
STREAM_FAULT = Mistake("stream fault", "Two sound calls, in the API's first [stream fault](#stream-faults)")
INVALID_JSON = Mistake("invalid JSON", 'A value is an expression: `"Pa" + "ris"`', _invalid_json)
DEAD_CONNECTION = Mistake("dead connection", "The socket closes inside a string", _dead_connection)
EMPTY = Mistake("empty", "No text and no call", lambda *_: Turn(text=""))
GOOD_THEN_BROKEN = Mistake(
    "good, then broken", "A sound call, then one that stops inside a string; a normal finish", _good_then_broken
)
ONLY_REASONING = Mistake(
    "only reasoning", "Reasoning, and nothing after it", lambda *_: Turn(text="", reasoning=REASONING)
)
OFF_SCHEMA = Mistake("off schema", "The arguments lack a required key", _off_schema)
_OF_THE_MODEL = (
    INVALID_JSON,
    Mistake("no last brace", "The arguments lack only their last brace; a normal finish", _no_brace),
    Mistake("token limit", "The limit strikes inside a string", _token_limit),
    DEAD_CONNECTION,
    EMPTY,
    ONLY_REASONING,
    Mistake("leaked call", "The call is written as text, in `<tool_call>` tags", _leaked),
    GOOD_THEN_BROKEN,
)

# The second attempt does not begin with what the first has sent.
BEFORE_A_CHANGE = (
    Mistake("other arguments", 'The token limit cuts `"Li`; the next attempt has `"Paris"`', _other_value),
    Mistake(
        "other tool",
        "The token limit cuts a call to one tool; the next attempt calls another",
        _token_limit,
        has_other_tool=True,
    ),
)

SPARE_OFF_SCHEMA = Mistake(
    "spare, off schema", "Both calls, then a third that lacks a required key", _spare(_off_schema)
)
GOOD_THEN_OFF_SCHEMA = Mistake(
    "good, then off schema", "A sound call, then one that lacks a required key", _good_then(_off_schema)
)
# With these, the sound calls are all that the job needs, so an apology can end it well.
WITH_A_SPARE_CALL = (
    SPARE_OFF_SCHEMA,
    Mistake("spare, unknown", "Both calls, then a third to a tool that was not offered", _spare(_unknown_tool)),
    Mistake("spare, invalid", "Both calls, then a third with invalid JSON", _spare(_invalid_json)),
    Mistake("spare, cut", "Both calls, then a third that the token limit cuts", _spare(_token_limit)),
)
BEFORE_AN_APOLOGY = (*WITH_A_SPARE_CALL, *_OF_THE_MODEL)
BEFORE_ONE_REPEAT = (
    GOOD_THEN_OFF_SCHEMA,
    Mistake("good, then unknown", "A sound call, then one to a tool that was not offered", _good_then(_unknown_tool)),
    GOOD_THEN_BROKEN,
)
WHILE_SIGNING = (NONE, OFF_SCHEMA, ONLY_REASONING)


def stream_faults(api: Api) -> list[Mistake]:
    return [Mistake(name, fault.description, stream_fault=name) for name, fault in WIRES[api].faults.items()]


def mistakes(api: Api) -> list[Mistake]:
    return [replace(STREAM_FAULT, stream_fault=next(iter(WIRES[api].faults))), *_OF_THE_MODEL]
