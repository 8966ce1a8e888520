"""Which headers and keys cross the proxy. Headers stay lists of pairs, so that repeated fields survive."""

import hashlib
import logging
import re
import secrets
import uuid
from collections.abc import Collection
from functools import lru_cache
from urllib.parse import parse_qsl, unquote_to_bytes, urlsplit

from toolstitch.config.model import Config, Upstream
from toolstitch.model.api import Api

Headers = list[tuple[bytes, bytes]]

CREDENTIALS = frozenset((b"authorization", b"api-key", b"x-api-key", b"x-goog-api-key", b"ocp-apim-subscription-key"))
# The token is this process's own, so two proxies may be chained while a loop is still caught.
VIA = b"1.1 toolstitch-" + secrets.token_hex(4).encode()
JSON_TYPE = (b"content-type", b"application/json")
UNCOMPRESSED = (b"accept-encoding", b"identity")
RELEASE = b"x-toolstitch-release"
RESENT = (b"x-toolstitch-resent", b"true")

_HOP_BY_HOP = frozenset(
    b"connection keep-alive proxy-authenticate proxy-authorization proxy-connection te trailer transfer-encoding "
    b"upgrade".split()
)
_NOT_FORWARDED = _HOP_BY_HOP | {b"host", b"cookie", b"expect", b"origin", b"referer", RELEASE}
_NOT_RELAYED = _HOP_BY_HOP | {b"set-cookie", b"date", b"server", b"alt-svc", b"strict-transport-security"}
_ABOUT_THE_BODY = frozenset(
    b"content-length content-encoding content-type content-md5 content-digest digest etag accept-encoding".split()
)
_NEVER_PRIVATE = frozenset(b"accept user-agent via traceparent tracestate anthropic-version anthropic-beta".split())
_IDEMPOTENCY_KEYS = (b"idempotency-key", b"x-idempotency-key")
_is_token = re.compile(rb"[\w!#$%&'*+.^`|~-]+").fullmatch
_has_control = re.compile(rb"[\x00-\x08\x0a-\x1f\x7f]").search


def first(headers: Headers, name: bytes) -> bytes:
    for key, value in headers:
        if key == name:
            return value
    return b""


def as_lines(headers: Headers) -> bytes:
    """The headers as HTTP/1.1 has them, up to the empty line. Raises ValueError if one could forge another."""
    lines = b"\r\n".join(map(b": ".join, headers)) + b"\r\n\r\n"
    if lines.count(b"\n") + lines.count(b"\r") + lines.count(0) != 2 * len(headers) + 2:
        raise ValueError("A header holds a line break or a null byte.")
    return lines


def _named_by(connection: bytes) -> set[bytes]:
    """The headers that a `Connection` header marks as meant for one hop."""
    return {token.strip() for token in connection.lower().split(b",")}


def for_upstream(headers: Headers, replaced: Collection[bytes] = ()) -> Headers:
    """The headers that go on, without those that the upstream's settings replace."""
    kept, for_one_hop = [], set()
    for pair in headers:
        name = pair[0]
        if name == b"connection":
            for_one_hop |= _named_by(pair[1])
        elif name not in _NOT_FORWARDED and name not in replaced:
            kept.append(pair)
    if for_one_hop - _HOP_BY_HOP:
        kept = [pair for pair in kept if pair[0] not in for_one_hop]
    if b"via" not in replaced:
        kept.append((b"via", VIA))
    return kept


def without_client_key(headers: Headers) -> Headers:
    """The few headers for an upstream that the client did not choose. Any other may hold a key or an account."""
    return [(key, value) for key, value in headers if key in _NEVER_PRIVATE]


def for_client(headers: Headers) -> Headers:
    """Those of a reply's headers that may cross, with names in lower case."""
    kept, for_one_hop = [], set()
    for given_name, value in headers:
        if name := _relayed_name(given_name):
            if not _has_control(value):
                kept.append((name, value))
        elif given_name.lower() == b"connection":
            for_one_hop |= _named_by(value)
    return [pair for pair in kept if pair[0] not in for_one_hop] if for_one_hop else kept


@lru_cache(maxsize=128)
def _relayed_name(name: bytes) -> bytes:
    name = name.lower()
    is_relayed = _is_token(name) and name not in _NOT_RELAYED and not name.startswith(b"access-control-")
    return name if is_relayed else b""


