"""Moves one attempt's reply through the supervisor to the client, with one write for each read.

A token's read takes a shortcut: it is repaired and written in the socket's own callback, since waking the request's
task would cost more than that. Whatever may have to wait, or changes a timer, is left to the task.
"""

import logging
import re
from collections.abc import AsyncIterator
from functools import partial

from toolstitch.capture.format import Recording
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.timers import Scope, Timer
from toolstitch.report.log import log
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.reply import UpstreamReply

_LONGEST_SHORTCUT = 8192
# The task weighs what the reply holds, so it takes a read after this many bytes.
_MOST_UNWEIGHED = 1 << 16
# Work on this much is too long for the event loop, and goes to a thread.
_HEAVY_EVENT_BYTES = 128 << 10
_HEAVY_TURN_BYTES = 256 << 10
# What may end a call or a turn, and so set off work on all that is held. A false match costs only a hand-over.
_find_ending = re.compile(
    rb'\[DONE\]|finish_reason": ?"|\.done"|response\.(?:completed|incomplete|failed)|_stop"|message_delta'
).search
# Searching a longer read would cost more than that.
_LONGEST_SEARCH = 16 << 10


class Pump:
    """Feeds one reply to the supervisor, and writes what that lets out. The turn's ending is not written."""

    def __init__(self, relay: Relay, supervisor: Supervisor, recording: Recording | None) -> None:
        self._relay = relay
        self._downstream = relay.downstream
        self._recording = recording
        self._supervisor = supervisor
        self._attempt = supervisor.attempt
        self._progress = relay.watch_progress()
        self._is_patience_unused = supervisor.is_patient
        # When the grace of an upstream that has finished runs out.
        self._deadline: float | None = None
        # The shortcut has fed this much of the task's next read, or has failed on it.
        self._fed_ahead = 0
        self._unweighed = 0
        # Whether a read before the next weighing could set off heavy work.
        self._may_be_heavy = True
        self._failure: Exception | None = None

    async def run(self, reply: UpstreamReply) -> None:
        """Go on until the attempt, the body or the grace ends."""
        relay, supervisor, attempt = self._relay, self._supervisor, self._attempt
        relay.set_heartbeats(supervisor.is_stream)
        body = reply.body()
        with relay.one_attempt():
            reply.offer_reads(self._take_shortcut)
            try:
                await self._read(body)
            except TimeoutError:
                if attempt.api.may_finish_after_each_call and attempt.has_call:
                    message = "the upstream finished but did not end its stream; any later call is lost"
                    log(logging.WARNING, f"{message} (timeouts.grace)", upstream=attempt.upstream)
            finally:
                reply.offer_reads(None)
        if not attempt.ended and _is_heavy_close(supervisor):
            await relay.off_the_loop(supervisor.close)
        else:
            supervisor.close()
        if self._recording:
            self._recording.note_close()

    async def _read(self, body: AsyncIterator[bytes]) -> None:
        clock = self._relay.clock
        timer: Timer | None = None
        with Scope() as grace:
            try:
                async for data in body:
                    if timer:
                        timer.cancel()
                        grace.spare()
                    await self._feed(data)
                    if self._attempt.ended:
                        return
                    self._weigh()
                    await self._pass_on(data)
                    # An open stream would hold its last read.
                    data, timer = b"", None
                    if self._deadline:
                        timer = clock.call_later(self._deadline - clock.now(), partial(grace.cut, TimeoutError()))
            finally:
                if timer:
                    timer.cancel()

    def _may_bring_more_calls(self) -> bool:
        """Whether a finish reason may not be the end. Some upstreams send one after each call, and the usage last."""
        attempt = self._attempt
        return attempt.api.may_finish_after_each_call and attempt.context.has_call and attempt.usage is None

    def _weigh(self) -> None:
        self._unweighed = 0
        recorded = self._recording.size - len(self._downstream.body) if self._recording else 0
        supervisor = self._supervisor
        size = supervisor.held_bytes + supervisor.pending_bytes
        self._may_be_heavy = max(size, supervisor.writer_context.budget.used) + _MOST_UNWEIGHED >= _HEAVY_EVENT_BYTES
        self._downstream.claim.hold_reply(size, recorded)

    def _take_shortcut(self, data: bytes) -> bool:
        supervisor, attempt, downstream = self._supervisor, self._attempt, self._downstream
        self._unweighed += len(data)
        if len(data) > _LONGEST_SHORTCUT or self._unweighed > _MOST_UNWEIGHED or self._deadline:
            return False
        if (self._may_be_heavy and _is_heavy_read(supervisor, data)) or not downstream.can_write_now():
            return False
        try:
            supervisor.feed(data)
        except Exception as failure:
            # Raised here, it would only close the upstream's socket.
            self._failure = failure
            return False
        if attempt.ended or attempt.reader.finished or (self._is_patience_unused and attempt.context.has_call):
            self._fed_ahead = len(data)
            return False
        self._progress.read(data)
        downstream.active_at = self._progress.at
        if out := supervisor.take():
            downstream.write_now(out)
        return True

    async def _feed(self, data: bytes) -> None:
        if self._failure:
            raise self._failure
        data = data[self._fed_ahead :]
        self._fed_ahead = 0
        if _is_heavy_read(self._supervisor, data):
            await self._relay.off_the_loop(partial(self._supervisor.feed, data))
        else:
            self._supervisor.feed(data)

    async def _pass_on(self, data: bytes) -> None:
        downstream, progress = self._downstream, self._progress
        is_finished = self._attempt.reader.finished
        has_news = progress.read(data, exactly=is_finished)
        downstream.active_at = progress.at
        if out := self._supervisor.take():
            await downstream.write(out)
            downstream.active_at = progress.excuse_wait(downstream.written_at)
        if self._is_patience_unused and self._attempt.context.has_call:
            self._is_patience_unused = False
            self._relay.start_patience()
        if not is_finished:
            self._deadline = None
        # Pings restart the grace only while a call may follow. Then `timeouts.idle` ends an upstream that only pings.
        elif has_news or not self._deadline or self._may_bring_more_calls():
            self._deadline = self._relay.clock.now() + self._relay.timeouts.grace


def _is_heavy_read(supervisor: Supervisor, data: bytes) -> bool:
    if supervisor.attempt.pending_bytes + len(data) >= _HEAVY_EVENT_BYTES:
        return b"\n" in data or b"\r" in data
    if supervisor.writer_context.budget.used < _HEAVY_TURN_BYTES:
        return False
    return supervisor.attempt.reader.finished or len(data) > _LONGEST_SEARCH or _find_ending(data) is not None


def _is_heavy_close(supervisor: Supervisor) -> bool:
    return supervisor.pending_bytes >= _HEAVY_EVENT_BYTES or supervisor.held_bytes >= _HEAVY_TURN_BYTES
