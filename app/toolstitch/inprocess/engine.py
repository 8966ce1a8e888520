"""Run a `Proxy` for each base URL that a client's requests go to, on an event loop in a thread.

The async client uses that thread too. Connections belong to one loop, and its caller's may end at any time.
"""

import asyncio
import os
import re
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from toolstitch.apis.registry import COUNT_ROUTES, TURN_ROUTES, api_of_request
from toolstitch.base.jsonio import Json
from toolstitch.config.document import ConfigError
from toolstitch.config.load import build_config
from toolstitch.config.model import Config, Limits, Upstream
from toolstitch.inprocess.channel import Channel, UpstreamTransport, current_channel
from toolstitch.proxy.client import Request
from toolstitch.proxy.proxy import Proxy
from toolstitch.report.log import logger
from toolstitch.report.turn import TurnReport
from toolstitch.store.memory import MemoryStore
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.headers import Headers
from toolstitch.upstream.transport import Transport, adapted

# The SDK's own time-out governs the wait for a reply's headers, so the proxy's must not come first.
_A_WEEK = 7 * 24 * 3600


class _SharedStore(MemoryStore):
    """One store for the threads of all clients, so that a conversation can outlive a client.

    No method of a MemoryStore ever waits, so a thread's lock can be held across one.
    """

    _lock = threading.Lock()

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        with self._lock:
            return await super().get(keys)

    async def set(self, entries: Mapping[str, bytes]) -> None:
        with self._lock:
            await super().set(entries)

    async def delete(self, keys: Sequence[str]) -> None:
        with self._lock:
            await super().delete(keys)


_store = _SharedStore(Limits().store_bytes, Limits().store_seconds)


class Engine:
    """One client's settings and thread. The thread starts with the first request, and ends with the engine."""

    def __init__(
        self,
        profile: str | None,
        timeouts: Mapping[str, float] | None,
        ca_file: str | os.PathLike[str] | None,
        quirks: Json,
    ) -> None:
        settings = {
            "profile": profile,
            "timeouts": {"headers": _A_WEEK, **(timeouts or {})},
            "ca_file": ca_file,
            "quirks": quirks,
            # The SDK's user chose the host, so every key is meant for it.
            "pass_claude_sign_in": True,
        }
        self._config_for = partial(_config_for, settings, Path.cwd())
        # Show a mistake now, and not at the first request.
        self._config_for("http://localhost")
        self._lock = threading.Lock()
        self._worker: _Worker | None = None

    def send(
        self, method: str, url: httpx.URL, headers: Headers, body: bytes, timeouts: Mapping[str, float | None]
    ) -> Channel:
        """Start on a request, and return the channel that its reply will come through."""
        base_path, route = split_path(url.raw_path.partition(b"?")[0].decode(), headers)
        base_url = f"{url.scheme}://{url.netloc.decode()}{base_path}"
        request = Request(method, f"/v1{route}".encode(), url.query, headers, body)
        with self._lock:
            if self._worker is None or not self._worker.is_ours:
                self._worker = _Worker(self._config_for)
                # This also runs at exit. It keeps the worker alive, so a forked child leaves its parent's sockets be.
                self._finalizer = weakref.finalize(self, self._worker.stop)
            return self._worker.submit(base_url, request, timeouts)

    def close(self) -> None:
        """End every open request, close the connections, and wait for the thread."""
        with self._lock:
            if self._worker and self._worker.is_ours:
                self._worker = None
                self._finalizer()


def split_path(path: str, headers: Headers) -> tuple[str, str]:
    """Cut a request's path into the base URL's part and the route. A path with no known route is all route."""
    routes = []
    for segments, api in {**TURN_ROUTES, **COUNT_ROUTES}.items():
        # OpenAI's /threads/ID/messages is not Anthropic's /messages.
        if not api.own_headers or api_of_request(path, headers) is api:
            routes.append("/".join(segments) + ("(?:/[^/]+){0,2}" if api.storage else ""))
    found = re.fullmatch(rf"(.*)(/(?:models|{'|'.join(routes)})/?)", path)
    return (found[1], found[2]) if found else ("", path)


def _config_for(settings: Json, folder: Path, base_url: str) -> Config:
    # Errors and the log name the upstream by its host.
    name = "-".join(re.findall(r"[A-Za-z0-9][A-Za-z0-9.]*", httpx.URL(base_url).netloc.decode()))
    try:
        return build_config({"upstreams": {name: {**settings, "base_url": base_url}}}, lambda _: "toolstitch", folder)
    except ConfigError as error:
        raise ValueError(re.sub(rf"upstreams\.{re.escape(name)}\.(quirks\.)?", "", str(error))) from None


class _Worker:
    """The thread, with its loop and its proxies."""

    def __init__(self, config_for: Callable[[str], Config]) -> None:
        self._config_for = config_for
        self._proxies: dict[str, Proxy] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._process = os.getpid()
        self._loop = asyncio.new_event_loop()
        self._stopping = asyncio.Event()
        # A daemon, or Python would wait for it before running the finalizer that stops it.
        self._thread = threading.Thread(target=self._run, name="toolstitch", daemon=True)
        self._thread.start()

    @property
    def is_ours(self) -> bool:
        """False after a fork, which copies no thread."""
        return self._process == os.getpid()

    def submit(self, base_url: str, request: Request, timeouts: Mapping[str, float | None]) -> Channel:
        channel = Channel(self._loop, request.headers, timeouts)
        self._loop.call_soon_threadsafe(self._start, base_url, request, channel)
        return channel

    def stop(self) -> None:
        if self.is_ours:
            self._loop.call_soon_threadsafe(self._stopping.set)
            # The garbage collector may call this on any thread.
            if threading.current_thread() is not self._thread:
                self._thread.join()

    def _run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve_until_stopped())
            self._loop.run_until_complete(self._loop.shutdown_asyncgens())
        finally:
            self._loop.close()

    async def _serve_until_stopped(self) -> None:
        await self._stopping.wait()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for proxy in self._proxies.values():
            await proxy.close()

    def _start(self, base_url: str, request: Request, channel: Channel) -> None:
        task = self._loop.create_task(self._serve(base_url, request, channel))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        # However the task ends, the caller is not left waiting.
        task.add_done_callback(lambda _: channel.abort())

    async def _serve(self, base_url: str, request: Request, channel: Channel) -> None:
        current_channel.set(channel)
        try:
            await self._proxy_for(base_url).serve(request, channel)
        except Exception as error:
            channel.fail(error)

    def _proxy_for(self, base_url: str) -> Proxy:
        if base_url not in self._proxies:
            proxy = self._proxies[base_url] = Proxy(self._config_for(base_url), _upstream_transport_for, store=_store)
            proxy.observers[:] = [partial(_if_logging_is_set_up, observe) for observe in proxy.observers]
        return self._proxies[base_url]


def _upstream_transport_for(upstream: Upstream) -> Transport:
    return UpstreamTransport(adapted(transport_for(upstream), upstream.base_url))


def _if_logging_is_set_up(log_request: Callable[[TurnReport], None], report: TurnReport) -> None:
    """Log a request, unless Python's handler of last resort would print the line without its fields."""
    if logger.hasHandlers():
        log_request(report)
