"""The agents that `run` knows, each from its file in agents/: how one is recognised, and how it is set up.

In a recipe, `<name>` stands for a value. Alone, it keeps the value's type, and `<name:toml>` quotes it. An entry or a
group of arguments is left out if one of its values is unknown. A variable or a file that is no string becomes JSON.
"""

import json
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from string import Template
from typing import Any, NamedTuple

import yaml

from toolstitch.base.jsonio import Json, as_dict, as_str
from toolstitch.config.document import QUICK_LOADER, ConfigError

_PLACEHOLDER = re.compile(r"<([a-z_]+)(:toml)?>")
_STRING = r'("(?:[^"\\]|\\.)*")'
# Most agents allow these in JSON: comments, and a comma at the end.
_NOT_JSON = (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[\]}])")
# Programs that fetch and start another, and the words that may come before its name.
_RUNNERS = ("npx", "bunx", "pnpx", "pnpm", "yarn", "bun", "uvx", "uv", "pipx")
_RUNNER_VERBS = ("dlx", "exec", "run", "tool", "x")
_RUNNER_OPTIONS_WITH_A_VALUE = ("-p", "--package", "--from", "--with", "--python", "--spec")
_INTERPRETER = re.compile(r"(ba|z|da)?sh|node|python[\d.]*")
_ASKS_NO_MODEL = {"--help", "-h", "--version", "-V"}
_BASE_URL = re.compile(r"(?:base.?url|api.?base)\W+(https?://[^\s\"',]+)", re.IGNORECASE)


@dataclass(frozen=True)
class Recipe:
    """What one agent needs to be told. A path may start with `~` or a variable."""

    name: str
    title: str
    commands: list[str]
    packages: list[str]
    # The version that it was last run with.
    tried: str
    # Below this, it has little room beside its own prompt.
    least_window: int
    if_no_request: str
    # Its `arguments`, `environment` and `files`; and more of them for another maker's model, for an upstream that
    # runs no web search, for a user whose own settings are another provider's, and for each `<provider>` in those.
    # A key that ends in `+` adds to the user's list.
    always: Json
    on_other_models: Json = field(default_factory=dict)
    without_search: Json = field(default_factory=dict)
    if_set_up_elsewhere: Json = field(default_factory=dict)
    for_own_providers: Json = field(default_factory=dict)
    api: str = "chat"
    needs_model: bool = True
    needs_window: bool = False
    takes_window: bool = True
    ignores_output: bool = False
    reads_dotenv: bool = False
    # Where its user may name a model. `-c model` means `-c model=NAME`.
    model_options: list[str] = field(default_factory=list)
    model_variables: list[str] = field(default_factory=list)
    model_prefix: str = ""
    # Names that it turns into a model by itself.
    tiers: list[str] = field(default_factory=list)
    # The profile of the provider whose models it knows, and how their names start.
    maker: str = ""
    makers_models: str = ""
    # Sub-commands and first options that ask no model.
    other_commands: list[str] = field(default_factory=list)
    # Options that would lead it past the proxy, and variables in which the shell's value stays.
    overrules: list[str] = field(default_factory=list)
    keeps: list[str] = field(default_factory=list)
    # The user's configuration, which is only read, and the dotted keys of the model and of variables there.
    own_files: list[str] = field(default_factory=list)
    project_files: list[str] = field(default_factory=list)
    own_model: list[str] = field(default_factory=list)
    own_environment: str = ""
    # The file or variable (`target`) that hides one of the user's, which is in an `option`, a `variable` or `files`.
    extends: Json = field(default_factory=dict)
    if_small: str = ""
    notes: list[str] = field(default_factory=list)


@cache
def recipes() -> dict[str, Recipe]:
    paths = sorted((Path(__file__).parent / "agents").glob("*.yaml"))
    return {path.stem: Recipe(path.stem, **yaml.load(path.read_bytes(), QUICK_LOADER)) for path in paths}


class Values(NamedTuple):
    """What a recipe is filled in with."""

    base_url: str
    # Empty if the agent is to use its sign-in, and None if it is to find a key by itself.
    key: str | None
    model: str | None
    window: int | None = None
    output: int | None = None
    is_makers_model: bool = False
    can_search: bool = False
    is_set_up_elsewhere: bool = False
    no_proxy: str | None = None
    # Variables that stay as the user has them.
    kept: Mapping[str, str] = {}


