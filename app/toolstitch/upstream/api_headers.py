"""Fits a client's headers and query to an upstream that is asked in another API."""

from toolstitch.model.api import Api
from toolstitch.upstream.credentials import CLAUDE_SIGN_IN, STAND_IN_KEY, key_in
from toolstitch.upstream.headers import Headers, first

_STAND_IN = STAND_IN_KEY.encode()


def headers_toward(upstream: Api, client: Api, headers: Headers) -> Headers:
    """A client's headers with those that the upstream's API requires, and without those that only its own API has."""
    if upstream.own_headers:
        version = upstream.own_headers.version
        return headers if first(headers, version[0]) else [*headers, version]
    return without_own_headers(client, headers)


def query_toward(upstream: Api, client: Api, query: bytes) -> bytes:
    """A client's query without the parameters that only its own API has."""
    if upstream is client or not client.own_headers:
        return query
    own = client.own_headers.query_parameters
    return b"&".join(pair for pair in query.split(b"&") if pair.partition(b"=")[0] not in own)


def without_own_headers(api: Api, headers: Headers) -> Headers:
    """The headers without those that only `api` has. Its key becomes a bearer token, unless there is one."""
    own = api.own_headers
    if own is None:
        return headers
    kept = [(name, value) for name, value in headers if name != own.key and not name.startswith(own.prefix)]
    key = first(headers, own.key)
    token = key_in(first(headers, b"authorization"))
    has_token = token.lower() not in (b"", b"bearer", _STAND_IN) and not token.startswith(CLAUDE_SIGN_IN)
    if has_token or not key:
        return kept
    return [*(pair for pair in kept if pair[0] != b"authorization"), (b"authorization", b"Bearer " + key)]


def without_stand_in(headers: Headers) -> Headers:
    """Anthropic's SDKs send the token that `run` sets beside a program's real key, and it must not hide that."""
    if key_in(first(headers, b"authorization")) != _STAND_IN or first(headers, b"x-api-key") in (b"", _STAND_IN):
        return headers
    return [pair for pair in headers if pair[0] != b"authorization"]
