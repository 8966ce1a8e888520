"""What a rejected attempt, our feedback and a fallback leave in the client's next request: nothing but their cost."""

import json

import pytest

from tests.conformance.notation import reply_of
from tests.support.scripts import GOOD, OFF_SCHEMA, PATIENT, SH, in_turn, refusing
from tests.support.streams import DONE, ROLE, call, chat_stream, chunk, payloads, read_stream
from tests.support.upstream import eventually

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
TOOLS = {
    "chat": [{"type": "function", "function": SH}],
    "responses": [{"type": "function", **SH}],
    "messages": [{"name": "sh", "input_schema": SH["parameters"]}],
}
GO = {"role": "user", "content": "Go."}
BINDING = "claude-opus-5-5"
on_every_client = pytest.mark.parametrize("client", APIS)
on_every_upstream = pytest.mark.parametrize("api", APIS)


def steps_of(api, tag, calls, text, thinks):
    """The reply's signature is `sealed-TAG`, and all that it names ends in the tag."""
    sealed, thought = f"sealed-{tag}", f"thought-{tag}"
    steps = []
    if api == "chat":
        steps += [{"delta": {"reasoning_content": thought}}, {"delta": {"reasoning_opaque": sealed}}] if thinks else []
        steps += [{"text": text}] if text else []
        for at, arguments in enumerate(calls):
            steps.append({"call": {"index": at, "id": f"c{at}{tag}", "name": "sh", "args": arguments}})
    elif api == "responses":
        items = [{"type": "reasoning", "id": f"rs_{tag}", "summary": [], "encrypted_content": sealed}] if thinks else []
        words = [{"type": "output_text", "text": text, "annotations": []}]
        items += [{"type": "message", "id": f"msg_{tag}", "role": "assistant", "content": words}] if text else []
        for at, arguments in enumerate(calls):
            items.append({"id": f"fc_{at}{tag}", "call_id": f"c{at}{tag}", "name": "sh", "arguments": arguments})
        steps = [{"item_done": {"at": at, **item}} for at, item in enumerate(items)]
    else:
        if thinks:
            steps += [{"start": {"at": 0, "type": "thinking", "thinking": "", "signature": ""}}]
            steps += [{"think": {"at": 0, "text": thought}}, {"sign": {"at": 0, "text": sealed}}, {"stop": {"at": 0}}]
        steps += [{"start": {"at": 1, "type": "text", "text": text}}, {"stop": {"at": 1}}] if text else []
        for at, arguments in enumerate(calls):
            steps += [{"start": {"at": at + 2, "id": f"c{at}{tag}", "name": "sh"}}]
            steps += [{"json": {"at": at + 2, "text": arguments}}, {"stop": {"at": at + 2}}]
    return steps


def answering(tag, *calls, text="", thinks=True):
    def script(exchange):
        api = next(api for api, path in PATHS.items() if exchange.path.endswith(path))
        reply = reply_of({"stream": steps_of(api, tag, calls, text, thinks)}, api, "tool_calls")
        exchange.stream(b"".join(reply.steps).replace(b"resp_1", f"resp_{tag}".encode()))

    return script


def ask(proxy, client, history=(), **fields):
    request = {"model": "m", "stream": True, "tools": TOOLS[client], **fields}
    request["input" if client == "responses" else "messages"] = [*request.pop("before", ()), GO, *history]
    if client == "messages":
        request["max_tokens"] = 4000
    reply = proxy.post(PATHS[client], json=request)
    got = read_stream(client, reply.content)
    assert (got.error, got.wrong, got.malformed) == (None, [], [])
    return payloads(reply.content)


