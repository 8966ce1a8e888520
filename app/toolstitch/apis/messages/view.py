"""Reads and edits a Messages request in its wire form. Server tools, signed thinking and `cache_control` stay."""

import re
from collections.abc import Callable
from itertools import groupby
from typing import Any

from toolstitch.apis.messages.request import THINKING_TYPES, blocks_in, output_format, read_choice
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, object_in, without
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.model.facts import RequestFacts
from toolstitch.model.view import (
    Change,
    ChangeCalls,
    ChangeResults,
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

_BILLING_LINE = re.compile(r"^x-anthropic-billing-header:.*\n?", re.MULTILINE)
_RESULT = "tool_result"


class MessagesView(RequestView):
    """Calls, reasoning and results are blocks inside messages, and neighbours of one role are one turn."""

    system_key = "system"
    system_roles = ("system",)
    schema_key = "input_schema"
    effort_holder = "output_config"
    content_may_be_null = False

    def has_tools(self, request: Json) -> bool:
        return bool(request.get("tools") or request.get("mcp_servers"))

    def map_functions(self, request: Json, change: Change) -> Json:
        return map_list(request, "tools", lambda tool: change(tool) if tool.get("type") in (None, "custom") else tool)

    def map_names(self, request: Json, rename: Rename) -> Json:
        def named(holder: Json) -> Json:
            return map_text(holder, "name", rename)

        def in_block(block: Json) -> Json:
            if block.get("type") == "tool_result":
                return map_list(block, "content", lambda part: map_text(part, "tool_name", rename))
            return named(block) if block.get("type") == "tool_use" else block

        request = map_object(self.map_functions(request, named), "tool_choice", named)
        return map_list(request, "messages", lambda message: map_list(message, "content", in_block))

    def read_choice(self, facts: RequestFacts, choice: object) -> None:
        read_choice(facts, choice)

    def with_free_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": {**without(request["tool_choice"], "name"), "type": "auto"}}

    def without_json_schema(self, request: Json) -> tuple[Json, Any]:
        """Ask for no format at all, since this API cannot ask for just any JSON object."""
        form = output_format(request)
        if form.get("type") != "json_schema":
            return request, None
        config = without(as_dict(request.get("output_config")), "format")
        request = without(request, "output_format")
        request = {**request, "output_config": config} if config else without(request, "output_config")
        return request, form.get("schema") or {}

    def is_basic(self, request: Json) -> bool:
        if any(tool.get("type") not in (None, "custom") for tool in dicts(request.get("tools"))):
            return False
        holders = (holder for message in self.history(request) for holder in (message, *blocks_in(message, _RESULT)))
        return not any(blocks_in(holder, "document") for holder in holders)

    def with_system_joined(self, request: Json, count: int, upstream_stores: bool) -> tuple[Json, int]:
        """Join nothing, since the system prompt is in `system` alone."""
        return request, 0

    def as_the_users(self, system: Json) -> Json | None:
        return self.user(system["content"]) if system.get("content") else None

    def without_billing_line(self, request: Json) -> Json:
        """Remove Claude Code's billing line. Its hash changes with every request, so no cached prefix would match."""

        def cleaned(text: str) -> str:
            return _BILLING_LINE.sub("", text)

        system = request.get("system")
        if isinstance(system, list):
            blocks = [(block, map_text(block, "text", cleaned)) for block in dicts(system)]
            kept: str | list[Json] = [new for old, new in blocks if new == old or new["text"].strip()]
        else:
            kept = cleaned(as_str(system))
        if kept == system or not isinstance(system, str | list):
            return request
        return {**request, "system": kept} if kept else without(request, "system")

    def without_reasoning_text(self, entry: Json) -> Json | None:
        return _without_blocks(entry, lambda block: block.get("type") == "thinking" and not block.get("signature"))

    def without_empty_content(self, entry: Json) -> Json | None:
        return _without_blocks(entry, lambda block: block.get("type") != "thinking" and block.get("text") == "")

    def map_calls(self, request: Json, change: ChangeCalls, result_id: Rename = str) -> Json:
        def changed(message: Json) -> Json:
            calls = [_past_call(block) for block in blocks_in(message, "tool_use")]
            changes = zip(calls, change(calls) if calls else [], strict=True)

            def rewritten(block: Json) -> Json:
                if block.get("type") == "tool_use":
                    return _rewritten(block, *next(changes))
                return map_text(block, "tool_use_id", result_id) if block.get("type") == "tool_result" else block

            return map_list(message, "content", rewritten)

        return map_list(request, "messages", changed)

    def is_result(self, entry: Json) -> bool:
        return entry.get("role") == "user" and bool(blocks_in(entry, _RESULT))

    def segments(self, entries: list[Json]) -> list[Segment]:
        segments: list[Segment] = []
        awaited: list[tuple[str, Json]] = []
        running: set[str] = set()
        for is_a_turn, run in groupby(entries, self.is_the_models):
            if is_a_turn:
                turn = list(run)
                calls = [block for message in turn for block in blocks_in(message, "tool_use")]
                awaited = [(as_text(call.get("id")), call) for call in calls]
                running -= {call_id for call_id, _ in awaited}
                segments.append(Segment(turn, awaited))
                continue
            for message in run:
                results = blocks_in(message, _RESULT)
                for result in results:
                    call_id = as_text(result.get("tool_use_id"))
                    if call_id in running:
                        # A call that was still running gets a further result, which stays after the latest turn.
                        awaited.append((call_id, {"id": call_id}))
                        running.remove(call_id)
                    if result.get("status") == "running":
                        running.add(call_id)
                    segments.append(Segment([result], answers=call_id))
                if results:
                    message = {**message, "content": self._beside_results(message)}
                segments.append(Segment([message], is_remainder=bool(results)))
        return segments

    def entries_of(self, segments: list[Segment]) -> list[Json]:
        """Put results into a message again, ahead of what else it held."""
        messages: list[Json] = []
        results: list[Json] = []
        for segment in segments:
            if segment.answers is not None:
                results += segment.entries
                continue
            if not segment.is_remainder:
                messages += [self.user(results), *segment.entries] if results else segment.entries
            elif content := results + segment.entries[0]["content"]:
                messages.append({**segment.entries[0], "content": content})
            results = []
        return [*messages, self.user(results)] if results else messages

    def failed_result(self, call: Json, text: str) -> Json:
        return {"type": _RESULT, "tool_use_id": call.get("id"), "content": text, "is_error": True}

    def as_words(self, result: Json, preface: str) -> Json:
        *blocks, last = [self.text(preface), *self.parts(result.get("content"))]
        if "cache_control" in result:
            last = {**last, "cache_control": result["cache_control"]}
        return self.user([*blocks, last])

    def map_results(self, entries: list[Json], change: ChangeResults) -> list[Json]:
        def changed(message: Json) -> Json:
            results, parts = change(blocks_in(message, _RESULT))
            if not parts:
                return message
            # What was left in a moved part's place has taken over its breakpoint, and there may be only a few.
            parts = [without(part, "cache_control") for part in parts]
            return {**message, "content": [*results, *parts, *self._beside_results(message)]}

        return [changed(message) for message in entries]

    def as_one_turn(self, neighbours: list[Json]) -> list[Json]:
        """Merge them, but for the results: a server makes a user message of whatever stands beside those."""
        message = self.merged(*neighbours)
        results = blocks_in(message, _RESULT)
        if results and (words := self._beside_results(message)):
            return [self.user(results), self.user(words)]
        return [message]

    def to_remember(self, turn: AssistantTurn, encoded: list[Json], wanted: WantedState) -> list[tuple[PastCall, Json]]:
        blocks = [block for message in encoded for block in blocks_in(message, *THINKING_TYPES)]
        return [(turn.calls[0], {"blocks": blocks})] if blocks and wanted.reasoning else []

    def with_recalled(self, request: Json, recall: Recall, wanted: WantedState) -> Json:
        if not wanted.reasoning or as_dict(request.get("thinking")).get("type") == "disabled":
            return request
        messages: list[Json] = []
        for _, run in groupby(self.history(request), lambda message: message.get("role")):
            turn = list(run)
            calls = [_past_call(block) for message in turn for block in blocks_in(message, "tool_use")]
            if calls and not any(blocks_in(message, *THINKING_TYPES) for message in turn):
                recalled = [block for call in calls for block in dicts(recall(call).get("blocks"))]
                if thinking := recalled or _placeholder(wanted.reasoning_placeholder):
                    turn[0] = {**turn[0], "content": [*thinking, *self.parts(turn[0].get("content"))]}
            messages += turn
        return self.with_history(request, messages)

    def with_text_for_images(self, entry: Json, text: str) -> Json:
        replaced = super().with_text_for_images
        entry = replaced(entry, text)
        if entry.get("type") == _RESULT:
            return entry
        return map_list(entry, "content", lambda block: replaced(block, text))

    def _beside_results(self, message: Json) -> list[Json]:
        return [block for block in self.parts(message.get("content")) if block.get("type") != _RESULT]


def _without_blocks(message: Json, is_refused: Callable[[Json], bool]) -> Json | None:
    if isinstance(message.get("content"), list):
        message = {**message, "content": [block for block in dicts(message["content"]) if not is_refused(block)]}
    return message if message.get("content") else None


def _past_call(block: Json) -> PastCall:
    return PastCall(as_text(block.get("id")), as_str(block.get("name")), as_text(block.get("input")))


def _rewritten(block: Json, old: PastCall, new: PastCall) -> Json:
    block = {**block, **if_changed("id", old.id, new.id)}
    arguments = None if isinstance(block.get("input"), dict) else object_in(new.arguments)
    return block if arguments is None else {**block, "input": arguments}


def _placeholder(text: str | None) -> list[Json]:
    return [] if text is None else [{"type": "thinking", "thinking": text, "signature": ""}]
