"""The roles and order of a Responses request's input items."""

from collections.abc import Iterator
from itertools import groupby

from toolstitch.base.jsonio import Json, as_str, as_text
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
)

_SYSTEM_ROLES = ("system", "developer")
_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


def is_call(item: Json) -> bool:
    return item.get("type") in _CALLS


def is_result(item: Json) -> bool:
    return item.get("type") in _RESULTS


def runs(items: list[Json]) -> Iterator[list[Json]]:
    """The items of each model turn, and those between two turns."""
    return (list(run) for _, run in groupby(items, _is_the_models))


def _is_the_models(item: Json) -> bool:
    kind = as_str(item.get("type"))
    return item.get("role") == "assistant" or kind == "reasoning" or kind.endswith("_call")


def accepted(shape: Shape, request: Json, quirks: Quirks) -> Json:
    if quirks.system_messages == "single":
        request = _with_one_system_message(shape, request, quirks)
    items = [item for item in shape.history(request) if not _is_dropped(item, quirks)]
    if quirks.assistant_content == "not_null":
        items = [{**item, "content": ""} if _has_null_content(item) else item for item in items]
    if quirks.tool_results == "paired" and shape.is_whole(request):
        items = _paired(shape, items)
    if quirks.images == "placeholder":
        items = [
            shape.with_text_for_images(item, "output" if is_result(item) else "content", NO_IMAGE) for item in items
        ]
    elif quirks.images == "user_only":
        items = _with_images_after_results(shape, items)
    if quirks.role_order == "alternate":
        items = _alternating(shape, items)
    return shape.with_history(request, items)


def _has_null_content(item: Json) -> bool:
    return item.get("role") == "assistant" and item.get("content") is None


def _is_dropped(item: Json, quirks: Quirks) -> bool:
    if item.get("type") == "reasoning":
        # An item that the upstream knows by its id or its ciphertext belongs with the calls after it.
        return quirks.reasoning_content == "drop" and bool(item.get("content")) and not item.get("encrypted_content")
    if quirks.assistant_content != "not_empty" or item.get("role") != "assistant":
        return False
    content = item.get("content")
    return not content or (isinstance(content, list) and all(_is_empty_text(part) for part in content))


def _is_empty_text(part: object) -> bool:
    return isinstance(part, dict) and part.get("text") == ""


def _is_system(item: Json) -> bool:
    return item.get("role") in _SYSTEM_ROLES and item.get("type", "message") == "message"


def _with_one_system_message(shape: Shape, request: Json, quirks: Quirks) -> Json:
    """A server makes a system message of `instructions`, too."""
    items = shape.history(request)
    count = next((at for at, item in enumerate(items) if not _is_system(item)), len(items))
    texts = [part.get("text") for item in items[:count] for part in shape.parts(item.get("content"))]
    # A stored conversation keeps its items, and forgets its instructions.
    is_stored = quirks.stored_responses == "upstream" and request.get("store") is not False
    continues = request.get("previous_response_id") or request.get("conversation")
    can_join_instructions = not is_stored and count < len(items) and all(isinstance(text, str) for text in texts)
    leading: list[Json] = []
    if not count or continues or (request.get("instructions") and not can_join_instructions):
        count = 0
    elif request.get("instructions"):
        request = {**request, "instructions": shape.joined([request["instructions"], *texts])}
    else:
        leading = [{**shape.merged(*items[:count]), "role": "system"}]
    rest = [{**item, "role": "user"} if _is_system(item) else item for item in items[count:]]
    return shape.with_history(request, [*leading, *rest])


def _paired(shape: Shape, items: list[Json]) -> list[Json]:
    # The result of an asynchronous call may come at any time, and some outputs are notices that answer no call.
    unbound = {as_text(item.get("call_id")) for item in items if is_call(item) and item.get("async")} | {""}
    steps: list[Step] = []
    for run in runs(items):
        if _is_the_models(run[0]):
            calls = [(as_text(item.get("call_id")), item) for item in run if is_call(item)]
            steps.append(Step(run, [(call_id, item) for call_id, item in calls if call_id not in unbound]))
            continue
        for item in run:
            call_id = as_text(item.get("call_id"))
            steps.append(Step([item], answers=call_id if is_result(item) and call_id not in unbound else None))
    return paired(
        steps,
        missing=lambda call: {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": INTERRUPTED},
        stray=lambda result: shape.user(shape.joined([STRAY_RESULT, result.get("output")])),
    )


def _with_images_after_results(shape: Shape, items: list[Json]) -> list[Json]:
    moved: list[Json] = []
    for are_results, run in groupby(items, is_result):
        neighbours = list(run)
        if are_results and (images := [image for item in neighbours for image in shape.images_in(item.get("output"))]):
            neighbours = [shape.with_text_for_images(item, "output", IMAGE_MOVED) for item in neighbours]
            neighbours.append(shape.user([shape.text(IMAGE_ARRIVES), *images]))
        moved += neighbours
    return moved


def _alternating(shape: Shape, items: list[Json]) -> list[Json]:
    ordered: list[Json] = []
    for are_the_users, run in groupby(items, lambda item: item.get("role") == "user"):
        if not are_the_users:
            ordered += run
            continue
        if ordered and is_result(ordered[-1]):
            words = {"type": "output_text", "text": BETWEEN_RESULT_AND_USER, "annotations": []}
            ordered.append({"type": "message", "role": "assistant", "content": [words]})
        ordered.append(shape.merged(*run))
    return ordered
