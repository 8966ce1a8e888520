"""A refused request is cured by the refusal's words, and the cure is remembered. The wordings are made up."""

import asyncio
import json
import logging

import httpx
import pytest
import yaml

import toolstitch
from tests.support.answers import answer
from tests.support.streams import named_frame
from toolstitch.base.errors import ToolstitchError
from toolstitch.cli.summary import Summary
from toolstitch.config.load import build_config, parse_quirks, with_quirks
from toolstitch.memory import lessons
from toolstitch.providers.cures import Cure
from toolstitch.proxy.learning import MOST_TRIES
from toolstitch.store.memory import MemoryStore
from toolstitch.store.scoped import ScopedStore

PATHS = {"chat": "/chat/completions", "responses": "/responses", "messages": "/messages"}
TEXT = {"type": "string"}
USER = {"role": "user", "content": "Go."}
SAID = {"role": "assistant", "content": "Well."}
SYSTEM = {"role": "system", "content": "Be brief."}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "done"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
BLOCK = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "t", "input": {}}]}
FUNCTION = {"type": "function", "name": "t", "parameters": {"type": "object", "properties": {}}}
NAMED = {"type": "function", "function": {"name": "t"}}


def called(arguments="{}", **more):
    call = {"id": "c1", "type": "function", "function": {"name": "t", "arguments": arguments}}
    return {"role": "assistant", "content": None, "tool_calls": [call], **more}


def tool(name="t", **properties):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object", "properties": properties}}}


def chat(*history, **fields):
    return "chat", {"model": "m", "messages": list(history) or [USER], **fields}


def messages(*history, **fields):
    return "messages", {"model": "m", "max_tokens": 2048, "messages": list(history) or [USER], **fields}


def responses(*history, **fields):
    return "responses", {"model": "m", "input": list(history) or [USER], "store": False, **fields}


def marked(*marks):
    mark = {"cache_control": {"type": "ephemeral"}}
    return {**USER, "content": [{"type": "text", "text": "A", **(mark if each else {})} for each in marks]}


def holding(text):
    return lambda body: text in json.dumps(body)


def above(most):
    return lambda body: body.get("max_tokens", 0) > most


class Strict:
    """An upstream that refuses by its rules: each is a test of the body, and the error's words or body."""

    def __init__(self, mock, *rules, status=400, apis=PATHS):
        self.rules, self.status, self.apis = list(rules), status, apis
        self.requests = []
        mock.post().mock(side_effect=self.answer)
        mock.get().respond(404)

    @property
    def last(self):
        return json.loads(self.requests[-1].content)

    def answer(self, request):
        api = next((api for api in self.apis if request.url.path.endswith(PATHS[api])), None)
        if api is None:
            return httpx.Response(404, json={"detail": "Not Found"})
        self.requests.append(request)
        for refuses, said in self.rules:
            if refuses({**self.last, "_api": api, "_beta": request.headers.get("anthropic-beta")}):
                said = said(self.last) if callable(said) else said
                body = {"error": {"message": said}} if isinstance(said, str) else said
                if self.status == 200:
                    return httpx.Response(200, content=named_frame({"type": "error", **body}))
                return httpx.Response(self.status, json=body)
        is_forced = self.last.get("tool_choice") == "required" or holding("Reply with a")(self.last)
        text = "{}" if "response_format" in self.last else "OK"
        return httpx.Response(200, content=answer(api, text, calls=[("c9", "t", "{}")] * is_forced))


async def ask(proxy, request, **headers):
    api, body = request
    headers = {"content-type": "application/json", **headers}
    return await proxy.post(PATHS[api], content=json.dumps(body, indent=1), headers=headers)


def forbidden(*place):
    return {"detail": [{"type": "extra_forbidden", "loc": ["body", *place], "msg": "Extra inputs are not permitted"}]}


