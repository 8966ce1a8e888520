"""A log that nobody reads, and workers that start slowly, hang or die."""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.support.process import START_PATIENCE, once_started, serving
from toolstitch.report.log import BackgroundHandler, LineFormatter
from toolstitch.report.turn import TurnReport

SLOW_WORKER = """
import os, sys, time
if "--multiprocessing-fork" in sys.orig_argv:
    open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.pid"), "w").close()
    time.sleep(7)
"""
# SIGUSR1 blocks a worker's event loop, and leaves its other threads running.
WORKER_THAT_CAN_HANG = """
import os, signal, sys, time
def note(kind):
    open(os.path.join(os.path.dirname(__file__), f"{os.getpid()}.{kind}"), "w").close()
def hang(*_):
    note("hung")
    time.sleep(600)
if "--multiprocessing-fork" in sys.orig_argv:
    from toolstitch.server.process import launch
    signal.signal(signal.SIGUSR1, hang)
    first_beat = launch._Pulse.beat
    async def beat(self):
        await first_beat(self)
        note("serving")
    launch._Pulse.beat = beat
"""


def test_the_proxy_serves_and_exits_with_nobody_reading_its_log(upstream):
    command = [sys.executable, "-m", "toolstitch", "serve", "--port", "0", "--log-format", "json"]
    with subprocess.Popen([*command, "--upstream", upstream.url], stderr=subprocess.PIPE) as process:
        try:
            base_url = json.loads(process.stderr.readline())["base_url"]
            with httpx.Client(headers={"origin": "http://refused.test"}, timeout=START_PATIENCE) as client:
                assert {client.get(f"{base_url}/{'a' * 200}").status_code for _ in range(500)} == {403}
            process.terminate()
            assert process.wait(START_PATIENCE) == 0
        finally:
            process.kill()


def test_every_line_is_written_or_counted_as_dropped():
    reading, writing = os.pipe()
    handler = BackgroundHandler(writing, LineFormatter(as_json=True))
    for _ in range(3000):
        handler.handle(logging.makeLogRecord({"msg": "x" * 1000, "levelname": "INFO"}))
    written = dropped = 0
    with os.fdopen(reading) as pipe, os.fdopen(writing, "w"):
        while written + dropped < 3000:
            line = json.loads(pipe.readline())
            dropped += line.get("lines", 0)
            written += line["level"] == "info"
    assert written + dropped == 3000
    assert 900 < written < 2100


def test_lines_of_requests_keep_their_order_among_others_and_are_bounded_too():
    reading, writing = os.pipe()
    handler = BackgroundHandler(writing, LineFormatter(as_json=True))
    for number in range(5000):
        if number % 100 == 7:
            handler.handle(logging.makeLogRecord({"msg": "other", "levelname": "INFO", "fields": {"status": number}}))
        else:
            handler.add_request(
                logging.INFO, TurnReport("GET", "/" * 200, "x" * 200, b"", *[""] * 4, number, "", "", 0, 0)
            )
    numbers, dropped = [], 0
    with os.fdopen(reading) as pipe, os.fdopen(writing, "w"):
        while len(numbers) + dropped < 5000:
            line = json.loads(pipe.readline())
            dropped += line.get("lines", 0)
            numbers += [line["status"]] if "status" in line else []
        handler.flush()
    assert len(numbers) + dropped == 5000
    assert numbers == sorted(set(numbers))
    assert 1500 < len(numbers) < 4000


def test_a_report_that_waits_for_its_line_holds_no_content():
    report = TurnReport._make(TurnReport._fields)
    assert report.without_content() == report._replace(final_attempt=None, failure=None, result=None)


def test_a_slow_worker_is_waited_for_and_a_dead_one_is_replaced_aloud(upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(SLOW_WORKER)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))

    def workers():
        return [int(each.stem) for each in tmp_path.glob("*.pid")]

    with serving("--upstream", upstream.url, "--workers", "2", PYTHONPATH=path) as served:
        assert httpx.get(served.base_url.removesuffix("v1") + "healthz", timeout=START_PATIENCE).is_success
        victim, _ = workers()
        os.kill(victim, signal.SIGKILL)
        (line,) = once_started(lambda: served.log("a worker ended"))
        assert (line["pid"], line["exit_code"]) == (victim, -signal.SIGKILL)
        once_started(lambda: len(workers()) == 3)


@contextmanager
def with_one_of_two_workers_hung(upstream, folder):
    (folder / "sitecustomize.py").write_text(WORKER_THAT_CAN_HANG)
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    config = {"server": {"workers": 2, "drain_seconds": 0}, "upstreams": {"a": {"base_url": upstream.url}}}
    with serving(config=config, PYTHONPATH=path) as served:
        once_started(lambda: len(list(folder.glob("*.serving"))) == 2)
        hung, sound = (int(each.stem) for each in folder.glob("*.serving"))
        os.kill(hung, signal.SIGUSR1)
        try:
            once_started((folder / f"{hung}.hung").exists)
            yield served, hung
        except BaseException:
            for pid in (hung, sound):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            raise


def test_a_hung_worker_is_replaced_and_the_other_is_left_alone(upstream, tmp_path):
    with with_one_of_two_workers_hung(upstream, tmp_path) as (served, hung):
        once_started(lambda: len(list(tmp_path.glob("*.serving"))) == 3)
        assert [line["pid"] for line in served.log("a worker hangs")] == [hung]
        assert httpx.get(served.base_url.removesuffix("v1") + "readyz", timeout=START_PATIENCE).is_success


def test_a_hung_worker_is_killed_after_the_drain(upstream, tmp_path):
    with with_one_of_two_workers_hung(upstream, tmp_path) as (served, hung):
        served.process.terminate()
        assert served.process.wait(START_PATIENCE) == 0
        assert hung in [line["pid"] for line in served.log("did not stop after the drain")]
        with pytest.raises(ProcessLookupError):
            os.kill(hung, 0)


def test_workers_give_up_the_port_when_their_parent_is_killed(upstream, tmp_path):
    def port_is_free():
        with suppress(OSError), socket.create_server(("127.0.0.1", httpx.URL(served.base_url).port)):
            return True

    with with_one_of_two_workers_hung(upstream, tmp_path) as (served, _):
        served.process.kill()
        once_started(port_is_free)
        assert len(served.log("the parent has ended")) == 2
