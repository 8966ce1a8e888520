"""HTTP/1.1 toward an upstream, byte by byte, on both event loops."""

import asyncio
import base64
import socket
import ssl
import struct
import sys
import time
from contextlib import asynccontextmanager, suppress
from functools import wraps

import httpx
import pytest
import trustme

from tests.support.upstream import PATIENCE
from toolstitch.config.model import Upstream
from toolstitch.upstream import connections
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.transport import Outgoing

OK = b"HTTP/1.1 200 OK\r\n"
HI = OK + b"Content-Length: 2\r\n\r\nhi"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n"
CLOSE = None


def on_both_loops(test):
    """The server runs on uvloop, and the in-process clients on asyncio's own."""

    @wraps(test)
    def run(**arguments):
        asyncio.run(asyncio.wait_for(test(**arguments), PATIENCE))
        if sys.platform != "win32":
            import uvloop

            uvloop.run(asyncio.wait_for(test(**arguments), PATIENCE))

    return run


@asynccontextmanager
async def listening(handle, tls=None):
    tasks = set()

    async def handle_and_close(reader, writer):
        tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            await handle(reader, writer)
        writer.close()

    server = await asyncio.start_server(handle_and_close, "127.0.0.1", 0, ssl=tls)
    try:
        yield server.sockets[0].getsockname()[1]
    finally:
        server.close()
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks)


class Scripted:
    """Answers each head with the same writes, and notes the heads of each connection."""

    def __init__(self, *writes):
        self.writes, self.connections = writes, []

    async def __call__(self, reader, writer):
        self.connections.append(heads := [])
        while True:
            heads.append(await reader.readuntil(b"\r\n\r\n"))
            for data in self.writes:
                if data is CLOSE or writer.is_closing():
                    return
                writer.write(data)
                await asyncio.sleep(0.002)


@asynccontextmanager
async def transport_to(handle, host="127.0.0.1", tls=None, **settings):
    async with listening(handle, tls) as port:
        transport = transport_for(Upstream(base_url=f"{'https' if tls else 'http'}://{host}:{port}/v1", **settings))
        try:
            yield transport
        finally:
            await transport.aclose()


def request(method="GET", headers=(), body=b"", seconds=PATIENCE):
    return Outgoing(method, b"/v1/x?y=1", list(headers), body, seconds)


async def fetch(transport, *arguments, **options):
    status, _, body = await transport.send(request(*arguments, **options))
    try:
        return status, b"".join([data async for data in body])
    finally:
        await body.aclose()


def certified(folder, *names):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*names).configure_cert(context)
    ca_file = folder / f"{len(list(folder.iterdir()))}.pem"
    authority.cert_pem.write_to_path(ca_file)
    return {"tls": context, "ca_file": ca_file}


@pytest.mark.parametrize(
    ("writes", "is_kept"),
    [
        ([HI], True),
        ([HI[at : at + 1] for at in range(len(HI))], True),
        ([HI.replace(b"\r\n", b"\n")], True),
        ([HI + b"\r\n"], True),
        ([b"HTTP/1.1 100 Continue\r\n\r\n", b"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n" + HI], True),
        ([CHUNKED + b"1 \r\nh\r\n1;a=b\r\ni\r\n0\r\nX-Trailer: 1\r\n\r\n"], True),
        ([OK + b"X-Long: " + b"x" * 60_000 + b"\r\nContent-Length: 2\r\n\r\nhi"], True),
        ([OK + b"Connection: close\r\nContent-Length: 2\r\n\r\nhi"], False),
        ([HI.replace(b"1.1", b"1.0")], False),
        ([OK + b"\r\nh", b"i", CLOSE], False),
        ([HI, CLOSE], False),
        ([HI + b"more"], False),
        ([HI + HI.replace(b"hi", b"no")], False),
        ([HI, HI.replace(b"hi", b"no")], False),
    ],
    ids=range(14),
)
@pytest.mark.parametrize("is_secure", [False, True])
@on_both_loops
async def test_a_reply_is_read_and_its_connection_kept_only_if_it_ended_cleanly(tmp_path, writes, is_kept, is_secure):
    secure = certified(tmp_path, "127.0.0.1") if is_secure else {}
    async with transport_to(upstream := Scripted(*writes), **secure) as transport:
        assert await fetch(transport) == (200, b"hi")
        await asyncio.sleep(0.1)
        assert await fetch(transport) == (200, b"hi")
    assert len(upstream.connections) == (1 if is_kept else 2)


