"""The agents that are programs. Each job is one headless run, in a home and a folder of its own."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from string import Template

from matrix.cells import DRIP_SECONDS, Cell
from matrix.install import HERE, NODE_MODULES, PLATFORM, TOOLS
from matrix.processes import finish
from matrix.script import ANSWER, CITIES, Json

# opencode alone waits a minute between its repeats of one request.
_SECONDS = 300
# Qwen Code and Claude Code edit only a file that they have read, or that the prompt names in this way.
_PROMPT = "Check the weather, and note it in @Paris.log and @Tokyo.log"
_BIN = NODE_MODULES / ".bin"
# In the streamed output of the programs that have one.
_UPDATE = re.compile(r'"type":"(input_json_delta|toolcall_delta)"(?![^{}]*"(partial_json|delta)":"")')
_TOOL_RAN = re.compile(r'"type":"(tool_result|tool_execution_start)"')


# A command, and what it adds to the environment.
_Launch = tuple[list[str], dict[str, str]]


def do_job(cell: Cell, base_url: str, home: Path, environment: dict[str, str], wrapper: Sequence[str] = ()) -> None:
    work, log = home / "work", home / "log"
    work.mkdir(parents=True)
    cell.folder = str(work)
    if cell.tool.name.lower() == "edit":
        for city in CITIES:
            (work / f"{city}.log").write_text("#\n")
    command, settings = _LAUNCHERS[cell.client.name](cell, base_url, home)
    # Without a ceiling, an agent takes the repository around its folder for the project.
    settings |= {"OPENAI_API_KEY": cell.key, "GIT_CEILING_DIRECTORIES": str(home)}
    code = finish(
        [*wrapper, *command, _PROMPT], work, {**environment, **settings}, log, _SECONDS + DRIP_SECONDS.get(cell.part, 0)
    )

    output, trace = log.read_text(errors="replace"), cell.trace
    trace.has_reported = code is not None
    # The files say what ran, whatever the agent reports.
    trace.ran = [word for file in work.glob("*.log") for word in file.read_text().replace("#", "").split()]
    trace.updates = len(_UPDATE.findall(_TOOL_RAN.split(output)[0]))
    if code == 0 and ANSWER in output:
        trace.answer = ANSWER
    else:
        trace.error = f"exit {code}: {output[-500:]}"


def _write(path: Path, settings: Json) -> None:
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(settings))


def _claude_code(cell: Cell, base_url: str, home: Path) -> _Launch:
    switches = (
        "DISABLE_TELEMETRY",
        "DISABLE_AUTOUPDATER",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    )
    environment = {
        "ANTHROPIC_BASE_URL": base_url.removesuffix("/v1"),
        "ANTHROPIC_AUTH_TOKEN": cell.key,
        "ANTHROPIC_MODEL": cell.model,
        "CLAUDE_CODE_TMPDIR": str(home),
        **dict.fromkeys(switches, "1"),
    }
    program = NODE_MODULES / f"@anthropic-ai/claude-code-{PLATFORM}/claude"
    command = [
        str(program),
        "--tools",
        "Read,Edit,Write",
        "--permission-mode",
        "acceptEdits",
        "--setting-sources",
        "user",
    ]
    output = ("--verbose", "--output-format", "stream-json", "--include-partial-messages")
    return [*command, "--no-session-persistence", *output, "-p"], environment


def _crush(cell: Cell, base_url: str, home: Path) -> _Launch:
    model = {"id": cell.model, "name": cell.model, "context_window": 65536, "default_max_tokens": 8192}
    provider = {"type": "openai-compat", "base_url": base_url, "api_key": "$OPENAI_API_KEY", "models": [model]}
    choice = {"provider": "toolstitch", "model": cell.model}
    settings = {
        "providers": {"toolstitch": provider},
        "models": {"large": choice, "small": choice},
        "options": {"disable_default_providers": True, "auto_lsp": False},
    }
    _write(home / ".config/crush/crush.json", settings)
    environment = {"CRUSH_DISABLE_METRICS": "1", "CRUSH_DISABLE_PROVIDER_AUTO_UPDATE": "1"}
    return [str(TOOLS / "crush/conda/bin/crush"), "run", "--quiet", "--data-dir", str(home / "data")], environment


def _codex(cell: Cell, base_url: str, home: Path) -> _Launch:
    config = Template((HERE / "clients/codex.toml").read_text())
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(config.substitute(model=cell.model, base_url=base_url))
    command = [str(_BIN / "codex"), "exec", "--strict-config", "--ephemeral", "--skip-git-repo-check"]
    return command, {"PROVIDER_API_KEY": cell.key}


def _opencode(cell: Cell, base_url: str, home: Path) -> _Launch:
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": base_url, "apiKey": "{env:OPENAI_API_KEY}"},
        "models": {cell.model: {}},
    }
    settings = {
        "model": f"toolstitch/{cell.model}",
        "provider": {"toolstitch": provider},
        "permission": {"*": "deny", "edit": "allow"},
        "autoupdate": False,
        "share": "disabled",
        "lsp": False,
        "formatter": False,
        "snapshot": False,
    }
    _write(home / ".config/opencode/opencode.json", settings)
    switched_off = ("MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "PROJECT_CONFIG")
    environment = {f"OPENCODE_DISABLE_{name}": "1" for name in switched_off}
    # It would fetch its plugin package at every start.
    environment["npm_config_offline"] = "true"
    program = NODE_MODULES / f"opencode-{PLATFORM}/bin/opencode"
    return [str(program), "run", "--pure", "--title", "job"], environment


def _qwen_code(cell: Cell, base_url: str, home: Path) -> _Launch:
    settings = {
        "security": {"auth": {"selectedType": "openai"}},
        "privacy": {"usageStatisticsEnabled": False},
        "general": {"enableAutoUpdate": False},
        "ui": {"enableFollowupSuggestions": False},
        "memory": {"enableManagedAutoMemory": False, "enableManagedAutoDream": False},
    }
    _write(home / ".qwen/settings.json", settings)
    # It reads the nearest of these, going up.
    (home / ".env").touch()
    environment = {"OPENAI_BASE_URL": base_url, "OPENAI_MODEL": cell.model}
    return [str(_BIN / "qwen"), "--approval-mode", "auto-edit", "-p"], environment


def _pi(cell: Cell, base_url: str, home: Path) -> _Launch:
    provider = {
        "baseUrl": base_url,
        "api": "openai-completions",
        "apiKey": "$OPENAI_API_KEY",
        "models": [{"id": cell.model}],
    }
    if cell.api == "messages":
        provider.update(baseUrl=base_url.removesuffix("/v1"), api="anthropic-messages")
    _write(home / ".pi/agent/models.json", {"providers": {"toolstitch": provider}})
    command = [str(_BIN / "pi"), "--offline", "--no-session", "--tools", "edit,write", "--provider", "toolstitch"]
    output = ("--mode", "json") if cell.part in DRIP_SECONDS else ()
    return [*command, *output, "--model", cell.model, "-p"], {"PI_TELEMETRY": "0", "PI_SKIP_VERSION_CHECK": "1"}


_LAUNCHERS = {
    "claude-code": _claude_code,
    "crush": _crush,
    "codex": _codex,
    "opencode": _opencode,
    "qwen-code": _qwen_code,
    "pi": _pi,
}
