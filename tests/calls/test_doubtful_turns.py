"""Turns in which a call looks whole, or like a copy, on each API; and one broken choice among several."""

import json

import pytest

from tests.support.streams import (
    DONE,
    frame,
    named_frame,
    payloads,
    play,
    repairer_for,
    responses_stream,
    run,
)

TEST, EDIT = ("sh", {"cmd": "make test"}), ("write", {"path": "a"})
ROUTES = ["responses", "chat-on-responses", "messages", "chat-on-messages"]


def reply(route, parts, *, is_cut=False, is_streamed=True):
    """Each part is text, or a call under the one id `c`."""
    if route.endswith("responses"):
        return responses_reply([item_of(at, part) for at, part in enumerate(parts)], is_cut, is_streamed)
    blocks = [
        {"type": "text", "text": part}
        if isinstance(part, str)
        else {"type": "tool_use", "id": "c", "name": part[0], "input": part[1]}
        for part in parts
    ]
    reason = "max_tokens" if is_cut else "tool_use"
    if not is_streamed:
        return json.dumps({"type": "message", "id": "m", "content": blocks, "stop_reason": reason}).encode()
    events = [event for at, block in enumerate(blocks) for event in (start(at, block), stop(at))]
    return messages_stream(*events, reason=reason)


def item_of(at, part):
    if isinstance(part, str):
        return {"type": "message", "id": f"m{at}", "content": [{"type": "output_text", "text": part}]}
    return {"type": "function_call", "id": f"f{at}", "call_id": "c", "name": part[0], "arguments": json.dumps(part[1])}


def responses_reply(items, is_cut, is_streamed):
    status = "incomplete" if is_cut else "completed"
    if not is_streamed:
        return json.dumps({"object": "response", "id": "r", "status": status, "output": items}).encode()
    events = [item_event(step, at, item) for at, item in enumerate(items) for step in ("added", "done")]
    return responses_stream(*events, output=items, status=status)


def item_event(step, at, item):
    return {"type": f"response.output_item.{step}", "output_index": at, "item": item}


def start(at, block):
    return {"type": "content_block_start", "index": at, "content_block": block}


def stop(at):
    return {"type": "content_block_stop", "index": at}


def delta(at, text):
    return {"type": "content_block_delta", "index": at, "delta": {"type": "input_json_delta", "partial_json": text}}


def messages_stream(*events, reason="tool_use"):
    first = {"type": "message_start", "message": {"id": "m", "content": []}}
    last = [{"type": "message_delta", "delta": {"stop_reason": reason}}, {"type": "message_stop"}]
    return b"".join(map(named_frame, [first, *events, *last]))


def calls_of(got):
    return [(call.name, json.loads(call.arguments)) for call in got.calls]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("is_streamed", [True, False])
@pytest.mark.parametrize("release", ["live", "hold"])
@pytest.mark.parametrize(
    ("parts", "is_cut", "calls"),
    [
        (["So.", EDIT], True, []),
        ([TEST, EDIT], True, [TEST]),
        ([EDIT, "And then"], True, [EDIT]),
        ([TEST, EDIT, TEST], False, [TEST, EDIT, TEST]),
    ],
)
def test_each_whole_call_arrives_and_no_other(route, is_streamed, release, parts, is_cut, calls):
    got = play(route, reply(route, parts, is_cut=is_cut, is_streamed=is_streamed), release=release)
    assert (got.error, calls_of(got)) == (None, calls)


def test_an_item_that_only_the_final_output_lists_before_a_call_does_not_follow_it():
    call, reasoning = item_of(1, EDIT), {"type": "reasoning", "id": "r0", "summary": []}
    events = [item_event(step, 0, call) for step in ("added", "done")]
    got = play("responses", responses_stream(*events, output=[reasoning, call], status="incomplete"))
    assert (got.finish, got.calls) == ("length", [])


def test_a_block_that_starts_twice_is_not_doubled():
    block = {"type": "tool_use", "name": "sh", "input": {"cmd": "ls"}}
    got = play("messages", messages_stream(start(0, block), start(0, block), delta(0, '{"cmd":"ls"}'), stop(0)))
    assert (got.error["code"], got.calls) == ("tool_call_ambiguous", [])


def test_deltas_of_two_open_blocks_with_no_index_make_up_no_call():
    first = {"type": "tool_use", "id": "a", "name": "sh", "input": {"cmd": "ls"}}
    second = {"type": "tool_use", "id": "b", "name": "ls", "input": {}}
    rest = [delta(None, '{"cmd":"ls"}'), stop(None), delta(None, '{"cmd":"pwd"}'), stop(None)]
    got = play("messages", messages_stream(start(None, first), start(None, second), *rest), release="hold")
    assert (got.error["code"], got.calls) == ("tool_call_ambiguous", [])


