"""As a new user: install from a git URL, and start an agent, both with the commands on the README's first screen."""

import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

from matrix.install import HERE, install
from matrix.launches import launch

ROOT = HERE.parent
_SECONDS = 1200


def main() -> None:
    install("node")
    block = (ROOT / "README.md").read_text().partition("```sh\n")[2].partition("```")[0]
    installing, starting = (shlex.split(line, comments=True) for line in block.splitlines())
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        programs = _installed(installing, Path(folder))
        command = [re.sub(r"localhost:\d+", f"localhost:{port}", word) for word in starting]
        _, problems = launch(command[-1], [str(programs / command[0]), *command[1:]], port)
    if problems:
        sys.exit("\n".join((f"FAILED: {shlex.join(starting)}", *problems)))
    print(f"ok: {shlex.join(installing)}, and then {shlex.join(starting)}")


def _installed(command: list[str], folder: Path) -> Path:
    """Run the README's `pip install` in a new virtual environment. Returns the folder of its programs."""

    def call(*words: str | Path, cwd: Path = folder) -> None:
        subprocess.run(words, cwd=cwd, timeout=_SECONDS, check=True)

    # A repository of its own, so that what is not yet committed is tested too.
    repository = folder / "repository"
    shutil.copytree(ROOT / "app", repository / "app")
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=false")
    for words in ("init --quiet", "add .", "commit --quiet --message copy"):
        call(*git, *words.split(), cwd=repository)

    call(sys.executable, "-m", "venv", "venv")
    programs = folder / "venv/bin"
    arguments = [word.replace("git+URL", f"git+{repository.as_uri()}") for word in command[1:]]
    # As constraints, the pins install nothing that the package has forgotten to ask for.
    options = ("--quiet", "--disable-pip-version-check", "--no-compile", "--constraint", ROOT / "requirements.txt")
    call(programs / command[0], *arguments, *options)
    shutil.rmtree(repository)
    return programs


if __name__ == "__main__":
    main()
