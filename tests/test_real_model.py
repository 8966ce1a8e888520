"""The real-model benchmark's judge and its planter, on replies whose worth is known."""

import json

import pytest

from bench.real_model.client import Reply, ask, connect
from bench.real_model.planter import planting
from bench.real_model.table import Trial, mends, table
from bench.real_model.task import HALVES, LACKING, LIVE, NO_TOOL, RECORDED, Call, Case, read_cases

ASKED = {"messages": [{"role": "user", "content": "Five minutes."}], "tools": []}
WANTED = [{"name": "timer", "arguments": {"minutes": [5], "label": ["Tea time", ""]}}]
TIMER = ("timer", '{"minutes": 5}')


@pytest.mark.parametrize(
    ("answers", "calls", "error", "right"),
    [
        (WANTED, [TIMER], None, 1),
        (WANTED, [("timer", '{"minutes": 5, "label": "tea-time"}')], None, 1),
        (WANTED, [("timer", '{"minutes": "5"}')], None, 0),
        (WANTED, [("timer", '{"minutes": 5, "loud": true}')], None, 0),
        (WANTED, [("timer", "{}")], None, 0),
        (WANTED, [("alarm", TIMER[1])], None, 0),
        (WANTED, [TIMER, TIMER], None, 0),
        (WANTED, [TIMER], "cut", 0),
        (WANTED, [], None, 0),
        ([], [], None, 1),
        ([], [], "failed", 0),
        ([], [TIMER], None, 0),
    ],
)
def test_a_reply_is_counted_for_what_it_is(answers, calls, error, right):
    case = Case(RECORDED, "task", "kind", ASKED, answers=answers)
    reply = Reply(calls=[Call(*call) for call in calls], error=error)
    assert f"| {RECORDED} | {right} of 1 |" in table([Trial("direct", case, reply, 0)], ["direct"])


@pytest.mark.parametrize(
    ("arguments", "mend"),
    [('{"n": 5}', "continued"), ('{"n": 4, "n": 5}', "restated"), ('{"n": 4, "n": null]"]', "voided")],
)
def test_a_mend_is_told_by_what_the_client_got(arguments, mend):
    case = Case(LIVE, "task", "kind", ASKED, calls=[Call("timer", '{"n":')])
    assert mends([Trial("toolstitch", case, Reply(calls=[Call("timer", arguments)]), 1)]) == {mend: 1}


def test_no_task_is_in_both_halves(tmp_path):
    output = {"text": "", "calls": [{"name": "absent", "arguments": "{}"}]}
    row = {**ASKED, "group": "served", "kind": "unknown-tool", "output": output, "answers": []}
    rows = tmp_path / "rows.jsonl"
    rows.write_text("\n".join(json.dumps({**row, "task": f"t{number // 2}"}) for number in range(20)))
    tuning, report = ({case.task for case in read_cases(rows, half) if case.group == NO_TOOL} for half in HALVES)
    assert min(len(tuning), len(report)) > 0
    assert len(tuning) + len(report) == len(tuning | report) == 10


def test_only_the_first_attempt_is_planted_and_an_equal_request_is_generated_once(upstream, tmp_path):
    def say_hello(exchange):
        body = b'data: {"choices": [{"index": 0, "delta": {"content": "Hello."}}]}\n\n'
        exchange.send_response(200)
        exchange.send_header("content-type", "text/event-stream")
        exchange.send_header("content-length", str(len(body)))
        exchange.end_headers()
        exchange.wfile.write(body)

    upstream.script = say_hello
    with planting(upstream.url.removesuffix("/v1"), tmp_path) as planter, connect(planter.origin) as client:
        planter.plant(Case(RECORDED, "task", "kind", ASKED, calls=[Call(*TIMER)]))
        replies = [ask(client, ASKED) for _ in range(3)]
    assert replies == [Reply(calls=[Call(*TIMER)]), Reply("Hello."), Reply("Hello.")]
    assert (planter.generations, len(upstream.requests)) == (2, 1)


def test_a_wanted_call_loses_its_last_required_key(tmp_path):
    tool = {"function": {"name": "timer", "parameters": {"required": ["label", "minutes"]}}}
    answers = [{"name": "timer", "arguments": {"minutes": [5], "label": ["Tea"]}}]
    row = {**ASKED, "tools": [tool], "task": "t", "group": "served", "kind": "sound-call", "answers": answers}
    rows = tmp_path / "rows.jsonl"
    rows.write_text(json.dumps(row))
    (case,) = (case for half in HALVES for case in read_cases(rows, half) if case.group == LACKING)
    assert (case.calls, case.answers) == ([Call("timer", '{"label": "Tea"}')], answers)