def test_an_item_that_shows_late_is_not_put_behind_a_later_call():
    items = [{**item_of(at, part), "call_id": f"c{at}"} for at, part in enumerate([TEST, TEST, EDIT])]
    text = items[1]["arguments"]
    early = {"type": "response.function_call_arguments.delta", "output_index": 0, "item_id": "f1", "delta": text}
    events = [item_event("added", 0, items[0]), early, item_event("added", 0, items[2])]
    events += [item_event("done", 0, item) for item in items]
    got = play("responses", responses_stream(*events, output=items), release="hold")
    assert (got.error["code"], got.calls) == ("tool_call_ambiguous", [])


def restated(deltas, arguments, schema):
    item = {**item_of(0, TEST), "arguments": arguments}
    fed = [{"type": "response.function_call_arguments.delta", "item_id": "f0", "delta": text} for text in deltas]
    events = [item_event("added", 0, {**item, "arguments": ""}), *fed, item_event("done", 0, item)]
    request = {"tools": [{"type": "function", "name": "sh", "parameters": schema}]}
    return play("responses", responses_stream(*events, output=[item]), request=request, release="hold")


@pytest.mark.parametrize("deltas", [["{"], ["{", "}", "}"]])
def test_an_empty_done_copy_wins_for_a_tool_with_no_keys(deltas):
    assert calls_of(restated(deltas, "{}", {"properties": {}})) == [("sh", {})]


def test_a_done_copy_that_stops_inside_a_value_of_unfinished_deltas_is_stale():
    got = restated(['{"cmd":"rm -r build/cache"'], '{"cmd": "rm -r build"}', {})
    assert (got.error["code"], got.calls) == ("tool_call_invalid", [])


def test_deltas_with_no_index_do_not_replace_another_blocks_input():
    first = {"type": "tool_use", "id": "a", "name": "write", "input": '{"path":"a"}'}
    second = {"type": "tool_use", "id": "b", "name": "sh", "input": '{"cmd":"ls"}'}
    events = [start(None, first), start(None, second), delta(None, '{"path":"a"}'), stop(None), stop(None)]
    got = play("messages", messages_stream(*events), release="hold")
    assert (got.error["code"], got.calls) == ("tool_call_ambiguous", [])


def two_choices(first, second, finish="tool_calls"):
    def option(index, **fields):
        return frame({"id": "r", "choices": [{"index": index, "delta": {}, **fields}]})

    chunks = []
    for index, fragments in enumerate((first, second)):
        entries = [{"id": f"c{index}", "function": {"name": "sh"}}]
        entries += [{"function": {"arguments": text}} for text in fragments]
        chunks += [option(index, delta={"tool_calls": [{"index": 0, **entry}]}) for entry in entries]
    return b"".join([*chunks, option(0, finish_reason="tool_calls"), option(1, finish_reason=finish), DONE])


SOUND = ['{"cmd":', '"ls"}']
UNSOUND = [(['{"cmd":["a"', ' "b"]}'], "tool_calls"), (['{"cmd":["a', "b"], "length")]


@pytest.mark.parametrize(("fragments", "finish"), UNSOUND)
def test_a_broken_choice_loses_its_calls_in_a_whole_reply(fragments, finish):
    body = json.loads(run(repairer_for("chat", {"n": 2, "stream": False}), two_choices(SOUND, fragments, finish)))
    sound, broken = body["choices"]
    assert sound["message"]["tool_calls"][0]["function"]["arguments"] == '{"cmd":"ls"}'
    assert (broken["finish_reason"], broken["message"].get("tool_calls")) == ("length", None)


@pytest.mark.parametrize(("fragments", "finish"), UNSOUND)
def test_what_a_broken_choice_has_streamed_is_spoilt(fragments, finish):
    texts, finishes = ["", ""], {}
    for event in payloads(run(repairer_for("chat", {"n": 2}), two_choices(SOUND, fragments, finish))):
        (option,) = event["choices"]
        finishes[option["index"]] = option.get("finish_reason")
        texts[option["index"]] += "".join(e["function"]["arguments"] for e in option["delta"].get("tool_calls", []))
    assert finishes == {0: "tool_calls", 1: "length"}
    assert texts[0] == '{"cmd":"ls"}'
    assert texts[1].endswith(']]"]]')


def test_a_turn_fails_if_every_choice_is_broken():
    got = play("chat", two_choices(['{"a" 1}'], ['{"b" 2}']), request={"n": 2, "stream": False})
    assert got.error["code"] == "tool_call_invalid"
