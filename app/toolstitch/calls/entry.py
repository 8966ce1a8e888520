"""The ledger's working record of one call: two small state machines, and the evidence between them.

The upstream's side, `Arrival`:

    OPEN -> SEALED -> FOLLOWED       the upstream closed it, and then began something that is no call
    OPEN -> UNCONFIRMED              the turn ended, and nothing shows that the upstream had finished it
    any  -> INCOMPLETE               the upstream, or a token limit, says that it is cut

The client's side, `Delivery`:

    WAITING -> STREAMING -> PAUSED   PAUSED: what is certain no longer follows what was sent, or breaks the schema
    any     -> ENDED                 with an Outcome

Invariants:
- A call leaves WAITING for STREAMING only with a name and some arguments. Its id and name never change after that.
- What has been sent cannot be parsed until the call has ENDED as DONE.
- An outcome is set once, before or as the call ends. Judging sets it; releasing acts on it.
- Nothing leaves ENDED. Evidence that contradicts an ended call fails the attempt.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto

from toolstitch.base.errors import ToolstitchError
from toolstitch.calls.arguments import BARE, BLANK, CLOSED, OPEN, Arguments
from toolstitch.model.call import FUNCTION, Call, Outcome, Reading


class Arrival(Enum):
    """How far the upstream has come with a call."""

    OPEN = auto()
    SEALED = auto()
    FOLLOWED = auto()
    UNCONFIRMED = auto()
    INCOMPLETE = auto()


# Read for every chunk, and a member costs more to look up than a global.
_STILL_OPEN = Arrival.OPEN


class Delivery(Enum):
    """How much of a call the client has."""

    WAITING = auto()
    STREAMING = auto()
    PAUSED = auto()
    ENDED = auto()


class FullCopy(Enum):
    """What the upstream's own full copy of the arguments has done to the deltas."""

    NONE = auto()
    AGREED = auto()
    REPLACED = auto()
    # The deltas stopped short, and only the copy closes them.
    COMPLETED = auto()


@dataclass(slots=True, eq=False, kw_only=True)
class LedgerEntry(Call):
    """A call, with all that the ledger knows of it."""

    arguments: Arguments
    arrival: Arrival = Arrival.OPEN
    delivery: Delivery = Delivery.WAITING

    # How the upstream names it. `place` is its own index, where `index` is one that a reader made up.
    index: Hashable = None
    place: Hashable = None
    upstream_name: str = ""
    # An earlier call had this index too.
    reuses_index: bool = False
    # False if it came on an index of its own: it is then a second call even with an earlier one's id and arguments.
    may_be_copy: bool = True
    # The earlier calls that it may still turn out to be a copy or a snapshot of.
    twins: list["LedgerEntry"] = field(default_factory=list)
    # It has two readings. The attempt fails with this, but only at its end, so that later calls are still read.
    doubt: ToolstitchError | None = None
    # Fragments on its index went to this call before its own header came.
    index_lent_to: "LedgerEntry | None" = None

    # A Chat delta opened it by name. There, a name may come again or in pieces.
    is_named_in_a_delta: bool = False
    # Its name came after all of its arguments, so it may be the next call's.
    is_named_last: bool = False
    # So the upstream does not name it on every delta.
    has_had_an_empty_delta: bool = False
    # Text with no index went to it while another call was open too.
    has_guessed_text: bool = False
    # It took another item's deltas, so only a full copy can say what its arguments are.
    has_foreign_text: bool = False
    # The model's own markup closed it, and no server can have.
    is_from_text: bool = False

    full_copy: FullCopy = FullCopy.NONE
    # A full copy contradicts the arguments, but looks stale or is broken. A later one may settle it.
    is_disputed: bool = False
    # Two copies of the arguments differ for good.
    has_false_copy: bool = False
    # How many of the objects in its arguments have a call.
    split_count: int = 1
    # False if its header stated all of its arguments: a further object may then be meant to replace them.
    may_split: bool = True
    problem: str = ""

    # What the client has, and how far into `certain_pieces` that reaches.
    sent: list[str] = field(default_factory=list)
    certain_pieces: list[str] | None = None
    cursor: int = 0

    def received(self) -> str:
        return "".join(self.arguments.fragments)

    def reading(self) -> Reading:
        if self.outcome is Outcome.DONE:
            return Reading(self.arguments.text)
        if problem := self.problem or self.arguments.problem:
            return Reading(problem=problem)
        is_whole = self.is_closed if self.kind == FUNCTION else self.arrival is not Arrival.OPEN
        if is_whole and self.outcome is not Outcome.CUT:
            return Reading(self.arguments.text)
        return Reading(is_short=not self.is_empty or self.outcome is Outcome.CUT)

    @property
    def is_sealed(self) -> bool:
        return self.arrival is not _STILL_OPEN

    @property
    def is_restated(self) -> bool:
        return self.full_copy is FullCopy.REPLACED or self.full_copy is FullCopy.COMPLETED

    @property
    def has_begun(self) -> bool:
        """Some of it has gone out."""
        return self.position is not None

    @property
    def is_delivered(self) -> bool:
        return self.delivery is Delivery.ENDED and self.is_deliverable

    @property
    def can_be_voided(self) -> bool:
        """The client has none of it, or only JSON that can still be spoilt."""
        return not self.has_begun or (self.kind == FUNCTION and not self.is_delivered)

    @property
    def is_dropped(self) -> bool:
        return self.outcome is Outcome.DROPPED

    @property
    def is_closed(self) -> bool:
        """Its arguments are a whole object with something in it."""
        return self.arguments.state == CLOSED

    @property
    def is_mid_json(self) -> bool:
        return self.arguments.state == OPEN

    @property
    def is_blank(self) -> bool:
        return self.arguments.state == BLANK

    @property
    def is_empty(self) -> bool:
        """It has no arguments, or only `{}`."""
        return self.arguments.state in (BLANK, BARE)
