"""From a file or from flags to a checked configuration, with its profiles applied."""

import json
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from toolstitch.base.errors import quoted
from toolstitch.base.jsonio import Json
from toolstitch.config.document import ConfigError, Document, Location, read_document
from toolstitch.config.model import Config
from toolstitch.config.profiles import with_profiles
from toolstitch.config.validation import validated
from toolstitch.providers.quirks import Quirks


def load_file(path: Path, environ: Mapping[str, str] = os.environ) -> Config:
    return load_document(read_document(path, environ))


def load_document(document: Document) -> Config:
    path = Path(document.source)
    if not isinstance(document.data, dict):
        raise ConfigError(f"{path}:1: the file must be a mapping with the key `upstreams`. See config.example.yaml.")
    return build_config(document.data, document.where, path.parent)


def on_the_command_line(_: Location) -> str:
    return "flags"


def build_config(data: Json, where: Callable[[Location], str] = on_the_command_line, folder: Path = Path()) -> Config:
    """Check plain data, and apply its profiles. `where` names a key's place for an error."""
    config = validated(Config, data, where)
    _check_fallbacks(config, where)
    return with_profiles(config, where, folder)


def _check_fallbacks(config: Config, where: Callable[[Location], str]) -> None:
    for name, upstream in config.upstreams.items():
        for at, entry in enumerate(upstream.fallback):
            place = f"{where(('upstreams', name, 'fallback', at))}: upstreams.{name}.fallback"
            if entry.upstream not in config.upstreams:
                known = ", ".join(config.upstreams)
                raise ConfigError(f"{place} names {quoted(entry.upstream)}, but the upstreams are {known}.")
            if entry.upstream == name and entry.model is None:
                raise ConfigError(f"{place} names the upstream itself. Give the entry a `model`, or remove it.")


_LISTS = frozenset(name for name, field in Quirks.model_fields.items() if isinstance(field.default, list))
_MAPPINGS = frozenset(name for name, field in Quirks.model_fields.items() if isinstance(field.default, dict))


def parse_quirks(flags: Iterable[str]) -> Quirks:
    """Read `--quirk KEY=VALUE` flags.

    A value is YAML, as in the file. Dots in a key lead into a mapping, and a list needs no brackets.
    """
    data: Json = {}
    for flag in flags:
        key, _, value = (part.strip() for part in flag.partition("="))
        if not (key and value):
            raise ConfigError("--quirk takes KEY=VALUE, such as text_calls=true.")
        if key in _MAPPINGS and not value.startswith("{"):
            raise ConfigError(f"--quirk: {key} is a mapping. Write {key}.NAME=VALUE, or '{key}={{NAME: VALUE}}'.")
        _merge(data, _parsed(key, value), key)
    return validated(Quirks, data, lambda _: "--quirk")


def _parsed(key: str, value: str) -> Any:
    path = key.split(".")
    if path[-1] in _LISTS and not value.startswith("["):
        value = f"[{value}]"
    keys = "".join(f"{' ' * depth}{json.dumps(name)}:\n" for depth, name in enumerate(path))
    text = keys + " " * len(path) + value
    try:
        return Document("--quirk", text.encode(errors="surrogateescape"), os.environ).data
    except ConfigError as error:
        # Its line number is of a text that the user never saw.
        raise ConfigError(f"--quirk {quoted(key)}: {str(error).partition(': ')[2]}") from None


def _merge(data: Json, more: Json, key: str) -> None:
    for name, value in more.items():
        if name not in data:
            data[name] = value
        elif isinstance(value, dict) and isinstance(data[name], dict):
            _merge(data[name], value, key)
        else:
            raise ConfigError(f"--quirk: {quoted(key)} is given twice. Give it once; a list is written a,b.")


def with_quirks(config: Config, quirks: Quirks) -> Config:
    """Set these quirks for every upstream and model, whatever the file and the profiles say."""
    upstreams = {name: upstream.with_own_quirks(quirks) for name, upstream in config.upstreams.items()}
    return config.model_copy(update={"upstreams": upstreams})
