import os
import resource
import shutil

import pytest

from toolstitch.capture.recorder import CaptureFolder, new_name


def test_a_write_that_fails_halfway_leaves_nothing(tmp_path):
    folder = CaptureFolder(tmp_path, 1 << 30, workers=1)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            folder.write(new_name(), bytes(2 << 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == []


def test_a_removed_folder_is_made_again_and_is_private(tmp_path):
    path, name = tmp_path / "a" / "captures", new_name()
    folder = CaptureFolder(path, 1 << 20, workers=1)
    shutil.rmtree(tmp_path / "a")
    folder.write(name, b"{}")
    assert [(each.name, each.read_bytes()) for each in path.iterdir()] == [(name, b"{}")]
    assert (path.stat().st_mode & 0o777, (path / name).stat().st_mode & 0o777) == (0o700, 0o600)


def test_what_a_crash_left_is_removed_but_not_what_another_worker_is_writing(tmp_path):
    old, fresh = (tmp_path / f"{new_name()}.part" for _ in range(2))
    old.touch()
    fresh.touch()
    os.utime(old, (0, 0))
    CaptureFolder(tmp_path, 1 << 20, workers=1).write(new_name(), b"{}")
    assert (old.exists(), fresh.exists()) == (False, True)
