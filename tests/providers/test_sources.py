"""Translations and profiles, held to what the SDKs and the providers say."""

import base64
import json

import httpx
import pytest

from tests.messages.asking import HELLO, PATHS, TOOLS, VERSION, replies, request_in, sent
from tests.support.answers import answer

MODERATION = {"model": "omni-moderation-latest", "policy": {"input": {"mode": "block"}}}
CLOSED = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
BOUNDED = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}}
URL = "https://example.test/a.pdf"


@pytest.fixture
def ask(mocked_proxy, mock):
    """Returns the reply, and what went up in the API `upstream`."""

    async def ask(client, upstream, *history, profile="none", is_pinned=True, **fields):
        route = replies(mock, upstream)
        quirks = {"api": upstream} if is_pinned else {}
        proxy = mocked_proxy(profile=profile, base_url="http://upstream.test/v1", quirks=quirks)
        reply = await proxy.post(PATHS[client], json=request_in(client, *history, **fields))
        return reply, sent(route)[-1] if route.called else None

    return ask


def user(*parts):
    return {"role": "user", "content": list(parts)}


@pytest.mark.parametrize(("client", "upstream"), [("chat", "responses"), ("responses", "chat")])
async def test_the_terms_cross_between_openais_apis(ask, client, upstream):
    terms = {"moderation": MODERATION, "service_tier": "flex", "safety_identifier": "s", "prompt_cache_key": "k"}
    terms |= {"prompt_cache_retention": "in_memory", "prompt_cache_options": {"mode": "explicit"}}
    _, up = await ask(client, upstream, profile="openai", **terms)
    assert {key: up.get(key) for key in terms} == terms


async def test_a_list_of_allowed_parameters_drops_no_guard(ask):
    _, up = await ask("chat", "chat", profile="groq", moderation=MODERATION)
    assert up["moderation"] == MODERATION


@pytest.mark.parametrize(
    ("client", "upstream", "fields", "named"),
    [
        ("chat", "messages", {"moderation": MODERATION}, "moderation"),
        ("chat", "messages", {"safe_prompt": True}, "safe_prompt"),
        ("responses", "messages", {"service_tier": "flex"}, "service_tier"),
        ("responses", "chat", {"access_programs": {"cyber": "standard"}}, "access_programs"),
        ("responses", "chat", {"reasoning": {"mode": "pro"}}, "reasoning.mode"),
        ("messages", "chat", {"inference_geo": "us"}, "inference_geo"),
        ("messages", "chat", {"billing_policy": {"bill_to": "user_profile"}}, "billing_policy"),
        ("messages", "chat", {"output_config": {"task_budget": {"total": 9}}}, "output_config.task_budget"),
        ("messages", "chat", {"thread": {"type": "continue", "previous_message_id": "m"}}, "thread"),
        ("messages", "chat", {"tools": [{"type": "computer_20250124", "name": "computer"}]}, "tools[0].type"),
    ],
)
async def test_what_cannot_be_carried_is_refused(ask, client, upstream, fields, named):
    reply, up = await ask(client, upstream, **fields)
    assert (reply.status_code, reply.json()["error"]["param"], up) == (400, named, None)


@pytest.mark.parametrize(
    ("client", "upstream", "fields", "expected"),
    [
        ("chat", "messages", {"service_tier": "default"}, {"service_tier": "standard_only"}),
        ("chat", "messages", {"safety_identifier": "s"}, {"metadata": {"user_id": "s"}}),
        ("chat", "messages", {"temperature": 0.2, "top_p": 0.9}, {"temperature": 0.2, "top_p": None}),
        ("chat", "messages", {"top_p": 0.9}, {"top_p": 0.9}),
        ("chat", "responses", {"verbosity": "low"}, {"text": {"verbosity": "low"}}),
        ("responses", "chat", {"prompt_cache_key": "k"}, {"prompt_cache_key": None}),
        ("messages", "chat", {"service_tier": "standard_only"}, {"service_tier": "default"}),
        ("messages", "chat", {"speed": "fast"}, {"service_tier": "priority"}),
        ("messages", "responses", {"thinking": {"display": "summarized"}}, {"reasoning": {"summary": "auto"}}),
    ],
)
async def test_a_field_takes_the_upstreams_form(ask, client, upstream, fields, expected):
    _, up = await ask(client, upstream, **fields)
    assert {key: up.get(key) for key in expected} == expected


