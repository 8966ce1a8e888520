"""One reply under construction, and the register of faults. To add a fault, write one function under `@fault`."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

STREAMS = ("chat", "responses", "messages")
CHAT = ("chat", "chat_body")
RESPONSES = ("responses", "responses_body")
MESSAGES = ("messages", "messages_body")
STRUCTURED = (*CHAT, *RESPONSES, *MESSAGES)


class Fault(NamedTuple):
    stage: str
    families: tuple
    apply: Callable
    # Part of what the model meant never arrives, or arrives with two readings.
    is_lossy: bool


FAULTS = {}


def fault(stage, *families, is_lossy=False):
    """Register a function of (rng, *what its stage hands over). Those of one stage run in the order of their source."""

    def register(function):
        assert function.__name__ not in FAULTS
        FAULTS[function.__name__] = Fault(stage, families, function, is_lossy)
        return function

    return register


@dataclass
class Spelled:
    """One call as the upstream will write it."""

    id: str
    tool: str
    name: str
    value: dict
    text: str = ""
    fragments: list = field(default_factory=list)
    is_cut: bool = False
    is_mistaken: bool = False

    @property
    def can_be_sent_again(self):
        """Twice a lone quote is an empty string, which is a sound way to say "no arguments"."""
        return self.text != '"'


@dataclass
class Draft:
    seed: str
    family: str
    dialect: str | None
    # The client gets each call as soon as the next has begun.
    is_live: bool
    intended: list
    # What the model says before its calls.
    words: str = ""
    mix: tuple = ()
    # Why each mix that was drawn before this one was left out.
    excluded: list = field(default_factory=list)
    calls: list = field(default_factory=list)
    finish: str | None = "tool_calls"
    text: str = ""
    wire: bytes = b""
    # Its connection ended with an error, which the bytes do not show.
    has_died: bool = False
    # The code of the error that the proxy found in it.
    error_code: str = ""

    @property
    def hit_limit(self):
        return self.finish in ("length", "content_filter")

    @property
    def is_complete(self):
        return not any(FAULTS[name].is_lossy for name in self.mix)

    @property
    def is_well_framed(self):
        """Its faults are all inside its calls, so there is no doubt about which calls it has."""
        return all(FAULTS[name].stage in ("value", "json", "cut") for name in self.mix)

    def rng(self, purpose):
        """Each step has its own numbers, so that taking a fault out of the mix leaves the others as they were."""
        return random.Random(f"{self.seed} {purpose}")

    def apply(self, stage, *subjects):
        for name in self.mix:
            if FAULTS[name].stage == stage:
                FAULTS[name].apply(self.rng(name), *subjects)

    def apply_to_some(self, stage, subjects):
        """Each fault hits every call, as a server's habit would, or just one."""
        for name in self.mix:
            if FAULTS[name].stage == stage:
                rng = self.rng(name)
                for arguments in subjects and rng.choice((subjects, subjects, [rng.choice(subjects)])):
                    FAULTS[name].apply(rng, *arguments)


def split(rng, text, most=4):
    places = range(1, len(text))
    edges = [0, *sorted(rng.sample(places, min(len(places), rng.randrange(most)))), len(text)]
    return [text[edges[at] : edges[at + 1]] for at in range(len(edges) - 1)]
