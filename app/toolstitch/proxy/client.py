"""The client's side of one request: what a transport provides, and what the proxy builds on that."""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Awaitable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, cast, get_args
from urllib.parse import unquote

from toolstitch.apis.registry import api_of_request
from toolstitch.base.errors import ToolstitchError, bad_request, over_limit, quoted
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_str, dumps, loads
from toolstitch.model.api import Api, Payload
from toolstitch.model.context import ReleaseMode
from toolstitch.model.facts import RequestFacts
from toolstitch.proxy.memory_limit import TEXT_FACTOR, Claim, parsed_size
from toolstitch.proxy.timers import Clock
from toolstitch.report.turn import TurnReport, own_code
from toolstitch.upstream.headers import JSON_TYPE, RESENT, VIA, Headers, first, for_new_body
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.reply import decoder_for

UNBUFFERED = (b"x-accel-buffering", b"no")
_STREAM_HEADERS = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"cache-control", b"no-cache"), UNBUFFERED]
_OWN_HEADERS = [(b"via", VIA), (b"x-content-type-options", b"nosniff")]
_REQUEST_ID = b"x-request-id"
_RETRIES = b"x-toolstitch-retries"


@dataclass(slots=True)
class Request:
    """An HTTP request as a transport received it."""

    method: str
    # `/v1/...` or `/<upstream>/v1/...`, not yet decoded.
    raw_path: bytes
    query: bytes
    # With names in lower case.
    headers: Headers
    # An iterator raises `client_left()` if the client leaves before the end.
    body: bytes | AsyncIterator[bytes]


class Client(Protocol):
    """Where a reply goes. Each transport has one. A reply with no `last` write was cut, and must look so.

    A subclass needs only `start`, `write` and `wait_until_gone`.
    """

    async def start(self, status: int, headers: Headers) -> None:
        """Send the status and the headers. They may wait for the write that follows at once, which may be empty."""

    async def write(self, data: bytes, *, last: bool = False) -> None:
        """Send a piece of the body. While this waits for a slow reader, the upstream is not read."""

    def has_room(self) -> bool:
        """Whether `write_now` may be called. It is only faster, so this may always be false."""
        return False

    def write_now(self, data: bytes) -> None:
        """Send a piece of the body without waiting."""
        raise RuntimeError("this client takes only writes that can wait")

    def wait_until_gone(self) -> Awaitable[None]:
        """What ends once the client has left. A future costs no task, and is never cancelled."""

    def abort(self) -> None:
        """Drop a client that has stopped reading, if the transport can."""
        return


def client_left() -> ToolstitchError:
    return ToolstitchError("client_disconnected", "The client closed the connection.", status=499)


