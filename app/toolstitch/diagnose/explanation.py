"""Replay a saved turn, and record what was decided at each event."""

from dataclasses import dataclass, field, replace
from itertools import islice

from toolstitch.base.jsonio import Json
from toolstitch.capture.format import what_the_client_got
from toolstitch.capture.replay import Replay, Saved
from toolstitch.model.api import Api, WriterContext
from toolstitch.model.call import Call, CallFragment, Outcome
from toolstitch.model.context import Context, Gate, MemoryBudget
from toolstitch.model.conversation import AssistantTurn, Entry, text_of
from toolstitch.model.rules import Rule
from toolstitch.report.turn import attempt_reports, outcome_of
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.supervisor import Supervisor

# What the client gets, event by event, with the call that each is about.


class SentEvents:
    """It reads the client's stream with the reader of the client's API, and so knows no wire format itself."""

    def __init__(self, api: Api, writer_context: WriterContext) -> None:
        self._is_stream = writer_context.facts.stream
        policy = replace(writer_context.policy, text_calls=False, think_tags=False)
        context = Context(
            writer_context.facts, writer_context.facts, policy, MemoryBudget(policy.max_held_bytes), gate=Gate.OPEN
        )
        self._touched: list[Call | None] = []
        context.log.observer = lambda _fragment, call, _why: self._touched.append(call)
        self._reading = Attempt(api, context, lambda _frame: None)

    def read(self, sent: bytes) -> list[tuple[str, str]]:
        """Each event's data, and the id of its call if it has one."""
        if not self._is_stream:
            return [(sent.decode(errors="replace"), "")] if sent else []
        events = [line for line in sent.split(b"\n") if line.startswith(b"data: ")]
        return [(line.removeprefix(b"data: ").decode(errors="replace"), self._call_id_in(line)) for line in events]

    def _call_id_in(self, line: bytes) -> str:
        self._touched.clear()
        self._reading.feed(line + b"\n\n")
        calls = set(filter(None, self._touched))
        return calls.pop().upstream_id if len(calls) == 1 else ""


@dataclass(slots=True)
class _Step:
    attempt: int = 0
    # Its place in the attempt.
    event: int = 1
    upstream: list[bytes] = field(default_factory=list)
    deltas: list[tuple[CallFragment, Call | None, str]] = field(default_factory=list)
    repairs: list[tuple[Rule, Call | None]] = field(default_factory=list)
    sent: bytes = b""


class _Trace:
    """A replay in steps: one for each event, and one for the end of a body."""

    def __init__(self, saved: Saved) -> None:
        self.steps: list[_Step] = []
        # What the model was told of each rejected attempt.
        self.feedback: dict[Attempt, list[Entry]] = {}
        self._step = _Step()
        self._repairs_seen: dict[Attempt, int] = {}
        self._events_seen: dict[Attempt, int] = {}
        replay = Replay(saved, lambda *decision: self._step.deltas.append(decision))
        self.supervisor = replay.supervisor
        for line in replay.lines():
            self._note(line)

    def _note(self, line: bytes) -> None:
        supervisor, step = self.supervisor, self._step
        if line.isspace() and not step.upstream and self.steps:
            # The blank line after an event is part of it.
            self.steps[-1].sent += supervisor.take()
        attempt = supervisor.attempt
        step.attempt = len(supervisor.attempts)
        step.upstream += [line.rstrip()] if line.strip() else []
        step.sent += supervisor.take()
        repairs = attempt.repairs.entries
        if len(repairs) > (seen := self._repairs_seen.get(attempt, 0)):
            step.repairs += islice(repairs, seen, None)
            self._repairs_seen[attempt] = len(repairs)
        if supervisor.asks_again:
            self._note_feedback(supervisor.attempts[-1])
        has_new_event = attempt.event_count > self._events_seen.get(attempt, 0)
        self._events_seen[attempt] = attempt.event_count
        is_over = has_new_event or attempt.ended or not line
        if is_over and (step.upstream or step.deltas or step.repairs or step.sent):
            if self.steps and self.steps[-1].attempt == step.attempt:
                step.event = self.steps[-1].event + 1
            self.steps.append(step)
            self._step = _Step()

    def _note_feedback(self, attempt: Attempt) -> None:
        if attempt not in self.feedback:
            told = {id(entry) for entries in self.feedback.values() for entry in entries}
            self.feedback[attempt] = [entry for entry in self.supervisor.feedback if id(entry) not in told]


