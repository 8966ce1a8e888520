"""`toolstitch serve`"""

from contextlib import ExitStack
from typing import Any

import click

from toolstitch.cli.options import NEEDS_ONE_SOURCE, ProxyFlags, proxy_flags, reporting_config_errors
from toolstitch.demo import DIALECTS
from toolstitch.server.process.launch import launch


@click.command()
@proxy_flags
def serve(**given: Any) -> None:
    """Run the proxy. Flags win over the file, and SIGHUP reads it again."""
    flags = ProxyFlags(**given)
    if not flags.has_source:
        raise click.UsageError(NEEDS_ONE_SOURCE)
    with reporting_config_errors(), ExitStack() as stack:
        if flags.is_demo:
            flags.start_demo(stack)
            launch(flags.config(), flags.config, models=list(DIALECTS))
            return
        config = flags.config()
        launch(config, flags.config, upstreams=list(config.upstreams))