# The request, what the upstream refuses, its words, and the fields that then go up otherwise. None is no field.
CURED = {
    "cap": (chat(max_tokens=32000), above(8192), "Range of max_tokens should be [1, 8192]", {"max_tokens": 8192}),
    "cap-with-commas": (
        chat(max_tokens=99000), above(16384), "Output token limit for big-2507 is 16,384 (code 2013).",
        {"max_tokens": 16384},
    ),
    "cap-excluded": (
        chat(max_tokens=99000), above(8192), "maxOutputTokens is 99000, but must be from 1 to 8193 (exclusive)",
        {"max_tokens": 8192},
    ),
    "cap-not-stated": (chat(max_tokens=32000), above(8192), "max_tokens is too large", {"max_tokens": 8192}),
    "cap-beside-a-code": (
        chat(max_tokens=32000), above(8192), {"error": {"code": "1210", "message": "max_tokens is too large"}},
        {"max_tokens": 8192},
    ),
    "cap-beside-a-relayed-status": (
        chat(max_tokens=32000), above(8192), "Error code: 422 - max_tokens is too large", {"max_tokens": 8192},
    ),
    "cap-beside-a-column": (
        chat(max_tokens=32000), above(8192), "max_tokens is too large at line 1 column 731", {"max_tokens": 8192},
    ),
    "window": (
        messages(max_tokens=32000), above(25960),
        "The context length is 40960 tokens, but you want 47000: 15000 in the prompt and 32000 for the completion.",
        {"max_tokens": 25944},
    ),
    "window-as-a-sum": (
        chat(max_tokens=8000), above(5000), "context limit passed: 3000 + 8000 > 8000", {"max_tokens": 4984},
    ),
    "least-limit": (
        responses(max_output_tokens=1), holding('tokens": 1,'), "max_output_tokens: expected a value >= 16, got 1",
        {"max_output_tokens": 16},
    ),
    "limit-name": (
        chat(max_tokens=50), above(0), "'max_tokens' is no longer accepted; send 'max_completion_tokens'.",
        {"max_tokens": None, "max_completion_tokens": 50},
    ),
    "field-in-camel-case": (
        chat(presence_penalty=1, seed=1), holding("penalty"), "Cannot handle presencePenalty: unsupported",
        {"presence_penalty": None},
    ),
    "field-beside-a-list-of-others": (
        chat(seed=1, top_p=0.5), holding("seed"), "unknown field `seed`, expected one of `top_p`, `model`",
        {"seed": None},
    ),
    "field-by-location": (
        chat(USER, called(note="x"), RESULT), holding("note"), forbidden("messages", 1, "assistant", "note"),
        {"messages": [USER, called(), RESULT]},
    ),
    "field-of-one-role": (
        chat({**USER, "name": "a"}, called(), {**RESULT, "name": "t"}), lambda body: "name" in body["messages"][-1],
        'messages[2]: "name" is not supported here', {"messages": [{**USER, "name": "a"}, called(), RESULT]},
    ),
    "field-in-a-wrapped-body": (
        chat(stream=True, stream_options={"include_usage": True}), holding("stream_options"),
        "Backend said: " + json.dumps([{"error": {"message": 'Unknown name "stream_options": no such field.'}}]),
        {"stream_options": None},
    ),
    "field-of-a-tool": (
        responses(tools=[FUNCTION, {"type": "web_search", "depth": 2}]), holding("depth"),
        "Unknown parameter: 'tools[1].depth'.", {"tools": [FUNCTION, {"type": "web_search"}]},
    ),
    "two-that-exclude-each-other": (
        messages(temperature=0.5, top_p=0.9), lambda body: "top_p" in body and "temperature" in body,
        "Set temperature or top_p, not both.", {"top_p": None},
    ),
    "range": (
        chat(temperature=1.5), holding("1.5"), "temperature must lie between 0 and 1", {"temperature": 1},
    ),
    "switch": (
        chat(), lambda body: "enable_thinking" not in body, "enable_thinking has to be false for non-stream calls",
        {"enable_thinking": False},
    ),
    "effort": (
        chat(reasoning_effort="minimal"), holding("minimal"), "Effort 'minimal' is not one of none, low, high.",
        {"reasoning_effort": "low"},
    ),
    "no-thinking": (
        responses(reasoning={"effort": "low"}), holding("effort"), "It cannot do reasoning.", {"reasoning": None},
    ),
    "thinking-form": (
        messages(thinking={"type": "enabled", "budget_tokens": 1024}), holding("enabled"),
        "A budget is not accepted here. Send the type adaptive.", {"thinking": {"type": "adaptive"}},
    ),
    "named-choice": (
        chat(tools=[tool(), tool("u")], tool_choice=NAMED), lambda body: isinstance(body.get("tool_choice"), dict),
        "tool_choice has to be a string", {"tools": [tool()], "tool_choice": "required"},
    ),
    "forced-choice": (
        chat(tools=[tool()], tool_choice="required"), holding("required"), "Forcing a tool is unavailable.",
        {"tool_choice": "auto", "messages": [{**USER, "content": "Go.\n\nReply with a tool call."}]},
    ),
    "schema-keyword": (
        chat(tools=[tool(k={**TEXT, "examples": ["a"], "minLength": 1})]), holding("examples"),
        "The schema has the unknown keyword examples", {"tools": [tool(k={**TEXT, "minLength": 1})]},
    ),
    "array-without-items": (
        chat(tools=[tool(k={"type": "array"})]), holding('{"type": "array"}'), "Bad schema: an array lacks items",
        {"tools": [tool(k={"type": "array", "items": {}})]},
    ),
    "hosted-tool": (
        responses(tools=[FUNCTION, {"type": "web_search"}]), holding("web_search"), "web_search is not available",
        {"tools": [FUNCTION]},
    ),
    "past-arguments": (
        chat(USER, called(""), RESULT), holding('"arguments": ""'), "arguments: no JSON value",
        {"messages": [USER, called(), RESULT]},
    ),
    "late-system": (
        chat(USER, SAID, SYSTEM), holding("system"), "Only the first message may be a system prompt.",
        {"messages": [USER, SAID, {**SYSTEM, "role": "user"}]},
    ),
    "no-system-at-all": (
        chat(SYSTEM, USER), holding("system"), "The system role is not supported by this template.",
        {"messages": [{**USER, "content": "Be brief.\n\nGo."}]},
    ),
    "prefill": (
        chat(USER, SAID), lambda body: body["messages"][-1] == SAID, "The last turn has to be the user's.",
        {"messages": [USER, SAID, {**USER, "content": "Go on."}]},
    ),
    "empty-result": (
        chat(USER, called(), {**RESULT, "content": ""}), holding('"content": ""'), "content may not be blank",
        {"messages": [USER, called(), {**RESULT, "content": "(empty)"}]},
    ),
    "cache-marks": (
        messages(marked(True, True), system=marked(True)["content"]),
        lambda body: "cache" in str(body.get("system")),
        "At most 2 cache_control blocks, not 3", {"system": marked(False)["content"]},
    ),
    "field-in-one-place": (
        messages(marked(True), system=marked(True)["content"]),
        lambda body: "cache" in str(body.get("system")),
        forbidden("system", 0, "cache_control"), {"system": marked(False)["content"]},
    ),
    "billing-line": (
        messages(system="x-anthropic-billing-header: a\nHi."), holding("billing"),
        "Reserved: x-anthropic-billing-header", {"system": "Hi."},
    ),
    "json-unsaid": (
        chat(response_format={"type": "json_object"}), lambda body: "JSON" not in str(body),
        "For json_object, the prompt has to mention it.", {"messages": [{**USER, "content": "Go.\n\nAnswer in JSON."}]},
    ),
    "no-user": (
        chat(SYSTEM), lambda body: "user" not in str(body), "Illegal messages",
        {"messages": [SYSTEM, {**USER, "content": "Begin."}]},
    ),
    "window-with-only-a-total": (
        chat(max_tokens=8000), above(5192), "Over the context window of 8192 (requested: 11000)", {"max_tokens": 5176},
    ),
    "budget": (
        messages(thinking={"type": "enabled", "budget_tokens": 4000}), holding("4000"),
        "budget_tokens has to stay under max_tokens", {"thinking": {"type": "enabled", "budget_tokens": 1024}},
    ),
    "field-by-half-its-name": (
        chat(presence_penalty=1), holding("penalty"), "Penalties are not available", {"presence_penalty": None},
    ),
    "value-that-an-effort-has-too": (
        responses(reasoning={"effort": "low"}, text={"verbosity": "low"}), holding("verbosity"),
        "text.verbosity: 'low' is not one of 'medium'", {"text": None},
    ),
    "missing-limit": (
        chat(), lambda body: "max_tokens" not in body, "max_tokens is required", {"max_tokens": 8192},
    ),
    "input-as-text": (
        responses(input="Go."), lambda body: body["input"] == "Go.", "Send a list as the input",
        {"input": [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Go."}]}]},
    ),
    "prefill-with-a-space": (
        messages(USER, {**SAID, "content": "A "}), holding('"A "'), "The last turn has a trailing space",
        {"messages": [USER, {**SAID, "content": [{"type": "text", "text": "A"}]}]},
    ),
    "repeated-tool": (
        chat(tools=[tool(), tool()]), lambda body: len(body["tools"]) > 1, "Duplicate tool: t", {"tools": [tool()]},
    ),
    "long-description": (
        responses(tools=[{**FUNCTION, "description": "a" * 300}]), holding("a" * 201),
        "A description may have at most 200 letters", {"tools": [{**FUNCTION, "description": "a" * 200}]},
    ),
    "empty-schema": (
        chat(tools=[tool()]), holding("parameters"), "properties should be non-empty",
        {"tools": [{"type": "function", "function": {"name": "t"}}]},
    ),
    "schema-with-no-type": (
        chat(tools=[tool(k={"items": TEXT})]), lambda body: "array" not in str(body), "Each schema must have a type",
        {"tools": [tool(k={"items": TEXT, "type": "array"})]},
    ),
    "nothing-named": (
        chat(USER, called("{"), RESULT), holding('"arguments": "{"'), "Bad request",
        {"messages": [USER, called('{"raw_arguments":"{"}'), RESULT]},
    ),
}  # fmt: skip


@pytest.mark.parametrize(("asked", "refuses", "said", "changes"), CURED.values(), ids=CURED)
async def test_the_smallest_change_is_made_and_remembered(mock, mocked_proxy, asked, refuses, said, changes):
    upstream, proxy = Strict(mock, (refuses, said)), mocked_proxy()
    expected = {key: value for key, value in {**asked[1], **changes}.items() if value is not None}
    first = await ask(proxy, asked)
    assert (first.status_code, upstream.last) == (200, expected)
    upstream.requests.clear()
    second = await ask(proxy, asked)
    assert (second.status_code, upstream.last, len(upstream.requests)) == (200, expected, 1)
    assert first.headers["x-toolstitch-cures"] == second.headers["x-toolstitch-cures"]


SCREENSHOT = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [BLOCK]}]}
# The request, the status and the words. The upstream would take any other request.
RELAYED = {
    "key": (chat(seed=1), 401, "Unknown parameter: seed"),
    "key-as-a-400": (chat(seed=1), 400, "Invalid API key; seed is not allowed"),
    "rate": (chat(max_tokens=32000), 429, "max_tokens above 6000"),
    "rate-as-a-413": (chat(max_tokens=32000), 413, "Tokens per minute: limit 6000, requested 32000. Lower max_tokens."),
    "moderation": (chat(USER, called(), {**RESULT, "content": [IMAGE]}), 400, "The image was flagged."),
    "overflow": (chat(max_tokens=4000), 400, "The context length is 8192, and 9000 + 4000 > 8192"),
    "overflow-with-no-limit-named": (chat(max_tokens=4000), 400, "9000 tokens exceed the context size (8192 tokens)"),
    "the-users-image": (chat({**USER, "content": [IMAGE]}), 400, "It has no vision, so image_url is unsupported"),
    "safety": (chat(safe_prompt=True), 400, "Unknown parameter: safe_prompt"),
    "safety-inside": (chat(extra_body={"google": {"safety_settings": []}}), 400, "Unknown parameter: extra_body"),
    "a-ban": (responses(tools=[{"type": "web_search", "external_web_access": False}]), 400, "Bad external_web_access"),
    "privacy": (responses(), 400, "store must not be false"),
    "price": (chat(service_tier="flex"), 400, "Unsupported parameter: service_tier"),
    "several-answers": (chat(n=2), 400, "'n' must be at most 1"),
    "only-a-search": (responses(tools=[{"type": "web_search"}]), 404, "It does not support the type web_search"),
    "a-tool-that-is-not-offered": (chat(tools=[tool("u")], tool_choice=NAMED), 400, "tool_choice names no tool"),
    "an-outage": (chat(USER, USER, seed=1), 500, "Internal error"),
    "the-users-image-before-a-prefill": (chat({**USER, "content": [IMAGE]}, SAID), 400, "Images are not supported"),
    "privacy-inside": (chat(provider={"zdr": True}), 400, "Unrecognized key: provider.zdr"),
    "data-policy": (chat(data_collection="deny"), 400, "Unknown parameter: data_collection"),
    "a-price-limit": (chat(max_cost=0.1), 400, "Unknown parameter: max_cost"),
    "a-prompts-variables": (responses(prompt={"id": "p", "variables": {"a": "b"}}), 400, "Bad prompt.variables"),
    "the-users-data": (chat(data_sources=[{"type": "search"}]), 400, "Unknown parameter: data_sources"),
    "a-cached-prompt": (chat(extra_body={"google": {"cachedContent": "c"}}), 400, "Invalid cachedContent"),
}  # fmt: skip


