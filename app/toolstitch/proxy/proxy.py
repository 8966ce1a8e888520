"""The proxy as one object: it takes any request under /v1, finds its route, and reports how it ended."""

import asyncio
from collections.abc import Awaitable, Callable

import httpx

from toolstitch.apis.registry import COMPACT_ROUTES, COUNT_ROUTES, DEFAULT_API, TURN_ROUTES
from toolstitch.base.errors import ToolstitchError, over_limit
from toolstitch.capture.recorder import Recorder
from toolstitch.config.model import Config, Upstream
from toolstitch.memory.lessons import Lessons
from toolstitch.memory.stores import open_store
from toolstitch.model.api import Api, Payload
from toolstitch.proxy import routes
from toolstitch.proxy.client import Client, Downstream, Request, TurnRequest, habits_of, model_in, release_asked_for
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.memory_limit import Claim, InFlight
from toolstitch.proxy.models import is_own_list, list_models
from toolstitch.proxy.passthrough import pass_through
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.proxy.stored_responses import forwarded
from toolstitch.proxy.timers import REAL_CLOCK, Clock
from toolstitch.proxy.turn import Turn
from toolstitch.report.log import log_request
from toolstitch.report.turn import TurnReport
from toolstitch.store.scoped import Store
from toolstitch.upstream.headers import RELEASE, KeyHeaders, is_json, query_toward, without_own_headers
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.transport import AnyTransport

TransportFactory = Callable[[Upstream], AnyTransport]
# A transport's own check of a request. It may raise an error, answer by itself, or take headers out.
Guard = Callable[[Downstream], Awaitable[None]]


def shutting_down() -> ToolstitchError:
    return ToolstitchError("shutting_down", "toolstitch is shutting down. Send the request again.", status=503)


class LoadedConfig:
    """What one version of the configuration decides. A request keeps the one that it began with.

    Building one opens no connection, and raises ConfigError for a file or folder that it cannot use.
    """

    def __init__(
        self, config: Config, transport_for: TransportFactory, on_dropped_capture: Callable[[str], None]
    ) -> None:
        self.limits = config.limits
        upstreams = {
            name: Provider(name, each, self.limits, transport_for(each), config.server.accepted_keys, config.profiles)
            for name, each in config.upstreams.items()
        }
        self.routes = UpstreamTable(upstreams)
        self.key_headers = KeyHeaders(config)
        self.recorder: Recorder | None = None
        if folder := config.server.capture:
            self.recorder = Recorder(folder, self.limits.capture_bytes, config.server.workers, on_dropped_capture)
        self.open_requests = 0

    async def close(self) -> None:
        for upstream in self.routes.upstreams.values():
            await upstream.close()


class Proxy:
    """The upstreams, the store and the open requests of one event loop. A `store` that is passed in is left open."""

    def __init__(
        self,
        config: Config,
        transport_for: TransportFactory,
        *,
        store: Store | None = None,
        clock: Clock = REAL_CLOCK,
        on_dropped_capture: Callable[[str], None] = lambda reason: None,
    ) -> None:
        self._transport_for = transport_for
        self._on_dropped_capture = on_dropped_capture
        self._loaded = LoadedConfig(config, transport_for, on_dropped_capture)
        self._replaced: list[LoadedConfig] = []
        self._owns_store = store is None
        self.store = open_store(config) if store is None else store
        self.lessons = Lessons(self.store)
        self.clock = clock
        self.in_flight = InFlight(config)
        self.relays: set[Relay] = set()
        # New requests are refused, and no open one is asked again.
        self.is_draining = False
        # Each gets the report of every request that has ended.
        self.observers: list[Callable[[TurnReport], None]] = [log_request]

    @property
    def routes(self) -> UpstreamTable:
        return self._loaded.routes

    async def serve(self, request: Request, client: Client, guard: Guard | None = None) -> TurnReport:
        """Answer one request. A failure goes to the client and into the report, and is not raised.

        Only `guard` checks keys and origins, so a transport that listens on a socket must pass one.
        """
        loaded = self._loaded
        downstream = Downstream(request, client, Claim(self.in_flight), self.clock)
        relay = Relay(client, downstream, loaded.limits, self.clock, lambda: self.is_draining)
        router = _Router(relay, loaded, self.store, self.lessons)

        self.relays.add(relay)
        loaded.open_requests += 1
        try:
            await relay.run(self._answer(request, guard, downstream, loaded, router))
        finally:
            self.relays.discard(relay)
            loaded.open_requests -= 1
            downstream.claim.release()
            report = router.report()
            for observe in self.observers:
                observe(report)
            if self._replaced:
                await self.close_unused()
        if report.capture:
            await router.save_capture(report)
        return report

    async def recognise_servers(self) -> None:
        """Find out which server each upstream is, ahead of the first request, which would else have to.

        One upstream is asked at each address, since a burst would overflow a small server's backlog.
        """
        due = (each for each in self.routes.upstreams.values() if each.is_due_for_recognition)
        by_address = {httpx.URL(each.settings.base_url).netloc: each for each in due}
        await asyncio.gather(*(each.recognise(is_for_a_request=False) for each in by_address.values()))

    def reload(self, config: Config) -> None:
        """Use this configuration for the requests that come from now on. The store and the lessons stay."""
        loaded = LoadedConfig(config, self._transport_for, self._on_dropped_capture)
        for name, upstream in loaded.routes.upstreams.items():
            if earlier := self.routes.upstreams.get(name):
                upstream.go_on_from(earlier)
        self._replaced.append(self._loaded)
        self._loaded = loaded
        self.in_flight.configure(config)

    async def close_unused(self) -> None:
        """Close the connections of each replaced configuration whose last request has ended."""
        unused = [loaded for loaded in self._replaced if not loaded.open_requests]
        self._replaced = [loaded for loaded in self._replaced if loaded.open_requests]
        for loaded in unused:
            await loaded.close()

    async def close(self) -> None:
        await self._loaded.close()
        if self._owns_store:
            await self.store.close()

    async def _answer(
        self, request: Request, guard: Guard | None, downstream: Downstream, loaded: LoadedConfig, router: "_Router"
    ) -> None:
        if guard:
            await guard(downstream)
        if not downstream.finished:
            self._admit(downstream, loaded)
            downstream.identity = loaded.key_headers.identity(request.headers, request.query)
            await router.route(loaded.routes.parse(request.raw_path))

    def _admit(self, downstream: Downstream, loaded: LoadedConfig) -> None:
        if self.is_draining:
            raise shutting_down()
        if len(self.relays) > loaded.limits.max_streams:
            raise over_limit("The number of open requests", "max_streams", loaded.limits.max_streams, 503)
        downstream.claim.hold_request(0)
        if downstream.header(b"upgrade").lower() == b"websocket":
            message = "Only /v1/responses takes a WebSocket, with `Connection: Upgrade`. Use HTTP."
            raise ToolstitchError("websocket_unsupported", message, status=426)


