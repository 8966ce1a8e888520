"""Settle the streamed items against the response's final `output`."""

from collections import Counter, deque
from collections.abc import Callable, Hashable
from itertools import pairwise

from toolstitch.apis.responses.forms import as_parts, call_kind, call_text, text_of
from toolstitch.apis.responses.read.items import Items
from toolstitch.apis.responses.read.upstream_item import Likeness, UpstreamItem
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_str
from toolstitch.calls.compare import look_alike
from toolstitch.calls.entry import LedgerEntry
from toolstitch.calls.twins import ambiguous
from toolstitch.model.call import FUNCTION, Outcome
from toolstitch.model.rules import RepairLog, Rule


def pair_output(items: list[UpstreamItem], output: list[Json], likeness: Likeness) -> list[UpstreamItem | None]:
    """Find the streamed item for each of `output`, on ever weaker evidence. None marks a new one."""
    pairing = _Pairing(items, output, likeness)
    shares_ids = len({(item.id, item.call_id) for item in items}) < len(items)
    if shares_ids:
        pairing.pair_by(("id", "call_id", "content"))
    pairing.pair_by(("id", "call_id"), likeness.has_same_name)
    pairing.pair_by(("call_id",), likeness.has_same_name)
    pairing.pair_by(("id",))
    pairing.pair_by(("content",))
    pairing.pair_by((), likeness.continues)
    # What is left under a streamed call id has another name, and must not pass for a new call.
    pairing.pair_by(("call_id",))
    for item, body in zip(pairing.matches, output, strict=True):
        if item and item.call and not likeness.has_same_name(item, body):
            item.call.is_disputed = True
            message = f"{item.call.label} has the name of another tool in the final output."
            raise ToolstitchError("tool_call_ambiguous", message)
    return pairing.matches


class _Pairing:
    def __init__(self, items: list[UpstreamItem], output: list[Json], likeness: Likeness) -> None:
        self.matches: list[UpstreamItem | None] = [None] * len(output)
        self._unpaired = dict.fromkeys(items)
        self._output = output
        self._likeness = likeness

    def pair_by(self, evidence: tuple[str, ...], fits: Callable[[UpstreamItem, Json], bool] = lambda *_: True) -> None:
        if not self._unpaired or all(self.matches):
            return
        buckets: dict[Hashable, deque[UpstreamItem]] = {}
        for item in self._unpaired:
            buckets.setdefault((item.type, *(self._own(item, part) for part in evidence)), deque()).append(item)
        for at, body in enumerate(self._output):
            if self.matches[at]:
                continue
            key = (body["type"], *(self._stated(body, part) for part in evidence))
            if not all(key) and "content" not in evidence:
                continue
            bucket = buckets.get(key, deque())
            if found := next((item for item in bucket if fits(item, body)), None):
                bucket.remove(found)
                self.matches[at] = found
                del self._unpaired[found]

    def _own(self, item: UpstreamItem, part: str) -> Hashable:
        if part == "content":
            return self._likeness.content_of_item(item)
        return item.id if part == "id" else item.call_id

    def _stated(self, body: Json, part: str) -> Hashable:
        if part == "content":
            return self._likeness.content_of_copy(body)
        return as_str(body.get(part))


def take_output(items: Items, output: list[Json], was_streamed: bool, log: RepairLog) -> None:
    streamed = items.tracker.all
    matches = pair_output(streamed, output, items.likeness)
    if was_streamed and matches != streamed:
        log.note(Rule.FINAL_OUTPUT)
    messages = [item for item in streamed if item.type == "message"]
    listed = [(item, body) for item, body in zip(matches, output, strict=True) if body["type"] == "message"]
    text = "".join(item.text for item in messages)
    has_all_text = bool(text) and text == "".join(text_of(body) for _, body in listed)
    has_same_messages = messages == [item for item, _ in listed]
    items.early.shared_ids = _shared_ids(output)
    shared_call_ids = _shared_call_ids(output)
    for place, (item, body, successor) in enumerate(zip(matches, output, _successors(matches), strict=True)):
        is_message = body["type"] == "message"
        if is_message and has_all_text and not (item and item.text == text_of(body)):
            # The same text, divided among the messages in another way.
            continue
        if item is None and as_str(body.get("call_id")) in shared_call_ids:
            # Its call id does not show that it is a copy, so the ledger weighs its place.
            item = items.open(body, place, before=successor)
        elif item is None:
            item = _copy_or_new(items, body, place, successor, was_streamed)
        elif not item.closed:
            log.note(Rule.EVENT_MISSING)
        elif is_message and has_same_messages and text_of(body):
            item.body["content"] = as_parts(body["content"])
        if item.listed_at is None:
            item.listed_at = place
        items.close(item, body)


