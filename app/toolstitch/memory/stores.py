"""Open the configured store, and carry on when it is down."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from toolstitch.base.errors import ToolstitchError
from toolstitch.config.document import ConfigError
from toolstitch.config.model import MEMORY_STORE, Config
from toolstitch.report.log import log
from toolstitch.store.memory import MemoryStore
from toolstitch.store.scoped import ScopedStore, Store

_SECONDS_BETWEEN_ERRORS = 10


class _Failures:
    """Counts each of the store's failures, and logs each cause at most every few seconds."""

    def __init__(self, count: Callable[[str], None]) -> None:
        self._count = count
        self._quiet_until: dict[str, float] = {}

    def note(self, cause: str, redis_message: str) -> None:
        self._count(cause)
        now = time.monotonic()
        if now >= self._quiet_until.get(cause, now):
            self._quiet_until[cause] = now + _SECONDS_BETWEEN_ERRORS
            log(logging.ERROR, f"the store cannot be used ({cause})", cause=cause, redis_message=redis_message)


def open_store(config: Config, count_failure: Callable[[str], None] = lambda _: None) -> Store:
    if config.store == MEMORY_STORE:
        return MemoryStore(config.limits.store_bytes // config.server.workers, config.limits.store_seconds)
    try:
        from toolstitch.store.redis import RedisStore
    except ImportError:
        raise ConfigError('A Redis store needs the extra `redis`: pip install ".[redis]"') from None
    try:
        return RedisStore(config.store, config.limits.store_seconds, _Failures(count_failure).note)
    except (ValueError, TypeError):
        raise ConfigError("store is not a valid Redis URL. Check the options after its `?`.") from None


async def ping(store: Store) -> None:
    """Have a failure logged now. It stops nothing, since Redis may start after the proxy."""
    with suppress(ToolstitchError):
        # Unlike PING, a read also fails on a Redis that is too old, or for a user who may not read.
        await store.get(["toolstitch:ping"])


@contextmanager
def store_is_optional(consequence: str) -> Iterator[None]:
    """Log an outage of the store and go on, since a reply is worth more than what is stored or recalled for it."""
    try:
        yield
    except ToolstitchError as error:
        if error.code != "store_unavailable":
            raise
        log(logging.WARNING, f"the store is unavailable: {consequence}")


class OptionalStore:
    """One client's entries, for one upstream or for all. In an outage, a read finds nothing and a write is lost.

    `or_else` is what the log then says of the consequence.
    """

    def __init__(self, store: Store, upstream: str, identity: bytes) -> None:
        self._scope = store, upstream, identity

    @cached_property
    def _entries(self) -> ScopedStore:
        return ScopedStore(*self._scope)

    async def get(self, names: Sequence[str], or_else: str) -> list[Any]:
        with store_is_optional(or_else):
            return await self._entries.get(names)
        return [None] * len(names)

    async def set(self, values: Mapping[str, Any], or_else: str) -> None:
        with store_is_optional(or_else):
            await self._entries.set(values)
