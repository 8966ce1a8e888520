"""Holds an attempt's frames, and joins them to what the client already has, so that it sees one reply.

An attempt is held while the turn may still end as an earlier one. It then leaves no trace if it is rejected. Its frames
go out with its first call or when it is accepted; and with its first text, if that is live. The sound calls of
earlier attempts that it leaves out are carried over, and go out among its own.
"""

from collections.abc import Callable, Sequence
from enum import Enum, auto

from toolstitch.base.ids import fresh_call_id
from toolstitch.base.jsonio import dumps, loads
from toolstitch.model.api import Emit, Reader
from toolstitch.model.call import Call, Outcome
from toolstitch.model.context import Context
from toolstitch.model.events import (
    TOOL_CALLS,
    BlockKind,
    CallDelta,
    CallEnd,
    CallPending,
    CallStart,
    Event,
    Frame,
    TextDelta,
    TurnEnd,
    TurnStart,
    block_of,
)
from toolstitch.model.provenance import disown

_FRAME_OVERHEAD = 256
_SEPARATOR = "\n\n"


class TextRelease(Enum):
    """What becomes of a held attempt's text."""

    LIVE = auto()
    # It waits until its attempt is accepted.
    HELD = auto()
    # The client has an earlier attempt's text, so this waits, and is appended only if its attempt brings no call.
    APPENDED = auto()
    DROPPED = auto()


class Hold:
    """Stands between one attempt and the writer.

    With `continues`, the writer has begun an earlier attempt's reply. With `waits`, frames wait for live text.
    """

    def __init__(self, write: Emit, context: Context, text: TextRelease, *, continues: bool, waits: bool) -> None:
        self.text = text
        # Puts among the attempt's calls the sound ones of the attempts that it was told of.
        self.join: Callable[[Sequence[Call]], list[Call]] | None = None
        # What `joined_calls` has found, and those of them that `carry_over` has taken from earlier attempts.
        self.calls: list[Call] = []
        self.carried: list[Call] = []
        self._write = write
        self._context = context
        self.continues = continues
        self._waits = waits or text is not TextRelease.LIVE
        # Each with its body as bytes, which take a fifth of the memory.
        self._held: list[tuple[Frame, bytes]] = []
        self._has_spoken = False
        # How many of `calls` have gone out, if some are carried over.
        self._started = 0

    def take(self, frame: Frame) -> None:
        # Its bytes have another reply's id and numbering.
        frame.raw = None
        if frame.events and type(frame.events[0]) is TurnStart:
            if not self.continues:
                self._write(frame)
            return
        if self._waits and any(type(event) is CallStart for event in frame.events):
            if self.text is TextRelease.APPENDED:
                self.text = TextRelease.DROPPED
            self._accept()
        elif self._waits and self.text is TextRelease.LIVE and any(map(_says_something, frame.events)):
            self._accept()
        if self._waits:
            self._hold(frame)
        else:
            self._let_out(frame)

    def joined_calls(self, reader: Reader) -> list[Call]:
        """The calls that the client gets if the turn ends as this attempt, once that has been judged."""
        if not self.calls:
            own = [call for call in reader.calls if call.is_deliverable]
            self.calls = self.join(own) if self.join else own
        return self.calls

    def carry_over(self, reader: Reader) -> None:
        """The turn ends as this attempt. Take the sound calls of earlier ones that it leaves out."""
        own = set(reader.calls)
        self.carried = [call for call in self.joined_calls(reader) if call not in own]
        # A carried call keeps its id, unless another call has that.
        used = {call.upstream_id for call in own} | self._context.facts.past_call_ids
        for call in self.carried:
            call.id = call.upstream_id if call.upstream_id and call.upstream_id not in used else fresh_call_id()
            used.add(call.id)
            disown(call)

    def release(self, reader: Reader) -> Frame:
        """Write what was held, the attempt's calls and the carried ones. Returns the frame of TurnEnd."""
        if not self.carried:
            last = reader.release()
            self._accept()
            return last
        has_own_calls = len(self.calls) > len(self.carried)
        if not has_own_calls or self.text is TextRelease.APPENDED:
            self.text = TextRelease.DROPPED
        last = reader.release()
        self._accept()
        if events := self._carried_before(None):
            self._write(Frame(events, provenance=self._context.provenance))
        # Otherwise the upstream's own ending says that there is no call.
        return last if has_own_calls else Frame([TurnEnd({0: TOOL_CALLS}, reader.usage, self._context.log)])

    def _accept(self) -> None:
        """Let out what was held, and whatever comes from now on."""
        self._waits = False
        for frame, body in self._held:
            frame.body = loads(body)
            self._let_out(frame)
        self._held.clear()

    def _hold(self, frame: Frame) -> None:
        body = dumps(frame.body)
        self._context.budget.charge(len(body) + _FRAME_OVERHEAD)
        frame.body = None
        self._held.append((frame, body))

    def _let_out(self, frame: Frame) -> None:
        if self.text is TextRelease.DROPPED and any(map(_is_of_text, frame.events)):
            frame.edit([event for event in frame.events if not _is_of_text(event)])
        if self.text is TextRelease.APPENDED and not self._has_spoken:
            self._set_apart(frame)
        if self.carried and any(type(event) in (CallPending, CallStart) for event in frame.events):
            frame.edit([each for event in frame.events for each in self._among_carried(event)])
        self._write(frame)

    def _set_apart(self, frame: Frame) -> None:
        for event in frame.events:
            if type(event) is TextDelta and _is_of_text(event):
                self._has_spoken = True
                event.text = _SEPARATOR + event.text.lstrip(" \n")
                event.block.is_edited = True
                frame.edit(frame.events)
                return

    def _among_carried(self, event: Event) -> list[Event]:
        if type(event) is CallPending:
            # The place that it would keep is ahead of every carried call.
            return []
        if type(event) is not CallStart:
            return [event]
        events = self._carried_before(event.call)
        self._number(event.call)
        return [*events, event]

    def _carried_before(self, own: Call | None) -> list[Event]:
        events: list[Event] = []
        for call in self.calls[self._started :]:
            if call is own:
                break
            self._number(call)
            events += [CallStart(call), CallDelta(call, call.text), CallEnd(call, Outcome.DONE)]
        return events

    def _number(self, call: Call) -> None:
        call.position = self._started
        self._started += 1


def _is_of_text(event: Event) -> bool:
    block = block_of(event)
    return block is not None and block.kind is BlockKind.TEXT


def _says_something(event: Event) -> bool:
    return type(event) is TextDelta and _is_of_text(event) and bool(event.text.strip())
