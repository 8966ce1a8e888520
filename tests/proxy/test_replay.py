"""A capture replays to what its client got, whatever the route and however many attempts it took."""

import asyncio
import json
import re
from itertools import product
from pathlib import Path

import httpx
import pytest
from click.testing import CliRunner

from tests.support.attempts import BROKEN, CHAT, GOOD, MESSAGES, MISFIT, RESPONSES, captured, in_turn, one_call
from tests.support.streams import (
    END,
    ROLE,
    USAGE,
    call,
    chat_stream,
    chunk,
    frame,
    payloads,
    read_stream,
    responses_stream,
)
from tests.support.upstream import PATIENCE, eventually
from toolstitch.apis.registry import APIS
from toolstitch.capture.format import facts_as_json, facts_from, facts_model
from toolstitch.cli import main
from toolstitch.proxy.proxy import shutting_down

REQUESTS = {"chat": CHAT, "responses": RESPONSES, "messages": MESSAGES}
ROUTES = {
    "chat": ("chat", CHAT, {}),
    "bridged": ("responses", RESPONSES, {"responses": "bridge"}),
}


def dies(up):
    up.start()
    up.write(ROLE + call('{"n":', "t", id="c1", index=0))
    up.die()


def refuses(status, message="No.", code="no"):
    return lambda up: up.reply({"error": {"code": code, "message": message}}, status)


def saying(text, arguments):
    return chat_stream(chunk({"content": text}), call(arguments, "t", id="c1", index=0))


TURNS = {
    "saved": ([BROKEN, GOOD], "saved", ["broken-call", None]),
    "saved-at-last": ([dies, MISFIT, GOOD], "saved", ["connection-lost", "schema", None]),
    "with-text": ([saying("One.", "{n n}"), saying("Two.", '{"n":1}')], "saved", ["broken-call", None]),
    "server-error": ([frame({"error": "Busy."}), GOOD], "saved", ["upstream-failed", None]),
    "hung-up": ([lambda up: up.die(), GOOD], "saved", ["upstream-failed", None]),
    "call-refused": ([refuses(400, code="tool_use_failed"), GOOD], "saved", ["call-refused", None]),
    "ends-as-the-first": ([MISFIT, BROKEN, BROKEN], "flawed", ["schema", "broken-call", "broken-call"]),
    "retry-refused": ([MISFIT, refuses(400)], "flawed", ["schema", "unavailable"]),
    "ends-as-the-last": ([BROKEN, dies, MISFIT], "flawed", ["broken-call", "connection-lost", "schema"]),
    "lost": ([BROKEN, dies, BROKEN], "lost", ["broken-call", "connection-lost", "broken-call"]),
    "empty": ([chat_stream(finish="stop")] * 2, "empty", ["empty-reply"] * 2),
    "overflow": ([refuses(400, "The context length is exceeded.")], "lost", [None]),
}


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def as_the_client_reads(api, output):
    if output.startswith(b"{"):
        return json.loads(output)["error"]["code"]
    got = read_stream(api, output)
    calls = [(each.name, each.arguments) for each in got.calls]
    return got.text, calls, got.error and got.error["code"], got.malformed


def replayed(file, api, reply):
    """The explanation, once `repair` has given what the client got."""
    assert as_the_client_reads(api, run("repair", file).stdout_bytes) == as_the_client_reads(api, reply)
    explanation = json.loads(run("explain", file, "--json").stdout)
    capture = json.loads(file.read_text())
    assert (explanation["api"], explanation["captured_otherwise"]) == (api, None)
    assert explanation["outcome"] == capture["outcome"]
    for now, then in zip(explanation["attempts"], capture["attempts"], strict=True):
        for key in ("upstream", "model", "api", "cause", "usage", "accepted", "repairs"):
            assert now[key] == then[key]
    return explanation


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("turn", TURNS)
def test_every_attempt_is_captured_and_replayed(upstream, start_proxy, tmp_path, route, turn):
    (api, request, quirks), (replies, outcome, causes) = ROUTES[route], TURNS[turn]
    upstream.script = in_turn(*replies)
    proxy = start_proxy({"server": {"capture": tmp_path}}, quirks=quirks, timeouts={"patience": PATIENCE})
    reply = proxy.post(APIS[api].path, json=request)
    explanation = replayed(captured(tmp_path), api, reply.content)
    assert (explanation["outcome"], [each["cause"] for each in explanation["attempts"]]) == (outcome, causes)


