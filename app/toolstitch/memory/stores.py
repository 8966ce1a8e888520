"""Open the configured store, and carry on when it is down."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from toolstitch.base.errors import ToolstitchError
from toolstitch.config.document import ConfigError
from toolstitch.config.model import MEMORY_STORE, Config
from toolstitch.report.log import log
from toolstitch.store.memory import MemoryStore
from toolstitch.store.scoped import Store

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
    """A reply is worth more than what would have been stored or recalled for it."""
    try:
        yield
    except ToolstitchError as error:
        if error.code != "store_unavailable":
            raise
        log(logging.WARNING, f"the store is unavailable: {consequence}")
