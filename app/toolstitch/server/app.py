"""The ASGI application. FastAPI serves the health checks and metrics, and all but the page goes to the proxy."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

import fastapi
from fastapi import FastAPI, Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from toolstitch.base.errors import ToolstitchError
from toolstitch.config.model import Config
from toolstitch.memory.stores import open_store, ping
from toolstitch.proxy.client import Client, Request, client_left
from toolstitch.proxy.proxy import Proxy, TransportFactory
from toolstitch.report.log import flush_log
from toolstitch.server.guards import Guards
from toolstitch.server.metrics import Activity, Metrics
from toolstitch.server.process.protocol import GONE, UvicornClient
from toolstitch.server.process.signals import Drain, follow
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.headers import Headers


class AsgiClient(Client):
    """The `Client` of a request that did not come through our uvicorn, as with httpx's `ASGITransport`."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self._receive = receive
        self._send = send
        self._body_read = asyncio.Event()

    async def body(self) -> AsyncIterator[bytes]:
        while not self._body_read.is_set():
            message = await self._receive()
            if message["type"] == "http.disconnect":
                raise client_left()
            if not message.get("more_body"):
                self._body_read.set()
            if message.get("body"):
                yield message["body"]

    async def start(self, status: int, headers: Headers) -> None:
        await self._send({"type": "http.response.start", "status": status, "headers": headers})

    async def write(self, data: bytes, *, last: bool = False) -> None:
        await self._send({"type": "http.response.body", "body": data, "more_body": not last})

    async def wait_until_gone(self) -> None:
        await self._body_read.wait()
        while (await self._receive())["type"] != "http.disconnect":
            pass


class Service:
    """The ASGI application for every path under /v1: a `Proxy`, with the guards and metrics of a server."""

    def __init__(self, config: Config, transport_for: TransportFactory) -> None:
        self.metrics = Metrics()
        self.activity = Activity()
        self.settings = config.server
        self.guards = Guards(config)
        self.limits = config.limits
        self.open_sockets = 0
        store = open_store(config, self.metrics.count_store_failure)
        self.proxy = Proxy(config, transport_for, store=store, on_dropped_capture=self.metrics.count_dropped_capture)
        self.proxy.observers.insert(0, self.metrics.count)
        self.proxy.observers.append(self.activity.note)
        self.drain = Drain(self.proxy, config.server.drain_seconds)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] == "/" and self.guards.is_for_the_page(scope):
            # Loaded late, since `run` must start fast and most proxies are never looked at.
            from toolstitch.server.page import page_for

            await (await page_for(self, scope))(scope, receive, send)
            return
        client: UvicornClient | AsgiClient
        if own := scope.get("extensions", {}).get(GONE):
            client = UvicornClient(send.__self__, own["future"])  # type: ignore[attr-defined]
        else:
            client = AsgiClient(receive, send)
        raw_path = scope.get("raw_path") or scope["path"].encode()
        request = Request(scope["method"], raw_path, scope["query_string"], scope["headers"], client.body())
        self.metrics.count_start()
        await self.proxy.serve(request, client, self.guards.guard)

    async def reload(self, config: Config) -> None:
        """Use this configuration for the requests that come from now on. The store and the metrics stay."""
        self.proxy.reload(config)
        self.settings = config.server
        self.guards = Guards(config)
        self.limits = config.limits
        self.drain.seconds = config.server.drain_seconds
        await self.proxy.close_unused()

    async def close(self) -> None:
        await self.proxy.close()
        await self.proxy.store.close()


_OWN_PATHS = ("/healthz", "/readyz", "/metrics")


class _Application(FastAPI):
    """Hands all but its own routes to the service as raw ASGI: middleware would cost a chunk more than its repair."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _OWN_PATHS:
            await self.state.service(scope, receive, send)
        elif scope["type"] == "websocket":
            # Loaded by the first upgrade, since most proxies never see one.
            from toolstitch.server.websocket import Connection

            await Connection(self.state.service, scope, receive, send).run()
        else:
            await super().__call__(scope, receive, send)


def create_app(config: Config, transports: TransportFactory = transport_for, updates: Iterable[Config] = ()) -> FastAPI:
    """Build the server's application. `updates` yields each new configuration, and may block."""
    service = Service(config, transports)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.drain.take_over_signals()
        follow(updates, service.reload)
        await asyncio.gather(ping(service.proxy.store), service.proxy.recognise_servers())
        yield
        await service.close()
        # A worker ends by a signal, which skips the flush at exit.
        flush_log()

    app = _Application(
        lifespan=lifespan,
        openapi_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service

    @app.api_route("/healthz", methods=["GET", "HEAD"])
    async def healthz() -> dict[str, str]:
        return {"status": "ok"}

    @app.api_route("/readyz", methods=["GET", "HEAD"])
    async def readyz() -> Response:
        is_draining = service.proxy.is_draining
        return JSONResponse({"status": "draining" if is_draining else "ready"}, 503 if is_draining else 200)

    @app.get("/metrics")
    async def metrics(request: fastapi.Request) -> Response:
        try:
            service.guards.check_source(request.scope["headers"])
        except ToolstitchError as error:
            return JSONResponse({"error": error.to_dict()}, error.status)
        return Response(service.metrics.render(), media_type="text/plain; version=0.0.4; charset=utf-8")

    return app
