"""Turns of several attempts, over real sockets."""

import json
import threading

import pytest

from tests.support.scripts import (
    BROKEN,
    GOOD,
    OFF_SCHEMA,
    PATHS,
    PATIENT,
    ask,
    call_ids,
    calling,
    in_turn,
    refusing,
    request_for,
)
from tests.support.streams import ROLE, call, chat_stream, chunk, payloads, read_stream
from tests.support.upstream import ONE_ATTEMPT, PATIENCE, eventually
from toolstitch.turns import retries

HEARTBEAT = '"delta":{},"finish_reason":null'
ROUTES = [("chat", "auto"), ("responses", "native"), ("responses", "bridge")]
on_every_route = pytest.mark.parametrize(("api", "mode"), ROUTES)


def read_until(pieces, marker):
    seen = b""
    while marker not in seen:
        seen += next(pieces)
    return seen


def hanging(exchange):
    exchange.start()
    exchange.write(ROLE + chunk({"content": "Again."}))
    exchange.hang()


@on_every_route
def test_a_sound_turn_makes_one_request(upstream, start_proxy, api, mode):
    in_turn(upstream, calling("c1", GOOD))
    reply = ask(start_proxy(quirks={"responses": mode}), api)
    assert (call_ids(api, reply), len(upstream.bodies)) == (["c1"], 1)
    assert "attempts" not in reply.text
    if mode != "bridge":
        assert upstream.bodies == [reply.request.content]


@on_every_route
def test_a_turn_is_saved_from_a_dead_connection_and_then_from_a_mistake(upstream, start_proxy, api, mode):
    in_turn(upstream, calling("c1", '{"cmd":"r', dies=True), calling("c2", BROKEN), calling("c3", GOOD))
    reply = ask(start_proxy(quirks={"responses": mode}, timeouts=PATIENT), api, {"authorization": "Bearer mine"})
    assert call_ids(api, reply) == ["c3"]
    assert [each.headers["authorization"] for each in upstream.requests] == ["Bearer mine"] * 3


def test_an_upstream_that_falls_silent_in_a_call_is_closed_and_asked_again(upstream, start_proxy):
    def stalling(exchange):
        exchange.start()
        exchange.write(ROLE + call('{"cmd":"r', "sh", index=0, id="c1"))
        exchange.hang()

    in_turn(upstream, stalling, calling("c2", GOOD))
    proxy = start_proxy(timeouts={**PATIENT, "idle": 1}, quirks={"retries": 5})
    assert call_ids("chat", ask(proxy)) == ["c2"]
    eventually(lambda: upstream.requests[0].closed_by_proxy)


def test_a_client_that_leaves_closes_the_running_attempt_and_gets_no_other(upstream, start_proxy):
    in_turn(upstream, lambda up: up.stream(chat_stream(finish="stop")), hanging)
    proxy = start_proxy(timeouts=PATIENT)
    with proxy.stream("POST", PATHS["chat"], json=request_for("chat")) as reply:
        read_until(reply.iter_bytes(), b"Again.")
    eventually(lambda: upstream.requests[1].closed_by_proxy and not proxy.service.relays)
    assert len(upstream.bodies) == 2


@pytest.fixture
def in_a_long_wait(upstream, start_proxy, monkeypatch):
    """A stream whose first attempt has failed, and whose second is not due before the test has ended."""
    monkeypatch.setattr(retries, "_FIRST_PAUSE", 600)
    monkeypatch.setattr(retries, "_LONGEST_PAUSE", 600)
    upstream.streams(ROLE)
    proxy = start_proxy(timeouts={"heartbeat": 0.05})
    with proxy.stream("POST", PATHS["chat"], json=request_for("chat")) as reply:
        (relay,) = proxy.service.relays
        eventually(lambda: relay.supervisor.asks_again)
        yield proxy, reply


def test_a_client_that_leaves_ends_the_wait(upstream, in_a_long_wait):
    proxy, reply = in_a_long_wait
    reply.close()
    eventually(lambda: not proxy.service.relays)
    assert len(upstream.bodies) == 1


