"""Start and stop one proxy."""

import asyncio
import contextlib
import os
import signal
import subprocess
from pathlib import Path

from client import Connection
from meter import Meter
from proxies import Proxy, free_port
from upstream import Address

_START_SECONDS = 120


class StartError(Exception):
    pass


class Process:
    port: int
    meter: Meter

    def __init__(self, proxy: Proxy, folder: Path) -> None:
        self.proxy = proxy
        self._home = folder
        self._started_with: tuple[Address, int] | None = None
        self._log = folder / f"{proxy.name}.log"
        self._child: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child and self._child.poll() is None else None

    @property
    def environment(self) -> dict[str, str]:
        """A bare one, so that none of the user's keys, proxies or settings reach the proxy."""
        return {"PATH": os.defpath, "HOME": str(self._home), "LANG": "C.UTF-8", **self.proxy.environment}

    async def ensure_running(self, upstream: Address, workers: int) -> None:
        if self.pid and (upstream, workers) == self._started_with:
            return
        self._started_with = upstream, workers
        child = self._spawn(upstream, workers)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_START_SECONDS):
                while child.poll() is None:
                    if await self._is_healthy():
                        self.meter = Meter(child.pid)
                        return
                    await asyncio.sleep(0.02)
        raise StartError(f"it did not start: {self._log.read_text(errors='replace')[-500:]!r}")

    def stop(self) -> None:
        """Killed outright: an overloaded proxy would otherwise work through its backlog first."""
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()
            self._child = None

    def _spawn(self, upstream: Address, workers: int) -> subprocess.Popen[bytes]:
        self.stop()
        self.port = free_port()
        environment = self.environment
        more_workers = ["--workers", str(workers)] if workers > 1 else []
        if upstream.ca_file:
            environment["SSL_CERT_FILE"] = str(upstream.ca_file)
        with self._log.open("ab") as log:
            self._child = subprocess.Popen(
                [*self.proxy.command(self.port, upstream, self._home), *more_workers],
                cwd=self._home,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
        return self._child

    async def _is_healthy(self) -> bool:
        try:
            connection = await Connection.open(self.port)
        except OSError:
            return False
        with contextlib.closing(connection):
            exchange = connection.send("GET", self.proxy.health)
            await exchange.over.wait()
        return exchange.status == 200
