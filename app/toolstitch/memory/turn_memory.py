"""What one client's earlier turns left in the store, and what this one leaves there."""

import hashlib
from collections.abc import Iterator
from toolstitch.base.jsonio import Json, as_dict, dumps
from toolstitch.model.api import Api
import hashlib
import time

from toolstitch.apis.responses.response import OWN_PREFIX
from toolstitch.apis.responses.translate.decode import input_items
from toolstitch.base.ids import is_nine_characters
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts
from toolstitch.memory.archive import Archive
from toolstitch.memory.stores import store_is_optional
from toolstitch.model.api import Api, Reader
from toolstitch.model.conversation import AssistantTurn, Conversation, PastCall, Reasoning, Text
from toolstitch.model.provenance import NOWHERE
from toolstitch.model.state import PLAIN, ProviderState, call_key
from toolstitch.providers import turn_memory
from toolstitch.providers.quirks import Quirks
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.turns.attempt import Attempt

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
                digest.update(_as_bytes([key_of(part), part.result]))
            elif not isinstance(part, Reasoning):
                digest.update(_as_bytes(part))
        found.append(digest.hexdigest())
    return found


def entries_for(turn: AssistantTurn, prefix: str) -> Json:
    entries: Json = {}
    before: list[ProviderState] = []
    for part in turn.parts:
        if isinstance(part, Reasoning) and part.state and part.state.source != PLAIN:
            before.append(part.state)
        elif isinstance(part, PastCall) and before:
            entries[key_of(part)] = {"source": before[0].source, "reasoning": [state.fields for state in before]}
            if prefix:
                entries[key_of(part)]["prefix"] = prefix
            before = []
    return entries


def lacking(conversation: Conversation, source: str) -> dict[int, AssistantTurn]:
    """The turns with calls and no reasoning that `source` signed, by their place."""
    turns = ((at, entry) for at, entry in enumerate(conversation.entries) if isinstance(entry, AssistantTurn))
    return {at: turn for at, turn in turns if turn.calls and not any(_is_signed(part, source) for part in turn.parts)}


def restore(turn: AssistantTurn, stored: list[object], source: str, prefix: str) -> None:
    """`stored` has what the store held for each of the turn's calls."""
    for at, (call, value) in enumerate(zip(turn.calls, stored, strict=True)):
        entry = as_dict(value)
        if entry.get("source") != source or entry.get("prefix", prefix) != prefix:
            continue
        reasoning = [Reasoning("", ProviderState(source, fields)) for fields in dicts(entry.get("reasoning"))]
        place = next(place for place, part in enumerate(turn.parts) if part is call) if at else 0
        turn.parts[place:place] = reasoning


def key_of(call: PastCall) -> str:
    return "reasoning:" + call_key(call.id, call.name, call.arguments)


def _is_signed(part: Text | Reasoning | PastCall, source: str) -> bool:
    return isinstance(part, Reasoning) and bool(part.state and part.state.source == source and part.state.fields)


def _as_bytes(value: object) -> bytes:
    return repr(value).encode(errors="backslashreplace")


# Map replaced ids back for an upstream that stores the conversation under its own.


async def remember_ids(store: ScopedStore, reader: Reader, response_id: str) -> None:
    calls = [call for call in reader.calls if call.is_deliverable]
    replaced = {call.id: call.upstream_id for call in calls if call.upstream_id not in ("", call.id)}
    if reader.upstream_id and response_id.startswith(OWN_PREFIX):
        replaced[response_id] = reader.upstream_id
    await store.set({f"id:{ours}": theirs for ours, theirs in replaced.items()})


async def restore_ids(store: ScopedStore, request: Json) -> Json:
    """The request with the upstream's own ids; the same object if none was replaced."""
    items, previous = dicts(request.get("input")), as_str(request.get("previous_response_id"))
    if not (previous or request.get("conversation") or any(item.get("type") == "item_reference" for item in items)):
        return request
    # A call that is spelled out in the input is known to the upstream by the id that it has there.
    spelled_out = {as_str(item.get("call_id")) for item in items if as_str(item.get("type")).endswith("_call")}
    ours = [i for item in items if is_nine_characters(i := as_str(item.get("call_id"))) and i not in spelled_out]
    ours += [previous] if previous.startswith(OWN_PREFIX) else []
    found = await store.get([f"id:{name}" for name in ours])
    theirs = {name: original for name, original in zip(ours, found, strict=True) if as_str(original)}
    if not theirs:
        return request
    restored = dict(request)
    if previous in theirs:
        restored["previous_response_id"] = theirs[previous]
    if items:
        restored["input"] = [
            {**item, "call_id": theirs[item["call_id"]]} if as_str(item.get("call_id")) in theirs else item
            for item in items
        ]
    return restored


_FEEDBACK_SECONDS = 300


