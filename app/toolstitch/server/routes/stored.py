"""Fetch and delete a response that is not where its id says: the proxy stored it, or it has another id."""

from urllib.parse import parse_qsl, quote, urlencode

from toolstitch.apis.responses.response import BRIDGED_PREFIX
from toolstitch.base.errors import ToolstitchError, quoted, unsupported
from toolstitch.memory.archive import Archive
from toolstitch.memory.forwarding import address_of
from toolstitch.memory.stores import store_is_optional
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.server.relay import Relay
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.upstream.credentials import looks_secret
from toolstitch.upstream.headers import for_a_stranger


async def follow_forwarding(relay: Relay, upstreams: UpstreamTable, target: Target, store: Store) -> Target:
    """The target that leads to the accepted attempt of the response that this one names."""
    client = relay.client
    address = await address_of("".join(target.segments[1:2]), upstreams, store, client.identity)
    if address is None:
        return target
    if address.is_stranger:
        client.headers = for_a_stranger(client.headers)
        client.query = urlencode(
            [pair for pair in parse_qsl(client.query.decode("latin-1")) if not looks_secret(pair[0])]
        ).encode()
    segments = ("responses", address.response_id, *target.segments[2:])
    return Target(address.provider, "/".join(quote(segment, safe="") for segment in segments), segments)


async def is_stored_here(relay: Relay, target: Target, store: Store) -> bool:
    """Whether the target is a response that the bridge made, or one that was kept for an upstream."""
    if len(target.segments) < 2 or target.segments[0] != "responses":
        return False
    if target.segments[1].startswith(BRIDGED_PREFIX):
        return True
    if _is_plain(relay, target):
        with store_is_optional("a response was not looked up"):
            return await Archive(ScopedStore(store, "", relay.client.identity)).get(target.segments[1]) is not None
    return False


def _is_plain(relay: Relay, target: Target) -> bool:
    client = relay.client
    return (
        len(target.segments) == 2 and client.method in ("GET", "DELETE") and b"stream=true" not in client.query.lower()
    )


async def serve_stored(relay: Relay, target: Target, store: Store) -> None:
    client, response_id = relay.client, target.segments[1]
    client.record.api = "bridge"
    if not _is_plain(relay, target):
        raise unsupported("response_id", "anything but a plain GET or DELETE of a bridged response")
    archive = Archive(ScopedStore(store, "", client.identity))
    response = await archive.get(response_id)
    if response is None:
        raise ToolstitchError("not_found", f"No stored response has the id {quoted(response_id)}.", status=404)
    if client.method == "DELETE":
        await archive.delete(response)
        response = {"id": response_id, "object": "response", "deleted": True}
    await client.respond_json(response)
