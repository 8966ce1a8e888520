"""Moved to log.py."""

from toolstitch.report.log import flush_log

__all__ = ["flush_log"]
