"""Install the pinned clients into .tools/, once."""

import hashlib
import json
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matrix.plan import all_cells, is_in_the_subset
from matrix.roster import CLIENTS, Client

HERE = Path(__file__).resolve().parent
PINS = HERE / "pins"
TOOLS = (HERE.parent / ".tools" / "matrix").resolve()
NODE_MODULES = TOOLS / "node/node_modules"
# Node 22, Claude Code and opencode come as a package for each processor.
PLATFORM = "linux-arm64" if platform.machine() == "aarch64" else "linux-x64"
NODE = NODE_MODULES / f"node-{PLATFORM}/bin/node"
_SECONDS = 1200
# The agents that only `matrix.launches` runs, by recipe: the package, and its program.
_FROM_NPM = {
    "cline": ("cline", f"@cline/cli-{PLATFORM}/bin/cline"),
    "cn": ("@continuedev/cli", ".bin/cn"),
    "copilot": ("@github/copilot", f"@github/copilot-{PLATFORM}/copilot"),
    "kilo": (f"@kilocode/cli-{PLATFORM}", f"@kilocode/cli-{PLATFORM}/bin/kilo"),
}
_FROM_PYPI = {"aider": "aider-chat", "mini": "mini-swe-agent", "openhands": "openhands", "vibe": "mistral-vibe"}
# An install script would have put these in .bin.
_BINARIES = {"claude": f"@anthropic-ai/claude-code-{PLATFORM}/claude", "opencode": f"opencode-{PLATFORM}/bin/opencode"}
_NPM_INSTALL = ("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error")


def program_of(agent: str) -> Path:
    if agent in _FROM_NPM:
        return TOOLS / agent / "node_modules" / _FROM_NPM[agent][1]
    if agent in (*_FROM_PYPI, "crush"):
        return TOOLS / agent / "conda/bin" / agent
    return NODE_MODULES / _BINARIES.get(agent, f".bin/{agent}")


def install_agent(agent: str, version: str) -> None:
    install("crush" if agent == "crush" else "node")
    folder = TOOLS / agent
    stamp, wanted = folder / "installed", f"{version} {folder}"
    if agent not in (*_FROM_NPM, *_FROM_PYPI) or (stamp.exists() and stamp.read_text() == wanted):
        return
    print(f"Installing {agent} {version} into .tools/matrix ...", flush=True)
    folder.mkdir(exist_ok=True)
    if agent in _FROM_NPM:
        _run(folder, *_NPM_INSTALL, "--prefix", folder, f"{_FROM_NPM[agent][0]}@{version}")
    else:
        python = folder / "conda/bin/python"
        if not python.exists():
            # The one version that they all take.
            _run(
                folder, "micromamba", "create", "-y", "-p", folder / "conda", "-c", "conda-forge", "python=3.12", "pip"
            )
        _run(folder, python, "-m", "pip", "install", "--no-compile", f"{_FROM_PYPI[agent]}=={version}")
    stamp.write_text(wanted)


def install_all(clients: Iterable[Client]) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(install, {client.environment for client in clients}))


def install(environment: str) -> None:
    folder = TOOLS / environment
    pins = (
        [PINS / "package.json", PINS / "package-lock.json"] if environment == "node" else [PINS / f"{environment}.txt"]
    )
    # A virtual environment survives neither a move nor a new Python.
    inputs = b"".join(pin.read_bytes() for pin in pins) + bytes(folder) + sys.version.encode()
    stamp, wanted = folder / "installed", hashlib.sha256(inputs).hexdigest()
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing the {environment} clients into .tools/matrix ...", flush=True)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if environment == "node":
        for pin in pins:
            shutil.copy(pin, folder)
        # It follows the lock. `npm ci` would also refuse one that lacks another platform's binaries.
        _run(folder, *_NPM_INSTALL, "--no-save")
    elif environment == "crush":
        # Its npm package only downloads it from elsewhere.
        _run(folder, "micromamba", "create", "-y", "-p", folder / "conda", "-c", "conda-forge", "-f", pins[0])
    else:
        _run(folder, sys.executable, "-m", "venv", folder)
        pip = (folder / "bin/python", "-m", "pip", "install", "--disable-pip-version-check")
        _run(folder, *pip, "--no-deps", "--no-compile", "-r", pins[0])
    stamp.write_text(wanted)


def _run(folder: Path, *command: str | Path) -> None:
    try:
        subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=_SECONDS, check=True)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stderr}\nThe set-up of {folder} failed; the cause is above.")
    except (OSError, subprocess.TimeoutExpired) as error:
        sys.exit(f"The set-up of {folder} failed: {error}")


def versions(client: Client) -> dict[str, str]:
    if client.environment == "node":
        pinned = json.loads((PINS / "package.json").read_text())["dependencies"]
    else:
        lines = (PINS / f"{client.environment}.txt").read_text().splitlines()
        pinned = dict(line.split()[0].split("==") for line in lines)
    return {package: pinned[package] for package in client.packages}


if __name__ == "__main__":
    install_all(client for client in CLIENTS if any(map(is_in_the_subset, all_cells(client))))
