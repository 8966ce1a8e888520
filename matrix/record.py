"""The latest trace of each job, kept in .tools/ so that no job has to be run again for the sake of another."""

import json
import threading
from dataclasses import asdict

from matrix.cells import Cell, Trace
from matrix.install import TOOLS

FILE = TOOLS / "traces.jsonl"
_one_writer = threading.Lock()


def save(cells: list[Cell]) -> None:
    with _one_writer, FILE.open("a") as file:
        file.writelines(json.dumps([str(cell), asdict(cell.trace)]) + "\n" for cell in cells)


def load(cells: list[Cell]) -> list[Cell]:
    """Give each cell its kept trace. Return those that have one."""
    traces = dict(map(json.loads, FILE.read_text().splitlines())) if FILE.exists() else {}
    kept = [cell for cell in cells if str(cell) in traces]
    for cell in kept:
        cell.trace = Trace(**traces[str(cell)])
    return kept
