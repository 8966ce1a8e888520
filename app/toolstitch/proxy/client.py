"""The client's side of one request, over raw ASGI."""

from toolstitch.apis.chat.api import CHAT
from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.registry import APIS
from toolstitch.model.api import Api
from toolstitch.upstream.api_headers import speaks_messages
from toolstitch.upstream.headers import Headers
import asyncio
import time
from collections.abc import Sequence
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json
from toolstitch.report.turn import own_code
from toolstitch.upstream.headers import JSON_TYPE, Headers, first, for_new_body
import asyncio
import io
import time
from collections.abc import AsyncIterator, Callable

from starlette.types import Receive, Scope, Send

from toolstitch.base.errors import ToolstitchError, bad_request, over_limit
from toolstitch.base.jsonio import Json, dumps, loads
from toolstitch.report.log import Record
from toolstitch.proxy.memory_limit import Claim
from toolstitch.proxy.memory_limit import TEXT_FACTOR, parsed_size
from toolstitch.server.process.protocol import ABORT, HAS_ROOM
from toolstitch.upstream.headers import JSON_TYPE, RESENT, VIA, Headers, first, for_new_body
from toolstitch.upstream.reply import decoder_for


def client_left() -> ToolstitchError:
    return ToolstitchError("client_disconnected", "The client closed the connection.", status=499)


class Client:
    def __init__(self, scope: Scope, receive: Receive, send: Send, claim: Claim) -> None:
        self.claim = claim
        # The body as `read_json` gave it.
        self.body = b""
        self.was_resent = False
        self.method: str = scope["method"]
        self.raw_path: bytes = scope.get("raw_path") or scope["path"].encode()
        self.query: bytes = scope["query_string"]
        self.headers: Headers = scope["headers"]
        self.record = Record(self.method, scope["path"])
        self.api = client_api(scope["path"], self.headers)
        self.identity = b""
        self.cors: Headers = []
        self.started = False
        self.finished = False
        self.body_read = asyncio.Event()
        self.active_at = self.written_at = time.monotonic()
        self.abort: Callable[[], None] = scope.get("extensions", {}).get(ABORT, {}).get("call", lambda: None)
        self.has_room: Callable[[], bool] = scope.get("extensions", {}).get(HAS_ROOM, {}).get("call", lambda: False)
        self._receive = receive
        self._send = send

    def header(self, name: bytes) -> bytes:
        return first(self.headers, name)

    async def body_chunks(self) -> AsyncIterator[bytes]:
        while not self.body_read.is_set():
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise client_left()
            self.active_at = time.monotonic()
            if not message.get("more_body"):
                self.body_read.set()
            if message.get("body"):
                yield message["body"]

    async def read_body(self, limit: int) -> bytes:
        """The body as it was sent, and safe to parse."""
        body = await self._read_bytes(limit)
        self.claim.hold_request(parsed_size(body, limit))
        return body

    def _hold_body(self, size: int, limit: int) -> None:
        """Make room for this much of the body."""
        if size > limit:
            raise _too_large(limit)
        self.claim.hold_request(int(size * TEXT_FACTOR))

    async def _read_bytes(self, limit: int) -> bytes:
        declared = self.header(b"content-length")
        self._hold_body(int(declared) if declared.isdigit() else 0, limit)
        body = io.BytesIO()
        async for chunk in self.body_chunks():
            self._hold_body(body.tell() + len(chunk), limit)
            body.write(chunk)
        return body.getvalue()

    def _decoded(self, body: bytes, limit: int) -> bytes:
        decoder = decoder_for(self.header(b"content-encoding"), limit, _too_large(limit), "invalid_request", 400)
        if decoder is None:
            return body
        decoded = io.BytesIO()
        for piece in decoder.feed(body):
            self._hold_body(decoded.tell() + len(piece), limit)
            decoded.write(piece)
        return decoded.getvalue()

    async def read_json(self, limit: int) -> tuple[Json, bytes]:
        body = await self._read_bytes(limit)
        if self.header(b"content-encoding"):
            body = self._decoded(body, limit)
        body = body.removeprefix(b"\xef\xbb\xbf")
        self.claim.hold_request(parsed_size(body, limit))
        self.body = body
        try:
            request = loads(body)
        except ValueError as problem:
            raise bad_request(f"The body is not JSON: {problem}." if body else "The body is empty.") from None
        if not isinstance(request, dict):
            raise bad_request("The body must be a JSON object.")
        return request, body

    async def wait_until_gone(self) -> None:
        await self.body_read.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def start(self, status: int, headers: Headers) -> None:
        self.started, self.record.status = True, status
        self.record.request_id = (first(headers, b"x-request-id") or first(headers, b"request-id")).decode("latin-1")
        own = [(b"via", VIA), (b"x-content-type-options", b"nosniff"), *self.cors]
        if self.was_resent:
            own.append(RESENT)
        if b"html" in first(headers, b"content-type"):
            own.append((b"content-security-policy", b"sandbox; default-src 'none'"))
        await self._send({"type": "http.response.start", "status": status, "headers": headers + own})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})
        self.finished = last
        self.written_at = time.monotonic()

    def write_at_once(self, data: bytes) -> None:
        """Only while `has_room`. Then `send` never waits, so its first step is all of it."""
        sending = self._send({"type": "http.response.body", "body": data, "more_body": True})
        for _ in sending.__await__():
            raise RuntimeError("a write waited, though the connection had room")
        self.written_at = time.monotonic()

    async def respond(self, status: int, body: bytes, headers: Headers) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.write(body, last=True)

    async def respond_json(self, value: Json, status: int = 200, headers: Headers | None = None) -> None:
        await self.respond(status, dumps(value), [*for_new_body(headers or []), JSON_TYPE])


def _too_large(limit: int) -> ToolstitchError:
    return over_limit("The request body's size", "max_request_bytes", limit, 413)


# What a relay writes to its client, in order: the stream or the whole reply, what a timer adds, and a failure.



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


# Which API a client speaks. Even a request that is turned away gets its error in that API's shape.


_BY_ROUTE = {f"/v1/{api.path}": api for api in APIS.values()} | {"/v1/messages/count_tokens": MESSAGES}


def client_api(path: str, headers: Headers) -> Api:
    for route, api in _BY_ROUTE.items():
        if path.rstrip("/").endswith(route):
            return api
    return MESSAGES if speaks_messages(headers) else CHAT