def test_heartbeats_go_on_in_the_wait(in_a_long_wait):
    pieces = in_a_long_wait[1].iter_bytes()
    for _ in range(5):
        read_until(pieces, b"\n\n")
    assert HEARTBEAT.encode() in next(pieces)


def test_heartbeats_go_on_while_a_later_request_has_no_answer(upstream, start_proxy):
    has_beaten = threading.Event()
    in_turn(upstream, calling("c1", OFF_SCHEMA), lambda up: has_beaten.wait(PATIENCE) and calling("c2", GOOD)(up))
    proxy = start_proxy(timeouts={**PATIENT, "heartbeat": 0.05})
    with proxy.stream("POST", PATHS["chat"], json=request_for("chat")) as reply:
        lines = reply.iter_lines()
        beats = (line for line in lines if HEARTBEAT in line and len(upstream.bodies) == 2)
        assert [next(beats) for _ in range(3)]
        has_beaten.set()
        assert any('"c2"' in line for line in lines)


def test_a_shutdown_ends_the_turn_as_it_would_have_with_no_retry(upstream, start_proxy):
    proxy = start_proxy(timeouts=PATIENT, fallback=[{"upstream": "up", "model": "other"}])

    def script(exchange):
        proxy.service.is_draining = True
        calling("c1", OFF_SCHEMA)(exchange)

    upstream.script = script
    assert (call_ids("chat", ask(proxy)), len(upstream.bodies)) == (["c1"], 1)


@pytest.mark.parametrize("limit", [{"max_calls": 2}, {"max_held_bytes": 50_000}])
def test_limits_count_for_the_whole_turn(upstream, start_proxy, limit):
    padding = "x" * 20_000
    in_turn(upstream, calling("c1", json.dumps({"padding": padding})))
    proxy = start_proxy({"limits": limit}, timeouts=PATIENT, quirks={"retries": 5})
    assert (call_ids("chat", ask(proxy)), len(upstream.bodies)) == (["c1"], 3)


@on_every_route
def test_a_turn_that_reaches_a_limit_later_still_ends_as_its_first_attempt(upstream, start_proxy, api, mode):
    in_turn(upstream, calling("c1", OFF_SCHEMA), calling("c2", json.dumps({"cmd": "x" * 60_000})))
    proxy = start_proxy({"limits": {"max_held_bytes": 50_000}}, timeouts=PATIENT, quirks={"responses": mode})
    assert (call_ids(api, ask(proxy, api)), len(upstream.bodies)) == (["c1"], 2)


@pytest.mark.parametrize(
    ("quirks", "headers", "is_live"),
    [
        ({}, {}, True),
        ({}, {"user-agent": "OpenAI/Python 2.0"}, True),
        ({}, {"user-agent": "pydantic-ai/2.0"}, True),
        ({"retries": 0}, {}, True),
        ({}, {"x-toolstitch-release": "hold"}, False),
        ({"release": "hold"}, {"x-toolstitch-release": "live"}, True),
    ],
)
def test_who_gets_a_slow_call_live(upstream, start_proxy, quirks, headers, is_live):
    has_beaten = threading.Event()

    def script(exchange):
        exchange.start()
        exchange.write(ROLE + call('{"cmd":"first part', "sh", index=0, id="c1") + chunk({"content": "Mark."}))
        has_beaten.wait(PATIENCE)
        exchange.die()

    in_turn(upstream, script, refusing(400))
    proxy = start_proxy(quirks=quirks, timeouts={"patience": 0, "heartbeat": 0.05})
    with proxy.stream("POST", PATHS["chat"], json=request_for("chat"), headers=headers) as reply:
        lines, seen = reply.iter_lines(), ""
        # The timer that writes heartbeats ends the patience too.
        while seen.partition("Mark.")[2].count(HEARTBEAT) < 2:
            seen += f"\n{next(lines)}"
        has_beaten.set()
    assert ("first part" in seen) is is_live
    assert "x-toolstitch-release" not in upstream.requests[0].headers


