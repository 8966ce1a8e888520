import json
import re

from hypothesis import given
from hypothesis import strategies as st

from tests.support.streams import (
    DONE,
    call,
    chat_stream,
    chunk,
    frame,
    outcome,
    payloads,
    play,
    repairer_for,
    responses_stream,
    run,
)

APIS = st.sampled_from(["chat", "responses"])
TEXT = st.text(st.sampled_from('ab {}[]":,\\\n\u2028é😀'), max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(st.sampled_from(["a", "b", "{"]), VALUES, max_size=3)
FRAGMENTS = st.sampled_from(
    ['{"a":', '{"a":1}', '{"a":2}', '"x"', '"x', "1", "}", "{", "{}", ",", " ", "", "null", "{'a': True}", "\\", "\n"]
)


@st.composite
def cut_up(draw, whole):
    cuts = sorted(draw(st.lists(st.integers(0, len(whole)), max_size=8)))
    return [whole[start:end] for start, end in zip([0, *cuts], [*cuts, len(whole)], strict=True)]


@st.composite
def valid_calls(draw):
    """The calls' texts, and their fragments in an order that interleaves them."""
    style = {"ensure_ascii": draw(st.booleans()), "indent": draw(st.sampled_from([None, 1]))}
    texts = [json.dumps(value, **style) for value in draw(st.lists(OBJECTS, min_size=1, max_size=3))]
    queues = [draw(cut_up(text)) for text in texts]
    order = draw(st.permutations([at for at, queue in enumerate(queues) for _ in queue]))
    return texts, [(at, queues[at].pop(0)) for at in order]


def item(at, arguments="", **fields):
    return {"type": "function_call", "id": f"f{at}", "call_id": f"c{at}", "name": "t", "arguments": arguments, **fields}


def valid_stream(api, texts, fragments):
    numbers = range(len(texts))
    if api == "chat":
        headers = [call(name="t", index=at, id=f"c{at}") for at in numbers]
        return chat_stream(*headers, *(call(text, index=at) for at, text in fragments))
    delta = "response.function_call_arguments.delta"
    return responses_stream(
        *({"type": "response.output_item.added", "output_index": at, "item": item(at)} for at in numbers),
        *({"type": delta, "output_index": at, "item_id": f"f{at}", "delta": text} for at, text in fragments),
        *({"type": "response.output_item.done", "output_index": at, "item": item(at, texts[at])} for at in numbers),
        output=[item(at, texts[at]) for at in numbers],
    )


def maybe(**fields):
    return st.fixed_dictionaries({}, optional=fields)


INDEXES, IDS, NAMES = st.sampled_from([0, 1, -1]), st.sampled_from(["c1", "c2", ""]), st.sampled_from(["t", "u"])
CHAT_STEPS = st.builds(lambda text, more: call(text, **more), FRAGMENTS, maybe(index=INDEXES, id=IDS, name=NAMES))
ITEM_IDS = st.sampled_from(["f1", "f2"])
ITEMS = st.builds(
    lambda text, more: {"type": "function_call", "name": "t", "arguments": text, **more},
    FRAGMENTS,
    maybe(id=ITEM_IDS, call_id=IDS, name=NAMES),
) | st.builds(
    lambda text, more: {"type": "message", "content": [{"type": "output_text", "text": text}], **more},
    st.sampled_from(["", "Hi", "Hi there"]),
    maybe(id=ITEM_IDS),
)
WHERE = maybe(output_index=INDEXES, item_id=ITEM_IDS)
RESPONSES_STEPS = st.one_of(
    st.builds(
        lambda step, body, more: {"type": f"response.output_item.{step}", "item": body, **more},
        st.sampled_from(["added", "done"]),
        ITEMS,
        maybe(output_index=INDEXES),
    ),
    st.builds(
        lambda text, at: {"type": "response.function_call_arguments.delta", "delta": text, **at}, FRAGMENTS, WHERE
    ),
    st.builds(lambda at: {"type": "response.output_text.delta", "delta": "Hi", **at}, WHERE),
)
MESSY = st.one_of(
    st.builds(
        lambda steps, finish: ("chat", chat_stream(*steps, finish=finish)),
        st.lists(CHAT_STEPS | st.builds(lambda text: chunk({"content": text}), TEXT), max_size=7),
        st.sampled_from(["tool_calls", "stop", "length"]),
    ),
    st.builds(
        lambda steps, output, status: ("responses", responses_stream(*steps, output=output, status=status)),
        st.lists(RESPONSES_STEPS, max_size=6),
        st.lists(ITEMS, max_size=2),
        st.sampled_from(["completed", "incomplete"]),
    ),
)
STREAMS = MESSY | st.builds(lambda api, calls: (api, valid_stream(api, *calls)), APIS, valid_calls())


def meaning(got):
    calls = [(each.name, json.loads(each.arguments)) for each in got.calls] if not got.error else None
    return calls, got.text, got.finish, got.error and got.error["code"]


def without_fresh_ids(stream):
    return re.sub(rb'"(?:fc_)?[A-Za-z0-9]{9}"(?!:)|[0-9a-f]{32}', b"ID", stream)


@given(STREAMS, st.data())
def test_how_the_bytes_are_cut_never_changes_the_result(case, data):
    api, stream = case
    stream = stream.replace(b"\n", data.draw(st.sampled_from([b"\n", b"\r\n", b"\r"])))
    whole, pieces = run(repairer_for(api), stream), run(repairer_for(api), *data.draw(cut_up(stream)))
    assert without_fresh_ids(pieces) == without_fresh_ids(whole)


@given(STREAMS)
def test_repairing_twice_equals_repairing_once(case):
    api, stream = case
    first = repairer_for(api)
    repaired = run(first, stream)
    once, twice = outcome(api, first, repaired), play(api, repaired)
    if once.error:
        assert twice.error["code"] == once.error["code"]
    elif once.finish == "length":
        # With the cut call gone, nothing shows that the one before it is whole.
        assert twice.error or twice.calls in (once.calls, once.calls[:-1])
    else:
        assert (meaning(twice), twice.calls) == (meaning(once), once.calls)


@given(APIS, valid_calls(), st.sampled_from(["live", "hold"]), st.booleans())
def test_a_valid_stream_keeps_its_calls_byte_for_byte(api, calls, release, streamed):
    got = play(api, valid_stream(api, *calls), request={"stream": streamed}, release=release)
    assert (got.error, got.malformed, got.wrong) == (None, [], [])
    assert [(each.id, each.arguments) for each in got.calls] == [(f"c{at}", text) for at, text in enumerate(calls[0])]


@given(STREAMS)
def test_live_and_hold_end_with_the_same_calls(case):
    live, hold = play(*case), play(*case, release="hold")
    assert live.error or hold.error or meaning(live)[0] == meaning(hold)[0]


@given(STREAMS)
def test_streamed_and_whole_output_agree(case):
    streamed, whole = play(*case, release="hold"), play(*case, request={"stream": False})
    assert bool(streamed.error) == bool(whole.error)
    if not whole.error:
        assert (meaning(whole)[0], whole.finish) == (meaning(streamed)[0], streamed.finish)


ENTRIES = st.builds(
    lambda call, more, is_flat: {**call, **more} if is_flat else {"function": call, **more},
    maybe(name=NAMES, arguments=FRAGMENTS | OBJECTS, parameters=OBJECTS),
    maybe(id=IDS, type=st.just("function"), arguments=FRAGMENTS),
    st.booleans(),
)
ENVELOPE = {"id": "r", "created": 1, "created_at": 1, "model": "m"}
MESSY_BODIES = st.one_of(
    st.builds(
        lambda entries, finish: {
            **ENVELOPE,
            "object": "chat.completion",
            "choices": [{"index": 0, "message": {"role": "assistant", "tool_calls": entries}, "finish_reason": finish}],
        },
        st.lists(ENTRIES, min_size=1, max_size=3),
        st.sampled_from(["tool_calls", "length"]),
    ),
    st.builds(
        lambda output, status: {**ENVELOPE, "object": "response", "status": status, "output": output},
        st.lists(ITEMS, max_size=3),
        st.sampled_from(["completed", "incomplete"]),
    ),
)


@given(MESSY_BODIES)
def test_a_whole_reply_is_repaired_as_its_stream_would_be(body):
    api, data = "chat" if "choices" in body else "responses", json.dumps(body).encode()
    streamed, whole = play(api, data, release="hold"), play(api, data, request={"stream": False})
    assert meaning(whole) == meaning(streamed) or (whole.error and streamed.error)
    assert (whole.malformed, whole.wrong) == ([], [])


@given(STREAMS, st.sampled_from(["live", "hold"]))
def test_the_deltas_add_up_to_the_final_message_in_a_stream_that_keeps_every_rule(case, release):
    repairer = repairer_for(case[0], release=release)
    got = outcome(case[0], repairer, run(repairer, case[1]))
    # A done copy that contradicts its deltas is the one case in which the contract leaves them apart.
    restated = "arguments-restated" in repairer.log.rule_names() and release == "live"
    allowed = {"deltas, arguments.done and the done item agree"} if restated else set()
    # Messages may overlap, and then the judge's plain join of their deltas is in another order.
    # A done copy that contradicts its text deltas wins, too.
    if (got.item_types or []).count("message") > 1 or "item-text" in repairer.log.rule_names():
        allowed.add("the final output holds the streamed text")
    assert (set(got.malformed) - allowed, got.wrong) == (set(), [])
    assert got.error or len({each.id for each in got.calls}) == len(got.calls)


@given(STREAMS, st.data())
def test_there_is_exactly_one_ending(case, data):
    api, stream = case
    repairer = repairer_for(api)
    output = run(repairer, stream[: data.draw(st.integers(0, len(stream)))], stream)
    if api == "chat":
        endings = output.count(DONE) + sum("error" in event for event in payloads(output))
    else:
        last_events = ("response.completed", "response.incomplete", "response.failed")
        endings = sum(event["type"] in last_events for event in payloads(output))
    assert endings == 1 if output else repairer.error


@given(OBJECTS.filter(bool), st.data())
def test_no_prefix_of_a_call_is_ever_completed(value, data):
    text = json.dumps(value)
    prefix = text[: data.draw(st.integers(1, len(text) - 1))]
    got = play("chat", chat_stream(call(prefix, "t", index=0, id="c1")))
    assert got.error["code"] == "tool_call_truncated"


@given(OBJECTS, st.data())
def test_python_literals_and_snapshots_keep_the_value(value, data):
    text = json.dumps(value)
    ends = sorted({*data.draw(st.lists(st.integers(1, len(text)), max_size=4)), len(text)})
    for fragments in (data.draw(cut_up(repr(value))), [text[:end] for end in ends]):
        got = play("chat", chat_stream(call(name="t", index=0, id="c1"), *(call(f, index=0) for f in fragments)))
        assert meaning(got)[0] == [("t", value)]


KEYS = st.sampled_from(
    [
        "choices", "delta", "message", "tool_calls", "function", "name", "arguments", "index", "id", "type",
        "content", "finish_reason", "usage", "error", "role", "item", "item_id", "output_index", "response", "output",
        "status", "part", "text", "summary", "call_id", "content_index", "custom", "input", "created",
        "reasoning_details", "annotation", "logprobs", "namespace", "model", "object",
    ]
)  # fmt: skip
WORDS = st.sampled_from(
    [
        "function_call", "message", "reasoning", "custom_tool_call", "shell_call", "output_text", "stop", "response",
        "response.created", "response.output_item.added", "response.output_item.done", "response.output_text.delta",
        "response.output_text.done", "response.content_part.added", "response.content_part.done",
        "response.function_call_arguments.delta", "response.completed", "response.reasoning_summary_text.delta",
        "response.in_progress", "response.other", "{}", "\ufffd",
    ]
)  # fmt: skip
SHAPES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=5),
    max_leaves=12,
)
FIELDS = st.dictionaries(KEYS, SHAPES, max_size=4)
ODD_EVENTS = st.one_of(
    SHAPES,
    st.builds(lambda fields, delta: {"choices": [{"delta": delta, **fields}]}, FIELDS, FIELDS),
    st.builds(
        lambda entry, body: {"choices": [{"delta": {"tool_calls": [{"function": body, **entry}]}}]}, FIELDS, FIELDS
    ),
    st.builds(
        lambda kind, inner, body, rest: {"item": {**body, "type": inner}, **rest, "type": kind},
        WORDS,
        WORDS,
        FIELDS,
        FIELDS,
    ),
)


