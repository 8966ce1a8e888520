"""What one client's earlier turns left in the store, and what this one leaves there."""

import time

from toolstitch.apis.responses.decode import input_items
from toolstitch.base.jsonio import Json, as_dict, dicts
from toolstitch.exchange import signed_reasoning
from toolstitch.exchange.archive import Archive
from toolstitch.exchange.id_map import remember_ids, restore_ids
from toolstitch.exchange.repeat import fingerprint
from toolstitch.exchange.stores import store_is_optional
from toolstitch.model.api import Api
from toolstitch.model.conversation import AssistantTurn, Conversation, Reasoning
from toolstitch.model.provenance import NOWHERE
from toolstitch.providers import turn_memory
from toolstitch.providers.quirks import Quirks
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.turns.attempt import Attempt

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
        if entries := signed_reasoning.entries_for(turn, prefix):
            with store_is_optional("signed reasoning was not remembered"):
                await self._with_upstream.set(entries)

    async def restore_reasoning(self, conversation: Conversation, source: str, prefixes: list[str]) -> None:
        """Put back the reasoning that an upstream of the API `source` signed, and the client dropped."""
        turns = signed_reasoning.lacking(conversation, source)
        if not turns:
            return
        with store_is_optional("signed reasoning was not restored"):
            keys = [signed_reasoning.key_of(call) for turn in turns.values() for call in turn.calls]
            stored = iter(await self._with_upstream.get(keys))
            for at, turn in turns.items():
                prefix = prefixes[at] if prefixes else ""
                signed_reasoning.restore(turn, [next(stored) for _ in turn.calls], source, prefix)

    async def store_turn(self, entries: Json) -> None:
        with store_is_optional("signatures and reasoning were not remembered"):
            await self._with_upstream.set(entries)


def _feedback_key(request: Json) -> str:
    return f"feedback:{fingerprint(request)}"
