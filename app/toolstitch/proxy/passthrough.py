"""The routes that are relayed unchanged, but for a model's alias."""

import re
from collections.abc import AsyncIterator
from urllib.parse import quote

from toolstitch.base.errors import over_limit
from toolstitch.base.jsonio import as_dict, as_str, dumps, loads
from toolstitch.memory.stores import OptionalStore
from toolstitch.proxy.memory_limit import Claim
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.store.scoped import Store
from toolstitch.upstream.headers import UNCOMPRESSED, Headers, first, is_json

_FORMS_WITH_A_MODEL = ("audio", "images", "videos")
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_LONGEST_FIELD = 1024
_find_model_field = re.compile(rb'name="?model"?\r\n(?:[^\r\n]+\r\n)*\r\n([^\r\n]{1,256})\r\n').search


async def pass_through(relay: Relay, routes: UpstreamTable, target: Target, store: Store) -> None:
    """Relay a request, reading only as much of its body as it takes to find the model."""
    downstream = relay.downstream
    must_route = target.upstream is None and not (routes.only and not routes.only.settings.models)
    known = target.upstream or routes.only
    needs_model = must_route or bool(known and known.settings.aliases)
    body: bytes | AsyncIterator[bytes] = downstream.body_chunks()
    # What has been read of the body: all of its JSON, or a form as far as its model.
    head = b""
    model = "/".join(target.segments[1:]) if target.segments[:1] == ("models",) else ""
    if downstream.header(b"content-length") in (b"", b"0") and not downstream.header(b"transfer-encoding"):
        body = await downstream.read_body(relay.limits.max_request_bytes)
    elif needs_model and is_json(downstream.header(b"content-type")):
        head = await downstream.read_body(relay.limits.max_request_bytes)
        model, body = _model_in_json(head), b""
    elif needs_model and target.segments and target.segments[0] in _FORMS_WITH_A_MODEL:
        body = downstream.body_chunks()
        model, head = await _peek_at_form(body, downstream.claim, relay.limits.max_request_bytes)
    downstream.model = model
    owner = None
    if must_route and not model and target.response_id:
        entries = OptionalStore(store, "", downstream.identity)
        (owner,) = await entries.get([f"owner:{target.response_id}"], "a stored response's upstream is unknown")
    upstream = routes.upstreams.get(as_str(owner)) or routes.choose(target, model)
    path, headers = target.path, downstream.headers
    alias = upstream.alias_for(model)
    if alias and head:
        renamed = _json_with_model(head, alias) if isinstance(body, bytes) else _form_with_model(head, alias)
        head, headers = renamed, _longer_by(headers, len(renamed) - len(head))
    elif alias:
        path = f"models/{quote(alias, '/:@')}"
    if downstream.method in _SAFE_METHODS and isinstance(body, bytes):
        body = head + body
    else:
        # An upload takes a new connection and is never resent: it may start a job, or be billed.
        if isinstance(body, bytes) and not first(headers, b"content-length"):
            headers = [*headers, (b"content-length", b"%d" % len(head))]
        body = _joined(head, None if isinstance(body, bytes) else body)
    if upstream.hidden:
        # A compressed reply could not be searched for the stored key.
        headers = [pair for pair in headers if pair[0] != b"accept-encoding"] + [UNCOMPRESSED]
    reply = await relay.open(upstream, downstream.method, path, headers, body, downstream.query)
    await relay.pass_through(reply)


def _model_in_json(body: bytes) -> str:
    try:
        return as_str(as_dict(loads(body)).get("model"))
    except ValueError:
        return ""


async def _peek_at_form(chunks: AsyncIterator[bytes], claim: Claim, limit: int) -> tuple[str, bytes]:
    """Read a form as far as its model. That may come after the file."""
    head, found = bytearray(), None
    async for chunk in chunks:
        claim.hold_request(3 * (len(head) + len(chunk)))
        head += chunk
        if found := _find_model_field(head, max(0, len(head) - len(chunk) - _LONGEST_FIELD)):
            break
        if len(head) > limit:
            raise over_limit("What comes before this form's `model`", "max_request_bytes", limit, 413)
    return found.group(1).decode(errors="replace") if found else "", bytes(head)


async def _joined(head: bytes, rest: AsyncIterator[bytes] | None) -> AsyncIterator[bytes]:
    if head:
        yield head
    if rest:
        async for chunk in rest:
            yield chunk


def _json_with_model(body: bytes, model: str) -> bytes:
    return dumps({**loads(body), "model": model})


def _form_with_model(head: bytes, model: str) -> bytes:
    found = _find_model_field(head)
    assert found
    return head[: found.start(1)] + model.encode() + head[found.end(1) :]


def _longer_by(headers: Headers, count: int) -> Headers:
    length = first(headers, b"content-length")
    if not length:
        return headers
    others = [pair for pair in headers if pair[0] != b"content-length"]
    return [*others, (b"content-length", b"%d" % (int(length) + count))]
