"""A native Responses route that stores nothing."""

import json

import httpx
import pytest

from tests.support.streams import payloads, responses_stream

SEARCHED = {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": {"type": "search", "query": "q"}}
CALLED = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "read", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "c1", "output": "ok"}
TOOLS = [{"type": "web_search"}, {"type": "function", "name": "read", "parameters": {"type": "object"}}]


@pytest.fixture
def native(mock):
    def respond(request):
        stream = responses_stream(output=[SEARCHED, CALLED] if route.call_count == 0 else [])
        return httpx.Response(200, content=stream.replace(b"resp_1", b"resp_%d" % (route.call_count + 1)))

    route = mock.post("http://up.test/v1/responses").mock(side_effect=respond)
    route.sent = lambda: json.loads(route.calls.last.request.content)
    return route


@pytest.fixture
def proxy(mocked_proxy):
    return mocked_proxy(quirks={"stored_responses": "proxy", "retries": 0})


async def ask(proxy, key="k", **request):
    request = {"model": "m", "input": "Go.", "tools": TOOLS, **request}
    return await proxy.post("/responses", json=request, headers={"authorization": f"Bearer {key}"})


def kinds(request):
    return [item.get("type", "message") for item in request["input"]]


@pytest.mark.parametrize("stream", [True, False])
async def test_the_conversation_goes_up_whole_with_its_hosted_tools(proxy, native, stream):
    await ask(proxy, stream=stream)
    await ask(proxy, stream=stream, previous_response_id="resp_1", input=[RESULT])
    reply = await ask(proxy, stream=stream, previous_response_id="resp_2", input="More.")
    sent = native.sent()
    assert kinds(sent) == ["message", "web_search_call", "function_call", "function_call_output", "message"]
    assert (sent["tools"], sent["input"][1], "previous_response_id" in sent) == (TOOLS, SEARCHED, False)
    response = payloads(reply.content)[-1]["response"] if stream else reply.json()
    assert (response["id"], response["previous_response_id"]) == ("resp_3", "resp_2")


async def test_an_item_reference_is_filled_in(proxy, native):
    await ask(proxy)
    await ask(proxy, input=[{"type": "item_reference", "id": "fc_1"}, RESULT])
    assert kinds(native.sent()) == ["function_call", "function_call_output"]


@pytest.mark.parametrize(("first", "key"), [({"store": False}, "k"), ({}, "another")])
async def test_a_conversation_that_is_not_held_is_refused_and_not_forgotten(proxy, native, first, key):
    await ask(proxy, **first)
    reply = await ask(proxy, key, previous_response_id="resp_1")
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "previous_response_not_found")
    assert native.call_count == 1


async def test_with_either_the_upstream_answers_for_a_conversation_that_is_not_held(mocked_proxy, native):
    proxy = mocked_proxy(quirks={"stored_responses": "either", "retries": 0})
    await ask(proxy, previous_response_id="resp_old")
    assert native.sent()["previous_response_id"] == "resp_old"
    # The proxy has seen only its end, so the rest of it stays with the upstream too.
    await ask(proxy, previous_response_id="resp_1", input=[RESULT])
    assert (native.sent()["previous_response_id"], native.sent()["input"]) == ("resp_1", [RESULT])


async def test_a_stored_response_can_be_fetched_and_deleted(proxy, native):
    created = (await ask(proxy)).json()
    key = {"authorization": "Bearer k"}
    assert (await proxy.get("/responses/resp_1", headers=key)).json()["output"] == created["output"]
    assert (await proxy.delete("/responses/resp_1", headers=key)).json()["deleted"] is True
    assert (await ask(proxy, previous_response_id="resp_1")).status_code == 400


async def test_a_request_with_its_whole_history_goes_up_byte_for_byte(proxy, native):
    body = json.dumps({"model": "m", "input": [CALLED, RESULT], "tools": TOOLS}, indent=1)
    await proxy.post("/responses", content=body, headers={"content-type": "application/json"})
    assert native.calls.last.request.content.decode() == body


async def test_by_default_the_upstream_keeps_the_conversation(mocked_proxy, native):
    proxy = mocked_proxy(quirks={"retries": 0})
    await ask(proxy)
    await ask(proxy, previous_response_id="resp_1", input=[RESULT])
    assert (native.sent()["previous_response_id"], native.sent()["input"]) == ("resp_1", [RESULT])


@pytest.mark.parametrize("profile", ["ollama", "llamacpp", "vllm", "sglang", "openrouter", "groq", "deepseek"])
async def test_the_profiles_of_such_routes_keep_the_conversation(mocked_proxy, native, profile):
    proxy = mocked_proxy(profile=profile, quirks={"retries": 0})
    await ask(proxy, input="Remember 4242.")
    await ask(proxy, previous_response_id="resp_1", input=[RESULT])
    assert "Remember 4242." in json.dumps(native.sent())
