"""A Chat Completions request."""

from dataclasses import replace
from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts
from toolstitch.model.call import CUSTOM, FUNCTION
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.shapes import chat_history, chat_reasoning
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


class ChatShape(Shape):
    effort_key = "reasoning_effort"
    image_type = "image_url"

    def map_functions(self, request: Json, change: Change) -> Json:
        return map_list(request, "tools", lambda tool: map_object(tool, "function", change))

    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        def changed(message: Json) -> Json:
            entries = dicts(message.get("tool_calls"))
            if not entries:
                return map_text(message, "tool_call_id", result_id)
            calls = [past_call(entry) for entry in entries]
            return {**message, "tool_calls": list(map(_rewritten, entries, calls, change(calls)))}

        return map_list(request, "messages", changed)

    def ids_if_orderly(self, request: Json) -> list[str] | None:
        ids: list[str] = []
        answered = 0
        for message in self.history(request):
            if message.get("role") == "tool":
                is_awaited = answered < len(ids) and message.get("tool_call_id") == ids[answered]
                if not is_awaited or "tool_calls" in message or self.has_image(message.get("content")):
                    return None
                answered += 1
            elif answered < len(ids) or "tool_call_id" in message:
                return None
            elif calls := message.get("tool_calls"):
                ids += [as_text(call.get("id")) for call in dicts(calls)]
        return ids if answered == len(ids) else None

    def map_names(self, request: Json, rename: Rename) -> Json:
        def named(holder: Json) -> Json:
            return map_text(holder, "name", rename)

        def in_choice(choice: Json) -> Json:
            choice = map_object(self.map_functions(choice, named), "function", named)
            return map_object(choice, "allowed_tools", lambda allowed: self.map_functions(allowed, named))

        request = map_object(self.map_functions(request, named), "tool_choice", in_choice)
        request = self.map_calls(request, lambda calls: [replace(call, name=rename(call.name)) for call in calls])
        return map_list(request, "messages", lambda each: named(each) if each.get("role") == "tool" else each)

    def forced_tool(self, request: Json) -> str | None:
        choice = request.get("tool_choice")
        if not isinstance(choice, dict):
            return "" if choice in ("required", "any") else None
        if choice.get("type") == "allowed_tools":
            return "" if as_dict(choice.get("allowed_tools", choice)).get("mode") == "required" else None
        return as_str(as_dict(choice.get("function") or choice.get("custom")).get("name")) or None

    def with_free_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": "auto"}

    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        form = as_dict(request.get("response_format"))
        if form.get("type") != "json_schema":
            return request, None
        schema = as_dict(form.get("json_schema")).get("schema") or {}
        return {**request, "response_format": {"type": "json_object"}}, schema

    def with_accepted_history(self, request: Json, quirks: Quirks) -> Json:
        return self.with_history(request, chat_history.accepted(self, self.history(request), quirks))

    def to_remember(self, turn: AssistantTurn, encoded: list[Json], quirks: Quirks) -> list[tuple[PastCall, Json]]:
        return [
            (past_call(entry), kept)
            for message in encoded
            for entry, kept in chat_reasoning.to_remember(message, quirks)
        ]

    def with_recalled(self, request: Json, recall: Recall, quirks: Quirks) -> Json:
        messages = self.history(request)
        if not any(message.get("tool_calls") for message in messages):
            return request
        has_tools = self.has_tools(request)
        restored = [
            chat_reasoning.restored(message, lambda entry: recall(past_call(entry)), quirks, has_tools)
            for message in messages
        ]
        return self.with_history(request, restored)


def past_call(entry: Json) -> PastCall:
    function = as_dict(entry.get("function"))
    body = function or as_dict(entry.get("custom"))
    arguments = as_text(body.get("arguments", body.get("input")))
    return PastCall(as_text(entry.get("id")), as_str(body.get("name")), arguments, FUNCTION if function else CUSTOM)


def _rewritten(entry: Json, old: PastCall, new: PastCall) -> Json:
    entry = {**entry, **if_changed("id", old.id, new.id)}
    if old.kind != FUNCTION:
        return entry
    function = {**entry["function"], **if_changed("name", old.name, new.name)}
    if new.arguments or "arguments" in function:
        function["arguments"] = new.arguments
    return {**entry, "function": function}
