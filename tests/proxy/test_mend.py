"""A call that breaks after it has begun to stream, on every pairing of APIs."""

import json

import pytest

from tests.conformance.notation import reply_of
from tests.conformance.outcome import parsed
from tests.support.exchanges import ScriptedProxy
from tests.support.streams import apis_of, payloads
from toolstitch.proxy.client import habits_of
from toolstitch.server.metrics import Metrics

APIS = ("chat", "responses", "messages")
on_every_pairing = pytest.mark.parametrize("route", [f"{client}-on-{upstream}" for client in APIS for upstream in APIS])
PYTHON, UNKNOWN, CODEX = "OpenAI/Python 3.76.1", "SomeApp/4.2", "codex_exec/0.177.3"
SCHEMA = {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}
HALF, WHOLE, OTHER = '{"cmd":"rm -r build/ca', '{"cmd":"rm -r build/cache"}', '{"cmd":"make clean"}'


def request_for(api, **fields):
    functions = [{"name": name, "parameters": SCHEMA} for name in ("sh", "run")]
    tools = {
        "chat": [{"type": "function", "function": function} for function in functions],
        "responses": [{"type": "function", **function} for function in functions],
        "messages": [{"name": function["name"], "input_schema": SCHEMA} for function in functions],
    }
    history = {"input" if api == "responses" else "messages": [{"role": "user", "content": "Go."}]}
    return {"model": "m", "stream": True, "tools": tools[api], **history, **fields}


def thinking(api, word):
    if api == "chat":
        return [{"delta": {"reasoning_content": word}}, {"delta": {"reasoning_opaque": f"{word}-SIGNED"}}]
    if api == "responses":
        item = {"at": 0, "id": f"rs_{word}", "type": "reasoning", "summary": []}
        return [{"added": item}, {"item_done": {**item, "encrypted_content": f"{word}-SIGNED"}}]
    start = {"start": {"at": 0, "type": "thinking", "thinking": "", "signature": ""}}
    return [
        start,
        {"think": {"at": 0, "text": word}},
        {"sign": {"at": 0, "text": f"{word}-SIGNED"}},
        {"stop": {"at": 0}},
    ]


def words(api):
    if api == "chat":
        return [{"text": "Sorry."}]
    if api == "responses":
        item = {"at": 0, "id": "m1", "type": "message", "role": "assistant", "content": []}
        return [{"added": item}, {"item_done": {**item, "content": [{"type": "output_text", "text": "Sorry."}]}}]
    return [{"start": {"at": 0, "type": "text", "text": ""}}, {"say": {"at": 0, "text": "Sorry."}}, {"stop": {"at": 0}}]


def call_steps(api, at, call_id, name, arguments):
    """All but the last two characters come, then the patience ends, and then the rest comes."""
    head, rest = arguments[:-2], arguments[-2:]
    if api == "chat":
        opening = {"call": {"index": at, "id": call_id, "name": name, "args": head}}
        return [opening], [{"call": {"index": at, "args": rest}}], []
    if api == "responses":
        item = {"at": at, "id": f"f_{call_id}", "call_id": call_id, "name": name}
        opening = [{"added": item}, {"args": {**item, "delta": head}}]
        return opening, [{"args": {**item, "delta": rest}}], [{"item_done": {**item, "arguments": arguments}}]
    opening = [{"start": {"at": at, "id": call_id, "name": name}}, {"json": {"at": at, "text": head}}]
    return opening, [{"json": {"at": at, "text": rest}}], [{"stop": {"at": at}}]


