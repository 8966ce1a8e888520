"""A paced stream's reads take the shortcut, and the client cannot tell."""

import threading

import pytest

from tests.support.streams import END, ROLE, call, read_stream
from tests.support.upstream import ONE_ATTEMPT, PATIENCE, eventually
from toolstitch.proxy.pump import Pump

PIECES = ['{"a":"', *"abcdefghijklmnopqrst", '"}']


@pytest.fixture
def taken(monkeypatch):
    """Whether each read that was offered to the shortcut was dealt with there."""
    verdicts, take = [], Pump._take_shortcut

    def watched(flow, data):
        verdicts.append(take(flow, data))
        return verdicts[-1]

    monkeypatch.setattr(Pump, "_take_shortcut", watched)
    return verdicts


def in_lock_step(upstream, proxy, before_the_end=lambda: None):
    """The upstream sends a piece only once the client has had the one before."""
    arrived = threading.Semaphore(0)

    def script(exchange):
        exchange.start()
        exchange.write(ROLE + call(PIECES[0], "t", index=0, id="c1"))
        for piece in PIECES[1:]:
            arrived.acquire(timeout=PATIENCE)
            exchange.write(call(piece, index=0))
        arrived.acquire(timeout=PATIENCE)
        before_the_end()
        exchange.write(END)
        exchange.write(b"")

    upstream.script = script
    received = b""
    with proxy.stream("POST", "/chat/completions", json={"model": "m", "stream": True}) as reply:
        for data in reply.iter_raw():
            received += data
            arrived.release()
    return read_stream("chat", received)


def test_each_piece_goes_out_at_once_and_the_ending_is_left_to_the_task(upstream, start_proxy, taken):
    got = in_lock_step(upstream, start_proxy(quirks=ONE_ATTEMPT))
    assert [each.arguments for each in got.calls] == ["".join(PIECES)]
    assert got.finish == "tool_calls" and not got.malformed
    assert True in taken and taken[-1] is False


def test_a_bug_on_the_shortcut_fails_the_request_as_it_would_in_the_task(upstream, start_proxy, taken):
    proxy = start_proxy(quirks=ONE_ATTEMPT)

    def break_the_supervisor():
        eventually(lambda: True in taken)
        (relay,) = proxy.service.relays
        relay.supervisor.attempt.feed = lambda data: 1 / 0

    assert in_lock_step(upstream, proxy, break_the_supervisor).error["code"] == "internal_error"
