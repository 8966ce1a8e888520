"""Token counts, with the kinds that APIs add up differently kept apart."""

from dataclasses import dataclass, field

from toolstitch.base.jsonio import Json, as_count, as_dict


@dataclass(slots=True)
class Usage:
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
        """In the upstream's own unit, if it states one."""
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


def with_count(details: Json, key: str, count: int) -> Json:
    """Details that have this count. One that the upstream stated stays."""
    return {**details, key: as_count(details.get(key), count)}


def split_counts(all_input: int, output: int, input_details: Json, output_details: Json) -> Usage:
    """For an API whose input count includes the cache's share, which only the details tell apart."""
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