@on_both_loops
async def test_only_the_final_head_gives_headers():
    hint, trailer = b"HTTP/1.1 103 Early Hints\r\nLink: <a>\r\n\r\n", b"0\r\nX-Trailer: 1\r\n\r\n"
    async with transport_to(Scripted(hint + OK + b"A: 1 \r\nA: \xe8\r\n" + CHUNKED[len(OK) :] + trailer)) as transport:
        _, headers, _ = await transport.send(request())
    assert headers == [(b"A", b"1"), (b"A", b"\xe8"), (b"Transfer-Encoding", b"chunked")]


@pytest.mark.parametrize(("method", "status"), [("HEAD", 200), ("GET", 204), ("GET", 304)])
@on_both_loops
async def test_a_reply_that_has_no_body_ends_with_its_head(method, status):
    async with transport_to(Scripted(b"HTTP/1.1 %d X\r\nContent-Length: 5\r\n\r\n" % status)) as transport:
        assert [await fetch(transport, method) for _ in range(2)] == [(status, b"")] * 2


@pytest.mark.parametrize(
    "writes",
    [
        [OK + b"Content-Length: 3\r\n\r\nhi", CLOSE],
        [CHUNKED + b"2\r\nhi\r\n", CLOSE],
        [CHUNKED + b"2\r\nhi\r\nzz\r\n"],
        [CHUNKED + b"2\r\nhi\r\n0\r\n", *[b"X: " + b"x" * 60_000 + b"\r\n"] * 30],
    ],
    ids=range(4),
)
@on_both_loops
async def test_a_cut_body_gives_what_came_and_then_fails(writes):
    async with transport_to(Scripted(*writes)) as transport:
        _, _, body = await transport.send(request())
        await asyncio.sleep(0.05)
        assert await anext(body) == b"hi"
        with pytest.raises(httpx.ReadError):
            await anext(body)


@pytest.mark.parametrize(
    "writes",
    [
        [b"SSH-2.0-OpenSSH\r\n"],
        [b"HTTP/1.1 000 X\r\n\r\n"],
        [OK + b"Content-Length: 2\r\nContent-Length: 3\r\n\r\nhi"],
        [OK + b"Content-Length: 1\r\n" + CHUNKED[len(OK) :] + b"2\r\nhi\r\n0\r\n\r\n"],
        [OK + b"X: ", *[b"x" * 60_000] * 30],
        [b"HTTP/1.1 100 Continue\r\n\r\n" * 3000] * 20,
    ],
    ids=range(6),
)
@on_both_loops
async def test_a_head_that_is_not_http_or_never_ends_is_refused(writes):
    async with transport_to(Scripted(*writes)) as transport:
        with pytest.raises(httpx.RemoteProtocolError):
            await fetch(transport)


@pytest.mark.parametrize("value", [b"a\r\nb: c", b"a\nb", b"a\rb", b"a\0"])
@on_both_loops
async def test_a_header_cannot_forge_another(value):
    async with transport_to(upstream := Scripted(HI)) as transport:
        with pytest.raises(httpx.LocalProtocolError):
            await fetch(transport, headers=[(b"x", value)])
    assert not upstream.connections


@pytest.mark.parametrize(
    ("method", "headers", "lines"),
    [
        ("GET", [(b"a", b"1"), (b"a", b"2")], [b"a: 1", b"a: 2"]),
        ("POST", [], [b"content-length: 0"]),
        ("GET", [(b"content-length", b"7")], [b"content-length: 0"]),
    ],
)
@on_both_loops
async def test_a_request_gains_only_its_host_and_true_length(method, headers, lines):
    async with transport_to(upstream := Scripted(HI), host="localhost") as transport:
        await fetch(transport, method, headers)
    start, host, *rest = upstream.connections[0][0].strip().split(b"\r\n")
    assert (start, host.rpartition(b":")[0], rest) == (
        method.encode() + b" /v1/x?y=1 HTTP/1.1",
        b"host: localhost",
        lines,
    )


