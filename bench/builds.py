"""The builds of toolstitch that are measured: this checkout, pure and compiled, and the last release."""

import hashlib
import subprocess
import sys
from pathlib import Path

from tools import HOME, ROOT, installed, made_once, set_up

RELEASE = "6caab9d"


def checkout_version() -> str:
    return subprocess.check_output(["git", "-C", ROOT, "describe", "--always", "--dirty"], text=True).strip()


def _pins(checkout: Path) -> list[str]:
    return (checkout / "requirements.txt").read_text().splitlines()


def dependencies() -> Path:
    """It holds no toolstitch, so only the one on PYTHONPATH can run."""
    return installed("dependencies", _pins(ROOT))


def with_the_sdk() -> Path:
    """The same, with the OpenAI SDK that the tests use."""
    sdk = [pin for pin in (ROOT / "requirements-dev.txt").read_text().splitlines() if pin.startswith("openai==")]
    return installed("sdk", [*_pins(ROOT), *sdk])


def compiled_build() -> Path:
    """Built again whenever the source has changed."""
    files = [path for path in sorted((ROOT / "app").rglob("*")) if path.is_file() and path.suffix != ".pyc"]
    source = b"".join(path.read_bytes() for path in (ROOT / "pyproject.toml", *files))
    home = HOME / "compiled"
    with made_once(home, hashlib.sha256(source).hexdigest()) as is_due:
        if is_due:
            set_up(sys.executable, ROOT / "scripts/compile.py", home)
    return home


def released_build() -> tuple[Path, Path]:
    """The release's dependencies, and its source for PYTHONPATH."""
    source = HOME / "released-source"
    with made_once(source, RELEASE) as is_due:
        if is_due:
            set_up("git", "-C", ROOT, "archive", "--output", source / "release.tar", RELEASE)
            set_up("tar", "--extract", "--file", source / "release.tar", "--directory", source)
    if _pins(source) == _pins(ROOT):
        return dependencies(), source / "app"
    return installed("released-dependencies", _pins(source)), source / "app"
