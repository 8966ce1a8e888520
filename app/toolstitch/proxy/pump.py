"""One attempt's reads on their way through the supervisor to the client, with one write for each read.

A token's read takes a shortcut: it is repaired and written in the socket's own callback, since waking the request's
task would cost more than that. Whatever may have to wait, or changes a timer, is left to the task.
"""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from toolstitch.turns.supervisor import Supervisor
import asyncio
import logging
from collections.abc import AsyncIterator
from functools import partial

from toolstitch.apis.chat.api import CHAT
from toolstitch.report.log import log
from toolstitch.server import heavy_work
from toolstitch.proxy.relay import Relay
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.reply import UpstreamReply

_LONGEST_SHORTCUT = 8192
# The task weighs what the reply holds, so it takes a read after this many bytes.
_MOST_UNWEIGHED = 1 << 16


class Flow:
    def __init__(self, relay: Relay, supervisor: Supervisor) -> None:
        self._relay = relay
        self._client = relay.client
        self._output = relay.output
        self._supervisor = supervisor
        self._attempt = supervisor.attempt
        self._progress = relay.watch_progress()
        self._is_patience_unused = supervisor.is_patient
        # When the grace of an upstream that has finished runs out.
        self._deadline: float | None = None
        # The shortcut has fed this much of the task's next read, or has failed on it.
        self._fed_ahead = 0
        self._unweighed = 0
        self._failure: Exception | None = None

    async def run(self, reply: UpstreamReply, body: AsyncIterator[bytes]) -> None:
        """Go on until the attempt, the body or the grace ends."""
        try:
            with reply.offering_reads(self._take_shortcut):
                await self._read(body)
        except TimeoutError:
            if self._attempt.api is CHAT and self._attempt.context.has_call:
                message = "the upstream finished but did not end its stream; any later call is lost (timeouts.grace)"
                log(logging.WARNING, message, upstream=self._client.record.upstream)

    async def _read(self, body: AsyncIterator[bytes]) -> None:
        async with asyncio.timeout(None) as grace:
            async for data in body:
                if self._deadline:
                    grace.reschedule(None)
                await self._feed(data)
                if self._attempt.ended:
                    return
                self._weigh()
                await self._pass_on(data)
                if self._deadline:
                    grace.reschedule(self._deadline)

    def _may_bring_more_calls(self) -> bool:
        """Some Chat upstreams send a finish reason after each call. The usage comes last."""
        attempt = self._attempt
        return attempt.api is CHAT and attempt.context.has_call and attempt.reader.usage is None

    def _weigh(self) -> None:
        self._unweighed = 0
        exchange = self._relay.exchange
        recorded = exchange.recording.size - len(self._client.body) if exchange and exchange.recording else 0
        self._client.claim.hold_reply(
            self._supervisor.writer_context.budget.used + self._attempt.pending_bytes, recorded
        )

    def _take_shortcut(self, data: bytes) -> bool:
        supervisor, attempt, client = self._supervisor, self._attempt, self._client
        if len(data) > _LONGEST_SHORTCUT or self._deadline or heavy_work.is_heavy_read(supervisor, data):
            return False
        self._unweighed += len(data)
        if self._unweighed > _MOST_UNWEIGHED or not self._output.can_write_at_once:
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
        client.active_at = self._progress.at
        if out := supervisor.take():
            client.write_at_once(out)
        return True

    async def _feed(self, data: bytes) -> None:
        if self._failure:
            raise self._failure
        data = data[self._fed_ahead :]
        self._fed_ahead = 0
        if heavy_work.is_heavy_read(self._supervisor, data):
            await self._relay.off_the_loop(partial(self._supervisor.feed, data))
        else:
            self._supervisor.feed(data)

    async def _pass_on(self, data: bytes) -> None:
        client, progress = self._client, self._progress
        is_finished = self._attempt.reader.finished
        has_news = progress.read(data, exactly=is_finished)
        client.active_at = progress.at
        if out := self._supervisor.take():
            await self._output.write(out)
            client.active_at = progress.excuse_wait(client.written_at)
        if self._is_patience_unused and self._attempt.context.has_call:
            self._is_patience_unused = False
            self._relay.start_patience()
        if not is_finished:
            self._deadline = None
        # Pings restart the grace only while a call may follow. Then `timeouts.idle` ends an upstream that only pings.
        elif has_news or not self._deadline or self._may_bring_more_calls():
            self._deadline = asyncio.get_running_loop().time() + self._relay.timeouts.grace


# Which steps of a repair are too long for the event loop, and the threads that take them.



_HEAVY_EVENT_BYTES = 128 << 10
_HEAVY_TURN_BYTES = 256 << 10
# What may end a call or a turn, and so set off work on all that is held. A false match costs only a hand-over.
_find_ending = re.compile(
    rb'\[DONE\]|finish_reason": ?"|\.done"|response\.(?:completed|incomplete|failed)|_stop"|message_delta'
).search
# Few, since each competes with the loop for the interpreter. Not the loop's own pool, which resolves host names.
_threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="toolstitch-repair")


def is_heavy_read(supervisor: Supervisor, data: bytes) -> bool:
    if supervisor.attempt.pending_bytes + len(data) >= _HEAVY_EVENT_BYTES:
        return b"\n" in data or b"\r" in data
    if supervisor.writer_context.budget.used < _HEAVY_TURN_BYTES:
        return False
    return supervisor.attempt.reader.finished or _find_ending(data) is not None


def is_heavy_close(supervisor: Supervisor) -> bool:
    return (
        supervisor.attempt.pending_bytes >= _HEAVY_EVENT_BYTES
        or supervisor.writer_context.budget.used >= _HEAVY_TURN_BYTES
    )


async def in_thread(step: Callable[[], None]) -> None:
    """A thread cannot be stopped, so a cancellation waits for it: the caller's clean-up uses the same supervisor."""
    work = asyncio.get_running_loop().run_in_executor(_threads, step)
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work])
        raise
