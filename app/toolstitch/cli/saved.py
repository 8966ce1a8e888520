"""`toolstitch explain` and `toolstitch repair`: the commands that read a saved reply."""

import io
import json
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import click
from rich.console import Console

from toolstitch.base.errors import ToolstitchError, printable
from toolstitch.base.jsonio import Json, as_dict, dumps, loads
from toolstitch.capture.replay import Replay, Saved
from toolstitch.diagnose import explanation, page, terminal
from toolstitch.diagnose.saved import as_utf8, read_saved, reply_count
from toolstitch.diagnose.summary import Folder, read_folder, summarise

_PARAMETERS = (
    click.option("--request", type=click.File("rb"), help="The JSON that was sent. Its tools let more be repaired."),
    click.option("--release", type=click.Choice(["live", "hold"]), help="The quirk `release`."),
    click.option("--broken-calls", type=click.Choice(["error", "pass"]), help="The quirk `broken_calls`."),
    click.option("--text-calls", is_flag=True, help="Recover calls written as text. Needs the request's tools."),
)


def _input_options(command: Callable[..., None]) -> Callable[..., None]:
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command


def _load(file: str, request: BinaryIO | None, **quirks: Any) -> Saved:
    try:
        with click.open_file(file, "rb") as source:
            saved = read_saved(source.read())
        if request:
            _use_request(saved, as_dict(loads(as_utf8(request.read()))))
    except ToolstitchError as error:
        raise click.ClickException(printable(error.message)) from None
    except OSError as error:
        raise click.FileError(file, error.strerror) from None
    except ValueError as problem:
        raise click.ClickException(f"--request is not JSON: {problem}.") from None
    if quirks["text_calls"] and not saved.facts.tools.all_names():
        raise click.UsageError("--text-calls takes only tools that were offered, so it needs --request.")
    if (count := reply_count(saved)) > 1:
        click.echo(f"The input holds {count} replies. Only the first is read.", err=True)
    given = {name: value for name, value in quirks.items() if value}
    saved.policy = replace(saved.policy, **given)
    for attempt in saved.attempts:
        attempt.policy = replace(attempt.policy, **given)
    return saved


def _use_request(saved: Saved, request: Json) -> None:
    if any(attempt.api is not saved.api or attempt.aliases for attempt in saved.attempts):
        raise click.UsageError("--request does not fit this capture, whose request was rewritten. It has its own.")
    saved.facts = saved.api.facts({**request, "stream": saved.facts.stream})
    for attempt in saved.attempts:
        attempt.facts = saved.facts


@click.command()
@click.argument("file", type=click.Path(exists=True, allow_dash=True))
@_input_options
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
        found = summarise(folder)
        render, show = partial(page.render_summary_page, folder=folder), terminal.show_summary
    else:
        found, render, show = explanation.explain(_load(file, **options)), page.render_page, terminal.show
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
        raise click.ClickException(printable(said))
    return folder


# Legal inside JSON strings, but a terminal may obey them.
_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@_input_options
def repair(**source: Any) -> None:
    """Write a saved reply, repaired, to standard output. FILE may be -. Exits with 1 if the turn fails."""
    saved = _load(**source)
    replay = Replay(saved)
    output = replay.run()
    supervisor = replay.supervisor
    if supervisor.error and not output:
        output = dumps(saved.api.error_body(supervisor.error, "")) + b"\n"
    sys.stdout.buffer.write(_C1_CONTROL.sub(lambda found: b"\\u%04x" % found[1][0], output))
    sys.stdout.buffer.flush()
    if supervisor.error:
        raise click.ClickException(printable(f"{supervisor.error.code}: {supervisor.error.message}"))
