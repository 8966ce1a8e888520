"""Is a call only a copy of an earlier one, or a later snapshot of it?

An earlier call is a new one's *twin* if it names the same tool, in any spelling, and nothing tells the two apart: they
share an id, or they share an index and the new one has no id to be trusted. While a call has a twin, neither is
completed.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import whole_characters
from toolstitch.calls.arguments import BARE, CLOSED
from toolstitch.calls.compare import extends, value_of
from toolstitch.calls.entry import LedgerEntry
from toolstitch.model.call import FUNCTION

_MOST_TWINS = 8
# Up to this size a call is compared with its twins after each fragment. Beyond it, each time that it has doubled.
_SMALL_CALL = 256


@dataclass(slots=True)
class Habits:
    """What the upstream has been seen to do within one call. Such evidence then no longer marks a new call."""

    changes_ids: bool = False
    repeats_names: bool = False
    drifts_indexes: bool = False
    names_late: bool = False


def may_hide_a_call(call: LedgerEntry) -> ToolstitchError:
    message = f"{call.label} got a header in the middle of its arguments, which may be another call's."
    return ToolstitchError("tool_call_ambiguous", message)


def ambiguous(call: LedgerEntry, other: LedgerEntry) -> ToolstitchError:
    message = f"{call.label} may be a call of its own, or part of call {other.number + 1}. Nothing tells which."
    return ToolstitchError("tool_call_ambiguous", message)


class Twins:
    """Finds the earlier calls that a call may be a copy of, and decides once it is finished."""

    def __init__(self, calls: list[LedgerEntry], habits: Habits) -> None:
        self._calls = calls
        self._habits = habits
        # The calls of which a copy was dropped on the evidence of its id alone.
        self._copied: dict[LedgerEntry, None] = {}
        self._has_repeated_a_call = False
        self._namesakes: dict[tuple[str, str], list[LedgerEntry]] = {}
        self._unlisted: dict[tuple[str, str], list[LedgerEntry]] = {}
        self._by_fingerprint: dict[tuple[str, str, tuple[str, ...]], LedgerEntry] = {}
        self._newest_at: dict[tuple[object, str], LedgerEntry] = {}
        self._values: dict[LedgerEntry, Any] = {}
        self._next_comparison: dict[LedgerEntry, int] = {}

    def add(self, call: LedgerEntry) -> None:
        """Call this once the call has both its id and its name."""
        key = (call.upstream_id, call.name)
        self._namesakes.setdefault(key, []).append(call)
        self._unlisted.setdefault(key, []).append(call)

    def add_split(self, call: LedgerEntry, other: LedgerEntry) -> None:
        """`other` was split off `call`, so a resend of either comes under `call`'s id, with one object."""
        if not call.upstream_id:
            return
        for each in (call, other):
            self._by_fingerprint.setdefault((call.upstream_id, call.name, each.arguments.fingerprints[:1]), each)

    def namesakes(self, call_id: str, name: str) -> list[LedgerEntry]:
        return self._namesakes.get((call_id, name), [])

    def original(
        self, call_id: str, name: str, fingerprints: tuple[str, ...], suspect: LedgerEntry | None = None
    ) -> LedgerEntry | None:
        """The closed call that has this id, name and arguments."""
        key = (call_id, name)
        unlisted = []
        for call in self._unlisted.get(key, ()):
            is_undecided = bool(call.twins) and not call.is_dropped
            if call is suspect or is_undecided or not _is_finished(call):
                unlisted.append(call)
            else:
                self._by_fingerprint.setdefault((call_id, name, call.arguments.fingerprints), call)
        self._unlisted[key] = unlisted
        return self._by_fingerprint.get((call_id, name, fingerprints))

    def find(self, call: LedgerEntry) -> None:
        """Call this when a call gets its name."""
        candidates = self.namesakes(call.upstream_id, call.name)[-_MOST_TWINS:]
        neighbour = self._newest_at.get((call.place, call.name))
        latest = self._newest_at.get((None, call.name))
        # An upstream that gives its calls ids does not open one without.
        lacks_an_id = not call.upstream_id and bool(self._namesakes)
        if neighbour is None and latest and (lacks_an_id or bool(call.upstream_id) != bool(latest.upstream_id)):
            neighbour = latest
        if neighbour and neighbour not in candidates and not self._ids_tell_apart(call, neighbour):
            candidates.append(neighbour)
        call.twins = [each for each in candidates if each is not call and _is_finished(each)]
        if not call.twins:
            self._note_as_newest(call)

    def narrow(self, call: LedgerEntry) -> None:
        """Let go of the twins that an unfinished call has come to differ from, so that it can stream."""
        size = call.arguments.size
        has_many = len(self.namesakes(call.upstream_id, call.name)) > _MOST_TWINS
        if has_many or size < self._next_comparison.get(call, 0):
            return
        self._next_comparison[call] = 2 * size if size > _SMALL_CALL else 0
        if (so_far := call.arguments.value_so_far()) is not None:
            call.twins = [twin for twin in call.twins if _may_agree(self._value(twin), so_far)]
        if not call.twins:
            self._note_as_newest(call)

    def decide(self, call: LedgerEntry) -> LedgerEntry | None:
        """The call that a finished call with twins copies, or None if it is one of its own."""
        fingerprints = call.arguments.fingerprints
        original = self.original(call.upstream_id, call.name, fingerprints, call)
        if original and (call.may_be_copy or self._habits.drifts_indexes):
            if not self.is_meant_again(original, call.place, call):
                return original
        self._has_repeated_a_call |= original is not None
        for twin in call.twins:
            if self.ids_differ(call, twin):
                continue
            if twin.arguments.fingerprints == fingerprints:
                if self._is_copy(call, twin):
                    return twin
            elif fingerprints and self._may_be_a_snapshot(call, twin):
                message = f"{call.label} extends call {twin.number + 1}, so it may be a correction or another call."
                raise ToolstitchError("tool_call_invalid", message)
        if call.arguments.state != BARE and call.arguments.fragments:
            self._note_as_newest(call)
        return None

    def is_meant_again(self, original: LedgerEntry, place: Hashable, call: LedgerEntry | None = None) -> bool:
        """Whether an equal call under the same id is one of its own, as in test, edit, test.

        It needs an index of its own, and another call under that id in between. A second such call may be the whole
        turn again.
        """
        if place is None or self._has_repeated_a_call or self._habits.drifts_indexes:
            return False
        others = [each for each in self._calls if each is not call]
        if any(each.place == place for each in others):
            return False
        return any(_shares_its_id(original, each) for each in others[original.number + 1 :])

    def note_copy(self, original: LedgerEntry, place: Hashable) -> None:
        """A copy was dropped. Its index bears that out if it is the original's, and no other call has used it."""
        if original in self._copied:
            return
        is_elsewhere = place not in (None, original.place)
        others = (each for each in self._calls if each is not original and not each.is_dropped)
        if is_elsewhere or any(place in (None, each.place) for each in others):
            self._copied[original] = None

    def refuse_doubtful_copies(self) -> None:
        """An id that different calls share does not show that an equal call was only a copy."""
        for original in self._copied:
            if any(_shares_its_id(original, each) for each in self._calls):
                message = f"{original.label} came twice, under an id that calls share. It may be one call or two."
                raise ToolstitchError("tool_call_ambiguous", message)

    def ids_differ(self, call: LedgerEntry, other: LedgerEntry) -> bool:
        """Whether each has an id of its own, from an upstream that keeps its ids."""
        return call.upstream_id != other.upstream_id and self._ids_tell_apart(call, other)

    def _note_as_newest(self, call: LedgerEntry) -> None:
        self._newest_at[call.place, call.name] = call
        self._newest_at[None, call.name] = call

    def _ids_tell_apart(self, call: LedgerEntry, other: LedgerEntry) -> bool:
        return bool(call.upstream_id and other.upstream_id) and not self._habits.changes_ids

    def _may_be_a_snapshot(self, call: LedgerEntry, twin: LedgerEntry) -> bool:
        """Whether a call extends its twin. If other calls have their id too, an index of its own tells them apart."""
        if twin.arguments.state == BARE or not extends(self._value(twin), self._value(call)):
            return False
        has_own_place = None not in (call.place, twin.place) and call.place != twin.place and not call.may_be_copy
        # A server that counts its deltas would not have sent two of them on one index.
        has_steady_index = not self._habits.drifts_indexes and any(
            len(each.arguments.fragments) > 1 for each in (call, twin)
        )
        is_id_shared = any(_shares_its_id(twin, each) for each in self._calls if each is not call)
        return not (has_own_place and has_steady_index and is_id_shared)

    def _is_copy(self, call: LedgerEntry, twin: LedgerEntry) -> bool:
        """Whether equal arguments are a copy, where the ids do not say so."""
        if call.upstream_id and call.upstream_id == twin.upstream_id:
            return False
        # An id that came with no name may have been a stray entry's, from an upstream that gives its calls none.
        may_lack_ids = self._habits.names_late and call.place is None
        if twin.upstream_id and not call.upstream_id and not may_lack_ids:
            return True
        sums_it_up = len(call.arguments.fragments) == 1 < len(twin.arguments.fragments)
        shares_an_output_index = call.place not in (None, call.index)
        has_loose_habits = self._habits.repeats_names or self._habits.changes_ids
        gives_ids = bool(call.upstream_id or self._namesakes)
        if sums_it_up or shares_an_output_index or has_loose_habits or gives_ids:
            raise ambiguous(call, twin)
        return False

    def _value(self, call: LedgerEntry) -> Any:
        if call not in self._values:
            text = call.arguments.text
            self._values[call] = value_of(text) if call.kind == FUNCTION else text
        return self._values[call]


def _shares_its_id(call: LedgerEntry, other: LedgerEntry) -> bool:
    """Whether another call, and no mere copy or header, has this one's id."""
    if other is call or other.is_dropped or not call.upstream_id or other.upstream_id != call.upstream_id:
        return False
    return other.is_deliverable or other.name != call.name or not (other.is_empty or other.twins)


def _is_finished(call: LedgerEntry) -> bool:
    return call.arguments.state in (CLOSED, BARE) or (call.is_sealed and bool(call.arguments.fingerprints))


def _may_agree(whole: Any, so_far: Any) -> bool:
    """Whether an unfinished value may yet come to equal or extend a whole one."""
    if isinstance(whole, dict) and isinstance(so_far, dict):
        return all(_may_agree(whole[key], so_far[key]) for key in whole.keys() & so_far.keys())
    if isinstance(whole, list) and isinstance(so_far, list):
        return all(map(_may_agree, whole, so_far))
    if isinstance(whole, str) and isinstance(so_far, str):
        # Half of a surrogate pair differs from the character that it will become.
        begun, _ = whole_characters(so_far)
        return whole.startswith(begun) or begun.startswith(whole)
    return bool(whole == so_far)
