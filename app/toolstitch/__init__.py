"""Every tool call arrives whole, once and under its own id, or the client gets an error.

These names are the whole public Python API. Every module below them may change.
"""

import importlib
from typing import TYPE_CHECKING

from toolstitch.base.errors import ToolstitchError
from toolstitch.inprocess import async_http_client, http_client

if TYPE_CHECKING:
    from toolstitch.library import RepairedStream, repair_chunks, repair_sse
else:

    def __getattr__(name: str) -> object:
        """Load the library on first use, since every command imports this package."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("toolstitch.library"), name)

    def __dir__() -> list[str]:
        return [*globals(), *(name for name in __all__ if name not in globals())]


__all__ = ["RepairedStream", "ToolstitchError", "async_http_client", "http_client", "repair_chunks", "repair_sse"]
