"""Read a Responses stream both ways that clients do (done items, final output), noting each broken rule."""

import json
from dataclasses import dataclass, field

from tests.conformance.outcome import Call, Json, Outcome, as_error, as_string, joined

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
PART_OPENERS = {
    "response.content_part.added": "content_index",
    "response.reasoning_summary_part.added": "summary_index",
}
PART_DELTAS = {"response.output_text.delta": "content_index", "response.reasoning_summary_text.delta": "summary_index"}


@dataclass
class Item:
    added: Json
    deltas: str = ""
    arguments_done: str | None = None
    done: Json | None = None
    parts: set[tuple[str, object]] = field(default_factory=set)


def _call(item: Json) -> Call:
    return Call(as_string(item.get("call_id")), as_string(item.get("name")), as_string(item.get("arguments")))


def _calls(items: list[Json]) -> list[Call]:
    return [_call(item) for item in items if item.get("type") == "function_call"]


def read_whole_response(response: Json) -> Outcome:
    """Judge a non-streamed reply as the stream that would have carried it."""
    if response.get("error"):
        return Outcome(error=as_error(response["error"]))
    reader, output = ResponsesReader(), response["output"]
    for at, item in enumerate(output):
        reader.items.append(Item(item, done=item))
        if item.get("status") != "incomplete":
            reader.closed.append((at, item))
    reader.ending = response
    reader.got.text = _text(output)
    reader.got.reasoning = "".join(part["text"] for item in output for part in item.get("summary") or [])
    return reader.close()


def _text(output: list[Json]) -> str:
    messages = [item for item in output if item.get("type") == "message"]
    return "".join(as_string(part.get("text")) for message in messages for part in message.get("content") or [])


class ResponsesReader:
    def __init__(self) -> None:
        self.got = Outcome()
        self.items: list[Item] = []
        self.closed: list[tuple[int, Json]] = []
        self.count = 0
        self.response_id: object = None
        self.ending: Json | None = None

    def feed(self, name: str | None, data: str) -> str:
        """Take one event; return the text and argument characters that it brought."""
        got = self.got
        if data == "[DONE]":
            return ""
        event = json.loads(data)
        kind = event.get("type", "")
        got.require(self.ending is None, "nothing follows the last event")
        got.require(name == kind, "the event line equals the type")
        got.require(event.get("sequence_number") == self.count, "sequence_number counts up from 0")
        got.require((kind == "response.created") == (self.count == 0), "response.created comes first, once")
        self.count += 1
        got.events.add(kind)
        if kind == "error" or (not kind and event.get("error")):
            got.require(event.get("message") and isinstance(event.get("error"), dict), "error is both flat and nested")
            got.error = as_error(event.get("error") or event)
        elif "response" in event:
            self._lifecycle(kind, event["response"])
        elif kind == "response.output_item.added":
            self._added(event)
        elif "output_index" in event or "item_id" in event or "item" in event:
            return self._item_event(kind, event)
        return ""

    def close(self) -> Outcome:
        got = self.got
        got.calls = _calls([item for _, item in sorted(self.closed, key=lambda pair: pair[0])])
        got.require(self.ending is not None, "the stream has a last event")
        if got.error is not None:
            got.require((self.ending or {}).get("status") == "failed", "response.failed follows an error")
        elif self.ending is None:
            got.wrong.append("the stream just stopped")
        else:
            self._final(self.ending)
        return got

    def _lifecycle(self, kind: str, response: Json) -> None:
        got = self.got
        self.response_id = self.response_id or response.get("id")
        got.require(response.get("id") and response["id"] == self.response_id, "one response id throughout")
        got.require("created_at" in response and response.get("model"), "created_at and model are set")
        got.require(isinstance(response.get("output"), list), "output is a list")
        if kind in ENDINGS:
            self.ending = response
        if kind == "response.failed":
            got.require(got.error is not None, "an error event comes before response.failed")
            got.error = got.error or as_error(response.get("error"))

    def _added(self, event: Json) -> None:
        got, item = self.got, event.get("item") or {}
        got.require(event.get("output_index") == len(self.items), "output_index counts up from 0")
        got.require(item.get("id") and all(item["id"] != i.added.get("id") for i in self.items), "item ids are unique")
        if item.get("type") == "function_call":
            got.require(item.get("call_id") and item.get("name"), "a call opens with its call_id and name")
            got.require(item.get("arguments") == "", "a call opens with empty arguments")
        if item.get("type") == "reasoning":
            got.require(isinstance(item.get("summary"), list), "reasoning opens with a summary list")
        self.items.append(Item(item))

    def _item_event(self, kind: str, event: Json) -> str:
        got, index, delta = self.got, event.get("output_index"), as_string(event.get("delta"))
        known = isinstance(index, int) and 0 <= index < len(self.items)
        item = self.items[index] if known else Item({})
        got.require(known and item.done is None, "an event belongs to an open item")
        got.require(event.get("item_id", item.added.get("id")) == item.added.get("id"), "item_id matches the item")
        if key := PART_OPENERS.get(kind):
            got.require(event.get(key) == sum(k == key for k, _ in item.parts), "part indexes count up from 0")
            item.parts.add((key, event.get(key)))
        elif key := PART_DELTAS.get(kind):
            got.require((key, event.get(key)) in item.parts, "text belongs to an open part")
        match kind:
            case "response.output_text.delta":
                got.text += delta
            case "response.reasoning_summary_text.delta":
                got.reasoning += delta
            case "response.function_call_arguments.delta":
                item.deltas += delta
            case "response.function_call_arguments.done":
                item.arguments_done = event.get("arguments")
            case "response.output_item.done":
                self._done(item, event["item"])
                self.closed.append((index if known else len(self.closed), event["item"]))
        return delta

    def _done(self, item: Item, done: Json) -> None:
        item.done = done
        self.got.done_items.append(done)
        if done.get("type") in ("function_call", "custom_tool_call"):
            self.got.require(done.get("status") != "incomplete", "a cut call is never closed")
        keys = ("id", "type", "call_id", "name") if done.get("type") == "function_call" else ("id", "type")
        self.got.require(all(done.get(key) == item.added.get(key) for key in keys), "an item keeps its identity")
        if done.get("type") == "function_call":
            self.got.require(done.get("status"), "a closed call has a status")
            agree = joined(item.deltas) == item.arguments_done == done.get("arguments")
            self.got.require(agree, "deltas, arguments.done and the done item agree")

    def _final(self, response: Json) -> None:
        got, output, usage = self.got, response.get("output") or [], response.get("usage")
        got.final, got.item_types = json.dumps(output), [item.get("type") for item in output]
        if response.get("status") == "incomplete":
            reason = (response.get("incomplete_details") or {}).get("reason")
            got.finish = "content_filter" if reason == "content_filter" else "length"
            output = [item for item in output if item.get("status") != "incomplete"]
        else:
            got.finish = "tool_calls" if got.calls else "stop"
            got.require(all(item.done for item in self.items), "every item is closed")
            streamed = [item.added.get("id") for item in self.items]
            got.require([item.get("id") for item in output] == streamed, "the final output lists the streamed items")
        if _calls(output) != got.calls:
            got.wrong.append(f"the done items hold {got.calls}, the final output {_calls(output)}")
        got.require(_text(response.get("output") or []) == joined(got.text), "the final output holds the streamed text")
        if usage:
            got.tokens = usage.get("total_tokens")
            got.require({"input_tokens", "output_tokens", "total_tokens"} <= set(usage), "usage has its three counts")
            got.require({} not in usage.values(), "usage has no empty details")
