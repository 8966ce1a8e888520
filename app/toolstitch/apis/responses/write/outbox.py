"""Numbers a response's events, and opens its items in order.

Items open in the order in which they were added. A pending call opens when it starts, and whatever was added after it
waits until then.

Clients refuse a response whose id changes. So events that show nothing can be held, until an attempt has something to
show and lends the response its id.
"""

from collections import deque

from toolstitch.apis.responses.forms import OUTPUT_TEXT, PartKind, id_prefix
from toolstitch.apis.responses.write.output import Item, Part
from toolstitch.base import sse
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_dict, dumps
from toolstitch.model.api import WriterContext

_LIFECYCLE = ("response.created", "response.queued", "response.in_progress")
_MOST_HELD = 32


class Outbox:
    """Sends the items' events in order, and keeps those of an item that is not yet open."""

    def __init__(self, context: WriterContext, out: list[bytes]) -> None:
        self.opened: list[Item] = []
        # While events are held: the id that they will have.
        self.response_id = ""
        self._held: list[tuple[Json, bytes | None]] = []
        self._is_stream = context.facts.stream
        self._budget = context.budget
        self._out = out
        self._sequence = 0
        self._waiting: deque[Item] = deque()
        self._item_ids: set[str] = set()

    def hold(self, response_id: str) -> None:
        self.response_id = response_id
        # The reply has begun all the same, so a failure is told in the stream.
        self._out.append(b"")

    def open(self) -> None:
        response_id, self.response_id = self.response_id, ""
        held, self._held = self._held, []
        for event, raw in held:
            if "response" in event:
                self.send({**event, "response": {**event["response"], "id": response_id}})
            else:
                self.send(event, raw)

    def send(self, event: Json, raw: bytes | None = None) -> None:
        if not self._is_stream:
            return
        if self.response_id:
            if _shows_nothing(event) and len(self._held) < _MOST_HELD:
                self._held.append((event, raw))
                return
            self.open()
        if raw is None or event.get("sequence_number") != self._sequence:
            event["sequence_number"] = self._sequence
            raw = dumps(event)
        self._sequence += 1
        self._out.append(sse.named_frame(event["type"], raw))

    def add(self, item: Item, before: Item | None = None) -> Item:
        if not item.id or item.id in self._item_ids:
            item.id = fresh_id(id_prefix(item.shown_type))
        self._item_ids.add(item.id)
        if before and before.position is None and before in self._waiting:
            self._waiting.insert(self._waiting.index(before), item)
        else:
            self._waiting.append(item)
        self.advance()
        return item

    def withdraw(self, item: Item) -> None:
        item.is_withdrawn = True
        if item.position is None:
            # The client never saw its id.
            self._item_ids.discard(item.id)
        self.advance()

    def advance(self, as_far_as: Item | None = None) -> None:
        while self._waiting and (self._waiting[0].is_withdrawn or not self._waiting[0].is_pending):
            item = self._waiting.popleft()
            if not item.is_withdrawn:
                self._open(item)
            if item is as_far_as:
                return

    def emit(self, item: Item, event: Json, raw: bytes | None = None) -> None:
        """Send one of an item's events, or keep it until the item opens."""
        if item.position is None:
            if self._is_stream:
                self._budget.charge(len(raw or dumps(event)))
                item.backlog.append(event)
            return
        names_its_item = "item" not in event and ("item_id" in event or "delta" in event)
        if names_its_item and event.get("item_id") != item.id:
            event["item_id"] = item.id
            raw = None
        if event.get("output_index") != item.position:
            event["output_index"] = item.position
            raw = None
        self.send(event, raw)

    def open_part(self, item: Item, kind: PartKind, body: Json, event: Json | None = None) -> Part:
        before = next((part.index for part in reversed(item.parts) if part.kind.field == kind.field), -1)
        part = Part(kind, before + 1, body)
        item.parts.append(part)
        self.emit_for_part(item, part, {"type": f"{kind.part_event}.added", **(event or {}), "part": part.render()})
        return part

    def write_text(
        self, item: Item, part: Part, text: str, event: Json | None = None, raw: bytes | None = None
    ) -> None:
        part.pieces.append(text)
        event = event or _text_event(part, "delta")
        event["delta"] = text
        self.emit_for_part(item, part, event, raw)

    def end_text(self, item: Item, part: Part, event: Json | None = None) -> None:
        if not part.text_done:
            part.text_done = True
            self.emit_for_part(item, part, {**(event or _text_event(part, "done")), part.kind.text_key: part.text})

    def close_part(self, item: Item, part: Part, event: Json | None = None) -> None:
        if not part.done:
            self.end_text(item, part)
            part.done = True
            event = event or {"type": f"{part.kind.part_event}.done"}
            self.emit_for_part(item, part, {**event, "part": part.render()})

    def close_parts(self, item: Item) -> None:
        for part in item.parts:
            self.close_part(item, part)

    def close(self, item: Item) -> None:
        self.close_parts(item)
        item.done = True
        self.emit(item, {"type": "response.output_item.done", "item": item.render()})

    def emit_for_part(self, item: Item, part: Part, event: Json, raw: bytes | None = None) -> None:
        if event.get(part.kind.index_key) != part.index or "item_id" not in event:
            event[part.kind.index_key] = part.index
            event["item_id"] = item.id
            raw = None
        self.emit(item, event, raw)

    def _open(self, item: Item) -> None:
        if item.call and self.opened and self.opened[-1].type == "message":
            # Mirascope takes no call while text is open. The message itself stays open for whatever else comes.
            self.close_parts(self.opened[-1])
        item.position = len(self.opened)
        self.opened.append(item)
        self.emit(item, {"type": "response.output_item.added", "item": item.opening()})
        for event in item.backlog:
            self.emit(item, event)
        item.backlog.clear()


def _shows_nothing(event: Json) -> bool:
    """Reasoning that has words comes with other events than its item's."""
    return event["type"] in _LIFECYCLE or as_dict(event.get("item")).get("type") == "reasoning"


def _text_event(part: Part, step: str) -> Json:
    event: Json = {"type": f"{part.kind.text_event}.{step}"}
    if part.kind is OUTPUT_TEXT:
        event["logprobs"] = []
    return event
