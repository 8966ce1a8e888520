"""JSON at orjson's speed, without its losses, and safe views of values of unknown shape."""

import json
from typing import Any

import orjson
from pydantic_core import from_json

Json = dict[str, Any]

_DIGITS_AS_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19
_STRIDE = 6
_SAMPLED_RUN = b"0" * (len(_LONG_NUMBER) // _STRIDE)
_SAMPLED_FROM = 8192
_BYTES_FOR_EACH_LOOK = 2048
_HUGE = 1 << 20


def loads(data: bytes, *, allow_nan: bool = False) -> Any:
    """Parse JSON, or raise ValueError."""
    # Both refuse lone surrogates, and orjson rounds integers beyond 64 bits; all that is legal JSON.
    try:
        if len(data) > _HUGE:
            # It is about as quick, and takes no second copy of the text.
            return from_json(data, allow_inf_nan=False, cache_strings="keys")
        if not may_hold_long_number(data):
            return orjson.loads(data)
    except ValueError:
        pass
    try:
        return json.loads(data.decode(), parse_constant=float if allow_nan else _refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def may_hold_long_number(data: bytes) -> bool:
    if len(data) < _SAMPLED_FROM:
        return _has_long_number(data)
    # A long number shows as a run of digits in a sample too, and only those places need a closer look.
    sample = data[::_STRIDE].translate(_DIGITS_AS_ZERO)
    at = -1
    for _ in range(len(data) // _BYTES_FOR_EACH_LOOK):
        at = sample.find(_SAMPLED_RUN, at + 1)
        if at < 0:
            return False
        if _has_long_number(data[max(0, at - 1) * _STRIDE : at * _STRIDE + len(_LONG_NUMBER)]):
            return True
    # With so many places, one look at the whole is quicker.
    return _has_long_number(data)


def _has_long_number(data: bytes) -> bool:
    """Most long runs of digits are part of an id, after a letter or a quote."""
    digits = data.translate(_DIGITS_AS_ZERO)
    at = digits.find(_LONG_NUMBER)
    while at >= 0:
        if at == 0 or digits[at - 1] in b"-:,[ \t\r\n":
            return True
        at = digits.find(_LONG_NUMBER, at + len(_LONG_NUMBER))
    return False


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def object_in(text: str) -> Json | None:
    """The object that a text spells, if it spells one."""
    try:
        value = loads(join_surrogates(text).encode(errors="backslashreplace"))
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else None)
    except orjson.JSONEncodeError:
        finite = json.loads(json.dumps(value), parse_constant=lambda _: None)
        return json.dumps(finite, separators=(",", ":"), sort_keys=sort_keys).encode()


def as_text(value: Any) -> str:
    """A string as it is; any other value as JSON text. NaN stays visible, so that a checker can refuse it."""
    if isinstance(value, str):
        return value
    return "" if value is None else json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def as_str(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: Any, default: int = 0) -> int:
    return int(value) if type(value) in (int, float) and 0 <= value < 2**53 else default


def as_dict(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def dicts(value: Any) -> list[Json]:
    """The objects in a list; nothing for any other value."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}


def is_blank(value: Any) -> bool:
    """Whether a value says nothing: null, an empty string, or a container of such values."""
    if isinstance(value, dict):
        return all(map(is_blank, value.values()))
    if isinstance(value, list):
        return all(map(is_blank, value))
    return value is None or value == ""


def says_the_same(first: Any, second: Any) -> bool:
    """Whether two values are equal, where a key that is null or "" counts as absent."""
    if first == second:
        return True
    if isinstance(first, dict) and isinstance(second, dict):
        return all(says_the_same(first.get(key), second.get(key)) for key in first.keys() | second.keys())
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(says_the_same, first, second))
    return first in (None, "") and second in (None, "")


def join_surrogates(text: str) -> str:
    """Pair up the halves of a character that arrived in different chunks."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def whole_characters(text: str) -> tuple[str, str]:
    """The text with its halves paired up, and a trailing half that must wait for the next chunk."""
    text = join_surrogates(text)
    return (text[:-1], text[-1]) if ends_in_half_a_character(text) else (text, "")


def ends_in_half_a_character(text: str) -> bool:
    return text != "" and 0xD800 <= ord(text[-1]) <= 0xDBFF
