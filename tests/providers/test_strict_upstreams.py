"""For each request rule and each route, a strict upstream refuses the client's request, and accepts the proxy's."""

import json
import re
from itertools import pairwise

import httpx
import pytest

from tests.providers.spelling import IMAGE, PATHS, as_chat, calls, result, said, spelled, tool
from tests.support.answers import answer
from toolstitch.config.profiles import built_in_profiles

GO = said("user", "Go.")
TEXT = {"type": "string"}
OBJECT = {"type": "object", "properties": {"path": TEXT}}
UNION = {"type": "object", "anyOf": [{**OBJECT, "required": ["path"]}, {"properties": {"url": TEXT}}]}
FORCED = {"tools": [tool(parameters=OBJECT)], "tool_choice": tool()}
ALL = tuple(PATHS)


def offering(**properties):
    return {"tools": [tool(parameters={"type": "object", "properties": properties, "$defs": {"text": TEXT}})]}


def history(*messages):
    return {"messages": list(messages)}


def schema(body):
    return body["tools"][0]["function"].get("parameters")


def property_is(expected):
    return lambda body: schema(body)["properties"]["a"] == expected


def roles_are(expected):
    return lambda body: " ".join(message["role"] for message in body["messages"]) == expected


def is_paired(body):
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif waiting or message["role"] == "tool":
            return False
        else:
            waiting = [each["id"] for each in message.get("tool_calls", ())]
    return not waiting


def is_paired_and_keeps(words):
    return lambda body: is_paired(body) and words in json.dumps(body["messages"])


def roles_with_images(body):
    return [message["role"] for message in body["messages"] if "images.test" in json.dumps(message)]


def past_calls(body):
    return [each for message in body["messages"] for each in message.get("tool_calls", ())]


def ids_match(pattern):
    return lambda body: is_paired(body) and all(re.fullmatch(pattern, each["id"]) for each in past_calls(body))


def has_plain_names(body):
    names = {each["function"]["name"] for each in (*body["tools"], body["tool_choice"], *past_calls(body))}
    return len(names) == 1 and re.fullmatch(r"[A-Za-z_][\w-]{0,63}", names.pop())


def does_not_force_while_thinking(body):
    is_off = body.get("thinking") == {"type": "disabled"} and "reasoning_effort" not in body
    return is_off or body.get("reasoning_effort") == "none" or body["tool_choice"] == "auto"


def alternates(body):
    roles = [message["role"] for message in body["messages"]]
    return not {("user", "user"), ("tool", "user"), ("assistant", "assistant")} & set(pairwise(roles))


def has_only_known_fields(body):
    (entry,) = past_calls(body)
    is_plain = entry.keys() - {"extra_content"} == {"id", "type", "function"} and entry["function"].keys() == {
        "name",
        "arguments",
    }
    return is_plain and body["messages"][1].keys() == {"role", "content", "tool_calls"}


def dumped():
    """As an SDK dumps a parsed message."""
    message = {**calls("abcdefghi"), "refusal": None, "annotations": [], "audio": None, "function_call": None}
    message["tool_calls"][0]["function"]["parsed_arguments"] = {}
    return history(GO, message, result("abcdefghi"))


