"""The HTTP rules, with respx for the upstream."""

import gzip
import json

import httpx
import pytest

from tests.support.streams import call, chat_stream, frame, responses_stream

CHAT = {"model": "m", "messages": []}
CHAT_URL = "http://up.test/v1/chat/completions"
TWO = {
    "upstreams": {
        "a": {"base_url": "http://a.test/v1", "models": ["gemini-*"], "api_key": "key-a"},
        "b": {"base_url": "http://b.test/v1"},
    }
}


@pytest.fixture
def chat(mock):
    return mock.post(url__startswith=CHAT_URL).respond(content=chat_stream(call("{a:1}", "t", id="c1")))


async def test_a_request_goes_up_byte_for_byte_and_a_whole_reply_names_its_repairs(mocked_proxy, chat):
    body = b'{ "model": "m",\n "seed": 1.50, "messages": [] }'
    reply = await mocked_proxy().post("/chat/completions", content=body, headers={"content-type": "application/json"})
    assert chat.calls.last.request.content == body
    assert {"index-missing", "unquoted-key"} <= set(reply.headers["x-toolstitch-repairs"].split(", "))
    assert reply.json()["choices"][0]["message"]["tool_calls"][0]["function"]["arguments"] == '{"a":1}'


async def test_headers_in_both_directions(mocked_proxy, mock):
    relayed = [("x-request-id", "q1"), ("x-ratelimit-remaining-tokens", "5"), ("x-twice", "1"), ("x-twice", "2")]
    stripped = [("set-cookie", "who=me"), ("server", "s"), ("date", "d"), ("connection", "x-hop"), ("x-hop", "1")]
    route = mock.post(CHAT_URL).respond(content=chat_stream(), headers=relayed + stripped)
    proxy = mocked_proxy()
    sent = {"authorization": "Bearer mine", "cookie": "a=b", "te": "trailers", "traceparent": "00-ab-cd-01"}
    for _ in range(2):
        reply = await proxy.post("/chat/completions", json={**CHAT, "stream": True}, headers=sent)
    up = route.calls.last.request.headers
    assert (up["authorization"], up["traceparent"], up["host"]) == ("Bearer mine", "00-ab-cd-01", "up.test")
    assert not {"cookie", "te"} & set(up)
    assert "toolstitch" in up["via"]
    assert set(relayed) <= set(reply.headers.multi_items())
    assert not {"content-length", *dict(stripped)} & set(reply.headers)
    assert reply.headers["x-accel-buffering"] == "no"


async def test_an_error_status_is_relayed_with_its_body_and_is_not_retried(mocked_proxy, mock):
    route = mock.post(CHAT_URL).respond(429, content=b'[{"error": "slow"}]', headers={"retry-after": "7"})
    reply = await mocked_proxy().post("/chat/completions", json=CHAT)
    assert (reply.status_code, reply.content, reply.headers["retry-after"]) == (429, b'[{"error": "slow"}]', "7")
    assert route.call_count == 1


async def test_an_error_before_any_output_becomes_a_status(mocked_proxy, mock):
    mock.post(CHAT_URL).respond(content=frame({"error": {"code": 429, "message": "slow"}}))
    reply = await mocked_proxy().post("/chat/completions", json={**CHAT, "stream": True})
    assert (reply.status_code, reply.json()["error"]["message"]) == (429, "slow")


async def test_a_redirect_is_not_followed(mocked_proxy, mock):
    mock.post(CHAT_URL).respond(307, headers={"location": "https://up.test/v1?key=secret"})
    reply = await mocked_proxy().post("/chat/completions", json=CHAT)
    assert reply.status_code == 502
    assert "https://up.test/v1" in reply.text
    assert "secret" not in reply.text


@pytest.mark.parametrize(("failure", "attempts"), [(httpx.ConnectError("x"), 3), (httpx.ReadError("x"), 1)])
async def test_only_a_failure_to_connect_is_retried(mocked_proxy, mock, failure, attempts):
    route = mock.post(CHAT_URL).mock(side_effect=failure)
    assert (await mocked_proxy(quirks={"retries": 0}).post("/chat/completions", json=CHAT)).status_code == 502
    assert route.call_count == attempts


