"""What is wrong with an attempt that has ended, if another attempt could put it right.

A new check is one entry in `CHECKS`, with its `Cause`. The `Fault` that it returns says what the model is told, and how
often it is worth asking again. A check on single calls is made with `on_calls`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from toolstitch.base.errors import Origin
from toolstitch.base.jsonio import as_text, join_surrogates
from toolstitch.base.upstream_errors import is_passing
from toolstitch.model.call import FUNCTION, Call, Outcome
from toolstitch.model.events import FILTERED
from toolstitch.turns import feedback
from toolstitch.turns.answer_text import DECLINED, NO_JSON
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.feedback import Feedback
from toolstitch.turns.schema import SchemaCheck

_LONGEST_SHOWN_SCHEMA = 4000


class Cause(StrEnum):
    """Why an attempt was rejected. The values are public: replies, the log and the metrics show them."""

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
    UNAVAILABLE = "unavailable"
    CALL_CHANGED = "call-changed"
    BROKEN_ANSWER = "broken-answer"
    ANSWER_CHANGED = "answer-changed"


class Retry(Enum):
    """How often a fault is worth asking the same upstream again, while retries are left."""

    NEVER = auto()
    # Once for all such faults together, since the reply may be what the model meant.
    ONCE = auto()
    ALWAYS = auto()
    AFTER_A_PAUSE = auto()
    # The client's own request goes again, with no feedback.
    UNCHANGED = auto()


@dataclass(slots=True)
class Fault:
    """What a check has found, and what to do about it."""

    cause: Cause
    feedback: Feedback | None = None
    retry: Retry = Retry.ALWAYS
    # The model made a call, and no client could have used it.
    loses_a_call: bool = False
    # It is the JSON answer's, which stays open for a later attempt to end or replace.
    is_of_the_answer: bool = False
    # What the checks on calls have found. A call that is listed is never carried over.
    mistakes: dict[Call, str] = field(default_factory=dict)


class Ending(Enum):
    """How an attempt has ended, which decides the checks that it gets."""

    ERROR = auto()
    # The model could have called a tool, and came to its own end without.
    NO_CALL = auto()
    OTHER = auto()


@dataclass(frozen=True, slots=True)
class Check:
    """One test of an attempt."""

    find: Callable[[Attempt], Fault | None]
    endings: tuple[Ending, ...] = (Ending.NO_CALL, Ending.OTHER)
    # Set for a check on calls. It runs beside any other fault too, so that one retry can put them all right.
    mistakes_in: Callable[[Attempt], dict[Call, str]] | None = None


def on_calls(cause: Cause, mistakes_in: Callable[[Attempt], dict[Call, str]]) -> Check:
    """A check on whole calls. `mistakes_in` gives the faulty ones, each with what the model is told of it."""

    def find(attempt: Attempt) -> Fault | None:
        if not (attempt.calls and (mistakes := mistakes_in(attempt))):
            return None
        # Extraction libraries force a call and ask again by themselves, and the two would multiply.
        retry = Retry.ONCE if attempt.context.client.forces_a_call else Retry.ALWAYS
        return Fault(cause, feedback.WRONG_CALL, retry, mistakes=mistakes)

    return Check(find, (Ending.OTHER,), mistakes_in)


def fault_of(attempt: Attempt) -> Fault | None:
    """The attempt's first fault. None if it is sound, or if it must stand as it is."""
    error = attempt.error
    if error and attempt.was_refused and error.origin is not Origin.MODEL:
        return _unavailable() if error.status == 429 or error.status >= 500 else None
    if not _may_be_repeated(attempt):
        return None
    if not error and any(call.outcome is Outcome.PASSED for call in attempt.reader.calls):
        return None
    ending = _ending_of(attempt)
    for check in CHECKS:
        if ending in check.endings and (fault := check.find(attempt)):
            _add_other_mistakes(attempt, fault, check)
            return fault
    return None


def unjudged_mistakes(attempt: Attempt) -> list[Call]:
    """The faulty calls of an attempt that must stand as it is, as when a filter has ended it."""
    if not attempt.context.is_checked or _may_be_repeated(attempt):
        return []
    return [*filter(attempt.context.is_unknown, attempt.calls), *_schema_mistakes(attempt)]