def sent_back(client, events):
    """The turn as a client holds it, and a result for each call."""
    if client == "chat":
        message = next(event["toolstitch"]["message"] for event in events if "toolstitch" in event)
        results = [{"role": "tool", "tool_call_id": each["id"], "content": "ok"} for each in message["tool_calls"]]
        return [message, *results]
    if client == "responses":
        output = events[-1]["response"]["output"]
        ids = [item["call_id"] for item in output if "call_id" in item]
        return [*output, *({"type": "function_call_output", "call_id": each, "output": "ok"} for each in ids)]
    blocks = []
    for event in events:
        if event["type"] == "content_block_start":
            blocks.append(dict(event["content_block"]))
        for key in {"text", "thinking", "signature"} & event.get("delta", {}).keys():
            blocks[-1][key] = blocks[-1].get(key, "") + event["delta"][key]
    results = [{"type": "tool_result", "tool_use_id": each["id"], "content": "ok"} for each in blocks if "id" in each]
    return [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]


@pytest.fixture
def start(upstream, start_proxy):
    """Each proxy has a store of its own, as after a restart."""

    def start(api, has_fallback=False):
        first = {"base_url": upstream.url, "quirks": {"api": api}, "timeouts": PATIENT}
        if not has_fallback:
            return start_proxy({"upstreams": {"up": first}})
        spare = {**first, "api_key": "spare-key", "models": ["spare"]}
        return start_proxy({"upstreams": {"up": {**first, "fallback": [{"upstream": "spare"}]}, "spare": spare}})

    return start


def next_request(upstream, proxy, client, events, *refusals, **fields):
    in_turn(upstream, *refusals, answering("next", GOOD))
    ask(proxy, client, sent_back(client, events), **fields)
    body = upstream.bodies[-1].decode()
    assert "toolstitch" not in body
    return body


@on_every_client
@on_every_upstream
def test_only_the_accepted_attempts_state_goes_back_up_after_a_restart(upstream, start, client, api):
    in_turn(upstream, answering("one", OFF_SCHEMA, text="Looking."), answering("two", GOOD))
    events = ask(start(api), client)
    body = next_request(upstream, start(api), client, events)
    assert [each for each in ("sealed-one", "thought-one", "rs_one", "msg_one") if each in body] == []
    assert "Looking." in body
    # A Chat client of another API holds no state, and the store is gone.
    assert ("sealed-two" in body) is (client != "chat" or api == "chat")


@on_every_client
@on_every_upstream
def test_what_was_signed_over_feedback_stays_down_if_it_is_bound_to_it(upstream, start, client, api):
    proxy = start(api)
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", GOOD))
    events = ask(proxy, client, model=BINDING)
    assert "sealed" not in next_request(upstream, proxy, client, events, model=BINDING)


@on_every_client
@on_every_upstream
def test_a_sound_turns_state_goes_back_up(upstream, start, client, api):
    proxy = start(api)
    in_turn(upstream, answering("one", GOOD))
    events = ask(proxy, client, model=BINDING)
    assert "sealed-one" in next_request(upstream, proxy, client, events, model=BINDING)


@on_every_client
@on_every_upstream
def test_state_goes_only_to_the_upstream_that_made_it(upstream, start, client, api):
    proxy = start(api, has_fallback=True)
    in_turn(upstream, refusing(503), answering("spare", GOOD))
    from_the_fallback = ask(proxy, client)
    assert "sealed" not in next_request(upstream, proxy, client, from_the_fallback)
    if (client, api) != ("chat", "chat"):
        assert "sealed-spare" in next_request(upstream, proxy, client, from_the_fallback, refusing(503))
    in_turn(upstream, answering("first", GOOD))
    assert "sealed" not in next_request(upstream, proxy, client, ask(proxy, client), refusing(503))


@on_every_client
@on_every_upstream
def test_a_turn_that_ends_as_its_first_attempt_keeps_that_ones_state(upstream, start, client, api):
    proxy = start(api)
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", OFF_SCHEMA))
    body = next_request(upstream, proxy, client, ask(proxy, client))
    assert ("sealed-one" in body, "sealed-two" in body) == (True, False)


