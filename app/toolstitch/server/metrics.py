"""What is counted of the requests' reports: Prometheus metrics, and the activity that the page shows.

Every label of a metric comes from the configuration or the code, so their number is bounded.
"""

import collections
import os
import time
from collections.abc import Callable, Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest, multiprocess

from toolstitch.base.jsonio import Json
from toolstitch.proxy.memory_limit import SHARED_FOLDER_VARIABLE
from toolstitch.report.turn import TurnReport

_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
# Counting this many requests in a row costs little more than counting a few, each at its own end.
_BATCH = 64
_counted_fields = attrgetter(
    "upstream", "api", "status", "repairs", "cures", "error", "first_chunk", "outcome", "mend", "attempts"
)
_LATEST_TURNS = 50
_MOST_MODELS = 50
_MOST_TOOLS = 6


class Metrics:
    """Counts requests from their reports, and renders the page `/metrics`."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        # Another worker may be the one that is scraped, and must find this one's counts whole.
        self._is_shared = bool(os.environ.get(SHARED_FOLDER_VARIABLE))
        self._uncounted: collections.deque[tuple[Any, ...]] = collections.deque()
        self._open = 0

        def counter(name: str, about: str, labels: tuple[str, ...]) -> Callable[..., Counter]:
            # Finding a series by its labels costs more than counting in it.
            return cache(Counter(name, about, labels, registry=registry).labels)

        self._open_streams = Gauge(
            "toolstitch_open_streams", "Requests in progress.", registry=registry, multiprocess_mode="livesum"
        )
        self._requests = counter("toolstitch_requests", "Finished requests.", ("upstream", "api", "status"))
        self._repairs = counter("toolstitch_repairs", "Replies that needed a repair.", ("upstream", "rule"))
        self._cures = counter("toolstitch_cures", "Requests that were served with a cure.", ("upstream", "kind"))
        self._failures = counter("toolstitch_failures", "Requests that failed.", ("upstream", "code"))
        self._turns = counter("toolstitch_turns", "Replies on the repaired routes.", ("upstream", "outcome"))
        self._attempts = counter("toolstitch_attempts", "Upstream requests made for turns.", ("upstream", "cause"))
        self._mends = counter("toolstitch_mends", "Live calls whose attempt was rejected.", ("upstream", "result"))
        self._tokens = counter("toolstitch_tokens", "Tokens that upstreams stated.", ("upstream", "cause", "kind"))
        self._dropped_captures = counter(
            "toolstitch_captures_dropped", "Exchanges that were not captured.", ("reason",)
        )
        self._store_failures = counter("toolstitch_store_failures", "Uses of Redis that failed.", ("cause",))
        first_chunk = Histogram(
            "toolstitch_first_chunk_seconds",
            "Time from a request to the first content sent to its client.",
            ("upstream",),
            registry=registry,
            buckets=_BUCKETS,
        )
        self._first_chunk = cache(first_chunk.labels)

    def count_start(self) -> None:
        self._open += 1
        if self._is_shared:
            self._catch_up()

    def count(self, report: TurnReport) -> None:
        self._open -= 1
        self._uncounted.append(_counted_fields(report))
        if self._is_shared or len(self._uncounted) >= _BATCH:
            self._catch_up()

    def _catch_up(self) -> None:
        self._open_streams.set(self._open)
        while self._uncounted:
            upstream, api, status, rules, cures, error, first_chunk, outcome, mend, attempts = self._uncounted.popleft()
            self._requests(upstream, api, f"{status // 100}xx").inc()
            for rule in rules:
                self._repairs(upstream, rule).inc()
            for kind in cures:
                self._cures(upstream, kind).inc()
            if error:
                self._failures(upstream, error).inc()
            if first_chunk is not None:
                self._first_chunk(upstream).observe(first_chunk)
            if outcome:
                self._turns(upstream, outcome).inc()
            if mend:
                self._mends(upstream, mend).inc()
            for attempt in attempts:
                self._count_attempt(attempt)

    def _count_attempt(self, attempt: Json) -> None:
        upstream, cause = attempt["upstream"], attempt["cause"] or ("error" if attempt["error"] else "none")
        self._attempts(upstream, cause).inc()
        if usage := attempt["usage"]:
            self._tokens(upstream, cause, "input").inc(usage["input_tokens"])
            self._tokens(upstream, cause, "output").inc(usage["output_tokens"])

    def count_dropped_capture(self, reason: str) -> None:
        self._dropped_captures(reason).inc()

    def count_store_failure(self, cause: str) -> None:
        self._store_failures(cause).inc()

    def render(self) -> bytes:
        self._catch_up()
        folder = os.environ.get(SHARED_FOLDER_VARIABLE)
        if not folder:
            return generate_latest(self._registry)
        _forget_dead_workers(Path(folder))
        registry = CollectorRegistry()
        multiprocess.MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
        return generate_latest(registry)


def _forget_dead_workers(folder: Path) -> None:
    """A worker that was killed would otherwise keep its streams open for ever."""
    for path in folder.glob("gauge_livesum_*.db") if os.name == "posix" else ():
        try:
            os.kill(int(path.stem.rpartition("_")[2]), 0)
        except ProcessLookupError:
            path.unlink(missing_ok=True)


class Ended(NamedTuple):
    """What the page shows of a turn. Its report is not kept, since that holds the whole request and reply."""

    number: int
    at: float
    upstream: str
    model: str
    # None if the request was refused, or its client left.
    outcome: str | None
    error: str
    upstream_status: int
    seconds: float
    tools: Sequence[str]
    call_count: int
    attempts: int
    causes: Sequence[str]
    repairs: Sequence[str]
    cures: Sequence[str]
    capture: str


class Activity:
    """This process's latest turns, and its counts of all of them, for the page."""

    def __init__(self) -> None:
        self.began_at = time.time()
        self.latest: collections.deque[Ended] = collections.deque(maxlen=_LATEST_TURNS)
        # Outcomes by upstream and model. Under None are those of the models that had to make room.
        self.counts: dict[tuple[str, str] | None, collections.Counter[str]] = {}
        self.further_attempts = self.unused_tokens = 0
        self._number = 0

    def note(self, report: TurnReport) -> None:
        outcome = report.outcome
        if not (outcome or (report.error and report.method == "POST")):
            return
        attempts, tools = report.attempts, report.tools
        causes: Sequence[str] = ()
        if outcome != "sound" and attempts:
            causes = list(dict.fromkeys(each["cause"] for each in attempts if each["cause"]))
            self.further_attempts += len(attempts) - 1
            unused = (each["usage"] for each in attempts if not each["accepted"])
            self.unused_tokens += sum(usage["total_tokens"] for usage in unused if usage)
        if outcome:
            key = (report.upstream, report.model)
            (self.counts.get(key) or self._new_counts(key))[outcome] += 1
        self._number += 1
        self.latest.append(
            Ended(
                self._number,
                time.time(),
                report.upstream,
                report.model,
                outcome,
                report.error,
                report.upstream_status,
                report.seconds,
                tools[:_MOST_TOOLS],
                len(tools),
                len(attempts),
                causes,
                report.repairs,
                report.cures,
                report.capture,
            )
        )

    def _new_counts(self, key: tuple[str, str]) -> collections.Counter[str]:
        """A model's name is the client's text, so the least used one makes room."""
        named = [each for each in self.counts if each]
        if len(named) >= _MOST_MODELS:
            rarest = min(named, key=lambda each: self.counts[each].total())
            self.counts.setdefault(None, collections.Counter()).update(self.counts.pop(rarest))
        return self.counts.setdefault(key, collections.Counter())
