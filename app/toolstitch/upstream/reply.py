"""An upstream's reply as the relay reads it: the headers that may cross, and the body, raw or decoded."""

import asyncio
import re
import zlib
from collections.abc import AsyncIterator, Callable, Iterator

from toolstitch.base.errors import ToolstitchError, over_limit, quoted
from toolstitch.base.redaction import Secrets
from toolstitch.config.model import Limits
from toolstitch.upstream.headers import Headers, first, for_new_body, is_json
from toolstitch.upstream.transport import Body, Shortcut

_STEP = 1 << 16
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32


class Decoder:
    """Undoes a body's content encoding, within a limit."""

    def __init__(self, limit: int, too_large: ToolstitchError, corrupt: ToolstitchError) -> None:
        self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
        self._left = limit
        self._too_large = too_large
        self._corrupt = corrupt

    def feed(self, data: bytes) -> Iterator[bytes]:
        while True:
            if self._inflater.eof:
                self._inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            try:
                piece = self._inflater.decompress(data, _STEP)
            except zlib.error:
                raise self._corrupt from None
            self._left -= len(piece)
            if self._left < 0:
                raise self._too_large
            yield piece
            data = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            if not data and (len(piece) < _STEP or self._inflater.eof):
                return


def decoder_for(encoding: bytes, limit: int, too_large: ToolstitchError, code: str, status: int) -> Decoder | None:
    name = encoding.strip().lower().decode("latin-1")
    if name in ("", "identity"):
        return None
    if name not in ("gzip", "x-gzip", "deflate"):
        raise ToolstitchError(code, f"The content encoding {quoted(name)} is not gzip or deflate.", status=status)
    return Decoder(limit, too_large, ToolstitchError(code, f"The body is not valid {name}.", status=status))


# Mask secrets in the errors that a successful reply reports, while the rest of it passes unchanged.

_LONGEST_HELD = 1 << 16
# Of a longer line this much is held, in case a secret has begun in it.
_OVERLAP = 1 << 13
_split_events = re.compile(rb"(\n\r?\n|\r\r)").split
_reports_error = re.compile(
    rb'event: ?[\w.]{0,40}(?:error|failed)|error:|"(?:errors?|error_message|detail|status_msg)"\s*:\s*["{\[t]'
    rb'|"(?:type|object|status)"\s*:\s*"[\w.]{0,40}(?:error|failed)"'
).search


async def with_errors_masked(body: AsyncIterator[bytes], secrets: Secrets) -> AsyncIterator[bytes]:
    """For JSON or SSE. Only an unfinished line waits, which no client could use yet."""
    held, in_error = b"", False

    def masked(data: bytes) -> bytes:
        nonlocal in_error
        pieces = _split_events(data)
        for at in range(0, len(pieces), 2):
            continues_an_error = in_error and at == 0
            in_error = continues_an_error or bool(_reports_error(pieces[at]))
            if in_error:
                pieces[at] = secrets.mask(pieces[at])
        return b"".join(pieces)

    async for data in body:
        held += data
        ready = max(held.rfind(b"\n"), held.rfind(b"\r")) + 1
        if held.isspace():
            # Some providers keep a connection alive with spaces.
            ready = len(held)
        if len(held) - ready > _LONGEST_HELD:
            held = masked(held)
            yield held[:-_OVERLAP]
            held = held[-_OVERLAP:]
        elif ready:
            yield masked(held[:ready])
            held = held[ready:]
    if held:
        yield masked(held)


class UpstreamReply:
    """A reply whose headers are in. Reading its body raises httpx.TransportError if the connection dies."""

    def __init__(self, status: int, headers: Headers, stream: Body, limits: Limits) -> None:
        self.status = status
        self.is_success = 200 <= status < 300
        self.headers = headers
        self.close = stream.aclose
        self.stream = stream
        self._encoding = first(headers, b"content-encoding")
        self._limits = limits
        # Gets each piece of the decoded body.
        self.tap: Callable[[bytes], None] | None = None
        # Is told how much of an error's body is held, and may refuse.
        self.hold: Callable[[int], None] = lambda _: None
        # What is left of `body`, once that has been called.
        self.unread: AsyncIterator[bytes] | None = None
        self._masked: Secrets | None = None

    def mask_errors(self, secrets: Secrets) -> None:
        """Mask secrets in the errors that this successful reply reports, since no supervisor will read it."""
        content_type = first(self.headers, b"content-type")
        is_readable = self._encoding in (b"", b"identity")
        if is_readable and (is_json(content_type) or b"event-stream" in content_type):
            self._masked = secrets

    def raw_body(self) -> AsyncIterator[bytes]:
        return with_errors_masked(self.stream, self._masked) if self._masked else self.stream

    def body(self) -> AsyncIterator[bytes]:
        body = self.raw_body()
        if self._encoding:
            limit = self._limits.max_decompressed_bytes
            too_large = over_limit("The reply's decompressed size", "max_decompressed_bytes", limit)
            if decoder := decoder_for(self._encoding, limit, too_large, "upstream_invalid", 502):
                body = _decoded(body, decoder)
        if self.tap:
            body = _tapped(body, self.tap)
        self.unread = body
        return body

    def offer_reads(self, shortcut: Shortcut | None) -> None:
        """Offer the shortcut each read of a plain body, if the transport can. What it takes never shows in `body`."""
        if not (self.tap or self._encoding):
            self.stream.offer_reads(shortcut)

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
