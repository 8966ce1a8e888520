"""Reads a Responses request: what it asks of its reply, and the facts that the other modules share."""

from collections import deque
from collections.abc import Iterator

from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import Json, as_dict, as_list, as_str, as_text, dicts
from toolstitch.calls.mending import may_be_mended
from toolstitch.model.facts import RequestFacts, ends_with_the_model
from toolstitch.model.tokens import FRAME_TOKENS, IMAGE_TOKENS, PDF_TOKENS, text_tokens
from toolstitch.model.tools import Tools, shared_tool_list

NAME = "responses"
TOOL_CARRIERS = ("additional_tools", "tool_search_output")
COMPACTION = "compaction"
TRIGGER = "compaction_trigger"
RESULTS = ("function_call_output", "custom_tool_call_output")
_CLIENT_TOOLS = (
    None, "function", "custom", "namespace", "tool_search", "apply_patch", "local_shell", "computer",
    "computer_use_preview",
)  # fmt: skip
_CLIENT_ROLES = ("user", "developer", "system")


def facts_of(request: Json) -> RequestFacts:
    facts = RequestFacts(NAME, as_str(request.get("model")), bool(request.get("stream")), can_abandon_calls=True)
    items = dicts(request.get("input"))
    facts.survey.involves_storage = bool(request.get("previous_response_id") or request.get("conversation"))
    tool_list = facts.survey.tool_list = shared_tool_list(request.get("tools"))
    carried = _read_history(facts, items)
    for tool in tool_list.tools + carried:
        if tool.get("type") == "namespace":
            scope = facts.tools.namespaces.setdefault(as_str(tool.get("name")), Tools())
            for member in dicts(tool.get("tools")):
                scope.add(member.get("name"), member.get("parameters"), member.get("strict"))
        else:
            facts.tools.add(tool.get("name"), tool.get("parameters"), tool.get("strict"))
        if tool.get("type") == "tool_search" or tool.get("defer_loading"):
            facts.has_deferred_tools = True
        if tool.get("type") not in _CLIENT_TOOLS:
            facts.has_hosted_tools = facts.has_unlisted_tools = True
        if tool.get("type") == "tool_search" and request.get("previous_response_id"):
            facts.has_unlisted_tools = True
    facts.has_unlisted_tools = facts.has_unlisted_tools or bool(request.get("prompt"))
    facts.stores_reply, facts.is_background = request.get("store") is not False, bool(request.get("background"))
    facts.changes_stored_state = facts.is_background or bool(request.get("conversation"))
    read_choice(facts, request.get("tool_choice"))
    facts.allows_parallel_calls = request.get("parallel_tool_calls") is not False
    text_format = as_dict(as_dict(request.get("text")).get("format"))
    facts.wants_no_output = wants_no_output(request)
    if text_format.get("type") in ("json_object", "json_schema"):
        wants_logprobs = "message.output_text.logprobs" in as_list(request.get("include"))
        is_prefilled = ends_with_the_model(request.get("input"))
        facts.expect_json(as_dict(text_format.get("schema")), wants_logprobs=wants_logprobs, is_prefilled=is_prefilled)
    _read_last_results(facts, items)
    return facts


def wants_no_output(request: Json) -> bool:
    return as_dict(request.get("prompt_cache_options")).get("prewarm") is True or request.get("generate") is False


