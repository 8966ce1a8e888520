"""Run an application on uvicorn."""

import asyncio
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from toolstitch.server.process.acceptor import Acceptor, Share
from toolstitch.server.process.address import address_of, listen
from toolstitch.server.process.protocol import ServerProtocol

# Longer than clients keep an idle connection, so that it is never closed under a new request.
_KEEP_ALIVE_SECONDS = 95


def settings_for(app: Callable[..., Any], **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        http=ServerProtocol,
        # `ServerProtocol` loads the WebSocket library when it is needed.
        ws="none",
        # Deflate would cost each token more than its repair, and let one read hold many frames of the largest size.
        ws_per_message_deflate=False,
        # Pings keep a load balancer from closing an idle socket. A client that is busy with a tool may answer late.
        ws_ping_timeout=None,
        lifespan="on",
        backlog=4096,
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=2,
        **more,
    )


class Server(uvicorn.Server):
    """uvicorn's server, with an `Acceptor` for its socket."""

    def __init__(self, settings: uvicorn.Config, share: Share | None = None) -> None:
        super().__init__(settings)
        self._share = share

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        if sys.platform == "win32":
            # Its loop cannot watch a socket.
            await super().startup(sockets)
            return
        await super().startup([])
        for listener in sockets or ():
            acceptor = Acceptor(listener, self._new_protocol, self.server_state.connections, self._share)
            self.servers.append(acceptor)  # type: ignore[arg-type]

    def _new_protocol(self) -> asyncio.Protocol:
        return ServerProtocol(self.config, self.server_state, self.lifespan.state)


def server_for(app: ASGIApp) -> Server:
    return Server(settings_for(app, workers=1))


@contextmanager
def in_thread(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """Serve on a socket that already listens."""
    server = server_for(app)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


@contextmanager
def in_background(app: ASGIApp, host: str = "127.0.0.1", port: int = 0) -> Iterator[str]:
    """Serve in a thread, by default on a free loopback port, and yield the address."""
    with listen(host, port) as listener:
        address = address_of(listener)
        with in_thread(app, listener):
            yield address
