"""An exchange's link where there is no client: the reply is read, and what it would send is thrown away."""

import asyncio

import httpx

from toolstitch.apis.messages.api import MESSAGES
from toolstitch.base.errors import ToolstitchError
from toolstitch.config.model import Limits
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.api_headers import to_messages
from toolstitch.upstream.headers import JSON_TYPE, Headers, for_client
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.reply import UpstreamReply


class DirectLink:
    def __init__(self, limits: Limits) -> None:
        self.status = 0
        self._limits = limits
        self._supervisor: Supervisor | None = None
        self._reply: UpstreamReply | None = None

    def follow(self, supervisor: Supervisor) -> None:
        self._supervisor = supervisor

    def start_heartbeats(self) -> None:
        """Nobody is waiting."""

    async def pause(self, seconds: float) -> bool:
        await asyncio.sleep(seconds)
        return True

    def limit_time(self, ends_at: float | None) -> None:
        """The probe has a time limit of its own."""

    async def post(
        self, provider: Provider, path: str, body: bytes, is_stranger: bool, *, is_further: bool = False
    ) -> UpstreamReply:
        await self.close()
        headers = to_messages([JSON_TYPE]) if path == MESSAGES.path else [JSON_TYPE]
        response = await provider.send("POST", path, b"", headers, body)
        self.status = response.status_code
        self._reply = UpstreamReply(response, for_client(response.headers.raw), self._limits)
        return self._reply

    async def read(self, reply: UpstreamReply) -> None:
        supervisor = self._supervisor
        assert supervisor
        try:
            async for data in reply.body():
                supervisor.feed(data)
                if supervisor.attempt.ended:
                    return
        except httpx.TransportError:
            raise ToolstitchError("upstream_truncated", "The provider's reply broke off.") from None
        supervisor.close()

    async def read_error(self, provider: Provider, reply: UpstreamReply) -> tuple[bytes, Headers]:
        return await reply.read_error(provider.hidden)

    async def close(self) -> None:
        if self._reply:
            await self._reply.close()
