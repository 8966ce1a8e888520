"""Responses over a WebSocket, with the real SDK and with a bare client, on real sockets."""

import gc
import json
import signal
import socket
import subprocess
import sys
import threading
import tracemalloc
from contextlib import contextmanager, nullcontext

import httpx
import openai
import pytest
from openai.lib.responses_websocket import ResponsesWebSocketLimits, ResponsesWebSocketSession
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.frames import Frame, Opcode
from websockets.sync.client import connect

from tests.support.process import serving
from tests.support.scripts import BROKEN, GOOD, PATIENT, SH, calling, in_turn, refusing
from tests.support.streams import ROLE, chat_stream, chunk, named_frame, payloads, responses_stream
from tests.support.upstream import ONE_ATTEMPT, PATIENCE, eventually
from toolstitch.apis.responses import socket as wire
from toolstitch.proxy.memory_limit import Claim
from toolstitch.server import websocket
from toolstitch.server.process import protocol

TOOLS = [{"type": "function", **SH}]
ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
CHAT, NATIVE = {"api": "chat"}, {"api": "responses"}
MIB = 1 << 20


def url_of(address, path="/v1/responses"):
    return address.replace("http:", "ws:").removesuffix("/v1") + path


def open_socket(proxy, path="/v1/responses", **options):
    return connect(url_of(proxy.address, path), open_timeout=PATIENCE, close_timeout=1, max_size=None, **options)


def create(ws, **fields):
    ws.send(json.dumps({"type": "response.create", "model": "m", "store": False, "input": "Go.", **fields}))


def next_event(ws):
    return json.loads(ws.recv(PATIENCE))


def until_the_end(ws):
    events = [next_event(ws)]
    while events[-1]["type"] not in ENDINGS:
        events.append(next_event(ws))
    return events


def turn(ws, **fields):
    """The response, or the error event."""
    create(ws, **fields)
    last = until_the_end(ws)[-1]
    return last.get("response", last)


def failure(event):
    return event["status"], event["error"]["code"]


def close_code(ws):
    with pytest.raises(ConnectionClosed) as closed:
        ws.recv(PATIENCE)
    return closed.value.rcvd and closed.value.rcvd.code


def refusal_of(proxy, path="/v1/responses", **options):
    with pytest.raises(InvalidStatus) as refused, open_socket(proxy, path, **options):
        pass
    return refused.value.response.status_code, json.loads(refused.value.response.body)["error"]["code"]


def anthropic_stream(block, delta, stop):
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": []}
    events = [
        {"type": "message_start", "message": {**message, "usage": {"input_tokens": 1, "output_tokens": 0}}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 1}},
        {"type": "message_stop"},
    ]
    return b"".join(map(named_frame, events))


def native_stream(*items):
    done = [{"type": "response.output_item.done", "output_index": at, "item": item} for at, item in enumerate(items)]
    return responses_stream(*done, output=items)


def native_text(text):
    part = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [part]}
    place = {"item_id": "msg_1", "output_index": 0, "content_index": 0}
    return responses_stream(
        {"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": text},
        {"type": "response.output_text.done", **place, "text": text},
        {"type": "response.content_part.done", **place, "part": part},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        output=[item],
    )


def saying(text):
    def script(exchange):
        if exchange.path.endswith("/messages"):
            block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
            exchange.stream(anthropic_stream(block, delta, "end_turn"))
        elif exchange.path.endswith("/responses"):
            exchange.stream(native_text(text))
        else:
            exchange.stream(chat_stream(chunk({"content": text}), finish="stop"))

    return script


def calling_in_any_api(call_id, arguments):
    def script(exchange):
        if not exchange.path.endswith("/messages"):
            calling(call_id, arguments)(exchange)
            return
        block = {"type": "tool_use", "id": call_id, "name": "sh", "input": {}}
        exchange.stream(anthropic_stream(block, {"type": "input_json_delta", "partial_json": arguments}, "tool_use"))

    return script


def after(event, script):
    return lambda exchange: event.wait(PATIENCE) and script(exchange)


def begins_and_hangs(exchange):
    exchange.start()
    exchange.write(ROLE + chunk({"content": "So"}))
    exchange.hang()


def said_upstream(upstream, at=-1):
    return [message["content"] for message in json.loads(upstream.bodies[at])["messages"]]


def reports_of(proxy):
    reports = []
    proxy.service.observers.append(reports.append)
    return reports


# A tool loop.


def a_saved_call_and_an_answer(upstream):
    in_turn(upstream, calling_in_any_api("call_bad", BROKEN), calling_in_any_api("call_good", GOOD), saying("Done."))