PICTURED = history(GO, calls("a", "b"), result("a", [IMAGE]), result("b"))
ODD_NAME = "3d.render/" + "x" * 60
# The profile, the routes, the client's request as Chat spells it, and what the upstream demands.
RULES = {
    "no-parameters": ("deepseek", ALL, {"tools": [tool()]}, lambda b: schema(b) == {**OBJECT, "properties": {}}),
    "empty-parameters": ("minimax", ALL, {"tools": [tool(parameters={})]}, lambda b: "type" in schema(b)),
    "no-properties": ("lmstudio", ALL, {"tools": [tool(parameters={"type": "object"})]}, lambda b: len(schema(b)) == 2),
    "boolean-schema": ("ollama", ALL, offering(a=True), property_is({})),
    "required-true": (
        "ollama",
        ALL,
        offering(a={**TEXT, "required": True}),
        lambda body: property_is(TEXT)(body) and schema(body)["required"] == ["a"],
    ),
    "reference": ("ollama", ALL, offering(a={"$ref": "#/$defs/text"}), property_is(TEXT)),
    "one-of": ("ollama", ALL, offering(a={"oneOf": [TEXT, OBJECT]}), property_is({"anyOf": [TEXT, OBJECT]})),
    "type-beside-any-of": (
        "moonshot",
        ALL,
        offering(a={**TEXT, "anyOf": [{"enum": ["x"]}]}),
        lambda body: property_is({"anyOf": [{**TEXT, "enum": ["x"]}]})(body) and schema(body)["type"] == "object",
    ),
    "list-for-items": ("moonshot", ALL, offering(a={"items": [TEXT]}), property_is({"prefixItems": [TEXT]})),
    "unanchored-pattern": ("llamacpp", ALL, offering(a={**TEXT, "pattern": "^a"}), property_is(TEXT)),
    **{
        f"unicode-class-{name}": (name, ALL, offering(a={**TEXT, "pattern": r"^\P{Cc}+$"}), property_is(TEXT))
        for name in ("llamacpp", "openai", "zai")
    },
    "long-string": ("llamacpp", ALL, offering(a={**TEXT, "maxLength": 2000}), property_is(TEXT)),
    "gemini-keywords": (
        "databricks",
        ALL,
        {"model": "gemini-3", **offering(a={"const": 1, "exclusiveMinimum": 0, "examples": [1], "$schema": "x"})},
        property_is({"enum": [1]}),
    ),
    "root-union": (
        "xai",
        ALL,
        {"tools": [tool(parameters=UNION)]},
        lambda body: schema(body) == {"type": "object", "properties": {"path": TEXT, "url": TEXT}},
    ),
    "root-union-on-chat": ("openai", ["chat"], {"tools": [tool(parameters=UNION)]}, lambda b: "anyOf" not in schema(b)),
    "strict": ("databricks", ALL, {"tools": [tool(strict=True)]}, lambda b: "strict" not in b["tools"][0]["function"]),
    "tool-name": (
        "moonshot",
        ["chat"],
        {
            "tools": [tool(ODD_NAME)],
            "tool_choice": tool(ODD_NAME),
            **history(GO, calls("a", name=ODD_NAME), result("a")),
        },
        has_plain_names,
    ),
    "tool-name-everywhere": (
        "mistral",
        ALL,
        {"tools": [tool("a.b")], "tool_choice": tool("a.b"), **history(GO, calls("a", name="a.b"), result("a"))},
        has_plain_names,
    ),
    "empty-tools": ("vllm", ALL, {"tools": [], "tool_choice": "auto"}, lambda b: not {"tools", "tool_choice"} & set(b)),
    "late-system": ("vllm", ALL, history(GO, said("developer", "Be brief.")), roles_are("user user")),
    "codex-developer-messages": (
        "llamacpp",
        ["responses"],
        {"instructions": "One.", **history(said("developer", "Two."), said("developer", "Three."), GO)},
        lambda body: body["messages"] == [said("system", "One.\n\nTwo.\n\nThree."), GO],
    ),
    "words-before-result": (
        "deepseek",
        ALL,
        history(GO, calls("a", "b"), result("b"), said("user", "Wait."), result("a")),
        lambda body: is_paired(body) and body["messages"][-1]["role"] == "user" and len(body["messages"]) == 5,
    ),
    "missing-result": ("openai", ALL, history(GO, calls("a", "b"), result("a"), GO), is_paired_and_keeps("no result")),
    "stray-result": ("minimax", ALL, history(GO, result("a", "Found.")), is_paired_and_keeps("Found.")),
    "second-result": (
        "minimax",
        ALL,
        history(GO, calls("a"), result("a"), result("a", "2nd")),
        is_paired_and_keeps("2nd"),
    ),
    "user-after-result": ("mistral", ALL, history(GO, calls("abcdefghi"), result("abcdefghi"), GO), alternates),
    "users-in-a-row": ("vllm", ALL, {"model": "Devstral-2", **history(GO, GO)}, roles_are("user")),
    "image-in-result": ("lmstudio", ALL, PICTURED, lambda b: is_paired(b) and roles_with_images(b) == ["user"]),
    "image-in-result-of-codex": ("llamacpp", ["responses"], PICTURED, lambda b: roles_with_images(b) == ["user"]),
    "no-images": (
        "deepseek",
        ALL,
        history(said("user", [IMAGE]), *PICTURED["messages"][1:]),
        lambda body: not roles_with_images(body) and json.dumps(body["messages"]).count("left out") == 2,
    ),
    **{
        f"fields-{name}": (name, ["chat"], dumped(), has_only_known_fields)
        for name in ("mistral", "groq", "cerebras", "gemini")
    },
    **{
        f"parameters-{name}": (name, ["chat"], {"top_p": 1, "novel": 1}, lambda b: "novel" not in b and "top_p" in b)
        for name in ("mistral", "groq", "cerebras", "gemini")
    },
    "codex-parameters": (
        "groq",
        ["responses"],
        {"store": False, "include": ["reasoning.encrypted_content"], "prompt_cache_key": "k"},
        lambda body: not {"store", "include", "prompt_cache_key"} & set(body),
    ),
    "nine-character-ids": ("mistral", ALL, history(GO, calls("a"), result("a")), ids_match(r"\w{9}")),
    "long-ids": ("openai", ["responses"], history(GO, calls("a" * 65), result("a" * 65)), ids_match(".{1,64}")),
    "kimi-ids": (
        "vllm",
        ALL,
        {"model": "kimi-k3", **history(GO, calls("a"), result("a"))},
        ids_match(r"functions\.read:0"),
    ),
    "array-for-arguments": (
        "zai",
        ALL,
        history(GO, calls("a", arguments="[1, 2]"), result("a")),
        lambda body: isinstance(json.loads(past_calls(body)[0]["function"]["arguments"]), dict),
    ),
    "empty-reply": (
        "bedrock",
        ALL,
        {"model": "claude", **history(GO, said("assistant", ""), GO)},
        roles_are("user user"),
    ),
    "forced-deepseek": ("deepseek", ALL, {**FORCED, "reasoning_effort": "high"}, does_not_force_while_thinking),
    "forced-kimi": ("moonshot", ALL, FORCED, does_not_force_while_thinking),
    "forced-kimi-k3": ("moonshot", ALL, {**FORCED, "model": "kimi-k3"}, lambda body: body["tool_choice"] == "auto"),
    "effort-without-thinking": (
        "deepseek",
        ["chat", "messages"],
        {"thinking": {"type": "disabled"}, "reasoning_effort": "high"},
        lambda body: "reasoning_effort" not in body,
    ),
    "effort-groq": ("groq", ALL, {"reasoning_effort": "xhigh"}, lambda body: body["reasoning_effort"] == "high"),
    "effort-together": ("together", ALL, {"reasoning_effort": "minimal"}, lambda b: b["reasoning_effort"] == "low"),
    "effort-ollama": ("ollama", ALL, {"reasoning_effort": "xhigh"}, lambda body: body["reasoning_effort"] == "max"),
    "no-effort": ("groq", ALL, {"model": "llama-4", "reasoning_effort": "low"}, lambda b: "reasoning_effort" not in b),
    "json-schema": (
        "deepseek",
        ["chat"],
        {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": OBJECT}}},
        lambda body: body["response_format"] == {"type": "json_object"} and '"path"' in body["messages"][-1]["content"],
    ),
    "max-completion-tokens": (
        "openai",
        ["chat"],
        {"model": "o3", "max_tokens": 9},
        lambda b: b.get("max_completion_tokens") == 9,
    ),
    "max-tokens": ("ollama", ["chat"], {"max_completion_tokens": 9}, lambda body: body.get("max_tokens") == 9),
    "billing-line": (
        "llamacpp",
        ["messages"],
        {"system": "x-anthropic-billing-header: cch=1;\nBe brief."},
        lambda body: body["messages"][0] == said("system", "Be brief."),
    ),
}
CASES = {f"{name}-{api}": (name, api) for name, rule in RULES.items() for api in rule[1]}


@pytest.mark.parametrize(("rule", "api"), CASES.values(), ids=CASES)
async def test_a_strict_upstream_accepts_only_the_proxys_request(mocked_proxy, mock, rule, api):
    profile, _, request, demand = RULES[rule]

    def strict(sent):
        if sent.url.path.endswith(PATHS[api]) and demand(as_chat(api, json.loads(sent.content))):
            return httpx.Response(200, content=answer(api, text="Done."))
        return httpx.Response(400, json={"error": {"message": "refused"}})

    mock.route().mock(side_effect=strict)
    body = spelled(api, {"stream": True, **request})
    assert strict(httpx.Request("POST", f"http://up.test{PATHS[api]}", json=body)).status_code == 400
    reply = await mocked_proxy(profile=profile, quirks={"retries": 0}).post(PATHS[api], json=body)
    assert (reply.status_code, "Done." in reply.text) == (200, True)


def sound_request(api, profile):
    turn = calls("abcdefghi", "abcdefghj", arguments='{"path": "a"}')
    function = tool(parameters={**OBJECT, "required": ["path"], "additionalProperties": False})
    messages = [GO, turn, result("abcdefghj"), result("abcdefghi")]
    request = spelled(api, {"stream": True, "tools": [function], "tool_choice": "auto", "messages": messages})
    thinks = profile.quirks.on(api).reasoning_placeholder is not None
    if api == "chat":
        turn.update({"reasoning_content": "Hm."} if thinks else {})
        if profile.quirks.signature_placeholder:
            turn["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": "s"}}
        return {**request, **profile.quirks.set_params}
    if api == "responses":
        request["input"].insert(1, {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"})
        if "readable_reasoning" in profile.quirks.on(api).message_rules:
            request["input"][1]["content"] = [{"type": "reasoning_text", "text": "Hm."}]
        return {**request, "instructions": "Be brief."}
    cached = {"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}
    request["messages"][1]["content"].insert(0, {"type": "thinking", "thinking": "Hm.", "signature": "s"})
    request["messages"][2]["content"][1]["cache_control"] = {"type": "ephemeral"}
    return {**request, "system": [cached]}


@pytest.mark.parametrize("api", PATHS)
@pytest.mark.parametrize("name", built_in_profiles())
async def test_a_request_that_needs_no_change_goes_up_byte_for_byte(mocked_proxy, mock, name, api):
    body = json.dumps(sound_request(api, built_in_profiles()[name]), indent=3).encode()
    route = mock.route().respond(content=answer(api, text="Done."))
    proxy = mocked_proxy(profile=name, quirks={"responses": "native"})
    await proxy.post(PATHS[api], content=body, headers={"content-type": "application/json"})
    assert route.calls.last.request.content == body
