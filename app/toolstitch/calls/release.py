"""When a call's text may go to the client. Every call event is made here.

Invariants:
- Calls go out one after another, in the order in which they began.
- Before the turn's end, only text that every possible repair begins with goes out, and only as far as the gate allows.
- A call that can be mended stops before a value that its schema rules out, so that a later attempt can continue it.
- A closing brace goes out only once its call is checked, and either a later one has begun or the turn has ended well.
"""

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import fresh_call_id
from toolstitch.base.jsonio import join_surrogates
from toolstitch.calls.arguments import OPEN
from toolstitch.calls.compare import remainder
from toolstitch.calls.entry import Arrival, Delivery, LedgerEntry
from toolstitch.model.call import FUNCTION, Outcome, unparsable_tail
from toolstitch.model.context import Context, Gate
from toolstitch.model.events import CallDelta, CallEnd, CallPending, CallStart, Event
from toolstitch.model.rules import Rule
from toolstitch.model.tools import bare_name

# Read for every chunk, and a member costs more to look up than a global.
_SHUT = Gate.SHUT
_ENDED = Delivery.ENDED
_PAUSED = Delivery.PAUSED
_STREAMING = Delivery.STREAMING


def changed_after_sending(call: LedgerEntry) -> ToolstitchError:
    message = f"{call.label} changed after part of it was sent. Set the quirk `release: hold` (--quirk release=hold)."
    return ToolstitchError("tool_call_invalid", message, remedy={"release": "hold"})


