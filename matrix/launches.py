"""Take real agents through a job with `toolstitch run -- AGENT`, and nothing else to set them up.

Each runs in an empty home, and again over the user's and a project's configuration, which must neither win nor change.
Claude Code and Codex also get a job that outgrows the server's window.
"""

import argparse
import json
import sys
import tempfile
import tomllib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from matrix.agents import QUIET, QUIET_CODEX, write
from matrix.drive import Stage
from matrix.install import TOOLS, install_agent, program_of
from matrix.processes import finish
from matrix.script import Json, Tool
from matrix.small_server import MODEL, Job, serving
from toolstitch.cli.recipes import recipes

IN_CI = ("claude", "codex", "opencode", "pi", "qwen")
_SECONDS = 300
_SMALL_WINDOW = 49152
_RUN = (sys.executable, "-m", "toolstitch", "run")


@dataclass(frozen=True)
class Use:
    """How a user runs the agent with no terminal, and the tool that writes its file."""

    arguments: str
    tool: Tool | None
    last_tool: Tool | None = None
    # Whether it sends the output limit that it is told.
    sends_output: bool = True


def _writes(name: str, path: str, content: str = "content", **more: str) -> Tool:
    return Tool(name, json.dumps({**more, path: "FOLDER/CITY.log", content: "CITY"}))


USES = {
    "claude": Use("--permission-mode acceptEdits -p", _writes("Write", "file_path")),
    "codex": Use("exec --skip-git-repo-check", Tool("exec_command", '{"cmd": "echo CITY > CITY.log"}'), None, False),
    "opencode": Use("run --pure", _writes("write", "filePath")),
    "pi": Use("-p", _writes("write", "path")),
    "qwen": Use("--approval-mode auto-edit -p", _writes("write_file", "file_path")),
    "aider": Use("--no-git --yes-always --no-show-release-notes -m", None, sends_output=False),
    "cline": Use(
        "",
        _writes("editor", "path", "new_text"),
        Tool("submit_and_exit", '{"summary": "The file is written.", "verified": true}'),
    ),
    "cn": Use("--allow Write -p", _writes("Write", "filepath")),
    "copilot": Use("--allow-tool write -p", _writes("create", "path", "file_text")),
    "crush": Use("run --quiet", _writes("write", "file_path")),
    "kilo": Use("run --pure --auto", _writes("write", "filePath")),
    "mini": Use(
        "-y --exit-immediately -t",
        Tool("bash", '{"command": "echo CITY > CITY.log"}'),
        Tool("bash", '{"command": "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"}'),
        False,
    ),
    "openhands": Use(
        "--headless -t",
        _writes("file_editor", "path", "file_text", command="create", security_risk="LOW"),
        sends_output=False,
    ),
    "vibe": Use("--trust --agent accept-edits -p", _writes("write_file", "path"), sends_output=False),
}
# Calls that change nothing.
_IDLE_TOOLS = {"claude": Tool("Bash", '{"command": "pwd"}'), "codex": Tool("exec_command", '{"cmd": "pwd"}')}


