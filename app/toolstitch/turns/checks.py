"""What is wrong with an attempt that has ended, if another attempt could put it right."""

from dataclasses import dataclass, field
from enum import StrEnum

from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.upstream_errors import is_passing
from toolstitch.model.call import FUNCTION, Call, Outcome
from toolstitch.model.events import FILTERED
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.schema import SchemaCheck


class Cause(StrEnum):
    """The values are public: replies, the log and the metrics show them."""

    BROKEN_CALL = "broken-call"
    UNKNOWN_TOOL = "unknown-tool"
    SCHEMA = "schema"
    TOKEN_LIMIT = "token-limit"
    CONNECTION_LOST = "connection-lost"
    CALL_REFUSED = "call-refused"
    UNREADABLE_MARKUP = "unreadable-markup"
    CALL_MISSING = "call-missing"
    CHOICE_IGNORED = "choice-ignored"
    UPSTREAM_FAILED = "upstream-failed"
    EMPTY_REPLY = "empty-reply"
    LEAKED_CALL = "leaked-call"
    # Only another upstream can help. An SDK retries a status itself, and two layers would multiply.
    UNAVAILABLE = "unavailable"


@dataclass(slots=True)
class Fault:
    cause: Cause
    # How each call breaks its schema.
    misfits: dict[Call, list[str]] = field(default_factory=dict)


def fault_of(attempt: Attempt, has_text_gone_out: bool) -> Fault | None:
    """None if the attempt is sound, or if it must stand as it is."""
    error = attempt.error
    if error and attempt.was_refused and error.origin is not Origin.MODEL:
        return Fault(Cause.UNAVAILABLE) if error.status == 429 or error.status >= 500 else None
    if not _may_be_repeated(attempt):
        return None
    if error is None:
        return _fault_in_the_answer(attempt)
    cause = _cause_of(error, attempt, has_text_gone_out)
    return Fault(cause, _misfits(attempt)) if cause else None


def _may_be_repeated(attempt: Attempt) -> bool:
    if not attempt.context.client.may_be_repeated or attempt.reader.has_other_output:
        return False
    if attempt.context.client.wants_no_output or any(map(attempt.context.facts.is_hosted, attempt.reader.calls)):
        return False
    return attempt.reader.cut_by(0) != FILTERED


def _cause_of(error: ToolstitchError, attempt: Attempt, has_text_gone_out: bool) -> Cause | None:
    calls = attempt.reader.calls
    if error.origin is Origin.MODEL:
        if error.upstream_fields is not None and not (calls or attempt.context.facts.tools):
            # llama.cpp's parser also fails on requests that offer no tool.
            return None
        if any(map(attempt.context.forbids, calls)):
            return Cause.CHOICE_IGNORED
        return Cause.BROKEN_CALL if calls and error.upstream_fields is None else Cause.CALL_REFUSED
    if error.origin is not Origin.UPSTREAM:
        return None
    is_in_a_call = bool(calls) or attempt.holds_markup
    if has_text_gone_out and not is_in_a_call:
        return None
    if error.status == 429:
        return Cause.UNAVAILABLE
    if not is_passing(error):
        return None
    return Cause.CONNECTION_LOST if is_in_a_call else Cause.UPSTREAM_FAILED


def _fault_in_the_answer(attempt: Attempt) -> Fault | None:
    outcomes = {call.outcome for call in attempt.reader.calls}
    if Outcome.PASSED in outcomes:
        return None
    if Outcome.CUT in outcomes:
        return Fault(Cause.TOKEN_LIMIT, _misfits(attempt))
    if Outcome.DONE in outcomes:
        return _fault_in_the_calls(attempt)
    cause = _cause_of_no_call(attempt)
    return Fault(cause) if cause else None


def _fault_in_the_calls(attempt: Attempt) -> Fault | None:
    misfits = _misfits(attempt)
    if any(map(attempt.context.is_unknown, attempt.calls)):
        return Fault(Cause.UNKNOWN_TOOL, misfits)
    return Fault(Cause.SCHEMA, misfits) if any(misfits.values()) else None


def _misfits(attempt: Attempt) -> dict[Call, list[str]]:
    """Of every whole call, even beside a worse fault, so that the next attempt can put them all right."""
    check = SchemaCheck()
    misfits = {}
    for call in attempt.reader.calls:
        tools = attempt.context.facts.tools.within(call.namespace)
        is_checked = call.kind == FUNCTION and call.name in tools and call.outcome is not Outcome.DROPPED
        if is_checked and (arguments := call.text or call.reading().text):
            misfits[call] = check.problems(tools.schema(call.name), tools.is_strict(call.name), arguments)
    return misfits


def _cause_of_no_call(attempt: Attempt) -> Cause | None:
    facts = attempt.context.facts
    if not facts.may_call:
        return None
    if attempt.reader.cut_by(0):
        return Cause.TOKEN_LIMIT if attempt.holds_markup else None
    if attempt.holds_markup:
        return Cause.UNREADABLE_MARKUP
    if attempt.has_leaked_call():
        return Cause.LEAKED_CALL
    is_json_answer = attempt.context.client.wants_json and attempt.has_text
    if attempt.reader.promises_calls and not is_json_answer:
        return Cause.CALL_MISSING
    if facts.requires_a_call:
        return Cause.CHOICE_IGNORED
    return None if attempt.has_text else Cause.EMPTY_REPLY
