"""A clock for the proxy's timers that moves only when a test says so."""

import asyncio
import threading
from dataclasses import dataclass

from toolstitch.proxy.timers import Clock


@dataclass
class Timer:
    due: float
    callback: object
    loop: asyncio.AbstractEventLoop

    def cancel(self):
        self.callback = None

    def fire(self):
        callback, self.callback = self.callback, None
        if callback:
            callback()


class ManualClock(Clock):
    """Any thread may advance it. A pause between attempts takes no time."""

    def __init__(self):
        super().__init__(lambda: self._time)
        self._time = 1000.0
        self._timers = []
        self._lock = threading.Lock()

    def call_later(self, seconds, callback):
        with self._lock:
            self._timers.append(timer := Timer(self._time + seconds, callback, asyncio.get_running_loop()))
        return timer

    async def sleep(self, seconds):
        await asyncio.sleep(0)

    def advance(self, seconds):
        with self._lock:
            self._time += seconds
            due = [timer for timer in self._timers if timer.callback and timer.due <= self._time]
            self._timers = [timer for timer in self._timers if timer.callback and timer.due > self._time]
        for timer in due:
            timer.loop.call_soon_threadsafe(timer.fire)
