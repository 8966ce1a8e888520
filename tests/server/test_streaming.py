"""Streaming over real sockets."""

import threading

import openai
import pytest

from tests.support.streams import DONE, END, ROLE, call, chat_stream, chunk, payloads, read_stream, responses_stream
from tests.support.upstream import PATIENCE, eventually

STREAM = {"model": "m", "messages": [], "stream": True}
NO_INDEX = chat_stream(call('{"path":', "read", id="c1"), call('"a"}'), call('{"path":"b"}', "read", id="c1"))


def read_until(pieces, marker):
    seen = b""
    while marker not in seen:
        seen += next(pieces)
    return seen


@pytest.fixture
def sdk(start_proxy):
    with openai.OpenAI(base_url=f"{start_proxy().address}/v1", api_key="k", max_retries=0) as client:
        yield client


def test_the_sdk_streams_chat(upstream, sdk):
    upstream.streams(NO_INDEX)
    with sdk.chat.completions.stream(model="m", messages=[]) as stream:
        done = [event.arguments for event in stream if event.type == "tool_calls.function.arguments.done"]
        message = stream.get_final_completion().choices[0].message
    assert done == [each.function.arguments for each in message.tool_calls] == ['{"path":"a"}', '{"path":"b"}']
    assert (message.role, len({each.id for each in message.tool_calls})) == ("assistant", 2)


def test_the_sdk_streams_responses(upstream, sdk):
    item = {"type": "function_call", "call_id": "c1", "name": "read", "arguments": ""}
    upstream.streams(
        responses_stream(
            {"type": "response.output_text.delta", "delta": "Reading."},
            {"type": "response.output_item.added", "item": item},
            {"type": "response.function_call_arguments.delta", "item_id": "c1", "delta": "{'path': 'a'}"},
        )
    )
    with sdk.responses.stream(model="m", input="Go.") as stream:
        response = stream.get_final_response()
    assert (response.output_text, response.output[1].arguments) == ("Reading.", '{"path": "a"}')


def test_the_sdk_raises_on_a_cut_call(upstream, sdk):
    upstream.streams(chat_stream(call('{"cmd":"rm -r b', "sh", index=0, id="c1")))
    with pytest.raises(openai.APIError, match=r"Upstream 'up'.*'sh'.*stops in the middle"):
        list(sdk.chat.completions.create(**STREAM))


def test_arguments_reach_the_client_before_the_upstream_goes_on(upstream, start_proxy):
    received = threading.Event()

    def script(exchange):
        exchange.start()
        exchange.write(ROLE + call('{"text":"first part', "write", index=0, id="c1"))
        exchange.write(call('"}', index=0) + END if received.wait(PATIENCE) else b"")
        exchange.write(b"")

    upstream.script = script
    with start_proxy().stream("POST", "/chat/completions", json=STREAM) as reply:
        pieces = reply.iter_bytes()
        head = read_until(pieces, b"first part")
        received.set()
        assert read_stream("chat", head + b"".join(pieces)).calls[0].arguments == '{"text":"first part"}'


@pytest.mark.parametrize(
    ("path", "opening", "beat"),
    [
        ("/chat/completions", ROLE, b'"delta":{},'),
        ("/responses", responses_stream().split(b"\n\n")[0] + b"\n\n", b"response.in_progress"),
    ],
    ids=["chat", "responses"],
)
def test_heartbeats_go_out_while_the_upstream_is_silent(upstream, start_proxy, path, opening, beat):
    upstream.script = lambda exchange: (exchange.start(), exchange.write(opening), exchange.hang())
    with start_proxy(timeouts={"heartbeat": 0.02}).stream("POST", path, json=STREAM) as reply:
        seen = read_until(reply.iter_bytes(), beat)
    assert path != "/responses" or payloads(seen)[1]["response"]["id"] == "resp_1"
    eventually(lambda: upstream.requests[0].closed_by_proxy)


@pytest.mark.parametrize("ending", [END, chunk(finish="tool_calls")], ids=["done", "finish"])
def test_an_upstream_that_finishes_and_stays_open(upstream, start_proxy, ending):
    upstream.script = lambda exchange: (exchange.start(), exchange.write(call("{}", "now") + ending), exchange.hang())
    reply = start_proxy(timeouts={"grace": 0.05}).post("/chat/completions", json=STREAM)
    assert reply.content.endswith(DONE)
    assert read_stream("chat", reply.content).calls[0].name == "now"
    eventually(lambda: upstream.requests[0].closed_by_proxy)


def test_the_upstream_connection_is_used_again(upstream, start_proxy):
    upstream.streams(NO_INDEX)
    proxy = start_proxy()
    for _ in range(3):
        proxy.post("/chat/completions", json=STREAM)
        eventually(lambda: not proxy.service.relays)
    assert len({request.client_address for request in upstream.requests}) == 1


def test_uploads_and_downloads_are_streamed(upstream, start_proxy):
    upload_began, download_began = threading.Event(), threading.Event()

    def script(exchange):
        for data in exchange.body_chunks():
            exchange.body += data
            upload_began.set()
        exchange.start("application/octet-stream")
        exchange.write(b"first")
        exchange.write(b"second" if download_began.wait(PATIENCE) else b"late")
        exchange.write(b"")

    def upload():
        yield b"one"
        yield b"two" if upload_began.wait(PATIENCE) else b"late"

    upstream.script, upstream.reads_body = script, False
    with start_proxy().stream("POST", "/files", content=upload()) as reply:
        pieces = reply.iter_bytes()
        head = read_until(pieces, b"first")
        download_began.set()
        assert (upstream.requests[0].body, head + b"".join(pieces)) == (b"onetwo", b"firstsecond")


def test_a_loop_is_refused(upstream, start_proxy):
    upstream.streams(NO_INDEX)
    proxy = start_proxy()
    proxy.post("/chat/completions", json=STREAM)
    again = proxy.post("/chat/completions", json=STREAM, headers={"via": upstream.requests[0].headers["via"]})
    assert again.status_code == 508
