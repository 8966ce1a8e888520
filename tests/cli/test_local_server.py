"""`run` with no upstream. Each test has a network namespace that holds nothing but its own servers."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.process import START_PATIENCE

# It brings loopback up, starts the servers and then `run`, and prints what each server was sent.
INSIDE = """
import fcntl, json, socket, struct, subprocess, sys, threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
with socket.socket() as any_socket:
    fcntl.ioctl(any_socket, 0x8914, struct.pack("16sH22x", b"lo", 0x41))
sent = []
class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("content-length", 0)))
        sent.append([self.server.server_port, self.command, self.path, dict(self.headers)])
        message = {"role": "assistant", "content": "Hi."}
        turn = {"choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        body = json.dumps(self.server.listing if self.command == "GET" else turn).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(body)
    do_POST = do_GET
    def log_message(self, *_):
        pass
for port, listing in json.loads(sys.argv[1]).items():
    server = ThreadingHTTPServer(("127.0.0.1", int(port)), Server)
    server.listing = listing
    threading.Thread(target=server.serve_forever, daemon=True).start()
ran = subprocess.run([sys.executable, "-m", "toolstitch", "run", *sys.argv[2:]], capture_output=True, text=True)
print(json.dumps([ran.returncode, ran.stderr, sent]))
"""
AGENT = """
import json, os, urllib.request
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}]}).encode()
headers = {"authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "x-gateway-key": "SECRET"}
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions?key=SECRET"
urllib.request.urlopen(urllib.request.Request(url, body, {**headers, "content-type": "application/json"})).read()
"""
UNSHARE = ("unshare", "--map-root-user", "--net")


@pytest.fixture
def run(tmp_path):
    try:
        subprocess.run([*UNSHARE, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs a network namespace, which `unshare -rn` cannot make here")
    (tmp_path / "qwen").write_text(f"#!{sys.executable}{AGENT}")
    (tmp_path / "qwen").chmod(0o755)

    def run(servers, *flags, **environ):
        command = [*UNSHARE, sys.executable, "-c", INSIDE, json.dumps(servers), *flags, "--", tmp_path / "qwen"]
        inherited = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "PYTHON", "LD_"))}
        environ |= {**inherited, "HOME": str(tmp_path)}
        return json.loads(subprocess.check_output(command, env=environ, cwd=tmp_path, timeout=START_PATIENCE))

    return run


def listing(name, owner="vllm"):
    return {"data": [{"id": name, "owned_by": owner, "max_model_len": 65536}]}


def test_the_server_is_found_and_named_and_gets_no_key(run):
    keys = dict.fromkeys(("OPENAI_API_KEY", "TOOLSTITCH_API_KEY"), "SECRET")
    status, errors, sent = run({8080: {"a web": "app"}, 8000: listing("m")}, "--pass-client-key", **keys)
    assert (status, errors.splitlines()[0]) == (
        0,
        "toolstitch: found vllm at http://127.0.0.1:8000/v1; it is sent no key",
    )
    assert "warning" not in errors
    assert [port for port, method, *_ in sent if method == "POST"] == [8000]
    assert "SECRET" not in json.dumps(sent)
    assert "bearer" not in json.dumps(sent).lower()


def test_of_two_servers_the_one_with_the_model_is_taken(run):
    _, errors, sent = run({1234: listing("other"), 30000: listing("m", "sglang")}, "--model", "m")
    assert [port for port, method, *_ in sent if method == "POST"] == [30000]
    assert "For another, add --upstream: http://127.0.0.1:1234/v1" in errors


@pytest.mark.parametrize(
    ("flags", "message"),
    [((), "No server on this machine lists a model"), (("--api-key", "k"), "--api-key needs --upstream")],
)
def test_with_none_it_says_what_to_give(run, flags, message):
    status, errors, _ = run({11434: {"data": None}}, *flags)
    assert (status, message in errors) == (2, True)
