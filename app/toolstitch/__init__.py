"""Every tool call arrives whole, once and under its own id, or the client gets an error.

These names are the whole public Python API. Every module below them may change.
"""

from toolstitch.base.errors import ToolstitchError
from toolstitch.inprocess import async_http_client, http_client
from toolstitch.library import RepairedStream, repair_chunks, repair_sse

__all__ = ["RepairedStream", "ToolstitchError", "async_http_client", "http_client", "repair_chunks", "repair_sse"]
