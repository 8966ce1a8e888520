"""What the scripted model means to say, before an API puts it on the wire."""

import json
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal
from uuid import uuid4

Json = dict[str, Any]
Api = Literal["chat", "responses", "messages"]

# The job is one call for each of these, and then the answer.
CITIES = ("Paris", "Tokyo")
PREAMBLE = "Let me check."
ANSWER = "It is sunny everywhere."
APOLOGY = f"Sorry about that. {ANSWER}"
REASONING = ("Two cities, ", "so two calls.")
DRIPS = 16


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: str
    city: str
    # The end of the arguments, from where they go wrong. It is all in the last fragment, and so after a slow pause.
    bad_tail: str = ""
    # It comes in `DRIPS` fragments, in place of three.
    drips: bool = False

    @property
    def fragments(self) -> list[str]:
        if self.drips:
            ends = [len(self.arguments) * n // DRIPS for n in range(DRIPS + 1)]
            return [self.arguments[start:end] for start, end in pairwise(ends)]
        size = len(self.arguments.removesuffix(self.bad_tail)) // 3 + 1
        return [self.arguments[:size], self.arguments[size : 2 * size], self.arguments[2 * size :]]

    def cut(self, then: str = "") -> "Call":
        """It stops inside the city, so a client that closes the JSON gets a call that the model never made."""
        return replace(self, arguments=self.arguments[: self.arguments.rindex(self.city) + 2] + then, bad_tail=then)


@dataclass(frozen=True)
class Tool:
    """A client's tool. A call leaves the end of its last argument behind, once for each time that it runs."""

    name: str
    # CITY and FOLDER are filled in.
    arguments: str
    # What the result says when the call has worked.
    success: str = ""

    def call(self, city: str, folder: str) -> Call:
        arguments = self.arguments.replace("CITY", city).replace("FOLDER", json.dumps(folder)[1:-1])
        return Call(f"call_{uuid4().hex[:12]}", self.name, arguments, city)


@dataclass(frozen=True)
class Turn:
    text: str = PREAMBLE
    calls: tuple[Call, ...] = ()
    reasoning: tuple[str, ...] = ()
    signature: str = ""
    ending: Literal["normal", "token limit", "dead connection"] = "normal"
    id: str = field(default_factory=lambda: uuid4().hex[:12])


@dataclass
class History:
    """What a request says has happened."""

    # Each call's id and arguments, and each result's id and text.
    calls: list[tuple[str, str]] = field(default_factory=list)
    results: list[tuple[str, str]] = field(default_factory=list)
    user_texts: int = 0


class RejectedError(Exception):
    """The upstream answers 400, with this message."""