@pytest.mark.parametrize(("asked", "status", "said"), RELAYED.values(), ids=RELAYED)
async def test_a_refusal_with_no_safe_cure_is_relayed(mock, mocked_proxy, asked, status, said):
    upstream = Strict(mock, (lambda _: len(upstream.requests) == 1, said), status=status)
    reply = await ask(mocked_proxy(quirks={"api": asked[0]}), asked)
    assert (reply.status_code, reply.json()["error"]["message"], len(upstream.requests)) == (status, said, 1)


# A request that is refused and cured, and another that the cure must leave alone.
APART = {
    "value": (chat(temperature=9), holding(": 9"), "Unsupported temperature", chat(temperature=0.95)),
    "circumstance": (*CURED["two-that-exclude-each-other"][:3], messages(top_p=0.9)),
    "effort": (*CURED["effort"][:3], chat(reasoning_effort="high")),
    "choice": (*CURED["named-choice"][:3], chat(tools=[tool(), tool("u")], tool_choice="required")),
    "cache-marks": (*CURED["cache-marks"][:3], messages(marked(True, True))),
    "many-tools": (
        chat(tools=[tool(f"t{at}") for at in range(11)]), lambda body: len(body.get("tools", ())) > 10,
        "No more than 10 tools.", chat(tools=[tool()]),
    ),
    "long-prompt": (
        messages({**USER, "content": "Go on. " * 9000}, max_tokens=32000),
        lambda body: len(str(body)) > 9000 and body["max_tokens"] > 25960,
        CURED["window"][2], messages(max_tokens=32000),
    ),
    "corrupt-image": (
        chat(USER, called(), {**RESULT, "content": [IMAGE]}), holding("AAAA"), "Unsupported image: cannot decode it",
        chat(USER, called(), {**RESULT, "content": [{**IMAGE, "image_url": {"url": "data:image/png;base64,BBBB"}}]}),
    ),
    "echo": (
        chat(tools=[tool("m does not support tools")]), holding('"name": "m does not support tools", "par'),
        "Bad value: m does not support tools", chat(tools=[tool()]),
    ),
    "own-routing": (
        chat(tools=[tool()], provider={"only": ["a"]}), lambda body: "tools" in body and "provider" in body,
        "Found no host that supports tool use", chat(tools=[tool()]),
    ),
    "cap-of-whole-replies": (
        chat(max_tokens=9000), lambda body: above(4096)(body) and not body.get("stream"),
        "A max_tokens above 4096 needs stream=true", chat(max_tokens=9000, stream=True),
    ),
    "past-calls": (
        chat(USER, called(), RESULT), lambda body: holding("tool_calls")(body) and "tools" not in body,
        "A history with calls requires tools.", chat(USER, called(), RESULT, tools=[tool()]),
    ),
}  # fmt: skip


