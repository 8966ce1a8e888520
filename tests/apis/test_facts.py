"""What each API's request tells the core."""

import json

import pytest

from toolstitch.apis.registry import APIS
from toolstitch.capture.format import facts_as_json, facts_from, facts_model

USER = {"role": "user", "content": "go on"}
WORDS = {"role": "assistant", "content": "Done."}


def round_of(api, call_id, name, arguments):
    text = json.dumps(arguments)
    if api == "chat":
        call = {"id": call_id, "function": {"name": name, "arguments": text}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id}]
    if api == "responses":
        call = {"type": "function_call", "call_id": call_id, "name": name, "arguments": text}
        return [call, {"type": "function_call_output", "call_id": call_id}]
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": name, "input": arguments}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id}, {"type": "text", "text": "x"}]},
    ]


def facts_after(api, *tail):
    history = [USER, *round_of(api, "a", "read", {}), *round_of(api, "b", "send", {"to": "Zoë", "n": 1}), *tail]
    return APIS[api].facts({"input" if api == "responses" else "messages": history})


@pytest.mark.parametrize("tail", [(), (USER,)])
@pytest.mark.parametrize("api", APIS)
def test_the_calls_that_have_just_run_are_known_by_value_also_from_a_capture(api, tail):
    live = facts_after(api, *tail)
    stored = json.dumps(facts_as_json(live))
    assert "Zo" not in stored
    for facts in (live, facts_from(api, facts_model().model_validate_json(stored))):
        assert facts.follows_results
        assert facts.has_just_run("send", '{ "n":1.0, "to":"Zoë" }')
        assert not facts.has_just_run("send", '{"n":true,"to":"Zoë"}')
        assert not facts.has_just_run("post", '{"n":1,"to":"Zoë"}')
        assert not facts.has_just_run("send", '{"n":')
        assert not facts.has_just_run("read", "{}")


@pytest.mark.parametrize("api", APIS)
def test_results_that_the_model_has_answered_are_not_the_last(api):
    facts = facts_after(api, WORDS, USER)
    assert not facts.follows_results
    assert not facts.has_just_run("send", '{"n":1,"to":"Zoë"}')


@pytest.mark.parametrize(
    ("api", "fields", "fact"),
    [
        ("chat", {"parallel_tool_calls": False}, "allows_parallel_calls"),
        ("responses", {"parallel_tool_calls": False}, "allows_parallel_calls"),
        ("messages", {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, "allows_parallel_calls"),
        ("chat", {"response_format": {"type": "json_object"}}, "wants_json"),
        ("responses", {"text": {"format": {"type": "json_schema"}}}, "wants_json"),
        ("messages", {"output_config": {"format": {"type": "json_schema"}}}, "wants_json"),
        ("chat", {"prompt_cache_options": {"prewarm": True}}, "wants_no_output"),
        ("responses", {"prompt_cache_options": {"prewarm": True}}, "wants_no_output"),
        ("messages", {"max_tokens": 0}, "wants_no_output"),
    ],
)
def test_a_field_changes_its_fact_and_no_other(api, fields, fact):
    plain, asked = (facts_as_json(APIS[api].facts(request)) for request in ({}, fields))
    assert asked == {**plain, fact: not plain[fact], "checks_answer": fact == "wants_json"}
