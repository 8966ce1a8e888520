"""A Responses client's conversation lives on the server: with the upstream if it stores one, and otherwise here."""

from typing import NamedTuple
from toolstitch.apis.responses.response import BRIDGED_PREFIX
from toolstitch.base.jsonio import as_dict, as_str
from toolstitch.memory.stores import store_is_optional
from toolstitch.proxy.request import TurnRequest
from toolstitch.proxy.routing import UpstreamTable, apis_to_try
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.upstream.provider import Provider
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.apis.responses.compaction import asks_for_compaction, with_summaries_expanded
from toolstitch.apis.responses.marks import without_void_state
from toolstitch.apis.responses.response import BRIDGED_PREFIX, OWN_PREFIX
from toolstitch.apis.responses.translate.decode import input_items
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_str
from toolstitch.memory.turn_memory import Memory
from toolstitch.model.api import Api
from toolstitch.model.provenance import may_have_marks, scopes_of
from toolstitch.providers.quirks import Quirks
from toolstitch.proxy.request import TurnRequest
from toolstitch.store.scoped import Store
from toolstitch.turns.attempt import Attempt


class StoredResponses:
    def __init__(self, asked: TurnRequest, quirks: Quirks, store: Store, is_stand_in: bool) -> None:
        self._asked = asked
        self._quirks = quirks
        self._store = store
        self._memory = Memory(store, asked.provider.name, asked.identity)
        self._is_stand_in = is_stand_in or asked.is_stranger
        self._history: list[Json] = []
        self._holds_native_history = quirks.stored_responses != "upstream"

    @property
    def recalled_count(self) -> int:
        """How many items of the whole input came from the store."""
        return len(self._history) - len(input_items(self._asked.request))

    def is_held_here(self, api: Api) -> bool:
        """Whether the proxy stores the conversation, when the upstream is asked in `api`."""
        return api is not RESPONSES or self._holds_native_history

    async def whole_request(self, api: Api) -> Json:
        """The request with all that only the proxy can read spelled out or taken out; else the same object."""
        asked = self._asked
        request = await self._spelled_out(api)
        if not (asked.is_stranger or self.recalled_count > 0 or may_have_marks(asked.body)):
            return request
        scopes = scopes_of(asked.provider.name, asked.is_stranger)
        return without_void_state(request, scopes, is_translated=api is not RESPONSES)

    async def _spelled_out(self, api: Api) -> Json:
        request = self._asked.request
        if not (self.is_held_here(api) and await self._recall_history(api)):
            return with_summaries_expanded(await self._memory.with_upstream_ids(request))
        if request.get("previous_response_id") or self._history != input_items(request):
            request = {key: value for key, value in request.items() if key != "previous_response_id"}
            request["input"] = self._history
        return with_summaries_expanded(request)

    async def remember(self, attempt: Attempt, response: Json) -> None:
        """`response` is the reply as the client has it."""
        if self._asked.request.get("store") is False:
            return
        # A compaction item stands for all that came before it.
        history = [] if asks_for_compaction(self._asked.request) else self._history
        if attempt.context.is_translated:
            await self._remember_translated(history, response)
        elif self.is_held_here(attempt.api):
            await self._remember_for_the_upstream(history, response)
        else:
            await self._remember_native(attempt, response["id"])

    async def _recall_history(self, api: Api) -> bool:
        """False if the proxy lacks this conversation, and the upstream may have it."""
        try:
            self._history = await self._memory.stored_history(self._asked.request)
        except ToolstitchError:
            if api is not RESPONSES or self._quirks.stored_responses != "either" or self._is_stand_in:
                raise
            self._holds_native_history = False
            return False
        return True

    async def _remember_for_the_upstream(self, history: list[Json], response: Json) -> None:
        await self._memory.store_response(history, response)
        if self._is_stand_in:
            await self._leave_address(response["id"], response["id"])

    async def _remember_translated(self, history: list[Json], response: Json) -> None:
        known_id = response["id"]
        if not known_id.startswith(BRIDGED_PREFIX):
            response = {**response, "id": fresh_id(BRIDGED_PREFIX)}
        if self._is_stand_in or response["id"] != known_id:
            await self._leave_address(known_id, response["id"])
        await self._memory.store_response(history, response)

    async def _remember_native(self, attempt: Attempt, known_id: str) -> None:
        await self._memory.store_ids(attempt, known_id, with_owner=self._asked.is_found_by_model)
        own_id = attempt.reader.upstream_id
        is_anothers = own_id != known_id and (attempt.is_spliced or not known_id.startswith(OWN_PREFIX))
        if not own_id or not (self._is_stand_in or is_anothers):
            return
        await self._leave_address(known_id, own_id)

    async def _leave_address(self, known_id: str, own_id: str) -> None:
        asked = self._asked
        model = as_str(asked.request.get("model")) if self._is_stand_in else ""
        address = Address(asked.provider, own_id, model, asked.is_stranger)
        await leave_address(known_id, address, self._store, asked.identity)


# A Responses client may have got a rejected attempt's id. This leads from that id to the attempt that was accepted.




class Address(NamedTuple):
    provider: Provider
    response_id: str
    # Set if a fallback answered: the model that it was asked for, and whether the client's key is kept from it.
    model: str = ""
    is_stranger: bool = False


async def leave_address(known_id: str, address: Address, store: Store, identity: bytes) -> None:
    entry = {**address._asdict(), "provider": address.provider.name}
    with store_is_optional("a response's id will lead to a rejected attempt"):
        await ScopedStore(store, "", identity).set({f"forward:{known_id}": entry})


async def address_of(known_id: str, upstreams: UpstreamTable, store: Store, identity: bytes) -> Address | None:
    if not known_id:
        return None
    with store_is_optional("a response's id was not looked up"):
        (stored,) = await ScopedStore(store, "", identity).get([f"forward:{known_id}"])
        entry = as_dict(stored)
        provider = upstreams.upstreams.get(as_str(entry.get("provider")))
        if provider and as_str(entry.get("response_id")):
            return Address(provider, entry["response_id"], as_str(entry.get("model")), bool(entry.get("is_stranger")))
    return None


async def forwarded(asked: TurnRequest, upstreams: UpstreamTable, store: Store) -> TurnRequest:
    """A conversation goes on where its last accepted response is stored."""
    address = await address_of(as_str(asked.request.get("previous_response_id")), upstreams, store, asked.identity)
    if address is None:
        return asked
    changes = {"previous_response_id": address.response_id}
    is_at_a_fallback = bool(address.model or address.is_stranger)
    if not is_at_a_fallback or _can_read(asked, address.response_id):
        return asked.of(asked.provider, changes)
    return asked.of(address.provider, {**changes, "model": address.model} if address.model else changes)


def _can_read(asked: TurnRequest, response_id: str) -> bool:
    """A history that the proxy holds can go to any upstream that is then asked in another API."""
    model = as_str(asked.request.get("model"))[:256]
    quirks, _ = asked.provider.rules_for(asked.provider.alias_for(model) or model)
    apis = apis_to_try(asked.api, {"previous_response_id": response_id}, asked.provider, quirks)
    return response_id.startswith(BRIDGED_PREFIX) and asked.api not in apis