@given(APIS, st.lists(ODD_EVENTS.map(frame) | st.binary(max_size=20), max_size=5), st.booleans())
def test_arbitrary_input_gives_a_reply_or_a_clean_error(api, reads, streamed):
    repairer = repairer_for(api, {"stream": streamed})
    ending = DONE if api == "chat" else frame({"type": "response.completed", "response": {}})
    output = run(repairer, *reads, b"\n\n", ending)
    assert repairer.ended
    assert repairer.error or (payloads(output) if streamed else json.loads(output))


MARKUP = st.lists(
    st.sampled_from(
        [
            "<tool_call>", "</tool_call>", '{"name":"t","arguments":{}}', "t", "<function=t>", "</function>", "<", "[",
            "<parameter=a>", "</parameter>", "[TOOL_CALLS]", "[ARGS]", "{}", "{", "`", "```", "\n", " ", "<think>",
            "</think>", '<|DSML|invoke name="t">', "</|DSML|invoke>", "<|channel|>", "prose",
        ]
    ),
    max_size=9,
).map("".join)  # fmt: skip


@given(MARKUP, st.data())
def test_text_calls_do_not_depend_on_the_cuts_and_lose_no_other_text(text, data):
    def found_in(pieces):
        stream = chat_stream(*(chunk({"content": piece}) for piece in pieces), finish="stop")
        return play("chat", stream, request={"tools": [{"function": {"name": "t"}}]}, text_calls=True)

    whole = found_in([text])
    assert meaning(found_in(data.draw(cut_up(text)))) == meaning(whole)
    # Blocks that are not recovered come back after any prose that has gone out since.
    assert whole.calls or sorted(whole.text) == sorted(text)
