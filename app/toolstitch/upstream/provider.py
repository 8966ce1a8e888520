"""One configured provider: its address, credentials and quirks."""

import asyncio
import re
import ssl
from collections.abc import AsyncIterable, Callable, Collection
from dataclasses import fields
from fnmatch import fnmatchcase, translate
from functools import lru_cache
from urllib.parse import quote, unquote_plus, urlencode

import httpx

from toolstitch.base.errors import ToolstitchError, bad_request
from toolstitch.base.redaction import Secrets
from toolstitch.config import model
from toolstitch.model.context import Policy
from toolstitch.providers.quirks import Quirks
from toolstitch.upstream import headers as header_rules
from toolstitch.upstream.headers import CREDENTIALS, Headers, KeyFilter, key_in, secrets_of, without_stand_in

# In a request's extensions: what a transport calls before it sends that request a second time.
ON_RESEND = "toolstitch.on_resend"
_RETRY_PAUSES = (0.05, 0.25)
_URL_SAFE = "/%:@!$&'()*+,;=?[]"


def matches(model_name: str, pattern: str) -> bool:
    return fnmatchcase(model_name.lower(), pattern.lower())


class Provider:
    """One upstream: it knows which models it serves and with which quirks, and sends requests with its own key."""

    def __init__(
        self,
        name: str,
        settings: model.Upstream,
        limits: model.Limits,
        transport: httpx.AsyncBaseTransport,
        client_keys: Collection[str] = (),
    ) -> None:
        self.name = name
        self.settings = settings
        self.timeouts = settings.timeouts
        self.transport = transport
        # By API and model: until when that route is not tried.
        self.missing_routes: dict[tuple[str, str], float] = {}
        self.hinted_text_calls = False
        # Who takes over, and with which model.
        self.fallback: list[tuple[Provider, str | None]] = []
        self.secrets = secrets_of(settings)
        self.hidden = Secrets(self.secrets)
        self._limits = limits
        self._keys = KeyFilter(name, settings, client_keys)
        self._base, _, base_query = settings.base_url.partition("?")
        self._query = [pair for pair in (*base_query.split("&"), *urlencode(settings.query).split("&")) if pair]
        self._key_header = (settings.api_key_header or "authorization").encode()
        self._own_headers = [(key.encode(), value.encode()) for key, value in settings.headers.items()]
        self._replaced = {key for key, _ in self._own_headers}
        if settings.api_key:
            self._own_headers.append(self._credential(settings.api_key.encode()))
            self._replaced |= {*CREDENTIALS, self._key_header}
        patterns = [translate(pattern.lower()) for pattern in (*settings.models, *settings.aliases)]
        self._match_model = re.compile("|".join(patterns) or "(?!)").match
        self.rules_for = lru_cache(maxsize=256)(self._rules_for)
        self._url = lru_cache(maxsize=32)(self._build_url)

    def serves(self, model_name: str) -> bool:
        return self._match_model(model_name.lower()) is not None

    def alias_for(self, model_name: str) -> str:
        """The name that goes upstream in its place; empty if it goes as it is."""
        for pattern, name in self.settings.aliases.items():
            if model_name and matches(model_name, pattern):
                return name
        return ""

    def _rules_for(self, model_name: str) -> tuple[Quirks, Policy]:
        quirks = self.settings.quirks
        for pattern, layer in self.settings.model_quirks.items():
            if matches(model_name, pattern):
                quirks = quirks.overlaid(layer)
        known = {**dict(quirks), **dict(self._limits), "text_calls": quirks.text_calls or quirks.tools_by_prompt}
        return quirks, Policy(**{each.name: known[each.name] for each in fields(Policy) if each.name in known})

    async def send(
        self,
        method: str,
        path: str,
        query: bytes,
        headers: Headers,
        body: bytes | AsyncIterable[bytes],
        on_resend: Callable[[], None] | None = None,
    ) -> httpx.Response:
        """Send a request, and return as soon as the reply's headers are in.

        It goes straight to the transport: an httpx client would add a cookie jar that is shared between users.
        """
        request = httpx.Request(
            method,
            self._url(path, query),
            headers=self._headers(headers),
            content=body,
            extensions={"timeout": {"connect": self.timeouts.connect}, ON_RESEND: on_resend},
        )
        pauses = iter(_RETRY_PAUSES)
        while True:
            try:
                return await self.transport.handle_async_request(request)
            except httpx.ConnectError as error:
                # Only a request that never left is safe to send again.
                pause = None if isinstance(error.__cause__, ssl.SSLError) else next(pauses, None)
                if pause is None:
                    raise self.error("upstream_unreachable", f"Could not connect: {error}") from None
                await asyncio.sleep(pause)
            except httpx.TimeoutException:
                message = f"No connection within {self.timeouts.connect:g} s (timeouts.connect)."
                raise self.error("upstream_timeout", message, 504) from None
            except httpx.ProxyError:
                raise self.error("upstream_unreachable", "The outbound proxy refused the connection.") from None
            except httpx.RemoteProtocolError:
                raise self.error("upstream_invalid", "Its reply is not HTTP.") from None
            except httpx.TransportError:
                raise self.error("upstream_truncated", "The connection closed before any reply.") from None

    def without_secrets(self, headers: Headers) -> Headers:
        if not self.secrets:
            return headers
        return [(name, self._header_without_secrets(name, value)) for name, value in headers]

    def _header_without_secrets(self, name: bytes, value: bytes) -> bytes:
        if name == b"location":
            # A redirect tends to repeat the request's query, stored key and all, however short that is.
            place = unquote_plus(value.decode("latin-1"))
            if self.hidden.are_in(value) or any(secret in place for secret in self.secrets):
                value = value.partition(b"?")[0]
        return self.hidden.redact(value)

    def error(self, code: str, message: str, status: int = 502) -> ToolstitchError:
        return ToolstitchError(code, message, status=status).name_upstream(self.name)

    def _build_url(self, path: str, query: bytes) -> httpx.URL:
        fixed = {unquote_plus(pair.partition("=")[0]) for pair in self._query}
        pairs = quote(self._keys.query(query), _URL_SAFE).split("&")
        theirs = [pair for pair in pairs if pair and unquote_plus(pair.partition("=")[0]) not in fixed]
        joined = "&".join((*theirs, *self._query))
        try:
            return httpx.URL(f"{self._base}/{path}" + (f"?{joined}" if joined else ""))
        except httpx.InvalidURL:
            raise bad_request("The request's path or query is not valid in a URL.") from None

    def _credential(self, key: bytes) -> tuple[bytes, bytes]:
        return self._key_header, b"Bearer " + key if self._key_header == b"authorization" else key

    def _headers(self, incoming: Headers) -> Headers:
        headers = [pair for pair in header_rules.for_upstream(incoming) if pair[0] not in self._replaced]
        headers = self._keys.headers(without_stand_in(headers))
        if self._key_header != b"authorization" and not header_rules.first(headers, self._key_header):
            # SDKs send a key only as a bearer token. Entra tokens, which have dots, must stay one.
            bearer = key_in(header_rules.first(headers, b"authorization"))
            if bearer and bearer.count(b".") != 2 and self._key_header not in self._replaced:
                headers = [pair for pair in headers if pair[0] != b"authorization"] + [self._credential(bearer)]
        return headers + self._own_headers
