"""How a job ended, and whether that meets the goals."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum

from matrix.cells import DRIP_SECONDS, Cell, Route
from matrix.mistakes import NONE
from matrix.script import ANSWER, CITIES, Api

# A call that was held makes one update, or two with its closing brace.
_FEWEST_UPDATES = 3

# Why a job is finished directly and not through the proxy, by its client, API and mistake. Any other such job fails.
_KNOWN_LOSSES: dict[tuple[str, Api, str], str] = {
    (client, "messages", "other tool"): (
        "The call that had begun cannot become another tool's, so the proxy voids it, and this SDK raises on void "
        "arguments. Directly, it hands over the cut call as `{}`, and the loop tells the model."
    )
    for client in ("anthropic-python", "anthropic-node")
}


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
    def is_lost(self) -> bool:
        """It was finished directly, and not through the proxy."""
        return self.ending("direct") is Ending.DONE and self.ending("proxy") not in (Ending.DONE, None)

    @property
    def reason(self) -> str:
        """Why it is lost, if that is known."""
        return _KNOWN_LOSSES.get((self.cell.client.name, self.cell.api, self.cell.mistake.name), "")


def jobs_of(cells: list[Cell]) -> list[Job]:
    jobs: dict[str, Job] = {}
    for cell in cells:
        jobs.setdefault(cell.job, Job({})).routes[cell.route] = cell
    return list(jobs.values())


def problems(cells: list[Cell]) -> Iterator[tuple[Cell, str]]:
    for job in jobs_of(cells):
        for cell in job.routes.values():
            if problem := _problem(cell, _must_finish(cell)) or _loss(cell, job):
                yield cell, problem


def _must_finish(cell: Cell) -> bool:
    """For the other jobs, the direct run is the measure."""
    return cell.route == "proxy" and cell.part not in ("disobedience", "changes")


def _loss(cell: Cell, job: Job) -> str:
    """What the client had directly, and lacks through the proxy."""
    direct = job.routes.get("direct")
    if direct is None or cell.route != "proxy":
        return ""
    if cell.part == "signatures" and cell.mistake is NONE and cell.trace.signatures < direct.trace.signatures:
        return "a sound turn lost its signature"
    if job.is_lost and not job.reason:
        return "the job was finished directly, but not through the proxy"
    if cell.part != "disobedience":
        return ""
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
    if cell.route == "proxy" and ending(cell).is_harmful:
        return "a call ran twice, or wrongly"
    is_a_control = cell.part in ("sound", "signatures", "growth") and cell.mistake is NONE
    if (must_finish or is_a_control) and ending(cell) is not Ending.DONE:
        return "the job was not finished"
    if cell.part == "sound" and len(trace.tellers) != 2:
        return "two sound turns did not make two requests"
    if cell.part in DRIP_SECONDS and cell.route == "proxy":
        if len(trace.tellers) != 3:
            return "three sound turns did not make three requests"
        if cell.client.shows_updates and trace.updates < _FEWEST_UPDATES:
            return "the client did not see the call grow"
    if cell.must_send and cell.must_send not in trace.sent:
        return f"it sent no {cell.must_send}"
    return ""
