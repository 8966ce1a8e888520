"""The whole proxy with no socket and no real time: scripted replies go in, and what the client gets comes out."""

import asyncio
import json
from unittest.mock import patch

import httpx

from tests.conformance.cases import Drop, Seen, Wait
from tests.conformance.outcome import Outcome, as_error
from tests.support.clock import ManualClock
from tests.support.grammar import check_grammar
from tests.support.streams import READERS, apis_of, events, outcome
from tests.support.upstream import with_no_list
from toolstitch.apis.registry import APIS
from toolstitch.config.load import build_config
from toolstitch.proxy import turn
from toolstitch.proxy.client import Request
from toolstitch.proxy.proxy import Proxy
from toolstitch.turns.supervisor import Supervisor

# A silent upstream outlasts the patience, and no other time-out.
TIMEOUTS = {"patience": 1, "grace": 200, "heartbeat": 200}
SILENCE = 2


def text_received(api, stream):
    reader = READERS[api]()
    return "".join(reader.feed(name, data) for name, data in events(stream))


class ScriptedProxy:
    """A proxy, its upstream and its `Client`. The last reply repeats."""

    def __init__(self, route, replies, fallback=(), **quirks):
        self.api, quirks["api"] = apis_of(route)
        upstream = {"base_url": "http://up.test/v1", "quirks": quirks, "timeouts": TIMEOUTS, "fallback": [*fallback]}
        self.requests = []
        self._replies = replies
        self._clock = ManualClock()
        config = build_config({"upstreams": {"up": upstream}})
        self._proxy = Proxy(config, lambda _: with_no_list(self._answer), clock=self._clock)
        self._proxy.observers.clear()

    def ask(self, request, user_agent=""):
        headers = [(b"content-type", b"application/json"), (b"user-agent", user_agent.encode())]
        sent = Request("POST", f"/v1/{APIS[self.api].path}".encode(), b"", headers, json.dumps(request).encode())
        self.output = b""
        with patch.object(turn, "Supervisor", self._checked_supervisor):
            self.report = report = asyncio.run(self._proxy.serve(sent, self))
        assert report.error != "internal_error"
        if report.status != 200:
            error, self.output = json.loads(self.output)["error"], b""
            return Outcome(error=as_error(error))
        return outcome(self.api, self.supervisor, self.output)

    def _checked_supervisor(self, *given):
        self.supervisor = Supervisor(*given)
        check_grammar(self.supervisor)
        return self.supervisor

    # The upstream.

    def _answer(self, request):
        reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
        self.requests.append(json.loads(request.content))
        return httpx.Response(reply.status, headers={"content-type": reply.content_type}, content=self._play(reply))

    async def _play(self, reply):
        for step in reply.steps:
            match step:
                case Drop():
                    raise httpx.ReadError("The connection died.")
                case Wait():
                    await self._stay_silent()
                case Seen(text):
                    if self.supervisor.is_stream and text not in text_received(self.api, self.output):
                        await self._stay_silent()
                        assert text in text_received(self.api, self.output)
                case _:
                    yield step

    async def _stay_silent(self):
        self._clock.advance(SILENCE)
        # The timer fires, and then its write runs.
        for _ in range(3):
            await asyncio.sleep(0)

    # The client.

    async def start(self, status, headers):
        pass

    async def write(self, data, *, last=False):
        self.output += data

    def has_room(self):
        return False

    async def wait_until_gone(self):
        await asyncio.Event().wait()
