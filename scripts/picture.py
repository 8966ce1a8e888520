"""Draw the README's before-and-after picture from a real run of the demo."""

from html import escape
from pathlib import Path

from toolstitch.demo import Assembled, compare

SHOWN = ("index-missing", "snapshots", "cut-call")
WIDTH, RIGHT, LINE = 920, 490, 21
RED, GREEN, AMBER, GREY = "#ff7b72", "#7ee787", "#e3b341", "#9da7b3"


def lines_for(got: Assembled) -> list[tuple[str, str]]:
    if got.error:
        return [(f"error: {got.error['code']}, so nothing runs", AMBER)]
    colour = RED if got.problems() else GREEN
    calls = [f"{call['name']}({call['arguments']})" for call in got.calls.values()]
    return [(line, colour) for line in (*calls, *got.problems())]


def text(x: int, y: int, words: str, colour: str, weight: str = "normal") -> str:
    return f'<text x="{x}" y="{y}" fill="{colour}" font-weight="{weight}">{escape(words)}</text>'


y = 34
parts = [text(24, y, "Without toolstitch", "#fff", "bold"), text(RIGHT, y, "With toolstitch", "#fff", "bold")]
for model, fault, without, through in compare():
    if model in SHOWN:
        y += 2 * LINE - 4
        parts.append(text(24, y, f"# {fault}", GREY))
        columns = {24: lines_for(without), RIGHT: lines_for(through)}
        parts += [text(x, y + at * LINE, *line) for x, lines in columns.items() for at, line in enumerate(lines, 1)]
        y += LINE * max(map(len, columns.values()))
Path(__file__).parent.parent.joinpath("docs", "before-after.svg").write_text(
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {y + 24}" font-size="14" '
    'font-family="ui-monospace, Menlo, Consolas, monospace">\n'
    '<rect width="100%" height="100%" rx="8" fill="#161b22"/>\n' + "\n".join(parts) + "\n</svg>\n"
)
