"""Take new connections: many in one turn of the loop, and with several workers each its share.

uvloop takes one in each turn, so a burst waits for seconds behind busy streams. And of several workers, the one that
wakes first would take them all, and keep their load for as long as clients keep their connections.
"""

import asyncio
import logging
import select
import socket
from collections.abc import Callable, Sized
from ctypes import Array, c_int
from multiprocessing import RawArray
from typing import NamedTuple

from toolstitch.report.log import log

# More would hold up the open streams, since each brings a request.
_MOST_AT_ONCE = 64
# A worker that is ahead leaves a connection to the others for this many pauses. They may hang.
_PAUSE_SECONDS = 0.002
_MOST_PAUSES = 25
_AFTER_FAILURE_SECONDS = 0.1
_SPARE_PLACES = 16
_ABSENT = 2**31 - 1


class Share(NamedTuple):
    """One worker's place in a table of open connections, which all workers see."""

    counts: "Array[c_int]"
    place: int

    def state(self, count: int) -> int:
        """Note this worker's count, and return the lowest."""
        self.counts[self.place] = count
        return int(min(self.counts[:]))

    def leave(self) -> None:
        self.counts[self.place] = _ABSENT


def new_counts(workers: int) -> "Array[c_int]":
    """The table, with room for workers that a signal adds. One that is still starting is absent from it."""
    return RawArray(c_int, [_ABSENT] * (workers + _SPARE_PLACES))


class Acceptor:
    """Accepts from one listener on the running loop. `connections` is the worker's open ones."""

    def __init__(
        self, listener: socket.socket, protocol: Callable[[], asyncio.Protocol], connections: Sized, share: Share | None
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._listener = listener
        self._protocol = protocol
        self._connections = connections
        self._share = share
        self._opening: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._pauses = self._lowest = 0
        self._has_failed = False
        listener.setblocking(False)
        if share:
            share.state(0)
        self._loop.add_reader(listener, self._accept)

    def close(self) -> None:
        self._loop.remove_reader(self._listener)
        if self._timer:
            self._timer.cancel()
        if self._share:
            self._share.leave()

    async def wait_closed(self) -> None:
        await asyncio.gather(*self._opening)

    def _accept(self) -> None:
        for _ in range(_MOST_AT_ONCE):
            if self._is_ahead() and self._pauses < _MOST_PAUSES:
                self._pauses += 1
                self._pause(_PAUSE_SECONDS)
                return
            try:
                connection, _ = self._listener.accept()
            except (BlockingIOError, ConnectionError):
                self._pauses = 0
                return
            except OSError as error:
                self._note_failure(error)
                return
            self._has_failed = False
            task = self._loop.create_task(self._open(connection))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)

    async def _open(self, connection: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(self._protocol, connection)
        except OSError:
            # The client has left already.
            connection.close()

    def _is_ahead(self) -> bool:
        if self._share is None:
            return False
        count = len(self._connections) + len(self._opening)
        lowest = self._share.state(count)
        if lowest > self._lowest:
            self._pauses = 0
        self._lowest = lowest
        return count > lowest + 1 + lowest // 16

    def _note_failure(self, error: OSError) -> None:
        """Usually no file is left. The connection waits in the backlog until one is."""
        if not self._has_failed:
            log(logging.WARNING, f"new connections must wait: {error.strerror}")
        self._has_failed = True
        self._pause(_AFTER_FAILURE_SECONDS)

    def _pause(self, seconds: float) -> None:
        self._loop.remove_reader(self._listener)
        self._timer = self._loop.call_later(seconds, self._resume)

    def _resume(self) -> None:
        if self._pauses and not select.select([self._listener], [], [], 0)[0]:
            # Another worker has taken what was waiting.
            self._pauses = 0
        self._loop.add_reader(self._listener, self._accept)
