"""Moved to `context.py`."""

from toolstitch.model.context import MIB, MemoryBudget, Policy, ReleaseMode

__all__ = ["MIB", "MemoryBudget", "Policy", "ReleaseMode"]
