"""Feedback kept after a late failure is found by the repeats that real agents send, and by no other request."""

import json

import pytest

from tests.support.attempts import CHAT, GOOD, PROMPT, RESPONSES
from tests.support.streams import ROLE, call, chunk
from toolstitch.proxy.request import habits_of

WORDS = {"role": "assistant", "content": "Let me check."}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
DIES_IN_A_CALL = ROLE + chunk({"content": "Let me check."}) + call('{"n":1', "t", id="c1", index=0)


@pytest.fixture
def messages_of_the_repeat(mock, mocked_proxy):
    async def send(path, first, second):
        proxy = mocked_proxy(quirks={"release": "live", "responses": "bridge"})
        route = mock.post().respond(content=DIES_IN_A_CALL)
        assert "Server error: " in (await proxy.post(path, json=first)).text
        route.respond(content=GOOD)
        await proxy.post(path, json=second)
        return json.loads(route.calls.last.request.content)["messages"]

    return send


@pytest.mark.parametrize("added", [[], [WORDS], [THOUGHT, WORDS]], ids=["nothing", "text", "reasoning"])
async def test_a_repeat_may_shuffle_keys_and_add_the_failed_turns_words(messages_of_the_repeat, added):
    first = {**RESPONSES, "metadata": {"a": "1", "b": "2"}}
    second = {**RESPONSES, "metadata": {"b": "2", "a": "1"}, "input": [*PROMPT, *added]}
    _, turn, result = await messages_of_the_repeat("/responses", first, second)
    assert turn["content"] == "Let me check."
    assert "Nothing has run" in result["content"]


async def test_the_failed_requests_own_last_words_stay(messages_of_the_repeat):
    prefill = {"role": "assistant", "content": "Well,"}
    first = {**CHAT, "messages": [*PROMPT, prefill]}
    messages = await messages_of_the_repeat("/chat/completions", first, {**CHAT, "messages": [*PROMPT, prefill, WORDS]})
    assert (messages[1], messages[-1]["role"]) == (prefill, "tool")


async def test_a_conversation_that_has_moved_on_is_no_repeat(messages_of_the_repeat):
    later = [*PROMPT, WORDS, {"role": "user", "content": "Never mind."}]
    assert await messages_of_the_repeat("/chat/completions", CHAT, {**CHAT, "messages": later}) == later


@pytest.mark.parametrize(("api", "goes_on"), [("chat", True), ("responses", False)])
def test_a_clients_habit_may_hold_for_one_api(api, goes_on):
    assert habits_of("ai-sdk-openai/4.0.133 ai-sdk-provider-utils/5.0.91", api).repeats_after_an_error is goes_on
