"""What a reader tells a writer. The two meet nowhere else.

The grammar of one turn:

    turn  = TurnStart, anything below in any order, then TurnEnd | TurnFailed     (a failure needs no start)
    block = BlockStart, (TextDelta | Citation)*, BlockEnd
    call  = CallPending?, (CallStart, CallDelta*)?, CallEnd

Blocks may overlap. Within a choice, two started calls never do. A call that is delivered has been started. One that
ends without a start has only given up its place, and may still start. After TurnEnd every block and call has ended;
TurnFailed leaves them open. The three turn events each travel alone.
"""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from toolstitch.base.errors import Origin, ToolstitchError, quoted
from toolstitch.base.jsonio import Json, as_count, as_dict, as_text, join_surrogates
from toolstitch.model.call import Call, Outcome
from toolstitch.model.provenance import Provenance
from toolstitch.model.rules import RepairLog
from toolstitch.model.state import ProviderState

# How a choice finished. Chat's names serve, since they tell the most apart.
STOP = "stop"
TOOL_CALLS = "tool_calls"
LENGTH = "length"
FILTERED = "content_filter"
CUTS = (LENGTH, FILTERED)

LEGACY_FINISH = "function_call"
UNKNOWN = "unknown"

_STOP_WORDS = (
    "stop", "stopped", "stopsequence", "stopword", "end", "endturn", "endofturn", "endoftext", "eos", "eot", "eostoken",
    "complete", "completed", "done", "finish", "finished", "normal", "success", "function", "functioncall",
)  # fmt: skip
_LENGTH_WORDS = ("length", "maxtoken", "maxoutput", "tokenlimit", "contextwindow")
_FILTER_WORDS = (
    "contentfilter", "safety", "recitation", "blocklist", "prohibited", "spii", "sensitive", "refusal", "guardrail",
)  # fmt: skip
_BAD_CALL_WORDS = ("malformed", "unexpectedtool")
_FAILURE_WORDS = ("error", "fail", "abort", "cancel", "timeout", "insufficient", *_BAD_CALL_WORDS)


@dataclass(slots=True)
class Usage:
    """Token counts, with the kinds that APIs add up differently kept apart."""

    # Input that was neither read from a cache nor written to one.
    fresh: int = 0
    cached: int = 0
    cache_written: int = 0
    output: int = 0
    reasoning: int = 0
    # As the upstream stated it. Some count reasoning only here.
    total: int = 0
    # What we do not model, such as a cost or audio tokens.
    extras: Json = field(default_factory=dict)
    input_details: Json = field(default_factory=dict)
    output_details: Json = field(default_factory=dict)
    # The upstream's own object, for a client of the API `source`.
    source: str = ""
    native: Json = field(default_factory=dict)

    @property
    def input(self) -> int:
        return self.fresh + self.cached + self.cache_written

    @property
    def cost(self) -> float | None:
        """What was billed, in the upstream's own unit, if it states one."""
        cost = self.native.get("cost", self.extras.get("cost"))
        return float(cost) if isinstance(cost, int | float) and not isinstance(cost, bool) else None


def sum_of(costs: list[float]) -> float:
    # Without the noise of binary fractions.
    return round(sum(costs), 12)


def turn_report(attempts: list[Json], dropped: list[str]) -> Json:
    """What a reply says under `toolstitch` of its attempts, of their sum, and of what the upstream did not get."""
    report: Json = {"dropped": dropped} if dropped else {}
    if not attempts:
        return report
    used = [as_dict(attempt.get("usage")) for attempt in attempts]
    keys = ("input_tokens", "output_tokens", "total_tokens")
    total: Json = {key: sum(as_count(each.get(key)) for each in used) for key in keys}
    if costs := [each["cost"] for each in used if "cost" in each]:
        total["cost"] = sum_of(costs)
    return {"attempts": attempts, "total": total if any(used) else None, **report}


def retry_counts(attempts: list[Json], usage: Usage | None) -> Json:
    """What a turn's retries add to its usage, which is all that most stream helpers keep of a reply's ending.

    They are flat integers that are zero where they are absent, since clients add up the usage of many turns.
    """
    counts: Json = {"toolstitch_retries": len(attempts) - 1}
    if total := turn_report(attempts, [])["total"]:
        counts["toolstitch_extra_input_tokens"] = total["input_tokens"] - (usage.input if usage else 0)
        counts["toolstitch_extra_output_tokens"] = total["output_tokens"] - (usage.output if usage else 0)
    return counts


def with_retry_counts(usage: Usage | None, attempts: list[Json]) -> Usage | None:
    if usage is None or not attempts:
        return usage
    counts = retry_counts(attempts, usage)
    return replace(usage, extras={**usage.extras, **counts}, native={**usage.native, **counts})


def with_count(details: Json, key: str, count: int) -> Json:
    """Details that have this count. One that the upstream stated stays."""
    return {**details, key: as_count(details.get(key), count)}


def split_counts(all_input: int, output: int, input_details: Json, output_details: Json) -> Usage:
    """Usage from an input count that includes the cache's share, which only the details tell apart."""
    cached = min(all_input, as_count(input_details.get("cached_tokens")))
    written = min(all_input - cached, as_count(input_details.get("cache_write_tokens")))
    return Usage(
        fresh=all_input - cached - written,
        cached=cached,
        cache_written=written,
        output=output,
        reasoning=as_count(output_details.get("reasoning_tokens")),
        input_details=input_details,
        output_details=output_details,
    )


