"""An app can see that its turn was asked for again: in a header, and in the usage."""

import json

import pytest

import toolstitch
from tests.support.answers import answer
from tests.support.scripts import BROKEN, GOOD, PATHS, PATIENT, SH, calling, in_turn, refusing, request_for
from tests.support.streams import DONE, ROLE, call, chunk, payloads

HEADER = "x-toolstitch-retries"
ALL_PATHS = {**PATHS, "messages": "/messages"}
MESSAGES = {
    "model": "m",
    "max_tokens": 99,
    "messages": [{"role": "user", "content": "Go."}],
    "tools": [{"name": "sh", "input_schema": SH["parameters"]}],
}
on_every_api = pytest.mark.parametrize("api", ALL_PATHS)
streamed_or_not = pytest.mark.parametrize("stream", [True, False])


@pytest.fixture
def proxy(start_proxy):
    return start_proxy(timeouts=PATIENT, quirks={"api": "chat"})


def ask(proxy, api, stream):
    request = MESSAGES if api == "messages" else request_for(api)
    return proxy.post(ALL_PATHS[api], json={**request, "stream": stream})


def billing(arguments, prompt, completion):
    usage = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    reply = ROLE + call(arguments, "sh", index=0, id=f"c{prompt}") + chunk(finish="tool_calls", usage=usage) + DONE
    return lambda exchange: exchange.stream(reply)


def usage_in(reply):
    is_stream = "event-stream" in reply.headers["content-type"]
    bodies = [each.get("response", each) for each in payloads(reply.content)] if is_stream else [reply.json()]
    return [each["usage"] for each in bodies if each.get("usage")][-1]


def ours(usage):
    return {key.removeprefix("toolstitch_"): count for key, count in usage.items() if key.startswith("toolstitch_")}


@on_every_api
@streamed_or_not
def test_the_usage_and_its_extra_tokens_add_up_to_the_bill(upstream, proxy, api, stream):
    in_turn(upstream, billing(BROKEN, 100, 5), billing("{}", 130, 6), billing(GOOD, 160, 7))
    reply = ask(proxy, api, stream)
    usage = usage_in(reply)
    assert ours(usage) == {"retries": 2, "extra_input_tokens": 290, "extra_output_tokens": 11}
    names = ("prompt_tokens", "completion_tokens") if api == "chat" else ("input_tokens", "output_tokens")
    assert [usage[name] for name in names] == [100, 7]
    if not stream:
        assert reply.headers[HEADER] == "2"
    if api == "messages":
        assert ours(usage["output_tokens_details"]) == ours(usage)


@on_every_api
@streamed_or_not
def test_a_turn_of_one_attempt_says_nothing_of_retries(upstream, proxy, api, stream):
    in_turn(upstream, billing(GOOD, 100, 5))
    reply = ask(proxy, api, stream)
    assert (ours(usage_in(reply)), reply.headers.get(HEADER)) == ({}, None)


@on_every_api
def test_a_stream_has_the_header_if_nothing_went_out_before_the_retry(upstream, proxy, api):
    in_turn(upstream, lambda exchange: exchange.die(), billing(GOOD, 100, 5))
    reply = ask(proxy, api, True)
    assert reply.headers[HEADER] == "1"
    assert ours(usage_in(reply)) == {"retries": 1, "extra_input_tokens": 0, "extra_output_tokens": 0}


@on_every_api
def test_an_error_has_the_header(upstream, proxy, api):
    in_turn(upstream, billing(BROKEN, 100, 5))
    reply = ask(proxy, api, False)
    assert (reply.status_code, reply.headers[HEADER]) == (502, str(len(upstream.bodies) - 1))


def test_a_refusal_that_is_relayed_has_our_count_and_not_that_of_a_proxy_behind(upstream, start_proxy):
    in_turn(upstream, refusing(500, x_toolstitch_retries="7"))
    top = {
        "upstreams": {"a": {"base_url": upstream.url, "fallback": [{"upstream": "b"}]}, "b": {"base_url": upstream.url}}
    }
    reply = start_proxy(top).post("../a/v1/chat/completions", json=request_for("chat"))
    assert (reply.status_code, reply.headers.get_list(HEADER)) == (500, [str(len(upstream.bodies) - 1)])


def test_a_native_messages_usage_keeps_its_own_details(upstream, start_proxy):
    details = b'"output_tokens": 2, "output_tokens_details": {"thinking_tokens": 1}'
    replies = (answer("messages", calls=[("c", "sh", each)]) for each in (BROKEN, GOOD))
    replies = [each.replace(b'"output_tokens": 2', details) for each in replies]
    upstream.script = lambda exchange: exchange.stream(replies.pop(0))
    usage = usage_in(ask(start_proxy(timeouts=PATIENT), "messages", True))
    assert usage["output_tokens_details"]["thinking_tokens"] == 1
    assert ours(usage["output_tokens_details"]) == {"retries": 1, "extra_input_tokens": 5, "extra_output_tokens": 2}


def test_no_usage_is_made_up_for_the_counts(upstream, proxy):
    replies = [ROLE + call(each, "sh", index=0, id="c") + chunk(finish="tool_calls") + DONE for each in (BROKEN, GOOD)]
    upstream.script = lambda exchange: exchange.stream(replies.pop(0))
    assert "usage" not in ask(proxy, "chat", False).json()


def test_an_allowed_page_may_read_the_header(upstream, start_proxy):
    in_turn(upstream, calling("c1", BROKEN), calling("c2", GOOD))
    proxy = start_proxy({"server": {"allowed_origins": ["https://app.test"]}})
    body = request_for("chat", stream=False)
    headers = proxy.post(PATHS["chat"], json=body, headers={"origin": "https://app.test"}).headers
    assert (headers[HEADER], headers["access-control-expose-headers"]) == ("1", "*")


def test_an_in_process_client_gets_the_header(upstream):
    in_turn(upstream, calling("c1", BROKEN), calling("c2", GOOD))
    with toolstitch.http_client() as client:
        reply = client.post(f"{upstream.url}/chat/completions", json=request_for("chat", stream=False))
    assert (reply.headers[HEADER], len(json.loads(reply.content)["toolstitch"]["attempts"])) == ("1", 2)
