"""The text of upstream messages and reasoning: parts, their deltas, and their done copies."""

from collections.abc import Hashable

from toolstitch.apis.responses.forms import (
    PART_KINDS,
    REFUSAL,
    TEXT_FIELDS,
    PartKind,
    PartStage,
    PartStep,
    TextCopy,
    UpstreamPart,
    as_parts,
    text_copies,
)
from toolstitch.apis.responses.read.upstream_item import UpstreamItem
from toolstitch.apis.responses.request import NAME
from toolstitch.base.ids import opaque_index
from toolstitch.base.jsonio import Json, as_dict, as_str, dumps
from toolstitch.model.api import Emit
from toolstitch.model.context import Context
from toolstitch.model.events import Citation, Event, Frame, Opaque, TextDelta
from toolstitch.model.rules import Rule

_PART_OVERHEAD = 256
_PIECE_OVERHEAD = 8


class Texts:
    """Turns the events of text parts into block events, and checks them against their done copies."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self._context = context
        self._log = context.log
        self._emit = emit
        # By the index that the upstream gave them.
        self._by_index: dict[tuple[UpstreamItem, PartKind, Hashable], UpstreamPart] = {}

    def part_added(self, item: UpstreamItem, kind: PartKind, event: Json) -> None:
        known = self._by_index.get(_key(item, kind, event))
        if known and not known.done:
            self._log.note(Rule.EVENT_STRAY)
            return
        part = self._new_part(item, kind, as_dict(event.get("part")))
        self._by_index[_key(item, kind, event)] = part
        self._emit_step(item, part, PartStage.ADDED, event)

    def delta(self, item: UpstreamItem, kind: PartKind, event: Json, raw: bytes | None) -> UpstreamPart:
        text = event.get("delta")
        if type(text) is not str:
            text = "" if text is None else str(text)
            raw = None
        part = self._part(item, kind, event)
        self.add_text(item, part, text, event, raw)
        return part

    def text_done(self, item: UpstreamItem, kind: PartKind, event: Json) -> None:
        if self._is_late(item, kind, event):
            return
        part = self._part(item, kind, event)
        self._catch_up(item, part, as_str(event.get(kind.text_key)))
        part.text_done = True
        self._emit_step(item, part, PartStage.TEXT_DONE, event)

    def part_done(self, item: UpstreamItem, kind: PartKind, event: Json) -> None:
        part = self._find(item, kind, event)
        if part is None or part.done:
            if self._is_late(item, kind, event):
                return
            part = self._part(item, kind, event)
        part.body.update(as_dict(event.get("part")))
        self._catch_up(item, part, as_str(part.body.get(kind.text_key)))
        part.text_done = True
        part.done = True
        self._emit_step(item, part, PartStage.DONE, event)

    def other(self, item: UpstreamItem, event: Json) -> None:
        """An event of an item that we do not model. It may name a part, as an annotation does."""
        opaque = Opaque(owner=item.call or item.block)
        events: list[Event] = [opaque]
        parts = (self._by_index.get(_key(item, kind, event)) for kind in PART_KINDS.values() if kind.index_key in event)
        if part := next(filter(None, parts), None):
            opaque.native = PartStep(part, PartStage.OTHER)
            if item.block and "annotation" in event:
                self._context.budget.charge(len(dumps(event["annotation"])))
                events.append(Citation(item.block, as_dict(event["annotation"])))
        self._emit(Frame(events, NAME, event))

    def reconcile(self, item: UpstreamItem) -> None:
        """Stream what only the done copy has. A copy that is empty gives way to the deltas."""
        body = item.body
        for field in TEXT_FIELDS:
            if field in body and item.type == "message":
                body[field] = as_parts(body[field])
            streamed = "".join(part.streamed for part in item.parts_in(field))
            copies = text_copies(body, field)
            whole = "".join(copy.text for copy in copies)
            if whole == streamed:
                continue
            if streamed or self._context.client.stream:
                self._log.note(Rule.ITEM_TEXT)
            if whole.startswith(streamed):
                self._stream_rest(item, field, copies, len(streamed))
            elif not whole:
                body.pop(field, None)

    def _stream_rest(self, item: UpstreamItem, field: str, copies: list[TextCopy], skip: int) -> None:
        parts = item.parts_in(field)
        for at, copy in enumerate(copies):
            rest = copy.text[skip:]
            skip = max(0, skip - len(copy.text))
            if not rest:
                continue
            is_open = at < len(parts) and parts[at].kind is copy.kind and not parts[at].text_done
            part = parts[at] if is_open else self._new_part(item, copy.kind, copy.body)
            self.add_text(item, part, rest)

    def _catch_up(self, item: UpstreamItem, part: UpstreamPart, whole: str) -> None:
        streamed = part.streamed
        if whole == streamed:
            return
        self._log.note(Rule.ITEM_TEXT)
        if whole.startswith(streamed) and not part.text_done:
            self.add_text(item, part, whole[len(streamed) :])
        elif whole and len(item.parts_in(part.kind.field)) == 1:
            part.restated = whole

    def add_text(
        self, item: UpstreamItem, part: UpstreamPart, text: str, event: Json | None = None, raw: bytes | None = None
    ) -> None:
        assert item.block
        self._context.budget.charge(len(text) + _PIECE_OVERHEAD)
        part.pieces.append(text)
        is_refusal = part.kind is REFUSAL
        if not is_refusal:
            item.block.pieces.append(text)
        self._emit(Frame([TextDelta(item.block, text, is_refusal, part)], NAME, event, raw))

    def _emit_step(self, item: UpstreamItem, part: UpstreamPart, step: PartStage, event: Json) -> None:
        self._emit(Frame([Opaque(owner=item.block, native=PartStep(part, step))], NAME, event))

    def _is_late(self, item: UpstreamItem, kind: PartKind, event: Json) -> bool:
        """Whether a closing event is for a part that is closed. Any further text in it comes with the item's copy."""
        known = self._find(item, kind, event)
        if known is None or not known.text_done:
            return False
        text = as_str(event.get(kind.text_key) or as_dict(event.get("part")).get(kind.text_key))
        if text and not text.startswith(known.restated or known.streamed):
            return False
        self._log.note(Rule.EVENT_STRAY)
        return True

    def _find(self, item: UpstreamItem, kind: PartKind, event: Json) -> UpstreamPart | None:
        key = _key(item, kind, event)
        if part := self._by_index.get(key):
            return part
        newest = next((part for part in reversed(item.parts) if part.kind is kind), None)
        # A new summary index begins a new paragraph, but a content index that no event opened has only drifted.
        is_new_paragraph = kind.field == "summary" and key[2] is not None
        if is_new_paragraph and newest and newest.pieces:
            return None
        return newest

    def _part(self, item: UpstreamItem, kind: PartKind, event: Json) -> UpstreamPart:
        part = self._find(item, kind, event)
        if part is None or part.text_done:
            self._log.note(Rule.EVENT_MISSING)
            part = self._new_part(item, kind, {})
            self._by_index[_key(item, kind, event)] = part
        elif part.index != event.get(kind.index_key):
            self._log.note(Rule.EVENT_NUMBERING)
        return part

    def _new_part(self, item: UpstreamItem, kind: PartKind, body: Json) -> UpstreamPart:
        self._context.budget.charge(len(dumps(body)) + _PART_OVERHEAD)
        before = next((part.index for part in reversed(item.parts) if part.kind.field == kind.field), -1)
        item.parts.append(UpstreamPart(kind, before + 1, dict(body)))
        return item.parts[-1]


def _key(item: UpstreamItem, kind: PartKind, event: Json) -> tuple[UpstreamItem, PartKind, Hashable]:
    return item, kind, opaque_index(event.get(kind.index_key))
