"""The environment variables that lead a command to the proxy, and where the keys in them may go."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from pydantic import TypeAdapter, ValidationError

from toolstitch.config.document import ConfigError
from toolstitch.config.model import BaseUrl, Config, Server, Upstream
from toolstitch.upstream.headers import ANTHROPIC_HOST, STAND_IN_KEY, secrets_of, takes_claude_sign_in
from toolstitch.upstream.network import is_loopback

_CLAUDE_KEY, _CLAUDE_TOKEN = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"


@dataclass(frozen=True, slots=True)
class _Sdk:
    """The variables that one SDK reads."""

    # The name of the upstream that its URL variable gives.
    name: str
    apis: tuple[str, ...]
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    # Its maker's hosts, and the keys that only they issue, as patterns.
    own_hosts: str
    own_keys: str
    # What it appends to its base URL.
    adds: str = ""
    # Where else its keys may be sent.
    gateway_variables: tuple[str, ...] = ()


_SDKS = (
    # LangChain prefers the second, older name, and LlamaIndex knows no other.
    _Sdk(
        "openai",
        ("chat", "responses"),
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        own_hosts=r"(\w+\.)?api\.openai\.com",
        # The older keys have no prefix, but "OpenAI" in Base64 in their middle.
        own_keys="sk-((proj|svcacct|admin)-|.*T3BlbkFJ).*",
    ),
    _Sdk(
        "anthropic",
        ("messages",),
        ("ANTHROPIC_BASE_URL",),
        (_CLAUDE_KEY, _CLAUDE_TOKEN),
        own_hosts=re.escape(ANTHROPIC_HOST),
        own_keys="sk-ant-.*",
        adds="/v1",
        gateway_variables=("ANTHROPIC_BEDROCK_BASE_URL", "ANTHROPIC_VERTEX_BASE_URL", "ANTHROPIC_FOUNDRY_BASE_URL"),
    ),
)
SDK_OF_API = {api: sdk.name for sdk in _SDKS for api in sdk.apis}


def inherited_upstreams(environ: Mapping[str, str]) -> dict[str, str]:
    """By name, the base URLs that the command would have used without the proxy."""
    found = {}
    for sdk in _SDKS:
        if variable := next(filter(environ.get, sdk.url_variables), None):
            found[sdk.name] = _base_url_in(variable, environ).removesuffix(sdk.adds) + sdk.adds
    return found


def _base_url_in(variable: str, environ: Mapping[str, str]) -> str:
    try:
        return TypeAdapter(BaseUrl).validate_python(environ[variable])
    except ValidationError as error:
        raise ConfigError(f"{variable} {error.errors()[0]['msg'].removeprefix('Value error, ')}.") from None


def with_keys_kept_home(config: Config, environ: Mapping[str, str]) -> Config:
    """Let the command's keys go only to their issuer, or where the shell would have sent them."""
    upstreams = {
        name: each if each.pass_client_key else each.with_foreign_keys(_foreign_keys(each.base_url, environ))
        for name, each in config.upstreams.items()
    }
    return config.model_copy(update={"upstreams": upstreams})


def with_no_keys(config: Config) -> Config:
    """For a server that nobody named, and that any user of this machine may have started."""
    upstreams = {
        name: each.model_copy(update={"api_key": None, "pass_claude_sign_in": False}).with_foreign_keys([".*"])
        for name, each in config.upstreams.items()
    }
    return config.model_copy(update={"upstreams": upstreams})


def is_set_up_elsewhere(sdk_name: str, sources: Iterable[Mapping[str, str]], upstream: Upstream) -> bool:
    """Whether one of these sets of variables sends that SDK's keys to another address than the upstream's."""
    homes = {_home_in(source, sdk) for source in sources for sdk in _SDKS if sdk.name == sdk_name}
    return not upstream.pass_client_key and bool(homes - {None, _place_of(upstream.base_url)})


def own_key(
    api: str, upstream: Upstream, environ: Mapping[str, str], sources: Sequence[Mapping[str, str]], is_inherited: bool
) -> str:
    """The user's key for an agent of this API to send. One that the proxy will keep back comes last.

    `sources` are the shell's variables, `environ`, among those of the agent's settings. The first counts most.
    """
    openai, anthropic = _SDKS
    own, other = (anthropic, openai) if api in anthropic.apis else (openai, anthropic)
    # Otherwise they are for the SDK's own provider, and nobody asked for them to go to another.
    is_asked_for = not is_inherited or any(map(environ.get, own.url_variables))
    keys = list(_keys_for(upstream, own, environ, sources)) if is_asked_for else []
    # The agent would never have read the other SDK's key, so that must be known to be this upstream's.
    place = _place_of(upstream.base_url)
    is_the_others = _home_in(environ, other) == place or re.fullmatch(other.own_hosts, place[0])
    candidates = [*keys, *(_keys_in(environ, other) if is_the_others else ())]
    passing = (key for key in candidates if not any(re.fullmatch(each, key) for each in upstream.foreign_keys))
    return next(passing, keys[0] if keys else "")