@on_both_loops
async def test_an_unread_body_pauses_the_upstream_and_loses_nothing():
    whole = bytes(range(256)) * 40_000
    async with transport_to(upstream := Scripted(OK + b"Content-Length: %d\r\n\r\n" % len(whole), whole)) as transport:
        _, _, body = await transport.send(request())
        await asyncio.sleep(0.3)
        assert 0 < len(body._unread) < len(whole) / 4
        assert b"".join([data async for data in body]) == whole
        assert await fetch(transport) == (200, whole)
    assert len(upstream.connections) == 1


@pytest.mark.parametrize("head", [OK + b"Content-Length: 240000\r\n\r\n", OK + b"\r\n"], ids=["length", "close"])
@on_both_loops
async def test_a_paused_body_loses_nothing_when_its_tls_connection_is_closed(tmp_path, head):
    secure, piece = certified(tmp_path, "127.0.0.1"), b"x" * 20_000

    def answer_and_close(listener):
        with secure["tls"].wrap_socket(listener.accept()[0], server_side=True) as peer:
            peer.recv(1 << 16)
            for data in [head, *[piece] * 12]:
                peer.sendall(data)
                time.sleep(0.002)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(PATIENCE)
        answering = asyncio.create_task(asyncio.to_thread(answer_and_close, listener))
        base_url = f"https://127.0.0.1:{listener.getsockname()[1]}/v1"
        transport = transport_for(Upstream(base_url=base_url, ca_file=secure["ca_file"]))
        _, _, body = await transport.send(request())
        await asyncio.wait([answering], timeout=1)
        await asyncio.sleep(0.05)
        assert sum([len(data) async for data in body]) == 240_000
        await answering
        await transport.aclose()


