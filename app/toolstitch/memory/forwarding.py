"""A Responses client may have got a rejected attempt's id. This leads from that id to the attempt that was accepted."""

from typing import NamedTuple

from toolstitch.apis.responses.response import BRIDGED_PREFIX
from toolstitch.base.jsonio import as_dict, as_str
from toolstitch.memory.stores import store_is_optional
from toolstitch.proxy.request import TurnRequest
from toolstitch.proxy.routing import UpstreamTable, apis_to_try
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.upstream.provider import Provider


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
