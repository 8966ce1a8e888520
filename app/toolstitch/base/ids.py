"""Ids and indexes: reading the upstream's, and making our own."""

import secrets
import string
from collections.abc import Hashable
from typing import Any

from toolstitch.base.jsonio import as_text

_ALPHABET = string.ascii_letters + string.digits


def opaque_index(value: Any) -> Hashable:
    """An index is only a key. `"0"` and `0` are the same one."""
    if value is None or type(value) is int:
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    text = as_text(value).strip()
    return int(text) if text.isascii() and text.removeprefix("-").isdigit() and len(text) < 20 else text or None


def nine_characters(number: int) -> str:
    """Nine letters and digits: the one form of call id that Mistral, OpenAI and Anthropic all take."""
    return "".join(_ALPHABET[number // len(_ALPHABET) ** place % len(_ALPHABET)] for place in range(9))


def fresh_call_id() -> str:
    return nine_characters(secrets.randbits(64))


def is_nine_characters(call_id: str) -> bool:
    return len(call_id) == 9 and call_id.isascii() and call_id.isalnum()


def fresh_id(prefix: str) -> str:
    return prefix + secrets.token_hex(16)
