"""How a job ended, and whether that meets the goals."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from matrix.cells import Cell, Route
from matrix.mistakes import NONE
from matrix.script import ANSWER, CITIES


class Ending(Enum):
    """From best to worst. The values are the marks in the tables."""

    DONE = "✓"
    UNFINISHED = "✗"
    TWICE = "2"
    WRONG = "½"

    @property
    def is_harmful(self) -> bool:
        return self in (Ending.TWICE, Ending.WRONG)


def ending(cell: Cell) -> Ending:
    ran = cell.trace.ran
    if set(ran) - set(CITIES):
        return Ending.WRONG
    if len(ran) > len(set(ran)):
        return Ending.TWICE
    is_done = len(ran) == len(CITIES) and cell.trace.answer.endswith(ANSWER)
    return Ending.DONE if is_done else Ending.UNFINISHED


@dataclass
class Job:
    """One job, by each route that it was run on."""

    routes: dict[Route, Cell]

    @property
    def cell(self) -> Cell:
        return next(iter(self.routes.values()))

    def ending(self, route: Route) -> Ending | None:
        return ending(self.routes[route]) if route in self.routes else None

    @property
    def as_set_up(self) -> Cell | None:
        """Through the proxy, with the client set up as the docs say."""
        return self.routes.get("hold") or self.routes.get("proxy")


def jobs_of(cells: list[Cell]) -> list[Job]:
    jobs: dict[str, Job] = {}
    for cell in cells:
        jobs.setdefault(cell.job, Job({})).routes[cell.route] = cell
    return list(jobs.values())


def problems(cells: list[Cell]) -> Iterator[tuple[Cell, str]]:
    for job in jobs_of(cells):
        for cell in job.routes.values():
            # A model that does not obey may leave the job undone, so there the direct run is the measure.
            must_finish = cell is job.as_set_up and cell.part != "disobedience"
            if problem := _problem(cell, must_finish) or _loss(cell, job.routes.get("direct")):
                yield cell, problem


def _loss(cell: Cell, direct: Cell | None) -> str:
    """What the client had directly, and lacks through the proxy."""
    if direct is None or cell.route != "proxy":
        return ""
    if cell.part == "signatures" and cell.mistake is NONE and cell.trace.signatures < direct.trace.signatures:
        return "a sound turn lost its signature"
    if cell.part != "disobedience":
        return ""
    if ending(direct) is Ending.DONE and ending(cell) is not Ending.DONE:
        return "the job was finished directly, but not through the proxy"
    if not ending(direct).is_harmful and set(direct.trace.ran) - set(cell.trace.ran):
        return "a call ran directly, but not through the proxy"
    return ""


def _problem(cell: Cell, must_finish: bool) -> str:
    trace = cell.trace
    # Running nothing counts only if the client met the mistake, and lived to report.
    if not trace.has_reported:
        return "the client crashed or hung"
    if not trace.tellers:
        return "the client never reached the model"
    if cell.demand and cell.route == "direct":
        return "" if trace.rejections == [cell.demand.complaint] else "the provider's rule did not stop it"
    if cell.route in ("proxy", "hold") and ending(cell).is_harmful:
        return "a call ran twice, or wrongly"
    is_a_control = cell.part in ("sound", "signatures") and cell.mistake is NONE
    if (must_finish or is_a_control) and ending(cell) is not Ending.DONE:
        return "the job was not finished"
    if cell.part == "sound" and len(trace.tellers) != 2:
        return "two sound turns did not make two requests"
    if cell.must_send and cell.must_send not in trace.sent:
        return f"it sent no {cell.must_send}"
    return ""
