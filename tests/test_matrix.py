"""The matrix's checks fail when they should, and the README quotes its totals."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from matrix import habits, model, signatures, verdict
from matrix.cells import Cell, Trace
from matrix.mistakes import GOOD_THEN_OFF_SCHEMA, INVALID_JSON, NONE
from matrix.roster import CLIENTS
from matrix.script import ANSWER, APOLOGY, REASONING, RejectedError, Turn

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
    ("user_agent", "tellers", "is_wrong"),
    [
        ("pydantic-ai/2", ["nobody"], False),
        ("pydantic-ai/2", ["nobody", "proxy"], True),
        ("unknown/1", ["nobody"], True),
        ("unknown/1", ["nobody", "proxy"], False),
        ("unknown/1", ["nobody", "nobody"], True),
    ],
)
def test_a_habit_must_be_the_one_that_the_proxy_expects(user_agent, tellers, is_wrong):
    assert any(habits.problems([cell("habits", "live", user_agent=user_agent, tellers=tellers)])) is is_wrong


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
    assert len(totals) == 3
    assert re.findall(r"\d+ of \d+ \(\d+%\)", (ROOT / "README.md").read_text()) == totals
