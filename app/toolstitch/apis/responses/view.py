"""Reads and edits a Responses request in its wire form. Hosted tools and their items stay as they are."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from toolstitch.apis.responses.forms import CUSTOM_CALL, FUNCTION_CALL
from toolstitch.apis.responses.request import RESULTS, TOOL_CARRIERS, is_reference, is_the_models, read_choice
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts
from toolstitch.model.call import CUSTOM, FUNCTION
from toolstitch.model.conversation import AssistantTurn, PastCall, Reasoning
from toolstitch.model.facts import RequestFacts
from toolstitch.model.view import (
    Change,
    ChangeCalls,
    Recall,
    Rename,
    RequestView,
    Segment,
    WantedState,
    if_changed,
    map_list,
    map_object,
    map_text,
)


class ResponsesView(RequestView):
    """Each message, call, result and piece of reasoning is an item, and the upstream may hold the earlier ones."""

    history_key = "input"
    system_key = "instructions"
    effort_holder = "reasoning"
    text_type = "input_text"
    image_type = "input_image"
    result_key = "output"

    def has_tools(self, request: Json) -> bool:
        is_carried = any(item.get("type") in TOOL_CARRIERS for item in self.history(request))
        return bool(request.get("tools") or request.get("prompt")) or is_carried

    def map_functions(self, request: Json, change: Change) -> Json:
        def changed(tool: Json) -> Json:
            if tool.get("type") == "namespace":
                return map_list(tool, "tools", changed)
            return change(tool) if tool.get("type") == FUNCTION else tool

        return _map_tools(request, changed)

    def map_names(self, request: Json, rename: Rename) -> Json:
        def named(holder: Json) -> Json:
            # A server that knows namespaces makes the names inside them itself.
            is_plain = holder.get("type") in (FUNCTION, FUNCTION_CALL) and not holder.get("namespace")
            return map_text(holder, "name", rename) if is_plain else holder

        request = map_object(request, "tool_choice", lambda choice: map_list(named(choice), "tools", named))
        return map_list(_map_tools(request, named), "input", named)

    def read_choice(self, facts: RequestFacts, choice: object) -> None:
        read_choice(facts, choice)

    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        form = as_dict(as_dict(request.get("text")).get("format"))
        if form.get("type") != "json_schema":
            return request, None
        return {**request, "text": {**request["text"], "format": {"type": "json_object"}}}, form.get("schema") or {}

    def is_whole(self, request: Json) -> bool:
        return not (_continues(request) or any(map(is_reference, self.history(request))))

    def with_note(self, request: Json, note: str) -> Json:
        if isinstance(request.get("input"), str):
            return {**request, "input": self.joined([request["input"], note])}
        return super().with_note(request, note)

    def is_system(self, entry: Json) -> bool:
        return super().is_system(entry) and entry.get("type", "message") == "message"

    def with_system_joined(self, request: Json, count: int, upstream_stores: bool) -> tuple[Json, int]:
        """Join them to `instructions` if there are any, since a server makes a system message of those too."""
        if _continues(request):
            return request, 0
        if not request.get("instructions"):
            return super().with_system_joined(request, count, upstream_stores)
        items = self.history(request)
        texts = [part.get("text") for item in items[:count] for part in self.parts(item.get("content"))]
        # A stored conversation keeps its items, and forgets its instructions.
        is_stored = upstream_stores and request.get("store") is not False
        if is_stored or count == len(items) or not all(isinstance(text, str) for text in texts):
            return request, 0
        return {**request, "instructions": self.joined([request["instructions"], *texts]), "input": items[count:]}, 0

    def is_the_models(self, entry: Json) -> bool:
        return is_the_models(entry)

    def without_reasoning_text(self, entry: Json) -> Json | None:
        # An item that the upstream knows by its id or its ciphertext belongs with the calls after it.
        is_text = entry.get("type") == "reasoning" and entry.get("content") and not entry.get("encrypted_content")
        return None if is_text else entry

    def without_empty_content(self, entry: Json) -> Json | None:
        if entry.get("role") != "assistant":
            return entry
        content = entry.get("content")
        if isinstance(content, list):
            content = [part for part in content if as_dict(part).get("text") != ""]
        return entry if content else None

    def in_form(self, entry: Json, rules: Collection[str]) -> Json | None:
        if "readable_reasoning" in rules and entry.get("type") == "reasoning" and not entry.get("content"):
            return None
        if "typed_items" in rules and entry.get("role") == "assistant":
            content = entry.get("content")
            entry = {**entry, **(self.assistant(content) if isinstance(content, str) else {"type": "message"})}
        if "no_nulls" in rules:
            return {key: value for key, value in entry.items() if value is not None}
        return entry

    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        items: list[Json] = []
        for run in _runs(self.history(request)):
            calls = [_past_call(item) for item in run if _is_call(item)]
            changes = zip(calls, change(calls) if calls else [], strict=True)
            for item in run:
                if _is_call(item):
                    item = _rewritten(item, *next(changes))
                items.append(map_text(item, "call_id", result_id) if self.is_result(item) else item)
        return self.with_history(request, items)

    def past_arguments(self, request: Json) -> list[str]:
        items = dicts(request.get("input"))
        return [as_str(item.get("arguments")) for item in items if item.get("type") == FUNCTION_CALL]

    def is_result(self, entry: Json) -> bool:
        return entry.get("type") in RESULTS

    def segments(self, entries: list[Json]) -> list[Segment]:
        # The result of an asynchronous call may come at any time, and some outputs are notices that answer no call.
        unbound = {as_text(item.get("call_id")) for item in entries if _is_call(item) and item.get("async")} | {""}
        segments: list[Segment] = []
        for run in _runs(entries):
            if is_the_models(run[0]):
                calls = [(as_text(item.get("call_id")), item) for item in run if _is_call(item)]
                segments.append(Segment(run, [(call_id, item) for call_id, item in calls if call_id not in unbound]))
                continue
            for item in run:
                call_id = as_text(item.get("call_id"))
                is_bound = self.is_result(item) and call_id not in unbound
                segments.append(Segment([item], answers=call_id if is_bound else None))
        return segments

    def failed_result(self, call: Json, text: str) -> Json:
        return {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": text}

    def to_remember(self, turn: AssistantTurn, encoded: list[Json], wanted: WantedState) -> list[tuple[PastCall, Json]]:
        # Not from `encoded`, whose items have lost the ids that some servers demand.
        items = [part.state.fields for part in turn.parts if isinstance(part, Reasoning) and part.state]
        items = [item for item in items if _holds_reasoning(item)]
        return [(turn.calls[0], {"items": items})] if items and wanted.reasoning else []

    def with_recalled(self, request: Json, recall: Recall, wanted: WantedState) -> Json:
        if not (wanted.reasoning and self.is_whole(request)):
            return request
        items: list[Json] = []
        for run in _runs(self.history(request)):
            calls = [_past_call(item) for item in run if _is_call(item)]
            if calls and not any(map(_holds_reasoning, run)):
                recalled = [item for call in calls for item in dicts(recall(call).get("items"))]
                if reasoning := recalled or _placeholder(wanted.reasoning_placeholder):
                    run = [*reasoning, *(item for item in run if item.get("type") != "reasoning")]
            items += run
        return self.with_history(request, items)

    def assistant(self, text: str) -> Json:
        words = {"type": "output_text", "text": text, "annotations": []}
        return {"type": "message", "role": "assistant", "content": [words]}

    def user(self, content: Any) -> Json:
        return {"type": "message", "role": "user", "content": self.parts(content)}


def _continues(request: Json) -> bool:
    return bool(request.get("previous_response_id") or request.get("conversation"))


def _is_call(item: Json) -> bool:
    return item.get("type") in (FUNCTION_CALL, CUSTOM_CALL)


def _runs(items: list[Json]) -> Iterator[list[Json]]:
    """The items of each model turn, and those between two turns."""
    return (list(run) for _, run in groupby(items, is_the_models))


def _map_tools(request: Json, change: Change) -> Json:
    def carried(item: Json) -> Json:
        return map_list(item, "tools", change) if item.get("type") in TOOL_CARRIERS else item

    return map_list(map_list(request, "tools", change), "input", carried)


def _past_call(item: Json) -> PastCall:
    call = PastCall(as_text(item.get("call_id")), as_str(item.get("name")), as_text(item.get("arguments")))
    return call if item["type"] == FUNCTION_CALL else replace(call, arguments=as_text(item.get("input")), kind=CUSTOM)


def _rewritten(item: Json, old: PastCall, new: PastCall) -> Json:
    item = {**item, **if_changed("call_id", old.id, new.id)}
    return {**item, "arguments": new.arguments} if old.kind == FUNCTION and new.arguments else item


def _holds_reasoning(item: Json) -> bool:
    """A summary is for people. No model reads it back."""
    return item.get("type") == "reasoning" and bool(item.get("content") or item.get("encrypted_content"))


def _placeholder(text: str | None) -> list[Json]:
    if text is None:
        return []
    return [{"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]}]
