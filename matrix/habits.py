"""What each client does after an error in the stream, against what the proxy believes that it does."""

from collections.abc import Iterator
from enum import Enum

from matrix.cells import Cell
from toolstitch.proxy.request import ENDS_ON_AN_ERROR, listed_as


class Habit(Enum):
    ENDS = "ends"
    REPEATS = "repeats"
    TELLS = "tells the model"
    MISSES = "repeats, but its feedback is lost"


def habit(cell: Cell) -> Habit:
    """Its call went live and broke, so the proxy could not ask again. A second request is the client's own."""
    tellers = cell.trace.tellers
    if len(tellers) < 2:
        return Habit.ENDS
    return {"proxy": Habit.REPEATS, "client": Habit.TELLS, "nobody": Habit.MISSES}[tellers[1]]


def entry_for(cell: Cell) -> str:
    """The name under which the proxy lists this client, if it does."""
    return listed_as(cell.trace.user_agent, cell.api)


def problems(cells: list[Cell]) -> Iterator[tuple[Cell, str]]:
    for cell in cells:
        if cell.part != "habits":
            continue
        is_held = bool(entry_for(cell)) or cell.needs_the_header
        if habit(cell) is Habit.MISSES:
            yield cell, "its repeat did not find the feedback that was kept for it"
        elif entry_for(cell) and cell.needs_the_header:
            yield cell, "the proxy lists it, so it needs no header"
        elif is_held != (habit(cell) is Habit.ENDS):
            yield cell, f"after an error it {habit(cell).value}, yet its calls are {'held' if is_held else 'live'}"


def unproven_entries(cells: list[Cell]) -> set[str]:
    proven = {entry_for(cell) for cell in cells if cell.part == "habits" and habit(cell) is Habit.ENDS}
    return set(ENDS_ON_AN_ERROR) - proven
