"""Heavy replies, upstreams that only keep the connection open, and odd statuses."""

import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.scripts import call_ids
from tests.support.streams import END, ROLE, call, chat_stream, chunk, frame, read_stream
from tests.support.upstream import PATIENCE, eventually
from toolstitch.base.errors import ToolstitchError
from toolstitch.proxy import relay as relays
from toolstitch.turns.supervisor import Supervisor

STREAM = {"model": "m", "messages": [], "stream": True}
LARGE = json.dumps({"a": [1] * 400_000})
LARGE_CALL = call(LARGE, "t", index=0, id="c1")
TEXT = chunk({"content": "Hi"})
PINGS = [b": wait\n\n", b"\n", b"event: ping\n" + frame({"at": 17}), frame({"type": "ping"}), chunk({"content": ""})]


def ask(proxy):
    return proxy.post("/chat/completions", json=STREAM)


def error_of(reply):
    return read_stream("chat", reply.content).error if reply.is_success else reply.json()["error"]


@pytest.fixture
def stall(monkeypatch):
    """Stops the supervisor in the step that `stall.when` picks, until `stall.release` is set."""
    stall = SimpleNamespace(reached=threading.Event(), release=threading.Event(), when=None, intrusions=[])

    def watch(name):
        original = getattr(Supervisor, name)

        def watched(supervisor, *arguments):
            if stall.reached.is_set() and not stall.release.is_set():
                stall.intrusions.append(name)
            elif name in ("feed", "close") and stall.when(supervisor, *arguments):
                stall.reached.set()
                stall.release.wait(PATIENCE * 2)
            return original(supervisor, *arguments)

        monkeypatch.setattr(Supervisor, name, watched)

    for name in ("feed", "close", "fail", "heartbeat"):
        watch(name)
    yield stall
    stall.release.set()


def completes_a_large_event(supervisor, data=b""):
    return supervisor.attempt.pending_bytes + len(data) > len(LARGE) and b"\n" in data


FRAGMENTS = [call(LARGE[at : at + 1000], index=0) for at in range(0, len(LARGE), 1000)]
IN_FRAGMENTS = ROLE + call("", "t", index=0, id="c1") + b"".join(FRAGMENTS)


@pytest.mark.parametrize(
    ("stream", "when"),
    [
        (chat_stream(LARGE_CALL), completes_a_large_event),
        (IN_FRAGMENTS + END, lambda _, data=b"": b"[DONE]" in data),
        (IN_FRAGMENTS + chunk(finish="tool_calls"), lambda _, data=None: data is None),
    ],
    ids=["large-event", "done", "end-of-body"],
)
def test_health_checks_are_answered_during_heavy_work(upstream, start_proxy, stall, stream, when):
    upstream.streams(stream)
    stall.when = when
    proxy = start_proxy(timeouts={"heartbeat": 0.01})
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, proxy)
        assert stall.reached.wait(PATIENCE)
        time.sleep(0.05)  # A heartbeat falls due.
        assert proxy.get(f"{proxy.address}/healthz").status_code == 200
        stall.release.set()
    assert read_stream("chat", reply.result().content).calls[0].arguments == LARGE
    assert stall.intrusions == []


def test_an_interruption_waits_for_heavy_work_and_follows_its_output(upstream, start_proxy, stall, monkeypatch):
    loops = []
    in_thread = relays.in_thread
    monkeypatch.setattr(relays, "in_thread", lambda step: loops.append(asyncio.get_running_loop()) or in_thread(step))
    upstream.script = lambda up: (up.start(), up.write(ROLE + chunk({"content": LARGE})), up.hang())
    stall.when = completes_a_large_event
    proxy = start_proxy()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(ask, proxy)
        assert stall.reached.wait(PATIENCE)
        (relay,) = proxy.service.relays
        loops[0].call_soon_threadsafe(relay.interrupt, ToolstitchError("shutting_down", "Stop.", status=503))
        assert proxy.get(f"{proxy.address}/healthz").status_code == 200
        stall.release.set()
    assert error_of(reply.result())["code"] == "shutting_down"
    assert json.dumps(LARGE) in reply.result().text
    assert stall.intrusions == []
    eventually(lambda: not proxy.service.relays)


def test_ordinary_chunks_stay_on_the_loop(upstream, start_proxy, stall):
    threads = set()
    stall.when = lambda *_: threads.add(threading.current_thread().name)
    upstream.streams(chat_stream(call('{"a":1}', "t", index=0, id="c1")))
    assert error_of(ask(start_proxy())) is None
    assert [name.startswith("toolstitch-repair") for name in threads] == [False]


