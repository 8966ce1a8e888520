"""Paths into a request, such as `tools.*.strict`.

A step is a key, or `*` for each element of a list, or `*:x` for each element whose type or role is `x`.
"""

from collections.abc import Iterator
from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_list, as_str, without

_GONE = object()


def kind_of(element: Any) -> str:
    fields = as_dict(element)
    return as_str(fields.get("role")) or as_str(fields.get("type"))


def values_at(request: Json, path: str) -> list[Any]:
    return list(_found(request, path.split(".")))


def with_value_at(request: Json, path: str, value: Any) -> Json:
    changed: Json = _changed(request, path.split("."), value)
    return changed


def without_path(request: Json, path: str) -> Json:
    """The request without what the path leads to, and without an object that this leaves empty."""
    return with_value_at(request, path, _GONE)


def _is_chosen(element: Any, step: str) -> bool:
    return step in ("*", f"*:{kind_of(element)}")


def _found(value: Any, steps: list[str]) -> Iterator[Any]:
    if not steps:
        yield value
    elif steps[0] in as_dict(value):
        yield from _found(value[steps[0]], steps[1:])
    else:
        for element in as_list(value):
            if _is_chosen(element, steps[0]):
                yield from _found(element, steps[1:])


def _changed(value: Any, steps: list[str], new: Any) -> Any:
    if not steps:
        return new
    step, rest = steps[0], steps[1:]
    if isinstance(value, list):
        elements = (_changed(each, rest, new) if _is_chosen(each, step) else each for each in value)
        return [each for each in elements if each is not _GONE]
    if not isinstance(value, dict) or (rest and step not in value):
        return value
    inner = _changed(value.get(step), rest, new)
    if inner is _GONE or (inner == {} and value.get(step)):
        return without(value, step)
    return {**value, step: inner}
