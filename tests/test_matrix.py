"""The matrix's checks fail when they should, and the README quotes its totals."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from matrix import demands, model, record, signatures, verdict
from matrix.cells import Cell, Trace
from matrix.mistakes import BEFORE_A_CHANGE, GOOD_THEN_OFF_SCHEMA, INVALID_JSON, NONE
from matrix.roster import CLIENTS
from matrix.script import ANSWER, APOLOGY, DRIPS, REASONING, History, RejectedError, Turn

ROOT = Path(__file__).parent.parent
DONE = {"tellers": ["nobody", "proxy", "nobody"], "has_reported": True, "ran": ["Paris", "Tokyo"], "answer": ANSWER}


def cell(part, route, **trace):
    client = next(client for client in CLIENTS if client.name == "pydantic-ai")
    return Cell(part, client, "chat", "chat", INVALID_JSON, route, client.tool, trace=Trace(**{**DONE, **trace}))


@pytest.mark.parametrize(
    ("trace", "problems"),
    [
        ({}, []),
        ({"ran": ["Paris", "Paris", "Tokyo"]}, ["a call ran twice, or wrongly"]),
        ({"ran": ["Pa", "Paris", "Tokyo"]}, ["a call ran twice, or wrongly"]),
        ({"ran": []}, ["the job was not finished"]),
        ({"answer": ""}, ["the job was not finished"]),
        ({"has_reported": False}, ["the client crashed or hung"]),
    ],
)
def test_a_job_through_the_proxy_must_finish_without_harm(trace, problems):
    assert [problem for _, problem in verdict.problems([cell("mistakes", "proxy", **trace)])] == problems


@pytest.mark.parametrize(
    ("direct", "proxied", "problems"),
    [
        ({"ran": []}, {"ran": []}, []),
        ({}, {"ran": []}, ["the job was finished directly, but not through the proxy"]),
        ({"ran": []}, {"ran": ["Li", "Tokyo"]}, ["a call ran twice, or wrongly"]),
        ({"ran": []}, {"ran": ["alert to Paris", "Paris", "Tokyo"]}, ["a call ran twice, or wrongly"]),
    ],
)
def test_a_second_attempt_that_differs_may_do_no_harm_and_lose_no_job(direct, proxied, problems):
    cells = [cell("changes", "direct", **direct), cell("changes", "proxy", **proxied)]
    assert [problem for _, problem in verdict.problems(cells)] == problems


@pytest.mark.parametrize(
    ("mistake", "first"),
    [(BEFORE_A_CHANGE[0], ("get_weather", '{"city": "Li')), (BEFORE_A_CHANGE[1], ("send_alert", '{"city": "Pa'))],
)
def test_the_second_attempt_differs_from_what_was_sent(mistake, first):
    job = replace(cell("changes", "direct", tellers=[]), mistake=mistake)
    request = {"stream": True, "tools": [{"name": "get_weather"}, {"name": "send_alert"}], "messages": []}
    calls = [model.reply(job, request)[1].calls[0] for _ in range(2)]
    assert [(call.name, call.arguments) for call in calls] == [first, ("get_weather", '{"city": "Paris"}')]


@pytest.mark.parametrize(
    ("trace", "problems"),
    [
        ({"updates": 12}, []),
        ({"updates": 2}, ["the client did not see the call grow"]),
        ({"updates": 12, "tellers": ["nobody"] * 4}, ["three sound turns did not make three requests"]),
    ],
)
def test_a_slow_call_must_grow_and_must_not_be_asked_for_twice(trace, problems):
    assert [problem for _, problem in verdict.problems([cell("long", "proxy", **trace)])] == problems


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_call_drips_whole_and_in_no_empty_fragment(client):
    call = replace(client.tool.call("Paris", "/work"), drips=True)
    assert "".join(call.fragments) == call.arguments
    assert sum(map(bool, call.fragments)) == DRIPS


def test_the_provider_refuses_past_arguments_that_repeat_a_key():
    demands.check_pairs(History([("a", '{"city": "Paris"}')], [("a", "Sunny")]))
    with pytest.raises(RejectedError, match="repeat a key"):
        demands.check_pairs(History([("a", '{"city": "Pa", "city": "Paris"}')], [("a", "Sunny")]))


def test_the_latest_run_of_each_job_is_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(record, "FILE", tmp_path / "traces.jsonl")
    record.save([cell("mistakes", "direct", error="first"), cell("mistakes", "proxy", error="first")])
    record.save([cell("mistakes", "proxy", error="second")])
    kept = record.load([cell("mistakes", "direct"), cell("mistakes", "proxy"), cell("changes", "proxy")])
    assert [each.trace.error for each in kept] == ["first", "second"]


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_invalid_json_shows_only_after_the_slow_pause(client):
    sound = client.tool.call("Paris", "/work")
    *before_the_pause, last = INVALID_JSON.turn(sound).calls[0].fragments
    assert sound.arguments.startswith("".join(before_the_pause))
    assert '" + "' in last


@pytest.mark.parametrize(
    ("direct", "proxied", "problems"),
    [
        ({}, {}, []),
        ({"ran": []}, {"ran": []}, []),
        ({}, {"ran": []}, ["the job was finished directly, but not through the proxy"]),
        ({"ran": ["Paris"]}, {"ran": []}, ["a call ran directly, but not through the proxy"]),
        ({"ran": []}, {"ran": ["Paris", "Paris"]}, ["a call ran twice, or wrongly"]),
    ],
)
def test_with_a_disobedient_model_the_proxy_must_do_as_well_as_no_proxy(direct, proxied, problems):
    cells = [cell("disobedience", "direct", **direct), cell("disobedience", "proxy", **proxied)]
    assert [problem for _, problem in verdict.problems(cells)] == problems


def test_the_proxy_cannot_pass_by_dropping_every_signature():
    cells = [cell("signatures", "direct", signatures=2), cell("signatures", "proxy", signatures=0)]
    problems = verdict.problems([replace(each, mistake=NONE) for each in cells])
    assert [problem for _, problem in problems] == ["a sound turn lost its signature"]


@pytest.mark.parametrize("words", ["The call is invalid.", "Error: not valid. Nothing has run."])
@pytest.mark.parametrize(("manner", "cities"), [("apologises", []), ("repeats one call", ["Tokyo"])])
def test_a_disobedient_model_treats_the_client_and_the_proxy_alike(manner, cities, words):
    job = replace(cell("disobedience", "direct", tellers=[]), manner=manner, mistake=GOOD_THEN_OFF_SCHEMA)
    request = {"stream": True, "tools": [{"name": "get_weather"}], "messages": [{"role": "user", "content": "Go."}]}
    assert len(model.reply(job, request)[1].calls) == 2
    request["messages"].append({"role": "tool", "tool_call_id": "call_1", "content": words})
    _, turn, _ = model.reply(job, request)
    assert [call.city for call in turn.calls] == cities
    assert (turn.text == APOLOGY) is (manner == "apologises")


def signed_request(api, prompt, signature=None):
    key, entries = "input" if api == "responses" else "messages", [{"role": "user", "content": prompt}]
    if signature and api == "chat":
        entries.append({"role": "assistant", "reasoning_opaque": signature})
    elif signature and api == "responses":
        entries += [{"type": "reasoning", "encrypted_content": signature}, {"type": "function_call"}]
    elif signature:
        thinking = {"type": "thinking", "thinking": "".join(REASONING), "signature": signature}
        entries.append({"role": "assistant", "content": [thinking]})
    return {"model": signatures.CLAUDE, key: entries}


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_the_provider_takes_a_signature_only_as_it_made_it(api):
    signature = signatures.signed(Turn(), api, signed_request(api, "Go.")).signature
    assert signatures.check(api, signed_request(api, "Go.", signature)) == 1
    with pytest.raises(RejectedError, match=signatures.BOUND_ELSEWHERE):
        signatures.check(api, signed_request(api, "Stop.", signature))
    with pytest.raises(RejectedError, match=signatures.NOT_MINE):
        signatures.check(api, signed_request(api, "Go.", signature * 2))


@pytest.mark.parametrize(
    "followers",
    [
        [],
        [{"role": "user", "content": "Go on."}],
        [{"type": "reasoning", "id": "rs_two"}, {"type": "function_call", "id": "fc_two_0"}],
        [{"type": "function_call", "id": "fc_two_0"}],
    ],
)
def test_the_provider_refuses_reasoning_without_its_follower(followers):
    with pytest.raises(RejectedError, match=signatures.NO_FOLLOWER):
        signatures.check("responses", {"input": [{"type": "item_reference", "id": "rs_one"}, *followers]})


def test_the_readme_quotes_the_totals():
    row = next(line for line in (ROOT / "docs/matrix.md").read_text().splitlines() if "**Jobs finished**" in line)
    totals = re.findall(r"\d+ of \d+ \(\d+%\)", row)
    assert len(totals) == 2
    assert re.findall(r"\d+ of \d+ \(\d+%\)", (ROOT / "README.md").read_text()) == totals
