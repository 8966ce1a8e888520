"""A prompt that is too long gets the code on which Codex compacts."""

import pytest

from tests.support.streams import frame, payloads, responses_stream

CODE = "context_length_exceeded"
CODEX = {"user-agent": "codex_exec/0.177.3"}
OVERFLOWS = {
    "groq": (400, {"message": "Please reduce the length of the messages or completion.", "param": "messages"}),
    "copilot": (400, {"message": "prompt token count of 130000 exceeds the limit of 128000"}),
    "copilot-code": (400, {"message": "Too long.", "code": "model_max_prompt_tokens_exceeded"}),
    "tgi": (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000"),
    "tgi-input": (422, "Input validation error: `inputs` must have less than 4096 tokens. Given: 5000"),
    "llamacpp": (400, {"code": 400, "message": "request (9000 tokens) exceeds the available context size"}),
}
OTHERS = {
    "rate-limit": (429, {"message": "Too many tokens a minute. Reduce the length of the messages."}),
    "parameter": (400, {"message": "Unknown parameter: search_context_size."}),
}


@pytest.fixture(params=["native", "bridge"])
def ask(request, mock, mocked_proxy):
    async def ask(status, error, headers=None, **fields):
        mock.post().respond(status, json={"error": error})
        proxy = mocked_proxy(quirks={"responses": request.param})
        return await proxy.post("/responses", json={"model": "m", "input": "Go.", **fields}, headers=headers)

    return ask


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(("status", "error"), OVERFLOWS.values(), ids=OVERFLOWS)
async def test_an_overflow_keeps_its_status_and_words_and_gets_the_code(ask, status, error, stream):
    reply = await ask(status, error, stream=stream)
    got = reply.json()["error"]
    assert (reply.status_code, got["code"]) == (status, CODE)
    assert got["message"] == (error if isinstance(error, str) else error["message"])


@pytest.mark.parametrize(("status", "error"), OVERFLOWS.values(), ids=OVERFLOWS)
async def test_codex_is_told_in_the_stream(ask, status, error):
    last = payloads((await ask(status, error, CODEX, stream=True)).content)[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", CODE)


@pytest.mark.parametrize(("status", "error"), OTHERS.values(), ids=OTHERS)
async def test_another_error_is_not_taken_for_one(ask, status, error):
    reply = await ask(status, error, CODEX, stream=True)
    assert (reply.status_code, CODE in reply.text) == (status, False)


async def test_an_overflow_inside_a_native_stream_is_marked_and_not_repeated(mock, mocked_proxy):
    failure = frame({"type": "error", "code": "server_error", "message": OVERFLOWS["groq"][1]["message"]})
    route = mock.post().respond(content=responses_stream().partition(b"\n\n")[0] + b"\n\n" + failure)
    reply = await mocked_proxy().post("/responses", json={"model": "m", "input": "Go.", "stream": True}, headers=CODEX)
    assert (payloads(reply.content)[-1]["response"]["error"]["code"], route.call_count) == (CODE, 1)


async def test_an_overflow_on_the_upstreams_compact_route_is_marked(mock, mocked_proxy):
    mock.post().respond(400, json={"error": OVERFLOWS["groq"][1]})
    reply = await mocked_proxy().post("/responses/compact", json={"model": "m", "input": "Go."})
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, CODE)
