"""One configured provider: its address, credentials and quirks."""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import AsyncIterable, Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import fields
from fnmatch import fnmatchcase, translate
from functools import lru_cache, partial
from urllib.parse import quote, unquote_plus, urlencode

import httpx

from toolstitch.base.errors import ToolstitchError, bad_request
from toolstitch.base.jsonio import as_dict, dicts, loads
from toolstitch.base.redaction import Secrets
from toolstitch.config import model
from toolstitch.config.profiles import with_recognised_profile
from toolstitch.model.context import Policy
from toolstitch.providers.quirks import Quirks
from toolstitch.upstream.headers import (
    CREDENTIALS,
    UNCOMPRESSED,
    Headers,
    KeyFilter,
    first,
    for_client,
    for_upstream,
    key_in,
    secrets_of,
)
from toolstitch.upstream.recognition import Listing, Recogniser, Software
from toolstitch.upstream.reply import UpstreamReply
from toolstitch.upstream.transport import AnyTransport, Outgoing, Response, adapted

OWN_USER_AGENT = (b"user-agent", b"toolstitch")
_LIST_SECONDS = 10
_REFUSALS = (400, 404, 422)
_FINGERPRINTED_PATH = "chat/completions"
_RETRY_PAUSES = (0.05, 0.25)
_URL_SAFE = "/%:@!$&'()*+,;=?[]"


def matches(model_name: str, pattern: str) -> bool:
    return fnmatchcase(model_name.lower(), pattern.lower())


def _software_of(headers: Headers) -> Software:
    given = {name.lower(): value for name, value in headers}
    return given.get(b"server", b""), given.get(b"x-powered-by", b"")


