"""The response object, with every field that the Open Responses specification requires."""

from dataclasses import replace

from toolstitch.apis.responses.request import NAME
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_count, as_dict, dicts, without
from toolstitch.model.events import Usage, split_counts, with_count

# Each marks ids that no upstream has heard of: those of a native reply that had none, and those of a translated one.
OWN_PREFIX = "resp_ts_"
BRIDGED_PREFIX = "resp_bridge_"
_DEFAULTS: Json = {
    "previous_response_id": None,
    "instructions": None,
    "parallel_tool_calls": True,
    "temperature": 1,
    "top_p": 1,
    "presence_penalty": 0,
    "frequency_penalty": 0,
    "top_logprobs": 0,
    "max_output_tokens": None,
    "max_tool_calls": None,
    "store": True,
    "background": False,
    "service_tier": "default",
    "metadata": {},
    "safety_identifier": None,
    "prompt_cache_key": None,
    "user": None,
}
ANNOTATION_TYPES = ("url_citation", "file_citation", "container_file_citation", "file_path")
_CODES = {"400": "invalid_prompt", "422": "invalid_prompt", "429": "rate_limit_exceeded"}
_FUNCTION_DEFAULTS = {"description": None, "parameters": None, "strict": None}


def new_response(request: Json) -> Json:
    tools = dicts(request.get("tools"))
    text = {key: value for key, value in as_dict(request.get("text")).items() if value is not None}
    return {
        "id": fresh_id(BRIDGED_PREFIX),
        **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
        **{key: default if request.get(key) is None else request[key] for key, default in _DEFAULTS.items()},
        "tools": [{**_FUNCTION_DEFAULTS, **tool} if tool.get("type") == "function" else tool for tool in tools],
        "tool_choice": _echoed_choice(request.get("tool_choice") or "auto"),
        "truncation": "disabled",
        "text": {**text, "format": {"type": "text", **as_dict(text.get("format"))}},
        "reasoning": {"effort": None, "summary": None, **as_dict(request.get("reasoning"))},
    }


def with_named_code(error: Json) -> Json:
    """A response's error, with one of this API's codes where the upstream gave only a number."""
    code = str(error["code"])
    return {**error, "code": _CODES.get(code, "server_error")} if code.isdigit() else error


def _echoed_choice(choice: object) -> object:
    if isinstance(choice, dict) and choice.get("type") == "allowed_tools":
        return {**choice, "mode": choice.get("mode") or "auto"}
    return choice


# Usage under the Responses keys.

# Some upstreams use Chat's names.
_RENAMED = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "prompt_tokens_details": "input_tokens_details",
    "completion_tokens_details": "output_tokens_details",
}
# Strict clients require this count in a details object that is present.
_DETAIL_COUNTS = {"input_tokens_details": "cached_tokens", "output_tokens_details": "reasoning_tokens"}
_KEYS = ("total_tokens", *_RENAMED.values())


def read_usage(stated: Json) -> Usage:
    native = _in_standard_form(stated)
    input_details = as_dict(native.get("input_tokens_details"))
    output_details = as_dict(native.get("output_tokens_details"))
    return replace(
        split_counts(native["input_tokens"], native["output_tokens"], input_details, output_details),
        total=native["total_tokens"],
        extras=without(native, *_KEYS),
        source=NAME,
        native=native,
    )


def write_usage(usage: Usage) -> Json:
    if usage.source == NAME:
        return usage.native
    input_details = with_count(usage.input_details, "cached_tokens", usage.cached)
    return {
        **usage.extras,
        "input_tokens": usage.input,
        "input_tokens_details": with_count(input_details, "cache_write_tokens", usage.cache_written),
        "output_tokens": usage.output,
        "output_tokens_details": with_count(usage.output_details, "reasoning_tokens", usage.reasoning),
        "total_tokens": usage.total,
    }


def _in_standard_form(stated: Json) -> Json:
    filled = {key: value for key, value in stated.items() if value not in (None, {})}
    fields = {_RENAMED[key]: value for key, value in filled.items() if key in _RENAMED}
    fields.update(without(filled, *_RENAMED))
    for key in ("input_tokens", "output_tokens"):
        fields[key] = as_count(fields.get(key))
    fields["total_tokens"] = as_count(fields.get("total_tokens")) or fields["input_tokens"] + fields["output_tokens"]
    for key, count in _DETAIL_COUNTS.items():
        if key in fields:
            fields[key] = {**as_dict(fields[key]), count: as_count(as_dict(fields[key]).get(count))}
    return fields
