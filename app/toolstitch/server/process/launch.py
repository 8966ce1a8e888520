"""Run the proxy in this process, or in several workers that share one socket.

With workers, the parent reads the configuration, and hands each new one to them all.
"""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from ctypes import c_uint
from functools import partial
from multiprocessing import Pipe, RawValue
from multiprocessing.connection import Connection
from queue import SimpleQueue

from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors.multiprocess import Multiprocess, Process

from toolstitch.config.model import MEMORY_STORE, Config
from toolstitch.proxy.memory_limit import SHARED_FOLDER_VARIABLE
from toolstitch.report.log import configure_logging, log
from toolstitch.server.app import create_app
from toolstitch.server.guards import refuse_open_access
from toolstitch.server.process.acceptor import Share, new_counts
from toolstitch.server.process.address import address_of, listen
from toolstitch.server.process.listener import Server, server_for, settings_for
from toolstitch.server.process.signals import Reloader, on_hangup


def launch(config: Config, read_again: Callable[[], Config], **announced: list[str]) -> None:
    refuse_open_access(config)
    _raise_file_limit()
    reloader = Reloader(config, read_again)
    # Built here even for workers, so that a mistake stops start-up with one message.
    app = _app_for(config, reloader.updates())
    with listen(config.server.host, config.server.port) as listener:
        if config.server.workers == 1:
            on_hangup(reloader.ask)
            # uvicorn raises the signal again once it has stopped, and that is a clean exit.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: sys.exit(0))
            serve: Callable[[], None] = partial(server_for(app).run, [listener])
        else:
            serve = Workers(reloader, listener).run
        # Whoever waits for this line may send a signal at once.
        log(logging.INFO, "listening", base_url=f"{address_of(listener)}/v1", **announced)
        serve()


def _app_for(config: Config, updates: Iterable[Config]) -> FastAPI:
    configure_logging(config.server.log_format)
    app = create_app(config, updates=updates)
    # What start-up made lives for ever, and need not be searched by every collection.
    gc.freeze()
    return app


def _raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10240 if hard == resource.RLIM_INFINITY else hard
        if soft != resource.RLIM_INFINITY and soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


_HUNG_SECONDS = 20
# How often uvicorn has the parent look at its workers.
_LOOK_SECONDS = 0.5
# What a worker may need after its drain, to close its connections and write its log.
_CLOSING_SECONDS = 8


class _Pulse:
    """A count in shared memory, which a worker's event loop raises every second."""

    def __init__(self) -> None:
        self._beats = RawValue(c_uint)
        self._last_seen = 0
        self._silent_looks = 0

    async def beat(self) -> None:
        self._beats.value += 1

    def has_stopped(self) -> bool:
        """It counts looks and not time, so that a machine's sleep is no hang. Nor is a slow start."""
        beats = self._beats.value
        self._silent_looks = self._silent_looks + 1 if beats and beats == self._last_seen else 0
        self._last_seen = beats
        return self._silent_looks * _LOOK_SECONDS >= _HUNG_SECONDS


