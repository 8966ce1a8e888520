"""The memory that open requests and their replies take together, and the 503 for one that does not fit."""

import asyncio
import gc
import os
import random
import sys

from toolstitch.base.errors import ToolstitchError
from toolstitch.config.model import MEMORY_STORE, Config
from toolstitch.model.context import MIB

# The folder that workers share. prometheus_client reads this on import, so the parent sets it before it starts them.
SHARED_FOLDER_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"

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

    def hold_upstream_request(self, body: bytes, clients_body: bytes) -> None:
        """Count a changed request as a second copy. A turn that has begun is not refused for its further attempts."""
        size = 0
        if body is not clients_body:
            # What it has beyond the client's was recalled, and is parsed too.
            recalled_share = max(0, 1 - len(clients_body) / len(body))
            size = int(text_size(body) * (1 + recalled_share))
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


# What JSON text will take in memory once it is parsed: each `[],` takes 3 bytes as text, and about 90 then.


# The text, and its strings at one byte for a character.
TEXT_FACTOR = 2.5
_BYTES_PER_VALUE = 96
_BYTES_PER_MARK = 16
_SMALL = 4096
_SAMPLED_FROM = 128 << 10
# Primes, so that a text that repeats itself is in step with next to none of them.
_STRIDES = [n for n in range(151, 600) if all(n % factor for factor in range(2, 25))]
_ALWAYS_ALLOWED = 1 << 20
_LIMIT_BYTES_PER_VALUE = 64
_STEP = 1 << 16
# Outside strings, one of `[{,:` comes before each key and each value.
_OTHER_BYTES = bytes(set(range(256)) - set(b'"[{,:'))


def parsed_size(body: bytes, max_request_bytes: int) -> int:
    """Estimate the memory of a body and its value. Refuses one that is small as text but has too many values."""
    if len(body) < _SMALL:
        return int(len(body) * TEXT_FACTOR)
    size = text_size(body)
    most = max(_ALWAYS_ALLOWED, max_request_bytes // _LIMIT_BYTES_PER_VALUE)
    # A body of this size cannot have too many values, so a random sample will do.
    sample = body
    if _SAMPLED_FROM < len(body) <= _ALWAYS_ALLOWED:
        stride = random.choice(_STRIDES)
        sample = body[random.randrange(stride) :: stride]
    marks = len(sample.translate(None, _OTHER_BYTES)) * len(body) // len(sample)
    # An ordinary history has few marks even with those in its strings, and is spared the exact count.
    if marks <= min(most, len(body) // 6):
        return size + marks * _BYTES_PER_MARK
    values = _count_values(body, most)
    if values > most:
        message = (
            f"The request body has more than {most} JSON keys and values. "
            f"To allow more, set limits.max_request_bytes to {_LIMIT_BYTES_PER_VALUE} bytes for each."
        )
        raise ToolstitchError("limit_exceeded", message, status=413)
    return size + values * _BYTES_PER_VALUE


def text_size(body: bytes) -> int:
    """The part of `parsed_size` that is text. A wide string keeps its UTF-8 form too, once it has been written."""
    width = _character_width(body)
    return int(len(body) * (TEXT_FACTOR + (width if width > 1 else 0)))


def _character_width(body: bytes) -> int:
    """Python stores a whole string at the width of its widest character."""
    if b"\xf0" in body:
        return 4
    is_ascii = body.isascii()
    # The search for escapes is slow, and a client that sends some characters as they are sends all so.
    if (is_ascii or len(body) > _ALWAYS_ALLOWED) and b"\\u" in body:
        return 4 if b"\\ud8" in body or b"\\uD8" in body else 2
    return 1 if is_ascii else 2


def _count_values(body: bytes, most: int) -> int:
    """Stops once there are more than `most`."""
    fingerprints = body.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _OTHER_BYTES)
    values = 0
    quotes = 0
    for start in range(0, len(fingerprints), _STEP):
        pieces = fingerprints[start : start + _STEP].split(b'"')
        outside_strings = pieces[quotes % 2 :: 2]
        values += sum(map(len, outside_strings))
        quotes += len(pieces) - 1
        if max(values, quotes // 2) > most:
            break
    return max(values, quotes // 2)
