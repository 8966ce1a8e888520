"""Take each measure in rounds. Every round goes through all the proxies, and only one is under load at a time."""

import asyncio
import contextlib
import gc
import resource
import signal
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

from load import Load
from measures import Measure
from process import Process, StartError
from profiler import profiling
from proxies import Compiled, Proxy
from results import Results
from upstream import Upstream
from wire.common import WrongReplyError

_PROFILED_SECONDS = 10


@contextlib.asynccontextmanager
async def _loads(proxies: list[Proxy]) -> AsyncIterator[list[Load]]:
    # The proxies inherit this limit, and each stream takes two sockets.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    if task := asyncio.current_task():
        for number in (signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
    # A collection here would stall the pacing. One runs between rounds.
    gc.disable()
    upstream = Upstream()
    async with contextlib.AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        await stack.enter_async_context(upstream.listening(folder))
        loads = [Load(upstream, Process(proxy, folder)) for proxy in proxies]
        for load in loads:
            stack.callback(load.process.stop)
        yield loads


async def run(proxies: list[Proxy], measures: list[Measure], results: Results) -> None:
    async with _loads(proxies) as loads:
        for measure in measures:
            started = time.monotonic()
            await _take(measure, [load for load in loads if measure.suits(load.process.proxy)], results)
            for name, samples in results.samples.get(measure.name, {}).items():
                print(f"{measure.name:28} {name:12}", *(f"{value:.4g}" for value in samples), file=sys.stderr)
            print(f"{measure.name:28} took {time.monotonic() - started:.0f} s", file=sys.stderr)


async def profile(proxy: Proxy, measure: Measure, output: Path) -> None:
    async with _loads([proxy]) as (load,):
        await _prepare(measure, load)
        async with profiling(load.process.pid, output, native=isinstance(proxy, Compiled)):
            end = time.monotonic() + _PROFILED_SECONDS
            while time.monotonic() < end:
                await measure.sample(load)


async def _take(measure: Measure, loads: list[Load], results: Results) -> None:
    for number in range(1 if measure.needs_new_process else results.rounds):
        # The order turns, so that no proxy always follows the same one.
        for load in loads if number % 2 else reversed(loads):
            proxy = load.process.proxy
            if results.problem(measure.name, proxy.name) or (proxy.slow and number > 0):
                continue
            with _noting_problems(measure, load, results):
                if number == 0:
                    await _prepare(measure, load)
                results.add(measure.name, proxy.name, await measure.sample(load))
            if measure.needs_new_process:
                # Its idle connections to the upstream would take the files that the next crowd needs.
                load.process.stop()
        gc.collect()


async def _prepare(measure: Measure, load: Load) -> None:
    if measure.needs_new_process:
        load.process.stop()
    await load.process.ensure_running(load.upstream.secure if measure.tls else load.upstream.plain, measure.workers)
    await measure.warm_up(load)


@contextlib.contextmanager
def _noting_problems(measure: Measure, load: Load, results: Results) -> Iterator[None]:
    try:
        yield
    except (WrongReplyError, StartError, OSError) as error:
        problem = "the deadline passed" if isinstance(error, TimeoutError) else str(error)
        results.problems.setdefault(measure.name, {})[load.process.proxy.name] = problem
        print(f"{measure.name:28} {load.process.proxy.name:12} failed: {problem}", file=sys.stderr)
        # Its backlog must not take CPU from the next proxy.
        load.process.stop()
