"""Put clients through their jobs, and note each outcome in its cell."""

import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import certifi

from matrix import agents
from matrix.cells import Cell
from matrix.install import HERE, NODE, NODE_MODULES, TOOLS
from matrix.processes import bare_environment, finish
from matrix.script import Json

_SECONDS = 900
_NO_CALLS_OUT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "METADATA_SERVER_DETECTION": "none",
    "OTEL_SDK_DISABLED": "true",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    # In any other mode, LiteLLM reads the nearest .env file.
    "LITELLM_MODE": "PRODUCTION",
}


@dataclass(frozen=True)
class Stage:
    upstream: str
    proxy: str
    scratch: Path

    def base_url(self, cell: Cell) -> str:
        return f"{self.upstream if cell.route == 'direct' else self.proxy}/{cell.upstream}/v1"

    def environment(self, home: Path) -> dict[str, str]:
        bare = bare_environment(home)
        only_loopback = {"HTTPS_PROXY": self.upstream, "NO_PROXY": "127.0.0.1", "NODE_USE_ENV_PROXY": "1"}
        return {**bare, **_NO_CALLS_OUT, **only_loopback, "PATH": f"{NODE.parent}:{bare['PATH']}"}


def batches(cells: list[Cell]) -> Iterator[list[Cell]]:
    """The jobs of each process. One takes all of a library's, since importing it costs more than they do."""
    for client in dict.fromkeys(cell.client for cell in cells):
        own = [cell for cell in cells if cell.client is client]
        yield from [own] if client.driver else ([cell] for cell in own)


def run(batch: list[Cell], stage: Stage) -> None:
    if batch[0].client.driver:
        _run_library(batch, stage)
    else:
        _run_program(batch[0], stage)


def _run_program(cell: Cell, stage: Stage) -> None:
    home = stage.scratch / cell.key
    agents.do_job(cell, stage.base_url(cell), home, stage.environment(home))
    shutil.rmtree(home, ignore_errors=True)


def _run_library(cells: list[Cell], stage: Stage) -> None:
    client, folder = cells[0].client, stage.scratch / cells[0].key
    folder.mkdir()
    (folder / "jobs.json").write_text(json.dumps([_job(cell, stage) for cell in cells]))
    if client.environment == "node":
        # Node looks for packages beside the script.
        (folder / "node_modules").symlink_to(NODE_MODULES)
        command = [str(NODE), str(shutil.copy(HERE / "clients/node.mjs", folder)), client.driver]
    else:
        command = [str(TOOLS / client.environment / "bin/python"), "-m", f"matrix.clients.{client.driver}"]
    environment = {
        **stage.environment(folder),
        "SSL_CERT_FILE": _one_certificate(folder),
        "PYTHONPATH": str(HERE.parent),
    }
    log = folder / "log"
    code = finish(command, folder, environment, log, _SECONDS)
    if code != 0:
        print(f"{client.name} {'hung' if code is None else f'exited with {code}'}:\n{log.read_text()[-2000:]}")
        return
    for cell, outcome in zip(cells, json.loads((folder / "outcomes.json").read_text()), strict=True):
        vars(cell.trace).update(outcome, has_reported=True)


def _one_certificate(folder: Path) -> str:
    """Nothing here uses TLS, yet each SDK client reads every trusted root, which takes longer than its job."""
    path = folder / "root.pem"
    path.write_text("".join(certifi.contents().partition("-----END CERTIFICATE-----\n")[:2]))
    return str(path)


def _job(cell: Cell, stage: Stage) -> Json:
    return {
        "key": cell.key,
        "base_url": stage.base_url(cell),
        "api": cell.api,
        "model": cell.model,
        "is_long": cell.part == "long",
        "stored": cell.must_send == "previous_response_id",
    }
