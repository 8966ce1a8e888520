"""Write blocks as output items. A Responses upstream's keep their own parts and fields; any other's get new ones."""

from toolstitch.apis.responses.forms import (
    ARGUMENTS_DELTA,
    CALL_FORMS,
    CUSTOM_CALL,
    FUNCTION_CALL,
    OUTPUT_TEXT,
    REFUSAL,
    SUMMARY_TEXT,
    PartKind,
    PartStage,
    PartStep,
    UpstreamPart,
)
from toolstitch.apis.responses.request import NAME
from toolstitch.apis.responses.response import ANNOTATION_TYPES
from toolstitch.apis.responses.write.outbox import Outbox
from toolstitch.apis.responses.write.output import InputReader, Item, Part, payload
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_str, without
from toolstitch.model.call import CUSTOM, FUNCTION, Call, CarriedFields, Outcome
from toolstitch.model.events import Block, BlockEnd, BlockKind, CallEnd, Citation, TextDelta
from toolstitch.model.provenance import MARK_PREFIX, mark_for
from toolstitch.model.state import PLAIN, ProviderState, pack


class BlockItems:
    """Writes text, reasoning and other blocks as output items."""

    def __init__(self, outbox: Outbox) -> None:
        self.items: dict[Block, Item] = {}
        self._outbox = outbox
        self._carried = CarriedFields()

    def start(self, block: Block, before: Item | None) -> None:
        """Another API's block gets its item only once it has something to show."""
        if block.source == NAME:
            item = Item(block.native["type"], block.native, as_str(block.native.get("id")), block=block)
            self.items[block] = self._outbox.add(item, before)

    def text(self, event: TextDelta, body: Json | None, raw: bytes | None) -> None:
        if isinstance(event.native, UpstreamPart):
            item = self.items[event.block]
            self._outbox.write_text(item, self._open_part_for(item, event.native), event.text, body, raw)
        elif event.text:
            item = self._item_for(event.block)
            self._outbox.write_text(item, self._last_part(item, _kind_of(event)), event.text)

    def cite(self, event: Citation) -> None:
        # Strict clients fail on a type that this API lacks, such as OpenRouter's `file`.
        if event.block.source == NAME or event.fields.get("type") not in ANNOTATION_TYPES:
            return
        item = self._item_for(event.block)
        part = self._last_part(item, OUTPUT_TEXT)
        added = {"annotation_index": len(part.annotations), "annotation": event.fields}
        part.annotations.append(event.fields)
        self._outbox.emit_for_part(item, part, {"type": "response.output_text.annotation.added", **added})

    def part_step(self, item: Item, step: PartStep, event: Json) -> None:
        source = step.part
        if step.step is PartStage.ADDED:
            item.part_for[source] = self._outbox.open_part(item, source.kind, source.body, event)
            return
        part = item.part_for.get(source) or self._open_part_for(item, source)
        if step.step is PartStage.OTHER:
            event[part.kind.index_key] = part.index
            if "annotation" in event:
                part.annotations.append(event["annotation"])
            self._outbox.emit(item, event)
            return
        is_the_whole_text = len(item.parts_in(part.kind.field)) == 1 and not (item.block and item.block.is_edited)
        if is_the_whole_text:
            part.restated = source.restated
        if step.step is PartStage.TEXT_DONE:
            self._outbox.end_text(item, part, event)
        else:
            self._outbox.close_part(item, part, event)

    def end(self, event: BlockEnd, calls: list[Call]) -> None:
        """`calls` are those that have started, or are about to."""
        block = event.block
        if block.source == NAME:
            self._outbox.close(self.items[block])
        elif block.state:
            call_fields = self._carried.take_new(calls) if block.state.source != PLAIN else {}
            self._close_carrying(self._item_for(block), block.state, call_fields)
        elif item := self.items.get(block):
            if item.type == "message":
                item.body["status"] = "incomplete" if event.is_cut else "completed"
            self._outbox.close(item)

    def carry(self, calls: list[Call]) -> None:
        """Put the extra fields that no item has carried yet into a reasoning item made for them."""
        if fields := self._carried.take_new(calls):
            self._close_carrying(self._outbox.add(Item("reasoning", {})), ProviderState(calls[0].source, {}), fields)

    def mark(self, scope: str) -> None:
        """Its id says it too, since some clients send only that back, and others all but that."""
        item = Item("reasoning", {}, fresh_id(f"{MARK_PREFIX}{scope}_"))
        self._close_carrying(self._outbox.add(item), mark_for(scope), {})

    def _close_carrying(self, item: Item, state: ProviderState, call_fields: Json) -> None:
        item.body["encrypted_content"] = pack(state, call_fields)
        self._outbox.close(item)

    def _item_for(self, block: Block) -> Item:
        if block not in self.items:
            item = Item("reasoning", {})
            if block.kind is BlockKind.TEXT:
                item = Item("message", {"status": "in_progress"})
            self.items[block] = self._outbox.add(item)
        return self.items[block]

    def _open_part_for(self, item: Item, source: UpstreamPart) -> Part:
        part = item.part_for.get(source)
        if part is None:
            part = self._outbox.open_part(item, source.kind, source.body)
        elif part.text_done:
            # It was closed ahead of a call.
            part = self._outbox.open_part(item, source.kind, {})
        else:
            return part
        item.part_for[source] = part
        return part

    def _last_part(self, item: Item, kind: PartKind) -> Part:
        if item.parts and item.parts[-1].kind is kind and not item.parts[-1].text_done:
            return item.parts[-1]
        self._outbox.close_parts(item)
        return self._outbox.open_part(item, kind, {"logprobs": []} if kind is OUTPUT_TEXT else {})


