"""An explanation or a summary in the terminal. Stream content is shown as text, never as markup or control codes."""

import json
from collections.abc import Callable
from functools import partial

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from toolstitch.base.errors import printable
from toolstitch.base.jsonio import Json
from toolstitch.diagnose import wording

_Line = Callable[..., None]
_COLOURS = ("cyan", "magenta", "green", "yellow", "blue", "bright_red")


def print_line(console: Console, *parts: str | tuple[str, str]) -> None:
    styled = (part if isinstance(part, tuple) else (part, "") for part in parts)
    console.print(Text.assemble(*((printable(text), style) for text, style in styled)))


def show(explanation: Json, console: Console) -> None:
    line = partial(print_line, console)
    line((wording.api_title(explanation["api"]), "bold"), " reply: ", (explanation["outcome"], "bold"))
    tells_attempts = wording.has_attempts_to_tell(explanation)
    for attempt in explanation["attempts"]:
        if tells_attempts:
            line((f"Attempt {attempt['attempt']}", "bold"), f": {wording.who_was_asked(attempt)}")
        _show_steps([step for step in explanation["steps"] if step["attempt"] == attempt["attempt"]], line)
        if tells_attempts:
            _show_verdict(attempt, line)
        line()
    _show_result(explanation, line)


def _call_name(number: int | None) -> tuple[str, str]:
    return (f"call {number}", _COLOURS[(number - 1) % len(_COLOURS)]) if number else ("no call", "dim")


def _show_steps(steps: list[Json], line: _Line) -> None:
    for step in steps:
        if step["deltas"] or step["repairs"]:
            line((f"event {step['event']}" if step["upstream"] else "end of body", "dim"))
        for each in step["deltas"]:
            line("  ", json.dumps(each["delta"], ensure_ascii=False))
            line("    -> ", _call_name(each["call"]), (f": {each['why']}", "dim"))
        for repair in step["repairs"]:
            subject = _call_name(repair["call"]) if repair["call"] else "the reply"
            line("  repair ", (repair["rule"], "bold"), " on ", subject)


def _show_verdict(attempt: Json, line: _Line) -> None:
    line((wording.how_it_ended(attempt), "green" if attempt["accepted"] else "red"), f"; {wording.tokens(attempt)}")
    if attempt["error_message"]:
        line("  ", attempt["error_message"])
    for text in attempt["feedback"]:
        line(("  feedback: ", "dim"), text)


def _show_result(explanation: Json, line: _Line) -> None:
    if explanation["rules"] or explanation["outcome"] == "sound":
        line(("Repairs" if explanation["rules"] else "No repair was needed.", "bold"))
    for name, rule in explanation["rules"].items():
        line("  ", (name, "bold"), f": {rule['fault']} {rule['repair']}")
    if explanation["calls"]:
        line(("Calls", "bold"))
    for call in explanation["calls"]:
        said = f" {call['id']} {call['name']}({call['arguments']})"
        line("  ", _call_name(call["call"]), said, (f" {call['state']}", "dim"))
    if error := explanation["error"]:
        line((f"Error {error['code']}", "bold red"), f": {error['message']}")
    else:
        line(("Final message", "bold"))
        for text in wording.final_message(explanation).split("\n"):
            line("  ", text)
    if explanation["captured_otherwise"]:
        line((wording.difference(explanation), "yellow"))


def show_summary(summary: Json, console: Console) -> None:
    columns = wording.columns(summary)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("upstream / model, and fault", overflow="fold")
    for outcome in columns:
        table.add_column(outcome, justify="right")

    def add_row(name: str, row: Json, style: str = "") -> None:
        table.add_row(Text(printable(name)), *(str(row["outcomes"][each] or "-") for each in columns), style=style)

    for model in summary["models"]:
        add_row(wording.who(model), model, "bold")
        for fault in model["faults"]:
            add_row(f"  {fault['fault']}", fault)
    table.add_section()
    add_row("all turns", summary, "bold")
    print_line(console, (wording.headline(summary), "bold"))
    console.print(table)
    print_line(console, wording.cost(summary))
    for each in summary["unread"]:
        print_line(console, ("Not read: ", "yellow"), f"{each['file']}: {each['problem']}")
