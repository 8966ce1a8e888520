"""CPU time and memory of a process and its descendants, on Linux."""

import asyncio
import contextlib
import re
import time
from pathlib import Path

_PROC = Path("/proc")


def _family(leader: int) -> list[int]:
    """Each proxy leads a process group of its own."""
    members = []
    for stat in _PROC.glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, group, *_ = stat.read_text().rpartition(")")[2].split()
            if int(group) == leader and state != "Z":
                members.append(int(stat.parent.name))
    return members


class Meter:
    def __init__(self, leader: int) -> None:
        self._pids = _family(leader)

    def cpu(self) -> float:
        return sum(self.cpu_of_each())

    def cpu_of_each(self) -> list[float]:
        """Seconds, user and system, counted in nanoseconds.

        The id is clock_getcpuclockid(3)'s. It reads the same counter as schedstat, and keeps threads that have ended.
        """
        return [time.clock_gettime_ns(~pid << 3 | 2) / 1e9 for pid in self._pids]

    async def settled_cpu(self) -> float:
        """Wait for work that follows a reply, such as logging, which is part of its cost."""
        now = self.cpu()
        for _ in range(300):
            await asyncio.sleep(0.01)
            before, now = now, self.cpu()
            if now - before < 0.0005:
                break
        return now

    def memory(self) -> int:
        """Resident bytes."""
        return self._total("smaps_rollup", "Rss")

    def peak_memory(self) -> int:
        return self._total("status", "VmHWM")

    def reset_peak(self) -> None:
        for pid in self._pids:
            (_PROC / f"{pid}/clear_refs").write_text("5")

    def _total(self, file: str, field: str) -> int:
        texts = ((_PROC / f"{pid}/{file}").read_text() for pid in self._pids)
        return 1024 * sum(int(size) for text in texts for size in re.findall(rf"^{field}:\s+(\d+)", text, re.M))
