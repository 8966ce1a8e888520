"""`toolstitch probe`"""

import asyncio
import shlex
from collections.abc import Callable

import click

from toolstitch.base.errors import ToolstitchError, printable
from toolstitch.cli.options import as_yaml, config_for, flag, given, quirk_flag, reporting_config_errors
from toolstitch.config.load import parse_quirks, with_quirks
from toolstitch.config.model import Config
from toolstitch.diagnose.probe import Probe, as_flags
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.provider import Provider

_NAME = "default"


@click.command()
@flag("--upstream", metavar="URL", help="The provider's base URL.")
@flag("--profile", metavar="NAME", help="A profile to start from.")
@quirk_flag
@flag("--model", required=True, metavar="NAME", help="The model to ask.")
@flag("--api-key", metavar="KEY", help="The provider's key.")
@click.option(
    "--max-tokens", type=click.IntRange(min=16), default=1024, metavar="N", help="The cap on each reply (1024)."
)
def probe(
    upstream: str | None, profile: str | None, quirks: tuple[str, ...], model: str, api_key: str | None, max_tokens: int
) -> None:
    """Find a provider's routes, run a few small tool loops, and print the configuration to use.

    It sends six short requests, and up to about twenty if the provider rejects some. Progress goes to standard
    error and the YAML to standard output. Exits with 1 if a loop cannot be made to work.
    """
    if not (upstream or profile):
        raise click.UsageError("Give --upstream URL or --profile NAME.")

    def say(text: str) -> None:
        click.echo(printable(text.replace(api_key, "****") if api_key and len(api_key) > 5 else text), err=True)

    try:
        with reporting_config_errors():
            given_quirks = parse_quirks(quirks)
            config = with_quirks(config_for({_NAME: upstream}, profile, api_key), given_quirks)
            found = asyncio.run(_run(config, model, max_tokens, say))
    except ToolstitchError as error:
        say(f"Error: {error.message}")
        raise SystemExit(1) from None
    if found.repairs or not found.problems:
        say("Faults that the proxy repairs by itself:" if found.repairs else "The replies needed no repair.")
    for rule in found.repairs:
        say(f"  {rule.slug}: {rule.fault}")
    for problem in found.problems:
        say(f"Not solved: {problem}")
    if found.quirks:
        say("With no file, add: " + " ".join(f"--quirk {shlex.quote(each)}" for each in as_flags(found.quirks)))
    key = "${TOOLSTITCH_API_KEY}" if api_key else None
    if key:
        say("The configuration reads the key from the variable TOOLSTITCH_API_KEY.")
    every_quirk = {**given_quirks.model_dump(mode="json", exclude_unset=True), **found.quirks}
    settings = given(
        profile=config.upstreams[_NAME].profile, base_url=upstream, api_key=key, quirks=every_quirk or None
    )
    click.echo(as_yaml({"upstreams": {_NAME: settings}}), nl=False)
    if found.problems:
        raise SystemExit(1)


async def _run(config: Config, model: str, max_tokens: int, say: Callable[[str], None]) -> Probe:
    settings = config.upstreams[_NAME]
    provider = Provider(_NAME, settings, config.limits, transport_for(settings))
    try:
        await provider.recognise()
        found = Probe(provider, model, max_tokens, say)
        await found.run()
    finally:
        await provider.close()
    return found
