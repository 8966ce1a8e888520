"""Keeps a live call open after its attempt was rejected, and ends it with what a later attempt brings.

The accepted attempt's first call is the heir. If it is of the same tool, it takes the live call's id and place.
`calls/mending.py` has the text.

Invariants:
- Until the live call has ended, nothing else is written. Some clients split a call that anything interrupts, and run
  its first half.
- A key is repeated only for a client that takes its last value.
- The live call is completed only with the heir's arguments.
"""

from dataclasses import dataclass
from enum import StrEnum

from toolstitch.base.ids import fresh_call_id
from toolstitch.base.jsonio import join_surrogates
from toolstitch.calls import mending
from toolstitch.calls.entry import Delivery, LedgerEntry
from toolstitch.model.api import Emit
from toolstitch.model.call import CUSTOM, FUNCTION, Call, Outcome
from toolstitch.model.events import CallDelta, CallEnd, CallPending, CallStart, Event, Frame
from toolstitch.model.provenance import Provenance, unsigned
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.checks import Cause


class MendResult(StrEnum):
    """What became of a live call. The values are public: the log and the metrics show them."""

    CONTINUED = "continued"
    RESTATED = "restated"
    VOIDED = "voided"
    FAILED = "failed"


@dataclass(slots=True)
class Patch:
    """How the live call is ended."""

    result: MendResult
    deltas: list[str]
    heir: Call | None = None


def open_call_of(attempt: Attempt) -> LedgerEntry | None:
    """The call that has begun to go out and can be mended, if there is one."""
    if attempt.context.policy.release != "auto":
        return None
    for call in attempt.reader.calls:
        if isinstance(call, LedgerEntry) and call.has_begun and call.delivery is not Delivery.ENDED:
            return call if call.kind in (FUNCTION, CUSTOM) else None
    return None


