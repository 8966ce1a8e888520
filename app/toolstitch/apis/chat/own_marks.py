"""The mark in a Chat reply's reasoning, and a request without what its upstream must not get."""

from collections.abc import Collection

from toolstitch.apis.chat.blocks import REASONING_FIELDS, STATE_FIELDS
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, without
from toolstitch.model.provenance import CHAT_MARK, OWN_UPSTREAM

# The fields that list pieces of reasoning: each with its pieces' type, and their key for the text.
PIECE_FORMS = {"reasoning_details": ("reasoning.text", "text"), "thinking_blocks": ("thinking", "thinking")}
_TEXT_FIELDS = (*REASONING_FIELDS, "reasoning_text")
# Clients trim what they keep.
_MARK = CHAT_MARK.strip()


def mark_behind(message: Json) -> Json:
    """A delta with a mark in each of the message's fields that holds reasoning which no mark has voided."""
    live = _cleaned(message, is_own=True)
    delta: Json = {key: CHAT_MARK for key in _TEXT_FIELDS if live.get(key)}
    for key, (kind, text_key) in PIECE_FORMS.items():
        if pieces := dicts(live.get(key)):
            place = {"index": 0} if "index" in pieces[-1] else {}
            delta[key] = [{"type": kind, text_key: CHAT_MARK, **place}]
    return delta


def without_void_state(request: Json, scopes: Collection[str]) -> Json:
    """The same object if it has none. A Chat client is handed no state but that of the upstream which it asks."""
    messages = request.get("messages")
    if not isinstance(messages, list):
        return request
    is_own = OWN_UPSTREAM in scopes
    kept: list[object] = [
        _cleaned(each, is_own) if as_dict(each).get("role") == "assistant" else each for each in messages
    ]
    return request if kept == messages else {**request, "messages": kept}


def _cleaned(message: Json, is_own: bool) -> Json:
    message = dict(message) if is_own else _without_state(message)
    for key in _TEXT_FIELDS:
        if _MARK in as_str(message.get(key)):
            message[key] = _after_the_mark(message[key])
    for key, (_, text_key) in PIECE_FORMS.items():
        pieces = dicts(message.get(key))
        marked = [at for at, piece in enumerate(pieces) if _MARK in as_str(piece.get(text_key))]
        if not marked:
            continue
        first, *rest = pieces[marked[-1] :]
        # A client may have joined the mark to its neighbours.
        first = {**first, text_key: _after_the_mark(first[text_key])}
        message[key] = [first, *rest] if first[text_key] or first.get("signature") else rest
        if not message[key]:
            del message[key]
    return message


def _after_the_mark(text: str) -> str:
    return text.rpartition(_MARK)[2].removeprefix("\n\n")


def _without_state(message: Json) -> Json:
    return without_state_on_calls(without(message, *STATE_FIELDS))


def without_state_on_calls(message: Json) -> Json:
    if calls := dicts(message.get("tool_calls")):
        return {**message, "tool_calls": [without(call, *STATE_FIELDS) for call in calls]}
    return message