class Memory:
    def __init__(self, store: Store, upstream: str, identity: bytes) -> None:
        self._store = store
        self._upstream = upstream
        self._identity = identity

    @property
    def _with_upstream(self) -> ScopedStore:
        return ScopedStore(self._store, self._upstream, self._identity)

    @property
    def _anywhere(self) -> ScopedStore:
        """What the client has stored, whichever upstream it turns to next."""
        return ScopedStore(self._store, "", self._identity)

    async def stored_history(self, request: Json) -> list[Json]:
        """A Responses request's whole input, for an upstream that stores none."""
        return await Archive(self._anywhere).conversation(request.get("previous_response_id"), input_items(request))

    async def store_response(self, history: list[Json], response: Json) -> None:
        with store_is_optional("a response was not stored"):
            await Archive(self._anywhere).save(history, response)

    async def with_upstream_ids(self, request: Json) -> Json:
        with store_is_optional("replaced ids were not mapped back"):
            return await restore_ids(self._with_upstream, request)
        return request

    async def store_ids(self, attempt: Attempt, response_id: str, with_owner: bool) -> None:
        with store_is_optional("replaced ids were not stored"):
            await remember_ids(self._with_upstream, attempt.reader, response_id)
            if with_owner:
                await self._anywhere.set({f"owner:{response_id}": self._upstream})

    async def may_have_feedback(self, outline: str) -> bool:
        with store_is_optional("a repeated request was not recognised"):
            (until,) = await self._with_upstream.get([f"failed:{outline}"])
            return isinstance(until, float) and until > time.time()
        return False

    async def store_feedback(self, request: Json, outline: str, api: str, items: list[Json]) -> None:
        """What to add, in the form of `api`, when the client sends this request again."""
        entry = {"api": api, "items": items, "until": time.time() + _FEEDBACK_SECONDS}
        with store_is_optional("the model will not be told of its mistake when the client repeats its request"):
            await self._with_upstream.set({_feedback_key(request): entry, f"failed:{outline}": entry["until"]})

    async def feedback(self, request: Json) -> dict[str, list[Json]]:
        """By API. Empty unless this request has failed."""
        with store_is_optional("a repeated request was not recognised"):
            (stored,) = await self._with_upstream.get([_feedback_key(request)])
            entry = as_dict(stored)
            if isinstance(entry.get("until"), float) and entry["until"] > time.time():
                return {str(entry.get("api")): dicts(entry.get("items"))}
        return {}

    async def forget_feedback(self, request: Json) -> None:
        with store_is_optional("feedback that has served was not removed"):
            await self._with_upstream.delete([_feedback_key(request)])

    async def with_provider_state(self, request: Json, api: Api, quirks: Quirks) -> Json:
        """The request with the signatures, reasoning and ids that its client dropped."""
        if not turn_memory.needs_memory(api.name, quirks):
            return request
        keys = turn_memory.lacking(request, api.name, quirks)
        recalled: Json = {}
        with store_is_optional("placeholders stand in for signatures and reasoning"):
            recalled = dict(zip(keys, await self._with_upstream.get(keys), strict=True))
        return turn_memory.restore(request, api.name, recalled, quirks)

    async def store_provider_state(self, attempt: Attempt, quirks: Quirks) -> None:
        api = attempt.api
        if not turn_memory.needs_memory(api.name, quirks):
            return
        calls = [call for call in attempt.calls if not call.is_legacy]
        own_ids = {call.id: call.upstream_id for call in calls}
        for turn in map(attempt.delivered, {call.choice for call in calls}):
            if attempt.context.provenance.scope == NOWHERE:
                turn.parts = [Reasoning(part.text) if isinstance(part, Reasoning) else part for part in turn.parts]
            await self.store_turn(turn_memory.entries_for(api.name, turn, api.encode_entries([turn]), own_ids, quirks))

    async def store_reasoning(self, turn: AssistantTurn, prefix: str) -> None:
        if entries := entries_for(turn, prefix):
            with store_is_optional("signed reasoning was not remembered"):
                await self._with_upstream.set(entries)

    async def restore_reasoning(self, conversation: Conversation, source: str, prefixes: list[str]) -> None:
        """Put back the reasoning that an upstream of the API `source` signed, and the client dropped."""
        turns = lacking(conversation, source)
        if not turns:
            return
        with store_is_optional("signed reasoning was not restored"):
            keys = [key_of(call) for turn in turns.values() for call in turn.calls]
            stored = iter(await self._with_upstream.get(keys))
            for at, turn in turns.items():
                prefix = prefixes[at] if prefixes else ""
                restore(turn, [next(stored) for _ in turn.calls], source, prefix)

    async def store_turn(self, entries: Json) -> None:
        with store_is_optional("signatures and reasoning were not remembered"):
            await self._with_upstream.set(entries)


def _feedback_key(request: Json) -> str:
    return f"feedback:{fingerprint(request)}"


# Which failed request a client's request may be the repeat of.
#
# Codex never repeats its bytes: it shuffles the keys of a map, and adds the text and reasoning of the turn that failed.



_MOST_ADDED = 8


def fingerprint(request: Json) -> str:
    return hashlib.sha256(dumps(request, sort_keys=True)).hexdigest()


def outline(api: Api, request: Json) -> str:
    """What a request shares with its repeats. It is cheap, so that a request that repeats none needs no fingerprint."""
    history = request.get(api.history_key)
    entries = history if isinstance(history, list) else [history]
    last = next((entry for entry in reversed(entries) if not _is_the_models_words(as_dict(entry))), None)
    return fingerprint({"model": request.get("model"), "last": last})


def possible_originals(api: Api, request: Json) -> Iterator[Json]:
    """The request itself, and then with ever fewer of the model's words at its end."""
    yield request
    history = request.get(api.history_key)
    if not isinstance(history, list):
        return
    for added, entry in enumerate(reversed(history[-_MOST_ADDED:]), start=1):
        if not _is_the_models_words(as_dict(entry)):
            return
        yield {**request, api.history_key: history[:-added]}


def _is_the_models_words(entry: Json) -> bool:
    return entry.get("type") == "reasoning" or (entry.get("role") == "assistant" and not entry.get("tool_calls"))
