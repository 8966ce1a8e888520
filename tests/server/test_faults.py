"""Faults of the upstream and of the client, over real sockets."""

import gzip
import json
import socket
import ssl
import time

import httpx
import pytest
import trustme

from tests.support.streams import END, ROLE, call, chat_stream, chunk, read_stream
from tests.support.upstream import ONE_ATTEMPT, eventually, scripted_upstream
from toolstitch.calls.ledger import Ledger

STREAM = {"model": "m", "messages": [], "stream": True}
GOOD = chat_stream(call('{"a":1}', "t", index=0, id="c1"))
HALF = ROLE + call('{"a":', "t", index=0, id="c1")


def error_of(reply):
    return read_stream("chat", reply.content).error if reply.is_success else reply.json()["error"]


def ask(proxy):
    return proxy.post("/chat/completions", json=STREAM)


def raw_request(proxy, body=None, declared=None):
    body = json.dumps(STREAM).encode() if body is None else body
    connection = socket.create_connection(("127.0.0.1", proxy.base_url.port))
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    connection.sendall(head + b"Content-Length: %d\r\n\r\n%b" % (declared or len(body), body))
    return connection


def large_request():
    """Far more than the kernel's socket buffers hold."""
    return json.dumps({**STREAM, "user": "x" * (40 << 20)}).encode()


def tls_context(ca_file):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(ca_file)
    return context


