"""The `Client` at the other end of one HTTP request."""

import asyncio
from collections.abc import AsyncIterator
from typing import cast

from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, RequestResponseCycle

from toolstitch.proxy.client import client_left
from toolstitch.server.process.protocol import GONE
from toolstitch.upstream.headers import Headers, as_lines, first

_STATUSES_WITH_NO_BODY = (204, 304)


def client_of(scope: Scope, receive: Receive, send: Send) -> "UvicornClient | AsgiClient":
    if own := scope.get("extensions", {}).get(GONE):
        return UvicornClient(send.__self__, own["future"])  # type: ignore[attr-defined]
    return AsgiClient(receive, send)


class UvicornClient:
    """Writes to the socket under uvicorn's record of the request.

    ASGI would take a write for the head, a coroutine for each token, and a task to learn that the client has left.
    """

    def __init__(self, cycle: RequestResponseCycle, gone: asyncio.Future[None]) -> None:
        self._cycle = cycle
        self._socket = cycle.transport
        self._flow = cycle.flow
        self._gone = gone
        self._head = b""
        self._is_chunked = False
        self._has_body = cycle.scope["method"] != "HEAD"

    def body(self) -> bytes | AsyncIterator[bytes]:
        return self._pieces() if self._cycle.more_body or self._cycle.disconnected else bytes(self._take())

    async def _pieces(self) -> AsyncIterator[bytes]:
        cycle = self._cycle
        if cycle.waiting_for_100_continue and not self._socket.is_closing():
            cycle.waiting_for_100_continue = False
            self._socket.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while not (cycle.disconnected or cycle.response_complete):
            if cycle.body:
                yield cast(bytes, self._take())
            elif not cycle.more_body:
                return
            else:
                cycle.message_event.clear()
                await cycle.message_event.wait()
        raise client_left()

    def _take(self) -> bytearray:
        data, self._cycle.body = self._cycle.body, bytearray()
        if self._flow.read_paused and not self._socket.is_closing():
            self._flow.resume_reading()
        return data

    async def start(self, status: int, headers: Headers) -> None:
        cycle = self._cycle
        cycle.response_started, cycle.waiting_for_100_continue = True, False
        headers = cycle.default_headers + headers
        if not cycle.keep_alive:
            headers.append((b"connection", b"close"))
        self._has_body = self._has_body and status not in _STATUSES_WITH_NO_BODY
        if self._has_body and not first(headers, b"content-length"):
            self._is_chunked = True
            headers.append((b"transfer-encoding", b"chunked"))
        self._head = STATUS_LINE[status] + as_lines(headers)

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if self._flow.write_paused:
            await self._flow.drain()
        if self._socket.is_closing():
            self._cycle.disconnected = True
            return
        if not self._has_body:
            data = b""
        elif self._is_chunked:
            data = (b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + (b"0\r\n\r\n" if last else b"")
        self._socket.write(self._head + data)
        self._head = b""
        if last:
            self._cycle.response_complete = True
            self._cycle.message_event.set()
            if not self._cycle.keep_alive:
                self._socket.close()
            self._cycle.on_response()

    def has_room(self) -> bool:
        return self._is_chunked and not (self._flow.write_paused or self._socket.is_closing())

    def write_now(self, data: bytes) -> None:
        self._socket.write(b"%x\r\n%b\r\n" % (len(data), data))

    def wait_until_gone(self) -> asyncio.Future[None]:
        return self._gone

    def abort(self) -> None:
        self._socket.abort()


class AsgiClient:
    """Serves any other caller of the application, such as httpx's `ASGITransport`."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._body_read = asyncio.Event()

    async def body(self) -> AsyncIterator[bytes]:
        while not self._body_read.is_set():
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise client_left()
            if not message.get("more_body"):
                self._body_read.set()
            if message.get("body"):
                yield message["body"]

    async def start(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    def has_room(self) -> bool:
        return False

    def write_now(self, data: bytes) -> None:
        raise RuntimeError("ASGI has only writes that can wait")

    async def wait_until_gone(self) -> None:
        await self._body_read.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass

    def abort(self) -> None:
        """ASGI has no way to."""
