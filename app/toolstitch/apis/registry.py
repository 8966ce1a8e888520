"""Every API, by name. To add one, write its package and list it here."""

from collections.abc import Sequence

from toolstitch.apis.chat.api import CHAT
from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.base.jsonio import as_dict
from toolstitch.model.api import Api

APIS = {api.name: api for api in (RESPONSES, CHAT, MESSAGES)}
# Nearly every server has it. It is assumed where nothing shows an API, and tried where the client's own is missing.
DEFAULT_API = CHAT

# The routes that the proxy answers for an API, by their segments below `/v1`.
TURN_ROUTES = {tuple(api.path.split("/")): api for api in APIS.values()}
COUNT_ROUTES = {(*route, api.count_path): api for route, api in TURN_ROUTES.items() if api.estimate_tokens}
COMPACT_ROUTES = {(*route, "compact"): api for route, api in TURN_ROUTES.items() if api.storage}
_BY_PATH = {"/v1/" + "/".join(route): api for route, api in {**TURN_ROUTES, **COUNT_ROUTES}.items()}


def api_of(event: object) -> Api | None:
    """Which API an event or a whole reply belongs to, if it shows."""
    if isinstance(event, list) and event:
        event = event[0]
    return next((api for api in APIS.values() if api.recognises(as_dict(event))), None)


def api_of_request(path: str, headers: Sequence[tuple[bytes, bytes]]) -> Api:
    """Which API a client speaks. Even a request that is turned away gets its error in that API's form."""
    path = path.rstrip("/")
    for route, api in _BY_PATH.items():
        if path.endswith(route):
            return api
    return api_of_headers(headers)


def api_of_headers(headers: Sequence[tuple[bytes, bytes]]) -> Api:
    """The API whose version header a request has, or else the default."""
    for api in APIS.values():
        own = api.own_headers
        if own and any(name == own.version[0] and value for name, value in headers):
            return api
    return DEFAULT_API
