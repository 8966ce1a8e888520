"""The Responses API."""

from collections.abc import Iterable, Iterator

from matrix.script import Call, History, Json, Turn
from matrix.wires.wire import StreamFault, Wire, parts, with_one_id


def _history(request: Json) -> History:
    history = History()
    items = request["input"]
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        if item.get("role") == "user":
            history.user_texts += len(parts(item["content"]))
        elif item.get("type") == "function_call":
            history.calls.append((item.get("call_id"), item.get("arguments") or ""))
        elif item.get("type") == "function_call_output":
            history.results.append((item.get("call_id"), str(item["output"])))
    return history


def _reasoning(turn: Turn) -> list[Json]:
    item_id, text = f"rs_{turn.id}", "".join(turn.reasoning)
    sealed = {"encrypted_content": turn.signature} if turn.signature else {}
    item = {"id": item_id, "type": "reasoning"}
    part = {"type": "summary_text", "text": text}
    place = {"item_id": item_id, "summary_index": 0}
    return [
        {"type": "response.output_item.added", "item": {**item, "summary": []}},
        {"type": "response.reasoning_summary_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.reasoning_summary_text.delta", **place, "delta": text},
        {"type": "response.reasoning_summary_text.done", **place, "text": text},
        {"type": "response.reasoning_summary_part.done", **place, "part": part},
        {"type": "response.output_item.done", "item": {**item, "summary": [part], **sealed}},
    ]


def _message(item_id: str, text: str) -> list[Json]:
    item = {"id": item_id, "type": "message", "role": "assistant"}
    part = {"type": "output_text", "text": text, "annotations": [], "logprobs": []}
    place = {"item_id": item_id, "content_index": 0}
    return [
        {"type": "response.output_item.added", "item": {**item, "status": "in_progress", "content": []}},
        {"type": "response.content_part.added", **place, "part": {**part, "text": ""}},
        {"type": "response.output_text.delta", **place, "delta": text, "logprobs": []},
        {"type": "response.output_text.done", **place, "text": text, "logprobs": []},
        {"type": "response.content_part.done", **place, "part": part},
        {"type": "response.output_item.done", "item": {**item, "status": "completed", "content": [part]}},
    ]


def _function_call(item_id: str, call: Call, status: str) -> list[Json]:
    item = {"id": item_id, "type": "function_call", "call_id": call.id, "name": call.name}
    whole = {"name": call.name, "arguments": call.arguments}
    return [
        {"type": "response.output_item.added", "item": {**item, "status": "in_progress", "arguments": ""}},
        *({"type": "response.function_call_arguments.delta", "item_id": item_id, "delta": f} for f in call.fragments),
        {"type": "response.function_call_arguments.done", "item_id": item_id, **whole},
        {"type": "response.output_item.done", "item": {**item, **whole, "status": status}},
    ]


def _status(turn: Turn) -> str:
    return "incomplete" if turn.ending == "token limit" else "completed"


def _items(turn: Turn) -> list[list[Json]]:
    items = [_reasoning(turn)] if turn.reasoning else []
    if turn.text:
        items.append(_message(f"msg_{turn.id}", turn.text))
    return items + [_function_call(f"fc_{turn.id}_{n}", call, _status(turn)) for n, call in enumerate(turn.calls)]


def _events(turn: Turn, items: list[list[Json]]) -> Iterator[Json]:
    response: Json = {
        "id": f"resp_{turn.id}",
        "object": "response",
        "created_at": 1_700_000_000,
        "model": "m",
        "status": "in_progress",
        "output": [],
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    yield {"type": "response.created", "response": response}
    for index, events in enumerate(items):
        yield from ({**event, "output_index": index} for event in events)
    status = _status(turn)
    ending = {
        "status": status,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [events[-1]["item"] for events in items],
        "usage": {
            "input_tokens": 20,
            "input_tokens_details": {"cached_tokens": 0},
            "output_tokens": 10,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 30,
        },
    }
    yield {"type": f"response.{status}", "response": {**response, **ending}}


def _numbered(events: Iterable[Json]) -> Iterator[Json]:
    return ({**event, "sequence_number": number} for number, event in enumerate(events))


def _sound(turn: Turn) -> Iterator[Json]:
    return _numbered(_events(turn, _items(turn)))


def _text_last(turn: Turn) -> Iterator[Json]:
    text, *calls = _items(turn)
    return _numbered(_events(turn, [*calls, text]))


def _index_zero(turn: Turn) -> Iterator[Json]:
    return ({**event, "output_index": 0} if "output_index" in event else event for event in _sound(turn))


def _new_ids(turn: Turn) -> Iterator[Json]:
    for n, event in enumerate(_sound(turn)):
        item_id = f"item_{turn.id}_{n}"
        if "item" in event:
            yield {**event, "item": {**event["item"], "id": item_id}}
        else:
            yield {**event, "item_id": item_id} if "item_id" in event else event


def _no_done(turn: Turn) -> Iterator[Json]:
    return _numbered(event for event in _sound(turn) if not event["type"].endswith(".done"))


def _empty_final(turn: Turn) -> Iterator[Json]:
    *events, last = _sound(turn)
    yield from events
    yield {**last, "response": {**last["response"], "output": []}}


def _final_only(turn: Turn) -> Iterator[Json]:
    return _numbered(event for event in _sound(turn) if event.get("output_index", 0) == 0)


def _has_arguments(event: Json) -> bool:
    return bool(event["type"] == "response.function_call_arguments.delta")


_FAULTS = {
    "new ids": StreamFault("A new item id on every event", _new_ids),
    "index 0": StreamFault("Every item has `output_index` 0", _index_zero),
    "no done": StreamFault("No `.done` events", _no_done),
    "empty final": StreamFault("The final `output` is empty", _empty_final),
    "final only": StreamFault("The calls appear only in the final `output`", _final_only),
    "one id": StreamFault("The calls share one `call_id`", lambda turn: _sound(with_one_id(turn))),
    "text last": StreamFault("Legal, but rare: the text follows the calls", _text_last),
}
WIRE = Wire("Responses", "responses", _history, _sound, _FAULTS, _has_arguments)
