"""What a turn leaves in the store for the client's next request: provider state and signed reasoning."""

import hashlib
from collections import Counter
from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_str, dicts
from toolstitch.memory.stores import OptionalStore
from toolstitch.model.api import Api
from toolstitch.model.conversation import AssistantTurn, Conversation, Entry, PastCall, Reasoning, Text
from toolstitch.model.provenance import NOWHERE
from toolstitch.model.state import PLAIN, ProviderState, call_key
from toolstitch.model.view import Recall, WantedState
from toolstitch.providers.history import with_new_ids
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import rewrites_for
from toolstitch.store.scoped import Store
from toolstitch.turns.attempt import Attempt


class TurnMemory:
    """What one client's turns with one upstream have left in the store."""

    def __init__(self, store: Store, upstream: str, identity: bytes) -> None:
        self._store = OptionalStore(store, upstream, identity)

    async def remember(self, attempt: Attempt, quirks: Quirks, prefix: str = "") -> None:
        """Store what the upstream will want back with this attempt's calls. `prefix` is the last of `prefixes`."""
        is_void = attempt.context.provenance.scope == NOWHERE
        if rewrites_for(attempt.api, quirks).needs_memory:
            await self._store_provider_state(attempt, quirks, is_void)
        if attempt.api.signs_reasoning and attempt.is_translated and not is_void:
            await self._store.set(
                _reasoning_entries(attempt.delivered(), prefix), "signed reasoning was not remembered"
            )

    async def _store_provider_state(self, attempt: Attempt, quirks: Quirks, is_void: bool) -> None:
        calls = [call for call in attempt.calls if not call.is_legacy]
        own_ids = {call.id: call.upstream_id for call in calls}
        for turn in map(attempt.delivered, {call.choice for call in calls}):
            if is_void:
                turn.parts = [Reasoning(part.text) if isinstance(part, Reasoning) else part for part in turn.parts]
            entries = _state_entries(attempt.api, turn, own_ids, quirks)
            await self._store.set(entries, "signatures and reasoning were not remembered")

    async def with_provider_state(self, request: Json, api: Api, quirks: Quirks) -> Json:
        """The request with the signatures, reasoning and ids that its client dropped."""
        keys = _keys_of_lacking_state(request, api, quirks)
        stored = await self._store.get(list(keys.values()), "placeholders stand in for signatures and reasoning")
        return with_state_restored(request, api, dict(zip(keys, stored, strict=True)), quirks)

    async def restore_reasoning(self, conversation: Conversation, api: Api, prefixes: list[str]) -> None:
        """Put back what the client dropped: the reasoning that an upstream of this API signed, and its phases."""
        source = api.name
        turns = _lacking(conversation, source)
        keys = [_key_of(call) for turn in turns.values() for call in turn.calls]
        texts = [pair for turn in conversation.entries for pair in _phase_keys(turn)] if api.has_phases else []
        keys += [key for key, _ in texts]
        stored = iter(await self._store.get(keys, "signed reasoning was not restored"))
        for at, turn in turns.items():
            _restore(turn, [next(stored) for _ in turn.calls], source, prefixes[at] if prefixes else "")
        for (_, text), phase in zip(texts, stored, strict=True):
            text.phase = as_str(phase)


# A Messages or Responses upstream wants its signed reasoning back with its calls, and other APIs' clients drop it.
#
# Each call's entry holds the reasoning that came between it and the call before it. Where a signature covers
# the conversation, the entry has a digest of that, and is put back only behind the same.


def prefixes(conversation: Conversation) -> list[str]:
    """A digest of all that comes before each entry, and then one of the whole. Reasoning does not count."""
    digest = hashlib.sha256(_as_bytes([conversation.system, conversation.tools]))
    found = [digest.hexdigest()]
    for entry in conversation.entries:
        for part in entry.parts if isinstance(entry, AssistantTurn) else entry.content:
            if isinstance(part, PastCall):
                digest.update(_as_bytes([_key_of(part), part.result]))
            elif not isinstance(part, Reasoning):
                digest.update(_as_bytes(part))
        found.append(digest.hexdigest())
    return found


def _reasoning_entries(turn: AssistantTurn, prefix: str) -> Json:
    entries: Json = {key: text.phase for key, text in _phase_keys(turn) if text.phase}
    before: list[ProviderState] = []
    for part in turn.parts:
        if isinstance(part, Reasoning) and part.state and part.state.source != PLAIN:
            before.append(part.state)
        elif isinstance(part, PastCall) and before:
            entries[_key_of(part)] = {"source": before[0].source, "reasoning": [state.fields for state in before]}
            if prefix:
                entries[_key_of(part)]["prefix"] = prefix
            before = []
    return entries


