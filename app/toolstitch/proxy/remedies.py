"""What to change when an upstream refuses a request, so that it may take the next.

A remedy looks at the refusal, and returns the leg to send by next, or None if it does not apply. The first in
`REMEDIES` that applies is used. It costs no retry, and the client never hears of the refusal. A remedy must not apply
to the leg that it returned for ever, since nothing else ends that loop. It changes the leg's own fields, and never
the client's request in `leg.incoming`.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.routing import base_url_hint, shows_no_route
from toolstitch.upstream.headers import Headers


class Refusal(NamedTuple):
    """An upstream's error reply, decoded and with the stored key taken out."""

    status: int
    body: bytes
    headers: Headers
    # The request asked for a call's arguments under its tool's schema.
    had_a_schema: bool = False


Remedy = Callable[[Refusal, Leg], Leg | None]


def try_the_next_api(refusal: Refusal, leg: Leg) -> Leg | None:
    """Translate the request, if the upstream has no route for its API."""
    if len(leg.apis) > 1 and shows_no_route(leg.api, refusal.status, refusal.body):
        return replace(leg, apis=leg.apis[1:])
    return None


def ask_in_words(refusal: Refusal, leg: Leg) -> Leg | None:
    """Send the feedback alone, if the server makes no grammar of the schema. Some say so with a 500."""
    is_busy = refusal.status == 429 or refusal.status > 501
    if refusal.had_a_schema and not is_busy:
        return replace(leg, policy=replace(leg.policy, grammars=False))
    return None


REMEDIES: tuple[Remedy, ...] = (ask_in_words, try_the_next_api)


def wrong_address_error(refusal: Refusal, leg: Leg) -> ToolstitchError | None:
    """An error that says what is wrong with the base URL, if that explains a refusal with no remedy."""
    if refusal.status != 404 or not shows_no_route(leg.api, refusal.status, refusal.body):
        return None
    hint = base_url_hint(leg.provider.settings.base_url)
    if not hint:
        return None
    said = quoted(refusal.body.decode(errors="replace").strip(), 200)
    return leg.provider.error("not_found", f"It has no /{leg.api.path}, and said {said}. {hint}", 404)
