"""The bridge over HTTP, with respx for the upstream."""

import json

import pytest

from tests.support.streams import call, chat_stream, chunk, frame, payloads, read_stream, responses_stream
from toolstitch.model.conversation import INTERRUPTED

BRIDGE = {"quirks": {"responses": "bridge", "retries": 0, "release": "live"}}
READ = {"type": "function", "name": "read", "parameters": {"type": "object"}, "strict": False}
PATCH = {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}
FILES = {"type": "namespace", "name": "files", "tools": [{**READ, "defer_loading": True}, PATCH]}
SEARCH = {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}}
SIGNATURE = {"google": {"thought_signature": "U0lH"}}
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AA=="}
CHAT_IMAGE = {"type": "image_url", "image_url": {"url": IMAGE["image_url"]}}


def user(text):
    return {"role": "user", "content": text}


def called(call_id, name="read", **fields):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": "{}", **fields}


def result(call_id, output="ok"):
    return {"type": "function_call_output", "call_id": call_id, "output": output}


def chat_call(call_id, name="read", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


@pytest.fixture
def chat(mock):
    route = mock.post("http://up.test/v1/chat/completions").respond(content=chat_stream(chunk({"content": "Hi"})))
    route.sent = lambda: json.loads(route.calls.last.request.content)
    return route


@pytest.fixture
def ask(mocked_proxy):
    async def ask(key="k", **request):
        request = {"model": "m", "input": "Go.", **request}
        return await ask.proxy.post("/responses", json=request, headers={"authorization": f"Bearer {key}"})

    ask.proxy = mocked_proxy(**BRIDGE)
    return ask


async def test_a_history_becomes_one_that_strict_providers_accept(ask, chat):
    history = [
        {"role": "developer", "content": [{"type": "input_text", "text": "Be brief."}]},
        user([{"type": "input_text", "text": "Look."}, IMAGE]),
        {"type": "reasoning", "summary": [], "encrypted_content": "gAAAA-foreign"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "On it."}]},
        *map(called, "abc"),
        {"role": "developer", "content": "Hurry."},
        result("b", [{"type": "input_text", "text": "shot"}, IMAGE]),
        result("a"),
        called("a"),
        result("a", "again"),
        result("gone", "late"),
    ]
    await ask(instructions="You help.", input=history)
    assert chat.sent()["messages"] == [
        {"role": "system", "content": "You help.\n\nBe brief."},
        user([{"type": "text", "text": "Look."}, CHAT_IMAGE]),
        {"role": "assistant", "content": "On it.", "tool_calls": [*map(chat_call, "abc")]},
        {"role": "tool", "tool_call_id": "a", "content": "ok"},
        {"role": "tool", "tool_call_id": "b", "content": "shot"},
        {"role": "tool", "tool_call_id": "c", "content": INTERRUPTED},
        user([{"type": "text", "text": "Attached to the result of call b:"}, CHAT_IMAGE]),
        user("Hurry."),
        {"role": "assistant", "content": None, "tool_calls": [chat_call("a")]},
        {"role": "tool", "tool_call_id": "a", "content": "again"},
        user("The result of an earlier tool call:\nlate"),
    ]


async def test_settings_take_their_chat_form_and_the_rest_is_logged(ask, chat, caplog):
    caplog.set_level("INFO", "toolstitch")
    form = {"name": "x", "schema": {"type": "object"}, "strict": True}
    reply = await ask(
        stream=True,
        tools=[READ, {"type": "web_search"}],
        tool_choice={"type": "function", "name": "read"},
        max_output_tokens=9,
        temperature=0,
        text={"format": {"type": "json_schema", **form}, "verbosity": "low"},
        reasoning={"effort": "high"},
        prompt_cache_key="p",
        metadata={"a": "b"},
    )
    assert chat.sent() == {
        "model": "m",
        "messages": [user("Go.")],
        "stream": True,
        "stream_options": {"include_usage": True},
        "tools": [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}],
        "tool_choice": {"type": "function", "function": {"name": "read"}},
        "max_tokens": 9,
        "temperature": 0,
        "response_format": {"type": "json_schema", "json_schema": form},
        "reasoning_effort": "high",
    }
    assert caplog.records[-1].fields["dropped"] == ["tools.web_search", "text.verbosity", "prompt_cache_key"]
    response = payloads(reply.content)[-1]["response"]
    assert (response["metadata"], response["temperature"], response["max_output_tokens"]) == ({"a": "b"}, 0, 9)
    assert response["usage"]["output_tokens_details"] == {"reasoning_tokens": 0}


