"""POST /v1/messages/count_tokens: the upstream's own count if it has one, and else an estimate. It never generates."""

from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.messages.request import request_tokens
from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import object_in
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.routing import shows_no_route
from toolstitch.server.relay import Relay
from toolstitch.server.turn_link import TurnLink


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
