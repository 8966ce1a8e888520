"""The kinds of measure. Each takes one sample of one proxy at a time."""

import resource
import statistics
import sys
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from content import calls
from load import Load
from proxies import Compiled, Proxy, Pure
from workload import Workload

PACED_STREAMS = 200
PACED_SECONDS = 0.02
PACED_STEPS = 25
# Each stream takes two sockets of a process.
CROWD_STREAMS = min(10_000, resource.getrlimit(resource.RLIMIT_NOFILE)[1] // 2 - 50)
RUSH_STREAMS = 2000


@dataclass
class Measure:
    name: str
    label: str
    work: Workload
    _: KW_ONLY
    # The most that toolstitch may take: of the ratio if `is_relative`, else of the figure.
    goal: float | None = None
    tls: bool = False

    unit: ClassVar[str]
    is_relative: ClassVar[bool] = True
    # A process that has been busy keeps its memory, so memory is measured once, in a new one.
    needs_new_process: ClassVar[bool] = False
    workers: ClassVar[int] = 1

    def suits(self, proxy: Proxy) -> bool:
        return True

    async def warm_up(self, load: Load) -> None:
        if self.needs_new_process or load.process.proxy.slow:
            await load.series(Workload(self.work.route, calls(1, 100)), 3)
        else:
            await self.sample(load)

    async def sample(self, load: Load) -> float:
        raise NotImplementedError


class Burst(Measure):
    """CPU for each chunk when about 2,000 arrive at once. The request's own cost is included."""

    unit = "µs"

    async def sample(self, load: Load) -> float:
        count = 1 if load.process.proxy.slow else 4
        return 1e6 * await load.series(self.work, count) / self.work.reply.chunks


class Paced(Measure):
    """CPU for each chunk while all streams are open."""

    unit = "µs"

    async def sample(self, load: Load) -> float:
        meter, steps = load.process.meter, 5 if load.process.proxy.slow else PACED_STEPS
        async with load.open_streams(self.work, PACED_STREAMS) as streams:
            before = await meter.settled_cpu()
            for _ in range(steps):
                await streams.step(PACED_SECONDS)
            spent = await meter.settled_cpu() - before
        return 1e6 * spent / steps / PACED_STREAMS


class Request(Measure):
    """CPU for a request with a short reply."""

    unit = "ms"

    async def sample(self, load: Load) -> float:
        count = 100 if self.work.body_size < 100_000 else 20
        return 1e3 * await load.series(self.work, count // 5 if load.process.proxy.slow else count)


class FirstChunk(Measure):
    """What the proxy adds to the median time to the first content."""

    unit = "ms"

    async def sample(self, load: Load) -> float:
        direct = statistics.median(await load.first_chunks(self.work, 5, direct=True))
        return 1e3 * (statistics.median(await load.first_chunks(self.work, 15)) - direct)


class Rush(Measure):
    """The time until every one of many streams has begun, when all connect at once."""

    unit = "s"
    is_relative = False
    needs_new_process = True

    def suits(self, proxy: Proxy) -> bool:
        return not proxy.slow

    async def sample(self, load: Load) -> float:
        async with load.open_streams(self.work, RUSH_STREAMS, together=RUSH_STREAMS) as streams:
            return streams.seconds_to_open


class Capacity(Measure):
    """Requests for each CPU second of the busiest process: what the proxy serves if each worker has a core."""

    unit = "per s"
    is_relative = False

    def suits(self, proxy: Proxy) -> bool:
        return proxy.repairs

    async def sample(self, load: Load) -> float:
        connections, count = 64, 30
        seconds, busiest = await load.side_by_side(self.work, connections, count)
        requests = connections * count
        print(f"{self.name:28} {load.process.proxy.name:12} {requests / seconds:.0f} per s here", file=sys.stderr)
        return requests / busiest


class CapacityOfTwo(Capacity):
    workers = 2


@dataclass
class InProcess(Measure):
    """CPU of a program that streams replies with the OpenAI SDK: with the in-process client, or with the SDK alone."""

    is_alone: bool = False

    unit = "ms"
    is_relative = False

    def suits(self, proxy: Proxy) -> bool:
        return isinstance(proxy, Pure if self.is_alone else (Pure, Compiled))

    async def warm_up(self, load: Load) -> None:
        """Each sample starts the program, which warms itself up."""

    async def sample(self, load: Load) -> float:
        count = 100 if self.work.reply.chunks < 100 else 3
        return 1e3 * await load.from_the_sdk(self.work, count, is_alone=self.is_alone)


class Idle(Measure):
    unit = "MB"
    is_relative = False
    needs_new_process = True

    async def sample(self, load: Load) -> float:
        return load.process.meter.memory() / 1e6


class Crowd(Measure):
    """Memory for each stream while all are in the middle of a call."""

    unit = "KB"
    is_relative = False
    needs_new_process = True

    def suits(self, proxy: Proxy) -> bool:
        return not proxy.slow

    async def sample(self, load: Load) -> float:
        meter = load.process.meter
        idle = meter.memory()
        async with load.open_streams(self.work, CROWD_STREAMS) as streams:
            for _ in range(3):
                await streams.step(0.25)
            return (meter.memory() - idle) / CROWD_STREAMS / 1e3


@dataclass
class Growth(Measure):
    """How many times the CPU or the added peak memory a larger workload takes, whichever grows more."""

    larger: Workload

    unit = "times"
    is_relative = False
    needs_new_process = True
    # Less than this fits in memory that the process already has, so it says nothing about growth.
    _LEAST_MB = 1

    def suits(self, proxy: Proxy) -> bool:
        return proxy.repairs

    async def sample(self, load: Load) -> float:
        meter, memory = load.process.meter, []
        idle = meter.memory()
        for work in (self.work, self.larger):
            meter.reset_peak()
            await load.series(work, 1)
            memory.append(max(self._LEAST_MB, (meter.peak_memory() - idle) / 1e6))
        # A machine's speed drifts, so the two take turns, and run about equally long.
        cpu = []
        for _ in range(5):
            smaller = await load.series(self.work, 10)
            cpu.append(await load.series(self.larger, 1) / smaller)
        costs = "CPU {:.1f} times, {:.1f} to {:.1f} MB".format(statistics.median(cpu), *memory)
        print(f"{self.name:28} {load.process.proxy.name:12} {costs}", file=sys.stderr)
        return max(statistics.median(cpu), memory[1] / memory[0])