def test_the_upstream_refuses(start_proxy):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        reply = ask(start_proxy(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1"))
    assert (reply.status_code, error_of(reply)["code"]) == (502, "upstream_unreachable")


def test_tls_fails_until_the_authority_is_trusted(start_proxy, tmp_path):
    with scripted_upstream(tls_context(tmp_path / "ca.pem")) as secure:
        secure.streams(GOOD)
        assert "CERTIFICATE_VERIFY_FAILED" in error_of(ask(start_proxy(base_url=secure.url)))["message"]
        assert error_of(ask(start_proxy(base_url=secure.url, ca_file=tmp_path / "ca.pem"))) is None


def test_an_outbound_proxy_is_honoured_except_for_no_proxy(upstream, start_proxy, monkeypatch):
    upstream.streams(GOOD)
    upstream.RequestHandlerClass.do_CONNECT = lambda exchange: (tunnels.append(exchange.path), exchange.reply(b"", 403))
    tunnels, target = [], upstream.url.replace("http:", "https:")
    monkeypatch.setenv("HTTPS_PROXY", upstream.url.removesuffix("/v1"))
    # With no profile, recognition would open tunnels of its own.
    assert "outbound proxy" in error_of(ask(start_proxy(base_url=target, profile="none")))["message"]
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert "Could not connect" in error_of(ask(start_proxy(base_url=target)))["message"]
    assert tunnels == [f"127.0.0.1:{upstream.server_port}"]


@pytest.mark.parametrize(
    ("script", "status", "code", "setting"),
    [
        (lambda up: up.hang(), 504, "upstream_timeout", "timeouts.headers"),
        (lambda up: (up.start(), up.hang()), 504, "upstream_timeout", "timeouts.idle"),
        (lambda up: (up.start(), up.write(HALF), up.hang()), 200, "upstream_timeout", "timeouts.idle"),
        (lambda up: up.die(), 502, "upstream_truncated", ""),
        (lambda up: (up.start(), up.write(HALF), up.die()), 200, "upstream_truncated", ""),
        (
            lambda up: (up.start(), up.write(GOOD.replace(b"data: [DONE]", b"")), up.die()),
            200,
            "upstream_truncated",
            "",
        ),
        (lambda up: (up.wfile.write(b"SSH-2.0\r\n\r\n"), up.die()), 502, "upstream_invalid", ""),
        (lambda up: up.reply(b"<html>Sign in</html>", content_type="text/html"), 502, "upstream_invalid", ""),
        (lambda up: up.stream(b"not gzip", Content_Encoding="gzip"), 502, "upstream_invalid", ""),
        (
            lambda up: up.stream(gzip.compress(b":\n" * 10**6), Content_Encoding="gzip"),
            502,
            "limit_exceeded",
            "max_decompressed_bytes",
        ),
    ],
    ids=[
        "hangs-before-headers",
        "hangs-after-headers",
        "hangs-in-a-call",
        "dies-at-once",
        "dies-in-a-call",
        "dies-after-finish",
        "not-http",
        "html",
        "bad-gzip",
        "gzip-bomb",
    ],
)
def test_an_upstream_fault_is_an_error_that_names_it(upstream, start_proxy, script, status, code, setting):
    upstream.script = script
    timeouts = {setting.removeprefix("timeouts."): 0.5} if code == "upstream_timeout" else {}
    proxy = start_proxy({"limits": {"max_decompressed_bytes": 100_000}}, timeouts=timeouts, quirks=ONE_ATTEMPT)
    reply = ask(proxy)
    error = error_of(reply)
    assert (reply.status_code, error["code"], len(upstream.requests)) == (status, code, 1)
    assert setting in error["message"]
    assert error["message"].count("Upstream 'up'") == 1
    eventually(lambda: not proxy.service.relays)


def test_gzip_is_repaired(upstream, start_proxy):
    upstream.script = lambda up: up.stream(gzip.compress(GOOD), Content_Encoding="gzip")
    reply = ask(start_proxy())
    assert "content-encoding" not in reply.headers
    assert read_stream("chat", reply.content).calls[0].arguments == '{"a":1}'


def test_an_html_error_page_is_relayed_but_cannot_run(upstream, start_proxy):
    upstream.script = lambda up: up.reply(b"<script>x</script>", 503, "text/html")
    reply = ask(start_proxy())
    assert (reply.status_code, reply.text) == (503, "<script>x</script>")
    assert "sandbox" in reply.headers["content-security-policy"]


def test_a_stream_that_ended_well_survives_a_connection_that_dies_at_once(upstream, start_proxy):
    head = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    upstream.script = lambda up: (up.wfile.write(head + b"%x\r\n%b\r\n" % (len(GOOD), GOOD)), up.die())
    proxy = start_proxy()
    assert [error_of(ask(proxy)) for _ in range(20)] == [None] * 20


def test_a_cut_download_does_not_look_whole(upstream, start_proxy):
    upstream.script = lambda up: (up.start("audio/mpeg"), up.write(b"half"), up.die())
    with pytest.raises(httpx.RemoteProtocolError):
        start_proxy().get("/files/f/content")


@pytest.mark.parametrize(
    "script",
    [lambda up: None, lambda up: up.start(), lambda up: (up.start(), up.write(HALF))],
    ids=["before-headers", "after-headers", "in-a-call"],
)
def test_a_client_that_leaves_closes_a_silent_upstream(upstream, start_proxy, script):
    reached = []
    upstream.script = lambda up: (script(up), reached.append(True), up.hang())
    proxy = start_proxy()
    with raw_request(proxy):
        eventually(lambda: reached)
    eventually(lambda: upstream.requests[0].closed_by_proxy and not proxy.service.relays)


def test_a_large_request_arrives_whole(upstream, start_proxy):
    upstream.streams(GOOD)
    request = large_request()
    reply = start_proxy().post("/chat/completions", content=request, headers={"content-type": "application/json"})
    assert (error_of(reply), upstream.requests[0].body == request) == (None, True)


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
def test_a_request_that_its_client_left_is_not_sent_to_its_end(start_proxy, tmp_path, tls):
    def script(up):
        eventually(lambda: not proxy.service.relays)
        received.append(sum(map(len, up.body_chunks())))

    context, request, received = tls_context(tmp_path / "ca.pem"), large_request(), []
    with scripted_upstream(context if tls else None) as upstream:
        upstream.reads_body, upstream.script = False, script
        proxy = start_proxy(base_url=upstream.url, ca_file=tmp_path / "ca.pem")
        with raw_request(proxy, request):
            eventually(lambda: upstream.requests)
        assert eventually(lambda: received)[0] < len(request)


def test_an_upload_that_the_upstream_stopped_reading_times_out(upstream, start_proxy):
    answered = []
    upstream.reads_body, upstream.script = False, lambda _: eventually(lambda: answered)
    reply = start_proxy(timeouts={"headers": 0.5}).post("/files", content=large_request())
    answered.append(True)
    assert (reply.status_code, "timeouts.headers" in reply.text) == (504, True)


def test_a_client_that_leaves_during_its_body_costs_nothing(upstream, start_proxy):
    proxy = start_proxy()
    with raw_request(proxy, b'{"model"', declared=100):
        eventually(lambda: proxy.service.relays)
    eventually(lambda: not proxy.service.relays)
    assert upstream.requests == []


def test_a_client_that_does_not_read_holds_the_upstream_back(upstream, start_proxy):
    piece, count, written = chunk({"content": "x"}, padding="y" * 100_000), 1000, []

    def script(up):
        up.start()
        for number in range(count):
            up.write(piece)
            written.append(number)
        up.write(END)
        up.write(b"")

    def stalled():
        before = len(written)
        time.sleep(0.3)
        return before == len(written) > 0

    upstream.script = script
    with start_proxy().stream("POST", "/chat/completions", json=STREAM) as reply:
        eventually(stalled)
        # What fits in the kernel's four socket buffers is far less than half of the 100 MB.
        assert len(written) < count / 2
        assert sum(line.count("padding") for line in reply.iter_lines()) == count


def test_a_body_over_the_limit_is_refused_before_it_is_sent(start_proxy):
    with raw_request(start_proxy(), b"", declared=65 << 20) as connection, connection.makefile("rb") as reply:
        assert b"413" in reply.readline()


def test_too_many_open_requests(upstream, start_proxy):
    upstream.script = lambda up: up.hang()
    proxy = start_proxy({"limits": {"max_streams": 1}})
    with raw_request(proxy):
        eventually(lambda: upstream.requests)
        reply = ask(proxy)
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
    assert "limits.max_streams" in reply.text


def test_a_bug_in_a_repair_fails_one_request_and_is_logged(upstream, start_proxy, monkeypatch, caplog):
    upstream.streams(GOOD)
    proxy = start_proxy()
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "judge", lambda *_, **__: 1 / 0)
        assert error_of(ask(proxy))["code"] == "internal_error"
    assert any(record.exc_info and record.exc_info[0] is ZeroDivisionError for record in caplog.records)
    assert error_of(ask(proxy)) is None


def test_an_offer_to_upgrade_to_h2c_keeps_its_body(upstream, start_proxy):
    upstream.script = lambda up: up.stream(GOOD, X_Long="x" * 9000)
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAEAAEAA"}
    proxy = start_proxy()
    for _ in range(2):
        assert error_of(proxy.post("/chat/completions", json=STREAM, headers=offer)) is None
    assert upstream.requests[-1].json == STREAM


def test_a_client_that_never_reads_again_is_dropped(upstream, start_proxy):
    def script(up):
        up.start()
        for _ in range(1000):
            up.write(chunk({"content": "x"}, padding="y" * 100_000))

    upstream.script = script
    proxy = start_proxy(timeouts={"idle": 0.5})
    with raw_request(proxy) as connection:
        eventually(lambda: upstream.requests and not proxy.service.relays)
        with pytest.raises(ConnectionError):
            eventually(lambda: connection.send(b" ") and False)
