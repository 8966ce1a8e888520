"""The generated part of docs/matrix.md."""

from collections.abc import Callable, Iterable, Iterator

from matrix import habits
from matrix.cells import Cell
from matrix.install import HERE, versions
from matrix.mistakes import mistakes, stream_faults
from matrix.script import Api
from matrix.signatures import CLAUDE
from matrix.verdict import Ending, Job, ending, jobs_of
from matrix.wires import WIRES

_DOCS = HERE.parent / "docs" / "matrix.md"
_BEGIN, _END = "<!-- matrix: begin -->\n", "<!-- matrix: end -->\n"
_COLUMNS: dict[str, Callable[[Job], Cell | None]] = {
    "Directly": lambda job: job.routes.get("direct"),
    "Through the proxy": lambda job: job.routes["proxy"],
    "With the header where needed": lambda job: job.as_set_up,
}
_OUTCOMES = ("Finished directly", "Through the proxy", "Only directly", "A call ran twice, or wrongly")


def write(cells: list[Cell]) -> None:
    before, rest = _DOCS.read_text().split(_BEGIN)
    after = rest.split(_END)[1]
    _DOCS.write_text(f"{before}{_BEGIN}\n" + "\n\n".join(_blocks(cells)) + f"\n\n{_END}{after}")


def _blocks(cells: list[Cell]) -> Iterator[str]:
    def jobs(part: str) -> list[Job]:
        return jobs_of([cell for cell in cells if cell.part == part])

    yield from ("## Totals", _totals(jobs("mistakes"), jobs("stream faults")), _by_client(jobs("mistakes")))
    yield "## Mistakes"
    yield _table(["Mistake", "The model's turn"], ((each.name, each.description) for each in mistakes("chat")))
    yield from _pairings(jobs("mistakes"))
    yield from ("## Stream faults", "Each is quick, and repeated until told.")
    yield from _pairings(jobs("stream faults"), with_legend=True)
    yield from _disobedience(jobs("disobedience"))
    yield from _signatures(jobs("signatures"))
    yield from ("## After an error", _habits([cell for cell in cells if cell.part == "habits"]))


def _totals(all_jobs: list[Job], faults: list[Job]) -> str:
    paired = [job for job in all_jobs if "direct" in job.routes]
    rows = [
        ["**Jobs finished**", *_counts(paired, _finished)],
        ["With a quick mistake", *_counts([job for job in paired if not job.cell.is_slow], _finished)],
        ["With a slow mistake", *_counts([job for job in paired if job.cell.is_slow], _finished)],
        ["A call ran twice, or wrongly", *_counts(paired, _harmful)],
        ["Finished directly, but not here", "", *(str(_lost(paired, _COLUMNS[name])) for name in list(_COLUMNS)[1:])],
        ["Further jobs, across APIs", *_counts([job for job in all_jobs if "direct" not in job.routes], _finished)],
        ["Further jobs, of stream faults", *_counts([job for job in faults if "direct" in job.routes], _finished)],
    ]
    return _table(["", *_COLUMNS], rows)


def _by_client(jobs: list[Job]) -> str:
    rows = []
    for client in dict.fromkeys(job.cell.client for job in jobs):
        paired = [job for job in jobs if job.cell.client is client and "direct" in job.routes]
        direct, proxied, held = _counts(paired, _finished)
        packages = ", ".join(f"`{name}` {version}" for name, version in versions(client).items())
        rows.append([client.name, direct, proxied, held if client.header_apis else "", packages])
    return _table(["Client", *_COLUMNS, "Packages"], rows)


def _counts(jobs: list[Job], count: Callable[[list[Cell]], str]) -> list[str]:
    return [count([cell for job in jobs if (cell := pick(job))]) for pick in _COLUMNS.values()]


def _finished(cells: list[Cell]) -> str:
    done = sum(ending(cell) is Ending.DONE for cell in cells)
    return f"{done} of {len(cells)} ({100 * done // len(cells)}%)" if cells else ""


def _harmful(cells: list[Cell]) -> str:
    return str(sum(ending(cell).is_harmful for cell in cells))


def _lost(jobs: list[Job], pick: Callable[[Job], Cell | None]) -> int:
    done_directly = (pick(job) for job in jobs if job.ending("direct") is Ending.DONE)
    return sum(ending(cell) is not Ending.DONE for cell in done_directly if cell)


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
    proxied = "".join(map(_mark_through_the_proxy, jobs))
    return f"{direct} → {proxied}" if direct else proxied


def _mark_through_the_proxy(job: Job) -> str:
    if job.ending("proxy") is Ending.UNFINISHED and job.ending("hold") is Ending.DONE:
        return "H"
    return ending(job.routes["proxy"]).value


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
    direct, proxied, _ = _counts(jobs, _finished)
    harm = _counts(jobs, _harmful)[:2]
    return [direct, proxied, str(_lost(jobs, _COLUMNS["Through the proxy"])), " → ".join(harm)]


def _habits(cells: list[Cell]) -> str:
    rows: dict[tuple[str, str, str, str], list[str]] = {}
    for cell in cells:
        held = "by its name" if habits.entry_for(cell) else "with the header" if cell.needs_the_header else "no"
        row = (cell.client.name, f"`{cell.trace.user_agent.split('/')[0]}/`", habits.habit(cell).value, held)
        rows.setdefault(row, []).append(WIRES[cell.api].title)
    header = ["Client", "API", "`User-Agent`", "After an error, it", "Calls are held"]
    return _table(header, ([name, ", ".join(dict.fromkeys(apis)), *rest] for (name, *rest), apis in rows.items()))


def _table(header: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
