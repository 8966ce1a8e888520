"""What is known about one request, and the one way to log."""

import logging
import time
from dataclasses import dataclass, field
from typing import Any

from toolstitch.base.jsonio import Json

logger = logging.getLogger("toolstitch")


@dataclass(slots=True)
class Record:
    """It is only a report: no decision reads it."""

    method: str
    path: str
    started: float = field(default_factory=time.perf_counter)
    api: str = "other"
    upstream: str = ""
    model: str = ""
    status: int = 0
    error: str = ""
    first_chunk: float | None = None
    repairs: list[str] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    request_id: str = ""
    key_name: str = ""
    tools: list[str] = field(default_factory=list)
    finishes: list[str] = field(default_factory=list)
    upstream_message: str = ""
    capture: str = ""
    # Of a turn that has ended: a TurnOutcome.
    outcome: str = ""
    attempts: list[Json] = field(default_factory=list)


def log(level: int, message: str, **fields: Any) -> None:
    if logger.isEnabledFor(level):
        # Not `logger.log`, which searches the stack for a caller that the line never shows.
        logger.handle(logger.makeRecord(logger.name, level, "", 0, message, (), None, extra={"fields": fields}))
