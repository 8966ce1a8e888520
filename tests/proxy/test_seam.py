"""A transport gets all that the proxy does from one call, and a remedy is one entry."""

import asyncio
import json
import subprocess
import sys
from dataclasses import replace

import httpx
import pytest

from tests.support.attempts import BROKEN, CHAT, GOOD
from tests.support.clock import ManualClock
from tests.support.streams import ROLE, call, read_stream
from tests.support.upstream import with_no_list
from toolstitch.config.load import build_config
from toolstitch.proxy import turn
from toolstitch.proxy.client import Request
from toolstitch.proxy.proxy import Proxy


class Listener:
    def __init__(self):
        self.status, self.received = None, b""

    async def start(self, status, headers):
        self.status = status

    async def write(self, data, *, last=False):
        self.received += data

    def has_room(self):
        return False

    async def wait_until_gone(self):
        await asyncio.Event().wait()


def serve(answer, client, clock=None, **settings):
    config = build_config({"upstreams": {"up": {"base_url": "http://up.test/v1", **settings}}})
    proxy = Proxy(config, lambda _: with_no_list(answer), clock=clock or ManualClock())
    headers = [(b"content-type", b"application/json")]
    request = Request("POST", b"/v1/chat/completions", b"", headers, json.dumps(CHAT).encode())
    return asyncio.create_task(proxy.serve(request, client))


async def settle():
    for _ in range(50):
        await asyncio.sleep(0)


async def test_the_report_tells_of_a_retry_and_is_frozen():
    replies, client = [BROKEN, GOOD], Listener()
    report = await serve(lambda _: httpx.Response(200, content=replies.pop(0)), client)
    assert [each.arguments for each in read_stream("chat", client.received).calls] == ['{"n":1}']
    assert (report.status, report.outcome, list(report.tools)) == (200, "saved", ["t"])
    assert [attempt["cause"] for attempt in report.attempts] == ["broken-call", None]
    with pytest.raises(AttributeError):
        report.status = 500


async def test_patience_heartbeats_and_time_outs_need_no_server():
    async def stalls():
        yield ROLE + call('{"n":"abc', "t", index=0, id="c1")
        await asyncio.Event().wait()

    clock, client = ManualClock(), Listener()
    timeouts = {"patience": 1, "heartbeat": 10, "idle": 100}
    serving = serve(lambda _: httpx.Response(200, content=stalls()), client, clock, timeouts=timeouts)

    async def received_after(seconds):
        before = len(client.received)
        clock.advance(seconds)
        await settle()
        return client.received[before:]

    await settle()
    assert b"c1" not in client.received + await received_after(0.5)
    assert b"c1" in await received_after(0.5)
    assert await received_after(9) == b""
    assert await received_after(1) != b""
    assert not serving.done()
    await received_after(90)
    # A stall inside a call is asked again once.
    assert not serving.done()
    await settle()
    await received_after(101)
    assert (await serving).error == "upstream_timeout"


async def test_a_new_remedy_is_one_entry_and_costs_no_retry(monkeypatch):
    def try_another_model(refusal, leg):
        return replace(leg, alias="other") if refusal.status == 400 and not leg.alias else None

    def answer(request):
        is_other = json.loads(request.content)["model"] == "other"
        return httpx.Response(200, content=GOOD) if is_other else httpx.Response(400, json={"error": "No."})

    monkeypatch.setattr(turn, "REMEDIES", (*turn.REMEDIES, try_another_model))
    report = await serve(answer, Listener(), quirks={"retries": 0})
    assert (report.status, len(report.attempts), list(report.tools)) == (200, 1, ["t"])


def test_the_proxy_loads_no_server_library():
    program = "import sys, toolstitch.proxy.proxy; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "toolstitch.proxy.turn" in loaded
    assert not {"httptools", "fastapi", "starlette", "uvicorn", "prometheus_client"} & set(loaded)
