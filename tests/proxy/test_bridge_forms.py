"""Sub-agents, audio, and what strict clients want of a bridged reply."""

import json

import pytest
from openai.types.responses import Response

from tests.support.streams import DONE, ROLE, call, chat_stream, chunk, payloads, responses_stream

SECRET = {"type": "object", "properties": {"message": {"type": "string", "encrypted": True}}}
SEND = {"type": "function", "name": "send", "parameters": SECRET}
WAIT = {"type": "function", "name": "wait", "parameters": {"type": "object"}}
AGENTS = {"type": "namespace", "name": "agents", "description": "", "tools": [SEND, WAIT]}


@pytest.fixture
def chat(mock):
    route = mock.post("http://up.test/v1/chat/completions").respond(content=chat_stream(chunk({"content": "Hi"})))
    route.sent = lambda: json.loads(route.calls.last.request.content)
    return route


@pytest.fixture
def ask(mocked_proxy):
    proxy = mocked_proxy(quirks={"responses": "bridge", "retries": 0})
    return lambda **request: proxy.post("/responses", json={"model": "m", "input": "Go.", **request})


@pytest.mark.parametrize(
    "part",
    [{"type": "input_text", "text": "Count."}, {"type": "encrypted_content", "encrypted_content": "Count."}],
)
async def test_an_agents_message_becomes_a_user_message(ask, chat, part):
    await ask(input=[{"type": "agent_message", "author": "/root", "recipient": "/root/a", "content": [part]}])
    assert chat.sent()["messages"] == [{"role": "user", "content": "Count."}]


async def test_an_agents_message_in_real_ciphertext_is_refused(ask, chat):
    part = {"type": "encrypted_content", "encrypted_content": "gAAAAbc"}
    reply = await ask(input=[{"type": "agent_message", "content": [part]}])
    assert (reply.status_code, reply.json()["error"]["param"], chat.called) == (400, "input[0].content[0]", False)


async def test_only_a_call_that_asked_for_encryption_is_marked_as_plain(ask, chat):
    calls = call('{"message":"x"}', "agents__send", index=0, id="a"), call("{}", "agents__wait", index=1, id="b")
    chat.respond(content=chat_stream(*calls))
    events = payloads((await ask(tools=[AGENTS], stream=True)).content)
    items = [event["item"] for event in events if event["type"] == "response.output_item.done"]
    assert [item.get("encrypted_function_args") for item in items] == [[], None]
    await ask(tools=[AGENTS], input=items)
    assert "encrypted" not in json.dumps(chat.sent())


def audio(**fields):
    return [{"role": "user", "content": [{"type": "input_audio", **fields}]}]


@pytest.mark.parametrize(
    ("fields", "form"),
    [
        ({"audio_url": "data:audio/wav;base64,UklG"}, "wav"),
        ({"audio_url": "data:audio/x-wav;base64,UklG"}, "wav"),
        ({"audio_url": "data:audio/mpeg;base64,UklG"}, "mp3"),
        ({"audio_url": "data:audio/ogg;codecs=opus;base64,UklG"}, "ogg"),
        ({"input_audio": {"data": "UklG", "format": "mp3"}}, "mp3"),
    ],
)
async def test_audio_takes_its_chat_form(ask, chat, fields, form):
    await ask(input=audio(**fields))
    part = {"type": "input_audio", "input_audio": {"data": "UklG", "format": form}}
    assert chat.sent()["messages"] == [{"role": "user", "content": [part]}]


@pytest.mark.parametrize(("fields", "param"), [({"audio_url": "http://up.test/a.wav"}, ".audio_url"), ({}, "")])
async def test_audio_that_is_not_inline_is_refused(ask, chat, fields, param):
    reply = await ask(input=audio(**fields))
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, f"input[0].content[0]{param}")


@pytest.mark.parametrize(
    ("stream", "ending"),
    [
        (chat_stream(chunk({"content": "Hi"}), finish="stop"), "completed"),
        (chat_stream(chunk({"content": "Hi"}), finish="length"), "incomplete"),
        (ROLE + chunk({"content": "Hi"}), "failed"),
    ],
)
async def test_a_bridged_stream_ends_with_one_done(ask, chat, stream, ending):
    chat.respond(content=stream)
    got = (await ask(stream=True)).content
    assert (payloads(got)[-1]["type"], got.endswith(DONE), got.count(DONE)) == (f"response.{ending}", True, 1)


async def test_a_native_stream_gains_no_done(mock, mocked_proxy):
    mock.post().respond(content=responses_stream())
    reply = await mocked_proxy().post("/responses", json={"model": "m", "input": "Go.", "stream": True})
    assert (payloads(reply.content)[-1]["type"], DONE in reply.content) == ("response.completed", False)


async def test_the_response_fits_the_sdks_strict_types(ask, chat):
    choice = {"type": "allowed_tools", "tools": [{"type": "function", "name": "wait"}]}
    reply = await ask(tools=[WAIT], tool_choice=choice, text={"format": None})
    response = Response.model_validate(reply.json())
    assert (response.tool_choice.mode, response.text.format.type) == ("auto", "text")
    assert response.usage.input_tokens_details.cache_write_tokens == 0
