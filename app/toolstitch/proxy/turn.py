"""The turn loop: ask upstreams until the supervisor has a turn, remember it, and deliver it.

The supervisor (turns/) has no I/O. It judges each reply, and says whether to ask again and with what feedback. This
module does the asking, in three loops, one inside the other:

    run               each upstream: the client's own, and then its fallbacks
    _ask_until_done   each attempt at one upstream, while the supervisor wants another and the budget allows it
    _send             each form of one attempt's request, while a remedy or a cure applies to its refusal
"""

import logging
import time
from dataclasses import dataclass, field

from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.jsonio import Json, dumps
from toolstitch.base.redaction import Secrets
from toolstitch.base.upstream_errors import status_error
from toolstitch.capture.recorder import Recorder
from toolstitch.memory.lessons import Lessons
from toolstitch.model.api import WriterContext
from toolstitch.proxy.client import TurnRequest
from toolstitch.proxy.learning import Learner, learn_to_read_text
from toolstitch.proxy.leg import Leg, UpstreamRequest
from toolstitch.proxy.pump import Pump
from toolstitch.proxy.relay import Relay
from toolstitch.proxy.remedies import REMEDIES, Refusal, wrong_address_error
from toolstitch.proxy.routing import fallbacks, remember_missing_route
from toolstitch.proxy.timers import TurnBudget
from toolstitch.report.error_excerpt import ErrorExcerpts, secrets_in
from toolstitch.report.log import log
from toolstitch.report.turn import turn_fields
from toolstitch.store.scoped import Store
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.checks import Cause
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.headers import Headers, forbidding_a_retry
from toolstitch.upstream.reply import UpstreamReply


@dataclass(slots=True)
class _Sent:
    """One request to an upstream, and the head of its reply."""

    leg: Leg
    outgoing: UpstreamRequest
    status: int = 0
    headers: Headers = field(default_factory=list)
    refusal: Refusal | None = None
    cures: list[str] = field(default_factory=list)