class Workers(Multiprocess):
    """uvicorn's parent process, which also replaces a stuck worker and passes on a new configuration."""

    def __init__(self, reloader: Reloader, listener: socket.socket) -> None:
        super().__init__(settings_for(_app_for, workers=reloader.running.server.workers), [listener])
        self._reloader = reloader
        # Pipes and not a file, since a configuration holds keys.
        self._pipes: dict[Process, Connection] = {}
        self._pulses: dict[Process, _Pulse] = {}
        self._counts = new_counts(self.processes_num)
        self._shares: dict[Process, Share] = {}

    def run(self) -> None:
        if self._reloader.running.store == MEMORY_STORE:
            advice = "so turn memory and stored responses will miss; set `--store redis://...`"
            log(logging.WARNING, f"each worker has an in-memory store of its own, {advice}")
        with tempfile.TemporaryDirectory(prefix="toolstitch-metrics-") as folder:
            os.environ[SHARED_FOLDER_VARIABLE] = folder
            super().run()

    def init_processes(self) -> None:
        self.processes = [self._start() for _ in range(self.processes_num)]

    def keep_subprocess_alive(self) -> None:
        """Replace one that has ended or hangs. uvicorn's own check kills a slow starter, and misses a hung loop."""
        for place, worker in enumerate(self.processes):
            if worker.exitcode is None and self._pulses[worker].has_stopped():
                log(logging.ERROR, "a worker hangs and is killed", pid=worker.pid, seconds=_HUNG_SECONDS)
                _kill(worker)
            if worker.exitcode is None or self.should_exit.is_set():
                continue
            if worker.exitcode == STARTUP_FAILURE:
                log(logging.ERROR, "a worker failed to start, so the proxy stops", pid=worker.pid)
                self.should_exit.set()
                return
            log(logging.WARNING, "a worker ended and is replaced", pid=worker.pid, exit_code=worker.exitcode)
            self._forget(worker)
            self.processes[place] = self._start()

    def join_all(self) -> None:
        self._wait_for(self.processes)

    def handle_hup(self) -> None:
        if not self._reloader.answer_hangup():
            return
        for worker in self.processes:
            # One that has just ended is replaced by one that starts with it.
            with suppress(BrokenPipeError):
                self._pipes[worker].send(self._reloader.running)

    def handle_ttin(self) -> None:
        self.processes_num += 1
        self.processes.append(self._start())

    def handle_ttou(self) -> None:
        if self.processes_num > 1:
            self.processes_num -= 1
            worker = self.processes.pop()
            worker.terminate()
            self._wait_for([worker])
            self._forget(worker)

    def _wait_for(self, stopping: list[Process]) -> None:
        deadline = time.monotonic() + self._reloader.running.server.drain_seconds + _CLOSING_SECONDS
        for worker in stopping:
            worker.process.join(max(0, deadline - time.monotonic()))
            if worker.exitcode is None:
                log(logging.ERROR, "a worker did not stop after the drain and is killed", pid=worker.pid)
                _kill(worker)

    def _forget(self, worker: Process) -> None:
        self._pipes.pop(worker).close()
        del self._pulses[worker]
        if share := self._shares.pop(worker, None):
            share.leave()

    def _start(self) -> Process:
        receiving, sending = Pipe(duplex=False)
        pulse = _Pulse()
        app = partial(_worker_app, self._reloader.running, receiving)
        settings = settings_for(
            app, factory=True, workers=self.processes_num, callback_notify=pulse.beat, timeout_notify=0
        )
        worker = Process(settings, self.sockets)
        if free := set(range(len(self._counts))) - {share.place for share in self._shares.values()}:
            self._shares[worker] = Share(self._counts, min(free))
        # uvicorn has no public hook for a worker's server.
        worker._server = Server(settings, self._shares.get(worker))
        with receiving:
            worker.start()
        self._pipes[worker] = sending
        self._pulses[worker] = pulse
        return worker


def _kill(worker: Process) -> None:
    worker.kill()
    # Even that signal may wait, for a disk that does not answer.
    worker.process.join(1)


def _worker_app(config: Config, pipe: Connection) -> FastAPI:
    # A signal for the whole group reaches the parent too.
    on_hangup(lambda: None)
    updates: SimpleQueue[Config] = SimpleQueue()
    threading.Thread(target=_follow_parent, args=(config, pipe, updates), name="parent", daemon=True).start()
    return _app_for(config, iter(updates.get, None))


def _follow_parent(config: Config, pipe: Connection, updates: SimpleQueue[Config]) -> None:
    """Take each new configuration, and end this worker once the parent's end of the pipe has closed."""
    with suppress(EOFError, OSError):
        while True:
            config = pipe.recv()
            updates.put(config)
    log(logging.WARNING, "the parent has ended, so this worker stops", pid=os.getpid())
    os.kill(os.getpid(), signal.SIGTERM)
    # Nobody is left to kill it if it hangs.
    time.sleep(config.server.drain_seconds + _CLOSING_SECONDS)
    os._exit(1)
