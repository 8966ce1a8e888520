"""Moved to `model/events.py`."""

from toolstitch.model.events import Usage, split_counts, sum_of, turn_report, with_count

__all__ = ["Usage", "split_counts", "sum_of", "turn_report", "with_count"]
