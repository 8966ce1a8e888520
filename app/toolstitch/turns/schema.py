"""Check a call's arguments against its tool's JSON Schema, with bounded work. Where in doubt, the call passes."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from enum import Enum, auto
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple
from urllib.parse import unquote

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import best_match
from referencing import Registry

from toolstitch.base.errors import quoted
from toolstitch.base.jsonio import Json, as_dict, as_list, dicts, dumps, loads
from toolstitch.model.call import Call
from toolstitch.model.tools import Tools

_Errors = Iterator[ValidationError] | None
_Keyword = Callable[[Any, Any, Any, Any], _Errors]

_MOST_STEPS = 10_000
_BYTES_PER_STEP = 128
# Well short of Python's recursion limit, at which the library's Rust code panics.
_DEEPEST = 100
_STANDARD: dict[str, _Keyword] = dict(Draft202012Validator.VALIDATORS)
_BOUNDS = ("exclusiveMaximum", "exclusiveMinimum", "maximum", "minimum")
_COUNTS = ("maxItems", "maxLength", "maxProperties", "minItems", "minLength", "minProperties")
_STRUCTURE = ("allOf", "anyOf", "dependentRequired", "items", "prefixItems", "properties")
_COMMON_KEYWORDS = ("additionalProperties", "anyOf", "enum", "items", "properties", "required", "type")
_TYPE_NAMES = {
    str: ("string",), int: ("integer", "number"), float: ("number",), bool: ("boolean",), list: ("array",),
    dict: ("object",), type(None): ("null",),
}  # fmt: skip
_is_numeral = re.compile(r"\s*[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII).fullmatch
_is_whole_numeral = re.compile(r"\s*[+-]?\d+(\.0*)?\s*", re.ASCII).fullmatch
_TRUTH_WORDS = ("0", "1", "f", "t", "n", "y", "no", "yes", "off", "on", "false", "true")
_BLANKS = ("", "null", "none")
_running: ContextVar["Work"] = ContextVar("schema_work")
_SCHEMA = {"$ref": "#"}
_SCHEMAS = {"type": "array", "minItems": 1, "items": _SCHEMA}
_SCHEMAS_BY_NAME = {"type": "object", "additionalProperties": _SCHEMA}
_TYPE = {"enum": ["array", "boolean", "integer", "null", "number", "object", "string"]}
_KEYS = {"type": "array", "items": {"type": "string"}}
_FORMS: dict[str, Any] = {
    **dict.fromkeys(("items", "additionalProperties"), _SCHEMA),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), _SCHEMAS),
    **dict.fromkeys(("properties", "$defs", "definitions"), _SCHEMAS_BY_NAME),
    **{name: {"type": "number"} for name in _BOUNDS},
    **{name: {"type": "integer", "minimum": 0} for name in _COUNTS},
    "dependentRequired": {"type": "object", "additionalProperties": _KEYS},
    "enum": {"type": "array", "minItems": 1},
    "required": _KEYS,
    "type": {"anyOf": [_TYPE, {"type": "array", "minItems": 1, "items": _TYPE}]},
}

_MOST_PROBLEMS = 5
# Together they bound the cache at 1 MiB of schema text.
_LARGEST_CACHED_SCHEMA = 4 << 10
_MOST_CACHED_SCHEMAS = 256


class TooMuchWorkError(Exception):
    """A check has reached its bound, and so the call passes."""


class Work:
    """Counts a check's steps against their bound. A step is about one keyword on one value."""

    def __init__(self) -> None:
        self._steps = 0
        # How many keywords are running inside one another, and the schema that they are part of.
        self.depth = 0
        self.root: Json = {}

    def spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS or self.depth > _DEEPEST:
            raise TooMuchWorkError

    def spend_on_bytes(self, count: int) -> None:
        self.spend(count // _BYTES_PER_STEP)

    @contextmanager
    def counting(self, root: Json) -> Iterator[None]:
        """A validator runs only inside this."""
        self.depth, self.root = 0, root
        self.spend(1)
        running = _running.set(self)
        try:
            yield
        finally:
            _running.reset(running)


def validator_for(schema: Any, is_strict: bool) -> Any:
    # An empty registry has no way to fetch a reference.
    return _CLASSES[is_strict](_without_dialect(schema), registry=Registry())


def _counted(keyword: _Keyword) -> _Keyword:
    def check(validator: Any, expected: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
        work = _running.get()
        work.spend(1 + _length(expected) // 16 + _length(value) // 16)
        if value is None and any(map(_says_nullable, _parts_of(schema))):
            return
        work.depth += 1
        for error in keyword(validator, expected, value, schema) or ():
            # The library's message spells out the whole value.
            work.spend(len(error.message) // 4096)
            work.depth -= 1
            yield error
            work.depth += 1
        work.depth -= 1

    return check


def _says_nullable(schema: Json) -> bool:
    """It overrules the other keywords on that value, such as an `enum` that lacks null."""
    declared = schema.get("type")
    has_null_type = declared == "null" or "null" in as_list(declared)
    has_null_default = "default" in schema and schema["default"] is None
    return has_null_type or has_null_default or schema.get("nullable") is True


def _required(validator: Any, expected: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Generators list a key with a default as required, and for a strict tool an optional one, as nullable."""
    if isinstance(value, dict):
        missing = [key for key in expected if key not in value and not _may_be_left_out(validator, key, schema)]
        if missing:
            yield ValidationError("keys are missing", validator_value=missing)


def _may_be_left_out(validator: Any, key: str, schema: Json) -> bool:
    own = as_dict(schema.get("properties"))
    # `required` may stand apart from the properties, as in one part of an `allOf`.
    declarations = [own[key]] if key in own else _declarations_of(key)
    return any(_has_default(each) or validator.evolve(schema=each).is_valid(None) for each in declarations)


def _declarations_of(key: str) -> list[Any]:
    work = _running.get()
    found, waiting = [], [work.root]
    while waiting:
        schema = waiting.pop()
        work.spend(1 + len(schema) // 16)
        if key in as_dict(schema.get("properties")):
            found.append(schema["properties"][key])
        for member in schema.values():
            work.spend(_length(member) // 16)
            waiting += [member] if isinstance(member, dict) else dicts(member)
    return found


def _has_default(declaration: Any) -> bool:
    return any("default" in part for part in _parts_of(declaration))


def _parts_of(schema: Any) -> list[Json]:
    """The schema, and all that its references and unions apply to the same value."""
    parts, waiting = [], [schema]
    while waiting:
        _running.get().spend(1)
        part = as_dict(waiting.pop())
        parts.append(part)
        if "$ref" in part:
            waiting.append(_target_of(part["$ref"]))
        for keyword in ("allOf", "anyOf", "oneOf"):
            waiting += as_list(part.get(keyword))
    return parts


def _target_of(reference: str) -> Any:
    target: Any = _running.get().root
    for step in unquote(reference).split("/")[1:]:
        target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
    return target


def _type(validator: Any, expected: Any, value: Any, schema: Any) -> _Errors:
    if isinstance(value, str | int) and any(_converts(value, name) for name in as_list(expected) or [expected]):
        return None
    return _STANDARD["type"](validator, expected, value, schema)


def _converts(value: str | int, type_name: Any) -> bool:
    """Whether pydantic would read the value as this type."""
    if type_name == "boolean":
        return str(value).lower() in _TRUTH_WORDS
    if not isinstance(value, str):
        return False
    _running.get().spend_on_bytes(len(value) if type_name in ("integer", "number") else 0)
    if type_name == "integer":
        return bool(_is_whole_numeral(value))
    return type_name == "number" and bool(_is_numeral(value))


def _length(value: Any) -> int:
    return len(value) if isinstance(value, list | dict) else 0


def _reference(validator: Any, expected: Any, value: Any, schema: Any) -> _Errors:
    """The library knows the standard's metaschemas by their addresses, and would run them uncounted."""
    if expected != "#" and not expected.startswith("#/"):
        raise LookupError(expected)
    return _STANDARD["$ref"](validator, expected, value, schema)


def _comparison(name: str) -> _Keyword:
    def check(validator: Any, expected: Any, value: Any, schema: Any) -> _Errors:
        if isinstance(value, list | dict):
            _running.get().spend_on_bytes(len(dumps(expected)))
        return _STANDARD[name](validator, expected, value, schema)

    return check


def _multiple_of(validator: Any, expected: Any, value: Any, schema: Any) -> _Errors:
    """In binary fractions, 0.07 is no multiple of 0.01."""
    return _STANDARD["multipleOf"](validator, expected, value, schema) if type(expected) is int else None


def _extra_keys(is_strict: bool) -> _Keyword:
    def check(validator: Any, expected: Any, value: Any, schema: Any) -> _Errors:
        is_ignored_ban = expected is False and not is_strict
        if is_ignored_ban or "patternProperties" in schema:
            return None
        return _STANDARD["additionalProperties"](validator, expected, value, schema)

    return check


def _validator_class(is_strict: bool, converts: bool = True) -> Any:
    keywords = {
        **{name: _STANDARD[name] for name in (*_STRUCTURE, *_BOUNDS, *_COUNTS)},
        "$ref": _reference,
        "additionalProperties": _extra_keys(is_strict),
        "const": _comparison("const"),
        "enum": _comparison("enum"),
        "multipleOf": _multiple_of,
        # With some keywords unchecked, several options may fit.
        "oneOf": _STANDARD["anyOf"],
        "required": _required,
        "type": _type if converts else _STANDARD["type"],
    }
    counted: dict[str, Any] = {name: _counted(keyword) for name, keyword in keywords.items()}
    return validators.create(Draft202012Validator.META_SCHEMA, counted, type_checker=Draft202012Validator.TYPE_CHECKER)


def _without_dialect(schema: Any) -> Any:
    """At `$schema` the library would turn to that dialect's own keywords, which are not counted."""
    if isinstance(schema, list):
        return [_without_dialect(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {key: value for key, value in schema.items() if not (key == "$schema" and isinstance(value, str))}
    return {key: value if _is_data(key, value) else _without_dialect(value) for key, value in kept.items()}


def _is_data(key: str, value: Any) -> bool:
    return key == "enum" and isinstance(value, list)


_CLASSES = {is_strict: _validator_class(is_strict) for is_strict in (False, True)}
_RARE_KEYWORDS = frozenset(_CLASSES[False].VALIDATORS).difference(_COMMON_KEYWORDS)
# The standard's own metaschema would also refuse a schema for a keyword that is not checked, such as a `pattern`.
USABLE_SCHEMA = _validator_class(is_strict=False, converts=False)(
    {"type": ["object", "boolean"], "properties": _FORMS}, registry=Registry()
)


def _plainly_fits(schema: Any, value: Any, work: Work) -> bool:
    """Whether the value is sure to pass, by the commonest keywords alone. The library takes ten times as long."""
    if type(schema) is not dict or not _RARE_KEYWORDS.isdisjoint(schema):
        work.spend(1 + _length(schema) // 16)
        return schema is True
    required, listed = schema.get("required", ()), schema.get("enum", ())
    work.spend(1 + (len(schema) + len(required) + len(listed)) // 16)
    if "type" in schema and schema["type"] not in _TYPE_NAMES[type(value)]:
        return False
    if "enum" in schema and not (type(value) is str and type(listed) is list and value in listed):
        return False
    if "anyOf" in schema and not any(_plainly_fits(option, value, work) for option in schema["anyOf"]):
        return False
    if type(value) is list:
        return "items" not in schema or all(_plainly_fits(schema["items"], item, work) for item in value)
    if type(value) is not dict:
        return True
    properties, others = schema.get("properties", {}), schema.get("additionalProperties", True)
    has_required = all(key in value for key in required)
    return has_required and all(_plainly_fits(properties.get(key, others), value[key], work) for key in value)


class SchemaCheck:
    """Checks the calls of one attempt, which share a bound on the work."""

    def __init__(self) -> None:
        self._on_plain_ones = Work()
        self._on_arguments = Work()
        self._on_schemas = Work()
        self._large: dict[tuple[bytes, bool], Any] = {}

    def problems(self, schema: Any, is_strict: bool, arguments: str) -> list[str]:
        """What is wrong, where, and what was expected."""
        if not isinstance(schema, dict):
            return []
        try:
            value = json.loads(arguments)
            errors = [] if self._plainly_fits(schema, value) else self._first_errors(schema, is_strict, value)
            # Only now, since it costs more than the check: a schema that breaks the rules may mean anything.
            if not errors or not self._is_usable(schema):
                return []
            return list(dict.fromkeys(_describe(best_match([error])) for error in errors))
        except Exception:
            # A schema that cannot be used fails in many ways: a dead reference, an unknown type, a loop.
            return []

    def _plainly_fits(self, schema: Json, value: Any) -> bool:
        try:
            return _plainly_fits(schema, value, self._on_plain_ones)
        except (TooMuchWorkError, RecursionError, TypeError, AttributeError):
            return False

    def _first_errors(self, schema: Any, is_strict: bool, value: Any) -> list[ValidationError]:
        errors = []
        with suppress(TooMuchWorkError), self._on_arguments.counting(schema):
            validator = self._validator(dumps(schema), is_strict)
            for error in islice(validator.iter_errors(value), _MOST_PROBLEMS):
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


class FlawKind(Enum):
    """What a value that breaks the schema says of its call."""

    # The model had the value, and wrote it in the wrong type.
    MISTYPED = auto()
    # It had none that fits: the key is missing or blank, or the value is outside an enum. Often no tool fits then.
    LACKING = auto()
    OTHER = auto()


class Flaw(NamedTuple):
    """One breach of a tool's schema, and the argument in which it lies."""

    key: str
    kind: FlawKind


def flaws_of(call: Call, offered: Tools) -> list[Flaw]:
    """The first flaws of a call that the check has rejected."""
    tools, arguments = offered.within(call.namespace), call.text or call.reading().text
    try:
        errors = SchemaCheck()._first_errors(tools.schema(call.name), tools.is_strict(call.name), json.loads(arguments))
    except Exception:
        return []
    return [Flaw(str(error.path[0]) if error.path else "", _kind_of(error)) for error in errors]


def _kind_of(error: Any) -> FlawKind:
    if error.context:
        kinds = {_kind_of(each) for each in error.context}
        return next(kind for kind in (FlawKind.LACKING, FlawKind.OTHER, FlawKind.MISTYPED) if kind in kinds)
    if error.validator in ("required", "enum", "const"):
        return FlawKind.LACKING
    if error.validator != "type":
        return FlawKind.OTHER
    is_blank = error.instance is None or (isinstance(error.instance, str) and error.instance.lower() in _BLANKS)
    if is_blank:
        return FlawKind.LACKING
    return FlawKind.MISTYPED if _holds_a_value(error.instance, error.validator_value) else FlawKind.OTHER


def _holds_a_value(instance: Any, expected: Any) -> bool:
    """Whether it has anything to keep. Under a grammar, a model that wrote "many" would have to invent a number."""
    wants_a_number = set(as_list(expected) or [expected]) - {"null"} in ({"integer"}, {"number"}, {"integer", "number"})
    return any(char.isdigit() for char in str(instance)) if wants_a_number else instance not in ([], {})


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
