"""What becomes of each call: delivered, dropped, cut, passed as it came, or an error.

Where an upstream sends its own full copy of the arguments, that is weighed against the deltas first.
"""

import json
import re
from enum import Enum, auto
from itertools import pairwise

from toolstitch.base.errors import ToolstitchError
from toolstitch.calls.arguments import BARE, BLANK, BROKEN, CLOSED, OPEN, TEXT, Arguments
from toolstitch.calls.compare import extends, fingerprint, squeezed, value_of
from toolstitch.calls.entry import Arrival, FullCopy, LedgerEntry
from toolstitch.calls.release import changed_after_sending
from toolstitch.calls.twins import Habits, ambiguous
from toolstitch.model.call import CUSTOM, FUNCTION, Outcome
from toolstitch.model.context import Context
from toolstitch.model.rules import Rule
from toolstitch.model.tools import Tools

COPIES_DIFFER = "the upstream sent two copies of them that differ"
# How a writer ends a cut call, should its stream be repaired again.
_is_unparsable_tail = re.compile(r'\]+"\]+').fullmatch
_is_a_word_after_braces = re.compile(r"\{\}\w+").fullmatch


class StrayHeaders:
    """Tells whether a call that never got arguments is a call at all, or only another's header, sent once more.

    If its tool has required keys, it cannot be a call. Otherwise it can, and only the upstream's habits tell; where
    they do not, the attempt fails as ambiguous.
    """

    def __init__(self, tools: Tools, habits: Habits) -> None:
        self._tools = tools
        self._habits = habits

    def opens_the_next(self, call: LedgerEntry, following: LedgerEntry | None) -> bool:
        if call.index_lent_to and call.is_blank:
            raise ambiguous(call, call.index_lent_to)
        if following is None or not _could_be_one(call, following):
            return False
        if self._needs_arguments(call):
            return True
        if following.is_dropped and call in following.twins:
            # That was dropped as a copy of this one, so one of the two must stay.
            return False
        if self._ends_its_twin(call, following):
            return False
        has_same_id = call.upstream_id == following.upstream_id
        if following.is_blank:
            return call.is_blank and has_same_id and bool(call.upstream_id) and self._habits.drifts_indexes
        loses_its_id = bool(call.upstream_id) and not following.upstream_id
        if loses_its_id and not following.is_empty:
            return True
        if not call.is_blank:
            if self._may_be_a_placeholder(call, following):
                raise ambiguous(following, call)
            if loses_its_id and not following.is_dropped and self._habits.repeats_names:
                raise ambiguous(call, following)
            return False
        is_habit = self._habits.drifts_indexes if has_same_id else self._habits.changes_ids
        if is_habit and self._habits.repeats_names:
            return True
        has_only_ids = call.place is None and bool(call.upstream_id and following.upstream_id)
        if has_only_ids and not has_same_id:
            return False
        raise ambiguous(call, following)

    def repeats_an_earlier(self, call: LedgerEntry, before: LedgerEntry | None) -> bool:
        if not call.name:
            # Only an id, on the index of the call before it.
            return bool(before and before.place == call.place and not call.arguments.fragments)
        if call.twins:
            return self._repeats(call, call.twins[-1])
        if before is None or before.name != call.name or not call.is_blank:
            return False
        if before.is_dropped:
            if _may_bring_its_id(call, before):
                raise ambiguous(before, call)
            return False
        if call.upstream_id and not _could_be_one(before, call):
            return False
        if before.upstream_id and not call.upstream_id and call.place is None:
            # An upstream that gives its calls ids does not open one without.
            if self._habits.repeats_names:
                return True
            raise ambiguous(call, before)
        # The habit may have shown only after this header.
        if self._habits.changes_ids:
            return self._repeats(call, before)
        if call.place is not None and before.is_closed and self._needs_arguments(call):
            raise ambiguous(call, before)
        return False

    def _ends_its_twin(self, call: LedgerEntry, following: LedgerEntry) -> bool:
        """Whether a bare name stands on an earlier call's index, and the next has an index and an id of its own."""
        if not call.is_blank or call.upstream_id or not call.twins or self._habits.drifts_indexes:
            return False
        twin = call.twins[-1]
        has_own_id = bool(twin.upstream_id) and following.upstream_id not in ("", twin.upstream_id)
        return has_own_id and twin.place == call.place and following.place not in (None, call.place)

    def _may_be_a_placeholder(self, call: LedgerEntry, following: LedgerEntry) -> bool:
        """Whether, with no ids, a `{}` and the arguments after it may be one call that is named on every delta."""
        if call.upstream_id or following.upstream_id or following.is_blank or not following.is_named_in_a_delta:
            return False
        return following.place is not None or self._habits.repeats_names

    def _repeats(self, call: LedgerEntry, twin: LedgerEntry) -> bool:
        has_own_id = bool(call.upstream_id and twin.upstream_id) and call.upstream_id != twin.upstream_id
        if has_own_id and not (call.is_blank or self._habits.changes_ids):
            # Its id came after its name.
            return False
        if self._needs_arguments(call):
            return True
        if call.upstream_id and call.upstream_id == twin.upstream_id:
            is_spelled_out = not call.is_blank
            if is_spelled_out and not (call.may_be_copy or self._habits.drifts_indexes):
                return False
            has_own_place = None not in (call.place, twin.place) and call.place != twin.place
            # One that spells out `null`, or that the upstream has closed as an item, is more than a header.
            is_a_header = not call.received().strip() and call.full_copy is FullCopy.NONE
            # On an index of its own it may be a further call, with no arguments, unless its twin has none either.
            if is_a_header and (not has_own_place or (self._habits.drifts_indexes and twin.is_empty)):
                return True
        elif call.is_blank and twin.upstream_id and not call.upstream_id:
            return True
        elif not (call.is_blank or twin.upstream_id):
            # With no ids at all, whole calls are told apart by their objects alone.
            return False
        raise ambiguous(call, twin)

    def _needs_arguments(self, call: LedgerEntry) -> bool:
        return self._tools.within(call.namespace).needs_arguments(call.name)