@pytest.mark.parametrize(("asked", "refuses", "said", "other"), APART.values(), ids=APART)
async def test_a_request_without_the_feature_keeps_its_bytes(mock, mocked_proxy, asked, refuses, said, other):
    upstream, proxy = Strict(mock, (refuses, said)), mocked_proxy()
    assert "x-toolstitch-cures" in (await ask(proxy, asked)).headers
    upstream.requests.clear()
    assert "x-toolstitch-cures" not in (await ask(proxy, other)).headers
    assert [request.content.decode() for request in upstream.requests] == [json.dumps(other[1], indent=1)]


@pytest.mark.parametrize(
    ("status", "said"),
    [
        (502, "The upstream's stream ended unexpectedly"),
        (500, "Could not read the stream"),
        (200, "Stream error: unexpected EOF"),
        (500, "Tool calling is temporarily unavailable"),
        (400, "Streaming is unavailable. Try again later."),
    ],
)
async def test_a_passing_fault_teaches_nothing(mock, mocked_proxy, status, said):
    upstream, proxy = Strict(mock, (lambda _: len(upstream.requests) == 1, said), status=status), mocked_proxy()
    asked = chat(stream=True, tools=[tool()])
    for _ in range(2):
        await ask(proxy, asked)
    assert upstream.last == asked[1]


