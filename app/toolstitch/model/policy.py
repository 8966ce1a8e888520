"""The quirks and limits that the core obeys."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from toolstitch.base.errors import over_limit
from toolstitch.base.jsonio import Json

MIB = 1 << 20
ReleaseMode = Literal["auto", "live", "hold"]


@dataclass(frozen=True, slots=True)
class Policy:
    release: ReleaseMode = "live"
    retries: int = 0
    broken_calls: Literal["error", "pass"] = "error"
    final_message: Literal["calls", "always", "never"] = "calls"
    text_calls: bool = False
    think_tags: bool = False
    max_event_bytes: int = 32 * MIB
    max_held_bytes: int = 64 * MIB
    max_calls: int = 1024
    max_json_depth: int = 128


# How much one turn may keep in memory.

_FIELD_OVERHEAD = 64


class MemoryBudget:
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