def for_new_body(headers: Headers) -> Headers:
    """Drop what described a body that is being replaced."""
    return [(key, value) for key, value in headers if key not in _ABOUT_THE_BODY]


def for_further_request(headers: Headers, number: int, body: bytes) -> Headers:
    """Derive a new idempotency key. Under the client's, an upstream would refuse or replay the rejected reply."""

    def derived(key: bytes) -> bytes:
        digest = hashlib.sha256(b"%b %d " % (key, number))
        digest.update(body)
        return str(uuid.UUID(bytes=digest.digest()[:16], version=4)).encode()

    return [(name, derived(value) if name in _IDEMPOTENCY_KEYS else value) for name, value in headers]


def forbidding_a_retry(headers: Headers) -> Headers:
    """Add `x-should-retry: false`, which the OpenAI and Anthropic SDKs obey ahead of the status."""
    return [*(pair for pair in headers if pair[0] != b"x-should-retry"), (b"x-should-retry", b"false")]


def is_json(content_type: bytes) -> bool:
    if content_type == JSON_TYPE[1]:
        return True
    media_type = content_type.partition(b";")[0].strip().lower()
    return media_type.startswith(b"application/") and (media_type == JSON_TYPE[1] or media_type.endswith(b"+json"))


# Where keys are, in an upstream's settings and in a request, and which of a client's an upstream may see.


# What `run` gives a command that must have some key.
STAND_IN_KEY = "toolstitch"
CLAUDE_SIGN_IN = b"sk-ant-oat"
ANTHROPIC_HOST = "api.anthropic.com"

looks_secret = re.compile(r"auth|key|token|secret|sig|password|cookie|^code$", re.IGNORECASE).search
_names_a_credential = re.compile(
    rb"(?:key|token|secret|password|passwd|passphrase|credentials?|jwt|bearer|auth|authori[sz]ation|authentication)"
    rb"\d*(?:$|[-_.])"
).search
# These change from one request to the next, and would split one user into many.
_is_per_request = re.compile(
    rb"idempoten|dedup|websocket|[cx]srf|captcha|(?:^|[-_.])"
    rb"(?:nonce|timestamp|date|signature|trace|span|correlation|request[-_]id|cache|affinity|routing|partition|shard"
    rb"|sticky|continuation|page|count|limit|budget|max)(?:$|[-_.])|^(?:x-)?request-(?:key|token)$"
).search
# Portkey's configuration, which may hold the provider's key, and Bifrost's virtual key.
_NOT_SAID_BY_NAME = (b"x-portkey-config", b"x-bf-vk")
_KEY_PARAMETERS = frozenset((b"key", b"api_key", b"api-key", b"apikey", b"access_token", b"subscription-key"))
_SIGN_IN_KEPT = (
    "a claude.ai sign-in was not passed on, since the upstream is not Anthropic; put the upstream's key in "
    "ANTHROPIC_AUTH_TOKEN, or set pass_claude_sign_in (--pass-claude-sign-in) if it is meant to get the sign-in"
)
_FOREIGN_KEY_KEPT = (
    "the command's key was not passed on, since it is another provider's; give the upstream's own with --api-key, "
    "or add --pass-client-key if it is meant to get this one"
)
_SECOND_KEY_KEPT = (
    "a key that came beside a client key was not passed on; set pass_client_key (--pass-client-key) if the upstream "
    "is meant to get it"
)


@lru_cache(maxsize=128)
def carries_a_key(header_name: bytes) -> bool:
    if header_name in _NOT_SAID_BY_NAME:
        return True
    name = header_name.replace(b"portkey", b"")
    return bool(_names_a_credential(name)) and not _is_per_request(name)


def secrets_of(upstream: Upstream) -> list[str]:
    named = [*upstream.headers.items(), *upstream.query.items(), *parse_qsl(urlsplit(upstream.base_url).query)]
    values = [upstream.api_key, *(value.removeprefix("Bearer ") for name, value in named if looks_secret(name))]
    return [value for value in values if value]


def key_in(header_value: bytes) -> bytes:
    return (header_value[7:] if header_value[:7].lower() == b"bearer " else header_value).strip()


