"""Set up .venv if need be, then run pytest with these arguments. With none, run all the tests, on every core."""

import os
import sys

from environment import ROOT, become, prepare

# Each worker collects all the tests, so many more would gain little.
_MOST_WORKERS = 8

prepare("requirements-dev.txt")
os.chdir(ROOT)
# The tests start many processes, and each would compile the same modules again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
# One more than there are cores, since some tests wait for a time-out.
in_parallel = [f"--numprocesses={min(cores + 1, _MOST_WORKERS)}", "--durations=10"]
become("-m", "pytest", *(sys.argv[1:] or in_parallel))