def _may_bring_its_id(header: LedgerEntry, before: LedgerEntry) -> bool:
    """Whether a bare header may be the late id of a call that was taken for a copy because it had none."""
    is_in_its_place = (header.place, header.name) == (before.place, before.name)
    brings_an_id = bool(header.upstream_id) and not before.upstream_id
    return before.is_dropped and header.is_blank and is_in_its_place and brings_an_id


def _could_be_one(first: LedgerEntry, second: LedgerEntry) -> bool:
    if first.name != second.name:
        return False
    shares_id = bool(first.upstream_id) and first.upstream_id == second.upstream_id
    only_one_has_an_id = bool(first.upstream_id) != bool(second.upstream_id)
    return shares_id or only_one_has_an_id or second.place in (None, first.place)


class Ending(Enum):
    """What the upstream said about the end of its turn."""

    CLEAN = auto()
    # A token limit or a filter.
    CUT = auto()
    # A reason that we do not know, which is no proof of a clean end.
    UNKNOWN = auto()
    # The stream ended properly, but gave no reason.
    UNSTATED = auto()


def invalid(call: LedgerEntry, problem: str) -> ToolstitchError:
    return ToolstitchError("tool_call_invalid", f"{call.label} has arguments beyond repair: {problem}.")


def refuse_doubts(calls: list[LedgerEntry]) -> None:
    for call in calls:
        if call.doubt:
            raise call.doubt


def misfit(call: LedgerEntry) -> str:
    """Why whole arguments cannot be shown as the tool that their function stands for; "" if they can."""
    if call.alias is None or call.alias.kind != CUSTOM:
        return ""
    if isinstance(json.loads(call.arguments.text).get("input"), str):
        return ""
    return "it is of a custom tool, but has no string `input`"


