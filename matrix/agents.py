"""The agents that are programs. Each job is one headless run, in a home and a folder of its own.

The recipes of `toolstitch run` lead an agent to its model. What is here keeps it quiet, and lets it use its tool.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from matrix.cells import DRIP_SECONDS, Cell
from matrix.install import HERE, program_of
from matrix.processes import finish
from matrix.script import ANSWER, CITIES, Json
from toolstitch.cli.recipes import Agent, Values, recipes

# opencode alone waits a minute between its repeats of one request.
_SECONDS = 300
# Qwen Code and Claude Code edit only a file that they have read, or that the prompt names in this way.
_PROMPT = "Check the weather, and note it in @Paris.log and @Tokyo.log"
_WINDOW, _OUTPUT = 65536, 8192
# In the streamed output of the programs that have one.
_UPDATE = re.compile(r'"type":"(input_json_delta|toolcall_delta)"(?![^{}]*"(partial_json|delta)":"")')
_TOOL_RAN = re.compile(r'"type":"(tool_result|tool_execution_start)"')

_RECIPES = {"claude-code": "claude", "qwen-code": "qwen"}
QUIET_CODEX = HERE / "clients/codex.toml"
_LITELLM = {"HF_HUB_OFFLINE": "1"}
# By recipe: no telemetry, no update, and no other call out.
QUIET = {
    "aider": {**_LITELLM, "AIDER_ANALYTICS": "false", "AIDER_CHECK_UPDATE": "false"},
    "claude": dict.fromkeys(
        (
            "DISABLE_TELEMETRY",
            "DISABLE_AUTOUPDATER",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
        ),
        "1",
    ),
    "cline": {"CLINE_NO_AUTO_UPDATE": "1", "CLINE_TELEMETRY_DISABLED": "1"},
    "cn": dict.fromkeys(
        ("CONTINUE_METRICS_ENABLED", "CONTINUE_TELEMETRY_ENABLED", "CONTINUE_ALLOW_ANONYMOUS_TELEMETRY"), "0"
    ),
    "codex": {},
    "copilot": {"COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false"},
    "crush": {"CRUSH_DISABLE_METRICS": "1", "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1"},
    "mini": _LITELLM,
    "openhands": {**_LITELLM, "OPENHANDS_SUPPRESS_BANNER": "1"},
    "pi": {"PI_OFFLINE": "1", "PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"},
    "qwen": {"QWEN_USAGE_STATISTICS_ENABLED": "0", "QWEN_CODE_DISABLE_PRECONNECT": "1"},
    "vibe": {"VIBE_ENABLE_TELEMETRY": "false", "VIBE_ENABLE_UPDATE_CHECKS": "false"},
}
for _name in ("opencode", "kilo"):
    _SWITCHES = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "PROJECT_CONFIG")
    # It would fetch its plugin package at every start.
    QUIET[_name] = {"npm_config_offline": "true", **{f"{_name.upper()}_DISABLE_{each}": "1" for each in _SWITCHES}}
QUIET["kilo"]["KILO_TELEMETRY_LEVEL"] = "off"


def do_job(cell: Cell, base_url: str, home: Path, environment: dict[str, str], more: Sequence[str] = ()) -> None:
    """`more` are arguments that come after the usual ones."""
    work, log = home / "work", home / "log"
    work.mkdir(parents=True)
    cell.folder = str(work)
    if cell.tool.name.lower() == "edit":
        for city in CITIES:
            (work / f"{city}.log").write_text("#\n")
    command, settings = _set_up(cell, base_url, home)
    # Without a ceiling, an agent takes the repository around its folder for the project.
    settings["GIT_CEILING_DIRECTORIES"] = str(home)
    seconds = _SECONDS + DRIP_SECONDS.get(cell.part, 0)
    code = finish([*command, _PROMPT, *more], work, {**environment, **settings}, log, seconds)

    output, trace = log.read_text(errors="replace"), cell.trace
    trace.has_reported = code is not None
    # The files say what ran, whatever the agent reports.
    trace.ran = [word for file in work.glob("*.log") for word in file.read_text().replace("#", "").split()]
    trace.updates = len(_UPDATE.findall(_TOOL_RAN.split(output)[0]))
    if code == 0 and ANSWER in output:
        trace.answer = ANSWER
    else:
        trace.error = f"exit {code}: {output[-500:]}"


def _set_up(cell: Cell, base_url: str, home: Path) -> tuple[list[str], dict[str, str]]:
    name = _RECIPES.get(cell.client.name, cell.client.name)
    agent = Agent(recipes()[name], [str(program_of(name))], _ARGUMENTS[name](cell, home), {"HOME": str(home)})
    (home / "run").mkdir()
    command, variables = agent.set_up(Values(base_url, cell.key, cell.model, _WINDOW, _OUTPUT), home / "run")
    if name == "pi" and cell.api == "messages":
        provider = json.loads(variables["TOOLSTITCH_PI_PROVIDER"])
        provider.update(baseUrl=base_url.removesuffix("/v1"), api="anthropic-messages")
        variables["TOOLSTITCH_PI_PROVIDER"] = json.dumps(provider)
    return command, {**QUIET[name], **variables, "CLAUDE_CODE_TMPDIR": str(home)}


def write(path: Path, content: Json | str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def _claude(cell: Cell, home: Path) -> list[str]:
    tools = ("--tools", "Read,Edit,Write", "--permission-mode", "acceptEdits")
    output = ("--verbose", "--output-format", "stream-json", "--include-partial-messages")
    return [*tools, "--setting-sources", "user", "--no-session-persistence", *output, "-p"]


def _codex(cell: Cell, home: Path) -> list[str]:
    write(home / ".codex/config.toml", QUIET_CODEX.read_text())
    return ["exec", "--strict-config", "--ephemeral", "--skip-git-repo-check"]


def _crush(cell: Cell, home: Path) -> list[str]:
    write(home / ".config/crush/crush.json", {"options": {"auto_lsp": False}})
    return ["run", "--quiet", "--data-dir", str(home / "data")]


def _opencode(cell: Cell, home: Path) -> list[str]:
    switched_off = dict.fromkeys(("lsp", "formatter", "snapshot"), False)
    settings = {"permission": {"*": "deny", "edit": "allow"}, "share": "disabled", **switched_off}
    write(home / ".config/opencode/opencode.json", settings)
    return ["run", "--pure", "--title", "job"]


def _pi(cell: Cell, home: Path) -> list[str]:
    output = ("--mode", "json") if cell.part in DRIP_SECONDS else ()
    return ["--no-session", "--tools", "edit,write", *output, "-p"]


def _qwen(cell: Cell, home: Path) -> list[str]:
    settings = {
        "general": {"enableAutoUpdate": False},
        "ui": {"enableFollowupSuggestions": False},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    }
    write(home / ".qwen/settings.json", settings)
    # It reads the nearest of these, going up.
    (home / ".env").touch()
    return ["--approval-mode", "auto-edit", "-p"]


_ARGUMENTS = {"claude": _claude, "codex": _codex, "crush": _crush, "opencode": _opencode, "pi": _pi, "qwen": _qwen}
