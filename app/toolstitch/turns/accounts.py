"""Moved to `turns/ending.py`."""

from toolstitch.turns.ending import account_of, usage_for_the_client

__all__ = ["account_of", "usage_for_the_client"]