def doubt_unlisted_copies(calls: list[LedgerEntry], output: list[Json]) -> None:
    """Two calls that look alike are believed, unless the final output lists fewer."""
    listed = sum(bool(call_kind(body)) for body in output)
    kept = [call for call in calls if not call.is_dropped and (call.outcome or not call.is_blank)]
    if not 0 < listed < len(kept):
        return
    whole = (call for call in kept if call.kind == FUNCTION and call.outcome in (None, Outcome.DONE))
    for before, call in pairwise(call for call in whole if call.arguments.fingerprints):
        if before.name == call.name and look_alike(before.arguments.text, call.arguments.text):
            call.doubt = ambiguous(call, before)
            if before.arguments.fingerprints != call.arguments.fingerprints:
                before.doubt = call.doubt


def doubt_halves(items: list[UpstreamItem]) -> None:
    """An item that was never done, and a later one that was never added, may be the two halves of one call."""
    unfinished: dict[str, list[tuple[UpstreamItem, LedgerEntry]]] = {}
    for item in items:
        call = item.call
        if call is None or call.is_dropped or item.has_added == item.has_done:
            continue
        if item.has_added:
            unfinished.setdefault(call.name, []).append((item, call))
            continue
        for start, begun in unfinished.get(call.name, ()):
            if _may_be_one(start, item):
                call.doubt = begun.doubt = ambiguous(call, begun)
                break


def _may_be_one(start: UpstreamItem, end: UpstreamItem) -> bool:
    if start.listed_at is not None and end.listed_at is not None:
        return False
    has_own_id = bool(start.id and end.id) and start.id != end.id
    has_own_index = None not in (start.index, end.index) and start.index != end.index
    return not (has_own_id and has_own_index and start.listed_at == end.listed_at)


def refuse_late_calls(items: list[UpstreamItem]) -> None:
    """With no `added`, a call takes its place where it first shows. Its index or the final output must agree."""
    furthest = -1
    index: Hashable = None
    for item in items:
        if item.call is None or item.call.is_dropped or item.listed_at is None:
            continue
        if item.listed_at > furthest:
            furthest = item.listed_at
            index = item.index
        elif not (item.has_added or _is_in_order(index, item.index)):
            message = f"{item.call.label} came after a call that the final output has behind it."
            raise ToolstitchError("tool_call_ambiguous", message)


def _is_in_order(first: Hashable, second: Hashable) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first <= second


def _successors(matches: list[UpstreamItem | None]) -> list[UpstreamItem | None]:
    """For each place, the next item that was streamed. A new item goes before it."""
    successors = list(matches)
    for at in reversed(range(len(matches) - 1)):
        successors[at] = matches[at] or successors[at + 1]
    return successors


def _shared_ids(output: list[Json]) -> set[str]:
    counts = Counter(as_str(body.get("id")) for body in output if call_kind(body))
    return {item_id for item_id, count in counts.items() if item_id and count > 1}


def _shared_call_ids(output: list[Json]) -> set[str]:
    """Those that different calls have."""
    calls = {
        (as_str(body.get("call_id")), as_str(body.get("name")), call_text(body)) for body in output if call_kind(body)
    }
    counts = Counter(call_id for call_id, _, _ in calls)
    return {call_id for call_id, count in counts.items() if call_id and count > 1}


def _copy_or_new(
    items: Items, body: Json, place: int, successor: UpstreamItem | None, was_streamed: bool
) -> UpstreamItem:
    # In a whole reply, only a call id can show that two equal calls are one.
    may_be_a_copy = was_streamed or bool(body.get("call_id")) or not call_kind(body)
    original = items.tracker.for_done(body, None) if may_be_a_copy else None
    if original and original.closed:
        items.note_repeat(original)
        return original
    # Where an id cannot tell whose the waiting events are, the item's place in the output does.
    needs_its_place = bool(items.early.waiting) and as_str(body.get("id")) in items.early.shared_ids
    return items.open(body, place if needs_its_place else None, before=successor)