def pinging(first, *pings, seconds=PATIENCE, then=b""):
    def script(up):
        up.start()
        if first:
            up.write(first)
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            for ping in pings:
                up.write(ping)
                time.sleep(0.01)
        up.write(then)
        up.write(b"")

    return script


@pytest.mark.parametrize("pings", [*([ping] for ping in PINGS), [b": wa", b"it\r\n"]])
def test_pings_do_not_keep_a_stalled_reply_alive(upstream, start_proxy, pings):
    upstream.script = pinging(ROLE + TEXT, *pings)
    error = error_of(ask(start_proxy(timeouts={"idle": 0.3})))
    assert error["code"] == "upstream_timeout"
    assert "timeouts.idle" in error["message"]


def test_a_queued_request_may_ping_until_the_header_timeout(upstream, start_proxy):
    upstream.script = pinging(b"", PINGS[0])
    reply = ask(start_proxy(timeouts={"idle": 1.5, "headers": 2.5}))
    assert reply.status_code == 504
    assert "only keep-alives for 2.5 s (timeouts.headers)" in error_of(reply)["message"]


def test_a_queued_request_may_ping_for_only_twice_the_idle_time(upstream, start_proxy):
    upstream.script = pinging(b"", PINGS[0])
    assert "only keep-alives for 3 s" in error_of(ask(start_proxy(timeouts={"idle": 1.5})))["message"]


def test_events_that_are_held_back_count_as_progress(upstream, start_proxy):
    opening = ROLE + call('{"a":"', "t", index=0, id="c1")
    upstream.script = pinging(opening, call("x", index=0), seconds=2.5, then=call('"}', index=0) + END)
    assert error_of(ask(start_proxy(timeouts={"idle": 1.5}, quirks={"release": "hold"}))) is None


def test_ping_events_do_not_restart_the_grace(upstream, start_proxy):
    upstream.script = pinging(ROLE + TEXT + chunk(finish="stop"), PINGS[3], then=frame({"error": "too late"}))
    assert error_of(ask(start_proxy(timeouts={"grace": 0.3}))) is None


@pytest.mark.parametrize("path", ["/chat/completions", "/responses", "/embeddings"])
def test_a_status_above_599_is_an_invalid_reply(upstream, start_proxy, path):
    upstream.script = lambda up: up.reply({}, 999)
    reply = start_proxy().post(path, json={**STREAM, "input": "Go."})
    assert (reply.status_code, error_of(reply)["code"]) == (502, "upstream_invalid")


@pytest.mark.parametrize("code", ["foreign_code", "client_disconnected"])
def test_an_upstreams_499_is_its_own_error(upstream, start_proxy, code):
    upstream.script = lambda up: up.reply({"error": {"message": "Cancelled.", "code": code}}, 499)
    proxy = start_proxy(quirks={"responses": "bridge"})
    reply = proxy.post("/responses", json={"model": "m", "input": "Go."})
    assert (reply.status_code, error_of(reply)["code"]) == (499, code)
    eventually(lambda: '"upstream_error"' in proxy.get(f"{proxy.address}/metrics").text)
    assert code not in proxy.get(f"{proxy.address}/metrics").text


FIRST_CALL = ROLE + call("{}", "t", index=0, id="c1") + chunk(finish="tool_calls")


def test_a_call_after_a_finish_is_awaited_while_the_upstream_shows_life(upstream, start_proxy):
    upstream.script = pinging(FIRST_CALL, PINGS[0], seconds=2, then=call('{"a":1}', "t", index=1, id="c2") + END)
    assert call_ids("chat", ask(start_proxy(timeouts={"grace": 1}))) == ["c1", "c2"]


def test_pings_without_end_after_a_call_are_no_success(upstream, start_proxy):
    upstream.script = pinging(FIRST_CALL, PINGS[0])
    assert error_of(ask(start_proxy(timeouts={"grace": 1, "idle": 1.5})))["code"] == "upstream_timeout"


def test_pings_after_the_usage_do_not_restart_the_grace(upstream, start_proxy, caplog):
    usage = frame({"choices": [], "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}})
    upstream.script = pinging(FIRST_CALL + usage, PINGS[0], then=frame({"error": "too late"}))
    assert call_ids("chat", ask(start_proxy(timeouts={"grace": 0.3}))) == ["c1"]
    assert "timeouts.grace" in caplog.text
