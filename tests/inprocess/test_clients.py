import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import httpx2
import openai
import pytest

import toolstitch
from tests.support.streams import DONE, END, ROLE, call, chat_stream, chunk
from tests.support.upstream import PATIENCE, eventually
from toolstitch.inprocess import engine

TOOL = {"name": "t", "parameters": {"type": "object", "properties": {"n": {"type": "integer"}}}}
ASK = {
    "model": "m",
    "messages": [{"role": "user", "content": "Go."}],
    "tools": [{"type": "function", "function": TOOL}],
}
BROKEN = chat_stream(call('{"n":"1"}', "t", id="c1"), call('{"n":2}', "t", id="c2"))
REPAIRED = ['{"n":1}', '{"n":2}']
HELLO = ROLE + chunk({"content": "Hello"})


def sdk(url, key="k", timeout=PATIENCE, **settings):
    http_client = toolstitch.http_client(**settings)
    return openai.OpenAI(base_url=url, api_key=key, max_retries=0, timeout=timeout, http_client=http_client)


def async_sdk(url):
    return openai.AsyncOpenAI(base_url=url, api_key="k", max_retries=0, http_client=toolstitch.async_http_client())


def arguments(completion):
    return [each.function.arguments for each in completion.choices[0].message.tool_calls]


def says_hello_and_hangs(exchange):
    exchange.start()
    exchange.write(HELLO)
    exchange.hang()


def speaks_only_chat(exchange):
    if "/chat/completions" in exchange.path:
        exchange.stream(BROKEN)
    else:
        exchange.reply({"detail": "Not Found"}, 404)


def was_closed(upstream):
    return eventually(lambda: upstream.requests[0].closed_by_proxy)


def test_a_turn_is_repaired_streamed_or_not(upstream):
    upstream.streams(BROKEN)
    with sdk(upstream.url) as client:
        assert arguments(client.chat.completions.create(**ASK)) == REPAIRED
        with client.chat.completions.stream(**ASK) as stream:
            assert arguments(stream.get_final_completion()) == REPAIRED


