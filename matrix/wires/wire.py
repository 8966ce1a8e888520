"""What each API supplies."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

from matrix.script import History, Json, Turn

# An event is its data, or a whole frame where the framing is at fault.
Spelling = Callable[[Turn], Iterable[Json | str]]


@dataclass(frozen=True)
class StreamFault:
    description: str
    spell: Spelling


@dataclass(frozen=True)
class Wire:
    title: str
    path: str
    history: Callable[[Json], History]
    spell: Spelling
    faults: dict[str, StreamFault]
    has_arguments: Callable[[Json], bool]


def frame(event: Json | str) -> str:
    if isinstance(event, str):
        return event
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n"


def with_one_id(turn: Turn) -> Turn:
    return replace(turn, calls=tuple(replace(call, id=turn.calls[0].id) for call in turn.calls))


def without(key: str, value: Any) -> Any:
    """The JSON value, with this key taken out at every depth."""
    if isinstance(value, dict):
        return {name: without(key, each) for name, each in value.items() if name != key}
    return [without(key, each) for each in value] if isinstance(value, list) else value


def parts(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
