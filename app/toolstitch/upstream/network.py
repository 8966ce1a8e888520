"""How a socket to an upstream is opened: by which address, through which outbound proxy, and trusting whom."""

import asyncio
import base64
import ipaddress
import os
import socket
import ssl
import sys
import time
import urllib.request
from collections import deque
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import aiohappyeyeballs
import certifi
import httpx

from toolstitch.config.document import ConfigError
from toolstitch.config.model import Upstream
from toolstitch.upstream.headers import Headers

_PORTS = {"http": 80, "https": 443}
# How long a name's addresses are used, and how long one is tried before the next is tried too.
_ADDRESS_SECONDS = 10
_HEAD_START_SECONDS = 0.25


class Dialer:
    """Opens sockets to one upstream, or to the outbound proxy in front of it. A failure is an httpx.ConnectError."""

    def __init__(self, upstream: Upstream) -> None:
        self._url = url = httpx.URL(upstream.base_url)
        self._tls = _tls_context(upstream.ca_file)
        self.host_header = (b"host", url.netloc)
        self.address = url.netloc if url.port else b"%b:%d" % (url.netloc, _PORTS[url.scheme])
        self.proxy = _outbound_proxy(url)
        self.has_tunnel = self.proxy is not None and url.scheme == "https"
        self.proxy_headers: Headers = []
        if self.proxy and self.proxy.raw_auth:
            self.proxy_headers = [
                (b"proxy-authorization", b"Basic " + base64.b64encode(b":".join(self.proxy.raw_auth)))
            ]
        peer = self.proxy.url if self.proxy else url
        self._host, self._port = peer.raw_host.decode(), peer.port or _PORTS[peer.scheme]
        self._is_secure = peer.scheme == "https"
        self._look_up: asyncio.Task[deque[Any] | OSError] | None = None
        self._look_up_due = 0.0

    async def connect(self, protocol: asyncio.Protocol) -> asyncio.Transport:
        """Returns the TCP connection. TLS is started on it afterwards, since the loop would otherwise hide it."""
        loop = asyncio.get_running_loop()
        try:
            place: dict[str, Any] = {"host": self._host, "port": self._port}
            if not _is_an_address(self._host):
                addresses = await self._addresses()
                sock = await aiohappyeyeballs.start_connection(addresses, happy_eyeballs_delay=_HEAD_START_SECONDS)
                place = {"sock": sock}
            tcp, _ = await loop.create_connection(lambda: protocol, **place)
            if self._is_secure:
                await self._secure(tcp, protocol, self._host)
        except OSError as error:
            raise httpx.ConnectError(f"Cannot connect to host {self._host}:{self._port} [{error}]") from error
        return tcp

    async def start_tls(self, tunnel: asyncio.Transport, protocol: asyncio.Protocol) -> None:
        """Secure a tunnel that the outbound proxy has opened."""
        try:
            await self._secure(tunnel, protocol, self._url.raw_host.decode())
        except OSError as error:
            raise httpx.ConnectError(f"Cannot connect to host {self.address.decode()} [{error}]") from error

    async def _secure(self, below: asyncio.Transport, protocol: asyncio.Protocol, host: str) -> None:
        loop, secured = asyncio.get_running_loop(), None
        try:
            if not below.is_closing():
                secured = await loop.start_tls(below, protocol, self._tls, server_hostname=host.rstrip("."))
        except TypeError as error:
            # Early releases of Python 3.11 and 3.12 trip over a failed handshake inside TLS.
            raise error.__context__ or error from None
        if secured is None:
            raise ConnectionResetError("The connection was closed before TLS began.")
        protocol.connection_made(secured)

    def close(self) -> None:
        if self._look_up:
            self._look_up.cancel()

    async def _addresses(self) -> list[Any]:
        """The name's addresses, each first in its turn. A burst of connections shares one look-up."""
        if self._look_up is None or (self._look_up.done() and time.monotonic() > self._look_up_due):
            self._look_up = asyncio.create_task(self._resolve())
        found = await asyncio.shield(self._look_up)
        if isinstance(found, OSError):
            raise OSError(*found.args)
        addresses = list(found)
        found.rotate(-1)
        return addresses

    async def _resolve(self) -> deque[Any] | OSError:
        """A failure is returned, since nobody may be waiting any more."""
        # With no network, the flag would hide even localhost.
        flags = 0 if is_loopback(self._host) else socket.AI_ADDRCONFIG
        loop = asyncio.get_running_loop()
        try:
            found = await loop.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM, flags=flags)
        except (OSError, UnicodeError) as error:
            return OSError(str(error))
        self._look_up_due = time.monotonic() + _ADDRESS_SECONDS
        return deque(found)


def _is_an_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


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
    return ipaddress.ip_address(host).is_loopback if _is_an_address(host) else host.lower().rstrip(".") == "localhost"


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