def _kind_of(event: TextDelta) -> PartKind:
    if event.block.kind is BlockKind.REASONING:
        return SUMMARY_TEXT
    return REFUSAL if event.is_refusal else OUTPUT_TEXT


class CallItems:
    """Writes calls as output items."""

    def __init__(self, outbox: Outbox) -> None:
        self.items: dict[Call, Item] = {}
        self.started: list[Call] = []
        self._outbox = outbox

    def keep_place(self, call: Call) -> None:
        # Another API's calls have no place among the items until they start.
        if call.source == NAME:
            self.items[call] = self._outbox.add(_item_for(call, is_pending=True))

    def start(self, call: Call) -> None:
        self.started.append(call)
        if call not in self.items:
            self.items[call] = self._outbox.add(_item_for(call, is_pending=False))
            return
        self.items[call].is_pending = False
        # What waits behind a held call opens after its end, since Mirascope takes no text inside one.
        self._outbox.advance(as_far_as=self.items[call])

    def text(self, call: Call, text: str) -> None:
        item = self.items[call]
        item.sent.append(text)
        if item.shown_type == FUNCTION_CALL:
            self._send_delta(item, FUNCTION, text)
        elif item.type == CUSTOM_CALL:
            self._send_delta(item, CUSTOM, text)
        elif item.shown_type == CUSTOM_CALL and call.outcome is None:
            item.input_reader = item.input_reader or InputReader()
            self._send_delta(item, CUSTOM, item.input_reader.feed(text))

    def end(self, event: CallEnd) -> None:
        call = event.call
        is_delivered = event.outcome in (Outcome.DONE, Outcome.PASSED)
        item = self.items.pop(call, None)
        if item is None:
            return
        if item.sent and (event.contradicts_deltas or not is_delivered):
            self._send_delta(item, FUNCTION, item.unparsable_tail())
        if event.is_mended:
            # The upstream's verdict on the rejected attempt's item no longer holds.
            item.body = without(item.body, "status")
        if is_delivered:
            self._send_done(item, call)
            self._outbox.close(item)
            self._outbox.advance()
        else:
            self._outbox.withdraw(item)

    def _send_delta(self, item: Item, kind: str, text: str) -> None:
        if not text:
            return
        event_type = ARGUMENTS_DELTA if kind == FUNCTION else f"{CALL_FORMS[kind].event}.delta"
        event = {"type": event_type, "item_id": item.id, "delta": text, "output_index": item.position}
        if item.position is None:
            self._outbox.emit(item, event)
        else:
            self._outbox.send(event)

    def _send_done(self, item: Item, call: Call) -> None:
        if item.shown_type == FUNCTION_CALL:
            name = call.declared_name
            done = {"type": f"{CALL_FORMS[FUNCTION].event}.done", "name": name, "arguments": call.text}
        elif item.shown_type == CUSTOM_CALL:
            done = {"type": f"{CALL_FORMS[CUSTOM].event}.done", "input": self._finish_input(item, call)}
        else:
            return
        self._outbox.emit(item, {**done, "item_id": item.id})

    def _finish_input(self, item: Item, call: Call) -> str:
        if call.alias is None:
            return call.text
        whole = str(payload(call, call.alias))
        self._send_delta(item, CUSTOM, (item.input_reader or InputReader()).rest_of(whole))
        return whole


def _item_for(call: Call, is_pending: bool) -> Item:
    item_id = as_str(call.native.get("id")) if call.source == NAME else ""
    if call.source == NAME and "type" in call.native:
        return Item(call.native["type"], call.native, item_id, call, is_pending=is_pending)
    body = {"namespace": call.namespace} if call.source == NAME and call.namespace else {}
    return Item(CALL_FORMS[call.kind].item_type, body, item_id, call, is_pending=is_pending)
