"""Which output item does an upstream event speak of?

An item's id is the best evidence and its `output_index` the next, but either may be missing, reused or rotated. A call
that fits no item becomes a new one, and the ledger then decides whether it is only a copy.
"""

from collections.abc import Hashable

from toolstitch.apis.responses.forms import CALL_FORMS, call_text, text_of
from toolstitch.apis.responses.read.upstream_item import Likeness, UpstreamItem
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_str
from toolstitch.calls.entry import LedgerEntry

# The kind of evidence (id, index, call_id or type), and its value.
Key = tuple[str, Hashable]


class Tracker:
    """Finds the output item that an event speaks of."""

    def __init__(self, likeness: Likeness) -> None:
        self.all: list[UpstreamItem] = []
        self._likeness = likeness
        self._open: dict[Key, dict[UpstreamItem, None]] = {}
        self._newest: dict[Key, UpstreamItem] = {}
        self._last_asked: tuple[str, Hashable, str] | None = None
        self._last_found: UpstreamItem | None = None

    def add(self, item: UpstreamItem, body: Json) -> None:
        self.all.append(item)
        self.learn(item, body)

    def learn(self, item: UpstreamItem, body: Json) -> None:
        self._last_asked = None
        item.id = item.id or as_str(body.get("id"))
        item.call_id = item.call_id or as_str(body.get("call_id"))
        if item.closed:
            return
        for key in _keys_of(item):
            if item not in self._open.setdefault(key, {}):
                self._open[key][item] = None
                self._newest[key] = item

    def close(self, item: UpstreamItem) -> None:
        item.closed = True
        self._last_asked = None
        for key in _keys_of(item):
            self._open.get(key, {}).pop(item, None)

    def has_seen(self, kind: str, value: Hashable) -> bool:
        return (kind, value) in self._newest

    def has_call_on(self, index: Hashable) -> bool:
        newest = self._newest.get(("index", index))
        return newest is not None and newest.call is not None

    def has_rival(self, item: UpstreamItem, item_id: str, index: Hashable) -> bool:
        """Whether an event under this id and index would fit another open item just as well."""
        names_the_item = bool(item_id) and item_id in (item.id, item.call_id)
        key: Key = ("id", item.id) if names_the_item and item.id else ("type", item.type)
        others = (other for other in self._open.get(key, ()) if other is not item)
        is_on_its_index = index == item.index
        return any(other.index == index or not is_on_its_index for other in others)

    def for_event(self, item_id: str, index: Hashable, item_type: str = "") -> UpstreamItem | None:
        """The item of a delta or similar event. An empty `item_type` fits any."""
        if (item_id, index, item_type) == self._last_asked:
            return self._last_found
        found = self._by_id(item_id, index, item_type) or self._by_place(item_id, index, item_type)
        # With one candidate the answer holds until an item opens or closes; with more it depends on their JSON.
        if found and not found.closed and len(self._open["type", found.type]) == 1:
            self._last_asked = (item_id, index, item_type)
            self._last_found = found
        return found

    def for_added(self, body: Json, index: Hashable) -> UpstreamItem | None:
        """The open item that `output_item.added` repeats, or arrives late for."""
        for key in _keys(as_str(body.get("id")), index, as_str(body.get("call_id"))):
            candidates = self._open_ones(key, body["type"])
            if candidates and self._is_added_again(candidates[-1], body, index, evidence=key[0]):
                return candidates[-1]
        return None

    def for_done(self, body: Json, index: Hashable, *, has_own_events: bool = False) -> UpstreamItem | None:
        """The item that `output_item.done` closes, or the closed one that it repeats or fills in.

        With `has_own_events`, arguments have come under its id, which no item took or another borrowed.
        """
        stated = _keys(as_str(body.get("id")), index, as_str(body.get("call_id")))
        last_resort = [("type", body["type"])] if index is None else []
        for key in stated + last_resort:
            fitting = [item for item in self._open_ones(key, body["type"]) if self._is_closed_by(item, body, key[0])]
            if has_own_events:
                fitting = [item for item in fitting if not _is_another(item, body, index)]
            if fitting:
                return self._best_of(fitting, body, stated)
            newest = self._newest.get(key)
            if newest and has_own_events and _is_another(newest, body, index):
                continue
            if key[0] != "type" and newest and newest.closed and self._is_restated_by(newest, body, key[0]):
                return newest
        return None

    def _open_ones(self, key: Key, item_type: str) -> list[UpstreamItem]:
        return [item for item in self._open.get(key, ()) if item_type in ("", item.type)]

    def _by_id(self, item_id: str, index: Hashable, item_type: str) -> UpstreamItem | None:
        # Some upstreams give an item no id, and name it by its call id here.
        for key in (("id", item_id), ("call_id", item_id)):
            if candidates := self._open_ones(key, item_type):
                return _only_candidate([item for item in candidates if item.index == index] or candidates)
            closed = self._newest.get(key)
            if closed and item_type in ("", closed.type):
                return closed
        return None

    def _by_place(self, item_id: str, index: Hashable, item_type: str) -> UpstreamItem | None:
        if index is None:
            candidates = self._open_ones(("type", item_type), item_type)
            # Arguments for an unknown id wait for their item, and never join another.
            if not candidates or (item_id and candidates[-1].call):
                return None
            return _only_candidate(candidates)
        if candidates := self._open_ones(("index", index), item_type):
            return _only_candidate(candidates)
        closed = self._newest.get(("index", index))
        if closed is None or (item_id and closed.id):
            return None
        return closed if item_type in ("", closed.type) else None

    def _is_added_again(self, item: UpstreamItem, body: Json, index: Hashable, evidence: str) -> bool:
        is_elsewhere = None not in (index, item.index) and item.index != index
        if is_elsewhere or not self._likeness.has_same_name(item, body):
            return False
        is_bare_header_here = index is not None and item.call is not None and not item.call.arguments.fragments
        if _has_other_call_id(item, body):
            return evidence == "id" and is_bare_header_here
        if evidence == "id" or (evidence == "call_id" and is_bare_header_here):
            return True
        return item.implied and not (item.id and body.get("id"))

    def _best_of(self, fitting: list[UpstreamItem], body: Json, stated: list[Key]) -> UpstreamItem:
        if len(fitting) == 1:
            return fitting[0]

        def rank(item: UpstreamItem) -> tuple[int, bool, bool]:
            has_arguments = item.call is not None and not item.call.is_blank
            return len(set(_keys_of(item)).intersection(stated)), self._likeness.is_equal(item, body), has_arguments

        return max(fitting, key=rank)

    def _is_closed_by(self, item: UpstreamItem, body: Json, evidence: str) -> bool:
        pairs = ((item.id, as_str(body.get("id"))), (item.call_id, as_str(body.get("call_id"))))
        agreements = [own == stated for own, stated in pairs if own and stated]
        if item.call is None:
            return evidence != "type" or all(agreements) or self._likeness.is_equal(item, body)
        if agreements == [True, True]:
            return True
        if _has_other_call_id(item, body) and self._likeness.has_other_arguments(item.call, body):
            return False
        has_only_its_index = evidence == "index" and not agreements
        if any(agreements) or has_only_its_index:
            return self._likeness.has_same_name(item, body)
        # Under two other ids, a copy that merely starts alike may be another call of the same tool.
        if agreements == [False, False] and item.call.is_mid_json and call_text(body):
            return False
        return self._likeness.continues(item, body)

    def _is_restated_by(self, item: UpstreamItem, body: Json, evidence: str) -> bool:
        if item.type != body["type"] or _has_other_call_id(item, body):
            return False
        call = item.call
        if call is None:
            return self._likeness.is_equal(item, body) or (evidence == "id" and not text_of(body))
        has_other_id = evidence != "id" and bool(item.id and body.get("id"))
        if has_other_id or not self._likeness.has_same_name(item, body):
            return False
        if call.arguments.problem and evidence == "call_id":
            # A call id may be reused, and the next call must not take a broken one's place.
            return self._likeness.is_equal(item, body)
        if call.kind in CALL_FORMS and (_lacks_arguments(call) or call_text(body).strip() in ("", "{}")):
            return True
        return call.is_disputed or self._likeness.is_equal(item, body)


