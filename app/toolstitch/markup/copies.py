"""Tell whether the calls in the text are only copies of the structured ones."""

import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from toolstitch.markup.dialect import TextCall
from toolstitch.model.call import Call
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.model.tools import Tools

_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def are_copies(found: Sequence[TextCall], calls: Sequence[Call], tools: Tools) -> bool:
    written = Counter(_gist(tools, tools.resolve(call.name), call.arguments) for call in found)
    return written <= Counter(_gist(tools.within(call.namespace), call.name, call.reading().text) for call in calls)


def _gist(tools: Tools, name: str, arguments: str) -> tuple[str, str]:
    """What is left of a call whether or not the server's parser trimmed or typed values, or filled in defaults."""
    try:
        value = json.loads(arguments.strip() or "{}")
    except ValueError:
        return name, arguments
    return name, json.dumps(_loosely(value, tools.shape(name)), sort_keys=True)


def _loosely(value: Any, shape: SchemaTypes | None) -> Any:
    if isinstance(value, dict):
        members = {}
        for key, inner in value.items():
            place = shape and shape.child(key)
            member = _loosely(inner, place)
            is_default = place is not None and member == _loosely(place.default, None)
            if member is not None and not is_default:
                members[key] = member
        return members
    if isinstance(value, list):
        return [_loosely(item, shape and shape.child(at)) for at, item in enumerate(value)]
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return _loosely(json.loads(value), shape)
        return _PYTHON_WORDS.get(value.strip(), value.strip())
    return value
