"""Stop without cutting streams: uvicorn is told of a signal only when they have ended."""

import asyncio
import logging
import signal
import threading
from types import FrameType

from toolstitch.base.errors import ToolstitchError
from toolstitch.report.log import log
from toolstitch.proxy.relay import Relay

_POLL_SECONDS = 0.05


def shutting_down() -> ToolstitchError:
    return ToolstitchError("shutting_down", "toolstitch is shutting down. Send the request again.", status=503)


class Drain:
    def __init__(self, relays: set[Relay], seconds: float) -> None:
        self.has_begun = False
        self._relays = relays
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
            self.has_begun = True
            loop.call_soon_threadsafe(lambda: self._tasks.append(loop.create_task(drain())))

        signal.signal(number, on_signal)

    async def _wait_for_streams(self, seconds: float) -> None:
        log(logging.INFO, "draining", open_streams=len(self._relays), seconds=seconds)
        loop = asyncio.get_running_loop()
        deadline = loop.time() + seconds
        while self._relays and loop.time() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        for relay in self._relays:
            relay.interrupt(shutting_down())