def _own_files(agent: str, origin: str) -> dict[str, Json | str]:
    """A configuration that leads straight to the server, and names the model `own` if it can."""
    url, key = f"{origin}/v1", "own-key"
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": key}, "models": {"own": {}}}
    opencode = {
        **dict.fromkeys(("model", "small_model"), "own/own"),
        "agent": {"build": {"model": "own/own"}},
        "enabled_providers": ["own"],
        "provider": {"own": provider},
    }
    pi = {"baseUrl": url, "api": "openai-completions", "apiKey": key, "models": [{"id": "own"}]}
    crush = {"type": "openai-compat", "base_url": url, "api_key": key, "models": [{"id": "own", "name": "own"}]}
    cline = {"provider": "openai-compatible", "apiKey": key, "model": "own", "baseUrl": url}
    cn = {"name": "own", "provider": "openai", "model": "own", "apiBase": url, "apiKey": key}
    return {
        "claude": {
            ".claude/settings.json": {
                "model": "own",
                "env": {"ANTHROPIC_BASE_URL": origin, "ANTHROPIC_AUTH_TOKEN": key, "ANTHROPIC_MODEL": "own"},
            }
        },
        "codex": {
            ".codex/config.toml": 'model = "own"\nmodel_provider = "own"\n'
            f'[model_providers.own]\nname = "own"\nbase_url = "{url}"\n'
        },
        # These two, and Qwen Code, add a missing key of theirs to the file.
        "opencode": {".config/opencode/opencode.json": {"$schema": "https://opencode.ai/config.json", **opencode}},
        "kilo": {
            ".config/kilo/kilo.json": {
                "$schema": "https://app.kilo.ai/config.json",
                "permission": {"bash": "ask"},
                **opencode,
            }
        },
        "pi": {
            ".pi/agent/models.json": {"providers": {"own": pi}},
            ".pi/agent/settings.json": {"defaultProvider": "own", "defaultModel": "own"},
        },
        "qwen": {
            ".qwen/settings.json": {
                "$version": 4,
                "security": {"auth": {"selectedType": "openai"}},
                "model": {"name": MODEL},
                "env": {"OWN_KEY": key},
                "modelProviders": {"openai": [{"id": MODEL, "baseUrl": url, "envKey": "OWN_KEY"}]},
            }
        },
        "aider": {".aider.conf.yml": {"model": "openai/own", "openai-api-base": url, "openai-api-key": key}},
        "cline": {
            ".cline/data/settings/providers.json": {
                "version": 1,
                "providers": {"openai-compatible": {"settings": cline}},
            }
        },
        "cn": {".continue/config.yaml": {"name": "own", "version": "1.0.0", "schema": "v1", "models": [cn]}},
        "copilot": {".copilot/settings.json": {"model": "own"}},
        "crush": {
            ".config/crush/crush.json": {
                "models": {size: {"provider": "own", "model": "own"} for size in ("large", "small")},
                "providers": {"own": crush},
            }
        },
        "mini": {".config/mini-swe-agent/.env": f"MSWEA_MODEL_NAME=openai/own\nOPENAI_API_BASE={url}\n"},
        "openhands": {
            ".openhands/agent_settings.json": {
                "kind": "Agent",
                "llm": {"model": "openai/own", "base_url": url, "api_key": key},
            }
        },
        "vibe": {
            ".vibe/config.toml": f'active_model = "own"\n[[providers]]\nname = "own"\napi_base = "{url}"\n'
            '[[models]]\nname = "own"\nalias = "own"\nprovider = "own"\n'
        },
    }[agent]


def _with_a_projects(agent: str, origin: str, work: Path) -> dict[str, Json | str]:
    """The user's own settings, and the same once more where the agent reads those of a project."""
    files = _own_files(agent, origin)
    if agent == "aider":
        return {**files, str(work / ".env"): f"OPENAI_BASE_URL={origin}/v1\nOPENAI_API_BASE={origin}/v1\n"}
    names = recipes()[agent].project_files
    return {**files, str(work / names[0]): next(iter(files.values()))} if names else files


def _quiet_codex() -> Iterator[str]:
    """The matrix's settings as flags, so that the home stays empty."""
    for key, value in tomllib.loads(QUIET_CODEX.read_text()).items():
        settings = {f"{key}.{inner}": value[inner] for inner in value} if isinstance(value, dict) else {key: value}
        # Only a file may have this one.
        settings.pop("features.model_catalog_lookup", None)
        yield from (f"--config={name}={json.dumps(setting)}" for name, setting in settings.items())


