"""Open, feed and close the upstream's output items. Calls go through the ledger; the rest become blocks."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from toolstitch.apis.responses.forms import (
    CALL_FORMS,
    CUSTOM_CALL,
    FUNCTION_CALL,
    TEXT_FIELDS,
    TEXT_ITEMS,
    call_kind,
    call_text,
    text_copies,
    text_of,
)
from toolstitch.apis.responses.read.texts import Texts
from toolstitch.apis.responses.read.tracker import Key, Tracker
from toolstitch.apis.responses.read.upstream_item import Likeness, UpstreamItem
from toolstitch.apis.responses.request import NAME
from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.base.jsonio import Json, as_str, as_text, dumps, is_blank
from toolstitch.calls.arguments import BARE, CLOSED
from toolstitch.calls.entry import FullCopy, LedgerEntry
from toolstitch.calls.ledger import Ledger
from toolstitch.calls.matcher import MatchReason
from toolstitch.model.api import Emit
from toolstitch.model.call import FUNCTION, CallFragment
from toolstitch.model.context import Context
from toolstitch.model.events import Block, BlockEnd, BlockKind, BlockStart, Event, Frame, Opaque
from toolstitch.model.rules import Rule
from toolstitch.model.state import ProviderState


@dataclass(slots=True)
class EarlyEvent:
    """An arguments event that came before its item."""

    item_type: str
    item_id: str
    index: Hashable
    text: str
    is_whole: bool
    # The closed call that it names, which takes it if no later item does.
    fallback: LedgerEntry | None


class EarlyEvents:
    """Keeps early events until an item claims them."""

    def __init__(self, tracker: Tracker) -> None:
        self.waiting: list[EarlyEvent] = []
        # The ids that the final output gives to more than one item.
        self.shared_ids: set[str] = set()
        self._tracker = tracker

    def claim(self, item: UpstreamItem, is_first_on_its_index: bool) -> list[EarlyEvent]:
        claimed: list[EarlyEvent] = []
        left: list[EarlyEvent] = []
        if item.index is not None and self.on(item.id, item.index):
            item.keeps_index = True
        # Where events name the item rightly, one with another id is another item's.
        takes_other_ids = is_first_on_its_index and not (item.id and self.on(item.id, item.index))
        for early in self.waiting:
            has_its_index = early.index == item.index and (takes_other_ids or not early.item_id)
            has_its_id = bool(early.item_id) and early.item_id in (item.id, item.call_id)
            may_be_anothers = item.is_away_from(early.index) or early.item_id in self.shared_ids
            if may_be_anothers and early.index != item.index:
                has_its_id = False
            (claimed if has_its_index or has_its_id else left).append(early)
        self.waiting = left
        return claimed

    def drop_copies(self, start: Hashable, end: Hashable, text: str) -> None:
        """Where the indexes count events, those between an item's start and end add nothing if they spell its text."""
        if not (isinstance(start, int) and isinstance(end, int)):
            return
        between = [early for early in self.waiting if isinstance(early.index, int) and start < early.index < end]
        deltas = "".join(early.text for early in between if not early.is_whole)
        copies = {deltas or text, *(early.text for early in between if early.is_whole)}
        indexes = {early.index for early in between}
        if copies == {text} and len(indexes) == len(between):
            self.waiting = [early for early in self.waiting if early.index not in indexes]

    def of_an_earlier_item(self, body: Json, index: Hashable, is_added: bool) -> EarlyEvent | None:
        """The first one, if its item belongs ahead of the item that is now opening."""
        if not self.waiting:
            return None
        early = self.waiting[0]
        has_its_id = bool(early.item_id) and early.item_id in (body.get("id"), body.get("call_id"))
        if (early.fallback or has_its_id) and not self._only_shares_an_id(early, index, is_added):
            return None
        if isinstance(early.index, int) and isinstance(index, int):
            has_another_id = bool(early.item_id and body.get("id")) and not has_its_id
            if early.index == index and has_another_id:
                is_seen = self._tracker.has_seen("index", index)
                has_own_events = bool(self.on(as_str(body["id"]), index))
                is_earlier = is_seen or has_own_events or (is_added and self._is_whole_run(early))
            else:
                # Arguments are never those of a message or of reasoning, whatever index they share.
                is_earlier = early.index < index and not self._tracker.has_call_on(early.index)
        else:
            is_earlier = early.index is None and bool(early.item_id) and not (early.fallback or has_its_id)
        return early if is_earlier else None

    def _only_shares_an_id(self, early: EarlyEvent, index: Hashable, is_added: bool) -> bool:
        """Whether the indexes are steady enough to tell the event's item from the one that opens on `index`."""
        if self.on(early.item_id, index):
            return True
        return is_added and early.index != index and len(self.on(early.item_id, early.index)) > 1

    def _is_whole_run(self, early: EarlyEvent) -> bool:
        """Whether deltas and then their done event all came under this id and index."""
        run = self.on(early.item_id, early.index)
        return len(run) > 1 and run[-1].is_whole

    def on(self, item_id: str, index: Hashable) -> list[EarlyEvent]:
        return [early for early in self.waiting if early.item_id == item_id and early.index == index]


