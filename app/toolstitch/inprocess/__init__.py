"""The whole proxy inside an SDK's HTTP client, with no server.

`clients` has the httpx clients and their transport. It hands each request to `engine`, which runs a `Proxy` for that
base URL on an event loop in a thread. The reply comes back through a `channel`, which is the proxy's `Client`.
They are loaded on first use, so that `import toolstitch` stays light.
"""

from collections.abc import Mapping
from os import PathLike
from typing import Any


def http_client(
    *,
    profile: str | None = None,
    timeouts: Mapping[str, float] | None = None,
    ca_file: str | PathLike[str] | None = None,
    **quirks: Any,
) -> Any:
    """Make a client that repairs tool calls, for an SDK's `http_client` argument.

    The upstream is wherever the SDK sends its request. The arguments are an upstream's settings in the configuration
    file, and a mistake in them raises ValueError. The result passes for a `Client` of httpx and of httpx2.
    """
    from toolstitch.inprocess import clients, engine

    return clients.client_for(engine.Engine(profile, timeouts, ca_file, quirks), "Client")


def async_http_client(
    *,
    profile: str | None = None,
    timeouts: Mapping[str, float] | None = None,
    ca_file: str | PathLike[str] | None = None,
    **quirks: Any,
) -> Any:
    """Make the same client as `http_client`, for an async SDK. Any asyncio event loop may use it."""
    from toolstitch.inprocess import clients, engine

    return clients.client_for(engine.Engine(profile, timeouts, ca_file, quirks), "AsyncClient")
