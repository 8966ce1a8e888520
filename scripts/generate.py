"""Rewrite the generated parts of the docs, and config.schema.json. A test fails when they have drifted."""

import json
import re
from collections.abc import Container, Iterable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import BaseModel, ByteSize

from toolstitch.cli import main
from toolstitch.cli.recipes import Recipe, recipes
from toolstitch.config import model
from toolstitch.config.model import config_schema
from toolstitch.config.profiles import built_in_families, built_in_profiles
from toolstitch.model.rules import Rule
from toolstitch.providers.quirks import Quirks, RequestQuirks

ROOT = Path(__file__).resolve().parent.parent
MARKED = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- /generated -->)", re.DOTALL)


def table(head: list[str], rows: Iterable[Iterable[str]]) -> str:
    lines = [head, ["---"] * len(head), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)


def shown(value: Any) -> str:
    if isinstance(value, ByteSize):
        return f"`{value >> 20}MiB`"
    is_word = isinstance(value, str) and value.strip()
    return f"`{value if is_word else json.dumps(value)}`"


def keys_of(section: type[BaseModel], but: Container[str] = ()) -> str:
    rows = []
    for name, field in section.model_fields.items():
        if not field.description or name in but:
            continue
        others = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        choices = "".join(f", or {shown(other)}" for other in others if other != field.default)
        is_unset = field.is_required() or isinstance(field.default, BaseModel) or field.default in (None, "", [], {})
        rows.append([f"`{name}`", "" if is_unset else shown(field.default) + choices, field.description])
    return table(["Key", "Default", "Meaning"], rows)


def profiles() -> str:
    rows = (
        [f"`{name}`", profile.description, ", ".join(map(shown, profile.hosts))]
        for name, profile in built_in_profiles().items()
    )
    return table(["Profile", "For", "Picked by the host"], rows)


def families() -> str:
    rows = (
        [f"`{name}`", family.description, ", ".join(map(shown, family.model_quirks))]
        for name, family in built_in_families().items()
    )
    return table(["Family", "For", "Models"], rows)


def commands() -> str:
    parent, sections = click.Context(main, info_name="toolstitch", terminal_width=110, **main.context_settings), []
    for name in main.list_commands(parent):
        command = main.get_command(parent, name)
        sections.append(f"### {name}\n\n```text\n{command.get_help(click.Context(command, parent, name))}\n```\n")
    return "\n".join(sections)


def agents() -> str:
    def row(recipe: Recipe) -> list[str]:
        options = (f"{each}=" if " " in each else each for each in recipe.model_options if "--config" not in each)
        named_by = ", ".join(map(shown, [*options, *recipe.model_variables]))
        window = f"{recipe.least_window:,}"
        return [recipe.title, shown(recipe.commands[0]), recipe.tried, recipe.api.title(), window, named_by]

    head = ["Agent", "Command", "Version tried", "API", "Least window", "Its own ways to name a model"]
    return table(head, map(row, recipes().values()))


def agent_settings() -> str:
    sections = []
    for recipe in recipes().values():
        layers = (recipe.always, recipe.on_other_models, recipe.without_search)
        told = {
            "flags": [group[0] for layer in layers for group in layer.get("arguments", ())],
            "variables": [name for layer in layers for name in layer.get("environment", ())],
            "temporary files": [name for layer in layers for name in layer.get("files", ())],
        }
        kinds = (f"{kind} {', '.join(map(shown, dict.fromkeys(names)))}" for kind, names in told.items() if names)
        lines = [
            f"[Its recipe](../app/toolstitch/cli/agents/{recipe.name}.yaml) sets: {'; '.join(kinds)}.",
            *recipe.notes,
            *([f"In a small window: {recipe.if_small}"] if recipe.if_small else []),
            f"If no request comes: {recipe.if_no_request}",
        ]
        sections.append(f"### {recipe.title}\n\n" + "".join(f"- {line}\n" for line in lines))
    return "\n".join(sections)


PARTS = {
    "agents": agents,
    "agent_settings": agent_settings,
    "quirks": lambda: keys_of(Quirks, but=RequestQuirks.model_fields),
    "request_quirks": lambda: keys_of(RequestQuirks),
    "families": families,
    "profiles": profiles,
    "commands": commands,
    "rules": lambda: table(
        ["Name", "What was wrong", "What is done"], ([f"`{r.slug}`", r.fault, r.repair] for r in Rule)
    ),
    **{
        section.__name__.lower(): lambda section=section: keys_of(section)
        for section in (model.Config, model.Server, model.Upstream, model.Timeouts, model.Limits, model.Profile)
    },
}


def generated() -> dict[Path, str]:
    files = {ROOT / "config.schema.json": json.dumps(config_schema(), indent=2) + "\n"}
    for page in sorted((ROOT / "docs").glob("*.md")):
        files[page] = MARKED.sub(lambda part: part[1] + PARTS[part[2]]() + part[3], page.read_text(encoding="utf-8"))
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
