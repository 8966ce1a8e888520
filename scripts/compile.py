"""Put the compiled build, without its dependencies, in a folder for PYTHONPATH. It needs a C compiler."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from environment import ROOT

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="a new or empty one")
parser.add_argument("--quick", action="store_true", help="do not optimise: the build is good only for tests")
options = parser.parse_args()
folder = options.folder
if folder.exists() and any(folder.iterdir()):
    parser.error(f"{folder} is not empty.")

# From a copy: the build leaves its libraries beside the source, where they would hide every later edit.
with tempfile.TemporaryDirectory() as copy:
    shutil.copytree(ROOT / "app", Path(copy, "app"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, copy)
    if options.quick:
        project = Path(copy, "pyproject.toml")
        project.write_text(re.sub(r'opt_level = "\d"', 'opt_level = "0"', project.read_text()))
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-deps"]
    environment = {**os.environ, "HATCH_BUILD_HOOK_ENABLE_MYPYC": "1"}
    sys.exit(subprocess.call([*install, "--target", folder, copy], env=environment))
