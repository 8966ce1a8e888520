"""The input and options that `explain` and `repair` share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, BinaryIO

import click

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_dict, loads
from toolstitch.capture.replay import Saved
from toolstitch.diagnose.saved import as_utf8, read_saved, reply_count
from toolstitch.diagnose.terminal import printable

_PARAMETERS = (
    click.option("--request", type=click.File("rb"), help="The JSON that was sent. Its tools let more be repaired."),
    click.option("--release", type=click.Choice(["live", "hold"]), help="The quirk `release`."),
    click.option("--broken-calls", type=click.Choice(["error", "pass"]), help="The quirk `broken_calls`."),
    click.option("--text-calls", is_flag=True, help="Recover calls written as text. Needs the request's tools."),
)


def saved_input(command: Callable[..., None]) -> Callable[..., None]:
    for parameter in reversed(_PARAMETERS):
        command = parameter(command)
    return command


def load(file: str, request: BinaryIO | None, **quirks: Any) -> Saved:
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