class Downstream:
    """Reads one client's request within the limits, and writes its reply in order, whoever adds to it."""

    def __init__(self, request: Request, client: Client, claim: Claim, clock: Clock) -> None:
        # Python stores up to 30 attributes with no dict, which would take each stream 1.5 KB more.
        self.query = request.query
        self.headers = request.headers
        self.claim = claim
        # The client's keys, which scope what is stored for it.
        self.identity = b""
        # The body as `read_json` gave it.
        self.body = b""
        # Those of the upstream's latest reply that may cross.
        self.reply_headers: Headers = []
        # What every reply gets, whatever its source.
        self.own_headers = _OWN_HEADERS
        self.was_resent = False
        # How often the turn has been asked for again so far.
        self.retries = 0
        self.started = False
        self.finished = False
        self.is_writing = False
        # When either side last made progress, and when the client last got anything.
        self.active_at = self.written_at = self._began_at = clock.now()
        # Only the report reads these.
        self.api_label = "other"
        self.key_name = self.upstream = self.model = self.error_code = self._request_id = ""
        self.status = 0
        self._failure: ToolstitchError | None = None

        self._request = request
        self._client = client
        self._now = clock.now
        self._content_began_at: float | None = None
        self._timers_write: asyncio.Task[None] | None = None

    @property
    def method(self) -> str:
        return self._request.method

    @property
    def path(self) -> str:
        return unquote(self._request.raw_path.decode("latin-1"))

    @cached_property
    def api(self) -> Api:
        """The API that the client speaks. A turn's route sets it, and any other request shows it."""
        return api_of_request(self.path, self.headers)

    def header(self, name: bytes) -> bytes:
        return first(self.headers, name)

    # The request.

    async def body_chunks(self) -> AsyncIterator[bytes]:
        body = self._request.body
        if isinstance(body, bytes):
            yield body
            return
        async for chunk in body:
            self.active_at = self._now()
            yield chunk

    async def read_body(self, limit: int) -> bytes:
        """Read the body as it was sent, and make room for parsing it."""
        body = await self._read_bytes(limit)
        self.claim.hold_request(parsed_size(body, limit))
        return body

    async def read_json(self, limit: int) -> Json:
        """Read, decode and parse the body."""
        body = await self._read_bytes(limit)
        if encoding := self.header(b"content-encoding"):
            body = self._decoded(body, encoding, limit)
        body = body.removeprefix(b"\xef\xbb\xbf")
        self.claim.hold_request(parsed_size(body, limit))
        self.body = body
        try:
            value = loads(body)
        except ValueError as problem:
            raise bad_request(f"The body is not JSON: {problem}." if body else "The body is empty.") from None
        if not isinstance(value, dict):
            raise bad_request("The body must be a JSON object.")
        return value

    async def _read_bytes(self, limit: int) -> bytes:
        if isinstance(whole := self._request.body, bytes):
            if len(whole) > limit:
                raise _too_large(limit)
            return whole
        declared = self.header(b"content-length")
        self._make_room(int(declared) if declared.isdigit() else 0, limit)
        body = io.BytesIO()
        async for chunk in self.body_chunks():
            self._make_room(body.tell() + len(chunk), limit)
            body.write(chunk)
        return body.getvalue()

    def _decoded(self, body: bytes, encoding: bytes, limit: int) -> bytes:
        decoder = decoder_for(encoding, limit, _too_large(limit), "invalid_request", 400)
        if decoder is None:
            return body
        decoded = io.BytesIO()
        for piece in decoder.feed(body):
            self._make_room(decoded.tell() + len(piece), limit)
            decoded.write(piece)
        return decoded.getvalue()

    def _make_room(self, size: int, limit: int) -> None:
        if size > limit:
            raise _too_large(limit)
        self.claim.hold_request(int(size * TEXT_FACTOR))

    # A reply in one piece.

    async def respond(self, status: int, body: bytes, headers: Headers) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(body))])
        await self.send(body, last=True)

    async def respond_json(self, value: Json, status: int = 200, headers: Headers | None = None) -> None:
        await self.respond(status, dumps(value), [*for_new_body(headers or []), JSON_TYPE])

    async def respond_with_turn(self, body: bytes, repairs: list[str]) -> None:
        """Send a turn that is not streamed, and name its repairs in a header."""
        named = [(b"x-toolstitch-repairs", ", ".join(repairs).encode())] if repairs else []
        self.note_content()
        await self.respond(200, body, [*for_new_body(self._headers_with_an_id()), JSON_TYPE, *named])

    async def fail(self, error: ToolstitchError, events: bytes = b"", attempts: Sequence[Json] = ()) -> None:
        """Tell of an error: by `events` in the stream, or else by the status. If neither can be, the reply is cut."""
        self.error_code, self._failure = own_code(error), error
        if events:
            await self.write(events, last=True)
        elif not self.started:
            headers = self._headers_with_an_id()
            body = self.api.error_body(error, first(headers, _REQUEST_ID).decode("latin-1"))
            if attempts:
                body["toolstitch"] = {"attempts": attempts}
            retry = [(b"retry-after", b"1")] if error.status == 503 and error.upstream_fields is None else []
            await self.respond_json(body, error.status, headers + retry)

    # A stream.

    @property
    def is_busy(self) -> bool:
        return self.is_writing or self._timers_write is not None

    def can_write_now(self) -> bool:
        if self._content_began_at is None or not self.started or self.is_writing or self._timers_write:
            return False
        return self._client.has_room()

    async def write(self, data: bytes, *, last: bool = False) -> None:
        """Add content to the stream, behind whatever a timer is writing."""
        self.is_writing = True
        if self._timers_write:
            await self._timers_write
        if self._content_began_at is None:
            self.note_content()
            await self._start_stream()
        await self.send(data, last=last)
        self.is_writing = False

    def write_now(self, data: bytes) -> None:
        """Add content to the stream without waiting, while `can_write_now`."""
        self._client.write_now(data)
        self.written_at = self._now()

    def write_soon(self, data: bytes) -> None:
        """Add to the stream from a timer, which cannot wait. Call it only when this is not busy."""
        self._timers_write = asyncio.create_task(self._write_for_a_timer(data))

    def cancel_writes(self) -> None:
        task, self._timers_write = self._timers_write, None
        if task:
            task.cancel()

    def note_content(self) -> None:
        """Note that something other than a heartbeat is going out."""
        if self._content_began_at is None:
            self._content_began_at = self._now()

    async def _write_for_a_timer(self, data: bytes) -> None:
        await self._start_stream()
        await self.send(data)
        self._timers_write = None

    async def _start_stream(self) -> None:
        if not self.started:
            headers = [pair for pair in for_new_body(self._headers_with_an_id()) if pair[0] != b"cache-control"]
            await self.start(200, headers + _STREAM_HEADERS)

    def _headers_with_an_id(self) -> Headers:
        """The reply's headers with a request id, without which Qwen Code does not carry on after an error."""
        if first(self.reply_headers, _REQUEST_ID):
            return self.reply_headers
        # Anthropic's API has its own name for the header.
        request_id = first(self.reply_headers, b"request-id") or fresh_id("req_").encode()
        return [*self.reply_headers, (_REQUEST_ID, request_id)]

    # Every reply goes through these two.

    async def start(self, status: int, headers: Headers) -> None:
        self.started = True
        self.status = status
        given = dict(reversed(headers))
        self._request_id = (given.get(_REQUEST_ID) or given.get(b"request-id", b"")).decode("latin-1")
        own = [*self.own_headers]
        if self.was_resent:
            own.append(RESENT)
        if self.retries:
            # An upstream that is a toolstitch too may have sent its own.
            headers = [pair for pair in headers if pair[0] != _RETRIES]
            own.append((_RETRIES, b"%d" % self.retries))
        if given.get(b"content-type", b"").find(b"html") >= 0:
            own.append((b"content-security-policy", b"sandbox; default-src 'none'"))
        await self._client.start(status, headers + own)

    async def send(self, data: bytes, *, last: bool = False) -> None:
        await self._client.write(data, last=last)
        self.finished = last
        self.written_at = self._now()

    def report(self, turn_fields: Json) -> TurnReport:
        """Sum up the request as its client saw it, and as its turn did, if it had one."""
        fields = {
            "method": self.method,
            "path": self.path,
            "user_agent": self.header(b"user-agent").decode("latin-1"),
            "traceparent": self.header(b"traceparent"),
            "key_name": self.key_name,
            "api": self.api_label,
            "upstream": self.upstream,
            "model": self.model,
            "status": self.status,
            "request_id": self._request_id,
            "error": self.error_code,
            "failure": self._failure,
            "first_chunk": None if self._content_began_at is None else self._content_began_at - self._began_at,
            "seconds": self._now() - self._began_at,
            **turn_fields,
        }
        return TurnReport(**fields)