@pytest.mark.parametrize("place", ["at line 1 column {}", "(char {})", "at 2031-01-02T10:00:00.{}Z"])
async def test_a_cure_that_only_moves_the_refusals_numbers_is_not_kept(mock, mocked_proxy, place):
    def said(body):
        return f"Cannot deserialize the body {place.format(len(str(body)))}"

    upstream, proxy = Strict(mock, (lambda body: body["messages"][-1] == SYSTEM, said)), mocked_proxy()
    for _ in range(2):
        reply = await ask(proxy, chat(USER, SYSTEM, seed=None))
    assert (reply.headers["x-toolstitch-cures"], "seed" in upstream.last) == ("system-message", True)


@pytest.mark.parametrize(
    ("asked", "refuses", "said"),
    [
        (chat(stream=True), holding("stream"), "Your organization is not verified to stream this model."),
        (chat(max_tokens=9000), above(512), "On the free plan, max_tokens is at most 512."),
    ],
)
async def test_what_one_account_may_not_do_is_learnt_only_for_its_key(mock, mocked_proxy, asked, refuses, said):
    def is_refused(body):
        return refuses(body) and upstream.requests[-1].headers["authorization"] != "Bearer paid"

    upstream, proxy = Strict(mock, (is_refused, said)), mocked_proxy()
    seen = []
    for key in ("free", "paid", "trial", "free", "trial"):
        upstream.requests.clear()
        await ask(proxy, asked, authorization=f"Bearer {key}")
        seen.append((len(upstream.requests), upstream.last == asked[1]))
    assert seen == [(2, False), (1, True), (2, False), (1, False), (1, False)]


