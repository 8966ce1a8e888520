"""A Chat upstream, and its faults."""

import copy
import itertools
import json

from tests.support.streams import DONE, frame
from tests.truth.arguments import spell
from tests.truth.draft import CHAT, fault

ENVELOPE = {"id": "r1", "created": 1, "model": "m"}


def build(draft):
    spell(draft)
    rng, is_body = draft.rng("chat"), draft.family == "chat_body"
    header_is_bare = rng.random() < 0.6
    runs = []
    for index, call in enumerate(draft.calls):
        fragments = [""] * header_is_bare + call.fragments
        if is_body:
            fragments = [call.text]
        run = [{"index": index, "function": {"arguments": fragment}} for fragment in fragments]
        run[0].update(id=call.id, type="function")
        run[0]["function"]["name"] = call.name
        runs.append(run)
    draft.apply_to_some("run", list(zip(runs, draft.calls, strict=True)))
    draft.apply("identity", runs)
    entries = [entry for run in runs for entry in run]
    draft.apply("entries", entries, runs)
    if is_body:
        message = {"role": "assistant", "content": draft.words or None, "tool_calls": entries}
        choice = {"index": 0, "message": message, "finish_reason": draft.finish}
        return [json.dumps({**ENVELOPE, "object": "chat.completion", "choices": [choice]}).encode()]
    choices = [{"delta": {"tool_calls": [entry]}} for entry in entries]
    choices.append({"delta": {}, "finish_reason": draft.finish})
    draft.apply("choices", choices, draft)
    return frames(choices, draft.words)


def frames(choices, words):
    said = [{"delta": {"content": words}}] if words else []
    choices = [{"delta": {"role": "assistant"}}, *said, *choices]
    chunks = [{**ENVELOPE, "object": "chat.completion.chunk", "choices": [{"index": 0, **each}]} for each in choices]
    return [*map(frame, chunks), DONE]


def _whole(call):
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.text}}


def _object_in(text):
    try:
        value = json.loads(text)
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


@fault("run", *CHAT)
def arguments_as_an_object(rng, run, call):
    value = _object_in(call.text)
    if value is not None:
        del run[2:]
        run[0]["function"]["arguments"] = ""
        run[-1]["function"]["arguments"] = value


@fault("run", "chat")
def name_on_every_delta(rng, run, call):
    for entry in run:
        entry["function"]["name"] = call.name


@fault("run", "chat")
def id_on_every_delta(rng, run, call):
    for entry in run:
        entry["id"] = call.id


@fault("run", "chat")
def header_twice(rng, run, call):
    run.insert(0, {**run[0], "function": {"name": call.name, "arguments": ""}})


@fault("run", "chat")
def header_again_at_the_end(rng, run, call):
    run.append({**run[0], "function": {"name": call.name, "arguments": ""}})


@fault("run", "chat")
def call_resent(rng, run, call):
    if call.can_be_sent_again:
        run.append({**_whole(call), "index": run[0]["index"]})


@fault("run", "chat")
def name_in_pieces(rng, run, call):
    run.insert(0, {**run[0], "function": {"name": call.name[:1], "arguments": ""}})
    run[1] = {"index": run[0]["index"], "function": {**run[1]["function"], "name": call.name[1:]}}


@fault("run", "chat")
def name_comes_late(rng, run, call):
    if len(run) > 1 and "name" not in run[1]["function"]:
        run[1]["function"]["name"] = run[0]["function"].pop("name")


@fault("run", "chat")
def id_comes_late(rng, run, call):
    if len(run) > 1:
        run[1]["id"] = run[0].pop("id")


def _entries(runs):
    return itertools.chain.from_iterable(runs)


@fault("identity", *CHAT)
def ids_missing(rng, runs):
    for entry in _entries(runs):
        entry.pop("id", None)


@fault("identity", *CHAT)
def ids_reused(rng, runs):
    for entry in _entries(runs):
        if "id" in entry:
            entry["id"] = "same"


