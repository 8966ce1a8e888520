"""Real agents on a scripted model that makes mistakes, directly and through the proxy. See docs/matrix.md."""

import argparse
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from matrix import habits, record, report, verdict
from matrix.cells import Cell
from matrix.drive import Stage, runs
from matrix.install import TOOLS, install_all
from matrix.plan import all_cells, is_in_the_subset
from matrix.proxy import serving
from matrix.roster import CLIENTS
from matrix.upstream import scripted_upstream

# One more than CI has cores, since a client spends part of its time waiting.
_AGENTS_AT_ONCE = 3


def main() -> int:
    options = _options()
    everything = [cell for client in CLIENTS for cell in all_cells(client)]
    cells = [cell for cell in everything if (options.all or is_in_the_subset(cell)) and options.only.search(str(cell))]
    if not cells:
        sys.exit("No job matches --only.")
    install_all(cell.client for cell in cells)
    calls_out = _run(cells)

    if options.verbose:
        for cell in cells:
            print(f"{cell}: {verdict.ending(cell).name} {cell.trace}")
    problems = [*verdict.problems(cells), *habits.problems(cells)]
    failures = [f"{cell}: {problem}. {cell.trace}" for cell, problem in problems]
    failures += [f"a client tried to reach {host}" for host in calls_out]
    if not options.only.pattern:
        failures += [f"no client proves the proxy's entry for {name}" for name in habits.unproven_entries(cells)]
    if options.write_docs:
        record.load(everything)
        report.write(everything)
    print(*(f"FAILED {failure}" for failure in failures), f"{len(cells)} runs, {len(failures)} failures", sep="\n")
    return 1 if failures else 0


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="matrix/run.py", description=__doc__)
    parser.add_argument("--all", action="store_true", help="run every job, not the short list")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="run the jobs whose names match")
    parser.add_argument("--verbose", action="store_true", help="print each job's name, and what happened")
    parser.add_argument("--write-docs", action="store_true", help="rewrite docs/matrix.md from each job's latest run")
    return parser.parse_args()


def _run(cells: list[Cell]) -> set[str]:
    """Fill in the cells. Return the hosts beyond loopback that a client asked for."""
    with (
        # Codex wants its home outside the system's temporary folder.
        tempfile.TemporaryDirectory(prefix="run-", dir=TOOLS) as scratch,
        scripted_upstream(cells) as upstream,
        serving(upstream.url, cells, Path(scratch)) as proxy,
    ):
        stage = Stage(upstream.url, proxy, Path(scratch))
        batches = [own for client in CLIENTS if (own := [cell for cell in cells if cell.client is client])]
        pool = ThreadPoolExecutor(_AGENTS_AT_ONCE)
        try:
            started = [[pool.submit(run) for run in runs(own, stage)] for own in batches]
            for own, futures in zip(batches, started, strict=True):
                for future in futures:
                    future.result()
                record.save(own)
                print(f"Ran {own[0].client.name}: {len(own)} runs", flush=True)
        finally:
            pool.shutdown(cancel_futures=True)
        return upstream.calls_out


sys.exit(main())