SEED = (holding("seed"), "seed is not supported")


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("build", [chat, responses, messages])
@pytest.mark.parametrize("status", [200, 404, 422, 500])
async def test_the_status_does_not_matter(mock, mocked_proxy, status, build, stream):
    upstream, asked = Strict(mock, SEED, status=status), build(seed=1, stream=stream)
    reply = await ask(mocked_proxy(quirks={"api": asked[0]}), asked)
    assert (reply.status_code, reply.headers["x-toolstitch-cures"], len(upstream.requests)) == (200, "field", 2)
    assert ("OK" in reply.text, "supported" in reply.text) == (True, False)


async def test_refusals_chain(mock, mocked_proxy):
    listed = (holding("xhigh"), "'xhigh' is not among the efforts low, high, max")
    upstream, proxy = Strict(mock, listed, (holding("effort"), "m cannot think"), SEED), mocked_proxy()
    for count in (4, 5):
        reply = await ask(proxy, chat(reasoning_effort="xhigh", seed=1))
        assert (reply.headers["x-toolstitch-cures"], len(upstream.requests)) == ("effort, field", count)
    assert upstream.last == chat()[1]


async def test_the_tries_are_bounded_and_what_did_not_pass_is_not_kept(mock, mocked_proxy):
    asked = chat(**{f"key_{letter}": True for letter in "abcdefghijkl"})
    upstream, proxy = Strict(mock, (holding("key_"), lambda body: f"Unknown field {list(body)[-1]}")), mocked_proxy()
    assert ((await ask(proxy, asked)).status_code, len(upstream.requests)) == (400, MOST_TRIES + 1)
    upstream.rules = []
    await ask(proxy, asked)
    assert upstream.last == asked[1]


async def test_a_tools_image_becomes_a_note_across_apis_and_a_users_is_still_refused(mock, mocked_proxy):
    upstream = Strict(mock, (holding("image_url"), "image input is not supported"), status=500, apis=["chat"])
    proxy = mocked_proxy()
    assert (await ask(proxy, messages(USER, USE, SCREENSHOT))).status_code == 200
    assert holding("An image was left out")(upstream.last)
    assert (await ask(proxy, messages({**USER, "content": [BLOCK]}))).status_code == 500


async def test_tools_go_into_the_prompt_if_the_model_takes_none(mock, mocked_proxy):
    upstream = Strict(mock, (lambda body: "tools" in body, "Function calling is not enabled for this model."))
    assert (await ask(mocked_proxy(), chat(tools=[tool()]))).headers["x-toolstitch-cures"] == "tools-by-prompt"
    assert holding("<tool_call>")(upstream.last)


@pytest.mark.parametrize("said", ["For tools, use the Responses API.", "The model is unavailable on /chat/completions"])
@pytest.mark.parametrize(("apis", "status"), [(PATHS, 200), (["chat"], 400)])
async def test_the_api_that_a_refusal_names_is_tried(mock, mocked_proxy, apis, status, said):
    Strict(mock, (lambda body: body["_api"] == "chat", said), apis=apis)
    reply = await ask(mocked_proxy(), chat(tools=[tool()]))
    assert (reply.status_code, said in reply.text) == (status, status == 400)


async def test_only_the_refused_beta_flag_goes(mock, mocked_proxy):
    upstream, proxy = Strict(mock, (holding("new-2027"), "Unexpected beta flag `new-2027`")), mocked_proxy()
    for count in (2, 3):
        await ask(proxy, messages(), **{"anthropic-beta": "old-2025, new-2027"})
        assert (upstream.requests[-1].headers["anthropic-beta"], len(upstream.requests)) == ("old-2025", count)


