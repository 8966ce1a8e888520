"""For each demand, a strict upstream rejects a careless client's second turn, and accepts it through the proxy."""

import json
import re

import httpx
import pytest

from tests.support.streams import call, chat_stream, chunk, read_stream
from tests.support.upstream import eventually
from toolstitch.apis.registry import APIS
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import adapt

SIGNED = {"google": {"thought_signature": "U0lH"}}
DETAIL = {"type": "reasoning.text", "index": 0}
SEALED = {"type": "reasoning.encrypted", "data": "x"}
LONG_ID = "call:" + "x" * 40
FIRST_TURN = chat_stream(
    chunk({"reasoning_content": "Hm.", "reasoning_details": [{**DETAIL, "text": "H"}]}),
    chunk({"reasoning_details": [{**DETAIL, "text": "m."}]}),
    chunk({"reasoning_details": [{**DETAIL, "text": "", "signature": "s"}, SEALED]}),
    call('{"n": 1.0, "a": "é"}', "read", index=0, id=LONG_ID + "1", extra_content=SIGNED),
    call('{"n": 2}', "read", index=1, id=LONG_ID + "2"),
)
USER = {"role": "user", "content": "Go."}


def second_turn(calls, assistant=None, arguments=None, late=(), **params):
    """What a client sends that keeps only the standard fields, and writes the arguments anew."""
    entries = [
        {"id": each.id, "type": "function", "function": {"name": each.name, "arguments": arguments or rewritten(each)}}
        for each in calls
    ]
    results = [{"role": "tool", "tool_call_id": each.id, "content": "ok"} for each in calls]
    message = {"role": "assistant", "content": None, "tool_calls": entries, **(assistant or {})}
    return {
        "model": "kimi-k2" if params.pop("kimi", 0) else "m",
        "messages": [USER, message, *results, *late],
        **params,
    }


def rewritten(each):
    return json.dumps(json.loads(each.arguments), sort_keys=True).replace("1.0", "1")


def turn(body):
    return body["messages"][1]


def ids_match(pattern):
    def check(body):
        ids = [each["id"] for each in turn(body)["tool_calls"]]
        paired = ids == [message["tool_call_id"] for message in body["messages"][2:]]
        return paired and len(set(ids)) == 2 and all(re.fullmatch(pattern, each) for each in ids)

    return check


def arguments_are_objects(body):
    try:
        return all(isinstance(json.loads(each["function"]["arguments"]), dict) for each in turn(body)["tool_calls"])
    except ValueError:
        return False


# The upstream's settings, what the client does wrong beyond dropping vendor fields, and what the upstream demands.
DEMANDS = {
    "reasoning-deepseek": ({"profile": "deepseek"}, {}, lambda body: turn(body).get("reasoning_content") == "Hm."),
    "reasoning-kimi": ({"profile": "moonshot"}, {}, lambda body: turn(body).get("reasoning_content") == "Hm."),
    "no-reasoning": (
        {"profile": "groq"},
        {"assistant": {"reasoning_content": "Hm."}},
        lambda body: "reasoning_content" not in turn(body) and turn(body).get("reasoning") == "Hm.",
    ),
    "thinking-part": (
        {"profile": "mistral"},
        {"assistant": {"reasoning_content": "Hm."}},
        lambda body: turn(body)["content"] == [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}],
    ),
    "reasoning-by-family": (
        {"profile": "together"},
        {"model": "zai-org/GLM-5"},
        lambda body: turn(body).get("reasoning_content") == "Hm.",
    ),
    "signature": (
        {"profile": "gemini"},
        {},
        lambda body: [each.get("extra_content") for each in turn(body)["tool_calls"]] == [SIGNED, None],
    ),
    "details": (
        {"profile": "openrouter"},
        {},
        lambda body: turn(body).get("reasoning_details") == [{**DETAIL, "text": "Hm.", "signature": "s"}, SEALED],
    ),
    "nine-characters": ({"profile": "mistral"}, {}, ids_match("[A-Za-z0-9]{9}")),
    "forty-characters": ({"profile": "openai"}, {}, ids_match(".{1,40}")),
    "word-characters": ({"profile": "anthropic"}, {}, ids_match(r"[\w-]+")),
    "kimi-ids": ({"profile": "together"}, {"kimi": True}, ids_match(r"functions\.read:[01]")),
    "object-arguments": ({"profile": "vllm"}, {"arguments": '{"path": "cut'}, arguments_are_objects),
    "content-not-null": ({"profile": "ollama"}, {}, lambda body: turn(body)["content"] is not None),
    "content-not-empty": (
        {"quirks": {"assistant_content": "not_empty"}},
        {"assistant": {"content": ""}},
        lambda body: turn(body)["content"] != "",
    ),
    "no-empty-tools": (
        {"profile": "xai"},
        {"tools": [], "tool_choice": "auto"},
        lambda body: not {"tools", "tool_choice"} & set(body),
    ),
    "no-unknown-parameters": ({"profile": "gemini"}, {"store": False}, lambda body: "store" not in body),
    "no-late-system": (
        {"profile": "llamacpp"},
        {"late": [{"role": "developer", "content": "Go."}]},
        lambda body: body["messages"][-1] == USER,
    ),
    "no-stream": (
        {"quirks": {"upstream_streaming": False}},
        {"stream": True, "tools": [{}]},
        lambda body: not body["stream"],
    ),
}


