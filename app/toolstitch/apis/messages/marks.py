"""Take out of a Messages request what only the proxy can read, and the thinking that its upstream must not get."""

import base64
import re
from collections.abc import Collection
from itertools import groupby

from toolstitch.apis.messages.request import THINKING_TYPES
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, without
from toolstitch.model.api import Destination
from toolstitch.model.provenance import OWN_UPSTREAM, scope_in
from toolstitch.model.state import is_packed, only_its_text

# The API takes only ids of letters, digits, `_` and `-`. Others travel encoded, and come back.

# The id of a Messages upstream that breaks its own rule, and so wants it back as it was; and that of any other.
NATIVE_PREFIX = "toolstitch-own-"
_FOREIGN_PREFIX = "toolstitch-id-"
_has_the_form = re.compile(r"[A-Za-z0-9_-]+").fullmatch


def in_form(call_id: str, is_native: bool = False) -> str:
    if _has_the_form(call_id):
        return call_id
    encoded = base64.urlsafe_b64encode(call_id.encode(errors="surrogatepass")).decode().rstrip("=")
    return (NATIVE_PREFIX if is_native else _FOREIGN_PREFIX) + encoded


def original(call_id: str) -> str:
    prefix = next((prefix for prefix in (NATIVE_PREFIX, _FOREIGN_PREFIX) if call_id.startswith(prefix)), None)
    if prefix is None:
        return call_id
    try:
        return base64.urlsafe_b64decode(call_id.removeprefix(prefix) + "==").decode(errors="surrogatepass")
    except ValueError:
        return call_id


_ID_KEYS = ("id", "tool_use_id")


def without_marks(request: Json, destination: Destination) -> Json:
    """The request with only the state that its destination can read; the same object if it has no other."""
    cleaned = _without_void_state(request, destination.scopes)
    if destination.is_translated:
        return cleaned
    cleaned = _without_own_marks(cleaned)
    if cleaned is request or destination.restores_reasoning:
        return cleaned
    return _with_thinking_that_fits(cleaned, request)


def _without_void_state(request: Json, scopes: Collection[str]) -> Json:
    """Remove the marks, and the thinking that is void or not of these scopes."""
    messages = request.get("messages")
    if not isinstance(messages, list):
        return request
    kept: list[Json] = []
    for is_a_turn, run in groupby(messages, _is_the_models):
        turn = list(run)
        kept += _turn_in_scope(turn, scopes) if is_a_turn else turn
    return request if kept == messages else {**request, "messages": kept}


def _with_thinking_that_fits(request: Json, original: Json) -> Json:
    """With a thinking budget, the API refuses a tool loop that does not begin with thinking, as `original`'s did."""
    if as_dict(request.get("thinking")).get("type") != "enabled":
        return request
    if _loop_begins_with_thinking(request) or not _loop_begins_with_thinking(original):
        return request
    request = {**request, "thinking": {"type": "disabled"}}
    management = as_dict(request.get("context_management"))
    # These are refused without thinking.
    edits = [edit for edit in dicts(management.get("edits")) if "clear_thinking" not in as_str(edit.get("type"))]
    if edits:
        return {**request, "context_management": {**management, "edits": edits}}
    return without(request, "context_management")


def _loop_begins_with_thinking(request: Json) -> bool:
    """True too if no tool loop is under way."""
    first: Json | None = None
    for message in reversed(dicts(request.get("messages"))):
        if message.get("role") == "assistant":
            first = message
        elif message.get("role") == "user" and "tool_result" not in _types_in(message):
            break
    return first is None or any(kind in THINKING_TYPES for kind in _types_in(first)[:1])


def _types_in(message: Json) -> list[object]:
    return [block.get("type") for block in dicts(message.get("content"))]


def _is_the_models(message: object) -> bool:
    fields = as_dict(message)
    return fields.get("role") == "assistant" and isinstance(fields.get("content"), list)


def _turn_in_scope(turn: list[Json], scopes: Collection[str]) -> list[Json]:
    marks = [scope_in(as_dict(block).get("signature")) for message in turn for block in message["content"]]
    marks = [scope for scope in marks if scope]
    is_in_scope = (marks[-1] if marks else OWN_UPSTREAM) in scopes
    if is_in_scope and not marks:
        return turn
    to_come = len(marks)
    kept: list[Json] = []
    for message in turn:
        blocks = []
        for block in message["content"]:
            signature = as_dict(block).get("signature")
            if scope_in(signature):
                to_come -= 1
            elif as_dict(block).get("type") not in THINKING_TYPES or (is_in_scope and not to_come):
                blocks.append(block)
            elif not to_come and (text := only_its_text(signature)):
                blocks.append({**block, "signature": text})
        kept += [{**message, "content": blocks}] if blocks else []
    return _with_thinking_first(kept) if marks else kept


def _with_thinking_first(turn: list[Json]) -> list[Json]:
    """A rejected attempt's words may stand ahead of the accepted one's thinking, which the API wants first."""
    blocks = [block for message in turn for block in message["content"]]
    place = next((at for at, block in enumerate(blocks) if as_dict(block).get("type") in THINKING_TYPES), 0)
    if not place:
        return turn
    return [{**turn[0], "content": [blocks[place], *blocks[:place], *blocks[place + 1 :]]}]


def _without_own_marks(request: Json) -> Json:
    """Remove our signatures and decode our ids, for a Messages upstream."""
    messages = request.get("messages")
    if not (isinstance(messages, list) and any(map(_has_a_mark, messages))):
        return request
    cleaned = [_cleaned(message) if _has_a_mark(message) else message for message in messages]
    return {**request, "messages": [message for message in cleaned if as_dict(message).get("content") != []]}


def _has_a_mark(message: object) -> bool:
    content = as_dict(message).get("content")
    return isinstance(content, list) and any(_is_signed_by_us(block) or _encoded_key(block) for block in content)


def _cleaned(message: Json) -> Json:
    # The upstream would refuse our signature, and the thinking without one.
    blocks = [block for block in message["content"] if not _is_signed_by_us(block)]
    return {**message, "content": [_with_upstream_id(block) for block in blocks]}


def _with_upstream_id(block: Json) -> Json:
    if key := _encoded_key(block):
        return {**block, key: original(block[key])}
    return block


def _is_signed_by_us(block: object) -> bool:
    return is_packed(as_dict(block).get("signature"))


def _encoded_key(block: object) -> str:
    return next((key for key in _ID_KEYS if as_str(as_dict(block).get(key)).startswith(NATIVE_PREFIX)), "")