def whole_reply(api, arguments):
    if api == "chat":
        entry = {"id": "c1", "type": "function", "function": {"name": "t", "arguments": arguments}}
        return {"choices": [{"message": {"tool_calls": [entry]}, "finish_reason": "tool_calls"}], "usage": USAGE}
    usage = {"input_tokens": 5, "output_tokens": 2}
    if api == "responses":
        item = {"type": "function_call", "call_id": "c1", "name": "t", "arguments": arguments}
        return {"object": "response", "status": "completed", "output": [item], "usage": usage}
    block = {"type": "tool_use", "id": "c1", "name": "t", "input": json.loads(arguments)}
    return {"type": "message", "role": "assistant", "content": [block], "stop_reason": "tool_use", "usage": usage}


def without_fresh_values(output):
    return re.sub(rb'[0-9a-f]{16,}|"(created|created_at|completed_at|request_id)":[^,}]*', b"", output)


@pytest.mark.parametrize("stream", [True, False], ids=["stream", "whole"])
@pytest.mark.parametrize(("client", "theirs"), list(product(APIS, repeat=2)))
def test_every_pairing_of_apis_replays(upstream, start_proxy, tmp_path, client, theirs, stream):
    replies = [whole_reply(theirs, arguments) for arguments in ('{"n":"x"}', '{"n":41}')]
    upstream.script = lambda up: up.reply(replies.pop(0))
    proxy = start_proxy({"server": {"capture": tmp_path}}, quirks={"api": theirs}, aliases={"m": "real"})
    got = proxy.post(APIS[client].path, json={**REQUESTS[client], "stream": stream}).content
    file = captured(tmp_path)
    explanation = json.loads(run("explain", file, "--json").stdout)
    attempts = [(each["api"], each["model"], each["cause"]) for each in explanation["attempts"]]
    assert (explanation["api"], attempts) == (client, [(theirs, "real", "schema"), (theirs, "real", None)])
    assert {each["call"] for step in explanation["steps"] for each in step["sent"]} == ({None, 2} if stream else {None})
    assert "SECRET" not in file.read_text()

    def content(output):
        """Less what comes from the request itself."""
        values = payloads(output) if stream else [json.loads(output)]
        for value in values:
            for holder in (value, value.get("response", {}), value.get("message", {})):
                holder.pop("tools", None)
            value.get("message", {}).pop("usage", None)
        return without_fresh_values(json.dumps(values, separators=(",", ":")).encode())

    assert content(run("repair", file).stdout_bytes) == content(got)


@pytest.mark.parametrize("client", APIS)
@pytest.mark.parametrize(
    "script", [refuses(500, "The context length is exceeded."), lambda up: up.reply(b"", 404)], ids=["overflow", "404"]
)
def test_an_error_replays_in_its_clients_form(upstream, start_proxy, tmp_path, client, script):
    upstream.script = script
    settings = {"base_url": upstream.url.removesuffix("/v1"), "quirks": {"api": "responses"}}
    got = start_proxy({"server": {"capture": tmp_path}}, **settings).post(APIS[client].path, json=REQUESTS[client])
    assert without_fresh_values(run("repair", captured(tmp_path)).stdout_bytes).strip() == without_fresh_values(
        got.content
    )


def test_a_fallback_in_another_api_replays_with_its_own_names_and_keeps_its_key(upstream, start_proxy, tmp_path):
    item = {"type": "function_call", "call_id": "c1", "name": "patch", "input": "x", "echo": "SECRET-SECOND"}
    patch = chat_stream(chunk({"content": "SECRET-FIRST SECRET-SECOND"}), call('{"input":"x"}', "patch", id="c2"))
    upstream.script = in_turn(responses_stream(output=[{**item, "arguments": "{n n}"}]), patch)
    first = {"api_key": "SECRET-FIRST", "quirks": {"retries": 0}, "fallback": [{"upstream": "b", "model": "other"}]}
    second = {"api_key": "SECRET-SECOND", "quirks": {"responses": "bridge"}}
    upstreams = {"a": {"base_url": upstream.url, **first}, "b": {"base_url": upstream.url, **second}}
    proxy = start_proxy({"server": {"capture": tmp_path}, "upstreams": upstreams})
    proxy.post("/responses", json={**RESPONSES, "tools": [{"type": "custom", "name": "patch"}]})
    file = captured(tmp_path)
    explanation = json.loads(run("explain", file, "--json").stdout)
    asked = [(each["upstream"], each["model"], each["api"]) for each in explanation["attempts"]]
    assert asked == [("a", "m", "responses"), ("b", "other", "chat")]
    last = explanation["message"]["output"][-1]
    assert (last["type"], last["input"], "SECRET" in file.read_text()) == ("custom_tool_call", "x", False)
    assert "does not fit" in run("explain", file, "--request", file).stderr


