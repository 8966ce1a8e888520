"""The log: one line for each request and for each of several attempts, and never a key, prompt or argument."""

import json
import logging
import os
import queue
import re
import select
import threading
import time
import traceback
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from toolstitch.base.jsonio import Json
from toolstitch.report.turn import TurnOutcome, TurnReport

logger = logging.getLogger("toolstitch")
_LEVEL_NAMES = {level: logging.getLevelName(level).lower() for level in logging.getLevelNamesMapping().values()}


def log(level: int, message: str, **fields: Any) -> None:
    if not logger.isEnabledFor(level):
        return
    # Not `logger.log`, which searches the stack for a caller that the line never shows.
    record = logger.makeRecord(logger.name, level, "", 0, message, (), None)
    record.fields = fields
    logger.handle(record)


_MOST_WAITING_BYTES = 1 << 20
_FLUSH_SECONDS = 2
# Waking the thread for each line would cost a tenth of a small request.
_PAUSE_SECONDS = 0.05
_MOST_WAITING_REPORTS = 64
# A write of up to this much is not mixed with another worker's.
_WHOLE_WRITE_BYTES = getattr(select, "PIPE_BUF", 512)


class BackgroundHandler(logging.Handler):
    """Writes the log from a thread, so that a reader who stops reading stops no request.

    It takes a descriptor, since a thread stuck in a stream holds a lock that Python needs in order to exit.
    """

    def __init__(self, descriptor: int, lines: "LineFormatter") -> None:
        super().__init__()
        self.lines = lines
        self._descriptor = descriptor
        self._waiting: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        # Requests that have no line yet, each with its time and level; and whether the thread will look at them.
        self._reports: deque[tuple[float, int, TurnReport]] = deque()
        self._is_woken = False
        self._adding = threading.RLock()
        # These only grow, so the thread can read those that others add to with no lock.
        self._added_bytes = self._written_bytes = 0
        self._dropped = self._reported_dropped = 0
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._spell_reports()
            self._add(self.lines.format(record))
        except Exception:
            self.handleError(record)

    def add_request(self, level: int, report: TurnReport) -> None:
        """Leave a request's line to the thread, since several in a row cost little more than one."""
        self._reports.append((time.time(), level, report.without_content()))
        if not self._is_woken:
            self._is_woken = True
            self._waiting.put(b"")
        elif len(self._reports) >= _MOST_WAITING_REPORTS:
            self._spell_reports()

    def _spell_reports(self) -> None:
        with self._adding:
            while self._reports:
                at, level, report = self._reports.popleft()
                self._add(self.lines.line(at, _LEVEL_NAMES[level], "request", _request_fields(report)))

    def _add(self, text: str) -> None:
        line = f"{text}\n".encode(errors="backslashreplace")
        with self._adding:
            if self._added_bytes - self._written_bytes >= _MOST_WAITING_BYTES:
                self._dropped += 1
            else:
                self._added_bytes += len(line)
                self._waiting.put(line)

    def flush(self) -> None:
        self._spell_reports()
        deadline = time.monotonic() + _FLUSH_SECONDS
        while self._written_bytes < self._added_bytes and time.monotonic() < deadline:
            time.sleep(0.002)

    def _write_for_ever(self) -> None:
        while True:
            lines = [self._waiting.get()]
            self._is_woken = False
            try:
                self._spell_reports()
            except Exception:
                logger.exception("a bug lost a request's line")
            lines += [self._waiting.get() for _ in range(self._waiting.qsize())]
            batch = b""
            for line in lines:
                if len(batch) + len(line) > _WHOLE_WRITE_BYTES:
                    self._write(batch)
                    batch = b""
                batch += line
            self._write(batch)
            self._report_dropped()
            self._written_bytes += sum(map(len, lines))
            time.sleep(_PAUSE_SECONDS)
            self._report_dropped()

    def _write(self, line: bytes) -> None:
        # A log that cannot be written has nowhere to say so.
        with suppress(OSError):
            while line:
                line = line[os.write(self._descriptor, line) :]

    def _report_dropped(self) -> None:
        if dropped := self._dropped - self._reported_dropped:
            self._reported_dropped += dropped
            message = "log lines were dropped, because standard error was not read in time"
            self._write(self.lines.line(time.time(), "warning", message, {"lines": dropped}).encode() + b"\n")


STANDARD_ERROR = 2
_LONGEST_VALUE = 200
_LONGEST_LIST = 64
_UNHEALTHY = (TurnOutcome.FLAWED, TurnOutcome.EMPTY, TurnOutcome.LOST)
# Printable ASCII, with no space, quote, equals sign or backslash.
_is_a_word = re.compile(r"[!#-<>-\[\]-~]*").fullmatch
_match_traceparent = re.compile(rb"[0-9a-f]{2}-([0-9a-f]{32})-").match
# uvicorn's warnings about two things that the proxy does on purpose and logs itself: cutting a download whose
# upstream died, and declining a WebSocket.
_SERVER_NOISE = ("without completing response", "Unsupported upgrade", "No supported WebSocket")