def result_for(response):
    (call,) = [item for item in response.output if item.type == "function_call"]
    assert (call.call_id, call.arguments) == ("call_good", GOOD)
    return [{"type": "function_call_output", "call_id": call.call_id, "output": "a.txt"}]


def check_the_loop(upstream, reports, first, last):
    assert (last.output_text, last.previous_response_id) == ("Done.", first.id)
    sent = upstream.bodies[-1].decode()
    assert (sent.count("Go."), sent.count('"call_good"'), sent.count("a.txt")) == (1, 2, 1)
    assert "call_bad" not in sent
    assert "previous_response_id" not in sent
    eventually(lambda: len(reports) == 3)
    assert [(each.status, each.outcome) for each in reports] == [(101, None), (200, "saved"), (200, "sound")]


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_sdk_completes_a_tool_loop_with_a_saved_turn(upstream, start_proxy, api):
    proxy = start_proxy(quirks={"api": api}, timeouts=PATIENT)
    reports = reports_of(proxy)
    a_saved_call_and_an_answer(upstream)
    with openai.OpenAI(base_url=f"{proxy.address}/v1", api_key="k") as client, client.responses.connect() as ws:

        def ask(**fields):
            ws.response.create(model="m", tools=TOOLS, store=False, **fields)
            while (event := ws.recv()).type not in ENDINGS:
                pass
            return event.response

        first = ask(input="Go.")
        check_the_loop(upstream, reports, first, ask(input=result_for(first), previous_response_id=first.id))


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_the_async_sdk_completes_a_tool_loop_with_a_saved_turn(upstream, start_proxy, api):
    proxy = start_proxy(quirks={"api": api}, timeouts=PATIENT)
    reports = reports_of(proxy)
    a_saved_call_and_an_answer(upstream)
    client = openai.AsyncOpenAI(base_url=f"{proxy.address}/v1", api_key="k")
    async with client, client.responses.connect() as ws:

        async def ask(**fields):
            await ws.response.create(model="m", tools=TOOLS, store=False, **fields)
            while (event := await ws.recv()).type not in ENDINGS:
                pass
            return event.response

        first = await ask(input="Go.")
        check_the_loop(upstream, reports, first, await ask(input=result_for(first), previous_response_id=first.id))


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_after_a_mended_call_the_upstream_gets_what_an_http_client_would_send(upstream, start_proxy, api):
    proxy = start_proxy(quirks={"api": api}, timeouts={"patience": 0})
    is_live = threading.Event()

    def dies_once_live(exchange):
        die = exchange.die
        exchange.die = lambda: is_live.wait(PATIENCE) and die()
        calling("call_1", '{"cmd":"l', dies=True)(exchange)

    in_turn(upstream, dies_once_live, calling("call_2", GOOD), saying("Done."))
    with open_socket(proxy) as ws:
        create(ws, tools=TOOLS)
        while next_event(ws)["type"] != "response.function_call_arguments.delta":
            pass
        is_live.set()
        events = until_the_end(ws)
        held = [event["item"] for event in events if event["type"] == "response.output_item.done"]
        (call,) = [item for item in held if item["type"] == "function_call"]
        assert (call["call_id"], call["arguments"]) == ("call_1", GOOD)
        result = {"type": "function_call_output", "call_id": "call_1", "output": "a.txt"}
        turn(ws, tools=TOOLS, input=[result], previous_response_id=events[-1]["response"]["id"])
    whole = [{"role": "user", "content": "Go."}, *held, result]
    proxy.post("/responses", json={"model": "m", "store": False, "stream": True, "tools": TOOLS, "input": whole})
    assert len(upstream.bodies) == 4
    assert json.loads(upstream.bodies[2]) == json.loads(upstream.bodies[3])


def test_the_frames_are_the_events_of_the_http_stream(upstream, start_proxy):
    proxy = start_proxy(quirks=NATIVE)
    upstream.script = saying("Two\n\nlines, \u2028 and é.")
    with open_socket(proxy) as ws:
        create(ws)
        events = until_the_end(ws)
    request = {"model": "m", "store": False, "stream": True, "input": "Go."}
    assert events == payloads(proxy.post("/responses", json=request).content)


def test_the_handshakes_own_headers_stay_here(upstream, start_proxy):
    upstream.script = saying("Hi.")
    headers = {
        "authorization": "Bearer k",
        "openai-beta": "responses_websockets=2026-02-06, other=v1",
        "idempotency-key": "once",
        "x-team": "a",
    }
    with open_socket(start_proxy(quirks=CHAT), "/up/v1/responses?v=2", additional_headers=headers) as ws:
        turn(ws)
    (sent,) = upstream.requests
    assert [name for name in sent.headers if "websocket" in name.lower() or "idempotency" in name.lower()] == []
    wanted = {"authorization": "Bearer k", "openai-beta": "other=v1", "x-team": "a", "upgrade": None}
    assert {name: sent.headers[name] for name in wanted} == wanted
    assert sent.path == "/v1/chat/completions?v=2"