async def test_no_tools_means_no_tool_choice(ask, chat):
    await ask(tools=[], tool_choice="auto", parallel_tool_calls=False)
    assert set(chat.sent()) == {"model", "messages"}


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"conversation": "c"}, "conversation"),
        ({"prompt": {"id": "p"}}, "prompt"),
        ({"background": True}, "background"),
        ({"input": [user([{"type": "input_image", "file_id": "f"}])]}, "input[0].content[0].file_id"),
        ({"input": [user("a"), {"type": "compaction", "encrypted_content": "x"}]}, "input[1].type"),
        ({"tools": [{"type": "web_search"}], "tool_choice": {"type": "web_search"}}, "tool_choice"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tool_choice"),
        ({"tools": "read"}, "tools"),
        ({"input": 5}, "input"),
        ({"previous_response_id": "resp_gone"}, "previous_response_id"),
        ({"input": [{"type": "item_reference", "id": "msg_gone"}]}, "input[0].id"),
    ],
)
async def test_what_cannot_be_honoured_gets_a_400_that_names_the_field(ask, chat, fields, param):
    reply = await ask(**fields)
    assert (reply.status_code, reply.json()["error"]["param"], chat.called) == (400, param, False)


async def test_each_kind_of_tool_goes_up_as_a_function_and_returns_as_declared(ask, chat):
    long = {"type": "namespace", "name": "mcp__" + "x" * 70, "tools": [READ]}
    secret = {"type": "object", "properties": {"encrypted": {"type": "string", "encrypted": True}}}
    extra = {"type": "additional_tools", "tools": [FILES, long, {**READ, "name": "mail", "parameters": secret}]}
    await ask(tools=[SEARCH], input=[extra, user("Go.")])
    functions = [tool["function"] for tool in chat.sent()["tools"]]
    names = [function["name"] for function in functions]
    assert (names[:3], len(names[3])) == (["tool_search", "files__read", "files__patch"], 64)
    assert "start: X" in functions[2]["description"]
    assert functions[4]["parameters"]["properties"] == {"encrypted": {"type": "string"}}

    fragments = ['{"input": "one\\n', "two \\ud83d", '\\ude00"', "}"]
    chat.respond(
        content=chat_stream(
            call('{"query":"x"}', "tool_search", id="c1"),
            call("", "files__patch", id="c2"),
            *map(call, fragments),
            call("{}", names[3], id="c3"),
        )
    )
    reply = await ask(tools=[SEARCH], input=[extra, user("Go.")], stream=True)
    events = payloads(reply.content)
    search, patch, read = output = events[-1]["response"]["output"]
    assert read_stream("responses", reply.content).malformed == []
    assert (search["type"], search["arguments"], search["execution"]) == ("tool_search_call", {"query": "x"}, "client")
    assert (patch["id"][:4], patch["namespace"], patch["name"], patch["input"]) == (
        "ctc_",
        "files",
        "patch",
        "one\ntwo 😀",
    )
    assert [e["delta"] for e in events if e["type"] == "response.custom_tool_call_input.delta"] == [
        "one\n",
        "two ",
        "😀",
    ]
    assert (read["type"], read["namespace"], read["name"]) == ("function_call", long["name"], "read")

    found = {"type": "tool_search_output", "call_id": "c1", "execution": "client", "tools": [{**READ, "name": "found"}]}
    patched = {"type": "custom_tool_call_output", "call_id": "c2", "output": "ok"}
    await ask(tools=[SEARCH], input=[extra, user("Go."), *output, found, patched, result("c3")])
    _, assistant, *results = chat.sent()["messages"]
    assert [each["function"]["name"] for each in assistant["tool_calls"]] == [names[0], names[2], names[3]]
    assert json.loads(assistant["tool_calls"][1]["function"]["arguments"]) == {"input": "one\ntwo 😀"}
    assert [each["content"] for each in results] == ["These tools are now available: found", "ok", "ok"]
    assert chat.sent()["tools"][-1]["function"]["name"] == "found"