def _keys_for(
    upstream: Upstream, sdk: _Sdk, environ: Mapping[str, str], sources: Sequence[Mapping[str, str]]
) -> Iterator[str]:
    """A key belongs to the address beside it, or else to one that the other sources name."""
    for source in sources:
        if _home_in(source, sdk):
            # The proxy itself keeps the shell's key back, and says why.
            deciding = [] if source is environ else [source]
        else:
            # Settings that have a key of their own never send the shell's.
            deciding = [each for each in sources if source is not environ or not _keys_in(each, sdk)]
        if not is_set_up_elsewhere(sdk.name, deciding, upstream):
            # The token is the one that Claude Code would send.
            yield from reversed(_keys_in(source, sdk))


def needs_real_key(upstream: Upstream) -> bool:
    return upstream.base_url.startswith("https:") and not secrets_of(upstream)


def _foreign_keys(base_url: str, environ: Mapping[str, str]) -> Iterator[str]:
    place = _place_of(base_url)
    homes = {sdk: _home_in(environ, sdk) for sdk in _SDKS}
    # One key may stand in the variables of both SDKs.
    meant_for_it = {key for sdk, home in homes.items() if home == place for key in _keys_in(environ, sdk)}
    unless_meant = "".join(f"(?!{re.escape(key)}$)" for key in meant_for_it)
    for sdk, home in homes.items():
        if home == place:
            continue
        if not re.fullmatch(sdk.own_hosts, place[0]):
            yield unless_meant + sdk.own_keys
        for key in _keys_in(environ, sdk) if home else ():
            if not re.fullmatch(sdk.own_keys, key):
                yield unless_meant + re.escape(key)


def _home_in(environ: Mapping[str, str], sdk: _Sdk) -> tuple[str, int] | None:
    """Where the shell sends this SDK's keys, if it says."""
    with suppress(ConfigError):
        if variable := next(filter(environ.get, sdk.url_variables + sdk.gateway_variables), None):
            home = _place_of(_base_url_in(variable, environ))
            # That is `serve`, which says nothing of the provider behind it.
            return None if home == ("localhost", Server().port) else home
    return None


def _place_of(base_url: str) -> tuple[str, int]:
    url = urlsplit(base_url)
    host = url.hostname or ""
    return "localhost" if is_loopback(host) else host, url.port or (443 if url.scheme == "https" else 80)


def _keys_in(environ: Mapping[str, str], sdk: _Sdk) -> list[str]:
    return [environ[name].strip() for name in sdk.key_variables if environ.get(name)]


def pointed_at(address: str, config: Config, environ: Mapping[str, str], is_inherited: bool) -> dict[str, str]:
    """The environment for a command that is to use the proxy at this address."""
    changed = dict(environ)
    for sdk in _SDKS:
        keys = _keys_in(environ, sdk)
        has_own_upstream = is_inherited and sdk.name in config.upstreams
        if is_inherited and keys and not has_own_upstream:
            # That key is for the SDK's own provider, and nobody asked for it to go to another.
            continue
        base_url = f"{address}/{sdk.name}/v1" if has_own_upstream and len(config.upstreams) > 1 else f"{address}/v1"
        changed.update(dict.fromkeys(sdk.url_variables, base_url.removesuffix(sdk.adds)))
        if key := _key_to_add(config, keys):
            changed[sdk.key_variables[0]] = key
        if _CLAUDE_TOKEN in sdk.key_variables and not (environ.get(_CLAUDE_TOKEN) or wants_the_sign_in(config)):
            # With no token, Claude Code sends its user's claude.ai sign-in.
            changed[_CLAUDE_TOKEN] = changed.get(_CLAUDE_KEY) or STAND_IN_KEY
    if exempt := no_proxy([environ]):
        changed["no_proxy"] = changed["NO_PROXY"] = exempt
    return changed


def no_proxy(sources: Sequence[Mapping[str, str]]) -> str | None:
    """The hosts to keep from an outbound proxy, with loopback among them. None if no source names such a proxy."""

    def first(*names: str) -> str:
        return next((source[name] for source in sources for name in names if source.get(name)), "")

    # Claude Code takes the one for HTTPS for plain HTTP too.
    if not first("http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"):
        return None
    exempt = first("no_proxy", "NO_PROXY")
    return exempt if exempt == "*" else f"{exempt},127.0.0.1".lstrip(",")


def wants_the_sign_in(config: Config) -> bool:
    takers = (each for each in config.upstreams.values() if takes_claude_sign_in(each) and not each.api_key)
    return any(takers) and not config.server.client_keys


def _key_to_add(config: Config, own_keys: list[str]) -> str:
    if accepted := config.server.accepted_keys:
        return "" if set(own_keys) & set(accepted) else accepted[0]
    # A hosted provider wants the real key, and a stand-in would hide one that the command keeps in a file.
    return "" if own_keys or any(map(needs_real_key, config.upstreams.values())) else STAND_IN_KEY
