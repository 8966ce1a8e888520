"""The clients that an SDK is given, for both httpx and httpx2.

The two libraries have the same interface and no class in common, and SDKs check a client's class:

- Anthropic's wants an `httpx2.Client`, and refuses any class that inherits from httpx.
- Older SDKs want an `httpx.Client`, pass httpx's objects to it, and catch only httpx's errors.
- OpenAI's takes either.

So where httpx2 is installed, the client is of httpx2, claims httpx's class in `__class__`, and hands each request that
is made of httpx's objects to a twin.
"""

import asyncio
import importlib
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx

from toolstitch.inprocess.channel import Channel, Head
from toolstitch.inprocess.engine import Engine

# The module httpx or httpx2.
Library = Any


def client_for(engine: Engine, class_name: str) -> Any:
    """A `Client` or an `AsyncClient` whose requests go through this engine."""

    def build(client_class: Any, library: Library) -> Any:
        # The SDKs' own clients follow redirects too.
        return client_class(transport=_Transport(engine, library), follow_redirects=True)

    plain = build(getattr(httpx, class_name), httpx)
    try:
        httpx2 = importlib.import_module("httpx2")
    except ImportError:
        return plain
    client = build(_class_for_both(httpx2, class_name), httpx2)
    client.twin = plain
    return client


@cache
def _class_for_both(httpx2: Library, class_name: str) -> type:
    class Timeout(httpx2.Timeout):  # type: ignore[misc]
        """An SDK keeps its own long time-out only if the client's equals its library's default."""

        def __eq__(self, other: object) -> bool:
            return isinstance(other, httpx.Timeout | httpx2.Timeout) and self.as_dict() == other.as_dict()

    class Client(getattr(httpx2, class_name)):  # type: ignore[misc]
        twin: Any

        @property  # type: ignore[misc]
        def __class__(self) -> Any:
            return getattr(httpx, class_name)

        @property
        def timeout(self) -> Any:
            return Timeout(super().timeout)

        @timeout.setter
        def timeout(self, timeout: Any) -> None:
            getattr(httpx2, class_name).timeout.fset(self, _in_either_library(timeout))

        def build_request(self, method: str, url: Any, **options: Any) -> Any:
            if "timeout" in options:
                options["timeout"] = _in_either_library(options["timeout"])
            if isinstance(url, httpx.URL) or isinstance(options.get("headers"), httpx.Headers):
                return self.twin.build_request(method, url, **options)
            return super().build_request(method, url, **options)

        def send(self, request: Any, **options: Any) -> Any:
            if isinstance(request, httpx2.Request) or self.is_closed:
                return super().send(request, **options)
            return self.twin.send(request, **options)

    return Client


def _in_either_library(timeout: Any) -> Any:
    """A time-out in the form that both libraries read."""
    if hasattr(timeout, "as_dict"):
        return timeout.connect, timeout.read, timeout.write, timeout.pool
    return timeout


class _Transport(httpx.BaseTransport, httpx.AsyncBaseTransport):
    """Hands requests to the engine, and answers in one library's classes. Neither library checks its class."""

    def __init__(self, engine: Engine, library: Library) -> None:
        self._engine = engine
        self._library = library

    def handle_request(self, request: Any) -> Any:
        reply = self._send(request, request.read())
        return self._response(reply.next_part(), reply)

    async def handle_async_request(self, request: Any) -> Any:
        reply = self._send(request, await request.aread())
        return self._response(await reply.await_part(), reply)

    def close(self) -> None:
        self._engine.close()

    async def aclose(self) -> None:
        await asyncio.to_thread(self._engine.close)

    def _send(self, request: Any, body: bytes) -> "_Reply":
        url = httpx.URL(str(request.url))
        if url.scheme not in ("http", "https"):
            raise self._library.UnsupportedProtocol("The request's URL must start with http:// or https://.")
        headers = [(name.lower(), value) for name, value in request.headers.raw]
        channel = self._engine.send(request.method, url, headers, body, request.extensions.get("timeout", {}))
        reply: _Reply = _reply_class(self._library)(channel, self._engine, self._library)
        return reply

    def _response(self, head: Head, reply: "_Reply") -> Any:
        return self._library.Response(head.status, headers=head.headers, stream=reply)


class _Reply:
    """A channel as a response's stream, sync or async."""

    def __init__(self, channel: Channel, engine: Engine, library: Library) -> None:
        self._channel = channel
        self._library = library
        # A stream may outlive the last reference to its client.
        self._engine = engine

    def next_part(self) -> Any:
        with self._closing_if_interrupted():
            part = self._channel.take()
        if isinstance(part, httpx.TransportError):
            raise getattr(self._library, type(part).__name__, self._library.TransportError)(str(part)) from part
        if isinstance(part, Exception):
            raise part
        return part

    async def await_part(self) -> Any:
        with self._closing_if_interrupted():
            await asyncio.wrap_future(self._channel.unread)
        return self.next_part()

    def __iter__(self) -> Iterator[bytes]:
        with self._closing_if_interrupted():
            while data := self.next_part():
                yield data

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._closing_if_interrupted():
            while data := await self.await_part():
                yield data

    def close(self) -> None:
        self._channel.close()

    async def aclose(self) -> None:
        self._channel.close()

    @contextmanager
    def _closing_if_interrupted(self) -> Iterator[None]:
        """Close the upstream on Ctrl-C, when a task is cancelled, and when a loop over the body is left."""
        try:
            yield
        except BaseException:
            self._channel.close()
            raise


@cache
def _reply_class(library: Library) -> type:
    return type("Reply", (_Reply, library.SyncByteStream, library.AsyncByteStream), {})