def _add_other_mistakes(attempt: Attempt, fault: Fault, found_by: Check) -> None:
    for check in CHECKS:
        if check.mistakes_in and check is not found_by and attempt.reader.calls:
            fault.mistakes = {**check.mistakes_in(attempt), **fault.mistakes}


def _ending_of(attempt: Attempt) -> Ending:
    if attempt.error:
        return Ending.ERROR
    if attempt.calls or not attempt.context.facts.may_call or attempt.reader.cut_by(0):
        return Ending.OTHER
    return Ending.NO_CALL


def _model_error(attempt: Attempt) -> Fault | None:
    """The fault of an attempt whose calls we, or the server's own parser, could not accept."""
    error, calls = attempt.error, attempt.reader.calls
    if error is None or error.origin is not Origin.MODEL:
        return None
    is_the_servers = error.upstream_fields is not None
    if is_the_servers and not (calls or attempt.context.facts.tools):
        # llama.cpp's parser also fails on requests that offer no tool.
        return None
    if any(map(attempt.context.forbids, calls)):
        return Fault(Cause.CHOICE_IGNORED, feedback.choice_ignored(attempt.context))
    if calls and not is_the_servers:
        return _lost_call(attempt, Cause.BROKEN_CALL, feedback.BROKEN_CALL)
    return _lost_call(attempt, Cause.CALL_REFUSED, feedback.call_refused(error))


def _upstream_error(attempt: Attempt) -> Fault | None:
    """The fault of an attempt that broke off."""
    error = attempt.error
    if error is None or error.origin is not Origin.UPSTREAM:
        return None
    is_in_a_call = bool(attempt.reader.calls) or attempt.holds_markup
    is_in_the_answer = attempt.has_open_answer and not (is_in_a_call or attempt.context.follows_other_output)
    if is_in_the_answer and is_passing(error):
        retry = Retry.NEVER if error.status == 429 else Retry.AFTER_A_PAUSE
        return Fault(Cause.CONNECTION_LOST, retry=retry, is_of_the_answer=True)
    if attempt.has_live_text and not is_in_a_call:
        return None
    if error.status == 429:
        return _unavailable()
    if not is_passing(error):
        return None
    if is_in_a_call:
        return _lost_call(attempt, Cause.CONNECTION_LOST, feedback.CONNECTION_LOST)
    return Fault(Cause.UPSTREAM_FAILED, retry=Retry.AFTER_A_PAUSE)


def _cut_call(attempt: Attempt) -> Fault | None:
    is_cut_in_markup = attempt.holds_markup and not attempt.calls and bool(attempt.reader.cut_by(0))
    if not (is_cut_in_markup or attempt.has_cut_call):
        return None
    if attempt.context.client.forces_a_call:
        # It is the whole answer, so one that fits the token limit would have to leave something out.
        return Fault(Cause.TOKEN_LIMIT, None, Retry.NEVER)
    return _lost_call(attempt, Cause.TOKEN_LIMIT, feedback.TOKEN_LIMIT)


def _unknown_tool(attempt: Attempt) -> Fault | None:
    if not any(map(attempt.context.is_unknown, attempt.calls)):
        return None
    return Fault(Cause.UNKNOWN_TOOL, feedback.WRONG_CALL)


def _schema_mistakes(attempt: Attempt) -> dict[Call, str]:
    check = SchemaCheck()
    mistakes = {}
    for call in attempt.reader.calls:
        tools = attempt.context.facts.tools.within(call.namespace)
        is_checked = call.kind == FUNCTION and call.name in tools and call.outcome is not Outcome.DROPPED
        if not (is_checked and (arguments := call.text or call.reading().text)):
            continue
        if problems := check.problems(tools.schema(call.name), tools.is_strict(call.name), arguments):
            mistakes[call] = feedback.off_schema(problems)
    return mistakes


def _unreadable_markup(attempt: Attempt) -> Fault | None:
    if not attempt.holds_markup:
        return None
    return Fault(Cause.UNREADABLE_MARKUP, feedback.UNREADABLE_MARKUP)


