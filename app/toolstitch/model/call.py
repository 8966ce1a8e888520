"""A tool call as every room sees it, and the fragments that it is made from."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from toolstitch.base.errors import quoted
from toolstitch.base.jsonio import Json
from toolstitch.model.state import ProviderState

FUNCTION = "function"
CUSTOM = "custom"
TOOL_SEARCH = "tool_search"


class ToolAlias(NamedTuple):
    """The client's tool that a function of the upstream's stands for."""

    kind: str
    name: str
    namespace: str = ""
    # The client expects the provider to encrypt some of its arguments.
    asks_for_encryption: bool = False


@dataclass(slots=True)
class CallFragment:
    """One piece of evidence about a call. An empty string or None means absent."""

    index: Hashable = None
    id: str = ""
    name: str = ""
    arguments: str = ""
    kind: str = ""
    extras: Json | None = None
    namespace: str = ""
    # It is a complete call, as in a non-streamed reply, and continues nothing.
    whole: bool = False
    # The arguments came as a JSON value, not as text.
    is_object: bool = False
    # The name or the arguments stood where they do not belong.
    is_misplaced: bool = False


class Reading(NamedTuple):
    """What a call's arguments amount to so far. `text` is set only if they are whole and sound."""

    text: str = ""
    problem: str = ""
    is_short: bool = False


class Outcome(Enum):
    """What became of a call."""

    DONE = auto()
    # Broken or cut, and delivered as it came.
    PASSED = auto()
    CUT = auto()
    DROPPED = auto()

    # Enum hashes by name, in Python code.
    __hash__ = object.__hash__


@dataclass(slots=True, eq=False)
class Call:
    """One tool call. Its identity is this object, never an id or an index. Only the ledger writes to it."""

    # The upstream's API, to which `extras` and `native` belong.
    source: str
    # Its place among the calls that the upstream began in its choice.
    number: int
    choice: int
    kind: str
    name: str = ""
    namespace: str = ""
    alias: ToolAlias | None = None
    upstream_id: str = ""
    extras: Json = field(default_factory=dict)
    native: Json = field(default_factory=dict)
    # It came in Chat's deprecated `function_call`.
    is_legacy: bool = False
    # Set when it begins to go out: the id that the client gets, and how many calls went before it.
    id: str = ""
    position: int | None = None
    # Set when it is judged. `text` is the arguments of a call that is delivered.
    outcome: Outcome | None = None
    text: str = ""

    @property
    def label(self) -> str:
        known = ", ".join(quoted(part) for part in (self.name, self.upstream_id) if part)
        if not known:
            return f"Tool call {self.number + 1}"
        return f"Tool call {self.number + 1} ({known})"

    @property
    def declared_name(self) -> str:
        """The name by which the client knows the tool."""
        return self.alias.name if self.alias else self.name

    @property
    def is_deliverable(self) -> bool:
        return self.outcome is Outcome.DONE or self.outcome is Outcome.PASSED

    @property
    def is_delivered(self) -> bool:
        """The client has all of it."""
        return self.is_deliverable

    @property
    def state(self) -> ProviderState:
        """The upstream's own fields of the call, which go back with it."""
        return ProviderState(self.source, self.extras or self.native)

    def reading(self) -> Reading:
        return Reading(self.text)

    def received(self) -> str:
        """The arguments as the upstream spelled them."""
        return self.text


def unparsable_tail(sent: Iterable[str]) -> str:
    """A last delta for JSON that must not run. LangChain closes cut JSON, but gives up at a stray bracket."""
    stray = "]" * (sum(text.count("[") for text in sent) + 1)
    # Whether or not the text ends inside a string, one of the two runs is outside it.
    return f'{stray}"{stray}'


class CarriedFields:
    """The calls' extra fields that a writer has packed into signed reasoning, for a client of another API."""

    def __init__(self) -> None:
        self._by_id: Json = {}

    def take_new(self, calls: Iterable[Call]) -> Json:
        """Those that it has not packed yet, by call id."""
        news = {call.id: dict(call.extras) for call in calls if call.extras != self._by_id.get(call.id, {})}
        self._by_id.update(news)
        return news