async def test_a_stored_key_headers_and_query_replace_the_clients(mocked_proxy, chat):
    proxy = mocked_proxy(
        api_key="stored", api_key_header="api-key", headers={"X-Team": "t"}, query={"api-version": "1"}
    )
    sent = {"authorization": "Bearer mine", "x-team": "other"}
    await proxy.post("/chat/completions?api-version=2&x=%2F", json=CHAT, headers=sent)
    up = chat.calls.last.request
    assert (up.headers["api-key"], up.headers["x-team"], up.url.query) == ("stored", "t", b"x=%2F&api-version=1")
    assert "authorization" not in up.headers


async def test_client_keys_are_required_and_never_sent_upstream(mocked_proxy, chat):
    proxy = mocked_proxy({"server": {"client_keys": ["ours"]}})
    for headers in ({}, {"authorization": "Bearer wrong"}):
        assert (await proxy.post("/chat/completions", json=CHAT, headers=headers)).status_code == 401
    assert (await proxy.get("http://localhost/healthz")).status_code == 200
    assert (await proxy.post("/chat/completions", json=CHAT, headers={"authorization": "Bearer ours"})).is_success
    assert (chat.call_count, "authorization" in chat.calls.last.request.headers) == (1, False)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "evil.example"}, 403),
        ({"host": "localhost.evil.example:8787"}, 403),
        ({"origin": "https://evil.example"}, 403),
        ({"origin": "null"}, 403),
        ({"content-type": "text/plain"}, 415),
        ({"host": "[::1]:8787"}, 200),
        ({"host": "proxy.internal"}, 200),
        ({"origin": "http://localhost:3000"}, 200),
        ({"sec-fetch-mode": "cors", "content-type": "application/json; charset=utf-8"}, 200),
    ],
)
async def test_guards(mocked_proxy, chat, headers, status):
    proxy = mocked_proxy(
        {"server": {"allowed_hosts": ["proxy.internal"], "allowed_origins": ["http://localhost:3000"]}}
    )
    assert (await proxy.post("/chat/completions", json=CHAT, headers=headers)).status_code == status
    assert chat.called == (status == 200)


async def test_an_allowed_page_gets_its_preflight_without_a_key(mocked_proxy):
    proxy = mocked_proxy({"server": {"allowed_origins": ["http://app.test"], "client_keys": ["k"]}})
    asked = {"origin": "http://app.test", "access-control-request-headers": "authorization"}
    headers = (await proxy.options("/chat/completions", headers=asked)).headers
    assert (headers["access-control-allow-origin"], headers["access-control-allow-headers"]) == tuple(asked.values())


@pytest.mark.parametrize("path", ["%2e%2e/admin", "files/%2e%2e%2f%2e%2e%2fadmin", "%252e%252e/x", "a/..%5cb", "a%00"])
async def test_no_path_climbs_out_of_the_base(mocked_proxy, mock, path):
    assert (await mocked_proxy().get(f"/{path}")).status_code == 400
    assert not mock.calls


@pytest.mark.parametrize(
    "path", ["/chat/completions/", "/chat//completions", "/chat%2Fcompletions", "/ch%61t/completions"]
)
async def test_every_spelling_of_a_route_is_repaired(mocked_proxy, chat, path):
    assert "x-toolstitch-repairs" in (await mocked_proxy().post(path, json=CHAT)).headers


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b'{"a": NaN}', b"\xff", b"[" * 5000])
async def test_a_body_that_is_no_json_object_gets_a_400(mocked_proxy, body):
    reply = await mocked_proxy().post("/responses", content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")


async def test_a_compressed_request_is_read_within_the_limit(mocked_proxy, chat):
    proxy = mocked_proxy({"limits": {"max_request_bytes": 500}})
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    for padding, status in ((0, 200), (5000, 413)):
        body = gzip.compress(json.dumps(CHAT).encode() + b" " * padding)
        assert (await proxy.post("/chat/completions", content=body, headers=headers)).status_code == status
    assert json.loads(chat.calls.last.request.content) == CHAT


async def test_routing_by_model_and_by_name(mocked_proxy, mock):
    mock.route().respond(content=chat_stream())
    proxy = mocked_proxy(TWO)
    await proxy.post("/chat/completions", json={"model": "Gemini-3"})
    await proxy.post("/chat/completions", json={"model": "other"})
    await proxy.post("http://localhost/a/v1/chat/completions", json={"model": "other"})
    await proxy.post("/embeddings", json={"model": "gemini-e"})
    await proxy.post("/audio/transcriptions", data={"model": "gemini-t"}, files={"file": b"x" * 100_000})
    await proxy.get("/models/gemini-3")
    await proxy.get("/files")
    assert "".join(each.request.url.host[0] for each in mock.calls) == "abaaaab"
    assert b"x" * 100_000 in mock.calls[4].request.content
    assert (await proxy.get("http://localhost/c/v1/models")).status_code == 404


async def test_a_model_that_no_upstream_takes(mocked_proxy):
    reply = await mocked_proxy(models=["a"]).post("/chat/completions", json=CHAT)
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "model_not_found")


