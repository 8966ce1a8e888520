"""Shutdown, workers, the log and metrics, with the real command."""

import logging
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.process import START_PATIENCE, once_started, serving
from tests.support.streams import END, ROLE, call, chat_stream, chunk, frame, read_stream
from tests.support.upstream import PATIENCE, eventually
from toolstitch.report.log import LineFormatter

BROKEN = chat_stream(call('{"path":"SECRET-ARGUMENT"}', "read", id="c1"))


def ask(served, model="m", **more):
    body = {"model": model, "stream": True, "messages": [{"role": "user", "content": "SECRET-PROMPT"}]}
    return httpx.post(f"{served.base_url}/chat/completions", json=body, timeout=START_PATIENCE, **more)


def get(served, path):
    return httpx.get(served.base_url.removesuffix("/v1") + path, timeout=PATIENCE)


def test_sigterm_lets_a_stream_finish_and_ends_the_rest_at_the_deadline(upstream):
    may_finish = threading.Event()

    def script(up):
        up.start()
        up.write(ROLE + chunk({"content": "Hel"}))
        if up.json["model"] == "endless":
            up.hang()
        elif may_finish.wait(PATIENCE):
            up.write(chunk({"content": "lo"}) + END)

    upstream.script = script
    config = {"server": {"drain_seconds": 4}, "upstreams": {"up": {"base_url": upstream.url}}}
    with serving(config=config) as served, ThreadPoolExecutor() as pool:
        assert get(served, "/readyz").status_code == 200
        finishing, endless = (pool.submit(ask, served, model) for model in ("m", "endless"))
        eventually(lambda: len(upstream.requests) == 2)
        served.process.send_signal(signal.SIGTERM)
        eventually(lambda: get(served, "/readyz").status_code == 503)
        assert ask(served).json()["error"]["code"] == "shutting_down"
        may_finish.set()
        finished = read_stream("chat", finishing.result().content)
        assert (finished.text, finished.error) == ("Hello", None)
        assert read_stream("chat", endless.result().content).error["code"] == "shutting_down"
        assert served.process.wait(PATIENCE) == 0


def test_metrics_add_up_over_workers_and_the_memory_store_is_warned_of(upstream):
    upstream.script = lambda up: up.stream(BROKEN if up.json["model"] == "m" else frame({"error": {"code": "FOREIGN"}}))
    with serving("--upstream", upstream.url, "--workers", "2") as served, ThreadPoolExecutor(8) as pool:

        def posted():
            return [request for request in upstream.requests if request.command == "POST"]

        def both_have_served():
            list(pool.map(ask, [served] * 8))
            return len({request.headers["via"] for request in posted()}) == 2

        # The kernel picks the worker, and one may start long after the other.
        once_started(both_have_served)
        sent = len(posted())
        ask(served, "failing")
        eventually(lambda: len(served.log("request")) == sent + 1)
        metrics = get(served, "/metrics").text
        assert served.log("in-memory store")
    assert f'toolstitch_repairs_total{{rule="index-missing",upstream="default"}} {sent}.0' in metrics
    assert f'toolstitch_first_chunk_seconds_count{{upstream="default"}} {sent}.0' in metrics
    assert 'toolstitch_failures_total{code="upstream_error",upstream="default"} 1.0' in metrics
    assert "toolstitch_open_streams 0.0" in metrics
    assert "FOREIGN" not in metrics
    assert served.process.returncode == 0


def test_one_log_line_for_a_request_and_no_secret_in_it(upstream):
    upstream.streams(BROKEN)
    trace = "0af7651916cd43dd8448eb211c80319c"
    headers = {"authorization": "Bearer SECRET-KEY", "traceparent": f"00-{trace}-b7ad6b7169203331-01"}
    with serving("--upstream", upstream.url) as served:
        ask(served, headers=headers, params={"key": "SECRET-QUERY"})
        (line,) = eventually(lambda: served.log("request"))
        assert "SECRET" not in served.log_file.read_text()
    assert (line["upstream"], line["model"], line["status"], line["trace_id"]) == ("default", "m", 200, trace)
    assert "index-missing" in line["repairs"]
    assert 0 < line["first_chunk_ms"] <= line["total_ms"]


@pytest.mark.parametrize("as_json", [False, True])
def test_foreign_text_cannot_forge_a_line_or_a_field(as_json):
    secret = "SECRET"
    try:
        raise ValueError(secret)
    except ValueError as error:
        failure = (ValueError, error, error.__traceback__)
    record = logging.makeLogRecord({"msg": "request", "levelname": "INFO", "exc_info": failure})
    record.fields = {"model": 'x" status=200\n\x1b[2J\u2028\ud83d'}
    line = LineFormatter(as_json).format(record)
    assert (line.isascii(), line.isprintable(), secret in line) == (True, True, False)
    assert "status" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", line)
