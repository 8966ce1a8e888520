"""Rewrite a request for a provider's demands. Every rewrite is deterministic, and none changes its input."""

from toolstitch.base.jsonio import Json, without
from toolstitch.providers.call_ids import all_conform, with_conforming_ids
from toolstitch.providers.params import with_accepted_params, with_demands_in_words
from toolstitch.providers.past_arguments import with_object_arguments
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.schemas import with_accepted_schema
from toolstitch.providers.shapes.registry import SHAPES
from toolstitch.model.view import Shape


def adapt(request: Json, api: str, quirks: Quirks) -> Json:
    """A request in the API of that name, as this provider needs it; the same object if it needs no change."""
    if not quirks.model_fields_set:
        return request
    shape = SHAPES[api]
    quirks = _less_what_is_met(shape, request, quirks.on(api))
    adapted = with_demands_in_words(shape, _with_accepted_tools(shape, request, quirks), quirks)
    adapted = shape.with_accepted_history(adapted, quirks)
    if quirks.history_arguments == "object":
        adapted = shape.map_calls(adapted, with_object_arguments)
    adapted = with_conforming_ids(shape, adapted, quirks.call_ids)
    adapted = with_accepted_params(shape, adapted, quirks)
    return request if adapted == request else adapted


def _less_what_is_met(shape: Shape, request: Json, quirks: Quirks) -> Quirks:
    has_rules_for_calls = (quirks.tool_results, quirks.images, quirks.call_ids) != ("keep", "keep", "keep")
    ids = shape.ids_if_orderly(request) if has_rules_for_calls else None
    if ids is None:
        return quirks
    met = {"tool_results": "keep"}
    if quirks.images == "user_only":
        met["images"] = "keep"
    if all_conform(ids, quirks.call_ids):
        met["call_ids"] = "keep"
    return quirks.model_copy(update=met)


def _with_accepted_tools(shape: Shape, request: Json, quirks: Quirks) -> Json:
    if quirks.schema_rules or quirks.drop_schema_keywords:
        request = shape.map_functions(request, lambda tool: with_accepted_schema(tool, shape.schema_key, quirks))
    if quirks.drop_tool_fields:
        request = shape.map_functions(request, lambda tool: without(tool, *quirks.drop_tool_fields))
    return request
