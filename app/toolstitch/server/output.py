"""What a relay writes to its client, in order: the stream or the whole reply, what a timer adds, and a failure."""

import asyncio
import time
from collections.abc import Sequence

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json
from toolstitch.report.turn import own_code
from toolstitch.server.client import Client
from toolstitch.upstream.headers import JSON_TYPE, Headers, first, for_new_body

UNBUFFERED = (b"x-accel-buffering", b"no")
_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache"), UNBUFFERED]
_REQUEST_ID = b"x-request-id"


class Output:
    def __init__(self, client: Client) -> None:
        # Those of the upstream's latest reply that may cross.
        self.reply_headers: Headers = []
        self.is_writing = False
        self._client = client
        self._aside: asyncio.Task[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self.is_writing or self._aside is not None

    @property
    def can_write_at_once(self) -> bool:
        client = self._client
        return client.record.first_chunk is not None and client.started and not self.is_busy and client.has_room()

    async def write(self, data: bytes, *, last: bool = False) -> None:
        self.is_writing = True
        if self._aside:
            await self._aside
        if self._client.record.first_chunk is None:
            self.note_first_chunk()
            await self._start_stream()
        await self._client.write(data, last=last)
        self.is_writing = False

    def write_aside(self, data: bytes) -> None:
        """For a timer, which cannot wait. Call it only when this is not busy."""
        self._aside = asyncio.create_task(self._write_aside(data))

    def cancel(self) -> None:
        aside, self._aside = self._aside, None
        if aside:
            aside.cancel()

    def note_first_chunk(self) -> None:
        record = self._client.record
        if record.first_chunk is None:
            record.first_chunk = time.perf_counter() - record.started

    async def send_whole(self, body: bytes, repairs: list[str]) -> None:
        named = [(b"x-toolstitch-repairs", ", ".join(repairs).encode())] if repairs else []
        self.note_first_chunk()
        await self._client.respond(200, body, [*for_new_body(self._headers_with_an_id()), JSON_TYPE, *named])

    async def send_failure(self, error: ToolstitchError, events: bytes, attempts: Sequence[Json] = ()) -> None:
        client = self._client
        client.record.error = own_code(error)
        if events:
            await self.write(events, last=True)
        elif not client.started:
            headers = self._headers_with_an_id()
            body = client.api.error_body(error, first(headers, _REQUEST_ID).decode("latin-1"))
            if attempts:
                body["toolstitch"] = {"attempts": attempts}
            retry = [(b"retry-after", b"1")] if error.status == 503 and error.upstream_fields is None else []
            await client.respond_json(body, error.status, headers + retry)
        # Otherwise the response stays unfinished, so the server drops the connection and the client sees the cut.

    async def _write_aside(self, data: bytes) -> None:
        await self._start_stream()
        await self._client.write(data)
        self._aside = None

    async def _start_stream(self) -> None:
        if not self._client.started:
            headers = [pair for pair in for_new_body(self._headers_with_an_id()) if pair[0] != b"cache-control"]
            await self._client.start(200, headers + _STREAM_HEADERS)

    def _headers_with_an_id(self) -> Headers:
        """Qwen Code carries on after an error only if the reply has one."""
        if first(self.reply_headers, _REQUEST_ID):
            return self.reply_headers
        # Anthropic's API has its own name for the header.
        request_id = first(self.reply_headers, b"request-id") or fresh_id("req_").encode()
        return [*self.reply_headers, (_REQUEST_ID, request_id)]