def reply(route, *calls, slow=False, end=None, thinks=""):
    """Each call is its id, name and arguments. With none, the reply is words."""
    _, api = apis_of(route)
    steps = thinking(api, thinks) if thinks else []
    for at, call in enumerate(calls, bool(thinks)):
        opening, rest, closing = call_steps(api, at, *call)
        steps += opening + [{"wait": 1}] * slow + rest + closing * call[2].endswith("}")
    endings = {
        "drop": ["drop"],
        "limit": {
            "chat": [{"finish": "length"}, "done"],
            "responses": ["incomplete"],
            "messages": [{"finish": "max_tokens"}, "message_stop"],
        }[api],
    }
    spec = {"stream": steps if calls else words(api), **({"end": endings[end]} if end else {})}
    if api == "messages" and not calls:
        spec["end"] = [{"finish": "end_turn"}, "message_stop"]
    return reply_of(spec, api, "tool_calls" if calls else "stop")


def broken(route, end="drop", **more):
    return reply(route, ("c1", "sh", HALF), slow=True, end=end, **more)


def play(route, user_agent, *replies, **fields):
    proxy = ScriptedProxy(route, replies)
    got = proxy.ask(request_for(proxy.api, **fields), user_agent)
    assert (got.wrong, got.malformed) == ([], [])
    return proxy, got


def calls_of(got):
    return [(call.id, call.name, parsed(call.arguments)) for call in got.calls]


def deltas_of(proxy):
    """All argument text, as a client that reads only deltas joins it."""
    pieces = []
    for event in payloads(proxy.output):
        if proxy.api == "chat":
            entries = (each for choice in event.get("choices", ()) for each in choice["delta"].get("tool_calls", ()))
            pieces += [entry["function"]["arguments"] for entry in entries]
        elif event["type"].endswith("arguments.delta"):
            pieces.append(event["delta"])
        elif event["type"] == "content_block_delta":
            pieces.append(event["delta"].get("partial_json", ""))
    return "".join(pieces)


@on_every_pairing
@pytest.mark.parametrize("end", ["drop", "limit"])
def test_a_call_that_begins_alike_is_continued_for_any_client(route, end):
    proxy, got = play(route, UNKNOWN, broken(route, end), reply(route, ("c2", "sh", WHOLE), ("c1", "run", OTHER)))
    (_, second) = got.calls
    assert calls_of(got) == [("c1", "sh", parsed(WHOLE)), (second.id, "run", parsed(OTHER))]
    assert second.id != "c1"
    assert (deltas_of(proxy), proxy.supervisor.mend.result) == (WHOLE + OTHER, "continued")


@on_every_pairing
def test_another_value_is_restated_for_a_parser_that_takes_the_last(route):
    proxy, got = play(route, PYTHON, broken(route), reply(route, ("c2", "sh", OTHER)))
    assert calls_of(got) == [("c1", "sh", parsed(OTHER))]
    assert deltas_of(proxy) == f'{HALF}", {OTHER[1:]}'
    assert "build/ca" not in json.dumps(proxy.supervisor.result)


@on_every_pairing
@pytest.mark.parametrize(("user_agent", "name"), [(UNKNOWN, "sh"), (PYTHON, "run")])
def test_a_call_that_does_not_fit_is_voided(route, user_agent, name):
    proxy, got = play(route, user_agent, broken(route, "limit"), reply(route, ("c2", name, OTHER)))
    assert calls_of(got) == [("c1", "sh", None), ("c2", name, parsed(OTHER))]
    assert deltas_of(proxy) == f'{HALF}", "cmd": null]"]{OTHER}'


@on_every_pairing
@pytest.mark.parametrize("is_in_words", [True, False])
def test_with_no_call_to_mend_it_the_turn_fails(route, is_in_words):
    proxy, got = play(route, PYTHON, broken(route, "limit"), reply(route) if is_in_words else broken(route, "limit"))
    assert (len(proxy.requests), proxy.supervisor.error.code) == (3, "tool_call_truncated")
    assert got.error["message"].startswith("Server error: ")
    assert b"Sorry" not in proxy.output
    # The last two attempts are slow too, so the value was closed for padding, and is taken back.
    assert deltas_of(proxy).replace(" ", "") == (HALF if is_in_words else f'{HALF}","cmd":null').replace(" ", "")


