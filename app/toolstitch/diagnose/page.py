"""Self-contained HTML pages with no script: one for an explanation, and one for a folder's summary.

Everything that comes from a stream or a file goes through `text`.
"""

from collections.abc import Mapping
from html import escape
from importlib.resources import files
from typing import Any

from toolstitch.base.errors import printable
from toolstitch.base.jsonio import Json
from toolstitch.diagnose import wording
from toolstitch.diagnose.explanation import explain
from toolstitch.diagnose.summary import Folder

STYLE = files(__package__).joinpath("page.css").read_text(encoding="utf-8")


def text(value: object) -> str:
    return escape("\n".join(map(printable, str(value).split("\n"))))


def table(head: str, rows: list[list[str]], kind: str = "") -> str:
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>'


def outcome_badge(outcome: str) -> str:
    return f'<span class="outcome {outcome}">{outcome}</span>'


def document(title: str, parts: list[str]) -> str:
    body = "\n".join(parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\n"""
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{text(title)}</title><style>\n{STYLE}</style></head>\n<body>\n{body}\n"
        '<p class="note quiet">Written by toolstitch explain.</p></body></html>\n'
    )


# As many as page.css has.
_HUES = 8


def title_of(explanation: Json) -> str:
    return f"Tool calls in a {wording.api_title(explanation['api'])} reply"


def render_page(explanation: Json) -> str:
    """One turn as a page."""
    title = title_of(explanation)
    return document(title, [f"<h1>{title} {outcome_badge(explanation['outcome'])}</h1>", *sections(explanation)])


def sections(explanation: Json) -> list[str]:
    parts = []
    if error := explanation["error"]:
        parts.append(f'<p class="error"><b>{text(error["code"])}</b>: {text(error["message"])}</p>')
    if explanation["captured_otherwise"]:
        parts.append(f'<p class="error">{text(wording.difference(explanation))}</p>')
    if wording.has_attempts_to_tell(explanation):
        parts += _attempts(explanation["attempts"])
    parts += _repairs(explanation["rules"]) + _calls(explanation["calls"]) + _streams(explanation)
    if not error:
        parts.append(f"<h2>Final message</h2><pre>{text(wording.final_message(explanation))}</pre>")
    return parts


def _colour(call: int | None) -> str:
    return f' class="call hue{(call - 1) % _HUES}"' if call else ""


def _badge(call: int | None) -> str:
    return f"<span{_colour(call)}>call {call}</span>" if call else "no call"


def _attempts(attempts: list[Json]) -> list[str]:
    head = '<th class="narrow">#</th><th>Asked</th><th>Result</th><th>Feedback for the model</th>'
    return ["<h2>Attempts</h2>", table(head, list(map(_attempt, attempts)))]


def _attempt(attempt: Json) -> list[str]:
    result = f"<b>{text(wording.how_it_ended(attempt))}</b>; {wording.tokens(attempt)}"
    if attempt["error_message"]:
        result += f'<p class="note">{text(attempt["error_message"])}</p>'
    feedback = "".join(f"<pre>{text(each)}</pre>" for each in attempt["feedback"])
    return [str(attempt["attempt"]), text(wording.who_was_asked(attempt)), result, feedback]


def _repairs(rules: Json) -> list[str]:
    rows = [
        [f"<code><b>{text(name)}</b></code>", _prose(rule["fault"]), _prose(rule["repair"])]
        for name, rule in rules.items()
    ]
    head = '<th class="name">Name</th><th>What was wrong</th><th>What is done</th>'
    return ["<h2>Repairs</h2>", table(head, rows) if rows else "<p>None.</p>"]


def _calls(calls: list[Json]) -> list[str]:
    parts = ["<h2>Calls</h2>"]
    for call in calls:
        parts.append(f'<p class="note">{_badge(call["call"])} <code>{text(call["id"])}</code>, {call["state"]}</p>')
        parts.append(f"<pre{_colour(call['call'])}>{text(call['name'])}({text(call['arguments'])})</pre>")
    return parts if calls else [*parts, "<p>None.</p>"]


def _streams(explanation: Json) -> list[str]:
    head = '<th class="narrow">#</th><th>The upstream sent</th><th>The client gets</th>'
    count = len(explanation["attempts"])
    parts = []
    for attempt in range(1, count + 1):
        steps = [step for step in explanation["steps"] if step["attempt"] == attempt]
        rows = _rows(steps)
        parts.append(f"<h2>The stream of attempt {attempt}</h2>" if count > 1 else "<h2>The stream</h2>")
        parts.append(table(head, rows) if rows else "<p>None.</p>")
    return parts


def _rows(steps: list[Json]) -> list[list[str]]:
    rows = []
    last = 0
    for step in steps:
        if left_out := step["event"] - last - 1:
            rows.append(["", f'<p class="note quiet">{left_out} more</p>', ""])
        rows.append(_step(step))
        last = step["event"]
    return rows


def _step(step: Json) -> list[str]:
    calls = {each["call"] for each in step["deltas"]}
    colour = _colour(calls.pop()) if len(calls) == 1 else ""
    left = '<p class="note quiet">end of body</p>'
    if step["upstream"]:
        left = f"<pre{colour}>{text(step['upstream'])}</pre>"
    left += "".join(f'<p class="note">{_badge(each["call"])} {text(each["why"])}</p>' for each in step["deltas"])
    if names := dict.fromkeys(repair["rule"] for repair in step["repairs"]):
        left += '<p class="note">Repairs: ' + ", ".join(f"<code><b>{text(name)}</b></code>" for name in names) + "</p>"
    right = "".join(f"<pre{_colour(sent['call'])}>{text(sent['data'])}</pre>" for sent in step["sent"])
    return [str(step["event"]), left, right or '<p class="note quiet">nothing yet</p>']


def _prose(markdown: str) -> str:
    parts = enumerate(markdown.split("`"))
    return "".join(f"<code>{text(part)}</code>" if at % 2 else text(part) for at, part in parts)


_TITLE = "What went wrong"
# A folder's replies, whole and twice over, would be more than a browser takes.
_LONGEST_TEXT = 2000
_KEPT_AT_EACH_END = 6
_MOST_REPAIRED_STEPS = 12


def render_summary_page(summary: Json, folder: Folder) -> str:
    """A folder as a page: a chart, whose rows lead to lists of turns, which lead to each turn.

    With no script, a link's target is the one view that shows.
    """
    lines = {turn["file"]: _line_of(number, turn) for number, turn in enumerate(summary["turns"], 1)}
    rows = _chart_rows(summary)
    parts = [
        '<main id="summary">',
        f"<h1>{_TITLE}</h1><p>{wording.headline(summary)}. {wording.cost(summary)}</p>",
        totals({outcome: summary["outcomes"][outcome] for outcome in wording.columns(summary)}, wording.MEANINGS),
        "<h2>By upstream, model and fault</h2>",
        _chart(rows, wording.columns(summary)),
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


def totals(outcomes: Mapping[str, int], meanings: Mapping[str, str]) -> str:
    tiles = (
        f'<div class="{outcome if count else "none"}"><b>{count:,}</b> {outcome}'
        f'<p class="note quiet">{meanings[outcome]}</p></div>'
        for outcome, count in outcomes.items()
    )
    return f'<div class="totals">{"".join(tiles)}</div>'


def _chart_rows(summary: Json) -> list[tuple[str, Json]]:
    rows = []
    for model in summary["models"]:
        rows.append((wording.who(model), model))
        rows += [(f"{wording.who(model)}: {fault['fault']}", fault) for fault in model["faults"]]
    return rows


def _chart(rows: list[tuple[str, Json]], columns: list[str]) -> str:
    most = max((len(row["files"]) for _, row in rows), default=1)
    cells = []
    for number, (title, row) in enumerate(rows, 1):
        kind, name = ("fault", row["fault"]) if "fault" in row else ("model", title)
        link = f'<a class="{kind}" href="#row-{number}">{text(name)}</a>'
        counts = [str(row["outcomes"][outcome] or "") for outcome in columns]
        cells.append([link, bar(row["outcomes"], most), *counts])
    head = '<th class="who"></th><th>Turns</th>' + "".join(f'<th class="count">{each}</th>' for each in columns)
    return table(head, cells, "chart")


def bar(outcomes: dict[str, int], most: int) -> str:
    # Unlike a style, an svg's width passes a strict content security policy.
    pieces = (
        f'<svg class="{outcome}" width="{count / most:.2%}"><title>{count} {outcome}</title></svg>'
        for outcome, count in outcomes.items()
        if count
    )
    return f'<div class="bar">{"".join(pieces)}</div>'


def _unread(unread: list[Json]) -> list[str]:
    notes = [f'<p class="note"><code>{text(each["file"])}</code>: {text(each["problem"])}</p>' for each in unread]
    return ["<h2>Not read</h2>", *notes] if notes else []


def _line_of(number: int, turn: Json) -> list[str]:
    models = dict.fromkeys(map(wording.who, turn["faults"]))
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
    return _view(f"turn-{number}", f"{text(file)} {outcome_badge(explanation['outcome'])}", short_sections(explanation))


def short_sections(explanation: Json) -> list[str]:
    brief = _clipped({**explanation, "steps": _telling_steps(explanation["steps"])})
    parts = sections(brief)
    if brief != explanation:
        parts.insert(
            0, '<p class="note quiet">This is shortened. Run <code>explain</code> on the file for all of it.</p>'
        )
    return parts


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
