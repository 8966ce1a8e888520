"""Compaction for an upstream that has none, on the bridge and on a native route."""

import json

import pytest

from tests.support.streams import ROLE, call, chat_stream, chunk, payloads, responses_stream

READ = {"type": "function", "name": "read", "parameters": {"type": "object"}}
TRIGGER = {"type": "compaction_trigger"}
HISTORY = [{"role": "user", "content": "Rename the module."}, {"role": "assistant", "content": "Half done."}]
ROUTES = {"chat/completions": {"responses": "bridge"}, "responses": {"stored_responses": "proxy"}}
NOTES = 'Notes: "é" is left.'


def answer(route, text):
    if route == "chat/completions":
        return chat_stream(chunk({"reasoning_content": "Hmm."}), *(chunk({"content": c}) for c in text), finish="stop")
    part = {"type": "output_text", "text": text}
    return responses_stream(output=[{"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}])


@pytest.fixture(params=ROUTES)
def summariser(request, mock, mocked_proxy):
    mock.post("http://up.test/v1/responses/compact").respond(404, text="Not Found")
    route = mock.post(f"http://up.test/v1/{request.param}").respond(content=answer(request.param, NOTES))
    route.says = lambda text: route.respond(content=answer(request.param, text))
    route.sent = lambda: route.calls.last.request.content.decode()
    route.restarted = lambda: mocked_proxy(quirks=ROUTES[request.param])
    route.proxy = route.restarted()
    return route


async def post(proxy, path="/responses", **request):
    return await proxy.post(path, json={"model": "m", **request})


async def test_a_trigger_gets_one_item_that_stands_for_the_history_after_a_restart(summariser):
    reply = await post(summariser.proxy, input=[*HISTORY, TRIGGER], tools=[READ], stream=True, max_output_tokens=16)
    events = payloads(reply.content)
    (item,) = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert (item["type"], events[-1]["type"]) == ("compaction", "response.completed")
    assert events[-1]["response"]["output"] == [item]
    assert "Half done." in summariser.sent()
    assert not {"tools", "max_tokens", "max_output_tokens"} & set(json.loads(summariser.sent()))
    assert "compaction" not in summariser.sent()

    await post(summariser.restarted(), input=[item, {"role": "user", "content": "Go on."}])
    assert json.dumps(NOTES, ensure_ascii=False)[1:-1] in summariser.sent()
    assert [word for word in ("compaction", "Hmm.") if word in summariser.sent()] == []


async def test_a_stored_conversation_goes_on_from_the_summary_alone(summariser):
    compacted = await post(summariser.proxy, input=[*HISTORY, TRIGGER])
    await post(summariser.proxy, previous_response_id=compacted.json()["id"], input="Go on.")
    assert ("Notes:" in summariser.sent(), "Half done." in summariser.sent()) == (True, False)


async def test_the_compact_route_sums_up_a_stored_conversation(summariser):
    first = await post(summariser.proxy, input=HISTORY)
    reply = (await post(summariser.proxy, "/responses/compact", previous_response_id=first.json()["id"])).json()
    assert (reply["object"], [item["type"] for item in reply["output"]]) == ("response.compaction", ["compaction"])
    assert "Half done." in summariser.sent()
    await post(summariser.proxy, input=reply["output"])
    assert "Notes:" in summariser.sent()


@pytest.mark.parametrize("path", ["/responses", "/responses/compact"])
async def test_an_empty_summary_is_an_error(summariser, path):
    summariser.says(" \n")
    reply = await post(summariser.proxy, path, input=[*HISTORY, TRIGGER])
    assert (reply.status_code, "nothing was compacted" in reply.text) == (502, True)


async def test_nothing_to_compact_is_a_400(summariser):
    reply = await post(summariser.proxy, "/responses/compact")
    assert (reply.status_code, reply.json()["error"]["param"], summariser.called) == (400, "input", False)


@pytest.mark.parametrize(
    "spoiled",
    [
        chat_stream(chunk({"content": "The user"}), finish="length"),
        ROLE + chunk({"content": "The user"}),
        chat_stream(chunk({"content": "Let me look."}), call("{}", "read", index=0, id="c1")),
    ],
    ids=["token-limit", "dropped", "call"],
)
async def test_only_a_whole_summary_replaces_the_history(mock, mocked_proxy, spoiled):
    mock.post("http://up.test/v1/chat/completions").respond(content=spoiled)
    proxy = mocked_proxy(quirks={"responses": "bridge"})
    reply = await post(proxy, input=[*HISTORY, TRIGGER], tools=[READ], stream=True)
    last = payloads(reply.content)[-1]
    assert (last["type"], last["response"]["output"]) == ("response.failed", [])


@pytest.mark.parametrize("path", ["/responses", "/responses/compact"])
async def test_an_upstream_that_compacts_gets_the_request_as_it_came(mock, mocked_proxy, path):
    item = {"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAAA-new"}
    own = {"id": "resp_1", "object": "response", "status": "completed", "output": [item]}
    route = mock.post(f"http://up.test/v1{path}").respond(json=own)
    body = json.dumps({"model": "m", "input": [{**item, "encrypted_content": "gAAAA-old"}, TRIGGER]}, indent=1)
    reply = await mocked_proxy().post(path, content=body, headers={"content-type": "application/json"})
    assert (route.calls.last.request.content.decode(), reply.json()["output"]) == (body, [item])


async def test_the_compact_route_finds_the_bridge_by_itself(mock, mocked_proxy):
    mock.post("http://up.test/v1/chat/completions").respond(content=answer("chat/completions", NOTES))
    mock.route().respond(404, text="Not Found")
    reply = (await post(mocked_proxy(), "/responses/compact", input=HISTORY)).json()
    assert ([item["type"] for item in reply["output"]], reply["usage"]["total_tokens"]) == (["compaction"], 7)


async def test_the_upstreams_refusal_of_the_compact_route_is_passed_on(mock, mocked_proxy):
    refusal = {"error": {"message": "Wrong key.", "code": "invalid_api_key"}}
    mock.post("http://up.test/v1/responses/compact").respond(401, json=refusal)
    reply = await post(mocked_proxy(), "/responses/compact", input=HISTORY)
    assert (reply.status_code, reply.json()) == (401, refusal)