@fault("identity", "chat")
def ids_shifting(rng, runs):
    for number, entry in enumerate(_entries(runs)):
        entry["id"] = f"new_{number}"


@fault("identity", *CHAT)
def indexes_missing(rng, runs):
    for entry in _entries(runs):
        del entry["index"]


@fault("identity", *CHAT)
def indexes_reused(rng, runs):
    index = rng.choice((0, 0, -1))
    for entry in _entries(runs):
        entry["index"] = index


@fault("identity", "chat")
def indexes_shifting(rng, runs):
    for number, entry in enumerate(_entries(runs)):
        entry["index"] = number


@fault("identity", "chat")
def index_only_on_the_header(rng, runs):
    for entry in _entries(run[1:] for run in runs):
        entry.pop("index", None)


@fault("identity", "chat")
def indexes_with_gaps(rng, runs):
    for entry in _entries(runs):
        if "index" in entry:
            entry["index"] = 2 * entry["index"] + 1


@fault("entries", "chat")
def calls_interleaved(rng, entries, runs):
    # Two entries of each call stay together: arguments after a row of bare headers could soundly be the last one's.
    rounds = itertools.zip_longest(*(run[2:] for run in runs))
    entries[:] = [*_entries(run[:2] for run in runs), *filter(None, _entries(rounds))]


@fault("entries", *CHAT)
def entry_with_only_an_id(rng, entries, runs):
    at = entries.index(rng.choice(runs)[0])
    entries.insert(at, {"index": 99, "id": "stray", "function": {"arguments": ""}})


@fault("entries", *CHAT)
def blanks_for_absent_fields(rng, entries, runs):
    blank = rng.choice(("", None))
    for entry in entries:
        entry.setdefault("id", blank)
        entry["function"].setdefault("name", blank)


@fault("entries", *CHAT)
def arguments_under_parameters(rng, entries, runs):
    for entry in entries:
        entry["function"]["parameters"] = entry["function"].pop("arguments")


@fault("entries", *CHAT)
def arguments_beside_function(rng, entries, runs):
    for entry in entries:
        if "arguments" in entry["function"]:
            entry["arguments"] = entry["function"].pop("arguments")


@fault("entries", *CHAT)
def no_function_wrapper(rng, entries, runs):
    for entry in entries:
        entry.update(entry.pop("function"))


@fault("choices", "chat")
def all_in_one_chunk(rng, choices, draft):
    choices[:-1] = [{"delta": {"tool_calls": [choice["delta"]["tool_calls"][0] for choice in choices[:-1]]}}]


@fault("choices", "chat")
def calls_beside_the_delta(rng, choices, draft):
    keeps_a_copy = rng.random() < 0.3
    for choice in choices[:-1]:
        choice["tool_calls"] = copy.deepcopy(choice["delta"]["tool_calls"])
        if not keeps_a_copy:
            choice["delta"] = {"content": ""}


@fault("choices", "chat")
def closing_message_repeats_the_calls(rng, choices, draft):
    choices[-1]["message"] = {"role": "assistant", "tool_calls": [_whole(call) for call in draft.calls]}


@fault("choices", "chat")
def calls_only_in_the_closing_message(rng, choices, draft):
    closing_message_repeats_the_calls(rng, choices, draft)
    headers = [
        {"index": index, "id": call.id, "function": {"name": call.name, "arguments": ""}}
        for index, call in enumerate(draft.calls)
    ]
    choices[:-1] = [{"delta": {"tool_calls": [header]}} for header in rng.choice(([], headers))]


@fault("choices", "chat")
def finish_comes_early(rng, choices, draft):
    choices.insert(rng.randrange(len(choices)), {"delta": {}, "finish_reason": "tool_calls"})


@fault("choices", "chat")
def finish_wrong_or_missing(rng, choices, draft):
    if draft.finish == "tool_calls":
        choices[-1]["finish_reason"] = rng.choice(("stop", "tool_use", None))
