"""Whole exchanges in which any faulty reply or refusal may follow any other."""

import json
import random
from collections import Counter

import pytest

from tests.conformance.cases import Drop, Reply, Wait
from tests.conformance.notation import reply_of
from tests.conformance.outcome import parsed
from tests.support.exchanges import ScriptedProxy
from tests.support.streams import apis_of, payloads
from tests.truth.generate import ON_CHAT, ON_MESSAGES, ON_RESPONSES, generate
from tests.truth.proxy import request_for


def calls_that_can_run(proxy, got):
    if proxy.api == "chat":
        return [call for call in got.calls if parsed(call.arguments) is not None]
    if proxy.api == "messages":
        return got.calls
    done = [event for event in payloads(proxy.output) if event["type"].endswith(".done")]
    return [
        event for event in done if "function_call" in json.dumps([event["type"], event.get("item", {}).get("type")])
    ]


def mistakes(upstream):
    """Replies that are sound on the wire, and are rejected all the same."""
    if upstream == "chat":
        text, thought = [{"text": "Looking."}], [{"delta": {"reasoning_content": "Hm."}}]
        unknown = [{"call": {"index": 0, "id": "unknown", "name": "absent", "args": "{}"}}]
    elif upstream == "messages":
        text = [{"start": {"at": 1, "type": "text", "text": "Looking."}}]
        thought = [{"start": {"at": 0, "type": "thinking", "thinking": "Hm.", "signature": "U0lH"}}]
        unknown = [{"start": {"at": 2, "id": "unknown", "name": "absent"}}]
    else:
        content = [{"type": "output_text", "text": "Looking.", "annotations": []}]
        text = [{"item_done": {"id": "m", "type": "message", "role": "assistant", "content": content}}]
        thought = [{"item_done": {"id": "r", "type": "reasoning", "summary": [], "encrypted_content": "RU5D"}}]
        unknown = [{"item_done": {"id": "f", "call_id": "unknown", "name": "absent", "arguments": "{}"}}]
    streams = ([], thought, unknown, text + unknown, thought + unknown, thought + text + unknown)
    refusals = [{"status": status, "reply": {"error": {"message": "No."}}} for status in (400, 503)]
    return [reply_of(spec, upstream, "stop") for spec in (*({"stream": each} for each in streams), *refusals)]


def some_reply(rng, upstream):
    if rng.random() < 0.5:
        return rng.choice(mistakes(upstream))
    turn = generate(rng.randrange(1 << 30))
    while apis_of(turn.route)[1] != upstream:
        turn = generate(rng.randrange(1 << 30))
    draft = turn.next_reply()
    at = rng.randrange(len(draft.wire))
    head, rest = draft.wire[:at], draft.wire[at:]
    return Reply(rng.choice([[head, rest], [head, Wait(1), rest], [head, Drop()], [head, Wait(1), Drop()]]))


def without_ids(got):
    return [(call.name, parsed(call.arguments)) for call in got.calls]


@pytest.mark.parametrize("route", [*ON_CHAT, *ON_RESPONSES, *ON_MESSAGES])
def test_whatever_follows_whatever_the_calls_are_those_of_one_attempt_and_any_carried_over(route):
    endings = Counter()
    for seed in range(400):
        rng = random.Random(seed)
        replies = [some_reply(rng, apis_of(route)[1]) for _ in range(3)]
        quirks = {"text_calls": rng.random() < 0.5, "think_tags": rng.random() < 0.2}
        request = request_for(route, stream=rng.random() < 0.8)
        proxy = ScriptedProxy(route, replies, **quirks)
        got = proxy.ask(request)
        assert (got.wrong, got.malformed) == ([], []), seed
        if got.error:
            assert calls_that_can_run(proxy, got) == [], seed
            endings["failed late" if proxy.supervisor.attempt.is_committed else "failed"] += 1
            continue
        if (mend := proxy.supervisor.mend) and mend.result == "voided":
            assert parsed(got.calls.pop(0).arguments) is None, seed
        number = proxy.supervisor.attempts.index(proxy.supervisor.attempt)
        alone = ScriptedProxy(route, [replies[number]], retries=0, release="hold", **quirks).ask(request)
        accepted = proxy.supervisor.attempt
        carried = [at for at, call in enumerate(accepted.calls) if call in accepted.carried]
        assert [call for at, call in enumerate(without_ids(got)) if at not in carried] == without_ids(alone), seed
        assert got.finish == ("tool_calls" if carried else alone.finish), seed
        assert alone.text.strip() in got.text or got.calls, seed
        endings[number, len(proxy.requests)] += 1
    assert {"failed", "failed late", (0, 1), (0, 3), (1, 2), (1, 3), (2, 3)} <= endings.keys(), endings
