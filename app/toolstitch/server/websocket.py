"""Responses over a WebSocket. The socket ends here: each frame becomes a request to `Proxy.serve`, as over HTTP."""

import asyncio
import logging
import re
import time
from collections.abc import AsyncIterator
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from starlette.types import Receive, Scope, Send
from websockets.frames import CloseCode

from toolstitch.apis.responses.socket import (
    ROUTE,
    Command,
    Conversations,
    History,
    ReplyFrames,
    UnstoredIds,
    read_command,
    warm_up_stream,
    without_beta,
)
from toolstitch.base.errors import ToolstitchError, over_limit
from toolstitch.base.jsonio import Json, loads
from toolstitch.proxy.client import Client, Downstream, Request, model_in
from toolstitch.proxy.memory_limit import TEXT_FACTOR, Claim, parsed_size
from toolstitch.proxy.proxy import Guard, shutting_down
from toolstitch.proxy.relay import PARTING_SECONDS
from toolstitch.proxy.timers import Clock, Timer
from toolstitch.report.log import log, logger
from toolstitch.report.turn import TurnReport
from toolstitch.server.process.socket_protocol import SOCKET, SocketProtocol
from toolstitch.upstream.headers import JSON_TYPE, Headers, first, for_new_body
from toolstitch.upstream.network import is_loopback

if TYPE_CHECKING:
    from toolstitch.server.app import Service

# OpenAI ends every socket after this long, so its clients can cope.
IDLE_SECONDS = 3600
# For the next piece of a frame that has begun.
FRAME_SECONDS = 60
MOST_OPEN_FRAMES = 1024
_OPEN_SOCKET_BYTES = 32 << 10
_OPEN_FRAME_BYTES = 4 << 10
# Up to this size a frame may use the room that is kept for replies, so that it can be refused in its own lane.
_SMALL_FRAME_BYTES = 64 << 10
# An idempotency key names one request, and under it an upstream would replay the first turn.
_HANDSHAKE_HEADERS = (b"upgrade", b"sec-websocket-", b"idempotency-key", b"x-idempotency-key")
_CLOSE_CODES = {413: CloseCode.MESSAGE_TOO_BIG, 503: CloseCode.TRY_AGAIN_LATER}
# Not in `Service`, which would then have to load this code.
_unstored_ids: "WeakKeyDictionary[Service, UnstoredIds]" = WeakKeyDictionary()