class Provider:
    """One upstream: it knows which models it serves and with which quirks, and sends requests with its own key."""

    def __init__(
        self,
        name: str,
        settings: model.Upstream,
        limits: model.Limits,
        transport: AnyTransport,
        client_keys: Collection[str] = (),
        own_profiles: Mapping[str, model.Profile] | None = None,
    ) -> None:
        self.name = name
        self.configured = settings
        # With the profile of the server that was recognised, if any.
        self.settings = settings
        self.recogniser = None if settings.profile else Recogniser(self._announce_profile)
        self._own_profiles = own_profiles or {}
        self.timeouts = settings.timeouts
        self.transport = adapted(transport, settings.base_url)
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
        self._replaced = frozenset(key for key, _ in self._own_headers)
        if settings.api_key:
            self._own_headers.append(self._credential(settings.api_key.encode()))
            self._replaced |= {*CREDENTIALS, self._key_header}
        patterns = [translate(pattern.lower()) for pattern in (*settings.models, *settings.aliases)]
        self._match_model = re.compile("|".join(patterns) or "(?!)").match
        self.rules_for = lru_cache(maxsize=256)(self._rules_for)
        self._target = lru_cache(maxsize=32)(self._build_target)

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
        # Only a `text_calls: false` that is said outright forbids it.
        known["seeks_text_calls"] = known["text_calls"] or "text_calls" not in quirks.model_fields_set
        return quirks, Policy(**{each.name: known[each.name] for each in fields(Policy) if each.name in known})

    @property
    def is_due_for_recognition(self) -> bool:
        return self.recogniser is not None and time.monotonic() >= self.recogniser.due_at

    async def recognise(
        self, keys: Headers | None = None, query: bytes = b"", *, is_for_a_request: bool = True
    ) -> None:
        """Find out which server this is, if that is due, and apply its profile. It takes a moment at most."""
        if self.recogniser and self.is_due_for_recognition:
            headers = [*(keys or ()), OWN_USER_AGENT, UNCOMPRESSED]
            await self.recogniser.look(partial(self.list_models, query, headers, is_own=True), is_for_a_request)

    def go_on_from(self, earlier: "Provider") -> None:
        """Keep what was recognised before a reload, if the address is the same."""
        if self.recogniser and earlier.recogniser and self.configured.base_url == earlier.configured.base_url:
            self.recogniser.go_on_from(earlier.recogniser)
            self._apply_profile(self.recogniser.profile)

    def _apply_profile(self, name: str) -> None:
        self.settings = with_recognised_profile(self.configured, name, self._own_profiles) if name else self.configured
        self.rules_for.cache_clear()
        self.missing_routes.clear()

    def _announce_profile(self, name: str) -> None:
        self._apply_profile(name)
        message = "recognised the server, and applied its profile" if name else "the server is no longer a known one"
        fields = {"upstream": self.name, "profile": name or "none"}
        logging.getLogger("toolstitch").info(message, extra={"fields": fields})

    async def list_models(self, query: bytes, headers: Headers, *, is_own: bool = False) -> Listing:
        """Ask for the upstream's models. A failure is in the result, and is not raised."""
        body = bytearray()
        try:
            async with asyncio.timeout(min(_LIST_SECONDS, self.timeouts.headers)):
                request = self._outgoing("GET", "models", query, headers, b"")
                request.is_own = is_own
                status, reply_headers, stream = await self._send(request)
                reply = UpstreamReply(status, for_client(reply_headers), stream, self._limits)
                try:
                    async for data in reply.body():
                        body += data
                        if len(body) > self._limits.max_event_bytes:
                            break
                finally:
                    await reply.close()
        except ToolstitchError as error:
            return Listing(0, is_reachable=error.code != "upstream_unreachable")
        except (httpx.HTTPError, TimeoutError):
            return Listing(0)
        models = None
        if reply.is_success:
            with suppress(ValueError, RecursionError):
                listed = loads(bytes(body))
                models = dicts(listed if isinstance(listed, list) else as_dict(listed).get("data"))
        return Listing(status, models, _software_of(reply_headers))

    async def close(self) -> None:
        if self.recogniser:
            await self.recogniser.close()
        await self.transport.aclose()

    async def send(
        self,
        method: str,
        path: str,
        query: bytes,
        headers: Headers,
        body: bytes | AsyncIterable[bytes],
        on_resend: Callable[[], None] | None = None,
    ) -> UpstreamReply:
        """Send a request, and return as soon as the reply's headers are in."""
        request = self._outgoing(method, path, query, headers, body)
        request.on_resend = on_resend
        status, reply_headers, stream = await self._send(request)
        if (recogniser := self.recogniser) and method == "POST":
            if (software := _software_of(reply_headers)) != recogniser.software:
                recogniser.note_software(software)
            if status in _REFUSALS:
                recogniser.note_refusal()
            elif recogniser.wants_fingerprints and 200 <= status < 300 and path == _FINGERPRINTED_PATH:
                stream = recogniser.read_fingerprint(stream)
        reply_headers = for_client(reply_headers)
        if self.secrets:
            reply_headers = [(name, self._header_without_secrets(name, value)) for name, value in reply_headers]
        return UpstreamReply(status, reply_headers, stream, self._limits)

    def _outgoing(
        self, method: str, path: str, query: bytes, headers: Headers, body: bytes | AsyncIterable[bytes]
    ) -> Outgoing:
        return Outgoing(method, self._target(path, query), self._headers(headers), body, self.timeouts.connect)

    async def _send(self, request: Outgoing) -> Response:
        pauses = iter(() if request.is_own else _RETRY_PAUSES)
        while True:
            try:
                return await self.transport.send(request)
            except httpx.ConnectError as error:
                if self.recogniser:
                    self.recogniser.note_outage()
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
            except httpx.LocalProtocolError as error:
                raise bad_request(str(error)) from None
            except httpx.RemoteProtocolError:
                raise self.error("upstream_invalid", "Its reply is not HTTP.") from None
            except httpx.TransportError:
                raise self.error("upstream_truncated", "The connection closed before any reply.") from None

    def _header_without_secrets(self, name: bytes, value: bytes) -> bytes:
        if name == b"location":
            # A redirect tends to repeat the request's query, stored key and all, however short that is.
            place = unquote_plus(value.decode("latin-1"))
            if self.hidden.are_in(value) or any(secret in place for secret in self.secrets):
                value = value.partition(b"?")[0]
        return self.hidden.redact(value)

    def error(self, code: str, message: str, status: int = 502) -> ToolstitchError:
        return ToolstitchError(code, message, status=status).name_upstream(self.name)

    def _build_target(self, path: str, query: bytes) -> bytes:
        fixed = {unquote_plus(pair.partition("=")[0]) for pair in self._query}
        pairs = quote(self._keys.query(query), _URL_SAFE).split("&")
        theirs = [pair for pair in pairs if pair and unquote_plus(pair.partition("=")[0]) not in fixed]
        joined = "&".join((*theirs, *self._query))
        try:
            return httpx.URL(f"{self._base}/{path}" + (f"?{joined}" if joined else "")).raw_path
        except httpx.InvalidURL:
            raise bad_request("The request's path or query is not valid in a URL.") from None

    def _credential(self, key: bytes) -> tuple[bytes, bytes]:
        return self._key_header, b"Bearer " + key if self._key_header == b"authorization" else key

    def _headers(self, incoming: Headers) -> Headers:
        headers = self._keys.headers(for_upstream(incoming, self._replaced))
        if self._key_header != b"authorization" and not first(headers, self._key_header):
            # SDKs send a key only as a bearer token. Entra tokens, which have dots, must stay one.
            bearer = key_in(first(headers, b"authorization"))
            if bearer and bearer.count(b".") != 2 and self._key_header not in self._replaced:
                headers = [pair for pair in headers if pair[0] != b"authorization"] + [self._credential(bearer)]
        return headers + self._own_headers
