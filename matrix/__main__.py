"""Real agents on a scripted model that makes mistakes, directly and through the proxy. See docs/matrix.md."""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path

from matrix import record, report, verdict
from matrix.cells import Cell, Trace
from matrix.drive import Stage, batches, run
from matrix.install import TOOLS, install_all
from matrix.plan import all_cells, is_in_the_subset
from matrix.proxy import serving
from matrix.roster import CLIENTS
from matrix.upstream import scripted_upstream

# One more than CI has cores, since a client spends part of its time waiting.
_AGENTS_AT_ONCE = 3
# Crush has no switch for it. It is refused, like any other request beyond loopback.
_CRUSH_UPDATE_CHECK = "api.github.com:443"


def main() -> int:
    options = _options()
    everything = [cell for client in CLIENTS for cell in all_cells(client)]
    chosen = [cell for cell in everything if _is_chosen(cell, options)]
    if not chosen:
        sys.exit("No job matches --only.")
    cells = _not_yet_passed(chosen, everything) if options.resume else chosen
    install_all(cell.client for cell in cells)
    calls_out = _run(cells) if cells else set()

    if options.verbose:
        for cell in cells:
            print(f"{cell}: {verdict.ending(cell).name} {cell.trace}")
    # A job's other route may be from an earlier run.
    kept = record.load(everything)
    judged = {cell.key for cell in (kept if options.write_docs else chosen)}
    failures = [f"{cell}: {problem}. {cell.trace}" for cell, problem in verdict.problems(kept) if cell.key in judged]
    failures += [f"a client tried to reach {host}" for host in calls_out]
    if options.write_docs and len(kept) < len(everything):
        failures.append(
            f"{len(everything) - len(kept)} runs are missing from the page. Use --all and --long, with --resume"
        )
    elif options.write_docs:
        report.write(everything)
    print(*(f"FAILED {failure}" for failure in failures), f"{len(cells)} runs, {len(failures)} failures", sep="\n")
    return 1 if failures else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="matrix/run.py", description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every job but the long ones, not the short list")
    parser.add_argument("--long", action="store_true", help="run the calls that take five minutes, all at once")
    parser.add_argument("--resume", action="store_true", help="skip each job whose latest run passed")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="run the jobs whose names match")
    parser.add_argument("--verbose", action="store_true", help="print each job's name, and what happened")
    parser.add_argument("--write-docs", action="store_true", help="rewrite docs/matrix.md from each job's latest run")
    return parser.parse_args()


def _is_chosen(cell: Cell, options: argparse.Namespace) -> bool:
    if not options.only.search(str(cell)):
        return False
    if cell.part == "long":
        return bool(options.long)
    return bool(options.all) or (not options.long and is_in_the_subset(cell))


def _not_yet_passed(chosen: list[Cell], everything: list[Cell]) -> list[Cell]:
    kept = record.load(everything)
    passed = {cell.key for cell in kept} - {cell.key for cell, _ in verdict.problems(kept)}
    return [cell for cell in chosen if cell.key not in passed]


def _run(cells: list[Cell]) -> set[str]:
    """Fill in the cells. Return the hosts beyond loopback that a client asked for."""
    for cell in cells:
        cell.trace = Trace()
    with (
        # Codex wants its home outside the system's temporary folder.
        tempfile.TemporaryDirectory(prefix="run-", dir=TOOLS) as scratch,
        scripted_upstream(cells) as upstream,
        serving(upstream.url, cells, Path(scratch)) as proxy,
    ):
        stage = Stage(upstream.url, proxy, Path(scratch))
        long = list(batches([cell for cell in cells if cell.part == "long"]))
        _run_batches(long, stage, at_once=len(long) or 1)
        _run_batches(list(batches([cell for cell in cells if cell.part != "long"])), stage, _AGENTS_AT_ONCE)
        has_crush = any(cell.client.name == "crush" for cell in cells)
        return upstream.calls_out - ({_CRUSH_UPDATE_CHECK} if has_crush else set())


def _run_batches(work: list[list[Cell]], stage: Stage, at_once: int) -> None:
    def run_and_keep(batch: list[Cell]) -> list[Cell]:
        run(batch, stage)
        record.save(batch)
        return batch

    pool = ThreadPoolExecutor(at_once)
    try:
        for client, done in groupby(pool.map(run_and_keep, work), key=lambda batch: batch[0].client):
            print(f"Ran {client.name}: {sum(map(len, done))} runs", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)


sys.exit(main())
