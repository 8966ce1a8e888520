"""The state machine of one turn: what the client sees. The proxy, the command line and the library all drive it.

Upstream bytes go in through `feed`, and the client's come out of `take`. When an attempt has ended and the turn has
not, the attempt was rejected. The driver then calls `begin` again, for the same upstream if `asks_again` and otherwise
after `turn_to_upstream`, or else it calls `give_up`. It reads the supervisor's fields, and never assigns them.

Invariants:
- Only the supervisor ends a turn, and it does so once: with one attempt's calls, or with an error.
- An attempt's calls are released only after all of them have been judged.
- A later attempt never leaves the client with less: if it brings no call, an earlier one's whole calls go out, and if
  it leaves out a sound call, that is carried over.
- A reply that is no stream is written from one attempt alone.
- No API can take a call back. So once one is live, the turn ends as its attempt, or as a later one that mends it.
- Nor can it take text back. A JSON answer that has begun is ended in its place, and is never followed by another.
- Until something has gone out, an error can still be an HTTP status, and nothing is written for it.
"""

from collections.abc import Callable, Sequence
from copy import copy
from enum import Enum, auto

from toolstitch.base import sse
from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api, Emit, Writer, WriterContext, stamped
from toolstitch.model.call import Call, Outcome
from toolstitch.model.context import Context, Gate, Policy
from toolstitch.model.conversation import Entry
from toolstitch.model.events import Frame, TurnEnd, TurnFailed, with_retry_counts
from toolstitch.model.rules import RepairLog
from toolstitch.turns import ending
from toolstitch.turns.answer_text import ending_for
from toolstitch.turns.attempt import Attempt, ErrorFilter, WholeReply, nested_too_deeply
from toolstitch.turns.checks import Cause, Fault, fault_of, unjudged_mistakes
from toolstitch.turns.correction import Correction
from toolstitch.turns.hold import Hold, TextRelease
from toolstitch.turns.mend import Mend, open_call_of
from toolstitch.turns.retries import Retries

_NO_ARGUMENTS = ("", "{}", "null")


class TurnState(Enum):
    """Where a turn stands."""

    READY = auto()
    READING = auto()
    JUDGING = auto()
    # The attempt was rejected, and its upstream is worth asking again.
    RETRYING = auto()
    # The attempt was rejected, and only another upstream can do better.
    EXHAUSTED = auto()
    ANSWERED = auto()
    FAILED = auto()

    # Enum hashes by name, in Python code.
    __hash__ = object.__hash__


_ENDS = (TurnState.ANSWERED, TurnState.FAILED)
_TRANSITIONS: dict[TurnState, tuple[TurnState, ...]] = {
    TurnState.READY: (TurnState.READING,),
    # It is READING again after `withdraw`.
    TurnState.READING: (TurnState.READING, TurnState.JUDGING, *_ENDS),
    TurnState.JUDGING: (TurnState.RETRYING, TurnState.EXHAUSTED, *_ENDS),
    TurnState.RETRYING: (TurnState.READING, *_ENDS),
    TurnState.EXHAUSTED: (TurnState.READING, *_ENDS),
    TurnState.ANSWERED: (),
    TurnState.FAILED: (),
}


class _Outlet:
    """Where the frames go of an attempt whose call may go live: to the writer, until a mend takes its place."""

    def __init__(self, write: Emit) -> None:
        self.write = write

    def take(self, frame: Frame) -> None:
        self.write(frame)