# What a connection remembers.


@pytest.mark.parametrize("store", [False, True])
def test_a_warm_up_asks_nobody_and_can_be_continued(upstream, start_proxy, store):
    upstream.script = saying("Hi.")
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        warm = turn(ws, generate=False, input="First.", store=store)
        assert (warm["status"], warm["output"], warm["model"], upstream.bodies) == ("completed", [], "m", [])
        openai.types.responses.Response.model_validate(warm)
        turn(ws, input="Second.", previous_response_id=warm["id"], store=store)
    assert said_upstream(upstream) == ["First.", "Second."]


def test_another_connection_knows_a_stored_response_and_no_other(upstream, start_proxy):
    proxy = start_proxy(quirks=CHAT)
    upstream.script = saying("Hi.")
    with open_socket(proxy) as ws:
        stored, unstored = turn(ws, store=True), turn(ws)
    with open_socket(proxy) as ws:
        assert failure(turn(ws, previous_response_id=unstored["id"])) == (400, "previous_response_not_found")
        second = turn(ws, input="Two.", previous_response_id=stored["id"])
        turn(ws, input="Three.", previous_response_id=second["id"])
    assert said_upstream(upstream) == ["Go.", "Hi.", "Two.", "Hi.", "Three."]


def test_an_unstored_id_of_another_connection_is_not_left_to_the_upstream(upstream, start_proxy):
    proxy = start_proxy(quirks=NATIVE)
    upstream.script = saying("Hi.")
    with open_socket(proxy) as ws:
        ids = [turn(ws, generate=False)["id"], turn(ws)["id"]]
    with open_socket(proxy) as ws:
        for each in ids:
            assert failure(turn(ws, previous_response_id=each)) == (400, "previous_response_not_found")
    assert len(upstream.bodies) == 1


def test_the_unstored_ids_are_bounded_and_give_way_to_a_stored_one(monkeypatch):
    monkeypatch.setattr(wire, "_MOST_UNSTORED_IDS", 2)
    unstored = wire.UnstoredIds()
    for each in "abc":
        unstored.note(each, may_be_stored=False)
    unstored.note("c", may_be_stored=True)
    assert [each for each in "abc" if each in unstored] == ["b"]


def test_a_failed_response_is_not_left_to_the_upstream(upstream, start_proxy):
    upstream.streams(b"\n\n".join(native_text("Hi.").split(b"\n\n")[:4]) + b"\n\n")
    with open_socket(start_proxy(quirks={**NATIVE, **ONE_ATTEMPT})) as ws:
        failed = turn(ws)
        assert failed["status"] == "failed"
        assert failure(turn(ws, previous_response_id=failed["id"])) == (400, "previous_response_not_found")
    assert len(upstream.bodies) == 1


@pytest.mark.parametrize("is_kept", [True, False, None])
def test_a_native_upstream_continues_by_id_if_it_stored_the_response(upstream, start_proxy, is_kept):
    says_so = b'"object"' if is_kept is None else b'"store": %b, "object"' % json.dumps(is_kept).encode()
    upstream.streams(native_text("Hi.").replace(b'"object"', says_so))
    with open_socket(start_proxy(quirks=NATIVE)) as ws:
        turn(ws, input="Two.", store=True, previous_response_id=turn(ws, store=True)["id"])
    sent = json.loads(upstream.bodies[-1])
    assert (sent.get("previous_response_id"), len(sent["input"])) == (("resp_1", 1) if is_kept else (None, 3))


def test_what_only_the_proxys_store_has_outlives_its_lane(upstream, start_proxy):
    upstream.streams(native_text("Hi.").replace(b'"object"', b'"store": false, "object"'))
    with open_socket(start_proxy(quirks={**NATIVE, "stored_responses": "proxy"})) as ws:
        first = turn(ws, store=True)
        turn(ws, generate=False)
        assert turn(ws, input="Two.", previous_response_id=first["id"])["status"] == "completed"
    assert len(json.loads(upstream.bodies[-1])["input"]) == 3