async def test_a_namespace_member_never_takes_another_tools_name(ask, chat):
    await ask(tools=[FILES, {**READ, "name": "files__read"}])
    assert len({tool["function"]["name"] for tool in chat.sent()["tools"]}) == 3


async def test_a_custom_call_with_no_input_is_not_guessed(ask, chat):
    chat.respond(content=chat_stream(call('{"path":"a"}', "patch", id="c1")))
    got = read_stream("responses", (await ask(tools=[PATCH], stream=True)).content)
    assert (got.error["code"], got.done_items) == ("tool_call_invalid", [])


async def test_reasoning_and_signatures_survive_a_client_that_strips_unknown_fields(ask, chat, mocked_proxy):
    details = [{"type": "reasoning.encrypted", "data": "late"}]
    chat.respond(
        content=chat_stream(
            chunk({"reasoning_content": "Think."}),
            chunk({"content": "On it."}),
            call('{"a":', "read", id="c1", extra_content=SIGNATURE),
            call("1}"),
            call("{}", "read", id="c2"),
            chunk({"reasoning_details": details}),
        )
    )
    output = payloads((await ask(stream=True, store=False)).content)[-1]["response"]["output"]
    assert output[0]["summary"] == [{"type": "summary_text", "text": "Think."}]
    ask.proxy = mocked_proxy(**BRIDGE)
    await ask(input=[user("Go."), *output, result("c1"), result("c2")])
    assert chat.sent()["messages"][1] == {
        "role": "assistant",
        "content": "On it.",
        "reasoning_content": "Think.",
        "reasoning_details": details,
        "tool_calls": [{**chat_call("c1", arguments='{"a":1}'), "extra_content": SIGNATURE}, chat_call("c2")],
    }


async def test_stored_responses_belong_to_one_credential(ask, chat):
    first = (await ask(instructions="Old.")).json()
    reference = {"type": "item_reference", "id": first["output"][0]["id"]}
    for again in (
        {"previous_response_id": first["id"], "input": "More."},
        {"input": [user("Go."), reference, user("More.")]},
    ):
        assert (await ask(**again)).is_success
        assert chat.sent()["messages"] == [user("Go."), {"role": "assistant", "content": "Hi"}, user("More.")]
        assert (await ask("other", **again)).status_code == 400
    path, mine = f"/responses/{first['id']}", {"authorization": "Bearer k"}
    assert (await ask.proxy.get(path)).status_code == 404
    assert (await ask.proxy.get(path, headers=mine)).json() == first
    assert (await ask.proxy.delete(path, headers=mine)).json()["deleted"] is True
    assert (await ask.proxy.get(path, headers=mine)).status_code == 404
    assert (await ask(input=[reference])).status_code == 400


async def test_store_false_writes_nothing(ask, chat):
    assert (await ask(store=False)).is_success
    assert ask.proxy.service.store.size == 0


@pytest.mark.parametrize("resends", [False, True], ids=["previous-response-id", "whole-history"])
async def test_a_conversation_costs_memory_in_proportion_to_its_length(ask, chat, resends):
    history, previous, sizes = [], None, []
    for turn in range(40):
        history.append(user(f"{turn} " + "x" * 5000))
        response = (await ask(input=history if resends else history[-1:], previous_response_id=previous)).json()
        history += response["output"]
        previous = None if resends else response["id"]
        sizes.append(ask.proxy.service.store.size)
    assert len(chat.sent()["messages"]) == 79
    assert sizes[-1] < 4.2 * sizes[9]


