"""The generated part of docs/matrix.md."""

from collections.abc import Callable, Iterable, Iterator

from matrix.cells import DRIP_SECONDS, Cell, Route
from matrix.install import HERE, versions
from matrix.mistakes import BEFORE_A_CHANGE, mistakes, stream_faults
from matrix.script import DRIPS, Api
from matrix.signatures import CLAUDE
from matrix.verdict import Ending, Job, ending, jobs_of
from matrix.wires import WIRES

_DOCS = HERE.parent / "docs" / "matrix.md"
_BEGIN, _END = "<!-- matrix: begin -->\n", "<!-- matrix: end -->\n"
_COLUMNS: dict[Route, str] = {"direct": "Directly", "proxy": "Through the proxy"}
_OUTCOMES = ("Finished directly", "Through the proxy", "Only directly", "A call ran twice, or wrongly")


def write(cells: list[Cell]) -> None:
    before, rest = _DOCS.read_text().split(_BEGIN)
    after = rest.split(_END)[1]
    _DOCS.write_text(f"{before}{_BEGIN}\n" + "\n\n".join(_blocks(cells)) + f"\n\n{_END}{after}")


def _blocks(cells: list[Cell]) -> Iterator[str]:
    def jobs(part: str) -> list[Job]:
        return jobs_of([cell for cell in cells if cell.part == part])

    yield from (
        "## Totals",
        _totals(jobs("mistakes"), jobs("stream faults"), jobs("changes")),
        _by_client(jobs("mistakes")),
    )
    yield from _losses(jobs_of(cells))
    yield "## Mistakes"
    yield _table(["Mistake", "The model's turn"], ((each.name, each.description) for each in mistakes("chat")))
    yield from _pairings(jobs("mistakes"))
    yield from _changes(jobs("changes"))
    yield from _growth(jobs("growth"), jobs("long"))
    yield from ("## Stream faults", "Each is quick, and repeated until told.")
    yield from _pairings(jobs("stream faults"), with_legend=True)
    yield from _disobedience(jobs("disobedience"))
    yield from _signatures(jobs("signatures"))
    yield from ("## What each client says it is", _identities(jobs("growth")))


def _totals(all_jobs: list[Job], faults: list[Job], changes: list[Job]) -> str:
    paired = _paired(all_jobs)
    rows = [
        ["**Jobs finished**", *_counts(paired, _finished)],
        ["With a quick mistake", *_counts([job for job in paired if not job.cell.is_slow], _finished)],
        ["With a slow mistake", *_counts([job for job in paired if job.cell.is_slow], _finished)],
        ["A call ran twice, or wrongly", *_counts(paired, _harmful)],
        ["Finished directly, but not here", "", _lost(paired)],
        ["Further jobs, across APIs", *_counts([job for job in all_jobs if "direct" not in job.routes], _finished)],
        ["Further jobs, of stream faults", *_counts(_paired(faults), _finished)],
        ["Further jobs, whose second attempt differs", *_counts(_paired(changes), _finished)],
    ]
    return _table(["", *_COLUMNS.values()], rows)


def _by_client(jobs: list[Job]) -> str:
    rows = []
    for client in dict.fromkeys(job.cell.client for job in jobs):
        own = [job for job in _paired(jobs) if job.cell.client is client]
        packages = ", ".join(f"`{name}` {version}" for name, version in versions(client).items())
        rows.append([client.name, *_counts(own, _finished), packages])
    return _table(["Client", *_COLUMNS.values(), "Packages"], rows)


def _losses(jobs: list[Job]) -> Iterator[str]:
    yield "## Finished directly, but not through the proxy"
    rows = [[job.cell.job, job.reason or "Not known"] for job in jobs if job.is_lost]
    yield _table(["Job", "Reason"], rows) if rows else "No job on this page."


def _paired(jobs: list[Job]) -> list[Job]:
    return [job for job in jobs if "direct" in job.routes]


def _counts(jobs: list[Job], count: Callable[[list[Cell]], str]) -> list[str]:
    return [count([job.routes[route] for job in jobs if route in job.routes]) for route in _COLUMNS]


def _finished(cells: list[Cell]) -> str:
    done = sum(ending(cell) is Ending.DONE for cell in cells)
    return f"{done} of {len(cells)} ({100 * done // len(cells)}%)" if cells else ""


def _harmful(cells: list[Cell]) -> str:
    return str(sum(ending(cell).is_harmful for cell in cells))


def _lost(jobs: list[Job]) -> str:
    return str(sum(job.is_lost for job in jobs))


def _pairings(jobs: list[Job], with_legend: bool = False) -> Iterator[str]:
    pairings = {(job.cell.api, job.cell.upstream_api) for job in jobs}
    order: list[Api] = list(WIRES)
    for api, upstream_api in sorted(pairings, key=lambda pair: (pair[0] != pair[1], order.index(pair[0]))):
        across = "" if api == upstream_api else f", on a {WIRES[upstream_api].title} upstream"
        yield f"**{WIRES[api].title}{across}**"
        yield _grid([job for job in jobs if (job.cell.api, job.cell.upstream_api) == (api, upstream_api)])
        if with_legend and not across:
            yield _table(["Fault", "The upstream sends"], ((f.name, f.description) for f in stream_faults(api)))


