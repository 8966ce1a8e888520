"""Install the wheel away from the checkout, and run `sdk_turns.py` under the SDKs of the matrix's environment.

Run it as `python -m tests.inprocess.from_wheel [PYTHON]`. PYTHON is that of another environment with those SDKs.
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from matrix.install import TOOLS, install
from tests.support.streams import call, chat_stream
from tests.support.upstream import scripted_upstream

ROOT = Path(__file__).resolve().parents[2]
DEPENDENCIES = str(Path(orjson.__file__).parents[1])
# Releases that know nothing of httpx2, and what only they need.
ON_HTTPX = ["openai==1.109.1", "anthropic==0.69.0", "distro==1.9.0", "sniffio==1.3.1", "tqdm==4.67.1"]
# Two calls with no index, the second in Python's syntax.
SAVED_TURN = chat_stream(call('{"city":"Paris"}', "weather", id="c1"), call("{'city': 'Tokyo'}", "weather", id="c2"))
_SECONDS = 600


def speak_only_chat(exchange):
    if "/chat/completions" not in exchange.path:
        exchange.reply({"detail": "Not Found"}, 404)
    elif exchange.json["model"] == "silent":
        exchange.hang()
    elif exchange.json["model"] == "forbidden":
        exchange.reply({"error": {"message": "Wrong key."}}, 401)
    else:
        exchange.stream(SAVED_TURN)


def the_matrixs_python():
    install("python")
    return TOOLS / "python/bin/python"


def main(python):
    with tempfile.TemporaryDirectory() as name, scripted_upstream() as upstream, socket.socket() as unused:
        folder = Path(name)
        upstream.script = speak_only_chat
        unused.bind(("127.0.0.1", 0))
        dead_url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        pip = [python, "-I", "-m", "pip", "--quiet", "--disable-pip-version-check", "install", "--no-deps"]
        # pip builds the wheel, and installs that.
        for target, wanted in (("wheel", [ROOT]), ("older", ON_HTTPX)):
            subprocess.run([*pip, "--no-compile", "--target", folder / target, *wanted], check=True, timeout=_SECONDS)
        # Our dependencies come last, from this environment. A folder on the path has its .pth files ignored.
        (folder / "wheel/sitecustomize.py").write_text(f"import sys; sys.path.append({DEPENDENCIES!r})")
        script = shutil.copy(Path(__file__).with_name("sdk_turns.py"), folder)

        def run(path, *sdks):
            environment = {"HOME": name, "PYTHONPATH": os.pathsep.join(str(folder / each) for each in path)}
            command = [python, script, upstream.url, dead_url, folder / "wheel", *sdks]
            if subprocess.run(command, cwd=folder, env=environment, timeout=_SECONDS).returncode:
                sys.exit(f"FAILED under {', '.join(sdks)}.")

        run(["wheel"], "openai", "anthropic", "langchain-openai")
        run(["wheel", "older"], "openai", "anthropic")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else the_matrixs_python())
