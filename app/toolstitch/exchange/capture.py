"""The capture format: every attempt of one turn, with all that a replay needs. docs/diagnose.md has it."""

import json
from dataclasses import asdict

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.base.redaction import Secrets
from toolstitch.exchange.capture_facts import facts_as_json
from toolstitch.exchange.capture_search import joined_strings
from toolstitch.exchange.recording import RecordedReply, Recording, error_fields
from toolstitch.exchange.report import attempt_reports, outcome_of
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor

VERSION_KEY = "toolstitch_capture"
VERSION = 2


def new_capture(recording: Recording, secrets: Secrets) -> bytes | None:
    """None if a reply spells out a secret in pieces, where it cannot be found to redact."""
    supervisor = recording.supervisor
    request = facts_as_json(supervisor.audience.facts)
    turn = {
        "api": supervisor.audience.facts.api,
        "outcome": outcome_of(supervisor).value,
        "error": supervisor.error and _turn_error(supervisor.error, recording),
        "expect": what_the_client_got(supervisor),
        "holds_calls": supervisor.holds_calls,
        "has_fallback": supervisor.attempt.context.has_fallback,
        "policy": asdict(supervisor.audience.policy),
        "request": request,
    }
    attempts = []
    for attempt, report in zip(supervisor.attempts, attempt_reports(supervisor), strict=True):
        reply = recording.replies[attempt]
        body = secrets.redact(bytes(reply.body))
        if secrets and any(map(secrets.are_in, joined_strings(body))):
            return None
        entry = {**report, **_course_of(attempt, reply)}
        earlier_request, request = request, facts_as_json(attempt.context.facts)
        if request != earlier_request:
            entry["request"] = request
        # Bytes that are not UTF-8 become escapes that turn back into the same bytes.
        attempts.append({**secrets.redact_json(entry), "body": body.decode(errors="surrogateescape")})
    capture = {VERSION_KEY: VERSION, **secrets.redact_json(turn), "attempts": attempts}
    return json.dumps(capture, indent=1).encode() + b"\n"


def what_the_client_got(supervisor: Supervisor) -> Json:
    """It leaves out the ids that are made anew on each run."""
    if supervisor.error:
        return {"error": supervisor.error.code}
    calls = supervisor.attempt.calls
    return {"calls": [[call.id if call.id == call.upstream_id else None, call.name, call.text] for call in calls]}


def _turn_error(error: ToolstitchError, recording: Recording) -> Json:
    return {
        **error_fields(error),
        "is_interruption": not recording.ran_its_course,
        "is_recoded": error.is_recoded,
        "is_told_in_the_stream": error.is_told_in_the_stream,
    }


def _course_of(attempt: Attempt, reply: RecordedReply) -> Json:
    context = attempt.context
    live_after = None
    if attempt.opened_at is not None:
        # In lines, since redaction moves the bytes.
        lines = reply.body[: attempt.opened_at].splitlines(keepends=True)
        live_after = sum(line.endswith((b"\n", b"\r")) for line in lines)
    return {
        "policy": asdict(context.policy),
        "aliases": {name: alias._asdict() for name, alias in context.aliases.items()},
        "shown_model": context.shown_model,
        "is_summary": context.is_summary,
        "status": reply.status,
        "live_after": live_after,
        "is_closed": reply.is_closed,
        "failure": reply.failure,
    }
