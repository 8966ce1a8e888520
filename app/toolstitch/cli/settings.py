"""`toolstitch check` and `toolstitch profiles`: the commands that show settings."""

import json
from pathlib import Path
from typing import Any

import click

from toolstitch.base.jsonio import Json
from toolstitch.cli.options import as_yaml, reporting_config_errors
from toolstitch.config.document import UNTYPED_KEYS, read_document
from toolstitch.config.load import load_document
from toolstitch.config.model import MEMORY_STORE, Config, Upstream, config_schema
from toolstitch.config.profiles import built_in_profiles, find_profile
from toolstitch.config.validation import hidden_patterns, validated
from toolstitch.providers.quirks import Quirks
from toolstitch.server.guards import refuse_open_access
from toolstitch.upstream.headers import looks_secret

_MASK = "****"


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--all", "shows_all", is_flag=True, help="Print the defaults too.")
@click.option("--schema", is_flag=True, help="Print the file's JSON Schema, for editors.")
def check(file: Path | None, shows_all: bool, schema: bool) -> None:
    """Validate a configuration, and print what it and its profiles change. Secrets are masked.

    It warns on standard error of a model pattern that another hides, and of a quirk that another overrides.
    """
    if schema:
        click.echo(json.dumps(config_schema(), indent=2))
        return
    if file is None:
        raise click.UsageError("Give the configuration file.")
    with reporting_config_errors():
        document = read_document(file)
        config = load_document(document)
        refuse_open_access(config)
    click.echo(f"# {file} is valid.")
    click.echo(as_yaml(_shown(config, shows_all)), nl=False)
    for location, problem in hidden_patterns(validated(Config, document.data, document.where)):
        click.echo(f"Warning: {document.where(location)}: {problem}", err=True)
    for name, upstream in config.upstreams.items():
        layers = [upstream.quirks, *map(upstream.quirks.overlaid, upstream.model_quirks.values())]
        for problem in dict.fromkeys(problem for quirks in layers for problem in quirks.without_effect()):
            click.echo(f"Warning: {document.where(('upstreams', name))}: in {name}, {problem}.", err=True)


def _shown(config: Config, shows_all: bool) -> Json:
    # The profiles have been applied to the upstreams.
    shown = config.model_dump(mode="json", exclude={"profiles"}, exclude_defaults=not shows_all)
    shown["upstreams"] = {name: _shown_upstream(each, shows_all) for name, each in config.upstreams.items()}
    if keys := config.server.client_keys:
        shown["server"]["client_keys"] = dict.fromkeys(keys, _MASK) if isinstance(keys, dict) else [_MASK] * len(keys)
    if config.store != MEMORY_STORE:
        scheme, _, rest = config.store.partition("://")
        _, has_login, address = rest.rpartition("@")
        shown["store"] = _without_query(f"{scheme}://{_MASK + '@' if has_login else ''}{address}")
    return shown


def _shown_upstream(upstream: Upstream, shows_all: bool) -> Json:
    shown = upstream.model_dump(mode="json", exclude_defaults=not shows_all)
    quirks = _shown_layer(upstream.quirks)
    replaced = {
        "base_url": _without_query(upstream.base_url),
        "api_key": upstream.api_key and _MASK,
        # Any header may hold a credential, whatever its name.
        "headers": dict.fromkeys(upstream.headers, _MASK),
        "query": {key: value if "version" in key else _MASK for key, value in upstream.query.items()},
        "quirks": {key: quirks.get(key, default) for key, default in shown.get("quirks", {}).items()},
        "model_quirks": {pattern: _shown_layer(layer) for pattern, layer in upstream.model_quirks.items()},
    }
    return {key: replaced.get(key, value) for key, value in shown.items()}


def _shown_layer(quirks: Quirks) -> Json:
    """The quirks that a layer sets, with secrets masked. One that is set to its default counts."""
    shown = quirks.model_dump(mode="json", exclude_unset=True)
    for layer in (shown, *shown.get("api_quirks", {}).values()):
        layer.update({key: _masked(layer[key]) for key in UNTYPED_KEYS if key in layer})
    return shown


def _without_query(url: str) -> str:
    base, _, query = url.partition("?")
    return f"{base}?{_MASK}" if query else base


def _masked(value: Any) -> Any:
    if isinstance(value, dict):
        return {k: _MASK if isinstance(v, str) and looks_secret(k) else _masked(v) for k, v in value.items()}
    return [_masked(each) for each in value] if isinstance(value, list) else value


@click.command()
@click.argument("name", required=False)
def profiles(name: str | None) -> None:
    """List the provider profiles, or show one with what each quirk rests on."""
    known = built_in_profiles()
    if name is None:
        for each, profile in known.items():
            click.echo(f"{each:15}{profile.base_url or '(needs --upstream)':58}{profile.description}")
        return
    with reporting_config_errors():
        profile = find_profile(name, known, Path(), "profiles")
    click.echo(as_yaml(profile.model_dump(mode="json", exclude_unset=True)), nl=False)
