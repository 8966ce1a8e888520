"""Where a request goes: to which upstream, in which API, and to which fallbacks after that."""

import re
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from toolstitch.apis.registry import APIS, COUNT_ROUTES, TURN_ROUTES
from toolstitch.base.errors import ToolstitchError, bad_request, quoted
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, object_in
from toolstitch.base.upstream_errors import error_in_body
from toolstitch.model.api import Api, Storage
from toolstitch.providers.quirks import Quirks
from toolstitch.proxy.client import TurnRequest, model_in
from toolstitch.upstream.provider import Provider

_climbs = re.compile(r"(?:^|[/\\])\.\.?(?:$|[/\\;])|[\x00-\x1f]").search
_LONGEST_KEPT_NAME = 256
_OWN_ROUTES = ("models", *("/".join(route) for route in (*TURN_ROUTES, *COUNT_ROUTES)))


@dataclass(frozen=True, slots=True)
class Target:
    """What a request's path names."""

    # Set if the path names the upstream.
    upstream: Provider | None
    # What follows /v1: as it goes upstream, and decoded.
    path: str
    segments: tuple[str, ...]

    @property
    def storage(self) -> Storage | None:
        """Set if the path is below the route of an API that stores its replies."""
        api = TURN_ROUTES.get(self.segments[:1])
        return api.storage if api else None

    @property
    def response_id(self) -> str:
        """The stored reply that the path names, if any."""
        return self.segments[1] if self.storage and len(self.segments) > 1 else ""


class UpstreamTable:
    """Finds a request's upstream, by its path or else by its model."""

    def __init__(self, upstreams: dict[str, Provider]) -> None:
        self.upstreams = upstreams
        self.only = next(iter(upstreams.values())) if len(upstreams) == 1 else None
        self._default = next((upstream for upstream in upstreams.values() if not upstream.settings.models), None)
        for upstream in upstreams.values():
            upstream.fallback = [(upstreams[entry.upstream], entry.model) for entry in upstream.settings.fallback]
        self.parse = lru_cache(maxsize=32)(self._parse)
        self._serving = lru_cache(maxsize=256)(self._first_that_serves)

    def _parse(self, raw_path: bytes) -> Target:
        parts = [part for part in quote(raw_path, "/%:@!$&'()*+,;=").split("/") if part]
        _refuse_climbing("/".join(parts))
        if parts[:1] == ["v1"]:
            upstream, rest = None, parts[1:]
        elif parts[1:2] == ["v1"] and parts[0] in self.upstreams:
            upstream, rest = self.upstreams[parts[0]], parts[2:]
        else:
            raise _no_route(parts, "A base URL ends in /v1, or /<upstream>/v1.")
        if rest[:1] == ["v1"] and "/".join(rest[1:]) in _OWN_ROUTES:
            raise _no_route(parts, "It has /v1 twice. This client adds /v1 itself, so take it off the base URL.")
        # An encoded spelling of a route must not slip past its repairs.
        return Target(upstream, "/".join(rest), tuple(part for part in unquote("/".join(rest)).split("/") if part))

    def find(self, model: str) -> Provider | None:
        if not model:
            return self._default or self.only
        # Only a name of a usual length is kept.
        return self._serving(model) if len(model) <= _LONGEST_KEPT_NAME else self._first_that_serves(model)

    def _first_that_serves(self, model: str) -> Provider | None:
        return next((upstream for upstream in self.upstreams.values() if upstream.serves(model)), self._default)

    def choose(self, target: Target, model: str) -> Provider:
        if upstream := target.upstream or self.find(model):
            return upstream
        what = f"the model {quoted(model)}" if model else "a request that names no model"
        message = f"No upstream takes {what}. Add it to an upstream's `models`, or use /<upstream>/v1 as the base URL."
        raise ToolstitchError("model_not_found", message, status=404, param="model")


def _no_route(parts: list[str], hint: str) -> ToolstitchError:
    return ToolstitchError("not_found", f"There is no route {quoted('/' + '/'.join(parts))}. {hint}", status=404)


def _refuse_climbing(path: str) -> None:
    # Servers differ in how often they decode, so no round of decoding may reveal a dot segment.
    for _ in range(4):
        if _climbs(path):
            break
        path, before = unquote(path), path
        if path == before:
            return
    raise bad_request("The path must not hold dot segments or control characters.", code="invalid_path")


# In which API is an upstream asked? Unless a quirk says, in the client's own until it shows no such route.

_NO_ROUTE_STATUSES = (404, 405, 501)
# A 404 that names one of these comes from a route that exists.
_names_a_missing_thing = re.compile(
    r"model|deployment|previous.response|response with|\bitem|conversation|prompt|vector|\bfile.?id", re.IGNORECASE
).search
_has_a_version = re.compile(r"/v\d").search
_RECHECK_SECONDS = 600
_MOST_REMEMBERED = 1024


