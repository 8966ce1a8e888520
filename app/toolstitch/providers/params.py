"""A request's top-level parameters, as a provider takes them."""

from toolstitch.base.jsonio import Json, as_dict, as_text, without
from toolstitch.providers.quirks import Quirks
from toolstitch.model.view import Shape

# No list of allowed parameters can do without these.
_ESSENTIAL = ("model", "stream", "tools", "tool_choice")


def with_accepted_params(shape: Shape, request: Json, quirks: Quirks) -> Json:
    if quirks.empty_tools == "omit" and not shape.has_tools(request):
        request = without(request, "tools", "tool_choice", "parallel_tool_calls")
    if not quirks.upstream_streaming and request.get("stream") and shape.has_tools(request):
        # Asked for no stream, a job in the background would answer before it had begun.
        request = request if request.get("background") else {**without(request, "stream_options"), "stream": False}
    request = _renamed(without(request, *quirks.drop_params), quirks.rename_params)
    if quirks.allow_params:
        allowed = {*_ESSENTIAL, shape.history_key, *quirks.allow_params}
        request = {key: value for key, value in request.items() if key in allowed}
    request = {**request, **quirks.set_params}
    if shape.forced_tool(request) is not None:
        request = {**request, **quirks.forced_params}
    return _with_accepted_effort(shape, request, quirks)


def with_demands_in_words(shape: Shape, request: Json, quirks: Quirks) -> Json:
    """What the provider cannot enforce, the model is asked for. The supervisor still checks the choice."""
    if quirks.json_schema == "json_object":
        request, schema = shape.without_json_schema(request)
        if schema is not None:
            request = shape.with_note(request, f"Answer with one JSON object that fits this schema: {as_text(schema)}")
    tool = shape.forced_tool(request)
    if quirks.forced_choice == "keep" or tool is None or not shape.has_tools(request):
        return request
    note = f"Reply with a call to the tool {tool}." if tool else "Reply with a tool call."
    return shape.with_note(shape.with_free_choice(request), note)


def _renamed(request: Json, names: dict[str, str]) -> Json:
    for old, new in names.items():
        if old in request:
            value, request = request[old], without(request, old)
            if request.get(new) is None:
                request = {**request, new: value}
    return request


def _with_accepted_effort(shape: Shape, request: Json, quirks: Quirks) -> Json:
    holder = as_dict(request.get(shape.effort_holder)) if shape.effort_holder else request
    asked = holder.get(shape.effort_key)
    if not isinstance(asked, str):
        return request
    effort = quirks.efforts.get(asked, quirks.efforts.get("*", asked))
    if quirks.effort_without_thinking == "drop" and as_dict(request.get("thinking")).get("type") == "disabled":
        effort = None
    holder = without(holder, shape.effort_key) if effort is None else {**holder, shape.effort_key: effort}
    if not shape.effort_holder:
        return holder
    return {**request, shape.effort_holder: holder} if holder else without(request, shape.effort_holder)
