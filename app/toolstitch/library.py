"""Repair a stream that the caller has fetched. Nothing here sends a request."""

import contextlib
import time
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any, Generic, Literal, TypedDict, TypeVar, Unpack, get_args, get_type_hints

from toolstitch.apis.registry import DEFAULT_API, api_of
from toolstitch.base import sse
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_dict, dumps, loads
from toolstitch.base.upstream_errors import find_error
from toolstitch.model.api import Api, Payload, WriterContext
from toolstitch.model.context import Context, Policy
from toolstitch.turns.supervisor import Supervisor

Out = TypeVar("Out")


class Options(TypedDict, total=False):
    """The quirks that apply to a reply; docs/providers.md explains each."""

    release: Literal["live", "hold"]
    broken_calls: Literal["error", "pass"]
    final_message: Literal["calls", "always", "never"]
    text_calls: bool
    think_tags: bool


class RepairedStream(Generic[Out]):
    """A reply that is repaired as it is read. A turn that fails raises ToolstitchError.

    Iterate it once, with `for` or `async for` to match its source.
    """

    def __init__(self, source: Any, request: Mapping[str, Any] | None, options: Options, *, as_bytes: bool) -> None:
        _check(options)
        self._source = source
        self._request = {**(request or {}), "stream": True}
        with contextlib.suppress(TypeError, ValueError, RecursionError):
            # Later streams share the list, and its owner may change it.
            self._request["tools"] = loads(dumps(self._request.get("tools")))
        self._policy = Policy(**options)
        self._as_bytes = as_bytes
        self._supervisor: Supervisor | None = None
        self._sniffer = sse.EventReader(self._policy.max_event_bytes)
        self._unread: list[bytes] = []

    @property
    def message(self) -> Json | None:
        """Once the stream has ended well: the assistant message, or for Responses the response object."""
        return self._supervisor.result if self._supervisor else None

    @property
    def repairs(self) -> list[Json]:
        """The repairs so far, as `{"rule": name, "call": index}`."""
        return self._supervisor.repairs.report() if self._supervisor else []

    def __iter__(self) -> Iterator[Out]:
        for item in self._source:
            yield from self._take(item)
            if self._supervisor and self._supervisor.ended:
                return
        yield from self._end()

    async def __aiter__(self) -> AsyncIterator[Out]:
        async for item in self._source:
            for out in self._take(item):
                yield out
            if self._supervisor and self._supervisor.ended:
                return
        for out in self._end():
            yield out

    def _take(self, item: Any) -> Iterator[Out]:
        data = item if self._as_bytes else sse.frame(dumps(_as_dict(item)))
        if not isinstance(data, bytes | bytearray):
            raise TypeError(f"repair_sse takes bytes as they were read, not {type(item).__name__}")
        data = bytes(data)
        if self._supervisor is None:
            self._unread.append(data)
            api = _first_api(self._sniffer.feed(data))
            if api is None:
                return iter(())
            self._supervisor = supervisor_for(api, self._request, self._policy)
            data = b"".join(self._unread)
        self._supervisor.feed(data)
        return self._deliver(self._supervisor)

    def _end(self) -> Iterator[Out]:
        if self._supervisor is None:
            api = None
            with contextlib.suppress(ToolstitchError):
                api = _first_api(self._sniffer.close())
            self._supervisor = supervisor_for(api or DEFAULT_API, self._request, self._policy)
            self._supervisor.feed(b"".join(self._unread))
        # An SDK swallows [DONE]. After a finish reason, its absence is no fault of the upstream's.
        if not self._as_bytes and self._supervisor.attempt.has_finished:
            self._supervisor.feed(sse.DONE_FRAME)
        self._supervisor.close()
        return self._deliver(self._supervisor)

    def _deliver(self, supervisor: Supervisor) -> Iterator[Any]:
        data = supervisor.take()
        if not self._as_bytes:
            events = (loads(line[6:]) for line in data.split(b"\n") if line.startswith(b"data: {"))
            yield from (event for event in events if not (supervisor.error and _reports_failure(event)))
        elif data:
            yield data
        if supervisor.error:
            raise supervisor.error


def supervisor_for(api: Api, request: Json, policy: Policy) -> Supervisor:
    """A supervisor that expects a reply to the request as it is."""
    turn = WriterContext(Payload(api, request), policy, time.time)
    supervisor = Supervisor(api, turn)
    supervisor.begin(api, Context(turn.facts, turn.facts, policy, turn.budget))
    return supervisor


def _first_api(events: Iterator[sse.Event]) -> Api | None:
    for _, value, _ in events:
        if api := api_of(value):
            return api
        if find_error(as_dict(value)):
            # An error fits any API, and must not wait for more.
            return DEFAULT_API
    return None


def repair_chunks(
    chunks: Iterable[Any] | AsyncIterable[Any], request: Mapping[str, Any] | None = None, **options: Unpack[Options]
) -> RepairedStream[Json]:
    """Repair Chat chunks, or Responses or Messages events, given as dicts or as an SDK's objects. Yields dicts.

    `request` is the body that was sent. Its tools and history let more be repaired.
    """
    return RepairedStream(chunks, request, options, as_bytes=False)


def repair_sse(
    data: Iterable[bytes] | AsyncIterable[bytes], request: Mapping[str, Any] | None = None, **options: Unpack[Options]
) -> RepairedStream[bytes]:
    """Repair a response body, cut anywhere. Yields what the proxy would send, an error event included."""
    return RepairedStream(data, request, options, as_bytes=True)


def _check(options: Options) -> None:
    known = get_type_hints(Options)
    for name, value in options.items():
        if name not in known:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(known)}")
        if value not in (allowed := get_args(known[name]) or (True, False)):
            raise ValueError(f"{name} must be one of {allowed}, not {value!r}")


def _as_dict(chunk: Any) -> Any:
    if isinstance(chunk, Mapping):
        return dict(chunk)
    if hasattr(chunk, "model_dump"):
        return chunk.model_dump(mode="json", exclude_unset=True, by_alias=True, warnings=False)
    raise TypeError(f"repair_chunks takes dicts or an SDK's chunks, not {type(chunk).__name__}")


def _reports_failure(event: Json) -> bool:
    return bool(event.get("error")) or event.get("type") == "response.failed"
