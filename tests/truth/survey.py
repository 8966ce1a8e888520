"""Play many turns, and count what came of them."""

from collections import Counter, defaultdict

from tests.truth.dialects import DIALECTS
from tests.truth.generate import generate
from tests.truth.proxy import play
from tests.truth.verdict import ALLOWED, LEFT_BEHIND, had_directly, judge

REFUSALS = ("error", "no call")


def verdict(turn):
    try:
        got = play(turn)
    except Exception as error:
        return f"crash ({type(error).__name__})"
    return judge(turn, got)


def needed_faults(turn, kind):
    """The part of the replies' mixes that it takes to get this kind of outcome."""
    needed, spare = [], []
    for name in dict.fromkeys(name for draft in turn.replies for name in draft.mix):
        is_spare = verdict(generate(turn.seed, without=[*spare, name])) == kind
        (spare if is_spare else needed).append(name)
    return tuple(needed)


class Survey:
    def __init__(self, seeds):
        self.total = Counter()
        self.by_route = defaultdict(Counter)
        self.by_settings = defaultdict(Counter)
        self.by_reaction = defaultdict(Counter)
        # The turns whose first reply holds all that the model meant, with no mistake, by settings.
        self.complete = defaultdict(Counter)
        # The seeds of refused turns whose calls a plain client would all have had.
        self.worse_off = []
        self.left_behind = []
        self.mixes = 0
        self.excluded = Counter()
        # Seeds by kind, upstream, faults and reactions.
        self.wrong = defaultdict(list)
        for seed in seeds:
            self._add(generate(seed))

    def describe_wrong(self):
        groups = sorted(self.wrong.items(), key=lambda group: (group[0][0], -len(group[1])))
        return "\n".join(
            f"{len(seeds):6}  {kind}: {upstream}, {' + '.join(faults) or 'no fault'}"
            f"{''.join(f', then {reaction}' for reaction in reactions)} (seed {seeds[0]})"
            for (kind, upstream, faults, reactions), seeds in groups
        )

    def _add(self, turn):
        kind = verdict(turn)
        route = turn.route if turn.dialect is None else f"text {DIALECTS[turn.dialect].family}"
        self.total[kind] += 1
        self.by_route[route][kind] += 1
        self.by_settings[turn.settings][kind] += 1
        if turn.reactions:
            self.by_reaction[turn.reactions[0]][kind] += 1
        for draft in turn.replies:
            self.mixes += bool(draft.mix) + len(draft.excluded)
            self.excluded.update(draft.excluded)
        if kind not in ALLOWED:
            upstream = turn.dialect or turn.family
            self.wrong[kind, upstream, needed_faults(turn, kind), tuple(turn.reactions)].append(turn.seed)
            return
        if kind == LEFT_BEHIND:
            self.left_behind.append(turn.seed)
        first = turn.replies[0]
        if first.is_complete and not any(call.correction for call in first.intended):
            self.complete[turn.settings][kind] += 1
            if kind in REFUSALS and had_directly(first).total() == len(first.intended):
                self.worse_off.append(turn.seed)