def _grid(jobs: list[Job]) -> str:
    rows: dict[str, dict[str, list[Job]]] = {}
    for job in jobs:
        rows.setdefault(job.cell.client.name, {}).setdefault(job.cell.mistake.name, []).append(job)
    header = ["Client", *dict.fromkeys(job.cell.mistake.name for job in jobs)]
    return _table(header, ([name, *map(_marks, row.values())] for name, row in rows.items()))


def _marks(jobs: list[Job]) -> str:
    direct = "".join(ending(job.routes["direct"]).value for job in jobs if "direct" in job.routes)
    proxied = "".join(ending(job.routes["proxy"]).value for job in jobs)
    return f"{direct} → {proxied}" if direct else proxied


def _changes(jobs: list[Job]) -> Iterator[str]:
    yield "## A second attempt that differs"
    yield "Each mistake is slow, and made once. The proxy's column also counts clients on a Chat Completions upstream."
    yield _summary(
        ["Mistake", "The model's turn", *_OUTCOMES], jobs, lambda cell: (cell.mistake.name, cell.mistake.description)
    )
    rows = ([*names, *(_marks([job]) for job in own)] for names, own in _by_pairing(jobs).items())
    yield _table(["Client", "API", *(each.name for each in BEFORE_A_CHANGE)], rows)


def _growth(short: list[Job], long: list[Job]) -> Iterator[str]:
    def updates(job: Job) -> str:
        if not job.cell.client.shows_updates:
            return "not shown"
        return " → ".join(str(cell.trace.updates) for cell in job.routes.values())

    yield "## A sound, slow call"
    yield f"The model writes one call in {DRIPS} fragments. The table counts the updates of it that the client shows."
    header = [f"Updates in {DRIP_SECONDS['growth']} s", f"Updates in {DRIP_SECONDS['long']} s", "Finished the long job"]
    pairings = _by_pairing([*short, *long]).items()
    yield _table(["Client", "API", *header], ([*names, *map(updates, own), _marks(own[1:])] for names, own in pairings))


def _by_pairing(jobs: list[Job]) -> dict[tuple[str, str], list[Job]]:
    rows: dict[tuple[str, str], list[Job]] = {}
    for job in jobs:
        across = "" if job.cell.api == job.cell.upstream_api else ", on Chat"
        rows.setdefault((job.cell.client.name, WIRES[job.cell.api].title + across), []).append(job)
    return rows


def _disobedience(jobs: list[Job]) -> Iterator[str]:
    yield "## A model that does not obey"
    yield "Each mistake is quick, and made once. [Method](#method) says what the model does then."
    header = ["Told, the model", "Mistake", "Its turn", *_OUTCOMES]
    yield _summary(header, jobs, lambda cell: (cell.manner, cell.mistake.name, cell.mistake.description))


def _signatures(jobs: list[Job]) -> Iterator[str]:
    def row(cell: Cell) -> tuple[str, ...]:
        provider = WIRES[cell.upstream_api].title + (", as Claude" if cell.model == CLAUDE else "")
        return provider, cell.mistake.name

    yield "## A provider that checks signatures"
    yield "The first turn has the mistake, and two more follow. The proxy's column also counts clients of other APIs."
    yield _summary(["Provider", "Mistake", *_OUTCOMES], jobs, row)


def _summary(header: list[str], jobs: list[Job], row: Callable[[Cell], tuple[str, ...]]) -> str:
    rows: dict[tuple[str, ...], list[Job]] = {}
    for job in jobs:
        rows.setdefault(row(job.cell), []).append(job)
    total = ["**All**", *[""] * (len(header) - len(_OUTCOMES) - 1), *_outcomes(jobs)]
    return _table(header, [*([*names, *_outcomes(own)] for names, own in rows.items()), total])


def _outcomes(jobs: list[Job]) -> list[str]:
    return [*_counts(jobs, _finished), _lost(jobs), " → ".join(_counts(jobs, _harmful))]


def _identities(jobs: list[Job]) -> str:
    rows: dict[tuple[str, str, str], list[str]] = {}
    for cell in (job.routes["direct"] for job in _paired(jobs)):
        # What is in brackets describes the machine.
        row = (cell.client.name, f"`{cell.trace.user_agent.split(' (')[0]}`", cell.trace.language)
        rows.setdefault(row, []).append(WIRES[cell.api].title)
    header = ["Client", "API", "`User-Agent`", "`x-stainless-lang`"]
    return _table(header, ([name, ", ".join(apis), *rest] for (name, *rest), apis in rows.items()))


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
