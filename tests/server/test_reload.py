"""SIGHUP."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading

import httpx
import pytest

from tests.support.answers import answer
from tests.support.process import START_PATIENCE, once_started, serving
from tests.support.streams import DONE, ROLE, chunk, read_stream
from tests.support.upstream import PATIENCE
from toolstitch.config.load import build_config
from toolstitch.server.app import create_app

HELLO = answer("chat", "Hello.")


def settings(upstream, key, **top):
    return {"upstreams": {"a": {"base_url": upstream.url, "api_key": key, "quirks": {"api": "chat"}}}, **top}


def hang_up(served, config, message="was reloaded", times=1):
    before = len(served.log(message))
    (served.log_file.parent / "config.yaml").write_text(config if isinstance(config, str) else json.dumps(config))
    served.process.send_signal(signal.SIGHUP)
    return once_started(lambda: len(lines := served.log(message)[before:]) >= times and lines)


def key_sent(served, upstream):
    upstream.streams(HELLO)
    httpx.post(f"{served.base_url}/chat/completions", json={}, timeout=START_PATIENCE).raise_for_status()
    return upstream.requests[-1].headers["authorization"].removeprefix("Bearer ")


@pytest.mark.parametrize("workers", [1, 2])
def test_new_requests_get_the_new_file_and_an_open_stream_finishes_as_it_began(upstream, workers):
    has_reloaded = threading.Event()

    def broken_after_the_reload(up):
        up.start()
        up.write(ROLE + chunk({"content": "Well."}))
        has_reloaded.wait(START_PATIENCE)
        upstream.streams(answer("chat", calls=[("c2", "now", "{}")]))
        up.write(chunk(finish="tool_calls") + DONE)
        up.write(b"")

    upstream.script = broken_after_the_reload
    request = {"stream": True, "messages": [], "tools": [{"type": "function", "function": {"name": "now"}}]}
    with (
        serving("--workers", str(workers), config=settings(upstream, "old")) as served,
        httpx.stream("POST", f"{served.base_url}/chat/completions", json=request, timeout=START_PATIENCE) as reply,
    ):
        lines = hang_up(served, settings(upstream, "new"), times=workers)
        assert len({line["pid"] for line in lines}) == workers
        assert {key_sent(served, upstream) for _ in range(8)} == {"new"}
        has_reloaded.set()
        assert [call.name for call in read_stream("chat", reply.read()).calls] == ["now"]
        second_attempt = upstream.requests[-1]
        assert ("tools" in second_attempt.json, second_attempt.headers["authorization"]) == (True, "Bearer old")


def test_a_worker_that_is_replaced_starts_with_the_latest_file(upstream):
    with serving("--workers", "2", config=settings(upstream, "old")) as served:
        for line in hang_up(served, settings(upstream, "new"), times=2):
            os.kill(line["pid"], signal.SIGKILL)
        once_started(lambda: len(served.log("is replaced")) == 2)
        assert key_sent(served, upstream) == "new"
        hang_up(served, "upstreams: [", "not reloaded")
        hang_up(served, settings(upstream, "newer"), times=2)
        assert key_sent(served, upstream) == "newer"


def test_a_bad_file_is_logged_and_changes_nothing(upstream):
    no_authority = {"upstreams": {"a": {"base_url": upstream.url, "ca_file": "config.yaml"}}}
    mistakes = {
        "config.yaml:1: not valid YAML": "upstreams: [",
        "the file must be a mapping": "",
        "Did you mean limits?": settings(upstream, "new", limit={}),
        "holds no PEM certificate": no_authority,
        "cannot hold captures": settings(upstream, "new", server={"capture": "config.yaml/x"}),
    }
    with serving(config=settings(upstream, "old")) as served:
        for message, config in mistakes.items():
            (line,) = hang_up(served, config, "not reloaded")
            assert (line["level"], message in line["message"], key_sent(served, upstream)) == ("error", True, "old")
        assert served.log("was reloaded") == []


def test_a_key_that_needs_a_restart_is_named_and_the_store_and_the_counts_survive(upstream):
    upstream.streams(HELLO)
    with serving(config=settings(upstream, "old")) as served:
        stored = httpx.post(f"{served.base_url}/responses", json={"input": "Hi"}, timeout=PATIENCE).json()
        hang_up(served, settings(upstream, "new", server={"workers": 3, "port": 1}, store="redis://localhost:1"))
        # A flag still sets the port.
        assert served.log("until a restart")[0]["keys"] == ["store", "server.workers"]
        request = {"input": "More", "previous_response_id": stored["id"]}
        httpx.post(f"{served.base_url}/responses", json=request, timeout=PATIENCE).raise_for_status()
        once_started(lambda: len(served.log("request")) == 2)
        metrics = httpx.get(served.base_url.removesuffix("v1") + "metrics").text
    sent = upstream.requests[-1]
    assert (len(sent.json["messages"]), sent.headers["authorization"]) == (3, "Bearer new")
    assert 'toolstitch_attempts_total{cause="none",upstream="a"} 2.0' in metrics


def test_a_client_key_can_be_withdrawn(upstream):
    upstream.streams(HELLO)

    def status(key):
        headers = {"authorization": f"Bearer {key}"}
        return httpx.post(f"{served.base_url}/chat/completions", json={}, headers=headers).status_code

    with serving(config=settings(upstream, "k", server={"client_keys": {"ann": "a", "bob": "b"}})) as served:
        assert (status("a"), status("b")) == (200, 200)
        hang_up(served, settings(upstream, "k", server={"client_keys": {"ann": "a"}}))
        assert (status("a"), status("b")) == (200, 401)


async def test_the_old_connections_are_closed_once_their_last_request_has_ended():
    closed = []
    config = build_config({"upstreams": {"a": {"base_url": "http://up.test/v1", "profile": "none"}}})

    class Transport(httpx.AsyncBaseTransport):
        async def handle_async_request(self, request):
            await app.state.service.reload(config)
            assert closed == []
            await app.state.service.reload(config)
            assert (len(closed), self in closed) == (1, False)
            return httpx.Response(200, headers={"content-type": "text/event-stream"}, stream=httpx.ByteStream(HELLO))

        async def aclose(self):
            closed.append(self)

    app = create_app(config, lambda _: Transport())
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app)) as client:
        reply = await client.post("http://localhost/v1/chat/completions", json={})
    assert (reply.status_code, len(set(closed))) == (200, 2)


def test_it_still_stops_when_its_terminal_is_closed():
    window, terminal = pty.openpty()
    command = [sys.executable, "-m", "toolstitch", "serve", "--demo", "--port", "0"]
    with subprocess.Popen(command, stderr=terminal) as process:
        try:
            os.close(terminal)
            with os.fdopen(window) as screen:
                assert "listening" in screen.readline()
            process.send_signal(signal.SIGHUP)
            assert process.wait(START_PATIENCE) == 0
        finally:
            process.kill()
