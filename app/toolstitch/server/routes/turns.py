"""The routes whose replies are repaired."""

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import as_str
from toolstitch.model.api import Api
from toolstitch.proxy.request import (
    TurnRequest,
    misses_overflow_in_a_status,
    outlasts_an_outage,
    release_asked_for,
    repeats_after_an_error,
    repeats_an_empty_reply,
)
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.proxy.turn import Exchange, Refusal
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.passthrough import relay_unrepaired
from toolstitch.server.turn_link import TurnLink
from toolstitch.upstream.headers import RELEASE, is_json
from toolstitch.upstream.reply import UpstreamReply


async def read_request(api: Api, relay: Relay, upstreams: UpstreamTable, target: Target) -> TurnRequest:
    client = relay.client
    client.api = api
    client.record.api = api.name
    if not is_json(client.header(b"content-type")):
        raise ToolstitchError("unsupported_media_type", "Send `Content-Type: application/json`.", status=415)
    request, body = await client.read_json(relay.limits.max_request_bytes)
    model = as_str(request.get("model"))[:256]
    client.record.model = model
    provider = upstreams.choose(target, model)
    is_found_by_model = target.upstream is None and provider is not upstreams.find("")
    asked = TurnRequest(api, request, body, provider, client.identity, is_found_by_model)
    asked.release = release_asked_for(client.header(RELEASE))
    asked.repeats_after_an_error = repeats_after_an_error(client.header(b"user-agent"), api.name)
    asked.repeats_an_empty_reply = repeats_an_empty_reply(client.header(b"user-agent"))
    asked.outlasts_an_outage = outlasts_an_outage(client.header(b"user-agent"))
    asked.misses_overflow_in_a_status = misses_overflow_in_a_status(client.header(b"user-agent"))
    return asked


async def serve_turn(relay: Relay, link: TurnLink, exchange: Exchange) -> None:
    relay.exchange = exchange
    await deliver(relay, link, await exchange.run())


async def deliver(relay: Relay, link: TurnLink, instead: Refusal | UpstreamReply | None) -> None:
    if instead is None:
        await link.end_turn()
    elif isinstance(instead, Refusal):
        relay.client.record.error = "upstream_error"
        await relay.client.respond(instead.status, instead.body, link.failure_headers(instead.headers))
    else:
        assert relay.provider
        await relay_unrepaired(relay, relay.provider, instead)