def takes_claude_sign_in(upstream: Upstream) -> bool:
    url = urlsplit(upstream.base_url)
    return upstream.pass_claude_sign_in or (url.scheme, url.hostname) == ("https", ANTHROPIC_HOST)


class KeyHeaders:
    """Finds the keys that a client presents, under one configuration's names for them."""

    def __init__(self, config: Config) -> None:
        named = (upstream.api_key_header for upstream in config.upstreams.values())
        self._names = CREDENTIALS | {name.encode() for name in named if name}

    def is_credential(self, header_name: bytes) -> bool:
        return header_name in self._names or carries_a_key(header_name)

    def presented(self, headers: Headers) -> Headers:
        """The keys in the headers that are meant for one, by header."""
        return sorted((name, key_in(value)) for name, value in headers if name in self._names)

    def identity(self, headers: Headers, query: bytes) -> bytes:
        """All of a client's keys. Stored entries are found by these bytes, so their order must stay."""
        meant, for_gateways = [], []
        for name, value in headers:
            if name in self._names:
                meant.append((name, key_in(value)))
            elif value and carries_a_key(name):
                for_gateways.append((name, value))
        meant.sort()
        keys = [key for _, key in meant]
        if query:
            keys += [value.encode() for name, value in parse_qsl(query.decode("latin-1")) if looks_secret(name)]
        if for_gateways:
            forwarded = for_upstream(headers)
            keys += [key_in(value) for name, value in sorted(for_gateways) if (name, value) in forwarded]
        return b"\n".join(keys)


class KeyFilter:
    """Takes the keys that are not meant for one upstream out of a client's headers and query."""

    def __init__(self, name: str, upstream: Upstream, client_keys: Collection[str]) -> None:
        self._name = name
        self._client_keys = {key.encode() for key in client_keys}
        self._takes_sign_in = takes_claude_sign_in(upstream)
        self._is_foreign = re.compile("|".join(upstream.foreign_keys).encode() or b"(?!)").fullmatch
        # Where SDKs put a key unasked. A gateway's header is one that the user set for this address.
        self._sdk_places = CREDENTIALS | _KEY_PARAMETERS | {(upstream.api_key_header or "authorization").encode()}
        self._takes_sdk_keys = upstream.pass_client_key or not client_keys
        self._needs_a_key = not upstream.api_key
        self._warned: set[str] = set()

    def headers(self, headers: Headers) -> Headers:
        kept = []
        for name, value in without_stand_in(headers):
            may_be_a_key = name in self._sdk_places or carries_a_key(name) or value.find(CLAUDE_SIGN_IN) >= 0
            if not may_be_a_key or self._may_pass(name, value):
                kept.append((name, value))
        return kept

    def query(self, query: bytes) -> bytes:
        kept = []
        for pair in query.split(b"&"):
            name, _, value = map(unquote_to_bytes, pair.partition(b"="))
            if self._may_pass(name.lower(), value):
                kept.append(pair)
        return b"&".join(kept)

    def _may_pass(self, name: bytes, value: bytes) -> bool:
        if value.find(CLAUDE_SIGN_IN) >= 0 and not self._takes_sign_in:
            return self._withhold(_SIGN_IN_KEPT)
        is_sdk_place = name in self._sdk_places
        if not (is_sdk_place or carries_a_key(name)):
            return True
        key = key_in(value)
        if key in self._client_keys:
            return False
        if is_sdk_place and not self._takes_sdk_keys:
            return self._withhold(_SECOND_KEY_KEPT)
        # A sign-in that has come this far has its own permission.
        if self._is_foreign(key) and CLAUDE_SIGN_IN not in key:
            return self._withhold(_FOREIGN_KEY_KEPT)
        return True

    def _withhold(self, why: str) -> bool:
        """Say why once, since the upstream's 401 will not."""
        if self._needs_a_key and why not in self._warned:
            self._warned.add(why)
            logging.getLogger("toolstitch").warning(why, extra={"fields": {"upstream": self._name}})
        return False


# A client's headers and query, for an upstream that is asked in another API.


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
    if first(headers, b"x-api-key") in (b"", _STAND_IN) or key_in(first(headers, b"authorization")) != _STAND_IN:
        return headers
    return [pair for pair in headers if pair[0] != b"authorization"]
