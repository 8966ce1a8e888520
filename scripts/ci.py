"""The jobs of .ci/run. Name some to run only those, and what they need.

CPU time is the limit. So the installs, which mostly wait, start at once, and then two queues keep the cores busy: the
tests followed by the matrix, and the shorter checks. More at a time would starve the tests that have real time-outs.
Work that has no time-out runs under `nice`.
"""

import argparse
import os
import signal
import sys
from dataclasses import replace

from environment import ROOT
from jobs import Job, run

JOBS = [
    Job("programs", "bash .ci/programs redis-server chromium"),
    Job("venv", "python3 scripts/environment.py requirements-dev.txt"),
    Job("clients", "nice -n 5 python3 -m matrix.install"),
    Job("ruff", ".venv/bin/ruff check .", needs=("venv",)),
    Job("format", ".venv/bin/ruff format --check .", needs=("venv",)),
    Job("imports", "nice .venv/bin/lint-imports --no-cache", needs=("venv",)),
    Job("mypy", "nice .venv/bin/mypy --strict app", needs=("venv",)),
    # The long queue.
    Job("tests", "python3 scripts/test.py", needs=("venv", "programs")),
    Job("matrix", ".venv/bin/python -m matrix", needs=("venv", "clients"), after=("tests",)),
    # The short queue.
    Job("conformance", "bash .ci/conformance", needs=("venv",)),
    Job("codex", ".venv/bin/python -m pytest tests/codex/jobs.py", needs=("venv", "clients"), after=("conformance",)),
    Job("launches", ".venv/bin/python -m matrix.launches", needs=("venv", "clients"), after=("codex",)),
    Job("wheel", ".venv/bin/python -m matrix.one_command", needs=("venv", "clients"), after=("launches",)),
    Job("sdks", ".venv/bin/python -m tests.inprocess.from_wheel", needs=("venv", "clients"), after=("wheel",)),
    Job("retries", ".venv/bin/python -m pytest tests/sdks/retries.py", needs=("venv", "clients"), after=("sdks",)),
]


def chosen(names: set[str]) -> list[Job]:
    wanted = set(names)
    for job in reversed(JOBS):
        if job.name in wanted:
            wanted.update(job.needs)
    return [replace(job, after=tuple(wanted.intersection(job.after))) for job in JOBS if job.name in wanted]


def main() -> int:
    known = [job.name for job in JOBS]
    parser = argparse.ArgumentParser(prog=".ci/run", description="Run all that a change must pass, or some of it.")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(known)}")
    names = set(parser.parse_args().jobs or known)
    if unknown := names.difference(known):
        parser.error(f"There is no job {min(unknown)!r}; choose from {', '.join(known)}.")
    os.chdir(ROOT)
    # Each job leads a process group, which a signal to this process does not reach.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit("Interrupted."))
    return 0 if run(chosen(names)) else 1


if __name__ == "__main__":
    sys.exit(main())
