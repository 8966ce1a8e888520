"""When the supervisor's bytes appear. Each step is followed by all that the client has so far."""

import json

import pytest

from tests.conformance.notation import reply_of
from tests.support.grammar import check_grammar
from tests.support.streams import new_supervisor, payloads, read_stream
from toolstitch.apis.registry import APIS
from toolstitch.base.errors import ToolstitchError
from toolstitch.model.api import Payload
from toolstitch.model.context import Policy
from toolstitch.model.provenance import CHAT_MARK
from toolstitch.proxy.leg import UpstreamRequest, translated

SH = {"name": "sh", "parameters": {"type": "object", "properties": {"cmd": {"type": "string"}}, "required": ["cmd"]}}
NOTHING = b""


class Turn:
    """Speaks the upstream's API. Each step returns the bytes that it set free."""

    def __init__(self, route, request=None, **quirks):
        self.api = "chat" if route == "chat" else "responses"
        self.upstream = "responses" if route == "responses" else "chat"
        tools = [{"type": "function", "function": SH} if route == "chat" else {"type": "function", **SH}]
        history = {"messages": []} if route == "chat" else {"input": "Go."}
        request = {"model": "m", "stream": True, "tools": tools, **history, **(request or {})}
        client = APIS[self.api]
        self.plan = (
            translated(client.decode(request, 0), APIS["chat"])
            if route == "bridge"
            else UpstreamRequest(Payload(client, request))
        )
        self.policy = Policy(**{"release": "auto", "retries": 2, **quirks})
        self.supervisor = new_supervisor(client, request, self.policy)
        check_grammar(self.supervisor)
        self.output = b""

    def begin(self):
        supervisor = self.supervisor
        supervisor.begin(self.plan.api, self.plan.context(supervisor.writer_context, self.policy))
        self._number, self._at, self._item, self._done = len(supervisor.attempts), -1, None, []
        opening = reply_of({"stream": [], "end": [], "numbered": False}, self.upstream, "").steps[0]
        supervisor.feed(opening.replace(b'_1"', b'_%d"' % self._number).replace(b'"r1"', b'"r%d"' % self._number))
        return self._take()

    def say(self, text):
        if self.upstream == "chat":
            return self._play({"text": text})
        part = {"type": "output_text", "text": text, "annotations": []}
        steps = self._open({"type": "message", "role": "assistant", "content": []}, content=[part])
        delta = {"type": "response.output_text.delta", "output_index": self._at, "content_index": 0, "delta": text}
        return self._play(*steps, {"event": {**delta, "item_id": self._item["id"]}})

    def think(self, text, signature):
        if self.upstream == "chat":
            detail = {"type": "reasoning.encrypted", "data": signature}
            return self._play({"delta": {"reasoning_content": text}}, {"delta": {"reasoning_details": [detail]}})
        summary = [{"type": "summary_text", "text": text}]
        steps = self._open({"type": "reasoning", "summary": []}, summary=summary, encrypted_content=signature)
        return self._play(*steps, *self._close())

    def detail(self, **fields):
        return self._play({"delta": {"reasoning_details": [{"type": "reasoning.text", **fields}]}})

    def call(self, call_id, arguments, name="sh"):
        if self.upstream == "chat":
            self._at += 1
            return self._play({"call": {"index": self._at, "id": call_id, "name": name, "args": arguments}})
        return self._play(*self._open({"call_id": call_id, "name": name}, arguments="")) + self.more(arguments)

    def more(self, arguments):
        if self.upstream == "chat":
            return self._play({"call": {"index": self._at, "args": arguments}})
        self._item["arguments"] += arguments
        return self._play({"args": {"at": self._at, "id": self._item["id"], "delta": arguments}})

    def finish(self, tokens=(5, 2)):
        if self.upstream == "chat":
            usage = {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}
            return self._play({"finish": "stop"}, {"chunk": {"choices": [], "usage": usage}}, "done")
        usage = {"input_tokens": tokens[0], "output_tokens": tokens[1], "total_tokens": sum(tokens)}
        response = {"id": f"resp_{self._number}", "status": "completed", "output": [], "usage": usage}
        return self._play(*self._close(), {"event": {"type": "response.completed", "response": response}})

    def die(self):
        self.supervisor.fail_attempt(ToolstitchError("upstream_truncated", "The connection died."))
        return self._take()

    def lose_patience(self):
        self.supervisor.lose_patience()
        return self._take()

    def give_up(self):
        self.supervisor.give_up()
        return self._take()

    @property
    def arguments(self):
        """All argument text so far, of whichever call."""
        if self.api == "responses":
            return "".join(each["delta"] for each in payloads(self.output) if each["type"].endswith("arguments.delta"))
        deltas = (choice["delta"] for each in payloads(self.output) for choice in each.get("choices", ()))
        return "".join(call["function"]["arguments"] for delta in deltas for call in delta.get("tool_calls", ()))

    def ending(self):
        got = read_stream(self.api, self.output)
        assert self.supervisor.ended
        assert (got.wrong, got.malformed) == ([], [])
        return got

    def _open(self, item, **when_done):
        steps = self._close()
        self._at += 1
        item = {"at": self._at, "id": f"item_{self._number}_{self._at}", **item}
        self._item = {**item, **when_done}
        return [*steps, {"added": item}]

    def _close(self):
        item, self._item = self._item, None
        return [{"item_done": item}] if item else []

    def _play(self, *steps):
        spec = {"stream": list(steps), "end": [], "role": False, "created": False, "numbered": False}
        for data in reply_of(spec, self.upstream, "").steps:
            self.supervisor.feed(data.replace(b'"r1"', b'"r%d"' % self._number))
        return self._take()

    def _take(self):
        data = self.supervisor.take()
        self.output += data
        return data


