"""Kept connections to the upstream."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from tests.support.streams import chat_stream, chunk, payloads
from tests.support.upstream import ONE_ATTEMPT, PATIENCE
from toolstitch.upstream import connections as transport

GOOD = chat_stream(chunk({"content": "Hi"}))


def ask(proxy):
    return proxy.post("/chat/completions", json={"model": "m", "messages": []})


def answer_once_per_connection(last_words=b""):
    """One handler serves all of a connection's requests."""

    def script(up):
        if up.server.requests.count(up) == 1:
            up.reply({"choices": [{"message": {"content": "Hi"}, "finish_reason": "stop"}]})
        else:
            up.wfile.write(last_words)
            up.die()

    return script


def test_a_request_on_a_dead_kept_connection_is_sent_again(upstream, start_proxy):
    upstream.script = answer_once_per_connection()
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    assert [ask(proxy).status_code for _ in range(2)] == [200, 200]
    first, dead, resent = upstream.requests
    assert first is dead is not resent
    assert resent.body == dead.body


def test_it_is_not_sent_again_after_any_byte_of_a_reply(upstream, start_proxy):
    upstream.script = answer_once_per_connection(b"HTT")
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    assert [ask(proxy).status_code for _ in range(2)] == [200, 502]
    assert len(upstream.requests) == 2


def test_it_is_not_sent_again_when_a_new_connection_dies(upstream, start_proxy):
    upstream.script = lambda up: up.die()
    assert ask(start_proxy(quirks=ONE_ATTEMPT)).status_code == 502
    assert len(upstream.requests) == 1


def test_it_is_sent_again_only_once_however_many_connections_are_kept(upstream, start_proxy, monkeypatch):
    monkeypatch.setattr(transport, "_IDLE_SECONDS", PATIENCE)
    together = Barrier(4, timeout=PATIENCE)
    upstream.script = lambda up: (together.wait(), answer_once_per_connection()(up))
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    with ThreadPoolExecutor(4) as pool:
        assert all(reply.is_success for reply in pool.map(ask, [proxy] * 4))
    upstream.script = lambda up: up.die()
    assert ask(proxy).status_code == 502
    assert len(upstream.requests) == 4 + 2


def test_a_streamed_upload_never_takes_a_kept_connection(upstream, start_proxy):
    upstream.script = answer_once_per_connection()
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    ask(proxy)
    assert proxy.post("/files", content=iter([b"one", b"two"])).status_code == 200
    assert [each.body for each in upstream.requests[1:]] == [b"onetwo"]


def test_a_connection_is_given_up_before_vllm_would_close_it(upstream, start_proxy):
    upstream.script = answer_once_per_connection()
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    ask(proxy)
    time.sleep(4.5)
    assert ask(proxy).status_code == 200
    assert len(upstream.requests) == 2


def test_an_upstream_that_closes_after_each_stream_fails_no_request(upstream, start_proxy):
    upstream.script = lambda up: (up.stream(GOOD), up.die())
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    assert {ask(proxy).status_code for _ in range(50)} == {200}


@pytest.mark.parametrize("reason", [b"Tr\xe8s bien", "Très bien".encode(), b""])
def test_any_reason_phrase_is_taken(upstream, start_proxy, reason):
    head = b"HTTP/1.1 200 %b\r\nContent-Type: text/event-stream\r\nContent-Length: %d\r\n\r\n" % (reason, len(GOOD))
    upstream.script = lambda up: up.wfile.write(head + GOOD)
    assert ask(start_proxy(quirks=ONE_ATTEMPT)).json()["choices"][0]["message"]["content"] == "Hi"


@pytest.mark.parametrize("stream", [False, True])
def test_a_resend_is_listed_and_costs_no_try(upstream, start_proxy, monkeypatch, stream):
    monkeypatch.setattr(transport, "_CROSSING_SECONDS", PATIENCE)
    upstream.script = answer_once_per_connection()
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    assert "x-toolstitch-resent" not in ask(proxy).headers
    reply = proxy.post("/chat/completions", json={"model": "m", "messages": [], "stream": stream})
    last = [event for event in payloads(reply.content) if "toolstitch" in event][-1] if stream else reply.json()
    listed = [(each["accepted"], each["cause"]) for each in last["toolstitch"]["attempts"]]
    assert (listed, reply.headers["x-toolstitch-resent"]) == ([(False, "upstream-failed"), (True, None)], "true")


def test_a_resend_that_fails_too_counts_as_a_try(upstream, start_proxy, monkeypatch):
    monkeypatch.setattr(transport, "_CROSSING_SECONDS", PATIENCE)
    upstream.script = answer_once_per_connection()
    proxy = start_proxy()
    ask(proxy)
    upstream.script = lambda up: up.die()
    assert len(ask(proxy).json()["toolstitch"]["attempts"]) == len(upstream.requests) - 1 == 3


def test_a_request_that_the_upstream_worked_on_is_not_sent_again(upstream, start_proxy):
    upstream.script = answer_once_per_connection()
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    ask(proxy)
    upstream.script = lambda up: (time.sleep(0.8), up.die())
    assert (ask(proxy).status_code, len(upstream.requests)) == (502, 2)


@pytest.mark.parametrize("body", [{"model": "m"}, None])
def test_a_post_that_may_start_a_job_is_never_sent_again(upstream, start_proxy, body):
    upstream.script = answer_once_per_connection()
    proxy = start_proxy(models=["m"], aliases={"x": "m"}) if body else start_proxy()
    ask(proxy)
    upstream.script = lambda up: up.die()
    assert (proxy.post("/fine_tuning/jobs", json=body).status_code, len(upstream.requests)) == (502, 2)
    assert "Transfer-Encoding" not in upstream.requests[-1].headers


@pytest.mark.parametrize("before", [b"", chunk({"content": "Hi"})])
def test_broken_chunk_framing_is_noticed_at_once(upstream, start_proxy, before):
    def script(up):
        up.start()
        time.sleep(0.2)
        up.wfile.write((b"%x\r\n%b\r\n" % (len(before), before) if before else b"") + b"zz\r\n")
        up.hang()

    upstream.script = script
    reply = start_proxy(quirks=ONE_ATTEMPT).post("/chat/completions", json={"messages": [], "stream": True})
    assert ("upstream_truncated" in reply.text, '"Hi"' in reply.text) == (True, bool(before))
