"""All that one version of the configuration decides. A request keeps the one that it began with."""

from collections.abc import Callable

import httpx

from toolstitch.capture.recorder import Recorder
from toolstitch.config import model
from toolstitch.proxy.routing import UpstreamTable
from toolstitch.server.guards import Guards
from toolstitch.upstream.provider import Provider

TransportFactory = Callable[[model.Upstream], httpx.AsyncBaseTransport]


class Setup:
    """Building one opens no connection, and raises ConfigError for a file or folder that it cannot use."""

    def __init__(
        self, config: model.Config, transport_for: TransportFactory, count_dropped_capture: Callable[[str], None]
    ) -> None:
        limits = self.limits = config.limits
        upstreams = {
            name: Provider(name, each, limits, transport_for(each), config.server.accepted_keys)
            for name, each in config.upstreams.items()
        }
        self.routes = UpstreamTable(upstreams)
        self.guards = Guards(config)
        self.recorder: Recorder | None = None
        if folder := config.server.capture:
            self.recorder = Recorder(folder, limits.capture_bytes, config.server.workers, count_dropped_capture)
        self.open_requests = 0

    async def close(self) -> None:
        for upstream in self.routes.upstreams.values():
            await upstream.transport.aclose()