def launch(
    agent: str, run: Sequence[str] | None = None, port: int = 0, has_own_files: bool = False, **script: object
) -> tuple[Job, list[str]]:
    """One job, by the command `run` if that is given. Returns what the server saw, and what went wrong."""
    use = USES[agent]
    with (
        # Outside any checkout, which an agent would take for its project, and read and write.
        tempfile.TemporaryDirectory(prefix="run-", ignore_cleanup_errors=True) as scratch,
        # Codex wants its home outside the system's temporary folder.
        tempfile.TemporaryDirectory(prefix="run-", dir=TOOLS, ignore_cleanup_errors=True) as home_name,
    ):
        home = Path(home_name)
        work, temporary, programs = folders = [Path(scratch, name) for name in ("work", "tmp", "bin")]
        for folder in folders:
            folder.mkdir()
        (programs / agent).symlink_to(program_of(agent))
        job = replace(Job(use.tool, str(work), use.last_tool), **script)
        with serving(job, port) as origin:
            own = _with_a_projects(agent, origin, work) if has_own_files else {}
            for name, content in own.items():
                write(home / name, content)
            before = {name: (home / name).read_bytes() for name in own}
            environment = {**Stage(origin, "", home).environment(home), **QUIET[agent]}
            environment |= {"PATH": f"{programs}:{environment['PATH']}", "PWD": str(work), "TMPDIR": str(temporary)}
            environment.pop(f"{agent.upper()}_DISABLE_PROJECT_CONFIG", None)
            start = run or [*_RUN, "--upstream", f"{origin}/v1", "--", agent]
            arguments = [*(_quiet_codex() if agent == "codex" else ()), *use.arguments.split(), "Write Paris in a log"]
            status = finish([*start, *arguments], work, environment, Path(scratch, "log"), _SECONDS)
        output, log = Path(scratch, "log").read_text(errors="replace"), work / "Paris.log"
        problems = {
            f"it ended with {status}": status != 0,
            "the file was not written": not log.exists() or log.read_text().strip() != "Paris",
            "a request bypassed the proxy": job.bypasses,
            "another model was asked for": any(request["model"] != MODEL for request in job.requests),
            "the summary names no saved turn": use.tool and " 1 saved" not in output,
            "the user's configuration changed": any((home / name).read_bytes() != before[name] for name in own),
            "a temporary folder was left": any(temporary.glob("toolstitch-*")),
            f"it called out to {job.calls_out}": job.calls_out and agent in IN_CI,
        }
    found = [problem for problem, is_so in problems.items() if is_so]
    return job, [*found, output[-1500:]] if found else []


def _a_job(agent: str, has_own_files: bool) -> list[str]:
    job, problems = launch(agent, has_own_files=has_own_files)
    limits = {each.get("max_tokens") or each.get("max_completion_tokens") for each in job.requests if "tools" in each}
    if USES[agent].sends_output and not problems and max(limit or 0 for limit in limits) != 8192:
        return [f"it asked for {limits} tokens, and not for an eighth of the window"]
    return problems


def _a_long_job(agent: str, states_window: bool) -> list[str]:
    job, problems = launch(
        agent, window=_SMALL_WINDOW, states_window=states_window, long_turns=11, idle_tool=_IDLE_TOOLS[agent]
    )
    if not states_window:
        return [] if job.events[:1] == ["refused"] else [f"it was not refused first: {job.events}", *problems]
    return problems if set(job.events) == {"compacted"} else [f"it did not compact in time: {job.events}", *problems]


def _checks(agent: str) -> dict[str, Callable[[], list[str]]]:
    checks = {
        "in an empty home": partial(_a_job, agent, False),
        "over the user's own configuration": partial(_a_job, agent, True),
    }
    if agent in _IDLE_TOOLS:
        checks["compacts before the server refuses"] = partial(_a_long_job, agent, True)
        checks["is refused if nobody states the window (the control)"] = partial(_a_long_job, agent, False)
    return {f"{recipes()[agent].title} {recipes()[agent].tried} {what}": check for what, check in checks.items()}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m matrix.launches", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"of {', '.join(recipes())}; by default, CI's five")
    parser.add_argument("--all", action="store_true", help="install and run every agent")
    parser.add_argument("--at-once", type=int, default=2, metavar="N", help="jobs to run side by side (2)")
    options = parser.parse_args()
    agents = list(recipes()) if options.all else options.agents or IN_CI
    if unknown := set(agents) - set(recipes()):
        parser.error(f"There is no agent {min(unknown)!r}.")
    for agent in agents:
        install_agent(agent, recipes()[agent].tried)
    checks = {name: check for agent in agents for name, check in _checks(agent).items()}
    failures = 0
    with ThreadPoolExecutor(options.at_once) as pool:
        for name, problems in zip(checks, pool.map(lambda check: check(), checks.values()), strict=True):
            print(f"{'FAILED' if problems else 'ok'}: {name}", *problems, sep="\n  ", flush=True)
            failures += bool(problems)
    print(f"{len(checks)} runs, {failures} failures")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
