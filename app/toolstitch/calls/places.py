"""A call's arguments may stand under another key than their API's own, or under two."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_text, loads
from toolstitch.model.schema_types import SchemaTypes, type_of
from toolstitch.model.tools import Tools

ARGUMENT_KEYS = ("arguments", "parameters", "params", "args", "kwargs", "input", "inputs")
_PLACEHOLDERS = ("", "{}", "[]", "null", '""', '"{}"')


def find_arguments(holders: Sequence[Json]) -> Any:
    """The arguments or a fragment of them, wherever they stand. The first holder is where they belong."""
    usual = holders[0].get("arguments")
    values = [value for value in values_under(holders, ARGUMENT_KEYS) if value is usual or not is_schema(value)]
    if len(values) < 2:
        return values[0] if values else usual
    first, *others = [value for value in values if _squeezed(value) not in _PLACEHOLDERS] or values[:1]
    if not isinstance(_decoded(first), dict):
        # A fragment may stand beside a running copy of the whole.
        others = [other for other in others if _squeezed(first) not in _squeezed(other)]
    return agreed([first, *others], "sets of arguments")


def values_under(holders: Iterable[Json], keys: Sequence[str]) -> list[Any]:
    return [holder[key] for holder in holders for key in keys if holder.get(key) not in (None, "")]


def agreed(copies: list[Any], what: str) -> Any:
    """The first copy, if all say the same."""
    if any(_decoded(copy) != _decoded(copies[0]) for copy in copies[1:]):
        raise ToolstitchError("tool_call_ambiguous", f"A tool call has two different {what}.")
    return copies[0]


def is_schema(value: Any) -> bool:
    """Some upstreams echo the tool's definition in each call."""
    return isinstance(value, dict) and value.get("type") == "object" and isinstance(value.get("properties"), dict)


def _decoded(value: Any) -> Any:
    try:
        while isinstance(value, str):
            value = loads(value.encode())
    except (ValueError, RecursionError):
        pass
    return value


def _squeezed(value: Any) -> str:
    return "".join(as_text(value).split())


# A whole call that a server's parser has left in the name, as in `read<arg_key>path</arg_key><arg_value>a`.

_match_name = re.compile(r"\s*([\w.-]+)\s*(?=<arg_key>|\{)").match
_match_key = re.compile(r"\s*<arg_key>([^<>]+)</arg_key>\s*<arg_value>").match
_find_tag = re.compile(r"</?(?:arg_key|arg_value|tool_call)>").search


def call_in_name(text: str, tools: Tools) -> tuple[str, str] | None:
    """The offered tool and its arguments, if the text has one reading as a call."""
    head = _match_name(text)
    if head is None or (name := tools.resolve(head[1])) not in tools:
        return None
    rest = text[head.end() :].rstrip().removesuffix("</tool_call>").rstrip()
    arguments = rest if rest.startswith("{") else _tagged_arguments(rest, tools.shape(name))
    return (name, arguments) if arguments else None


def _tagged_arguments(text: str, shape: SchemaTypes | None) -> str:
    """Each value as a string, which the scanner converts where the schema allows none. "" if there is doubt."""
    *pairs, unclosed = text.split("</arg_value>")
    if unclosed:
        return ""
    values: dict[str, str] = {}
    for pair in pairs:
        opening = _match_key(pair)
        if opening is None:
            return ""
        key, value = opening[1].strip(), pair[opening.end() :]
        if key in values or _find_tag(value) or _has_two_types(value, shape and shape.child(key)):
            return ""
        values[key] = value
    return json.dumps(values, ensure_ascii=False)


def _has_two_types(value: str, shape: SchemaTypes | None) -> bool:
    try:
        kind = type_of(json.loads(value))
    except (ValueError, RecursionError):
        return False
    return kind != "string" and (shape is None or {kind, "string"} <= shape.types)
