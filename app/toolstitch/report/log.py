"""The log: one line for each request and for each of several attempts, and never a key, prompt or argument."""

import json
import logging
import os
import re
import threading
import time
import traceback
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from toolstitch.base.jsonio import Json
from toolstitch.report.turn import TurnOutcome, TurnReport

logger = logging.getLogger("toolstitch")


def log(level: int, message: str, **fields: Any) -> None:
    if logger.isEnabledFor(level):
        # Not `logger.log`, which searches the stack for a caller that the line never shows.
        logger.handle(logger.makeRecord(logger.name, level, "", 0, message, (), None, extra={"fields": fields}))


_MOST_WAITING_BYTES = 1 << 20
_FLUSH_SECONDS = 2
# Waking the thread for each line would cost a tenth of a small request.
_PAUSE_SECONDS = 0.02


class BackgroundHandler(logging.Handler):
    """Writes the log from a thread, so that a reader who stops reading stops no request.

    It takes a descriptor, since a thread stuck in a stream holds a lock that Python needs in order to exit.
    """

    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._changed = threading.Condition()
        self._waiting: list[bytes] = []
        # Includes the lines that the thread has taken and is still writing.
        self._unwritten_bytes = 0
        self._dropped = 0
        threading.Thread(target=self._write_for_ever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = self._line(record)
        except Exception:
            self.handleError(record)
            return
        with self._changed:
            if self._unwritten_bytes >= _MOST_WAITING_BYTES:
                self._dropped += 1
            else:
                self._add(line)

    def flush(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._unwritten_bytes, _FLUSH_SECONDS)

    def _line(self, record: logging.LogRecord) -> bytes:
        return f"{self.format(record)}\n".encode(errors="backslashreplace")

    def _add(self, line: bytes) -> None:
        self._waiting.append(line)
        self._unwritten_bytes += len(line)
        self._changed.notify_all()

    def _write_for_ever(self) -> None:
        while True:
            with self._changed:
                lines = self._changed.wait_for(lambda: self._waiting)
                self._waiting = []
            for line in lines:
                self._write(line)
            with self._changed:
                self._unwritten_bytes -= sum(map(len, lines))
                self._report_dropped()
                self._changed.notify_all()
            time.sleep(_PAUSE_SECONDS)

    def _write(self, line: bytes) -> None:
        # A log that cannot be written has nowhere to say so.
        with suppress(OSError):
            while line:
                line = line[os.write(self._descriptor, line) :]

    def _report_dropped(self) -> None:
        if self._dropped:
            message = "log lines were dropped, because standard error was not read in time"
            notice = {"levelname": "WARNING", "msg": message, "fields": {"lines": self._dropped}}
            self._add(self._line(logging.makeLogRecord(notice)))
            self._dropped = 0


STANDARD_ERROR = 2
_LONGEST_VALUE = 200
_UNHEALTHY = (TurnOutcome.FLAWED, TurnOutcome.EMPTY, TurnOutcome.LOST)
_NEEDS_QUOTES = frozenset(' "=\\')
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
    trace = _match_traceparent(report.traceparent)
    log(
        level,
        "request",
        method=report.method,
        path=report.path,
        key_name=report.key_name,
        client=report.user_agent,
        upstream=report.upstream,
        model=report.model,
        status=report.status,
        request_id=report.request_id,
        outcome=report.outcome.value if report.outcome else "",
        finish=",".join(dict.fromkeys(report.finishes)),
        tools=list(report.tools),
        attempts=len(report.attempts) or None,
        causes=[attempt["cause"] for attempt in report.attempts if attempt["cause"]],
        mend=report.mend,
        **_tokens(report.attempts),
        first_chunk_ms=None if report.first_chunk is None else round(report.first_chunk * 1000, 1),
        total_ms=round(report.seconds * 1000, 1),
        repairs=list(report.repairs),
        cures=list(report.cures),
        dropped=list(report.dropped),
        error=report.error,
        upstream_message=report.upstream_message,
        capture=report.capture,
        trace_id=trace and trace.group(1).decode(),
    )


def _log_attempt(report: TurnReport, number: int, attempt: Json) -> None:
    told = {key: value for key, value in attempt.items() if key != "usage"}
    log(logging.INFO, "attempt", request_id=report.request_id, number=number, **told, **_tokens([attempt]))


def _tokens(attempts: Sequence[Json]) -> dict[str, int]:
    stated = [attempt["usage"] for attempt in attempts if attempt["usage"]]
    return {kind: sum(usage[kind] for usage in stated) for kind in ("input_tokens", "output_tokens") if stated}


class LineFormatter(logging.Formatter):
    """Writes a line as text or JSON. Foreign text is escaped, so that it can forge neither a line nor a field."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        given = getattr(record, "fields", {})
        fields = {key: _short(value) for key, value in given.items() if value not in (None, "", [])}
        if record.exc_info and record.exc_info[0]:
            # An exception's own text may quote a prompt, so only its type and place are logged.
            frames = traceback.extract_tb(record.exc_info[2])
            fields["exception"] = record.exc_info[0].__name__
            fields["traceback"] = [f"{frame.filename}:{frame.lineno}:{frame.name}" for frame in frames]
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage().strip()
        if self._as_json:
            return json.dumps({"time": moment, "level": level, "message": message, **fields})
        pairs = [f"{key}={_as_word(value)}" for key, value in fields.items()]
        return " ".join((moment, level, message if message.isprintable() else json.dumps(message), *pairs))


def _short(value: Any) -> Any:
    if isinstance(value, list):
        return [_short(item) for item in value[:64]]
    return value[:_LONGEST_VALUE] if isinstance(value, str) else value


def _as_word(value: Any) -> str:
    text = ",".join(value) if isinstance(value, list) else str(value)
    is_plain = text.isascii() and text.isprintable() and _NEEDS_QUOTES.isdisjoint(text)
    return text if is_plain else json.dumps(text)


def is_noise(record: logging.LogRecord) -> bool:
    return record.name != logger.name and any(noise in str(record.msg) for noise in _SERVER_NOISE)


def log_handler(log_format: str, descriptor: int) -> logging.Handler:
    handler = BackgroundHandler(descriptor)
    handler.setFormatter(LineFormatter(log_format == "json"))
    handler.addFilter(lambda record: not is_noise(record))
    return handler


def configure_logging(log_format: str) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[log_handler(log_format, STANDARD_ERROR)], force=True)
    logger.setLevel(logging.INFO)


def flush_log() -> None:
    for handler in logging.getLogger().handlers:
        handler.flush()
