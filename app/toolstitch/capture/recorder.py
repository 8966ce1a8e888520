"""Save the turns that were not sound, and drop those that the disk cannot keep up with."""

import asyncio
import contextlib
import logging
import os
import secrets
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from toolstitch.base.redaction import Secrets
from toolstitch.capture.format import Recording, new_capture
from toolstitch.config.document import ConfigError
from toolstitch.report.log import log
from toolstitch.report.turn import TurnOutcome, TurnReport
from toolstitch.turns.supervisor import Supervisor

_PATTERN = "capture-*.json"
_UNFINISHED = ".part"
# A write that has taken this long was ended by a crash.
_ABANDONED_SECONDS = 600
_MOST_FILES = 1000


def new_name() -> str:
    """Names sort by age."""
    return f"capture-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}.json"


class CaptureFolder:
    """The folder of captures: private, bounded, and shared between workers that do not talk to each other.

    A listing frees a tenth of the folder. Each worker fills its share of that before it lists again.
    """

    def __init__(self, path: Path, max_bytes: int, workers: int) -> None:
        self._path = path
        self._share_of_bytes = max_bytes // 10 // workers
        self._share_of_files = _MOST_FILES // 10 // workers
        self.kept_bytes = max_bytes - max_bytes // 10
        self._kept_files = _MOST_FILES - _MOST_FILES // 10
        self._bytes_left = 0
        self._files_left = 0
        try:
            self._make_folder()
        except OSError as error:
            raise ConfigError(f"{path}: cannot hold captures: {error.strerror}.") from None

    def write(self, name: str, data: bytes) -> None:
        """The file appears whole or not at all."""
        # A clean-up may have removed it.
        self._make_folder()
        self._bytes_left -= len(data)
        self._files_left -= 1
        if self._bytes_left < 0 or self._files_left < 0:
            self._make_room(len(data))
        unfinished = self._path / (name + _UNFINISHED)
        try:
            with open(unfinished, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                file.write(data)
            unfinished.replace(self._path / name)
        finally:
            unfinished.unlink(missing_ok=True)

    def _make_folder(self) -> None:
        self._path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _make_room(self, used: int) -> None:
        paths = sorted(self._path.glob(f"{_PATTERN}*"), reverse=True)
        for path in (path for path in paths if path.name.endswith(_UNFINISHED)):
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _ABANDONED_SECONDS:
                    path.unlink()
        for count, path in enumerate((path for path in paths if path.match(_PATTERN)), 2):
            # Another worker may have removed it.
            with contextlib.suppress(FileNotFoundError):
                used += path.stat().st_size
                if used > self.kept_bytes or count > self._kept_files:
                    path.unlink()
        self._bytes_left = self._share_of_bytes
        self._files_left = self._share_of_files


_MOST_WAITING_BYTES = 8 << 20
# What a waiting turn keeps alive beside its request and reply.
_TURN_OVERHEAD = 32 << 10
_WHY_DROPPED = {
    "backlog": "an exchange was not captured, because too many are waiting to be written",
    "too_large": "an exchange was too large to capture (limits.capture_bytes)",
    "secret": "an exchange was not captured, because its reply spells out a key",
    "write_failed": "a capture could not be written",
}


class Recorder:
    """Decides which turns are captured, and writes them one at a time, off the event loop."""

    def __init__(self, folder: Path, max_bytes: int, workers: int, count_drop: Callable[[str], None]) -> None:
        self._folder = CaptureFolder(folder, max_bytes, workers)
        self._max_bytes = max_bytes
        self._count_drop = count_drop
        self._one_at_a_time = asyncio.Lock()
        self._waiting_bytes = 0

    def begin(self, supervisor: Supervisor, request_bytes: int) -> Recording:
        # No one turn may push most of the others out.
        return Recording(supervisor, request_bytes, self._max_bytes // 4)

    def name_for(self, report: TurnReport, recording: Recording) -> str:
        """The file that it is to be saved in, or "" if it is not. The log names it before the disk has it."""
        if report.outcome in (None, TurnOutcome.SOUND):
            return ""
        if recording.is_too_large:
            self._drop("too_large")
            return ""
        if self._waiting_bytes and self._waiting_bytes + recording.size + _TURN_OVERHEAD > _MOST_WAITING_BYTES:
            self._drop("backlog")
            return ""
        return new_name()

    async def save(self, report: TurnReport, recording: Recording, secrets: Secrets) -> None:
        name, size = report.capture, recording.size + _TURN_OVERHEAD
        self._waiting_bytes += size
        try:
            async with self._one_at_a_time:
                await asyncio.to_thread(self._write, report, recording, secrets)
        except OSError as error:
            self._drop("write_failed", name, error.strerror)
        except RecursionError:
            self._drop("write_failed", name, "it is nested too deeply")
        finally:
            self._waiting_bytes -= size

    def _write(self, report: TurnReport, recording: Recording, secrets: Secrets) -> None:
        name, data = report.capture, new_capture(report, recording, secrets)
        if data is None:
            self._drop("secret", name)
        elif len(data) > self._folder.kept_bytes:
            self._drop("too_large", name)
        else:
            self._folder.write(name, data)

    def _drop(self, reason: str, name: str = "", cause: str | None = None) -> None:
        self._count_drop(reason)
        log(logging.WARNING, _WHY_DROPPED[reason], capture=name, cause=cause)
