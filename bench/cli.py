"""The benchmark's command line."""

import argparse
import asyncio
import sys
from pathlib import Path

import uvloop
from measures import Measure
from proxies import PROXIES, Proxy
from report import around_results, markdown, write_page
from results import Results
from rows import MEASURES
from runner import profile, run
from tools import HOME, ROOT

_PAGE = ROOT / "docs/performance.md"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bench/run.py",
        description="Compare the CPU time and memory of toolstitch and its peers, on loopback. Needs Linux.",
        epilog=f"Measures: {', '.join(measure.name for measure in MEASURES)}.",
    )
    add = parser.add_argument
    # The release is there to judge a change by, and has no column in the docs.
    usual = ",".join(name for name in PROXIES if name != "released")
    add("--proxies", default=usual, metavar="PROXY,...", help=f"some of {', '.join(PROXIES)}")
    add("--measures", metavar="NAME,...", help="measures or groups of them, such as burst/chat,paced")
    add("--rounds", type=int, default=5, help="how often each proxy is sampled (5)")
    add("--profile", type=Path, metavar="FILE", help="run py-spy on one measure: .svg, .json (speedscope) or .txt")
    add("--redraw", type=Path, metavar="JSON", help="measure nothing, and report an earlier run's results")
    add("--plot", type=Path, metavar="FILE", help="draw the plot to a .svg or .png file")
    add("--write-docs", action="store_true", help="write the table into docs/performance.md, and the plot beside it")
    return parser


def _chosen_measures(names: str | None) -> list[Measure]:
    if not names:
        return MEASURES
    for name in names.split(","):
        if not any(_is_under(measure, name) for measure in MEASURES):
            sys.exit(f"There is no measure {name!r}; --help lists them.")
    return [measure for measure in MEASURES if any(_is_under(measure, name) for name in names.split(","))]


def _is_under(measure: Measure, name: str) -> bool:
    return f"{measure.name}/".startswith(f"{name}/")


def _chosen_proxies(names: str) -> list[Proxy]:
    if unknown := set(names.split(",")) - set(PROXIES):
        sys.exit(f"There is no proxy {min(unknown)!r}; choose from {', '.join(PROXIES)}.")
    return [kind() for name, kind in PROXIES.items() if name in names.split(",")]


def _profile(proxies: list[Proxy], measures: list[Measure], output: Path) -> None:
    if len(measures) != 1 or not proxies[0].repairs:
        sys.exit(
            "--profile takes one measure and a build of toolstitch, such as --measures request/2KB --proxies pure."
        )
    proxies[0].install()
    uvloop.run(profile(proxies[0], measures[0], output))


def _measure(proxies: list[Proxy], measures: list[Measure], rounds: int) -> Results:
    if rounds < 1:
        sys.exit("--rounds must be 1 or more.")
    results = Results({proxy.name: proxy.install() for proxy in proxies}, rounds)
    uvloop.run(run(proxies, measures, results))
    path = HOME / f"results-{results.started[:19].replace(':', '')}.json"
    results.save(path)
    print(f"The samples are in {path.relative_to(ROOT)}.\n", file=sys.stderr)
    return results


def main() -> int:
    options = _parser().parse_args()
    proxies, measures = _chosen_proxies(options.proxies), _chosen_measures(options.measures)
    if options.profile:
        _profile(proxies, measures, options.profile)
        return 0
    if options.write_docs:
        # Fail now, and not after the run.
        around_results(_PAGE)
    if options.redraw and not options.redraw.is_file():
        sys.exit(f"There is no file {options.redraw}.")
    results = Results.load(options.redraw) if options.redraw else _measure(proxies, measures, options.rounds)
    print(markdown(results))
    if options.write_docs:
        write_page(results, _PAGE)
    for path in filter(None, (options.plot, options.write_docs and _PAGE.with_suffix(".svg"))):
        # matplotlib is slow to import, and most runs draw nothing.
        from plot import draw

        draw(results, path)
    # A missed goal is a result. Only a toolstitch that could not carry a load is an error.
    return int(any({"pure", "compiled"} & set(problems) for problems in results.problems.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("Interrupted.")
