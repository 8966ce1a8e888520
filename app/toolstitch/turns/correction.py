"""Ask for a call's arguments under its tool's schema, on a server that has grammars, and make the call of the answer.

A small model answers an error with an apology. Under a grammar it cannot, but nor can it decline. So this is only for a
call that was evidently meant: its tool is offered, and nothing is wrong but its syntax or the types of some values.
"""

import json
from dataclasses import dataclass

from toolstitch.base.jsonio import Json, as_dict, as_list
from toolstitch.model.call import FUNCTION, Call
from toolstitch.model.context import Context
from toolstitch.turns.schema import FlawKind, flaws_of

_DEFINITIONS = ("$defs", "definitions")


@dataclass(frozen=True, slots=True)
class Correction:
    """What is asked for, to put one call right."""

    tool: str
    schema: Json
    # The call's arguments, and the keys whose values are asked for. Both are empty if it could not be read.
    arguments: Json
    keys: list[str]

    def added_to(self, request: Json) -> Json:
        """A Chat request that asks for it. The tools stay, so that the server's prefix cache holds."""
        form = {"type": "json_schema", "json_schema": {"name": "arguments", "schema": self.schema}}
        return {**request, "tool_choice": "none", "response_format": form}

    def arguments_from(self, answer: str) -> str:
        """The call's whole arguments. Empty if the answer is not what was asked for, as when the form was ignored."""
        try:
            values = json.loads(answer)
        except ValueError:
            return ""
        if not isinstance(values, dict) or not _has_the_keys(values, self.schema):
            return ""
        if not self.keys:
            return answer.strip()
        return json.dumps({**self.arguments, **{key: values[key] for key in self.keys}}, ensure_ascii=False)


def correction_of(call: Call, context: Context) -> Correction | None:
    """None if more may be wrong with the call than its syntax or types."""
    schema = context.facts.tools.schema(call.name)
    if call.kind != FUNCTION or call.namespace or call.is_legacy or context.forbids(call):
        return None
    if not (properties := as_dict(as_dict(schema).get("properties"))):
        return None
    reading = call.reading()
    text = call.text or reading.text
    if not text:
        return Correction(call.name, schema, {}, []) if reading.problem or reading.is_short else None
    flaws = flaws_of(call, context.facts.tools)
    if not flaws or not all(flaw.kind is FlawKind.MISTYPED and flaw.key in properties for flaw in flaws):
        return None
    # Only these are asked for: a right value cannot change, and a long one is not written twice.
    keys = list(dict.fromkeys(flaw.key for flaw in flaws))
    narrowed = {
        "type": "object",
        "properties": {key: properties[key] for key in keys},
        "required": keys,
        "additionalProperties": False,
        **{name: schema[name] for name in _DEFINITIONS if name in schema},
    }
    return Correction(call.name, narrowed, json.loads(text), keys)


def _has_the_keys(values: Json, schema: Json) -> bool:
    is_of_this_tool = not values or any(key in schema["properties"] for key in values)
    return is_of_this_tool and all(key in values for key in as_list(schema.get("required")) if isinstance(key, str))
