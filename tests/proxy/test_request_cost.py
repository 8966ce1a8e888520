"""What a turn does once, shares with other turns, or lets go of. Work is counted here, and not timed."""

import copy
import json

import pytest

from tests.conformance.notation import reply_of
from tests.providers.spelling import PATHS, calls, result, said, spelled, tool
from tests.support.exchanges import ScriptedProxy
from tests.support.streams import call, chat_stream
from toolstitch import repair_sse
from toolstitch.apis.registry import APIS
from toolstitch.model import tools
from toolstitch.providers import rewrite
from toolstitch.providers.quirks import Quirks

on_every_api = pytest.mark.parametrize("api", PATHS)
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
HISTORY = [said("user", "Go."), calls("a", arguments='{"path":"a"}'), result("a")]
RULES = {"tool_results": "paired", "call_ids": "max_40", "schema_rules": ["no_root_union"], "empty_tools": "omit"}


def request_in(api, schema=SCHEMA):
    return spelled(api, {"stream": True, "messages": HISTORY, "tools": [tool(parameters=copy.deepcopy(schema))]})


def calling(api, arguments):
    item = {"at": 0, "id": "f", "call_id": "c", "name": "read"}
    steps = {
        "chat": [{"call": {"index": 0, "id": "c", "name": "read", "args": arguments}}],
        "responses": [
            {"added": item},
            {"args": {**item, "delta": arguments}},
            {"item_done": {**item, "arguments": arguments}},
        ],
        "messages": [
            {"start": {"at": 0, "type": "tool_use", "id": "c", "name": "read", "input": {}}},
            {"json": {"at": 0, "text": arguments}},
            {"stop": {"at": 0}},
        ],
    }
    return reply_of({"stream": steps[api]}, api, "tool_calls")


def saying(api):
    item = {"at": 0, "id": "m", "type": "message", "role": "assistant", "content": []}
    place = {"output_index": 0, "item_id": "m", "content_index": 0}
    part = {"type": "output_text", "text": "Done.", "annotations": []}
    steps = {
        "chat": [{"text": "Done."}],
        "responses": [
            {"added": item},
            {"event": {"type": "response.content_part.added", **place, "part": {**part, "text": ""}}},
            {"event": {"type": "response.output_text.delta", **place, "delta": "Done."}},
            {"event": {"type": "response.output_text.done", **place, "text": "Done."}},
            {"event": {"type": "response.content_part.done", **place, "part": part}},
            {"item_done": {**item, "content": [part]}},
        ],
        "messages": [
            {"start": {"at": 0, "type": "text", "text": ""}},
            {"say": {"at": 0, "text": "Done."}},
            {"stop": {"at": 0}},
        ],
    }
    end = {"end": [{"finish": "end_turn"}, "message_stop"]} if api == "messages" else {}
    return reply_of({"stream": steps[api], **end}, api, "stop")


@on_every_api
@pytest.mark.parametrize("reply", [lambda api: calling(api, '{"path":"b"}'), saying], ids=["call", "text"])
def test_a_sound_turn_lets_go_of_the_parsed_request_and_never_parses_it_again(api, reply):
    proxy, request = ScriptedProxy(f"{api}-on-{api}", [reply(api)], **RULES), request_in(api)
    proxy.ask(request)
    assert (proxy.report.outcome, proxy.requests) == ("sound", [request])
    payload = proxy.supervisor.writer_context.payload
    assert payload._json is None
    assert payload.json == request


@on_every_api
def test_each_retry_has_the_whole_history_and_all_the_feedback(api):
    replies = [calling(api, arguments) for arguments in ('{"first":1}', '{"second":2}', '{"path":"b"}')]
    proxy, request = ScriptedProxy(f"{api}-on-{api}", replies, **RULES), request_in(api)
    proxy.ask(request)
    first, second, third = (sent[APIS[api].history_key] for sent in proxy.requests)
    assert first == request[APIS[api].history_key] == second[: len(first)]
    assert third[: len(second)] == second
    assert [json.dumps(third).count(key) for key in ("first", "second")] == [1, 1]
    assert proxy.report.outcome == "saved"


@on_every_api
def test_a_list_of_tools_is_rewritten_once_for_each_set_of_rules(api, monkeypatch):
    rewritten, rewrite_one = [], rewrite.with_accepted_schema
    monkeypatch.setattr(rewrite, "with_accepted_schema", lambda *given: rewritten.append(1) or rewrite_one(*given))
    schema = {**SCHEMA, "title": "Rewritten once", "description": "Kept by one"}
    for _ in range(3):
        for dropped, kept in (("title", "Kept by one"), ("description", "Rewritten once")):
            sent = json.dumps(rewrite.adapt(request_in(api, schema), APIS[api], Quirks(drop_schema_keywords=[dropped])))
            assert (dropped in sent, kept in sent) == (False, True)
    assert len(rewritten) == 2


@on_every_api
def test_tools_of_one_name_keep_their_own_schemas(api):
    def types_of(request):
        return set(APIS[api].facts(request).tools.shape("read").child("path").types)

    first, other = request_in(api), request_in(api, {"properties": {"path": {"type": "boolean"}}})
    assert [types_of(request) for request in (first, other, first)] == [{"string"}, {"boolean"}, {"string"}]


def test_a_caller_of_the_library_that_changes_its_tools_changes_no_later_stream():
    def name_repaired_by(listed):
        stream = repair_sse([chat_stream(call("{}", "Changed-Later", index=0, id="c"))], {"tools": listed})
        list(stream)
        return stream.message["tool_calls"][0]["function"]["name"]

    listed = [tool("changed_later")]
    assert name_repaired_by(listed) == "changed_later"
    listed[0]["function"]["name"] = "other"
    assert name_repaired_by([tool("changed_later")]) == "changed_later"


def test_shared_lists_of_tools_are_bounded():
    def list_of(number, size):
        return [tool(description=f"{number} {'x' * size}")]

    first = tools.shared_tool_list(list_of(0, 100_000))
    assert tools.shared_tool_list(list_of(0, 100_000)) is first
    for number in range(1, 50):
        tools.shared_tool_list(list_of(number, 100_000))
    assert tools.shared_tool_list(list_of(0, 100_000)) is not first
    assert tools.shared_tool_list(list_of(0, 5 << 20)) is not tools.shared_tool_list(list_of(0, 5 << 20))


def test_what_rules_make_of_a_shared_list_counts_toward_the_bound():
    members = {f"key{number}": {"$ref": "#/$defs/long"} for number in range(14)}
    long = {"type": "string", "description": "x" * 400_000}
    request = request_in("chat", {"type": "object", "properties": members, "$defs": {"long": long}})
    shared = tools.shared_tool_list(request["tools"])
    assert tools.shared_tool_list(request["tools"]) is shared
    assert len(json.dumps(rewrite.adapt(request, APIS["chat"], Quirks(schema_rules=["inline_refs"])))) > 5 << 20
    assert tools.shared_tool_list(request["tools"]) is not shared


def test_a_schema_whose_work_can_multiply_has_a_bound_of_its_own_in_each_request():
    def shape_of(schema):
        return APIS["chat"].facts(request_in("chat", schema)).tools.shape("read")

    recursive = {"properties": {"inner": {"$ref": "#"}}}
    assert shape_of(SCHEMA) is shape_of(SCHEMA)
    assert shape_of(recursive) is not shape_of(recursive)
