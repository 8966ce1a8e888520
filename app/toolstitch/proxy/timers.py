"""Time in a request: the clock, work that can be cut short, an upstream's progress, and a turn's budget."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol, Self

from toolstitch.base.jsonio import as_dict, dicts, loads
from toolstitch.config.model import Timeouts
from toolstitch.turns.attempt import Attempt


class Timer(Protocol):
    """A callback that a clock is going to make."""

    def cancel(self) -> None: ...


class Clock:
    """The time behind every setting in `timeouts` but `connect`, and behind pauses. Tests have one of their own."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self.now = now

    def call_later(self, seconds: float, callback: Callable[[], None]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


REAL_CLOCK = Clock()


class Scope:
    """A part of a task's work that can be cut short with an error. It is `asyncio.timeout` at a third of the cost."""

    _cut: asyncio.Handle | None = None
    # Set once the task has been cancelled for it.
    _error: Exception | None = None

    def __enter__(self) -> Self:
        task = asyncio.current_task()
        assert task
        self._task, self._earlier_cancels = task, task.cancelling()
        return self

    def __exit__(self, _kind: object, raised: BaseException | None, _traceback: object) -> None:
        if self._cut:
            self._cut.cancel()
        if self._error and self._task.uncancel() <= self._earlier_cancels:
            if isinstance(raised, asyncio.CancelledError):
                raise self._error from None

    def cut(self, error: Exception) -> None:
        """Have the work raise this where it next waits. The first error stands."""
        if self._cut is None:
            self._cut = self._task.get_loop().call_soon(self._cancel, error)

    def spare(self) -> None:
        """Take back a cut that has not struck yet."""
        if self._cut and not self._error:
            self._cut.cancel()
            self._cut = None

    def _cancel(self, error: Exception) -> None:
        self._error = error
        self._task.cancel()


_PINGS = ("ping", "keepalive", "keep-alive", "heartbeat", "response.queued", "response.in_progress")
_ENVELOPE_KEYS = ("id", "object", "created", "model", "system_fingerprint", "service_tier", "provider", "obfuscation")
_EVENT_ENDS = (b"\n\n", b"\r\n\r\n")
_LONGEST_PING = 4096
# An unfinished line that is longer than this is taken for a real event on its way.
_LONGEST_UNDECIDED = 256
# Reads that follow news within this share of `timeouts.idle` are not parsed, so a busy stream pays next to nothing.
_UNCHECKED_SHARE = 0.01


class Progress:
    """Tells an upstream that is getting on with its reply from one that only keeps the connection open.

    `at` is the time from which `timeouts.idle` runs.
    Comments and pings never move it once the reply has begun. Before that they stand for a place in a queue, and so
    move it until `timeouts.headers`, or twice `timeouts.idle`, has run out.
    """

    def __init__(self, timeouts: Timeouts, asked_at: float, now: Callable[[], float]) -> None:
        self._now = now
        self.at = self._now()
        self._timeouts = timeouts
        self._longest_queue = min(timeouts.headers, 2 * timeouts.idle)
        self._last_queued_at = asked_at + self._longest_queue - timeouts.idle
        self._unchecked_seconds = timeouts.idle * _UNCHECKED_SHARE
        self._read_at = self.at
        self._has_begun = False
        self._only_pings = False
        self._line_start = b""
        self._in_ping = False

    def note(self) -> None:
        """Count a read as news, whatever it holds."""
        self.at = self._read_at = self._now()
        self._has_begun = True
        self._only_pings = False

    def read(self, data: bytes, *, exactly: bool = False) -> bool:
        """Returns whether news was found. Unless `exactly`, a read that closely follows news is not searched."""
        self._read_at = self._now()
        follows_news = self._has_begun and self._read_at - self.at < self._unchecked_seconds
        if follows_news and not exactly and data.endswith(_EVENT_ENDS):
            self._line_start = b""
            self._in_ping = False
            return False
        if self._holds_news(data):
            self.note()
            return True
        self._only_pings = True
        if not self._has_begun:
            self.at = max(self.at, min(self._read_at, self._last_queued_at))
        return False

    def excuse_wait(self, written_at: float) -> float:
        """The time that the client took over the last read is not the upstream's fault. Returns the new `at`."""
        self.at += written_at - self._read_at
        return self.at

    def complaint(self) -> str:
        """Why the time ran out; empty if the upstream was plainly silent."""
        if not self._only_pings:
            return ""
        if self._has_begun or self.at > self._last_queued_at:
            return f"It sent only keep-alives for {self._timeouts.idle:g} s (timeouts.idle)."
        if self.at == self._last_queued_at:
            setting = "timeouts.headers" if self._longest_queue == self._timeouts.headers else "twice timeouts.idle"
            return f"It sent only keep-alives for {self._longest_queue:g} s ({setting})."
        return ""

    def _holds_news(self, data: bytes) -> bool:
        *lines, unfinished = (self._line_start + data).replace(b"\r\n", b"\n").replace(b"\r", b"\n").split(b"\n")
        unfinished = unfinished.lstrip()
        self._line_start = unfinished[: _LONGEST_PING + 1]
        if any(map(self._is_news, lines)):
            self._in_ping = False
            return True
        is_noise = self._in_ping or unfinished.startswith(b":")
        return len(unfinished) > _LONGEST_UNDECIDED and not is_noise

    def _is_news(self, line: bytes) -> bool:
        line = line.strip()
        if not line:
            self._in_ping = False
            return False
        if line.startswith(b"event:"):
            self._in_ping = line[6:].strip().decode(errors="replace") in _PINGS
            return False
        if self._in_ping or line.startswith((b":", b"id:", b"retry:")):
            return False
        payload = line.removeprefix(b"data:").strip()
        if len(payload) > _LONGEST_PING:
            return True
        try:
            return _carries_something(loads(payload))
        except ValueError:
            return payload.decode(errors="replace") not in ("", *_PINGS)


def _carries_something(event: Any) -> bool:
    if not isinstance(event, dict):
        return bool(event)
    if event.get("type") in _PINGS:
        return False
    if any(value for key, value in event.items() if key != "choices" and key not in _ENVELOPE_KEYS):
        return True
    for choice in dicts(event.get("choices")):
        fields = {**choice, **as_dict(choice.get("delta"))}
        if any(value for key, value in fields.items() if key not in ("index", "delta", "role")):
            return True
    return False


class TurnBudget:
    """The time that one turn may spend on further attempts, over all of its upstreams."""

    def __init__(self, seconds: float, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._asked_at = clock()
        self.ends_at = self._asked_at + seconds
        self._has_fallen_back = False
        self._has_stalled = False

    def spend_on_a_repeat(self, last: Attempt) -> bool:
        """Whether the upstream may be asked again. That is expected to take as long as it did the last time."""
        now = self._clock()
        if now + (now - self._asked_at) > self.ends_at:
            return False
        if _has_timed_out(last):
            # One that stalled inside a call was alive, and gets a second chance.
            if self._has_stalled or not last.reader.calls:
                return False
            self._has_stalled = True
        self._asked_at = now
        return True

    def spend_on_a_fallback(self) -> bool:
        """Whether a fallback may be asked. The first is, however late, or an upstream that hangs would have none."""
        now = self._clock()
        if self._has_fallen_back and now > self.ends_at:
            return False
        self._has_fallen_back = True
        self._asked_at = now
        return True


def _has_timed_out(attempt: Attempt) -> bool:
    error = attempt.error
    return error is not None and error.code == "upstream_timeout" and error.upstream_fields is None