@pytest.mark.parametrize(("rest", "outcome", "cause"), [(" n}", "lost", "broken-call"), ("}", "flawed", "schema")])
def test_a_call_that_went_live_goes_live_at_the_same_event(upstream, start_proxy, tmp_path, rest, outcome, cause):
    received = bytearray()

    def script(up):
        up.start()
        up.write(ROLE + chunk({"content": "SECRET-OF-MANY-MORE-LETTERS"}) + call('{"n":"ab"', "t", id="c1", index=0))
        eventually(lambda: b"tool_calls" in received)
        up.write(call(rest, index=0) + END)

    upstream.script = script
    proxy = start_proxy({"server": {"capture": tmp_path}}, timeouts={"patience": 0.01}, api_key="SECRET-OF-MANY")
    with proxy.stream("POST", "/chat/completions", json=CHAT) as reply:
        for data in reply.iter_bytes():
            received += data
    explanation = replayed(captured(tmp_path), "chat", bytes(received).replace(b"SECRET-OF-MANY", b"[redacted]"))
    assert (explanation["outcome"], explanation["attempts"][0]["cause"]) == (outcome, cause)
    assert {each["call"] for each in explanation["steps"][2]["sent"]} == {1}


async def test_a_shutdown_in_a_later_attempt_replays(mocked_proxy, mock, tmp_path):
    async def answer(request):
        if b"Nothing has run" not in request.content:
            return httpx.Response(200, content=MISFIT)
        (relay,) = proxy.service.relays
        relay.interrupt(shutting_down())
        return await asyncio.Future()

    mock.route().mock(side_effect=answer)
    proxy = mocked_proxy({"server": {"capture": tmp_path}})
    reply = await proxy.post("/chat/completions", json=CHAT)
    assert replayed(captured(tmp_path), "chat", reply.content)["error"]["code"] == "shutting_down"


def test_the_events_of_a_bridged_reply_are_shown_with_their_call():
    explanation = json.loads(run("explain", Path(__file__).parents[1] / "captures/bridged-saved.json", "--json").stdout)
    sent = [each for step in explanation["steps"] for each in step["sent"]]
    owners = {json.loads(each["data"])["type"]: each["call"] for each in sent if each["data"] != "[DONE]"}
    assert (owners["response.function_call_arguments.delta"], owners["response.completed"]) == (3, None)


def test_explain_tells_each_attempt_and_what_the_model_was_told(upstream, start_proxy, tmp_path):
    upstream.script = in_turn(MISFIT, BROKEN, one_call('{"n":"7"}'))
    start_proxy({"server": {"capture": tmp_path}}).post("/chat/completions", json=CHAT)
    file = captured(tmp_path)
    explanation = json.loads(run("explain", file, "--json").stdout)
    told = [each["content"] for each in json.loads(upstream.bodies[-1])["messages"] if each["role"] == "tool"]
    assert [each["feedback"] for each in explanation["attempts"]] == [told[:1], told[1:], []]
    states = [(each["attempt"], each["state"]) for each in explanation["calls"]]
    assert states == [(1, "rejected with its attempt"), (2, "rejected with its attempt"), (3, "delivered")]
    for output in (run("explain", file).stdout, run("explain", file, "--html").stdout):
        for words in ("up, m, Chat Completions", "failed: schema", "failed: broken-call", "5 tokens in, 2 out"):
            assert words in output
    file.write_text(json.dumps({**json.loads(file.read_text()), "expect": {"error": "other"}}))
    assert 'ends otherwise than the capture expects: {"error": "other"}' in run("explain", file).stdout


@pytest.mark.parametrize("api", APIS.values(), ids=APIS)
def test_a_request_comes_back_from_a_capture_as_the_core_read_it(api):
    spaced = {"type": "namespace", "name": "space", "tools": [{"name": "inner", "strict": True}]}
    tools = [*CHAT["tools"], *RESPONSES["tools"], spaced]
    facts = api.facts({"model": "m", "tools": tools, "tool_choice": "required", "n": 2, "input": [{"call_id": "c"}]})
    back = facts_from(api.name, facts_model().model_validate_json(json.dumps(facts_as_json(facts))))
    assert (facts_as_json(back), back.tools.all_names()) == (facts_as_json(facts), facts.tools.all_names())
    back.tools = facts.tools
    assert back == facts
