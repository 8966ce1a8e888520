"""With only `--upstream`, take Claude Code and Codex through a job on a real llama.cpp and a real Ollama.

A relay stands between the proxy and the server. It hands each request to the server. A refusal goes back as it came,
and only for a request that the server took does the matrix's scripted model answer. It is not part of CI:

    micromamba create -y -p .tools/servers -c conda-forge 'llama.cpp=9222=cpu*' 'ollama=0.24.0=cpu*' python=3.12 pip
    .tools/servers/bin/pip install gguf huggingface-hub
    .tools/servers/bin/python bench/real_servers/tiny_model.py .tools/tiny.gguf
    PATH=$PATH:$PWD/.tools/servers/bin .venv/bin/python -m bench.real_servers.check .tools/tiny.gguf
"""

import argparse
import json
import re
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import httpx

from bench.real_model.servers import HOST, serving
from matrix import agents
from matrix.cells import Cell
from matrix.drive import Stage
from matrix.install import NODE, TOOLS, install
from matrix.mistakes import NONE
from matrix.processes import bare_environment, running
from matrix.roster import CLIENTS
from matrix.script import RejectedError
from matrix.upstream import Upstream, _Handler
from matrix.verdict import Ending, ending
from matrix.wires import WIRES

MODEL = "tiny"
WINDOW = "65536"
AGENTS = ("claude-code", "codex")
_SECONDS = 280
_reports_an_error = re.compile(r'^(event: (error|response\.failed)|error:|(data: )?\{"error")', re.MULTILINE).search


class Relay(Upstream):
    """The scripted upstream of one job, which first has a real server take each request."""

    def __init__(self, origin: str, cell: Cell) -> None:
        super().__init__([cell])
        self.RequestHandlerClass = _Relaying
        self.origin, self.cell = origin, cell
        # For each request: its route, and the server's words if it refused.
        self.answers: list[tuple[str, str]] = []


class _Relaying(_Handler):
    server: Relay

    def do_GET(self) -> None:  # noqa: N802
        self._hand_back(self._ask_the_server(b""))

    def do_POST(self) -> None:  # noqa: N802
        body = self.rfile.read(int(self.headers["content-length"]))
        reply, route = self._ask_the_server(body), urlsplit(self.path).path
        api = next((api for api, wire in WIRES.items() if route == f"/v1/{wire.path}"), None)
        is_taken = reply.is_success and not _reports_an_error(reply.text)
        self.server.answers.append((route, "" if is_taken else f"{reply.status_code} {reply.text[-400:]}"))
        if not (is_taken and api):
            self._hand_back(reply)
            return
        self.server.cell.upstream_api = api
        try:
            self._stream(self.server.cell, json.loads(body))
        except RejectedError as error:
            self.server.cell.trace.rejections.append(str(error))
            self._refuse(400, str(error))

    def send_response(self, code: int, message: str | None = None) -> None:
        """With the real server's name, or none if it gives none."""
        self.send_response_only(code, message)
        if name := getattr(self, "_server_name", None):
            self.send_header("server", name)

    def _ask_the_server(self, body: bytes) -> httpx.Response:
        headers = {name: value for name, value in self.headers.items() if name.lower() != "host"}
        url = self.server.origin + self.path
        reply = httpx.request(self.command, url, headers=headers, content=body, timeout=_SECONDS, trust_env=False)
        self._server_name = reply.headers.get("server")
        return reply

    def _hand_back(self, reply: httpx.Response) -> None:
        content_type = reply.headers.get("content-type", "text/plain")
        self._begin(reply.status_code, {"content-type": content_type, "content-length": str(len(reply.content))})
        self.wfile.write(reply.content)


@contextmanager
def llamacpp(model: Path, home: Path) -> Iterator[str]:
    options = ("--alias", MODEL, "--jinja", "--offline", "--no-warmup", "-c", WINDOW, "-np", "1", "-t", "1")
    with serving(["llama-server", "-m", str(model), *options], "/health", home / "server.log") as origin:
        yield origin


@contextmanager
def ollama(model: Path, home: Path) -> Iterator[str]:
    with socket.create_server((HOST, 0)) as spare:
        origin = f"http://{HOST}:{spare.getsockname()[1]}"
    settings = {"OLLAMA_HOST": origin, "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": WINDOW}
    environment = bare_environment(home) | settings
    # Ollama reads no Jinja. This is its own template for a model that has tools and does not think.
    (home / "Modelfile").write_text(f"FROM {model}\nRENDERER qwen3-coder\nPARSER qwen3-coder\nPARAMETER num_thread 1\n")
    with running(["ollama", "serve"], home, environment, home / "server.log"):
        for _ in range(_SECONDS):
            with suppress(httpx.TransportError):
                httpx.get(origin, trust_env=False)
                break
            time.sleep(1)
        subprocess.run(["ollama", "create", MODEL], cwd=home, env=environment, capture_output=True, check=True)
        yield origin


SERVERS = {"llamacpp": llamacpp, "ollama": ollama}


def job_passes(server: str, origin: str, agent: str, home: Path) -> bool:
    client = next(each for each in CLIENTS if each.name == agent)
    cell = Cell("sound", client, client.apis[0], client.apis[0], NONE, "proxy", client.tool, model=MODEL)
    log = home.with_name(f"{agent}-proxy.log")
    with Relay(origin, cell) as relay:
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        command = [sys.executable, "-m", "toolstitch", "serve", "--upstream", f"{relay.url}/v1"]
        with serving(command, "/readyz", log) as proxy:
            # Any schema of Claude Code's usual tools may be the one that is refused, so it gets them all.
            more = ("--tools", "default") if agent == "claude-code" else ()
            agents.do_job(cell, f"{proxy}/v1", home, Stage(relay.url, proxy, home).environment(home), more)
        relay.shutdown()

    is_recognised = f"profile={server}" in log.read_text()
    # A refusal that the proxy cured is no failure. One that reached the agent is, even if the agent got round it.
    statuses = re.findall(r"\bstatus=(\d+)", "".join(re.findall(r".*method=POST.*", log.read_text())))
    is_served = bool(statuses) and set(statuses) == {"200"}
    passes = ending(cell) is Ending.DONE and is_recognised and is_served
    print(f"{'ok' if passes else 'FAILED'}: {agent} on {server}: {ending(cell).name}, recognised: {is_recognised}")
    print(f"  the agent got: {' '.join(statuses)} {cell.trace.error}")
    for route, refusal in relay.answers:
        print(f"  {route}: {refusal or 'taken'}", flush=True)
    return passes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", type=Path, help="the file that tiny_model.py wrote")
    parser.add_argument("--server", choices=SERVERS, action="append")
    parser.add_argument("--agent", choices=AGENTS, action="append")
    options = parser.parse_args()
    if not NODE.exists():
        install("node")
    folder = Path(tempfile.mkdtemp(prefix="real-servers-", dir=TOOLS))
    results = []
    for server in options.server or SERVERS:
        home = folder / server
        home.mkdir()
        with SERVERS[server](options.model.resolve(), home) as origin:
            results += [job_passes(server, origin, agent, home / agent) for agent in options.agent or AGENTS]
    print(f"{sum(results)} of {len(results)} jobs passed. The logs are in {folder}.")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