@pytest.mark.parametrize(("state", "ids"), [({}, [None]), ({"encrypted_content": "gAAA"}, ["rs_1", "fc_1"])])
def test_reasoning_goes_back_only_if_it_is_more_than_an_id(upstream, start_proxy, state, ids):
    call = {"type": "function_call", "id": "fc_1", "call_id": "c", "name": "sh", "arguments": GOOD}
    upstream.streams(native_stream({"type": "reasoning", "id": "rs_1", "summary": [], **state}, call))
    with open_socket(start_proxy(quirks=NATIVE)) as ws:
        result = {"type": "function_call_output", "call_id": "c", "output": "a.txt"}
        turn(ws, tools=TOOLS, input=[result], previous_response_id=turn(ws, tools=TOOLS)["id"])
    assert [item.get("id") for item in json.loads(upstream.bodies[1])["input"][1:-1]] == ids


def test_a_conversation_that_its_lane_has_left_is_not_left_to_the_upstream(upstream, start_proxy):
    upstream.script = saying("Hi.")
    with open_socket(start_proxy(quirks=NATIVE)) as ws:
        left = turn(ws)
        turn(ws, generate=False)
        assert failure(turn(ws, previous_response_id=left["id"])) == (400, "previous_response_not_found")
    assert len(upstream.bodies) == 1


def test_a_failed_turn_can_be_sent_again_and_leaves_no_trace(upstream, start_proxy):
    in_turn(upstream, saying("Hi."), refusing(400), saying("Yes."))
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        first = turn(ws)
        assert turn(ws, input="Lost.", previous_response_id=first["id"])["status"] == 400
        turn(ws, input="Again.", previous_response_id=first["id"])
    assert said_upstream(upstream) == ["Go.", "Hi.", "Again."]


def test_a_compaction_stands_for_all_before_it(upstream, start_proxy):
    in_turn(upstream, saying("Hi."), saying("My notes."), saying("Yes."))
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        compacted = turn(ws, input=[{"type": "compaction_trigger"}], previous_response_id=turn(ws)["id"])
        turn(ws, input="On.", previous_response_id=compacted["id"])
    notes, request = said_upstream(upstream)
    assert (notes.endswith("My notes."), request) == (True, "On.")


@pytest.mark.parametrize(
    ("asked", "answer", "kept"),
    [
        ([{"type": "compaction_trigger"}], native_text("What?"), ["Go.", "Hi.", "compaction_trigger", "What?"]),
        ("More.", native_stream({"type": "compaction", "id": "cmp_1", "encrypted_content": "gAAA"}), ["compaction"]),
    ],
    ids=["ignored", "unasked"],
)
def test_only_a_compaction_that_came_replaces_the_history(upstream, start_proxy, asked, answer, kept):
    def gist(item):
        content = item.get("content") or item["type"]
        return content if isinstance(content, str) else content[0]["text"]

    in_turn(upstream, saying("Hi."), lambda exchange: exchange.stream(answer), saying("Yes."))
    with open_socket(start_proxy(quirks={**NATIVE, **ONE_ATTEMPT})) as ws:
        second = turn(ws, input=asked, previous_response_id=turn(ws)["id"])
        turn(ws, input="On.", previous_response_id=second["id"])
    assert list(map(gist, json.loads(upstream.bodies[2])["input"])) == [*kept, "On."]


# Lanes.


def test_a_lane_keeps_its_order_and_holds_up_no_other(upstream, start_proxy):
    may_answer = threading.Event()

    def script(exchange):
        asked = exchange.json["messages"][-1]["content"]
        (after(may_answer, saying(asked)) if asked == "slow" else saying(asked))(exchange)

    upstream.script = script
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        create(ws, input="slow", stream_id="a")
        create(ws, input=7, stream_id="a")
        create(ws, input="behind", stream_id="a")
        create(ws, input="beside", stream_id="b")
        assert {event["stream_id"] for event in until_the_end(ws)} == {"b"}
        may_answer.set()
        slow, refused, behind = until_the_end(ws), until_the_end(ws), until_the_end(ws)
    assert {event["stream_id"] for event in slow + refused + behind} == {"a"}
    assert [event["delta"] for event in slow + behind if "delta" in event] == ["slow", "behind"]
    assert refused[0]["error"]["param"] == "input"


def test_the_sdks_session_forks_an_earlier_response_onto_another_lane(upstream, start_proxy):
    upstream.script = saying("Hi.")
    limits = ResponsesWebSocketLimits(4, 100, 200, MIB, MIB)
    with (
        openai.OpenAI(base_url=f"{start_proxy(quirks=CHAT).address}/v1", api_key="k") as client,
        client.responses.connect() as ws,
        ResponsesWebSocketSession(ws, limits=limits) as session,
    ):

        def ask(lane, text, **fields):
            lane.send({"type": "response.create", "model": "m", "store": False, "input": text, **fields})
            return lane.get_final_response(timeout=PATIENCE)

        main, fork = session.lane("main"), session.lane("fork")
        root = ask(main, "Root.")
        ask(main, "Main.", previous_response_id=root.id)
        assert ask(fork, "Fork.", previous_response_id=root.id).output_text == "Hi."
    assert said_upstream(upstream) == ["Root.", "Hi.", "Fork."]


