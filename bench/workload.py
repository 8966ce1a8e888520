"""One request, and what the upstream answers to it."""

from dataclasses import dataclass, field
from functools import cached_property

import agent
import orjson
from client import Connection, Exchange
from content import FIRST_WORD, TOOL, Reply
from routes import Route
from wire import WIRES, Api, chat


@dataclass
class Workload:
    route: Route
    reply: Reply
    body_size: int = 2000
    tools: int = 3
    # Each Chat chunk has the usage so far.
    counted: bool = False
    # What the upstream answers first, each of which makes the proxy ask again.
    misfits: list[Reply] = field(default_factory=list)
    _bodies: dict[Api, bytes] = field(default_factory=dict)

    @cached_property
    def answers(self) -> list[list[bytes]]:
        """The events of each attempt."""
        if self.counted:
            return [chat.events(self.reply, counted=True)]
        return [WIRES[self.route.upstream].events(reply) for reply in (*self.misfits, self.reply)]

    def send(self, connection: Connection, api: Api) -> Exchange:
        marker = FIRST_WORD if self.reply.kind == "text" else TOOL
        return connection.send("POST", WIRES[api].PATH, self.body(api), marker.encode())

    def body(self, api: Api) -> bytes:
        if api not in self._bodies:
            self._bodies[api] = self._body_of_its_size(api)
        return self._bodies[api]

    def _body_of_its_size(self, api: Api) -> bytes:
        bare = len(self._body(api, 0))
        step = len(self._body(api, 1)) - bare
        return self._body(api, round((self.body_size - bare) / step))

    def _body(self, api: Api, steps: int) -> bytes:
        request = WIRES[api].request(agent.functions(self.tools), [agent.step(number) for number in range(steps)])
        return orjson.dumps({"model": self.route.model, "stream": True, **request})