def _read_history(facts: RequestFacts, items: list[Json]) -> list[Json]:
    """Returns the tools that its items carry."""
    survey = facts.survey
    carried: list[Json] = []
    # The calls of the latest turn that have no result yet, and whether some of them have one.
    awaited: deque[object] = deque()
    is_among_results = False
    for item in items:
        kind, call_id = item.get("type"), item.get("call_id")
        if type(call_id) is str:
            facts.past_call_ids.add(call_id)
        if kind in RESULTS:
            output = item.get("output")
            if not awaited or awaited.popleft() != call_id or (type(output) is list and _has_an_image(output)):
                survey.is_orderly = False
            is_among_results = bool(awaited)
        elif kind == "function_call" or kind == "custom_tool_call":
            awaited.append(call_id)
            survey.has_argument_text = True
            if is_among_results or type(call_id) is not str:
                survey.is_orderly = False
            if type(arguments := item.get("arguments")) is str and may_be_mended(arguments):
                survey.may_have_mends = True
        else:
            if awaited:
                survey.is_orderly = False
            role = item.get("role")
            if role == "system" or role == "developer":
                survey.has_other_system = True
            if kind in TOOL_CARRIERS:
                carried += dicts(item.get("tools"))
                survey.tool_list = None
            elif kind in (COMPACTION, TRIGGER) or is_reference(item):
                survey.involves_storage = True
    survey.is_orderly = survey.is_orderly and not awaited
    return carried


def _has_an_image(content: object) -> bool:
    return any(part.get("type") == "input_image" for part in dicts(content))


def _read_last_results(facts: RequestFacts, items: list[Json]) -> None:
    answered: set[str] = set()
    has_reached_the_model = False
    for item in reversed(items):
        call_id = as_str(item.get("call_id"))
        is_result = as_str(item.get("type")).endswith("_output")
        if not is_result and item.get("role") not in _CLIENT_ROLES:
            has_reached_the_model = True
            if call_id in answered and "name" in item:
                facts.answered_calls.append((as_str(item["name"]), item.get("arguments", item.get("input"))))
        elif has_reached_the_model:
            break
        elif is_result:
            answered.add(call_id)
    facts.follows_results = bool(answered)


def read_choice(facts: RequestFacts, choice: object) -> None:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        facts.allowed = {as_str(tool.get("name")) for tool in dicts(choice.get("tools"))} - {""}
        choice = choice.get("mode")
    elif isinstance(choice, dict) and choice.get("type") in ("function", "custom"):
        facts.required_tool = as_str(choice.get("name"))
    facts.tools_allowed = choice != "none"
    facts.requires_a_call = choice == "required" or bool(facts.required_tool)


def declared_tools(request: Json) -> Iterator[Json]:
    """Tools come in `tools`, and also inside the input."""
    yield from dicts(request.get("tools"))
    for item in dicts(request.get("input")):
        if item.get("type") in TOOL_CARRIERS:
            yield from dicts(item.get("tools"))


def input_items(request: Json) -> list[Json]:
    given = request.get("input")
    if given is None:
        return []
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if not (isinstance(given, list) and set(map(type, given)) <= {dict}):
        raise bad_request("`input` must be a string or a list of items.", "input")
    return given


def is_reference(item: Json) -> bool:
    """Whether an item only names a stored one. The API lets a reference leave out its `type`, or set it to null."""
    return item.get("type") == "item_reference" or (not item.get("type") and "id" in item and "role" not in item)


def is_the_models(item: Json) -> bool:
    """Whether the model wrote an item: its words, its reasoning or a call."""
    kind = as_str(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


_COUNTED_KEYS = ("text", "name", "arguments", "input", "content", "output", "summary")
_MEDIA_TOKENS = {"input_image": IMAGE_TOKENS, "input_file": PDF_TOKENS}


def estimate_tokens(request: Json) -> int:
    """The answer to `input_tokens`, for an upstream that has no such route."""
    tools = text_tokens(as_text(list(declared_tools(request)) or None))
    return tools + _tokens_in(request.get("instructions")) + _tokens_in(input_items(request))


def _tokens_in(content: object) -> int:
    if isinstance(content, list):
        return sum(map(_tokens_in, content))
    if not isinstance(content, dict):
        return text_tokens(as_str(content))
    media = _MEDIA_TOKENS.get(as_str(content.get("type")), 0)
    return FRAME_TOKENS + media + sum(_tokens_in(content.get(key)) for key in _COUNTED_KEYS)