# Errors and heartbeats.


@pytest.mark.parametrize(
    ("frame", "code", "words"),
    [
        (b"{}", "invalid_request", "binary"),
        ("{", "invalid_request", "not JSON"),
        ("[]", "invalid_request", "JSON object"),
        ('{"type": "response.steer"}', "invalid_request", "'response.steer' is not supported"),
        ('{"type": "response.create", "stream_id": "a\\""}', "invalid_stream_id", "`stream_id`"),
        ('{"type": "response.create", "stream_id": 1}', "invalid_stream_id", "`stream_id`"),
        ('{"type": "response.create", "background": true}', "unsupported_parameter", "`background`"),
        ('{"type": "response.create", "previous_response_id": 1}', "invalid_request", "`previous_response_id`"),
        ('{"type": "response.create", "generate": "false"}', "invalid_request", "`generate`"),
        pytest.param('{"type": "response.create", "a": ' + "[" * 10**5, "invalid_request", "JSON", id="deep"),
    ],
)
def test_a_bad_frame_gets_an_error_and_the_socket_goes_on(upstream, start_proxy, frame, code, words):
    upstream.script = saying("Hi.")
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        ws.send('{"type": "response.processed"}')
        ws.send(frame)
        error = next_event(ws)
        assert failure(error) == (400, code)
        assert words in error["error"]["message"]
        assert turn(ws)["status"] == "completed"


@pytest.mark.parametrize(
    ("body", "code"), [({"error": {"message": "Slow down.", "code": 429}}, "429"), (b"Slow down.", "upstream_error")]
)
def test_a_refusal_is_an_error_event_with_its_status_and_headers(upstream, start_proxy, body, code):
    upstream.script = lambda exchange: exchange.reply(body, 429, Retry_After=7)
    with open_socket(start_proxy(quirks={**NATIVE, **ONE_ATTEMPT})) as ws:
        error = turn(ws, stream_id="a")
    assert (failure(error), error["stream_id"]) == ((429, code), "a")
    assert error["headers"]["retry-after"] == error["error"]["headers"]["retry-after"] == "7"
    assert "Slow down." in error["error"]["message"]


def test_a_stream_that_fails_has_one_ending(upstream, start_proxy):
    in_turn(upstream, lambda exchange: exchange.stream(ROLE + chunk({"content": "So"})), saying("Hi."))
    with open_socket(start_proxy(quirks={**CHAT, **ONE_ATTEMPT})) as ws:
        failed = turn(ws)
        assert (failed["status"], failed["error"]["code"]) == ("failed", "upstream_truncated")
        assert turn(ws)["status"] == "completed"


@pytest.mark.parametrize("has_headers", [False, True])
def test_a_silent_upstream_brings_heartbeats_that_are_messages(upstream, start_proxy, has_headers):
    upstream.script = lambda exchange: (has_headers and exchange.start(), exchange.hang())
    with open_socket(start_proxy(quirks=NATIVE, timeouts={"heartbeat": 0.05})) as ws:
        create(ws, stream_id="a")
        assert [next_event(ws) for _ in range(4)] == [{"type": "keepalive", "stream_id": "a"}] * 4


# Guards.


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ({"origin": "https://evil.test", "additional_headers": {"x-api-key": "ours"}}, (403, "forbidden_origin")),
        ({}, (401, "invalid_api_key")),
        ({"additional_headers": {"authorization": "Bearer wrong"}}, (401, "invalid_api_key")),
    ],
)
def test_a_stranger_gets_no_socket(start_proxy, options, refusal):
    assert refusal_of(start_proxy({"server": {"client_keys": ["ours"]}}), **options) == refusal


