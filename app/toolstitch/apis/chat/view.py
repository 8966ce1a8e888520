"""Reads and edits a Chat Completions request in its wire form."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from toolstitch.apis.chat.request import read_choice
from toolstitch.base.jsonio import Json, as_dict, as_list, as_str, as_text, dicts, without
from toolstitch.model.call import CUSTOM, FUNCTION
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.model.facts import RequestFacts
from toolstitch.model.provenance import unsigned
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

# The reader keeps the signature of a `thinking` part here.
_PART_SIGNATURE = "reasoning_signature"


class ChatView(RequestView):
    """A turn is one message, with its calls and reasoning in fields. Each result is a message of its own."""

    effort_key = "reasoning_effort"
    image_type = "image_url"

    def map_functions(self, request: Json, change: Change) -> Json:
        return map_list(request, "tools", lambda tool: map_object(tool, "function", change))

    def map_names(self, request: Json, rename: Rename) -> Json:
        def named(holder: Json) -> Json:
            return map_text(holder, "name", rename)

        def in_choice(choice: Json) -> Json:
            choice = map_object(self.map_functions(choice, named), "function", named)
            return map_object(choice, "allowed_tools", lambda allowed: self.map_functions(allowed, named))

        request = map_object(self.map_functions(request, named), "tool_choice", in_choice)
        request = self.map_calls(request, lambda calls: [replace(call, name=rename(call.name)) for call in calls])
        return map_list(request, "messages", lambda each: named(each) if each.get("role") == "tool" else each)

    def read_choice(self, facts: RequestFacts, choice: object) -> None:
        read_choice(facts, choice)

    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        form = as_dict(request.get("response_format"))
        if form.get("type") != "json_schema":
            return request, None
        schema = as_dict(form.get("json_schema")).get("schema") or {}
        return {**request, "response_format": {"type": "json_object"}}, schema

    def without_reasoning_text(self, entry: Json) -> Json:
        return without(entry, "reasoning_content")

    def without_empty_content(self, entry: Json) -> Json | None:
        if not any(value for key, value in entry.items() if key not in ("role", "name")):
            return None
        return {**entry, "content": None} if entry.get("content") in ("", []) else entry

    def without_reasoning_details(self, entry: Json) -> Json:
        return without(entry, "reasoning_details")

    def without_empty_calls(self, entry: Json) -> Json:
        return entry if entry.get("tool_calls") else without(entry, "tool_calls")

    def with_reasoning_in(self, entry: Json, place: str, drops_text: bool) -> Json:
        text = as_str(entry.get("reasoning")) or as_str(entry.get("reasoning_content"))
        if place == "reasoning":
            return {**without(entry, "reasoning_content"), **({"reasoning": text} if text else {})}
        signature = {"signature": entry[_PART_SIGNATURE]} if entry.get(_PART_SIGNATURE) else {}
        entry = without(entry, "reasoning", "reasoning_content", _PART_SIGNATURE)
        has_the_part = any(part.get("type") == "thinking" for part in dicts(entry.get("content")))
        if not text or drops_text or has_the_part:
            return entry
        thinking = {"type": "thinking", "thinking": [self.text(text)], **signature}
        return {**entry, "content": [thinking, *self.parts(entry.get("content"))]}

    def with_only_fields(self, entry: Json, by_role: Mapping[str, list[str]]) -> Json:
        role = "system" if self.is_system(entry) else as_str(entry.get("role"))
        if role in by_role:
            if entry.get("refusal") and not entry.get("content") and "refusal" not in by_role[role]:
                entry = {**entry, "content": as_text(entry["refusal"])}
            entry = _only(entry, ["role", "content", *by_role[role]])
        if "tool_call" not in by_role:
            return entry

        def known(call: Json) -> Json:
            call = _only(call, ["id", "type", "function", "custom", *by_role["tool_call"]])
            return map_object(call, "function", lambda function: _only(function, ["name", "arguments"]))

        return map_list(entry, "tool_calls", known)

    def in_form(self, entry: Json, rules: Collection[str]) -> Json:
        content = entry.get("content")
        if "text_as_string" in rules and isinstance(content, list):
            parts = self.parts(content)
            if all(part.get("type") == "text" for part in parts):
                entry = {**entry, "content": "\n".join(as_str(part.get("text")) for part in parts)}
        if "no_nulls" in rules:
            return _only(entry, list(entry))
        return entry

    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        def changed(message: Json) -> Json:
            entries = dicts(message.get("tool_calls"))
            if not entries:
                return map_text(message, "tool_call_id", result_id)
            calls = [_past_call(entry) for entry in entries]
            return {**message, "tool_calls": list(map(_rewritten, entries, calls, change(calls)))}

        return map_list(request, "messages", changed)

    def with_unsigned_calls(self, request: Json, arguments: set[str]) -> Json:
        def changed(entry: Json) -> Json:
            return unsigned(entry) if _past_call(entry).arguments in arguments else entry

        return map_list(request, "messages", lambda message: map_list(message, "tool_calls", changed))

    def past_arguments(self, request: Json) -> list[str]:
        found: list[str] = []
        for message in as_list(request.get("messages")):
            if isinstance(message, dict) and (entries := message.get("tool_calls")):
                found += [as_str(as_dict(entry.get("function")).get("arguments")) for entry in dicts(entries)]
        return found

    def is_result(self, entry: Json) -> bool:
        return entry.get("role") == "tool"

    def segments(self, entries: list[Json]) -> list[Segment]:
        segments: list[Segment] = []
        for message in entries:
            calls = [(as_text(call.get("id")), call) for call in dicts(message.get("tool_calls"))]
            if self.is_result(message):
                segments.append(Segment([message], answers=as_text(message.get("tool_call_id"))))
            elif self.is_the_models(message) and not calls and segments and segments[-1].calls:
                # After the results, these words would end the history, and read as the start of the next reply.
                segments[-1].entries = [self.merged(segments[-1].entries[0], message)]
            else:
                segments.append(Segment([message], calls))
        return segments

    def failed_result(self, call: Json, text: str) -> Json:
        return {"role": "tool", "tool_call_id": call.get("id"), "content": text}

    def as_one_turn(self, neighbours: list[Json]) -> list[Json]:
        if len(neighbours) == 1 or not self.is_the_models(neighbours[0]):
            return super().as_one_turn(neighbours)
        turn = {key: value for message in neighbours for key, value in message.items() if value}
        turn["content"] = self.merged(*neighbours)["content"]
        if calls := [call for message in neighbours for call in dicts(message.get("tool_calls"))]:
            turn["tool_calls"] = calls
        return [turn]

    def to_remember(self, turn: AssistantTurn, encoded: list[Json], wanted: WantedState) -> list[tuple[PastCall, Json]]:
        kept = []
        for message in encoded:
            message = {**message, "reasoning_content": message.get("reasoning_content") or message.get("reasoning")}
            fields = {key: message[key] for key in _wanted_fields(wanted) if message.get(key)}
            for call in dicts(message.get("tool_calls")):
                if wanted.signatures and _signature(call):
                    fields["signature"] = _signature(call)
                kept.append((_past_call(call), fields))
                # The message's own fields are stored once, with its first call.
                fields = {}
        return kept

    def with_recalled(self, request: Json, recall: Recall, wanted: WantedState) -> Json:
        messages = self.history(request)
        if not any(message.get("tool_calls") for message in messages):
            return request
        has_tools, fields = self.has_tools(request), _wanted_fields(wanted)

        def restored(message: Json) -> Json:
            if message.get("role") != "assistant" or not _lacks_something(message, wanted, fields):
                return message
            return _restored(message, recall, wanted, fields, has_tools)

        return self.with_history(request, list(map(restored, messages)))

    def with_text_for_images(self, entry: Json, text: str) -> Json:
        changed = super().with_text_for_images(entry, text)
        if changed is entry or any(part.get("type") != "text" for part in changed["content"]):
            return changed
        # A server that takes no image may take no list either.
        return {**changed, "content": "\n".join(as_str(part.get("text")) for part in changed["content"])}


def _past_call(entry: Json) -> PastCall:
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


def _only(fields: Json, known: list[str]) -> Json:
    """An SDK's dump of a message has a null for each field that is not set."""
    return {key: value for key, value in fields.items() if key in known and (value is not None or key == "content")}


