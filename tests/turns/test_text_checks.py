"""A check on text is one entry in `CHECKS`, and the text that it rejects never reaches the client."""

import json

import pytest

from tests.conformance.notation import reply_of
from tests.support.grammar import check_grammar
from tests.support.streams import read_stream
from toolstitch.apis.registry import APIS
from toolstitch.model.context import Policy
from toolstitch.proxy.plan import UpstreamRequest, new_supervisor, translated
from toolstitch.turns import checks
from toolstitch.turns.checks import Cause, Check, Fault
from toolstitch.turns.feedback import Feedback

GO = [{"role": "user", "content": "Go."}]
HISTORIES = {"chat": {"messages": GO}, "responses": {"input": GO}, "messages": {"messages": GO, "max_tokens": 9}}
CALL = {"call": {"index": 0, "id": "c1", "name": "sh", "args": '{"cmd":"ls"}'}}


def shouting(attempt):
    return Fault(Cause.SCHEMA, Feedback("Do not shout.")) if attempt.text.isupper() else None


@pytest.fixture(autouse=True)
def toy_check(monkeypatch):
    check = Check(shouting, holds_text=lambda request: request.model == "polite")
    monkeypatch.setattr(checks, "CHECKS", (check, *checks.CHECKS))


class Turn:
    """A turn of any client's on a Chat upstream."""

    def __init__(self, api, stream, model="polite", release="auto"):
        client, request = APIS[api], {"model": model, "stream": stream, **HISTORIES[api]}
        is_native = api == "chat"
        self._plan = (
            UpstreamRequest(client, request) if is_native else translated(client.decode(request, 0), APIS["chat"])
        )
        self._policy = Policy(release=release, retries=1)
        self.supervisor = new_supervisor(client, request, self._policy)
        check_grammar(self.supervisor)
        self.output = self.before_the_end = b""

    def attempt(self, *steps):
        supervisor = self.supervisor
        supervisor.begin(self._plan.api, self._plan.context(supervisor.writer_context, self._policy))
        for data in reply_of({"stream": list(steps)}, "chat", "stop").steps:
            self.before_the_end = self.output
            supervisor.feed(data)
            supervisor.lose_patience()
            self.output += supervisor.take()


@pytest.fixture(params=[(api, stream) for api in HISTORIES for stream in (True, False)], ids=str)
def turn(request):
    return Turn(*request.param)


def test_a_rejected_text_is_replaced_by_the_next_attempts(turn):
    turn.attempt({"text": "GO "}, {"text": "AWAY"})
    assert turn.supervisor.asks_again
    assert "Do not shout." in repr(turn.supervisor.feedback[-1])
    turn.attempt({"text": "Wel"}, {"text": "come."})
    assert b"AWAY" not in turn.output
    assert b"Wel" not in turn.before_the_end
    assert "Welcome." in json.dumps(turn.supervisor.result)
    if turn.supervisor.is_stream:
        got = read_stream(turn.supervisor.facts.api, turn.output)
        assert (got.text, got.wrong, got.malformed) == ("Welcome.", [], [])
    else:
        assert '"Welcome."' in json.dumps(json.loads(turn.output))


def test_a_sound_text_goes_out_once_it_is_judged(turn):
    turn.attempt({"text": "Welcome."})
    assert b"Welcome." not in turn.before_the_end
    assert b"Welcome." in turn.output
    assert turn.supervisor.ended
    assert turn.supervisor.accounts() == []


def test_the_turn_fails_if_every_text_is_rejected(turn):
    turn.attempt({"text": "GO AWAY"})
    turn.attempt({"text": "FAR AWAY"})
    assert not turn.supervisor.asks_again
    turn.supervisor.give_up()
    assert turn.supervisor.error.code == "upstream_invalid"
    assert b"AWAY" not in turn.output + turn.supervisor.take()


@pytest.mark.parametrize("release", ["auto", "live"])
def test_a_call_does_not_let_out_the_text_before_it(release):
    turn = Turn("chat", True, release=release)
    turn.attempt({"text": "GO AWAY"}, CALL)
    assert turn.supervisor.asks_again
    assert b"AWAY" not in turn.output


def test_text_stays_live_where_the_check_does_not_apply():
    turn = Turn("chat", True, model="rude")
    turn.attempt({"text": "GO AWAY"})
    assert b"GO AWAY" in turn.before_the_end
    assert turn.supervisor.ended