def test_turn_memory_gives_back_what_the_client_dropped_and_only_to_its_key(upstream):
    upstream.streams(chat_stream(chunk({"reasoning_content": "Hm."}), call('{"n":1}', "t", index=0, id="c1")))
    made = {"id": "c1", "type": "function", "function": {"name": "t", "arguments": '{"n":1}'}}
    turn = [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": "c1", "content": "ok"}]
    with sdk(upstream.url, reasoning_content="restore") as client:
        client.chat.completions.create(**ASK)
        for key, restored in (("k", "Hm."), ("another", None)):
            client.with_options(api_key=key).chat.completions.create(**{**ASK, "messages": ASK["messages"] + turn})
            assert upstream.requests[-1].json["messages"][1].get("reasoning_content") == restored


def test_the_model_is_asked_again(upstream):
    replies = [chat_stream(call('{"n":1', "t", index=0, id="c1")), chat_stream(call('{"n":12}', "t", index=0, id="c2"))]
    upstream.script = lambda exchange: exchange.stream(replies.pop(0))
    with sdk(upstream.url) as client:
        assert arguments(client.chat.completions.create(**ASK)) == ['{"n":12}']


@pytest.mark.parametrize("base", ["", "/v1", "/api/paas/v4", "/models/m/v1", "/a%20b/v1"])
def test_the_upstream_is_where_the_request_goes(upstream, base):
    upstream.streams(BROKEN)
    with sdk(upstream.url.removesuffix("/v1") + base, "mine") as client:
        assert arguments(client.chat.completions.create(**ASK)) == REPAIRED
    (got,) = upstream.requests
    assert (got.path, got.headers["authorization"]) == (f"{base}/chat/completions", "Bearer mine")


def test_azure_keeps_its_deployment_query_and_key(upstream):
    upstream.streams(BROKEN)
    endpoint, http_client = upstream.url.removesuffix("/v1"), toolstitch.http_client()
    with openai.AzureOpenAI(azure_endpoint=endpoint, api_key="k", api_version="1", http_client=http_client) as client:
        assert arguments(client.chat.completions.create(**ASK)) == REPAIRED
    (got,) = upstream.requests
    assert (got.path, got.headers["api-key"]) == ("/openai/deployments/m/chat/completions?api-version=1", "k")


def test_headers_that_a_server_would_keep_go_upstream(upstream):
    upstream.streams(BROKEN)
    headers = {"Cookie": "session=1", "Host": "model.internal", "Origin": "https://app.test"}
    with sdk(upstream.url) as client:
        client.chat.completions.create(**ASK, extra_headers=headers)
    assert {name: upstream.requests[0].headers.get_all(name) for name in headers} == {
        name: [value] for name, value in headers.items()
    }


def test_a_known_host_picks_its_profile(upstream, monkeypatch):
    chosen = []

    def transport_for(settings):
        chosen.append((settings.profile, settings.base_url))
        return httpx.MockTransport(lambda _: httpx.Response(200, stream=httpx.ByteStream(BROKEN)))

    monkeypatch.setattr(engine, "transport_for", transport_for)
    with sdk("https://api.groq.com/openai/v1") as client:
        assert arguments(client.chat.completions.create(**ASK)) == REPAIRED
    assert chosen == [("groq", "https://api.groq.com/openai/v1")]


@pytest.mark.parametrize("path", ["/v1/embeddings", "/v1/threads/t/messages", "/v1/messages/batches", "/x?y=1"])
def test_other_routes_pass_unchanged(upstream, path):
    upstream.script = lambda exchange: exchange.reply(b"theirs", 201, "text/plain")
    with toolstitch.http_client() as client:
        reply = client.post(upstream.url.removesuffix("/v1") + path, content=iter([b"mi", b"ne"]))
    assert (reply.status_code, reply.text) == (201, "theirs")
    assert (upstream.requests[0].path, upstream.bodies) == (path, [b"mine"])


def test_messages_is_translated(upstream):
    upstream.script = speaks_only_chat
    ask = {**ASK, "max_tokens": 9, "tools": [{"name": "t", "input_schema": TOOL["parameters"]}]}
    with toolstitch.http_client() as client:
        reply = client.post(f"{upstream.url}/messages", json=ask, headers={"anthropic-version": "2023-06-01"})
    assert [block["input"] for block in reply.json()["content"]] == [{"n": 1}, {"n": 2}]


def test_a_stored_response_outlives_its_client_and_is_only_its_keys(upstream):
    upstream.script = speaks_only_chat
    with sdk(upstream.url) as client:
        first = client.responses.create(model="m", input="Remember me.", tools=[{"type": "function", **TOOL}])
    results = [{"type": "function_call_output", "call_id": each.call_id, "output": "ok"} for each in first.output]
    with sdk(upstream.url) as client:
        assert [each.arguments for each in client.responses.retrieve(first.id).output] == REPAIRED
        client.responses.create(model="m", input=results, previous_response_id=first.id)
    assert json.loads(upstream.bodies[-1])["messages"][0]["content"] == "Remember me."
    with sdk(upstream.url, "another") as client, pytest.raises(openai.NotFoundError):
        client.responses.retrieve(first.id)


def test_quirks_and_a_profile_apply(upstream, tmp_path):
    upstream.streams(BROKEN)
    (tmp_path / "p.yaml").write_text("quirks: {drop_params: [seed]}")
    with sdk(upstream.url, profile=str(tmp_path / "p.yaml"), set_params={"top_k": 3}) as client:
        client.chat.completions.create(**ASK, seed=1)
    sent = upstream.requests[0].json
    assert (sent["top_k"], "seed" in sent) == (3, False)


@pytest.mark.parametrize("make", [toolstitch.http_client, toolstitch.async_http_client])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"text_call": True}, "toolstitch: text_call is not a known key. Did you mean text_calls?"),
        ({"profile": "vlm"}, "Did you mean vllm?"),
        ({"timeouts": {"idle": "5s"}}, "timeouts.idle must be a number of seconds"),
        ({"ca_file": "missing.pem"}, "missing.pem is not a file"),
    ],
)
def test_a_mistake_is_named_at_once(make, settings, message):
    with pytest.raises(ValueError, match=message):
        make(**settings)