def _phase_keys(turn: Entry) -> list[tuple[str, Text]]:
    """The model's texts, each with the key of its phase. The same words may come before a call, or end a turn."""
    if not isinstance(turn, AssistantTurn):
        return []
    texts = [part for part in turn.parts if isinstance(part, Text) and part.text]
    return [("phase:" + hashlib.sha256(_as_bytes([text, bool(turn.calls)])).hexdigest(), text) for text in texts]


def _lacking(conversation: Conversation, source: str) -> dict[int, AssistantTurn]:
    """The turns with calls and no reasoning that `source` signed, by their place."""
    turns = ((at, entry) for at, entry in enumerate(conversation.entries) if isinstance(entry, AssistantTurn))
    return {at: turn for at, turn in turns if turn.calls and not any(_is_signed(part, source) for part in turn.parts)}


def _restore(turn: AssistantTurn, stored: list[object], source: str, prefix: str) -> None:
    """`stored` has what the store held for each of the turn's calls."""
    for at, (call, value) in enumerate(zip(turn.calls, stored, strict=True)):
        entry = as_dict(value)
        if entry.get("source") != source or entry.get("prefix", prefix) != prefix:
            continue
        reasoning = [Reasoning("", ProviderState(source, fields)) for fields in dicts(entry.get("reasoning"))]
        # A voided call stands ahead of the accepted attempt's, whose reasoning must still open the turn.
        follows_a_void = at == 1 and stored[0] is None and turn.calls[0].arguments == "{}"
        is_first = not at or follows_a_void
        place = 0 if is_first else next(place for place, part in enumerate(turn.parts) if part is call)
        turn.parts[place:place] = reasoning


def _key_of(call: PastCall) -> str:
    return "reasoning:" + call_key(call.id, call.name, call.arguments)


def _is_signed(part: Text | Reasoning | PastCall, source: str) -> bool:
    return isinstance(part, Reasoning) and bool(part.state and part.state.source == source and part.state.fields)


def _as_bytes(value: object) -> bytes:
    return repr(value).encode(errors="backslashreplace")


# Provider state: what the quirks have stored of a reply, and put back into a request whose client has dropped it.

# A past call's id, name and arguments.
Spelling = tuple[str, str, str]

_STORED_TYPES: dict[str, type] = {
    "reasoning_content": str,
    "reasoning_details": list,
    "reasoning_signature": str,
    "signature": str,
    "id": str,
}


def _state_entries(api: Api, turn: AssistantTurn, own_ids: dict[str, str], quirks: Quirks) -> Json:
    """What to store, by key. `own_ids` has the upstream's call ids."""
    quirks = rewrites_for(api, quirks).quirks
    kept = api.view.to_remember(turn, api.encode_entries([turn]), _wanted(quirks))
    entries = {_state_key(call): entry for call, entry in kept if entry}
    if quirks.call_ids != "restore":
        return entries
    uses = Counter(own_ids.values())
    for call in turn.calls:
        own_id = own_ids.get(call.id)
        # An id that the turn has twice would not tell the results apart.
        if own_id and own_id != call.id and uses[own_id] == 1:
            entries[_state_key(call)] = {**entries.get(_state_key(call), {}), "id": own_id}
    return entries


def _keys_of_lacking_state(request: Json, api: Api, quirks: Quirks) -> dict[Spelling, str]:
    """The calls that lack something, each with the key under which that may be stored."""
    calls: dict[Spelling, PastCall] = {}

    def note(call: PastCall) -> Json:
        calls[call.id, call.name, call.arguments] = call
        return {}

    _with_recalled(request, api, note, quirks)
    return {spelling: _state_key(call) for spelling, call in calls.items()}


def with_state_restored(request: Json, api: Api, recalled: dict[Spelling, Any], quirks: Quirks) -> Json:
    """The request with what was recalled, and placeholders for the rest; the same object if nothing is missing."""
    entries = {spelling: entry for spelling, entry in recalled.items() if _is_entry(entry)}
    restored = _with_recalled(request, api, lambda call: entries.get((call.id, call.name, call.arguments), {}), quirks)
    return request if restored == request else restored


def _with_recalled(request: Json, api: Api, recall: Recall, quirks: Quirks) -> Json:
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


def _state_key(call: PastCall) -> str:
    return "turn:" + call_key(call.id, call.name, call.arguments)
