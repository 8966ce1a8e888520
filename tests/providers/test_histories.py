"""What only one API's history has, and what holds for any history at all."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.providers.spelling import IMAGE, PATHS, as_chat, calls, result, said, spelled
from tests.providers.test_strict_upstreams import alternates, is_paired
from toolstitch.apis.registry import APIS
from toolstitch.memory.turn_memory import with_state_restored
from toolstitch.providers.history import HISTORY_RULES
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import adapt, with_plain_names

GO = said("user", "Go.")
CACHED = {"cache_control": {"type": "ephemeral"}}
ORDERLY = Quirks(
    system_messages="single", tool_results="paired", role_order="alternate", images="user_only", call_ids="kimi"
)
EVERYTHING = ORDERLY.overlaid(
    Quirks(
        schema_rules=["object_root", "no_root_union", "inline_refs", "no_booleans", "typed_branches", "prefix_items"],
        tool_names="plain",
        forced_choice="auto",
        json_schema="json_object",
        billing_line="drop",
        empty_tools="omit",
        history_arguments="object",
        assistant_content="not_empty",
        reasoning_content="restore",
        reasoning_placeholder="",
        reasoning_field="thinking_part",
        thought_signatures="restore",
        signature_placeholder="skip",
        message_fields={"assistant": ["tool_calls"], "tool_call": []},
        efforts={"*": None},
    )
)

ids = st.sampled_from("abc")
messages = st.one_of(
    st.sampled_from([GO, said("developer", "Be brief."), said("assistant", "Well.")]),
    st.lists(ids, min_size=1, max_size=3).map(lambda each: calls(*each)),
    st.builds(result, ids, st.sampled_from(["FOUND", [IMAGE]])),
)


@pytest.mark.parametrize("api", PATHS)
@given(history=st.lists(messages, max_size=8))
def test_any_history_comes_out_in_order_with_every_result_and_needs_no_second_pass(api, history):
    request = spelled(api, {"messages": [GO, *history]})
    before = copy.deepcopy(request)
    adapted = adapt(request, APIS[api], ORDERLY)
    seen = as_chat(api, adapted)
    assert is_paired(seen)
    assert alternates(seen) or api == "responses"
    assert [str(adapted).count(word) for word in ("FOUND", "a.png")] == [
        str(before).count(w) for w in ("FOUND", "a.png")
    ]
    assert request == before
    assert adapt(adapted, APIS[api], ORDERLY) is adapted


answered = st.lists(ids, min_size=1, max_size=2).map(lambda each: [calls(*each), *(result(one) for one in each)])


odd = st.sampled_from([said("system", "Late."), {**said("assistant", "Done."), "tool_calls": []}])
SKIPPABLE = Quirks(
    tool_results="paired",
    images="user_only",
    system_messages="single",
    empty_tools="omit",
    history_arguments="object",
    call_ids="max_40",
)


@pytest.mark.parametrize("api", PATHS)
def test_a_rule_that_the_survey_finds_met_would_change_nothing(api):
    view, verdicts = APIS[api].view, set()

    @given(st.lists(answered | (messages | odd).map(lambda message: [message]), max_size=4), st.booleans())
    def check(runs, has_system):
        first = [said("system", "Rules.")] if has_system else []
        request = spelled(api, {"messages": [*first, GO, *(message for run in runs for message in run)]})
        facts = APIS[api].facts(request)
        verdicts.add((facts.survey.is_orderly, bool(facts.past_call_ids)))
        for rule in HISTORY_RULES:
            if rule.is_asked_for(view, SKIPPABLE) and rule.is_met(facts, SKIPPABLE):
                assert rule.apply(view, request, SKIPPABLE) == request
        past_calls = [call for each in as_chat(api, request)["messages"] for call in each.get("tool_calls") or ()]
        assert not facts.survey.is_orderly or facts.past_call_ids == {call["id"] for call in past_calls}

    check()
    assert verdicts >= {(True, False), (True, True), (False, True)}


KEYS = """messages input tools tool_choice system instructions role content type tool_calls function name arguments id
call_id tool_call_id tool_use_id output parameters input_schema properties anyOf $ref items required reasoning effort
text format response_format"""
WORDS = """user assistant system tool function function_call function_call_output tool_use tool_result thinking image
input_image image_url reasoning namespace required any json_schema a.b #"""
junk = st.recursive(
    st.sampled_from([None, True, 1, "", *WORDS.split()]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=4),
    max_leaves=6,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize("api", PATHS)
@settings(max_examples=settings().max_examples * 2)
@given(data=st.data())
def test_a_malformed_request_is_left_for_the_upstream_to_refuse(api, data):
    function = {"name": "a.b", "parameters": {"anyOf": [{"properties": {"a": {"items": [True]}}, "required": ["a"]}]}}
    history = [said("developer", "x"), GO, calls("a"), result("a", [IMAGE]), result("b"), said("assistant", "x"), GO]
    whole = {"messages": history, "tools": [{"function": function}], "tool_choice": {"function": {"name": "a.b"}}}
    request = copy.deepcopy(spelled(api, {**whole, "reasoning_effort": "low", "system": "x", "instructions": "x"}))
    for _ in range(3):
        holder, key = data.draw(st.sampled_from(list(places(request))))
        holder[key] = data.draw(junk)
    before = copy.deepcopy(request)
    named, _ = with_plain_names(request, APIS[api])
    assert (
        adapt(with_state_restored(named, APIS[api], {}, EVERYTHING), APIS[api], EVERYTHING)["model"] == before["model"]
    )
    assert request == before


def test_words_between_a_chat_call_and_its_result_join_the_call():
    request = {"messages": [GO, calls("a"), said("assistant", "Reading."), result("a")]}
    adapted = adapt(request, APIS["chat"], Quirks(tool_results="paired"))
    assert adapted["messages"] == [GO, {**calls("a"), "content": "Reading."}, result("a")]


def test_a_refusal_survives_the_loss_of_its_field():
    request = {"messages": [{"role": "assistant", "content": None, "refusal": "No."}]}
    assert adapt(request, APIS["chat"], Quirks(message_fields={"assistant": []}))["messages"] == [
        said("assistant", "No.")
    ]


@pytest.mark.parametrize("stored", [{"previous_response_id": "r"}, {"conversation": "c"}, {}])
def test_a_result_whose_call_the_upstream_has_stored_is_no_stray(stored):
    request = {**spelled("responses", {"messages": [result("call_1")]}), **stored}
    request["input"][:0] = [] if stored else [{"type": "item_reference", "id": "fc_1"}]
    assert adapt(request, APIS["responses"], Quirks(tool_results="paired", call_ids="nine_characters")) is request


def test_hosted_tools_and_their_items_are_left_alone():
    search = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
    shell = [{"type": "shell_call", "call_id": "s"}, {"type": "shell_call_output", "call_id": "s", "output": []}]
    tools = [{"type": "web_search"}, {"type": "mcp", "server_label": "a.b"}]
    request = {"input": [GO, search, *shell], "tools": tools, "tool_choice": {"type": "web_search"}}
    assert adapt(request, APIS["responses"], EVERYTHING) is request


def test_a_stored_conversation_keeps_its_developer_message_as_an_item():
    request = {"instructions": "One.", "input": [said("developer", "Two."), GO]}
    single = Quirks(system_messages="single")
    assert adapt(request, APIS["responses"], single) == {**request, "input": [said("user", "Two."), GO]}
    assert adapt({**request, "store": False}, APIS["responses"], single)["instructions"] == "One.\n\nTwo."


def test_server_tools_and_their_blocks_are_left_alone():
    blocks = [{"type": "server_tool_use", "id": "s", "name": "web_search"}, {"type": "web_search_tool_result"}]
    request = {"messages": [GO, said("assistant", blocks)], "tools": [{"type": "web_search_20250305", "name": "w"}]}
    assert adapt(request, APIS["messages"], EVERYTHING) is request


def test_a_repaired_messages_request_keeps_its_cache_breakpoints():
    use = {"type": "tool_use", "id": "a", "name": "read", "input": {}}
    its_result = {"type": "tool_result", "tool_use_id": "a", "content": "ok", **CACHED}
    stray = {**its_result, "tool_use_id": "b"}
    billing, rules = ({"type": "text", "text": text} for text in ("x-anthropic-billing-header: cch=1;", "Be brief."))
    words = [{"type": "image", "source": {}, **CACHED}, its_result, stray]
    request = {
        "system": [billing, {**rules, **CACHED}],
        "messages": [GO, said("assistant", [use]), said("user", words)],
    }
    adapted = adapt(request, APIS["messages"], Quirks(billing_line="drop", tool_results="paired", images="placeholder"))
    assert adapted["system"] == [{**rules, **CACHED}]
    assert adapted["messages"][2]["content"][0] == its_result
    assert str(adapted).count("cache_control") == 4
