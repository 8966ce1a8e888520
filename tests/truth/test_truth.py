import json
from collections import Counter

import pytest

from tests.conformance.outcome import Call, Outcome
from tests.truth import chat
from tests.truth.dialects import FAMILIES
from tests.truth.draft import FAULTS, Draft
from tests.truth.generate import ON_CHAT, ON_MESSAGES, ON_RESPONSES, REACTIONS, WORDS, Turn, generate
from tests.truth.intent import Intended
from tests.truth.survey import Survey, verdict
from tests.truth.verdict import RIGHT, judge

SEEDS = range(4000)


@pytest.fixture(scope="module")
def survey():
    return Survey(SEEDS)


def test_no_call_is_wrong_lost_or_doubled(survey):
    if survey.wrong:
        pytest.fail(f"See each with `python -m tests.truth --show SEED`:\n{survey.describe_wrong()}")


def test_most_turns_end_with_their_calls(survey):
    for route in (*ON_CHAT, *ON_RESPONSES, *ON_MESSAGES):
        assert survey.by_route[route]["delivered"] > survey.by_route[route].total() / 3
    # Most faults of markup rightly leave it as text.
    for family in FAMILIES:
        assert survey.by_route[f"text {family}"]["delivered"] > survey.by_route[f"text {family}"].total() / 10
    complete = survey.complete["defaults"]
    assert complete["error"] + complete["no call"] < complete.total() / 30
    assert len(survey.worse_off) + len(survey.left_behind) < len(SEEDS) / 400


def test_the_model_apologises_only_for_feedback():
    for has_feedback, reaction in ((True, "apologises"), (False, "declines")):
        turns = list(map(generate, SEEDS[:50]))
        for turn in turns:
            turn.next_reply()
            turn.next_reply(has_feedback)
        assert {turn.reactions[0] for turn in turns if turn.replies[1].words and not turn.replies[1].intended} == {
            reaction
        }


def test_every_reaction_and_every_right_outcome_occurs(survey):
    assert survey.by_reaction.keys() == {*REACTIONS, "declines"}
    assert survey.by_settings["defaults"].keys() >= set(RIGHT)


def test_a_reply_with_no_fault_and_no_mistake_is_delivered_at_once():
    outcomes = Counter()
    for seed in SEEDS[:500]:
        turn = generate(seed, without=FAULTS)
        kind = verdict(turn)
        if not any(call.correction for call in turn.replies[0].intended):
            outcomes[kind] += 1
    assert outcomes.keys() == {"delivered"}


def test_every_fault_changes_some_reply():
    idle = set(FAULTS)
    for seed in SEEDS:
        draft = generate(seed).next_reply()
        for name in idle.intersection(draft.mix):
            if generate(seed, without=[name]).next_reply().wire != draft.wire:
                idle.remove(name)
    assert not idle


WRITE = Intended("a", "write", {"path": "a", "content": "b"})
REWRITE = Intended("b", "write", {"path": "a", "content": "c"})
TEST = Intended("c", "sh", {"cmd": "make test"})
MISFIT = Intended("d", "sh", {"timeout": 5}, correction=(TEST.name, TEST.arguments))


def turn_of(reaction, second):
    """A sound `write` stands beside a mistake, and the model is asked again."""
    turn = Turn(0, "chat", "chat", None, "defaults", stream=False, takes_last_key=False, reactions=[reaction])
    for calls in ([WRITE, MISFIT], second):
        draft = Draft("0", "chat", None, False, calls)
        draft.wire = b"".join(chat.build(draft))
        turn.replies.append(draft)
    return turn


def received(calls, **fields):
    return Outcome([Call(call.id, call.name, json.dumps(call.arguments)) for call in calls], **fields)