def test_a_turn_with_a_carried_call_goes_up_with_no_item_ids(upstream, start):
    in_turn(upstream, answering("one", '{"cmd":"pwd"}', OFF_SCHEMA), answering("two", GOOD))
    events = ask(start("responses"), "responses")
    items = json.loads(next_request(upstream, start("responses"), "responses", events))["input"]
    turn = [item.get("encrypted_content") or item["call_id"] for item in items[1:4]]
    assert (turn, [item for item in items if "id" in item]) == (["sealed-two", "c0one", "c0two"], [])


def test_a_mark_holds_for_a_client_that_sends_only_references(upstream, start):
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", GOOD))
    *output, result = sent_back("responses", ask(start("responses"), "responses"))
    references = [{"type": "item_reference", "id": item["id"]} for item in output]
    ask(start("responses"), "responses", [*references, result])
    assert [item.get("id") for item in upstream.requests[-1].json["input"]] == [None, "rs_two", "fc_0two", None]


def test_a_mark_holds_for_a_client_that_keeps_only_the_last_reasoning_item(upstream, start):
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", GOOD))
    history = sent_back("responses", ask(start("responses"), "responses", model=BINDING))
    assert [item["type"] for item in history[-3:]] == ["reasoning", "function_call", "function_call_output"]
    ask(start("responses"), "responses", history[-3:], model=BINDING)
    assert [item.get("type") for item in upstream.requests[-1].json["input"][1:-1]] == ["function_call"]


def test_a_native_compaction_gets_no_rejected_reasoning(upstream, start):
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", GOOD))
    proxy = start("responses")
    history = sent_back("responses", ask(proxy, "responses"))
    upstream.script = lambda exchange: exchange.reply({"output": []})
    proxy.post("/responses/compact", json={"model": "m", "input": [GO, *history]})
    assert [item.get("id") for item in upstream.requests[-1].json["input"]] == [None, "rs_two", "fc_0two", None]


@pytest.mark.parametrize("client", ["responses", "messages"])
def test_the_accepted_thinking_goes_up_ahead_of_a_rejected_attempts_words(upstream, start, client):
    in_turn(upstream, answering("one", OFF_SCHEMA, text="Looking."), answering("two", GOOD))
    events = ask(start("messages"), client)
    turn = json.loads(next_request(upstream, start("messages"), client, events))["messages"][1]
    assert [block["type"] for block in turn["content"]] == ["thinking", "text", "tool_use"]


def test_a_loop_that_has_lost_its_thinking_goes_on_without_a_budget(upstream, start):
    fields = {
        "thinking": {"type": "enabled", "budget_tokens": 1024},
        "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
    }
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", GOOD, thinks=False))
    events = ask(start("messages"), "messages", **fields)
    request = json.loads(next_request(upstream, start("messages"), "messages", events, **fields))
    assert (request["thinking"], "context_management" in request) == ({"type": "disabled"}, False)


@pytest.mark.parametrize(("system", "is_restored"), [("It is 10:00.", True), ("It is 10:01.", False)])
def test_bound_thinking_is_restored_only_behind_what_it_followed(upstream, start, system, is_restored):
    proxy = start("messages")
    in_turn(upstream, answering("one", GOOD))
    events = ask(proxy, "chat", model=BINDING, before=[{"role": "system", "content": "It is 10:00."}])
    body = next_request(upstream, proxy, "chat", events, model=BINDING, before=[{"role": "system", "content": system}])
    assert ("sealed-one" in body) is is_restored


@pytest.mark.parametrize(("second", "accepted"), [(GOOD, "resp_two"), (OFF_SCHEMA, "resp_one")])
def test_a_response_that_has_shown_nothing_gets_the_accepted_attempts_id(upstream, start, second, accepted):
    in_turn(upstream, answering("one", OFF_SCHEMA), answering("two", second))
    events = ask(start("responses"), "responses")
    assert {event["response"]["id"] for event in events if "response" in event} == {accepted}


