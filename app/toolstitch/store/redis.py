"""A store that workers and replicas share."""

import asyncio
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from redis.asyncio import BlockingConnectionPool, Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import AuthenticationError, NoPermissionError, RedisError, ResponseError
from redis.exceptions import TimeoutError as RedisTimeoutError

from toolstitch.base.errors import ToolstitchError

_TIMEOUT_SECONDS = 2
# After a time-out, requests fail at once for this long, so that a silent Redis does not slow every stream.
_REST_SECONDS = 5


class RedisStore:
    """A `Store` in Redis. `on_failure` is told the cause of each failure, and Redis's words for it."""

    def __init__(self, url: str, max_age: float, on_failure: Callable[[str, str], None]) -> None:
        # The one retry replaces a pooled connection that died with a restart of Redis.
        pool = BlockingConnectionPool.from_url(url, max_connections=32, retry=Retry(NoBackoff(), 1))
        # It connects to nothing, but shows an unknown option in the URL now and not at each request.
        pool.make_connection()  # type: ignore[no-untyped-call]
        self._on_failure = on_failure
        self._redis = Redis.from_pool(pool)
        self._max_age_ms = max(1, int(max_age * 1000))
        self._resting_until = 0.0

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        return await self._run([("GETEX", key, "PX", self._max_age_ms) for key in keys])

    async def touch(self, keys: Sequence[str]) -> list[bool]:
        return list(map(bool, await self._run([("PEXPIRE", key, self._max_age_ms) for key in keys])))

    async def set(self, entries: Mapping[str, bytes]) -> None:
        await self._run([("SET", key, value, "PX", self._max_age_ms) for key, value in entries.items()])

    async def delete(self, keys: Sequence[str]) -> None:
        await self._run([("DEL", key) for key in keys])

    async def close(self) -> None:
        await self._redis.aclose()

    async def _run(self, commands: list[tuple[Any, ...]]) -> list[Any]:
        if time.monotonic() < self._resting_until:
            raise self._unavailable(TimeoutError())
        try:
            async with asyncio.timeout(_TIMEOUT_SECONDS), self._redis.pipeline(transaction=False) as pipeline:
                for command in commands:
                    pipeline.execute_command(*command)
                return list(map(_value_of, await pipeline.execute(raise_on_error=False)))
        except (RedisError, OSError) as error:
            if isinstance(error, TimeoutError):
                self._resting_until = time.monotonic() + _REST_SECONDS
            raise self._unavailable(error) from None

    def _unavailable(self, error: Exception) -> ToolstitchError:
        cause = _cause_of(error)
        # Redis repeats the arguments of a command that it does not know, and they may hold the password.
        words = str(error).partition(", with args")[0] or f"No answer within {_TIMEOUT_SECONDS} s."
        self._on_failure(cause, words)
        message = f"This request needs the store, and Redis cannot be used ({cause}). Retry, or send the whole history."
        return ToolstitchError("store_unavailable", message, status=503)


def _value_of(answer: object) -> object:
    """The value in one command's answer. A key that holds a list or a hash counts as a miss."""
    if not isinstance(answer, ResponseError):
        return answer
    if "WRONGTYPE" in str(answer):
        return None
    raise answer


def _cause_of(error: Exception) -> str:
    if isinstance(error, AuthenticationError | NoPermissionError):
        return "authentication"
    if isinstance(error, TimeoutError | RedisTimeoutError):
        return "timeout"
    return "command" if isinstance(error, ResponseError) else "connection"
