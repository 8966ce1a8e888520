"""Start llama-server and the proxies on loopback, and stop them afterwards."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import httpx

HOST = "127.0.0.1"
_START_SECONDS = 120


@contextlib.contextmanager
def serving(command: list[str], health: str, log: Path) -> Iterator[str]:
    """Yields the server's origin once it is ready."""
    with socket.create_server((HOST, 0)) as listener:
        port = listener.getsockname()[1]
    origin = f"http://{HOST}:{port}"
    # None of the user's keys, proxies or settings may change a default.
    environment = {name: os.environ[name] for name in ("PATH", "PYTHONPATH") if name in os.environ}
    with log.open("wb") as output:
        child = subprocess.Popen(
            [*command, "--host", HOST, "--port", str(port)],
            cwd=log.parent,
            env={**environment, "HOME": str(log.parent)},
            stdout=output,
            stderr=output,
        )
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(origin + health):
            if child.poll() is not None or time.monotonic() > deadline:
                sys.exit(f"{command[0]} did not start; see {log}")
            time.sleep(0.2)
        yield origin
    finally:
        child.terminate()
        child.wait()


def _answers(url: str) -> bool:
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False
