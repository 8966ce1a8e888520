"""Says what turn memory stores of a reply, and puts it back into a request whose client has dropped it."""

from collections import Counter
from typing import Any

from toolstitch.base.jsonio import Json, as_dict
from toolstitch.model.api import Api
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.model.state import call_key
from toolstitch.model.view import Recall, WantedState
from toolstitch.providers.history import with_new_ids
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import rewrites_for

# A past call's id, name and arguments.
Spelling = tuple[str, str, str]

_STORED_TYPES: dict[str, type] = {
    "reasoning_content": str,
    "reasoning_details": list,
    "reasoning_signature": str,
    "signature": str,
    "id": str,
}


def entries_for(api: Api, turn: AssistantTurn, own_ids: dict[str, str], quirks: Quirks) -> Json:
    """What to store, by key. `own_ids` has the upstream's call ids."""
    quirks = rewrites_for(api, quirks).quirks
    kept = api.view.to_remember(turn, api.encode_entries([turn]), _wanted(quirks))
    entries = {_key(call): entry for call, entry in kept if entry}
    if quirks.call_ids != "restore":
        return entries
    uses = Counter(own_ids.values())
    for call in turn.calls:
        own_id = own_ids.get(call.id)
        # An id that the turn has twice would not tell the results apart.
        if own_id and own_id != call.id and uses[own_id] == 1:
            entries[_key(call)] = {**entries.get(_key(call), {}), "id": own_id}
    return entries


def lacking(request: Json, api: Api, quirks: Quirks) -> dict[Spelling, str]:
    """The calls that lack something, each with the key under which that may be stored."""
    calls: dict[Spelling, PastCall] = {}

    def note(call: PastCall) -> Json:
        calls[call.id, call.name, call.arguments] = call
        return {}

    _restored(request, api, note, quirks)
    return {spelling: _key(call) for spelling, call in calls.items()}


def restore(request: Json, api: Api, recalled: dict[Spelling, Any], quirks: Quirks) -> Json:
    """The request with what was recalled, and placeholders for the rest; the same object if nothing is missing."""
    entries = {spelling: entry for spelling, entry in recalled.items() if _is_entry(entry)}
    restored = _restored(request, api, lambda call: entries.get((call.id, call.name, call.arguments), {}), quirks)
    return request if restored == request else restored


def _restored(request: Json, api: Api, recall: Recall, quirks: Quirks) -> Json:
    view, quirks = api.view, rewrites_for(api, quirks).quirks
    request = view.with_recalled(request, recall, _wanted(quirks))
    if quirks.call_ids == "restore" and view.is_whole(request):
        return with_new_ids(view, request, lambda call: recall(call).get("id") or call.id)
    return request


def _wanted(quirks: Quirks) -> WantedState:
    wants_text = quirks.reasoning_content == "restore"
    return WantedState(
        reasoning_text=wants_text,
        reasoning_details=quirks.reasoning_details == "restore",
        as_part=quirks.reasoning_field == "thinking_part",
        reasoning_placeholder=quirks.reasoning_placeholder if wants_text else None,
        signatures=quirks.thought_signatures == "restore",
        signature_placeholder=quirks.signature_placeholder,
    )


def _is_entry(stored: object) -> bool:
    fields = as_dict(stored)
    return bool(fields) and all(isinstance(value, _STORED_TYPES.get(key, object)) for key, value in fields.items())


def _key(call: PastCall) -> str:
    return "turn:" + call_key(call.id, call.name, call.arguments)