async def test_a_long_user_id_reaches_openai_as_a_safety_identifier(ask):
    _, up = await ask("messages", "responses", profile="openai", metadata={"user_id": "u" * 200})
    assert len(up["safety_identifier"]) == 64


@pytest.mark.parametrize(
    ("profile", "model", "fields", "expected"),
    [
        ("bedrock", "anthropic.claude-opus-5", {"reasoning_effort": "high"}, {"thinking": {"type": "adaptive"}}),
        ("databricks", "databricks-claude-sonnet-4", {"reasoning_effort": "low"}, {"output_config": None}),
        ("bedrock", "anthropic.claude-haiku-4-5-v1:0", {"reasoning_effort": "low"}, {"output_config": None}),
        ("anthropic", "claude-opus-4-6", {"reasoning_effort": "xhigh"}, {"output_config": {"effort": "max"}}),
        ("anthropic", "claude-opus-5-5", {"tool_choice": "required"}, {"tool_choice": {"type": "auto"}}),
        ("anthropic", "claude-fable-5", {"tool_choice": "required"}, {"tool_choice": {"type": "any"}}),
    ],
)
async def test_each_claude_gets_what_it_takes(ask, profile, model, fields, expected):
    _, up = await ask("chat", "messages", profile=profile, model=model, **fields)
    assert {key: up.get(key) for key in expected} == expected


@pytest.mark.parametrize(
    ("model", "effort", "kept"), [("gpt-5.6", None, None), ("gpt-5.6", "none", 0.2), ("gpt-4o", None, 0.2)]
)
@pytest.mark.parametrize(("client", "upstream"), [("chat", "responses"), ("responses", "chat")])
async def test_a_gpt_gets_no_temperature_while_it_reasons(ask, client, upstream, model, effort, kept):
    fields = {"reasoning_effort": effort} if client == "chat" else {"reasoning": {"effort": effort}}
    _, up = await ask(client, upstream, profile="openai", model=model, temperature=0.2, **fields)
    assert up.get("temperature") == kept


@pytest.mark.parametrize(("upstream", "fields"), [("responses", {}), ("chat", {"stop_sequences": ["x"]})])
async def test_a_messages_client_reaches_openai_in_the_api_that_can_serve_it(ask, mock, upstream, fields):
    mock.post(path="/v1/messages").respond(404)
    reply, up = await ask("messages", upstream, profile="openai", is_pinned=False, **fields)
    assert (reply.status_code, up["model"]) == (200, "m")


def json_schema(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "o", "schema": schema}}}


async def test_an_output_schema_is_closed_and_its_limits_are_put_in_words(ask):
    _, up = await ask("chat", "messages", **json_schema({"type": "array", "items": BOUNDED}))
    member = {"n": {"type": "integer", "description": '{"minimum":1}'}}
    assert up["output_config"]["format"]["schema"]["items"] == {**CLOSED, "properties": member}


async def test_a_schema_with_free_keys_is_asked_for_in_words(ask):
    _, up = await ask("chat", "messages", **json_schema({"type": "object", "additionalProperties": {"type": "null"}}))
    assert "output_config" not in up
    assert '"additionalProperties":{"type":"null"}' in up["system"]


@pytest.mark.parametrize(("schema", "strict"), [(CLOSED, True), (BOUNDED, None)])
async def test_a_tool_stays_strict_only_if_claude_takes_its_schema(ask, schema, strict):
    tool = {"type": "function", "name": "f", "parameters": schema, "strict": True}
    _, up = await ask("responses", "messages", tools=[tool])
    assert (up["tools"][0].get("strict"), up["tools"][0]["input_schema"]) == (strict, schema)


PDF = base64.b64encode(b"%PDF-1.4").decode()


@pytest.mark.parametrize(
    ("file", "source"),
    [
        ({"file_data": "data:text/csv;base64,aGk="}, {"type": "text", "media_type": "text/plain", "data": "hi"}),
        ({"file_data": PDF}, {"type": "base64", "media_type": "application/pdf", "data": PDF}),
        ({"file_url": URL}, {"type": "url", "url": URL}),
    ],
)
async def test_a_file_becomes_a_document_that_messages_takes(ask, file, source):
    _, up = await ask("responses", "messages", user({"type": "input_file", **file}))
    assert up["messages"][0]["content"] == [{"type": "document", "source": source}]


