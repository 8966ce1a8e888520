"""What became of a turn and of each attempt, as the log, the metrics, captures and `explain` all tell it."""

from enum import StrEnum

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.model.call import Outcome
from toolstitch.turns.accounts import account_of
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor


class TurnOutcome(StrEnum):
    SOUND = "sound"
    REPAIRED = "repaired"
    # A later attempt put it right.
    SAVED = "saved"
    # It went out with a fault that was not put right.
    FLAWED = "flawed"
    EMPTY = "empty"
    LOST = "lost"


def outcome_of(supervisor: Supervisor) -> TurnOutcome:
    """For a turn that has ended."""
    if supervisor.error:
        return TurnOutcome.LOST
    attempt = supervisor.attempt
    calls = [*attempt.reader.calls, *attempt.carried]
    if not (calls or attempt.has_text or attempt.holds_markup or attempt.reader.has_other_output):
        return TurnOutcome.EMPTY
    if attempt.cause or any(call.outcome in (Outcome.CUT, Outcome.PASSED) for call in calls):
        return TurnOutcome.FLAWED
    if len(supervisor.attempts) > 1:
        return TurnOutcome.SAVED
    return TurnOutcome.REPAIRED if attempt.context.log.entries else TurnOutcome.SOUND


def attempt_reports(supervisor: Supervisor) -> list[Json]:
    """They hold no text of the model's or the upstream's."""
    has_ended_well = supervisor.ended and supervisor.error is None
    return [_report_of(each, has_ended_well and each is supervisor.attempt) for each in supervisor.attempts]


def own_code(error: ToolstitchError) -> str:
    """An upstream's own code is foreign text, unfit for a log or a metric's label."""
    return str(error.code) if error.upstream_fields is None else "upstream_error"


def _report_of(attempt: Attempt, is_accepted: bool) -> Json:
    return {
        **account_of(attempt, is_accepted),
        "api": attempt.api.name,
        "error": attempt.error and own_code(attempt.error),
        "repairs": attempt.context.log.rule_names(),
    }
