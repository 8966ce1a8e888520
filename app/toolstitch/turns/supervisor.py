"""One turn: what the client sees. The proxy, the command line and the library all drive this.

Upstream bytes go in through `feed`, and the client's come out of `take`. When an attempt has ended and the turn has
not, the attempt was rejected. The driver then calls `begin` again, for the same upstream if `asks_again` and otherwise
for another, or else `give_up`.

Invariants:
- Only the supervisor ends a turn, and it does so once: with one attempt's calls, or with an error.
- An attempt's calls are released only after all of them have been judged.
- A later attempt never leaves the client with less: if it brings no call, an earlier one's whole calls go out, and if
  it leaves out a sound call, that is carried over.
- A reply that is no stream is written from one attempt alone.
- The first byte of a call commits the turn to its attempt, since no API can take a call back.
- Until something has gone out, an error can still be an HTTP status, and nothing is written for it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy

from toolstitch.base import sse
from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.ids import fresh_call_id
from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api, Writer, WriterContext, stamped
from toolstitch.model.call import Call, Outcome
from toolstitch.model.context import Context, Gate
from toolstitch.model.events import TOOL_CALLS, Frame, TurnEnd, TurnFailed
from toolstitch.model.provenance import disown
from toolstitch.turns.accounts import account_of, usage_for_the_client
from toolstitch.turns.attempt import Attempt, ErrorFilter, nested_too_deeply
from toolstitch.turns.carry import RejectedCalls
from toolstitch.turns.checks import Cause, Fault, fault_of
from toolstitch.turns.hold import LaterText, Splice
from toolstitch.turns.retries import RetryBudget
from toolstitch.turns.whole_reply import WholeReply

_NO_ARGUMENTS = ("", "{}", "null")


class Supervisor:
    # The attempt that is being read; once the turn has ended, the one that it ended as.
    attempt: Attempt

    def __init__(self, api: Api, writer_context: WriterContext) -> None:
        self.writer_context = writer_context
        self.writer = api.writer(writer_context)
        self.attempts: list[Attempt] = []
        self.retries = RetryBudget(writer_context.policy.retries)
        # The client would not repeat its request after an error, so `auto` sends no call early.
        self.holds_calls = False
        # The attempt's calls wait until `lose_patience`.
        self.is_patient = False
        self.asks_again = False
        self.ended = False
        self.error: ToolstitchError | None = None
        # It failed after the commit point. `tries.appended` is what the client's repeat should add.
        self.expects_a_repeat = False
        self.has_written = False
        # How each choice finished, once the turn has ended well.
        self.finishes: list[str] = []
        self._client_api = api
        self._splices: dict[Attempt, Splice] = {}
        self._writers: dict[Attempt, Writer] = {}
        # For each attempt, the calls of those before it that it was told of.
        self._rejected: dict[Attempt, RejectedCalls] = {}
        # The last attempt that answered in words where a call was awaited.
        self._declined: Attempt | None = None
        # What the turn held when each rejected attempt made way for the next.
        self._held_after: dict[Attempt, int] = {}
        self._whole_reply: WholeReply | None = None
        self._is_reading = False

    def begin(self, api: Api, context: Context, error_filters: Sequence[ErrorFilter] = ()) -> None:
        """Expect the reply to a request."""
        if self.attempts:
            self.attempt.abandon()
            self._held_after[self.attempt] = context.budget.used
            if not self.writer_context.facts.stream:
                self.writer = self._client_api.writer(self.writer_context)
        splice = self._new_splice(context)
        context.earlier_calls = sum(len(earlier.reader.calls) for earlier in self.attempts)
        self.writer_context.gets_a_summary = context.is_summary
        self._set_gate(context)
        may_keep_bytes = not (self.writer_context.facts.stream or context.is_translated or self.attempts)
        self._whole_reply = WholeReply(context.policy.max_event_bytes) if may_keep_bytes else None
        context.provenance.number, context.provenance.api = len(self.attempts), api.name
        self.writer_context.may_be_rejected = context.is_checked
        emit = stamped(splice.take if splice else self.writer.write, context.provenance)
        self.attempt = Attempt(api, context, emit, error_filters)
        self.attempts.append(self.attempt)
        self.attempt.answers_feedback = bool(self.retries.appended)
        self._writers[self.attempt] = self.writer
        if splice:
            self.attempt.is_spliced = self.writer_context.facts.stream
            self._rejected[self.attempt] = copy(self.retries.rejected)
            self._splices[self.attempt] = splice
        self.asks_again = False
        self._is_reading = True

    def withdraw(self) -> None:
        """The request only showed that the upstream has no such route, so it was no attempt."""
        self._splices.pop(self.attempts.pop(), None)
        if self.attempts:
            self.attempt = self.attempts[-1]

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
        if self._is_reading:
            self.attempt.was_refused = was_refused
            self.attempt.fail(error)
            self._conclude()

    def lose_patience(self) -> None:
        """The turn's first call goes live, if it is still arriving."""
        if self.is_patient and self._is_reading:
            self.is_patient = False
            self.attempt.open_gate(Gate.FIRST)

    def give_up(self) -> None:
        """End the turn as the best of its attempts."""
        if self.ended:
            return
        chosen = self._best_attempt()
        with self._failing_safely():
            if chosen is not self.attempt:
                # Later attempts may have used up the room that its ending needs.
                self.writer_context.budget.used = self._held_after[chosen]
                self.attempt.abandon()
                self.attempt = chosen
            self._end_with(chosen)

    def fail(self, error: ToolstitchError) -> None:
        """End the turn at once."""
        if self.ended:
            return
        self.attempt.prepare_for_the_client(error)
        if self.expects_a_repeat:
            error.invite_a_repeat()
        self.ended = True
        self.error = error
        self._is_reading = False
        if not self.writer_context.facts.stream:
            self.writer.out.clear()
        elif self.has_written or self.writer.out or error.is_told_in_the_stream:
            # A failure is told the usage only where the upstream finished, and so has stated it.
            has_finished = self.attempt.ended and self.attempt.error is None
            usage = usage_for_the_client(self.attempts, self.attempt) if has_finished else None
            self.writer.write(Frame([TurnFailed(error, usage, self.accounts())]))

    def accounts(self) -> list[Json]:
        """Each request's cause and usage, if there was more than one."""
        accounts = []
        for attempt in self.attempts:
            account = account_of(attempt, attempt is self.attempt and self.error is None)
            if attempt.was_resent:
                accounts.append({**account, "accepted": False, "cause": Cause.UPSTREAM_FAILED.value, "usage": None})
            accounts.append(account)
        return accounts if len(accounts) > 1 else []

    def heartbeat(self) -> None:
        if self.writer_context.facts.stream and not self.ended:
            self.writer.heartbeat(may_start=self.attempt.context.is_translated)

    def take(self) -> bytes:
        """What is ready for the client."""
        out = self.writer.out
        if not out:
            return b""
        self.has_written = True
        data = b"".join(out)
        out.clear()
        if self.writer_context.facts.stream:
            return sse.escape_line_breaks(data)
        return data

    def _new_splice(self, context: Context) -> Splice | None:
        if not any(earlier.reader.has_started for earlier in self.attempts):
            return None
        text = LaterText.LIVE
        if any(map(self._has_text_gone_out, self.attempts)):
            text = LaterText.APPENDED
        elif any(earlier.reader.calls or earlier.holds_markup for earlier in self.attempts):
            # It may only claim that the work is done.
            text = LaterText.HELD
        elif self.retries.awaits_a_call or not self.writer_context.facts.stream:
            text = LaterText.HELD
        could_end_well = any(earlier.error is None for earlier in self.attempts)
        is_stream = self.writer_context.facts.stream
        return Splice(self.writer.write, context.budget, text, continues=is_stream, waits=could_end_well)

    def _set_gate(self, context: Context) -> None:
        self.is_patient = False
        release = context.policy.release
        if release == "hold" or not self.writer_context.facts.stream:
            return
        if self.retries.rejected.sound or self._was_silent_after_results():
            # Its calls must be compared with earlier ones before any goes out.
            return
        if release == "live":
            context.gate = Gate.OPEN
        elif context.is_checked and (self.holds_calls or context.earlier_calls):
            return
        elif context.is_checked and context.client.may_be_repeated:
            self.is_patient = True
        else:
            context.gate = Gate.FIRST

    def _has_text_gone_out(self, attempt: Attempt) -> bool:
        return self.writer_context.facts.stream and self._has_live_text(attempt)

    def _has_live_text(self, attempt: Attempt) -> bool:
        splice = self._splices.get(attempt)
        return (splice is None or splice.text is LaterText.LIVE) and attempt.has_text

    def _was_silent_after_results(self) -> bool:
        is_silent = any(attempt.cause == Cause.EMPTY_REPLY.value for attempt in self.attempts)
        return is_silent and self.writer_context.facts.follows_results

    def _conclude(self) -> None:
        if not self._is_reading:
            return
        self._is_reading = False
        attempt = self.attempt
        with self._failing_safely():
            fault = fault_of(attempt, self._has_live_text(attempt)) if attempt.context.is_checked else None
            is_first = attempt is self.attempts[0]
            if attempt.is_committed:
                self._end_committed(attempt, fault)
            elif not is_first and self._repeats_what_has_run(attempt):
                attempt.cause = Cause.EMPTY_REPLY.value
                self.give_up()
            elif fault:
                self._reject(attempt, fault)
            elif is_first:
                self._end_with(attempt)
            elif not self._brings_an_answer(attempt):
                attempt.cause = Cause.UNAVAILABLE.value
                attempt.is_unavailable = attempt.was_refused
                # A fallback would meet the turn's limit too, or run a hosted tool again.
                if attempt.reader.has_other_output or (attempt.error and attempt.error.origin is Origin.PROXY):
                    self.give_up()
            elif attempt.error or self._has_text_gone_out(attempt) or attempt.calls:
                self._end_with(attempt)
            else:
                self._weigh_words(attempt)

    def _reject(self, attempt: Attempt, fault: Fault) -> None:
        attempt.cause = fault.cause.value
        attempt.is_unavailable = fault.cause is Cause.UNAVAILABLE
        self.asks_again = self.retries.spend_on(attempt, fault)

    def _repeats_what_has_run(self, attempt: Attempt) -> bool:
        """A model that had nothing to add may take our nudge for an order to act again."""
        if not (attempt.answers_feedback and self._was_silent_after_results()):
            return False
        facts = attempt.context.facts
        return any(facts.has_just_run(call.name, call.text) for call in attempt.calls)

    def _weigh_words(self, attempt: Attempt) -> None:
        """A later attempt has brought no call. Its words may only answer our feedback, so they come last."""
        earlier = self.attempts[:-1]
        has_json = self.writer_context.facts.wants_json and any(map(self._has_text_gone_out, earlier))
        if has_json or any(_has_whole_calls(each) or _is_an_answer_in_words(each) for each in earlier):
            attempt.cause = Cause.CALL_MISSING.value
            self.give_up()
        elif attempt.answers_feedback and self.retries.awaits_a_call and not attempt.reader.has_other_output:
            self._declined = attempt
            attempt.cause = Cause.CALL_MISSING.value
            self.asks_again = self.retries.start_over()
        else:
            self._end_with(attempt)

    def _best_attempt(self) -> Attempt:
        if whole := next(filter(_has_whole_calls, self.attempts), None):
            return whole
        if self._declined and self._rejected.get(self._declined, RejectedCalls()).sound:
            # The model has withdrawn its faulty call, and the sound ones are carried over.
            return self._declined
        spoken = [attempt for attempt in self.attempts if self._has_text_gone_out(attempt)]
        answered = [attempt for attempt in self.attempts if not attempt.is_unavailable]
        return spoken[-1] if spoken else (answered or self.attempts)[0]

    def _brings_an_answer(self, attempt: Attempt) -> bool:
        """A later attempt that was refused, or cut before it said anything, is no better than those before it."""
        if self._has_text_gone_out(attempt):
            return True
        if attempt.error:
            return False
        if attempt.reader.has_other_output:
            return True
        return not attempt.reader.cut_by(0) or any(call.is_deliverable for call in attempt.reader.calls)

    def _end_committed(self, attempt: Attempt, fault: Fault | None) -> None:
        """A whole call is delivered, since agents answer those well. A broken one is for the client to ask again."""
        is_cut = fault is not None and fault.cause is Cause.TOKEN_LIMIT
        if fault:
            attempt.cause = fault.cause.value
        if fault and (attempt.error or is_cut):
            self.retries.tell(attempt, fault)
            self.expects_a_repeat = fault.cause is not Cause.UNAVAILABLE
        self._end_with(attempt)

    def _end_with(self, attempt: Attempt) -> None:
        self.writer = self._writers[attempt]
        attempt.release_text()
        if attempt.error:
            self.fail(attempt.error)
            return
        if call := self._call_that_must_fail(attempt):
            message = f"{call.label} was cut short; the finish reason was {attempt.reader.cut_by(call.choice)!r}."
            self.fail(ToolstitchError("tool_call_truncated", message))
            return
        self.expects_a_repeat = False
        splice = self._splices.get(attempt)
        last = self._release_later(attempt, splice) if splice else attempt.reader.release()
        (end,) = last.events
        assert isinstance(end, TurnEnd)
        if len(self.attempts) > 1 or attempt.was_resent:
            end.usage = usage_for_the_client(self.attempts, attempt)
            end.attempts = self.accounts()
        last.provenance = attempt.context.provenance
        self.writer.write(last)
        self.finishes = list(end.finishes.values())
        self.ended = True
        if self._whole_reply and attempt.event_count == 1 and not _has_repaired_arguments(attempt):
            self._whole_reply.replace_if_equal(self.writer.out)

    def _release_later(self, attempt: Attempt, splice: Splice) -> Frame:
        """Release a later attempt's calls, and the sound ones that it left out. Returns the frame of TurnEnd."""
        own = attempt.calls
        attempt.carry(self._rejected[attempt].joined_with(own))
        if attempt.carried:
            splice.carry(attempt.calls)
            _give_ids(attempt)
            if not own or splice.text is LaterText.APPENDED:
                splice.text = LaterText.DROPPED
        last = attempt.reader.release()
        splice.finish(attempt.context.provenance)
        if attempt.carried and not own:
            # The upstream's own ending says that there is no call.
            return Frame([TurnEnd({0: TOOL_CALLS}, attempt.reader.usage, attempt.context.log)])
        return last

    def _call_that_must_fail(self, attempt: Attempt) -> Call | None:
        """LangChain closes cut JSON and runs it, and agents take a bare `length` for success."""
        is_auto = attempt.context.policy.release == "auto" and self.writer_context.facts.stream
        if self.writer_context.facts.can_abandon_calls and not (is_auto and self.expects_a_repeat):
            return None
        for call in attempt.reader.calls:
            would_be_live = is_auto and bool(call.name) and call.received().strip() not in _NO_ARGUMENTS
            if call.outcome is Outcome.CUT and (call.position is not None or would_be_live):
                return call
        return None

    @contextmanager
    def _failing_safely(self) -> Iterator[None]:
        try:
            yield
        except ToolstitchError as error:
            self.fail(error)
        except RecursionError:
            self.fail(nested_too_deeply())


