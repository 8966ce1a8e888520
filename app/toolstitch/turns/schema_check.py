"""Check a call's arguments against its tool's JSON Schema. Where in doubt, the call passes."""

import json
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from typing import Any

from jsonschema import ValidationError
from jsonschema.exceptions import best_match

from toolstitch.base.errors import quoted
from toolstitch.base.jsonio import dumps, loads
from toolstitch.turns.schema_keywords import USABLE_SCHEMA, TooMuchWorkError, Work, validator_for

_MOST_PROBLEMS = 5
# Together they bound the cache at 1 MiB of schema text.
_LARGEST_CACHED_SCHEMA = 4 << 10
_MOST_CACHED_SCHEMAS = 256


class SchemaCheck:
    """For one attempt, whose calls share a bound on the work."""

    def __init__(self) -> None:
        self._on_arguments = Work()
        self._on_schemas = Work()
        self._large: dict[tuple[bytes, bool], Any] = {}

    def problems(self, schema: Any, is_strict: bool, arguments: str) -> list[str]:
        """What is wrong, where, and what was expected."""
        if not isinstance(schema, dict):
            return []
        try:
            errors = self._first_errors(schema, is_strict, arguments)
            # Only now, since it costs more than the check: a schema that breaks the rules may mean anything.
            if not errors or not self._is_usable(schema):
                return []
            return list(dict.fromkeys(_describe(best_match([error])) for error in errors))
        except Exception:
            # A schema that cannot be used fails in many ways: a dead reference, an unknown type, a loop.
            return []

    def _first_errors(self, schema: Any, is_strict: bool, arguments: str) -> list[ValidationError]:
        errors = []
        with suppress(TooMuchWorkError), self._on_arguments.counting(schema):
            validator = self._validator(dumps(schema), is_strict)
            for error in islice(validator.iter_errors(json.loads(arguments)), _MOST_PROBLEMS):
                errors.append(error)
        return errors

    def _validator(self, schema: bytes, is_strict: bool) -> Any:
        if len(schema) <= _LARGEST_CACHED_SCHEMA:
            return _compile_once(schema, is_strict)
        if (schema, is_strict) not in self._large:
            self._on_arguments.spend_on_bytes(len(schema))
            self._large[schema, is_strict] = _compile(schema, is_strict)
        return self._large[schema, is_strict]

    def _is_usable(self, schema: Any) -> bool:
        with self._on_schemas.counting(USABLE_SCHEMA.schema):
            return bool(USABLE_SCHEMA.is_valid(schema))


def _compile(schema: bytes, is_strict: bool) -> Any:
    return validator_for(loads(schema), is_strict)


_compile_once = lru_cache(maxsize=_MOST_CACHED_SCHEMAS)(_compile)


def _describe(error: Any) -> str:
    place = quoted(error.json_path, 120)
    if error.validator == "required":
        return f"At {place}, these required keys are missing: {_shown(error.validator_value)}."
    if error.validator == "additionalProperties":
        allowed = error.schema.get("properties", {})
        extra = [key for key in error.instance if key not in allowed]
        return f"At {place}, these keys are not allowed: {_shown(extra)}. Only these are: {_shown(list(allowed))}."
    if error.validator is None:
        return f"The value {_shown(error.instance, 80)} is not allowed where it stands."
    expected = _shown({error.validator: error.validator_value})
    return f"At {place}, the value {_shown(error.instance, 80)} does not fit {expected}."


def _shown(value: Any, most: int = 400) -> str:
    text = dumps(value).decode()
    return text if len(text) <= most and text.isprintable() else quoted(text, most)
