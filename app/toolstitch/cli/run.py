"""`toolstitch run`"""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from toolstitch.cli.child import exit_as, run_to_its_end
from toolstitch.cli.child_environment import inherited_upstreams, pointed_at, with_keys_kept_home
from toolstitch.cli.options import flag, reporting_config_errors
from toolstitch.cli.proxy_flags import NEEDS_ONE_SOURCE, ProxyFlags, is_typed, proxy_flags
from toolstitch.cli.run_report import RunReport
from toolstitch.config.document import ConfigError
from toolstitch.config.model import Config
from toolstitch.exchange.log import logger
from toolstitch.server.app import create_app
from toolstitch.server.guards import refuse_open_access
from toolstitch.server.log import log_handler
from toolstitch.server.process.listener import in_background
from toolstitch.server.process.profile_hint import hint_at_profiles

# A file that also serves a team names an address that is taken, or open to others.
_PRIVATE = {"host": "127.0.0.1", "port": 0}


@click.command(context_settings={"allow_interspersed_args": False}, options_metavar="[OPTIONS] --")
@proxy_flags
@flag("--log-file", type=click.Path(path_type=Path), metavar="FILE", help="Append the proxy's log to this file.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="COMMAND...")
def run(command: tuple[str, ...], log_file: Path | None, **given: Any) -> None:
    """Run a command through a proxy of its own, and then say what was repaired.

    The command finds the proxy in OPENAI_BASE_URL and ANTHROPIC_BASE_URL. If no flag names the provider, what
    those held before does. Exits with the command's status.
    """
    flags = ProxyFlags(**given)
    if is_typed("workers") and given["workers"] != 1:
        raise click.UsageError("`run` has one worker. For more, use `toolstitch serve`.")
    flags.server = {**_PRIVATE, **flags.server, "workers": 1}
    report = RunReport()
    with reporting_config_errors(), ExitStack() as stack:
        if flags.is_demo:
            flags.start_demo(stack)
        elif not flags.has_source:
            flags.base_urls = {**inherited_upstreams(os.environ)}
        if not flags.base_urls:
            raise click.UsageError(f"{NEEDS_ONE_SOURCE} OPENAI_BASE_URL would do too, but is not set.")
        config = with_keys_kept_home(flags.config(), os.environ)
        _keep_the_log_off_the_terminal(report, log_file, config.server.log_format)
        address = _start(config, report, stack)
        if given["upstream"]:
            hint_at_profiles(config)
        status = run_to_its_end(command, pointed_at(address, config, os.environ, is_inherited=not flags.has_source))
    for line in report.lines(config.server.capture):
        click.echo(line, err=True)
    exit_as(status)


def _start(config: Config, report: RunReport, stack: ExitStack) -> str:
    refuse_open_access(config)
    app = create_app(config)
    app.state.service.observers.append(report.count)
    address = stack.enter_context(in_background(app, config.server.host, config.server.port))
    return address.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def _keep_the_log_off_the_terminal(report: RunReport, log_file: Path | None, log_format: str) -> None:
    handlers: list[logging.Handler] = [report.warnings]
    if log_file:
        try:
            handlers.append(log_handler(log_format, os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)))
        except OSError as error:
            raise ConfigError(f"{log_file}: cannot hold the log: {error.strerror}.") from None
        logger.setLevel(logging.INFO)
    logging.basicConfig(level=logging.WARNING, handlers=handlers, force=True)
    logging.captureWarnings(True)