@lru_cache(maxsize=512)
def _apis_for(client: Api, quirks: Quirks) -> tuple[Api, ...]:
    return tuple(APIS[name] for name in quirks.upstream_apis(client.name))


def apis_to_try(client: Api, request: Json, provider: Provider, quirks: Quirks) -> tuple[Api, ...]:
    apis = _apis_for(client, quirks)
    if len(apis) > 1:
        is_too_rich = quirks.messages == "basic" and not client.view.is_basic(request)
        if is_too_rich or _is_known_to_lack(client, request, provider):
            apis = apis[1:]
    if len(apis) > 1 and client.view.has_stop_sequences(request):
        return tuple(api for api in apis if api is client or api.takes_stop_sequences)
    return apis


def _is_known_to_lack(api: Api, request: Json, provider: Provider) -> bool:
    if api.storage and (previous := as_str(request.get("previous_response_id"))):
        # A conversation stays with the side that holds its history.
        return previous.startswith(api.storage.bridged_prefix)
    return provider.missing_routes.get(_key(api, request), 0) > time.monotonic()


def shows_no_route(api: Api, status: int, body: bytes) -> bool:
    """Whether an error reply says that the upstream has no route for this API."""
    if status in (401, 403) and api.error_type:
        # A server that does not speak this API may not know its header for the key either.
        return (object_in(body.decode(errors="replace")) or {}).get("type") != api.error_type
    if status != 404:
        return status in _NO_ROUTE_STATUSES
    error = error_in_body(body)
    if error is None:
        return True
    # The path that a server echoes may hold any word.
    said = re.sub(rf"\S*/{api.path}\S*", "", f"{as_str(error.code)} {error.message}"[:500])
    return "support" in said or not _names_a_missing_thing(said)


def base_url_hint(base_url: str) -> str:
    """What may be wrong with the address of an upstream that has no route at all; empty if it looks right."""
    path = urlsplit(base_url).path.rstrip("/")
    if path.endswith("/v1/v1"):
        return "Its base URL has /v1 twice."
    if path.endswith(tuple(f"/{api.path}" for api in APIS.values())):
        return "Its base URL ends in a route, and should end before it."
    if not _has_a_version(path):
        return "Its base URL may lack /v1 at the end."
    return ""


def remember_missing_route(incoming: TurnRequest) -> None:
    """Skip the client's API at this upstream for a while. One 404 proves little, so wait until another has worked."""
    provider = incoming.provider
    if len(provider.missing_routes) >= _MOST_REMEMBERED:
        provider.missing_routes.clear()
    provider.missing_routes[_key(incoming.api, incoming.json)] = time.monotonic() + _RECHECK_SECONDS


def _key(api: Api, request: Json) -> tuple[str, str]:
    return api.name, model_in(request)


# Which upstreams may take over a request.

_STORED_BY_FIELD = ("conversation", "prompt", "background", "container", "cached_content")
_STORED_BY_ID = ("file_id", "file_ids", "vector_store_ids", "container", "container_id", "cached_content")
# What a client or its model wrote may use any key.
_FREE_FORM = ("parameters", "input_schema", "input", "arguments")


def fallbacks(incoming: TurnRequest, holds_history: bool) -> list[TurnRequest]:
    """The request for each fallback; none if it names state that only the first upstream has.

    `holds_history` says that the proxy stores the first upstream's conversations.
    """
    if _names_stored_state(incoming, holds_history):
        return []
    return [incoming.to(provider, {"model": model} if model else {}) for provider, model in incoming.provider.fallback]


def refers_to_history(incoming: TurnRequest) -> bool:
    """Whether the request names an earlier response or a stored item."""
    storage, request = incoming.api.storage, incoming.json
    if storage is None:
        return False
    items = dicts(request.get(incoming.api.history_key))
    return bool(request.get("previous_response_id")) or any(map(storage.is_reference, items))


def _names_stored_state(incoming: TurnRequest, holds_history: bool) -> bool:
    storage, request = incoming.api.storage, incoming.json
    is_bridged = storage and as_str(request.get("previous_response_id")).startswith(storage.bridged_prefix)
    if refers_to_history(incoming) and not (holds_history or is_bridged):
        return True
    if any(request.get(key) for key in _STORED_BY_FIELD):
        return True
    history = request.get(incoming.api.history_key)
    if any(as_dict(message.get("audio")).get("id") for message in dicts(history)):
        return True
    return _names_a_file([history, request.get("tools"), request.get("extra_body")])


def _names_a_file(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(_names_a_file, value))
    if not isinstance(value, dict):
        return False
    if any(value.get(key) and not isinstance(value[key], dict) for key in _STORED_BY_ID):
        return True
    return any(_names_a_file(inner) for key, inner in value.items() if key not in _FREE_FORM)
