"""Run commands side by side, each as soon as those that it waits for have ended."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

_POLL_SECONDS = 0.1
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Job:
    name: str
    command: str
    # These must have passed, or this job is not run.
    needs: tuple[str, ...] = ()
    # These must only have ended. That bounds the load on jobs that have real time-outs.
    after: tuple[str, ...] = ()
    seconds: float = 1800


@dataclass(frozen=True)
class Result:
    # Empty if the job passed.
    problem: str
    timing: str = ""


class _Running:
    """A job's process group, with its output kept in a file."""

    def __init__(self, job: Job, log: Path) -> None:
        self.job, self.log, self.started = job, log, time.monotonic()
        with log.open("wb") as sink:
            self._process = subprocess.Popen(
                ["bash", "-c", job.command], stdin=subprocess.DEVNULL, stdout=sink, stderr=sink, process_group=0
            )

    def problem(self) -> str | None:
        """What went wrong, "" if nothing did, or None while the job runs."""
        code = self._process.poll()
        if code is not None:
            return f"exit code {code}" if code else ""
        if time.monotonic() - self.started > self.job.seconds:
            return f"no end within {self.job.seconds:g} s"
        return None

    def stop(self) -> None:
        """Interrupt first, so that the job can end the process groups that it started."""
        with suppress(ProcessLookupError, PermissionError, subprocess.TimeoutExpired):
            os.killpg(self._process.pid, signal.SIGINT)
            self._process.wait(_GRACE_SECONDS)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def run(jobs: Sequence[Job]) -> bool:
    """Print each job's output in one piece when it ends, and then a summary. Return whether all passed."""
    _check_order(jobs)
    began, waiting = time.monotonic(), list(jobs)
    running: list[_Running] = []
    results: dict[str, Result] = {}
    with tempfile.TemporaryDirectory() as folder:
        try:
            while waiting or running:
                for job in [job for job in waiting if results.keys() >= {*job.needs, *job.after}]:
                    waiting.remove(job)
                    if failed := [name for name in job.needs if results[name].problem]:
                        results[job.name] = Result(f"not run, since it needs {', '.join(failed)}")
                    else:
                        running.append(_Running(job, Path(folder, str(jobs.index(job)))))
                time.sleep(_POLL_SECONDS)
                for each in list(running):
                    if (problem := each.problem()) is not None:
                        results[each.job.name] = _finish(each, problem, began)
                        running.remove(each)
        finally:
            for each in running:
                _finish(each, "interrupted", began)
    print("\n===== Summary")
    for job in jobs:
        result = results[job.name]
        print(f"{job.name:20}{result.timing:24}{f'FAILED: {result.problem}' if result.problem else 'ok'}")
    return not any(result.problem for result in results.values())


def _check_order(jobs: Sequence[Job]) -> None:
    """A job may wait only for those above it, so no job can wait for ever."""
    above: set[str] = set()
    for job in jobs:
        if job.name in above:
            raise ValueError(f"Two jobs are named {job.name}.")
        if unknown := {*job.needs, *job.after} - above:
            raise ValueError(f"{job.name} waits for {min(unknown)}, which is not listed above it.")
        above.add(job.name)


def _finish(running: _Running, problem: str, began: float) -> Result:
    running.stop()
    print(f"\n===== {running.job.name}: {problem or 'ok'}\n$ {running.job.command}")
    print(running.log.read_text(errors="replace"), end="", flush=True)
    return Result(problem, f"from {running.started - began:4.0f} s to {time.monotonic() - began:4.0f} s")
