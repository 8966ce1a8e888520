"""What a wire format must provide. Each has one reader and one writer, so any client runs on any upstream."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.base.upstream_errors import mark_overflow
from toolstitch.model.call import Call
from toolstitch.model.context import Context
from toolstitch.model.conversation import Conversation, Entry
from toolstitch.model.events import Block, Frame, TurnStart
from toolstitch.model.facts import RequestFacts
from toolstitch.model.policy import MemoryBudget, Policy
from toolstitch.model.provenance import Provenance, binds_its_signatures
from toolstitch.model.usage import Usage

Emit = Callable[[Frame], None]


def stamped(emit: Emit, provenance: Provenance) -> Emit:
    """`emit`, with each frame saying which attempt it is from. A sound turn's frames need not."""
    if not (provenance.number or provenance.fallback or provenance.has_feedback):
        return emit

    def stamp(frame: Frame) -> None:
        frame.provenance = provenance
        if frame.events and type(start := frame.events[0]) is TurnStart:
            provenance.reply_id = start.id
            # A gateway may be asked under a name that hides the model.
            provenance.binds = provenance.binds or binds_its_signatures(start.model)
        emit(frame)

    return stamp


class Reader(Protocol):
    """Reads one upstream reply, and emits frames. It raises where the reply has no safe reading.

    Its end has three steps: the last event is read, `judge` decides on every call, and `release` lets them go.
    """

    # The last event has been read.
    ended: bool
    # The id under which the upstream knows the reply.
    upstream_id: str

    @property
    def finished(self) -> bool:
        """The upstream has said that it is finished, though its last event has not come."""

    @property
    def has_started(self) -> bool:
        """It has emitted TurnStart."""

    @property
    def has_other_output(self) -> bool:
        """A hosted tool has run, or the model has answered with neither text nor a call: a refusal, audio, an image."""

    @property
    def promises_calls(self) -> bool:
        """The upstream's finish reason says that the turn has calls."""

    @property
    def calls(self) -> Sequence[Call]: ...

    @property
    def parts(self) -> Sequence[Block | Call]:
        """Every block and call, in the upstream's order."""

    @property
    def usage(self) -> Usage | None: ...

    def skim(self, event: Json, raw: bytes) -> bool:
        """The fast path: read an event that only repeats the last with other text. False leaves it unread."""

    def read(self, event: Json, raw: bytes | None, name: bytes) -> None: ...

    def read_end(self, saw_done: bool) -> None:
        """The body has ended, or `[DONE]` has come."""

    def end_early(self) -> None:
        """End as if the upstream had finished. Its error has held the rest of the reply."""

    def cut_by(self, choice: int) -> str:
        """LENGTH or FILTERED, if that ended the choice; else ""."""

    def add_text_calls(self, choice: int, found: Sequence[tuple[str, str]]) -> None:
        """Take the names and arguments of calls that were written as text."""

    def judge(self) -> None: ...

    def pump(self) -> None:
        """Emit what a wider gate lets out."""

    def abandon(self) -> None:
        """End every open block, and give up the places of the calls."""

    def release(self) -> Frame:
        """Emit the calls, and return the frame of TurnEnd."""


@dataclass(slots=True)
class WriterContext:
    """Whom a writer writes for."""

    request: Json
    facts: RequestFacts
    policy: Policy
    budget: MemoryBudget
    # For the times that the upstream does not state. The core has no clock of its own.
    now: Callable[[], float]
    # The client asked for compaction, and the reply is the model's summary.
    gets_a_summary: bool = False
    # Another attempt may follow the one that is being read.
    may_be_rejected: bool = False
    # The request's fields and tools that the upstream did not get.
    dropped: list[str] = field(default_factory=list)


class Writer(Protocol):
    """Appends one API's bytes to `out`; for a client that asked for no stream, one JSON body. It rejects nothing."""

    out: list[bytes]
    # What had no form in this API.
    dropped: dict[str, None]

    @property
    def result(self) -> Json | None:
        """Once the turn has ended well: the final message or response object."""

    def write(self, frame: Frame) -> None: ...

    def heartbeat(self, may_start: bool) -> None:
        """`may_start` says that the upstream will give the reply no id of this API."""


def plain_error_body(error: ToolstitchError, request_id: str) -> Json:
    return {"error": error.to_dict()}


@dataclass(frozen=True, slots=True)
class Api:
    name: str
    # Below an upstream's base URL.
    path: str
    # Whether an event or a whole reply shows that it is of this API.
    recognises: Callable[[Json], bool]
    facts: Callable[[Json], RequestFacts]
    reader: Callable[[Context, Emit], Reader]
    writer: Callable[[WriterContext], Writer]
    # The request's field for the history, and entries in that field's form.
    history_key: str
    encode_entries: Callable[[list[Entry]], list[Json]]
    # It also takes how many of the history's first entries came from the store, and not from the client.
    decode: Callable[[Json, int], Conversation]
    encode: Callable[[Conversation], Json]
    # The body of an HTTP error. It also takes the request's id.
    error_body: Callable[[ToolstitchError, str], Json] = plain_error_body
    # Puts a context overflow in the words on which this API's clients shorten their history.
    mark_overflow: Callable[[ToolstitchError], None] = mark_overflow
