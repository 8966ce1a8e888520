"""Write blocks and calls as content blocks. A Messages upstream's keep their events; any other's get new ones."""

from toolstitch.apis.messages.call_ids import in_form
from toolstitch.apis.messages.facts import NAME
from toolstitch.apis.messages.outbox import Outbox, Slot
from toolstitch.base.jsonio import Json, as_text, join_surrogates, object_in
from toolstitch.model.call import FUNCTION, Call, CarriedFields, Outcome
from toolstitch.model.events import Block, BlockKind, CallEnd, TextDelta
from toolstitch.model.provenance import mark_for
from toolstitch.model.state import PLAIN, ProviderState, pack

_START = "content_block_start"
_DELTA = "content_block_delta"
_STOP = "content_block_stop"


class ContentBlocks:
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
        if text:
            self._outbox.show(slot)

    def _put_json(self, slot: Slot, text: str) -> None:
        self._outbox.put(slot, {"type": _DELTA, "delta": {"type": "input_json_delta", "partial_json": text}})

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