class Turn:
    """One request on a repaired route. Call `run`, and then `deliver`."""

    # The upstream that is being asked, and the client's request as that one takes it.
    _leg: Leg
    _outgoing: UpstreamRequest

    def __init__(
        self, incoming: TurnRequest, relay: Relay, store: Store, recorder: Recorder | None, lessons: Lessons
    ) -> None:
        self._incoming = incoming
        self._relay = relay
        self._store = store
        self._lessons = lessons
        # The present upstream's. A turn has one only if there are lessons, or once it has been refused.
        self._learner: Learner | None = None
        self._first_leg = Leg.first(incoming, store)
        self._budget = TurnBudget(incoming.provider.timeouts.turn, relay.clock.now)
        self._sent: dict[Attempt, _Sent] = {}
        # The reply to a request that only starts a background job, and so has nothing to repair.
        self._job_receipt: UpstreamReply | None = None

        self.supervisor = Supervisor(incoming.api, WriterContext(incoming.payload, self._first_leg.policy, time.time))
        self.recording = recorder.begin(self.supervisor, len(incoming.payload.body)) if recorder else None

    async def run(self) -> None:
        """Get the turn. What streams goes to the client on the way, but its ending waits for `deliver`."""
        await self._turn_to(self._first_leg)
        await self._ask_until_done()
        if self._job_receipt:
            return
        if not self.supervisor.ended and self._incoming.provider.fallback:
            await self._fall_back()
        self.supervisor.give_up()
        if self.recording:
            self.recording.ran_its_course = True
        await self._remember()

    async def _fall_back(self) -> None:
        """Ask each fallback, until one of them ends the turn."""
        holds_history = self._first_leg.holds_history(self.supervisor.attempt.api)
        for incoming in fallbacks(self._incoming, holds_history):
            if self.supervisor.ended or not await self._relay.pause(0):
                return
            await incoming.provider.recognise()
            leg = Leg.fallback(incoming, self._store)
            if leg.apis and await self._turn_to(leg) and self._budget.spend_on_a_fallback():
                await self._ask_until_done()

    async def _turn_to(self, leg: Leg) -> bool:
        """Begin with an upstream, and with what has been learnt of it."""
        self._learner = None
        if self._lessons.is_in_use and leg.quirks.learn:
            if lessons := await self._lessons.recall(leg.provider, leg.alias or leg.incoming.model):
                self._learner = Learner(self._lessons, leg, self._relay.downstream.headers)
                leg = self._learner.begin_with(lessons)
        return await self._switch_to(leg)

    async def _ask_until_done(self) -> None:
        """Ask one upstream, and ask it again while its attempts are rejected."""
        supervisor, relay = self.supervisor, self._relay
        supervisor.turn_to_upstream(self._leg.policy)
        relay.turn_ends_at = None
        await self._ask()
        while self._may_ask_again() and await relay.pause(supervisor.pause):
            if not supervisor.is_stream:
                # With no heartbeat to keep it, the client would leave before it got what is already there.
                relay.turn_ends_at = self._budget.ends_at
            await self._ask()

    def _may_ask_again(self) -> bool:
        supervisor = self.supervisor
        if not supervisor.asks_again:
            return False
        is_outage = supervisor.attempt.cause == Cause.UPSTREAM_FAILED
        if is_outage and self._incoming.habits.outlasts_an_outage and not supervisor.has_output:
            return False
        return self._budget.spend_on_a_repeat(supervisor.attempt)

    async def _ask(self) -> None:
        """Make one attempt. A reply that opens with an error may be a refusal too, and then counts as none."""
        supervisor = self.supervisor
        await self._send_and_pump()
        while error := supervisor.open_refusal:
            await self._relay.close_upstream()
            if not await self._apply_a_cure(Refusal(error.status, dumps({"error": error.to_dict()}), [])):
                supervisor.accept_refusal()
                return
            await self._send_and_pump()
        error = supervisor.attempts[-1].error
        if self._learner and (error is None or error.origin is Origin.MODEL):
            await self._learner.note_success()

    async def _send_and_pump(self) -> None:
        reply = None
        try:
            reply = await self._send()
            if reply is None:
                return
            if self._incoming.facts.is_background and self._leg.api.storage and not self.supervisor.is_stream:
                self._job_receipt = reply
                return
            await Pump(self._relay, self.supervisor, self.recording).run(reply)
        except ToolstitchError as error:
            is_reply_too_large = reply is not None and error.code == "limit_exceeded"
            if error.origin is not Origin.UPSTREAM and not is_reply_too_large:
                raise
            # A connection that closes without a word may have been one that the upstream had given up.
            self._fail_attempt(error, was_refused=reply is None and error.code != "upstream_truncated")
        self._leg.hint_at_text_calls(self.supervisor.attempt)

    async def _send(self) -> UpstreamReply | None:
        """Send the request until it is taken. None if no remedy helps, and then the attempt has failed."""
        lacks_a_route = False
        while not (reply := await self._post()).is_success:
            had_a_schema = self.supervisor.attempt.correction is not None
            refusal = Refusal(reply.status, *await self._relay.read_whole(reply), had_a_schema)
            refused_api = self._leg.api
            if await self._apply_a_remedy(refusal):
                lacks_a_route = lacks_a_route or self._leg.api is not refused_api
            elif not await self._apply_a_cure(refusal):
                self._fail_by(self._learner.refusal_to_relay(refusal) if self._learner else refusal)
                return None
        if lacks_a_route:
            remember_missing_route(self._leg.incoming)
        self._leg = self._leg.settled()
        return reply

    async def _apply_a_remedy(self, refusal: Refusal) -> bool:
        """Change the leg by the first remedy that applies. The refused request then counts as no attempt."""
        for remedy in REMEDIES:
            changed = remedy(refusal, self._leg)
            try:
                is_remedied = changed is not None and await self._switch_to(changed)
            except ToolstitchError:
                self.supervisor.withdraw()
                raise
            if is_remedied:
                self.supervisor.withdraw()
                return True
        return False

    async def _apply_a_cure(self, refusal: Refusal) -> bool:
        """Go on with the next cure that the refusal points to. The refused request then counts as no attempt."""
        leg, supervisor = self._leg, self.supervisor
        if not leg.quirks.learn:
            return False
        self._learner = self._learner or Learner(self._lessons, leg, self._relay.downstream.headers)
        cured = await self._learner.next_leg(refusal, leg, supervisor.feedback)
        if cured is None or not await self._switch_to(cured):
            return False
        supervisor.withdraw()
        return True

    async def _switch_to(self, leg: Leg) -> bool:
        """Send the next request by this leg. False if it is a fallback that cannot take the request."""
        try:
            self._outgoing = await leg.prepare()
        except ToolstitchError as error:
            if not leg.is_fallback:
                raise
            log(logging.WARNING, "a fallback cannot take this request", upstream=leg.provider.name, error=error.code)
            return False
        self._leg = leg
        return True

    async def _post(self) -> UpstreamReply:
        """Send the request with the feedback so far, and have the supervisor expect its reply."""
        supervisor, relay, leg, outgoing = self.supervisor, self._relay, self._leg, self._outgoing
        payload = await leg.finish(outgoing, supervisor.feedback, supervisor.correction_for(leg.api, leg.policy))
        if learner := self._learner:
            payload = learner.cured(leg, payload)
            outgoing.hide_changes(payload.json)
        context = outgoing.context(supervisor.writer_context, leg.policy, leg.provider.name)
        context.has_fallback = bool(self._incoming.provider.fallback)
        supervisor.begin(leg.api, context, leg.error_filters(), may_be_cured=leg.quirks.learn)
        relay.supervisor = supervisor
        sent = self._sent[supervisor.attempt] = _Sent(leg, outgoing)
        if self.recording:
            self.recording.begin_attempt()
        if supervisor.is_stream and not payload.json.get("stream"):
            # No header will come until the whole reply is ready.
            relay.set_heartbeats(True)
        leg.shed(outgoing, payload)

        number = len(supervisor.attempts) if len(self._sent) > 1 else None
        change_headers = learner.cured_headers if learner else None
        reply = await relay.post(leg.incoming, leg.api, leg.api.path, payload.body, number, change_headers)
        sent.status, sent.headers = reply.status, reply.headers
        if learner and learner.applied and reply.is_success:
            sent.cures = learner.applied
            named = (b"x-toolstitch-cures", ", ".join(sent.cures).encode())
            sent.headers = relay.downstream.reply_headers = [*reply.headers, named]
        if self.recording:
            self.recording.note_status(reply.status)
            reply.tap = self.recording.add
        return reply

    # Failures.

    def _fail_by(self, refusal: Refusal) -> None:
        if error := wrong_address_error(refusal, self._leg):
            self._fail_attempt(error, was_refused=True)
            return
        self._sent[self.supervisor.attempt].refusal = refusal
        self.supervisor.fail_attempt(status_error(refusal.status, refusal.body), was_refused=True)

    def _fail_attempt(self, error: ToolstitchError, was_refused: bool) -> None:
        """Fail the attempt for a cause that a replay could not tell from the reply's status and body."""
        if self.recording:
            self.recording.note_failure(error, was_refused)
        self.supervisor.fail_attempt(error, was_refused=was_refused)

    # Memory.

    async def _remember(self) -> None:
        """Store what the next request needs. This comes before the turn's ending, which that request may follow."""
        sent = self._sent[self.supervisor.attempt]
        self._relay.downstream.upstream = sent.leg.provider.name
        if not self.supervisor.error:
            await sent.leg.remember(sent.outgoing, self.supervisor)
            if self.supervisor.attempt.shows_no_parser():
                await learn_to_read_text(self._lessons, sent.leg)

    # The ending.

    async def deliver(self) -> None:
        """Send the client the end of the turn: what is left of it, or its error."""
        supervisor, relay, downstream = self.supervisor, self._relay, self._relay.downstream
        if self._job_receipt:
            await relay.pass_through(self._job_receipt)
            return
        relay.set_heartbeats(False)
        sent = self._sent[supervisor.attempt]
        # Another attempt's `retry-after` or `x-should-retry` would steer the client's own retries.
        downstream.reply_headers = sent.headers
        if supervisor.error:
            await self._deliver_error(supervisor.error, sent.refusal)
            return
        if supervisor.is_stream:
            await downstream.write(supervisor.take(), last=True)
        else:
            await downstream.respond_with_turn(supervisor.take(), supervisor.repairs.rule_names())
        await relay.keep_connection()

    async def _deliver_error(self, error: ToolstitchError, refusal: Refusal | None) -> None:
        supervisor, downstream = self.supervisor, self._relay.downstream
        needs_own_form = supervisor.has_output or supervisor.attempt.is_translated or error.is_recoded
        if refusal and not needs_own_form:
            downstream.error_code = "upstream_error"
            await downstream.respond(refusal.status, refusal.body, self._with_retry_advice(error, refusal.headers))
            return
        events = supervisor.take()
        # Agents recover from an error in a stream by repeating their request, and still may.
        if not events:
            downstream.reply_headers = self._with_retry_advice(error, downstream.reply_headers)
        await self._relay.close_upstream()
        await downstream.fail(error, events, supervisor.accounts())

    def _with_retry_advice(self, error: ToolstitchError, headers: Headers) -> Headers:
        """Forbid the client's SDK to repeat the turn, where it would only do again what has been tried."""
        supervisor = self.supervisor
        if supervisor.expects_a_repeat or self._incoming.habits.outlasts_an_outage:
            return headers
        return forbidding_a_retry(headers) if supervisor.would_multiply(error) else headers

    # The report.

    def report_fields(self) -> Json:
        """What became of the turn and of each attempt, as fields of a `TurnReport`."""
        if not self._sent:
            return {}
        last = next(reversed(self._sent.values()))
        is_translated = any(attempt.is_translated for attempt in self._sent)
        fields = turn_fields(self.supervisor, is_translated, last.outgoing.dropped, self._excerpts)
        fields["upstream_status"], fields["cures"] = last.status, () if self.supervisor.error else last.cures
        return fields

    def secrets(self) -> Secrets:
        """Every key that an upstream could echo."""
        incoming = self._incoming
        keys = [*incoming.identity.decode(errors="replace").split("\n"), *secrets_in(incoming.api, incoming.json)]
        for sent in self._sent.values():
            keys += [*sent.leg.provider.secrets, *secrets_in(sent.outgoing.api, sent.outgoing.payload.json)]
        return Secrets(keys)

    def _excerpts(self) -> ErrorExcerpts:
        """A filter for error messages that knows all that the client and the model have said."""
        requests = [(sent.outgoing.api, sent.outgoing.payload.json) for sent in self._sent.values()]
        requests.append((self._incoming.api, self._incoming.json))
        prompts = [request.get(key) for api, request in requests for key in (api.history_key, "instructions", "system")]
        return ErrorExcerpts(self.secrets(), [prompts, *(attempt.said() for attempt in self.supervisor.attempts)])
