"""The httpx transport: aiohttp underneath, which costs a fraction of httpx's own per chunk."""

import asyncio
import ipaddress
import os
import ssl
import sys
import time
import urllib.request
from collections.abc import AsyncIterator
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any

import aiohttp
import certifi
import httpx
from aiohttp import StreamReader
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from httpx_aiohttp import AiohttpTransport

from toolstitch.config.document import ConfigError
from toolstitch.config.model import Upstream
from toolstitch.upstream.provider import ON_RESEND
from toolstitch.upstream.reply import Shortcut

# aiohttp's side of one upstream connection, with less work for each HTTP chunk.
#
# An upstream sends a chunk for each token, and aiohttp's record of their borders costs half as much as their repair.
# Here the chunks of one read reach the body as one piece. Nothing is decompressed, so the parser never needs a pause.

_END_OF_HEAD = b"\r\n\r\n"


class _JoinedBody(StreamReader):
    __slots__ = ()
    _protocol: "UpstreamProtocol"

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        self._protocol.pieces.append(data)
        return False

    def feed_eof(self) -> None:
        self.take_pieces()
        super().feed_eof()

    def begin_http_chunk_receiving(self) -> None:
        pass

    def end_http_chunk_receiving(self) -> None:
        pass

    def take_pieces(self) -> None:
        pieces = self._protocol.pieces
        if pieces:
            data = b"".join(pieces)
            pieces.clear()
            shortcut = self._protocol.shortcut
            # While its reader waits, nothing is buffered that the shortcut could overtake.
            is_awaited = self._waiter is not None and not self._waiter.done()
            if not (shortcut and is_awaited and shortcut(data)):
                super().feed_data(data)


class UpstreamProtocol(ResponseHandler):
    """aiohttp's side of one connection, which joins the HTTP chunks of a read and offers them to a shortcut."""

    def __init__(self, loop: Any) -> None:
        super().__init__(loop)
        # Whether any byte has arrived since the connection was last taken for a request.
        self.has_answered = False
        # What the current read has brought of the body.
        self.pieces: list[bytes] = []
        self.shortcut: Shortcut | None = None
        self._body: _JoinedBody | None = None

    def offer_reads(self, body: StreamReader, shortcut: Shortcut | None) -> None:
        # Once a body has ended, its connection may be another request's.
        if body is self._body:
            self.shortcut = shortcut

    def data_received(self, data: bytes) -> None:
        if not self.has_answered:
            self.has_answered = True
            # The body's reader exists only once the head has been parsed.
            head, end, data = data.partition(_END_OF_HEAD)
            super().data_received(head + end)
        if data:
            super().data_received(data)
        if self._body:
            self._body.take_pieces()

    def feed_data(self, reply: Any, size: int = 0) -> None:
        _, body = reply
        self.shortcut = None
        if type(body) is StreamReader and not body.is_eof():
            body.__class__ = _JoinedBody
            self._body = body  # type: ignore[assignment]
        super().feed_data(reply, size)

    def set_exception(self, exc: Any, *cause: Any) -> None:
        """aiohttp tells a body's reader nothing of broken chunk framing, and it would wait for ever."""
        super().set_exception(exc, *cause)
        if self._body and not self._body.is_eof() and self._body.exception() is None:
            self._body.take_pieces()
            self._body.set_exception(exc)

    def pause_reading(self) -> None:
        if self.transport and not self._reading_paused:
            self._reading_paused = True
            self.transport.pause_reading()

    def resume_reading(self, resume_parser: bool = True) -> None:
        if self.transport and self._reading_paused:
            self._reading_paused = False
            self.transport.resume_reading()

    def close(self) -> None:
        """An ordinary close first sends the rest of an abandoned request, which may be billed, or never be read."""
        if self.transport:
            self.transport.abort()
        super().close()


_LONGEST_HEADER = 1 << 16
# How far a stream may be read ahead of a slow client.
_READ_AHEAD = 1 << 16
# How much of a burst is repaired before other streams get their turn.
_MOST_AT_ONCE = 1 << 16
# vLLM and llama-server close an idle connection after 5 s.
_IDLE_SECONDS = 4
# A close that crossed our request shows within one round trip. After that, the upstream may have worked on it.
_CROSSING_SECONDS = 0.5
_NEVER_CONNECTED = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)


# The connection of this task's latest request, if it had served another before.
_reused: ContextVar[UpstreamProtocol | None] = ContextVar("reused", default=None)


class _Connector(aiohttp.TCPConnector):
    def __init__(self, tls: ssl.SSLContext, **pooling: Any) -> None:
        super().__init__(limit=0, ssl=tls, **pooling)
        # aiohttp has no public hook for its protocol class.
        self._factory = partial(UpstreamProtocol, loop=asyncio.get_running_loop())  # type: ignore[assignment]

    async def connect(self, *args: Any, **kwargs: Any) -> Connection:
        _reused.set(None)
        connection = await super().connect(*args, **kwargs)
        protocol = connection.protocol
        if isinstance(protocol, UpstreamProtocol) and protocol.has_answered:
            protocol.has_answered = False
            _reused.set(protocol)
        return connection


