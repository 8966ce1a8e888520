"""A Messages upstream, and its faults."""

import copy
import json

from tests.conformance.outcome import parsed
from tests.support.streams import DONE, named_frame
from tests.truth.arguments import spell
from tests.truth.draft import MESSAGES, fault

START = "content_block_start"
DELTA = "content_block_delta"
STOP = "content_block_stop"
STOP_REASONS = {"tool_calls": "tool_use", "stop": "end_turn", "length": "max_tokens", "content_filter": "refusal"}
USAGE = {"input_tokens": 5, "output_tokens": 2}
ENVELOPE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "usage": USAGE}


def build(draft):
    spell(draft)
    said = [{"type": "text", "text": draft.words}] if draft.words else []
    runs = [_run(index, call) for index, call in enumerate(draft.calls, start=len(said))]
    draft.apply_to_some("block", list(zip(runs, draft.calls, strict=True)))
    events = [event for run in runs for event in run]
    ending = {"stop_reason": STOP_REASONS.get(draft.finish, draft.finish)}
    draft.apply("message", events, ending)
    if draft.family == "messages_body":
        blocks = zip(_blocks(events), draft.calls, strict=True)
        content = [{**block, "input": parsed(call.text) or call.text} for block, call in blocks]
        return [json.dumps({**ENVELOPE, "content": said + content, **ending}).encode()]
    first = {"type": "message_start", "message": {**ENVELOPE, "content": []}}
    last = [{"type": "message_delta", "delta": ending, "usage": USAGE}, {"type": "message_stop"}]
    return [named_frame(event) for event in (first, *_text_run(draft.words), *events, *last)]


def _text_run(words):
    if not words:
        return []
    start = {"type": START, "index": 0, "content_block": {"type": "text", "text": ""}}
    delta = {"type": DELTA, "index": 0, "delta": {"type": "text_delta", "text": words}}
    return [start, delta, {"type": STOP, "index": 0}]


def _run(index, call):
    block = {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}
    deltas = [{"type": "input_json_delta", "partial_json": fragment} for fragment in ("", *call.fragments)]
    middle = [{"type": DELTA, "index": index, "delta": delta} for delta in deltas]
    return [{"type": START, "index": index, "content_block": block}, *middle, {"type": STOP, "index": index}]


def _blocks(events):
    return [event["content_block"] for event in events if event["type"] == START]


@fault("block", "messages")
def block_starts_without_input(rng, run, call):
    del run[0]["content_block"]["input"]


@fault("block", "messages")
def block_starts_with_its_input(rng, run, call):
    if arguments := parsed(call.text):
        run[0]["content_block"]["input"] = rng.choice((arguments, call.text))
        if rng.random() < 0.5:
            del run[1:-1]


@fault("block", "messages")
def block_starts_with_the_first_fragment(rng, run, call):
    if len(run) > 3 and not run[0]["content_block"].get("input"):
        run[0]["content_block"]["input"] = run.pop(2)["delta"]["partial_json"]


@fault("block", "messages")
def block_has_deltas_under_another_key(rng, run, call):
    key = rng.choice(("arguments", "input", "text"))
    for event in run[1:-1]:
        event["delta"][key] = event["delta"].pop("partial_json")


@fault("block", "messages")
def block_stops_after_every_delta(rng, run, call):
    run[:] = [each for event in run[:-1] for each in (event, dict(run[-1]))]


@fault("block", "messages")
def block_starts_twice(rng, run, call):
    run.insert(0, copy.deepcopy(run[0]))


@fault("block", "messages")
def block_left_open(rng, run, call):
    run[:] = [event for event in run if event["type"] != STOP]


@fault("message", "messages")
def blocks_all_start_first(rng, events, ending):
    events.sort(key=lambda event: event["type"] != START)


@fault("message", *MESSAGES)
def block_ids_reused(rng, events, ending):
    for block in _blocks(events):
        block["id"] = "same"


@fault("message", *MESSAGES)
def block_ids_missing(rng, events, ending):
    for block in _blocks(events):
        del block["id"]


@fault("message", "messages")
def block_indexes_from_one(rng, events, ending):
    for event in events:
        event["index"] += 1


@fault("message", "messages")
def block_indexes_reused(rng, events, ending):
    for event in events:
        event["index"] = 0


@fault("message", "messages")
def block_indexes_missing(rng, events, ending):
    for event in events:
        del event["index"]


@fault("message", "messages")
def message_has_text_anywhere(rng, events, ending):
    text = {"type": DELTA, "index": 9, "delta": {"type": "text_delta", "text": "So."}}
    events.insert(rng.randrange(len(events) + 1), text)


@fault("message", *MESSAGES)
def message_says_end_turn(rng, events, ending):
    if ending["stop_reason"] == "tool_use":
        ending["stop_reason"] = "end_turn"


@fault("wire", "messages")
def message_start_missing(rng, frames):
    del frames[0]


@fault("wire", "messages")
def message_stop_missing(rng, frames):
    frames[-1:] = rng.choice(([], [DONE]))


@fault("wire", "messages")
def message_events_unnamed(rng, frames):
    frames[:] = [each[each.index(b"data: ") :] for each in frames]