def never_came(item_id: str, index: Hashable) -> ToolstitchError:
    named = f"the item {quoted(item_id)}" if item_id else f"output index {quoted(index)}"
    return ToolstitchError("tool_call_invalid", f"Arguments arrived for {named}, which never came.")


_OWN_KEYS = ("id", "type", "call_id", "name", "status", "arguments", "input")
_BLOCK_KINDS = {"message": BlockKind.TEXT, "reasoning": BlockKind.REASONING}
_RECORD_OVERHEAD = 256


class Loan(NamedTuple):
    """An item took arguments that came under another id or index."""

    borrower: UpstreamItem
    # How many calls there were then.
    call_count: int


class Items:
    """Opens, feeds and closes the upstream's output items."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self.ledger = Ledger(context, itemized=True)
        self.likeness = Likeness(self.ledger)
        self.tracker = Tracker(self.likeness)
        self.texts = Texts(context, emit)
        # The last event is being read, so no call goes out before all are judged.
        self.is_ending = False
        self._context = context
        self._log = context.log
        self._emit = emit
        self.early = EarlyEvents(self.tracker)
        self._calls_with_items = 0
        # The foreign item ids and indexes under which an item took arguments. Their own item may yet come.
        self._loans: dict[Key, Loan] = {}

    def added(self, body: Json, index: Hashable) -> None:
        item = self.tracker.for_added(body, index)
        if item is None:
            item = self.open(body, index, is_streamed=True)
        else:
            self._log.note(Rule.EVENT_STRAY)
            self._update(item, body)
            if item.call and call_text(body) not in ("", item.call.received()):
                self.ledger.extend(item.call, call_text(body))
        item.has_added = True
        self.pump()

    def imply(self, item_type: str, item_id: str, index: Hashable) -> UpstreamItem:
        self._log.note(Rule.EVENT_MISSING)
        item = self.open({"type": item_type, "id": item_id, "status": "in_progress"}, index)
        item.implied = True
        return item

    def arguments(self, item_type: str, item_id: str, index: Hashable, text: str, is_whole: bool) -> None:
        item = self.tracker.for_event(item_id, index, item_type)
        if item and self._is_for_the_next(item, item_id, index, is_whole):
            item = None
        call = item.call if item else None
        # Once an item is closed, more under its id may be the start of another that shares it.
        if item is None or call is None or item.closed or _is_past(item, call, index):
            if text:
                self._context.budget.charge(len(text) + _RECORD_OVERHEAD)
                self.early.waiting.append(EarlyEvent(item_type, item_id, index, text, is_whole, call))
            return
        if index is not None and index == item.index:
            item.keeps_index = True
        if is_whole and call.arguments.fragments and self.tracker.has_rival(item, item_id, index):
            # It may be the other's. The done item will say.
            return
        self._note_id(item, item_id)
        self._feed(call, text, is_whole)
        if self._log.observer:
            self._observe(CallFragment(index, item_id, arguments=text), call)
        self.pump()

    def repeated_arguments(self, item_type: str, item_id: str, index: Hashable, text: str, *_: object) -> None:
        """For a delta that is like the last."""
        item = self.tracker.for_event(item_id, index, item_type)
        call = item.call if item and not item.closed else None
        events = self.ledger.lengthen(call.index, text) if call and not call.is_sealed else None
        if events is None:
            self.arguments(item_type, item_id, index, text, is_whole=False)
        elif events:
            self._emit(Frame(events))

    def refuse_doubtful_copy(self, item_id: str, index: Hashable, text: str) -> None:
        """For a done event's misplaced text. Unlike JSON, free text does not show if it is the whole or the rest."""
        item = self.tracker.for_event(item_id, index, CUSTOM_CALL)
        if item and item.call and text and not text.startswith(item.call.received()):
            message = f"{item.call.label} ends with text that may be its whole input or the last piece."
            raise ToolstitchError("tool_call_ambiguous", message)

    def done(self, body: Json, index: Hashable) -> None:
        item_id = as_str(body.get("id"))
        has_own_events = bool(self.early.on(item_id, index)) or ("id", item_id) in self._loans
        item = self.tracker.for_done(body, index, has_own_events=has_own_events)
        if item is None:
            self._log.note(Rule.EVENT_MISSING)
            item = self.open(body, index)
        elif item.closed:
            self.note_repeat(item)
        elif self.early.waiting and item.call and item is self.tracker.all[-1]:
            self.early.drop_copies(item.index, index, call_text(body))
        item.has_done = True
        self.close(item, body, is_done_event=True)
        self.pump()

    def note_repeat(self, item: UpstreamItem) -> None:
        self._log.note(Rule.CALL_REPEATED if item.call else Rule.EVENT_STRAY, item.call)

    def pump(self) -> None:
        if len(self.ledger.calls) > self._calls_with_items:
            self.track_new_calls()
        release = self.ledger.release
        if events := release.keep_places() if self.is_ending else release.pump():
            self._emit(Frame(events))

    def track_new_calls(self) -> None:
        """A call that was split off another, or found in text, has no item of the upstream's."""
        for call in self.ledger.calls[self._calls_with_items :]:
            self._log.note(Rule.ITEM_ID)
            call.native["type"] = FUNCTION_CALL
            if call.namespace:
                call.native["namespace"] = call.namespace
            item = UpstreamItem(FUNCTION_CALL, call.native, None, call)
            self.tracker.add(item, {})
            self.tracker.close(item)
        self._calls_with_items = len(self.ledger.calls)

    def open(
        self, body: Json, index: Hashable, *, is_streamed: bool = False, before: UpstreamItem | None = None
    ) -> UpstreamItem:
        self._context.budget.charge(len(dumps(body)) + _RECORD_OVERHEAD)
        if not body.get("id") or self.tracker.has_seen("id", as_str(body["id"])):
            self._log.note(Rule.ITEM_ID)
        if call_kind(body):
            return self._open_call(body, index, is_streamed)
        is_padding = self.is_ending and body["type"] == "message" and not text_of(body).strip()
        if before is None and not is_padding:
            # Keeping a closed call open would make items overlap that did not, which Mirascope cannot follow.
            self.ledger.note_other_content()
        self.pump()
        block = Block(_BLOCK_KINDS.get(body["type"], BlockKind.OTHER), 0, NAME, dict(body))
        item = UpstreamItem(body["type"], block.native, index, block=block)
        self._track(item, body)
        events: list[Event] = [BlockStart(block, (before.call or before.block) if before else None)]
        if block.kind is BlockKind.OTHER:
            events.append(Opaque(f"reply.{item.type[:40]}", block))
        self._emit(Frame(events))
        return item

    def close(self, item: UpstreamItem, body: Json, is_done_event: bool = False) -> None:
        was_closed = item.closed
        self.tracker.learn(item, body)
        self.tracker.close(item)
        if was_closed:
            self._close_again(item, body)
            return
        self._update(item, body)
        if item.call:
            self._close_call(item, item.call, body, is_done_event)
        elif item.block:
            self._close_block(item, item.block, body)

    def settle_early_events(self, was_cut: bool) -> None:
        for early in self.early.waiting:
            if early.fallback is None:
                raise never_came(early.item_id, early.index)
            self._feed(early.fallback, early.text, early.is_whole)
        for item in self.tracker.all:
            if item.implied and item.call and not (item.call.name or was_cut):
                raise never_came(item.id, item.index)
            if item.call and not item.closed and item.body.get("status") == "incomplete":
                self.ledger.seal(item.call, incomplete=True)

    def _track(self, item: UpstreamItem, body: Json) -> None:
        if item.index is not None and item.index != len(self.tracker.all):
            self._log.note(Rule.EVENT_NUMBERING)
        self.tracker.add(item, body)

    def _open_call(self, body: Json, index: Hashable, is_streamed: bool) -> UpstreamItem:
        self.track_new_calls()
        self._recall_loans(as_str(body.get("id")), index)
        while early := self.early.of_an_earlier_item(body, index, is_streamed):
            self.open({"type": early.item_type, "id": early.item_id}, early.index).implied = True
        is_first_here = index is not None and not self.tracker.has_seen("index", index)
        # An item that is opened under a new id on a new index is a second call, whatever its arguments.
        is_new_item = is_streamed and is_first_here and not self.tracker.has_seen("id", as_str(body.get("id")))
        identity = _identity(body, call_kind(body))
        identity.index = ("item", len(self.ledger.calls))
        call = self.ledger.open(identity, may_be_copy=not is_new_item, place=index)
        self._calls_with_items += 1
        call.native.update(body)
        if not body.get("id") and call.upstream_id:
            # Such an upstream names the item by its call id in the deltas, so that serves as its id.
            call.native["id"] = "fc_" + call.upstream_id.removeprefix("fc_")
        self._emit(Frame(self.ledger.release.keep_places()))
        item = UpstreamItem(body["type"], call.native, index, call)
        self._track(item, body)
        text = call_text(body) if is_streamed else ""
        self._observe(CallFragment(index, identity.id, identity.name, text), call)
        self._feed(call, text, is_whole=False)
        self._claim_early(item, call, is_first_here)
        return item

    def _claim_early(self, item: UpstreamItem, call: LedgerEntry, is_first_here: bool = False) -> None:
        for early in self.early.claim(item, is_first_here):
            self._log.note(Rule.EVENT_EARLY, call)
            self._note_id(item, early.item_id)
            # Its own item would belong ahead of this one.
            if (loan := self._loans.get(("id", early.item_id))) and loan.borrower is item:
                self._loans["id", early.item_id] = Loan(item, call.number)
            if early.index not in (None, item.index) and item.index is not None:
                self._loans.setdefault(("index", early.index), Loan(item, call.number))
            self._feed(call, early.text, early.is_whole)

    def _is_for_the_next(self, item: UpstreamItem, item_id: str, index: Hashable, is_whole: bool) -> bool:
        """Whether an event has moved on from the id under which the item's arguments came to an end."""
        if not (item.call and item.is_not_named(item_id) and _has_ended(item.call)):
            return False
        return not is_whole or bool(self.early.on(item_id, index))

    def _note_id(self, item: UpstreamItem, item_id: str) -> None:
        """The item takes arguments that came under this id."""
        if item_id == item.id:
            item.keeps_id = bool(item_id)
        elif item.id and item_id not in ("", item.call_id) and ("id", item_id) not in self._loans:
            self._context.budget.charge(len(item_id))
            self._loans["id", item_id] = Loan(item, len(self.ledger.calls))

    def _recall_loans(self, item_id: str, index: Hashable) -> None:
        """An item opens, so what came under its id or index was not the borrower's."""
        loan = self._loans.pop(("id", item_id), None) or self._loans.pop(("index", index), None)
        if loan is None or loan.borrower.call is None:
            return
        loan.borrower.call.has_foreign_text = loan.borrower.call.is_disputed = True
        if loan.borrower.closed:
            self.ledger.restate(loan.borrower.call, call_text(loan.borrower.body))
        if loan.call_count < len(self.ledger.calls):
            message = "An item came after a later call, and its deltas went to another, so the calls' order is unknown."
            raise ToolstitchError("tool_call_ambiguous", message)

    def _feed(self, call: LedgerEntry, text: str, is_whole: bool) -> None:
        if is_whole and call.is_sealed:
            self.ledger.confirm(call, text)
        elif is_whole:
            self.ledger.restate(call, text)
        elif text and call.is_sealed and call.is_restated:
            self._log.note(Rule.EVENT_STRAY)
        elif text:
            self.ledger.extend(call, text)

    def _update(self, item: UpstreamItem, body: Json) -> None:
        """Take a later copy's fields. A blank one never overwrites."""
        if item.id and body.get("id") and body["id"] != item.id:
            self._log.note(Rule.ITEM_ID)
        self.tracker.learn(item, body)
        news = {key: value for key, value in body.items() if item.body.get(key) != value or key not in item.body}
        self._context.budget.charge(len(dumps(news)))
        item.body.update({key: new for key, new in news.items() if not is_blank(new) or is_blank(item.body.get(key))})
        call = item.call
        if call is None:
            return
        identity = _identity(body, call.kind)
        self.ledger.identify(call, identity)
        if identity.name and self.ledger.offered_name(identity.name, call.namespace) != call.name:
            self.ledger.name(call, identity.name)
        if self.early.waiting:
            self._claim_early(item, call)

    def _close_call(self, item: UpstreamItem, call: LedgerEntry, body: Json, is_done_event: bool) -> None:
        if is_done_event:
            self.ledger.take_id(call, _identity(body, call.kind).id)
        if call.kind == FUNCTION and not isinstance(body.get("arguments"), str | None):
            self._log.note(Rule.ARGUMENTS_OBJECT, call)
        self.ledger.restate(call, call_text(body))
        self.ledger.seal(call, incomplete=item.body.get("status") == "incomplete")
        if call.is_restated:
            self._observe(CallFragment(item.index, item.id, arguments=call_text(body)), call)

    def _close_block(self, item: UpstreamItem, block: Block, body: Json) -> None:
        if item.type in TEXT_ITEMS:
            self.texts.reconcile(item)
        if item.body.get("status") == "in_progress" and "status" not in body:
            item.body["status"] = "completed"
        if block.kind is BlockKind.REASONING:
            block.state = ProviderState(NAME, item.body)
        self._emit(Frame([BlockEnd(block, is_cut=item.body.get("status") == "incomplete")]))

    def _close_again(self, item: UpstreamItem, body: Json) -> None:
        item.body.update({key: value for key, value in body.items() if _may_refresh(item, body, key)})
        call = item.call
        if call is None:
            return
        was_lacking = not (call.is_closed and call.name)
        if not call.has_begun:
            self.ledger.identify(call, _identity(body, call.kind))
        self.ledger.confirm(call, call_text(body))
        is_incomplete = body.get("status") == "incomplete"
        if not call.is_delivered and (was_lacking or is_incomplete):
            self.ledger.seal(call, incomplete=is_incomplete)

    def _observe(self, fragment: CallFragment, call: LedgerEntry) -> None:
        if self._log.observer:
            self._log.observer(fragment, call, MatchReason.ITEM.value)


