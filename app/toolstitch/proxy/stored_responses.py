"""A conversation that a request only names. It is stored with the upstream if that can, and otherwise here."""

from typing import NamedTuple

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_dict, as_str
from toolstitch.memory.archive import Archive, remember_ids, restore_ids
from toolstitch.memory.stores import OptionalStore, store_is_optional
from toolstitch.model.api import Api, Destination, Storage
from toolstitch.model.provenance import may_have_marks, scopes_of
from toolstitch.providers.quirks import Quirks
from toolstitch.proxy.client import TurnRequest
from toolstitch.proxy.routing import UpstreamTable, apis_to_try
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.turns.attempt import Attempt
from toolstitch.upstream.provider import Provider


class StoredResponses:
    """The stored state of one request, as one upstream needs it."""

    def __init__(
        self, incoming: TurnRequest, storage: Storage, quirks: Quirks, store: Store, is_fallback: bool
    ) -> None:
        self.storage = storage
        self._incoming = incoming
        self._quirks = quirks
        self._store = store
        self._with_upstream = OptionalStore(store, incoming.provider.name, incoming.identity)
        self._anywhere = OptionalStore(store, "", incoming.identity)
        self._is_fallback = is_fallback or incoming.withholds_client_key
        self._history: list[Json] = []
        self._holds_native_history = quirks.stored_responses != "upstream"

    @property
    def recalled_count(self) -> int:
        """How many items of the whole input came from the store."""
        return max(0, len(self._history) - len(self.storage.input_items(self._incoming.json)))

    def is_held_here(self, api: Api) -> bool:
        """Whether the proxy stores the conversation, when the upstream is asked in `api`."""
        return api is not self._incoming.api or self._holds_native_history

    async def whole_request(self, api: Api) -> Json:
        """The request with all that only the proxy can read spelled out or taken out; else the same object."""
        incoming = self._incoming
        request = await self._spelled_out(api)
        if not (incoming.withholds_client_key or self.recalled_count > 0 or may_have_marks(incoming.payload.body)):
            return request
        scopes = scopes_of(incoming.provider.name, incoming.withholds_client_key)
        return incoming.api.without_marks(request, Destination(scopes, is_translated=api is not incoming.api))

    async def _spelled_out(self, api: Api) -> Json:
        request = self._incoming.json
        if not (self.is_held_here(api) and await self._recall_history(api)):
            return self.storage.with_summaries_expanded(await restore_ids(self._with_upstream, self.storage, request))
        if request.get("previous_response_id") or self._history != self.storage.input_items(request):
            request = {key: value for key, value in request.items() if key != "previous_response_id"}
            request["input"] = self._history
        return self.storage.with_summaries_expanded(request)

    async def remember(self, attempt: Attempt, response: Json) -> None:
        """Store the reply as the client has it, or the ids that lead to it."""
        if not self._incoming.facts.stores_reply:
            return
        if not self.is_held_here(attempt.api):
            await self._remember_native(attempt, response["id"])
            return
        # A compaction item stands for all that came before it.
        history = [] if self.storage.asks_for_compaction(self._incoming.json) else self._history
        if attempt.context.is_translated:
            await self._remember_translated(history, response)
        else:
            await self._remember_for_the_upstream(history, response)

    async def _recall_history(self, api: Api) -> bool:
        """Fetch the conversation. False if the proxy lacks it, and the upstream may have it."""
        try:
            self._history = await self._archive().conversation(self.storage, self._incoming.json)
        except ToolstitchError:
            if api is not self._incoming.api or self._quirks.stored_responses != "either" or self._is_fallback:
                raise
            self._holds_native_history = False
            return False
        return True

    async def _remember_for_the_upstream(self, history: list[Json], response: Json) -> None:
        await self._save(history, response)
        if self._is_fallback:
            await self._leave_address(response["id"], response["id"])

    async def _remember_translated(self, history: list[Json], response: Json) -> None:
        known_id = response["id"]
        if not known_id.startswith(self.storage.bridged_prefix):
            response = {**response, "id": fresh_id(self.storage.bridged_prefix)}
        if self._is_fallback or response["id"] != known_id:
            await self._leave_address(known_id, response["id"])
        await self._save(history, response)

    async def _remember_native(self, attempt: Attempt, known_id: str) -> None:
        await remember_ids(self._with_upstream, self.storage, attempt.reader, known_id)
        if self._incoming.is_found_by_model:
            await self._anywhere.set(
                {f"owner:{known_id}": self._incoming.provider.name}, "a response's upstream was not stored"
            )
        own_id = attempt.reader.upstream_id
        is_anothers = own_id != known_id and (attempt.is_spliced or not known_id.startswith(self.storage.own_prefix))
        if not own_id or not (self._is_fallback or is_anothers):
            return
        await self._leave_address(known_id, own_id, attempt.took_over)

    async def _leave_address(self, known_id: str, own_id: str, call_ids: dict[str, str] | None = None) -> None:
        incoming = self._incoming
        model = incoming.facts.model if self._is_fallback else ""
        entry: Json = {
            "provider": incoming.provider.name,
            "response_id": own_id,
            "model": model,
            "is_stranger": incoming.withholds_client_key,
        }
        if call_ids:
            entry["call_ids"] = call_ids
        await self._anywhere.set({f"forward:{known_id}": entry}, "a response's id will lead to a rejected attempt")

    async def _save(self, history: list[Json], response: Json) -> None:
        with store_is_optional("a response was not stored"):
            await self._archive().save(history, response)

    def _archive(self) -> Archive:
        return Archive(ScopedStore(self._store, "", self._incoming.identity))


