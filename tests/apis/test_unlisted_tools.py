"""Tools that are hosted, deferred or still running, and requests that want no output."""

import pytest

from tests.conformance.cases import Reply
from tests.support.answers import answer
from tests.support.exchanges import ScriptedProxy
from tests.support.streams import apis_of
from toolstitch.apis.registry import APIS
from toolstitch.base.errors import ToolstitchError
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import adapt

HI = [{"role": "user", "content": "Hi."}]
FUNCTION = {"type": "function", "name": "f", "parameters": {"type": "object"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def decoded(api, **fields):
    return APIS[api].decode({APIS[api].history_key: HI, **fields}, 0)


def test_a_messages_request_whose_every_tool_is_dropped_is_refused():
    with pytest.raises(ToolstitchError, match=SEARCH["type"]) as refusal:
        decoded("messages", tools=[SEARCH])
    assert refusal.value.status == 400
    assert [tool.name for tool in decoded("messages", tools=[SEARCH, {"name": "f"}]).tools] == ["f"]
    assert decoded("messages", tools=[SEARCH], tool_choice={"type": "none"}).dropped == [f"tools.{SEARCH['type']}"]


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("chat", {"prompt_cache_options": {"prewarm": True}, "max_tokens": 500}),
        ("responses", {"prompt_cache_options": {"prewarm": True}}),
        ("messages", {"max_tokens": 0}),
    ],
)
def test_a_translated_prewarm_asks_for_one_token(api, fields):
    assert decoded(api, **fields).max_tokens == 1


def test_a_past_call_in_a_namespace_of_its_own_name_is_the_top_level_tool():
    call = {"type": "function_call", "call_id": "c", "name": "f", "namespace": "f", "arguments": "{}"}
    assert decoded("responses", tools=[FUNCTION], input=[*HI, call]).entries[-1].calls[0].name == "f"


def test_the_later_result_of_a_call_that_was_running_stays_a_result():
    def use(call_id):
        return {"role": "assistant", "content": [{"type": "tool_use", "id": call_id, "name": "f", "input": {}}]}

    def results(*pairs):
        blocks = [{"type": "tool_result", "tool_use_id": key, "content": "x", "status": is_} for key, is_ in pairs]
        return {"role": "user", "content": blocks}

    def sent(history):
        return adapt({"messages": history}, APIS["messages"], Quirks(tool_results="paired"))["messages"]

    begun = [*HI, use("a"), results(("a", "running")), use("b"), results(("a", "running"), ("b", "completed"))]
    ended = [*begun, use("c"), results(("c", "completed"), ("a", "completed"))]
    assert sent(ended) == ended
    once_more = sent([*ended, use("d"), results(("d", "completed"), ("a", "completed"))])
    blocks = [block for message in once_more[len(ended) :] for block in message["content"]]
    assert [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"] == ["d"]


@pytest.mark.parametrize("route", ["messages", "messages-on-chat"])
@pytest.mark.parametrize(
    ("tool", "is_asked_again"),
    [({"name": "ToolSearch"}, False), ({"name": "Later", "defer_loading": True}, False), ({"name": "Read"}, True)],
)
def test_no_name_is_unknown_where_tools_may_be_deferred(route, tool, is_asked_again):
    reply = Reply([answer(apis_of(route)[1], calls=[("c1", "CronList", "{}")])])
    proxy = ScriptedProxy(route, [reply])
    got = proxy.ask({"model": "m", "stream": True, "max_tokens": 99, "messages": HI, "tools": [tool]})
    assert (len(proxy.requests) > 1, len(got.calls)) == (is_asked_again, 1)