@pytest.fixture(params=["chat", "responses", "bridge"])
def start(request):
    def start(*settings, **quirks):
        turn = Turn(request.param, *settings, **quirks)
        turn.begin()
        return turn

    return start


def ids(got):
    return [call.id for call in got.calls]


def test_text_and_reasoning_are_live_and_a_quick_call_waits_for_the_end(start):
    turn = start()
    assert b"Hm." in turn.think("Hm.", "SIGNED")
    assert b"Looking." in turn.say("Looking.")
    assert b"c1" not in turn.call("c1", '{"cmd":')
    assert turn.more('"ls"}') == NOTHING
    assert turn.call("c2", '{"cmd":"pwd"}') == NOTHING
    turn.finish()
    assert ids(turn.ending()) == ["c1", "c2"]
    assert b"attempts" not in turn.output


def test_a_slow_call_goes_live_less_its_closing_brace(start):
    turn = start()
    assert turn.call("c1", '{"cmd":"one') == NOTHING
    turn.lose_patience()
    assert turn.arguments == '{"cmd":"one'
    turn.more(" two")
    assert turn.arguments == '{"cmd":"one two'
    turn.more('"}')
    assert turn.call("c2", '{"cmd":"three') == NOTHING
    assert turn.more('"}') == NOTHING
    assert "}" not in turn.arguments
    assert b".done" not in turn.output
    turn.finish()
    assert ids(turn.ending()) == ["c1", "c2"]


@pytest.mark.parametrize(
    ("arguments", "name", "choice"),
    [
        ('{"cmd":"whole"}', "sh", "auto"),
        ('{"cmd":"lo', "absent", "auto"),
        ('{"cmd":"lo', "sh", "none"),
        ("", "sh", "auto"),
    ],
)
def test_the_end_of_the_patience_commits_no_call_that_gains_nothing_by_it(start, arguments, name, choice):
    turn = start({"tool_choice": choice})
    assert turn.call("c1", arguments, name) == NOTHING
    assert turn.lose_patience() == NOTHING
    turn.die()
    assert turn.supervisor.asks_again


def test_no_call_goes_live_under_hold(start):
    turn = start(release="hold")
    assert turn.call("c1", '{"cmd":"one') + turn.lose_patience() + turn.more(" two") == NOTHING


@pytest.mark.parametrize("quirks", [{"release": "live"}, {"retries": 0}])
def test_a_call_is_live_at_once_where_there_is_no_patience(start, quirks):
    turn = start(**quirks)
    turn.call("c1", '{"cmd":"one')
    assert turn.arguments == '{"cmd":"one'


def test_a_rejected_attempt_writes_nothing_and_the_next_ones_calls_never_go_live(start):
    turn = start()
    assert turn.call("c1", '{"cmd":"make"}') + turn.call("c2", "{}") + turn.finish() == NOTHING
    assert turn.supervisor.asks_again
    assert turn.begin() == NOTHING
    assert turn.call("c3", '{"cmd":"ma') + turn.lose_patience() + turn.more('ke"}') == NOTHING
    turn.finish()
    assert ids(turn.ending()) == ["c3"]
    assert not any(trace in turn.output for trace in (b'"c1"', b'"c2"', b'"r2"', b"resp_1"))


def test_a_later_attempts_text_is_live_after_an_empty_reply(start):
    turn = start()
    turn.finish()
    turn.begin()
    assert turn.think("Hm.", "SIGNED") == NOTHING
    live = turn.say("Once more.")
    assert live.index(b"Hm.") < live.index(b"Once more.")


def rejected_after_text(turn):
    turn.say("Looking.")
    turn.call("c1", "{}")
    turn.finish((100, 30))
    turn.begin()
    return turn