@pytest.mark.parametrize(
    ("server", "host", "origin", "is_welcome"),
    [
        ({}, "127.0.0.1:81", "http://127.0.0.1:81", True),
        ({}, "localhost", "http://localhost", True),
        ({}, "[::1]:81", "http://[::1]:81", True),
        ({"host": "0.0.0.0", "client_keys": ["ours"]}, "llm.test", "https://llm.test", True),
        ({}, "localhost:81", "http://localhost:3000", False),
        ({}, "localhost:81", "null", False),
        ({}, "rebound.test:81", "http://rebound.test:81", False),
        ({"host": "0.0.0.0"}, "rebound.test:81", "http://rebound.test:81", False),
    ],
)
def test_a_library_may_give_the_sockets_own_address_as_its_origin(
    upstream, start_proxy, server, host, origin, is_welcome
):
    upstream.script = saying("Hi.")
    port = int(start_proxy({"server": server}, quirks=CHAT).address.rpartition(":")[2])
    with (
        socket.create_connection(("127.0.0.1", port)) as sock,
        nullcontext() if is_welcome else pytest.raises(InvalidStatus, match="403"),
        connect(f"ws://{host}/v1/responses", sock=sock, origin=origin, additional_headers={"x-api-key": "ours"}) as ws,
    ):
        assert turn(ws)["status"] == "completed"


def test_a_foreign_host_gets_no_socket(start_proxy):
    port = int(start_proxy().address.rpartition(":")[2])
    with (
        socket.create_connection(("127.0.0.1", port)) as sock,
        pytest.raises(InvalidStatus, match="403"),
        connect("ws://evil.test/v1/responses", sock=sock),
    ):
        pass


@pytest.mark.parametrize(
    ("path", "refusal"),
    [
        ("/v1/realtime", (426, "websocket_unsupported")),
        ("/v1/responses/resp_1", (426, "websocket_unsupported")),
        ("/responses", (404, "not_found")),
        ("/healthz", (404, "not_found")),
    ],
)
def test_no_other_path_takes_a_socket(upstream, start_proxy, path, refusal):
    assert refusal_of(start_proxy(), path) == refusal
    assert upstream.requests == []


def test_a_reload_reaches_an_open_socket(upstream):
    def config(key, limit, **settings):
        upstreams = {"up": {"base_url": upstream.url, "quirks": CHAT, **settings}}
        return {"upstreams": upstreams, "server": {"client_keys": [key]}, "limits": {"max_request_bytes": limit}}

    def reload(wanted):
        count = len(served.log("was reloaded"))
        served.log_file.with_name("config.yaml").write_text(json.dumps(wanted))
        served.process.send_signal(signal.SIGHUP)
        eventually(lambda: len(served.log("was reloaded")) > count)

    upstream.script = saying("Hi.")
    with (
        serving(config=config("ours", 1000)) as served,
        connect(url_of(served.base_url), additional_headers={"authorization": "Bearer ours"}) as ws,
    ):
        first = turn(ws)
        assert upstream.requests[0].headers["authorization"] is None
        reload(config("ours", MIB, aliases={"m": "new"}))
        turn(ws, input="x" * 2000, previous_response_id=first["id"])
        assert json.loads(upstream.bodies[-1])["model"] == "new"
        assert said_upstream(upstream) == ["Go.", "Hi.", "x" * 2000]
        reload(config("another", MIB))
        assert (failure(turn(ws)), close_code(ws)) == ((401, "invalid_api_key"), 1008)


# Limits.


@pytest.mark.parametrize("shape", ["just over", "far over", "in fragments"])
def test_an_oversized_frame_gets_an_error_and_ends_the_socket(upstream, start_proxy, shape):
    proxy = start_proxy({"limits": {"max_request_bytes": 10_000}})
    reports = reports_of(proxy)
    with open_socket(proxy) as ws:
        pieces = [Frame(Opcode.TEXT, b"x" * {"just over": 10_001, "far over": 8 * MIB}.get(shape, 0), shape[0] != "i")]
        if shape == "in fragments":
            pieces += [Frame(Opcode.CONT, b"x" * 1000, False)] * 11
        with ws.protocol_mutex:
            ws.socket.sendall(b"".join(piece.serialize(mask=True) for piece in pieces))
        error = next_event(ws)
        assert (failure(error), close_code(ws)) == ((413, "limit_exceeded"), 1009)
    assert "limits.max_request_bytes" in error["error"]["message"]
    eventually(lambda: [report.status for report in reports] == [101, 413])
    eventually(lambda: proxy.service.in_flight.used == 0)
    assert upstream.requests == []


def test_no_frame_can_be_compressed(start_proxy):
    with open_socket(start_proxy(), compression="deflate") as ws:
        assert ws.protocol.extensions == []
        plain = Frame(Opcode.TEXT, b"{}").serialize(mask=True)
        ws.socket.sendall(bytes([plain[0] | 0x40]) + plain[1:])
        assert close_code(ws) == 1002


@pytest.mark.parametrize("generate", [True, False])
def test_the_size_limit_covers_the_remembered_history(upstream, start_proxy, generate):
    with open_socket(start_proxy({"limits": {"max_request_bytes": 10_000}})) as ws:
        first = turn(ws, input="x" * 6000, generate=False)
        second = turn(ws, input="x" * 6000, generate=generate, previous_response_id=first["id"])
    assert (failure(second), upstream.requests) == ((413, "limit_exceeded"), [])


