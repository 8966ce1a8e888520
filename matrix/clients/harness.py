"""What the Python drivers share: the tools, and the way from jobs.json to outcomes.json."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PROMPT = "Check the weather."
# Two turns are enough. The rest lets a client recover from bad ones.
MAX_TURNS = 6
# Jobs mostly wait for the model.
_AT_ONCE = 8
_HEAD_START_SECONDS = 30

_NAMED = (
    {"name": "get_weather", "description": "Get the weather in a city."},
    {"name": "send_alert", "description": "Alert a city."},
)
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
CHAT_TOOLS: list[Any] = [{"type": "function", "function": {**named, "parameters": _SCHEMA}} for named in _NAMED]
RESPONSES_TOOLS: list[Any] = [{"type": "function", **named, "parameters": _SCHEMA} for named in _NAMED]
MESSAGES_TOOLS: list[Any] = [{**named, "input_schema": _SCHEMA} for named in _NAMED]


@dataclass
class Job:
    key: str
    base_url: str
    api: str
    model: str
    is_long: bool
    # Continue with previous_response_id, in place of the history.
    stored: bool
    ran: list[str] = field(default_factory=list)
    sent: list[str] = field(default_factory=list)
    updates: int = 0

    @property
    def tools(self) -> list[Callable[[str], str]]:
        def get_weather(city: str) -> str:
            """Get the weather in a city."""
            self.ran.append(city)
            return f"Sunny in {city}."

        def send_alert(city: str) -> str:
            """Alert a city."""
            self.ran.append(f"alert to {city}")
            return "Sent."

        return [get_weather, send_alert]

    def see(self, update: object) -> None:
        """Count an update of the first call's arguments, unless it is empty."""
        if update and not self.ran:
            self.updates += 1

    def execute(self, name: str, arguments: str) -> str:
        """What a careful user of a bare SDK does with a call."""
        try:
            return {tool.__name__: tool for tool in self.tools}[name](**json.loads(arguments))
        except (KeyError, TypeError, ValueError):
            return "The call is invalid."


def run_jobs(converse: Callable[[Job], str], register: Callable[[Job], None] = lambda _: None) -> None:
    def outcome(job: Job) -> dict[str, Any]:
        try:
            ending = {"answer": converse(job)}
        except Exception as error:
            ending = {"error": f"{type(error).__name__}: {error}"}
        return {"ran": job.ran, "sent": job.sent, "updates": job.updates, **ending}

    jobs = [Job(**fields) for fields in json.loads(Path("jobs.json").read_text())]
    # Before any thread, since a library's registry may not grow while another job searches it.
    for job in jobs:
        register(job)
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        first = pool.submit(outcome, jobs[0])
        # It starts alone, since a library's lazy imports are not safe between threads.
        wait([first], timeout=_HEAD_START_SECONDS if jobs[0].is_long else None)
        rest = list(pool.map(outcome, jobs[1:]))
    outcomes = [first.result(), *rest]
    Path("outcomes.json").write_text(json.dumps(outcomes))
