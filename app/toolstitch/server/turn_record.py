"""Fill in what the log and the metrics say of a turn. None of it is a key, a prompt or an argument."""

import re

from toolstitch.model.call import Outcome
from toolstitch.proxy.turn import Exchange
from toolstitch.report.error_excerpt import ErrorExcerpts
from toolstitch.report.log import Record
from toolstitch.report.turn import attempt_reports, outcome_of
from toolstitch.turns.attempt import Attempt

# A model may put anything in a name, its arguments too.
_is_a_name = re.compile(r"[\w.:/-]{1,128}", re.ASCII).fullmatch


def note_turn(record: Record, exchange: Exchange) -> None:
    supervisor = exchange.supervisor
    record.repairs = supervisor.attempt.context.log.rule_names()
    record.dropped += supervisor.writer.dropped
    record.outcome = outcome_of(supervisor).value if supervisor.ended else ""
    record.finishes = supervisor.finishes
    record.tools = _tool_names(supervisor.attempt)
    record.attempts = attempt_reports(supervisor)
    excerpts = None
    for attempt, report in zip(supervisor.attempts, record.attempts, strict=True):
        report["tools"] = _tool_names(attempt)
        error = attempt.error
        # The proxy's own messages may quote the reply, if there was one.
        if error and (error.upstream_fields is not None or attempt.was_refused):
            excerpts = excerpts or ErrorExcerpts(exchange.secrets(), exchange.conversation())
            report["upstream_message"] = excerpts.of(error)
        if attempt is supervisor.attempt:
            record.upstream_message = report.get("upstream_message", "")


def _tool_names(attempt: Attempt) -> list[str]:
    calls = (call for call in (*attempt.carried, *attempt.reader.calls) if call.outcome is not Outcome.DROPPED)
    names = (call.alias.name if call.alias else call.name for call in calls)
    return [name if _is_a_name(name) else "?" for name in names]