def _too_large(limit: int) -> ToolstitchError:
    return over_limit("The request body's size", "max_request_bytes", limit, 413)


# What a client asks for on a repaired route, and what is known of that client's habits.

_LONGEST_NAME = 256
# The JSON parsers of Python and JavaScript take the last of two equal keys, and some others take the first.
# Add a language or a client only with a run of it in the client matrix.
_LAST_KEY_LANGUAGES = ("python", "js")
_names_such_a_language = re.compile(
    r"\bpython\b|\bnode(?:\.js)?/|\bruntime/(?:node|bun|deno)\b|^(?:OpenAI|Anthropic)/JS\b"
    r"|^(?:pydantic-ai|litellm|claude-cli|QwenCode)/|\bai-sdk[-/]",
    re.IGNORECASE,
).search


class Habits(NamedTuple):
    """How a client reads a call, and how it reacts to a failure."""

    # A mended call may repeat a key: its parser takes the last, or it parses only the Responses done events.
    takes_last_key: bool
    reads_done_events: bool
    # It repeats a failed request for minutes, which saves its job, unless `x-should-retry` forbids it.
    outlasts_an_outage: bool
    # It sends its request again after an empty reply, which a nudge of ours would prevent.
    repeats_an_empty_reply: bool
    # It compacts after `context_length_exceeded` in the stream, but not after it in a 400.
    misses_overflow_in_a_status: bool


