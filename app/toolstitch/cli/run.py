"""`toolstitch run`

The command starts as soon as the port listens. The proxy itself is loaded while the command does its own start-up.
"""

import asyncio
import logging
import os
import re
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import click

from toolstitch.cli.child import exit_as, require, run_to_its_end
from toolstitch.cli.environment import inherited_upstreams, pointed_at, with_keys_kept_home, with_no_keys
from toolstitch.cli.launch import Launch
from toolstitch.cli.options import NEEDS_ONE_SOURCE, ProxyFlags, flag, is_typed, proxy_flags, reporting_config_errors
from toolstitch.cli.recipes import Agent, agent_in, recipes
from toolstitch.cli.servers import USUAL_PORTS, Sizes, local_servers
from toolstitch.cli.summary import Summary
from toolstitch.config.document import ConfigError
from toolstitch.config.model import MEMORY_STORE, Config
from toolstitch.server.process.address import address_of, listen
from toolstitch.upstream.connections import transport_for

# A file that also serves a team names an address that is taken, or open to others.
_PRIVATE = {"host": "127.0.0.1", "port": 0}
_NO_AGENT = "none"


def _tokens(_context: click.Context, _option: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if not (found := re.fullmatch(r"([1-9]\d{0,8})([kK]?)", value, re.ASCII)):
        raise click.BadParameter("give a number of tokens, such as 65536 or 64k.")
    return int(found[1]) * (1024 if found[2] else 1)


def _agent_name(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value not in (None, _NO_AGENT, *recipes()):
        raise click.BadParameter(f"give one of {', '.join(recipes())}, or {_NO_AGENT}.")
    return value


@click.command(context_settings={"allow_interspersed_args": False}, options_metavar="[OPTIONS] --")
@flag("--model", metavar="NAME", help="The agent's model, if the upstream has several.")
@flag("--window", callback=_tokens, metavar="TOKENS", help="Its context window, if the upstream does not say.")
@flag("--max-tokens", callback=_tokens, metavar="TOKENS", help="The most that it is to write in one turn.")
# It has no variable, which a command that the agent starts would inherit.
@click.option(
    "--agent", "agent_name", callback=_agent_name, metavar="NAME", help="The agent that a script starts, or none."
)
@proxy_flags
@flag("--log-file", type=click.Path(path_type=Path), metavar="FILE", help="Append the proxy's log to this file.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED, metavar="COMMAND...")
def run(
    command: Sequence[str],
    model: str | None,
    window: int | None,
    max_tokens: int | None,
    agent_name: str | None,
    log_file: Path | None,
    **given: Any,
) -> None:
    """Run an agent or any command through a proxy of its own, and then say what was repaired.

    A known agent is set up for this run, with its model and that model's window. Any command finds the proxy in
    OPENAI_BASE_URL and ANTHROPIC_BASE_URL. If no flag names the provider, what those held before does, or else a
    model server on this machine. Exits with the command's status.
    """
    flags = ProxyFlags(**given)
    if is_typed("workers") and given["workers"] != 1:
        raise click.UsageError("`run` has one worker. For more, use `toolstitch serve`.")
    flags.server = {**_PRIVATE, **flags.server, "workers": 1}
    summary = Summary()
    with reporting_config_errors(), ExitStack() as stack:
        agent = None if agent_name == _NO_AGENT else agent_in(command, os.environ, agent_name)
        if agent and not agent.asks_a_model:
            agent, summary.if_no_request = None, "That command asks no model."
        if agent:
            require(command[0])
        config, is_inherited = _config(flags, (agent and agent.typed_model) or model, summary, stack)
        log = _opened(log_file) if log_file else None
        # The log stays off the terminal, which is the command's.
        logging.basicConfig(level=logging.WARNING, handlers=[summary], force=True)
        logging.captureWarnings(True)
        listener = stack.enter_context(listen(config.server.host, config.server.port))
        address = address_of(listener).replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
        environment = pointed_at(address, config, os.environ, is_inherited)

        is_told = any(map(is_typed, ("model", "window", "max_tokens")))
        values = None
        if agent and (is_told or agent_name or not _is_set_up_already(agent, config.server.port, summary)):
            launch = Launch(agent, config, model, Sizes(window, max_tokens), is_inherited, summary.say, summary.warn)
            values, config = launch.values(address), launch.config
        elif is_told:
            summary.warn("--model, --window and --max-tokens have no effect, since the command starts no known agent")

        start_the_proxy = cache(partial(_start, config, listener, summary, log, stack))
        if config.server.capture or config.store != MEMORY_STORE or config.server.host != _PRIVATE["host"]:
            # A mistake in these must stop the run before the command has done anything.
            start_the_proxy()
        if agent and values:
            summary.if_no_request = agent.recipe.if_no_request
            if config.server.shows_the_page:
                summary.say(f"what it does shows at {address}/")
            # This comes last, since a signal before the command's start would leave the folder behind.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="toolstitch-", ignore_cleanup_errors=True))
            command, variables = agent.set_up(values, Path(folder))
            environment.update(variables)
            # The agent's shell commands would show it to the model.
            environment.pop("TOOLSTITCH_API_KEY", None)
        status = run_to_its_end(command, environment, meanwhile=start_the_proxy)
    for line in summary.lines(config.server.capture, status):
        click.echo(line, err=True)
    exit_as(status)


def _config(flags: ProxyFlags, model: str | None, summary: Summary, stack: ExitStack) -> tuple[Config, bool]:
    """The configuration, and whether its upstreams are those of the shell's variables."""
    inherited = {} if flags.has_source else inherited_upstreams(os.environ)
    if flags.is_demo:
        flags.start_demo(stack)
    elif not flags.has_source:
        flags.base_urls = {**inherited} or {"local": _local_server(model, summary)}
    is_found = summary.is_keyless_on_purpose = not (flags.has_source or inherited)
    config = with_no_keys(flags.config()) if is_found else with_keys_kept_home(flags.config(), os.environ)
    for upstream in config.upstreams.values():
        # It opens no connection, and finds a mistake in the certificates or the outbound proxy.
        transport_for(upstream)
    return config, bool(inherited)


def _local_server(model: str | None, summary: Summary) -> str:
    if is_typed("api_key"):
        raise click.UsageError("--api-key needs --upstream URL or --profile NAME, to say whose key it is.")
    found = asyncio.run(local_servers())
    if not found:
        ports = ", ".join(map(str, USUAL_PORTS))
        raise click.UsageError(
            f"No server on this machine lists a model on a usual port ({ports}). "
            f"{NEEDS_ONE_SOURCE} OPENAI_BASE_URL would do too, but is not set."
        )
    url = next((url for url, server in found.items() if model and server.lists(model)), next(iter(found)))
    profile = found[url].profile
    others = ", ".join(each for each in found if each != url)
    summary.say(
        f"found {profile or 'a model server'} at {url}; it is sent no key"
        + (f". For another, add --upstream: {others}" if others else "")
    )
    return url


def _is_set_up_already(agent: Agent, port: int, summary: Summary) -> bool:
    place = agent.place_that_names(port) if port else ""
    if place:
        summary.say(f"{agent.recipe.title} is left as you set it up, since {place} names this port")
        summary.if_no_request = f"{place} may not be what {agent.recipe.title} uses. With --model, `run` sets it up."
    return bool(place)


def _opened(log_file: Path) -> int:
    try:
        return os.open(log_file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise ConfigError(f"{log_file}: cannot hold the log: {error.strerror}.") from None


def _start(config: Config, listener: socket.socket, summary: Summary, log: int | None, stack: ExitStack) -> None:
    from toolstitch.report.log import is_noise, log_handler, logger
    from toolstitch.server.app import create_app
    from toolstitch.server.guards import refuse_open_access
    from toolstitch.server.process.listener import in_thread

    refuse_open_access(config)
    summary.addFilter(lambda record: not is_noise(record))
    if log is not None:
        logging.getLogger().addHandler(log_handler(config.server.log_format, log))
        logger.setLevel(logging.INFO)
    app = create_app(config)
    app.state.service.proxy.observers.append(summary.count)
    stack.enter_context(in_thread(app, listener))
