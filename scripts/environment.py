"""Set up .venv from the pinned requirements, once, with nothing but Python."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def prepare(requirements: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"toolstitch needs Python 3.11 or later; this is {sys.version.split()[0]}.")
    inputs = (ROOT / requirements).read_bytes() + (ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)
    stamp, wanted = VENV / f"{requirements}.installed", hashlib.sha256(inputs).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {requirements} into .venv ...", file=sys.stderr)
    install = [str(PYTHON), "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if not sys.dont_write_bytecode:
        # Most modules are never imported, and Python compiles the others on first use.
        install.append("--no-compile")
    for command in ([sys.executable, "-m", "venv", str(VENV)], [*install, "-r", requirements, "-e", "."]):
        if subprocess.call(command, cwd=ROOT):
            sys.exit("The set-up failed; the cause is above.")
    stamp.write_text(wanted)


def become(*arguments: str) -> None:
    """Hand over to .venv's Python, so that signals and the exit code are its own."""
    command = [str(PYTHON), *arguments]
    if os.name == "nt":
        sys.exit(subprocess.call(command))
    os.execv(PYTHON, command)


if __name__ == "__main__":
    prepare(sys.argv[1])
