"""Sum up the trials as a Markdown table, with a column for each route."""

import json
from collections import Counter
from dataclasses import dataclass

from bench.real_model.client import Reply
from bench.real_model.task import LIVE, Case


@dataclass
class Trial:
    route: str
    case: Case
    reply: Reply
    # Those of the live model, after the planted attempt.
    generations: int

    @property
    def is_right(self) -> bool:
        return not self.reply.error and self.case.is_met_by(self.reply.text, self.reply.calls)


def table(trials: list[Trial], routes: list[str]) -> str:
    columns = [_figures([trial for trial in trials if trial.route == route]) for route in routes]
    rows = [[measure, *(column[measure] for column in columns)] for measure in columns[0]]
    lines = [["Turns that end right", *routes], ["---"] * (len(routes) + 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _figures(trials: list[Trial]) -> dict[str, str]:
    figures = {}
    for group in dict.fromkeys(trial.case.group for trial in trials):
        own = [trial for trial in trials if trial.case.group == group]
        figures[group] = _share(own)
        figures[f"{group}: where the model was asked"] = _share([trial for trial in own if trial.generations])
    figures["Turns that end in an error"] = str(sum(bool(trial.reply.error) for trial in trials))
    figures["Further generations"] = str(sum(trial.generations for trial in trials))
    return figures


def _share(trials: list[Trial]) -> str:
    return f"{sum(trial.is_right for trial in trials)} of {len(trials)}"


def by_fault(trials: list[Trial]) -> str:
    """toolstitch's right turns, for each kind of first attempt."""
    kinds: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        if trial.route == "toolstitch":
            kinds.setdefault((trial.case.group, trial.case.kind), []).append(trial)
    return "\n".join(f"{group} ({kind}): {_share(kinds[group, kind])}" for group, kind in sorted(kinds))


def mends(trials: list[Trial]) -> Counter[str]:
    """What became of the slow calls that toolstitch had begun to stream, going by the text that the client got."""
    slow = (trial for trial in trials if trial.route == "toolstitch" and trial.case.group == LIVE)
    return Counter(_mend_in(trial) for trial in slow)


def _mend_in(trial: Trial) -> str:
    if trial.reply.error or not trial.reply.calls:
        return "failed"
    arguments = trial.reply.calls[0].arguments
    try:
        members = json.loads(arguments, object_pairs_hook=list)
    except ValueError:
        return "voided"
    if len(members) > len(dict(members)):
        return "restated"
    return "left as it was" if arguments == trial.case.calls[0].arguments else "continued"
