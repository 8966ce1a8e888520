"""What one turn may spend on further attempts, in requests and in time, over all of its upstreams."""

import time
from collections.abc import Callable

from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.turns.attempt import Attempt


class TurnBudget:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._asked_at = clock()
        self.ends_at = self._asked_at + seconds
        # Requests to an upstream that had been asked before.
        self._repeats = 0
        self._has_fallen_back = False
        self._has_stalled = False
        self._has_tries_left = True

    def spend_on_a_repeat(self, last: Attempt, retries: int) -> bool:
        """Whether the upstream may be asked again. That is expected to take as long as it did the last time."""
        now = self._clock()
        if self._repeats >= retries or now + (now - self._asked_at) > self.ends_at:
            return False
        if _has_timed_out(last):
            # One that stalled inside a call was alive, and gets a second chance.
            if self._has_stalled or not last.reader.calls:
                return False
            self._has_stalled = True
        self._repeats += 1
        self._asked_at = now
        return True

    def spend_on_a_fallback(self) -> bool:
        """One is asked however late it is, or an upstream that hangs would have none."""
        now = self._clock()
        if self._has_fallen_back and now > self.ends_at:
            return False
        self._has_fallen_back = True
        self._asked_at = now
        return True

    def note(self, attempt: Attempt, retries: int) -> None:
        """An attempt has ended. A resend that met a healthy upstream is free, since some close after every stream."""
        if attempt.was_resent and attempt.error and attempt.error.origin is Origin.UPSTREAM:
            self._repeats += 1
        self._has_tries_left = self._repeats < retries

    def would_multiply(self, last: Attempt, error: ToolstitchError) -> bool:
        """Whether an SDK that repeats the failed turn would only do again what has been tried."""
        if last.was_refused and self._has_tries_left:
            # Waiting out a status is left to the SDK.
            return False
        if error.origin is Origin.MODEL and error.upstream_fields is None:
            return True
        return self._repeats > 0 and error.origin is not Origin.PROXY


def _has_timed_out(attempt: Attempt) -> bool:
    error = attempt.error
    return error is not None and error.code == "upstream_timeout" and error.upstream_fields is None
