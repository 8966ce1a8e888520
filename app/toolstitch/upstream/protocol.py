"""aiohttp's side of one upstream connection, with less work for each HTTP chunk.

An upstream sends a chunk for each token, and aiohttp's record of their borders costs half as much as their repair.
Here the chunks of one read reach the body as one piece. Nothing is decompressed, so the parser never needs a pause.
"""

from collections.abc import Callable
from typing import Any

from aiohttp import StreamReader
from aiohttp.client_proto import ResponseHandler

# Is offered a read as it comes off the socket, and says whether it has dealt with it.
Shortcut = Callable[[bytes], bool]
_END_OF_HEAD = b"\r\n\r\n"


class _JoinedBody(StreamReader):
    __slots__ = ()
    _protocol: "Protocol"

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


class Protocol(ResponseHandler):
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