async def test_a_binary_file_is_refused_by_its_name(ask):
    file = {"type": "input_file", "filename": "a.zip", "file_data": "//4="}
    reply, _ = await ask("responses", "messages", user(file))
    assert (reply.status_code, "a.zip" in reply.text) == (400, True)


async def test_a_document_by_url_reaches_responses(ask):
    _, up = await ask("messages", "responses", user({"type": "document", "source": {"type": "url", "url": URL}}))
    assert up["input"][0]["content"] == [{"type": "input_file", "file_url": URL}]


@pytest.mark.parametrize(
    ("kind", "key"),
    [("bash_20250124", "restart"), ("text_editor_20250728", "insert_text"), ("memory_20250818", "new_path")],
)
async def test_a_tool_that_the_client_runs_becomes_a_function(ask, kind, key):
    _, up = await ask("messages", "chat", tools=[*TOOLS["messages"], {"type": kind, "name": "own"}])
    function = up["tools"][1]["function"]
    assert (function["name"], key in function["parameters"]["properties"]) == ("own", True)


@pytest.mark.parametrize(
    ("upstream", "message", "more_tools"),
    [
        ("messages", HELLO, []),
        ("chat", HELLO, [{"type": "web_search_20250305", "name": "web_search"}]),
        ("chat", user({"type": "document", "source": {"type": "text", "data": "a"}}), []),
    ],
)
async def test_vllms_messages_route_gets_only_what_it_knows(ask, upstream, message, more_tools):
    tools = [*TOOLS["messages"], *more_tools]
    _, up = await ask("messages", upstream, message, profile="vllm", is_pinned=False, tools=tools)
    assert len(up["tools"]) == 1


async def test_ollama_gets_text_as_one_string(ask):
    _, up = await ask("chat", "chat", user(*({"type": "text", "text": each} for each in "ab")), profile="ollama")
    assert up["messages"] == [{"role": "user", "content": "a\nb"}]


THOUGHT = {"type": "reasoning", "summary": [], "content": None, "encrypted_content": "e"}


async def test_llamacpp_gets_typed_messages_and_no_reasoning_without_text(ask):
    said = {"role": "assistant", "content": "a"}
    _, up = await ask("responses", "responses", HELLO, THOUGHT, said, HELLO, profile="llamacpp")
    assert [item.get("type") for item in up["input"]] == [None, "message", None]


async def test_xai_gets_reasoning_without_its_null(ask):
    _, up = await ask("responses", "responses", HELLO, THOUGHT, HELLO, profile="xai")
    assert up["input"][1] == {"type": "reasoning", "summary": [], "encrypted_content": "e"}


async def test_a_configuration_update_changes_the_effort(ask):
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    _, up = await ask("responses", "chat", HELLO, update, reasoning={"effort": "low"})
    assert (up["reasoning_effort"], up["messages"]) == ("high", [HELLO])


@pytest.mark.parametrize("quirks", [{"api": "chat"}, {}])
async def test_input_tokens_are_estimated_where_the_upstream_has_no_count(mocked_proxy, mock, quirks):
    mock.route().respond(404)
    reply = await mocked_proxy(quirks=quirks).post("/responses/input_tokens", json={"model": "m", "input": "a" * 350})
    assert reply.json() == {"object": "response.input_tokens", "input_tokens": 104}


async def test_a_listed_model_has_a_lifecycle(mocked_proxy, mock):
    mock.route().respond(json={"data": [{"id": "m"}]})
    assert (await mocked_proxy().get("/models", headers=VERSION)).json()["data"][0]["lifecycle"] == "active"


