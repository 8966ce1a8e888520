"""Sum up a folder of captures: who went wrong, how, and what became of the turns."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from toolstitch.base.errors import ToolstitchError, bad_request
from toolstitch.base.jsonio import Json
from toolstitch.capture.replay import Replay, Saved
from toolstitch.diagnose.saved import read_saved
from toolstitch.report.turn import TurnOutcome, attempt_reports, outcome_of, own_code
from toolstitch.turns.supervisor import Supervisor

_match_time = re.compile(r"capture-(\d{4})(\d\d)(\d\d)-(\d\d)(\d\d)(\d\d)").match
# For a turn in which nothing looked for the cause, as under `retries: 0`.
_UNCHECKED_FAULTS = {TurnOutcome.EMPTY: "empty-reply", TurnOutcome.FLAWED: "unfinished-call"}


@dataclass(slots=True)
class Folder:
    """The captures in a folder, and why each other JSON file could not be read."""

    # By file name, newest first.
    captures: dict[str, Saved] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)


def read_folder(path: Path) -> Folder:
    folder = Folder()
    for file in sorted(path.iterdir(), reverse=True):
        if file.suffix != ".json":
            continue
        try:
            folder.captures[file.name] = _read_capture(file)
        except ToolstitchError as error:
            folder.unread[file.name] = error.message
        except OSError as error:
            folder.unread[file.name] = f"It cannot be read: {error.strerror}."
    return folder


def _read_capture(file: Path) -> Saved:
    saved = read_saved(file.read_bytes())
    if not saved.is_a_capture:
        raise bad_request("It is a reply, not a capture.")
    return saved


def summarise(folder: Folder) -> Json:
    """Replay every capture, and count the outcomes. `explain DIR --json` prints this."""
    turns = [_turn(name, saved) for name, saved in folder.captures.items()]
    return {
        "outcomes": _counts([turn["outcome"] for turn in turns]),
        "further_attempts": sum(turn["attempts"] - 1 for turn in turns),
        "unused_tokens": sum(turn["unused_tokens"] for turn in turns),
        "models": _models(turns),
        "turns": turns,
        "unread": [{"file": name, "problem": problem} for name, problem in folder.unread.items()],
    }


def _turn(name: str, saved: Saved) -> Json:
    replay = Replay(saved)
    replay.run()
    supervisor = replay.supervisor
    reports = attempt_reports(supervisor)
    time = _match_time(name)
    return {
        "file": name,
        "time": time and "{}-{}-{} {}:{}:{}".format(*time.groups()),
        "outcome": outcome_of(supervisor).value,
        "attempts": len(reports),
        "unused_tokens": sum(
            each["usage"]["total_tokens"] for each in reports if each["usage"] and not each["accepted"]
        ),
        "faults": _faults(supervisor, reports),
    }


def _faults(supervisor: Supervisor, reports: list[Json]) -> list[Json]:
    """List each fault once, under its model. One with a repair was repaired, whatever became of its turn."""
    outcome = outcome_of(supervisor)
    found: dict[tuple[str, str, str], str] = {}
    for attempt, report in zip(supervisor.attempts, reports, strict=True):
        fault = report["cause"] or report["error"]
        if not fault and attempt is supervisor.attempt:
            fault = own_code(supervisor.error) if supervisor.error else _UNCHECKED_FAULTS.get(outcome)
        if fault:
            found[report["upstream"], report["model"], fault] = outcome.value
        for rule in report["repairs"]:
            found[report["upstream"], report["model"], rule] = TurnOutcome.REPAIRED.value
    return [
        {"upstream": upstream, "model": model, "fault": fault, "outcome": result}
        for (upstream, model, fault), result in found.items()
    ]


def _models(turns: list[Json]) -> list[Json]:
    # By upstream and model, and then by fault: the outcome in each file.
    of_models: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    of_faults: dict[tuple[str, str], dict[str, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
    for turn in turns:
        for each in turn["faults"]:
            who = each["upstream"], each["model"]
            of_models[who][turn["file"]] = turn["outcome"]
            of_faults[who][each["fault"]][turn["file"]] = each["outcome"]
    models = []
    for (upstream, model), outcomes in of_models.items():
        faults = [{"fault": fault, **_tally(its)} for fault, its in of_faults[upstream, model].items()]
        models.append({"upstream": upstream, "model": model, **_tally(outcomes), "faults": _worst_first(faults)})
    return _worst_first(models)


def _tally(outcomes: dict[str, str]) -> Json:
    return {"outcomes": _counts(list(outcomes.values())), "files": list(outcomes)}


def _counts(outcomes: list[str]) -> dict[str, int]:
    counts = Counter(outcomes)
    return {outcome.value: counts[outcome] for outcome in TurnOutcome}


def _worst_first(rows: list[Json]) -> list[Json]:
    return sorted(rows, key=lambda row: [-count for count in reversed(row["outcomes"].values())])
