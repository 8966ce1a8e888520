"""A rule means the same in every API, and on a native route as on a translated one."""

import pytest

from toolstitch.apis.registry import APIS
from toolstitch.model.api import Destination
from toolstitch.model.conversation import AssistantTurn, PastCall, Text
from toolstitch.model.provenance import MARK_PREFIX, OWN_UPSTREAM
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import adapt

GO = {"role": "user", "content": "Go."}
REFERENCES = [{"type": "item_reference", "id": "rs_1"}, {"id": "rs_1"}, {"type": None, "id": "rs_1"}]


def answered(api, text):
    return api.encode_entries([AssistantTurn([PastCall("call_1", "ls", "{}", result=[Text(text)])])])


@pytest.mark.parametrize("api", APIS.values(), ids=APIS)
def test_a_second_result_joins_the_first_as_in_a_translation(api):
    request = {"model": "m", "max_tokens": 9, api.history_key: [GO, *answered(api, "one"), answered(api, "two")[-1]]}
    native = adapt(request, api, Quirks(tool_results="paired"))[api.history_key]
    translated = api.encode_entries(api.decode(request, 0).entries)
    assert native[1:] == translated[1:] == answered(api, "one\ntwo")


def test_joined_results_keep_images_the_breakpoint_and_the_failure():
    api = APIS["messages"]
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    second = {"type": "tool_result", "tool_use_id": "call_1", "content": [image]}
    second |= {"is_error": True, "cache_control": {"type": "ephemeral"}}
    request = {"messages": [GO, *answered(api, "one"), {"role": "user", "content": [second]}]}
    joined = {**second, "content": [{"type": "text", "text": "one"}, image]}
    assert adapt(request, api, Quirks(tool_results="paired"))["messages"][2:] == [{"role": "user", "content": [joined]}]


FORM = {"type": "json_schema", "schema": {"type": "object"}}


@pytest.mark.parametrize(
    ("fields", "left"),
    [
        ({"output_format": FORM}, {}),
        ({"output_config": {"format": FORM}}, {}),
        ({"output_config": {"format": FORM, "effort": "low"}}, {"output_config": {"effort": "low"}}),
    ],
)
def test_a_messages_schema_is_asked_for_in_words(fields, left):
    adapted = adapt({"messages": [GO], **fields}, APIS["messages"], Quirks(json_schema="json_object"))
    words = 'Go.\n\nAnswer with one JSON object that fits this schema: {"type":"object"}'
    assert adapted == {"messages": [{"role": "user", "content": words}], **left}


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_history_with_a_reference_is_not_whole(reference):
    request = {"input": [reference, {"type": "function_call_output", "call_id": "call_1", "output": "one"}]}
    assert adapt(request, APIS["responses"], Quirks(tool_results="paired", call_ids="nine_characters")) is request


@pytest.mark.parametrize("reference", REFERENCES)
def test_a_mark_voids_a_reference_to_earlier_reasoning(reference):
    mark = {"type": "reasoning", "id": f"{MARK_PREFIX}{OWN_UPSTREAM}_1", "summary": []}
    cleaned = APIS["responses"].without_marks({"input": [GO, reference, mark]}, Destination([OWN_UPSTREAM], False))
    assert cleaned == {"input": [GO]}


@pytest.mark.parametrize(
    ("settings", "chat", "responses", "messages", "overridden"),
    [
        ({}, "chat", "responses chat", "messages chat", []),
        ({"responses": "bridge"}, "chat", "chat", "messages chat", []),
        ({"responses": "native"}, "chat", "responses", "messages responses chat", []),
        ({"api": "chat", "responses": "bridge"}, "chat", "chat", "chat", []),
        ({"api": "messages", "responses": "native"}, "messages", "messages", "messages", ["responses: native"]),
        ({"api": "messages", "tools_by_prompt": True}, "chat", "chat", "chat", ["api: messages"]),
    ],
)
def test_three_quirks_make_one_list_of_apis(settings, chat, responses, messages, overridden):
    quirks = Quirks(**settings)
    tried = [" ".join(quirks.upstream_apis(client)) for client in ("chat", "responses", "messages")]
    assert tried == [chat, responses, messages]
    assert [sentence.split("`")[1] for sentence in quirks.without_effect()] == overridden
