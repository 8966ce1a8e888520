"""Run a command in this terminal, as if nothing stood between it and the shell."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import NoReturn
from urllib.parse import urlsplit

import click
from pydantic import TypeAdapter, ValidationError

from toolstitch.base.errors import quoted
from toolstitch.config.document import ConfigError
from toolstitch.config.model import BaseUrl, Config, Server
from toolstitch.report.lines import flush_log
from toolstitch.upstream.aiohttp_transport import is_loopback
from toolstitch.upstream.credentials import ANTHROPIC_HOST, STAND_IN_KEY, secrets_of, takes_claude_sign_in

# A terminal sends these to the whole process group, and many agents quit on a second Ctrl-C.
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# For each signal number on its input, it says whether that signal has come since it was last asked.
_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    has_come = asked[0] in signal.sigpending()
    if has_come:
        signal.sigwait(asked)
    os.write(1, b"y" if has_come else b"n")
"""


class _NotStartedError(click.ClickException):
    """It has the status that a shell gives."""

    exit_code = 126


class _NotFoundError(_NotStartedError):
    exit_code = 127


def run_to_its_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its status, or minus the signal that ended it."""
    from_the_keyboard = _heeded(_FROM_THE_KEYBOARD)
    heeded = [*from_the_keyboard, *_heeded(_PASSED_ON)]
    early: list[int] = []
    for number in heeded:
        signal.signal(number, lambda received, _: early.append(received))
    with _watching_the_group(heeded) as group_got:
        child = _start(command, environment)

        def pass_on(received: int, _frame: object) -> None:
            has_it = received in from_the_keyboard and group_got(received) and _is_in_our_group(child)
            if not has_it:
                child.send_signal(received)

        for number in heeded:
            signal.signal(number, pass_on)
        for received in early:
            # The command was not there to get it, whatever the witness saw.
            group_got(received)
            child.send_signal(received)
        return child.wait()


@contextmanager
def _watching_the_group(numbers: Sequence[signal.Signals]) -> Iterator[Callable[[int], bool]]:
    """Yields a test of whether a signal went to the whole process group, or only to this process.

    A signal does not say which, so a second member of the group stands by as a witness.
    """
    if sys.platform == "win32":
        yield lambda _: True
        return
    # It inherits the mask, so these wait there until it is asked.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        witness = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def group_got(number: int) -> bool:
        assert witness.stdin
        assert witness.stdout
        with suppress(BrokenPipeError, ValueError):
            witness.stdin.write(bytes([number]))
            return witness.stdout.read(1) != b"n"
        return True

    with witness:
        yield group_got


def _is_in_our_group(child: subprocess.Popen[bytes]) -> bool:
    with suppress(ProcessLookupError):
        return sys.platform == "win32" or os.getpgid(child.pid) == os.getpgrp()
    return True


def _heeded(names: Sequence[str]) -> list[signal.Signals]:
    """One that is ignored, as under nohup, stays so for the command."""
    return [each for each in signal.Signals if each.name in names and signal.getsignal(each) is not signal.SIG_IGN]


def _start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        # The shell's descriptors, such as those of `<(...)`, are the command's. Python's own are never inherited.
        return subprocess.Popen(command, env=environment, close_fds=False)
    except FileNotFoundError:
        # What follows an equals sign may be a key.
        message = f"The command {quoted(command[0].partition('=')[0])} was not found."
        if " " in command[0] or "=" in command[0]:
            message += " No shell reads it: give its arguments as separate words, and set variables with `env`."
        raise _NotFoundError(message) from None
    except OSError as error:
        raise _NotStartedError(f"The command {quoted(command[0])} cannot be run: {error.strerror}.") from None


def exit_as(status: int) -> NoReturn:
    if status == -signal.SIGINT:
        # A shell leaves its loop or script only if Ctrl-C really ended the program.
        flush_log()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(status if status >= 0 else 128 - status)


# The variables that lead a command to the proxy, and let it start, and where the keys in them may go.

_CLAUDE_KEY, _CLAUDE_TOKEN = "ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"


@dataclass(frozen=True, slots=True)
class _Sdk:
    # Of the upstream that its variable gives.
    name: str
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]
    # Its maker's hosts, and the keys that only they issue, as patterns.
    own_hosts: str
    own_keys: str
    # What it appends to its base URL.
    adds: str = ""


_SDKS = (
    # LangChain prefers the second, older name, and LlamaIndex knows no other.
    _Sdk(
        "openai",
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("OPENAI_API_KEY",),
        own_hosts=r"(\w+\.)?api\.openai\.com",
        own_keys="sk-(proj|svcacct|admin)-.*",
    ),
    _Sdk(
        "anthropic",
        ("ANTHROPIC_BASE_URL",),
        (_CLAUDE_KEY, _CLAUDE_TOKEN),
        own_hosts=re.escape(ANTHROPIC_HOST),
        own_keys="sk-ant-.*",
        adds="/v1",
    ),
)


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
    """The command's keys go only to their issuer, or where the shell would have sent them."""
    upstreams = {
        name: each if each.pass_client_key else each.with_foreign_keys(_foreign_keys(each.base_url, environ))
        for name, each in config.upstreams.items()
    }
    return config.model_copy(update={"upstreams": upstreams})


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
        if variable := next(filter(environ.get, sdk.url_variables), None):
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
        if _CLAUDE_TOKEN in sdk.key_variables and not (environ.get(_CLAUDE_TOKEN) or _wants_the_sign_in(config)):
            # With no token, Claude Code sends its user's claude.ai sign-in.
            changed[_CLAUDE_TOKEN] = changed.get(_CLAUDE_KEY) or STAND_IN_KEY
    if any(environ.get(name) for name in ("http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")):
        exempt = environ.get("no_proxy") or environ.get("NO_PROXY")
        if exempt != "*":
            changed["no_proxy"] = changed["NO_PROXY"] = f"{exempt},127.0.0.1" if exempt else "127.0.0.1"
    return changed


def _wants_the_sign_in(config: Config) -> bool:
    takers = (each for each in config.upstreams.values() if takes_claude_sign_in(each) and not each.api_key)
    return any(takers) and not config.server.client_keys


def _key_to_add(config: Config, own_keys: list[str]) -> str:
    if accepted := config.server.accepted_keys:
        return "" if set(own_keys) & set(accepted) else accepted[0]
    # A hosted provider wants the real key, and a stand-in would hide one that the command keeps in a file.
    needs_real_key = any(
        upstream.base_url.startswith("https:") and not secrets_of(upstream) for upstream in config.upstreams.values()
    )
    return "" if own_keys or needs_real_key else STAND_IN_KEY