class _Given(NamedTuple):
    """An option among the user's arguments: the words that it spans, and its value."""

    option: str
    words: slice
    value: str


@dataclass(frozen=True)
class Agent:
    """A command that starts a known agent, in one shell."""

    recipe: Recipe
    # Up to the agent's name, and after it.
    program: Sequence[str]
    arguments: Sequence[str]
    environ: Mapping[str, str]

    @property
    def asks_a_model(self) -> bool:
        first = self.arguments[0] if self.arguments else ""
        options = takewhile("--".__ne__, self.arguments)
        return first not in self.recipe.other_commands and _ASKS_NO_MODEL.isdisjoint(options)

    @property
    def typed_model(self) -> str:
        given = self._typed_models(self.arguments)
        return given[-1].value if given else ""

    @property
    def model_in_a_variable(self) -> str:
        names = (self.environ.get(variable, "") for variable in self.recipe.model_variables)
        return next((name for name in names if name and name not in self.recipe.tiers), "")

    def models_in_files(self) -> list[str]:
        documents = _documents(self._all_files())
        names = (as_str(_at(document, key)) for document in documents for key in self.recipe.own_model)
        return [name for name in names if name and name not in self.recipe.tiers]

    def sources_of_variables(self) -> list[Mapping[str, str]]:
        """The variables of its settings and of the shell. A project's come last: they must not displace a key."""
        if not (key := self.recipe.own_environment):
            return [self.environ]

        def variables(documents: list[Json]) -> list[Mapping[str, str]]:
            return [{name: str(value) for name, value in as_dict(_at(each, key)).items()} for each in documents]

        # It reads only the first of these, also where that is missing.
        users = _documents(list(self._paths(self.recipe.own_files))[:1])
        projects = _documents(self._paths(self.recipe.project_files))
        return [*variables([self._hidden_settings(), *users]), self.environ, *variables(projects)]

    def base_urls_in_files(self) -> list[str]:
        return [url for _, text in self._own_texts() for url in _BASE_URL.findall(text)]

    def place_that_names(self, port: int) -> str:
        """Where the user has led the agent to this port already, if anywhere."""
        names_it = re.compile(rf"//(?:127\.0\.0\.1|localhost|\[::1\]):{port}\b").search
        if any(map(names_it, self.arguments)):
            return "its command line"
        for variable in as_dict(self.recipe.always.get("environment")):
            # Every command gets these from `run`, so they say nothing of the agent.
            is_an_sdks = variable.startswith(("OPENAI_", "ANTHROPIC_"))
            if not is_an_sdks and names_it(self.environ.get(variable, "")):
                return variable
        return next((str(path) for path, text in self._own_texts() if names_it(text)), "")

    def overruled(self) -> list[str]:
        return [each.option for each in _given(self.arguments, self.recipe.overrules) if each.value != "toolstitch"]

    def set_up(self, values: Values, folder: Path) -> tuple[list[str], dict[str, str]]:
        """Write the agent's files into a private folder. Returns its command, and the variables to set."""
        recipe = self.recipe
        layers = [recipe.always]
        layers += [] if values.is_makers_model else [recipe.on_other_models]
        layers += [] if values.can_search else [recipe.without_search]
        layers += [recipe.if_set_up_elsewhere] if values.is_set_up_elsewhere else []
        layers += [_filled(recipe.for_own_providers, {"provider": name}) for name in self._own_providers()]
        known = _placeholders(values, folder)

        environment = self._section(layers, "environment", known)
        kept = {name: self.environ[name] for name in recipe.keeps if name in self.environ} | dict(values.kept)
        environment = {name: kept.get(name, _as_text(value)) for name, value in environment.items()}
        for name, content in self._section(layers, "files", {**known, "environment": environment}).items():
            with open(folder / name, "w", encoding="utf-8", opener=lambda at, how: os.open(at, how, 0o600)) as file:
                file.write(_as_text(content))

        theirs = self._users_arguments(values.model)
        groups = [group for layer in layers for group in layer.get("arguments", ())]
        if _given(theirs, recipe.model_options):
            groups = [group for group in groups if group[0] not in recipe.model_options]
        filled = ([_filled(word, known) for word in group] for group in groups)
        ours = [str(word) for group in filled if None not in group for word in group]
        return [*self.program, *ours, *theirs], environment

    def _section(self, layers: list[Json], section: str, known: Json) -> Json:
        entries: Json = {}
        if target := self.recipe.extends.get("target"):
            if target in self.recipe.always.get(section, ()):
                entries[target] = self._hidden_settings()
        for layer in layers:
            entries = _merged(entries, _filled(layer.get(section, {}), known))
        return entries

    def _users_arguments(self, model: str | None) -> list[str]:
        """Without those that the recipe replaces, and with the model's name as the agent now knows it."""
        recipe, arguments = self.recipe, list(self.arguments)
        replaced = [*recipe.overrules, *filter(None, [recipe.extends.get("option")])]
        for each in reversed(_given(arguments, replaced)):
            del arguments[each.words]
        for each in self._typed_models(arguments) if model else ():
            last = each.words.stop - 1
            before, _, after = arguments[last].rpartition(each.value)
            arguments[last] = f"{before}{recipe.model_prefix}{model}{after}"
        return arguments

    def _typed_models(self, arguments: Sequence[str]) -> list[_Given]:
        given = _given(arguments, self.recipe.model_options)
        return [each for each in given if each.value and each.value not in self.recipe.tiers]

    def _hidden_settings(self) -> Json:
        """The settings that the agent would have read in place of ours. They may be a policy, so none is skipped."""
        extends = self.recipe.extends
        typed = _given(self.arguments, [extends["option"]]) if "option" in extends else []
        in_variable = self.environ.get(extends.get("variable", ""), "")
        source = typed[-1].value if typed else in_variable
        is_inline = source.lstrip().startswith("{")
        if not (typed or is_inline):
            paths = self._paths([source] if source else extends.get("files", ()))
            source = str(next(filter(os.path.isfile, paths), ""))
        try:
            return _parsed(source, ".json") if is_inline else _read(Path(source)) if source else {}
        except (OSError, ValueError, yaml.YAMLError) as error:
            # Inline settings may hold a key, and so may a parser's message.
            place = (typed[-1].option if typed else extends["variable"]) if is_inline else source
            cause = error.strerror if isinstance(error, OSError) else "their syntax is wrong"
            raise ConfigError(f"{place}: {self.recipe.title}'s settings cannot be read: {cause}.") from None

    def _own_providers(self) -> list[str]:
        documents = _documents(self._all_files()) if self.recipe.for_own_providers else []
        names = (name for document in documents for name in as_dict(document.get("providers")))
        return [name for name in names if name != "toolstitch" and not _PLACEHOLDER.search(name)]

    def _own_texts(self) -> Iterator[tuple[Path, str]]:
        for path in self._all_files():
            with suppress(OSError):
                yield path, path.read_text(errors="replace")

    def _all_files(self) -> list[Path]:
        """The project's, here and in the folders above, and then the user's."""
        folders: list[Path] = []
        with suppress(OSError):
            folders = [Path.cwd(), *Path.cwd().parents]
        projects = [folder / name for folder in folders for name in self.recipe.project_files]
        return list(filter(os.path.isfile, [*projects, *self._paths(self.recipe.own_files)]))

    def _paths(self, templates: Iterable[str]) -> Iterator[Path]:
        """Without those whose variable is not set."""
        variables = {"HOME": os.path.expanduser("~")}  # noqa: PTH111
        variables.update(each for each in self.environ.items() if each[1])
        for each in templates:
            with suppress(KeyError, ValueError):
                yield Path(Template(re.sub("^~", "$HOME", each)).substitute(variables))


