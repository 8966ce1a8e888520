"""`toolstitch repair`"""

import re
import sys
from typing import Any

import click

from toolstitch.base.jsonio import dumps
from toolstitch.capture.replay import Replay
from toolstitch.cli.saved_input import load, saved_input
from toolstitch.diagnose.terminal import printable

# Legal inside JSON strings, but a terminal may obey them.
_C1_CONTROL = re.compile(rb"\xc2([\x80-\x9f])")


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@saved_input
def repair(**source: Any) -> None:
    """Write a saved reply, repaired, to standard output. FILE may be -. Exits with 1 if the turn fails."""
    saved = load(**source)
    replay = Replay(saved)
    output = replay.run()
    supervisor = replay.supervisor
    if supervisor.error and not output:
        output = dumps(saved.api.error_body(supervisor.error, "")) + b"\n"
    sys.stdout.buffer.write(_C1_CONTROL.sub(lambda found: b"\\u%04x" % found[1][0], output))
    sys.stdout.buffer.flush()
    if supervisor.error:
        raise click.ClickException(printable(f"{supervisor.error.code}: {supervisor.error.message}"))
