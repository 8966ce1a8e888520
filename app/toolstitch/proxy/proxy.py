"""Every request under /v1: guard it, route it, relay it, log it."""

from collections.abc import Callable
import httpx
from toolstitch.capture.recorder import Recorder
from toolstitch.config import model
from toolstitch.proxy.routing import UpstreamTable
from toolstitch.server.guards import Guards
from toolstitch.upstream.provider import Provider
from collections.abc import Callable
from functools import partial

from starlette.types import Receive, Scope, Send

from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.registry import APIS
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.base.errors import ToolstitchError, over_limit
from toolstitch.config import model
from toolstitch.proxy.stored_responses import forwarded
from toolstitch.memory.stores import open_store
from toolstitch.model.api import Api
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.routing import Target, UpstreamTable
from toolstitch.proxy.turn import Exchange
from toolstitch.report.lines import log_request
from toolstitch.report.log import Record
from toolstitch.server.metrics import Metrics
from toolstitch.proxy.client import Client
from toolstitch.server.guards import Guards, preflight_headers
from toolstitch.proxy.memory_limit import Claim, InFlight
from toolstitch.server.process.drain import Drain, shutting_down
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.routes import serve_compact
from toolstitch.proxy.routes import count_tokens
from toolstitch.proxy.models import is_own_list, list_models
from toolstitch.proxy.passthrough import pass_through
from toolstitch.proxy.routes import follow_forwarding, is_stored_here, serve_stored
from toolstitch.server.routes.turns import read_request, serve_turn
from toolstitch.server.turn_link import TurnLink
from toolstitch.server.turn_record import note_turn

_APIS_BY_PATH = {tuple(api.path.split("/")): api for api in APIS.values()}


class Service:
    def __init__(self, config: model.Config, transport_for: TransportFactory) -> None:
        self.metrics = Metrics()
        self._transport_for = transport_for
        self._setup = Setup(config, transport_for, self.metrics.count_dropped_capture)
        self.store = open_store(config, self.metrics.count_store_failure)
        self.in_flight = InFlight(config)
        self.relays: set[Relay] = set()
        self.drain = Drain(self.relays, config.server.drain_seconds)
        # Each is told of every request that has ended.
        self.observers: list[Callable[[Record], None]] = [self.metrics.count]

    @property
    def routes(self) -> UpstreamTable:
        return self._setup.routes

    @property
    def guards(self) -> Guards:
        return self._setup.guards

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        setup = self._setup
        relay = Relay(Client(scope, receive, send, Claim(self.in_flight)), setup.limits)
        self.relays.add(relay)
        setup.open_requests += 1
        self.metrics.open_streams.inc()
        try:
            await relay.run(partial(self._serve, setup))
        finally:
            setup.open_requests -= 1
            relay.client.claim.release()
            self._account_for(setup, relay)
            await self._close_if_unused(setup)
        exchange, name = relay.exchange, relay.client.record.capture
        if setup.recorder and exchange and exchange.recording and name:
            await setup.recorder.save(name, exchange.recording, exchange.secrets())

    async def reload(self, config: model.Config) -> None:
        """For the requests that come from now on. The store and the metrics stay."""
        old, self._setup = self._setup, Setup(config, self._transport_for, self.metrics.count_dropped_capture)
        self.in_flight.configure(config)
        self.drain.seconds = config.server.drain_seconds
        await self._close_if_unused(old)

    async def close(self) -> None:
        await self._setup.close()
        await self.store.close()

    async def _close_if_unused(self, setup: Setup) -> None:
        if setup is not self._setup and not setup.open_requests:
            await setup.close()

    def _account_for(self, setup: Setup, relay: Relay) -> None:
        self.relays.discard(relay)
        record = relay.client.record
        exchange = relay.exchange
        if exchange and relay.supervisor:
            note_turn(record, exchange)
        if exchange and exchange.recording and setup.recorder:
            record.capture = setup.recorder.name_for(exchange.recording)
        self.metrics.open_streams.dec()
        for observe in self.observers:
            observe(record)
        log_request(record, relay.client.headers)

    async def _serve(self, setup: Setup, relay: Relay) -> None:
        client, guards = relay.client, setup.guards
        client.cors = guards.check_source(client.headers)
        if client.method == "OPTIONS" and client.cors:
            await client.respond(200, b"", preflight_headers(client.headers))
            return
        client.record.key_name, client.identity, client.headers = guards.authenticate(client.headers, client.query)
        if self.drain.has_begun:
            raise shutting_down()
        if len(self.relays) > setup.limits.max_streams:
            raise over_limit("The number of open requests", "max_streams", setup.limits.max_streams, 503)
        client.claim.hold_request(0)
        if client.header(b"upgrade").lower() == b"websocket":
            # Codex falls back to HTTP at once on this status, and only after retries on any other.
            raise ToolstitchError("websocket_unsupported", "This proxy has no WebSocket routes. Use HTTP.", status=426)
        target = setup.routes.parse(client.raw_path)
        if client.method == "POST" and (api := _APIS_BY_PATH.get(target.segments)):
            await self._serve_turn(setup, api, relay, target)
            return
        if target.segments[:1] == ("responses",):
            target = await follow_forwarding(relay, setup.routes, target, self.store)
        match client.method, target.segments:
            case "POST", ("responses", "compact"):
                await self._serve_compact(setup, relay, target)
            case "POST", ("messages", "count_tokens"):
                asked = await read_request(MESSAGES, relay, setup.routes, target)
                await count_tokens(relay, TurnLink(relay, self.drain), Leg(asked, self.store))
            case _ if await is_stored_here(relay, target, self.store):
                await serve_stored(relay, target, self.store)
            case "GET", ("models",) if is_own_list(relay, setup.routes, target):
                await list_models(relay, setup.routes, target, guards.is_credential)
            case _:
                await pass_through(relay, setup.routes, target, self.store)

    async def _serve_turn(self, setup: Setup, api: Api, relay: Relay, target: Target) -> None:
        asked = await read_request(api, relay, setup.routes, target)
        asked = await forwarded(asked, setup.routes, self.store)
        link = TurnLink(relay, self.drain)
        await serve_turn(relay, link, Exchange(asked, link, self.store, relay.client.record, setup.recorder))

    async def _serve_compact(self, setup: Setup, relay: Relay, target: Target) -> None:
        asked = await read_request(RESPONSES, relay, setup.routes, target)
        asked = await forwarded(asked, setup.routes, self.store)
        link = TurnLink(relay, self.drain)
        exchange_for = partial(
            Exchange, link=link, store=self.store, record=relay.client.record, recorder=setup.recorder
        )
        await serve_compact(relay, link, Leg(asked, self.store), exchange_for)


# All that one version of the configuration decides. A request keeps the one that it began with.




TransportFactory = Callable[[model.Upstream], httpx.AsyncBaseTransport]


class Setup:
    """Building one opens no connection, and raises ConfigError for a file or folder that it cannot use."""

    def __init__(
        self, config: model.Config, transport_for: TransportFactory, count_dropped_capture: Callable[[str], None]
    ) -> None:
        limits = self.limits = config.limits
        upstreams = {
            name: Provider(name, each, limits, transport_for(each), config.server.accepted_keys)
            for name, each in config.upstreams.items()
        }
        self.routes = UpstreamTable(upstreams)
        self.guards = Guards(config)
        self.recorder: Recorder | None = None
        if folder := config.server.capture:
            self.recorder = Recorder(folder, limits.capture_bytes, config.server.workers, count_dropped_capture)
        self.open_requests = 0

    async def close(self) -> None:
        for upstream in self.routes.upstreams.values():
            await upstream.transport.aclose()
