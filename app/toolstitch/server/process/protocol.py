"""uvicorn's HTTP protocol, with what ASGI cannot do, or cannot do cheaply."""

import asyncio
import sys
from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import cast

import httptools
from uvicorn._types import ASGI3Application
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import dumps
from toolstitch.proxy.client import client_left
from toolstitch.upstream.headers import Headers, as_lines, first

# Limits on the size of a request's headers and on the wait for them. uvicorn has neither.

HEAD_SECONDS = 60
_MOST_HEAD_BYTES = 128 << 10
# How much of their bodies the connections may read ahead, together. A body that is whole by the time its task starts
# needs no pause of the socket, and fewer copies.
_SHARED_READ_AHEAD = 1 << 20


class HeadLimits(HttpToolsProtocol):
    """uvicorn's protocol, with limits on the size of a request's head and on the time that it takes."""

    _head_timer: asyncio.TimerHandle | None = None
    _head_has_begun = False
    # Bytes since the request last got anywhere, so that endless trailers count too.
    _head_bytes = 0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._head_bytes += len(data)
        super().data_received(data)
        if self._head_bytes > _MOST_HEAD_BYTES:
            self._refuse_size()
        elif self._is_between_requests():
            self._start_timer()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_has_begun = True

    def on_headers_complete(self) -> None:
        self._stop_timer()
        self._head_has_begun = False
        self._head_bytes = 0
        if len(self.url) + len(b"".join(map(b"".join, self.headers))) > _MOST_HEAD_BYTES:
            self._refuse_size()
            raise ValueError("Only an exception stops the parser.")
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        cycle = self.cycle
        if cycle.response_complete or (self.parser.should_upgrade() and self._should_upgrade()):
            return
        cycle.body = cast(bytearray, _joined(cycle.body, body))
        if len(cycle.body) > HIGH_WATER_LIMIT and len(cycle.body) * len(self.connections) > _SHARED_READ_AHEAD:
            self.flow.pause_reading()
        cycle.message_event.set()

    def send_400_response(self, msg: str) -> None:
        if not self.transport.is_closing():
            super().send_400_response(msg)

    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    def _start_timer(self) -> None:
        # A WebSocket's protocol may have taken over the connection.
        if self._head_timer is None and self.transport.get_protocol() is self:
            self._head_timer = self.loop.call_later(HEAD_SECONDS, self._time_out)

    def _stop_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None

    def _time_out(self) -> None:
        if self._head_has_begun:
            self._refuse(HTTPStatus.REQUEST_TIMEOUT, f"The request's headers took more than {HEAD_SECONDS} s.")
        self.transport.close()

    def _refuse_size(self) -> None:
        message = f"The request's headers are over the limit of {_MOST_HEAD_BYTES} bytes."
        self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, message)
        self.transport.close()

    def _refuse(self, status: HTTPStatus, message: str) -> None:
        if self._is_between_requests() and not self.transport.is_closing():
            body = dumps({"error": ToolstitchError("limit_exceeded", message, status=status).to_dict()})
            fields = f"content-type: application/json\r\ncontent-length: {len(body)}\r\nconnection: close\r\n"
            self.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{fields}\r\n".encode() + body)


def _joined(unread: bytes | bytearray, more: bytes) -> bytes | bytearray:
    """Large pieces stay bytes, which a reader takes with no further copy. Many small ones need a buffer that grows."""
    if not unread:
        return more
    if isinstance(unread, bytes) and len(unread) > 4 * len(more):
        unread = bytearray(unread)
    unread += more
    return unread


# In a request's scope: a future that is done once the connection is lost.
GONE = "toolstitch.gone"


