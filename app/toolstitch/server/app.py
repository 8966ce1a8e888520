"""The FastAPI application."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from toolstitch.base.errors import ToolstitchError
from toolstitch.config.model import Config
from toolstitch.memory.stores import ping
from toolstitch.proxy.proxy import TransportFactory
from toolstitch.report.lines import flush_log
from toolstitch.server.asgi import Service
from toolstitch.server.process.reload import follow
from toolstitch.upstream.aiohttp_transport import transport_for

_OWN_PATHS = ("/healthz", "/readyz", "/metrics")


class _Application(FastAPI):
    """FastAPI serves the proxy's own routes. The rest go to the service as raw ASGI, since a framework's response
    and middleware would cost more on every chunk than its repair does."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http" and scope["path"] not in _OWN_PATHS:
            await self.state.service(scope, receive, send)
        else:
            await super().__call__(scope, receive, send)


def create_app(config: Config, transports: TransportFactory = transport_for, updates: Iterable[Config] = ()) -> FastAPI:
    """Build the server's application. `updates` yields each new configuration, and may block."""
    service = Service(config, transports)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.drain.take_over_signals()
        follow(updates, service.reload)
        await ping(service.proxy.store)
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
    async def metrics(request: Request) -> Response:
        try:
            service.guards.check_source(request.scope["headers"])
        except ToolstitchError as error:
            return JSONResponse({"error": error.to_dict()}, error.status)
        return Response(service.metrics.render(), media_type="text/plain; version=0.0.4; charset=utf-8")

    return app
