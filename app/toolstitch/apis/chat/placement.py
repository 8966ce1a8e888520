"""Find the delta and the calls of a chunk that does not keep them where they belong."""

from dataclasses import dataclass, field
from typing import Any

from toolstitch.apis.chat.choice import Choice
from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.base.jsonio import Json, as_dict, as_text, dicts
from toolstitch.model.rules import RepairLog, Rule

_ODD_KEYS_IN_DELTA = frozenset(("tool_call", "toolCalls"))
_CALL_KEYS = _ODD_KEYS_IN_DELTA | {"tool_calls", "function_call"}
_KEYS_BESIDE_DELTA = _CALL_KEYS | {"message"}
_WRAPPER_KEYS = ("data", "result", "chunk", "payload")
_CHUNK_KEYS = _CALL_KEYS | {"choices", "usage", "error"}


@dataclass(slots=True)
class Found:
    # The delta's calls are whole ones, as in a non-streamed reply.
    is_whole: bool = False
    was_beside_delta: bool = False
    # Whole calls that may or may not have been streamed.
    summary: list[Any] = field(default_factory=list)


def wrapped_chunk(event: Json) -> Json | None:
    """The chunk that a gateway put inside an event with no choices of its own."""
    keys = [key for key in _WRAPPER_KEYS if not _CHUNK_KEYS.isdisjoint(as_dict(event.get(key)))]
    if len(keys) == 1:
        return {"usage": event.get("usage"), **event[keys[0]]} if event.get("usage") else as_dict(event[keys[0]])
    # A chunk's own vendor fields may echo what was already sent.
    for key in _WRAPPER_KEYS if "choices" in event else event:
        if '"choices"' in as_text(event.get(key)):
            raise ToolstitchError("upstream_invalid", f"An event holds its `choices` under {quoted(key)}.")
    return None


def move_calls_into_a_choice(chunk: Json) -> bool:
    """Move any call at a chunk's top level into its first choice. Returns whether there was one."""
    if _KEYS_BESIDE_DELTA.isdisjoint(chunk):
        return False
    found = {key: chunk.pop(key) for key in _CALL_KEYS if chunk.get(key)}
    if as_dict(chunk.get("message")).get("tool_calls"):
        found["message"] = chunk.pop("message")
    if not found:
        return False
    chunk["choices"] = chunk.get("choices") or [{"index": 0, "delta": {}}]
    for option in dicts(chunk["choices"])[:1]:
        option.update({key: value for key, value in found.items() if not option.get(key)})
    return True


def is_in_place(option: Json, choice: Choice) -> bool:
    delta = option.get("delta")
    if type(delta) is not dict or not _has_its_index(option, choice):
        return False
    return _KEYS_BESIDE_DELTA.isdisjoint(option) and _ODD_KEYS_IN_DELTA.isdisjoint(delta)


def put_in_place(option: Json, choice: Choice, is_whole_reply: bool, log: RepairLog) -> Found:
    """Give a choice its index and a delta that holds its calls."""
    found = Found()
    delta = as_dict(option.get("delta"))
    message = as_dict(option.get("message"))
    has_delta = isinstance(option.get("delta"), dict)
    if not _has_its_index(option, choice) or not (has_delta or message):
        log.note(Rule.CHOICE)
    if message and (is_whole_reply or not (has_delta or choice.has_role)):
        delta = option.pop("message")
        found.is_whole = True
    elif message and has_delta and not option.get("finish_reason"):
        choice.listed_calls = _as_list(message.pop("tool_calls", None)) or choice.listed_calls
    elif message:
        found.summary = _take_closing_message(message, delta, choice)
    option["index"] = choice.index
    option["delta"] = delta
    _gather_calls(option, delta, choice, found)
    if found.was_beside_delta:
        log.note(Rule.CALL_MISPLACED)
    return found


def _has_its_index(option: Json, choice: Choice) -> bool:
    index = option.get("index")
    return type(index) is int and index == choice.index


def _take_closing_message(message: Json, delta: Json, choice: Choice) -> list[Json]:
    """A final copy counts only where no delta has said the same. Returns its calls."""
    if message.get("content") and not (delta.get("content") or choice.blocks.has_text):
        delta["content"] = message["content"]
    if message.get("function_call") and not (delta.get("function_call") or choice.calls):
        delta["function_call"] = message["function_call"]
    calls = _as_list(message.pop("tool_calls", None)) or choice.listed_calls
    choice.listed_calls = []
    return calls


def _gather_calls(option: Json, delta: Json, choice: Choice, found: Found) -> None:
    """Move the calls beside a delta into it. If deltas have calls of their own, they are a summary instead."""
    if legacy := option.pop("function_call", None):
        delta["function_call"] = delta.get("function_call") or legacy
    calls = [entry for key in sorted(_CALL_KEYS) for entry in _as_list(option.pop(key, None))]
    calls += [entry for key in sorted(_ODD_KEYS_IN_DELTA) for entry in _as_list(delta.pop(key, None))]
    if not calls or calls == delta.get("tool_calls"):
        return
    if choice.has_entries_in_delta or delta.get("tool_calls"):
        found.summary += calls
        return
    delta["tool_calls"] = calls
    found.was_beside_delta = True


def _as_list(entries: Any) -> list[Any]:
    if isinstance(entries, list):
        return entries
    return [entries] if entries else []
