"""What `run` says: a few lines before a known agent starts, and what the proxy did once the command has ended."""

import logging
import shlex
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

import click

from toolstitch.base.errors import printable
from toolstitch.base.jsonio import Json

if TYPE_CHECKING:
    from toolstitch.report.turn import TurnReport

_MOST_MESSAGES = 10
_IF_NO_REQUEST = (
    "If the command takes its base URL from a file and not from OPENAI_BASE_URL or ANTHROPIC_BASE_URL, fix the port "
    "with --port, and put the proxy's address in that file. If it is a script that starts a known agent, add --agent."
)


class Summary(logging.Handler):
    """Counts the proxy's reports, and keeps each of its log's hints once."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.if_no_request = _IF_NO_REQUEST
        self.is_keyless_on_purpose = False
        self._warnings: dict[str, None] = {}
        self._lessons: dict[str, None] = {}
        self._requests = 0
        self._outcomes: Counter[str] = Counter()
        self._repairs: Counter[str] = Counter()
        self._cures: Counter[str] = Counter()
        self._saved_from: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._further_attempts = 0
        # Of those attempts.
        self._usage: Json = {}
        self._last_upstream_message = ""
        self._has_captures = False

    def say(self, message: str) -> None:
        click.echo(printable(f"toolstitch: {message}"), err=True)

    def warn(self, message: str) -> None:
        """Now, and again at the end, since an agent may clear the screen."""
        self.say(f"warning: {message}")
        self._warnings[message] = None

    def emit(self, record: logging.LogRecord) -> None:
        fields, message = getattr(record, "fields", {}), record.getMessage().strip()
        is_expected = self.is_keyless_on_purpose and "was not passed on" in message
        kept = self._lessons if "cure" in fields else self._warnings
        if not ("status" in fields or is_expected) and len(kept) < _MOST_MESSAGES:
            kept[message.removeprefix("learnt ")] = None

    def count(self, report: "TurnReport") -> None:
        self._requests += 1
        self._repairs.update(report.repairs)
        self._cures.update(report.cures)
        for attempt in report.attempts[1:]:
            self._further_attempts += 1
            for key, amount in (attempt["usage"] or {}).items():
                self._usage[key] = self._usage.get(key, 0) + amount
        self._has_captures = self._has_captures or bool(report.capture)
        if report.outcome:
            self._outcomes[report.outcome] += 1
        if report.outcome == "saved":
            self._saved_from.update(attempt["cause"] for attempt in report.attempts if attempt["cause"])
        if report.error:
            self._failures[report.error] += 1
            self._last_upstream_message = report.upstream_message or self._last_upstream_message

    def lines(self, captures: Path | None, status: int) -> list[str]:
        details = [
            ("repaired", _listed(self._repairs)),
            ("refusals cured", _listed(self._cures)),
            ("saved from", _listed(self._saved_from)),
            ("asked again", self._cost()),
            *(("learnt", lesson) for lesson in self._lessons),
            ("errors", _listed(self._failures)),
            ("the upstream last said", self._last_upstream_message),
            ("to see each", f"toolstitch explain {shlex.quote(str(captures))}" if self._has_captures else ""),
            *(("warning", message) for message in self._warnings),
        ]
        lines = [f"toolstitch: {self._headline(status)}", *(f"  {label}: {text}" for label, text in details if text)]
        return list(map(printable, lines))

    def _headline(self, status: int) -> str:
        # These load the core, which must wait until the command has started.
        from toolstitch.diagnose.wording import counted
        from toolstitch.report.turn import TurnOutcome

        if not self._requests:
            failure = f"The command ended with status {status}, so see first what it said. " if status > 0 else ""
            return f"no request came. {failure}{self.if_no_request}"
        if not self._outcomes:
            return f"{counted(self._requests, 'request')}, and no turn of a model."
        outcomes = ", ".join(f"{self._outcomes[each]} {each}" for each in TurnOutcome if self._outcomes[each])
        return f"{counted(self._outcomes.total(), 'turn')}: {outcomes}."

    def _cost(self) -> str:
        count, usage = self._further_attempts, self._usage
        if not count:
            return ""
        text = f"{count:,} time{'' if count == 1 else 's'}"
        if usage:
            text += f", for {usage['input_tokens']:,} tokens in and {usage['output_tokens']:,} out"
        if "cost" in usage:
            amount = f"{usage['cost']:.6f}".rstrip("0").removesuffix(".")
            text += f", at a stated cost of {amount}"
        return text


def _listed(counts: Counter[str]) -> str:
    return ", ".join(f"{name} ({count})" for name, count in counts.most_common())