class Judge:
    """Gives each call its outcome at the end of the reply, or raises."""

    def __init__(self, context: Context, habits: Habits, ending: Ending) -> None:
        self._context = context
        self._habits = habits
        self._ending = ending
        self._headers = StrayHeaders(context.facts.tools, habits)

    def judge_all(self, calls: list[LedgerEntry]) -> None:
        _doubt_repeats_on_one_index(calls)
        refuse_doubts(calls)
        has_named_call = any(call.name for call in calls)
        for before, call, following in zip([None, *calls], calls, [*calls[1:], None], strict=False):
            if call.outcome:
                _refuse_late_damage(call)
            elif self._is_stray(before, call, following):
                call.outcome = Outcome.DROPPED
                self._context.log.note(Rule.IDENTITY_REPEATED)
            elif has_named_call and self._is_only_an_id(call, following):
                if following and following.is_dropped and call.upstream_id and not following.upstream_id:
                    # It was taken for a copy because it had no id, and this may be its id.
                    raise ambiguous(following, call)
                call.outcome = Outcome.DROPPED
                self._context.log.note(Rule.CALL_EMPTY)
                # With an id, an empty call would look like the header of the next.
                if following and not following.is_empty:
                    _hand_on_identity(call, following)
            else:
                call.outcome = self._outcome_of(call)
        if len(calls) > 1:
            self._refuse_calls_with_only_a_name(calls)

    def _refuse_calls_with_only_a_name(self, calls: list[LedgerEntry]) -> None:
        """An upstream that gives its calls ids does not open one without. Its name may only have come again."""
        for before, call in pairwise(call for call in calls if call.is_deliverable):
            if not (before.upstream_id and call.is_named_in_a_delta and before.name == call.name):
                continue
            may_be_its_name = not call.upstream_id and (self._habits.repeats_names or before.is_empty or call.is_empty)
            # A closing message may have lent it the id of the placeholder before it.
            is_in_its_place = (call.upstream_id, call.place) == (before.upstream_id, before.place)
            if not (may_be_its_name or (is_in_its_place and before.is_empty and not call.is_empty)):
                continue
            call.doubt = ambiguous(call, before)
            if not call.is_blank:
                before.doubt = call.doubt
        refuse_doubts(calls)

    def _is_only_an_id(self, call: LedgerEntry, following: LedgerEntry | None) -> bool:
        """Whether an entry has nothing that could run, and is not the start of a call that was cut off."""
        if call.name or call.arguments.fragments or call.arrival is Arrival.INCOMPLETE:
            return False
        return following is not None or self._ending is Ending.CLEAN

    def _is_stray(self, before: LedgerEntry | None, call: LedgerEntry, following: LedgerEntry | None) -> bool:
        if before and self._ending is Ending.CUT and _may_restate(before, call):
            raise ambiguous(call, before)
        if call.kind != FUNCTION or not call.is_empty:
            return False
        if following and following.is_named_in_a_delta and self._may_be_one_name(call, following):
            raise ambiguous(following, call)
        if before and not before.is_blank and _may_bring_its_id(call, before):
            raise ambiguous(before, call)
        if self._headers.opens_the_next(call, following):
            _hand_on_identity(call, _owner_of_the_header(before, call, following))
            return True
        if following and following.is_named_in_a_delta and self._was_interrupted(following):
            if call.is_blank and following.is_blank and _could_be_one(call, following):
                # Both may be the header of one call, whose arguments never came.
                raise ambiguous(following, call)
        return not self._was_interrupted(call) and self._headers.repeats_an_earlier(call, before)

    def _was_interrupted(self, call: LedgerEntry) -> bool:
        is_unconfirmed = call.arrival in (Arrival.UNCONFIRMED, Arrival.INCOMPLETE)
        return is_unconfirmed and self._ending in (Ending.CUT, Ending.UNKNOWN)

    def _may_be_one_name(self, call: LedgerEntry, following: LedgerEntry) -> bool:
        """Whether a bare name and the next may be the pieces of one, which the model has made up."""
        if not call.is_blank or not call.name or call.name == following.name:
            return False
        has_own_id = bool(call.upstream_id and following.upstream_id) and call.upstream_id != following.upstream_id
        has_own_index = None not in (call.place, following.place) and call.place != following.place
        unknown = sum(map(self._context.is_unknown, (call, following)))
        return unknown > has_own_id + has_own_index

    def _outcome_of(self, call: LedgerEntry) -> Outcome:
        was_cut = self._ending is Ending.CUT
        is_short = self._stops_short(call)
        problem = _problem_of(call, is_short)
        if problem and was_cut and _ends_unparsably(call):
            is_short = True
            problem = ""
        if not call.name and not (was_cut and is_short):
            raise ToolstitchError("tool_call_invalid", f"{call.label} never got a name.")
        if not (is_short or problem):
            return Outcome.DONE
        if self._context.policy.broken_calls == "pass" and call.name and call.split_count == 1:
            self._context.log.note(Rule.CALL_PASSED, call)
            return Outcome.PASSED
        if problem:
            raise invalid(call, problem)
        if not was_cut:
            raise _truncated(call)
        self._context.log.note(Rule.CALL_CUT, call)
        return Outcome.CUT

    def _stops_short(self, call: LedgerEntry) -> bool:
        if call.arrival is Arrival.INCOMPLETE or call.is_mid_json or call.arguments.in_doubt:
            return True
        is_unconfirmed = call.arrival is Arrival.UNCONFIRMED
        if call.kind != FUNCTION:
            return is_unconfirmed and self._ending is not Ending.UNSTATED
        was_interrupted = self._was_interrupted(call)
        if was_interrupted and call.arguments.ends_in_prose:
            # The quote which would show that a string was closed too early may be among what was cut.
            return True
        if not call.is_empty:
            return False
        if call.is_blank and was_interrupted:
            return True
        if _is_a_word_after_braces(call.received()):
            # It may begin the real arguments, which have lost their opening.
            return True
        needs_arguments = self._context.facts.tools.within(call.namespace).needs_arguments(call.name)
        return needs_arguments and (is_unconfirmed or self._ending is Ending.CUT)


