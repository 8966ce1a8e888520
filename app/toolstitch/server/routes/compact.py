"""POST /v1/responses/compact: the upstream's own route if it has one, and else a summary by the model."""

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
from toolstitch.server.relay import Relay
from toolstitch.server.routes.passthrough import relay_unrepaired
from toolstitch.server.routes.turns import deliver
from toolstitch.server.turn_link import TurnLink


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
