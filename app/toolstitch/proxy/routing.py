"""From a request's path and model to its upstream."""

import re
import time
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from toolstitch.apis.chat.api import CHAT
from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.registry import APIS
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.apis.responses.response import BRIDGED_PREFIX
from toolstitch.base.errors import ToolstitchError, bad_request, quoted
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, object_in
from toolstitch.base.upstream_errors import error_in_body
from toolstitch.memory.archive import is_reference
from toolstitch.model.api import Api
from toolstitch.providers.quirks import Quirks
from toolstitch.proxy.request import TurnRequest
from toolstitch.upstream.provider import Provider

_climbs = re.compile(r"(?:^|[/\\])\.\.?(?:$|[/\\;])|[\x00-\x1f]").search
_OWN_ROUTES = ("models", "messages/count_tokens", *(api.path for api in APIS.values()))


@dataclass(frozen=True, slots=True)
class Target:
    # Set if the path names the upstream.
    upstream: Provider | None
    # What follows /v1: as it goes upstream, and decoded.
    path: str
    segments: tuple[str, ...]


class UpstreamTable:
    def __init__(self, upstreams: dict[str, Provider]) -> None:
        self.upstreams = upstreams
        self.only = next(iter(upstreams.values())) if len(upstreams) == 1 else None
        self._default = next((upstream for upstream in upstreams.values() if not upstream.settings.models), None)
        for upstream in upstreams.values():
            upstream.fallback = [(upstreams[entry.upstream], entry.model) for entry in upstream.settings.fallback]
        self.parse = lru_cache(maxsize=32)(self._parse)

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
_LONGEST_MODEL = 256


def apis_to_try(client: Api, request: Json, provider: Provider, quirks: Quirks) -> list[Api]:
    if quirks.tools_by_prompt:
        return [CHAT]
    if quirks.api:
        return [APIS[quirks.api]]
    if client is RESPONSES and quirks.responses != "auto":
        return [RESPONSES] if quirks.responses == "native" else [CHAT]
    if client is CHAT or _is_known_to_lack(client, request, provider):
        return [CHAT]
    return [client, CHAT]


def _is_known_to_lack(api: Api, request: Json, provider: Provider) -> bool:
    if previous := as_str(request.get("previous_response_id")):
        # A conversation stays with the side that holds its history.
        return previous.startswith(BRIDGED_PREFIX)
    return provider.missing_routes.get(_key(api, request), 0) > time.monotonic()


def shows_no_route(api: Api, status: int, body: bytes) -> bool:
    if status in (401, 403) and api is MESSAGES:
        # A server that does not speak this API may not know its header for the key either.
        return (object_in(body.decode(errors="replace")) or {}).get("type") != "error"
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


def remember_missing_route(client: Api, request: Json, provider: Provider) -> None:
    """One stray 404 proves little. Call this only once another route has worked; it does not last for ever."""
    if len(provider.missing_routes) >= _MOST_REMEMBERED:
        provider.missing_routes.clear()
    provider.missing_routes[_key(client, request)] = time.monotonic() + _RECHECK_SECONDS


def _key(api: Api, request: Json) -> tuple[str, str]:
    return api.name, as_str(request.get("model"))[:_LONGEST_MODEL]


# Which upstreams may take over a request.

_STORED_BY_FIELD = ("conversation", "prompt", "background", "container", "cached_content")
_STORED_BY_ID = ("file_id", "file_ids", "vector_store_ids", "container", "container_id", "cached_content")
# What a client or its model wrote may use any key.
_FREE_FORM = ("parameters", "input_schema", "input", "arguments")


def stand_ins(asked: TurnRequest, holds_history: bool) -> list[TurnRequest]:
    """`holds_history` says that the proxy stores the first upstream's conversations."""
    if _names_stored_state(asked, holds_history):
        return []
    return [asked.of(provider, {"model": model} if model else {}) for provider, model in asked.provider.fallback]


def refers_to_history(request: Json) -> bool:
    items = dicts(request.get("input"))
    return bool(request.get("previous_response_id")) or any(map(is_reference, items))


def _names_stored_state(asked: TurnRequest, holds_history: bool) -> bool:
    request = asked.request
    is_history_ours = holds_history or as_str(request.get("previous_response_id")).startswith(BRIDGED_PREFIX)
    if refers_to_history(request) and not is_history_ours:
        return True
    if any(request.get(key) for key in _STORED_BY_FIELD):
        return True
    history = request.get(asked.api.history_key)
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