def counts_to_the_first_too_many(prompt):
    def said(body):
        limit = body["max_tokens"]
        least = 32769 - limit if limit < 32768 else 1
        return f"The context length is 32768. You want {limit} output tokens, after at least {least} input tokens."

    return above(32768 - prompt), said


@pytest.mark.parametrize("prompt", [20, 15000, 30000])
async def test_a_limit_is_fitted_where_the_prompts_size_is_not_told(mock, mocked_proxy, prompt):
    upstream, proxy = Strict(mock, counts_to_the_first_too_many(prompt), apis=["chat"]), mocked_proxy()
    assert (await ask(proxy, messages(max_tokens=128000))).status_code == 200
    assert upstream.last["max_tokens"] >= (32768 - prompt) // 4
    upstream.requests.clear()
    assert ((await ask(proxy, messages(max_tokens=128000))).status_code, len(upstream.requests)) == (200, 1)


async def test_a_prompt_that_leaves_no_room_is_still_an_overflow(mock, mocked_proxy):
    Strict(mock, counts_to_the_first_too_many(40000), apis=["chat"])
    reply = await ask(mocked_proxy(), messages(max_tokens=128000))
    assert reply.json()["error"]["message"].startswith("prompt is too long")


async def test_without_learning_a_limit_that_is_too_high_is_still_no_overflow(mock, mocked_proxy):
    asked, refuses, said, _ = CURED["window"]
    upstream = Strict(mock, (refuses, said))
    message = (await ask(mocked_proxy(quirks={"learn": False}), asked)).json()["error"]["message"]
    assert message.startswith("input length and `max_tokens` exceed context limit: 15000 + 32000 > 40960")
    assert len(upstream.requests) == 1


OWN = {
    "late-system": {"quirks": {"system_messages": "keep"}},
    "effort": {"model_quirks": {"M*": {"efforts": {"minimal": "minimal"}}}},
    "range": {"quirks": {"set_params": {"temperature": 1.5}}},
    "schema-keyword": {"quirks": {"drop_schema_keywords": []}},
    "cap": {"quirks": {"max_tokens": 32000}},
}


@pytest.mark.parametrize(("name", "settings"), OWN.items(), ids=OWN)
async def test_the_users_own_settings_win(mock, mocked_proxy, name, settings):
    asked, refuses, said, _ = CURED[name]
    Strict(mock, (refuses, said))
    assert (await ask(mocked_proxy(**settings), asked)).status_code == 400


def test_a_flag_is_the_users_own_and_a_profile_is_not():
    config = with_quirks(build_config({"upstreams": {"up": {"profile": "gemini"}}}), parse_quirks(["images=keep"]))
    assert config.upstreams["up"].own_quirks("m").model_fields_set == {"images"}


async def test_it_is_told_once_with_yaml_that_pins_it_and_counted(mock, mocked_proxy, caplog):
    caplog.set_level(logging.INFO, "toolstitch")
    upstream, proxy = Strict(mock, SEED), mocked_proxy(quirks={"drop_params": ["user"]})
    summary = Summary()
    proxy.service.observers.append(summary.count)
    await asyncio.gather(*(ask(proxy, chat(seed=1)) for _ in range(3)))
    (told,) = [message for message in caplog.messages if message.startswith("learnt")]
    pinned = yaml.safe_load(told[told.index("{") :])
    assert pinned == {"model_quirks": {"m": {"drop_params": ["user", "seed"]}}}
    assert "  refusals cured: field (3)" in summary.lines(None, 0)
    assert b'toolstitch_cures_total{kind="field",upstream="up"} 3.0' in proxy.server.metrics.render()
    upstream.requests.clear()
    assert ((await ask(mocked_proxy(**pinned), chat(seed=1))).status_code, len(upstream.requests)) == (200, 1)


async def test_a_reload_keeps_a_lesson_for_its_own_model(mock, mocked_proxy):
    upstream, proxy = Strict(mock, SEED), mocked_proxy()
    await ask(proxy, chat(seed=1))
    proxy.service.reload(build_config({"upstreams": {"up": {"base_url": "http://up.test/v1"}}}))
    for model, count in (("m", 3), ("other", 5)):
        await ask(proxy, chat(seed=1, model=model))
        assert len(upstream.requests) == count


