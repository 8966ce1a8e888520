"""One job: how it is set up, and then what happened."""

from dataclasses import dataclass, field
from typing import Literal
from uuid import uuid4

from matrix.demands import Demand
from matrix.mistakes import Mistake
from matrix.roster import Client
from matrix.script import Api, Tool

Part = Literal["sound", "mistakes", "stream faults", "changes", "growth", "long", "loops", "disobedience", "signatures"]
Route = Literal["direct", "proxy"]
# What the model does once it is told of a mistake.
Manner = Literal["obeys", "apologises", "repeats one call"]
# Who has told the model of its mistake, in one request.
Teller = Literal["nobody", "proxy", "client"]
# How long the first call takes, in the parts where it drips. The long one outlasts a timer of five minutes.
DRIP_SECONDS: dict[Part, float] = {"growth": 4, "long": 320}


@dataclass
class Trace:
    """The upstream fills in the first half, and the client's driver the second."""

    tellers: list[Teller] = field(default_factory=list)
    rejections: list[str] = field(default_factory=list)
    user_agent: str = ""
    # Its `x-stainless-lang`, which the official SDKs send.
    language: str = ""
    first_user_texts: int = 0
    # How many signatures the last request brought back.
    signatures: int = 0

    has_reported: bool = False
    ran: list[str] = field(default_factory=list)
    answer: str = ""
    error: str = ""
    # How many updates of a call's arguments the client showed before any tool ran.
    updates: int = 0
    # Features of the API that its requests used, where the driver watches for them.
    sent: list[str] = field(default_factory=list)


@dataclass
class Cell:
    part: Part
    client: Client
    api: Api
    upstream_api: Api
    mistake: Mistake
    route: Route
    tool: Tool
    # The model repeats its mistake until it is told.
    is_stubborn: bool = False
    is_slow: bool = False
    manner: Manner = "obeys"
    model: str = "scripted"
    demand: Demand | None = None
    must_send: str = ""
    # The client's API key. The proxy passes it on, so the upstream knows the job by it.
    key: str = field(default_factory=lambda: uuid4().hex)
    folder: str = ""
    trace: Trace = field(default_factory=Trace)

    @property
    def upstream(self) -> str:
        """Its name in the proxy's configuration, and in the scripted upstream's paths."""
        if self.demand:
            return self.demand.profile
        if self.part == "signatures":
            return f"{self.upstream_api}-signing"
        return self.upstream_api

    @property
    def job(self) -> str:
        """All but the route."""
        words = [
            self.client.name,
            self.api if self.api == self.upstream_api else f"{self.api} on {self.upstream_api}",
            self.demand.profile if self.demand else self.mistake.name,
            "until told" if self.is_stubborn else "once",
            "slow" if self.is_slow else "quick",
            self.tool.name,
            *([self.model] if self.part == "signatures" else []),
            *([self.manner] if self.manner != "obeys" else []),
        ]
        return f"{self.part}: {', '.join(words)}"

    def __str__(self) -> str:
        return f"{self.job}, {self.route}"
