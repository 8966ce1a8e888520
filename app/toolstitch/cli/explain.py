"""`toolstitch explain`"""

import io
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click
from rich.console import Console

from toolstitch.base.jsonio import Json
from toolstitch.cli.saved_input import load, saved_input
from toolstitch.diagnose import explanation, page, terminal
from toolstitch.diagnose.summary import Folder, read_folder, summarise
from toolstitch.diagnose.summary_page import render_summary_page
from toolstitch.diagnose.terminal import show_summary


@click.command()
@click.argument("file", type=click.Path(exists=True, allow_dash=True))
@saved_input
@click.option("--json", "as_json", is_flag=True, help="Print the explanation as JSON.")
@click.option(
    "--html",
    type=click.File("wb"),
    is_flag=False,
    flag_value="-",
    metavar="[PAGE]",
    help="Write one self-contained page, to PAGE or to standard output.",
)
def explain(file: str, as_json: bool, html: BinaryIO | None, **options: Any) -> None:
    """Show which call each delta of a saved reply went to, and each repair. FILE may be -.

    Given a folder of captures, sum them up by upstream, model and fault.
    """
    render: Callable[[Json], str]
    show: Callable[[Json, Console], None]
    if file != "-" and Path(file).is_dir():
        folder = _read_folder(Path(file), options)
        found, render, show = summarise(folder), partial(render_summary_page, folder=folder), show_summary
    else:
        found, render, show = explanation.explain(load(file, **options)), page.render_page, terminal.show
    if html:
        html.write(render(found).encode())
    if as_json:
        click.echo(json.dumps(found, indent=2))
    if not (html or as_json):
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")
        show(found, Console(highlight=False, soft_wrap=True))


def _read_folder(path: Path, options: dict[str, Any]) -> Folder:
    for name, value in options.items():
        if value:
            raise click.UsageError(f"--{name.replace('_', '-')} is for one file, not for a folder.")
    folder = read_folder(path)
    if not folder.captures:
        problems = [f"{name}: {problem}" for name, problem in folder.unread.items()][:1]
        said = " ".join((f"{path} holds no capture. `serve --capture DIR` saves them.", *problems))
        raise click.ClickException(terminal.printable(said))
    return folder
