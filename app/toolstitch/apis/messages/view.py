"""An Anthropic Messages request. Server tools, signed thinking and `cache_control` are left as they are."""

from itertools import groupby

from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, object_in, without
from toolstitch.model.conversation import AssistantTurn, PastCall
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.shapes import messages_history
from toolstitch.providers.shapes.messages_history import blocks_in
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

_THINKING = ("thinking", "redacted_thinking")


class MessagesShape(Shape):
    schema_key = "input_schema"
    effort_holder = "output_config"

    def map_functions(self, request: Json, change: Change) -> Json:
        return map_list(request, "tools", lambda tool: change(tool) if tool.get("type") in (None, "custom") else tool)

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

    def ids_if_orderly(self, request: Json) -> list[str] | None:
        ids: list[str] = []
        answered = 0
        for message in self.history(request):
            awaited = len(ids)
            role = message.get("role")
            for block in dicts(message.get("content")):
                kind = block.get("type")
                if kind == "tool_result":
                    is_awaited = role == "user" and answered < awaited and block.get("tool_use_id") == ids[answered]
                    if not is_awaited or self.has_image(block.get("content")):
                        return None
                    answered += 1
                elif answered < awaited or (kind == "tool_use" and role != "assistant"):
                    return None
                elif kind == "tool_use":
                    ids.append(as_text(block.get("id")))
            if answered < awaited:
                return None
        return ids if answered == len(ids) else None

    def map_names(self, request: Json, rename: Rename) -> Json:
        def named(holder: Json) -> Json:
            return map_text(holder, "name", rename)

        def in_block(block: Json) -> Json:
            if block.get("type") == "tool_result":
                return map_list(block, "content", lambda part: map_text(part, "tool_name", rename))
            return named(block) if block.get("type") == "tool_use" else block

        request = map_object(self.map_functions(request, named), "tool_choice", named)
        return map_list(request, "messages", lambda message: map_list(message, "content", in_block))

    def forced_tool(self, request: Json) -> str | None:
        choice = as_dict(request.get("tool_choice"))
        return as_str(choice.get("name")) if choice.get("type") in ("any", "tool") else None

    def with_free_choice(self, request: Json) -> Json:
        return {**request, "tool_choice": {**without(request["tool_choice"], "name"), "type": "auto"}}

    def has_tools(self, request: Json) -> bool:
        return bool(request.get("tools") or request.get("mcp_servers"))

    def with_accepted_history(self, request: Json, quirks: Quirks) -> Json:
        return messages_history.accepted(self, request, quirks)

    def to_remember(self, turn: AssistantTurn, encoded: list[Json], quirks: Quirks) -> list[tuple[PastCall, Json]]:
        blocks = [block for message in encoded for block in blocks_in(message, *_THINKING)]
        return [(turn.calls[0], {"blocks": blocks})] if blocks and quirks.restores_reasoning else []

    def with_recalled(self, request: Json, recall: Recall, quirks: Quirks) -> Json:
        if not quirks.restores_reasoning or as_dict(request.get("thinking")).get("type") == "disabled":
            return request
        messages: list[Json] = []
        # Neighbours of one role are one turn.
        for _, run in groupby(self.history(request), lambda message: message.get("role")):
            turn = list(run)
            calls = [_past_call(block) for message in turn for block in blocks_in(message, "tool_use")]
            if calls and not any(blocks_in(message, *_THINKING) for message in turn):
                recalled = [block for call in calls for block in dicts(recall(call).get("blocks"))]
                if thinking := recalled or _placeholder(quirks):
                    turn[0] = {**turn[0], "content": [*thinking, *self.parts(turn[0].get("content"))]}
            messages += turn
        return self.with_history(request, messages)


def _past_call(block: Json) -> PastCall:
    return PastCall(as_text(block.get("id")), as_str(block.get("name")), as_text(block.get("input")))


def _rewritten(block: Json, old: PastCall, new: PastCall) -> Json:
    block = {**block, **if_changed("id", old.id, new.id)}
    arguments = None if isinstance(block.get("input"), dict) else object_in(new.arguments)
    return block if arguments is None else {**block, "input": arguments}


def _placeholder(quirks: Quirks) -> list[Json]:
    text = quirks.reasoning_placeholder
    if text is None or quirks.reasoning_content != "restore":
        return []
    return [{"type": "thinking", "thinking": text, "signature": ""}]