class ServerProtocol(HeadLimits):
    """The server's side of one connection. It takes a WebSocket, declines h2c, and says when it is lost.

    Java's HTTP client offers an h2c upgrade on every plain request, and httptools then discards the body.
    Such a request takes the hook that uvicorn has for WebSocket, and is parsed again without the offer.
    """

    _data = b""
    # Not `cycle`, which may be a later request that waits for its turn.
    _running: RequestResponseCycle | None = None
    # When the connection is closed, unless more arrives. One timer follows it, where uvicorn sets one for each request.
    _idle_until: float | None = None
    _idle_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._gone: asyncio.Future[None] = self.loop.create_future()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._running and not self._running.response_complete:
            self._running.disconnected = True
        self._gone.set_result(None)
        if self._idle_timer:
            self._idle_timer.cancel()

    def data_received(self, data: bytes) -> None:
        self._data, self._idle_until = data, None
        super().data_received(data)
        self._data = b""

    def on_response_complete(self) -> None:
        if self.pipeline or self.transport.is_closing():
            super().on_response_complete()
            return
        self.flow.resume_reading()
        self._idle_until = self.loop.time() + self.timeout_keep_alive
        if self._idle_timer is None:
            self._close_if_idle()

    def _close_if_idle(self) -> None:
        self._idle_timer = None
        if self._idle_until is None:
            return
        if (left := self._idle_until - self.loop.time()) > 0:
            self._idle_timer = self.loop.call_later(left, self._close_if_idle)
        else:
            self.transport.close()

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: ASGI3Application) -> None:
        self._running = cycle
        cycle.scope["extensions"] = {GONE: {"future": self._gone}}
        super()._start_asgi_task(cycle, app)

    def _should_upgrade(self) -> bool:
        upgrade = self._get_upgrade()
        # A reply that is still being written would land among the frames.
        return self._is_between_requests() if upgrade == b"websocket" else upgrade is not None

    def handle_websocket_upgrade(self) -> None:
        if self._get_upgrade() != b"websocket":
            self._decline_upgrade()
            return
        # Loaded by the first upgrade, since most proxies never see one.
        from toolstitch.server.process.socket_protocol import SocketProtocol

        self.ws_protocol_class = SocketProtocol
        super().handle_websocket_upgrade()

    def _decline_upgrade(self) -> None:
        upgrade = sys.exception()
        assert isinstance(upgrade, httptools.HttpParserUpgrade)
        fields = b"".join(b"%b: %b\r\n" % field for field in self.headers if field[0] != b"upgrade")
        head = b"%b %b HTTP/1.1\r\n%b\r\n" % (self.scope["method"].encode(), self.url, fields)
        self.parser = httptools.HttpRequestParser(self)
        self.data_received(head + self._data[upgrade.args[0] :])


_STATUSES_WITH_NO_BODY = (204, 304)


class UvicornClient:
    """The `Client` of one request, which writes to the socket and keeps uvicorn's record of it true.

    ASGI would take a write for the head, a coroutine for each token, and a task to learn that the client has left.
    """

    def __init__(self, cycle: RequestResponseCycle, gone: asyncio.Future[None]) -> None:
        self._cycle = cycle
        self._socket = cycle.transport
        self._flow = cycle.flow
        self._gone = gone
        self._head = b""
        # What is left of a body whose length was declared. Any other is chunked.
        self._left: int | None = None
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
        if status in _STATUSES_WITH_NO_BODY or not self._has_body:
            self._has_body, self._left = False, 0
        elif declared := first(headers, b"content-length"):
            self._left = int(declared)
        else:
            headers.append((b"transfer-encoding", b"chunked"))
        self._head = STATUS_LINE[status] + as_lines(headers)

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if self._flow.write_paused:
            await self._flow.drain()
        if self._socket.is_closing():
            self._cycle.disconnected = True
            return
        if self._left is None:
            data = (b"%x\r\n%b\r\n" % (len(data), data) if data else b"") + (b"0\r\n\r\n" if last else b"")
        elif self._has_body:
            self._left -= len(data)
            if self._left < 0 or (last and self._left):
                raise RuntimeError("a body does not have its declared length")
        else:
            data = b""
        self._socket.write(self._head + data)
        self._head = b""
        if last:
            self._cycle.response_complete = True
            self._cycle.message_event.set()
            if not self._cycle.keep_alive:
                self._socket.close()
            self._cycle.on_response()

    def has_room(self) -> bool:
        return self._left is None and not (self._flow.write_paused or self._socket.is_closing())

    def write_now(self, data: bytes) -> None:
        self._socket.write(b"%x\r\n%b\r\n" % (len(data), data))

    def wait_until_gone(self) -> asyncio.Future[None]:
        return self._gone

    def abort(self) -> None:
        self._socket.abort()
