"""Another upstream takes over, over real sockets."""

import json
import socket

import pytest

from tests.support.scripts import BROKEN, GOOD, OFF_SCHEMA, PATIENT, ask, call_ids, calling, in_turn, refusing
from tests.support.streams import payloads, read_stream
from tests.support.upstream import scripted_upstream

CLIENT_SECRETS = {
    name: f"private-{name}"
    for name in ("authorization", "x-api-key", "api-key", "openai-organization", "x-custom-token", "cookie")
}


@pytest.fixture
def spare():
    with scripted_upstream() as server:
        in_turn(server, calling("spare", GOOD))
        yield server


@pytest.fixture
def start(upstream, spare, start_proxy):
    def start(quirks=None, spare_quirks=None, **settings):
        first = {"base_url": upstream.url, "fallback": [{"upstream": "spare", "model": "big"}], "timeouts": PATIENT}
        second = {"base_url": spare.url, "api_key": "spare-key", "models": ["big"], "timeouts": PATIENT}
        upstreams = {
            "up": {**first, "quirks": quirks or {}, **settings},
            "spare": {**second, "quirks": spare_quirks or {}},
        }
        return start_proxy({"upstreams": upstreams})

    return start


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("script", "asked"),
    [(refusing(429), 1), (refusing(503), 1), (calling("c1", BROKEN), 3), (calling("c1", OFF_SCHEMA), 3)],
)
def test_the_next_entry_gets_the_clients_original_request(upstream, spare, start, api, script, asked):
    in_turn(upstream, script)
    reply = ask(start(), api)
    assert (call_ids(api, reply), len(upstream.bodies)) == (["spare"], asked)
    assert list(map(json.loads, spare.bodies)) == [{**json.loads(reply.request.content), "model": "big"}]


