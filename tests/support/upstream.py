"""An upstream on a real loopback socket, which does what each test scripts."""

import json
import select
import socket
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

PATIENCE = 20
ONE_ATTEMPT = {"retries": 0, "release": "live"}


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def is_look(method, headers):
    """Whether the proxy asks for the model list, to recognise the server."""
    return method == "GET" and headers.get("user-agent") == "toolstitch"


def with_no_list(answer):
    """A mock transport to a server that is not recognised. `answer` gets every other request."""
    return httpx.MockTransport(lambda sent: httpx.Response(404) if is_look(sent.method, sent.headers) else answer(sent))


class Exchange(BaseHTTPRequestHandler):
    """One request. A script gets it as its only argument."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        self.body = b""
        self.closed_by_proxy = False
        if is_look(self.command, self.headers):
            self.server.looks.append((self.path, self.headers))
            self.server.listing(self)
            return
        self.server.requests.append(self)
        if self.server.reads_body:
            self.body = b"".join(self.body_chunks())
        self.server.bodies.append(self.body)
        self.server.script(self)

    do_GET = do_POST = do_DELETE = do_PUT = serve  # noqa: N815

    @property
    def json(self):
        return json.loads(self.body)

    def body_chunks(self):
        if "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
            return
        left = int(self.headers.get("Content-Length", 0))
        while left and (data := self.rfile.read1(left)):
            left -= len(data)
            yield data

    def reply(self, body, status=200, content_type="application/json", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self._head(status, {"Content-Type": content_type, "Content-Length": len(body), **headers})
        self.wfile.write(body)

    def start(self, content_type="text/event-stream", **headers):
        self._head(200, {"Content-Type": content_type, "Transfer-Encoding": "chunked", **headers})

    def write(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def stream(self, data, **headers):
        self.start(**headers)
        self.write(data)
        self.write(b"")

    def die(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)

    def hang(self):
        """Stay silent until the proxy hangs up."""
        self.close_connection = True
        self.closed_by_proxy = bool(select.select([self.connection], [], [], PATIENCE * 2)[0])

    def _head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            for each in value if isinstance(value, list) else [value]:
                self.send_header(name.replace("_", "-"), str(each))
        self.end_headers()


class ScriptedUpstream(ThreadingHTTPServer):
    request_queue_size = 256
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Exchange)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests = []
        # One connection's requests share a handler, which has only the last body.
        self.bodies = []
        self.reads_body = True
        self.script = None
        # The proxy's own requests for the model list are kept and answered apart.
        self.looks = []
        self.listing = lambda exchange: exchange.reply({}, 404, Connection="close")

    def streams(self, data):
        self.script = lambda exchange: exchange.stream(data)

    def handle_error(self, request, client_address):
        """The proxy may hang up at any time."""


@contextmanager
def scripted_upstream(tls=None):
    with ScriptedUpstream() as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http:", "https:")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
