"""Flags that several commands share, and how flags become a configuration."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click
import yaml
from click.core import ParameterSource

from toolstitch.base.jsonio import Json
from toolstitch.config.document import ConfigError
from toolstitch.config.load import build_config, load_file, on_the_command_line, parse_quirks, with_quirks
from toolstitch.config.model import Config, Server
from toolstitch.config.validation import validated

Command = TypeVar("Command", bound=Callable[..., Any])


def flag(name: str, *aliases: str, **settings: Any) -> Callable[[Command], Command]:
    """An option that can also be set as TOOLSTITCH_<NAME>."""
    variable = "TOOLSTITCH_" + name.removeprefix("--").replace("-", "_").upper()
    return click.option(name, *aliases, envvar=variable, show_envvar=True, **settings)


def quirk_flag(command: Command) -> Command:
    about = "Set a quirk, such as text_calls=true. Repeatable."
    return flag("--quirk", "quirks", multiple=True, metavar="KEY=VALUE", help=about)(command)


def given(**values: Any) -> Json:
    """The values that the user set."""
    return {key: value for key, value in values.items() if value not in (None, "", (), []) and value is not False}


def config_for(base_urls: Mapping[str, str | None], profile: str | None, api_key: str | None) -> Config:
    upstreams = {name: given(base_url=url, profile=profile, api_key=api_key) for name, url in base_urls.items()}
    return build_config({"upstreams": upstreams})


def as_yaml(data: Json) -> str:
    return yaml.safe_dump(data, sort_keys=False, width=110, allow_unicode=True)


@contextmanager
def reporting_config_errors() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise click.ClickException(str(error)) from None


NEEDS_ONE_SOURCE = "Give --upstream URL or --profile NAME (or both), or else --config FILE, or else --demo."


def _port(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    """Ignore TOOLSTITCH_PORT=tcp://..., which Kubernetes sets in every pod that sees a Service named toolstitch."""
    return None if value and value.startswith("tcp://") else value


_FLAGS = (
    flag("--upstream", metavar="URL", help="The provider's base URL, such as http://localhost:8000/v1."),
    flag("--profile", metavar="NAME", help="A provider's quirks and base URL; see `toolstitch profiles`."),
    quirk_flag,
    flag("--api-key", metavar="KEY", help="The provider's key. Without it, the client's own is passed on."),
    flag("--pass-client-key", is_flag=True, help="Pass the client's key on where it would be kept back."),
    flag("--pass-claude-sign-in", is_flag=True, help="Pass a claude.ai sign-in on to a host that is not Anthropic's."),
    flag("--config", "config_file", type=click.Path(path_type=Path), metavar="FILE", help="A YAML configuration."),
    flag("--demo", is_flag=True, help="Serve a built-in upstream that speaks broken dialects."),
    flag("--host", metavar="ADDRESS", help="The address to listen on (127.0.0.1)."),
    flag("--port", callback=_port, metavar="INTEGER", help="The port to listen on (8787; for `run`, a free one)."),
    flag(
        "--client-key", "client_keys", multiple=True, metavar="KEY", help="A key that clients must present. Repeatable."
    ),
    flag("--allow-open-access", is_flag=True, help="Start off loopback with a stored key and no client key."),
    flag("--workers", type=int, help="Processes to run (1)."),
    flag("--store", metavar="URL", help="A Redis URL, for a store that workers and replicas share."),
    flag("--capture", metavar="DIR", help="Save each turn that had a fault."),
    flag("--log-format", type=click.Choice(["text", "json"]), help="The form of the log (text)."),
)


def proxy_flags(command: Command) -> Command:
    for add in reversed(_FLAGS):
        command = add(command)
    return command


def is_typed(parameter: str) -> bool:
    """Whether a flag is on the command line, and not only in the environment."""
    return click.get_current_context().get_parameter_source(parameter) is ParameterSource.COMMANDLINE


class ProxyFlags:
    """The flags that `serve` and `run` share, and the configuration that they mean."""

    def __init__(
        self,
        upstream: str | None,
        profile: str | None,
        quirks: tuple[str, ...],
        api_key: str | None,
        pass_client_key: bool,
        pass_claude_sign_in: bool,
        config_file: Path | None,
        demo: bool,
        store: str | None,
        **server: Any,
    ) -> None:
        sources = sum(map(bool, (upstream or profile, config_file, demo)))
        if sources > 1:
            raise click.UsageError(NEEDS_ONE_SOURCE)
        # As a variable it may be there for the file to read.
        if config_file and is_typed("api_key"):
            raise click.UsageError("--api-key does not go with --config. Set api_key in the file.")
        self.has_source = bool(sources)
        self.is_demo = demo
        self.config_file = config_file
        self.base_urls = {"default": upstream}
        self.server: Json = given(**server)
        self._profile = profile
        self._quirks = quirks
        self._api_key = api_key
        self._store = store
        self._for_every_upstream = given(pass_client_key=pass_client_key, pass_claude_sign_in=pass_claude_sign_in)

    def start_demo(self, stack: ExitStack) -> None:
        from toolstitch.demo import demo_upstream
        from toolstitch.server.process.listener import in_background

        self.base_urls = {"demo": stack.enter_context(in_background(demo_upstream())) + "/v1"}
        self._api_key = None

    def config(self) -> Config:
        """Build the configuration, reading its files anew."""
        if self.config_file:
            config = load_file(self.config_file)
        else:
            config = config_for(self.base_urls, self._profile, self._api_key)
        server = validated(Server, {**dict(config.server), **self.server}, on_the_command_line)
        upstreams = {name: each.model_copy(update=self._for_every_upstream) for name, each in config.upstreams.items()}
        changes = given(store=self._store, server=server, upstreams=upstreams)
        config = validated(Config, {**dict(config), **changes}, on_the_command_line)
        return with_quirks(config, parse_quirks(self._quirks))