def test_max_streams_bounds_both_the_turns_and_the_sockets(upstream, start_proxy):
    proxy = start_proxy({"limits": {"max_streams": 1}}, quirks=CHAT)
    upstream.script = lambda exchange: exchange.hang()
    with open_socket(proxy) as ws:
        assert refusal_of(proxy) == (503, "limit_exceeded")
        create(ws, stream_id="a")
        eventually(lambda: upstream.bodies)
        refused = turn(ws, stream_id="b")
        assert (failure(refused), refused["headers"]["retry-after"]) == ((503, "limit_exceeded"), "1")
    eventually(lambda: proxy.server.open_sockets == 0)


def test_too_many_waiting_frames_end_the_socket(upstream, start_proxy, monkeypatch):
    monkeypatch.setattr(websocket, "MOST_OPEN_FRAMES", 3)
    upstream.script = lambda exchange: exchange.hang()
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        for _ in range(4):
            create(ws)
        assert (failure(next_event(ws)), close_code(ws)) == ((429, "limit_exceeded"), 1008)
    assert len(upstream.bodies) <= 1


def test_what_sockets_remember_counts_toward_the_memory_limit(start_proxy):
    # The least room that a worker gets is 32 MiB.
    proxy = start_proxy({"limits": {"max_memory_bytes": "1MiB"}})
    in_flight = proxy.service.in_flight
    with open_socket(proxy) as one, open_socket(proxy) as two:
        for lane in range(20):
            last = turn((one, two)[lane % 2], input="x" * MIB, generate=False, stream_id=f"lane{lane}")
        assert last["status"] == "completed"
        assert 20 * MIB < in_flight.used < 24 * MIB
        assert proxy.post("/responses", json={"model": "m", "input": "x" * 4 * MIB}).status_code == 503
        assert (failure(turn(one, input="x" * 4 * MIB)), close_code(one)) == ((503, "limit_exceeded"), 1013)
    eventually(lambda: in_flight.used == 0)


def test_a_conversation_that_does_not_fit_is_forgotten_and_other_lanes_go_on(upstream, start_proxy):
    proxy = start_proxy({"limits": {"max_memory_bytes": "1MiB"}}, quirks=CHAT)
    in_flight, may_answer = proxy.service.in_flight, threading.Event()
    others = [Claim(in_flight), Claim(in_flight)]
    upstream.script = after(may_answer, saying("Hi."))
    with open_socket(proxy) as ws:
        create(ws)
        eventually(lambda: upstream.bodies)
        for claim in others:
            in_flight.resize(claim, 15 * MIB)
        refused = turn(ws, stream_id="b")
        assert (failure(refused), refused["stream_id"]) == ((503, "limit_exceeded"), "b")
        may_answer.set()
        first = until_the_end(ws)[-1]["response"]
        for claim in others:
            in_flight.resize(claim, 0)
        assert first["status"] == "completed"
        assert failure(turn(ws, previous_response_id=first["id"])) == (400, "previous_response_not_found")


@pytest.mark.parametrize("fields", [{"generate": False}, {"model": "other"}], ids=["warm-up", "refused"])
def test_what_no_longer_counts_is_freed_without_a_collection(start_proxy, fields):
    def frames_text():
        traces = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, wire.__file__)]).traces
        return sum(trace.size for trace in traces)

    proxy = start_proxy(quirks=CHAT, models=["m"])
    gc.disable()
    tracemalloc.start()
    try:
        with open_socket(proxy) as ws:
            first = turn(ws, generate=False, input="x" * MIB)
            turn(ws, input="y" * MIB, previous_response_id=first["id"], **fields)
            assert frames_text() > MIB
        eventually(lambda: frames_text() < MIB / 8)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_frame_counts_while_it_arrives_and_may_not_stall(start_proxy, monkeypatch):
    proxy = start_proxy()
    half = Frame(Opcode.TEXT, b"x" * 2 * MIB).serialize(mask=True)[:MIB]
    with open_socket(proxy) as ws:
        ws.socket.sendall(half)
        eventually(lambda: proxy.service.in_flight.used > 2 * MIB)
        monkeypatch.setattr(websocket, "FRAME_SECONDS", 0.05)
        ws.socket.sendall(b"x")
        assert (failure(next_event(ws)), close_code(ws)) == ((408, "client_timeout"), 1008)