async def test_usage_keeps_its_details(mocked_proxy, mock):
    text = {"type": "text", "text": "a"}
    usage = {"input_tokens": 1, "cache_creation_input_tokens": 50, "output_tokens": 8}
    mock.post(path="/v1/messages").respond(
        json={"type": "message", "content": [text], "stop_reason": "end_turn", "usage": usage}
    )
    reply = await mocked_proxy(quirks={"api": "messages"}).post(PATHS["chat"], json=request_in("chat"))
    assert reply.json()["usage"]["prompt_tokens_details"]["cache_write_tokens"] == 50

    usage = {"prompt_tokens": 5, "completion_tokens": 8, "completion_tokens_details": {"reasoning_tokens": 6}}
    choice = {"message": {"content": "a"}, "finish_reason": "stop"}
    mock.post(path="/v1/chat/completions").respond(json={"choices": [choice], "usage": usage})
    reply = await mocked_proxy(quirks={"api": "chat"}).post(PATHS["messages"], json=request_in("messages"))
    assert reply.json()["usage"]["output_tokens_details"] == {"thinking_tokens": 6}


async def test_a_rate_limit_in_an_event_is_a_429(mocked_proxy, mock):
    failed = {"status": "failed", "error": {"code": "rate_limit_exceeded", "message": "Slow down."}}
    replies(mock, "responses", f"data: {json.dumps({'type': 'response.failed', 'response': failed})}\n\n".encode())
    proxy = mocked_proxy(quirks={"api": "responses"})
    reply = await proxy.post(PATHS["messages"], json=request_in("messages", stream=True))
    assert (reply.status_code, reply.json()["error"]["type"]) == (429, "rate_limit_error")


async def test_a_responses_client_gets_only_annotations_and_codes_of_its_api(mocked_proxy, mock):
    notes = [{"type": "file", "file": {}}, {"type": "url_citation", "url_citation": {"url": URL}}]
    chunks = [
        {"choices": [{"delta": {"content": "a", "annotations": notes}}]},
        {"error": {"code": 400, "message": "No."}},
    ]
    replies(mock, "chat", "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode())
    reply = await mocked_proxy(quirks={"api": "chat"}).post(
        PATHS["responses"], json=request_in("responses", stream=True)
    )
    events = [json.loads(line[6:]) for line in reply.text.splitlines() if line.startswith("data: {")]
    assert [event["annotation"]["type"] for event in events if "annotation" in event] == ["url_citation"]
    assert events[-1]["response"]["error"]["code"] == "invalid_prompt"


@pytest.mark.parametrize("client", ["chat", "messages"])
@pytest.mark.parametrize("phase", ["final_answer", None])
async def test_a_messages_phase_goes_back(mocked_proxy, mock, client, phase):
    said = {"type": "message", "role": "assistant", "phase": phase, "content": [{"type": "output_text", "text": "a"}]}
    route = mock.post(path="/v1/responses").respond(
        json={"object": "response", "status": "completed", "output": [said]}
    )
    proxy = mocked_proxy(quirks={"api": "responses"})
    await proxy.post(PATHS[client], json=request_in(client))
    await proxy.post(PATHS[client], json=request_in(client, HELLO, {"role": "assistant", "content": "a"}, HELLO))
    assert sent(route)[1]["input"][1].get("phase") == phase


@pytest.mark.parametrize("client", ["chat", "messages"])
async def test_thinking_that_was_signed_over_a_forcing_note_never_goes_back(mocked_proxy, mock, client):
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "over-the-note"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "read", "input": {"path": "a"}}
    first = httpx.Response(200, json={"type": "message", "content": [thinking, call], "stop_reason": "tool_use"})
    route = mock.post(path="/v1/messages").mock(
        side_effect=[first, httpx.Response(200, content=answer("messages", "Done."))]
    )
    proxy = mocked_proxy(profile="anthropic", quirks={"api": "messages"})
    forced = "required" if client == "chat" else {"type": "any"}
    reply = (
        await proxy.post(PATHS[client], json=request_in(client, model="claude-opus-5-5", tool_choice=forced))
    ).json()
    if client == "chat":
        turn = [reply["choices"][0]["message"], {"role": "tool", "tool_call_id": "toolu_1", "content": "x"}]
    else:
        result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "x"}
        turn = [{"role": "assistant", "content": reply["content"]}, user(result)]
    await proxy.post(PATHS[client], json=request_in(client, HELLO, *turn, model="claude-opus-5-5"))
    assert [block["type"] for block in sent(route)[1]["messages"][1]["content"]] == ["tool_use"]
