"""An upstream's reply as the relay reads it: the headers that may cross, and the body, raw or decoded."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager

import httpx

from toolstitch.base.errors import over_limit
from toolstitch.base.redaction import Secrets
from toolstitch.config.model import Limits
from toolstitch.upstream.decoding import Decoder, decoder_for
from toolstitch.upstream.error_masking import with_errors_masked
from toolstitch.upstream.headers import Headers, first, for_new_body, is_json
from toolstitch.upstream.protocol import Shortcut
from toolstitch.upstream.transport import Body


class UpstreamReply:
    """Reading the body raises httpx.TransportError if the connection dies."""

    def __init__(self, response: httpx.Response, headers: Headers, limits: Limits) -> None:
        self.status = response.status_code
        self.is_success = response.is_success
        self.headers = headers
        self.close = response.aclose
        self._stream = response.stream
        self._limits = limits
        # Gets each piece of the decoded body.
        self.tap: Callable[[bytes], None] | None = None
        # Is told how much of an error's body is held, and may refuse.
        self.hold: Callable[[int], None] = lambda _: None
        self._masked: Secrets | None = None

    def mask_errors(self, secrets: Secrets) -> None:
        """For a successful reply that no repairer will read."""
        content_type = first(self.headers, b"content-type")
        is_readable = first(self.headers, b"content-encoding") in (b"", b"identity")
        if is_readable and (is_json(content_type) or b"event-stream" in content_type):
            self._masked = secrets

    def raw_body(self) -> AsyncIterator[bytes]:
        # The transport's own stream: httpx's wrappers around it cost more per chunk than a repair does.
        assert isinstance(self._stream, httpx.AsyncByteStream)
        if self._masked:
            return with_errors_masked(aiter(self._stream), self._masked)
        return aiter(self._stream)

    def body(self) -> AsyncIterator[bytes]:
        body = self.raw_body()
        if encoding := first(self.headers, b"content-encoding"):
            limit = self._limits.max_decompressed_bytes
            too_large = over_limit("The reply's decompressed size", "max_decompressed_bytes", limit)
            if decoder := decoder_for(encoding, limit, too_large, "upstream_invalid", 502):
                body = _decoded(body, decoder)
        if self.tap:
            body = _tapped(body, self.tap)
        return body

    @contextmanager
    def offering_reads(self, shortcut: Shortcut) -> Iterator[None]:
        """What the shortcut deals with never shows in `body`. It gets nothing of a body that is decoded or tapped."""
        if not isinstance(self._stream, Body) or self.tap or first(self.headers, b"content-encoding"):
            yield
            return
        self._stream.offer_reads(shortcut)
        try:
            yield
        finally:
            self._stream.offer_reads(None)

    async def read_error(self, secrets: Secrets) -> tuple[bytes, Headers]:
        """The body of a failed request, decoded and redacted, with the headers that still hold."""
        whole, limit = bytearray(), self._limits.max_event_bytes
        async for data in self.body():
            whole += data
            if len(whole) > limit:
                raise over_limit("The reply's size", "max_event_bytes", limit)
            self.hold(len(whole))
        content_type = first(self.headers, b"content-type") or b"text/plain"
        body = bytes(whole)
        if secrets:
            # A large body that is full of escapes must not stall other streams.
            body = await asyncio.to_thread(secrets.redact, body)
        return body, [*for_new_body(self.headers), (b"content-type", content_type)]


async def _decoded(body: AsyncIterator[bytes], decoder: Decoder) -> AsyncIterator[bytes]:
    async for data in body:
        for piece in decoder.feed(data):
            yield piece
            # One small read can unpack to much work, which must not starve other streams.
            await asyncio.sleep(0)


async def _tapped(body: AsyncIterator[bytes], tap: Callable[[bytes], None]) -> AsyncIterator[bytes]:
    async for data in body:
        tap(data)
        yield data
