"""Requests that cross to or from the Messages API."""

import json

import pytest

from tests.messages.asking import HELLO, PATHS, SCHEMA, replies, request_in, sent
from tests.support.answers import answer

PNG = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "QUJD"}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "QUJD"}}
PNG_URL = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}


def text(words):
    return {"type": "text", "text": words}


def use(call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": "read", "input": arguments}


def result(call_id, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, **fields}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def chat_turn(call_id, arguments="{}"):
    made = {"id": call_id, "type": "function", "function": {"name": "read", "arguments": arguments}}
    return [{"role": "assistant", "tool_calls": [made]}, {"role": "tool", "tool_call_id": call_id, "content": "Read."}]


@pytest.fixture
def cross(mocked_proxy, mock):
    """What the upstream gets, or the error that the client gets."""

    async def ask(client, upstream, *history, quirks=(), profile=None, **fields):
        route = replies(mock, upstream)
        proxy = mocked_proxy(profile=profile, quirks={"api": upstream, **dict(quirks)})
        reply = await proxy.post(PATHS[client], json=request_in(client, *history, **fields))
        return sent(route)[-1] if reply.is_success else (reply.status_code, reply.json()["error"]["param"])

    return ask


async def test_a_history_becomes_chat_messages(cross):
    got = await cross(
        "messages",
        "chat",
        HELLO,
        assistant({"type": "thinking", "thinking": "Hm.", "signature": "theirs"}, {"type": "redacted_thinking"}),
        assistant(text("Both."), use("a", z=1, a=2), use("b"), use("c"), {"type": "server_tool_use"}),
        user(text("Hurry."), result("b", content=[text("Seen"), PNG], status="failed"), result("a")),
        {"role": "system", "content": "Be brief."},
        system=[text("x-anthropic-billing-header: cch=1a2b;"), text("Be kind.")],
    )
    system, _, said, *rest = got["messages"]
    assert (system["content"], said["content"], said["reasoning_content"]) == ("Be kind.", "Both.", "Hm.")
    assert said["tool_calls"][0]["function"]["arguments"] == '{"z":1,"a":2}'
    assert [(each.get("tool_call_id", each["role"]), each["content"]) for each in rest] == [
        ("a", ""),
        ("b", "Error: Seen"),
        ("c", "The call was interrupted and has no result."),
        ("user", [text("Attached to the result of call b:"), PNG_URL]),
        ("user", "Hurry."),
        ("user", "Be brief."),
    ]


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"type": "document", "title": "T", "source": {"type": "text", "data": "Body"}}, "T\nBody"),
        ({"type": "document", "source": {"type": "content", "content": [text("Body")]}}, "Body"),
        ({"type": "search_result", "title": "T", "source": "S", "content": [text("Body")]}, "T\nS\nBody"),
        ({"type": "tool_reference", "tool_name": "read"}, "The tool read is available."),
        ({"type": "tool_removal", "tool": {"name": "read"}}, "The tool read is no longer available."),
        ({"type": "browser_state", "tabs": []}, '{"type":"browser_state","tabs":[]}'),
    ],
)
async def test_a_block_with_no_chat_form_becomes_text(cross, block, words):
    assert (await cross("messages", "chat", user(block)))["messages"] == [{"role": "user", "content": words}]


@pytest.mark.parametrize("upstream", ["chat", "responses"])
async def test_a_text_only_model_gets_notes_for_images_and_documents(cross, upstream):
    history = user(PNG, PDF), assistant(use("a")), user(result("a", content=[PNG, PDF]))
    got = json.dumps(await cross("messages", upstream, *history, quirks={"images": "placeholder"}))
    assert "QUJD" not in got and got.count("was left out") == 4


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            {"tool_choice": {"type": "any", "disable_parallel_tool_use": True}},
            {"tool_choice": "required", "parallel_tool_calls": False},
        ),
        (
            {"tools": [{"type": "web_search_20250305", "name": "web_search"}], "tool_choice": {"type": "none"}},
            {"tools": None, "tool_choice": None},
        ),
        ({"thinking": {"type": "enabled", "budget_tokens": 4000}}, {"reasoning_effort": "medium", "thinking": None}),
        ({"thinking": {"type": "adaptive"}, "output_config": {"effort": "max"}}, {"reasoning_effort": "high"}),
        ({"thinking": {"type": "disabled"}, "output_config": {"effort": "low"}}, {"reasoning_effort": None}),
        ({"stop_sequences": "END", "temperature": 0, "top_k": 5}, {"stop": ["END"], "temperature": 0, "top_k": None}),
        ({"top_k": 5, "quirks": {"carry": ["top_k"], "max_tokens": 4096}}, {"top_k": 5, "max_tokens": 4096}),
        ({"metadata": {"user_id": "u"}, "speed": "fast", "novel": 1}, {"metadata": None, "speed": None, "novel": None}),
        ({"stream": True}, {"stream_options": {"include_usage": True}}),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
            {"response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": SCHEMA}}},
        ),
    ],
)
async def test_settings_cross_to_chat(cross, fields, expected):
    got = await cross("messages", "chat", **fields)
    assert {key: got.get(key) for key in expected} == expected


@pytest.mark.parametrize(("carry", "last_role"), [([], "user"), (["prefill"], "assistant")])
@pytest.mark.parametrize(("client", "upstream"), [("messages", "chat"), ("chat", "messages")])
async def test_only_an_upstream_that_continues_a_reply_gets_one_last(cross, client, upstream, carry, last_role):
    got = await cross(client, upstream, HELLO, assistant(text("{")), quirks={"carry": carry})
    assert got["messages"][-1]["role"] == last_role


