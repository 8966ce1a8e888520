"""The real toolstitch command, in front of the scripted upstream."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import toolstitch
from matrix.cells import Cell
from matrix.processes import bare_environment, running
from matrix.script import Json

_START_SECONDS = 120


@contextmanager
def serving(upstream_url: str, cells: list[Cell], folder: Path) -> Iterator[str]:
    """Yield the proxy's address."""
    upstreams = {cell.upstream: _settings(cell, upstream_url) for cell in cells}
    config, log = folder / "proxy.yaml", folder / "proxy.log"
    config.write_text(json.dumps({"upstreams": upstreams}))
    command = [sys.executable, "-m", "toolstitch", "serve", "--config", str(config)]
    environment = {**bare_environment(folder), "PYTHONPATH": str(Path(toolstitch.__file__).parent.parent)}
    with running([*command, "--port", "0", "--log-format", "json"], folder, environment, log) as process:
        yield _address(process, log)


def _settings(cell: Cell, upstream_url: str) -> Json:
    settings: Json = {"base_url": f"{upstream_url}/{cell.upstream}/v1"}
    if cell.demand:
        settings["profile"] = cell.demand.profile
    if cell.part == "signatures":
        settings["quirks"] = {"api": cell.upstream_api}
    return settings


def _address(process: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + _START_SECONDS
    while process.poll() is None and time.monotonic() < deadline:
        for line in log.read_text().split("\n")[:-1]:
            if '"listening"' in line:
                return str(json.loads(line)["base_url"]).removesuffix("/v1")
        time.sleep(0.05)
    sys.exit(f"{log.read_text()}\nThe proxy did not start.")
