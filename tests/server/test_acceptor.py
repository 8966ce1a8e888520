"""How new connections are taken: in a burst, between workers, and when no file is left."""

import asyncio
import errno
import socket
import sys
from contextlib import ExitStack

import pytest

from toolstitch.server.process import acceptor
from toolstitch.server.process.acceptor import Acceptor, Share, new_counts
from toolstitch.server.process.listener import listen, server_for

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uvicorn accepts there")


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def listener(stack):
    return stack.enter_context(listen("127.0.0.1", 0))


def connect(stack, listener, count):
    for _ in range(count):
        stack.enter_context(socket.create_connection(listener.getsockname()))


class Worker(asyncio.Protocol):
    def __init__(self, listener, share=None):
        self.connections = []
        self.acceptor = Acceptor(listener, lambda: self, self.connections, share)

    def connection_made(self, transport):
        self.connections.append(transport)


async def counts_once_they_have(total, *workers):
    async with asyncio.timeout(20):
        while sum(len(worker.connections) for worker in workers) < total:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
    for worker in workers:
        worker.acceptor.close()
        await worker.acceptor.wait_closed()
        for transport in worker.connections:
            transport.abort()
    await asyncio.sleep(0)
    return [len(worker.connections) for worker in workers]


def test_a_burst_is_taken_in_a_few_turns_of_the_loop(stack, listener):
    """A turn of a busy loop takes long, and uvloop alone needs one for each connection."""

    async def app(scope, receive, send):
        for step in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{step}.complete"})

    async def count_turns():
        serving, turns = asyncio.create_task(server.serve([listener])), 0
        while len(server.server_state.connections) < 100 and turns < 1000:
            await asyncio.sleep(0)
            turns += 1
        server.should_exit = True
        await serving
        return turns

    server = server_for(app)
    connect(stack, listener, 100)
    assert pytest.importorskip("uvloop").run(count_turns()) < 25


async def test_two_workers_share_a_burst_evenly(stack, listener):
    counts = new_counts(2)
    workers = [Worker(stack.enter_context(listener.dup()), Share(counts, place)) for place in range(2)]
    connect(stack, listener, 64)
    assert min(await counts_once_they_have(64, *workers)) >= 29


async def test_a_worker_that_hangs_keeps_no_connection_waiting(stack, listener):
    counts = new_counts(2)
    Share(counts, 1).state(0)
    worker = Worker(listener, Share(counts, 0))
    connect(stack, listener, 100)
    assert await counts_once_they_have(100, worker) == [100]


async def test_with_no_file_left_a_connection_waits_and_the_log_says_so_once(stack, listener, monkeypatch):
    accept, failures, logged = socket.socket.accept, [OSError(errno.EMFILE, "Too many open files")] * 2, []

    def fails_twice(self):
        if failures:
            raise failures.pop()
        return accept(self)

    monkeypatch.setattr(socket.socket, "accept", fails_twice)
    monkeypatch.setattr(acceptor, "log", lambda level, message: logged.append(message))
    connect(stack, listener, 1)
    assert await counts_once_they_have(1, Worker(listener)) == [1]
    assert logged == ["new connections must wait: Too many open files"]
