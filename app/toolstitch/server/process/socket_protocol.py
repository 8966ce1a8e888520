"""uvicorn's WebSocket protocol, with what ASGI cannot do: weigh a frame while it arrives, and write without waiting."""

from contextlib import suppress
from typing import Protocol

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.http11 import Request
from websockets.protocol import State

# In a socket's scope: its `SocketProtocol`.
SOCKET = "toolstitch.socket"
# What a fragment of a message takes in memory, even an empty one.
_FRAGMENT_BYTES = 64
_MOST_UNREAD_PONGS = 1024


class Receiver(Protocol):
    """Takes what comes over an accepted socket. It must bound that, since nothing else does."""

    def on_arriving(self, size: int) -> None:
        """This much has come of a message that is not yet whole."""

    def on_message(self, data: bytes, is_text: bool) -> None: ...

    def on_shutdown(self) -> None:
        """The server stops, and waits briefly for the socket to be closed."""


class SocketProtocol(WebSocketsSansIOProtocol):
    """The server's side of one WebSocket. The handshake and the end come by ASGI, and messages go to a `Receiver`."""

    _receiver: Receiver | None = None
    _unread_pongs = 0
    _is_stopping = False

    def handle_connect(self, event: Request) -> None:
        super().handle_connect(event)
        if not self.close_sent:
            self.scope["extensions"][SOCKET] = {"protocol": self}

    def hand_messages_to(self, receiver: Receiver) -> None:
        self._receiver = receiver
        # Past its own limit the library closes at once, and a client that is still sending would not learn why.
        self.conn.max_message_size = None

    def data_received(self, data: bytes) -> None:
        if self.close_sent:
            return
        if self.handshake_initiated and not self._receiver:
            # A client must wait for the handshake's answer.
            self.transport.abort()
            return
        super().data_received(data)
        if self._receiver and not self.close_sent:
            fragments = (self.conn.current_size or 0) + _FRAGMENT_BYTES * len(self.frames)
            self._receiver.on_arriving(len(self.conn.reader.buffer) + fragments)

    def send_receive_event_to_app(self) -> None:
        data = b"".join(self.frames)
        self.frames = []
        if self._receiver and not self.close_sent:
            self._receiver.on_message(data, self.curr_msg_data_type == "text")

    def handle_ping(self) -> None:
        self._unread_pongs = 0 if self.writable.is_set() else self._unread_pongs + 1
        if self._unread_pongs > _MOST_UNREAD_PONGS:
            self.transport.abort()
        elif not (self.close_sent or self.transport.is_closing()):
            super().handle_ping()

    def shutdown(self) -> None:
        self._is_stopping = True
        if self._receiver and not self.close_sent:
            self._receiver.on_shutdown()
        else:
            super().shutdown()

    def write(self, messages: list[bytes]) -> None:
        """Send text messages in one write. Once the socket is closing, they are dropped."""
        if messages and self._is_open():
            for message in messages:
                self.conn.send_text(message)
            self.transport.write(b"".join(self.conn.data_to_send()))

    def close(self, code: int, reason: str = "") -> None:
        """Begin the end. What the client still sends is read and dropped, or a reset could overtake our last words."""
        if self._is_open():
            self.conn.send_close(code, reason)
            self.transport.write(b"".join(self.conn.data_to_send()))
            with suppress(OSError, RuntimeError):
                self.transport.write_eof()
        self.close_sent = True
        self.frames = []
        self.conn.reader.discard()
        self.queue.put_nowait({"type": "websocket.disconnect", "code": code})
        if self._is_stopping:
            self.transport.close()
        if not (self.disconnected or self.close_timer):
            self.close_timer = self.loop.call_later(self.close_timeout, self.transport.abort)

    def _is_open(self) -> bool:
        return self.conn.state is State.OPEN and not self.transport.is_closing()
