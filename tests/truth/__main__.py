"""Play many generated turns and judge each against what the model meant, or show one."""

import argparse
import re
import sys

from tests.truth.generate import generate
from tests.truth.proxy import play
from tests.truth.survey import REFUSALS, Survey
from tests.truth.verdict import ALLOWED, had_directly, judge

BOILERPLATE = re.compile(
    r'"id": "(r1|resp_1)", |"(created|created_at)": 1, |"model": "m", |"object": "[\w.]+", |, "sequence_number": \d+'
    r'|"type": "function(_call)?", |response\.(function_call_|output_)?'
)


def show(seed, without):
    turn = generate(seed, without)
    print(f"{turn.dialect or turn.family} to {turn.route}, {turn.settings}, stream={turn.stream}")
    try:
        got = play(turn)
    finally:
        for reaction, draft in zip(["first reply", *turn.reactions], turn.replies, strict=False):
            show_reply(reaction, draft)
    for name, arguments in had_directly(turn.replies[0]).elements():
        print("directly:", name, arguments)
    for call in got.calls:
        print("actual:  ", call.id, call.name, call.arguments)
    print(f"finish={got.finish} error={got.error} text={got.text!r}", *got.wrong, *got.malformed)
    kind = judge(turn, got)
    print("outcome:", kind)
    return kind in ALLOWED


def show_reply(title, draft):
    print(f"{title}:", " + ".join(draft.mix) or "no fault")
    for line in draft.wire.decode().splitlines():
        if line and not line.startswith("event: "):
            print(" ", re.sub(r'^data: \{"choices": \[\{"index": 0, (.*)\}\]\}$', r"\1", BOILERPLATE.sub("", line)))
    for call in draft.intended:
        print("mistaken:" if call.correction else "intended:", call.id, *call.key)


def print_rows(rows):
    for title, count in sorted(rows.items()):
        allowed = [count[kind] for kind in ALLOWED]
        print(f"{title:22}" + "".join(f"{number:13}" for number in (*allowed, count.total() - sum(allowed))))
    print()


def report(seeds):
    survey = Survey(seeds)
    print(" " * 22 + "".join(f"{title:>13}" for title in (*ALLOWED, "WRONG")))
    for rows in (survey.by_route, survey.by_reaction, survey.by_settings, {"all": survey.total}):
        print_rows(rows)
    print("Complete turns, whose first reply has no mistake, no cut and no value with two readings:")
    for settings, count in sorted(survey.complete.items()):
        refused = sum(count[kind] for kind in REFUSALS)
        print(
            f"  {settings}: {count.total()}, of which {refused} were refused ({refused / count.total():.1%}): "
            f"{count['error']} with an error, and {count['no call']} with no call"
        )
    print("Turns in which a plain client would have had more, and the first of their seeds:")
    print(f"  {len(survey.worse_off)} complete turns were refused", survey.worse_off[:8])
    print(f"  {len(survey.left_behind)} left a call of a garbled stream behind", survey.left_behind[:8])
    excluded = survey.excluded.total()
    print(f"Excluded: {excluded} of {survey.mixes} mixes of faults ({excluded / max(survey.mixes, 1):.1%})")
    for reason, number in survey.excluded.most_common():
        print(f"  {number / survey.mixes:6.2%}  {reason}")
    print(survey.describe_wrong() or "No call was wrong, lost or doubled.")
    return not survey.wrong


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.truth", description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000, help="how many turns to play")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the first turn")
    parser.add_argument("--show", type=int, metavar="SEED", help="print this one turn and its outcome")
    parser.add_argument("--without", nargs="+", default=(), metavar="FAULT", help="with --show, leave these faults out")
    options = parser.parse_args()
    if options.show is not None:
        return show(options.show, options.without)
    return report(range(options.seed, options.seed + options.turns))


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
