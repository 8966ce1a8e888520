"""What the server does on a signal.

SIGHUP has the configuration read again, and what cannot be used changes nothing. SIGTERM and SIGINT stop the server
without cutting streams: uvicorn is told of them only when the streams have ended.
"""

import asyncio
import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Coroutine, Iterable, Iterator
from queue import SimpleQueue
from types import FrameType

from toolstitch.config.document import ConfigError
from toolstitch.config.model import Config
from toolstitch.proxy.proxy import LoadedConfig, Proxy, shutting_down
from toolstitch.report.log import STANDARD_ERROR, log, logger
from toolstitch.server.guards import refuse_open_access
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.network import forget_authorities

# The socket, the processes, the log and the store outlive a reload.
_NEED_A_RESTART = {
    "server": ("host", "port", "workers", "log_format"),
    "limits": ("store_bytes", "store_seconds"),
}


def on_hangup(handle: Callable[[], None]) -> None:
    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, lambda *_: handle())


class Reloader:
    """Reads the configuration again, and checks that it can take the running one's place."""

    def __init__(self, running: Config, read: Callable[[], Config]) -> None:
        self.running = running
        self._read = read
        self._had_terminal = os.isatty(STANDARD_ERROR)
        # Unlike other queues, it may be used in a signal handler.
        self._hangups: SimpleQueue[None] = SimpleQueue()

    def ask(self) -> None:
        self._hangups.put(None)

    def updates(self) -> Iterator[Config]:
        """It blocks between one and the next."""
        while True:
            self._hangups.get()
            if self.answer_hangup():
                yield self.running

    def answer_hangup(self) -> bool:
        """True if `running` is new."""
        if self._had_terminal and not os.isatty(STANDARD_ERROR):
            # The signal has its old meaning: the window was closed, and nobody could stop the proxy later.
            os.kill(os.getpid(), signal.SIGTERM)
            return False
        try:
            self.running = self._checked(self._read())
        except ConfigError as error:
            _log_refusal(error)
            return False
        except Exception:
            logger.exception("the configuration was not reloaded, because of a bug")
            return False
        return True

    def _checked(self, wanted: Config) -> Config:
        config, waiting = _without_restart_keys(wanted, self.running)
        refuse_open_access(config)
        forget_authorities()
        # Built once here, so that either every worker takes it or none does.
        LoadedConfig(config, transport_for, lambda _: None)
        if waiting:
            log(logging.WARNING, "these keys keep their old values until a restart", keys=waiting)
        return config


def follow(updates: Iterable[Config], apply: Callable[[Config], Coroutine[None, None, None]]) -> None:
    """Wait for them on a thread, and apply each on the running loop."""
    loop = asyncio.get_running_loop()

    def apply_each() -> None:
        for config in updates:
            try:
                asyncio.run_coroutine_threadsafe(apply(config), loop).result()
            except ConfigError as error:
                _log_refusal(error)
            else:
                log(logging.INFO, "the configuration was reloaded", upstreams=list(config.upstreams), pid=os.getpid())

    threading.Thread(target=apply_each, name="reload", daemon=True).start()


def _log_refusal(error: ConfigError) -> None:
    for problem in str(error).splitlines():
        log(logging.ERROR, f"the configuration was not reloaded: {problem}")


def _without_restart_keys(wanted: Config, running: Config) -> tuple[Config, list[str]]:
    """With the names of those that differ."""
    kept: dict[str, object] = {"store": running.store}
    waiting = [] if wanted.store == running.store else ["store"]
    for section, keys in _NEED_A_RESTART.items():
        new, old = getattr(wanted, section), getattr(running, section)
        waiting += [f"{section}.{key}" for key in keys if getattr(new, key) != getattr(old, key)]
        kept[section] = new.model_copy(update={key: getattr(old, key) for key in keys})
    return wanted.model_copy(update=kept), waiting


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
