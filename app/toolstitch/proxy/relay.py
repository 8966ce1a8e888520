"""One request's relay. It alone owns cancellation, timers and closing the upstream."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import httpx

from toolstitch.base.errors import Origin, ToolstitchError, bad_request
from toolstitch.config.model import Limits, Timeouts
from toolstitch.proxy.turn import Exchange
from toolstitch.report.log import log, logger
from toolstitch.server import heavy_work
from toolstitch.proxy.client import Client, client_left
from toolstitch.proxy.client import UNBUFFERED, Output
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.aiohttp_transport import on_resend
from toolstitch.upstream.headers import Headers, first, for_client
from toolstitch.proxy.timers import Progress
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.reply import UpstreamReply

# How long a last error may wait for a client that does not read, and a finished upstream for its end of body.
PARTING_SECONDS = 0.5
_DEFAULT_TIMEOUTS = Timeouts()
# The loop rounds to milliseconds, and a timer that fires early would spin.
_SHORTEST_WAIT = 0.002
_WHILE_BUSY = 0.05


def _connection_died() -> ToolstitchError:
    return ToolstitchError("upstream_truncated", "The connection died before the end of the reply.")


class Relay:
    def __init__(self, client: Client, limits: Limits) -> None:
        self.client = client
        self.limits = limits
        self.output = Output(client)
        self.supervisor: Supervisor | None = None
        self.exchange: Exchange | None = None
        self.provider: Provider | None = None
        # When an attempt that is still open has used up the turn's time.
        self.turn_ends_at: float | None = None
        self._reply: UpstreamReply | None = None
        self._scope: asyncio.Timeout | None = None
        self._interruption: ToolstitchError | None = None
        # An upstream's silence ends only the attempt, if there is one.
        self._attempt_scope: asyncio.Timeout | None = None
        self._silence: ToolstitchError | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = 0.0
        self._beating = False
        self._patience_ends: float | None = None
        # While a thread has the supervisor, nothing here may touch it.
        self._supervisor_is_away = False
        self._progress: Progress | None = None
        self._asked_at = 0.0

    @property
    def timeouts(self) -> Timeouts:
        return self.provider.timeouts if self.provider else _DEFAULT_TIMEOUTS

    async def run(self, work: Callable[["Relay"], Awaitable[None]]) -> None:
        """Do the work. However it ends, the upstream is closed and the client is told."""
        watcher = asyncio.create_task(self._watch_client())
        self._tick()
        error = None
        try:
            async with asyncio.timeout(None) as self._scope:
                await work(self)
        except ToolstitchError as raised:
            error = raised
        except httpx.TransportError:
            error = _connection_died()
        except RecursionError:
            error = bad_request("The request is nested too deeply.")
        except Exception:
            error = self._interruption
            if error is None:
                logger.exception("a bug failed a request")
                error = ToolstitchError("internal_error", "toolstitch failed; its log has the cause.", status=500)
        finally:
            self._scope = None
            for pending in (watcher, self._timer, self.output):
                if pending:
                    pending.cancel()
            await self._close_upstream()
        if error and not self.client.finished:
            try:
                async with asyncio.timeout(PARTING_SECONDS):
                    await self._report(error)
            except TimeoutError:
                self.client.abort()
            if error.code == "client_timeout" and not self.client.finished:
                self.client.abort()

    def interrupt(self, error: ToolstitchError) -> None:
        if self._scope and self._interruption is None:
            self._interruption = error
            if not self._supervisor_is_away:
                self._scope.reschedule(0)

    @asynccontextmanager
    async def one_attempt(self) -> AsyncIterator[None]:
        """Inside this, an upstream that dies or falls silent raises its error, and the relay goes on."""
        self._silence = None
        try:
            async with asyncio.timeout(None) as self._attempt_scope:
                yield
        except TimeoutError:
            if self._silence is None:
                raise
            # The timer has run out, and what follows needs one too.
            self._progress = None
            self.client.active_at = time.monotonic()
            self._tick()
            raise self._silence from None
        except httpx.TransportError:
            raise _connection_died() from None
        finally:
            self._attempt_scope = None
            self._patience_ends = None

    async def open(
        self,
        upstream: Provider,
        method: str,
        path: str,
        headers: Headers,
        body: bytes | AsyncIterable[bytes],
        query: bytes,
    ) -> UpstreamReply:
        self.provider = upstream
        self.client.record.upstream = upstream.name
        await self.rest()
        self._asked_at = self.client.active_at
        with on_resend(self._note_resend):
            response = await upstream.send(method, path, query, headers, body)
        self.output.reply_headers = upstream.without_secrets(for_client(response.headers.raw))
        self._reply = UpstreamReply(response, self.output.reply_headers, self.limits)
        self._reply.hold = self.client.claim.hold_reply
        if not 200 <= response.status_code <= 599:
            raise upstream.error("upstream_invalid", f"Its status {response.status_code} is not that of an HTTP reply.")
        self.client.active_at = time.monotonic()
        self._tick()
        return self._reply

    async def rest(self) -> None:
        """Close the upstream, and start the clock anew."""
        await self._close_upstream()
        self._progress = None
        self.client.active_at = time.monotonic()
        self._tick()

    def set_heartbeats(self, are_wanted: bool) -> None:
        self._beating = are_wanted
        if are_wanted:
            self._tick()

    def start_patience(self) -> None:
        self._patience_ends = time.monotonic() + self.timeouts.patience
        self._tick()

    def watch_progress(self) -> Progress:
        self._progress = Progress(self.timeouts, self._asked_at)
        return self._progress

    async def pass_through(self, reply: UpstreamReply) -> None:
        client = self.client
        is_stream = b"event-stream" in first(reply.headers, b"content-type")
        await client.start(reply.status, [*reply.headers, UNBUFFERED] if is_stream else reply.headers)
        is_readable_stream = is_stream and not first(reply.headers, b"content-encoding")
        progress = self.watch_progress()
        async for data in reply.raw_body():
            if is_readable_stream:
                progress.read(data)
            else:
                progress.note()
            client.active_at = progress.at
            await self.output.write(data)
            client.active_at = progress.excuse_wait(client.written_at)
        await client.write(b"", last=True)

    async def off_the_loop(self, step: Callable[[], None]) -> None:
        """An interruption waits for the step, so that its output still goes out ahead of the error."""
        if self._interruption:
            raise self._interruption
        self._supervisor_is_away = True
        try:
            await heavy_work.in_thread(step)
        finally:
            self._supervisor_is_away = False
            self.client.active_at = time.monotonic()
            if self._interruption and self._scope:
                self._scope.reschedule(0)

    def _note_resend(self) -> None:
        self.client.was_resent = True
        if self.supervisor:
            self.supervisor.attempt.was_resent = True
        record = self.client.record
        message = "a kept connection was closed just as it was used, so the request is sent again"
        log(logging.INFO, message, path=record.path, upstream=record.upstream)

    async def _close_upstream(self) -> None:
        reply, self._reply = self._reply, None
        if reply:
            await reply.close()

    async def _report(self, error: ToolstitchError) -> None:
        # An upstream may answer 499 too.
        has_client_left = error.status == 499 and error.code == client_left().code and error.upstream_fields is None
        if has_client_left:
            self.client.record.error = error.code
            self.client.record.status = self.client.record.status or 499
        elif supervisor := self.supervisor:
            supervisor.fail(error)
            await self.output.send_failure(supervisor.error or error, supervisor.take(), supervisor.accounts())
        else:
            await self.output.send_failure(error, b"")

    async def _watch_client(self) -> None:
        await self.client.wait_until_gone()
        if not self.client.finished:
            self.interrupt(client_left())

    def _tick(self) -> None:
        """The only timer. It checks timestamps when it fires, so a chunk costs no timer of its own."""
        now = time.monotonic()
        if self._supervisor_is_away:
            self.client.active_at = now  # Neither side is to blame for this wait.
        setting = "headers" if self.provider and not self._reply else "idle"
        wait = self.client.active_at + getattr(self.timeouts, setting) - now
        if wait <= 0:
            self._time_out(self._timed_out(setting))
            return
        if self.provider and self._attempt_scope and self.turn_ends_at is not None:
            wait = min(wait, self.turn_ends_at - now)
            if wait <= 0 and not self._supervisor_is_away:
                self._time_out(self.provider.error("upstream_timeout", "The turn's time ran out (timeouts.turn).", 504))
                return
        if self.supervisor and self._patience_ends is not None:
            wait = min(wait, self._check_patience(self.supervisor, self._patience_ends - now))
        if self.supervisor and self._beating:
            wait = min(wait, self._check_heartbeat(self.supervisor, now))
        # A timer that is due sooner will come back here in time.
        if not now < self._timer_due <= now + wait:
            if self._timer:
                self._timer.cancel()
            self._timer_due = now + wait
            self._timer = asyncio.get_running_loop().call_later(max(wait, _SHORTEST_WAIT), self._on_timer)

    def _on_timer(self) -> None:
        self._timer_due = 0
        self._tick()

    def _check_patience(self, supervisor: Supervisor, left: float) -> float:
        """Returns when to look again."""
        if left > 0:
            return left
        if self.output.is_busy or self._supervisor_is_away:
            return _WHILE_BUSY
        self._patience_ends = None
        supervisor.lose_patience()
        if not supervisor.ended and (out := supervisor.take()):
            self.output.note_first_chunk()
            self.output.write_aside(out)
        return self.timeouts.heartbeat

    def _check_heartbeat(self, supervisor: Supervisor, now: float) -> float:
        left = self.client.written_at + self.timeouts.heartbeat - now
        if left > 0:
            return left
        # A turn's ending waits for `end_turn`.
        if not (self.output.is_busy or self._supervisor_is_away or supervisor.ended):
            supervisor.heartbeat()
            self.output.write_aside(supervisor.take())
        return self.timeouts.heartbeat

    def _time_out(self, error: ToolstitchError) -> None:
        if self._attempt_scope is None or error.origin is not Origin.UPSTREAM:
            self.interrupt(error)
        elif self._silence is None:
            self._silence = error
            self._attempt_scope.reschedule(0)

    def _timed_out(self, setting: str) -> ToolstitchError:
        is_writing = self.output.is_writing
        if self.provider and self._progress and not is_writing:
            if complaint := self._progress.complaint():
                return self.provider.error("upstream_timeout", complaint, 504)
        seconds = f"{getattr(self.timeouts, setting):g} s (timeouts.{setting})"
        if self.provider is None or is_writing:
            return ToolstitchError("client_timeout", f"The client made no progress for {seconds}.", status=408)
        return self.provider.error("upstream_timeout", f"It sent nothing for {seconds}.", 504)
