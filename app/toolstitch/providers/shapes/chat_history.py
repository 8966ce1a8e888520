"""The roles, order and fields of a Chat request's messages."""

from itertools import groupby

from toolstitch.base.jsonio import Json, as_str, as_text, dicts, without
from toolstitch.model.conversation import INTERRUPTED
from toolstitch.providers.pairing import Step, paired
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.shapes.chat_reasoning import with_accepted_reasoning
from toolstitch.model.view import (
    BETWEEN_RESULT_AND_USER,
    IMAGE_ARRIVES,
    IMAGE_MOVED,
    NO_IMAGE,
    STRAY_RESULT,
    Shape,
    map_list,
    map_object,
)

_SYSTEM_ROLES = ("system", "developer")
_FUNCTION_FIELDS = ("name", "arguments")


def accepted(shape: Shape, messages: list[Json], quirks: Quirks) -> list[Json]:
    messages = [_assistant(shape, each, quirks) if each.get("role") == "assistant" else each for each in messages]
    if quirks.message_fields:
        messages = [_with_known_fields(each, quirks) for each in messages]
    if quirks.assistant_content == "not_empty":
        messages = [each for each in messages if each.get("role") != "assistant" or _says_something(each)]
    if quirks.system_messages == "single":
        messages = _with_one_system_message(shape, messages)
    if quirks.tool_results == "paired":
        messages = _paired(shape, messages)
    if quirks.images == "placeholder":
        messages = [_with_text_for_images(shape, each, NO_IMAGE) for each in messages]
    elif quirks.images == "user_only":
        messages = _with_images_after_results(shape, messages)
    if quirks.role_order == "alternate":
        messages = _alternating(shape, messages)
    return messages


def _assistant(shape: Shape, message: Json, quirks: Quirks) -> Json:
    message = with_accepted_reasoning(shape, message, quirks)
    if quirks.empty_tools == "omit" and not message.get("tool_calls"):
        message = without(message, "tool_calls")
    if quirks.assistant_content == "not_null" and message.get("content") is None:
        return {**message, "content": ""}
    if quirks.assistant_content == "not_empty" and message.get("content") in ("", []):
        return {**message, "content": None}
    return message


def _says_something(message: Json) -> bool:
    return any(value for key, value in message.items() if key not in ("role", "name"))


def _with_known_fields(message: Json, quirks: Quirks) -> Json:
    role = "system" if message.get("role") in _SYSTEM_ROLES else as_str(message.get("role"))
    by_role = {str(name): fields for name, fields in quirks.message_fields.items()}
    if role in by_role:
        if message.get("refusal") and not message.get("content") and "refusal" not in by_role[role]:
            message = {**message, "content": as_text(message["refusal"])}
        message = _only(message, ["role", "content", *by_role[role]])
    if "tool_call" not in by_role:
        return message

    def known(call: Json) -> Json:
        call = _only(call, ["id", "type", "function", "custom", *by_role["tool_call"]])
        return map_object(call, "function", lambda function: _only(function, [*_FUNCTION_FIELDS]))

    return map_list(message, "tool_calls", known)


def _only(fields: Json, known: list[str]) -> Json:
    """An SDK's dump of a message has a null for each field that is not set."""
    return {key: value for key, value in fields.items() if key in known and (value is not None or key == "content")}


def _with_one_system_message(shape: Shape, messages: list[Json]) -> list[Json]:
    """Later ones stay in place as user messages, since moving them would change the cached prefix."""
    count = next((at for at, each in enumerate(messages) if each.get("role") not in _SYSTEM_ROLES), len(messages))
    rest = [{**each, "role": "user"} if each.get("role") in _SYSTEM_ROLES else each for each in messages[count:]]
    if not count:
        return rest
    return [{**shape.merged(*messages[:count]), "role": "system"}, *rest]


def _paired(shape: Shape, messages: list[Json]) -> list[Json]:
    steps: list[Step] = []
    for message in messages:
        calls = [(as_text(call.get("id")), call) for call in dicts(message.get("tool_calls"))]
        if message.get("role") == "tool":
            steps.append(Step([message], answers=as_text(message.get("tool_call_id"))))
        elif message.get("role") == "assistant" and not calls and steps and steps[-1].calls:
            # After the results, these words would end the history, and read as the start of the next reply.
            steps[-1].entries = [shape.merged(steps[-1].entries[0], message)]
        else:
            steps.append(Step([message], calls))
    return paired(
        steps,
        missing=lambda call: {"role": "tool", "tool_call_id": call.get("id"), "content": INTERRUPTED},
        stray=lambda result: shape.user(shape.joined([STRAY_RESULT, result.get("content")])),
    )


def _with_text_for_images(shape: Shape, message: Json, text: str) -> Json:
    changed = shape.with_text_for_images(message, "content", text)
    if changed is message or any(part.get("type") != "text" for part in changed["content"]):
        return changed
    # A server that takes no image may take no list either.
    return {**changed, "content": "\n".join(as_str(part.get("text")) for part in changed["content"])}


def _with_images_after_results(shape: Shape, messages: list[Json]) -> list[Json]:
    moved: list[Json] = []
    for are_results, run in groupby(messages, lambda message: message.get("role") == "tool"):
        neighbours = list(run)
        images = [image for each in neighbours for image in shape.images_in(each.get("content"))]
        if are_results and images:
            neighbours = [_with_text_for_images(shape, each, IMAGE_MOVED) for each in neighbours]
            neighbours.append(shape.user([shape.text(IMAGE_ARRIVES), *images]))
        moved += neighbours
    return moved


def _alternating(shape: Shape, messages: list[Json]) -> list[Json]:
    ordered: list[Json] = []
    for role, run in groupby(messages, lambda message: message.get("role")):
        neighbours = list(run)
        if role == "user" and ordered and ordered[-1].get("role") == "tool":
            ordered.append({"role": "assistant", "content": BETWEEN_RESULT_AND_USER})
        if role == "user":
            neighbours = [shape.merged(*neighbours)]
        elif role == "assistant" and len(neighbours) > 1:
            neighbours = [_as_one_turn(shape, neighbours)]
        ordered += neighbours
    return ordered


def _as_one_turn(shape: Shape, messages: list[Json]) -> Json:
    fields = {key: value for message in messages for key, value in message.items() if value}
    calls = [call for message in messages for call in dicts(message.get("tool_calls"))]
    return {**fields, "content": shape.merged(*messages)["content"], **({"tool_calls": calls} if calls else {})}
