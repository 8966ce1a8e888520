"""An upstream's error message, made fit for the log. It may quote a key, the prompt or the model's arguments."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts
from toolstitch.base.redaction import Secrets
from toolstitch.model.api import Api

_HIDDEN = "[redacted]"
_LONGEST = 200
_MOST_SEARCHED_FOR_KEYS = 8192
# Searching more than this would stall other streams.
_LARGEST_CONVERSATION = 4 << 20
# Sharing this much with the conversation is no accident. Only every few places are tried at first.
_RUN = 20
_STRIDE = 4
_SHORTEST_QUOTE = 4
# Their values are the API's own words, or media.
_NOT_SAID = frozenset(("role", "type", "name", "status", "id", "call_id", "tool_call_id", "tool_use_id", "data"))
# What follows may be output that the upstream never sent, and so cannot be searched for.
_opens_data = re.compile(r"\{|<[^\s=\d]").search
_opens_a_quote = re.compile(r"""[{<\["'`]""").search
_find_quotes = re.compile(r"""(?:["'`]|\\[nrt]?)([^"'`\\]+)(?=["'`\\])""").finditer
_find_keys = re.compile(r"[\w-]*\*{3,}[\w-]*|(?=[A-Za-z]*\d)[A-Za-z0-9]{20,}", re.ASCII).finditer


class ErrorExcerpts:
    """Takes keys and quotes out of messages. `conversation` is any JSON with what the client and the model said."""

    def __init__(self, secrets: Secrets, conversation: Any) -> None:
        self._secrets = secrets
        self._said = set(_strings_in(conversation))
        self._is_searchable = sum(map(len, self._said)) <= _LARGEST_CONVERSATION
        self._text = "\0".join(self._said) if self._is_searchable else ""

    def of(self, error: ToolstitchError) -> str:
        if not self._is_searchable:
            return _HIDDEN
        message: str = self._secrets.redact_json(error.message[:_MOST_SEARCHED_FOR_KEYS])[: 2 * _LONGEST]
        is_hidden = [False] * len(message)
        for start, end in self._private_spans(message, error.origin):
            is_hidden[start:end] = [True] * len(message[start:end])
        runs = groupby(zip(is_hidden, message[:_LONGEST], strict=False), key=lambda pair: pair[0])
        return "".join(_HIDDEN if hides else "".join(char for _, char in run) for hides, run in runs)

    def _private_spans(self, message: str, origin: Origin) -> Iterator[tuple[int, int]]:
        find_opening = _opens_a_quote if origin is Origin.MODEL else _opens_data
        if opening := find_opening(message):
            yield opening.start(), len(message)
        yield from (key.span() for key in _find_keys(message))
        for quote in _find_quotes(message):
            if len(quote[1]) >= _SHORTEST_QUOTE and quote[1] in self._text:
                yield quote.span(1)
        for said in self._said:
            if len(said) > _SHORTEST_QUOTE and said in message:
                yield from (found.span() for found in re.finditer(re.escape(said), message))
        for at in range(0, _LONGEST, _STRIDE):
            if self._is_shared(message, at):
                nearby = range(max(0, at - _STRIDE + 1), at + _STRIDE)
                yield from ((start, start + _RUN) for start in nearby if self._is_shared(message, start))

    def _is_shared(self, message: str, at: int) -> bool:
        return at + _RUN <= len(message) and message[at : at + _RUN] in self._text


def _strings_in(conversation: Any) -> Iterator[str]:
    left = [conversation]
    while left:
        value = left.pop()
        if isinstance(value, dict):
            left += [inner for key, inner in value.items() if key not in _NOT_SAID]
        elif isinstance(value, list):
            left += value
        elif isinstance(value, str) and not value.startswith("data:"):
            yield value


# The keys that a request carries in its body: those of hosted tools, which a reply may echo.

_LISTS_OF_TOOLS = ("tools", "mcp_servers")
_KEY_FIELDS = ("authorization", "authorization_token")


def secrets_in(api: Api, request: Json) -> list[str]:
    carriers = [request, *dicts(request.get(api.history_key))]
    tools = [tool for carrier in carriers for key in _LISTS_OF_TOOLS for tool in dicts(carrier.get(key))]
    headers = [value for tool in tools for value in as_dict(tool.get("headers")).values()]
    return [as_str(value) for value in (*headers, *(tool.get(key) for tool in tools for key in _KEY_FIELDS))]