def test_text_is_live_and_closing_a_stream_closes_the_upstream(upstream):
    upstream.script = says_hello_and_hangs
    with sdk(upstream.url) as client:
        with client.chat.completions.create(**ASK, stream=True) as stream:
            assert any(each.choices[0].delta.content == "Hello" for each in stream)
        assert was_closed(upstream)


def test_closing_the_client_ends_its_streams_and_its_thread(upstream):
    upstream.script = says_hello_and_hangs
    with sdk(upstream.url) as client:
        stream = client.chat.completions.create(**ASK, stream=True)
    assert "toolstitch" not in [thread.name for thread in threading.enumerate()]
    assert was_closed(upstream)
    with pytest.raises((httpx2.ReadError, openai.APIConnectionError)):
        list(stream)


@pytest.mark.parametrize("script", [says_hello_and_hangs, lambda exchange: exchange.hang()])
@pytest.mark.parametrize("stream", [False, True])
async def test_cancelling_a_task_closes_the_upstream(upstream, script, stream):
    upstream.script = script

    async def ask():
        async for _ in await client.chat.completions.create(**ASK, stream=stream):
            pass

    async with async_sdk(upstream.url) as client:
        task = asyncio.create_task(ask())
        await asyncio.to_thread(eventually, lambda: upstream.bodies)
        task.cancel()
        await asyncio.wait([task])
        assert task.cancelled()
        assert await asyncio.to_thread(was_closed, upstream)


@pytest.mark.parametrize("script", [says_hello_and_hangs, lambda exchange: exchange.hang()])
@pytest.mark.parametrize("stream", [False, True])
def test_the_sdks_timeout_ends_a_silent_turn_despite_heartbeats(upstream, script, stream):
    upstream.script = script
    with sdk(upstream.url, timeout=0.5, timeouts={"heartbeat": 0.05}) as client:
        with pytest.raises((openai.APITimeoutError, httpx2.ReadTimeout)):
            list(client.chat.completions.create(**ASK, stream=stream))
        assert was_closed(upstream)
    assert len(upstream.requests) == 1


def test_a_held_call_does_not_time_out_while_the_model_writes_it(upstream):
    def script(exchange):
        exchange.start()
        exchange.write(ROLE + call('{"n":', "t", index=0, id="c1"))
        for _ in range(15):
            time.sleep(0.1)
            exchange.write(call("1", index=0))
        exchange.write(call("}", index=0) + END)
        exchange.write(b"")

    upstream.script = script
    with sdk(upstream.url, timeout=1, release="hold") as client, client.chat.completions.stream(**ASK) as stream:
        assert arguments(stream.get_final_completion()) == ['{"n":' + "1" * 15 + "}"]


def test_the_proxys_own_timeout_applies(upstream):
    upstream.script = says_hello_and_hangs
    with sdk(upstream.url, timeouts={"idle": 0.3}, retries=0) as client, pytest.raises(openai.APIError) as caught:
        list(client.chat.completions.create(**ASK, stream=True))
    assert caught.value.code == "upstream_timeout"


@pytest.mark.parametrize("stream", [False, True])
def test_a_refused_connection_is_the_sdks_connection_error(stream):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}/v1"
        with sdk(url) as client, pytest.raises(openai.APIConnectionError) as caught:
            client.chat.completions.create(**ASK, stream=stream)
    assert isinstance(caught.value.__cause__, httpx2.ConnectError)


