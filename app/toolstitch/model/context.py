"""What the stages of one attempt share: the policy, the turn's memory budget, and the gate for calls."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal

from toolstitch.base.errors import over_limit
from toolstitch.base.jsonio import Json, as_str
from toolstitch.model.call import CUSTOM, FUNCTION, TOOL_SEARCH, Call, ToolAlias
from toolstitch.model.facts import RequestFacts
from toolstitch.model.provenance import Provenance
from toolstitch.model.rules import RepairLog

MIB = 1 << 20
ReleaseMode = Literal["auto", "live", "hold"]

_FIELD_OVERHEAD = 64


@dataclass(frozen=True, slots=True)
class Policy:
    """The quirks and limits that the core obeys."""

    release: ReleaseMode = "live"
    retries: int = 0
    broken_calls: Literal["error", "pass"] = "error"
    final_message: Literal["calls", "always", "never"] = "calls"
    text_calls: bool = False
    # Whatever looks like a call in the text is asked again, and markup that then comes alone is read.
    seeks_text_calls: bool = False
    think_tags: bool = False
    grammars: bool = False
    max_event_bytes: int = 32 * MIB
    max_held_bytes: int = 64 * MIB
    max_calls: int = 1024
    max_json_depth: int = 128


class MemoryBudget:
    """Counts what one turn keeps in memory, and fails the turn at the limit."""

    def __init__(self, limit: int) -> None:
        self.used = 0
        self._limit = limit

    def charge(self, size: int) -> None:
        """Account for something that stays in memory until the turn ends."""
        self.used += size
        if self.used > self._limit:
            raise over_limit("What this reply needs held", "max_held_bytes", self._limit)

    def charge_fields(self, fields: Iterable[str], known: Json) -> None:
        """Account for vendor fields of which only the latest value is kept."""
        self.charge(sum(len(key) + _FIELD_OVERHEAD for key in fields if key not in known))


class Gate(Enum):
    """How much of an attempt's calls may go out before its end. Only the supervisor sets it."""

    SHUT = auto()
    # The first call, less its closing brace.
    FIRST = auto()
    OPEN = auto()


@dataclass(slots=True)
class Context:
    """One attempt's request, policy and running state, which its reader and stages share."""

    # Of the request that went up, and of the client's own. They are one object unless the request was rewritten.
    facts: RequestFacts
    client: RequestFacts
    policy: Policy
    budget: MemoryBudget
    upstream: str = ""
    # What the upstream's function names stand for, and the client's own values of the fields that a reply echoes.
    aliases: dict[str, ToolAlias] = field(default_factory=dict)
    echo: Json = field(default_factory=dict)
    # The model was asked to sum up the conversation.
    is_summary: bool = False
    # Another upstream would take over if this one failed.
    has_fallback: bool = False
    # An earlier attempt at this upstream wrote a call as text.
    follows_a_leak: bool = False
    # A JSON answer waits whole, since the turn may still end as an earlier attempt.
    holds_answer: bool = False
    # An earlier attempt's calls or words decide what becomes of this one's text, so it is not checked as an answer.
    follows_other_output: bool = False
    gate: Gate = Gate.SHUT
    # How many calls the turn's earlier attempts began, and whether this one has begun any.
    earlier_calls: int = 0
    has_call: bool = False
    log: RepairLog = field(default_factory=RepairLog)
    used_ids: set[str] = field(default_factory=set)
    provenance: Provenance = field(default_factory=Provenance)

    @property
    def is_translated(self) -> bool:
        return self.facts.api != self.client.api

    @property
    def shown_model(self) -> str:
        """The client's name for the model, where an alias sent up another."""
        return as_str(self.echo.get("model"))

    @property
    def is_checked(self) -> bool:
        """A fault could lead to another attempt, so it is worth looking for."""
        return self.policy.retries > 0 or self.has_fallback

    def forbids(self, call: Call) -> bool:
        """Whether the client's `tool_choice` rules the call out."""
        client = self.client
        if self.facts.is_hosted(call):
            return False
        if not client.tools_allowed:
            return True
        allowed = {client.required_tool} if client.required_tool else client.allowed
        if allowed is None or not call.name or call.kind not in (FUNCTION, CUSTOM):
            return False
        declared = call.alias or ToolAlias(call.kind, call.name, call.namespace)
        is_listed = declared.name in allowed or declared.namespace in allowed
        return not is_listed and declared.kind != TOOL_SEARCH

    def is_unknown(self, call: Call) -> bool:
        facts = self.facts
        if self.client.may_defer_tools:
            return False
        if facts.has_unlisted_tools or not facts.may_call or call.is_legacy or call.kind not in (FUNCTION, CUSTOM):
            return False
        return call.name not in facts.tools.within(call.namespace)

    def lets_begin(self, call: Call) -> bool:
        """Whether a call may go out before the end. One that is sure to be rejected would only commit the turn."""
        if self.forbids(call):
            return False
        if self.gate is Gate.OPEN or not self.is_checked:
            return True
        return not self.is_unknown(call)
