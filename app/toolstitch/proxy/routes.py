"""The routes that the proxy answers where an upstream cannot: compaction, token counts and stored responses."""

from collections.abc import Callable
from dataclasses import replace
from urllib.parse import parse_qsl, quote, urlencode

from toolstitch.base.errors import ToolstitchError, quoted, unsupported
from toolstitch.base.jsonio import dumps, object_in
from toolstitch.base.upstream_errors import mark_overflow, status_error
from toolstitch.memory.archive import Archive
from toolstitch.memory.stores import store_is_optional
from toolstitch.proxy.client import Downstream, TurnRequest
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.routing import Target, UpstreamTable, shows_no_route
from toolstitch.proxy.stored_responses import address_of
from toolstitch.proxy.turn import Turn
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.upstream.headers import looks_secret, without_client_key


async def compact(relay: Relay, leg: Leg, new_turn: Callable[[TurnRequest], Turn]) -> None:
    """Compact a conversation: by the upstream's own route if it has one, and else as a summary by the model."""
    incoming = leg.incoming
    assert leg.stored
    if leg.api is incoming.api:
        whole = leg.with_upstream_model(await leg.stored.whole_request(leg.api))
        body = incoming.payload.changed_to(whole).body
        reply = await relay.post(incoming, leg.api, f"{leg.api.path}/compact", body)
        if reply.status < 400:
            await relay.pass_through(reply)
            return
        said, headers = await relay.read_whole(reply)
        if not shows_no_route(leg.api, reply.status, said):
            _raise_if_overflow(status_error(reply.status, said))
            await relay.downstream.respond(reply.status, said, headers)
            return

    request = leg.stored.storage.compaction_request(incoming.json)
    turn = new_turn(replace(incoming, payload=incoming.payload.changed_to(request), needs_summary=True))
    await turn.run()
    if (response := turn.supervisor.result) is None:
        await turn.deliver()
    else:
        await relay.downstream.respond_with_turn(dumps(leg.stored.storage.compacted(response)), [])


def _raise_if_overflow(error: ToolstitchError) -> None:
    mark_overflow(error)
    if error.is_recoded:
        raise error


async def count_tokens(relay: Relay, leg: Leg) -> None:
    """Give the upstream's own count if it has one, and else an estimate. It never generates."""
    incoming = leg.incoming
    api = incoming.api
    assert api.estimate_tokens
    if leg.api is api:
        body = (await leg.finish(await leg.prepare(), [])).body
        reply = await relay.post(incoming, leg.api, f"{api.path}/{api.count_path}", body)
        said, headers = await relay.read_whole(reply)
        # Some servers answer 200 on any path.
        is_no_count = reply.is_success and "input_tokens" not in (object_in(said.decode(errors="replace")) or {})
        if not (is_no_count or shows_no_route(leg.api, reply.status, said)):
            await relay.downstream.respond(reply.status, said, headers)
            return
    whole = await leg.stored.whole_request(leg.api) if leg.stored else incoming.json
    await relay.downstream.respond_json({**api.count_fields, "input_tokens": api.estimate_tokens(whole)})


async def follow_forwarding(downstream: Downstream, upstreams: UpstreamTable, target: Target, store: Store) -> Target:
    """The target that leads to the accepted attempt, if this one names a response by a rejected attempt's id."""
    address = await address_of(target.response_id, upstreams, store, downstream.identity)
    if address is None:
        return target
    if address.withholds_client_key:
        downstream.headers = without_client_key(downstream.headers)
        parameters = parse_qsl(downstream.query.decode("latin-1"))
        downstream.query = urlencode([pair for pair in parameters if not looks_secret(pair[0])]).encode()
    segments = (target.segments[0], address.response_id, *target.segments[2:])
    return Target(address.provider, "/".join(quote(segment, safe="") for segment in segments), segments)


async def is_stored_here(downstream: Downstream, target: Target, store: Store) -> bool:
    """Whether the target is a response that the bridge made, or one that was kept for an upstream."""
    if not (target.storage and target.response_id):
        return False
    if target.response_id.startswith(target.storage.bridged_prefix):
        return True
    if _is_plain(downstream, target):
        with store_is_optional("a response was not looked up"):
            return await Archive(ScopedStore(store, "", downstream.identity)).get(target.response_id) is not None
    return False


async def serve_stored(downstream: Downstream, target: Target, store: Store) -> None:
    """Fetch or delete a response that the proxy stored."""
    downstream.api_label = "bridge"
    if not _is_plain(downstream, target):
        raise unsupported("response_id", "anything but a plain GET or DELETE of a bridged response")
    archive = Archive(ScopedStore(store, "", downstream.identity))
    response = await archive.get(target.response_id)
    if response is None:
        raise ToolstitchError("not_found", f"No stored response has the id {quoted(target.response_id)}.", status=404)
    if downstream.method == "DELETE":
        await archive.delete(response)
        response = {"id": target.response_id, "object": "response", "deleted": True}
    await downstream.respond_json(response)


def _is_plain(downstream: Downstream, target: Target) -> bool:
    is_stream = b"stream=true" in downstream.query.lower()
    return len(target.segments) == 2 and downstream.method in ("GET", "DELETE") and not is_stream
