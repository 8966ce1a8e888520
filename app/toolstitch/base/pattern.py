"""Moved to `base/sse.py`."""

from toolstitch.base.sse import Path, Pattern, Repeat, Take

__all__ = ["Path", "Pattern", "Repeat", "Take"]