@on_every_pairing
@pytest.mark.parametrize("is_in_words", [True, False])
def test_a_sound_live_call_is_carried_over(route, is_in_words):
    first = reply(route, ("c1", "sh", WHOLE), ("c2", "run", HALF), slow=True, end="limit")
    _, got = play(route, UNKNOWN, first, reply(route) if is_in_words else reply(route, ("c3", "run", OTHER)))
    assert calls_of(got) == [("c1", "sh", parsed(WHOLE)), *[("c3", "run", parsed(OTHER))] * (not is_in_words)]


@on_every_pairing
@pytest.mark.parametrize("user_agent", [UNKNOWN, PYTHON])
def test_a_whole_live_call_off_its_schema_is_delivered_if_nothing_better_comes(route, user_agent):
    first = reply(route, ("c1", "sh", '{"command":"ls -l"}'), slow=True)
    proxy, got = play(route, user_agent, first, broken(route))
    assert (len(proxy.requests), calls_of(got)) == (3, [("c1", "sh", {"command": "ls -l"})])
    assert parsed(deltas_of(proxy)) == {"command": "ls -l"}


@on_every_pairing
@pytest.mark.parametrize(("user_agent", "is_padded"), [(UNKNOWN, False), (PYTHON, True)])
def test_an_open_call_gets_spaces_while_a_slow_attempt_is_held(route, user_agent, is_padded):
    proxy, got = play(route, user_agent, broken(route), reply(route, ("c2", "sh", WHOLE), slow=True))
    assert calls_of(got) == [("c1", "sh", parsed(WHOLE))]
    assert deltas_of(proxy) == (f'{HALF}" , {WHOLE[1:]}' if is_padded else WHOLE)


@pytest.mark.parametrize("second", ['{"cmd":"x","items":["x"]}', '{"items":["x"],"cmd":"x"}'])
def test_a_forced_call_whose_list_has_begun_is_neither_restated_nor_voided(second):
    first = reply("chat", ("c1", "sh", '{"cmd":"x","items":["a","b","cut'), slow=True, end="drop")
    choice = {"type": "function", "function": {"name": "sh"}}
    proxy, got = play("chat", PYTHON, first, reply("chat", ("c2", "sh", second), slow=True), tool_choice=choice)
    assert (got.error["code"], deltas_of(proxy)) == ("upstream_truncated", '{"cmd":"x","items":["a","b","cut')
    assert [attempt.cause for attempt in proxy.supervisor.attempts] == ["connection-lost", "call-changed"]


@pytest.mark.parametrize(
    ("user_agent", "name", "arguments", "done"),
    [
        (PYTHON, "patch", '{"input":"first part, and more"}', [("c1", "first part, and more")]),
        (PYTHON, "patch", '{"input":"other"}', []),
        (PYTHON, "sh", OTHER, []),
        (CODEX, "patch", '{"input":"other"}', [("c1", "other")]),
        (CODEX, "sh", OTHER, [("c2", OTHER)]),
    ],
)
def test_a_custom_tools_text_is_replaced_only_for_a_reader_of_done_events(user_agent, name, arguments, done):
    route, tools = "responses-on-chat", [*request_for("responses")["tools"], {"type": "custom", "name": "patch"}]
    first = reply(route, ("c1", "patch", '{"input":"first part'), slow=True, end="limit")
    proxy = ScriptedProxy(route, [first, reply(route, ("c2", name, arguments), slow=True)])
    got = proxy.ask(request_for("responses", tools=tools), user_agent)
    assert [(item["call_id"], item.get("input", item.get("arguments"))) for item in got.done_items] == done
    assert bool(got.error) == (not done)