@pytest.mark.parametrize(
    ("head", "is_cut"),
    [(OK, True), (OK + b"Content-Type: application/json\r\n", False), (b"HTTP/1.0 413 Too Large\r\n", False)],
    ids=["file", "json", "refusal"],
)
@on_both_loops
async def test_a_reset_cuts_a_body_with_no_framing_unless_that_speaks_for_itself(head, is_cut):
    was_read = asyncio.Event()

    async def answer_and_reset(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(head + b"\r\n{}")
        await was_read.wait()
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()

    async with transport_to(answer_and_reset) as transport:
        _, _, body = await transport.send(request())
        assert await anext(body) == b"{}"
        was_read.set()
        with pytest.raises(httpx.ReadError if is_cut else StopAsyncIteration):
            await anext(body)


@on_both_loops
async def test_a_request_that_is_cancelled_as_its_reply_ends_leaves_the_next_one_alone(monkeypatch):
    async with transport_to(upstream := Scripted(HI)) as transport:
        begin, is_answered = connections._Reply.begin, asyncio.Event()

        async def next_request():
            await is_answered.wait()
            first.cancel()
            return await fetch(transport)

        # The second request wakes just ahead of the first, and finds its connection idle.
        with monkeypatch.context() as patch:
            patch.setattr(connections._Reply, "begin", lambda reply, status: (is_answered.set(), begin(reply, status)))
            first = asyncio.create_task(fetch(transport))
            assert await next_request() == (200, b"hi")
        assert first.cancelled()
    assert list(map(len, upstream.connections)) == [2]


@on_both_loops
async def test_an_idle_connection_is_closed_with_no_further_request(monkeypatch):
    monkeypatch.setattr(connections, "_IDLE_SECONDS", 0.05)
    closed = asyncio.Event()

    async def handle(reader, writer):
        with suppress(OSError, asyncio.IncompleteReadError):
            await Scripted(HI)(reader, writer)
        closed.set()

    async with transport_to(handle) as transport:
        assert await fetch(transport) == (200, b"hi")
        await closed.wait()


@on_both_loops
async def test_a_burst_shares_one_look_up_and_a_failed_one_is_not_kept():
    loop, asked = asyncio.get_running_loop(), []

    real = loop.getaddrinfo

    async def getaddrinfo(host, port, **options):
        if host == "127.0.0.1":
            return await real(host, port, **options)
        asked.append(host)
        await asyncio.sleep(0.01)
        if len(asked) == 1:
            raise socket.gaierror(-2, "Name not known")
        # Nothing listens at the first address.
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", each)) for each in (unused_port, port)]

    loop.getaddrinfo = getaddrinfo
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        unused_port = unused.getsockname()[1]
        async with transport_to(Scripted(HI), host="model.test") as transport:
            with pytest.raises(httpx.ConnectError, match="Name not known"):
                await fetch(transport)
            assert await asyncio.gather(*(fetch(transport) for _ in range(10))) == [(200, b"hi")] * 10
    assert asked == ["model.test"] * 2


@on_both_loops
async def test_a_certificate_must_name_the_host(tmp_path):
    secure = certified(tmp_path, "localhost")
    async with transport_to(Scripted(HI), "localhost", **secure) as transport:
        assert await fetch(transport) == (200, b"hi")
    async with transport_to(Scripted(HI), "127.0.0.1", **secure) as transport:
        with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
            await fetch(transport)


@on_both_loops
async def test_a_handshake_that_never_ends_is_a_connect_time_out():
    async with listening(lambda *_: asyncio.Event().wait()) as port:
        with pytest.raises(httpx.ConnectTimeout):
            await fetch(transport_for(Upstream(base_url=f"https://127.0.0.1:{port}")), seconds=0.05)


@pytest.mark.parametrize("steps", range(1, 12))
@on_both_loops
async def test_a_connection_that_is_cancelled_at_any_step_is_closed(steps):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        transport = transport_for(Upstream(base_url=f"https://127.0.0.1:{listener.getsockname()[1]}/v1"))
        asking = asyncio.create_task(fetch(transport))
        for _ in range(steps):
            await asyncio.sleep(0)
        asking.cancel()
        await asyncio.wait([asking])
        await asyncio.sleep(0.01)
        listener.setblocking(False)
        with suppress(BlockingIOError), listener.accept()[0] as peer:
            peer.settimeout(1)
            while peer.recv(1 << 16):
                pass
    assert asking.cancelled()


@on_both_loops
async def test_time_in_which_our_own_loop_was_busy_is_not_the_upstreams():
    async with transport_to(Scripted(HI)) as transport:
        asyncio.get_running_loop().call_soon(time.sleep, 0.3)
        assert await fetch(transport, seconds=0.2) == (200, b"hi")


CREDENTIALS = b"\r\nproxy-authorization: Basic " + base64.b64encode(b"me:p@ss") + b"\r\n"


@pytest.mark.parametrize("scheme", ["http", "https"])
@pytest.mark.parametrize("certified_name", ["localhost", "other.test"])
@on_both_loops
async def test_a_tunnel_hides_the_request_and_keeps_the_proxys_password(monkeypatch, tmp_path, scheme, certified_name):
    secure, asked = certified(tmp_path, "127.0.0.1", certified_name), []

    async def pipe(reader, writer):
        while data := await reader.read(1 << 16):
            writer.write(data)

    async def tunnel(reader, writer):
        asked.append(head := await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", int(head.split()[1].partition(b":")[2]))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        try:
            await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))
        finally:
            far_writer.close()

    async with listening(tunnel, secure["tls"] if scheme == "https" else None) as port:
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:p%40ss@127.0.0.1:{port}")
        async with transport_to(upstream := Scripted(HI), "localhost", **secure) as transport:
            if certified_name != "localhost":
                with pytest.raises(httpx.ConnectError, match="CERTIFICATE_VERIFY_FAILED"):
                    await fetch(transport)
                return
            assert [await fetch(transport) for _ in range(2)] == [(200, b"hi")] * 2
    (head,), (heads,) = asked, upstream.connections
    assert head.startswith(b"CONNECT localhost:")
    assert CREDENTIALS in head
    assert b"proxy-authorization" not in b"".join(heads)


@on_both_loops
async def test_plain_http_gives_the_proxy_the_whole_url(monkeypatch):
    async with listening(proxy := Scripted(HI)) as port:
        monkeypatch.setenv("HTTP_PROXY", f"me:p%40ss@127.0.0.1:{port}")
        transport = transport_for(Upstream(base_url="http://model.test:81/v1"))
        assert await fetch(transport) == (200, b"hi")
        await transport.aclose()
    assert proxy.connections == [
        [b"GET http://model.test:81/v1/x?y=1 HTTP/1.1\r\nhost: model.test:81%b\r\n" % CREDENTIALS]
    ]
