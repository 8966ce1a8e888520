"""The bytes that a client gets, since the server frames its replies itself."""

import json
import re
import socket
import threading

import pytest

from tests.support.streams import chat_stream, chunk
from tests.support.upstream import PATIENCE, eventually

BODY = json.dumps({"model": "m", "messages": [], "stream": True}).encode()
GOOD = chat_stream(chunk({"content": "Hi"}))
LAST_CHUNK = b"\r\n0\r\n\r\n"


def head(start=b"POST /v1/chat/completions HTTP/1.1", *more):
    lines = [start, b"host: localhost", *more]
    if start.startswith(b"POST"):
        lines += [b"content-type: application/json", b"content-length: %d" % len(BODY)]
    return b"\r\n".join(lines) + b"\r\n\r\n"


@pytest.fixture
def proxy(upstream, start_proxy):
    upstream.streams(GOOD)
    return start_proxy()


@pytest.fixture
def client(proxy):
    with socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=PATIENCE) as connection:
        yield connection


def read_until(client, end, times=1):
    got = b""
    while got.count(end) < times:
        data = client.recv(1 << 16)
        assert data, got
        got += data
    return got


def test_pipelined_requests_are_answered_in_order(upstream, client):
    upstream.script = lambda up: up.stream(GOOD.replace(b"Hi", b"No%d" % len(upstream.requests)))
    client.sendall((head() + BODY) * 3)
    assert re.findall(rb"No\d", read_until(client, LAST_CHUNK, 3)) == [b"No1", b"No2", b"No3"]


def test_a_client_that_waits_to_send_its_body_is_told_to(client):
    client.sendall(head(b"POST /v1/chat/completions HTTP/1.1", b"expect: 100-continue"))
    assert read_until(client, b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(BODY)
    assert b'"Hi"' in read_until(client, LAST_CHUNK)


def test_a_connection_is_closed_after_the_reply_if_the_client_asks(client):
    client.sendall(head(b"POST /v1/chat/completions HTTP/1.1", b"connection: close") + BODY)
    assert b"\r\nconnection: close\r\n" in read_until(client, LAST_CHUNK)
    assert client.recv(1) == b""


@pytest.mark.parametrize("start", [b"HEAD /nowhere HTTP/1.1", b"DELETE /v1/files/1 HTTP/1.1"])
def test_a_reply_with_no_body_leaves_the_connection_ready_for_the_next(upstream, client, start):
    upstream.script = lambda up: up.stream(GOOD) if up.command == "POST" else up._head(204, {})
    client.sendall(head(start) + head() + BODY)
    first, rest = read_until(client, LAST_CHUNK).split(b"\r\n\r\n", 1)
    assert b"transfer-encoding" not in first
    assert rest.startswith(b"HTTP/1.1 200 OK\r\n")


def test_a_relayed_head_does_not_wait_for_its_body(upstream, client):
    has_head = threading.Event()
    upstream.script = lambda up: (up.start(), has_head.wait(2 * PATIENCE), up.write(b"late"), up.write(b""))
    client.sendall(head(b"GET /v1/files/1/content HTTP/1.1"))
    assert read_until(client, b"\r\n\r\n").startswith(b"HTTP/1.1 200 OK\r\n")
    has_head.set()
    assert read_until(client, LAST_CHUNK) == b"4\r\nlate" + LAST_CHUNK


def test_a_client_that_leaves_after_a_large_body_has_the_upstream_closed(upstream, proxy, client):
    upstream.script = lambda up: up.hang()
    body = BODY[:-1] + b" " * (1 << 20) + b"}"
    client.sendall(head().replace(b"%d" % len(BODY), b"%d" % len(body)) + body)
    eventually(lambda: upstream.bodies)
    client.close()
    eventually(lambda: upstream.requests[0].closed_by_proxy and not proxy.service.relays)


def test_a_client_that_leaves_with_a_request_queued_has_the_upstream_closed(upstream, proxy, client):
    upstream.script = lambda up: up.hang()
    client.sendall((head() + BODY) * 2)
    eventually(lambda: upstream.bodies)
    client.close()
    eventually(lambda: upstream.requests[0].closed_by_proxy and not proxy.service.relays)
    assert len(upstream.requests) == 1
