"""Remember what a provider wants back with its calls, and restore it when the client has dropped it."""

from collections import Counter

from toolstitch.base.jsonio import Json, as_dict
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.model.state import call_key
from toolstitch.providers.call_ids import with_new_ids
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.shapes.registry import SHAPES
from toolstitch.model.view import Recall

_STORED_TYPES: dict[str, type] = {
    "reasoning_content": str,
    "reasoning_details": list,
    "reasoning_signature": str,
    "signature": str,
    "id": str,
}


def needs_memory(api: str, quirks: Quirks) -> bool:
    quirks = quirks.on(api)
    return "restore" in (quirks.reasoning_content, quirks.reasoning_details, quirks.thought_signatures, quirks.call_ids)


def entries_for(api: str, turn: AssistantTurn, encoded: list[Json], own_ids: dict[str, str], quirks: Quirks) -> Json:
    """What to store, by key. `encoded` is the turn in the API's history, and `own_ids` has the upstream's call ids."""
    quirks = quirks.on(api)
    entries = {_key(call): entry for call, entry in SHAPES[api].to_remember(turn, encoded, quirks) if entry}
    if quirks.call_ids != "restore":
        return entries
    uses = Counter(own_ids.values())
    for call in turn.calls:
        own_id = own_ids.get(call.id)
        # An id that the turn has twice would not tell the results apart.
        if own_id and own_id != call.id and uses[own_id] == 1:
            entries[_key(call)] = {**entries.get(_key(call), {}), "id": own_id}
    return entries


def lacking(request: Json, api: str, quirks: Quirks) -> list[str]:
    """The keys under which something that the request lacks may be stored."""
    keys: dict[str, Json] = {}
    _restored(request, api, lambda call: keys.setdefault(_key(call), {}), quirks)
    return list(keys)


def restore(request: Json, api: str, recalled: Json, quirks: Quirks) -> Json:
    """The request with what was recalled, and placeholders for the rest; the same object if nothing is missing."""
    entries = {key: entry for key, entry in recalled.items() if _is_entry(entry)}
    restored = _restored(request, api, lambda call: entries.get(_key(call), {}) if entries else {}, quirks)
    return request if restored == request else restored


def _restored(request: Json, api: str, recall: Recall, quirks: Quirks) -> Json:
    shape, quirks = SHAPES[api], quirks.on(api)
    request = shape.with_recalled(request, recall, quirks)
    if quirks.call_ids == "restore" and shape.is_whole(request):
        return with_new_ids(shape, request, lambda call: recall(call).get("id") or call.id)
    return request


def _is_entry(stored: object) -> bool:
    fields = as_dict(stored)
    return bool(fields) and all(isinstance(value, _STORED_TYPES.get(key, object)) for key, value in fields.items())


def _key(call: PastCall) -> str:
    return "turn:" + call_key(call.id, call.name, call.arguments)
