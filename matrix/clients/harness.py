"""What the Python drivers share: the tool, and the way from jobs.json to outcomes.json."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

PROMPT = "Check the weather."
# Two turns are enough. The rest lets a client recover from bad ones.
MAX_TURNS = 6
# Jobs mostly wait for the model.
_AT_ONCE = 8

_NAMED = {"name": "get_weather", "description": "Get the weather in a city."}
_SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
CHAT_TOOLS: list[Any] = [{"type": "function", "function": {**_NAMED, "parameters": _SCHEMA}}]
RESPONSES_TOOLS: list[Any] = [{"type": "function", **_NAMED, "parameters": _SCHEMA}]
MESSAGES_TOOLS: list[Any] = [{**_NAMED, "input_schema": _SCHEMA}]


@dataclass(frozen=True)
class Job:
    key: str
    base_url: str
    api: str
    model: str
    # Continue with previous_response_id, in place of the history.
    stored: bool
    ran: list[str] = field(default_factory=list)
    sent: list[str] = field(default_factory=list)

    @property
    def tool(self) -> Callable[[str], str]:
        def get_weather(city: str) -> str:
            """Get the weather in a city."""
            self.ran.append(city)
            return f"Sunny in {city}."

        return get_weather

    def execute(self, name: str, arguments: str) -> str:
        """What a careful user of a bare SDK does with a call."""
        try:
            return {"get_weather": self.tool}[name](**json.loads(arguments))
        except (KeyError, TypeError, ValueError):
            return "The call is invalid."


def run_jobs(converse: Callable[[Job], str], register: Callable[[Job], None] = lambda _: None) -> None:
    def outcome(job: Job) -> dict[str, Any]:
        try:
            ending = {"answer": converse(job)}
        except Exception as error:
            ending = {"error": f"{type(error).__name__}: {error}"}
        return {"ran": job.ran, "sent": job.sent, **ending}

    outcomes: list[dict[str, Any]] = []
    for batch in json.loads(Path("jobs.json").read_text()):
        os.environ.update(batch["variables"])
        jobs = [Job(**fields) for fields in batch["jobs"]]
        # Before any thread, since a library's registry may not grow while another job searches it.
        for job in jobs:
            register(job)
        if not outcomes:
            # Alone, since a library's lazy imports are not safe between threads.
            outcomes.append(outcome(jobs.pop(0)))
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            outcomes += pool.map(outcome, jobs)
    Path("outcomes.json").write_text(json.dumps(outcomes))