def _leaked_call(attempt: Attempt) -> Fault | None:
    if not (attempt.has_leaked_call() or attempt.seems_to_call()):
        return None
    return Fault(Cause.LEAKED_CALL, feedback.LEAKED_CALL, Retry.ONCE)


def _missing_call(attempt: Attempt) -> Fault | None:
    is_json_answer = attempt.context.client.wants_json and attempt.has_text
    if is_json_answer or not attempt.reader.promises_calls:
        return None
    return Fault(Cause.CALL_MISSING, feedback.CALL_MISSING)


def _ignored_choice(attempt: Attempt) -> Fault | None:
    if not attempt.context.facts.requires_a_call:
        return None
    retry = Retry.ALWAYS if attempt.reader.calls else Retry.ONCE
    return Fault(Cause.CHOICE_IGNORED, feedback.choice_ignored(attempt.context), retry)


def _empty_reply(attempt: Attempt) -> Fault | None:
    if attempt.has_text:
        return None
    client = attempt.context.client
    told = feedback.SILENT_AFTER_RESULTS if client.follows_results else feedback.EMPTY_REPLY
    is_first = not attempt.context.provenance.number
    return Fault(Cause.EMPTY_REPLY, told, Retry.UNCHANGED if is_first and client.repeats_an_empty_reply else Retry.ONCE)


def _faulty_answer(attempt: Attempt) -> Fault | None:
    answer, context = attempt.answer, attempt.context
    if answer is None or answer.reading is None or context.follows_other_output:
        return None
    if answer.is_open and not attempt.has_open_answer:
        return None
    schema, problem = context.client.answer_schema, answer.reading.problem
    if problem == DECLINED:
        return None
    if problem:
        # Words may be what the model meant.
        cause, retry = Cause.BROKEN_ANSWER, Retry.ONCE if problem == NO_JSON else Retry.ALWAYS
        notice = f"Your reply must be one valid JSON value, but {problem}."
    elif problems := SchemaCheck().problems(schema or None, False, join_surrogates(answer.reading.text)):
        # Extraction libraries ask again by themselves, and the two would multiply.
        cause, retry = Cause.SCHEMA, Retry.ONCE
        notice = f"Your JSON does not fit the schema. {' '.join(problems)}"
    else:
        return None
    if schema and len(shown := as_text(schema)) <= _LONGEST_SHOWN_SCHEMA:
        # A server that ignores the format has never shown it to the model.
        notice += f" The schema is: {shown}"
    notice += "\nWrite the whole answer again, as JSON and nothing else. Keep what was right, in the same order."
    return Fault(cause, Feedback(notice), retry, is_of_the_answer=True)


# In order: the first fault that is found is the attempt's.
CHECKS: tuple[Check, ...] = (
    Check(_model_error, (Ending.ERROR,)),
    Check(_upstream_error, (Ending.ERROR,)),
    Check(_cut_call),
    Check(_unknown_tool, (Ending.OTHER,)),
    on_calls(Cause.SCHEMA, _schema_mistakes),
    Check(_unreadable_markup, (Ending.NO_CALL,)),
    Check(_leaked_call, (Ending.NO_CALL,)),
    Check(_missing_call, (Ending.NO_CALL,)),
    Check(_ignored_choice, (Ending.NO_CALL,)),
    Check(_empty_reply, (Ending.NO_CALL,)),
    Check(_faulty_answer),
)


def _unavailable() -> Fault:
    """Only another upstream can help. An SDK retries a status itself, and two layers would multiply."""
    return Fault(Cause.UNAVAILABLE, None, Retry.NEVER)


def _lost_call(attempt: Attempt, cause: Cause, told: Feedback) -> Fault:
    return Fault(cause, told, loses_a_call=attempt.context.client.tools_allowed)


def _may_be_repeated(attempt: Attempt) -> bool:
    if not attempt.context.client.may_be_repeated or attempt.reader.has_other_output:
        return False
    if attempt.context.client.wants_no_output or any(map(attempt.context.facts.is_hosted, attempt.reader.calls)):
        return False
    return attempt.reader.cut_by(0) != FILTERED
