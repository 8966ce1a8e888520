"""Reads a Messages request: what it asks of its reply, how many tokens it may have, and its effort."""

from typing import Any

from toolstitch.base.errors import bad_request
from toolstitch.base.jsonio import Json, as_count, as_dict, as_str, as_text, dicts
from toolstitch.model.facts import RequestFacts, ends_with_the_model
from toolstitch.model.tokens import FRAME_TOKENS, IMAGE_TOKENS, PDF_TOKENS, text_tokens
from toolstitch.model.tools import shared_tool_list

NAME = "messages"
THINKING_TYPES = ("thinking", "redacted_thinking")


def facts_of(request: Json) -> RequestFacts:
    facts = RequestFacts(NAME, as_str(request.get("model")), bool(request.get("stream")))
    tool_list = facts.survey.tool_list = shared_tool_list(request.get("tools"))
    for tool in tool_list.tools:
        facts.tools.add(tool.get("name"), tool.get("input_schema"), tool.get("strict"))
        if "name" not in tool:
            # A whole set of tools, which only the upstream can list.
            facts.has_unlisted_tools = True
        if tool.get("defer_loading") or as_str(tool.get("type")).startswith("tool_search"):
            facts.has_deferred_tools = True
    # Code that runs in a container goes on from where the last request left it.
    facts.changes_stored_state = bool(request.get("container"))
    read_choice(facts, request.get("tool_choice"))
    facts.wants_no_output = wants_no_output(request)
    if form := output_format(request):
        is_prefilled = ends_with_the_model(request.get("messages"))
        facts.expect_json(as_dict(form.get("schema")), wants_logprobs=False, is_prefilled=is_prefilled)
    messages = dicts(request.get("messages"))
    _read_history(facts, messages)
    _read_last_results(facts, messages)
    return facts


def read_choice(facts: RequestFacts, given: object) -> None:
    choice = as_dict(given)
    facts.tools_allowed = choice.get("type") != "none"
    facts.requires_a_call = choice.get("type") in ("any", "tool")
    if choice.get("type") == "tool":
        facts.required_tool = as_str(choice.get("name"))
    facts.allows_parallel_calls = choice.get("disable_parallel_tool_use") is not True


def output_format(request: Json) -> Json:
    return as_dict(as_dict(request.get("output_config")).get("format") or request.get("output_format"))


def blocks_in(message: Json, *types: str) -> list[Json]:
    return [block for block in dicts(message.get("content")) if block.get("type") in types]


def wants_no_output(request: Json) -> bool:
    return request.get("max_tokens") == 0


def _read_history(facts: RequestFacts, messages: list[Json]) -> None:
    survey = facts.survey
    ids: list[str] = []
    answered = 0
    for message in messages:
        awaited = len(ids)
        role, content = message.get("role"), message.get("content")
        if role == "system":
            survey.has_other_system = True
        for block in content if isinstance(content, list) else ():
            kind = block.get("type") if isinstance(block, dict) else None
            if kind == "tool_result":
                is_awaited = role == "user" and answered < awaited and block.get("tool_use_id") == ids[answered]
                if not is_awaited or (type(block.get("content")) is list and blocks_in(block, "image")):
                    survey.is_orderly = False
                answered += 1
            elif answered < awaited:
                survey.is_orderly = False
            if kind == "tool_use":
                if role == "assistant" and type(call_id := block.get("id")) is str:
                    ids.append(call_id)
                else:
                    survey.is_orderly = False
                if type(block.get("input")) is not dict:
                    survey.has_argument_text = True
        if answered < awaited:
            survey.is_orderly = False
    survey.is_orderly = survey.is_orderly and answered == len(ids)
    facts.past_call_ids = set(ids)


def _read_last_results(facts: RequestFacts, messages: list[Json]) -> None:
    answered: set[str] = set()
    has_reached_the_model = False
    for message in reversed(messages):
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


# How many tokens a request may have, where the upstream does not say.

_TEXT_KEYS = ("text", "thinking", "name", "title", "context", "content")


def estimate_tokens(request: Json) -> int:
    """The answer to `count_tokens`, for an upstream that has no such route."""
    if not isinstance(request.get("messages"), list):
        raise bad_request("`messages` must be a list of messages.", "messages")
    return request_tokens(request)


def request_tokens(request: Json) -> int:
    tools = text_tokens(as_text(request.get("tools") or None))
    return tools + _content_tokens(request.get("system")) + _content_tokens(request.get("messages"))


def _content_tokens(content: Any) -> int:
    if isinstance(content, str):
        return text_tokens(content)
    if isinstance(content, list):
        return sum(map(_content_tokens, content))
    if isinstance(content, dict):
        return FRAME_TOKENS + _block_tokens(content)
    return 0


def _block_tokens(block: Json) -> int:
    if block.get("type") == "image":
        return IMAGE_TOKENS
    tokens = sum(_content_tokens(block.get(key)) for key in _TEXT_KEYS) + text_tokens(as_text(block.get("input")))
    if block.get("type") != "document":
        return tokens
    source = as_dict(block.get("source"))
    if source.get("type") in ("text", "content"):
        return tokens + _content_tokens(source.get("data") or source.get("content"))
    return tokens + PDF_TOKENS


# Between a budget of thinking tokens and the other APIs' levels of effort.

BUDGETS = {"minimal": 1024, "low": 1024, "medium": 8192, "high": 24576, "xhigh": 24576, "max": 24576}
SMALLEST_BUDGET = 1024
ADAPTIVE_EFFORTS = {**{level: level for level in BUDGETS}, "minimal": "low"}
# Most servers of the other APIs refuse any level but these.
_LEVELS = ("low", "medium", "high")


def effort_of(request: Json) -> str:
    thinking = as_dict(request.get("thinking"))
    if thinking.get("type") == "disabled":
        return ""
    stated = as_str(as_dict(request.get("output_config")).get("effort"))
    budget = BUDGETS.get(stated) or as_count(thinking.get("budget_tokens"))
    if not budget:
        return ""
    return next((level for level in _LEVELS if budget <= BUDGETS[level]), _LEVELS[-1])
