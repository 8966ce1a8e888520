"""Write blocks and calls as content blocks. A Messages upstream's keep their events; any other's get new ones."""

from collections import deque
from dataclasses import dataclass, field

from toolstitch.apis.messages.marks import in_form
from toolstitch.apis.messages.request import NAME
from toolstitch.base import sse
from toolstitch.base.jsonio import Json, as_text, dumps, join_surrogates, object_in
from toolstitch.model.api import WriterContext
from toolstitch.model.call import FUNCTION, Call, CarriedFields, Outcome
from toolstitch.model.events import Block, BlockKind, CallEnd, TextDelta
from toolstitch.model.provenance import mark_for
from toolstitch.model.state import PLAIN, ProviderState, pack

_EVENT_OVERHEAD = 512
_MOST_EARLY_EVENTS = 16

# An event, and the upstream's bytes for it while they say the same.
Message = tuple[Json, bytes | None]


@dataclass(slots=True, eq=False)
class Slot:
    """One content block on its way to the client, with the events that wait for its turn."""

    # The content block, as the whole message lists it. It is complete once the slot is closed.
    content: Json
    waiting: list[Message] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    index: int | None = None
    is_ready: bool = False
    is_closed: bool = False


class Outbox:
    """Sends content blocks to the client one after another, numbered from 0.

    Invariants:
    - Only the first block in the queue is sent. The others collect their events.
    - A block gets its number and its start only once it has something to show.
    - `message_start` waits for the first block, so that until then an error can still be an HTTP status.
    """

    def __init__(self, context: WriterContext, out: list[bytes]) -> None:
        self.shown: list[Slot] = []
        self.has_opened = False
        # `message_start`, and any pings behind it.
        self.opening: list[Message] = []
        self._context = context
        self._out = out
        self._queue: deque[Slot] = deque()

    def add(self, content: Json) -> Slot:
        slot = Slot(content)
        self._queue.append(slot)
        return slot

    def put(self, slot: Slot, event: Json, raw: bytes | None = None) -> None:
        if slot.index is not None:
            self._send_in(slot, event, raw)
        elif self._context.facts.stream:
            self._context.budget.charge(len(raw or b"") + _EVENT_OVERHEAD)
            slot.waiting.append((event, raw))

    def put_between(self, event: Json, raw: bytes | None) -> None:
        """An event of no block, such as a ping. It keeps its place, but is no reason to begin the reply."""
        if self._queue and self._queue[0].index is None and self._queue[0].waiting:
            waiting = self._queue[0].waiting
        elif not self.has_opened:
            waiting = self.opening
        else:
            self.send(event, raw)
            return
        if len(waiting) < _MOST_EARLY_EVENTS:
            waiting.append((event, raw))

    def show(self, slot: Slot) -> None:
        if not slot.is_ready:
            slot.is_ready = True
            self._advance()

    def close(self, slot: Slot) -> None:
        """One that was never shown leaves no trace."""
        slot.is_closed = True
        self._advance()

    def open_message(self) -> None:
        if self.opening and not self.has_opened:
            self.has_opened = True
            for event, raw in self.opening:
                self.send(event, raw)

    def send(self, event: Json, raw: bytes | None = None) -> None:
        if self._context.facts.stream:
            self._out.append(sse.named_frame(event["type"], raw or dumps(event)))

    def _advance(self) -> None:
        while self._queue:
            slot = self._queue[0]
            if slot.is_ready and slot.index is None:
                self._begin(slot)
            if not slot.is_closed:
                return
            self._queue.popleft()

    def _begin(self, slot: Slot) -> None:
        self.open_message()
        slot.index = len(self.shown)
        self.shown.append(slot)
        for event, raw in slot.waiting:
            if event["type"].startswith("content_block_"):
                self._send_in(slot, event, raw)
            else:
                self.send(event, raw)
        slot.waiting.clear()

    def _send_in(self, slot: Slot, event: Json, raw: bytes | None) -> None:
        index = event.get("index")
        if type(index) is int and index == slot.index:
            self.send(event, raw)
        else:
            self.send({"type": event["type"], **event, "index": slot.index})


