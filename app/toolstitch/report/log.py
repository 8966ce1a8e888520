"""The one way to log: a fixed message, and fields for whatever varies."""

import logging
from typing import Any

logger = logging.getLogger("toolstitch")


def log(level: int, message: str, **fields: Any) -> None:
    if logger.isEnabledFor(level):
        # Not `logger.log`, which searches the stack for a caller that the line never shows.
        logger.handle(logger.makeRecord(logger.name, level, "", 0, message, (), None, extra={"fields": fields}))