async def _without_reason(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """The reason phrase is never relayed, and httpx-aiohttp fails on one that is not UTF-8."""
    response = await send(request)
    response.reason = None
    return response


class Body(httpx.AsyncByteStream):
    """Yields whatever has arrived, and loses none of it when the connection dies."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response
        self._protocol = response.connection and response.connection.protocol

    def offer_reads(self, shortcut: Shortcut | None) -> None:
        if isinstance(self._protocol, UpstreamProtocol):
            self._protocol.offer_reads(self._response.content, shortcut)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        content = self._response.content
        try:
            while data := await content.readany():
                if len(data) <= _MOST_AT_ONCE:
                    yield data
                    continue
                for start in range(0, len(data), _MOST_AT_ONCE):
                    yield data[start : start + _MOST_AT_ONCE]
                    await asyncio.sleep(0)
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError, RuntimeError) as error:
            # aiohttp raises ahead of what it has buffered, which may be the end of a good stream.
            content.set_exception(None)  # type: ignore[arg-type]
            if data := content.read_nowait():
                yield data
            raise httpx.ReadError(type(error).__name__) from error

    async def aclose(self) -> None:
        self._response.release()


class Transport(AiohttpTransport):
    """httpx-aiohttp's transport with our `Body`, and with errors that say whether the request was sent."""

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        try:
            response = await super().handle_async_request(request)
        except httpx.ConnectError as error:
            if isinstance(error.__cause__, _NEVER_CONNECTED):
                raise
            # The library calls every lost connection a ConnectError, but this request may have been sent and billed.
            raise httpx.ReadError(str(error)) from error
        except aiohttp.ClientError as error:
            raise httpx.RemoteProtocolError("the reply is not HTTP") from error
        if inner := getattr(response.stream, "_aiohttp_response", None):
            response.stream = Body(inner)
        return response


class _Resending(httpx.AsyncBaseTransport):
    """A kept connection may be closed just as it is used again. The request then goes once more, on a new one."""

    def __init__(self, pooled: Transport, fresh: Transport) -> None:
        self._pooled = pooled
        self._fresh = fresh

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        can_be_resent = isinstance(request.stream, httpx.ByteStream)
        if can_be_resent:
            sent_at = time.monotonic()
            try:
                return await self._pooled.handle_async_request(request)
            except httpx.ReadError:
                reused = _reused.get()
                if reused is None or reused.has_answered or time.monotonic() - sent_at > _CROSSING_SECONDS:
                    raise
            if tell := request.extensions.get(ON_RESEND):
                tell()
        return await self._fresh.handle_async_request(request)

    async def aclose(self) -> None:
        await self._pooled.aclose()
        await self._fresh.aclose()


# Where Linux and the BSDs keep their authorities. A Python that brings its own OpenSSL looks elsewhere.
_SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)


@cache
def _tls_context(ca_file: Path | None) -> ssl.SSLContext:
    """Trust what the environment names, or else the system's authorities and certifi's; and `ca_file` too."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # An authority that is trusted need not be a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if named := os.environ.get("SSL_CERT_FILE"):
        _trust(context, named, "SSL_CERT_FILE")
    elif folder := os.environ.get("SSL_CERT_DIR"):
        context.load_verify_locations(capath=folder)
    else:
        context = _with_system_authorities(context)
        # A slim image may have no store at all.
        context.load_verify_locations(certifi.where())
    if ca_file:
        _trust(context, str(ca_file), "ca_file")
    return context


def _with_system_authorities(context: ssl.SSLContext) -> ssl.SSLContext:
    if sys.platform == "darwin" or sys.platform == "win32":
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Here truststore would load the store again for each handshake.
    context.set_default_verify_paths()
    if bundle := next(filter(os.path.isfile, _SYSTEM_BUNDLES), None):
        with suppress(OSError):
            context.load_verify_locations(bundle)
    return context


def _trust(context: ssl.SSLContext, path: str, setting: str) -> None:
    try:
        context.load_verify_locations(path)
    except OSError as error:
        raise ConfigError(f"{path}: {setting} holds no PEM certificate ({error.strerror}).") from None


def forget_authorities() -> None:
    """Have the next transport read its `ca_file` again."""
    _tls_context.cache_clear()


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def _outbound_proxy(url: httpx.URL) -> httpx.Proxy | None:
    """The proxy that the environment names for this address. No error quotes it, since it may hold a password."""
    proxies = urllib.request.getproxies()
    key = url.scheme if proxies.get(url.scheme) else "all"
    proxy = proxies.get(key)
    if not proxy or (url.scheme == "http" and is_loopback(url.host)):
        return None
    if urllib.request.proxy_bypass(url.netloc.decode()) or _is_in_a_range(url.host, proxies.get("no", "")):
        return None
    advice = f"Name an HTTP proxy in {url.scheme.upper()}_PROXY, or add {url.host} to NO_PROXY."
    if proxy.lower().startswith("socks"):
        raise ConfigError(f"{key.upper()}_PROXY names a SOCKS proxy, which is not supported. {advice}")
    try:
        return httpx.Proxy(proxy if "://" in proxy else f"http://{proxy}")
    except (ValueError, httpx.InvalidURL):
        raise ConfigError(f"{key.upper()}_PROXY is not the URL of an HTTP proxy. {advice}") from None


def _is_in_a_range(host: str, no_proxy: str) -> bool:
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    return False


def transport_for(upstream: Upstream) -> httpx.AsyncBaseTransport:
    outbound = _outbound_proxy(httpx.URL(upstream.base_url))
    tls = _tls_context(upstream.ca_file)

    def session(**pooling: Any) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=_Connector(tls, **pooling),
            middlewares=(_without_reason,),
            cookie_jar=aiohttp.DummyCookieJar(),
            max_line_size=_LONGEST_HEADER,
            max_field_size=_LONGEST_HEADER,
            read_bufsize=_READ_AHEAD,
        )

    return _Resending(
        pooled=Transport(verify=tls, proxy=outbound, client=partial(session, keepalive_timeout=_IDLE_SECONDS)),
        fresh=Transport(verify=tls, proxy=outbound, client=partial(session, force_close=True)),
    )
