"""Keeps a rejected attempt's state from a Chat client, and from the upstream that it asks next.

Reasoning streams, so a mark voids it afterwards. Signatures and the logprobs of held calls are withheld instead, since
Chat clients join what repeats, and the format has no place for a mark that would tell two attempts' state apart.
"""

from toolstitch.apis.chat.blocks import REASONING_FIELDS, STATE_FIELDS
from toolstitch.apis.chat.request import NAME
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, is_blank, without
from toolstitch.model.api import Destination
from toolstitch.model.events import Frame, Opaque, TextDelta
from toolstitch.model.provenance import CHAT_MARK, OWN_UPSTREAM

# The fields that list pieces of reasoning: each with its pieces' type, and their key for the text.
PIECE_FORMS = {"reasoning_details": ("reasoning.text", "text"), "thinking_blocks": ("thinking", "thinking")}
# Signatures that are bare strings. A client has a rejected attempt's only if that attempt's call was live.
_SIGNATURE_FIELDS = ("reasoning_opaque", "reasoning_signature")
_TEXT_FIELDS = (*REASONING_FIELDS, "reasoning_text", *_SIGNATURE_FIELDS)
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


def without_marks(request: Json, destination: Destination) -> Json:
    """Remove marks and void state. What is left is the asked upstream's, since a Chat client is handed no other."""
    messages = request.get("messages")
    if not isinstance(messages, list):
        return request
    is_own = OWN_UPSTREAM in destination.scopes
    kept: list[object] = [
        _cleaned(each, is_own) if as_dict(each).get("role") == "assistant" else each for each in messages
    ]
    return request if kept == messages else {**request, "messages": kept}


def _cleaned(message: Json, is_own: bool) -> Json:
    message = dict(message) if is_own else _without_state(message)
    for key in _TEXT_FIELDS:
        if _MARK in as_str(message.get(key)):
            message[key] = _after_the_mark(message[key])
            if key in _SIGNATURE_FIELDS and not message[key]:
                del message[key]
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


def take_out_what_must_wait(frame: Frame, option: Json) -> Frame | None:
    """The signatures and logprobs in a chunk's choice, as a frame. It is the same frame if that has nothing else."""
    delta = option["delta"]
    state = _signed_part(delta)
    has_text = any(type(event) is TextDelta for event in frame.events)
    has_logprobs = not has_text and any(as_dict(option.get("logprobs")).values())
    if not (state or has_logprobs):
        return None
    rest = _unsigned_part(delta, state)
    if is_blank(rest) and all(type(event) is Opaque for event in frame.events):
        return frame
    held: Json = {"index": frame.choice, "delta": state, "finish_reason": None}
    if has_logprobs:
        held["logprobs"] = option["logprobs"]
        option["logprobs"] = None
    option["delta"] = rest
    frame.raw = None
    return Frame([], NAME, {"choices": [held]}, choice=frame.choice, provenance=frame.provenance)


def _signed_part(delta: Json) -> Json:
    """Pieces that are only text are reasoning, which streams."""
    state: Json = {}
    for key in STATE_FIELDS:
        value = delta.get(key)
        if key in PIECE_FORMS and isinstance(value, list):
            value = [piece for piece in dicts(value) if piece.get("signature") or piece.get("data")]
        if value:
            state[key] = value
    return state


def _unsigned_part(delta: Json, state: Json) -> Json:
    rest = {key: value for key, value in delta.items() if key not in state}
    for key in PIECE_FORMS.keys() & state.keys():
        if pieces := [piece for piece in dicts(delta[key]) if piece not in state[key]]:
            rest[key] = pieces
    return rest
