"""Run text through a finder, cut in every way."""

import json
from typing import NamedTuple

from tests.support.streams import repairer_for
from toolstitch.markup.finder import Finder

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
STOP = {"type": "object", "properties": {"town": STRING, "nights": INTEGER}}
SCHEMAS = {
    "sh": {"properties": {"cmd": STRING}, "required": ["cmd"]},
    "now": {},
    "any.thing": {},
    "two words": {},
    "plan": {
        "properties": {
            "title": STRING,
            "code": STRING,
            "days": INTEGER,
            "paid": {"type": "boolean"},
            "note": {"type": ["string", "null"]},
            "stops": {"type": "array", "items": STOP},
            "home": STOP,
        }
    },
}
TOOLS = [{"function": {"name": name, "parameters": schema}} for name, schema in SCHEMAS.items()]


class Result(NamedTuple):
    calls: list
    text: str
    is_broken: bool = False


def finder_for(tool_choice="auto"):
    return Finder(repairer_for("chat", {"tools": TOOLS, "tool_choice": tool_choice}).attempt.context)


def read_pieces(pieces, tool_choice="auto"):
    finder = finder_for(tool_choice)
    text = "".join(map(finder.feed, pieces)) + finder.finish(was_cut=False) + finder.prose()
    calls = [(call.name, json.loads(call.arguments)) for call in finder.calls]
    return Result(calls, text.strip() if calls else text, finder.has_unreadable_block)


def read(text, tool_choice="auto"):
    """The result, which must be the same whole, a character at a time, and cut in two at any place."""
    whole = read_pieces([text], tool_choice)
    assert read_pieces(text, tool_choice) == whole
    for at in range(1, len(text)):
        assert read_pieces([text[:at], text[at:]], tool_choice) == whole, at
    return whole
