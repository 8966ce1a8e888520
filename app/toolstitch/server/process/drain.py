"""Stop without cutting streams: uvicorn is told of a signal only when they have ended."""

import asyncio
import logging
import signal
import threading
from types import FrameType

from toolstitch.proxy.proxy import Proxy, shutting_down
from toolstitch.report.log import log

_POLL_SECONDS = 0.05


class Drain:
    """On a signal, lets the proxy's open requests end within a time, and then stops the server."""

    def __init__(self, proxy: Proxy, seconds: float) -> None:
        self._proxy = proxy
        self.seconds = seconds
        self._tasks: list[asyncio.Task[None]] = []

    def take_over_signals(self) -> None:
        """Call this on the running loop, after uvicorn has set its own handlers."""
        if threading.current_thread() is threading.main_thread():
            self._take_over(signal.SIGTERM)
            self._take_over(signal.SIGINT)

    def _take_over(self, number: signal.Signals) -> None:
        loop, stop_server = asyncio.get_running_loop(), signal.getsignal(number)

        async def drain() -> None:
            await self._wait_for_streams(self.seconds if number == signal.SIGTERM else 0)
            if callable(stop_server):
                stop_server(number, None)

        def on_signal(_number: int, _frame: FrameType | None) -> None:
            self._proxy.is_draining = True
            loop.call_soon_threadsafe(lambda: self._tasks.append(loop.create_task(drain())))

        signal.signal(number, on_signal)

    async def _wait_for_streams(self, seconds: float) -> None:
        log(logging.INFO, "draining", open_streams=len(self._proxy.relays), seconds=seconds)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._proxy.relays and loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        for relay in self._proxy.relays:
            relay.interrupt(shutting_down())
