"""A reader's `skim` must give what its `read` would have given: the same bytes, repairs and error."""

import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.streams import new_supervisor
from toolstitch.apis.registry import APIS
from toolstitch.model.api import Payload
from toolstitch.model.context import Policy
from toolstitch.proxy.leg import UpstreamRequest

SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}, "n": {"type": "integer"}}}
REQUESTS = {
    "chat": {"tools": [{"type": "function", "function": {"name": "t", "parameters": SCHEMA}}]},
    "responses": {"tools": [{"type": "function", "name": "t", "parameters": SCHEMA}]},
    "messages": {"tools": [{"name": "t", "input_schema": SCHEMA}]},
}
WORDS = st.sampled_from(["Hi", " there", "", "\n", '"error"', "<tool_call>", "<think>", "é", "\ud83d", "\ude00"])
PIECES = st.sampled_from(['{"a":"', "x", "y z", "", "\\", "n", '\\"', '"', "}", '"}', ',"n":', "1", "{", "\n", "{}"])
WHOLE = st.lists(st.sampled_from(["x", "y z", "", "\\n", "{", "}", "é"]), max_size=5).map(
    lambda middle: ['{"a":"', *middle, '"', "}"]
)
ARGUMENTS = WHOLE | WHOLE | st.lists(PIECES, max_size=8)
TEXTS = st.lists(WORDS, min_size=2, max_size=6)


def some_of(**fields):
    return st.fixed_dictionaries({}, optional={key: st.sampled_from(values) for key, values in fields.items()})


def now_and_then(**fields):
    """Mostly nothing, so that runs of like events are common."""
    changes = [{key: value} for key, values in fields.items() for value in values]
    return st.sampled_from([{}] * 8 * len(changes) + changes)


@st.composite
def chat_run(draw):
    top = draw(some_of(obfuscation=["a"], p=["a"], usage=[None, {"prompt_tokens": 1}], vendor=[1]))
    option = draw(some_of(logprobs=[None, {"content": []}], text=["a"], native_finish_reason=[None]))
    beside = draw(some_of(role=["assistant", None], content=[None, ""], refusal=[None], function_call=[None]))
    if draw(st.booleans()):
        key = draw(st.sampled_from(["content", "reasoning_content", "reasoning", "refusal"]))
        beside |= draw(some_of(tool_calls=[None, []], reasoning_details=[[], [{"type": "t", "text": "a"}]]))
        deltas = [{**beside, key: text} for text in draw(TEXTS)]
    else:
        identity = draw(some_of(index=[0, 1, "0"], id=["c1", "c2", ""], type=["function"]))
        name = draw(some_of(name=["t", ""]))
        header = {"index": identity.get("index"), "id": draw(st.sampled_from(["c1", "c2"])), "function": {"name": "t"}}
        entries = [header, *({**identity, "function": {**name, "arguments": text}} for text in draw(ARGUMENTS))]
        deltas = [{**beside, "tool_calls": [entry]} for entry in entries]
    envelope = {"id": "r1", "object": "chat.completion.chunk", "created": 1, "model": "m", **top}
    noise = now_and_then(
        id=["r2"], created=[2], obfuscation=["bb"], usage=[{"prompt_tokens": 2}], vendor=[2], error=[None]
    )
    rare = now_and_then(finish_reason=["stop", "length"], error=[{"message": "Down."}], text=["b"], index=[1])
    choices = [{"index": 0, "delta": delta, "finish_reason": None, **option, **draw(rare)} for delta in deltas]
    return [{**envelope, **draw(noise), "choices": [choice]} for choice in choices]


@st.composite
def responses_run(draw):
    item_id, index = draw(st.sampled_from(["i1", "i2"])), draw(st.sampled_from([0, 1]))
    place = {"item_id": item_id, "output_index": index} | draw(some_of(obfuscation=["a"], output_index=[None]))
    if draw(st.booleans()):
        kind = draw(st.sampled_from(["output_text", "reasoning_summary_text", "refusal"]))
        item = {"type": "reasoning" if "reasoning" in kind else "message", "id": item_id}
        place |= draw(some_of(content_index=[0, 1], summary_index=[0, 1]))
        texts = draw(TEXTS)
    else:
        kind, texts = "function_call_arguments", draw(ARGUMENTS)
        item = {"type": "function_call", "id": item_id, "call_id": f"c{item_id}", "name": "t"}
    noise = now_and_then(obfuscation=["bb"], item_id=["i3"], delta=[None, 5], error=[{"message": "Down."}])
    deltas = [{"type": f"response.{kind}.delta", **place, "delta": text, **draw(noise)} for text in texts]
    added = [{"type": "response.output_item.added", "output_index": index, "item": item}]
    done = [{"type": "response.output_item.done", "output_index": index, "item": item}]
    return draw(st.sampled_from([added, added, []])) + deltas + draw(st.sampled_from([done, []]))


