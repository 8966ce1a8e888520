"""The results as Markdown, and their place in the docs."""

import sys
from itertools import groupby
from pathlib import Path

from measures import Measure
from proxies import PROXIES
from results import BASELINE, Results
from rows import MEASURES

_START, _END = "<!-- results -->", "<!-- /results -->"
_JUDGED = ("pure", "compiled")


def number(value: float) -> str:
    if value >= 100:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def markdown(results: Results) -> str:
    proxies = list(results.versions)
    measures = [measure for measure in MEASURES if results.covers(measure.name)]
    rows = [
        ["Measure", *(PROXIES[proxy].title for proxy in proxies), "Goal"],
        ["---", *["--:"] * (len(proxies) + 1)],
        *(_row(results, list(alike)) for _, alike in groupby(measures, lambda measure: measure.label)),
    ]
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    problems = "\n".join(
        f"- {PROXIES[proxy].title} failed `{measure}`: {problem}."
        for measure, by_proxy in results.problems.items()
        for proxy, problem in by_proxy.items()
    )
    return "\n\n".join(filter(None, (table, problems, _provenance(results))))


def _row(results: Results, alike: list[Measure]) -> list[str]:
    first = alike[0]
    cells = [_cell(results, alike, proxy) for proxy in results.versions]
    return [f"{first.label} ({first.unit})", *cells, _goal(first)]


def _goal(measure: Measure) -> str:
    if measure.goal is None:
        return ""
    return f"({measure.goal:.1f})" if measure.is_relative else str(measure.goal)


def _cell(results: Results, alike: list[Measure], proxy: str) -> str:
    if any(results.problem(measure.name, proxy) for measure in alike):
        return "failed"
    worst = max(alike, key=lambda measure: results.value(measure.name, proxy) or 0)
    value = results.value(worst.name, proxy)
    if value is None:
        return "n/a"
    ratio = results.ratio(worst.name, proxy) if worst.is_relative and proxy != BASELINE else None
    text = number(value) if ratio is None else f"{number(value)} ({number(ratio)})"
    return f"**{text}**" if _misses(worst, proxy, ratio if worst.is_relative else value) else text


def _misses(measure: Measure, proxy: str, figure: float | None) -> bool:
    if figure is None or measure.goal is None or proxy not in _JUDGED:
        return False
    return round(figure, 1) > measure.goal


def _provenance(results: Results) -> str:
    versions = ", ".join(f"{PROXIES[proxy].title} {version}" for proxy, version in results.versions.items())
    return f"Measured on {results.started[:10]}, in {results.rounds} rounds: {versions}.\nHardware: {results.hardware}."


def around_results(page: Path) -> tuple[str, str]:
    """The page's text up to the opening marker, and from the closing one."""
    before, _, rest = (page.read_text() if page.is_file() else "").partition(_START)
    _, end, after = rest.partition(_END)
    if not end:
        sys.exit(f"{page} must exist and hold {_START} and then {_END}.")
    return before + _START, end + after


def write_page(results: Results, page: Path) -> None:
    before, after = around_results(page)
    picture = f"![Each proxy's CPU as a multiple of {BASELINE}'s]({page.with_suffix('.svg').name})"
    page.write_text(f"{before}\n\n{picture}\n\n{markdown(results)}\n\n{after}")