def agent_in(command: Sequence[str], environ: Mapping[str, str], name: str | None = None) -> Agent | None:
    """The agent that a command starts, if it is a known one, or else the one of that `name`."""
    at = _place_of_the_program(command)
    package = re.split(r"(?<=.)@|==", command[at])[0] if at else None
    for recipe in recipes().values():
        is_its_own = _base_name(package or command[at]) in recipe.commands or package in recipe.packages
        if recipe.name == name and not is_its_own:
            at = _place_of_the_script(command, at, recipe)
        if recipe.name == name or (is_its_own and not name):
            return Agent(recipe, command[: at + 1], command[at + 1 :], environ)
    return None


def _place_of_the_script(command: Sequence[str], at: int, recipe: Recipe) -> int:
    """The word after which a wrapper takes the agent's arguments, as in `bash start.sh` or `nice claude`."""
    later = [place for place in range(at + 1, len(command)) if not command[place].startswith("-")]
    if later and _INTERPRETER.fullmatch(_base_name(command[at])):
        return later[0]
    return next((place for place in later if _base_name(command[place]) in recipe.commands), at)


def _base_name(path: str) -> str:
    # A scoped package, such as @someone/codex, is no path.
    return path if path.startswith("@") else re.sub(r"\.(exe|cmd)$", "", Path(path).name)


