"""The runner behind .ci/run must never turn a failure into a pass."""

import pytest

from scripts.jobs import Job, run


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_jobs_run_side_by_side_and_their_output_stays_apart(capsys):
    def meeting(own, other):
        return f"echo {own}1; touch {own}; until [ -e {other} ]; do sleep 0.01; done; echo {own}2 >&2"

    assert run([Job("a", meeting("a", "b"), seconds=60), Job("b", meeting("b", "a"), seconds=60)])
    printed = capsys.readouterr().out
    assert "a1\na2\n" in printed
    assert "b1\nb2\n" in printed


def test_a_failure_fails_the_run_and_stops_only_the_jobs_that_need_it(tmp_path, capsys):
    jobs = [
        Job("bad", "sleep 0.3; touch ended; exit 3"),
        Job("needy", "touch needy", needs=("bad",)),
        Job("later", "test -e ended && touch later", after=("bad",)),
    ]
    assert not run(jobs)
    assert {path.name for path in tmp_path.iterdir()} == {"ended", "later"}
    printed = capsys.readouterr().out
    assert "FAILED: exit code 3" in printed
    assert "FAILED: not run, since it needs bad" in printed


def test_a_job_that_hangs_is_ended_and_fails(capsys):
    assert not run([Job("hung", "sleep 600", seconds=0.2)])
    assert "FAILED: no end within 0.2 s" in capsys.readouterr().out


def test_a_job_cannot_wait_for_one_that_is_not_above_it():
    with pytest.raises(ValueError, match="a waits for b"):
        run([Job("a", "true", after=("b",)), Job("b", "true")])
