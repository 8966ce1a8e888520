"""The Messages routes over HTTP: keys, errors, counting, the models list, aliases and wrong base URLs."""

import threading

import pytest

from tests.messages.asking import HELLO, PATHS, VERSION, messages_error, replies, request_in, sent
from tests.support.answers import answer
from tests.support.streams import chat_stream, chunk, named_frame, payloads, read_stream
from tests.support.upstream import PATIENCE

REQUEST = request_in("messages")
ON_CHAT = {"api": "chat"}


async def test_a_sound_request_goes_up_as_it_came(mocked_proxy, mock):
    route = replies(mock, "messages")
    body = b'{"model": "m",  "cache_control": {"type": "ephemeral"}, "messages": [{"role": "system", "content": "x"}]}'
    headers = {"content-type": "application/json", "x-api-key": "k", "anthropic-beta": "b", "anthropic-version": "2099"}
    await mocked_proxy().post("/messages?beta=true", content=body, headers=headers)
    got = route.calls[0].request
    assert (got.content, got.url.query) == (body, b"beta=true")
    assert headers.items() <= dict(got.headers).items() and "authorization" not in got.headers


@pytest.mark.parametrize("refusal", [404, 405, 401])
@pytest.mark.parametrize("headers", [{"x-api-key": "k"}, {"x-api-key": "k", "authorization": "Bearer"}])
async def test_an_upstream_without_the_route_is_asked_in_chat_with_a_bearer_token(mocked_proxy, mock, refusal, headers):
    native, chat = mock.post(path="/v1/messages").respond(refusal, json={"error": "No."}), replies(mock, "chat")
    proxy = mocked_proxy()
    for _ in range(2):
        reply = await proxy.post("/messages?beta=true", json=REQUEST, headers={**headers, **VERSION})
        assert reply.json()["content"] == [{"type": "text", "text": "Done."}]
    got = chat.calls[0].request
    assert (native.call_count, got.url.query, got.headers["authorization"]) == (1, b"", "Bearer k")
    assert not {"x-api-key", "anthropic-version"} & set(got.headers)


@pytest.mark.parametrize(("status", "message"), [(401, "invalid x-api-key"), (404, "model: m"), (529, "Overloaded")])
async def test_a_native_error_keeps_its_bytes(mocked_proxy, mock, status, message):
    route = mock.post(path="/v1/messages").respond(status, json=messages_error("some_error", message))
    reply = await mocked_proxy().post("/messages", json=REQUEST)
    assert (reply.status_code, reply.content) == (status, route.calls[0].response.content)


@pytest.mark.parametrize("upstream", ["chat", "messages"])
@pytest.mark.parametrize("names", [["x-api-key"], ["authorization"], ["x-api-key", "authorization"]])
async def test_a_client_key_works_in_either_header_and_stays_here(mocked_proxy, mock, upstream, names):
    route = replies(mock, upstream)
    proxy = mocked_proxy({"server": {"client_keys": ["the-client-key"]}}, quirks={"api": upstream})
    headers = {name: "the-client-key" if name == "x-api-key" else "Bearer the-client-key" for name in names}
    assert (await proxy.post("/messages", json=REQUEST, headers=headers)).is_success
    assert not {"x-api-key", "authorization"} & set(route.calls[0].request.headers)
    refused = await proxy.post("/messages", json=REQUEST, headers=dict.fromkeys(names, "wrong"))
    assert (refused.status_code, refused.json()["error"]["type"]) == (401, "authentication_error")


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, "invalid_request_error"), (402, "billing_error"), (429, "rate_limit_error"), (500, "api_error")],
)
async def test_a_chat_upstreams_error_takes_the_messages_shape(mocked_proxy, mock, status, kind):
    mock.route().respond(status, json={"error": {"message": "No.", "type": "theirs"}}, headers={"retry-after": "7"})
    reply = await mocked_proxy(quirks=ON_CHAT).post("/messages", json={**REQUEST, "stream": True})
    body = reply.json()
    assert (reply.status_code, reply.headers["retry-after"]) == (status, "7")
    assert (body["type"], body["error"]["type"], body["error"]["message"]) == ("error", kind, "No.")


@pytest.mark.parametrize("upstream", PATHS)
@pytest.mark.parametrize("status", [400, 413, 500])
async def test_an_overflow_is_a_400_in_the_words_that_make_a_client_compact(mocked_proxy, mock, upstream, status):
    mock.route().respond(status, json={"error": {"message": "The request exceeds the context window."}})
    reply = await mocked_proxy(quirks={"api": upstream}).post("/messages", json=REQUEST)
    assert reply.status_code == 400 and reply.json()["error"]["message"].startswith("prompt is too long")


@pytest.mark.parametrize("client", ["chat", "responses"])
async def test_a_messages_overflow_has_openais_code_for_its_clients(mocked_proxy, mock, client):
    mock.route().respond(400, json=messages_error("invalid_request_error", "prompt is too long: 9 tokens > 8"))
    reply = await mocked_proxy(quirks={"api": "messages"}).post(PATHS[client], json=request_in(client))
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "context_length_exceeded")


async def test_an_error_event_before_any_content_becomes_its_status(mocked_proxy, mock):
    start = answer("messages").split(b"\n\n")[0] + b"\n\n"
    replies(mock, "messages", start + named_frame(messages_error("rate_limit_error", "Slow down.")))
    reply = await mocked_proxy().post("/messages", json={**REQUEST, "stream": True})
    assert (reply.status_code, reply.json()["error"]["type"]) == (429, "rate_limit_error")


