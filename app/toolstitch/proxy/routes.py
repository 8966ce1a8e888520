"""Fetch and delete a response that is not where its id says: the proxy stored it, or it has another id."""

from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.messages.request import request_tokens
from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import object_in
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.routing import shows_no_route
from toolstitch.proxy.relay import Relay
from toolstitch.server.turn_link import TurnLink
from collections.abc import Callable
from dataclasses import replace
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.apis.responses.compaction import TRIGGER, compacted
from toolstitch.apis.responses.translate.decode import input_items
from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import dumps
from toolstitch.base.upstream_errors import mark_overflow, status_error
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.request import TurnRequest
from toolstitch.proxy.routing import shows_no_route
from toolstitch.proxy.turn import Exchange
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.passthrough import relay_unrepaired
from toolstitch.server.routes.turns import deliver
from toolstitch.server.turn_link import TurnLink
from urllib.parse import parse_qsl, quote, urlencode

from toolstitch.apis.responses.response import BRIDGED_PREFIX
from toolstitch.base.errors import ToolstitchError, quoted, unsupported
from toolstitch.memory.archive import Archive
from toolstitch.proxy.stored_responses import address_of
from toolstitch.memory.stores import store_is_optional
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.proxy.relay import Relay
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


# POST /v1/responses/compact: the upstream's own route if it has one, and else a summary by the model.




async def serve_compact(
    relay: Relay, link: TurnLink, leg: Leg, exchange_for: Callable[[TurnRequest], Exchange]
) -> None:
    if leg.apis[0] is RESPONSES and await _relay_if_native(relay, link, leg):
        return
    exchange = relay.exchange = exchange_for(_as_a_trigger(leg.asked))
    instead = await exchange.run()
    response = exchange.supervisor.writer.result
    if response is None:
        await deliver(relay, link, instead)
    else:
        await relay.output.send_whole(dumps(compacted(response)), [])


async def _relay_if_native(relay: Relay, link: TurnLink, leg: Leg) -> bool:
    """False if the upstream has no such route. Nothing has gone to the client then."""
    asked = leg.asked
    request = leg.with_upstream_model(await leg.stored.whole_request(RESPONSES))
    body = asked.body if request is asked.request else dumps(request)
    reply = await link.post(leg.provider, f"{RESPONSES.path}/compact", body, asked.is_stranger)
    if reply.status < 400:
        await relay_unrepaired(relay, leg.provider, reply)
        return True
    said, headers = await link.read_error(leg.provider, reply)
    if shows_no_route(RESPONSES, reply.status, said):
        return False
    error = status_error(reply.status, said)
    mark_overflow(error)
    if error.is_recoded:
        raise error
    await relay.client.respond(reply.status, said, headers)
    return True


def _as_a_trigger(asked: TurnRequest) -> TurnRequest:
    items = input_items(asked.request)
    if not (items or asked.request.get("previous_response_id")):
        raise bad_request("There is nothing to compact. Send `input` or `previous_response_id`.", "input")
    changes = {"input": [*items, {"type": TRIGGER}], "stream": False, "store": False, "background": None}
    request = {key: value for key, value in {**asked.request, **changes}.items() if value is not None}
    return replace(asked, request=request, body=dumps(request), needs_summary=True)


# POST /v1/messages/count_tokens: the upstream's own count if it has one, and else an estimate. It never generates.



async def count_tokens(relay: Relay, link: TurnLink, leg: Leg) -> None:
    request = leg.asked.request
    if leg.apis[0] is MESSAGES and await _relay_if_native(relay, link, leg):
        return
    if not isinstance(request.get("messages"), list):
        raise bad_request("`messages` must be a list of messages.", "messages")
    await relay.client.respond_json({"input_tokens": request_tokens(request)})


async def _relay_if_native(relay: Relay, link: TurnLink, leg: Leg) -> bool:
    """False if the upstream has no such route. Nothing has gone to the client then."""
    asked = leg.asked
    _, body = await leg.request(await leg.plan(), [])
    reply = await link.post(leg.provider, f"{MESSAGES.path}/count_tokens", body, asked.is_stranger)
    said, headers = await link.read_error(leg.provider, reply)
    # Some servers answer 200 on any path.
    is_no_count = reply.is_success and "input_tokens" not in (object_in(said.decode(errors="replace")) or {})
    if is_no_count or shows_no_route(MESSAGES, reply.status, said):
        return False
    await relay.client.respond(reply.status, said, headers)
    return True
