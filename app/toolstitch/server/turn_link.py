"""An exchange's link through a relay: upstream bytes to the supervisor, and its bytes to the client."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

import httpx

from toolstitch.apis.messages.api import MESSAGES
from toolstitch.base.errors import ToolstitchError
from toolstitch.server import heavy_work
from toolstitch.proxy.pump import Flow
from toolstitch.proxy.memory_limit import text_size
from toolstitch.server.process.drain import Drain
from toolstitch.proxy.relay import PARTING_SECONDS, Relay
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.api_headers import from_messages, to_messages, without_beta
from toolstitch.upstream.headers import (
    JSON_TYPE,
    Headers,
    for_a_stranger,
    for_further_request,
    for_new_body,
    forbidding_a_retry,
)
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.reply import UpstreamReply


class TurnLink:
    _supervisor: Supervisor

    def __init__(self, relay: Relay, drain: Drain) -> None:
        self._relay = relay
        self._drain = drain
        self._client = relay.client
        self._output = relay.output
        self._body: AsyncIterator[bytes] | None = None
        self._headers: dict[Attempt, Headers] = {}

    def follow(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        self._relay.supervisor = supervisor

    def start_heartbeats(self) -> None:
        self._relay.set_heartbeats(self._supervisor.writer_context.facts.stream)

    def limit_time(self, ends_at: float | None) -> None:
        self._relay.turn_ends_at = ends_at

    async def post(
        self, provider: Provider, path: str, body: bytes, is_stranger: bool, *, is_further: bool = False
    ) -> UpstreamReply:
        self._body = None
        self._hold(body)
        theirs = for_a_stranger(self._client.headers) if is_stranger else for_new_body(self._client.headers)
        query = b"" if is_stranger else self._client.query
        if path.startswith(MESSAGES.path):
            theirs = to_messages(theirs)
        elif self._client.api is MESSAGES:
            theirs = from_messages(theirs)
            query = without_beta(query)
        if is_further:
            theirs = for_further_request(theirs, len(self._supervisor.attempts), body)
        headers = [*theirs, JSON_TYPE, (b"accept-encoding", b"identity")]
        async with self._relay.one_attempt():
            reply = await self._relay.open(provider, "POST", path, headers, body, query)
        if supervisor := self._relay.supervisor:
            self._headers[supervisor.attempt] = self._output.reply_headers
        return reply

    def _hold(self, body: bytes) -> None:
        """A changed request is a second copy. What it has beyond the client's was recalled, and is parsed too."""
        own = self._client.body
        size = 0 if body is own else text_size(body)
        recalled_share = max(0, 1 - len(own) / len(body))
        self._client.claim.hold_upstream_request(int(size * (1 + recalled_share)))

    async def read_error(self, provider: Provider, reply: UpstreamReply) -> tuple[bytes, Headers]:
        async with self._relay.one_attempt():
            return await reply.read_error(provider.hidden)

    async def read(self, reply: UpstreamReply) -> None:
        """Relay a reply through the supervisor, with one write for each read."""
        supervisor = self._supervisor
        self.start_heartbeats()
        self._body = reply.body()
        async with self._relay.one_attempt():
            await Flow(self._relay, supervisor).run(reply, self._body)
        if not supervisor.attempt.ended and heavy_work.is_heavy_close(supervisor):
            await self._relay.off_the_loop(supervisor.close)
        else:
            supervisor.close()

    async def pause(self, seconds: float) -> bool:
        self._body = None
        await self._relay.rest()
        if out := self._supervisor.take():
            await self._output.write(out)
        if seconds and not self._drain.has_begun:
            await asyncio.sleep(seconds)
        return not self._drain.has_begun

    def failure_headers(self, headers: Headers) -> Headers:
        """For a failed turn's status. Agents recover from an error in a stream by repeating it, and still may."""
        exchange = self._relay.exchange
        return forbidding_a_retry(headers) if exchange and exchange.is_past_retrying else headers

    async def end_turn(self) -> None:
        supervisor = self._supervisor
        self._relay.set_heartbeats(False)
        # Another attempt's `retry-after` or `x-should-retry` would steer the client's own retries.
        self._output.reply_headers = self._headers.get(supervisor.attempt, [])
        out = supervisor.take()
        if supervisor.error:
            if not out:
                self._output.reply_headers = self.failure_headers(self._output.reply_headers)
            await self._relay.rest()
            await self._output.send_failure(supervisor.error, out, supervisor.accounts())
            return
        if supervisor.writer_context.facts.stream:
            await self._output.write(out, last=True)
        else:
            await self._output.send_whole(out, supervisor.attempt.context.log.rule_names())
        if self._body:
            await _keep_connection(self._body)


async def _keep_connection(body: AsyncIterator[bytes]) -> None:
    """Read the end of the body, without which the connection cannot be used again."""
    with contextlib.suppress(TimeoutError, httpx.TransportError, ToolstitchError):
        async with asyncio.timeout(PARTING_SECONDS):
            async for _ in body:
                pass
