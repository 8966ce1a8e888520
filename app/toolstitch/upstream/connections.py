"""The transport that the commands and the in-process clients use: HTTP/1.1 on kept connections, parsed by httptools."""

import asyncio
import time
from collections.abc import AsyncIterable, Callable
from typing import Self, cast

import httptools
import httpx

from toolstitch.config.model import Upstream
from toolstitch.upstream.headers import Headers, as_lines, is_json
from toolstitch.upstream.network import Dialer
from toolstitch.upstream.transport import Body, Outgoing, Response, Shortcut, Transport

# The most that may come with no byte of a body, so that endless trailers count too.
_LONGEST_HEAD = 1 << 20
# How far a stream may be read ahead of a slow client.
_READ_AHEAD = 1 << 17
# How much of a burst is repaired before other streams get their turn.
_MOST_AT_ONCE = 1 << 16
# vLLM and llama-server close an idle connection after 5 s.
_IDLE_SECONDS = 4
# A close that crossed our request shows within one round trip. After that, the upstream may have worked on it.
_CROSSING_SECONDS = 0.5
# The wait for a connection is counted in steps, so that time in which our own loop is busy is not the upstream's.
_CONNECT_STEPS = 20
_METHODS_WITH_NO_BODY = ("GET", "HEAD", "OPTIONS", "TRACE", "CONNECT")
_SWITCHING_PROTOCOLS = 101


def transport_for(upstream: Upstream) -> Transport:
    return Pool(Dialer(upstream))


class Pool:
    """The connections to one upstream. There are as many as there are open requests, and the idle ones."""

    def __init__(self, dialer: Dialer) -> None:
        self._dialer = dialer
        # Each with the time when it is given up, the soonest first.
        self._idle: dict[Connection, float] = {}
        self._sweep: asyncio.TimerHandle | None = None
        self._is_closed = False

    async def send(self, request: Outgoing) -> Response:
        """A kept connection may be closed just as it is used again. The request then goes once more, on a new one."""
        head = self._head_of(request)
        sent_at = time.monotonic()
        if isinstance(request.body, bytes) and (kept := self._take_idle(sent_at)):
            try:
                return await kept.ask(request.method, head, request.body)
            except httpx.ReadError:
                if kept.has_answered or time.monotonic() - sent_at > _CROSSING_SECONDS:
                    raise
            if request.on_resend:
                request.on_resend()
        connection = await self._connect(request.connect_seconds)
        return await connection.ask(request.method, head, request.body)

    async def aclose(self) -> None:
        self._is_closed = True
        self._dialer.close()
        if self._sweep:
            self._sweep.cancel()
        while self._idle:
            self._idle.popitem()[0].close()
        # A socket is closed in the loop's next step, and the loop may be about to end.
        await asyncio.sleep(0)

    def _head_of(self, request: Outgoing) -> bytes:
        headers, body = request.headers, request.body
        given = dict(headers)
        if b"host" not in given:
            headers = [self._dialer.host_header, *headers]
        if not isinstance(body, bytes):
            framing = [] if b"content-length" in given else [(b"transfer-encoding", b"chunked")]
            headers = [*headers, *framing, (b"connection", b"close")]
        elif b"content-length" in given:
            headers = [(name, b"%d" % len(body) if name == b"content-length" else value) for name, value in headers]
        elif body or request.method not in _METHODS_WITH_NO_BODY:
            headers = [*headers, (b"content-length", b"%d" % len(body))]
        if self._dialer.has_tunnel or not self._dialer.proxy:
            return _head(request.method, request.target, headers)
        whole_url = b"http://" + self._dialer.host_header[1] + request.target
        return _head(request.method, whole_url, headers + self._dialer.proxy_headers)

    async def _connect(self, seconds: float) -> "Connection":
        dialer, connection = self._dialer, Connection(self._keep)
        loop = asyncio.get_running_loop()
        timer: asyncio.Handle

        def count_down(steps: int) -> None:
            nonlocal timer
            if steps:
                timer = loop.call_later(seconds / _CONNECT_STEPS, count_down, steps - 1)
            else:
                scope.reschedule(0)

        try:
            async with asyncio.timeout(None) as scope:
                count_down(_CONNECT_STEPS)
                if dialer.has_tunnel:
                    await self._connect_through_a_tunnel(connection)
                else:
                    connection.tcp = await dialer.connect(connection)
        except TimeoutError:
            raise httpx.ConnectTimeout(f"Connection timeout to host {dialer.address.decode()}") from None
        finally:
            timer.cancel()
        return connection

    async def _connect_through_a_tunnel(self, connection: "Connection") -> None:
        dialer, to_proxy = self._dialer, Connection(self._keep)
        connection.socket = connection.tcp = to_proxy.tcp = await dialer.connect(to_proxy)
        try:
            head = _head("CONNECT", dialer.address, [(b"host", dialer.address), *dialer.proxy_headers])
            status, _, _ = await to_proxy.ask("CONNECT", head, b"")
            if not httpx.codes.is_success(status):
                raise httpx.ProxyError(f"The proxy answered {status}.")
            await dialer.start_tls(to_proxy.socket, connection)
        except BaseException:
            connection.tcp.abort()
            raise

    def _take_idle(self, now: float) -> "Connection | None":
        while self._idle:
            connection, given_up_at = self._idle.popitem()
            if now < given_up_at and connection.is_open:
                return connection
            connection.close()
        return None

    def _keep(self, connection: "Connection") -> None:
        if self._is_closed:
            connection.close()
            return
        self._idle[connection] = time.monotonic() + _IDLE_SECONDS
        if self._sweep is None:
            self._close_expired()

    def _close_expired(self) -> None:
        now = time.monotonic()
        for connection in [each for each, given_up_at in self._idle.items() if given_up_at <= now]:
            del self._idle[connection]
            connection.close()
        self._sweep = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._close_expired) if self._idle else None