def explain(saved: Saved) -> Json:
    """The form that `explain --json` prints. Attempts and calls are numbered from 1, as they began."""
    trace = _Trace(saved)
    supervisor = trace.supervisor
    calls = [(call, at) for at, attempt in enumerate(supervisor.attempts, 1) for call in attempt.reader.calls]
    # A call that outlives its rejected attempt is listed again, with the attempt that it goes out with.
    last = supervisor.attempt
    calls += [(call, supervisor.attempts.index(last) + 1) for call in last.carried]
    numbers: dict[Call | None, int] = {call: number for number, (call, _) in enumerate(calls, 1)}
    sent_events = SentEvents(saved.api, supervisor.writer_context)
    by_id = {call.id: numbers[call] for call in (*last.reader.calls, *last.carried) if call.id}
    steps: list[Json] = [
        {
            "attempt": step.attempt,
            "event": step.event,
            "upstream": b"\n".join(step.upstream).decode(errors="replace"),
            "deltas": [_delta(delta, numbers.get(call), why) for delta, call, why in step.deltas],
            "repairs": [{"rule": rule.slug, "call": numbers.get(call)} for rule, call in step.repairs],
            "sent": [{"data": data, "call": by_id.get(call_id)} for data, call_id in sent_events.read(step.sent)],
        }
        for step in trace.steps
    ]
    rules = (rule for step in trace.steps for rule, _ in step.repairs)
    is_as_captured = saved.expect in (None, what_the_client_got(supervisor))
    return {
        "api": saved.api.name,
        "outcome": outcome_of(supervisor).value,
        "attempts": _attempts(trace),
        "steps": steps,
        "calls": [_call(call, numbers[call], at, supervisor) for call, at in calls],
        "repairs": [repair for step in steps for repair in step["repairs"]],
        "rules": {rule.slug: {"fault": rule.fault, "repair": rule.repair} for rule in rules},
        "message": supervisor.result,
        "error": supervisor.error and supervisor.error.to_dict(),
        "captured_otherwise": None if is_as_captured else saved.expect,
    }


def _attempts(trace: _Trace) -> list[Json]:
    reports = zip(trace.supervisor.attempts, attempt_reports(trace.supervisor), strict=True)
    return [
        {
            "attempt": number,
            **report,
            "error_message": attempt.error and attempt.error.message,
            "feedback": [text for entry in trace.feedback.get(attempt, ()) for text in _told_in(entry)],
        }
        for number, (attempt, report) in enumerate(reports, 1)
    ]


def _told_in(entry: Entry) -> list[str]:
    if isinstance(entry, AssistantTurn):
        return [text_of(call.result) for call in entry.calls]
    return [text_of(entry.content)]


def _delta(delta: CallFragment, number: int | None, why: str) -> Json:
    index = delta.index if isinstance(delta.index, int | str) else None
    said = {"index": index, "id": delta.id, "name": delta.name, "arguments": delta.arguments, **(delta.extras or {})}
    return {"delta": {key: value for key, value in said.items() if value not in (None, "")}, "call": number, "why": why}


def _call(call: Call, number: int, attempt: int, supervisor: Supervisor) -> Json:
    state = "dropped as a copy" if call.outcome is Outcome.DROPPED else "never completed"
    arguments = call.received()
    if supervisor.attempts[attempt - 1] is not supervisor.attempt:
        state = "rejected with its attempt"
    elif call.is_delivered:
        state = "delivered"
        arguments = call.text
    return {
        "call": number,
        "attempt": attempt,
        "state": state,
        "id": call.id or call.upstream_id,
        "name": call.name,
        "arguments": arguments,
    }
