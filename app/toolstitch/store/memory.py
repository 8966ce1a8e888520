"""The default store: this process's memory, bounded in bytes and age."""

import time
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence

# What the key and the bookkeeping of one entry cost.
_ENTRY_OVERHEAD = 320


class MemoryStore:
    """A `Store` in this process, which evicts the least recently used entry first."""

    def __init__(self, max_bytes: int, max_age: float, clock: Callable[[], float] = time.monotonic) -> None:
        self.size = 0
        self._max_bytes = max_bytes
        self._max_age = max_age
        self._clock = clock
        # In order of last use, so the next entry to expire or be evicted is always the first.
        self._entries: OrderedDict[str, tuple[float, bytes]] = OrderedDict()

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        self._trim()
        return [self._use(key) for key in keys]

    async def touch(self, keys: Sequence[str]) -> list[bool]:
        return [value is not None for value in await self.get(keys)]

    async def set(self, entries: Mapping[str, bytes]) -> None:
        for key, value in entries.items():
            self._remove(key)
            if len(value) + _ENTRY_OVERHEAD <= self._max_bytes:
                # A serialiser's output may keep a far larger buffer alive; the copy is exact.
                self._entries[key] = (self._clock(), bytes(memoryview(value)))
                self.size += len(value) + _ENTRY_OVERHEAD
        self._trim()

    async def delete(self, keys: Sequence[str]) -> None:
        for key in keys:
            self._remove(key)

    async def close(self) -> None:
        await self.delete(list(self._entries))

    def _use(self, key: str) -> bytes | None:
        if key not in self._entries:
            return None
        value = self._entries[key][1]
        self._entries[key] = (self._clock(), value)
        self._entries.move_to_end(key)
        return value

    def _remove(self, key: str) -> None:
        if entry := self._entries.pop(key, None):
            self.size -= len(entry[1]) + _ENTRY_OVERHEAD

    def _trim(self) -> None:
        oldest_allowed = self._clock() - self._max_age
        while self._entries:
            key, (used, _) = next(iter(self._entries.items()))
            if used > oldest_allowed and self.size <= self._max_bytes:
                return
            self._remove(key)
