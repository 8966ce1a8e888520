"""The folder of captures: private, bounded, and shared between workers that do not talk to each other."""

import contextlib
import os
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path

from toolstitch.config.document import ConfigError

_PATTERN = "capture-*.json"
_UNFINISHED = ".part"
# A write that has taken this long was ended by a crash.
_ABANDONED_SECONDS = 600
_MOST_FILES = 1000


def new_name() -> str:
    """Names sort by age."""
    return f"capture-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{secrets.token_hex(2)}.json"


class CaptureFolder:
    """A listing frees a tenth of the folder. Each worker fills its share of that before it lists again."""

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