@pytest.mark.parametrize("in_stream", [False, True])
async def test_a_context_overflow_gets_its_code(ask, chat, in_stream):
    error = {"error": {"code": 400, "message": "This model's maximum context length is 8192 tokens."}}
    if in_stream:
        chat.respond(content=chunk({"content": "a"}) + frame(error))
    else:
        chat.respond(400, json=[error])
    reply = await ask(stream=True)
    failure = payloads(reply.content)[-1]["response"] if in_stream else reply.json()
    assert failure["error"]["code"] == "context_length_exceeded"


async def test_auto_bridges_once_the_upstream_shows_that_it_has_no_such_route(mocked_proxy, mock, chat):
    native = mock.post("http://up.test/v1/responses").respond(404, json={"error": {"message": "The model is unknown"}})
    proxy, request = mocked_proxy(), {"model": "m", "input": "Go."}
    assert ((await proxy.post("/responses", json=request)).status_code, chat.called) == (404, False)
    native.respond(404, json={"detail": "Not Found"})
    for _ in range(2):
        assert (await proxy.post("/responses", json=request)).json()["output"][0]["content"][0]["text"] == "Hi"
    assert (native.call_count, chat.call_count) == (2, 2)


async def test_function_tools_only_rewrites_tools_for_a_native_route(mocked_proxy, mock):
    item = {**called("c1", "files__patch", id="fc_1"), "arguments": '{"input":"diff"}'}
    native = mock.post("http://up.test/v1/responses").respond(content=responses_stream(output=[item]))
    proxy = mocked_proxy(quirks={"function_tools_only": True, "retries": 0})
    response = (await proxy.post("/responses", json={"model": "m", "tools": [FILES], "include": ["x"]})).json()
    sent = json.loads(native.calls.last.request.content)
    assert ([tool["type"] for tool in sent["tools"]], sent["include"]) == (["function", "function"], ["x"])
    assert (response["tools"], response["output"][0]["input"]) == ([FILES], "diff")
    plain = b'{"model":  "m", "tools": [{"type": "function", "name": "read"}]}'
    await proxy.post("/responses", content=plain, headers={"content-type": "application/json"})
    assert native.calls.last.request.content == plain


@pytest.mark.parametrize("place", ["headers", "params"])
async def test_a_key_in_an_unusual_place_still_keeps_users_apart(mocked_proxy, chat, place):
    proxy = mocked_proxy(**BRIDGE, api_key_header="x-token")
    made = (await proxy.post("/responses", json={"input": "Go."}, **{place: {"x-token": "alice"}})).json()
    asked = [await proxy.get(f"/responses/{made['id']}", **{place: {"x-token": who}}) for who in ("alice", "bob")]
    assert [reply.status_code for reply in asked] == [200, 404]


async def test_a_conversation_stays_with_the_side_that_holds_it(mocked_proxy, mock, chat):
    lost = {"error": {"message": "Invalid URL (POST /models/responses)"}}
    native, proxy = mock.post("http://up.test/v1/responses").respond(404, json=lost), mocked_proxy()
    bridged = (await proxy.post("/responses", json={"input": "Go."})).json()["id"]
    native.respond(content=responses_stream())
    await proxy.post("/responses", json={"input": "Go.", "previous_response_id": "resp_native"})
    proxy.service.routes.only.missing_routes.clear()
    await proxy.post("/responses", json={"input": "Go.", "previous_response_id": bridged})
    assert (native.call_count, chat.call_count) == (2, 2)


async def test_a_history_that_was_partly_evicted_is_written_again(ask, chat):
    history = [user("one"), user("two")]
    await ask(input=history)
    store = ask.proxy.service.store
    await store.delete([next(iter(store._entries))])
    again = (await ask(input=history)).json()
    assert (await ask(previous_response_id=again["id"])).is_success
    assert chat.sent()["messages"][:2] == history


async def test_a_profile_can_keep_the_tools_that_its_provider_runs(mocked_proxy, mock):
    native, search = mock.route().respond(content=responses_stream()), {"type": "web_search"}
    await mocked_proxy(profile="xai").post("/responses", json={"tools": [search, PATCH], "tool_choice": search})
    sent = json.loads(native.calls.last.request.content)
    assert ([tool["type"] for tool in sent["tools"]], sent["tool_choice"]) == (["function", "web_search"], search)
