"""Decide what a known agent is told: its model, the model's limits, and its key."""

import asyncio
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches

import click

from toolstitch.base.errors import quoted
from toolstitch.cli.environment import (
    SDK_OF_API,
    is_set_up_elsewhere,
    needs_real_key,
    no_proxy,
    own_key,
    wants_the_sign_in,
)
from toolstitch.cli.recipes import Agent, Values
from toolstitch.cli.servers import ModelServer, Sizes
from toolstitch.config.document import ConfigError
from toolstitch.config.model import Config, Upstream
from toolstitch.providers.quirks import Quirks
from toolstitch.upstream.headers import STAND_IN_KEY

# Agents expand such as `$(...)` and `{file:...}` in their settings, so they get no name that may hold one.
_UNSAFE_IN_A_NAME = re.compile(r"[^\w./:@+-]|^-", re.ASCII)
_LONGEST_NAME = 200
_MOST_SHOWN = 30
_LIST_SECONDS = 10
# Where only the limits depend on the list.
_SHORT_LIST_SECONDS = 3
_ASSUMED_WINDOW = 128_000
_SELF_HOSTED = ("llamacpp", "lmstudio", "mlx", "ollama", "sglang", "vllm")
_HOW_TO_WIDEN = {
    "llamacpp": "Start llama-server with a larger `-c`, or a smaller `-np`.",
    "lmstudio": "Load the model with a larger context length.",
    "ollama": "Start Ollama with OLLAMA_CONTEXT_LENGTH=65536, or set that in its app.",
    "sglang": "Start SGLang with a larger `--context-length`.",
    "vllm": "Start vLLM with a larger `--max-model-len`.",
}