def log_request(report: TurnReport) -> None:
    level = logging.WARNING if report.error or report.outcome in _UNHEALTHY else logging.INFO
    if not logger.isEnabledFor(level):
        return
    if len(report.attempts) > 1:
        for number, attempt in enumerate(report.attempts, 1):
            _log_attempt(report, number, attempt)
    handlers = logging.root.handlers
    if len(handlers) == 1 and type(own := handlers[0]) is BackgroundHandler and not logger.handlers:
        # Nobody else listens, and a record would cost as much as its line.
        own.add_request(level, report)
    else:
        log(level, "request", **_request_fields(report))


def _request_fields(report: TurnReport) -> Json:
    attempts = report.attempts
    trace = _match_traceparent(report.traceparent) if report.traceparent else None
    return {
        "method": report.method,
        "path": report.path,
        "key_name": report.key_name,
        "client": report.user_agent,
        "upstream": report.upstream,
        "model": report.model,
        "status": report.status,
        "request_id": report.request_id,
        "outcome": str(report.outcome or ""),
        "finish": ",".join(dict.fromkeys(report.finishes)),
        "tools": [*report.tools],
        "attempts": len(attempts) or None,
        "causes": [attempt["cause"] for attempt in attempts if attempt["cause"]],
        "mend": report.mend,
        **_tokens(attempts),
        "first_chunk_ms": None if report.first_chunk is None else _milliseconds(report.first_chunk),
        "total_ms": _milliseconds(report.seconds),
        "repairs": [*report.repairs],
        "cures": [*report.cures],
        "dropped": [*report.dropped],
        "error": report.error,
        "upstream_message": report.upstream_message,
        "capture": report.capture,
        "trace_id": trace and trace.group(1).decode(),
    }


def _milliseconds(seconds: float) -> float:
    return int(seconds * 10_000 + 0.5) / 10


def _log_attempt(report: TurnReport, number: int, attempt: Json) -> None:
    told = {key: value for key, value in attempt.items() if key != "usage"}
    log(logging.INFO, "attempt", request_id=report.request_id, number=number, **told, **_tokens([attempt]))


def _tokens(attempts: Sequence[Json]) -> dict[str, int]:
    totals: dict[str, int] = {}
    for attempt in attempts:
        for kind in ("input_tokens", "output_tokens") if attempt["usage"] else ():
            totals[kind] = totals.get(kind, 0) + attempt["usage"][kind]
    return totals


class LineFormatter(logging.Formatter):
    """Writes a line as text or JSON. Foreign text is escaped, so that it can forge neither a line nor a field."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a prompt, so only its type and place are logged.
            frames = traceback.extract_tb(record.exc_info[2])
            fields["exception"] = record.exc_info[0].__name__
            fields["traceback"] = [f"{frame.filename}:{frame.lineno}:{frame.name}" for frame in frames[-_LONGEST_LIST:]]
        return self.line(record.created, record.levelname.lower(), record.getMessage().strip(), fields)

    def line(self, at: float, level: str, message: str, fields: Json) -> str:
        """Fields that are empty are left out."""
        second, millisecond = divmod(int(at * 1000), 1000)
        moment = f"{_date_and_time(second)}.{millisecond:03}+00:00"
        if self._as_json:
            short = {key: _short(value) for key, value in fields.items() if value or value == 0}
            return json.dumps({"time": moment, "level": level, "message": message, **short})
        words = [moment, level, message if message.isprintable() else json.dumps(message)]
        for key, value in fields.items():
            if value or value == 0:
                text = ",".join(_short(value)) if type(value) is list else str(value)[:_LONGEST_VALUE]
                words.append(f"{key}={text if _is_a_word(text) else json.dumps(text)}")
        return " ".join(words)


@lru_cache(maxsize=1)
def _date_and_time(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def _short(value: Any) -> Any:
    if isinstance(value, list):
        return [_short(item) for item in value[:_LONGEST_LIST]]
    return value[:_LONGEST_VALUE] if isinstance(value, str) else value


def is_noise(record: logging.LogRecord) -> bool:
    return record.name != logger.name and any(noise in str(record.msg) for noise in _SERVER_NOISE)


def log_handler(log_format: str, descriptor: int) -> logging.Handler:
    handler = BackgroundHandler(descriptor, LineFormatter(log_format == "json"))
    handler.addFilter(lambda record: not is_noise(record))
    return handler


def configure_logging(log_format: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[log_handler(log_format, STANDARD_ERROR)], force=True)
    logger.setLevel(logging.INFO)


def flush_log() -> None:
    for handler in logging.getLogger().handlers:
        handler.flush()