def _doubt_repeats_on_one_index(calls: list[LedgerEntry]) -> None:
    """With no ids the same call twice is two calls, but not surely where other calls get an index of their own."""
    for before, call in pairwise(calls):
        if before.upstream_id or call.upstream_id or call.is_dropped or not call.is_named_in_a_delta:
            continue
        is_in_its_place = call.place is not None and (call.place, call.name) == (before.place, before.name)
        if is_in_its_place and agrees(before, call.arguments) and any(each.place != call.place for each in calls):
            call.doubt = call.doubt or ambiguous(call, before)


def _owner_of_the_header(
    before: LedgerEntry | None, header: LedgerEntry, following: LedgerEntry | None
) -> LedgerEntry | None:
    """Between two calls that lack an id, it may open the second or end the first. Only an index can tell."""
    if before is None or following is None or before.upstream_id or before.name != header.name:
        return following
    neighbours = [call for call in (before, following) if call.place == header.place]
    return neighbours[0] if len(neighbours) == 1 else None


def _hand_on_identity(header: LedgerEntry, call: LedgerEntry | None) -> None:
    """A call with no id gets the id and the extra fields of the dropped header that opened it."""
    if call is None or call.upstream_id or call.has_begun:
        return
    call.upstream_id = header.upstream_id
    call.extras = {**header.extras, **call.extras}


def _problem_of(call: LedgerEntry, is_short: bool) -> str:
    if call.is_disputed:
        return COPIES_DIFFER
    if call.has_foreign_text:
        return "they are mixed with another call's"
    if call.is_empty and not is_short:
        return misfit(call)
    return call.problem or call.arguments.problem


def _may_restate(before: LedgerEntry, call: LedgerEntry) -> bool:
    """Whether a cut call with no name may be more of the call before it, which the limit then struck."""
    if call.name or call.is_blank:
        return False
    if before.is_blank:
        return bool(before.name)
    has_own_id = call.upstream_id not in ("", before.upstream_id)
    return before.place == call.place or not has_own_id


def _ends_unparsably(call: LedgerEntry) -> bool:
    return any(map(_is_unparsable_tail, call.arguments.fragments[-1:]))


