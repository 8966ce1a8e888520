"""The reader's record of one output item, as the upstream has told it."""

from collections.abc import Hashable
from dataclasses import dataclass, field

from toolstitch.apis.responses.forms import (
    CALL_FORMS,
    TEXT_FIELDS,
    TEXT_ITEMS,
    UpstreamPart,
    call_kind,
    call_text,
    text_of,
)
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_str, dumps
from toolstitch.calls.arguments import CLOSED
from toolstitch.calls.compare import PrefixMatcher, look_alike
from toolstitch.calls.entry import LedgerEntry
from toolstitch.calls.ledger import Ledger
from toolstitch.model.events import Block


@dataclass(slots=True, eq=False)
class UpstreamItem:
    """One output item, as the upstream has told it so far."""

    type: str
    # All that its copies have said. It is also its block's or call's `native`, so it changes only in place.
    body: Json
    index: Hashable
    # It has one of these two.
    call: LedgerEntry | None = None
    block: Block | None = None
    id: str = ""
    call_id: str = ""
    parts: list[UpstreamPart] = field(default_factory=list)
    # The upstream has closed it, whatever the client has been told.
    closed: bool = False
    # Which of its `output_item` events have come, and its place in the final output if that lists it.
    has_added: bool = False
    has_done: bool = False
    listed_at: int | None = None
    # It was opened for an event that came without `output_item.added`.
    implied: bool = False
    # Its index is known to be good, so an event with its id on another one may be of an item that shares the id.
    keeps_index: bool = False
    # Arguments have come under its own id, so an event with another one may be of an item that shares its index.
    keeps_id: bool = False

    def is_not_named(self, item_id: str) -> bool:
        return self.keeps_id and item_id not in ("", self.id, self.call_id)

    def is_away_from(self, index: Hashable) -> bool:
        return self.keeps_index and index is not None and index != self.index

    @property
    def text(self) -> str:
        if self.closed and (text := text_of(self.body)):
            return text
        return "".join(part.restated or part.streamed for name in TEXT_FIELDS for part in self.parts_in(name))

    def parts_in(self, field_name: str) -> list[UpstreamPart]:
        return [part for part in self.parts if part.kind.field == field_name]


class Likeness:
    """Judges whether a full copy of an item, in a done event or the final output, could be of a streamed item."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    def content_of_item(self, item: UpstreamItem) -> Hashable:
        if item.call and item.call.kind in CALL_FORMS:
            return item.call.name, item.call.arguments.fingerprints
        if item.type in TEXT_ITEMS:
            return item.text
        return _other_content(item.body)

    def content_of_copy(self, body: Json) -> Hashable:
        if body["type"] in TEXT_ITEMS:
            return text_of(body)
        kind = call_kind(body)
        if kind not in CALL_FORMS:
            return _other_content(body)
        name = as_str(body.get("name"))
        namespace = as_str(body.get("namespace"))
        arguments = self._ledger.read(kind, name, call_text(body), namespace)
        return self._ledger.offered_name(name, namespace), arguments.fingerprints

    def is_equal(self, item: UpstreamItem, body: Json) -> bool:
        return self.content_of_item(item) == self.content_of_copy(body)

    def has_same_name(self, item: UpstreamItem, body: Json) -> bool:
        """True also where either has none."""
        call = item.call
        name = as_str(body.get("name"))
        if not (call and call.kind in CALL_FORMS and call.name and name):
            return True
        return name == call.upstream_name or self._ledger.offered_name(name, call.namespace) == call.name

    def continues(self, item: UpstreamItem, body: Json) -> bool:
        """Whether a copy under other ids is empty, is equal, or goes on from the item's deltas."""
        call = item.call
        if call is None:
            return True
        if not self.has_same_name(item, body):
            return False
        if call.kind not in CALL_FORMS:
            return not item.closed
        text = call_text(body)
        if not text.strip() or self.is_equal(item, body):
            return True
        is_finished = item.closed and bool(call.arguments.fingerprints)
        return not is_finished and PrefixMatcher(call.arguments.fragments).follows(text)

    def original_of(self, body: Json, items: list[UpstreamItem]) -> UpstreamItem | None:
        """The item that a call inside a message repeats. Fails if it is only nearly the same as one."""
        call_id = as_str(body.get("call_id"))
        calls = {item: item.call for item in items if item.call and not item.call.is_dropped}
        content = self.content_of_copy(body)
        for item in calls:
            if call_id in ("", item.call_id) and self.content_of_item(item) == content:
                return item
        for item, call in calls.items():
            is_alike = self.has_same_name(item, body) and not self.has_other_arguments(call, body)
            if is_alike or (call_id and call_id == item.call_id):
                message = f"{call.label} is nearly the same as a call inside a message. They may be one call or two."
                raise ToolstitchError("tool_call_ambiguous", message)
        return None

    def has_other_arguments(self, call: LedgerEntry, body: Json) -> bool:
        """Whether both are whole, and neither is a snapshot of the other."""
        copy = self._ledger.read(call.kind, call.name, call_text(body), call.namespace)
        if not call.is_closed or copy.state != CLOSED or copy.fingerprints == call.arguments.fingerprints:
            return False
        return not look_alike(call.arguments.text, copy.text)


def _other_content(body: Json) -> bytes:
    return dumps({key: value for key, value in sorted(body.items()) if key not in ("id", "call_id", "status")})
