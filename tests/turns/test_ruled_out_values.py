"""A live call stops before a value that its schema rules out, so that the next attempt can continue it."""

import json

import pytest

from tests.turns.test_playbook import Turn

PROPERTIES = {
    "city": {"type": "string"},
    "nights": {"type": "integer"},
    "pets": {"type": "boolean"},
    "guest": {"type": "object", "properties": {"name": {"type": "string"}}},
    "room": {"enum": ["single", "double"]},
    "meals": {"type": "array", "items": {"enum": ["lunch", "dinner"]}},
    "view": {"anyOf": [{"enum": ["sea"]}, {"type": "string"}]},
    "note": {"type": "string"},
}
BOOK = {"name": "book", "parameters": {"type": "object", "properties": PROPERTIES, "required": ["city"]}}
START, LATER = '{"city":"Oslo"', ',"note":"Late'
RIGHT = '{"city":"Oslo","nights":2}'


def live_turn(arguments, **quirks):
    turn = Turn("chat", {"tools": [{"type": "function", "function": BOOK}]}, **quirks)
    turn.begin()
    turn.call("c1", arguments, "book")
    turn.lose_patience()
    return turn


def accepted(turn, arguments):
    turn.more('"}')
    turn.finish()
    turn.begin()
    turn.call("c2", arguments, "book")
    turn.finish()
    return [(call.id, call.arguments) for call in turn.ending().calls], turn.supervisor.mend.result


@pytest.mark.parametrize("is_live_before_it", [True, False])
@pytest.mark.parametrize(
    "member",
    [
        '"nights":{"value":2}',
        '"nights":[2]',
        '"nights":"two"',
        '"nights":true ',
        '"note":{"a":1}',
        '"guest":7',
        '"room":"tent"',
    ],
)
def test_the_call_is_continued_from_before_the_value(member, is_live_before_it):
    turn = live_turn(START if is_live_before_it else f"{START},{member}")
    if is_live_before_it:
        turn.more(f",{member}")
    turn.more(LATER if "note" not in member else ',"view":"Sea')
    turn.more(" and long")
    assert turn.arguments == START
    assert accepted(turn, RIGHT) == ([("c1", RIGHT)], "continued")


def test_it_stops_inside_a_list():
    turn = live_turn(f'{START},"meals":["lunch","tea","dinner"]{LATER}')
    right = f'{START},"meals":["lunch","dinner"]}}'
    assert accepted(turn, right) == ([("c1", right)], "continued")


@pytest.mark.parametrize(
    ("member", "sent"),
    [
        ('"nights":"2"', '"nights":2'),
        ('"nights":2.0', '"nights":2'),
        ('"pets":"yes"', None),
        ('"pets":1', None),
        ('"room":"s\\u0069ngle"', None),
        ('"meals":"lunch"', '"meals":["lunch"]'),
        ('"view":"park"', None),
        ('"other":{"a":[]}', None),
    ],
)
def test_a_value_that_passes_or_is_repaired_stops_nothing(member, sent):
    assert live_turn(f"{START},{member}{LATER}").arguments == f"{START},{sent or member}{LATER}"


@pytest.mark.parametrize("quirks", [{"retries": 0}, {"release": "live"}])
def test_a_call_that_cannot_be_mended_streams_on(quirks):
    arguments = f'{START},"nights":[2]{LATER}'
    assert live_turn(arguments, **quirks).arguments == arguments


def test_the_rest_follows_if_nothing_better_comes():
    arguments = f'{START},"nights":[2]{LATER}'
    turn = live_turn(arguments, retries=1)
    turn.more('"}')
    turn.finish()
    turn.begin()
    turn.say("Sorry.")
    turn.finish()
    assert [json.loads(call.arguments) for call in turn.ending().calls] == [json.loads(arguments + '"}')]
