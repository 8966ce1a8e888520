"""One seed gives one turn: the settings, the model's first reply, and what it does each time it is asked again."""

import random
from dataclasses import dataclass, field, replace

from tests.truth import chat, dialects, messages, responses, text, wire  # noqa: F401 (an import registers its faults)
from tests.truth.draft import FAULTS, Draft
from tests.truth.exclusions import exclusion
from tests.truth.intent import intended_calls, mistaken

ON_CHAT = ("chat", "bridge", "messages-on-chat")
ON_RESPONSES = ("responses", "chat-on-responses", "messages-on-responses")
ON_MESSAGES = ("messages", "chat-on-messages", "responses-on-messages")
# For each family of upstream: its builder, its share of the turns, and the routes that can read it.
FAMILIES = {
    "chat": (chat.build, 9, ON_CHAT),
    "chat_body": (chat.build, 1, ON_CHAT),
    "responses": (responses.build, 5, ON_RESPONSES),
    "responses_body": (responses.build, 0.5, ON_RESPONSES),
    "messages": (messages.build, 5, ON_MESSAGES),
    "messages_body": (messages.build, 0.5, ON_MESSAGES),
    "text": (text.build, 5, ON_CHAT),
}
# Left alone, the many ways to misspell JSON would crowd out the faults that decide which call is which.
STAGE_WEIGHTS = {"value": 0.3, "json": 0.4, "wire": 0.5}
# The share of each. The last two only repair: they make one attempt, under that `release`.
SETTINGS = {"defaults": 8, "live": 1, "hold": 1}
# The share of each thing that the model may do when it is asked again.
REACTIONS = {
    "obeys": 3,
    # It "declines" if there is no feedback to apologise for: its words then answer the client's own request.
    "apologises": 2,
    "repeats one call": 3,
    "repeats its mistake": 1.5,
    "changes its plan": 2,
    "says nothing": 0.5,
}
WORDS = ("First I look.\n", "Sorry, it is saved.\n", "Once more.\n")


def _weighted(rng, shares):
    return rng.choices(list(shares), list(shares.values()))[0]


def _draw_mix(rng, draft, size):
    names = [name for name, fault in FAULTS.items() if draft.family in fault.families]
    weights = [STAGE_WEIGHTS.get(FAULTS[name].stage, 1) for name in names]
    while True:
        chosen = set()
        while len(chosen) < size:
            chosen.update(rng.choices(names, weights))
        draft.mix = tuple(name for name in names if name in chosen)
        if not (reason := exclusion(draft)):
            return
        draft.excluded.append(reason)


@dataclass
class Turn:
    """It is the model too: `next_reply` answers each request."""

    seed: int
    route: str
    family: str
    dialect: str | None
    settings: str
    stream: bool
    # The client is known to take the last of two equal keys, so a live call may be restated.
    takes_last_key: bool
    # The client's request ends in a tool's result.
    follows_results: bool = False
    # It has `tool_choice: required`.
    requires_a_call: bool = False
    # Faults that are taken out of every reply.
    without: tuple = ()
    replies: list = field(default_factory=list)
    reactions: list = field(default_factory=list)

    def next_reply(self, has_feedback=False):
        rng = random.Random(f"{self.seed} reply {len(self.replies)}")
        draft = self._react(rng, has_feedback) if self.replies else self._open(rng)
        draft.mix = tuple(name for name in draft.mix if name not in self.without)
        build, _, _ = FAMILIES[draft.family]
        frames = build(draft)
        draft.apply("wire", frames)
        draft.wire = b"".join(frames)
        self.replies.append(draft)
        return draft

    def _draft(self, rng, calls, mix_size):
        number = len(self.replies)
        # Some servers count their ids from zero in every reply.
        prefix = rng.choice(("call", f"call{number}"))
        calls = [call._replace(id=f"{prefix}_{at}") for at, call in enumerate(calls)]
        draft = Draft(
            f"{self.seed} {number}", self.family, self.dialect, self.settings == "live" and self.stream, calls
        )
        if rng.random() < 0.3:
            draft.words = WORDS[number]
        _draw_mix(rng, draft, mix_size)
        return draft

    def _open(self, rng):
        calls = intended_calls(rng)
        if self.settings != "defaults" or rng.random() < 0.7:
            return self._draft(rng, calls, rng.randint(2, 3))
        return self._draft(rng, _with_a_mistake(rng, calls), rng.choice((0, 0, 1, 2)))

    def _react(self, rng, has_feedback):
        reaction = _weighted(rng, REACTIONS)
        if reaction == "repeats one call" and not has_feedback:
            # It has not been shown its calls, so it has none to pick from.
            reaction = "obeys"
        if reaction == "apologises" and not has_feedback:
            reaction = "declines"
        self.reactions.append(reaction)
        last = next(draft for draft in reversed(self.replies) if draft.intended)
        calls = [call.corrected() for call in last.intended]
        match reaction:
            case "apologises" | "declines":
                return self._without_calls(WORDS[len(self.replies)])
            case "says nothing":
                return self._without_calls("")
            case "repeats its mistake":
                words = last.words and WORDS[len(self.replies)]
                return replace(last, intended=list(last.intended), words=words, excluded=[], finish="tool_calls")
            case "repeats one call":
                calls = [calls[_place_of_a_faulty_call(rng, last)]]
            case "changes its plan":
                calls = [call for call in calls if rng.random() < 0.3] + intended_calls(rng)[:2]
        if rng.random() < 0.15:
            calls = _with_a_mistake(rng, calls)
        draft = self._draft(rng, calls, rng.choice((0, 0, 1, 2)))
        # That fault rewrites a call, which would be a change of plan.
        draft.mix = tuple(name for name in draft.mix if name != "markup_quoted_in_a_value")
        return draft

    def _without_calls(self, words):
        family = "chat" if self.family == "text" else self.family
        return Draft(f"{self.seed} {len(self.replies)}", family, None, False, [], words, finish="stop")


def _with_a_mistake(rng, calls):
    at = rng.randrange(len(calls))
    return [*calls[:at], mistaken(rng, calls[at]), *calls[at + 1 :]]


def _place_of_a_faulty_call(rng, draft):
    """That of any call which it got to make, if the fault is not in one call."""
    made = [at for at, call in enumerate(draft.intended) if call.id.encode() in draft.wire]
    places = [at for at, call in enumerate(draft.intended) if call.correction]
    places += [at for at, call in enumerate(draft.calls) if call.is_cut]
    return rng.choice(places or made or [0])


def generate(seed, without=()):
    rng = random.Random(seed)
    family = _weighted(rng, {name: share for name, (_, share, _) in FAMILIES.items()})
    _, _, routes = FAMILIES[family]
    dialect = rng.choice(rng.choice(list(dialects.FAMILIES.values()))) if family == "text" else None
    settings, stream, takes_last_key = _weighted(rng, SETTINGS), rng.random() < 0.7, rng.random() < 0.5
    route, follows_results, requires_a_call = rng.choice(routes), rng.random() < 0.3, rng.random() < 0.1
    return Turn(
        seed, route, family, dialect, settings, stream, takes_last_key, follows_results, requires_a_call, tuple(without)
    )
