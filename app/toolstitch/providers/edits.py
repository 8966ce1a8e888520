"""The changes to a request that a cure can make, and that no quirk makes. Each leaves alone what lacks its fault."""

from collections.abc import Callable
from typing import Any

from toolstitch.base.jsonio import Json, as_count, as_dict, as_str, as_text, dicts, without
from toolstitch.model.view import RequestView, map_list, map_object, map_text
from toolstitch.providers.paths import values_at, with_value_at
from toolstitch.providers.refusals import text_size
from toolstitch.providers.rewrite import output_limit, with_budget_below, with_token_cap
from toolstitch.providers.schemas import everywhere, required_keys

# Takes a request, and the cure's own values.
Edit = Callable[[RequestView, Json, Json], Json]

# Characters to a token: few, for a prompt that must fit, and many, for one that surely does not.
_DENSE, _SPARSE = 3, 6
_TEMPLATE_TOKENS = 256


def room_in(window: int, size: int) -> int:
    """An output limit that should fit behind a prompt of this many characters."""
    return max(window - size // _DENSE - _TEMPLATE_TOKENS, window // 8)


def _fit_window(view: RequestView, request: Json, given: Json) -> Json:
    """Lower a limit that cannot fit. `limit` is what fitted behind an earlier prompt of `size` characters."""
    asked, window, size = output_limit(request), as_count(given.get("window")), text_size(request)
    limit, growth = as_count(given.get("limit")), size - as_count(given.get("size"))
    if limit and growth >= 0 and asked > limit:
        return with_token_cap(request, max(limit - growth // _DENSE, min(limit, window // 8)))
    return with_token_cap(request, room_in(window, size)) if asked + size // _SPARSE > window > 0 else request


def _fit_thinking_budget(view: RequestView, request: Json, given: Json) -> Json:
    return with_budget_below(request, output_limit(request)) if output_limit(request) else request


def _set(view: RequestView, request: Json, given: Json) -> Json:
    for path, value in given.items():
        request = with_value_at(request, path, value)
    return request


def _drop_nulls(view: RequestView, request: Json, given: Json) -> Json:
    def cleaned(fields: Json) -> Json:
        # Null is how Chat says that a turn has only calls.
        kept = ("content",) if "role" in fields else ()
        return {key: value for key, value in fields.items() if value is not None or key in kept}

    return map_list(map_list(cleaned(request), view.history_key, cleaned), "tools", cleaned)


def _require_the_only_tool(view: RequestView, request: Json, given: Json) -> Json:
    name = view.forced_tool(request)
    tools = [tool for tool in dicts(request.get("tools")) if as_dict(tool.get("function", tool)).get("name") == name]
    return {**request, "tools": tools, "tool_choice": "required"} if name and tools else request


def _schema_for_any_object(view: RequestView, request: Json, given: Json) -> Json:
    schema = {"name": "answer", "schema": {"type": "object"}}
    if as_dict(request.get("response_format")).get("type") == "json_object":
        return {**request, "response_format": {"type": "json_schema", "json_schema": schema}}
    if as_dict(as_dict(request.get("text")).get("format")).get("type") == "json_object":
        return with_value_at(request, "text.format", {"type": "json_schema", **schema, "strict": False})
    return request


def _ask_for_json(view: RequestView, request: Json, given: Json) -> Json:
    formats = (*values_at(request, "response_format.type"), *values_at(request, "text.format.type"))
    is_said = "json" in as_text(request.get(view.history_key)).lower()
    return view.with_note(request, "Answer in JSON.") if "json_object" in formats and not is_said else request


def _keep_last_cache_marks(view: RequestView, request: Json, given: Json) -> Json:
    """A later mark covers all that comes before it, so the earliest are missed least."""
    room = as_count(given.get("most")) - ("cache_control" in request)

    def thinned(elements: Any) -> Any:
        nonlocal room
        if not isinstance(elements, list):
            return elements
        kept = []
        for element in reversed(elements):
            if "cache_control" in as_dict(element):
                room -= 1
                element = element if room >= 0 else without(element, "cache_control")
            kept.append(
                {**element, "content": thinned(element["content"])} if "content" in as_dict(element) else element
            )
        return kept[::-1]

    return {
        **request,
        **{key: thinned(request[key]) for key in (view.history_key, "system", "tools") if key in request},
    }


def _describe_tools(view: RequestView, request: Json, given: Json) -> Json:
    return view.map_functions(
        request, lambda tool: {**tool, "description": tool.get("description") or tool.get("name")}
    )


def _shorten_descriptions(view: RequestView, request: Json, given: Json) -> Json:
    most = as_count(given.get("most"))
    return view.map_functions(request, lambda tool: map_text(tool, "description", lambda text: text[:most]))


def _omit_empty_schemas(view: RequestView, request: Json, given: Json) -> Json:
    def omitted(tool: Json) -> Json:
        says_nothing = not any(without(as_dict(tool.get(view.schema_key)), "type", "$schema").values())
        return without(tool, view.schema_key) if says_nothing else tool

    return view.map_functions(request, omitted)


def _drop_repeated_tools(view: RequestView, request: Json, given: Json) -> Json:
    tools = list({as_text(tool): tool for tool in dicts(request.get("tools"))}.values())
    return {**request, "tools": tools} if tools else request


# The history.


def _history_as_a_list(view: RequestView, request: Json, given: Json) -> Json:
    history = request.get(view.history_key)
    return {**request, view.history_key: [view.user(history)]} if isinstance(history, str) else request


def _trim_prefill(view: RequestView, request: Json, given: Json) -> Json:
    entries = view.history(request)
    if not (entries and view.is_the_models(entries[-1]) and (parts := view.parts(entries[-1].get("content")))):
        return request
    trimmed = [*parts[:-1], map_text(parts[-1], "text", str.rstrip)]
    return (
        request
        if trimmed == parts
        else view.with_history(request, [*entries[:-1], {**entries[-1], "content": trimmed}])
    )


def _system_as_user(view: RequestView, request: Json, given: Json) -> Json:
    entries: list[Json] = []
    follows_system = False
    for entry in view.history(request):
        changed = {**entry, "role": "user"} if view.is_system(entry) else entry
        if follows_system and changed.get("role") == "user":
            changed = view.merged(entries.pop(), changed)
        entries.append(changed)
        follows_system = view.is_system(entry)
    return view.with_history(request, entries)


def _begin_with_user(view: RequestView, request: Json, given: Json) -> Json:
    entries = view.history(request)
    first = next((at for at, entry in enumerate(entries) if not view.is_system(entry)), len(entries))
    if first < len(entries) and not view.is_the_models(entries[first]):
        return request
    return view.with_history(request, [*entries[:first], view.user("Begin."), *entries[first:]])


def _end_with_user(view: RequestView, request: Json, given: Json) -> Json:
    entries = view.history(request)
    return view.with_note(request, "Go on.") if entries and view.is_the_models(entries[-1]) else request


def _join_text_parts(view: RequestView, request: Json, given: Json) -> Json:
    def joined(entry: Json) -> Json:
        key = view.result_key if view.is_result(entry) else "content"
        parts = dicts(entry.get(key))
        if not parts or not all(as_str(part.get("type")) in ("text", "input_text", "output_text") for part in parts):
            return entry
        return {**entry, key: "\n\n".join(as_str(part.get("text")) for part in parts)}

    return map_list(request, view.history_key, joined)


def _fill_empty_content(view: RequestView, request: Json, given: Json) -> Json:
    def filled(entry: Json) -> Json:
        key = view.result_key if view.is_result(entry) else "content"
        content = entry.get(key)
        if isinstance(content, list):
            parts = [part for part in dicts(content) if "text" not in part or as_str(part["text"]).strip()]
            content = [filled(part) if part.get("type") == "tool_result" else part for part in parts]
        if key not in entry or view.is_the_models(entry):
            return {**entry, key: content} if content else entry
        return {**entry, key: content or "(empty)"}

    return map_list(request, view.history_key, filled)


def _name_results(view: RequestView, request: Json, given: Json) -> Json:
    names: dict[str, Any] = {}

    def named(entry: Json) -> Json:
        for call in dicts(entry.get("tool_calls")):
            names[as_str(call.get("id"))] = as_dict(call.get("function")).get("name")
        name = names.get(as_str(entry.get("tool_call_id")))
        return {**entry, "name": name} if name and not entry.get("name") else entry

    return map_list(request, view.history_key, named)


# Tool schemas. Each allows what the original allows, and calls are still checked by that.


def _in_schemas(rule: Callable[[Json], Json]) -> Edit:
    def changed(view: RequestView, request: Json, given: Json) -> Json:
        return view.map_functions(
            request, lambda tool: map_object(tool, view.schema_key, lambda schema: everywhere(schema, [rule]))
        )

    return changed


def _require_only_properties(schema: Json) -> Json:
    known = [key for key in required_keys(schema) if key in as_dict(schema.get("properties"))]
    return {**schema, "required": known} if known else without(schema, "required")


def _give_arrays_items(schema: Json) -> Json:
    return {**schema, "items": {}} if schema.get("type") == "array" and "items" not in schema else schema


def _give_types(schema: Json) -> Json:
    if any(key in schema for key in ("type", "anyOf", "oneOf", "allOf", "$ref")):
        return schema
    for keyword, kind in (("properties", "object"), ("items", "array")):
        if keyword in schema:
            return {**schema, "type": kind}
    return {**schema, "anyOf": [{"type": kind} for kind in ("string", "number", "boolean", "object", "array", "null")]}


def _only_text_enums(schema: Json) -> Json:
    values = schema.get("enum")
    is_text = isinstance(values, list) and bool(values) and all(as_str(value) for value in values)
    return schema if is_text else without(schema, "enum")


def _one_type_each(schema: Json) -> Json:
    types = schema.get("type")
    if not isinstance(types, list) or "anyOf" in schema:
        return schema
    of_type = {"array": ("items",), "object": ("properties", "required")}
    branches = [
        {"type": kind, **{key: schema[key] for key in of_type.get(as_str(kind), ()) if key in schema}} for kind in types
    ]
    return {**without(schema, "type", "items", "properties", "required", "additionalProperties"), "anyOf": branches}


EDITS: dict[str, Edit] = {
    "fit_window": _fit_window,
    "fit_thinking_budget": _fit_thinking_budget,
    "set": _set,
    "drop_nulls": _drop_nulls,
    "require_the_only_tool": _require_the_only_tool,
    "schema_for_any_object": _schema_for_any_object,
    "ask_for_json": _ask_for_json,
    "keep_last_cache_marks": _keep_last_cache_marks,
    "describe_tools": _describe_tools,
    "shorten_descriptions": _shorten_descriptions,
    "omit_empty_schemas": _omit_empty_schemas,
    "drop_repeated_tools": _drop_repeated_tools,
    "history_as_a_list": _history_as_a_list,
    "trim_prefill": _trim_prefill,
    "system_as_user": _system_as_user,
    "begin_with_user": _begin_with_user,
    "end_with_user": _end_with_user,
    "join_text_parts": _join_text_parts,
    "fill_empty_content": _fill_empty_content,
    "name_results": _name_results,
    "require_only_properties": _in_schemas(_require_only_properties),
    "give_arrays_items": _in_schemas(_give_arrays_items),
    "give_types": _in_schemas(_give_types),
    "only_text_enums": _in_schemas(_only_text_enums),
    "one_type_each": _in_schemas(_one_type_each),
}
