"""A Responses upstream, and its faults."""

import copy
import json

from tests.support.streams import frame
from tests.truth.arguments import earlier_snapshot, spell
from tests.truth.draft import RESPONSES, fault

ADDED = "response.output_item.added"
DELTA = "response.function_call_arguments.delta"
ARGUMENTS_DONE = "response.function_call_arguments.done"
ITEM_DONE = "response.output_item.done"
ENVELOPE = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m"}


def build(draft):
    spell(draft)
    runs, output = [], []
    closes_a_cut_call = draft.rng("responses").random() < 0.5
    said = [_message(draft.words)] if draft.words else []
    for index, call in enumerate(draft.calls, start=len(said)):
        item = {"type": "function_call", "id": f"fc_{index}", "call_id": call.id, "name": call.name}
        done = {**item, "arguments": call.text, "status": "completed"}
        place = {"output_index": index, "item_id": item["id"]}
        run = [{"type": ADDED, "output_index": index, "item": {**item, "arguments": "", "status": "in_progress"}}]
        run += [{"type": DELTA, **place, "delta": fragment} for fragment in call.fragments]
        # A server that closes cut JSON may take the call for whole.
        if call.is_cut and draft.hit_limit and not (closes_a_cut_call and "closed_after_a_limit" in draft.mix):
            done["status"] = "incomplete"
        if done["status"] == "completed" or closes_a_cut_call:
            run.append({"type": ARGUMENTS_DONE, **place, "arguments": call.text})
            run.append({"type": ITEM_DONE, "output_index": index, "item": dict(done)})
        runs.append(run)
        output.append(done)
    draft.apply_to_some("item", list(zip(runs, draft.calls, strict=True)))
    events = [event for run in runs for event in run]
    draft.apply("events", events, output)
    response = {**ENVELOPE, "status": "completed", "output": said + output}
    if draft.hit_limit:
        reason = draft.finish.replace("length", "max_output_tokens")
        response.update(status="incomplete", incomplete_details={"reason": reason})
    if draft.family == "responses_body":
        return [json.dumps(response).encode()]
    first = {"type": "response.created", "response": {**ENVELOPE, "status": "in_progress", "output": []}}
    opening = [event for message in said for event in _message_run(message)]
    events = [first, *opening, *events, {"type": f"response.{response['status']}", "response": response}]
    return [frame({**event, "sequence_number": number}) for number, event in enumerate(events)]


def _message(words):
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}


def _message_run(message):
    [part] = message["content"]
    place = {"output_index": 0, "item_id": message["id"], "content_index": 0}
    return [
        {"type": ADDED, "output_index": 0, "item": {**message, "status": "in_progress", "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": part["text"]},
        {"type": ITEM_DONE, "output_index": 0, "item": message},
    ]


def _of_type(events, *types):
    return [event for event in events if event["type"] in types]


def _remove(run, kind):
    run[:] = [event for event in run if event["type"] != kind]


def _items(events, output):
    return [event["item"] for event in events if "item" in event] + output


def _set_done_copies(events, text):
    for event in events:
        event.get("item", event)["arguments"] = text


@fault("item", "responses")
def arguments_in_the_added_item(rng, run, call):
    run[0]["item"]["arguments"] = call.text


@fault("item", "responses")
def name_only_when_done(rng, run, call):
    run[0]["item"]["name"] = ""


@fault("item", "responses")
def done_copy_empty(rng, run, call):
    _set_done_copies(_of_type(run, rng.choice((ARGUMENTS_DONE, ITEM_DONE))), "")


@fault("item", "responses", is_lossy=True)
def done_copy_stale(rng, run, call):
    if snapshot := earlier_snapshot(rng, call):
        _set_done_copies(_of_type(run, ARGUMENTS_DONE, ITEM_DONE), snapshot)


@fault("item", "responses", is_lossy=True)
def arguments_done_stale(rng, run, call):
    if snapshot := earlier_snapshot(rng, call):
        _set_done_copies(_of_type(run, ARGUMENTS_DONE), snapshot)


@fault("item", "responses")
def one_delta_lost(rng, run, call):
    run.remove(rng.choice(_of_type(run, DELTA)))


@fault("item", "responses")
def deltas_missing(rng, run, call):
    _remove(run, DELTA)


@fault("item", "responses")
def added_comes_late(rng, run, call):
    run.insert(1, run.pop(0))


@fault("item", "responses")
def event_duplicated(rng, run, call):
    at = rng.randrange(len(run))
    run.insert(at, copy.deepcopy(run[at]))


@fault("item", "responses")
def added_missing(rng, run, call):
    _remove(run, ADDED)


@fault("item", "responses")
def arguments_done_missing(rng, run, call):
    _remove(run, ARGUMENTS_DONE)


@fault("item", "responses")
def item_done_missing(rng, run, call):
    _remove(run, ITEM_DONE)


@fault("events", "responses")
def done_events_come_last(rng, events, output):
    events.sort(key=lambda event: event["type"] in (ARGUMENTS_DONE, ITEM_DONE))


def _set_item_ids(events, output, make):
    for number, holder in enumerate([*_items(events, output), *events]):
        for key in holder.keys() & {"id", "item_id"}:
            holder[key] = make(number)


@fault("events", "responses")
def item_ids_rotated(rng, events, output):
    _set_item_ids(events, output, "rotated_{}".format)


@fault("events", *RESPONSES)
def item_ids_reused(rng, events, output):
    _set_item_ids(events, output, lambda _: "fc_same")


@fault("events", *RESPONSES)
def item_ids_missing(rng, events, output):
    _set_item_ids(events, output, lambda _: "")


@fault("events", "responses")
def call_ids_rotated(rng, events, output):
    for number, item in enumerate(_items(events, output)):
        item["call_id"] = f"new_{number}"


@fault("events", *RESPONSES)
def call_ids_reused(rng, events, output):
    for item in _items(events, output):
        item["call_id"] = "same"


@fault("events", *RESPONSES)
def call_ids_missing(rng, events, output):
    for item in _items(events, output):
        del item["call_id"]


@fault("events", "responses")
def output_indexes_reused(rng, events, output):
    for event in events:
        event["output_index"] = 0


@fault("events", "responses")
def output_indexes_shifting(rng, events, output):
    for number, event in enumerate(events):
        event["output_index"] = number


@fault("events", "responses")
def output_indexes_missing(rng, events, output):
    for event in events:
        del event["output_index"]


@fault("events", "responses")
def final_output_empty(rng, events, output):
    output.clear()
