"""What strict providers demand of the request that brings the tools' results."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from matrix.script import REASONING, History, Json, RejectedError, Turn
from matrix.wires import chat
from matrix.wires.wire import Spelling

_SIGNATURE = {"google": {"thought_signature": "c2lnbmVkIGJ5IHRoZSBzY3JpcHQ="}}


@dataclass(frozen=True)
class Demand:
    """One Chat provider's rule for an assistant message with calls, and the profile that meets it."""

    profile: str
    complaint: str
    spell: Spelling
    is_met: Callable[[Json], bool]

    def check(self, request: Json) -> None:
        if not all(self.is_met(message) for message in request["messages"] if message.get("tool_calls")):
            raise RejectedError(self.complaint)


def _signed(turn: Turn) -> Iterator[Json | str]:
    first, *rest = chat.indexed(turn)
    return chat.chunks(turn, [{**first, "extra_content": _SIGNATURE}, *rest])


# Both are stricter than the providers, which take a placeholder: here only the real value passes.
GEMINI = Demand(
    "gemini",
    "The first call lacks its thought_signature.",
    _signed,
    lambda message: message["tool_calls"][0].get("extra_content") == _SIGNATURE,
)
DEEPSEEK = Demand(
    "deepseek",
    "The assistant message lacks its reasoning_content.",
    lambda turn: chat.WIRE.spell(replace(turn, text="", reasoning=REASONING)),
    lambda message: message.get("reasoning_content") == "".join(REASONING),
)


def check_pairs(history: History) -> None:
    """What most providers demand."""
    ids = [call_id for call_id, _ in history.calls]
    if not all(ids) or len(set(ids)) != len(ids):
        raise RejectedError(f"Call ids are blank or repeated: {ids}.")
    if sorted(ids) != sorted(str(call_id) for call_id, _ in history.results):
        raise RejectedError("Calls and results do not pair up.")
    for call_id, arguments in history.calls:
        if not _is_object(arguments):
            raise RejectedError(f"The arguments of {call_id} are not a JSON object, or repeat a key.")


def _with_no_repeat(pairs: list[tuple[str, object]]) -> Json:
    if len(dict(pairs)) != len(pairs):
        raise ValueError("A key is repeated.")
    return dict(pairs)


def _is_object(text: str) -> bool:
    try:
        return isinstance(json.loads(text, object_pairs_hook=_with_no_repeat), dict)
    except ValueError:
        return False