def test_it_takes_over_from_an_upstream_that_cannot_be_reached(start):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        proxy = start(base_url=f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        assert call_ids("chat", ask(proxy)) == ["spare"]


@pytest.mark.parametrize("script", [refusing(400), refusing(401), calling("c1", GOOD)])
def test_it_is_not_asked_after_an_answer_or_the_clients_own_fault(upstream, spare, start, script):
    in_turn(upstream, script)
    ask(start())
    assert (len(upstream.bodies), spare.bodies) == (1, [])


def test_it_is_not_asked_after_the_commit_point(upstream, spare, start):
    in_turn(upstream, calling("c1", '{"cmd":"r'))
    got = read_stream("chat", ask(start({"release": "live"})).content)
    assert (got.error["code"], spare.bodies) == ("tool_call_truncated", [])


def test_it_gets_the_tries_that_are_left_and_hears_only_of_its_own_mistakes(upstream, spare, start):
    in_turn(upstream, calling("c1", BROKEN), refusing(503))
    in_turn(spare, calling("s1", OFF_SCHEMA), calling("s2", GOOD))
    assert call_ids("chat", ask(start())) == ["s2"]
    assert [each.get("tool_call_id") for each in json.loads(spare.bodies[1])["messages"]] == [None, None, "s1"]


@pytest.mark.parametrize("mode", ["native", "bridge"])
def test_if_it_fails_too_the_client_gets_the_first_refusal_with_its_headers(upstream, spare, start, mode):
    in_turn(upstream, refusing(429, Retry_After=7))
    in_turn(spare, refusing(401, Retry_After=900, X_Should_Retry="false"))
    reply = ask(start({"responses": mode}), "responses")
    assert (reply.status_code, reply.json()["error"]["message"]) == (429, "Refused with 429.")
    assert (reply.headers["retry-after"], reply.headers.get("x-should-retry")) == ("7", None)


@pytest.mark.parametrize("mode", ["auto", "bridge"])
def test_an_entry_that_cannot_take_the_request_changes_nothing(upstream, spare, start, mode):
    in_turn(upstream, calling("c1", OFF_SCHEMA))
    spare.script = lambda exchange: exchange.reply(b"Not found", 404)
    only_native = [{"role": "user", "content": [{"type": "input_hologram"}]}]
    assert call_ids("responses", ask(start(spare_quirks={"responses": mode}), "responses", input=only_native)) == ["c1"]


def assert_nothing_private(server):
    for request in server.requests:
        assert "private" not in f"{request.path} {request.headers}"
        assert request.headers["authorization"] == "Bearer spare-key"


@pytest.mark.parametrize("named", [{}, {"model": None}])
def test_it_never_gets_the_clients_key_in_this_request_or_those_that_follow(upstream, spare, start, named):
    in_turn(upstream, calling("c1", BROKEN))
    proxy = start(fallback=[{"upstream": "spare"}])
    proxy.headers.update(CLIENT_SECRETS)
    proxy.params = {"key": "private-query"}
    assert call_ids("responses", ask(proxy, "responses", **named)) == ["spare"]
    assert_nothing_private(spare)
    ask(proxy, "responses", previous_response_id="resp_spare", **named)
    assert (len(upstream.bodies), json.loads(spare.bodies[-1])["previous_response_id"]) == (3, "resp_spare")
    assert_nothing_private(spare)
    spare.script = lambda exchange: exchange.reply({"got": exchange.path})
    assert proxy.get("/responses/resp_spare").json() == {"got": "/v1/responses/resp_spare"}
    assert_nothing_private(spare)


def test_another_model_of_the_same_upstream_gets_the_clients_key(upstream, start):
    in_turn(upstream, refusing(503), calling("c2", GOOD))
    reply = ask(start(fallback=[{"upstream": "up", "model": "other"}]), headers={"authorization": "Bearer mine"})
    assert call_ids("chat", reply) == ["c2"]
    assert (upstream.requests[1].json["model"], upstream.requests[1].headers["authorization"]) == (
        "other",
        "Bearer mine",
    )


def user_says(part):
    return [{"role": "user", "content": [part]}]


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("responses", {"previous_response_id": "resp_0"}),
        ("responses", {"conversation": "conv_1"}),
        ("responses", {"prompt": {"id": "pmpt_1"}}),
        ("responses", {"input": [{"type": "item_reference", "id": "msg_1"}]}),
        ("responses", {"input": [{"id": "msg_1"}]}),
        ("responses", {"input": user_says({"type": "input_file", "file_id": "file_1"})}),
        ("responses", {"tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]}),
        ("responses", {"tools": [{"type": "code_interpreter", "container": {"type": "auto", "file_ids": ["f"]}}]}),
        ("chat", {"messages": user_says({"type": "file", "file": {"file_id": "file_1"}})}),
        ("chat", {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}]}),
        ("chat", {"extra_body": {"google": {"cached_content": "cachedContents/1"}}}),
    ],
)
def test_it_never_gets_a_request_that_names_stored_state(upstream, spare, start, api, fields):
    in_turn(upstream, refusing(503))
    assert (ask(start(), api, **fields).status_code, spare.bodies) == (503, [])


def test_a_tools_own_parameter_is_no_stored_state(upstream, start):
    in_turn(upstream, refusing(503))
    tool = {"type": "function", "name": "sh", "parameters": {"properties": {"file_id": {}}, "file_id": "x"}}
    assert call_ids("responses", ask(start(), "responses", tools=[tool])) == ["spare"]


@pytest.mark.parametrize("script", [refusing(503), calling("c1", BROKEN)])
@pytest.mark.parametrize("second", ["native", "bridge"])
@pytest.mark.parametrize("first", ["auto", "native", "bridge"])
def test_a_conversation_goes_on_from_its_answer_whichever_apis_the_two_speak(
    upstream, spare, start, first, second, script
):
    in_turn(upstream, script)
    proxy = start({"responses": first}, {"responses": second})
    reply = ask(proxy, "responses")
    assert call_ids("responses", reply) == ["spare"]
    known_id = payloads(reply.content)[-1]["response"]["id"]
    for server in (upstream, spare):
        server.bodies.clear()
        in_turn(server, calling("next", GOOD))
    result = {"type": "function_call_output", "call_id": "spare", "output": "a.txt"}
    assert call_ids("responses", ask(proxy, "responses", previous_response_id=known_id, input=[result])) == ["next"]
    (body,) = upstream.bodies + spare.bodies
    if second == "native":
        assert (spare.bodies, json.loads(body)["previous_response_id"]) == ([body], "resp_spare")
    else:
        assert b"Go." in body
        assert b"previous_response_id" not in body
