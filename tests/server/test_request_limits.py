"""Requests that would take too much memory or time."""

import gzip
import json
import select
import socket
import time
from contextlib import suppress

import pytest

from tests.support.streams import chat_stream, chunk
from tests.support.upstream import PATIENCE, eventually
from toolstitch.server.process import listener
from toolstitch.server.process import protocol as head_limits

pytestmark = pytest.mark.filterwarnings("ignore:Sending a large body:ResourceWarning")

MANY = 1_100_000
HEALTH = b"GET /healthz HTTP/1.1\r\nhost: localhost\r\n"


@pytest.fixture
def proxy(upstream, start_proxy):
    upstream.streams(chat_stream(chunk({"content": "Hi"})))
    return start_proxy()


def post(proxy, body, path="/chat/completions", **headers):
    return proxy.post(path, content=body, headers={"content-type": "application/json", **headers})


def connect(proxy):
    return socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=PATIENCE)


def rest_of(connection):
    received = b""
    with suppress(ConnectionResetError):
        while data := connection.recv(65536):
            received += data
    return received


@pytest.mark.parametrize("value", [b"[]", b"{}", b"0", b'"ab"', b'"\\\\"', b'"\\""'])
@pytest.mark.parametrize("path", ["/chat/completions", "/responses"])
def test_very_many_tiny_values_are_refused_plain_or_compressed(upstream, proxy, value, path):
    body = b'{"x":[' + (value + b",") * MANY + b"0]}"
    for reply in (post(proxy, body, path), post(proxy, gzip.compress(body), path, **{"content-encoding": "gzip"})):
        assert (reply.status_code, reply.json()["error"]["code"]) == (413, "limit_exceeded")
    assert upstream.requests == []


@pytest.mark.parametrize(
    ("content", "messages"),
    [("Go on.", 50_000), ("QUJD" * 2_000_000, 1), ('{"a":[],"b\\\\":"\\""},\\' * 400_000, 2)],
    ids=["history", "image", "json-in-a-string"],
)
def test_real_large_requests_pass(upstream, proxy, content, messages):
    request = {"model": "m", "messages": [{"role": "user", "content": content}] * messages}
    assert post(proxy, json.dumps(request)).status_code == 200
    assert upstream.requests[0].json == request


def test_a_body_that_is_parsed_only_to_route_it_is_bounded_too(start_proxy):
    reply = post(start_proxy(models=["m"]), json.dumps({"model": "m", "x": [[]] * MANY}), "/embeddings")
    assert reply.status_code == 413


def test_a_higher_size_limit_allows_more_values(upstream, start_proxy):
    upstream.streams(chat_stream())
    proxy = start_proxy({"limits": {"max_request_bytes": "128MiB"}})
    assert post(proxy, json.dumps({"x": [0] * MANY})).status_code == 200


@pytest.mark.parametrize(
    "head",
    [
        HEALTH + b"x: " + b"a" * 140_000,
        HEALTH + b"x: a\r\n" * 24_000,
        b"GET /" + b"a" * 140_000,
        HEALTH + b"x: " + b"a" * 140_000 + b"\r\n\r\n",
    ],
    ids=["one-header", "many-headers", "url", "complete"],
)
def test_endless_headers_are_refused(proxy, head):
    with connect(proxy) as connection:
        connection.sendall(head)
        assert rest_of(connection).startswith(b"HTTP/1.1 431 ")
    assert proxy.get("/models", headers={"x-large": "a" * 30_000}).status_code == 200


@pytest.mark.parametrize(
    ("opening", "drip", "statuses"),
    [
        (b"", b"", []),
        (HEALTH + b"x: ", b"a", [b"408"]),
        (HEALTH + b"\r\n" + HEALTH + b"x: ", b"a", [b"200", b"408"]),
        (HEALTH + b"\r\n", b"\r\n", [b"200"]),
    ],
    ids=["silent", "first-request", "second-request", "blank-lines"],
)
def test_slow_headers_are_cut_off(proxy, monkeypatch, opening, drip, statuses):
    proxy.get(f"{proxy.address}/healthz")
    monkeypatch.setattr(head_limits, "HEAD_SECONDS", 1)
    received = []

    def is_closed():
        with suppress(OSError):
            connection.sendall(drip)
        if not select.select([connection], [], [], 0.1)[0]:
            return False
        with suppress(ConnectionResetError):
            received.append(connection.recv(65536))
            return not received[-1]
        return True

    with connect(proxy) as connection:
        connection.sendall(opening)
        eventually(is_closed)
    assert [reply[:3] for reply in b"".join(received).split(b"HTTP/1.1 ")[1:]] == statuses


def test_a_connection_is_closed_only_once_it_has_been_idle_for_the_whole_time(start_proxy, monkeypatch):
    monkeypatch.setattr(listener, "_KEEP_ALIVE_SECONDS", 2)
    with connect(start_proxy()) as connection:
        for _ in range(6):
            connection.sendall(HEALTH + b"\r\n")
            time.sleep(0.5)
        assert rest_of(connection).count(b"HTTP/1.1 200") == 6


@pytest.mark.parametrize("sizes", [[300_000], [100_000, 90_000, 3, 50_000], [3] * 20_000, [700_000] * 3])
def test_a_body_goes_up_whole_however_it_is_cut(proxy, upstream, sizes):
    pieces = [b"%d" % (number % 10) * size for number, size in enumerate(sizes)]
    chunks = b"".join(b"%x\r\n%b\r\n" % (len(each), each) for each in (b'{"x":"', *pieces, b'"}', b""))
    fields = b"host: localhost\r\ncontent-type: application/json\r\ntransfer-encoding: chunked\r\nconnection: close\r\n"
    with connect(proxy) as connection:
        connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\n%b\r\n%b" % (fields, chunks))
        assert rest_of(connection).startswith(b"HTTP/1.1 200 ")
    assert json.loads(upstream.requests[-1].body)["x"] == b"".join(pieces).decode()


def test_a_slow_body_is_not_taken_for_slow_headers(proxy, monkeypatch):
    monkeypatch.setattr(head_limits, "HEAD_SECONDS", 1)

    def slowly():
        yield b"{"
        time.sleep(1.5)
        yield b"}"

    assert post(proxy, slowly()).status_code == 200