def _refuse_late_damage(call: LedgerEntry) -> None:
    if call.is_delivered and (call.is_mid_json or call.arrival is Arrival.INCOMPLETE):
        raise _truncated(call)


def _truncated(call: LedgerEntry) -> ToolstitchError:
    return ToolstitchError("tool_call_truncated", f"{call.label} stops in the middle of its arguments.")


def agrees(call: LedgerEntry, copy: Arguments) -> bool:
    """Whether an upstream's own full copy of the arguments says what the deltas said."""
    return call.is_closed and copy.state == CLOSED and call.arguments.fingerprints == copy.fingerprints


def take_if_better(call: LedgerEntry, copy: Arguments) -> bool:
    """A done copy wins if it is valid or says more. One that is stale or casts doubt leaves the call in dispute."""
    if not call.is_blank:
        if _is_stale(copy, call.arguments) or _breaks_a_restated(copy, call) or _casts_doubt(copy, call):
            call.is_disputed = True
            return False
        if not _is_better(copy, call.arguments):
            return False
    if call.is_delivered:
        raise changed_after_sending(call)
    if call.is_disputed and _says_it_all(copy, call.arguments):
        call.is_disputed = False
    if call.arguments.state == OPEN:
        call.full_copy = FullCopy.COMPLETED
    elif call.full_copy is not FullCopy.COMPLETED:
        call.full_copy = FullCopy.REPLACED
    call.arguments = copy
    return True


def is_contradicted(call: LedgerEntry, copy: Arguments, *, may_be_a_fragment: bool) -> bool:
    """Whether a copy in the turn's closing summary contradicts a call that is whole already."""
    if _breaks_a_restated(copy, call) or (not may_be_a_fragment and _casts_doubt(copy, call)):
        return True
    return copy.state in (CLOSED, TEXT) and not set(copy.fingerprints) <= set(call.arguments.fingerprints)


def _is_better(copy: Arguments, current: Arguments) -> bool:
    if copy.state == BARE and copy.may_be_empty:
        return current.state in (OPEN, BROKEN) and not "".join(current.fragments).strip("{} ")
    if copy.state in (BLANK, BARE):
        return False
    if copy.state == CLOSED or current.state == BARE:
        return True
    return current.state != CLOSED and copy.size > current.size


def _says_it_all(copy: Arguments, current: Arguments) -> bool:
    if copy.state != CLOSED or current.state != CLOSED:
        return False
    return all(extends(value_of(each), value_of(copy.text)) for each in current.objects or [current.text])


def _breaks_a_restated(copy: Arguments, call: LedgerEntry) -> bool:
    return copy.state == BROKEN and call.is_restated


def _casts_doubt(copy: Arguments, call: LedgerEntry) -> bool:
    """Whether a copy that cannot be read holds something that the call lacks, so that the call may be stale."""
    if copy.state not in (BROKEN, OPEN) or not call.is_closed:
        return False
    said = squeezed("".join(copy.fragments))
    # Such as "[object Object]".
    has_no_member = not any(mark in said for mark in "\"':")
    is_only_a_piece = said in squeezed(call.received()) or said in squeezed(call.arguments.text)
    return not (has_no_member or is_only_a_piece)


def _is_stale(copy: Arguments, current: Arguments) -> bool:
    """Whether a full copy looks like an earlier snapshot of what has arrived."""
    if copy.state != CLOSED:
        return False
    if not current.objects:
        return _ends_inside_a_value(copy, current)
    arrived = current.objects[-1]
    if copy.fingerprints == (fingerprint(arrived),):
        return False
    # An early snapshot of wrapped arguments may be too short to be unwrapped.
    if copy.is_still_wrapped and not current.is_still_wrapped:
        return True
    return extends(value_of(copy.text), value_of(arrived))


def _ends_inside_a_value(copy: Arguments, current: Arguments) -> bool:
    """Whether deltas that cannot be read say all that the copy says, and then go on with its last value."""
    said = squeezed("".join(copy.fragments)).lstrip('{"').rstrip('"}]')
    _, found, rest = squeezed("".join(current.fragments)).rpartition(said or "{")
    return bool(found) and rest[:1] not in '"}],{'