def _is_past(item: UpstreamItem, call: LedgerEntry, index: Hashable) -> bool:
    """Whether an event has moved on from the index on which the item's arguments came to an end."""
    return item.is_away_from(index) and _has_ended(call)


def _has_ended(call: LedgerEntry) -> bool:
    return call.full_copy is not FullCopy.NONE or call.arguments.state in (CLOSED, BARE)


def _identity(body: Json, kind: str) -> CallFragment:
    has_call_id = kind in CALL_FORMS or "call_id" in body
    call_id = as_text(body.get("call_id" if has_call_id else "id"))
    if not call_id.strip():
        call_id = ""
    name = as_str(body.get("name")) if kind in CALL_FORMS else kind
    return CallFragment(None, call_id, name, kind=kind, namespace=as_str(body.get("namespace")))


def _may_refresh(item: UpstreamItem, body: Json, key: str) -> bool:
    """Whether a field of a closed item's later copy cannot contradict the events already sent."""
    if key in _OWN_KEYS or is_blank(body[key]):
        return False
    if key not in TEXT_FIELDS:
        return item.call is None or key not in item.body
    if item.type == "reasoning" and is_blank(item.body.get(key)):
        return True
    return [copy.text for copy in text_copies(body, key)] == [copy.text for copy in text_copies(item.body, key)]