@pytest.mark.parametrize(("settings", "mistake", "demand"), DEMANDS.values(), ids=DEMANDS)
def test_a_strict_upstream_accepts_the_second_turn_only_through_the_proxy(
    upstream, start_proxy, settings, mistake, demand
):
    def strict(exchange):
        if len(exchange.json["messages"]) == 1:
            exchange.stream(FIRST_TURN)
        elif demand(exchange.json):
            exchange.stream(chat_stream(chunk({"content": "Done."}), finish="stop"))
        else:
            exchange.reply({"error": {"message": "rejected"}}, 400)

    upstream.script, proxy = strict, start_proxy(**settings)
    first = proxy.post(
        "/chat/completions", json={"model": mistake.get("model", "m"), "messages": [USER], "stream": True}
    )
    second = second_turn(read_stream("chat", first.content).calls, **mistake)
    assert httpx.post(f"{upstream.url}/chat/completions", json=second).status_code == 400
    assert "Done." in proxy.post("/chat/completions", json=second).text


@pytest.fixture
def loop(mocked_proxy, mock):
    async def loop(profile, second_key="k", **changes):
        route, proxy = mock.route().respond(content=FIRST_TURN), mocked_proxy(profile=profile)
        first = await proxy.post("/chat/completions", json={"stream": True}, headers={"authorization": "Bearer k"})
        loop.stored = proxy.service.store.size
        second = second_turn(read_stream("chat", first.content).calls, **changes)
        await proxy.post("/chat/completions", json=second, headers={"authorization": f"Bearer {second_key}"})
        return turn(json.loads(route.calls.last.request.content))

    return loop


@pytest.mark.parametrize("miss", [{"second_key": "other"}, {"arguments": '{"n": 3}'}], ids=["credential", "content"])
async def test_memory_needs_the_same_credential_and_the_same_call(loop, miss):
    first, second = (await loop("gemini", **miss))["tool_calls"]
    assert first["extra_content"] == {"google": {"thought_signature": "skip_thought_signature_validator"}}
    assert "extra_content" not in second
    assert [(await loop(name, **miss))["reasoning_content"] for name in ("deepseek", "moonshot")] == ["", " "]


async def test_what_the_client_kept_is_left_alone(loop):
    assert (await loop("deepseek", assistant={"reasoning_content": "Mine."}))["reasoning_content"] == "Mine."


async def test_a_profile_that_needs_no_memory_stores_nothing(loop):
    await loop("openai")
    assert loop.stored == 0


async def test_a_bridged_request_is_adapted_and_gets_its_memory_back(mocked_proxy, mock):
    route, proxy = (
        mock.route().respond(content=FIRST_TURN),
        mocked_proxy(profile="gemini", quirks={"call_ids": "max_40"}),
    )
    output = (await proxy.post("/responses", json={"input": "Go.", "store": False})).json()["output"]
    await proxy.post("/responses", json={"input": [USER, *(item for item in output if item["type"] != "reasoning")]})
    first = turn(json.loads(route.calls.last.request.content))["tool_calls"][0]
    assert (first["extra_content"], len(first["id"])) == (SIGNED, 9)


@pytest.mark.parametrize("status", [200, 429])
def test_a_stream_is_built_with_heartbeats_while_the_upstream_works(upstream, start_proxy, status):
    beats = []
    answer = {"choices": [{"message": {"content": "Done."}}]} if status == 200 else {"error": {"message": "slow"}}
    upstream.script = lambda exchange: (eventually(lambda: beats), exchange.reply(answer, status))
    proxy = start_proxy(quirks={"upstream_streaming": False}, timeouts={"heartbeat": 0.02})
    with proxy.stream("POST", "/chat/completions", json={"stream": True, "tools": [{}]}) as reply:
        beats.extend(reply.iter_bytes())
    got = read_stream("chat", b"".join(beats))
    assert b'"delta":{"role":"assistant"}' in beats[0]
    assert got.malformed == []
    assert got.text == "Done." if status == 200 else got.error["message"] == "slow"


def test_leading_system_messages_merge_and_a_conforming_id_stays():
    parts = [{"type": "text", "text": "b"}]
    messages = [
        {"role": "developer", "content": "a"},
        {"role": "system", "content": parts},
        {"role": "tool", "tool_call_id": "abcdefghi"},
    ]
    adapted = adapt({"messages": messages}, APIS["chat"], Quirks(system_messages="single", call_ids="nine_characters"))
    assert adapted["messages"] == [{"role": "system", "content": [{"type": "text", "text": "a"}, *parts]}, messages[2]]


def test_parameters_are_renamed_and_set():
    quirks = Quirks(rename_params={"a": "b", "c": "d"}, set_params={"e": None})
    assert adapt({"a": 1, "c": 2, "d": 3}, APIS["chat"], quirks) == {"b": 1, "d": 3, "e": None}


async def test_a_call_in_the_text_is_hinted_once_when_the_quirk_is_off(mocked_proxy, mock, caplog):
    mock.route().respond(content=chat_stream(chunk({"content": '<tool_call>{"name":"now"}</tool_call>'})))
    proxy = mocked_proxy()
    for _ in range(2):
        await proxy.post("/chat/completions", json={"tools": [{"function": {"name": "now"}}]})
    assert caplog.text.count("would recover it") == 1
