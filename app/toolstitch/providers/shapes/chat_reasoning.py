"""The reasoning and signatures on a Chat request's assistant messages: kept, put back, renamed or dropped."""

from collections.abc import Callable, Iterator

from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, without
from toolstitch.providers.quirks import Quirks
from toolstitch.model.view import Shape

_RESTORABLE = ("reasoning_content", "reasoning_details")
# The reader keeps the signature of a `thinking` part here.
_PART_SIGNATURE = "reasoning_signature"


def with_accepted_reasoning(shape: Shape, message: Json, quirks: Quirks) -> Json:
    if quirks.reasoning_content == "drop":
        message = without(message, "reasoning_content")
    if quirks.reasoning_details == "drop":
        message = without(message, "reasoning_details")
    if quirks.reasoning_field == "keep":
        return message
    text = as_str(message.get("reasoning")) or as_str(message.get("reasoning_content"))
    if quirks.reasoning_field == "reasoning":
        return {**without(message, "reasoning_content"), **({"reasoning": text} if text else {})}
    signature = {"signature": message[_PART_SIGNATURE]} if message.get(_PART_SIGNATURE) else {}
    message = without(message, "reasoning", "reasoning_content", _PART_SIGNATURE)
    if not text or quirks.reasoning_content == "drop" or _has_thinking_part(message):
        return message
    thinking = {"type": "thinking", "thinking": [shape.text(text)], **signature}
    return {**message, "content": [thinking, *shape.parts(message.get("content"))]}


def to_remember(message: Json, quirks: Quirks) -> Iterator[tuple[Json, Json]]:
    """Each of the message's calls, with what to store for it."""
    message = {**message, "reasoning_content": message.get("reasoning_content") or message.get("reasoning")}
    fields = {key: message[key] for key in _wanted_fields(quirks) if message.get(key)}
    for call in dicts(message.get("tool_calls")):
        is_signed = quirks.thought_signatures == "restore" and _signature(call)
        yield call, {**fields, **({"signature": _signature(call)} if is_signed else {})}
        # The message's own fields are stored once, with its first call.
        fields = {}


def restored(message: Json, recall: Callable[[Json], Json], quirks: Quirks, has_tools: bool) -> Json:
    if message.get("role") != "assistant" or not _lacks_something(message, quirks):
        return message
    message, calls = dict(message), dicts(message.get("tool_calls"))
    entries = [recall(call) for call in calls]
    found = {key: value for entry in reversed(entries) for key, value in entry.items()}
    if message.get("reasoning_content") not in (None, "", found.get("reasoning_content")):
        # It signs other words than the client's.
        found.pop(_PART_SIGNATURE, None)
    for key in _wanted_fields(quirks):
        if not message.get(key) and found.get(key):
            message[key] = found[key]
    placeholder = quirks.reasoning_placeholder
    if quirks.reasoning_content == "restore" and placeholder is not None and (calls or has_tools):
        message["reasoning_content"] = message.get("reasoning_content") or placeholder
    if quirks.thought_signatures == "restore" and calls:
        calls = [_signed(call, entry.get("signature")) for call, entry in zip(calls, entries, strict=True)]
        message["tool_calls"] = [_signed(calls[0], quirks.signature_placeholder), *calls[1:]]
    return message


def _has_thinking_part(message: Json) -> bool:
    return any(part.get("type") == "thinking" for part in dicts(message.get("content")))


def _wanted_fields(quirks: Quirks) -> list[str]:
    wanted = [key for key in _RESTORABLE if getattr(quirks, key) == "restore"]
    if "reasoning_content" in wanted and quirks.reasoning_field == "thinking_part":
        wanted.append(_PART_SIGNATURE)
    return wanted


def _lacks_something(message: Json, quirks: Quirks) -> bool:
    unsigned = quirks.thought_signatures == "restore" and not all(map(_signature, dicts(message.get("tool_calls"))))
    return unsigned or not all(map(message.get, _wanted_fields(quirks)))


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