def _has_whole_calls(attempt: Attempt) -> bool:
    """Whether a rejected attempt has calls that a client can take, at least one of them to an offered tool."""
    is_whole = attempt.cause in (Cause.SCHEMA.value, Cause.UNKNOWN_TOOL.value)
    return is_whole and not all(map(attempt.context.is_unknown, attempt.calls))


def _is_an_answer_in_words(attempt: Attempt) -> bool:
    """Whether a rejected attempt is text that the client could have had as it stands."""
    if attempt.error or attempt.reader.calls or attempt.reader.cut_by(0) or attempt.answers_feedback:
        return False
    return attempt.has_text or attempt.holds_markup


def _give_ids(attempt: Attempt) -> None:
    """A carried call keeps its id, unless another call has that."""
    used = {call.upstream_id for call in attempt.reader.calls} | attempt.context.facts.past_call_ids
    for call in attempt.carried:
        call.id = call.upstream_id if call.upstream_id and call.upstream_id not in used else fresh_call_id()
        used.add(call.id)
        disown(call)


def _has_repaired_arguments(attempt: Attempt) -> bool:
    """Where arguments are a value and not text, `30` for `30.0` or no key for a null would seem to say the same."""
    return any(call.received() not in ("", call.text) for call in attempt.reader.calls)
