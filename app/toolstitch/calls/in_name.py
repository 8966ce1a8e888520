"""A whole call that a server's parser has left in the name, as in `read<arg_key>path</arg_key><arg_value>a`."""

import json
import re

from toolstitch.model.schema_types import SchemaTypes, type_of
from toolstitch.model.tools import Tools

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
