"""Play a saved turn through the core again, as the proxy drove it."""

import time
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api, Payload, WriterContext
from toolstitch.model.call import Call, CallFragment, ToolAlias
from toolstitch.model.context import Context, Policy
from toolstitch.model.facts import RequestFacts
from toolstitch.turns.attempt import ErrorFilter
from toolstitch.turns.supervisor import Supervisor

Observer = Callable[[CallFragment, Call | None, str], object]


@dataclass(slots=True)
class SavedAttempt:
    """One upstream reply of a saved turn, with what it was read by."""

    api: Api
    facts: RequestFacts
    body: bytes
    policy: Policy = field(default_factory=Policy)
    upstream: str = ""
    aliases: dict[str, ToolAlias] = field(default_factory=dict)
    shown_model: str = ""
    is_summary: bool = False
    # How many lines had come when the patience ended.
    live_after: int | None = None
    is_closed: bool = True
    # How it failed, if the body cannot say.
    failure: ToolstitchError | None = None
    was_refused: bool = False


@dataclass(slots=True)
class Saved:
    """A turn that can be run again: from a capture, or from a bare reply."""

    # The client's side.
    api: Api
    facts: RequestFacts
    attempts: list[SavedAttempt]
    policy: Policy = field(default_factory=Policy)
    # How many spaces its live call got while it waited for further attempts.
    paddings: int = 0
    has_fallback: bool = False
    error_filters: list[ErrorFilter] = field(default_factory=list)
    # What ended the turn from outside.
    interruption: ToolstitchError | None = None
    is_a_capture: bool = False
    # What the client got at the time, if that is known.
    expect: Json | None = None


class Replay:
    """Drives a supervisor through a saved turn's attempts, as the turn loop did."""

    def __init__(self, saved: Saved, observer: Observer | None = None) -> None:
        writer_context = WriterContext(Payload(saved.api, {}, facts=saved.facts), saved.policy, time.time)
        self.supervisor = Supervisor(saved.api, writer_context)
        self._saved = saved
        self._observer = observer

    def run(self) -> bytes:
        """All that the client gets."""
        for _ in self.lines():
            pass
        return self.supervisor.take()

    def lines(self) -> Iterator[bytes]:
        """Each line once it has been read, and an empty one after any other step."""
        supervisor = self.supervisor
        for each in self._saved.attempts:
            self._begin(each)
            yield from self._read(each)
            if supervisor.ended:
                return
            if supervisor.mend and not supervisor.mend.paddings:
                for _ in range(self._saved.paddings):
                    supervisor.pad_open_call()
        if self._saved.interruption:
            supervisor.fail(copy(self._saved.interruption))
        supervisor.give_up()
        yield b""

    def _begin(self, each: SavedAttempt) -> None:
        supervisor = self.supervisor
        if not supervisor.asks_again:
            supervisor.turn_to_upstream(each.policy)
        writer_context = supervisor.writer_context
        context = Context(
            each.facts, writer_context.facts, each.policy, writer_context.budget, each.upstream, each.aliases
        )
        context.echo = {"model": each.shown_model} if each.shown_model else {}
        context.is_summary = each.is_summary
        context.has_fallback = self._saved.has_fallback
        context.log.observer = self._observer
        supervisor.begin(each.api, context, self._saved.error_filters)

    def _read(self, each: SavedAttempt) -> Iterator[bytes]:
        supervisor = self.supervisor
        attempt = supervisor.attempt
        for count, line in enumerate(each.body.splitlines(keepends=True), 1):
            supervisor.feed(line)
            has_ended = attempt.ended
            if count == each.live_after:
                supervisor.lose_patience()
            yield line
            if has_ended:
                return
        if each.failure:
            supervisor.fail_attempt(copy(each.failure), was_refused=each.was_refused)
        elif each.is_closed:
            supervisor.close()
        yield b""
