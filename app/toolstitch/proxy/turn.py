"""One request on a repaired route: ask until the supervisor has a turn, and remember it."""

import logging
from dataclasses import replace
from typing import NamedTuple, Protocol

from toolstitch.apis.responses.api import RESPONSES
from toolstitch.base.errors import Origin, ToolstitchError, quoted
from toolstitch.base.jsonio import dumps
from toolstitch.base.redaction import Secrets
from toolstitch.base.upstream_errors import status_error
from toolstitch.capture.recorder import Recorder
from toolstitch.memory.turn_memory import outline, possible_originals
from toolstitch.model.events import Block
from toolstitch.proxy.timers import TurnBudget
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.plan import UpstreamRequest, new_supervisor
from toolstitch.proxy.request import TurnRequest
from toolstitch.proxy.routing import base_url_hint, refers_to_history, remember_missing_route, shows_no_route, stand_ins
from toolstitch.report.error_excerpt import secrets_in
from toolstitch.report.log import Record, log
from toolstitch.store.scoped import Store
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.checks import Cause
from toolstitch.turns.retries import RetryBudget
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.headers import Headers, first
from toolstitch.upstream.provider import Provider
from toolstitch.upstream.reply import UpstreamReply


class Link(Protocol):
    """An exchange's way to the upstream and back to its client. An upstream's failure raises ToolstitchError."""

    def follow(self, supervisor: Supervisor) -> None:
        """From now on, this writes for the client."""

    def start_heartbeats(self) -> None: ...

    def limit_time(self, ends_at: float | None) -> None:
        """Attempts that are still open at this `time.monotonic` time out."""

    async def post(
        self, provider: Provider, path: str, body: bytes, is_stranger: bool, *, is_further: bool = False
    ) -> UpstreamReply:
        """`is_further` says that an upstream may have seen this turn's request before, in another form."""

    async def read(self, reply: UpstreamReply) -> None:
        """Feed the reply to the supervisor until its attempt ends. The turn's ending is not sent yet."""

    async def read_error(self, provider: Provider, reply: UpstreamReply) -> tuple[bytes, Headers]: ...

    async def pause(self, seconds: float) -> bool:
        """Wait between two attempts. False if there is to be no other."""


class Refusal(NamedTuple):
    """An upstream's error reply, for a client that can take it as it came."""

    status: int
    body: bytes
    headers: Headers