class _Router:
    """Hands one request to its route, and keeps its turn, if it has one, for the report."""

    def __init__(self, relay: Relay, loaded: LoadedConfig, store: Store, lessons: Lessons) -> None:
        self._relay = relay
        self._loaded = loaded
        self._store = store
        self._lessons = lessons
        self._turn: Turn | None = None

    async def route(self, target: Target) -> None:
        relay, downstream, upstreams, store = self._relay, self._relay.downstream, self._loaded.routes, self._store
        is_post = downstream.method == "POST"
        if is_post and (api := TURN_ROUTES.get(target.segments)):
            turn = self._new_turn(await self._read(api, target))
            await turn.run()
            await turn.deliver()
            return

        target = await routes.follow_forwarding(downstream, upstreams, target, store)
        is_model_list = downstream.method == "GET" and target.segments == ("models",)
        if is_post and (api := COMPACT_ROUTES.get(target.segments)):
            await routes.compact(relay, Leg.first(await self._read(api, target), store), self._new_turn)
        elif is_post and (api := COUNT_ROUTES.get(target.segments)):
            await routes.count_tokens(relay, Leg.first(await self._read(api, target), store))
        elif await routes.is_stored_here(downstream, target, store):
            await routes.serve_stored(downstream, target, store)
        elif is_model_list and is_own_list(downstream, upstreams, target):
            await list_models(relay, upstreams, target, self._loaded.key_headers.is_credential)
        else:
            await pass_through(relay, upstreams, target, store)

    def report(self) -> TurnReport:
        turn, recorder = self._turn, self._loaded.recorder
        report = self._relay.downstream.report(turn.report_fields() if turn else {})
        if turn and turn.recording and recorder:
            report = report._replace(capture=recorder.name_for(report, turn.recording))
        return report

    async def save_capture(self, report: TurnReport) -> None:
        turn, recorder = self._turn, self._loaded.recorder
        if turn and turn.recording and recorder:
            await recorder.save(report, turn.recording, turn.secrets())

    async def _read(self, api: Api, target: Target) -> TurnRequest:
        downstream, upstreams = self._relay.downstream, self._loaded.routes
        downstream.api, downstream.api_label = api, api.name
        if not is_json(downstream.header(b"content-type")):
            raise ToolstitchError("unsupported_media_type", "Send `Content-Type: application/json`.", status=415)
        request = await downstream.read_json(self._loaded.limits.max_request_bytes)
        model = downstream.model = model_in(request)
        provider = upstreams.choose(target, model)
        user_agent = downstream.header(b"user-agent")[:256].decode("latin-1")
        language = downstream.header(b"x-stainless-lang")[:32].decode("latin-1")
        if provider.is_due_for_recognition:
            await self._recognise(provider, api)
        incoming = TurnRequest(
            Payload(api, request, downstream.body),
            provider,
            downstream.identity,
            habits_of(user_agent, language, api.has_done_events),
            release_asked_for(downstream.header(RELEASE)),
            is_found_by_model=target.upstream is None and provider is not upstreams.find(""),
        )
        return await forwarded(incoming, api.storage, upstreams, self._store) if api.storage else incoming

    async def _recognise(self, provider: Provider, api: Api) -> None:
        """Have the server recognised with the keys that this request is about to bring it."""
        downstream = self._relay.downstream
        headers = without_own_headers(api, downstream.headers)
        keys = [pair for pair in headers if self._loaded.key_headers.is_credential(pair[0])]
        await provider.recognise(keys, query_toward(DEFAULT_API, api, downstream.query))

    def _new_turn(self, incoming: TurnRequest) -> Turn:
        self._turn = Turn(incoming, self._relay, self._store, self._loaded.recorder, self._lessons)
        return self._turn
