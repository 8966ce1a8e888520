"""The subset of JSON Schema that Messages can enforce, as `transform_schema` in Anthropic's SDK has it."""

from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_list, as_str, as_text

_KEPT = ("type", "title", "description", "required", "enum", "const", "$ref")
_BY_NAME = ("properties", "$defs", "definitions")
_BRANCHES = {"anyOf": "anyOf", "oneOf": "anyOf", "allOf": "allOf"}
_UNSAID = ("$schema", "$id", "additionalProperties")
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")


def enforceable(schema: Any) -> Json | None:
    """The schema with its objects closed, and other limits in words. None if that would forbid what it asks for."""
    try:
        return _closed(schema)
    except (ValueError, RecursionError):
        return None


def _closed(schema: Any) -> Json:
    if not any(key in as_dict(schema) for key in ("type", "enum", "const", "$ref", *_BRANCHES)):
        raise ValueError("any value is allowed")
    closed: Json = {}
    in_words: Json = {}
    for key, value in schema.items():
        if key in _KEPT or (key == "format" and value in _FORMATS) or (key == "minItems" and value in (0, 1)):
            closed[key] = value
        elif key in _BY_NAME:
            closed[key] = {name: _closed(inner) for name, inner in as_dict(value).items()}
        elif key in _BRANCHES:
            closed[_BRANCHES[key]] = [_closed(branch) for branch in as_list(value)]
        elif key == "items":
            closed[key] = _closed(value)
        elif key not in _UNSAID:
            in_words[key] = value
    if "object" in (as_list(schema.get("type")) or [schema.get("type")]):
        others = schema.get("additionalProperties")
        if others or schema.get("patternProperties") or (others is not False and not schema.get("properties")):
            raise ValueError("the object's keys are free")
        closed["additionalProperties"] = False
    if in_words:
        closed["description"] = f"{as_str(schema.get('description'))}\n\n{as_text(in_words)}".lstrip()
    return closed
