"""JSON answers, on every pairing of APIs, streamed and not."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conformance.cases import Reply
from tests.conformance.notation import reply_of
from tests.support.exchanges import ScriptedProxy
from tests.support.streams import READERS, apis_of, outcome, payloads, repairer_for
from toolstitch.apis.registry import APIS
from toolstitch.capture.format import facts_as_json, facts_from, facts_model
from toolstitch.model.api import Payload
from toolstitch.proxy.leg import UpstreamRequest
from toolstitch.turns.answer_text import read_answer

ROUTES = [f"{client}-on-{upstream}" for client in READERS for upstream in READERS]
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "maximum": 150}},
    "required": ["name", "age"],
}
ANN = '{"name": "Ann", "age": 30}'
SH = {"name": "sh", "parameters": {"type": "object"}}
TOOLS = {
    "chat": [{"type": "function", "function": SH}],
    "responses": [{"type": "function", **SH}],
    "messages": [{"name": "sh", "input_schema": {"type": "object"}}],
}


def request_for(api, schema):
    form = {"type": "json_schema", "schema": schema}
    return {
        "chat": {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}},
        "responses": {"text": {"format": {**form, "name": "n"}}},
        "messages": {"output_config": {"format": form}, "max_tokens": 99},
    }[api]


def reply(api, text, end="stop", size=3):
    """The events of a reply that ends with `stop`, `length` or a `call`, or that is `lost`."""
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    if api == "chat":
        steps = [{"delta": {"reasoning_content": "Hm."}}, *({"text": piece} for piece in pieces)]
        call = [{"call": {"index": 0, "id": "c1", "name": "sh", "args": "{}"}}]
        ending = [{"finish": "tool_calls" if end == "call" else end}, "done"]
    elif api == "messages":
        steps = [{"start": {"at": 0, "type": "text", "text": ""}}, *({"say": {"at": 0, "text": p}} for p in pieces)]
        steps += [{"stop": {"at": 0}}] * (end != "lost")
        call = [{"start": {"at": 1, "id": "c1", "name": "sh"}}, {"stop": {"at": 1}}]
        ending = [{"finish": {"length": "max_tokens", "call": "tool_use"}.get(end, "end_turn")}, "message_stop"]
    else:
        item = {"at": 0, "type": "message", "id": "msg_1", "role": "assistant"}
        part = {"type": "output_text", "text": text, "annotations": []}

        def event(kind, **fields):
            place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
            return {"event": {"type": f"response.{kind}", **place, **fields}}

        steps = [{"added": {**item, "content": []}}, event("content_part.added", part={**part, "text": ""})]
        steps += [event("output_text.delta", delta=piece) for piece in pieces]
        closing = [event("output_text.done", text=text), event("content_part.done", part=part)]
        steps += [*closing, {"item_done": {**item, "content": [part]}}] * (end != "lost")
        made = {"at": 1, "id": "fc_1", "call_id": "c1", "name": "sh"}
        call = [{"added": made}, {"item_done": {**made, "arguments": "{}"}}]
        ending = ["incomplete" if end == "length" else "completed"]
    return reply_of({"stream": steps + call * (end == "call"), "end": [] if end == "lost" else ending}, api, "").steps


def text_in(event):
    if event.get("choices"):
        return event["choices"][0]["delta"].get("content") or ""
    if event.get("type") == "content_block_delta":
        return event["delta"].get("text", "")
    return event["delta"] if event.get("type") == "response.output_text.delta" else ""


class Turn:
    """Plays replies until the turn ends. Each is a text, or the arguments of `reply`; the last one repeats."""

    def __init__(self, route, stream, *replies, schema=PERSON, request=None, takes_last_key=False, **quirks):
        api, upstream = apis_of(route)
        request = {"stream": stream, **request_for(api, schema), **(request or {})}
        self.supervisor = supervisor = repairer_for(
            route, request, **{"release": "auto", "retries": 2, **quirks}
        ).supervisor
        supervisor.facts.takes_last_key = takes_last_key
        self.asked, self.told, self.output, self.texts_seen = 0, "", b"", [""]
        while True:
            given = replies[min(self.asked, len(replies) - 1)]
            self.asked += 1
            self._play(reply(upstream, given) if isinstance(given, str) else reply(upstream, *given))
            if not supervisor.asks_again:
                break
            self.told = repr(supervisor.feedback[-1:])
            self._begin_again(upstream)
        supervisor.give_up()
        self.output += supervisor.take()
        self.got = outcome(route, supervisor, self.output)
        assert (self.got.wrong, self.got.malformed) == ([], [])
        self.text = self.got.text
        assert self.got.item_types is None or self.got.item_types.count("message") <= 1

    def _begin_again(self, upstream):
        supervisor = self.supervisor
        context = UpstreamRequest(Payload(APIS[upstream], {})).context(supervisor.writer_context, supervisor.policy)
        context.facts = supervisor.attempt.context.facts
        supervisor.begin(APIS[upstream], context)

    def _play(self, steps):
        for step in steps:
            self.supervisor.feed(step)
            self._take()
        self.supervisor.close()
        self._take()

    def _take(self):
        data = self.supervisor.take()
        self.output += data
        if self.supervisor.is_stream and not self.supervisor.ended:
            self.texts_seen.append(self.texts_seen[-1] + "".join(map(text_in, payloads(data))))


@pytest.fixture(params=[(route, stream) for route in ROUTES for stream in (True, False)], ids=str)
def play(request):
    def play(*replies, has_tools=False, **options):
        tools = {"tools": TOOLS[apis_of(request.param[0])[0]]} if has_tools else None
        return Turn(*request.param, *replies, request=tools, **options)

    return play


REPAIRED = [
    f"```json\n{ANN}\n```",
    f"```\n{ANN}\n```\nHope this helps!",
    f"Here is the JSON [1] for {{name}}:\n{ANN}",
    f"Sure: {ANN} Anything else?",
    f'<think>Maybe {{"name": "Bo"}}?</think>\n{ANN}',
    f'Maybe {{"name": "Bo"}}?</think>\n```json\n{ANN}\n```',
    f"{ANN}\n{ANN}",
    f'This is what I have on "Ann":\n{ANN}',
    "{'name': 'Ann', 'age': 30,}",
    '{"name": "Ann", age: "30"}',
    json.dumps(ANN),
]
ASKED_AGAIN = [
    ('{"name": "Ann"}', "age"),
    ('{"name": "Ann", "age": 3', "closing bracket"),
    ('{"name": "Ann" "age": 30}', "comma"),
    ('{"name": "Ann"}, "age": 30}', "brackets"),
    ('{"age":30}', "name"),
    ('{"name": "Ann", "age": NaN}', "valid JSON"),
    ('{"name": "Ann", "age": -Infinity}', "valid JSON"),
    ('"friend": {"name": "Bo", "age": 1}', "brackets"),
    ('Who is it? For example:\n```json\n{"name": "Bo", "age": 1}\n```', "sentence"),
    ('I do not know. The format is:\n{"name": "Bo", "age": 1}', "sentence"),
    ('Input: {"name": "Bo", "age": 1}\nOutput: Ann, 30', "sentence"),
    ('Here:\n{"name": "Ann", "age": 3}\nCorrection: she is 30.', "take it back"),
    ("Ann is 30.", "maximum"),
    ("", "no JSON"),
    ('Send me something like {"name": "Bo", "age": 1}.', "sentence"),
    (f'Either:\n{{"name": "Bo", "age": 1}}\nOr:\n{ANN}', "more than one"),
    ('Here:\n{"people" [{"name": "Bo", "age": 1}]}', "colon"),
]


def test_an_answer_with_one_reading_is_repaired(play):
    for written in REPAIRED:
        for has_tools in (False, True):
            turn = play(written, has_tools=has_tools)
            assert (turn.text, turn.asked) == (ANN, 1), written


def test_any_other_is_asked_again(play):
    for written, told in ASKED_AGAIN:
        turn = play(written, f"```json\n{ANN}\n```")
        assert (json.loads(turn.text), turn.asked) == (json.loads(ANN), 2), written
        assert told in turn.told
        assert turn.text.count('"age"') == 1


@pytest.mark.parametrize("text", ['{"a": NaN}', '{"a": [1, Infinity]}', "NaN", '```json\n{"a": NaN}\n```'])
def test_what_only_python_would_parse_is_no_json(text):
    assert read_answer(text, None, 10).problem
    assert read_answer('{"a": "NaN"}', None, 10).text == '{"a": "NaN"}'


def test_where_nothing_better_comes_the_client_gets_what_the_model_wrote(play):
    for written, _ in ASKED_AGAIN:
        for later in ("Sorry.", ('{"name": "Ann", "age": 31', "length"), ("", "lost")):
            turn = play(written, later)
            assert (turn.text, turn.got.finish) == (written, "stop")


def test_a_sound_answer_keeps_its_bytes(play):
    sound = ['\n{ "a" : [1.50, 1e3, "\\u00e9```"] }\n', '[{"a": 1}, 2]', "[]", "{}", '"text"', "42", "null"]
    for written in [*sound, "[" * 200 + "]" * 200]:
        turn = play(written, schema={})
        assert (turn.text, turn.asked, turn.supervisor.repairs.rule_names().count("answer-in-text")) == (written, 1, 0)


def test_an_answer_that_the_limit_cut_is_neither_completed_nor_asked_again(play):
    for written in ('{"name": "Ann", "age": 3', "{'name': 'Ann',", 'Here:\n{"name": "A'):
        turn = play((written, "length"))
        assert (turn.text, turn.asked, turn.got.finish) == (written, 1, "length")


def test_text_beside_a_call_is_no_answer(play):
    for written in ("Let me look.", "```json\n{'a': 1}\n```", '{"name": "Ann"}'):
        turn = play((written, "call"), has_tools=True)
        assert (turn.text, turn.asked, [call.name for call in turn.got.calls]) == (written, 1, ["sh"])


def test_a_refusal_in_words_passes(play):
    for written in ("I'm sorry, but I can't help with that.", f"I cannot say. It would look so:\n{ANN}"):
        turn = play(written, ANN)
        assert (turn.text, turn.asked) == (written, 1)


def test_a_lost_connection_is_asked_again(play):
    turn = play(('{"name": "A', "lost"), ANN)
    assert (turn.text, turn.asked) == (ANN, 2)


def test_with_text_calls_an_answer_is_still_repaired(play):
    assert play(REPAIRED[0], has_tools=True, text_calls=True).text == ANN


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("written", [ANN, REPAIRED[0], REPAIRED[4]])
def test_an_answer_streams_as_it_arrives_but_for_its_last_bracket(route, written):
    seen = Turn(route, True, written).texts_seen
    assert seen[-1] == ANN[:-1]
    assert len(set(seen)) > 5


@pytest.mark.parametrize("route", ROUTES)
def test_a_value_that_has_gone_out_is_replaced_only_for_a_client_that_takes_the_last_key(route):
    wrong = '{"name": "Ann", "age": 300}'
    assert json.loads(Turn(route, True, wrong, ANN, takes_last_key=True).text) == json.loads(ANN)
    assert Turn(route, True, wrong, ANN).text == wrong
    assert Turn(route, True, wrong, ANN, release="hold").text == ANN
    live = Turn(route, True, wrong, ANN, release="live")
    assert (live.text, live.asked) == (wrong, 1)


def test_a_list_that_has_gone_out_is_never_restated():
    wrong = '{"pets": ["a"], "name": "Ann", "age": 300}'
    turn = Turn("chat", True, wrong, '{"pets": ["b"], "name": "Ann", "age": 30}', takes_last_key=True)
    assert turn.text == wrong
    assert [each["cause"] for each in turn.supervisor.accounts()] == ["schema", "answer-changed"]


@pytest.mark.parametrize(
    "fields", [{"n": 2}, {"logprobs": True}, {"messages": [{"role": "assistant", "content": "{"}]}], ids=str
)
def test_some_requests_are_left_alone(fields):
    assert not APIS["chat"].facts({**request_for("chat", PERSON), **fields}).checks_answer


def test_the_schema_is_checked_where_it_went_up_in_words():
    replies = [Reply(reply("chat", text)) for text in ('{"name": "Ann"}', ANN)]
    proxy = ScriptedProxy("chat", replies, json_schema="json_object")
    got = proxy.ask({"model": "m", "messages": [{"role": "user", "content": "Go."}], **request_for("chat", PERSON)})
    assert [request["response_format"] for request in proxy.requests] == [{"type": "json_object"}] * 2
    assert got.text == ANN


def test_a_capture_keeps_the_schema_and_an_older_one_is_not_checked():
    saved = json.loads(json.dumps(facts_as_json(APIS["chat"].facts(request_for("chat", PERSON)))))
    facts = facts_from("chat", facts_model().model_validate(saved))
    assert (facts.checks_answer, facts.answer_schema) == (True, PERSON)
    assert not facts_from("chat", facts_model().model_validate({"wants_json": True})).checks_answer


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('a"\\{}[]`:, \né', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("abc"), inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(st.sampled_from("abc"), VALUES, min_size=1)
WRAPPINGS = st.sampled_from(["%s", "```json\n%s\n```", "Here it is:\n%s\nDone.", "<think>{}</think>%s"])


def parses(text):
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


@settings(deadline=None)
@given(st.sampled_from(ROUTES), OBJECTS, OBJECTS, WRAPPINGS, st.integers(1, 9), st.booleans(), st.data())
def test_what_parses_is_the_accepted_answer_and_only_at_the_end(route, first, second, wrap, size, takes_last_key, data):
    whole = json.dumps(first, indent=data.draw(st.sampled_from([None, 1])))
    kept = data.draw(st.integers(1, len(whole)) | st.just(len(whole)))
    written = wrap % whole if kept == len(whole) else wrap.partition("%s")[0] + whole[:kept]
    later = (wrap % json.dumps(second), "stop", size)
    turn = Turn(route, True, (written, "stop", size), later, schema={}, takes_last_key=takes_last_key)
    assert not any(map(parses, turn.texts_seen))
    if kept == len(whole):
        assert (turn.text, turn.asked) == (whole, 1)
    elif turn.supervisor.attempt is turn.supervisor.attempts[0]:
        assert turn.text.endswith(whole[:kept].rstrip("`"))
        assert not parses(turn.text)
    else:
        assert json.loads(turn.text) == second
