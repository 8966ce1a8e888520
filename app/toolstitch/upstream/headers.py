"""Which headers cross the proxy. Headers stay lists of pairs, so that repeated fields survive."""

import hashlib
import re
import secrets
import uuid
from collections.abc import Iterable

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


def _without(headers: Headers, names: frozenset[bytes]) -> Headers:
    for key, value in headers:
        if key == b"connection":
            names = names | {token.strip() for token in value.lower().split(b",")}
    return [(key, value) for key, value in headers if key not in names]


def for_upstream(headers: Headers) -> Headers:
    return [*_without(headers, _NOT_FORWARDED), (b"via", VIA)]


def without_client_key(headers: Headers) -> Headers:
    """The few headers for an upstream that the client did not choose. Any other may hold a key or an account."""
    return [(key, value) for key, value in headers if key in _NEVER_PRIVATE]


def for_client(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    safe = [(key.lower(), value) for key, value in headers if _is_token(key) and not _has_control(value)]
    return [(key, value) for key, value in _without(safe, _NOT_RELAYED) if not key.startswith(b"access-control-")]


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
    media_type = content_type.partition(b";")[0].strip().lower()
    return media_type == b"application/json" or (
        media_type.startswith(b"application/") and media_type.endswith(b"+json")
    )
