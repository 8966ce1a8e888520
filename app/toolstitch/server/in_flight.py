"""The memory that open requests and their replies take together, and the 503 for one that does not fit."""

import asyncio
import gc
import os
import sys

from toolstitch.base.errors import ToolstitchError
from toolstitch.config.model import MEMORY_STORE, Config
from toolstitch.model.policy import MIB
from toolstitch.report.metrics import SHARED_FOLDER_VARIABLE

# All of these are measured resident sizes, rounded up.
_PROCESS = 64 * MIB
# A worker's caches, and the copies that last for one step.
_WORKING_SPACE = 48 * MIB
_STORE_FACTOR = 4 / 3
_OPEN_REQUEST = 64 << 10
# Held text is a string for each token, which costs more than its characters.
_HELD_FACTOR = 4
# A reply's ending copies its text many times. The working space has room for that up to this size.
_LARGE_REPLY = 2 * MIB
_ENDING_COPIES = 10
_SMALL_REQUEST = 256 << 10

_LEAST_ROOM = 32 * MIB


def room_for_a_worker(config: Config) -> int:
    """Its share of what the processes, the caches and the store leave of `max_memory_bytes`."""
    limits, workers = config.limits, config.server.workers
    processes = 1 if workers == 1 else workers + 1
    left = limits.max_memory_bytes - processes * _PROCESS - workers * _WORKING_SPACE
    if config.store == MEMORY_STORE:
        # Whoever asks for a large store does not mean to starve the requests.
        left -= min(int(limits.store_bytes * _STORE_FACTOR), limits.max_memory_bytes // 4)
    return max(left // workers, _LEAST_ROOM)


class InFlight:
    """One worker's claims. The largest may outgrow the room while the others are small, in one worker at a time."""

    def __init__(self, config: Config) -> None:
        self.used = 0
        self._sizes: dict[Claim, int] = {}
        # What ended requests may still take. Their objects refer to each other, so only a collection frees them.
        self._uncollected = 0
        self._overdraft = _Overdraft()
        self.configure(config)

    def configure(self, config: Config) -> None:
        self._limit = int(config.limits.max_memory_bytes)
        self._room = room_for_a_worker(config)

    def resize(self, claim: "Claim", size: int) -> None:
        self.used += size - self._sizes.get(claim, 0)
        self._sizes[claim] = size

    def remove(self, claim: "Claim", largest_size: int) -> None:
        self.used -= self._sizes.pop(claim, 0)
        # Python's collector goes by the number of objects, which keeps up with small requests.
        if largest_size > _SMALL_REQUEST:
            self._uncollected += largest_size
        if self._overdraft.is_held and self.used <= self._room:
            # The other workers will count on this memory, and the request's own frames end only after this step.
            self._overdraft.release()
            asyncio.get_running_loop().call_soon(self._collect)

    def _collect(self) -> None:
        self._uncollected = 0
        gc.collect()

    def require_room(self, *, is_new: bool) -> None:
        """New requests are refused first, so that replies which are being paid for can go on."""
        if self._uncollected > self._room // 16 and self.used + self._uncollected > self._room:
            self._collect()
        reserve = self._room // 8 if is_new else 0
        if self.used <= self._room - reserve:
            return
        others = self.used - max(self._sizes.values())
        if others <= self._room // 4 - reserve and (self.used <= self._room or self._overdraft.acquire()):
            return
        message = (
            f"Open requests have used up the memory limit of {self._limit} (limits.max_memory_bytes). "
            "Try again, or raise it."
        )
        raise ToolstitchError("limit_exceeded", message, status=503)


class Claim:
    """What one request takes. A part that does not fit is not counted, and raises the 503."""

    def __init__(self, in_flight: InFlight) -> None:
        self._in_flight = in_flight
        self._parts: dict[str, int] = {}
        self._largest_size = 0

    def hold_request(self, size: int) -> None:
        self._hold("request", _OPEN_REQUEST + size, is_new=True)

    def hold_upstream_request(self, size: int) -> None:
        """A turn that has begun is not refused for what its further attempts add."""
        if "upstream" in self._parts:
            self._set("upstream", size)
        else:
            self._hold("upstream", size, is_new=True)

    def hold_reply(self, held_bytes: int, recorded_bytes: int = 0) -> None:
        size = _HELD_FACTOR * held_bytes + recorded_bytes + _ENDING_COPIES * max(0, held_bytes - _LARGE_REPLY)
        # A short reply is within what every open request is charged.
        if size > _OPEN_REQUEST // 8:
            self._hold("reply", size, is_new=False)

    def release(self) -> None:
        self._parts.clear()
        self._in_flight.remove(self, self._largest_size)

    def _hold(self, part: str, size: int, is_new: bool) -> None:
        before = self._parts.get(part, 0)
        if size <= before:
            self._parts[part] = before
            return
        self._set(part, size)
        try:
            self._in_flight.require_room(is_new=is_new)
        except ToolstitchError:
            self._set(part, before)
            raise

    def _set(self, part: str, size: int) -> None:
        self._parts[part] = size
        total = sum(self._parts.values())
        self._largest_size = max(self._largest_size, total)
        self._in_flight.resize(self, total)


class _Overdraft:
    """The right to pass a worker's room. It is a lock on the workers' shared folder, so it ends with its holder."""

    def __init__(self) -> None:
        self._descriptor: int | None = None

    @property
    def is_held(self) -> bool:
        return self._descriptor is not None

    def acquire(self) -> bool:
        folder = os.environ.get(SHARED_FOLDER_VARIABLE)
        if sys.platform == "win32" or not folder or self.is_held:
            return True
        import fcntl

        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return False
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