@st.composite
def messages_run(draw):
    index = draw(st.sampled_from([0, 1, None]))
    kind, key, block, texts = draw(
        st.sampled_from(
            [
                ("text_delta", "text", {"type": "text", "text": ""}, TEXTS),
                ("thinking_delta", "thinking", {"type": "thinking", "thinking": "", "signature": ""}, TEXTS),
                ("input_json_delta", "partial_json", {"type": "tool_use", "id": "c1", "name": "t"}, ARGUMENTS),
                ("input_json_delta", "partial_json", {"type": "server_tool_use", "id": "s1"}, ARGUMENTS),
            ]
        )
    )
    events = draw(st.sampled_from([[], *[[{"type": "content_block_start", "content_block": block}]] * 3]))
    for text in draw(texts):
        events = [*events, {"type": "content_block_delta", "delta": {"type": kind, key: text}}]
        events += draw(st.sampled_from([[], [], [], [{"type": "ping"}]]))
    events += draw(st.sampled_from([[{"type": "content_block_stop"}], []]))
    return [{**event, "index": index, **draw(now_and_then(index=[2]))} for event in events]


RESPONSE = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m", "output": []}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": {}}
FRAMES = {
    "chat": ([], [{"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}]),
    "responses": (
        [{"type": "response.created", "response": RESPONSE}],
        [{"type": "response.completed", "response": RESPONSE}],
    ),
    "messages": (
        [{"type": "message_start", "message": MESSAGE}],
        [{"type": "message_delta", "delta": {"stop_reason": "end_turn"}}, {"type": "message_stop"}],
    ),
}
RUNS = {"chat": chat_run(), "responses": responses_run(), "messages": messages_run()}
POLICIES = st.builds(
    Policy,
    release=st.sampled_from(["live", "live", "hold"]),
    retries=st.just(0),
    broken_calls=st.sampled_from(["error", "error", "pass"]),
    text_calls=st.booleans(),
    think_tags=st.booleans(),
)


class Watched:
    """A reader whose fast path is counted, or shut."""

    def __init__(self, reader, may_skim):
        self.reader = reader
        self.may_skim = may_skim
        self.skimmed = 0

    def __getattr__(self, name):
        return getattr(self.reader, name)

    def skim(self, event, raw):
        was_skimmed = self.may_skim and self.reader.skim(event, raw)
        self.skimmed += was_skimmed
        return was_skimmed


def played(upstream, client, events, policy, may_skim):
    """What the client gets from each event, what was repaired, and the error; then how many events were skimmed."""
    api = replace(APIS[upstream], reader=lambda *parts: Watched(APIS[upstream].reader(*parts), may_skim))
    requests = {name: {"model": "m", "stream": True, **REQUESTS[name]} for name in (upstream, client)}
    supervisor = new_supervisor(APIS[client], requests[client], policy, now=lambda: 2)
    supervisor.begin(api, UpstreamRequest(Payload(api, requests[upstream])).context(supervisor.writer_context, policy))
    opening, ending = FRAMES[upstream]
    writes = []
    for number, event in enumerate([*opening, *events, *ending]):
        numbered = {**event, "sequence_number": number} if upstream == "responses" else event
        supervisor.feed(b"data: %b\n\n" % json.dumps(numbered).encode())
        writes.append(supervisor.take().decode())
    supervisor.close()
    writes.append(supervisor.take().decode())
    masked = [re.sub(r'[0-9a-f]{32}|(?<=")[A-Za-z0-9]{9}(?=")', "FRESH", each) for each in writes]
    error = supervisor.error and supervisor.error.message
    return (masked, supervisor.repairs.report(), error), supervisor.attempt.reader.skimmed


@pytest.mark.parametrize("upstream", APIS)
def test_the_fast_path_changes_nothing(upstream):
    skimmed = []

    @given(st.lists(RUNS[upstream], min_size=1, max_size=3), st.sampled_from([upstream, *APIS]), POLICIES)
    def check(runs, client, policy):
        events = [event for run in runs for event in run]
        fast, count = played(upstream, client, events, policy, may_skim=True)
        assert fast == played(upstream, client, events, policy, may_skim=False)[0]
        skimmed.append(count)

    check()
    assert sum(skimmed) > len(skimmed) / 2, "too few events took the fast path for this to show anything"


def test_padding_counters_and_a_changing_time_do_not_stop_the_fast_path():
    def chunk(number):
        choice = {"index": 0, "delta": {"content": None, "reasoning_content": "a" * number}, "finish_reason": None}
        noise = {"created": number, "obfuscation": "x" * number, "usage": {"completion_tokens": number}}
        return {"id": f"r{number}", "model": "m", "choices": [choice], **noise}

    _, skimmed = played("chat", "chat", map(chunk, range(1, 11)), Policy(), may_skim=True)
    assert skimmed == 9