def _head(method: str, target: bytes, headers: Headers) -> bytes:
    try:
        return b"%b %b HTTP/1.1\r\n%b" % (method.encode(), target, as_lines(headers))
    except ValueError as error:
        raise httpx.LocalProtocolError(str(error)) from None


class Connection(asyncio.Protocol):
    """One connection, with one request at a time. It calls `keep` when it is ready for another."""

    socket: asyncio.Transport
    # What lies below any TLS. Reading is paused there: paused TLS reads on, and uvloop drops that at a close.
    tcp: asyncio.Transport

    def __init__(self, keep: Callable[["Connection"], None]) -> None:
        self._keep = keep
        # Whether any byte has arrived since the latest request.
        self.has_answered = False
        # What the current read has brought of the body. An upstream sends a chunk for each token, and the parser
        # adds each one here with no call of ours.
        self._pieces: list[bytes] = []
        self.on_body = self._pieces.append
        self._bytes_with_no_body = 0
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        # What browsers take too.
        self._parser.set_dangerous_leniencies(
            lenient_headers=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
        )
        self._reply: _Reply | None = None
        self._is_complete = False
        self._is_reusable = False
        self._upload: asyncio.Task[None] | None = None
        self._has_room: asyncio.Event | None = None

    @property
    def is_open(self) -> bool:
        return self._parser is not None and not self.socket.is_closing()

    async def ask(self, method: str, head: bytes, body: bytes | AsyncIterable[bytes]) -> Response:
        """Send a request, and return once the reply's headers are in."""
        if not self.is_open:
            raise httpx.ReadError("The connection closed before the request.")
        reply = self._reply = _Reply(self, method)
        self.has_answered = self._is_complete = False
        if isinstance(body, bytes):
            # Some Pythons spin for ever on an empty piece.
            self.socket.writelines((head, body) if body else (head,))
        else:
            self._upload = asyncio.create_task(self._send_as_it_comes(head, body))
        try:
            while not reply.status:
                await reply.more()
        except BaseException:
            # Through the reply, since the connection is another request's if that has just ended.
            await reply.aclose()
            raise
        return reply.status, reply.headers, reply

    def close(self, failure: Exception | None = None) -> None:
        """Drop the connection. An ordinary close would first send the rest of a request, which may be billed."""
        self.socket.abort()
        self._end(failure or httpx.ReadError("The connection was closed."))

    def _end(self, failure: Exception | None) -> None:
        reply, self._reply = self._reply, None
        if reply:
            reply.end(failure)
        if self._upload:
            self._upload.cancel()

    async def _send_as_it_comes(self, head: bytes, body: AsyncIterable[bytes]) -> None:
        is_chunked = b"\r\ntransfer-encoding: chunked\r\n" in head
        try:
            await self._send(head)
            async for data in body:
                if data:
                    await self._send(b"%x\r\n%b\r\n" % (len(data), data) if is_chunked else data)
            if is_chunked:
                await self._send(b"0\r\n\r\n")
        except Exception as failure:
            self.close(failure)

    async def _send(self, data: bytes) -> None:
        if not self.socket.is_closing():
            self.socket.write(data)
        if self._has_room:
            await self._has_room.wait()

    # The socket's callbacks.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.socket = cast(asyncio.Transport, transport)

    def pause_writing(self) -> None:
        self._has_room = asyncio.Event()

    def resume_writing(self) -> None:
        if self._has_room:
            self._has_room.set()
        self._has_room = None

    def eof_received(self) -> None:
        # A reset may still follow, in answer to the last words of TLS.
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._parser = None
        is_whole = self._reply is not None and self._reply.ends_with_the_connection(was_reset=exc is not None)
        self._end(None if is_whole else httpx.ReadError("The connection closed before the end of the reply."))

    def data_received(self, data: bytes) -> None:
        reply = self._reply
        if reply is None or self._parser is None:
            self.close()
            return
        self.has_answered = True
        is_http = True
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            is_http = self._is_reusable = False
        if self._pieces:
            self._bytes_with_no_body = 0
            data = b"".join(self._pieces)
            self._pieces.clear()
            reply.add(data)
        else:
            self._bytes_with_no_body += len(data)
        if self._is_complete:
            self._finish(reply.method)
        elif not is_http or self._bytes_with_no_body > _LONGEST_HEAD:
            self.close(
                httpx.ReadError("The reply's framing is broken.")
                if reply.status
                else httpx.RemoteProtocolError("The reply is not HTTP.")
            )

    def _finish(self, method: str) -> None:
        self._end(None)
        self._bytes_with_no_body = 0
        if method == "CONNECT":
            # What follows belongs to the tunnel.
            return
        if self._is_reusable and self._upload is None and not self.tcp.get_write_buffer_size():
            self._keep(self)
        else:
            self.close()

    # The parser's callbacks. Only an exception stops it.

    def on_message_begin(self) -> None:
        if self._is_complete:
            raise ValueError("a second reply to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        assert self._reply
        # Trailers are left out.
        if not self._reply.status:
            self._reply.headers.append((name, value.rstrip(b" \t")))

    def on_headers_complete(self) -> None:
        assert self._parser
        assert self._reply
        status = self._parser.get_status_code()
        if status < 100:
            raise ValueError("no status")
        if status < 200 and status != _SWITCHING_PROTOCOLS:
            self._reply.headers.clear()
            return
        self._is_reusable = self._parser.should_keep_alive()
        self._reply.begin(status)
        if self._reply.method in ("HEAD", "CONNECT"):
            self._is_complete = True
            raise ValueError("the parser cannot know that no body follows")

    def on_message_complete(self) -> None:
        assert self._reply
        self._is_complete = self._reply.status != 0


class _Reply(Body):
    """One reply, as it arrives. What came before its connection died is still read."""

    def __init__(self, connection: Connection, method: str) -> None:
        self.method = method
        # 0 until the headers are in.
        self.status = 0
        self.headers: Headers = []
        # None once the reply has ended, when the connection may be another request's.
        self._connection: Connection | None = connection
        self._failure: Exception | None = None
        self._unread = b""
        self._is_paused = False
        self._is_in_a_burst = False
        self._waiter: asyncio.Future[None] | None = None
        self._shortcut: Shortcut | None = None

    def ends_with_the_connection(self, was_reset: bool) -> bool:
        given = {name.lower(): value.lower() for name, value in self.headers}
        is_framed = b"content-length" in given or given.get(b"transfer-encoding", b"").endswith(b"chunked")
        # A reset may have cut it. JSON would show that, and a refusal is worth more than the news of a cut.
        may_hide_a_cut = was_reset and self.status < 400 and not is_json(given.get(b"content-type", b""))
        return self.status != 0 and not (is_framed or may_hide_a_cut)

    def begin(self, status: int) -> None:
        self.status = status
        self._wake()

    def add(self, data: bytes) -> None:
        # While the reader waits, nothing is unread that the shortcut could overtake.
        if self._shortcut and self._waiter and not self._waiter.done() and self._shortcut(data):
            return
        self._unread += data
        self._wake()
        if len(self._unread) > _READ_AHEAD and self._connection and not self._is_paused:
            self._is_paused = True
            self._connection.tcp.pause_reading()

    def end(self, failure: Exception | None) -> None:
        self._resume()
        self._connection, self._failure, self.has_arrived = None, failure, True
        self._wake()

    def offer_reads(self, shortcut: Shortcut | None) -> None:
        self._shortcut = shortcut

    def more(self) -> asyncio.Future[None]:
        """What to wait for until more has arrived. At the end it raises the failure, or else ends an iteration."""
        if self._connection is None:
            raise self._failure or StopAsyncIteration
        self._waiter = asyncio.get_running_loop().create_future()
        return self._waiter

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        if self._is_in_a_burst:
            await asyncio.sleep(0)
        while not self._unread:
            await self.more()
        data, self._unread = self._unread[:_MOST_AT_ONCE], self._unread[_MOST_AT_ONCE:]
        self._is_in_a_burst = bool(self._unread)
        if len(self._unread) < _MOST_AT_ONCE:
            self._resume()
        return data

    async def aclose(self) -> None:
        self._shortcut = None
        if self._connection:
            self._connection.close()

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    def _resume(self) -> None:
        if self._is_paused and self._connection and self._connection.is_open:
            self._is_paused = False
            self._connection.tcp.resume_reading()
