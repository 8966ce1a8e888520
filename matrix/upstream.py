"""The scripted model's server: it sets the pace of a reply, and kills its connection."""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from matrix import model
from matrix.cells import DRIP_SECONDS, Cell
from matrix.script import Json, RejectedError
from matrix.wires import WIRES
from matrix.wires.wire import frame

# Longer than the default `timeouts.patience`.
PAUSE_SECONDS = 1.5


class Upstream(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, cells: list[Cell]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.cells = {cell.key: cell for cell in cells}
        # It is also the clients' HTTPS proxy, one that forwards nothing, so that a call home is noticed.
        self.calls_out: set[str] = set()


@contextmanager
def scripted_upstream(cells: list[Cell]) -> Iterator[Upstream]:
    with Upstream(cells) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        try:
            yield upstream
        finally:
            upstream.shutdown()


def _pauses(cell: Cell, fragments: list[int], length: int) -> list[tuple[int, float]]:
    """The events that the model waits before, and for how long."""
    if cell.part in DRIP_SECONDS:
        return [(place, DRIP_SECONDS[cell.part] / len(fragments)) for place in fragments]
    if not cell.is_slow:
        return []
    # Before the first call's last fragment, or else in the middle.
    return [(fragments[2] if fragments else length // 2, PAUSE_SECONDS)]


class _Handler(BaseHTTPRequestHandler):
    server: Upstream
    protocol_version = "HTTP/1.1"
    timeout = 120

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        key = self.headers.get("x-api-key") or self.headers.get("authorization", "").removeprefix("Bearer ")
        cell = self.server.cells.get(key)
        if cell is None:
            self._refuse(401, "Unknown key.")
            return
        if urlsplit(self.path).path != f"/{cell.upstream}/v1/{WIRES[cell.upstream_api].path}":
            self._refuse(404, "Not Found")
            return
        cell.trace.user_agent = self.headers.get("user-agent", "")
        cell.trace.language = self.headers.get("x-stainless-lang", "")
        try:
            # A client may hang up on a reply that it cannot read.
            with suppress(ConnectionError):
                self._stream(cell, json.loads(body))
        except RejectedError as error:
            cell.trace.rejections.append(str(error))
            self._refuse(400, str(error))

    def do_GET(self) -> None:
        self._refuse(404, "Not Found")

    def do_CONNECT(self) -> None:
        self.server.calls_out.add(self.path)
        self._refuse(403, "The matrix stays on loopback.")

    def _stream(self, cell: Cell, request: Json) -> None:
        events, turn, errs = model.reply(cell, request)
        has_arguments = WIRES[cell.upstream_api].has_arguments
        fragments = [n for n, event in enumerate(events) if isinstance(event, dict) and has_arguments(event)]
        dies = turn.ending == "dead connection"
        if dies:
            del events[fragments[-1] + 1 :]
        self._begin(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        sent = 0
        for place, seconds in _pauses(cell, fragments, len(events)) if errs else ():
            self._send_chunk(events[sent:place])
            time.sleep(seconds)
            sent = place
        self._send_chunk(events[sent:])
        if not dies:
            self._send_chunk([])

    def _send_chunk(self, events: list[Json | str]) -> None:
        data = "".join(map(frame, events)).encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))

    def _refuse(self, status: int, message: str) -> None:
        body = json.dumps({"error": {"type": "invalid_request_error", "message": message}}).encode()
        self._begin(status, {"content-type": "application/json", "content-length": str(len(body))})
        self.wfile.write(body)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {**headers, "connection": "close"}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, format: str, *args: object) -> None:
        """The cells record what matters."""