async def test_a_lesson_that_has_become_the_fault_is_dropped(mock, mocked_proxy):
    asked, refuses, said, _ = CURED["limit-name"]
    upstream, proxy = Strict(mock, (refuses, said)), mocked_proxy()
    await ask(proxy, asked)
    upstream.rules = [(holding("max_completion_tokens"), "Bad request")]
    for count in (4, 5):
        assert ((await ask(proxy, asked)).status_code, len(upstream.requests)) == (200, count)


class SharedStore(MemoryStore):
    reads, is_down = 0, False

    async def get(self, keys):
        self.reads += 1
        if self.is_down:
            raise ToolstitchError("store_unavailable", "Down.")
        return await super().get(keys)


@pytest.fixture
def workers(mocked_proxy):
    store, time = SharedStore(1 << 20, 1e6), [1e6]
    proxies = [mocked_proxy(), mocked_proxy()]
    for proxy in proxies:
        proxy.service.lessons = lessons.Lessons(store, lambda: time[0])
    return *proxies, store, time


async def test_workers_share_a_lesson_until_it_expires(mock, workers):
    upstream, (one, other, store, time) = Strict(mock, SEED), workers
    await ask(one, chat(seed=1))
    store.reads = 0
    for _ in range(3):
        await ask(other, chat(seed=2), authorization="Bearer another")
    assert (len(upstream.requests), store.reads) == (5, 1)
    store.is_down = True
    for seconds, count in ((60, 6), (lessons.LESSON_SECONDS, 8)):
        time[0] += seconds
        assert ((await ask(other, chat(seed=1))).status_code, len(upstream.requests)) == (200, count)


@pytest.mark.parametrize(
    "cure", [7, {"quirks": {"unheard_of": 1}}, {"edit": "unheard_of"}, {"kind": "a\nb", "quirks": {"text_calls": True}}]
)
async def test_a_damaged_lesson_is_passed_over(mock, workers, cure):
    upstream, (one, other, store, _) = Strict(mock, SEED), workers
    await ask(one, chat(seed=1))
    name, model = lessons._key(one.service.routes.only, "m")
    cure = {"kind": "field", "api": "chat", **cure} if isinstance(cure, dict) else cure
    await ScopedStore(store, name, b"").set({f"lessons:{model}": [{"cure": cure, "expires_at": 1e9}]})
    reply = await ask(other, chat(seed=1))
    assert (reply.headers["x-toolstitch-cures"], len(upstream.requests)) == ("field", 4)


async def test_a_lesson_may_come_from_elsewhere_and_their_number_is_bounded(mock, mocked_proxy):
    upstream, proxy = Strict(mock), mocked_proxy()
    names = [f"key_{at}" for at in range(lessons.MOST_LESSONS + 1)]
    cures = [Cure("field", "chat", {"drop_params": [name]}) for name in names]
    await proxy.service.lessons.keep(proxy.service.routes.only, "m", cures)
    await ask(proxy, chat(**dict.fromkeys(names, 1)))
    assert upstream.last == chat(key_0=1)[1]


def test_the_in_process_clients_learn_too(upstream):
    def script(up):
        up.reply({"error": SEED[1]}, 400) if b"seed" in up.body else up.stream(answer("chat", "OK"))

    upstream.script = script
    for count in (2, 3):
        with toolstitch.http_client() as client:
            reply = client.post(f"{upstream.url}/chat/completions", json=chat(seed=1)[1])
        assert (reply.headers["x-toolstitch-cures"], len(upstream.bodies)) == ("field", count)


MARKUP = '<tool_call>{"name": "t", "arguments": {}}</tool_call>'


@pytest.mark.parametrize(
    ("quirks", "text", "requests", "is_read"),
    [
        ({}, MARKUP, [2, 1, 2], True),
        ({"learn": False}, MARKUP, [2, 2, 2], True),
        ({"text_calls": False}, MARKUP, [2, 2, 2], False),
        ({}, f"The page has this.\n{MARKUP}", [2, 2, 2], False),
    ],
)
async def test_a_server_with_no_parser_is_remembered_by_model(mock, mocked_proxy, quirks, text, requests, is_read):
    route = mock.post().respond(200, content=answer("chat", text))
    mock.get().respond(404)
    proxy, counts = mocked_proxy(quirks=quirks), []
    for model in ("m", "m", "other"):
        before = route.call_count
        message = (await ask(proxy, chat(tools=[tool()], model=model))).json()["choices"][0]["message"]
        counts.append(route.call_count - before)
        names = [call["function"]["name"] for call in message.get("tool_calls") or ()]
        assert (names, message.get("content") or "") == ((["t"], "") if is_read else ([], text))
    assert counts == requests