@dataclass
class Launch:
    """One agent's start. `config` ends up with what the proxy must do for it."""

    agent: Agent
    config: Config
    # The flags `--model`, `--window` and `--max-tokens`.
    model: str | None
    sizes: Sizes
    # Whether the upstreams are those of the shell's variables.
    is_inherited: bool
    say: Callable[[str], None]
    warn: Callable[[str], None]

    def __post_init__(self) -> None:
        self._recipe = self.agent.recipe
        upstreams = self.config.upstreams
        sdk = self._sdk = SDK_OF_API[self._recipe.api]
        # Then the user has already set this agent up for that provider.
        self._is_its_own = self.is_inherited and sdk in upstreams
        self._path = f"/{sdk}/v1" if self._is_its_own and len(upstreams) > 1 else "/v1"
        self._upstreams = {sdk: upstreams[sdk]} if self._is_its_own else upstreams
        self._sources = self.agent.sources_of_variables()
        self._servers: list[ModelServer] = []

    def values(self, address: str) -> Values:
        """Ask the upstreams, and if need be the user."""
        named = self.agent.typed_model or self.model or self.agent.model_in_a_variable
        self._servers = [ModelServer(name, each) for name, each in self._upstreams.items()]
        with asyncio.Runner() as runner:
            try:
                runner.run(self._ask_for_models(named))
                model = self._as_listed(named) if named else self._unnamed_model()
                server = self._server_for(model)
                is_makers = self._is_makers(server, model)
                sizes = self.sizes if is_makers else runner.run(self._sizes(server, model))
            finally:
                for each in self._servers:
                    runner.run(each.provider.close())
        settings = server.provider.settings
        key, kept = self._key(settings)
        self._announce(server, model, sizes, is_makers)
        if key == STAND_IN_KEY and needs_real_key(settings) and self.agent.environ.get("OPENAI_API_KEY"):
            self.say(f"OPENAI_API_KEY is not sent. If {server.title} needs a key, put that in TOOLSTITCH_API_KEY")
        sizes = sizes if is_makers else self._completed(sizes)
        if self._recipe.ignores_output and sizes.output:
            self._change(server, settings.with_own_quirks(Quirks(max_tokens=sizes.output)))
        is_only_its_api = settings.quirks.upstream_apis(self._recipe.api) == (self._recipe.api,)
        is_hosted_for_it = self._is_its_own and server.profile not in _SELF_HOSTED
        return Values(
            address + self._path,
            key,
            model and self._safe_name(server, model),
            *sizes,
            is_makers_model=is_makers,
            can_search=is_makers or is_only_its_api or is_hosted_for_it,
            is_set_up_elsewhere=is_set_up_elsewhere(self._sdk, self._sources, settings),
            no_proxy=no_proxy(self._sources),
            kept={**kept, **self._tiers_in_the_shell(server)},
        )

    async def _ask_for_models(self, named: str) -> None:
        # The user's key is one provider's, and must not be shown to the others.
        keyless = [each for each in self._servers if not each.provider.secrets]
        if trusted := keyless[0] if len(keyless) == 1 else self._server_of(self._without_prefix(named)):
            settings = trusted.provider.settings
            if settings.pass_client_key or not self.config.server.client_keys:
                trusted.send_key(self._own_key(settings))
        seconds = _SHORT_LIST_SECONDS if named else _LIST_SECONDS
        # The agent knows its maker's models, and a sign-in could not list them.
        asked = (each for each in self._servers if each.profile != self._recipe.maker or not self._recipe.maker)
        await asyncio.gather(*(each.ask_for_models(seconds) for each in asked))

    # Which model.

    def _server_of(self, model: str) -> ModelServer | None:
        """Where `/v1` sends it."""
        default = next((each for each in self._servers if not each.provider.settings.models), None)
        return next((each for each in self._servers if model and each.provider.serves(model)), default)

    def _server_for(self, model: str | None) -> ModelServer:
        if server := self._server_of(model or self._recipe.makers_models):
            return server
        if model:
            raise ConfigError(f"No upstream takes the model {quoted(model)}. Add it to an upstream's `models`.")
        return self._servers[0]

    def _choices(self) -> list[str]:
        """One name for each model that can be asked for."""
        choices: dict[tuple[str, str], str] = {}
        for server in self._servers:
            provider = server.provider
            aliases = provider.settings.aliases
            stated = [name for name in (*aliases, *provider.settings.models) if not set(name) & set("*?[")]
            for name in (*stated, *aliases.values(), *server.chat_models):
                if self._server_of(name) is server:
                    choices.setdefault((provider.name, provider.alias_for(name) or name), name)
        return list(choices.values())

    def _is_listed(self, name: str) -> bool:
        server = self._server_of(name)
        return bool(server and (server.lists(name) or server.provider.alias_for(name)))

    def _without_prefix(self, name: str) -> str:
        return name.removeprefix(self._recipe.model_prefix)

    def _as_listed(self, name: str) -> str:
        """The upstream's name for it. Some agents put a provider's name before that."""
        is_the_agents = name != self.model or name == self.agent.typed_model
        if not is_the_agents or self._is_listed(name):
            return name
        last = name.partition("/")[2]
        return last if last and self._is_listed(last) else self._without_prefix(name)

    def _unnamed_model(self) -> str | None:
        """None if the agent is left to choose."""
        recipe, choices = self._recipe, self._choices()
        if any(map(self._knows_its_names, self._servers)):
            return None
        own = [self._as_listed(name) for name in self.agent.models_in_files()]
        if listed := next(filter(self._is_listed, own), None):
            return listed
        if len(choices) == 1:
            return choices[0]
        if not recipe.needs_model and (self._is_its_own or not choices):
            return None
        if choices:
            return _chosen(choices)
        if own:
            return own[0]
        problems = "; ".join(each.problem for each in self._servers)
        raise ConfigError(f"{recipe.title} needs a model, and {problems}. To start all the same, add --model NAME.")

    def _knows_its_names(self, server: ModelServer) -> bool:
        """Whether the names that the agent would send by itself are served there."""
        recipe = self._recipe
        patterns = [pattern.lower() for pattern in server.provider.settings.aliases]
        has_aliases = recipe.makers_models and any(
            recipe.makers_models.strip("-") in pattern or pattern.strip("*-") in recipe.tiers for pattern in patterns
        )
        return bool(has_aliases) or (self._is_makers(server, None) and server is self._server_for(None))

    def _is_makers(self, server: ModelServer, model: str | None) -> bool:
        """Whether it is one of the models that the agent was made for, whose limits and features it knows."""
        maker, start = self._recipe.maker, self._recipe.makers_models
        if not maker or server.profile in _SELF_HOSTED or server.provider.alias_for(model or start):
            return False
        if server.profile == maker:
            return True
        # A gateway. With one such model, the agent's others would be refused.
        listed = [name for name in server.models if start and name.startswith(start)]
        return len(listed) > 1 and (model is None or model in listed)

    def _safe_name(self, server: ModelServer, model: str) -> str:
        """The name for the agent. If that is a stand-in, the proxy puts the real one back."""
        safe = _UNSAFE_IN_A_NAME.sub("_", model)[:_LONGEST_NAME]
        is_the_users = model in (self.model, self.agent.typed_model, self.agent.model_in_a_variable)
        if safe == model or (is_the_users and not self._recipe.needs_model):
            return model
        settings = self.config.upstreams[server.provider.name]
        aliases = {safe: server.provider.alias_for(model) or model, **settings.aliases}
        self._change(server, settings.model_copy(update={"aliases": aliases}))
        return safe

    def _tiers_in_the_shell(self, server: ModelServer) -> dict[str, str]:
        """The user's own models for lesser work, if they may be this upstream's."""
        variables = self._recipe.on_other_models.get("environment", {})
        theirs = {name: self.agent.environ.get(name, "") for name, value in variables.items() if value == "<model>"}
        is_for_it = self._is_its_own or not (server.models or self.model)
        return {name: model for name, model in theirs.items() if model and (is_for_it or self._is_listed(model))}

    def _change(self, server: ModelServer, settings: Upstream) -> None:
        upstreams = {**self.config.upstreams, server.provider.name: settings}
        self.config = self.config.model_copy(update={"upstreams": upstreams})

    # Its limits.

    async def _sizes(self, server: ModelServer, model: str | None) -> Sizes:
        provider = server.provider
        if model is None:
            # Aliases may lead the agent's own names to several models, and the smallest must hold the conversation.
            names = list(dict.fromkeys(provider.settings.aliases.values()))
        else:
            names = [provider.alias_for(model) or model]
        # Such a server states no more than the window, and may have to load the model for that.
        is_needless = self.sizes.window and server.profile in _SELF_HOSTED
        stated = [] if is_needless else [await server.sizes_of(name, self.say) for name in names]
        windows = [each.window for each in stated if each.window]
        window = self.sizes.window or min(windows, default=None)
        if window and (self.sizes.output or 0) >= window:
            raise ConfigError(f"--max-tokens must be less than the window of {window:,}, which also holds the prompt.")
        told = [size for name in names if (size := provider.rules_for(name)[0].max_tokens)]
        most = min(told or [each.output for each in stated if each.output], default=None)
        # Many providers state the whole window as the limit, which would leave no room for a prompt.
        return Sizes(window, self.sizes.output or (min(most, window // 4) if most and window else most))

    def _completed(self, sizes: Sizes) -> Sizes:
        window = sizes.window or (_ASSUMED_WINDOW if self._recipe.needs_window else None)
        if sizes.output or not window:
            return Sizes(window, sizes.output)
        return Sizes(window, max(min(window // 4, 8192), min(window // 8, 32_000), 1))

    def _announce(self, server: ModelServer, model: str | None, sizes: Sizes, is_makers: bool) -> None:
        recipe, window = self._recipe, sizes.window
        on = f"on {model[:_LONGEST_NAME]}" if model else "on its own choice of model"
        self.say(f"{recipe.title} {on}" + (f", with a window of {window:,} tokens" if window else ""))
        for option in self.agent.overruled():
            self.warn(f"{recipe.title}'s own {option} is left out, since it would lead past the proxy")
        if is_makers:
            return
        is_refusing = not server.listing.is_reachable or server.listing.status in (401, 403)
        if is_refusing or not (model or server.models or window):
            self.warn(server.problem)
        elif model and server.models and not (window or self._is_listed(model)):
            likeliest = get_close_matches(model, server.chat_models, n=1, cutoff=0)
            hint = f"; the nearest name is {quoted(likeliest[0])}" if likeliest else ""
            self.warn(f"{server.title} does not list {quoted(model)}{hint}")
        if window and window < recipe.least_window:
            advice = " ".join(filter(None, (_HOW_TO_WIDEN.get(server.profile), recipe.if_small)))
            problem = f"a window of {window:,} tokens is too small for {recipe.title}, which needs about"
            self.warn(f"{problem} {recipe.least_window:,}. {advice}".strip())
        if not window and recipe.takes_window:
            then = f"is told {_ASSUMED_WINDOW:,}" if recipe.needs_window else "goes by its own settings, or guesses"
            self.warn(f"the context window is not known, so {recipe.title} {then}; give it with --window")

    # Its key.

    def _own_key(self, upstream: Upstream) -> str:
        return own_key(self._recipe.api, upstream, self.agent.environ, self._sources, self.is_inherited)

    def _key(self, upstream: Upstream) -> tuple[str | None, dict[str, str]]:
        """The key for the agent to send, and the variables of the user's that stay beside it."""
        key = self._own_key(upstream)
        if accepted := self.config.server.accepted_keys:
            return key if key in accepted else accepted[0], {}
        if self._recipe.api != "messages":
            return key or (None if self._may_find_its_own_key(upstream) else STAND_IN_KEY), {}
        wants_sign_in = wants_the_sign_in(self.config)
        if key and any(key == source.get("ANTHROPIC_API_KEY") for source in self._sources):
            # Some providers take a key only in the header that this variable fills.
            return "" if wants_sign_in else key, {"ANTHROPIC_API_KEY": key}
        return key or ("" if wants_sign_in else STAND_IN_KEY), {}

    def _may_find_its_own_key(self, upstream: Upstream) -> bool:
        """Whether a key in its files, which a stand-in would hide, may be this upstream's."""
        is_the_other_sdks = self.is_inherited and not self._is_its_own
        if is_the_other_sdks or not (self._recipe.reads_dotenv and needs_real_key(upstream)):
            return False
        in_files = ({"OPENAI_BASE_URL": url} for url in self.agent.base_urls_in_files())
        return not is_set_up_elsewhere(self._sdk, [*self._sources, *in_files], upstream)


def _chosen(choices: list[str]) -> str:
    """Ask on a terminal, by number or by a part of the name. A script gets the list in an error."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        raise ConfigError(f"There are {len(choices):,} models. Name one with --model:\n{_menu(choices, False)}")
    shown = choices
    while True:
        click.echo(_menu(shown, True), err=True)
        answer = click.prompt("Which model? Give its number, or a part of its name", err=True).strip()
        numbered = {str(number): name for number, name in enumerate(shown[:_MOST_SHOWN], start=1)}
        if answer in numbered or answer in choices:
            return numbered.get(answer, answer)
        shown = [name for name in choices if answer.lower() in name.lower()] or choices
        if len(shown) == 1:
            return shown[0]


def _menu(names: list[str], is_numbered: bool) -> str:
    plain = (
        name if name.isprintable() and len(name) <= _LONGEST_NAME else quoted(name) for name in names[:_MOST_SHOWN]
    )
    lines = [f"{f'{at:3}.' if is_numbered else ' '} {name}" for at, name in enumerate(plain, start=1)]
    if len(names) > _MOST_SHOWN:
        lines.append(f"  and {len(names) - _MOST_SHOWN:,} more")
    return "\n".join(lines)
