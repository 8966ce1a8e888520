"""Real Codex, in a scratch folder and with a scratch home."""

import json
import os
import signal
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from toolstitch.cli.recipes import Agent, Values, recipes

ROOT = Path(__file__).parents[2]
# The client matrix installs the pinned one here.
PROGRAM = os.environ.get("CODEX", str(ROOT / ".tools/matrix/node/node_modules/.bin/codex"))
CONFIG = ROOT / "matrix/clients/codex.toml"


@dataclass
class Codex:
    folder: Path
    base_url: str
    # An HTTPS proxy that forwards nothing, so that no call home leaves the machine.
    dead_end: str
    settings: dict = field(default_factory=dict)
    seconds: int = 120

    def run(self, *words):
        """Returns the last thing that Codex said, or the error that ended its turn."""
        events = [json.loads(line) for line in self._output(words).splitlines()]
        if events[-1]["type"] != "turn.completed":
            return f"failed: {events[-1]}"
        items = [event["item"] for event in events if event["type"] == "item.completed"]
        return [item["text"] for item in items if item["type"] == "agent_message"][-1]

    def read(self, name):
        return (self.folder / "work" / name).read_text()

    def _output(self, words):
        home, work = self.folder / "home", self.folder / "work"
        home.mkdir(exist_ok=True)
        work.mkdir(exist_ok=True)
        (home / "config.toml").write_text(CONFIG.read_text())
        overrides = [f"--config={key}={json.dumps(value)}" for key, value in self.settings.items()]
        start, variables = Agent(recipes()["codex"], [PROGRAM], [], {}).set_up(Values(self.base_url, "k", "m"), home)
        command = [*start, *overrides, "exec", "--json", "--strict-config", "--skip-git-repo-check", *words]
        environment = {
            **variables,
            "PATH": os.environ["PATH"],
            **dict.fromkeys(("HOME", "CODEX_HOME"), str(home)),
            "CODEX_API_KEY": "k",
            "HTTPS_PROXY": self.dead_end,
            "NO_PROXY": "127.0.0.1",
        }
        with subprocess.Popen(
            command, cwd=work, env=environment, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, process_group=0
        ) as process:
            try:
                return process.communicate(timeout=self.seconds)[0]
            finally:
                # The group, because Codex's launcher has children of its own.
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
