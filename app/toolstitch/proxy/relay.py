"""One request's relay. It alone owns cancellation, the timers and the upstream's connection.

Two scopes can be cut short. The request's ends it with an error: the client has left or stalled, or the proxy is
stopping. An attempt's ends only that attempt, when its upstream falls silent, and the turn may go on.
"""

import asyncio
import logging
import math
from collections.abc import AsyncIterable, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx

from toolstitch.base.errors import Origin, ToolstitchError, bad_request, quoted
from toolstitch.config.model import Limits, Timeouts
from toolstitch.model.api import Api
from toolstitch.proxy.client import UNBUFFERED, Client, Downstream, TurnRequest, client_left
from toolstitch.proxy.timers import Clock, Progress, Scope, Timer
from toolstitch.report.log import log, logger
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.headers import (
    JSON_TYPE,
    UNCOMPRESSED,
    Headers,
    first,
    for_further_request,
    for_new_body,
    headers_toward,
    query_toward,
    without_client_key,
)
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.reply import UpstreamReply

# How long a last error may wait for a client that does not read, and a finished upstream for its end of body.
PARTING_SECONDS = 0.5
_DEFAULT_TIMEOUTS = Timeouts()
# The loop rounds to milliseconds, and a timer that fires early would spin.
_SHORTEST_WAIT = 0.002
# Most deadlines are later than this, and so are met by the timer that a request begins with.
_FIRST_CHECK_SECONDS = 1.0
_WHILE_BUSY = 0.05
_PADDING_SECONDS = 1.0
# Few, since each competes with the loop for the interpreter. Not the loop's own pool, which resolves host names.
_threads = ThreadPoolExecutor(max_workers=2, thread_name_prefix="toolstitch-repair")


def _connection_died() -> ToolstitchError:
    return ToolstitchError("upstream_truncated", "The connection died before the end of the reply.")


class _AttemptScope(Scope):
    def __init__(self, on_end: Callable[[bool], None]) -> None:
        self._on_end = on_end

    def __exit__(self, kind: object, raised: BaseException | None, traceback: object) -> None:
        self._on_end(self._cut is not None)
        super().__exit__(kind, raised, traceback)
        if isinstance(raised, httpx.TransportError):
            raise _connection_died() from None


