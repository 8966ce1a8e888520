"""Settle the streamed items against the response's final `output`."""

from collections import Counter
from itertools import pairwise

from toolstitch.apis.responses.forms import as_parts, call_kind, call_text, text_of
from toolstitch.apis.responses.items import Items
from toolstitch.apis.responses.likeness import look_alike
from toolstitch.apis.responses.pairing import pair_output
from toolstitch.apis.responses.upstream_item import UpstreamItem
from toolstitch.base.jsonio import Json, as_str
from toolstitch.calls.entry import LedgerEntry
from toolstitch.calls.twins import ambiguous
from toolstitch.model.call import FUNCTION, Outcome
from toolstitch.model.repair_log import RepairLog
from toolstitch.model.rules import Rule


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
        items.close(item, body)


def refuse_unlisted_copies(calls: list[LedgerEntry], output: list[Json]) -> None:
    """Two calls that look alike are believed, unless the final output lists fewer."""
    listed = sum(bool(call_kind(body)) for body in output)
    kept = [call for call in calls if not call.is_dropped]
    if not 0 < listed < len(kept):
        return
    for before, call in pairwise(call for call in kept if call.kind == FUNCTION and call.outcome is Outcome.DONE):
        if before.name == call.name and look_alike(before.text, call.text):
            raise ambiguous(call, before)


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
