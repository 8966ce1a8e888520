"""Anthropic's Messages API."""

import json
from collections.abc import Iterator

from matrix.script import History, Json, Turn
from matrix.wires.wire import StreamFault, Wire, parts, with_one_id, without


def _history(request: Json) -> History:
    history = History()
    for message in request["messages"]:
        for block in parts(message["content"]):
            if block["type"] == "tool_use":
                history.calls.append((block.get("id"), json.dumps(block.get("input"))))
            elif block["type"] == "tool_result":
                history.results.append((block.get("tool_use_id"), str(block.get("content"))))
            elif message["role"] == "user":
                history.user_texts += 1
    return history


def _blocks(turn: Turn) -> Iterator[tuple[Json, list[Json]]]:
    """Each block's start, and its deltas."""
    if turn.reasoning:
        thoughts = [{"type": "thinking_delta", "thinking": part} for part in turn.reasoning]
        signature = {"type": "signature_delta", "signature": turn.signature or "c2lnbmVk"}
        yield {"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signature]
    if turn.text:
        yield {"type": "text", "text": ""}, [{"type": "text_delta", "text": turn.text}]
    for call in turn.calls:
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in call.fragments]
        yield {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}, deltas


def _stop_reason(turn: Turn) -> str:
    if turn.ending == "token limit":
        return "max_tokens"
    return "tool_use" if turn.calls else "end_turn"


def _sound(turn: Turn, stop_reason: str = "") -> Iterator[Json]:
    message = {"id": f"msg_{turn.id}", "type": "message", "role": "assistant", "model": "m", "content": []}
    ending = {"stop_reason": None, "stop_sequence": None}
    yield {"type": "message_start", "message": {**message, **ending, "usage": {"input_tokens": 20, "output_tokens": 0}}}
    for index, (block, deltas) in enumerate(_blocks(turn)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    delta = {**ending, "stop_reason": stop_reason or _stop_reason(turn)}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 10}}
    yield {"type": "message_stop"}


def _has_arguments(event: Json) -> bool:
    return "partial_json" in event.get("delta", {})


def _left_open(turn: Turn) -> Iterator[Json]:
    return (without("input", event) for event in _sound(turn) if event["type"] != "content_block_stop")


def _index_zero(turn: Turn) -> Iterator[Json]:
    return ({**event, "index": 0} if "index" in event else event for event in _sound(turn))


def _from_one(turn: Turn) -> Iterator[Json]:
    return ({**event, "index": event["index"] + 1} if "index" in event else event for event in _sound(turn))


def _braces_first(turn: Turn) -> Iterator[Json]:
    for event in _sound(turn):
        yield event
        if event.get("content_block", {}).get("type") == "tool_use":
            delta = {"type": "input_json_delta", "partial_json": "{}"}
            yield {"type": "content_block_delta", "index": event["index"], "delta": delta}


def _no_start(turn: Turn) -> Iterator[Json]:
    return (event for event in _sound(turn) if event.get("content_block", {}).get("type") != "tool_use")


def _no_names(turn: Turn) -> Iterator[str]:
    return (f"data: {json.dumps(event)}\n\n" for event in _sound(turn))


def _no_usage(turn: Turn) -> Iterator[Json]:
    return (without("usage", event) for event in _sound(turn))


def _named_done(turn: Turn) -> list[Json | str]:
    return [*_sound(turn), "event: message_stop\ndata: [DONE]\n\n"]


_FAULTS = {
    "left open": StreamFault("Calls start without `input`, and no block is stopped", _left_open),
    "index 0": StreamFault("Every block has index 0", _index_zero),
    "from 1": StreamFault("Blocks are indexed from 1", _from_one),
    "braces first": StreamFault("A delta of `{}` comes before the arguments", _braces_first),
    "no start": StreamFault("Calls have deltas but no start, so no name", _no_start),
    "no names": StreamFault("No `event:` lines", _no_names),
    "no usage": StreamFault("No `usage` at either end", _no_usage),
    "done": StreamFault("`[DONE]` follows the end, under an event name", _named_done),
    "end_turn": StreamFault("The stop reason is `end_turn`", lambda turn: _sound(turn, "end_turn")),
    "one id": StreamFault("The calls share one id", lambda turn: _sound(with_one_id(turn))),
}
WIRE = Wire("Messages", "messages", _history, _sound, _FAULTS, _has_arguments)