class Mend:
    """Stands between a turn's attempts and the writer, from the rejection of the attempt whose call is live."""

    def __init__(self, attempt: Attempt, live: LedgerEntry, write: Emit) -> None:
        self.attempt = attempt
        # It stays so unless the turn ends well.
        self.result = MendResult.FAILED
        self.paddings = 0
        self._live = live
        self._write = write
        self._client = client = attempt.context.client
        self._sent = join_surrogates("".join(live.sent))
        self._is_json = _declared_kind(live) == FUNCTION
        # Apps take a forced call's list item by item, and cannot take one back.
        has_shown_items = self._is_json and client.forces_a_call and mending.has_list(self._sent)
        self.may_restate = self._is_json and client.takes_last_key and not has_shown_items
        self._waiting: list[Frame] | None = []
        self._patch: Patch | None = None
        self._heir: Call | None = None
        self._next_position = (live.position or 0) + 1

    @property
    def is_padded(self) -> bool:
        return self.paddings > 0

    def pad(self) -> None:
        """Send a space of arguments, which some clients' timers count where they count nothing else."""
        text = " " if self.is_padded else mending.padding(self._sent)
        if self.may_restate and text:
            self.paddings += 1
            self._sent += text
            self._send(CallDelta(self._live, text), self.attempt.context.provenance)

    def makes_way_for(self, later: Attempt) -> bool:
        """Whether a later attempt has whole calls that the live one can make way for."""
        if later.error or later.has_cut_call:
            return False
        calls = later.hold.joined_calls(later.reader) if later.hold else later.calls
        self._patch = self._patch_for(calls[0]) if calls else None
        if self._patch is None:
            later.cause = later.cause or (Cause.CALL_CHANGED if calls else Cause.CALL_MISSING).value
        return self._patch is not None

    def end(self, accepted: Attempt) -> None:
        """The turn ends as the live call's own attempt, or as one that it `makes_way_for`."""
        if accepted is self.attempt:
            self._patch = self._patch_for(accepted.calls[0]) if accepted.calls else None
        if self._patch:
            self._apply(self._patch, accepted)
        # With no patch, the live call's own attempt ends it, as if there had been no other.
        waiting, self._waiting = self._waiting or [], None
        for frame in waiting:
            self.take(frame)

    def fail(self) -> None:
        """The turn ends in an error. Padding has closed the half value, so that is taken back."""
        self.result = MendResult.FAILED
        if self.is_padded and self._waiting is not None:
            self._send(CallDelta(self._live, mending.nulling(self._sent)), self.attempt.context.provenance)

    def take(self, frame: Frame) -> None:
        if self._waiting is not None:
            self._waiting.append(frame)
            return
        if self.result is not MendResult.FAILED:
            events = [event for event in frame.events if self._lets_pass(event)]
            if len(events) < len(frame.events):
                frame.edit(events)
        self._write(frame)

    def _patch_for(self, first: Call) -> Patch | None:
        """How the live call makes way for an attempt with this first call. None if it cannot."""
        live, client = self._live, self._client
        if _tool_of(first) == _tool_of(live) and (patch := self._inherited_by(first)):
            return patch
        # A forced call is the whole answer, and apps read only the first.
        if first is live or client.forces_a_call or live.is_legacy or first.is_legacy:
            return None
        if self._is_json:
            return Patch(MendResult.VOIDED, [mending.nulling(self._sent), mending.VOID_ENDING])
        return Patch(MendResult.VOIDED, []) if client.reads_done_events else None

    def _apply(self, patch: Patch, accepted: Attempt) -> None:
        """End the live call. The accepted attempt's frames may follow."""
        live, heir, provenance = self._live, patch.heir, accepted.context.provenance
        as_sent = join_surrogates(self._sent + "".join(patch.deltas))
        if heir is None:
            live.text, live.outcome = as_sent, Outcome.PASSED if self._is_json else Outcome.CUT
            # Gemini wants a signature on a turn's first call, and its own is the rejected attempt's.
            live.extras = unsigned(live.extras)
        else:
            is_as_sent = patch.result is MendResult.CONTINUED and not self.is_padded
            live.text, live.outcome = as_sent if is_as_sent else heir.text, heir.outcome
            is_same_upstream = accepted.upstream == self.attempt.upstream
            live.extras = heir.extras if is_same_upstream else {}
        if accepted is not self.attempt:
            accepted.took_over = {live.id: heir.upstream_id if heir else ""}
        for text in filter(None, patch.deltas):
            self._send(CallDelta(live, text), provenance)
        assert live.outcome
        self._send(CallEnd(live, live.outcome, is_mended=True), provenance)
        self.result, self._heir = patch.result, heir

    def _inherited_by(self, heir: Call) -> Patch | None:
        sent, text = self._sent, heir.text
        if self._live.kind == FUNCTION:
            rest = mending.continuation(sent, text)
        else:
            rest = text[len(sent) :] if text.startswith(sent) else None
        if rest is not None:
            return Patch(MendResult.CONTINUED, [rest], heir)
        if self.may_restate and (restated := mending.restatement(sent, text)):
            return Patch(MendResult.RESTATED, [restated], heir)
        if self._client.reads_done_events and not self._is_json:
            return Patch(MendResult.RESTATED, [], heir)
        return None

    def _lets_pass(self, event: Event) -> bool:
        """Whether an event goes out. The calls that begin are numbered behind the live one."""
        if not isinstance(event, CallPending | CallStart | CallDelta | CallEnd):
            return True
        call, live = event.call, self._live
        if call is live:
            return False
        if call is self._heir:
            call.id, call.position = live.id, live.position
            return False
        if type(event) is CallStart:
            call.position = self._next_position
            self._next_position += 1
            if call.id == live.id:
                call.id = fresh_call_id()
        return True

    def _send(self, event: Event, provenance: Provenance) -> None:
        self._write(Frame([event], provenance=provenance))


def _declared_kind(call: Call) -> str:
    return call.alias.kind if call.alias else call.kind


def _tool_of(call: Call) -> tuple[str, str, str, str, bool]:
    """The tool as the client knows it, and the form that its arguments have."""
    namespace = call.alias.namespace if call.alias else call.namespace
    return call.declared_name, namespace, _declared_kind(call), call.kind, call.is_legacy