def _restored(message: Json, recall: Recall, wanted: WantedState, fields: list[str], has_tools: bool) -> Json:
    message, calls = dict(message), dicts(message.get("tool_calls"))
    entries = [recall(_past_call(call)) for call in calls]
    found = {key: value for entry in reversed(entries) for key, value in entry.items()}
    if message.get("reasoning_content") not in (None, "", found.get("reasoning_content")):
        # It signs other words than the client's.
        found.pop(_PART_SIGNATURE, None)
    for key in fields:
        if not message.get(key) and found.get(key):
            message[key] = found[key]
    placeholder = wanted.reasoning_placeholder
    if placeholder is not None and (calls or has_tools):
        message["reasoning_content"] = message.get("reasoning_content") or placeholder
    if wanted.signatures and calls:
        calls = [_signed(call, entry.get("signature")) for call, entry in zip(calls, entries, strict=True)]
        message["tool_calls"] = [_signed(calls[0], wanted.signature_placeholder), *calls[1:]]
    return message


def _wanted_fields(wanted: WantedState) -> list[str]:
    is_wanted = {
        "reasoning_content": wanted.reasoning_text,
        "reasoning_details": wanted.reasoning_details,
        _PART_SIGNATURE: wanted.reasoning_text and wanted.as_part,
    }
    return [key for key in is_wanted if is_wanted[key]]


def _lacks_something(message: Json, wanted: WantedState, fields: list[str]) -> bool:
    is_unsigned = wanted.signatures and not all(map(_signature, dicts(message.get("tool_calls"))))
    return is_unsigned or not all(map(message.get, fields))


def _signature(call: Json) -> object:
    return as_dict(as_dict(call.get("extra_content")).get("google")).get("thought_signature")


def _signed(call: Json, signature: object) -> Json:
    if not signature or _signature(call):
        return call
    extra = as_dict(call.get("extra_content"))
    return {
        **call,
        "extra_content": {**extra, "google": {**as_dict(extra.get("google")), "thought_signature": signature}},
    }