class Exchange:
    def __init__(self, asked: TurnRequest, link: Link, store: Store, record: Record, recorder: Recorder | None) -> None:
        self._asked = asked
        self._link = link
        self._store = store
        self._record = record
        self._first_leg = Leg(asked, store)
        self._legs: dict[Attempt, Leg] = {}
        self._refusals: dict[Attempt, Refusal] = {}
        # The reply to a request that only starts a job.
        self._unread: UpstreamReply | None = None
        self.supervisor = new_supervisor(asked.api, asked.request, self._first_leg.policy)
        self.supervisor.holds_calls = not (asked.repeats_after_an_error or asked.release)
        self.supervisor.writer_context.facts.repeats_an_empty_reply = asked.repeats_an_empty_reply
        self.recording = recorder.begin(self.supervisor, len(asked.body)) if recorder else None
        self._plans: list[UpstreamRequest] = []
        self._budget = TurnBudget(asked.provider.timeouts.turn)

    @property
    def is_past_retrying(self) -> bool:
        """The turn has failed, and its client's SDK should not repeat it."""
        supervisor = self.supervisor
        if supervisor.error is None or supervisor.expects_a_repeat or self._asked.outlasts_an_outage:
            return False
        return self._budget.would_multiply(supervisor.attempts[-1], supervisor.error)

    def secrets(self) -> Secrets:
        """Every key that an upstream could echo."""
        asked = self._asked
        keys = asked.identity.decode(errors="replace").split("\n")
        keys += [key for leg in self._legs.values() for key in leg.provider.secrets]
        keys += secrets_in(asked.api, asked.request)
        keys += [key for plan in self._plans for key in secrets_in(plan.api, plan.request)]
        return Secrets(keys)

    def conversation(self) -> list[object]:
        """All that the client and the model have said, which an upstream could echo too."""
        requests = [(each.api, each.request) for each in self._plans]
        requests.append((self._asked.api, self._asked.request))
        said = [request.get(key) for api, request in requests for key in (api.history_key, "instructions", "system")]
        for attempt in self.supervisor.attempts:
            said += [part.text if isinstance(part, Block) else part.received() for part in attempt.reader.parts]
        return said

    async def run(self) -> Refusal | UpstreamReply | None:
        """Returns what goes to the client in place of the supervisor's ending, if anything does."""
        supervisor = self.supervisor
        await self._recall_feedback()
        await self._ask_until_done(self._first_leg)
        if self._unread:
            return self._unread
        if not supervisor.ended and self._asked.provider.fallback:
            await self._fall_back()
        supervisor.give_up()
        if self.recording:
            self.recording.ran_its_course = True
        await self._remember()
        # It goes on as it came, unless the client expects another API's errors or its stream has begun.
        if supervisor.error is None or supervisor.has_written or supervisor.attempt.context.is_translated:
            return None
        if supervisor.error and (supervisor.error.is_recoded or supervisor.writer.out):
            return None
        return self._refusals.get(supervisor.attempt)

    async def _recall_feedback(self) -> None:
        leg = self._first_leg
        facts = self.supervisor.writer_context.facts
        is_checked = leg.policy.retries or leg.provider.fallback
        if not (facts.stream and facts.may_call and is_checked):
            return
        asked = self._asked
        if not await leg.memory.may_have_feedback(outline(asked.api, asked.request)):
            return
        for original in possible_originals(asked.api, asked.request):
            leg.earlier_feedback = await leg.memory.feedback(original)
            if leg.earlier_feedback:
                break
        else:
            return
        if original is not asked.request:
            # The feedback has those words too, and an upstream refuses an item that comes twice.
            asked.request, asked.body = original, dumps(original)
        self.supervisor.holds_calls = True
        if leg.policy.release == "live":
            leg.policy = replace(leg.policy, release="auto")

    async def _ask_until_done(self, leg: Leg) -> None:
        supervisor = self.supervisor
        supervisor.retries = RetryBudget(leg.policy.retries)
        self._link.limit_time(None)
        await self._ask(leg)
        while self._may_ask_again(leg) and await self._link.pause(supervisor.retries.pause):
            if not supervisor.writer_context.facts.stream:
                # With no heartbeat to keep it, the client would leave before it got what is already there.
                self._link.limit_time(self._budget.ends_at)
            await self._ask(leg)

    def _may_ask_again(self, leg: Leg) -> bool:
        supervisor = self.supervisor
        self._budget.note(supervisor.attempts[-1], leg.policy.retries)
        if not supervisor.asks_again:
            return False
        is_outage = supervisor.attempt.cause == Cause.UPSTREAM_FAILED.value
        if is_outage and self._asked.outlasts_an_outage and not (supervisor.has_written or supervisor.writer.out):
            return False
        return self._budget.spend_on_a_repeat(supervisor.attempt, leg.policy.retries)

    async def _fall_back(self) -> None:
        for asked in stand_ins(self._asked, self._first_leg.stored.is_held_here(self.supervisor.attempt.api)):
            leg = Leg(asked, self._store, is_stand_in=True)
            if refers_to_history(asked.request):
                # Only the proxy holds it.
                leg.apis = [api for api in leg.apis if leg.stored.is_held_here(api)]
            if self.supervisor.ended or not await self._link.pause(0):
                return
            if leg.apis and await self._can_be_planned(leg) and self._budget.spend_on_a_fallback():
                await self._ask_until_done(leg)

    async def _can_be_planned(self, leg: Leg) -> bool:
        try:
            await leg.plan()
        except ToolstitchError as error:
            log(logging.WARNING, "a fallback cannot take this request", upstream=leg.provider.name, error=error.code)
            return False
        return True

    async def _ask(self, leg: Leg) -> None:
        """Make one attempt."""
        reply = None
        try:
            reply = await self._find_the_route(leg)
            if reply is None:
                return
            request = self._asked.request
            if leg.apis[0] is RESPONSES and request.get("background") and not request.get("stream"):
                self._unread = reply
                return
            await self._link.read(reply)
            if self.recording:
                self.recording.note_close()
        except ToolstitchError as error:
            if error.origin is not Origin.UPSTREAM and not (error.code == "limit_exceeded" and reply):
                raise
            # A connection that closes without a word may have been one that the upstream had given up.
            self._fail_attempt(error, was_refused=reply is None and error.code != "upstream_truncated")
        leg.hint_at_text_calls(self.supervisor.attempt)

    def _fail_attempt(self, error: ToolstitchError, was_refused: bool) -> None:
        """For a failure that a replay could not tell from the reply's status and body."""
        if self.recording:
            self.recording.note_failure(error, was_refused)
        self.supervisor.fail_attempt(error, was_refused=was_refused)

    async def _find_the_route(self, leg: Leg) -> UpstreamReply | None:
        """Send the request until it is answered, or is refused for what it is."""
        has_turned_away = False
        while True:
            reply = await self._send(leg, await leg.plan())
            if reply.is_success:
                break
            refusal = await self._refusal(leg.provider, reply)
            has_no_route = shows_no_route(leg.apis[0], refusal.status, refusal.body)
            if has_no_route and await self._turn_to_the_next_api(leg):
                has_turned_away = True
            elif refusal.status in (400, 413, 422) and any(leg.earlier_feedback.values()):
                # The client's own request may still be acceptable.
                leg.earlier_feedback = {name: [] for name in leg.earlier_feedback}
            elif hint := self._address_hint(leg, refusal):
                self._fail_attempt(leg.provider.error("not_found", hint, 404), was_refused=True)
                return None
            else:
                self._refusals[self.supervisor.attempt] = refusal
                self.supervisor.fail_attempt(status_error(refusal.status, refusal.body), was_refused=True)
                return None
            self.supervisor.withdraw()
        del leg.apis[1:]
        if has_turned_away:
            remember_missing_route(leg.asked.api, leg.asked.request, leg.provider)
        return reply

    def _address_hint(self, leg: Leg, refusal: Refusal) -> str:
        if refusal.status != 404 or not shows_no_route(leg.apis[0], refusal.status, refusal.body):
            return ""
        hint = base_url_hint(leg.provider.settings.base_url)
        said = quoted(refusal.body.decode(errors="replace").strip(), 200)
        return hint and f"It has no /{leg.apis[0].path}, and said {said}. {hint}"

    async def _turn_to_the_next_api(self, leg: Leg) -> bool:
        if len(leg.apis) == 1:
            return False
        del leg.apis[0]
        return leg is self._first_leg or await self._can_be_planned(leg)

    async def _send(self, leg: Leg, plan: UpstreamRequest) -> UpstreamReply:
        request, body = await leg.request(plan, self.supervisor.retries.appended)
        self._begin(leg, plan)
        if self.supervisor.writer_context.facts.stream and not request.get("stream"):
            # No header will come until the whole reply is ready.
            self._link.start_heartbeats()
        is_further = len(self._plans) > 1 or any(leg.earlier_feedback.values())
        reply = await self._link.post(leg.provider, plan.api.path, body, leg.asked.is_stranger, is_further=is_further)
        if self.recording:
            self.recording.note_status(reply.status)
            reply.tap = self.recording.add
        return reply

    def _begin(self, leg: Leg, plan: UpstreamRequest) -> None:
        context = plan.context(self.supervisor.writer_context, leg.policy, leg.provider.name)
        context.has_fallback = bool(self._asked.provider.fallback)
        self.supervisor.begin(plan.api, context, leg.error_filters(plan))
        self._legs[self.supervisor.attempt] = leg
        self._link.follow(self.supervisor)
        if context.is_translated:
            self._record.api = "bridge"
        self._record.dropped = list(dict.fromkeys(plan.dropped))
        self._plans.append(plan)
        if self.recording:
            self.recording.begin_attempt()

    async def _refusal(self, provider: Provider, reply: UpstreamReply) -> Refusal:
        if 300 <= reply.status < 400:
            # A client that followed it would leave the proxy, and take its key along.
            place = quoted(first(reply.headers, b"location").decode("latin-1").partition("?")[0], 200)
            raise provider.error("upstream_invalid", f"It redirects to {place}. Correct its base_url.")
        return Refusal(reply.status, *await self._link.read_error(provider, reply))

    async def _remember(self) -> None:
        """This runs before the client sees the turn end, so that its next request cannot outrun the memory."""
        supervisor = self.supervisor
        attempt = supervisor.attempt
        leg = self._legs[attempt]
        self._record.upstream = leg.provider.name
        memory = self._first_leg.memory
        if supervisor.expects_a_repeat:
            # The repeat goes to the first upstream, which cannot read another's signatures.
            entries = supervisor.retries.appended if leg is self._first_leg else []
            request, api = self._asked.request, attempt.api
            await memory.store_feedback(
                request, outline(self._asked.api, request), api.name, api.encode_entries(entries)
            )
        if supervisor.error:
            return
        await leg.remember(attempt, supervisor.writer.result)
        if self._first_leg.earlier_feedback:
            await memory.forget_feedback(self._asked.request)
