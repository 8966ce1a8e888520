"""A folder's summary as one page: a chart, whose rows lead to lists of turns, which lead to each turn.

With no script, a link's target is the one view that shows.
"""

from typing import Any

from toolstitch.base.jsonio import Json
from toolstitch.diagnose.explanation import explain
from toolstitch.diagnose.page import document, outcome_badge, sections, table, text
from toolstitch.diagnose.summary import Folder
from toolstitch.diagnose.wording import MEANINGS, columns, cost, headline, who

_TITLE = "What went wrong"
# A folder's replies, whole and twice over, would be more than a browser takes.
_LONGEST_TEXT = 2000
_KEPT_AT_EACH_END = 6
_MOST_REPAIRED_STEPS = 12


def render_summary_page(summary: Json, folder: Folder) -> str:
    lines = {turn["file"]: _line_of(number, turn) for number, turn in enumerate(summary["turns"], 1)}
    rows = _chart_rows(summary)
    parts = [
        '<main id="summary">',
        f"<h1>{_TITLE}</h1><p>{headline(summary)}. {cost(summary)}</p>",
        _totals(summary),
        "<h2>By upstream, model and fault</h2>",
        _chart(rows, columns(summary)),
        *_unread(summary["unread"]),
        "<h2>Every turn</h2>",
        _list_of(list(lines.values())),
        "</main>",
    ]
    for number, (title, row) in enumerate(rows, 1):
        parts.append(_view(f"row-{number}", text(title), [_list_of([lines[file] for file in row["files"]])]))
    for number, turn in enumerate(summary["turns"], 1):
        parts.append(_turn_view(number, turn["file"], explain(folder.captures[turn["file"]])))
    return document(_TITLE, parts)


def _view(name: str, heading: str, parts: list[str]) -> str:
    back = '<p><a href="#">Back to the summary</a></p>'
    return "\n".join((f'<section class="view" id="{name}">{back}<h1>{heading}</h1>', *parts, "</section>"))


def _totals(summary: Json) -> str:
    tiles = (
        f'<div class="{outcome}"><b>{summary["outcomes"][outcome]}</b> {outcome}'
        f'<p class="note quiet">{MEANINGS[outcome]}</p></div>'
        for outcome in columns(summary)
    )
    return f'<div class="totals">{"".join(tiles)}</div>'


def _chart_rows(summary: Json) -> list[tuple[str, Json]]:
    rows = []
    for model in summary["models"]:
        rows.append((who(model), model))
        rows += [(f"{who(model)}: {fault['fault']}", fault) for fault in model["faults"]]
    return rows


def _chart(rows: list[tuple[str, Json]], columns: list[str]) -> str:
    most = max((len(row["files"]) for _, row in rows), default=1)
    cells = []
    for number, (title, row) in enumerate(rows, 1):
        kind, name = ("fault", row["fault"]) if "fault" in row else ("model", title)
        link = f'<a class="{kind}" href="#row-{number}">{text(name)}</a>'
        counts = [str(row["outcomes"][outcome] or "") for outcome in columns]
        cells.append([link, _bar(row["outcomes"], most), *counts])
    head = '<th class="who"></th><th>Turns</th>' + "".join(f'<th class="count">{each}</th>' for each in columns)
    return table(head, cells, "chart")


def _bar(outcomes: dict[str, int], most: int) -> str:
    pieces = (
        f'<span class="{outcome}" style="width: {count / most:.2%}" title="{count} {outcome}"></span>'
        for outcome, count in outcomes.items()
        if count
    )
    return f'<div class="bar">{"".join(pieces)}</div>'


def _unread(unread: list[Json]) -> list[str]:
    notes = [f'<p class="note"><code>{text(each["file"])}</code>: {text(each["problem"])}</p>' for each in unread]
    return ["<h2>Not read</h2>", *notes] if notes else []


def _line_of(number: int, turn: Json) -> list[str]:
    models = dict.fromkeys(map(who, turn["faults"]))
    faults = dict.fromkeys(each["fault"] for each in turn["faults"])
    link = f'<a href="#turn-{number}">{text(turn["time"] or turn["file"])}</a>'
    return [
        link,
        outcome_badge(turn["outcome"]),
        text(", ".join(models)),
        text(", ".join(faults)),
        str(turn["attempts"]),
    ]


def _list_of(lines: list[list[str]]) -> str:
    head = (
        '<th class="name">Time (UTC)</th><th class="count">Outcome</th><th>Upstream / model</th><th>Faults</th>'
        '<th class="count">Attempts</th>'
    )
    return table(head, lines)


def _turn_view(number: int, file: str, explanation: Json) -> str:
    brief = _clipped({**explanation, "steps": _telling_steps(explanation["steps"])})
    parts = sections(brief)
    if brief != explanation:
        parts.insert(
            0, '<p class="note quiet">This is shortened. Run <code>explain</code> on the file for all of it.</p>'
        )
    return _view(f"turn-{number}", f"{text(file)} {outcome_badge(explanation['outcome'])}", parts)


def _telling_steps(steps: list[Json]) -> list[Json]:
    """Each attempt's first and last events, and the first that were repaired."""
    last = {step["attempt"]: step["event"] for step in steps}
    repaired = [at for at, step in enumerate(steps) if step["repairs"]][:_MOST_REPAIRED_STEPS]
    return [
        {**step, "sent": step["sent"][: 2 * _KEPT_AT_EACH_END]}
        for at, step in enumerate(steps)
        if at in repaired or not _KEPT_AT_EACH_END < step["event"] <= last[step["attempt"]] - _KEPT_AT_EACH_END
    ]


def _clipped(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _clipped(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_clipped(inner) for inner in value]
    if isinstance(value, str) and len(value) > _LONGEST_TEXT:
        return f"{value[: _LONGEST_TEXT // 2]} […] {value[-_LONGEST_TEXT // 2 :]}"
    return value