def test_an_upstreams_error_keeps_its_status(upstream):
    upstream.script = lambda exchange: exchange.reply({"error": {"message": "Wrong key."}}, 401)
    with sdk(upstream.url) as client, pytest.raises(openai.AuthenticationError, match="Wrong key"):
        client.chat.completions.create(**ASK)


def test_a_cut_download_raises(upstream):
    def script(exchange):
        exchange.start("text/plain")
        exchange.write(b"half")
        exchange.die()

    upstream.script = script
    with toolstitch.http_client() as client, pytest.raises(httpx2.ReadError):
        client.get(f"{upstream.url}/files/f/content")


def test_an_sdk_on_httpx_gets_httpxs_objects_and_errors(upstream):
    upstream.script = says_hello_and_hangs
    with toolstitch.http_client() as client:
        assert isinstance(client, httpx.Client)
        assert isinstance(client, httpx2.Client)
        assert client.timeout == httpx.Timeout(5)
        url, timeout = httpx.URL(f"{upstream.url}/chat/completions"), httpx.Timeout(0.5)
        reply = client.send(
            client.build_request("POST", url, json={**ASK, "stream": True}, timeout=timeout), stream=True
        )
        assert isinstance(reply, httpx.Response)
        with pytest.raises(httpx.ReadTimeout):
            reply.read()


def test_threads_share_a_client_and_each_gets_its_own_long_reply(upstream):
    def script(exchange):
        exchange.start()
        for _ in range(40):
            exchange.write(chunk({"content": exchange.json["model"]}))
            time.sleep(0.002)
        exchange.write(chunk(finish="stop") + DONE)
        exchange.write(b"")

    def ask(model):
        stream = client.chat.completions.create(model=model, messages=ASK["messages"], stream=True)
        time.sleep(0.2)
        return "".join(each.choices[0].delta.content or "" for each in stream)

    upstream.script = script
    with sdk(upstream.url) as client, ThreadPoolExecutor(6) as threads:
        assert list(threads.map(ask, "abcdef")) == [model * 40 for model in "abcdef"]


def test_the_async_client_survives_its_first_loop(upstream):
    upstream.streams(BROKEN)
    client = async_sdk(upstream.url)
    for _ in range(2):
        assert arguments(asyncio.run(client.chat.completions.create(**ASK))) == REPAIRED
    asyncio.run(client.close())


PROGRAM = """
import gc, logging, os, sys, threading, warnings, toolstitch
url, ask = sys.argv[1] + "/chat/completions", {"model": "m", "messages": [], "stream": True}
if sys.argv[2] == "httpx":
    sys.modules["httpx2"] = None
toolstitch.http_client().post(url, json=ask).raise_for_status()
gc.collect()
assert threading.active_count() == 1
client = toolstitch.http_client(timeouts={"idle": 10})
assert client.post(url, content=b"no JSON").status_code == 415
if hasattr(os, "fork"):
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    assert "c2" in client.post(url, json=ask).text
    if not child:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
left_open = client.send(client.build_request("POST", url, json={**ask, "model": "slow"}), stream=True)
assert not {"fastapi", "starlette", "uvicorn", "prometheus_client"} & set(sys.modules)
assert not (logging.root.handlers or logging.getLogger("toolstitch").handlers)
"""


@pytest.mark.parametrize("library", ["httpx", "httpx2"])
def test_a_program_that_closes_nothing_exits_in_silence(upstream, library):
    upstream.script = lambda it: says_hello_and_hangs(it) if it.json["model"] == "slow" else it.stream(BROKEN)
    command = [sys.executable, "-W", "error", "-c", PROGRAM, upstream.url, library]
    done = subprocess.run(command, capture_output=True, text=True, timeout=3 * PATIENCE)
    assert (done.returncode, done.stderr) == (0, "")
