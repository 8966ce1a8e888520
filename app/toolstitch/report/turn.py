"""What became of a request, its turn and each attempt, as the log, the metrics, captures and `explain` all tell it."""

import re
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import NamedTuple

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.model.call import Outcome
from toolstitch.report.error_excerpt import ErrorExcerpts
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor

# A model may put anything in a name, its arguments too.
_is_a_name = re.compile(r"[\w.:/-]{1,128}", re.ASCII).fullmatch


class TurnOutcome(StrEnum):
    """How a turn ended."""

    SOUND = "sound"
    REPAIRED = "repaired"
    # A later attempt put it right.
    SAVED = "saved"
    # It went out with a fault that was not put right.
    FLAWED = "flawed"
    EMPTY = "empty"
    LOST = "lost"


class TurnReport(NamedTuple):
    """One request that has ended. It is made once, at the end, so no decision in that request can read it."""

    method: str
    path: str
    user_agent: str
    traceparent: bytes
    key_name: str
    # The client's API, `bridge` if the request was translated, or `other`.
    api: str
    upstream: str
    model: str
    status: int
    request_id: str
    # The code of the error that the client got.
    error: str
    # Seconds until the first content, and until the end.
    first_chunk: float | None
    seconds: float

    # Only a request on a repaired route has the rest. The outcome is None if its client left first.
    outcome: TurnOutcome | None = None
    attempts: Sequence[Json] = ()
    repairs: Sequence[str] = ()
    # What became of a call that was live when its attempt was rejected.
    mend: str = ""
    # The kinds of the cures that the request went up with.
    cures: Sequence[str] = ()
    dropped: Sequence[str] = ()
    tools: Sequence[str] = ()
    finishes: Sequence[str] = ()
    # The status of the last upstream reply; 0 if none came.
    upstream_status: int = 0
    upstream_message: str = ""
    capture: str = ""

    # These hold what the model said, and so must stay out of the log: the attempt that the turn ended as, the error
    # that ended any request, and the reply as the client has it.
    final_attempt: Attempt | None = None
    failure: ToolstitchError | None = None
    result: Json | None = None

    def without_content(self) -> "TurnReport":
        """A copy that can be kept, since it holds neither the request nor the reply."""
        return self._replace(final_attempt=None, failure=None, result=None)


def turn_fields(
    supervisor: Supervisor,
    is_translated: bool,
    dropped_from_request: list[str],
    new_excerpts: Callable[[], ErrorExcerpts],
) -> Json:
    """The report's fields that a turn decides. The excerpts are dear, and made only for an upstream's error."""
    attempts = attempt_reports(supervisor)
    excerpts = None
    final: Json = {}
    for attempt, told in zip(supervisor.attempts, attempts, strict=True):
        told["tools"] = _tool_names(attempt)
        error = attempt.error
        # The proxy's own messages may quote the reply, if there was one.
        if error and (error.upstream_fields is not None or attempt.was_refused):
            excerpts = excerpts or new_excerpts()
            told["upstream_message"] = excerpts.of(error)
        if attempt is supervisor.attempt:
            final = told
    fields: Json = {
        "outcome": outcome_of(supervisor) if supervisor.ended else None,
        "attempts": attempts,
        "repairs": final.get("repairs", ()),
        "mend": supervisor.mend.result.value if supervisor.mend else "",
        "dropped": [*dict.fromkeys(dropped_from_request), *supervisor.dropped],
        "tools": final.get("tools", ()),
        "finishes": supervisor.finishes,
        "upstream_message": final.get("upstream_message", ""),
        "final_attempt": supervisor.attempt,
        "result": supervisor.result,
    }
    if is_translated:
        fields["api"] = "bridge"
    if supervisor.error:
        fields["failure"] = supervisor.error
    return fields


def outcome_of(supervisor: Supervisor) -> TurnOutcome:
    """Grade a turn that has ended."""
    if supervisor.error:
        return TurnOutcome.LOST
    if supervisor.attempt.is_empty:
        return TurnOutcome.EMPTY
    if supervisor.attempt.is_flawed:
        return TurnOutcome.FLAWED
    if len(supervisor.attempts) > 1:
        return TurnOutcome.SAVED
    return TurnOutcome.REPAIRED if supervisor.repairs.entries else TurnOutcome.SOUND


def attempt_reports(supervisor: Supervisor) -> list[Json]:
    """Each attempt's cause, usage, error and repairs, with no text of the model's or the upstream's."""
    mend = supervisor.mend
    return [
        {
            **supervisor.account_of(attempt),
            "api": attempt.api.name,
            "error": attempt.error and own_code(attempt.error),
            "repairs": attempt.repairs.rule_names(),
            **({"mend": mend.result.value} if mend and mend.attempt is attempt else {}),
        }
        for attempt in supervisor.attempts
    ]


def own_code(error: ToolstitchError) -> str:
    """The code for a log or a metric's label. An upstream's own is foreign text, and unfit for those."""
    return str(error.code) if error.upstream_fields is None else "upstream_error"


def _tool_names(attempt: Attempt) -> list[str]:
    calls = [call for call in attempt.all_calls if call.outcome is not Outcome.DROPPED]
    names = [call.alias.name if call.alias else call.name for call in calls]
    return [name if _is_a_name(name) else "?" for name in names]