class Relay:
    """Runs one request's work, with one upstream reply open at a time."""

    def __init__(
        self, client: Client, downstream: Downstream, limits: Limits, clock: Clock, is_draining: Callable[[], bool]
    ) -> None:
        self.downstream = downstream
        self.limits = limits
        self.clock = clock
        self._client = client
        self._is_draining = is_draining
        # Once it is set, heartbeats and errors are written through it.
        self.supervisor: Supervisor | None = None
        self.provider: Provider | None = None
        self.timeouts = _DEFAULT_TIMEOUTS
        # When an attempt that is still open has used up the turn's time.
        self.turn_ends_at: float | None = None
        self._reply: UpstreamReply | None = None
        self._scope: Scope | None = None
        self._interruption: ToolstitchError | None = None
        # An upstream's silence ends only the attempt, if there is one.
        self._attempt_scope: Scope | None = None
        self._timer: Timer | None = None
        self._timer_due = math.inf
        self._has_closed_a_reply = False
        self._beating = False
        self._patience_ends: float | None = None
        self._padding_due: float | None = None
        # While a thread has the supervisor, nothing here may touch it.
        self._is_in_worker_thread = False
        self._progress: Progress | None = None
        self._asked_at = 0.0

    async def run(self, work: Awaitable[None]) -> None:
        """Do the work. However it ends, the upstream is closed and the client is told."""
        until_gone = self._client.wait_until_gone()
        gone = asyncio.ensure_future(until_gone)
        gone.add_done_callback(self._note_gone)
        self._set_timer(self.downstream.active_at, min(_FIRST_CHECK_SECONDS, self.timeouts.idle))
        error = None
        try:
            with Scope() as self._scope:
                await work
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
            gone.remove_done_callback(self._note_gone)
            if gone is not until_gone:
                gone.cancel()
            if self._timer:
                self._timer.cancel()
                self._timer = None
            self.downstream.cancel_writes()
            if self._reply:
                await self._reply.close()
        if error and not self.downstream.finished:
            try:
                async with asyncio.timeout(PARTING_SECONDS):
                    await self._tell_client(error)
            except TimeoutError:
                self._client.abort()
            if error.code == "client_timeout" and not self.downstream.finished:
                self._client.abort()

    def interrupt(self, error: ToolstitchError) -> None:
        """End the request with this error, from outside its task."""
        if self._scope and self._interruption is None:
            self._interruption = error
            if not self._is_in_worker_thread:
                self._scope.cut(error)

    def one_attempt(self) -> Scope:
        """Inside this, an upstream that dies or falls silent raises its error, and the relay goes on."""
        self._attempt_scope = _AttemptScope(self._end_attempt)
        return self._attempt_scope

    def _end_attempt(self, has_timed_out: bool) -> None:
        self._attempt_scope = self._patience_ends = None
        if has_timed_out:
            # The timer has run out, and what follows needs one too.
            self._restart_time_outs()

    async def open(
        self,
        upstream: Provider,
        method: str,
        path: str,
        headers: Headers,
        body: bytes | AsyncIterable[bytes],
        query: bytes,
    ) -> UpstreamReply:
        """Send a request as it is, and return once the reply's headers are in."""
        downstream, has_asked = self.downstream, self.provider is not None
        self.provider, self.timeouts, downstream.upstream = upstream, upstream.timeouts, upstream.name
        if has_asked:
            await self.close_upstream()
        self._asked_at = downstream.active_at = self.clock.now()
        self._check_by(downstream.active_at + self.timeouts.headers)
        reply = self._reply = await upstream.send(method, path, query, headers, body, self._note_resend)
        downstream.reply_headers = reply.headers
        reply.hold = downstream.claim.hold_reply
        if not 200 <= reply.status <= 599:
            raise upstream.error("upstream_invalid", f"Its status {reply.status} is not that of an HTTP reply.")
        downstream.active_at = self.clock.now()
        self._check_by(downstream.active_at + self.timeouts.idle)
        return reply

    async def post(
        self,
        incoming: TurnRequest,
        api: Api,
        path: str,
        body: bytes,
        further_attempt: int | None = None,
        change_headers: Callable[[Headers], Headers] | None = None,
    ) -> UpstreamReply:
        """Send a body in `api`, with those of the client's headers that fit it.

        `further_attempt` is the attempt's number, if an upstream may have seen this request before in another form.
        """
        downstream = self.downstream
        downstream.claim.hold_upstream_request(body, downstream.body)
        if incoming.withholds_client_key:
            headers, query = without_client_key(downstream.headers), b""
        else:
            headers, query = for_new_body(downstream.headers), query_toward(api, incoming.api, downstream.query)
        headers = headers_toward(api, incoming.api, headers)
        if change_headers:
            headers = change_headers(headers)
        if further_attempt is not None:
            headers = for_further_request(headers, further_attempt, body)
            self._count_retries()
        with self.one_attempt():
            reply = await self.open(incoming.provider, "POST", path, [*headers, JSON_TYPE, UNCOMPRESSED], body, query)
        if 300 <= reply.status < 400:
            # A client that followed it would leave the proxy, and take its key along.
            place = quoted(first(reply.headers, b"location").decode("latin-1").partition("?")[0], 200)
            downstream.reply_headers = []
            raise incoming.provider.error("upstream_invalid", f"It redirects to {place}. Correct its base_url.")
        return reply

    async def read_whole(self, reply: UpstreamReply) -> tuple[bytes, Headers]:
        """Read a short reply, such as an error, with the stored key taken out."""
        assert self.provider
        with self.one_attempt():
            return await reply.read_error(self.provider.hidden)

    async def pause(self, seconds: float) -> bool:
        """Close the upstream and wait between two attempts. False if there is to be no other."""
        await self.close_upstream()
        if self.supervisor and (out := self.supervisor.take()):
            await self.downstream.write(out)
        if seconds and not self._is_draining():
            await self.clock.sleep(seconds)
        return not self._is_draining()

    async def keep_connection(self) -> None:
        """Read the end of the upstream's body, without which its connection cannot be used again."""
        if self._reply is None or self._reply.unread is None or self._reply.stream.has_arrived:
            return
        with suppress(TimeoutError, httpx.TransportError, ToolstitchError):
            async with asyncio.timeout(PARTING_SECONDS):
                async for _ in self._reply.unread:
                    pass

    async def close_upstream(self) -> None:
        """Close the upstream's reply, and start the time-outs anew."""
        reply, self._reply = self._reply, None
        if reply:
            await reply.close()
        self._has_closed_a_reply = True
        self._restart_time_outs()

    def _restart_time_outs(self) -> None:
        self._progress = None
        self.downstream.active_at = self.clock.now()
        self._tick()

    def set_heartbeats(self, are_wanted: bool) -> None:
        self._beating = are_wanted
        if are_wanted:
            self._check_by(self.downstream.written_at + self.timeouts.heartbeat)

    def start_patience(self) -> None:
        self._patience_ends = self.clock.now() + self.timeouts.patience
        self._check_by(self._patience_ends)

    def watch_progress(self) -> Progress:
        self._progress = Progress(self.timeouts, self._asked_at, self.clock.now)
        return self._progress

    async def pass_through(self, reply: UpstreamReply) -> None:
        """Relay a reply as it came, but for a stored key that an error quotes."""
        assert self.provider
        downstream, secrets = self.downstream, self.provider.hidden
        has_body = downstream.method != "HEAD" and reply.status != 304
        if secrets and has_body:
            if not reply.is_success:
                await downstream.respond(reply.status, *await reply.read_error(secrets))
                return
            reply.mask_errors(secrets)
        is_stream = b"event-stream" in first(reply.headers, b"content-type")
        await downstream.start(reply.status, [*reply.headers, UNBUFFERED] if is_stream else reply.headers)
        await downstream.send(b"")
        is_readable_stream = is_stream and not first(reply.headers, b"content-encoding")
        progress = self.watch_progress()
        async for data in reply.raw_body():
            if is_readable_stream:
                progress.read(data)
            else:
                progress.note()
            downstream.active_at = progress.at
            await self.downstream.write(data)
            downstream.active_at = progress.excuse_wait(downstream.written_at)
        await downstream.send(b"", last=True)

    async def off_the_loop(self, step: Callable[[], None]) -> None:
        """Run a step of the supervisor in a thread. An interruption waits, so that its output goes out first."""
        if self._interruption:
            raise self._interruption
        self._is_in_worker_thread = True
        try:
            await in_thread(step)
        finally:
            self._is_in_worker_thread = False
            self.downstream.active_at = self.clock.now()
            if self._interruption and self._scope:
                self._scope.cut(self._interruption)

    def _count_retries(self) -> None:
        self.downstream.retries = len(self.supervisor.accounts()[1:]) if self.supervisor else 0

    def _note_resend(self) -> None:
        self.downstream.was_resent = True
        if self.supervisor:
            self.supervisor.note_resent()
            self._count_retries()
        message = "a kept connection was closed just as it was used, so the request is sent again"
        log(logging.INFO, message, path=self.downstream.path, upstream=self.downstream.upstream)

    async def _tell_client(self, error: ToolstitchError) -> None:
        # An upstream may answer 499 too.
        has_client_left = error.status == 499 and error.code == client_left().code and error.upstream_fields is None
        if has_client_left:
            self.downstream.error_code = error.code
            self.downstream.status = self.downstream.status or 499
        elif supervisor := self.supervisor:
            supervisor.fail(error)
            await self.downstream.fail(supervisor.error or error, supervisor.take(), supervisor.accounts())
        else:
            await self.downstream.fail(error)

    def _note_gone(self, gone: asyncio.Future[None]) -> None:
        if not (gone.cancelled() or self.downstream.finished):
            self.interrupt(client_left())

    def _check_by(self, due: float) -> None:
        """See that the timer meets a new deadline. A further attempt has more of them than its caller knows."""
        if due < self._timer_due or self._has_closed_a_reply:
            self._tick()

    def _tick(self) -> None:
        """Check every deadline, and set the one timer. A chunk only moves a timestamp, and so costs no timer."""
        now = self.clock.now()
        if self._is_in_worker_thread:
            self.downstream.active_at = now  # Neither side is to blame for this wait.
        setting = "headers" if self.provider and not self._reply else "idle"
        wait = self.downstream.active_at + getattr(self.timeouts, setting) - now
        if wait <= 0:
            self._time_out(self._timed_out(setting))
            return
        if self.provider and self._attempt_scope and self.turn_ends_at is not None:
            wait = min(wait, self.turn_ends_at - now)
            if wait <= 0 and not self._is_in_worker_thread:
                self._time_out(self.provider.error("upstream_timeout", "The turn's time ran out (timeouts.turn).", 504))
                return
        if self.supervisor and self._patience_ends is not None:
            wait = min(wait, self._check_patience(self.supervisor, self._patience_ends - now))
        if self.supervisor and self._beating:
            if self.supervisor.can_pad:
                wait = min(wait, self._check_padding(self.supervisor, now))
            wait = min(wait, self._check_heartbeat(self.supervisor, now))
        # A timer that is due sooner will come back here in time.
        if now + wait < self._timer_due:
            self._set_timer(now, wait)

    def _set_timer(self, now: float, wait: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer_due = now + wait
        self._timer = self.clock.call_later(max(wait, _SHORTEST_WAIT), self._on_timer)

    def _on_timer(self) -> None:
        self._timer, self._timer_due = None, math.inf
        self._tick()

    def _check_patience(self, supervisor: Supervisor, left: float) -> float:
        """Let a slow call go live once the patience has run out. Returns when to look again."""
        if left > 0:
            return left
        if self.downstream.is_busy or self._is_in_worker_thread:
            return _WHILE_BUSY
        self._patience_ends = None
        supervisor.lose_patience()
        if not supervisor.ended and (out := supervisor.take()):
            self.downstream.note_content()
            self.downstream.write_soon(out)
        return self.timeouts.heartbeat

    def _check_padding(self, supervisor: Supervisor, now: float) -> float:
        """Keep an open call growing once a further attempt has outlasted the patience. Returns when to look again."""
        if self._padding_due is None:
            self._padding_due = now + self.timeouts.patience
        if now < self._padding_due:
            return self._padding_due - now
        if self.downstream.is_busy or self._is_in_worker_thread:
            return _WHILE_BUSY
        self._padding_due = now + _PADDING_SECONDS
        supervisor.pad_open_call()
        if out := supervisor.take():
            self.downstream.write_soon(out)
        return _PADDING_SECONDS

    def _check_heartbeat(self, supervisor: Supervisor, now: float) -> float:
        left = self.downstream.written_at + self.timeouts.heartbeat - now
        if left > 0:
            return left
        # A turn's ending waits for `Turn.deliver`.
        if not (self.downstream.is_busy or self._is_in_worker_thread or supervisor.ended):
            supervisor.heartbeat()
            self.downstream.write_soon(supervisor.take())
        return self.timeouts.heartbeat

    def _time_out(self, error: ToolstitchError) -> None:
        if self._attempt_scope is None or error.origin is not Origin.UPSTREAM:
            self.interrupt(error)
        else:
            self._attempt_scope.cut(error)

    def _timed_out(self, setting: str) -> ToolstitchError:
        is_writing = self.downstream.is_writing
        if self.provider and self._progress and not is_writing:
            if complaint := self._progress.complaint():
                return self.provider.error("upstream_timeout", complaint, 504)
        seconds = f"{getattr(self.timeouts, setting):g} s (timeouts.{setting})"
        if self.provider is None or is_writing:
            return ToolstitchError("client_timeout", f"The client made no progress for {seconds}.", status=408)
        return self.provider.error("upstream_timeout", f"It sent nothing for {seconds}.", 504)


async def in_thread(step: Callable[[], None]) -> None:
    """Run a step in a thread. A cancellation waits for it, since the caller's clean-up uses the same supervisor."""
    work = asyncio.get_running_loop().run_in_executor(_threads, step)
    try:
        await asyncio.shield(work)
    except asyncio.CancelledError:
        await asyncio.wait([work])
        raise