@on_every_pairing
def test_a_fallback_mends_the_call_and_the_mend_is_counted(route):
    replies = [broken(route), reply(route, ("c2", "sh", OTHER))]
    proxy = ScriptedProxy(route, replies, [{"upstream": "up", "model": "other"}], retries=0)
    got = proxy.ask(request_for(proxy.api), PYTHON)
    assert (proxy.requests[-1]["model"], calls_of(got)) == ("other", [("c1", "sh", parsed(OTHER))])
    metrics = Metrics()
    metrics.count(proxy.report)
    assert b'toolstitch_mends_total{result="restated",upstream="up"} 1.0' in metrics.render()


def next_request(proxy, got):
    """The turn as a client sends it back: with the bytes of arguments that it got, and a result for each call."""
    request, result = request_for(proxy.api), proxy.supervisor.result
    if proxy.api == "chat":
        entries = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in got.calls
        ]
        results = [{"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in got.calls]
        request["messages"] += [{**result, "tool_calls": entries}, *results]
    elif proxy.api == "responses":
        results = [{"type": "function_call_output", "call_id": call.id, "output": "ok"} for call in got.calls]
        request["input"] += [*result["output"], *results]
    else:
        blocks = [
            {**each, "input": {}} if "raw_arguments" in each.get("input", ()) else each for each in result["content"]
        ]
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in got.calls]
        request["messages"] += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
    return request


@on_every_pairing
@pytest.mark.parametrize("user_agent", [UNKNOWN, PYTHON])
def test_the_next_request_has_neither_the_half_value_nor_the_rejected_reasoning(route, user_agent):
    second = reply(route, ("c2", "sh", OTHER), thinks="ACCEPTED")
    proxy, got = play(route, user_agent, broken(route, thinks="REJECTED"), second)
    proxy.ask(next_request(proxy, got), user_agent)
    sent = json.dumps(proxy.requests[-1])
    assert not any(trace in sent for trace in ("build/ca", "REJECTED", "toolstitch"))
    assert "make clean" in sent
    assert "ACCEPTED" in sent
    if not route.endswith("chat"):
        assert sent.index("ACCEPTED-SIGNED") < sent.index('"c1"')


@pytest.mark.parametrize(("user_agent", "others"), [(PYTHON, []), (UNKNOWN, ["SIGNED-c2"])])
def test_the_signature_on_a_restated_or_voided_call_does_not_go_back_up(user_agent, others):
    proxy, got = play("chat", user_agent, broken("chat"), reply("chat", ("c2", "sh", OTHER)))
    request = next_request(proxy, got)
    for entry in request["messages"][1]["tool_calls"]:
        entry["extra_content"] = {"google": {"thought_signature": f"SIGNED-{entry['id']}"}}
    proxy.ask(request, user_agent)
    sent = [
        entry["extra_content"]["google"]["thought_signature"]
        for entry in proxy.requests[-1]["messages"][1]["tool_calls"]
    ]
    assert sent == ["skip_thought_signature_validator", *others]


def signed(call_id, name, arguments, signature, slow=False, end=None):
    opening, rest, _ = call_steps("chat", 0, call_id, name, arguments)
    opening[0]["call"]["extra_content"] = {"google": {"thought_signature": signature}}
    spec = {"stream": opening + [{"wait": 1}] * slow + rest, **({"end": [end]} if end else {})}
    return reply_of(spec, "chat", "tool_calls")


def signatures_in(entries):
    return [entry["extra_content"]["google"]["thought_signature"] for entry in entries if "extra_content" in entry]


def chat_entries(proxy):
    deltas = (choice["delta"] for chunk in payloads(proxy.output) for choice in chunk.get("choices", ()))
    return [entry for delta in deltas for entry in delta.get("tool_calls", ())]


PLACEHOLDER = "skip_thought_signature_validator"


@pytest.mark.parametrize(
    ("user_agent", "arguments", "signatures"),
    [(UNKNOWN, WHOLE, ["ACCEPTED"]), (PYTHON, OTHER, ["ACCEPTED"]), (UNKNOWN, OTHER, [PLACEHOLDER, "ACCEPTED"])],
)
def test_a_chat_client_never_gets_the_rejected_signature_of_a_live_call(user_agent, arguments, signatures):
    first = signed("c1", "sh", HALF, "REJECTED", slow=True, end="drop")
    proxy, _ = play("chat", user_agent, first, signed("c2", "sh", arguments, "ACCEPTED", slow=True))
    assert signatures_in(chat_entries(proxy)) == signatures
    assert signatures_in(proxy.supervisor.result["tool_calls"]) == signatures


def test_a_sound_live_call_gets_its_signature_once_with_its_end():
    proxy, _ = play("chat", UNKNOWN, signed("c1", "sh", WHOLE, "ACCEPTED", slow=True))
    *earlier, last = chat_entries(proxy)
    assert earlier
    assert (signatures_in(earlier), signatures_in([last])) == ([], ["ACCEPTED"])


@pytest.mark.parametrize("route", ["responses-on-chat", "messages-on-chat"])
@pytest.mark.parametrize(("arguments", "signatures"), [(WHOLE, ["ACCEPTED"]), (OTHER, [PLACEHOLDER, "ACCEPTED"])])
def test_a_mended_first_call_goes_back_up_signed_from_other_apis(route, arguments, signatures):
    first = signed("c1", "sh", HALF, "REJECTED", slow=True, end="drop")
    proxy, got = play(route, UNKNOWN, first, signed("c2", "sh", arguments, "ACCEPTED"))
    proxy.ask(next_request(proxy, got), UNKNOWN)
    entries = [entry for message in proxy.requests[-1]["messages"] for entry in message.get("tool_calls", ())]
    assert signatures_in(entries) == signatures
    assert len(entries) == len(signatures)


@pytest.mark.parametrize("name", ["sh", "run"])
def test_a_stored_conversation_goes_on_under_the_accepted_attempts_ids(name):
    second = reply("responses", ("c2", name, OTHER))
    second.steps[:] = [step.replace(b"resp_1", b"resp_2") for step in second.steps]
    proxy, got = play("responses", PYTHON, broken("responses"), second)
    results = [{"type": "function_call_output", "call_id": call.id, "output": "ok"} for call in got.calls]
    proxy.ask(request_for("responses", input=results, previous_response_id="resp_1"))
    sent = proxy.requests[-1]
    assert (sent["previous_response_id"], [item["call_id"] for item in sent["input"]]) == ("resp_2", ["c2"])


def test_nothing_comes_between_the_pieces_of_a_responses_call():
    route = "responses-on-chat"
    proxy, _ = play(route, PYTHON, broken(route, thinks="ONE"), reply(route, ("c2", "sh", OTHER), thinks="TWO"))
    places = [event["output_index"] for event in payloads(proxy.output) if "output_index" in event]
    place = next(event["output_index"] for event in payloads(proxy.output) if "arguments.delta" in event["type"])
    assert set(places[places.index(place) :][: places.count(place)]) == {place}


@pytest.mark.parametrize(
    ("user_agent", "language", "api", "takes_last_key"),
    [
        ("Agents/Python 0.28.0", "python", "chat", True),
        ("pi/1.10.0 (linux; node/v22.23.3; x64)", "js", "messages", True),
        ("opencode/1.19.5 ai-sdk/provider-utils/4.0.23 runtime/bun/1.4.4", "", "chat", True),
        ("ai-sdk-openai/4.0.133 ai-sdk-provider-utils/5.0.91 node.js/22", "", "responses", True),
        ("litellm/1.114.2", "", "responses", True),
        (CODEX, "", "responses", True),
        (CODEX, "", "chat", False),
        ("OpenAI/Go 2.7.1", "go", "chat", False),
        ("python-tool-runner/1", "java", "chat", False),
        ("", "", "chat", False),
    ],
)
def test_who_is_known_to_take_the_last_key(user_agent, language, api, takes_last_key):
    assert habits_of(user_agent, language, api == "responses").takes_last_key is takes_last_key