def test_only_an_idle_socket_is_closed_for_its_silence(upstream, start_proxy, monkeypatch):
    monkeypatch.setattr(protocol, "HEAD_SECONDS", 1)
    may_answer = threading.Event()
    upstream.script = after(may_answer, saying("Hi."))
    with open_socket(start_proxy(quirks=CHAT)) as ws:
        monkeypatch.setattr(websocket, "IDLE_SECONDS", 0.05)
        threading.Timer(1.2, may_answer.set).start()
        assert (turn(ws)["status"], close_code(ws)) == ("completed", 1001)


# A client that leaves or stalls, and a proxy that stops.


@pytest.mark.parametrize("is_polite", [True, False])
def test_a_client_that_leaves_ends_its_upstream_request_and_its_queue(upstream, start_proxy, is_polite):
    proxy = start_proxy(quirks=CHAT)
    reports = reports_of(proxy)
    upstream.script = begins_and_hangs
    with open_socket(proxy) as ws:
        create(ws)
        create(ws)
        next_event(ws)
        if not is_polite:
            ws.socket.shutdown(socket.SHUT_RDWR)
    eventually(lambda: upstream.requests[0].closed_by_proxy)
    eventually(lambda: proxy.service.in_flight.used == 0)
    assert ([report.error for report in reports], len(upstream.bodies)) == (["", "client_disconnected"], 1)


def test_a_client_that_stops_reading_is_dropped(upstream, start_proxy):
    def floods(exchange):
        exchange.start()
        for _ in range(3000):
            exchange.write(chunk({"content": "word " * 2000}))

    proxy = start_proxy(quirks=CHAT, timeouts={"idle": 1})
    reports = reports_of(proxy)
    upstream.script = floods
    with open_socket(proxy, max_queue=1) as ws:
        create(ws)
        eventually(lambda: proxy.server.open_sockets == 0 and len(reports) == 2)
        assert reports[1].error == "client_timeout"
        with pytest.raises(ConnectionClosed):
            until_the_end(ws)


@contextmanager
def served_with_a_socket(upstream, *flags, **server):
    config = {"upstreams": {"up": {"base_url": upstream.url, "quirks": CHAT}}, "server": server}
    with serving(*flags, config=config) as served, connect(url_of(served.base_url) + "?key=hush") as ws:
        yield served, ws


def test_a_drain_lets_a_turn_finish_and_then_closes_every_socket(upstream):
    may_answer = threading.Event()
    upstream.script = after(may_answer, saying("Hi."))
    with served_with_a_socket(upstream) as (served, ws), connect(url_of(served.base_url)) as idle:
        create(ws)
        eventually(lambda: upstream.bodies)
        served.process.send_signal(signal.SIGTERM)
        eventually(lambda: served.log("draining"))
        assert failure(turn(ws, stream_id="late")) == (503, "shutting_down")
        may_answer.set()
        assert (until_the_end(ws)[-1]["type"], close_code(ws), close_code(idle)) == ("response.completed", 1012, 1012)
        assert served.process.wait(PATIENCE) == 0
        assert [line for line in served.log("") if line["level"] == "error"] == []


def test_a_turn_that_outlasts_the_drain_is_told_why_it_ends(upstream):
    upstream.script = begins_and_hangs
    with served_with_a_socket(upstream, drain_seconds=0.1) as (served, ws):
        create(ws)
        next_event(ws)
        served.process.send_signal(signal.SIGTERM)
        assert (until_the_end(ws)[-1]["response"]["error"]["code"], close_code(ws)) == ("shutting_down", 1012)


def test_the_log_the_metrics_and_the_captures_see_each_turn(upstream, tmp_path):
    a_saved_call_and_an_answer(upstream)
    with served_with_a_socket(upstream, capture=str(tmp_path / "captures")) as (served, ws):
        turn(ws, tools=TOOLS)
        turn(ws)
        lines = eventually(lambda: len(lines := served.log("request")) == 3 and lines)
        outcomes = [(line["status"], line.get("outcome")) for line in lines]
        assert outcomes == [(101, None), (200, "saved"), (200, "sound")]
        eventually(lambda: list((tmp_path / "captures").glob("*.json*")))
        page = httpx.get(served.base_url.replace("/v1", "/metrics")).text
        assert 'toolstitch_turns_total{outcome="saved",upstream="up"} 1.0' in page
        assert "toolstitch_open_streams 0.0" in page
        assert "hush" not in served.log_file.read_text()


def test_a_start_loads_no_websocket_code():
    code = (
        "import sys; from toolstitch.server.process import launch, listener; listener.settings_for(print).load();"
        "sys.exit(any(name.endswith(('websockets', 'websocket', '.socket')) for name in sys.modules"
        " if name.startswith(('websockets', 'toolstitch'))))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
