"""One explanation as a page."""

from html import escape
from importlib.resources import files

from toolstitch.base.jsonio import Json
from toolstitch.diagnose import wording
from toolstitch.diagnose.terminal import printable

# The parts of a self-contained page with no script. Everything from a stream or a file goes through `text`.


def text(value: object) -> str:
    return escape("\n".join(map(printable, str(value).split("\n"))))


def table(head: str, rows: list[list[str]], kind: str = "") -> str:
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table class="{kind}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>'


def outcome_badge(outcome: str) -> str:
    return f'<span class="outcome {outcome}">{outcome}</span>'


def document(title: str, parts: list[str]) -> str:
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    body = "\n".join(parts)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\n"""
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{text(title)}</title><style>\n{style}</style></head>\n<body>\n{body}\n"
        '<p class="note quiet">Written by toolstitch explain.</p></body></html>\n'
    )


# As many as page.css has.
_HUES = 8


def render_page(explanation: Json) -> str:
    title = f"Tool calls in a {wording.api_title(explanation['api'])} reply"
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