class BlockKind(Enum):
    """What a block holds."""

    TEXT = auto()
    REASONING = auto()
    # A hosted tool's work, or anything else that we do not model.
    OTHER = auto()


@dataclass(slots=True, eq=False)
class Block:
    """A run of text or reasoning. Like a call, it is compared by identity, and only writers number it."""

    kind: BlockKind
    choice: int = 0
    # The upstream's own object for it, which only a writer of the API `source` may read.
    source: str = ""
    native: Json = field(default_factory=dict)
    pieces: list[str] = field(default_factory=list)
    # Known by its end.
    state: ProviderState | None = None
    # A stage has changed its text, so the copies in `native` no longer hold.
    is_edited: bool = False

    @property
    def text(self) -> str:
        return join_surrogates("".join(self.pieces))


@dataclass(slots=True)
class TurnStart:
    """The reply has begun."""

    id: str = ""
    model: str = ""
    created: int | None = None


@dataclass(slots=True)
class BlockStart:
    """A block opens."""

    block: Block
    # It belongs ahead of this one, if that has not gone out.
    before: Block | Call | None = None


@dataclass(slots=True)
class TextDelta:
    """More of a block's text."""

    block: Block
    text: str
    is_refusal: bool = False
    # Where in the block it goes, for a writer of the same API.
    native: Any = None


@dataclass(slots=True)
class Citation:
    """A source for a block's text."""

    block: Block
    fields: Json


@dataclass(slots=True)
class BlockEnd:
    """A block is complete, or cut."""

    block: Block
    is_cut: bool = False


@dataclass(slots=True)
class CallPending:
    """Keeps a held call's place, and shows nothing."""

    call: Call


@dataclass(slots=True)
class CallStart:
    """A call begins to go out, with its final id and name."""

    call: Call


@dataclass(slots=True)
class CallDelta:
    """More of a call's arguments."""

    call: Call
    text: str


@dataclass(slots=True)
class CallEnd:
    """A call has its outcome."""

    call: Call
    outcome: Outcome
    # The upstream corrected the call after some of it had gone out. Its deltas must not run; `call.text` may.
    contradicts_deltas: bool = False
    # It was kept open for a later attempt. Its deltas may spell `call.text` otherwise, as by a repeated key.
    is_mended: bool = False


@dataclass(slots=True)
class Opaque:
    """Something that we do not model. It is in the frame's body, for a writer of the same API."""

    # For the log, if it has no form in the client's API. Empty where nothing is lost by leaving it out.
    name: str = ""
    owner: Block | Call | None = None
    native: Any = None


@dataclass(slots=True)
class TurnEnd:
    """The turn has ended well."""

    # By choice.
    finishes: dict[int, str]
    usage: Usage | None
    log: RepairLog
    # Each attempt's cause and usage, if there was more than one.
    attempts: list[Json] = field(default_factory=list)
    # The stop sequence that ended the text, if the upstream names it.
    stop_text: str = ""


@dataclass(slots=True)
class TurnFailed:
    """The turn has ended in an error."""

    error: ToolstitchError
    usage: Usage | None = None
    attempts: list[Json] = field(default_factory=list)


Event = (
    TurnStart
    | BlockStart
    | TextDelta
    | Citation
    | BlockEnd
    | CallPending
    | CallStart
    | CallDelta
    | CallEnd
    | Opaque
    | TurnEnd
    | TurnFailed
)


def block_of(event: Event) -> Block | None:
    owner = event.owner if type(event) is Opaque else getattr(event, "block", None)
    return owner if isinstance(owner, Block) else None


@dataclass(slots=True)
class Frame:
    """All that one upstream event meant, for one choice.

    `body` is that event in the form of the API `api`, less what the events carry in its place. `raw` is its bytes, and
    is set only while they say exactly what the frame says.
    """

    events: list[Event]
    api: str = ""
    body: Json | None = None
    raw: bytes | None = None
    choice: int = 0
    is_edited: bool = False
    # None for a first attempt that was asked as the client asked.
    provenance: Provenance | None = None

    def edit(self, events: list[Event]) -> None:
        """The only way to change a frame."""
        self.events = events
        self.raw = None
        self.is_edited = True


def standard_finish(value: Any) -> str:
    """The OpenAI name of a finish reason, or UNKNOWN. One that names a failure raises it."""
    word = as_text(value).strip().lower()
    if word in (STOP, TOOL_CALLS, LEGACY_FINISH):
        return word
    if word in ("", "null", "none"):
        return ""
    word = re.sub("[^a-z]", "", word)
    if any(part in word for part in _FAILURE_WORDS):
        error = ToolstitchError("upstream_error", f"The turn ended with the finish reason {quoted(value)}.")
        if any(part in word for part in _BAD_CALL_WORDS):
            error.origin = Origin.MODEL
        raise error
    if any(part in word for part in _LENGTH_WORDS):
        return LENGTH
    if any(part in word for part in _FILTER_WORDS):
        return FILTERED
    if word in ("toolcalls", "toolcall", "tooluse", "tool", "tools"):
        return TOOL_CALLS
    return STOP if word in _STOP_WORDS else UNKNOWN