class Connection:
    """One socket: its handshake, its lanes, and the memory that it takes."""

    def __init__(self, service: "Service", scope: Scope, receive: Receive, send: Send) -> None:
        self._service = service
        self._proxy = service.proxy
        self._scope = scope
        self._receive = receive
        self._send = send
        self._protocol: SocketProtocol = scope["extensions"][SOCKET]["protocol"]
        headers = without_beta(for_new_body(scope["headers"]))
        self._headers = [*(pair for pair in headers if not pair[0].startswith(_HANDSHAKE_HEADERS)), JSON_TYPE]
        self._is_admitted = False
        self._gone = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._last_in_lane: dict[str, _FrameClient] = {}
        self._conversations = Conversations(_unstored_ids.setdefault(service, UnstoredIds()))
        self._claim = Claim(self._proxy.in_flight)
        self._arriving_bytes = self._command_bytes = 0
        self._timer: Timer | None = None

    async def run(self) -> None:
        await self._receive()
        try:
            client = _HandshakeClient(self._send, self._protocol, self._gone, self)
            await self._serve("GET", self._scope["headers"], b"", client, self._shake_hands)
            self._watch_silence()
            await self._receive()
        finally:
            self._gone.set()
            self._protocol.close(CloseCode.INTERNAL_ERROR)
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._watch_silence()
            self._conversations.clear()
            self._claim.release()
            self._service.open_sockets -= self._is_admitted

    async def _serve(
        self, method: str, headers: Headers, body: bytes | AsyncIterator[bytes], client: Client, guard: Guard
    ) -> TurnReport:
        request = Request(method, self._scope["raw_path"], self._scope["query_string"], headers, body)
        self._service.metrics.count_start()
        return await self._proxy.serve(request, client, guard)

    def _check_client(self, downstream: Downstream) -> None:
        """Each frame is checked too, since a reload may have taken the key or the origin away."""
        guards = self._service.guards
        guards.check_source(self._without_own_origin(downstream.headers))
        downstream.key_name, downstream.headers = guards.authenticate(downstream.headers)

    def _without_own_origin(self, headers: Headers) -> Headers:
        """Some libraries, such as websocket-client, give the socket's own address as its `Origin`.

        So does a page whose name was rebound to this machine. But its name is not loopback's, and it has no key.
        """
        host = first(headers, b"host")
        name = re.sub(r":\d*$", "", host.decode("latin-1")).strip("[]")
        if not (is_loopback(name) or self._service.settings.client_keys):
            return headers
        own = ((b"origin", b"http://" + host), (b"origin", b"https://" + host))
        return [pair for pair in headers if pair not in own]

    async def _shake_hands(self, downstream: Downstream) -> None:
        """Accept the socket. On any other route, the proxy goes on to refuse it."""
        self._check_client(downstream)
        if self._proxy.routes.parse(self._scope["raw_path"]).segments != ROUTE:
            return
        if self._proxy.is_draining:
            raise shutting_down()
        most = self._service.limits.max_streams
        if self._service.open_sockets >= most:
            raise over_limit("The number of open WebSockets", "max_streams", most, 503)
        self._require_room()
        self._is_admitted = True
        self._service.open_sockets += 1
        await downstream.respond(101, b"", [])

    # What the protocol reports.

    def on_arriving(self, size: int) -> None:
        if size == self._arriving_bytes:
            return
        self._arriving_bytes = size
        self._watch_silence()
        try:
            self._check_size(size)
            self._require_room(is_new=size > _SMALL_FRAME_BYTES)
        except ToolstitchError as error:
            self._fail(error)

    def on_message(self, data: bytes, is_text: bool) -> None:
        self._arriving_bytes = 0
        try:
            self._check_size(len(data))
            if len(self._tasks) >= MOST_OPEN_FRAMES:
                message = f"This connection has more than {MOST_OPEN_FRAMES} frames that wait for their answers."
                raise ToolstitchError("limit_exceeded", message, status=429)
            self._require_room(parsed_size(data, self._service.limits.max_request_bytes), is_new=False)
        except ToolstitchError as error:
            self._fail(error)
            return
        if command := read_command(data, is_text):
            try:
                self._require_room(command.size)
            except ToolstitchError as error:
                command = Command(command.lane, command.is_in_order, error.with_traceback(None))
            self._command_bytes += _OPEN_FRAME_BYTES + command.size
            task = asyncio.create_task(self._answer_in_order(command))
            self._tasks.add(task)
            task.add_done_callback(self._note_answered)
        self._weigh()
        self._watch_silence()

    def on_shutdown(self) -> None:
        """The drain has just ended the open turns, and they need a moment to say so."""
        self._proxy.clock.call_later(PARTING_SECONDS if self._tasks else 0, self._close_for_a_restart)

    # One frame.

    async def _answer_in_order(self, command: Command) -> None:
        client = _FrameClient(command, self._protocol, self._gone)
        earlier = None
        if command.is_in_order:
            earlier, self._last_in_lane[command.lane] = self._last_in_lane.get(command.lane), client
        try:
            upstreams = self._proxy.routes.upstreams.values()
            client.beat_until_started(self._proxy.clock, min(each.timeouts.heartbeat for each in upstreams))
            if earlier:
                await earlier.ended.wait()
                del earlier
            if not self._gone.is_set():
                await self._answer(command, client)
        finally:
            client.end()
            if self._last_in_lane.get(command.lane) is client:
                del self._last_in_lane[command.lane]
            self._command_bytes -= _OPEN_FRAME_BYTES + command.size
            # A request's objects refer to each other, and would keep its text until a collection.
            command.items = command.fields = b""
            client.frames.on_response = None
            self._weigh()

    async def _answer(self, command: Command, client: "_FrameClient") -> None:
        history, error = History(), command.error
        try:
            history = self._conversations.before(command)
        except ToolstitchError as not_found:
            error = not_found
        client.frames.on_response = lambda response: self._remember(command, history, response)
        body = history.request_body(command)
        size = sum(map(len, body))
        is_welcome = False

        async def guard(downstream: Downstream) -> None:
            nonlocal is_welcome
            self._check_client(downstream)
            is_welcome = True
            # A client that reads nothing gets no further answers to pile up.
            await self._protocol.writable.wait()
            if error:
                raise error
            if not command.generates:
                await self._warm_up(command, size, downstream)

        report = await self._serve("POST", self._headers, _each(body), client, guard)
        body.clear()
        client.end()
        if not is_welcome:
            self._protocol.close(CloseCode.POLICY_VIOLATION, report.error)
        elif report.error == "client_timeout":
            client.abort()

    async def _warm_up(self, command: Command, size: int, downstream: Downstream) -> None:
        if self._proxy.is_draining:
            raise shutting_down()
        self._check_size(size, "The conversation's size")
        request = loads(command.fields)
        downstream.model = model_in(request)
        self._proxy.routes.choose(self._proxy.routes.parse(self._scope["raw_path"]), downstream.model)
        await downstream.write(warm_up_stream(request, time.time()), last=True)

    def _remember(self, command: Command, history: History, response: Json) -> None:
        size_before = self._conversations.size
        self._conversations.remember(command, history, response)
        try:
            if self._conversations.size > size_before:
                self._require_room()
        except ToolstitchError as error:
            self._conversations.forget(command.lane)
            log(logging.WARNING, "a WebSocket's conversation does not fit limits.max_memory_bytes", error=error.code)
        self._weigh()

    def _note_answered(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (bug := task.exception()):
            logger.error("a bug closed a WebSocket", exc_info=bug)
            self._protocol.close(CloseCode.INTERNAL_ERROR)
        elif self._proxy.is_draining and not self._tasks:
            self._close_for_a_restart()
        self._watch_silence()

    # Limits.

    def _check_size(self, size: int, what: str = "The frame's size") -> None:
        limit = self._service.limits.max_request_bytes
        if size > limit:
            raise over_limit(what, "max_request_bytes", limit, 413)

    def _weigh(self, more: int = 0) -> None:
        size = _OPEN_SOCKET_BYTES + int(self._arriving_bytes * TEXT_FACTOR) + self._command_bytes
        self._proxy.in_flight.resize(self._claim, size + self._conversations.size + more)

    def _require_room(self, more: int = 0, *, is_new: bool = True) -> None:
        self._weigh(more)
        self._proxy.in_flight.require_room(is_new=is_new)

    def _watch_silence(self) -> None:
        """Time the wait for the client. While a frame is being answered, its relay does that."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self._gone.is_set():
            return
        if self._arriving_bytes:
            self._timer = self._proxy.clock.call_later(FRAME_SECONDS, self._fail_a_stalled_frame)
        elif not self._tasks:
            self._timer = self._proxy.clock.call_later(IDLE_SECONDS, self._close_as_idle)

    # Endings.

    def _fail_a_stalled_frame(self) -> None:
        self._fail(ToolstitchError("client_timeout", f"A frame made no progress for {FRAME_SECONDS} s.", status=408))

    def _close_as_idle(self) -> None:
        self._protocol.close(CloseCode.GOING_AWAY, f"The connection was idle for {IDLE_SECONDS} s.")

    def _close_for_a_restart(self) -> None:
        self._protocol.close(CloseCode.SERVICE_RESTART, shutting_down().code)

    def _fail(self, error: ToolstitchError) -> None:
        """End the socket for a frame that was not read. Its lane is unknown, and would otherwise wait for ever."""
        self._protocol.write([ReplyFrames(Command()).of_error(error)])
        self._protocol.close(_CLOSE_CODES.get(error.status, CloseCode.POLICY_VIOLATION), error.code)
        self._arriving_bytes = 0
        self._weigh()

        async def refuse(downstream: Downstream) -> None:
            self._check_client(downstream)
            raise error

        async def report() -> None:
            await self._serve("POST", self._headers, b"", _FrameClient(Command(), self._protocol, self._gone), refuse)

        self._tasks.add(asyncio.create_task(report()))


async def _each(pieces: list[bytes]) -> AsyncIterator[bytes]:
    """A body in pieces is weighed before it is joined."""
    for piece in pieces:
        yield piece


class _SocketClient(Client):
    """What each `Client` on one socket has in common."""

    def __init__(self, protocol: SocketProtocol, gone: asyncio.Event) -> None:
        self._protocol = protocol
        self._gone = gone
        self._status = 0

    async def wait_until_gone(self) -> None:
        await self._gone.wait()

    def abort(self) -> None:
        self._protocol.transport.abort()


class _HandshakeClient(_SocketClient):
    """The `Client` of the upgrade request, which gets a 101 or an ordinary HTTP error."""

    def __init__(self, send: Send, protocol: SocketProtocol, gone: asyncio.Event, connection: Connection) -> None:
        super().__init__(protocol, gone)
        self._send = send
        self._connection = connection

    async def start(self, status: int, headers: Headers) -> None:
        self._status = status
        if self._protocol.disconnected:
            return
        if status == 101:
            await self._send({"type": "websocket.accept", "headers": for_new_body(headers)})
            self._protocol.hand_messages_to(self._connection)
        else:
            await self._send({"type": "websocket.http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if self._status != 101 and not self._protocol.disconnected:
            await self._send({"type": "websocket.http.response.body", "body": data, "more_body": not last})


class _FrameClient(_SocketClient):
    """The `Client` of one frame. A stream's events become frames, and any other reply an error event."""

    def __init__(self, command: Command, protocol: SocketProtocol, gone: asyncio.Event) -> None:
        super().__init__(protocol, gone)
        self.frames = ReplyFrames(command)
        # The lane's next frame waits for this, and not for the upstream's connection or a capture.
        self.ended = asyncio.Event()
        self._headers: Headers = []
        self._timer: Timer | None = None

    def beat_until_started(self, clock: Clock, seconds: float) -> None:
        """A socket has no headers to wait for, so a client's idle timer runs from its own frame on."""

        def beat() -> None:
            if self.has_room():
                self._protocol.write([self.frames.heartbeat()])
            self._timer = clock.call_later(seconds, beat)

        self._timer = clock.call_later(seconds, beat)

    async def start(self, status: int, headers: Headers) -> None:
        self._status, self._headers = status, headers
        self._stop_beating()

    async def write(self, data: bytes, *, last: bool = False) -> None:
        if self._status == 200:
            self.write_now(data)
        else:
            headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in for_new_body(self._headers)}
            self._protocol.write([self.frames.of_refusal(self._status, data, headers)])
        if last:
            # An error that waited for room would have the proxy drop the socket, with every other lane.
            self.end()
        else:
            await self._protocol.writable.wait()

    def has_room(self) -> bool:
        return self._protocol.writable.is_set()

    def write_now(self, data: bytes) -> None:
        self._protocol.write(self.frames.of_stream(data))

    def end(self) -> None:
        """Let the lane go on. A socket stays open, so a reply that was cut must say so."""
        self._stop_beating()
        if not self.frames.has_ended:
            cut = ToolstitchError("upstream_truncated", "The reply ended before its last event.")
            self._protocol.write([self.frames.of_error(cut)])
        self.ended.set()

    def _stop_beating(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
