"""Check data against a model and explain each mistake with its likely fix, and find settings that have no effect."""

import difflib
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolstitch.base.errors import quoted
from toolstitch.config.document import UNTYPED_KEYS, ConfigError, Location
from toolstitch.config.model import Config, Upstream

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


# The model patterns that can never take effect, because another always wins.

# One character, one wildcard, or one set in brackets.
_parts_of = re.compile(r"\[!?+.[^\]]*\]|.", re.DOTALL).findall


def hidden_patterns(config: Config) -> Iterator[tuple[Location, str]]:
    """Yield the place of each hidden pattern, and a warning. Give it no profiles, whose patterns may be overridden."""
    yield from _in_routing(config)
    for name, upstream in config.upstreams.items():
        yield from _in_aliases(name, upstream)
        yield from _in_model_quirks(name, upstream)


def covers(wide: str, narrow: str) -> bool:
    """Whether `wide` is sure to match every name that `narrow` does."""
    parts = _parts_of(narrow.lower())
    # How many of those parts `wide` may have used up so far.
    places = {0}
    for own in _parts_of(wide.lower()):
        if own == "*":
            places = set(range(min(places), len(parts) + 1))
        else:
            places = {at + 1 for at in places if at < len(parts) and _covers_part(own, parts[at])}
        if not places:
            return False
    return len(parts) in places


def _covers_part(wide: str, narrow: str) -> bool:
    if narrow == "*":
        return False
    is_literal = len(narrow) == 1 and narrow != "?"
    return wide in ("?", narrow) or (is_literal and fnmatchcase(narrow, wide))


def _in_routing(config: Config) -> Iterator[tuple[Location, str]]:
    earlier: list[tuple[str, str]] = []
    for name, upstream in config.upstreams.items():
        own: dict[Location, str] = {("models", at): pattern for at, pattern in enumerate(upstream.models)}
        own |= {("aliases", pattern): pattern for pattern in upstream.aliases}
        for place, pattern in own.items():
            for other, wide in earlier:
                if covers(wide, pattern):
                    problem = f"/v1 never sends {quoted(pattern)} to {name}: {quoted(wide)} of {other} comes first."
                    yield ("upstreams", name, *place), f"{problem} Move {name} up, or reach it at /{name}/v1."
                    break
        earlier += [(name, pattern) for pattern in own.values()]


def _in_aliases(name: str, upstream: Upstream) -> Iterator[tuple[Location, str]]:
    patterns = list(upstream.aliases)
    for at, pattern in enumerate(patterns):
        if wide := next((each for each in patterns[:at] if covers(each, pattern)), None):
            problem = f"the alias {quoted(pattern)} is never used, since {quoted(wide)} comes first. Move it up."
            yield ("upstreams", name, "aliases", pattern), problem


def _in_model_quirks(name: str, upstream: Upstream) -> Iterator[tuple[Location, str]]:
    layers = list(upstream.model_quirks.items())
    for at, (pattern, own) in enumerate(layers):
        place = ("upstreams", name, "model_quirks", pattern)
        for wide, later in layers[at + 1 :]:
            in_both = (own.model_fields_set & later.model_fields_set) - {"api_quirks"}
            lost = sorted(key for key in in_both if getattr(later, key) != getattr(own, key))
            if lost and covers(wide, pattern):
                problem = f"{quoted(pattern)} never sets {', '.join(lost)}, since {quoted(wide)} comes later and wins."
                yield place, f"{problem} Move it down."
        alias = next((each for each in upstream.aliases if covers(each, pattern)), None)
        if alias and not any(fnmatchcase(sent.lower(), pattern.lower()) for sent in upstream.aliases.values()):
            problem = f"{quoted(pattern)} never matches, since the alias {quoted(alias)} renames those models first."
            yield place, f"{problem} Use the name that goes upstream, {quoted(upstream.aliases[alias])}."