def test_a_second_text_is_dropped_for_calls_and_their_signed_reasoning_goes_first(start):
    turn = rejected_after_text(start())
    assert turn.think("Hm.", "SIGNED") + turn.say("Sorry.") + turn.call("c2", '{"cmd":"ls"}') == NOTHING
    ending = turn.finish()
    assert (turn.ending().text, ids(turn.ending())) == ("Looking.", ["c2"])
    assert b"Sorry." not in turn.output
    # The bridge wraps the signature in its own.
    signed = b"encrypted_content" if turn.api == "responses" else b"SIGNED"
    assert ending.index(b"Hm.") < ending.index(b'"c2"') > ending.index(signed)


def test_a_claim_that_the_work_is_done_never_goes_out_in_place_of_a_call(start):
    turn = start()
    turn.call("c1", "{}")
    turn.finish()
    turn.begin()
    assert turn.say("It is done.") + turn.finish() == NOTHING
    assert (turn.supervisor.asks_again, turn.supervisor.feedback) == (True, [])
    turn.give_up()
    assert (turn.ending().text, ids(turn.ending())) == ("", ["c1"])


def test_attempts_that_did_no_better_leave_no_trace(start):
    turn = rejected_after_text(start(retries=1))
    assert turn.think("Hm.", "SIGNED") + turn.say("Sorry.") + turn.call("c2", "{}") + turn.finish() == NOTHING
    assert (turn.supervisor.asks_again, turn.supervisor.ended) == (False, False)
    turn.give_up()
    got = turn.ending()
    assert (got.text, got.reasoning, ids(got), got.tokens) == ("Looking.", "", ["c1"], 130)


def test_usage_is_the_clients_prompt_and_the_accepted_answer_and_every_attempt_is_listed(start):
    turn = rejected_after_text(start())
    turn.call("c2", '{"cmd":"ls"}')
    turn.finish((170, 9))
    assert turn.ending().tokens == 109
    (ours,) = [found for each in payloads(turn.output) if (found := each.get("response", each).get("toolstitch"))]
    listed = [(each["cause"], each["accepted"], each["usage"]["total_tokens"]) for each in ours["attempts"]]
    assert listed == [("schema", False, 130), (None, True, 179)]


def test_a_live_call_that_is_never_mended_fails_in_words_that_agents_retry_on(start):
    turn = start()
    turn.call("c1", '{"cmd":"one')
    turn.lose_patience()
    turn.more('"}')
    turn.call("c2", '{"cmd":"two')
    assert turn.die() == NOTHING
    turn.give_up()
    error = turn.ending().error
    assert error["message"].startswith("Server error: ")
    assert "server_error" in json.dumps(payloads(turn.output)[-2:])
    assert "}" not in turn.arguments
    assert b".done" not in turn.output


def test_the_wait_after_a_failed_upstream_grows_to_a_bound_and_a_mistake_needs_none(start):
    turn, pauses = start(retries=7), []
    for _ in range(6):
        turn.die()
        pauses.append(turn.supervisor.pause)
        turn.begin()
    assert (pauses, turn.supervisor.feedback) == ([0.2, 0.4, 0.8, 1.6, 2, 2], [])
    turn.call("c1", "{}")
    turn.finish()
    assert (turn.supervisor.asks_again, turn.supervisor.pause) == (True, 0)


@pytest.mark.parametrize("numbering", [{"index": 0}, {}])
@pytest.mark.parametrize("stream", [True, False])
def test_a_signature_covers_only_its_own_attempts_reasoning(stream, numbering):
    turn = Turn("chat", {"stream": stream})
    turn.begin()
    turn.detail(text="Cut sho", **numbering)
    turn.die()
    turn.begin()
    for fragment in ({"text": "Who"}, {"text": "le."}, {"signature": "SIGNED"}):
        turn.detail(**fragment, **numbering)
    turn.call("c1", '{"cmd":"ls"}')
    turn.finish()
    if stream:
        chunks = payloads(turn.output)
        sent = [each for chunk in chunks for each in chunk["choices"][0]["delta"].get("reasoning_details", ())]
        # Clients join fragments by their index.
        assert [each.get("index") for each in sent] == ([0, 1, 2, 2, 2] if numbering else [None] * 5)
        message = chunks[-1]["toolstitch"]["message"]
    else:
        message = json.loads(turn.output)["choices"][0]["message"]
    blocks = [(each["text"], each.get("signature")) for each in message["reasoning_details"]]
    assert blocks[-1] == ("Whole.", "SIGNED")
    assert blocks[:-1] == ([("Cut sho", None), (CHAT_MARK, None)] if stream else [])
