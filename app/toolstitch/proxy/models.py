"""GET /v1/models: what can be asked for, over every upstream, in the form of the client's API."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime

import httpx

from toolstitch.apis.messages.api import MESSAGES
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_count, as_dict, as_str, dicts, loads
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.report.log import log
from toolstitch.proxy.relay import Relay
from toolstitch.upstream.api_headers import from_messages, speaks_messages, to_messages
from toolstitch.upstream.headers import Headers, for_new_body
from toolstitch.upstream.provider import Provider

# The list of models in each API's form, from entries in either.

_LAST_SECOND = 253402300799


def openai_list(models: list[Json]) -> Json:
    required = {"object": "model", "created": 0, "owned_by": "unknown"}
    return {"object": "list", "data": [{**required, **each} if _is_anthropic(each) else each for each in models]}


def anthropic_list(models: list[Json]) -> Json:
    data = [each if _is_anthropic(each) else _as_anthropic(each) for each in models]
    first, last = (data[0]["id"], data[-1]["id"]) if data else (None, None)
    return {"data": data, "has_more": False, "first_id": first, "last_id": last}


def _is_anthropic(model: Json) -> bool:
    return model.get("type") == "model" and "created_at" in model


def _as_anthropic(model: Json) -> Json:
    created = datetime.fromtimestamp(min(as_count(model.get("created")), _LAST_SECOND), UTC)
    return {
        "type": "model",
        "id": model["id"],
        "display_name": model.get("display_name") or model.get("name") or model["id"],
        "created_at": created.strftime("%Y-%m-%dT%H:%M:%SZ"),
    }


_SECONDS = 10
# Anthropic's list comes in pages of 20 unless it is asked for more.
_WHOLE_LIST = b"limit=1000"


def is_own_list(relay: Relay, routes: UpstreamTable, target: Target) -> bool:
    """False where one upstream's list is right as it comes."""
    upstream = target.upstream or routes.only
    if upstream is None or relay.client.api is MESSAGES or upstream.settings.quirks.api == MESSAGES.name:
        return True
    return bool(upstream.settings.aliases or (upstream.settings.models and not target.upstream))


async def list_models(
    relay: Relay, routes: UpstreamTable, target: Target, is_credential: Callable[[bytes], bool]
) -> None:
    """An upstream that fails is left out, and named in a header."""
    await relay.client.read_body(relay.limits.max_request_bytes)
    upstreams = [target.upstream] if target.upstream else list(routes.upstreams.values())
    # The client's key is one provider's, and must not be shown to the others.
    keyless = [upstream for upstream in upstreams if not upstream.secrets]
    trusted = keyless[0] if len(keyless) == 1 else routes.find("")
    headers = [*for_new_body(relay.client.headers), (b"accept-encoding", b"identity")]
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
    form = anthropic_list if relay.client.api is MESSAGES else openai_list
    await relay.client.respond_json(form(list(models.values())), headers=missing)


def _aliases_of(upstream: Provider) -> list[Json]:
    """A pattern with a wildcard is no name that a client could pick."""
    names = [pattern for pattern in upstream.settings.aliases if not set(pattern) & set("*?[")]
    return [{"id": name, "object": "model", "created": 0, "owned_by": upstream.name} for name in names]


async def _ask(relay: Relay, upstream: Provider, headers: Headers) -> list[Json] | int:
    most_bytes = relay.limits.max_event_bytes
    api = upstream.settings.quirks.api
    if api:
        headers = to_messages(headers) if api == MESSAGES.name else from_messages(headers)
    answer = await models_of(upstream, headers, most_bytes)
    if isinstance(answer, int) and speaks_messages(headers) and not api:
        answer = await models_of(upstream, from_messages(headers), most_bytes)
    if isinstance(answer, int):
        log(logging.WARNING, "an upstream did not list its models", upstream=upstream.name, status=answer)
    return answer


async def models_of(upstream: Provider, headers: Headers, most_bytes: int) -> list[Json] | int:
    """Its models, or the status of its failure."""
    body, status = bytearray(), 502
    query = _WHOLE_LIST if speaks_messages(headers) else b""
    try:
        async with asyncio.timeout(min(_SECONDS, upstream.timeouts.headers)):
            response = await upstream.send("GET", "models", query, headers, b"")
            try:
                async for data in response.aiter_bytes():
                    body += data
                    if len(body) > most_bytes:
                        break
            finally:
                await response.aclose()
        if response.is_success:
            listed = loads(bytes(body))
            return dicts(listed if isinstance(listed, list) else as_dict(listed).get("data"))
        status = response.status_code if response.is_error else status
    except (ToolstitchError, httpx.HTTPError, TimeoutError, ValueError):
        pass
    return status
