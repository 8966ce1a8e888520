"""Faults, mixed and repeated, must leave no task, socket or object behind."""

import asyncio
import gc
import gzip
import json
import socket
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.support.clock import ManualClock
from tests.support.streams import END, ROLE, call, chat_stream
from tests.support.upstream import eventually
from toolstitch.proxy.relay import Relay
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.reply import UpstreamReply

GOOD = chat_stream(call('{"a":1}', "t", id="c1"))
HALF = ROLE + call('{"a":', "t", index=0, id="c1")
FAULTS = {
    "good": lambda up: up.stream(GOOD, Connection="close"),
    "gzip": lambda up: up.stream(gzip.compress(GOOD), Content_Encoding="gzip", Connection="close"),
    "html": lambda up: up.reply(b"<html>", 502, "text/html", Connection="close"),
    "dies": lambda up: (up.start(), up.write(HALF), up.die()),
    "invalid": lambda up: (up.start(), up.write(HALF + b"data: {oops\n\n"), up.hang()),
    "hangs-before": lambda up: up.hang(),
    "hangs-after": lambda up: (up.start(), up.write(HALF), up.hang()),
    "never-closes": lambda up: (up.start(), up.write(call("{}", "t") + END), up.hang()),
    "client-leaves": lambda up: (up.start(), up.write(HALF), up.hang()),
}
# Only a time-out ends these.
HANGING = ("hangs-before", "hangs-after", "never-closes")
WATCHED = (Relay, Supervisor, Attempt, UpstreamReply)


def census():
    gc.collect()
    objects = gc.get_objects()
    return {
        "tasks": sum(type(each) is asyncio.Task and not each.done() for each in objects),
        "sockets": sum(type(each) is socket.socket and each.fileno() >= 0 for each in objects),
        "objects": Counter(type(each) for each in objects if type(each) in WATCHED),
    }


def test_the_census_sees_an_open_stream(upstream, start_proxy):
    upstream.script = FAULTS["hangs-after"]
    with start_proxy().stream("POST", "/chat/completions", json={"model": "m", "stream": True}):
        assert set(census()["objects"]) == set(WATCHED)


def test_a_soak_leaks_nothing(upstream, start_proxy):
    upstream.script = lambda up: FAULTS[up.json["model"]](up)
    timeouts = {"headers": 3, "idle": 3, "heartbeat": 1, "patience": 0}
    proxy = start_proxy(timeouts=timeouts, quirks={"responses": "bridge"})
    clock = proxy.service.clock = ManualClock()
    names = list(FAULTS)

    def one_request(number):
        fault, path = names[number % len(names)], "/responses" if number % 2 else "/chat/completions"
        body = {"model": fault, "stream": True, "store": False, "input": "Go."}
        with proxy.stream("POST", path, json=body, headers={"connection": "close"}) as reply:
            if fault != "client-leaves":
                reply.read()
            return fault, reply.status_code

    def batch(pool):
        """Each fault on each route, all at once. Time stands still until only those that hang are left."""
        seen = len(upstream.bodies)
        requests = [pool.submit(one_request, number) for number in range(2 * len(names))]
        prompt = [each for number, each in enumerate(requests) if names[number % len(names)] not in HANGING]
        eventually(lambda: all(each.done() for each in prompt))
        eventually(lambda: sum(json.loads(body)["model"] in HANGING for body in upstream.bodies[seen:]) >= 6)
        eventually(lambda: clock.advance(1) or all(each.done() for each in requests))
        return {each.result() for each in requests}

    def round_of(count):
        with ThreadPoolExecutor(2 * len(names)) as pool:
            outcomes = set().union(*(batch(pool) for _ in range(count // (2 * len(names)))))
        eventually(lambda: not proxy.service.relays)
        return outcomes

    proxy.get(f"{proxy.address}/healthz", headers={"connection": "close"})
    before = census()
    assert {("good", 200), ("html", 502), ("hangs-before", 504), ("client-leaves", 200)} <= round_of(360)
    # The upstream's end of each connection is in this process, and closes only when the proxy closes its own.
    eventually(lambda: all(request.connection.fileno() < 0 for request in upstream.requests))

    def is_back_to_before():
        now = census()
        return (
            now["tasks"] <= before["tasks"]
            and now["sockets"] <= before["sockets"]
            and not now["objects"] - before["objects"]
        )

    eventually(is_back_to_before)
