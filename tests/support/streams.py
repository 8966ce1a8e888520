"""Build upstream streams, run them through the core, and read what a client would get."""

import json

from tests.conformance.outcome import Outcome, as_error
from tests.conformance.read_chat import ChatReader, read_whole
from tests.conformance.read_messages import MessagesReader, read_whole_message
from tests.conformance.read_responses import ResponsesReader, read_whole_response
from tests.support.grammar import check_grammar
from toolstitch.apis.registry import APIS
from toolstitch.model.api import Payload, WriterContext
from toolstitch.model.context import Policy
from toolstitch.proxy.leg import UpstreamRequest, translated
from toolstitch.turns.supervisor import Supervisor

DONE = b"data: [DONE]\n\n"
USAGE = {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}
READERS = {"chat": ChatReader, "responses": ResponsesReader, "messages": MessagesReader}
WHOLE_READERS = {"chat": read_whole, "responses": read_whole_response, "messages": read_whole_message}
SAME_SPELLING = (
    "deltas, arguments.done and the done item agree",
    "the finish chunk's repaired message equals the deltas",
)
CLOSED_THOUGH_BROKEN = "a broken call is closed, so the SDKs complete it"


def frame(value):
    return b"data: %b\n\n" % json.dumps(value).encode()


def named_frame(event):
    return b"event: %b\n%b" % (event["type"].encode(), frame(event))


def chunk(delta=None, finish=None, **fields):
    envelope = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return frame({**envelope, "choices": [{"index": 0, "delta": delta or {}, "finish_reason": finish}], **fields})


def call(arguments="", name=None, **identity):
    named = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return chunk({"tool_calls": [{**identity, **(named if name else {"function": {"arguments": arguments}})}]})


ROLE = chunk({"role": "assistant"})
END = chunk(finish="tool_calls") + DONE


def chat_stream(*chunks, finish="tool_calls"):
    return b"".join((ROLE, *chunks, chunk(finish=finish, usage=USAGE), DONE))


def responses_stream(*events, output=(), status="completed"):
    response = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
    last = {"type": f"response.{status}", "response": {**response, "status": status, "output": list(output)}}
    events = [{"type": "response.created", "response": {**response, "status": "in_progress"}}, *events, last]
    return b"".join(frame({**event, "sequence_number": number}) for number, event in enumerate(events))


class Repairer:
    """A supervisor whose every step returns what the client gets from it."""

    def __init__(self, supervisor, plan, policy):
        self.supervisor = supervisor
        self.grammar = check_grammar(supervisor)
        supervisor.begin(plan.api, plan.context(supervisor.writer_context, policy))
        self.log = supervisor.repairs

    def __getattr__(self, name):
        return getattr(self.supervisor, name)

    def feed(self, data):
        self.supervisor.feed(data)
        return self.supervisor.take()

    def close(self):
        self.supervisor.close()
        return self.supervisor.take()

    def fail(self, error):
        self.supervisor.fail(error)
        return self.supervisor.take()


def apis_of(route):
    """The client's API and the upstream's. A route is one API, `CLIENT-on-UPSTREAM`, or `bridge`."""
    client, _, upstream = route.replace("bridge", "responses-on-chat").partition("-on-")
    return client, upstream or client


def new_supervisor(api, request, policy, now=lambda: 2):
    return Supervisor(api, WriterContext(Payload(api, request), policy, now))


def repairer_for(route, request=None, **quirks):
    request, plan = {"model": "m", "stream": True, **(request or {})}, None
    api, upstream = apis_of(route)
    if api != upstream:
        request.setdefault(APIS[api].history_key, [{"role": "user", "content": "Go."}])
        plan = translated(APIS[api].decode(request, 0), APIS[upstream])
    policy, plan = Policy(**quirks), plan or UpstreamRequest(Payload(APIS[api], request))
    return Repairer(new_supervisor(APIS[api], request, policy, now=lambda: 2), plan, policy)


def run(repairer, *reads):
    return b"".join([*map(repairer.feed, reads), repairer.close()])


def events(stream):
    """The (name, data) of each event, split as a client that knows only SSE would."""
    for block in stream.decode().split("\n\n"):
        fields = dict(line.split(": ", 1) for line in block.splitlines())
        if "data" in fields:
            yield fields.get("event"), fields["data"]


def payloads(stream):
    return [json.loads(data) for _, data in events(stream) if data != "[DONE]"]


def read_stream(route, stream):
    reader = READERS[apis_of(route)[0]]()
    for name, data in events(stream):
        reader.feed(name, data)
    return reader.close()


def outcome(route, repairer, output):
    if not output:
        return Outcome(error=as_error(repairer.error.to_dict()))
    if repairer.writer_context.facts.stream:
        return _allowing_for(repairer.mend, read_stream(route, output))
    return WHOLE_READERS[apis_of(route)[0]](json.loads(output))


def _allowing_for(mend, got):
    """A restated call's deltas are spelt otherwise than its final copy, and a voided Messages block has its stop."""
    if mend and (mend.result == "restated" or mend.is_padded):
        got.malformed = [rule for rule in got.malformed if rule not in SAME_SPELLING]
    if mend and mend.result == "voided" and got.calls[0].arguments.endswith(']"]'):
        got.wrong = [each for each in got.wrong if each != f"{CLOSED_THOUGH_BROKEN}: {got.calls[0]}"]
    return got


def play(route, *reads, request=None, **quirks):
    repairer = repairer_for(route, request, **quirks)
    return outcome(route, repairer, run(repairer, *reads))
