"""Check data against a model, and explain each mistake with its likely fix."""

import difflib
from collections.abc import Callable
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolstitch.config.document import UNTYPED_KEYS, ConfigError, Location
from toolstitch.config.model import Config

Model = TypeVar("Model", bound=BaseModel)

_ADVICE = {
    "missing": "is missing. Add it.",
    "dict_type": "must be a mapping of `key: value` lines. Check the indentation.",
    "model_type": "must be a mapping of `key: value` lines. Check the indentation.",
    "list_type": "must be a list, such as [first, second].",
    "string_type": "must be text.",
    "int_parsing": "must be a whole number.",
    "float_parsing": "must be a number of seconds, with no unit.",
    "bool_parsing": "must be true or false.",
    "too_short": "needs at least one entry.",
    "byte_size": "must be a size, such as 64MiB.",
    "byte_size_unit": "must be a size, such as 64MiB.",
}


def validated(model: type[Model], data: Any, where: Callable[[Location], str]) -> Model:
    try:
        return model.model_validate(_without_empty_keys(data))
    except ValidationError as error:
        problems = [f"{where(detail['loc'])}: {_describe(model, detail)}" for detail in error.errors()]
        raise ConfigError("\n".join(problems)) from None


def _without_empty_keys(data: Any, parent: str = "") -> Any:
    """Drop each section whose lines are all commented out. Elsewhere null is a value, or a mistake."""
    if not isinstance(data, dict) or parent in (*UNTYPED_KEYS, "client_keys"):
        return data
    kept = {key: value for key, value in data.items() if value is not None or key not in _sections(Config)}
    return {key: _without_empty_keys(value, key) for key, value in kept.items()}


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def _sections(model: type[BaseModel]) -> set[str]:
    names = {name for name, field in model.model_fields.items() if isinstance(field.default, dict | list | BaseModel)}
    nested = (inner for field in model.model_fields.values() for inner in _models_in(field.annotation))
    return names.union(*map(_sections, nested))


def _homes(model: type[BaseModel], parent: str = "the top level") -> dict[str, str]:
    """For every key, the section that it belongs in."""
    homes: dict[str, str] = {}
    for name, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            homes = {**_homes(inner, f"`{name}`"), **homes}
    return {**homes, **dict.fromkeys(model.model_fields, parent)}


def _describe(model: type[BaseModel], detail: ErrorDetails) -> str:
    """Say what is wrong without repeating the value, which may be a secret."""
    location = [part for part in detail["loc"] if part != "[key]"]
    name = ".".join(map(str, location))
    if detail["type"] == "extra_forbidden":
        return f"{name} is not a known key. {_suggestion(model, location)}"
    if detail["type"] == "value_error":
        return f"{name} {detail['msg'].removeprefix('Value error, ')}.".strip()
    advice = _ADVICE.get(detail["type"]) or detail["msg"].replace("Input should", "must") + "."
    return f"{name} {advice}"


def _suggestion(model: type[BaseModel], location: list[str | int]) -> str:
    key, section = str(location[-1]), model
    for part in location[:-1]:
        field = section.model_fields.get(str(part))
        section = (_models_in(field.annotation) or [section])[0] if field else section
    if home := _homes(model).get(key):
        return f"It belongs under {home}."
    if close := difflib.get_close_matches(key.lower(), section.model_fields, n=1):
        return f"Did you mean {close[0]}?"
    return f"The keys here are {', '.join(section.model_fields)}."