class Address(NamedTuple):
    """Where the accepted attempt is stored, for a client that knows its response by a rejected attempt's id."""

    provider: Provider
    response_id: str
    # Set if a fallback answered: the model that it was asked for, and whether the client's key is kept from it.
    model: str
    withholds_client_key: bool
    # For a call that was mended: the id that the accepted attempt has for it, or "" if it was voided.
    call_ids: Json


async def address_of(known_id: str, upstreams: UpstreamTable, store: Store, identity: bytes) -> Address | None:
    if not known_id:
        return None
    (stored,) = await OptionalStore(store, "", identity).get(
        [f"forward:{known_id}"], "a response's id was not looked up"
    )
    entry = as_dict(stored)
    provider = upstreams.upstreams.get(as_str(entry.get("provider")))
    if not (provider and as_str(entry.get("response_id"))):
        return None
    model, call_ids = as_str(entry.get("model")), as_dict(entry.get("call_ids"))
    return Address(provider, entry["response_id"], model, bool(entry.get("is_stranger")), call_ids)


async def forwarded(incoming: TurnRequest, storage: Storage, upstreams: UpstreamTable, store: Store) -> TurnRequest:
    """The request for the upstream where its conversation's last accepted response is stored."""
    address = await address_of(as_str(incoming.json.get("previous_response_id")), upstreams, store, incoming.identity)
    if address is None:
        return incoming
    changes: Json = {"previous_response_id": address.response_id}
    if address.call_ids and isinstance(items := incoming.json.get("input"), list):
        changes["input"] = [kept for item in items for kept in _under_the_heirs_id(item, address.call_ids)]
    is_at_a_fallback = bool(address.model or address.withholds_client_key)
    if not is_at_a_fallback or _can_read(incoming, storage, address.response_id):
        return incoming.to(incoming.provider, changes)
    return incoming.to(address.provider, {**changes, "model": address.model} if address.model else changes)


def _under_the_heirs_id(item: object, call_ids: Json) -> list[object]:
    """An input item as the accepted attempt takes it. That knows no voided call, and so takes no result of one."""
    fields = as_dict(item)
    call_id = as_str(fields.get("call_id"))
    if call_id not in call_ids:
        return [item]
    return [{**fields, "call_id": call_ids[call_id]}] if call_ids[call_id] else []


def _can_read(incoming: TurnRequest, storage: Storage, response_id: str) -> bool:
    """Whether the proxy holds this history, and would send it whole to the client's own upstream."""
    model = incoming.model
    quirks, _ = incoming.provider.rules_for(incoming.provider.alias_for(model) or model)
    apis = apis_to_try(incoming.api, {"previous_response_id": response_id}, incoming.provider, quirks)
    return response_id.startswith(storage.bridged_prefix) and incoming.api not in apis