def _place_of_the_program(command: Sequence[str]) -> int:
    if _base_name(command[0]) in _RUNNERS:
        for at, word in enumerate(command[1:], start=1):
            if not (word.startswith("-") or word in _RUNNER_VERBS or command[at - 1] in _RUNNER_OPTIONS_WITH_A_VALUE):
                return at
    return 0


def _given(arguments: Sequence[str], options: Sequence[str]) -> list[_Given]:
    """Each use of these options, as `--option VALUE` or `--option=VALUE`."""
    found = []
    for at, word in enumerate(arguments):
        if word == "--":
            break
        name, is_joined, value = word.partition("=")
        if not is_joined:
            if at + 1 == len(arguments):
                break
            value = arguments[at + 1]
        words = slice(at, at + (1 if is_joined else 2))
        key, _, setting = value.partition("=")
        if name in options:
            found.append(_Given(name, words, value))
        elif (option := f"{name} {key.strip()}") in options:
            found.append(_Given(option, words, setting.strip(" \"'")))
    return found


def _placeholders(values: Values, folder: Path) -> Json:
    return {
        **values._asdict(),
        "origin": values.base_url.removesuffix("/v1"),
        "folder": str(folder),
        "input": values.window and values.window - (values.output or 0),
    }


def _filled(template: Any, known: Json) -> Any:
    if isinstance(template, list):
        return [_filled(each, known) for each in template]
    if isinstance(template, dict):
        pairs = ((_filled(key, known), _filled(value, known)) for key, value in template.items())
        return {key: value for key, value in pairs if None not in (key, value)}
    if not isinstance(template, str):
        return template
    if any(known[name] is None for name, _ in _PLACEHOLDER.findall(template)):
        return None
    if (alone := _PLACEHOLDER.fullmatch(template)) and not alone[2]:
        return known[alone[1]]

    def spelt(found: re.Match[str]) -> str:
        # TOML has JSON's escapes, but for surrogate pairs.
        return json.dumps(known[found[1]], ensure_ascii=False) if found[2] else str(known[found[1]])

    return _PLACEHOLDER.sub(spelt, template)


def _merged(under: Any, over: Any) -> Any:
    if not isinstance(over, dict):
        return over
    merged = dict(as_dict(under))
    for key, value in over.items():
        name = key.removesuffix("+") if isinstance(value, list) else key
        earlier = merged.get(name)
        merged[name] = [*earlier, *value] if name != key and isinstance(earlier, list) else _merged(earlier, value)
    return merged


def _as_text(value: Any) -> str:
    """JSON is YAML too."""
    return value if isinstance(value, str) else json.dumps(value, default=str)


def _documents(paths: Iterable[Path]) -> list[Json]:
    documents = []
    for path in filter(os.path.isfile, paths):
        # The agent itself will say what is wrong with it.
        with suppress(OSError, ValueError, RecursionError, yaml.YAMLError):
            documents.append(_read(path))
    return documents


def _read(path: Path) -> Json:
    return _parsed(path.read_text(encoding="utf-8-sig"), path.suffix)


def _parsed(text: str, suffix: str) -> Json:
    if suffix == ".toml":
        return tomllib.loads(text)
    if suffix in (".yaml", ".yml"):
        return as_dict(yaml.safe_load(text))
    for extra in _NOT_JSON:
        text = re.sub(f"{_STRING}|{extra}", lambda found: found[1] or "", text, flags=re.DOTALL)
    return as_dict(json.loads(text))


def _at(document: Json, dotted_key: str) -> Any:
    value: Any = document
    for key in dotted_key.split("."):
        value = as_dict(value).get(key)
    return value
