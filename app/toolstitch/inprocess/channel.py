"""One request's reply, on its way from the proxy's thread to the caller's.

The SDK's time-outs apply to the upstream's connection, as they would with no proxy. So a call that is held back does
not time out while the model writes it, and a heartbeat does not hide an upstream that is silent.
"""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass

import httpx

from toolstitch.proxy.client import Client
from toolstitch.upstream.headers import Headers
from toolstitch.upstream.transport import Body, Outgoing, Response, Transport

# How many writes the proxy may be ahead of the caller.
_MOST_UNREAD = 16
# The proxy drops these, as meant for itself. Here the caller addressed the upstream.
_MEANT_FOR_THE_UPSTREAM = (b"host", b"cookie", b"origin", b"referer")


@dataclass(frozen=True, slots=True)
class Head:
    """A reply's status and headers."""

    status: int
    headers: Headers


# A reply is a Head, any number of bytes, and then None. An exception may end it at any point.
Part = Head | bytes | Exception | None


class Slot(Future[tuple[Part, "Slot"]]):
    """The place of one part, which leads to the next. A thread or any event loop can wait for it."""

    def __init__(self) -> None:
        super().__init__()
        # A caller that is cancelled must not cancel the slot under the proxy.
        self.set_running_or_notify_cancel()


class Channel(Client):
    """The proxy's `Client` for one request. Only `unread`, `take` and `close` are for the caller's thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop, headers: Headers, timeouts: Mapping[str, float | None]) -> None:
        self.upstream_headers = [pair for pair in headers if pair[0] in _MEANT_FOR_THE_UPSTREAM]
        # The SDK's own mapping, since Anthropic's changes it once a stream has begun.
        self.timeouts = timeouts
        # Why the latest request to the upstream got no reply.
        self.connection_error: httpx.TransportError | None = None
        self.unread = self._unwritten = Slot()
        self._loop = loop
        self._room = asyncio.Semaphore(_MOST_UNREAD)
        self._gone = asyncio.Event()
        self._has_ended = False

    def take(self) -> Part:
        """Return the next part, and wait for it if `unread` is not done."""
        part, self.unread = self.unread.result()
        if isinstance(part, bytes):
            self._tell_the_loop(self._room.release)
        return part

    def close(self) -> None:
        """Give up the reply. If it has not ended, the proxy closes the upstream."""
        self._tell_the_loop(self.abort)

    async def start(self, status: int, headers: Headers) -> None:
        if self.connection_error and status >= 500:
            # The SDK makes its usual connection error of this, where the proxy's 502 would blame a server.
            self._end(self.connection_error)
        else:
            self._put(Head(status, headers))

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if data and not self._has_ended:
            if not last:
                await self._room.acquire()
            self._put(data)
        if last:
            self._end(None)

    async def wait_until_gone(self) -> None:
        await self._gone.wait()

    def abort(self) -> None:
        self.fail(httpx.ReadError("The reply was closed before its end."))

    def fail(self, error: Exception) -> None:
        """End an unfinished reply with this error, and have the proxy stop its work on it."""
        if not self._has_ended:
            self._end(error)
            self._gone.set()

    def _end(self, part: Exception | None) -> None:
        self._put(part)
        self._has_ended = True

    def _put(self, part: Part) -> None:
        if not self._has_ended:
            slot, self._unwritten = self._unwritten, Slot()
            slot.set_result((part, self._unwritten))

    def _tell_the_loop(self, callback: Callable[[], None]) -> None:
        # The loop has closed if the client has.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)


# The channel of the request that this task serves.
current_channel: ContextVar[Channel] = ContextVar("current_channel")


class UpstreamTransport:
    """An upstream's transport, with the time-outs and headers of the SDK request that it works for."""

    def __init__(self, inner: Transport) -> None:
        self._inner = inner

    async def send(self, request: Outgoing) -> Response:
        channel = current_channel.get()
        if channel.upstream_headers:
            given = dict(channel.upstream_headers)
            request.headers = [*channel.upstream_headers, *(pair for pair in request.headers if pair[0] not in given)]
        if request.is_own:
            # Its failure or silence is not the SDK request's.
            return await self._inner.send(request)
        channel.connection_error = None
        request.connect_seconds = channel.timeouts.get("connect") or request.connect_seconds
        timer = _start_read_timer(channel)
        try:
            status, headers, body = await self._inner.send(request)
        except httpx.TransportError as error:
            channel.connection_error = error
            raise
        finally:
            if timer:
                timer.cancel()
        return status, headers, _TimedBody(body, channel)

    async def aclose(self) -> None:
        await self._inner.aclose()


class _TimedBody(Body):
    def __init__(self, inner: Body, channel: Channel) -> None:
        self._inner = inner
        self._channel = channel

    async def __anext__(self) -> bytes:
        timer = _start_read_timer(self._channel)
        try:
            return await anext(self._inner)
        finally:
            if timer:
                timer.cancel()

    async def aclose(self) -> None:
        await self._inner.aclose()


def _start_read_timer(channel: Channel) -> asyncio.TimerHandle | None:
    """Fail the whole request if the upstream stays silent. Asking again would outlast what the caller allowed."""
    seconds = channel.timeouts.get("read")
    if seconds is None:
        return None

    def time_out() -> None:
        channel.fail(httpx.ReadTimeout(f"The upstream sent nothing for {seconds:g} s."))

    return asyncio.get_running_loop().call_later(seconds, time_out)
