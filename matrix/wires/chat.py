"""Chat Completions."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, zip_longest

from matrix.script import Call, History, Json, RejectedError, Turn
from matrix.wires.wire import StreamFault, Wire, parts, with_one_id


def _history(request: Json) -> History:
    history = History()
    for message in request["messages"]:
        role = message["role"]
        if role == "user":
            history.user_texts += len(parts(message["content"]))
        elif role == "tool":
            history.results.append((message.get("tool_call_id"), str(message["content"])))
        elif role == "assistant":
            calls = message.get("tool_calls") or []
            history.calls += [(call.get("id"), call["function"].get("arguments") or "") for call in calls]
        elif role not in ("system", "developer"):
            raise RejectedError(f"Unknown role: {role}.")
    return history


def chunks(turn: Turn, entries: Iterable[Json], finish: str = "") -> Iterator[Json | str]:
    head = {"id": f"chatcmpl-{turn.id}", "object": "chat.completion.chunk", "created": 1_700_000_000, "model": "m"}
    deltas = [
        {"role": "assistant", "content": ""},
        *({"reasoning_content": part} for part in turn.reasoning),
        *([{"reasoning_opaque": turn.signature}] if turn.signature else []),
        *([{"content": turn.text}] if turn.text else []),
        *({"tool_calls": [entry]} for entry in entries),
    ]
    for delta in deltas:
        yield {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield {**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish or _finish(turn)}]}
    yield {**head, "choices": [], "usage": {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}}
    yield "data: [DONE]\n\n"


def _finish(turn: Turn) -> str:
    if turn.ending == "token limit":
        return "length"
    return "tool_calls" if turn.calls else "stop"


def _has_arguments(chunk: Json) -> bool:
    entries = (entry for choice in chunk["choices"] for entry in choice["delta"].get("tool_calls", []))
    return any(entry["function"]["arguments"] for entry in entries)


def _named(call: Call, arguments: str, **fields: object) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}, **fields}


def _entries(call: Call, **fields: object) -> list[Json]:
    return [_named(call, "", **fields), *({"function": {"arguments": part}, **fields} for part in call.fragments)]


def indexed(turn: Turn) -> list[Json]:
    return [entry for index, call in enumerate(turn.calls) for entry in _entries(call, index=index)]


def _sound(turn: Turn) -> Iterator[Json | str]:
    return chunks(turn, indexed(turn))


def _no_index(turn: Turn) -> Iterator[Json | str]:
    return chunks(turn, (entry for call in turn.calls for entry in _entries(call)))


def _index_zero(turn: Turn) -> Iterator[Json | str]:
    return chunks(turn, (_named(call, call.arguments, index=0) for call in turn.calls))


def _new_ids(turn: Turn) -> Iterator[Json | str]:
    return chunks(turn, ({**entry, "id": f"call_{turn.id}_{n}"} for n, entry in enumerate(indexed(turn))))


def _snapshots(turn: Turn) -> Iterator[Json | str]:
    calls = enumerate(turn.calls)
    return chunks(turn, (_named(call, text, index=n) for n, call in calls for text in accumulate(call.fragments)))


def _interleaved(turn: Turn) -> Iterator[Json | str]:
    rounds = zip_longest(*(_entries(call, index=index) for index, call in enumerate(turn.calls, start=1)))
    return chunks(turn, (entry for entries in rounds for entry in entries if entry), "stop")


_FAULTS = {
    "no index": StreamFault("Fragments have no `index`", _no_index),
    "index 0": StreamFault("Whole calls, all on index 0", _index_zero),
    "new ids": StreamFault("A new id on every fragment", _new_ids),
    "snapshots": StreamFault("Each fragment repeats the id, the name and all arguments so far", _snapshots),
    "interleaved": StreamFault("Fragments alternate, indexed from 1; the finish is `stop`", _interleaved),
    "one id": StreamFault("The calls share one id", lambda turn: _sound(with_one_id(turn))),
}
WIRE = Wire("Chat Completions", "chat/completions", _history, _sound, _FAULTS, _has_arguments)
