"""What becomes of each call when the turn ends: delivered, dropped, cut, passed as it came, or an error."""

import json
import re
from enum import Enum, auto

from toolstitch.base.errors import ToolstitchError
from toolstitch.calls.entry import Arrival, LedgerEntry
from toolstitch.calls.headers import StrayHeaders
from toolstitch.calls.twins import Habits, ambiguous
from toolstitch.model.call import CUSTOM, FUNCTION, Outcome
from toolstitch.model.context import Context
from toolstitch.model.rules import Rule

COPIES_DIFFER = "the upstream sent two copies of them that differ"
# How a writer ends a cut call, should its stream be repaired again.
_is_unparsable_tail = re.compile(r'\]+"\]+').fullmatch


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


def misfit(call: LedgerEntry) -> str:
    """Why whole arguments cannot be shown as the tool that their function stands for; "" if they can."""
    if call.alias is None or call.alias.kind != CUSTOM:
        return ""
    if isinstance(json.loads(call.arguments.text).get("input"), str):
        return ""
    return "it is of a custom tool, but has no string `input`"


class Judge:
    def __init__(self, context: Context, habits: Habits, ending: Ending) -> None:
        self._context = context
        self._ending = ending
        self._headers = StrayHeaders(context.facts.tools, habits)

    def judge_all(self, calls: list[LedgerEntry]) -> None:
        has_named_call = any(call.name for call in calls)
        for before, call, following in zip([None, *calls], calls, [*calls[1:], None], strict=False):
            if call.outcome:
                _refuse_late_damage(call)
            elif self._is_stray(before, call, following):
                call.outcome = Outcome.DROPPED
                self._context.log.note(Rule.IDENTITY_REPEATED)
            elif has_named_call and self._is_only_an_id(call, following):
                call.outcome = Outcome.DROPPED
                self._context.log.note(Rule.CALL_EMPTY)
                # With an id, an empty call would look like the header of the next.
                if following and not following.is_empty:
                    _hand_on_identity(call, following)
            else:
                call.outcome = self._outcome_of(call)

    def _is_only_an_id(self, call: LedgerEntry, following: LedgerEntry | None) -> bool:
        """Whether an entry has nothing that could run, and is not the start of a call that was cut off."""
        if call.name or call.arguments.fragments or call.arrival is Arrival.INCOMPLETE:
            return False
        return following is not None or self._ending is Ending.CLEAN

    def _is_stray(self, before: LedgerEntry | None, call: LedgerEntry, following: LedgerEntry | None) -> bool:
        if before and self._ending is Ending.CUT and _may_follow_a_placeholder(before, call):
            raise ambiguous(call, before)
        if call.kind != FUNCTION or not call.is_empty:
            return False
        if self._headers.opens_the_next(call, following):
            _hand_on_identity(call, following)
            return True
        was_interrupted = call.arrival is Arrival.UNCONFIRMED and self._ending in (Ending.CUT, Ending.UNKNOWN)
        return not was_interrupted and self._headers.repeats_an_earlier(call, before)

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
        was_interrupted = is_unconfirmed and self._ending in (Ending.CUT, Ending.UNKNOWN)
        if was_interrupted and call.arguments.ends_in_prose:
            # The quote which would show that a string was closed too early may be among what was cut.
            return True
        if not call.is_empty:
            return False
        if call.is_blank and was_interrupted:
            return True
        needs_arguments = self._context.facts.tools.within(call.namespace).needs_arguments(call.name)
        return needs_arguments and (is_unconfirmed or self._ending is Ending.CUT)


def _hand_on_identity(header: LedgerEntry, call: LedgerEntry | None) -> None:
    """A call with no id gets the id and the extra fields of the dropped header that opened it."""
    if call is None or call.upstream_id or call.has_begun:
        return
    call.upstream_id = header.upstream_id
    call.extras = {**header.extras, **call.extras}


def _problem_of(call: LedgerEntry, is_short: bool) -> str:
    if call.is_disputed:
        return COPIES_DIFFER
    if call.is_empty and not is_short:
        return misfit(call)
    return call.problem or call.arguments.problem


def _may_follow_a_placeholder(before: LedgerEntry, call: LedgerEntry) -> bool:
    """Whether a cut call with no name may be the real arguments of the `{}` before it."""
    follows_braces = before.is_empty and not before.is_blank and before.place == call.place
    return follows_braces and call.is_mid_json and not call.name


def _ends_unparsably(call: LedgerEntry) -> bool:
    return any(map(_is_unparsable_tail, call.arguments.fragments[-1:]))


def _refuse_late_damage(call: LedgerEntry) -> None:
    if call.is_delivered and (call.is_mid_json or call.arrival is Arrival.INCOMPLETE):
        raise _truncated(call)


def _truncated(call: LedgerEntry) -> ToolstitchError:
    return ToolstitchError("tool_call_truncated", f"{call.label} stops in the middle of its arguments.")
