"""The system prompt of a Messages request, and the roles, order and blocks of its messages."""

import re
from itertools import groupby

from toolstitch.base.jsonio import Json, as_str, as_text, dicts, without
from toolstitch.model.conversation import INTERRUPTED
from toolstitch.providers.pairing import Step, paired
from toolstitch.providers.quirks import Quirks
from toolstitch.model.view import (
    BETWEEN_RESULT_AND_USER,
    IMAGE_ARRIVES,
    IMAGE_MOVED,
    NO_IMAGE,
    STRAY_RESULT,
    Shape,
    map_list,
    map_text,
)

_BILLING_LINE = re.compile(r"^x-anthropic-billing-header:.*\n?", re.MULTILINE)
_RESULT = "tool_result"


def blocks_in(message: Json, *types: str) -> list[Json]:
    return [block for block in dicts(message.get("content")) if block.get("type") in types]


def accepted(shape: Shape, request: Json, quirks: Quirks) -> Json:
    if quirks.billing_line == "drop":
        request = _without_billing_line(request)
    messages = shape.history(request)
    if quirks.reasoning_content == "drop" or quirks.assistant_content == "not_empty":
        messages = [kept for message in messages for kept in _without_refused_blocks(message, quirks)]
    if quirks.system_messages == "single":
        messages = [kept for message in messages for kept in _without_system_role(shape, message)]
    if quirks.tool_results == "paired":
        messages = _paired(shape, messages)
    if quirks.images == "placeholder":
        messages = [_without_images(shape, message) for message in messages]
    elif quirks.images == "user_only":
        messages = [_with_images_after_results(shape, message) for message in messages]
    if quirks.role_order == "alternate":
        messages = _alternating(shape, messages)
    return shape.with_history(request, messages)


def _without_billing_line(request: Json) -> Json:
    """Its hash changes with every request, so no cached prefix would ever match."""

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


def _without_refused_blocks(message: Json, quirks: Quirks) -> list[Json]:
    def is_refused(block: Json) -> bool:
        if block.get("type") == "thinking":
            return quirks.reasoning_content == "drop" and not block.get("signature")
        return quirks.assistant_content == "not_empty" and block.get("text") == ""

    if message.get("role") != "assistant":
        return [message]
    if isinstance(message.get("content"), list):
        message = {**message, "content": [block for block in dicts(message["content"]) if not is_refused(block)]}
    return [message] if message.get("content") else []


def _without_system_role(shape: Shape, message: Json) -> list[Json]:
    if message.get("role") != "system":
        return [message]
    return [shape.user(message["content"])] if message.get("content") else []


def _paired(shape: Shape, messages: list[Json]) -> list[Json]:
    """Results leave their messages to be paired, and come together again before what else those held."""
    steps: list[Step] = []
    remainders: set[int] = set()
    awaited: list[tuple[str, Json]] = []
    running: set[str] = set()
    for role, run in groupby(messages, lambda message: message.get("role")):
        if role == "assistant":
            turn = list(run)
            calls = [block for message in turn for block in blocks_in(message, "tool_use")]
            awaited = [(as_text(call.get("id")), call) for call in calls]
            running -= {call_id for call_id, _ in awaited}
            steps.append(Step(turn, awaited))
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
                steps.append(Step([result], answers=call_id))
            if results:
                message = {**message, "content": _beside_results(shape, message)}
                remainders.add(id(message))
            steps.append(Step([message]))
    entries = paired(
        steps,
        missing=lambda call: {"type": _RESULT, "tool_use_id": call.get("id"), "content": INTERRUPTED, "is_error": True},
        stray=lambda result: shape.user(_as_words(shape, result)),
    )
    rebuilt: list[Json] = []
    results = []
    for entry in entries:
        if entry.get("type") == _RESULT and "role" not in entry:
            results.append(entry)
            continue
        if id(entry) in remainders:
            rebuilt += [{**entry, "content": results + entry["content"]}] if results or entry["content"] else []
        else:
            rebuilt += [shape.user(results), entry] if results else [entry]
        results = []
    return [*rebuilt, shape.user(results)] if results else rebuilt


def _beside_results(shape: Shape, message: Json) -> list[Json]:
    return [block for block in shape.parts(message.get("content")) if block.get("type") != _RESULT]


def _as_words(shape: Shape, result: Json) -> list[Json]:
    *blocks, last = [shape.text(STRAY_RESULT), *shape.parts(result.get("content"))]
    return [*blocks, {**last, "cache_control": result["cache_control"]} if "cache_control" in result else last]


def _without_images(shape: Shape, message: Json) -> Json:
    message = shape.with_text_for_images(message, "content", NO_IMAGE)
    return map_list(message, "content", lambda block: shape.with_text_for_images(block, "content", NO_IMAGE))


def _with_images_after_results(shape: Shape, message: Json) -> Json:
    results = blocks_in(message, _RESULT)
    images = [image for result in results for image in shape.images_in(result.get("content"))]
    if not images:
        return message
    # The text in an image's place has taken over its breakpoint, and there may be only a few.
    images = [without(image, "cache_control") for image in images]
    results = [shape.with_text_for_images(result, "content", IMAGE_MOVED) for result in results]
    return {**message, "content": [*results, shape.text(IMAGE_ARRIVES), *images, *_beside_results(shape, message)]}


def _alternating(shape: Shape, messages: list[Json]) -> list[Json]:
    """A server makes a user message of whatever stands beside the results."""
    ordered: list[Json] = []
    for _, run in groupby(messages, lambda message: message.get("role")):
        message = shape.merged(*run)
        results = blocks_in(message, _RESULT)
        if results and (words := _beside_results(shape, message)):
            between = {"role": "assistant", "content": BETWEEN_RESULT_AND_USER}
            ordered += [shape.user(results), between, shape.user(words)]
        else:
            ordered.append(message)
    return ordered