async def test_a_native_upstream_counts_tokens_itself(mocked_proxy, mock):
    route = mock.post(path="/v1/messages/count_tokens").respond(json={"input_tokens": 7})
    reply = await mocked_proxy(aliases={"m": "real"}).post("/messages/count_tokens", json=REQUEST)
    assert (reply.json(), sent(route)[0]["model"]) == ({"input_tokens": 7}, "real")


@pytest.mark.parametrize(("status", "quirks"), [(404, {}), (200, {}), (500, ON_CHAT)])
async def test_tokens_are_estimated_where_the_upstream_cannot_count(mocked_proxy, mock, status, quirks):
    mock.post(path="/v1/messages/count_tokens").respond(status, json={"error": "Unexpected endpoint."})
    image = {"type": "image", "source": {"type": "base64", "data": "A" * 400_000}}
    history = {"role": "user", "content": [image, {"type": "text", "text": "word " * 1000}]}
    reply = await mocked_proxy(quirks=quirks).post("/messages/count_tokens", json=request_in("messages", history))
    assert 2600 < reply.json()["input_tokens"] < 3500


async def test_the_models_list_has_what_can_be_asked_for_in_the_clients_form(mocked_proxy, mock):
    mock.get(path="/v1/models").respond(json={"data": [{"id": "qwen", "created": 86400}, {"id": "unrouted"}]})
    proxy = mocked_proxy(models=["qwen*"], aliases={"fast": "qwen", "claude-*": "qwen"})
    assert [model["id"] for model in (await proxy.get("/models")).json()["data"]] == ["qwen", "fast"]
    listed = (await proxy.get("/models", headers=VERSION)).json()
    assert (listed["first_id"], listed["last_id"], listed["has_more"]) == ("qwen", "fast", False)
    assert listed["data"][0] == {
        "type": "model",
        "id": "qwen",
        "display_name": "qwen",
        "created_at": "1970-01-02T00:00:00Z",
        "lifecycle": "active",
    }


async def test_a_messages_upstream_lists_its_models_for_an_openai_client(mocked_proxy, mock):
    route = mock.get(path="/v1/models").respond(json={"data": [{"type": "model", "id": "c", "created_at": "2026"}]})
    [model] = (await mocked_proxy(quirks={"api": "messages"}).get("/models")).json()["data"]
    assert (model["id"], model["object"]) == ("c", "model") and "anthropic-version" in route.calls[0].request.headers


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("upstream", PATHS)
@pytest.mark.parametrize("client", PATHS)
async def test_an_alias_goes_up_and_the_asked_name_comes_back(mocked_proxy, mock, client, upstream, stream):
    route = replies(mock, upstream)
    proxy = mocked_proxy(
        models=["x"], aliases={"*haiku*": "m", "claude-*": "big"}, model_quirks={"m": {"api": upstream}}
    )
    reply = await proxy.post(PATHS[client], json=request_in(client, model="claude-haiku-5", stream=stream))
    assert sent(route)[0]["model"] == "m"
    assert '"claude-haiku-5"' in reply.text and '"m"' not in reply.text


def test_an_alias_is_renamed_on_relayed_routes(start_proxy, upstream):
    upstream.script = lambda exchange: exchange.reply({"path": exchange.path, "body": exchange.body.decode()})
    proxy = start_proxy(aliases={"small": "org/a-longer-name"})
    renamed = proxy.post("/embeddings", json={"model": "small", "input": "small"}).json()
    assert renamed["body"] == '{"model":"org/a-longer-name","input":"small"}'
    headers, body = {"content-type": "application/json"}, '{"model":  "other"}'
    assert proxy.post("/embeddings", content=body, headers=headers).json()["body"] == body
    form = proxy.post("/audio/transcriptions", data={"model": "small"}, files={"file": b"x" * 200_000}).json()["body"]
    assert "\r\n\r\norg/a-longer-name\r\n" in form and "x" * 200_000 in form and form.endswith("--\r\n")
    assert proxy.get("/models/small").json()["path"] == "/v1/models/org/a-longer-name"


@pytest.mark.parametrize(("path", "hint"), [("/v1/v1/messages", "/v1 twice"), ("/messages", "ends in /v1")])
async def test_a_clients_wrong_base_url_gets_a_hint_in_its_shape(mocked_proxy, path, hint):
    body = (await mocked_proxy().post(f"http://localhost{path}", json=REQUEST, headers=VERSION)).json()
    assert (body["type"], body["error"]["type"]) == ("error", "not_found_error") and hint in body["error"]["message"]


@pytest.mark.parametrize("client", PATHS)
@pytest.mark.parametrize(
    ("path", "hint"), [("", "may lack /v1"), ("/v1/v1", "/v1 twice"), ("/v1/messages", "ends in a route")]
)
async def test_an_upstreams_wrong_base_url_gets_a_hint(mocked_proxy, mock, client, path, hint):
    mock.route().respond(404, text="Not Found")
    reply = await mocked_proxy(base_url=f"http://up.test{path}").post(PATHS[client], json=request_in(client))
    assert reply.status_code == 404 and hint in reply.json()["error"]["message"]


def test_a_silent_upstream_is_covered_by_pings(start_proxy, upstream):
    def script(exchange):
        exchange.start()
        assert has_pinged.wait(PATIENCE)
        exchange.write(chat_stream(chunk({"content": "Hi."}), finish="stop"))

    has_pinged, upstream.script, received = threading.Event(), script, b""
    proxy = start_proxy(quirks=ON_CHAT, timeouts={"heartbeat": 0.05})
    with proxy.stream("POST", "/messages", json=request_in("messages", HELLO, stream=True)) as reply:
        for data in reply.iter_bytes():
            received += data
            has_pinged.set()
    assert [event["type"] for event in payloads(received)][:2] == ["message_start", "ping"]
    assert read_stream("messages", received).malformed == []