@pytest.mark.parametrize(
    ("reaction", "second", "got", "kind"),
    [
        ("obeys", [WRITE, TEST], received([WRITE, TEST]), "saved"),
        ("obeys", [WRITE, TEST], received([WRITE]), "lost call"),
        ("obeys", [WRITE, TEST], received([TEST, WRITE]), "reordered calls"),
        ("obeys", [WRITE, TEST], received([REWRITE, TEST]), "wrong call"),
        ("obeys", [WRITE, TEST], received([WRITE, WRITE._replace(id="e"), TEST]), "doubled call"),
        ("obeys", [WRITE, TEST], received([WRITE._replace(id="c"), TEST._replace(id="a")]), "wrong id"),
        ("obeys", [WRITE, TEST], received([WRITE, TEST], text="".join(WORDS)), "mixed text"),
        ("obeys", [WRITE, TEST], received([WRITE, TEST], malformed=["a rule"]), "malformed reply"),
        ("obeys", [WRITE, TEST], received([WRITE], finish="length"), "made-up limit"),
        ("obeys", [WRITE, TEST], received([WRITE], error={"code": "any"}), "call in a failed turn"),
        ("apologises", [], received([WRITE, MISFIT]), "as mistaken"),
        ("apologises", [], received([], text=WORDS[1]), "lost call"),
        ("apologises", [], received([WRITE]), "lost call"),
        ("repeats one call", [TEST], received([WRITE, TEST]), "carried over"),
        ("repeats one call", [TEST], received([TEST]), "lost call"),
        ("repeats one call", [TEST], received([TEST, WRITE]), "reordered calls"),
        ("repeats one call", [TEST], received([WRITE, MISFIT, TEST]), "mistake carried over"),
        ("changes its plan", [REWRITE], received([REWRITE]), "saved"),
        ("changes its plan", [TEST], received([TEST]), "lost call"),
    ],
)
def test_the_oracle_tells_each_outcome(reaction, second, got, kind):
    assert judge(turn_of(reaction, second), got) == kind


@pytest.mark.parametrize(
    ("fault", "code", "kind"),
    [
        ("ids_missing", "tool_call_ambiguous", "left behind"),
        ("ids_missing", "upstream_truncated", "lost call"),
        ("trailing_comma", "tool_call_invalid", "lost call"),
    ],
)
def test_only_a_garbled_stream_may_leave_a_call_behind(fault, code, kind):
    turn = turn_of("repeats one call", [TEST])
    turn.replies[0].mix, turn.replies[0].error_code = (fault,), code
    assert judge(turn, received([TEST])) == kind


@pytest.mark.parametrize(("words", "kind"), [(WORDS[1], "carried over"), ("", "lost call")])
def test_a_call_with_no_marker_is_due_only_as_the_whole_reply(words, kind):
    turn = turn_of("obeys", [WRITE, TEST])
    turn.replies[1] = Draft("1", "text", "pythonic", False, [WRITE, TEST], words)
    assert judge(turn, received([WRITE])) == kind


def mistake(name, arguments):
    return Intended("e", name, arguments, correction=(TEST.name, TEST.arguments))


def declined(calls, words="", last="declines", **request):
    """The model apologises for the feedback, and then answers in words once more."""
    turn = Turn(0, "chat", "chat", None, "defaults", False, False, reactions=["apologises", last], **request)
    for intended, said in ((calls, words), ([], WORDS[1]), ([], WORDS[2])):
        draft = Draft("0", "chat", None, False, intended, said)
        draft.wire = b"".join(chat.build(draft))
        turn.replies.append(draft)
    return turn


@pytest.mark.parametrize(
    ("turn", "kind"),
    [
        (declined([MISFIT]), "withdrawn"),
        (declined([mistake("sh", {"cmd": "ls", "timeout": ""})]), "withdrawn"),
        (declined([mistake("sort", {"order": "any"})]), "withdrawn"),
        (declined([MISFIT, mistake("search", {})]), "withdrawn"),
        (declined([TEST]), "lost call"),
        (declined([MISFIT, WRITE]), "lost call"),
        (declined([mistake("sh", {"cmd": "", "timeout": "soon"})]), "lost call"),
        (declined([MISFIT], words=WORDS[0]), "lost call"),
        (declined([MISFIT], last="apologises"), "lost call"),
        (declined([MISFIT], follows_results=True), "lost call"),
        (declined([MISFIT], requires_a_call=True), "lost call"),
    ],
)
def test_only_invented_calls_are_withdrawn_and_only_by_declining(turn, kind):
    assert judge(turn, received([], text=WORDS[2])) == kind


@pytest.mark.parametrize("text", ["", WORDS[1]])
def test_a_call_is_not_withdrawn_unless_the_client_gets_the_words_that_decline(text):
    assert judge(declined([MISFIT]), received([], text=text)) == "lost call"