def _keys(item_id: str, index: Hashable, call_id: str) -> list[Key]:
    """The evidence that is present, strongest first."""
    return [key for key in (("id", item_id), ("index", index), ("call_id", call_id)) if key[1] not in ("", None)]


def _keys_of(item: UpstreamItem) -> list[Key]:
    return [*_keys(item.id, item.index, item.call_id), ("type", item.type)]


def _is_another(item: UpstreamItem, body: Json, index: Hashable) -> bool:
    """Whether the item's steady id or index sets it apart from a copy."""
    has_its_call_id = bool(item.call_id) and body.get("call_id") == item.call_id
    return item.is_not_named(as_str(body.get("id"))) or (item.is_away_from(index) and not has_its_call_id)


def _has_other_call_id(item: UpstreamItem, body: Json) -> bool:
    return bool(item.call_id) and as_str(body.get("call_id")) not in ("", item.call_id)


def _lacks_arguments(call: LedgerEntry) -> bool:
    if call.is_closed:
        return False
    return call.is_mid_json or call.arguments.text in ("", "{}")


def _only_candidate(candidates: list[UpstreamItem]) -> UpstreamItem:
    """The newest, unless two calls are both waiting for more."""
    waiting = [item.call for item in candidates if item.call and item.call.is_mid_json]
    if len(waiting) > 1:
        message = f"{waiting[0].label} and another are both unfinished, and nothing tells which one a delta continues."
        raise ToolstitchError("tool_call_ambiguous", message)
    return candidates[-1]
