"""What a Messages request tells us about its reply."""

from collections.abc import Iterator

from toolstitch.base.jsonio import Json, as_dict, as_list, as_str, dicts
from toolstitch.model.facts import RequestFacts

NAME = "messages"


def facts_of(request: Json) -> RequestFacts:
    facts = RequestFacts(NAME, as_str(request.get("model")), bool(request.get("stream")))
    for tool in dicts(request.get("tools")):
        facts.tools.add(tool.get("name"), tool.get("input_schema"), tool.get("strict"))
        if "name" not in tool:
            # A whole set of tools, which only the upstream can list.
            facts.has_unlisted_tools = True
        if tool.get("defer_loading") or as_str(tool.get("type")).startswith("tool_search"):
            facts.has_deferred_tools = True
    # Code that runs in a container goes on from where the last request left it.
    facts.changes_stored_state = bool(request.get("container"))
    choice = as_dict(request.get("tool_choice"))
    facts.tools_allowed = choice.get("type") != "none"
    facts.requires_a_call = choice.get("type") in ("any", "tool")
    if choice.get("type") == "tool":
        facts.required_tool = as_str(choice.get("name"))
    facts.allows_parallel_calls = choice.get("disable_parallel_tool_use") is not True
    facts.wants_json = bool(as_dict(request.get("output_config")).get("format") or request.get("output_format"))
    facts.wants_no_output = wants_no_output(request)
    facts.past_call_ids.update(as_str(block.get("id")) for block in _past_calls(request))
    _read_last_results(facts, as_list(request.get("messages")))
    return facts


def wants_no_output(request: Json) -> bool:
    return request.get("max_tokens") == 0


def _read_last_results(facts: RequestFacts, messages: list[object]) -> None:
    answered: set[str] = set()
    has_reached_the_model = False
    for each in reversed(messages):
        message = as_dict(each)
        blocks = dicts(message.get("content"))
        # Neighbouring messages of one role are one turn.
        if message.get("role") == "assistant":
            has_reached_the_model = True
            for block in blocks:
                if block.get("type") == "tool_use" and as_str(block.get("id")) in answered:
                    facts.answered_calls.append((as_str(block.get("name")), block.get("input")))
        elif has_reached_the_model:
            break
        else:
            answered.update(as_str(block.get("tool_use_id")) for block in blocks if block.get("type") == "tool_result")
    facts.follows_results = bool(answered)


def _past_calls(request: Json) -> Iterator[Json]:
    for message in dicts(request.get("messages")):
        if message.get("role") == "assistant":
            yield from (block for block in dicts(message.get("content")) if block.get("type") == "tool_use")
