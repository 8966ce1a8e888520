"""One budget for a turn, in requests and in time, and no multiplying with an SDK's retries."""

import time

import openai
import pytest

from tests.support.scripts import (
    BROKEN,
    GOOD,
    OFF_SCHEMA,
    PATIENT,
    ask,
    call_ids,
    calling,
    in_turn,
    refusing,
    request_for,
)
from tests.support.streams import call, chat_stream, chunk, frame
from tests.support.upstream import eventually, scripted_upstream

OUTAGES = {
    "closes": lambda up: up.die(),
    "overloaded": lambda up: up.stream(frame({"error": {"type": "overloaded_error", "message": "Overloaded"}})),
    "page": lambda up: up.reply(b"<html>Back soon</html>", content_type="text/html"),
}
CLOSES = OUTAGES["closes"]


def stalls(up):
    up.start()
    up.hang()


@pytest.fixture
def spare():
    with scripted_upstream() as server:
        yield server


@pytest.fixture
def with_spare(upstream, spare, start_proxy):
    def start(entries=1, **timeouts):
        first = {"base_url": upstream.url, "fallback": [{"upstream": "spare"}] * entries, "timeouts": timeouts}
        return start_proxy({"upstreams": {"up": first, "spare": {"base_url": spare.url, "models": ["big"]}}})

    return start


def fail_with_the_sdk(proxy, **fields):
    with openai.OpenAI(base_url=str(proxy.base_url), api_key="made-up") as sdk, pytest.raises(openai.APIStatusError):
        sdk.chat.completions.create(**request_for("chat", **fields))


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_costs_an_sdk_three_requests_as_it_does_directly(upstream, start_proxy, outage):
    in_turn(upstream, OUTAGES[outage])
    fail_with_the_sdk(start_proxy())
    assert len(upstream.bodies) == 3


@pytest.mark.parametrize(("retries", "requests"), [(0, 1), (2, 3)])
def test_an_sdk_does_not_repeat_a_fault_of_the_models(upstream, start_proxy, retries, requests):
    in_turn(upstream, calling("c1", BROKEN))
    fail_with_the_sdk(start_proxy(quirks={"retries": retries}), stream=False)
    assert len(upstream.bodies) == requests


@pytest.mark.parametrize("scripts", [[refusing(503)], [refusing(429)], [CLOSES, refusing(429)]])
def test_a_status_that_was_not_asked_again_keeps_the_sdks_retries(upstream, start_proxy, scripts):
    in_turn(upstream, *scripts)
    reply = ask(start_proxy())
    assert (reply.is_error, len(upstream.bodies), reply.headers.get("x-should-retry")) == (True, len(scripts), None)


def test_an_outage_that_was_not_asked_again_keeps_them_too(upstream, start_proxy):
    in_turn(upstream, CLOSES)
    reply = ask(start_proxy(quirks={"retries": 0}))
    assert (reply.status_code, reply.headers.get("x-should-retry")) == (502, None)


def test_an_error_in_a_stream_may_be_repeated(upstream, start_proxy):
    in_turn(upstream, calling("c1", BROKEN))
    reply = ask(start_proxy(timeouts=PATIENT), "responses")
    assert (reply.status_code, len(upstream.bodies), reply.headers.get("x-should-retry")) == (200, 3, None)
    assert "response.failed" in reply.text


def test_an_outage_is_left_to_claude_code(upstream, start_proxy):
    in_turn(upstream, CLOSES)
    reply = ask(start_proxy(), headers={"user-agent": "claude-cli/2.1.0 (external, cli)"})
    assert (reply.status_code, len(upstream.bodies), reply.headers.get("x-should-retry")) == (502, 1, None)


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [(CLOSES, CLOSES, (3, 1)), (CLOSES, refusing(503), (3, 1)), (refusing(503), CLOSES, (1, 3))],
)
def test_fallbacks_share_the_turns_retries(upstream, spare, with_spare, first, second, counts):
    in_turn(upstream, first)
    in_turn(spare, second)
    fail_with_the_sdk(with_spare())
    assert (len(upstream.bodies), len(spare.bodies)) == counts


def test_an_upstream_that_fell_silent_is_waited_for_once(upstream, start_proxy):
    in_turn(upstream, stalls)
    reply = ask(start_proxy(timeouts={"idle": 1}))
    assert (reply.status_code, len(upstream.bodies), reply.headers.get("x-should-retry")) == (504, 1, None)


def test_a_stall_inside_a_call_is_asked_again_only_once(upstream, start_proxy):
    in_turn(upstream, lambda up: (up.start(), up.write(call('{"cmd":"r', "sh", index=0, id="c1")), up.hang()))
    assert "upstream_timeout" in ask(start_proxy(timeouts={**PATIENT, "idle": 1})).text
    assert len(upstream.bodies) == 2


def test_one_fallback_is_asked_after_the_turns_time(upstream, spare, with_spare):
    in_turn(upstream, stalls)
    in_turn(spare, refusing(503))
    assert ask(with_spare(entries=3, idle=1, turn=0.5)).status_code == 504
    assert (len(upstream.bodies), len(spare.bodies)) == (1, 1)


def test_an_attempt_that_would_not_fit_is_not_begun(upstream, start_proxy):
    in_turn(upstream, lambda up: (time.sleep(0.6), calling("slow", OFF_SCHEMA)(up)), calling("late", GOOD))
    assert call_ids("chat", ask(start_proxy(timeouts={**PATIENT, "turn": 1}))) == ["slow"]
    assert len(upstream.bodies) == 1


def test_a_whole_reply_waits_no_longer_than_the_turns_time_for_a_further_attempt(upstream, start_proxy):
    in_turn(upstream, calling("first", OFF_SCHEMA), lambda up: up.hang())
    reply = ask(start_proxy(timeouts={"turn": 3}), stream=False).json()
    assert [call["id"] for call in reply["choices"][0]["message"]["tool_calls"]] == ["first"]
    assert len(upstream.bodies) == 2
    eventually(lambda: upstream.requests[-1].closed_by_proxy)


@pytest.mark.parametrize("name", ["Idempotency-Key", "X-Idempotency-Key"])
def test_each_further_attempt_has_an_idempotency_key_of_its_own(upstream, start_proxy, name):
    keys = []
    in_turn(upstream, lambda up: (keys.append(up.headers[name]), calling("c1", OFF_SCHEMA)(up)))
    proxy = start_proxy(timeouts=PATIENT)
    for key in ("one", "two"):
        ask(proxy, headers={name: key})
    assert (keys[0], keys[3], len(set(keys)), all(keys)) == ("one", "two", 6, True)


def test_a_plain_answer_has_no_total_limit(upstream, start_proxy):
    in_turn(upstream, lambda up: (time.sleep(0.3), up.stream(chat_stream(chunk({"content": "Hi"})))))
    assert ask(start_proxy(timeouts={"turn": 0.05}), stream=False).json()["choices"][0]["message"]["content"] == "Hi"


def test_a_fallbacks_whole_call_is_delivered_when_no_try_is_left(upstream, spare, with_spare):
    in_turn(upstream, calling("c1", BROKEN))
    in_turn(spare, calling("spare", OFF_SCHEMA))
    assert call_ids("chat", ask(with_spare(**PATIENT))) == ["spare"]
    assert (len(upstream.bodies), len(spare.bodies)) == (3, 1)