_START = "content_block_start"
_DELTA = "content_block_delta"
_STOP = "content_block_stop"


class ContentBlocks:
    """Turns the events of blocks and calls into those of content blocks."""

    def __init__(self, outbox: Outbox) -> None:
        self.started_calls: list[Call] = []
        self._outbox = outbox
        self._slots: dict[Block | Call, Slot] = {}
        # Another API's block that is open. It is closed as soon as anything else begins, since none may overlap.
        self._foreign: Block | None = None
        self._carried = CarriedFields()
        # Another API's whitespace. It waits for words, since the API refuses a blank block in the history.
        self._blank: list[str] = []
        # Thinking whose signature the client does not get. It is written as another API's would be.
        self._void: set[Block] = set()

    def mark(self, scope: str) -> None:
        self._sign(Block(BlockKind.REASONING), mark_for(scope), {})

    def start_block(self, block: Block, event: Json | None, raw: bytes | None, is_void: bool) -> None:
        if block.source != NAME:
            return
        if is_void and block.kind is BlockKind.REASONING:
            self._void.add(block)
            return
        slot = self._add(block, dict(block.native))
        self._outbox.put(slot, event or {}, raw)
        if block.native["type"] not in ("text", "thinking"):
            self._outbox.show(slot)

    def text(self, event: TextDelta, body: Json | None, raw: bytes | None) -> None:
        block, text = event.block, event.text
        if slot := self._slots.get(block):
            self._put_text(slot, text, body, raw)
        elif block.kind is BlockKind.TEXT:
            self._blank.append(text)
            if text.strip():
                self._begin_text(block)
        elif text:
            self._put_text(self._open_foreign(block), text)

    def finish(self) -> None:
        """The turn has ended well."""
        if any(self._blank) and not self.started_calls:
            self._begin_text(Block(BlockKind.TEXT))
            self._close_foreign()
        self.carry(self.started_calls)

    def other_delta(self, block: Block, event: Json, raw: bytes | None) -> None:
        if block not in self._void and (slot := self._slots.get(block)):
            self._outbox.put(slot, {"type": _DELTA, **event}, raw)

    def end_block(self, block: Block, event: Json | None, raw: bytes | None, starting: list[Call]) -> None:
        if block in self._void:
            if block is self._foreign:
                self._close_foreign()
        elif block.source == NAME:
            self._end_native(block, event, raw)
        elif block.state and block.state.source != PLAIN:
            self._sign(block, block.state, self._uncarried([*self.started_calls, *starting]))
        elif block is self._foreign:
            self._close_foreign()

    def carry(self, calls: list[Call]) -> None:
        """Put the extra fields that no signature has carried yet into a thinking block made for them."""
        if fields := self._uncarried(calls):
            self._sign(Block(BlockKind.REASONING), ProviderState(calls[0].source, {}), fields)

    def keep_place(self, call: Call) -> None:
        if call.source == NAME:
            self._add(call, {})

    def start_call(self, call: Call) -> None:
        self.started_calls.append(call)
        slot = self._slots.get(call) or self._add(call, {})
        own_fields = {**call.native, **call.extras} if call.source == NAME else {}
        call_id = in_form(call.id, is_native=call.source == NAME)
        slot.content = {**own_fields, "type": "tool_use", "id": call_id, "name": call.declared_name, "input": {}}
        self._outbox.put(slot, {"type": _START, "content_block": dict(slot.content)})
        self._outbox.show(slot)

    def call_text(self, call: Call, text: str) -> None:
        if call.kind == FUNCTION:
            self._put_json(self._slots[call], text)

    def end_call(self, event: CallEnd) -> None:
        call = event.call
        slot = self._slots.pop(call, None)
        if slot is None:
            return
        if event.outcome in (Outcome.DONE, Outcome.PASSED):
            slot.content["input"] = _input_of(call)
            if call.kind != FUNCTION:
                self._put_json(slot, as_text(slot.content["input"]))
            self._outbox.put(slot, {"type": _STOP})
        self._outbox.close(slot)

    def _begin_text(self, block: Block) -> None:
        self._put_text(self._open_foreign(block), "".join(self._blank))
        self._blank.clear()

    def _put_text(self, slot: Slot, text: str, event: Json | None = None, raw: bytes | None = None) -> None:
        slot.pieces.append(text)
        if raw is None or event is None:
            kind = slot.content["type"]
            event = {"type": _DELTA, **(event or {}), "delta": {"type": f"{kind}_delta", kind: text}}
        self._outbox.put(slot, event, raw)
        if text and not slot.is_ready:
            self._outbox.show(slot)

    def _put_json(self, slot: Slot, text: str) -> None:
        delta = {"type": "input_json_delta", "partial_json": text}
        self._outbox.put(slot, {"type": _DELTA, "delta": delta, "index": slot.index})

    def _add(self, owner: Block | Call, content: Json) -> Slot:
        self._close_foreign()
        self._slots[owner] = self._outbox.add(content)
        return self._slots[owner]

    def _end_native(self, block: Block, event: Json | None, raw: bytes | None) -> None:
        slot = self._slots.pop(block, None)
        if slot is None:
            return
        slot.content = dict(block.native)
        if block.kind is BlockKind.TEXT:
            slot.content["text"] = join_surrogates("".join(slot.pieces))
        elif event is None and block.native.get("signature"):
            # The AI SDK reads a signature only from a delta.
            self._put_signature(slot, block.native["signature"])
        self._outbox.put(slot, event or {"type": _STOP}, raw)
        # A block whose text was all markup would be refused when it comes back in the history.
        if not block.is_edited:
            self._outbox.show(slot)
        self._outbox.close(slot)

    def _open_foreign(self, block: Block) -> Slot:
        content = {"type": "text", "text": ""}
        if block.kind is BlockKind.REASONING:
            content = {"type": "thinking", "thinking": "", "signature": ""}
        slot = self._add(block, content)
        self._foreign = block
        self._outbox.put(slot, {"type": _START, "content_block": dict(content)})
        return slot

    def _sign(self, block: Block, state: ProviderState, call_fields: Json) -> None:
        if block is not self._foreign:
            self._outbox.show(self._open_foreign(block))
        self._close_foreign(pack(state, call_fields))

    def _close_foreign(self, signature: str = "") -> None:
        block, self._foreign = self._foreign, None
        if block is None:
            return
        slot = self._slots.pop(block)
        kind = slot.content["type"]
        slot.content[kind] = join_surrogates("".join(slot.pieces))
        if kind == "thinking":
            slot.content["signature"] = signature or _signature_without_state(block, block in self._void)
            self._put_signature(slot, slot.content["signature"])
        self._outbox.put(slot, {"type": _STOP})
        self._outbox.close(slot)

    def _put_signature(self, slot: Slot, signature: str) -> None:
        self._outbox.put(slot, {"type": _DELTA, "delta": {"type": "signature_delta", "signature": signature}})

    def _uncarried(self, calls: list[Call]) -> Json:
        return self._carried.take_new(call for call in calls if call.source != NAME)


def _signature_without_state(block: Block, is_void: bool) -> str:
    """For reasoning that was only text; or for the first part of a block whose last part will carry all of it."""
    return pack(block.state if block.state and not is_void else ProviderState(block.source, {}), {})


def _input_of(call: Call) -> Json:
    if call.kind != FUNCTION:
        return {"input": call.text}
    arguments = object_in(call.text)
    # With `broken_calls: pass`, a whole message still needs an object.
    return {"raw_arguments": call.text} if arguments is None else arguments
