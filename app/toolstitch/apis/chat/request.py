"""Reads a Chat Completions request: what it asks of its reply, and the facts that the other modules share."""

from toolstitch.base.jsonio import Json, as_dict, as_str, dicts
from toolstitch.calls.mending import may_be_mended
from toolstitch.model.facts import RequestFacts, Survey, ends_with_the_model
from toolstitch.model.tools import shared_tool_list

NAME = "chat"
# None of these holds reasoning, and so none holds a mark.
_PLAIN_KEYS = frozenset(("role", "content", "name", "tool_calls", "refusal", "annotations", "audio", "function_call"))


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
    tool_list = facts.survey.tool_list = shared_tool_list(request.get("tools"))
    for tool in tool_list.tools:
        function = _definition(tool)
        facts.tools.add(function.get("name"), function.get("parameters"), function.get("strict"))
        if not function and tool.get("type") not in (None, "function", "custom"):
            facts.has_hosted_tools = facts.has_unlisted_tools = True
        if tool.get("defer_loading"):
            facts.has_deferred_tools = True
    messages = dicts(request.get("messages"))
    _read_history(facts, messages)
    _read_last_results(facts, messages)
    return facts


def wants_no_output(request: Json) -> bool:
    return as_dict(request.get("prompt_cache_options")).get("prewarm") is True


def _read_history(facts: RequestFacts, messages: list[Json]) -> None:
    survey = facts.survey
    ids: list[str] = []
    answered = 0
    survey.may_have_marks = False
    for message in messages:
        role = message.get("role")
        if role == "tool":
            is_awaited = answered < len(ids) and message.get("tool_call_id") == ids[answered]
            content = message.get("content")
            if not is_awaited or "tool_calls" in message or (type(content) is list and _has_an_image(content)):
                survey.is_orderly = False
            answered += 1
        else:
            if answered < len(ids) or "tool_call_id" in message:
                survey.is_orderly = False
            if role == "assistant":
                if not message.keys() <= _PLAIN_KEYS:
                    survey.may_have_marks = True
            elif role == "developer" or (role == "system" and message is not messages[0]):
                survey.has_other_system = True
        if "tool_calls" in message:
            _read_past_calls(survey, message["tool_calls"], ids)
    survey.is_orderly = survey.is_orderly and answered == len(ids)
    facts.past_call_ids = set(ids)


def _read_past_calls(survey: Survey, calls: object, ids: list[str]) -> None:
    if not calls:
        survey.has_empty_calls = True
        return
    survey.has_argument_text = True
    for call in calls if isinstance(calls, list) else ():
        if not isinstance(call, dict):
            survey.is_orderly = False
            continue
        if type(call_id := call.get("id")) is str:
            ids.append(call_id)
        else:
            survey.is_orderly = False
        function = call.get("function")
        arguments = function.get("arguments") if isinstance(function, dict) else None
        if type(arguments) is str and may_be_mended(arguments):
            survey.may_have_mends = True


def _has_an_image(content: object) -> bool:
    return any(part.get("type") == "image_url" for part in dicts(content))


def _read_last_results(facts: RequestFacts, messages: list[Json]) -> None:
    answered: set[str] = set()
    for message in reversed(messages):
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