async def test_models_covers_every_upstream_that_answers(mocked_proxy, mock):
    first = mock.get("http://a.test/v1/models").respond(json={"data": [{"id": "gemini-3"}]})
    mock.get("http://b.test/v1/models").respond(json={"data": [{"id": "llama"}]})
    proxy = mocked_proxy(TWO)
    assert [model["id"] for model in (await proxy.get("/models")).json()["data"]] == ["gemini-3", "llama"]
    first.respond(500)
    reply = await proxy.get("/models")
    assert (reply.json()["data"], reply.headers["x-toolstitch-unavailable"]) == ([{"id": "llama"}], "a")


async def test_a_resumed_stream_is_relayed_as_it_is(mocked_proxy, mock):
    mock.get("http://up.test/v1/responses/resp_1?stream=true&starting_after=4").respond(content=b"data: odd\n\n")
    assert (await mocked_proxy().get("/responses/resp_1?stream=true&starting_after=4")).content == b"data: odd\n\n"


async def test_a_replaced_id_is_mapped_back_for_an_upstream_that_stores_the_conversation(mocked_proxy, mock):
    items = [
        {"type": "function_call", "id": f"f{n}", "call_id": "same", "name": "t", "arguments": f'{{"n":{n}}}'}
        for n in (1, 2)
    ]
    route = mock.post("http://up.test/v1/responses").respond(content=responses_stream(output=items))
    proxy = mocked_proxy()
    ids = [item["call_id"] for item in (await proxy.post("/responses", json={"model": "m"})).json()["output"]]
    results = [{"type": "function_call_output", "call_id": each, "output": "ok"} for each in ids]
    await proxy.post("/responses", json={"model": "m", "previous_response_id": "resp_1", "input": results})
    assert ids[1] != "same"
    assert [item["call_id"] for item in json.loads(route.calls.last.request.content)["input"]] == ["same", "same"]


async def test_models_shows_a_clients_key_to_one_upstream_at_most(mocked_proxy, mock):
    mock.route().respond(401)
    upstreams = {"a": {"base_url": "http://a.test/v1", "models": ["x"]}, "b": {"base_url": "http://b.test/v1"}}
    reply = await mocked_proxy({"upstreams": upstreams}).get("/models", headers={"authorization": "Bearer for-b"})
    assert [each.request.url.host for each in mock.calls if "authorization" in each.request.headers] == ["b.test"]
    assert reply.status_code == 401


async def test_a_form_whose_model_follows_its_file_and_a_stored_response_find_their_upstream(mocked_proxy, mock):
    mock.route().respond(content=responses_stream())
    proxy = mocked_proxy(TWO)
    await proxy.post("/audio/transcriptions", files=[("file", b"x" * 500_000), ("model", (None, "gemini-t"))])
    await proxy.post("/responses", json={"model": "gemini-3"})
    await proxy.post("/responses/resp_1/cancel")
    assert [each.request.url.host for each in mock.calls] == ["a.test"] * 3


async def test_a_relayed_redirect_does_not_reveal_a_stored_key(mocked_proxy, mock):
    mock.route().respond(307, headers={"location": "/v1/files/?key=a%2Bsecret"})
    assert (await mocked_proxy(query={"key": "a+secret"}).get("/files")).headers["location"] == "/v1/files/"


@pytest.mark.parametrize("route", ["responses/compact", "messages/count_tokens"])
async def test_a_redirect_reaches_no_client_of_a_side_route(mocked_proxy, mock, route):
    mock.post(f"http://up.test/v1/{route}").respond(307, headers={"location": "https://elsewhere.test/v1"})
    reply = await mocked_proxy().post(f"/{route}", json={"model": "m", "input": "Hi.", "messages": []})
    assert (reply.status_code, reply.headers.get("location")) == (502, None)
