"""Reads a Chat Completions request: what it asks of its reply, and the facts that the other modules share."""

from toolstitch.base.jsonio import Json, as_dict, as_list, as_str, dicts
from toolstitch.model.facts import RequestFacts, ends_with_the_model

NAME = "chat"


def facts_of(request: Json) -> RequestFacts:
    facts = RequestFacts(
        NAME,
        model=as_str(request.get("model")),
        stream=bool(request.get("stream")),
        include_usage=bool(as_dict(request.get("stream_options")).get("include_usage")),
        allows_parallel_calls=request.get("parallel_tool_calls") is not False,
        wants_no_output=wants_no_output(request),
    )
    read_choice(facts, request.get("tool_choice"))
    if type(choices := request.get("n")) is int and choices > 1:
        facts.choices = choices
    form = as_dict(request.get("response_format"))
    if form.get("type") in ("json_object", "json_schema"):
        # llama.cpp and Fireworks also take a schema beside the type.
        schema = as_dict(as_dict(form.get("json_schema")).get("schema") or form.get("schema"))
        is_prefilled = ends_with_the_model(request.get("messages"))
        facts.expect_json(schema, wants_logprobs=bool(request.get("logprobs")), is_prefilled=is_prefilled)
    for tool in dicts(request.get("tools")):
        function = _definition(tool)
        facts.tools.add(function.get("name"), function.get("parameters"), function.get("strict"))
        if not function and tool.get("type") not in (None, "function", "custom"):
            facts.has_hosted_tools = facts.has_unlisted_tools = True
        if tool.get("defer_loading"):
            facts.has_deferred_tools = True
    for message in as_list(request.get("messages")):
        if type(message) is dict and "tool_calls" in message:
            for call in as_list(message["tool_calls"]):
                if type(call) is dict and type(call_id := call.get("id")) is str:
                    facts.past_call_ids.add(call_id)
    _read_last_results(facts, as_list(request.get("messages")))
    return facts


def wants_no_output(request: Json) -> bool:
    return as_dict(request.get("prompt_cache_options")).get("prewarm") is True


def _read_last_results(facts: RequestFacts, messages: list[object]) -> None:
    answered: set[str] = set()
    for each in reversed(messages):
        message = as_dict(each)
        role = message.get("role")
        if role in ("tool", "function"):
            facts.follows_results = True
            answered.add(as_str(message.get("tool_call_id")))
        elif role == "assistant":
            for call in dicts(message.get("tool_calls")):
                if as_str(call.get("id")) in answered:
                    _add_answered(facts, _definition(call))
            if answered and message.get("function_call"):
                _add_answered(facts, as_dict(message["function_call"]))
            return


def _add_answered(facts: RequestFacts, function: Json) -> None:
    facts.answered_calls.append((as_str(function.get("name")), function.get("arguments", function.get("input"))))


def _definition(tool: Json) -> Json:
    return as_dict(tool.get("function") or tool.get("custom"))


def read_choice(facts: RequestFacts, choice: object) -> None:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        rule = as_dict(choice.get("allowed_tools")) or choice
        facts.allowed = {as_str((_definition(tool) or tool).get("name")) for tool in dicts(rule.get("tools"))} - {""}
        choice = rule.get("mode")
    elif isinstance(choice, dict):
        facts.required_tool = as_str(_definition(choice).get("name"))
    facts.tools_allowed = choice != "none"
    facts.requires_a_call = choice in ("required", "any") or bool(facts.required_tool)