async def test_a_long_tool_name_is_shortened_and_comes_back(mocked_proxy, mock):
    name, proxy = "mcp__" + "x" * 100, mocked_proxy(quirks={"api": "chat"})
    route = replies(mock, "chat")
    request = request_in("messages", tools=[{"name": name}])
    await proxy.post("/messages", json=request)
    function = sent(route)[0]["tools"][0]["function"]
    assert len(function["name"]) <= 64 and function["parameters"]["type"] == "object"
    replies(mock, "chat", answer("chat", calls=[("c1", function["name"], "{}")]))
    assert (await proxy.post("/messages", json=request)).json()["content"][0]["name"] == name


@pytest.mark.parametrize(
    ("client", "upstream", "fields", "param"),
    [
        ("messages", "chat", {"mcp_servers": [{"name": "x"}]}, "mcp_servers"),
        ("messages", "chat", {"container": "c"}, "container"),
        ("messages", "chat", {"messages": []}, "messages"),
        (
            "messages",
            "chat",
            {"messages": [user({"type": "image", "source": {"type": "file"}})]},
            "messages[0].content[0].source",
        ),
        ("messages", "chat", {"tool_choice": {"type": "tool", "name": "web_search"}}, "tool_choice"),
        ("messages", "responses", {"stop_sequences": ["END"]}, "stop_sequences"),
        ("chat", "responses", {"stop": "END"}, "stop"),
        ("chat", "messages", {"n": 2}, "n"),
        ("chat", "messages", {"logprobs": True}, "logprobs"),
        ("chat", "messages", {"tools": [{"type": "custom", "custom": {"name": "patch"}}]}, "tools"),
    ],
)
async def test_what_cannot_cross_gets_a_400_that_names_it(cross, client, upstream, fields, param):
    assert await cross(client, upstream, **fields) == (400, param)


async def test_a_chat_history_becomes_one_that_the_messages_api_takes(cross):
    greeting, rules = {"role": "assistant", "content": "Hi."}, {"role": "system", "content": "Be kind."}
    turns = [*chat_turn("call_0"), *chat_turn("call_0", "{broken"), user(text(" "), PNG_URL)]
    got = await cross("chat", "messages", rules, greeting, HELLO, *turns)
    assert got["system"] == "Be kind."
    assert got["messages"] == [
        user(text("(empty)")),
        assistant(text("Hi.")),
        user(text("Go.")),
        assistant(use("call_0")),
        user(result("call_0", content="Read.")),
        assistant(use("call_0-again-2", raw_arguments="{broken")),
        user(result("call_0-again-2", content="Read."), PNG),
    ]


BUDGET = {"type": "enabled", "budget_tokens": 8192}
CACHED = {"cache_control": {"type": "ephemeral"}}
ADAPTIVE = {"thinking": {"type": "adaptive"}, "output_config": {"effort": "medium"}, "temperature": None}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"reasoning_effort": None, "temperature": 1.5}, {"max_tokens": 8192, "temperature": 1, "thinking": None}),
        ({}, {"max_tokens": 16384, "thinking": BUDGET, "temperature": None}),
        ({"max_tokens": 4000}, {"max_tokens": 4000, "thinking": {**BUDGET, "budget_tokens": 2000}}),
        ({"quirks": {"max_tokens": 64000}}, {"max_tokens": 64000, "thinking": BUDGET}),
        ({"tool_choice": "required"}, {"thinking": None, "tool_choice": {"type": "any"}}),
        ({"messages": [HELLO, *chat_turn("unsigned")]}, {"thinking": None}),
        ({"quirks": {"thinking": "adaptive"}}, ADAPTIVE),
        ({"quirks": {"thinking": "adaptive"}, "tool_choice": "required"}, {**ADAPTIVE, "thinking": None}),
        ({"profile": "anthropic", "model": "claude-opus-4-7"}, ADAPTIVE),
        ({"profile": "anthropic", "model": "claude-sonnet-5-5"}, ADAPTIVE),
        ({"profile": "anthropic", "model": "claude-haiku-4-5-20251001"}, {"thinking": BUDGET}),
        ({"quirks": {"api_quirks": {"messages": {"set_params": CACHED}}}}, CACHED),
        ({"parallel_tool_calls": False}, {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}),
    ],
)
async def test_settings_cross_to_messages(cross, fields, expected):
    got = await cross("chat", "messages", **{"reasoning_effort": "medium", "temperature": 0.5, **fields})
    assert {key: got.get(key) for key in expected} == expected


async def test_a_chat_request_crosses_to_responses(cross):
    got = await cross("chat", "responses", HELLO, *chat_turn("c1"), max_completion_tokens=5, reasoning_effort="low")
    assert [item["type"] for item in got["input"]] == ["message", "function_call", "function_call_output"]
    assert (got["store"], got["max_output_tokens"], got["reasoning"]) == (False, 16, {"effort": "low"})
    assert got["tools"][0]["strict"] is False


async def test_the_cap_keeps_a_native_thinking_budget_below_the_limit(cross):
    got = await cross("messages", "messages", thinking={**BUDGET, "budget_tokens": 31999}, quirks={"max_tokens": 16384})
    assert (got["max_tokens"], got["thinking"]) == (16384, BUDGET)
