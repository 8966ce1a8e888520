"""Send a workload through a proxy: one request after another, or many streams at once."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from builds import with_the_sdk
from client import Connection, Exchange
from process import Process
from upstream import Script, Upstream
from verify import verify
from wire import WIRES, Api
from wire.common import require
from workload import Workload

_SECONDS = 180
# The events that an open stream gets at once. A proxy may need a few before it can send the first.
_HEAD = 6


@dataclass
class Load:
    upstream: Upstream
    process: Process

    async def series(self, work: Workload, count: int) -> float:
        """The proxy's CPU seconds for each of `count` requests in a row, each answered in one write."""
        script, meter, exchanges = self._script(work), self.process.meter, []
        async with asyncio.timeout(_SECONDS):
            with contextlib.closing(await Connection.open(self.process.port)) as connection:
                before = await meter.settled_cpu()
                for _ in range(count):
                    exchanges.append(work.send(connection, self._api(work)))
                    await exchanges[-1].over.wait()
                spent = await meter.settled_cpu() - before
        self._check(work, script, exchanges)
        return spent / count

    async def side_by_side(self, work: Workload, connections: int, count: int) -> tuple[float, float]:
        """The seconds, and the busiest process's CPU seconds, for `count` requests in a row on each connection."""
        script, meter, exchanges = self._script(work), self.process.meter, []

        async def keep_asking() -> None:
            with contextlib.closing(await Connection.open(self.process.port)) as connection:
                for _ in range(count):
                    exchange = work.send(connection, self._api(work))
                    exchanges.append(exchange)
                    await exchange.over.wait()

        async with asyncio.timeout(_SECONDS):
            await meter.settled_cpu()
            before, started = meter.cpu_of_each(), time.perf_counter()
            await asyncio.gather(*(keep_asking() for _ in range(connections)))
            seconds = time.perf_counter() - started
            await meter.settled_cpu()
        self._check(work, script, exchanges)
        return seconds, max(after - earlier for earlier, after in zip(before, meter.cpu_of_each(), strict=True))

    async def from_the_sdk(self, work: Workload, count: int, *, is_alone: bool) -> float:
        """The CPU seconds that `sdk_program.py` takes for each of `count` requests, straight to the upstream."""
        script = self._script(work)
        command = [with_the_sdk() / "python", Path(__file__).with_name("sdk_program.py")]
        arguments = [f"{self.upstream.plain.url}/v1", "alone" if is_alone else work.route.profile, str(count)]
        pipe = asyncio.subprocess.PIPE
        async with asyncio.timeout(_SECONDS):
            program = await asyncio.create_subprocess_exec(
                *command, *arguments, env=self.process.environment, stdin=pipe, stdout=pipe
            )
            output, _ = await program.communicate(work.body("chat"))
        require(program.returncode == 0, "the SDK's program failed")
        seconds, _, received = output.decode().partition(" ")
        require(received == "".join(work.reply.meant), "the content differs")
        require(script.requests == 2 * count, f"the upstream was asked {script.requests} times")
        return float(seconds)

    async def first_chunks(self, work: Workload, count: int, *, direct: bool = False) -> list[float]:
        """Seconds to the first content. The rest of the reply waits for it, and each request finds the proxy idle."""
        script, exchanges = self._script(work, _HEAD), []
        port = self.upstream.plain.port if direct else self.process.port
        async with asyncio.timeout(_SECONDS):
            with contextlib.closing(await Connection.open(port)) as connection:
                for _ in range(count):
                    await self.process.meter.settled_cpu()
                    exchanges.append(work.send(connection, self._api(work)))
                    await exchanges[-1].begun.wait()
                    script.release()
                    await exchanges[-1].over.wait()
        self._check(work, script, exchanges)
        return [exchange.first_chunk for exchange in exchanges if exchange.first_chunk is not None]

    @contextlib.asynccontextmanager
    async def open_streams(self, work: Workload, count: int, together: int = 250) -> AsyncIterator["OpenStreams"]:
        """Many streams, each in the middle of its reply, opened so many at a time. Afterwards, all must end well."""
        script, exchanges = self._script(work, _HEAD), []
        with contextlib.ExitStack() as stack:

            async def open_one() -> None:
                connection = stack.enter_context(contextlib.closing(await Connection.open(self.process.port)))
                exchange = work.send(connection, self._api(work))
                exchanges.append(exchange)
                await exchange.begun.wait()

            started = time.perf_counter()
            async with asyncio.timeout(_SECONDS):
                while left := count - len(exchanges):
                    await asyncio.gather(*(open_one() for _ in range(min(together, left))))
            async with asyncio.timeout(_SECONDS):
                yield OpenStreams(script, exchanges, time.perf_counter() - started)
                script.release()
                for exchange in exchanges:
                    await exchange.over.wait()
        self._check(work, script, exchanges)

    def _api(self, work: Workload) -> Api:
        return work.route.client if self.process.proxy.translates else work.route.upstream

    def _script(self, work: Workload, head: int | None = None) -> Script:
        self.upstream.script = Script(WIRES[work.route.upstream].PATH, work.answers, head)
        return self.upstream.script

    def _check(self, work: Workload, script: Script, exchanges: list[Exchange]) -> None:
        for exchange in exchanges:
            verify(exchange, self._api(work), work.reply, repaired=self.process.proxy.repairs)
        expected = len(exchanges) * len(work.answers)
        require(script.requests == expected, f"the upstream was asked {script.requests} times, not {expected}")


@dataclass
class OpenStreams:
    script: Script
    exchanges: list[Exchange]
    seconds_to_open: float

    async def step(self, seconds: float) -> None:
        """One chunk on every stream. It waits until each has arrived, so that no proxy can merge two into one write."""
        for exchange in self.exchanges:
            exchange.grown.clear()
        await self.script.step(seconds)
        for exchange in self.exchanges:
            require(not exchange.over.is_set(), f"a stream ended early: {bytes(exchange.body[-200:])!r}")
            await exchange.grown.wait()
