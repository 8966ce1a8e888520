"""GET /v1/models: what can be asked for, over every upstream, in the form of the client's API."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime

from toolstitch.apis.registry import APIS, DEFAULT_API, api_of_headers
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_str, dicts
from toolstitch.model.api import PLAIN_MODEL_LIST
from toolstitch.proxy.client import Downstream
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.report.log import log
from toolstitch.upstream.headers import UNCOMPRESSED, Headers, for_new_body, headers_toward, without_own_headers
from toolstitch.upstream.provider import Provider

_LAST_SECOND = 253402300799


def is_own_list(downstream: Downstream, routes: UpstreamTable, target: Target) -> bool:
    """Whether the proxy must write the list, since no one upstream's is right as it comes."""
    upstream = target.upstream or routes.only
    if upstream is None:
        return True
    upstream_api = APIS.get(upstream.settings.quirks.api or "", DEFAULT_API)
    if any(api.model_list is not PLAIN_MODEL_LIST for api in (downstream.api, upstream_api)):
        return True
    return bool(upstream.settings.aliases or (upstream.settings.models and not target.upstream))


async def list_models(
    relay: Relay, routes: UpstreamTable, target: Target, is_credential: Callable[[bytes], bool]
) -> None:
    """Join the upstreams' lists. One that fails is left out, and named in a header."""
    await relay.downstream.read_body(relay.limits.max_request_bytes)
    upstreams = [target.upstream] if target.upstream else list(routes.upstreams.values())
    # The client's key is one provider's, and must not be shown to the others.
    keyless = [upstream for upstream in upstreams if not upstream.secrets]
    trusted = keyless[0] if len(keyless) == 1 else routes.find("")
    headers = [*for_new_body(relay.downstream.headers), UNCOMPRESSED]
    anonymous = [pair for pair in headers if not is_credential(pair[0])]
    answers = await asyncio.gather(
        *(_ask(relay, each, headers if each is trusted else anonymous) for each in upstreams)
    )
    models: dict[str, Json] = {}
    for upstream, answer in zip(upstreams, answers, strict=True):
        for model in [*dicts(answer), *_aliases_of(upstream)]:
            name = as_str(model.get("id"))
            if name and (target.upstream or routes.find(name) is upstream):
                models.setdefault(name, model)
    failed = {each.name: answer for each, answer in zip(upstreams, answers, strict=True) if isinstance(answer, int)}
    if len(failed) == len(upstreams) and not models:
        status = min(failed.values()) if len(set(failed.values())) == 1 else 502
        raise ToolstitchError("upstream_error", f"No upstream listed its models: {', '.join(failed)}.", status=status)
    missing = [(b"x-toolstitch-unavailable", ", ".join(failed).encode())] if failed else []
    body = relay.downstream.api.model_list.body(list(models.values()), _as_date)
    await relay.downstream.respond_json(body, headers=missing)


def _as_date(seconds: int) -> str:
    return datetime.fromtimestamp(min(seconds, _LAST_SECOND), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _aliases_of(upstream: Provider) -> list[Json]:
    """A pattern with a wildcard is no name that a client could pick."""
    names = [pattern for pattern in upstream.settings.aliases if not set(pattern) & set("*?[")]
    return [{"id": name, "object": "model", "created": 0, "owned_by": upstream.name} for name in names]


async def _ask(relay: Relay, upstream: Provider, headers: Headers) -> list[Json] | int:
    client_api, known_api = relay.downstream.api, APIS.get(upstream.settings.quirks.api or "")
    if known_api:
        headers = headers_toward(known_api, client_api, headers)
    answer = await _models_of(upstream, headers)
    if isinstance(answer, int) and client_api.own_headers and not known_api:
        answer = await _models_of(upstream, without_own_headers(client_api, headers))
    if isinstance(answer, int):
        log(logging.WARNING, "an upstream did not list its models", upstream=upstream.name, status=answer)
    return answer


async def _models_of(upstream: Provider, headers: Headers) -> list[Json] | int:
    """Its models, or the status of its failure."""
    listing = await upstream.list_models(api_of_headers(headers).model_list.query, headers)
    if listing.models is not None:
        return listing.models
    return listing.status if 400 <= listing.status <= 599 else 502