class Release:
    """Makes the events of as much of the calls as the gate lets out."""

    def __init__(self, context: Context, calls: list[LedgerEntry], itemized: bool, keeps_places: bool) -> None:
        self._context = context
        self._calls = calls
        self._itemized = itemized
        self._keeps_places = keeps_places
        # Calls are numbered among other blocks, and each starts with `{}`, so no arguments are no fault.
        self._are_blocks = keeps_places and not itemized
        # A call that may have to be passed as it came cannot have repaired bytes sent ahead.
        self._verbatim = context.policy.broken_calls == "pass"
        self._head = 0
        self._placed = 0
        self._announced = 0
        self._last_completed: LedgerEntry | None = None

    def keep_places(self) -> list[Event]:
        if not self._keeps_places or self._placed == len(self._calls):
            return []
        unplaced = self._calls[self._placed :]
        self._placed = len(self._calls)
        return [CallPending(call) for call in unplaced]

    def pump(self) -> list[Event]:
        """What may go out now."""
        events = self.keep_places() if self._keeps_places else []
        if self._context.gate is _SHUT:
            return events
        while self._head < len(self._calls):
            call = self._calls[self._head]
            self._step(call, events)
            if call.delivery is not _ENDED:
                break
            self._head += 1
        return events

    def lengthen(self, call: LedgerEntry, text: str) -> list[Event]:
        """As `pump`, where the only news is this text inside one of the call's strings."""
        if self._context.gate is _SHUT:
            return []
        certain = call.certain_pieces
        is_caught_up = certain is not None and len(certain) == call.cursor + 1 and certain[-1] is text
        if not is_caught_up or call.delivery is not _STREAMING or call.problem:
            return self.pump()
        call.cursor += 1
        call.sent.append(text)
        return [CallDelta(call, text)]

    def withdraw(self) -> list[Event]:
        """Give up the places of calls that have not begun. They may still be released, and then get new ones."""
        placed = self._calls[: self._placed]
        self._placed = len(self._calls)
        waiting = (call for call in placed if call.delivery is Delivery.WAITING)
        return [CallEnd(call, Outcome.DROPPED) for call in waiting]

    def settle(self, call: LedgerEntry) -> None:
        """Fix the text of a call that is to be delivered. It fails if that cannot follow what has been sent."""
        text = call.arguments.text
        if call.outcome is Outcome.PASSED:
            text = join_surrogates(call.received())
        sent = join_surrogates("".join(call.sent))
        rest = _rest(call, sent, text)
        if rest is not None:
            call.text = sent + rest
        elif call.is_restated and self._context.client.can_abandon_calls:
            call.text = text
        else:
            raise changed_after_sending(call)

    def finish(self) -> list[Event]:
        """All that is left, once every call has been judged."""
        events = self.keep_places()
        for call in self._calls:
            if call.delivery is not Delivery.ENDED:
                self._end(call, events)
        return events

    def _step(self, call: LedgerEntry, events: list[Event]) -> None:
        if call.outcome is not None and call.is_dropped:
            self._end(call, events)
            return
        if not call.name or call.twins or call.problem:
            return
        if call.position is None and not self._context.lets_begin(call):
            return
        if call.arguments.state != OPEN and _is_whole(call):
            if self._context.gate is Gate.OPEN and self._is_checked(call) and self._has_successor(call):
                call.outcome = Outcome.DONE
                self.settle(call)
                self._end(call, events)
                self._last_completed = call
                return
        if not call.has_begun and _has_come_whole(call):
            # A call that arrives whole goes out whole. What comes after its object may yet replace that.
            return
        if text := self._take_certain(call):
            if call.position is None:
                events.append(self._announce(call))
            call.sent.append(text)
            events.append(CallDelta(call, text))

    def _is_checked(self, call: LedgerEntry) -> bool:
        if call.arrival is Arrival.INCOMPLETE or call.is_disputed or self._repeats_the_last(call):
            return False
        if self._itemized and not call.is_sealed:
            # An item's done copy may still correct it, or say that it was cut.
            return False
        if call.kind != FUNCTION:
            return True
        return not call.arguments.in_doubt and len(call.arguments.objects) == call.split_count

    def _repeats_the_last(self, call: LedgerEntry) -> bool:
        """Whether it equals the call that was completed last. Only the whole reply shows that it is no copy."""
        last = self._last_completed
        if last is None or last.name != call.name:
            return False
        return last.arguments.fingerprints == call.arguments.fingerprints

    def _has_successor(self, call: LedgerEntry) -> bool:
        if call.arrival is Arrival.FOLLOWED:
            return True
        for number in range(call.number + 1, len(self._calls)):
            later = self._calls[number]
            if later.is_dropped:
                continue
            if call in later.twins or not later.name:
                return False
            if not later.twins:
                return True
        return False

    def _take_certain(self, call: LedgerEntry) -> str:
        certain = call.arguments.certain(self._verbatim)
        if certain is None or call.delivery is _PAUSED:
            return ""
        if (end := call.arguments.ruled_out_at) and self._may_be_mended():
            certain = certain[:end]
            if call.has_begun and call.cursor >= end:
                call.delivery = Delivery.PAUSED
        start = call.cursor
        call.cursor = len(certain)
        if certain is call.certain_pieces:
            return "".join(certain[start:])
        # Another reading has taken over.
        call.certain_pieces = certain
        text = "".join(certain)
        rest = remainder("".join(call.sent), text) if call.sent else text
        if rest is None:
            call.delivery = Delivery.PAUSED
        return rest or ""

    def _may_be_mended(self) -> bool:
        context = self._context
        return context.policy.release == "auto" and context.is_checked and context.client.may_be_repeated

    def _end(self, call: LedgerEntry, events: list[Event]) -> None:
        assert call.outcome
        contradicts = False
        if call.is_deliverable:
            self._note_argument_repairs(call)
            if not call.has_begun:
                events.append(self._announce(call))
            sent = join_surrogates("".join(call.sent))
            contradicts = not call.text.startswith(sent)
            if not contradicts:
                events.append(CallDelta(call, call.text[len(sent) :]))
        elif call.is_dropped and call.has_begun:
            events.append(CallDelta(call, unparsable_tail(call.sent)))
        call.delivery = Delivery.ENDED
        events.append(CallEnd(call, call.outcome, contradicts))

    def _note_argument_repairs(self, call: LedgerEntry) -> None:
        if call.outcome is Outcome.PASSED:
            return
        for rule in call.arguments.rules:
            self._context.log.note(rule, call)
        if call.kind == FUNCTION and call.is_blank and not self._are_blocks:
            self._context.log.note(Rule.ARGUMENTS_EMPTY, call)

    def _announce(self, call: LedgerEntry) -> CallStart:
        log = self._context.log
        call.delivery = Delivery.STREAMING
        call.position = self._announced
        self._announced += 1
        call.id = self._own_id(call)
        self._context.used_ids.add(call.id)
        if call.name != call.upstream_name:
            has_token = bare_name(call.upstream_name) != call.upstream_name
            log.note(Rule.TEMPLATE_TOKEN if has_token else Rule.NAME_CORRECTED, call)
        is_renumbered = isinstance(call.index, int | str) and call.index != call.position
        if is_renumbered and not (call.reuses_index or self._are_blocks):
            log.note(Rule.INDEX_RENUMBERED, call)
        return CallStart(call)

    def _own_id(self, call: LedgerEntry) -> str:
        context = self._context
        if not call.upstream_id:
            context.log.note(Rule.ID_MISSING, call)
            return fresh_call_id()
        if call.upstream_id in context.used_ids or call.upstream_id in context.facts.past_call_ids:
            context.log.note(Rule.ID_DUPLICATE, call)
            return fresh_call_id()
        return call.upstream_id


def _is_whole(call: LedgerEntry) -> bool:
    return call.is_closed or (call.is_sealed and call.kind != FUNCTION)


def _has_come_whole(call: LedgerEntry) -> bool:
    """Whether its first object has closed, whatever has come since."""
    return _is_whole(call) or (bool(call.arguments.objects) and not call.arguments.follows_placeholder)


def _rest(call: LedgerEntry, sent: str, text: str) -> str | None:
    if text.startswith(sent):
        return text[len(sent) :]
    return remainder(sent, text) if call.kind == FUNCTION else None
