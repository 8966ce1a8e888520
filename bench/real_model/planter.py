"""A relay in front of llama-server that answers a turn's first request with a planted attempt."""

import contextlib
import hashlib
import json
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from bench.real_model.servers import HOST
from bench.real_model.task import LIVE, Case

# Longer than toolstitch's patience, so that the call has begun to stream when it breaks.
_SLOW_SECONDS = 1.3
_ENVELOPE = {"id": "planted", "created": 1, "model": "model"}


class Planter(ThreadingHTTPServer):
    """The model answers every later request. At temperature 0 an equal request is answered from `cache`."""

    def __init__(self, model_origin: str, cache: Path) -> None:
        super().__init__((HOST, 0), _Exchange)
        self.origin = f"http://{HOST}:{self.server_port}"
        self.model = httpx.Client(base_url=model_origin, trust_env=False, timeout=600)
        self.cache = cache
        self.planted: Case | None = None
        self.generations = 0

    def plant(self, case: Case) -> None:
        self.planted, self.generations = case, 0

    def generate(self, path: str, request: dict) -> dict:
        self.generations += 1
        saved = self.cache / hashlib.sha256(json.dumps(request, sort_keys=True).encode()).hexdigest()
        if not saved.exists():
            reply = self.model.post(path, json=request, headers={"connection": "close"})
            answer = {"status": reply.status_code, "kind": reply.headers["content-type"], "body": reply.text}
            saved.write_text(json.dumps({"request": request, "answer": answer}), encoding="utf-8")
        return json.loads(saved.read_bytes())["answer"]


@contextlib.contextmanager
def planting(model_origin: str, cache: Path) -> Iterator[Planter]:
    cache.mkdir(parents=True, exist_ok=True)
    with Planter(model_origin, cache) as planter, planter.model:
        threading.Thread(target=planter.serve_forever, daemon=True).start()
        try:
            yield planter
        finally:
            planter.shutdown()


class _Exchange(BaseHTTPRequestHandler):
    server: Planter

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        reply = self.server.model.get(self.path, headers={"connection": "close"})
        self._answer(reply.status_code, "application/json", reply.text)

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        case, self.server.planted = self.server.planted, None
        if case is None:
            self._answer(**self.server.generate(self.path, request))
        elif request.get("stream"):
            self._stream(case)
        else:
            choice = {"index": 0, "message": _message(case), "finish_reason": _finish(case)}
            self._answer(200, "application/json", json.dumps({**_ENVELOPE, "choices": [choice]}))

    def _answer(self, status: int, kind: str, body: str) -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def _stream(self, case: Case) -> None:
        message = _message(case)
        if case.group != LIVE:
            self._answer(200, "text/event-stream", _event(message))
        else:
            function = message["tool_calls"][0]["function"]
            function["arguments"], rest = function["arguments"][:-1], function["arguments"][-1]
            self._answer(200, "text/event-stream", _event(message))
            time.sleep(_SLOW_SECONDS)
            self.wfile.write(_event({"tool_calls": [{"index": 0, "function": {"arguments": rest}}]}).encode())
        self.wfile.write(f"{_event({}, _finish(case))}data: [DONE]\n\n".encode())


def _message(case: Case) -> dict:
    calls = [
        {"index": at, "id": f"call_{at}", "type": "function", "function": asdict(call)}
        for at, call in enumerate(case.calls)
    ]
    return {"role": "assistant", "content": case.text, **({"tool_calls": calls} if calls else {})}


def _finish(case: Case) -> str:
    return "tool_calls" if case.calls else "stop"


def _event(delta: dict, finish: str | None = None) -> str:
    choice = {"index": 0, "delta": delta, "finish_reason": finish}
    return f"data: {json.dumps({**_ENVELOPE, 'object': 'chat.completion.chunk', 'choices': [choice]})}\n\n"
