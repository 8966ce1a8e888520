"""`toolstitch run`"""

import logging
import os
import shlex
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from toolstitch.cli.child import exit_as, run_to_its_end
from toolstitch.cli.environment import inherited_upstreams, pointed_at, with_keys_kept_home
from toolstitch.cli.options import NEEDS_ONE_SOURCE, ProxyFlags, flag, is_typed, proxy_flags, reporting_config_errors
from toolstitch.config.document import ConfigError
from toolstitch.config.model import Config
from toolstitch.diagnose.terminal import printable
from toolstitch.diagnose.wording import counted
from toolstitch.report.log import is_noise, log_handler, logger
from toolstitch.report.turn import TurnOutcome, TurnReport
from toolstitch.server.app import create_app
from toolstitch.server.guards import refuse_open_access
from toolstitch.server.process.listener import in_background

# What `run` says once its command has ended.

_MOST_WARNINGS = 10
_NO_REQUEST = (
    "toolstitch: no request came. If the command takes its base URL from a file and not from OPENAI_BASE_URL or "
    "ANTHROPIC_BASE_URL, fix the port with --port, and put the proxy's address in that file."
)


class _Warnings(logging.Handler):
    """Keeps each of the log's hints once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        is_about_a_request = "status" in getattr(record, "fields", {})
        if not (is_about_a_request or is_noise(record)) and len(self.messages) < _MOST_WARNINGS:
            self.messages[record.getMessage().strip()] = None


class RunReport:
    def __init__(self) -> None:
        self.warnings = _Warnings()
        self._requests = 0
        self._outcomes: Counter[str] = Counter()
        self._repairs: Counter[str] = Counter()
        self._cures: Counter[str] = Counter()
        self._saved_from: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._further_attempts = 0
        self._last_upstream_message = ""
        self._has_captures = False

    def count(self, report: TurnReport) -> None:
        self._requests += 1
        self._repairs.update(report.repairs)
        self._cures.update(report.cures)
        self._further_attempts += len(report.attempts[1:])
        self._has_captures = self._has_captures or bool(report.capture)
        if report.outcome:
            self._outcomes[report.outcome] += 1
        if report.outcome == TurnOutcome.SAVED:
            self._saved_from.update(attempt["cause"] for attempt in report.attempts if attempt["cause"])
        if report.error:
            self._failures[report.error] += 1
            self._last_upstream_message = report.upstream_message or self._last_upstream_message

    def lines(self, captures: Path | None) -> list[str]:
        details = {
            "repaired": _listed(self._repairs),
            "refusals cured": _listed(self._cures),
            "saved from": _listed(self._saved_from),
            "asked again": counted(self._further_attempts, "time") if self._further_attempts else "",
            "errors": _listed(self._failures),
            "the upstream last said": self._last_upstream_message,
            "to see each": f"toolstitch explain {shlex.quote(str(captures))}" if self._has_captures else "",
        }
        lines = [self._headline(), *(f"  {label}: {text}" for label, text in details.items() if text)]
        lines += [f"  warning: {message}" for message in self.warnings.messages]
        return list(map(printable, lines))

    def _headline(self) -> str:
        if not self._requests:
            return _NO_REQUEST
        if not self._outcomes:
            return f"toolstitch: {counted(self._requests, 'request')}, and no turn of a model."
        outcomes = ", ".join(f"{self._outcomes[each]} {each}" for each in TurnOutcome if self._outcomes[each])
        return f"toolstitch: {counted(self._outcomes.total(), 'turn')}: {outcomes}."


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common())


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
        status = run_to_its_end(command, pointed_at(address, config, os.environ, is_inherited=not flags.has_source))
    for line in report.lines(config.server.capture):
        click.echo(line, err=True)
    exit_as(status)


def _start(config: Config, report: RunReport, stack: ExitStack) -> str:
    refuse_open_access(config)
    app = create_app(config)
    app.state.service.proxy.observers.append(report.count)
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
