"""A Responses request. Hosted tools and their items are left as they are."""

from dataclasses import replace
from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts
from toolstitch.model.call import CUSTOM, FUNCTION
from toolstitch.model.conversation import AssistantTurn, PastCall, Reasoning
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.shapes import responses_history
from toolstitch.providers.shapes.responses_history import is_call, is_result, runs
from toolstitch.model.view import (
    Change,
    ChangeCalls,
    Recall,
    Rename,
    Shape,
    if_changed,
    map_list,
    map_object,
    map_text,
)

_TOOL_CARRIERS = ("additional_tools", "tool_search_output")


class ResponsesShape(Shape):
    history_key = "input"
    effort_holder = "reasoning"
    text_type = "input_text"
    image_type = "input_image"

    def map_functions(self, request: Json, change: Change) -> Json:
        def changed(tool: Json) -> Json:
            if tool.get("type") == "namespace":
                return map_list(tool, "tools", changed)
            return change(tool) if tool.get("type") == FUNCTION else tool

        return _map_tools(request, changed)

    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        items: list[Json] = []
        for run in runs(self.history(request)):
            calls = [_past_call(item) for item in run if is_call(item)]
            changes = zip(calls, change(calls) if calls else [], strict=True)
            for item in run:
                if is_call(item):
                    item = _rewritten(item, *next(changes))
                items.append(map_text(item, "call_id", result_id) if is_result(item) else item)
        return self.with_history(request, items)

    def ids_if_orderly(self, request: Json) -> list[str] | None:
        ids: list[str] = []
        answered = 0
        is_among_results = False
        for item in self.history(request):
            if is_result(item):
                is_awaited = answered < len(ids) and item.get("call_id") == ids[answered]
                if not is_awaited or self.has_image(item.get("output")):
                    return None
                answered += 1
                is_among_results = answered < len(ids)
            elif is_among_results:
                return None
            elif is_call(item):
                ids.append(as_text(item.get("call_id")))
            elif answered < len(ids):
                return None
        return ids if answered == len(ids) else None

    def map_names(self, request: Json, rename: Rename) -> Json:
        def named(holder: Json) -> Json:
            # A server that knows namespaces makes the names inside them itself.
            is_plain = holder.get("type") in (FUNCTION, "function_call") and not holder.get("namespace")
            return map_text(holder, "name", rename) if is_plain else holder

        request = map_object(request, "tool_choice", lambda choice: map_list(named(choice), "tools", named))
        return map_list(_map_tools(request, named), "input", named)

    def forced_tool(self, request: Json) -> str | None:
        choice = request.get("tool_choice")
        if not isinstance(choice, dict):
            return "" if choice == "required" else None
        if choice.get("type") in (FUNCTION, CUSTOM):
            return as_str(choice.get("name"))
        return "" if choice.get("mode") == "required" else None

    def with_free_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": "auto"}

    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        form = as_dict(as_dict(request.get("text")).get("format"))
        if form.get("type") != "json_schema":
            return request, None
        return {**request, "text": {**request["text"], "format": {"type": "json_object"}}}, form.get("schema") or {}

    def has_tools(self, request: Json) -> bool:
        is_carried = any(item.get("type") in _TOOL_CARRIERS for item in self.history(request))
        return bool(request.get("tools") or request.get("prompt")) or is_carried

    def is_whole(self, request: Json) -> bool:
        if request.get("previous_response_id") or request.get("conversation"):
            return False
        return not any(item.get("type") == "item_reference" or item.keys() == {"id"} for item in self.history(request))

    def user(self, content: Any) -> Json:
        return {"type": "message", "role": "user", "content": self.parts(content)}

    def with_note(self, request: Json, note: str) -> Json:
        if isinstance(request.get("input"), str):
            return {**request, "input": self.joined([request["input"], note])}
        return super().with_note(request, note)

    def with_accepted_history(self, request: Json, quirks: Quirks) -> Json:
        return responses_history.accepted(self, request, quirks)

    def to_remember(self, turn: AssistantTurn, encoded: list[Json], quirks: Quirks) -> list[tuple[PastCall, Json]]:
        # Not from `encoded`, whose items have lost the ids that some servers demand.
        items = [part.state.fields for part in turn.parts if isinstance(part, Reasoning) and part.state]
        items = [item for item in items if _holds_reasoning(item)]
        return [(turn.calls[0], {"items": items})] if items and quirks.restores_reasoning else []

    def with_recalled(self, request: Json, recall: Recall, quirks: Quirks) -> Json:
        if not (quirks.restores_reasoning and self.is_whole(request)):
            return request
        items: list[Json] = []
        for run in runs(self.history(request)):
            calls = [_past_call(item) for item in run if is_call(item)]
            if calls and not any(map(_holds_reasoning, run)):
                recalled = [item for call in calls for item in dicts(recall(call).get("items"))]
                if reasoning := recalled or _placeholder(quirks):
                    run = [*reasoning, *(item for item in run if item.get("type") != "reasoning")]
            items += run
        return self.with_history(request, items)


def _map_tools(request: Json, change: Change) -> Json:
    def carried(item: Json) -> Json:
        return map_list(item, "tools", change) if item.get("type") in _TOOL_CARRIERS else item

    return map_list(map_list(request, "tools", change), "input", carried)


def _past_call(item: Json) -> PastCall:
    call = PastCall(as_text(item.get("call_id")), as_str(item.get("name")), as_text(item.get("arguments")))
    return call if item["type"] == "function_call" else replace(call, arguments=as_text(item.get("input")), kind=CUSTOM)


def _rewritten(item: Json, old: PastCall, new: PastCall) -> Json:
    item = {**item, **if_changed("call_id", old.id, new.id)}
    return {**item, "arguments": new.arguments} if old.kind == FUNCTION and new.arguments else item


def _holds_reasoning(item: Json) -> bool:
    """A summary is for people. No model reads it back."""
    return item.get("type") == "reasoning" and bool(item.get("content") or item.get("encrypted_content"))


def _placeholder(quirks: Quirks) -> list[Json]:
    text = quirks.reasoning_placeholder
    if text is None or quirks.reasoning_content != "restore":
        return []
    return [{"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]}]
