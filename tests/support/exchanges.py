"""A whole exchange with no socket and no clock: scripted replies go in, and what the client gets comes out."""

import asyncio
import json
from types import SimpleNamespace

from tests.conformance.cases import Drop, Seen, Wait
from tests.conformance.outcome import Outcome, as_error
from tests.support.grammar import GrammarCheck
from tests.support.streams import READERS, apis_of, events, outcome
from toolstitch.apis.registry import APIS
from toolstitch.base.errors import ToolstitchError
from toolstitch.config.load import build_config
from toolstitch.memory.stores import open_store
from toolstitch.proxy.request import TurnRequest, repeats_after_an_error, repeats_an_empty_reply
from toolstitch.proxy.turn import Exchange
from toolstitch.report.log import Record
from toolstitch.upstream.provider import Provider


def text_received(api, stream):
    reader = READERS[api]()
    return "".join(reader.feed(name, data) for name, data in events(stream))


class ScriptedProxy:
    """It is the exchange's link too. The last reply repeats."""

    def __init__(self, route, replies, **quirks):
        self.api, quirks["api"] = apis_of(route)
        config = build_config({"upstreams": {"up": {"base_url": "http://up.test/v1", "quirks": quirks}}})
        self.requests = []
        self._provider = Provider("up", config.upstreams["up"], config.limits, None)
        self._store = open_store(config)
        self._replies = replies

    def ask(self, request, user_agent=""):
        asked = TurnRequest(APIS[self.api], request, json.dumps(request).encode(), self._provider)
        asked.repeats_after_an_error = repeats_after_an_error(user_agent.encode(), self.api)
        asked.repeats_an_empty_reply = repeats_an_empty_reply(user_agent.encode())
        exchange = Exchange(asked, self, self._store, Record("POST", ""), None)
        self.supervisor, self.output = exchange.supervisor, b""
        self.supervisor.writer = GrammarCheck(self.supervisor.writer)
        if refusal := asyncio.run(exchange.run()):
            return Outcome(error=as_error(json.loads(refusal.body)["error"]))
        self.output += self.supervisor.take()
        return outcome(self.api, self.supervisor, self.output)

    def follow(self, supervisor):
        assert supervisor is self.supervisor

    def start_heartbeats(self):
        pass

    def limit_time(self, ends_at):
        pass

    async def post(self, provider, path, body, is_stranger, is_further=False):
        reply = self._replies[min(len(self.requests), len(self._replies) - 1)]
        self.requests.append(json.loads(body))
        return SimpleNamespace(status=reply.status, is_success=reply.status == 200, headers=[], steps=reply.steps)

    async def read_error(self, provider, reply):
        return b"".join(reply.steps), []

    async def pause(self, seconds):
        self.output += self.supervisor.take()
        return True

    async def read(self, reply):
        for step in reply.steps:
            self._play(step)
            if self.supervisor.attempt.ended:
                break
            self.output += self.supervisor.take()
        self.supervisor.close()

    def _play(self, step):
        match step:
            case Drop():
                raise ToolstitchError("upstream_truncated", "The connection died.")
            case Wait():
                self._let_time_pass()
            case Seen(text):
                if self.supervisor.writer_context.facts.stream and text not in text_received(self.api, self.output):
                    self._let_time_pass()
                    assert text in text_received(self.api, self.output)
            case _:
                self.supervisor.feed(step)

    def _let_time_pass(self):
        if self.supervisor.attempt.context.has_call:
            self.supervisor.lose_patience()
            self.output += self.supervisor.take()