class Supervisor:
    """Makes one reply for the client out of one or more attempts."""

    # The attempt that is being read; once the turn has ended, the one that it ended as.
    attempt: Attempt
    _outlet: _Outlet

    def __init__(self, api: Api, writer_context: WriterContext) -> None:
        self.state = TurnState.READY
        # It follows `state`, and is a field because drivers read it for every chunk.
        self.ended = False
        self.writer_context = writer_context
        # Of the client's own request.
        self.facts = writer_context.facts
        self.policy = writer_context.policy
        self.is_stream = writer_context.facts.stream
        self.attempts: list[Attempt] = []
        # Set once an attempt has been rejected while its call was live.
        self.mend: Mend | None = None
        # The attempt's calls wait until `lose_patience`.
        self.is_patient = False
        self.has_written = False
        self.error: ToolstitchError | None = None
        # A live call broke. If the turn fails, the error is put in the words on which agents repeat their request.
        self.expects_a_repeat = False
        # How each choice finished, once the turn has ended well.
        self.finishes: list[str] = []
        self._may_be_cured = False
        self._client_api = api
        self._writer = api.writer(writer_context)
        self._writers: dict[Attempt, Writer] = {}
        self._whole_reply: WholeReply | None = None
        # Requests to an upstream that had been asked before, in the whole turn.
        self._repeats = 0
        # The present upstream's. The second is made at its first fault.
        self._most_retries = writer_context.policy.retries
        self._retries: Retries | None = None
        # The last attempt that answered in words where a call was awaited, if there are sound calls to carry over.
        self._withdrawal: Attempt | None = None
        # The first attempt that was rejected for its JSON answer. The turn ends as it, unless a sound one comes.
        self._faulty_answer: Attempt | None = None
        # What the turn held when each rejected attempt made way for the next.
        self._held_after: dict[Attempt, int] = {}

    @property
    def asks_again(self) -> bool:
        return self.state is TurnState.RETRYING

    @property
    def feedback(self) -> list[Entry]:
        """What the next request adds to the client's history."""
        return self._retries.appended if self._retries else []

    @property
    def pause(self) -> float:
        """Seconds to wait before the next request."""
        return self._retries.pause if self._retries else 0.0

    @property
    def has_output(self) -> bool:
        """Whether anything has gone out, or waits for `take`."""
        return self.has_written or bool(self._writer.out)

    @property
    def held_bytes(self) -> int:
        return self.writer_context.budget.used

    @property
    def pending_bytes(self) -> int:
        """The size of the upstream's unfinished event."""
        return self.attempt.pending_bytes

    @property
    def result(self) -> Json | None:
        """The final message or response object, once the turn has ended well."""
        return self._writer.result

    @property
    def dropped(self) -> list[str]:
        """What had no form in the client's API."""
        return list(self._writer.dropped)

    @property
    def repairs(self) -> RepairLog:
        return self.attempt.repairs

    @property
    def can_pad(self) -> bool:
        """Whether a live call waits for a further attempt, and `pad_open_call` would keep its client waiting."""
        return self.mend is not None and self.mend.may_restate and not self.ended

    @property
    def open_refusal(self) -> ToolstitchError | None:
        """The error that a 200 began with. It waits for the driver to `withdraw` the attempt, or `accept_refusal`."""
        attempt, error = self.attempt, self.attempt.error
        if error is None or error.upstream_fields is None or not self._may_be_cured:
            return None
        return None if attempt.was_refused or attempt.reader.has_started else error

    def accept_refusal(self) -> None:
        self._may_be_cured = False
        self._conclude()

    def correction_for(self, api: Api, policy: Policy) -> Correction | None:
        """What the next request asks for under a schema, if it goes up in this API and under this policy."""
        return self._retries.correction if self._retries and policy.grammars and api.has_grammars else None

    def turn_to_upstream(self, policy: Policy) -> None:
        """The next attempts go to another upstream. It gets the retries that are left, and no earlier feedback."""
        self._most_retries = policy.retries
        self._retries = None

    def begin(
        self, api: Api, context: Context, error_filters: Sequence[ErrorFilter] = (), *, may_be_cured: bool = False
    ) -> None:
        """Expect the reply to a request. With `may_be_cured`, one that opens with an error is an `open_refusal`."""
        if self._retries and self.asks_again:
            self._repeats += 1
        self._move(TurnState.READING)
        self._may_be_cured = may_be_cured
        hold = None
        if self.attempts:
            hold = self._follow_earlier_attempts(context)
        else:
            self._outlet = _Outlet(self._writer.write)
        context.holds_answer = hold is not None and hold.text is not TextRelease.LIVE
        self._set_gate(context)
        may_keep_bytes = not (self.is_stream or context.is_translated or self.attempts)
        self._whole_reply = WholeReply(context.policy.max_event_bytes) if may_keep_bytes else None
        context.provenance.number, context.provenance.api = len(self.attempts), api.name
        self.writer_context.gets_a_summary = context.is_summary
        self.writer_context.may_be_rejected = context.is_checked
        write = self._outlet.take if self.is_patient else self._writer.write
        emit = stamped(hold.take if hold else write, context.provenance)
        correction = self.correction_for(api, context.policy)
        if hold and correction:
            hold.text = TextRelease.DROPPED
        self.attempt = attempt = Attempt(api, context, emit, error_filters, correction)
        attempt.hold = hold
        attempt.answers_feedback = bool(self.feedback)
        self.attempts.append(attempt)
        self._writers[attempt] = self._writer
        if hold and self._retries:
            hold.join = copy(self._retries.rejected).joined_with

    def withdraw(self) -> None:
        """Forget the attempt: its request was refused, and a remedy sends it again in another form."""
        self.attempts.pop()
        if self.attempts:
            self.attempt = self.attempts[-1]

    def note_resent(self) -> None:
        """The attempt's request went twice, since a kept connection was closed just as it was used."""
        self.attempt.was_resent = True

    def feed(self, data: bytes) -> None:
        if self._whole_reply:
            self._whole_reply.add(data)
        self.attempt.feed(data)
        if self.attempt.ended:
            self._conclude()

    def close(self) -> None:
        """The upstream's body has ended cleanly."""
        self.attempt.close()
        self._conclude()

    def fail_attempt(self, error: ToolstitchError, *, was_refused: bool = False) -> None:
        """The upstream has failed: with `was_refused`, by its status or by giving no reply."""
        if self.state is TurnState.READING:
            self.attempt.was_refused = was_refused
            self.attempt.fail(error)
            self._conclude()

    def lose_patience(self) -> None:
        """The turn's first call goes live, if it is still arriving."""
        if self.is_patient and self.state is TurnState.READING:
            self.is_patient = False
            self.attempt.open_gate(Gate.FIRST)

    def give_up(self) -> None:
        """End the turn as the best of its attempts."""
        if self.ended:
            return
        # A live call rules out the attempts before its own.
        start = self.attempts.index(self.mend.attempt) if self.mend else 0
        best = self._faulty_answer or ending.best_attempt(self.attempts[start:], self._withdrawal)
        self._failing_safely(self._end_with, best)

    def fail(self, error: ToolstitchError) -> None:
        """End the turn at once."""
        if self.ended:
            return
        self.attempt.prepare_for_the_client(error)
        if self.expects_a_repeat:
            error.invite_a_repeat()
        self._move(TurnState.FAILED)
        self.error = error
        if self.mend:
            self.mend.fail()
        if not self.is_stream:
            self._writer.out.clear()
        elif self.has_output or error.is_told_in_the_stream:
            # A failure is told the usage only where the upstream finished, and so has stated it.
            has_finished = self.attempt.ended and self.attempt.error is None
            usage = ending.usage_for_the_client(self.attempts, self.attempt) if has_finished else None
            accounts = self.accounts()
            self._writer.write(Frame([TurnFailed(error, with_retry_counts(usage, accounts), accounts)]))

    def heartbeat(self) -> None:
        if self.is_stream and not self.ended:
            self._writer.heartbeat(may_start=self.attempt.is_translated)

    def pad_open_call(self) -> None:
        if self.mend and self.can_pad:
            self.mend.pad()

    def take(self) -> bytes:
        """What is ready for the client."""
        out = self._writer.out
        if not out:
            return b""
        self.has_written = True
        data = b"".join(out)
        out.clear()
        return sse.escape_line_breaks(data) if self.is_stream else data

    def account_of(self, attempt: Attempt) -> Json:
        """An attempt's upstream, model, cause and usage, and whether the turn has ended well as it."""
        return ending.account_of(attempt, attempt is self.attempt and self.state is TurnState.ANSWERED)

    def accounts(self) -> list[Json]:
        """Each request's cause and usage, if there was more than one."""
        accounts = []
        for attempt in self.attempts:
            account = ending.account_of(attempt, attempt is self.attempt and self.error is None)
            if attempt.was_resent:
                accounts.append({**account, "accepted": False, "cause": Cause.UPSTREAM_FAILED.value, "usage": None})
            accounts.append(account)
        return accounts if len(accounts) > 1 else []

    def would_multiply(self, error: ToolstitchError) -> bool:
        """Whether an SDK that repeats the failed turn would only do again what has been tried."""
        if self.attempts[-1].was_refused and self._has_tries_left():
            # Waiting out a status is left to the SDK.
            return False
        if error.origin is Origin.MODEL and error.upstream_fields is None:
            return True
        return self._retries_spent() > 0 and error.origin is not Origin.PROXY

    def _has_tries_left(self) -> bool:
        return self._retries_spent() < self._most_retries

    def _retries_spent(self) -> int:
        """A resend that met a healthy upstream is free, since some close after every stream."""
        errors = (attempt.error for attempt in self.attempts if attempt.was_resent)
        return self._repeats + sum(1 for error in errors if error and error.origin is Origin.UPSTREAM)

    def _move(self, state: TurnState) -> None:
        assert state in _TRANSITIONS[self.state], f"A turn cannot go from {self.state.name} to {state.name}."
        self.state = state
        self.ended = state in _ENDS

    def _own_retries(self) -> Retries:
        if self._retries is None:
            self._retries = Retries()
        return self._retries

    def _follow_earlier_attempts(self, context: Context) -> Hold | None:
        """Make way for a further attempt, and tell its context what the earlier ones did. Returns its hold."""
        self.attempt.abandon()
        self._held_after[self.attempt] = self.held_bytes
        context.earlier_calls = sum(len(earlier.reader.calls) for earlier in self.attempts)
        leaks = (earlier for earlier in self.attempts if earlier.cause == Cause.LEAKED_CALL)
        context.follows_a_leak = any(earlier.upstream == context.upstream for earlier in leaks)
        has_output = any(earlier.has_call or earlier.has_sent_text for earlier in self.attempts)
        context.follows_other_output = has_output and not self._faulty_answer
        if not self.is_stream:
            self._writer = self._client_api.writer(self.writer_context)
        return self._new_hold(context)

    def _new_hold(self, context: Context) -> Hold | None:
        """Where the next attempt's frames wait. None if they go straight to the writer."""
        if not any(earlier.reader.has_started for earlier in self.attempts):
            return None
        text = TextRelease.LIVE
        if self.mend or (self._faulty_answer and self._faulty_answer.has_open_answer):
            text = TextRelease.DROPPED
        elif any(earlier.has_sent_text for earlier in self.attempts):
            text = TextRelease.APPENDED
        elif any(earlier.reader.calls or earlier.holds_markup for earlier in self.attempts):
            # It may only claim that the work is done.
            text = TextRelease.HELD
        elif self._faulty_answer or not self.is_stream or self._own_retries().awaits_a_call:
            text = TextRelease.HELD
        could_end_well = any(earlier.error is None for earlier in self.attempts)
        write = self._outlet.take if self.is_stream else self._writer.write
        return Hold(write, context, text, continues=self.is_stream, waits=could_end_well)

    def _set_gate(self, context: Context) -> None:
        """Decide how much of the next attempt's calls may go out before it is judged."""
        self.is_patient = False
        release = context.policy.release
        if release == "hold" or self._faulty_answer or self.mend or not self.is_stream:
            return
        if self.attempts and (self._own_retries().rejected.sound or ending.was_silent_after_results(self.attempts)):
            # Its calls must be compared with earlier ones before any goes out.
            return
        if release == "live":
            context.gate = Gate.OPEN
        elif context.is_checked and context.earlier_calls:
            return
        elif context.is_checked and context.client.may_be_repeated:
            self.is_patient = True
        else:
            context.gate = Gate.FIRST

    def _conclude(self) -> None:
        """Judge the attempt that has just ended: end the turn, or reject the attempt."""
        if self.state is not TurnState.READING or self.open_refusal:
            return
        self._move(TurnState.JUDGING)
        self._failing_safely(self._judge, self.attempt)

    def _judge(self, attempt: Attempt) -> None:
        fault = fault_of(attempt) if attempt.context.is_checked else None
        is_first = attempt is self.attempts[0]
        if attempt.is_committed:
            self._conclude_committed(attempt, fault)
        elif not is_first and ending.repeats_what_has_run(attempt, self.attempts):
            attempt.cause = Cause.EMPTY_REPLY.value
            self.give_up()
        elif attempt.correction and not (attempt.reader.calls or attempt.error):
            self._weigh_words(attempt)
        elif fault:
            self._reject_for(attempt, fault)
        elif self._faulty_answer:
            self._replace_answer(self._faulty_answer, attempt)
        elif is_first:
            self._end_with(attempt)
        elif not ending.brings_an_answer(attempt):
            attempt.is_unavailable = attempt.was_refused
            self._reject(attempt, Cause.UNAVAILABLE, asks_again=False)
            # A fallback would meet the turn's limit too, or run a hosted tool again.
            if attempt.reader.has_other_output or (attempt.error and attempt.error.origin is Origin.PROXY):
                self.give_up()
        elif attempt.error or attempt.has_sent_text or attempt.calls:
            self._own_retries().rejected.faulty.update(unjudged_mistakes(attempt))
            self._end_with(attempt)
        else:
            self._weigh_words(attempt)

    def _reject_for(self, attempt: Attempt, fault: Fault) -> None:
        attempt.is_unavailable = fault.cause is Cause.UNAVAILABLE
        retries = self._own_retries()
        retries.rejected.add(attempt, fault)
        self._reject(attempt, fault.cause, asks_again=self._has_tries_left() and retries.prepare_for(attempt, fault))
        if fault.is_of_the_answer:
            self._faulty_answer = self._faulty_answer or attempt
        elif attempt.answer and attempt.answer.is_open:
            attempt.answer.release()

    def _reject(self, attempt: Attempt, cause: Cause, *, asks_again: bool) -> None:
        attempt.cause = cause.value
        self._move(TurnState.RETRYING if asks_again else TurnState.EXHAUSTED)

    def _replace_answer(self, faulty: Attempt, attempt: Attempt) -> None:
        """A later attempt has no fault. The turn ends as it, if it has an answer that can follow what has gone out."""
        reading = attempt.answer.reading if attempt.answer else None
        text = reading.text if reading else ""
        if attempt.error or not (text or attempt.calls):
            attempt.cause = (Cause.UNAVAILABLE if attempt.was_refused else Cause.BROKEN_ANSWER).value
            self.give_up()
            return
        if faulty.answer and faulty.has_open_answer:
            rest = ending_for(faulty.answer.text.sent, text, may_restate=self.facts.takes_last_key) if text else None
            if rest is None:
                attempt.cause = Cause.ANSWER_CHANGED.value
                self.give_up()
                return
            faulty.answer.end_with(rest)
        self._end_with(attempt)

    def _weigh_words(self, attempt: Attempt) -> None:
        """A later attempt has brought no call. Its words may only answer our feedback, so they come last."""
        retries = self._own_retries()
        if not self.mend and ending.declines(self.attempts):
            self._end_with(attempt)
        elif any(map(ending.outweighs_words, self.attempts[:-1])):
            self._start_over(attempt, is_worth_it=attempt.answers_feedback and retries.may_start_over)
            if not self.asks_again:
                self.give_up()
        elif attempt.answers_feedback and retries.awaits_a_call and not attempt.reader.has_other_output:
            self._withdrawal = attempt if attempt.hold and retries.rejected.sound else None
            self._start_over(attempt, is_worth_it=True)
        else:
            self._end_with(attempt)

    def _start_over(self, attempt: Attempt, *, is_worth_it: bool) -> None:
        self._reject(attempt, Cause.CALL_MISSING, asks_again=is_worth_it and self._has_tries_left())
        if self.asks_again:
            self._own_retries().start_over()

    def _conclude_committed(self, attempt: Attempt, fault: Fault | None) -> None:
        """Some of a call has gone out. After a fault it stays open, for a later attempt to mend."""
        if fault is None:
            self._end_with(attempt)
            return
        is_broken = attempt.error is not None or fault.cause is Cause.TOKEN_LIMIT
        self.expects_a_repeat = is_broken and fault.cause is not Cause.UNAVAILABLE
        if live := open_call_of(attempt):
            self.mend = Mend(attempt, live, self._writer.write)
            self._outlet.write = self.mend.take
            self._reject_for(attempt, fault)
        else:
            attempt.cause = fault.cause.value
            self._end_with(attempt)

    def _end_with(self, attempt: Attempt) -> None:
        mend = self.mend
        if mend and attempt is not mend.attempt and not mend.makes_way_for(attempt):
            attempt = mend.attempt
        if attempt is not self.attempt:
            # Later attempts may have used up the room that its ending needs.
            self.writer_context.budget.used = self._held_after[attempt]
            self.attempt.abandon()
            self.attempt = attempt
        self._writer = self._writers[attempt]
        attempt.release_text()
        if attempt.error:
            self.fail(attempt.error)
            return
        if call := self._call_that_must_fail(attempt):
            message = f"{call.label} was cut short; the finish reason was {attempt.reader.cut_by(call.choice)!r}."
            self.fail(ToolstitchError("tool_call_truncated", message))
            return
        self.expects_a_repeat = False
        if attempt.hold:
            attempt.hold.carry_over(attempt.reader)
        if mend:
            mend.end(attempt)
        last = attempt.hold.release(attempt.reader) if attempt.hold else attempt.reader.release()
        (end,) = last.events
        assert isinstance(end, TurnEnd)
        if len(self.attempts) > 1 or attempt.was_resent:
            end.attempts = self.accounts()
            end.usage = with_retry_counts(ending.usage_for_the_client(self.attempts, attempt), end.attempts)
        last.provenance = attempt.context.provenance
        self._writer.write(last)
        self.finishes = list(end.finishes.values())
        self._move(TurnState.ANSWERED)
        if self._whole_reply and attempt.event_count == 1 and not _has_repaired_arguments(attempt):
            self._whole_reply.replace_if_equal(self._writer.out)

    def _call_that_must_fail(self, attempt: Attempt) -> Call | None:
        """A cut call that must end in an error: LangChain closes cut JSON, and agents take `length` for success."""
        is_auto = attempt.context.policy.release == "auto" and self.is_stream
        if self.facts.can_abandon_calls and not (is_auto and self.expects_a_repeat):
            return None
        for call in attempt.reader.calls:
            if call.outcome is not Outcome.CUT:
                continue
            would_be_live = is_auto and bool(call.name) and call.received().strip() not in _NO_ARGUMENTS
            if call.position is not None or would_be_live:
                return call
        return None

    def _failing_safely(self, step: Callable[[Attempt], None], attempt: Attempt) -> None:
        try:
            step(attempt)
        except ToolstitchError as error:
            self.fail(error)
        except RecursionError:
            self.fail(nested_too_deeply())


def _has_repaired_arguments(attempt: Attempt) -> bool:
    """Where arguments are a value and not text, `30` for `30.0` or no key for a null would seem to say the same."""
    return any(call.received() not in ("", call.text) for call in attempt.reader.calls)