@pytest.mark.parametrize("stream", [True, False])
def test_the_id_that_a_native_client_got_leads_to_the_accepted_attempt(upstream, start_proxy, stream):
    in_turn(upstream, calling("c1", OFF_SCHEMA), calling("c2", GOOD))
    proxy = start_proxy(timeouts=PATIENT)
    reply = ask(proxy, "responses", stream=stream)
    response = payloads(reply.content)[-1]["response"] if stream else reply.json()
    assert (response["id"], response["output"][0]["call_id"]) == ("resp_c2", "c2")
    ask(proxy, "responses", previous_response_id="resp_c2")
    assert upstream.requests[-1].json["previous_response_id"] == "resp_c2"


def test_the_id_stays_the_first_attempts_if_the_turn_ended_as_that(upstream, start_proxy):
    in_turn(upstream, calling("c1", OFF_SCHEMA), calling("c2", OFF_SCHEMA))
    proxy = start_proxy(timeouts=PATIENT)
    assert call_ids("responses", ask(proxy, "responses")) == ["c1"]
    ask(proxy, "responses", previous_response_id="resp_c1")
    assert upstream.requests[-1].json["previous_response_id"] == "resp_c1"


def test_a_bridged_conversation_goes_on_with_no_trace_of_the_rejected_attempt(upstream, start_proxy):
    in_turn(upstream, calling("c1", OFF_SCHEMA), calling("c2", GOOD))
    proxy = start_proxy(timeouts=PATIENT, quirks={"responses": "bridge"})
    known_id = payloads(ask(proxy, "responses").content)[-1]["response"]["id"]
    result = {"type": "function_call_output", "call_id": "c2", "output": "a.txt"}
    ask(proxy, "responses", previous_response_id=known_id, input=[result])
    _, turn, answer = upstream.requests[-1].json["messages"]
    assert ([each["id"] for each in turn["tool_calls"]], answer["content"]) == (["c2"], "a.txt")


def test_turn_memory_holds_the_accepted_attempt(upstream, start_proxy):
    def reasoned(thought, arguments):
        data = chat_stream(chunk({"reasoning_content": thought}), call(arguments, "sh", index=0, id="c1"))
        return lambda exchange: exchange.stream(data)

    in_turn(upstream, reasoned("Rejected.", OFF_SCHEMA), reasoned("Accepted.", GOOD))
    proxy = start_proxy(timeouts=PATIENT, quirks={"reasoning_content": "restore"})
    (call_id,) = call_ids("chat", ask(proxy))
    made = {"id": call_id, "type": "function", "function": {"name": "sh", "arguments": GOOD}}
    history = [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": call_id, "content": "a"}]
    ask(proxy, messages=[{"role": "user", "content": "Go."}, *history])
    assert upstream.requests[-1].json["messages"][1]["reasoning_content"] == "Accepted."


def test_with_no_retries_and_live_release_a_stream_is_only_repaired(upstream, start_proxy):
    calls = call(OFF_SCHEMA, "sh", index=0, id="c1"), call("{}", "absent", index=1, id="c2")
    proxy = start_proxy(quirks=ONE_ATTEMPT)
    upstream.streams(chat_stream(*calls))
    assert call_ids("chat", ask(proxy)) == ["c1", "c2"]
    upstream.streams(chat_stream(finish="stop"))
    assert call_ids("chat", ask(proxy, tool_choice="required")) == []
    upstream.streams(chat_stream(call(GOOD, "sh", index=0, id="c1"), call('{"cmd":"r', "sh", index=1, id="c2")))
    for _ in range(2):
        reply = ask(proxy)
        got = read_stream("chat", reply.content)
        assert (got.calls[0].arguments, got.error["code"]) == (GOOD, "tool_call_truncated")
        assert got.error["message"].startswith("Upstream 'up': ")
        assert upstream.bodies[-1] == reply.request.content
    assert len(upstream.bodies) == 4