def test_an_id_that_has_gone_out_stays_and_leads_to_the_accepted_attempt(upstream, start):
    proxy = start("responses")
    in_turn(upstream, answering("one", OFF_SCHEMA, text="Looking."), answering("two", GOOD))
    assert ask(proxy, "responses")[-1]["response"]["id"] == "resp_one"
    ask(proxy, "responses", previous_response_id="resp_one")
    assert upstream.requests[-1].json["previous_response_id"] == "resp_two"
    upstream.script = lambda exchange: exchange.reply({"got": f"{exchange.command} {exchange.path}"})
    for method, tail in [("GET", ""), ("GET", "/input_items?limit=2"), ("DELETE", "")]:
        got = proxy.request(method, f"/responses/resp_one{tail}").json()["got"]
        assert got == f"{method} /v1/responses/resp_two{tail}"
    assert proxy.get("/responses/resp_one", headers={"authorization": "Bearer another"}).json()["got"].endswith("one")


def test_a_chat_client_gets_only_the_accepted_attempts_signature_and_logprobs(upstream, start):
    def stream(tag, arguments):
        entry = {"index": 0, "id": tag, "type": "function", "function": {"name": "sh", "arguments": arguments}}
        option = {"index": 0, "delta": {"tool_calls": [entry]}, "logprobs": {"content": [{"token": tag}]}}
        signed = chunk({"reasoning_content": "Hm.", "reasoning_opaque": tag})
        return lambda exchange: exchange.stream(chat_stream(signed, chunk(choices=[option])))

    in_turn(upstream, stream("one", OFF_SCHEMA), stream("two", GOOD))
    options = [option for event in ask(start("chat"), "chat") for option in event["choices"]]
    assert [each["delta"]["reasoning_opaque"] for each in options if "reasoning_opaque" in each["delta"]] == ["two"]
    assert [each["logprobs"]["content"] for each in options if each.get("logprobs")] == [[{"token": "two"}]]


@on_every_client
def test_the_reply_states_each_attempts_cost_and_the_sum(upstream, start, client):
    def billed(arguments, cost):
        usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14, "cost": cost}
        steps = call(arguments, "sh", index=0, id="c1") + chunk(finish="tool_calls", usage=usage)
        return lambda exchange: exchange.stream(ROLE + steps + DONE)

    in_turn(upstream, billed(OFF_SCHEMA, 0.1), billed(GOOD, 0.2))
    holders = [event.get("response", event) for event in ask(start("chat"), client)]
    (last,) = [each for each in holders if "toolstitch" in each]
    assert [each["usage"]["cost"] for each in last["toolstitch"]["attempts"]] == [0.1, 0.2]
    assert last["toolstitch"]["total"] == {"input_tokens": 18, "output_tokens": 10, "total_tokens": 28, "cost": 0.3}
    assert client == "messages" or (last["usage"]["total_tokens"], last["usage"]["cost"]) == (14, 0.3)


def test_the_reply_names_a_tool_that_the_upstream_did_not_get(upstream, start):
    in_turn(upstream, answering("one", GOOD))
    events = ask(start("chat"), "responses", tools=[*TOOLS["responses"], {"type": "web_search"}])
    assert events[-1]["response"]["toolstitch"] == {"dropped": ["tools.web_search"]}


def test_a_chat_heartbeat_before_the_first_chunk_gives_the_reply_its_id(upstream, start_proxy):
    pieces = []

    def slow(exchange):
        exchange.start()
        eventually(lambda: b"".join(pieces).count(b"data:") > 1)
        exchange.write(chat_stream(chunk({"content": "Hi."}), finish="stop"))
        exchange.write(b"")

    upstream.script = slow
    proxy = start_proxy(timeouts={"heartbeat": 0.02})
    with proxy.stream("POST", PATHS["chat"], json={"model": "m", "stream": True, "messages": [GO]}) as reply:
        pieces.extend(reply.iter_bytes())
    stream = b"".join(pieces)
    got = read_stream("chat", stream)
    assert (got.text, got.wrong, got.malformed) == ("Hi.", [], [])
    assert all(event.startswith(b"data:") for event in stream.strip().split(b"\n\n"))
    assert payloads(stream)[1]["choices"][0]["delta"] == {}