@lru_cache(maxsize=256)
def habits_of(user_agent: str, language: str, has_done_events: bool) -> Habits:
    """`language` is what the header `x-stainless-lang` says, which most SDKs send."""
    is_codex = user_agent.lower().startswith("codex")
    reads_done_events = is_codex and has_done_events
    has_such_a_parser = language.lower() in _LAST_KEY_LANGUAGES if language else _names_such_a_language(user_agent)
    return Habits(
        takes_last_key=bool(has_such_a_parser) or reads_done_events,
        reads_done_events=reads_done_events,
        outlasts_an_outage=user_agent.startswith("claude-cli/"),
        repeats_an_empty_reply=user_agent.startswith(("QwenCode/", "pydantic-ai/")),
        misses_overflow_in_a_status=is_codex,
    )


@dataclass(slots=True)
class TurnRequest:
    """A client's request, and the upstream that it is for."""

    payload: Payload
    provider: Provider
    identity: bytes
    habits: Habits
    # The client's own choice of when calls go out, which beats the quirk.
    release: ReleaseMode | None
    # Only its model led to the provider, so a later request that names none would not find it.
    is_found_by_model: bool
    # The client did not choose this provider, so its key is not for it.
    withholds_client_key: bool = False
    # It came to `/responses/compact`, which the upstream lacks.
    needs_summary: bool = False
    api: Api = field(init=False)
    model: str = field(init=False)
    facts: RequestFacts = field(init=False)

    def __post_init__(self) -> None:
        facts, habits = self.payload.facts, self.habits
        facts.repeats_an_empty_reply = habits.repeats_an_empty_reply
        facts.takes_last_key, facts.reads_done_events = habits.takes_last_key, habits.reads_done_events
        self.api, self.model, self.facts = self.payload.api, facts.model[:_LONGEST_NAME], facts

    @property
    def json(self) -> Json:
        """Once a native request has gone up, this parses it again. So a sound turn reads only `facts`."""
        return self.payload.json

    def to(self, provider: Provider, changes: Json) -> "TurnRequest":
        """The same request for another upstream, with these fields changed."""
        payload = Payload(self.api, {**self.json, **changes}) if changes else self.payload
        withholds_client_key = self.withholds_client_key or provider is not self.provider
        return replace(self, payload=payload, provider=provider, withholds_client_key=withholds_client_key)


def model_in(request: Json) -> str:
    return as_str(request.get("model"))[:_LONGEST_NAME]


def release_asked_for(header: bytes) -> ReleaseMode | None:
    mode = header.decode("latin-1").strip().lower()
    if not mode:
        return None
    if mode not in get_args(ReleaseMode):
        raise bad_request(f"The header x-toolstitch-release must be auto, live or hold, not {quoted(mode)}.")
    return cast(ReleaseMode, mode)
