"""The turns of the benchmark, each with a faulty first attempt, and how a reply is judged."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

RECORDED = "A call is wanted; recorded fault of syntax or type"
BROKEN = "A call is wanted; broken by us"
LIVE = "The same, once the call has begun to stream"
LACKING = "A call is wanted; a key is missing, or a value is outside its enum"
NO_TOOL = "No tool fits"
JSON_ANSWER = "A JSON answer is wanted; broken by us"
HALVES = ("tuning", "report")

_MOST_OF_A_KIND = 20
_GROUP_SIZE = 30
# In characters. Reading the prompt is most of a small model's work on a CPU.
_LONGEST_REQUEST = 1400
_is_of_form = re.compile(r"(wrong-type|text)(:[\w-]+)?(\+(unreadable|wrong-type))?").fullmatch
_is_lacking = re.compile(r"(text:[\w-]+\+)?(missing-required|not-in-enum)").fullmatch
_shows_a_fault = re.compile(r"(.*\+)?(unknown-tool|missing-required|not-in-enum|wrong-type|unreadable)").fullmatch
_PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}
_FAULTY_ANSWERS = (
    '```json\n{"name": "Ada", "age": 36}\n```',
    'Here it is: {"name": "Ada", "age": 36}',
    "{'name': 'Ada', 'age': 36,}",
    '{"name": "Ada", "age": "thirty-six"}',
    '{"name": "Ada"}',
    "Her name is Ada, and she is 36.",
)


@dataclass
class Call:
    name: str = ""
    arguments: str = ""


@dataclass
class Case:
    group: str
    task: str
    kind: str
    request: dict
    # The first attempt.
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    # The wanted calls. Each argument has a list of accepted values, among which "" lets it be left out.
    answers: list[dict] = field(default_factory=list)

    def is_met_by(self, text: str, calls: list[Call]) -> bool:
        if self.group == JSON_ANSWER:
            return _is_accepted(_parsed(text), self.answers[0])
        return _are_the_answers(calls, self.answers)


def _are_the_answers(calls: list[Call], answers: list[dict]) -> bool:
    """In any order."""
    if not (calls and answers):
        return not (calls or answers)
    first, *rest = calls
    return any(
        first.name == answer["name"]
        and _is_accepted(_parsed(first.arguments), answer["arguments"])
        and _are_the_answers(rest, answers[:at] + answers[at + 1 :])
        for at, answer in enumerate(answers)
    )


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except ValueError:
        return None


def _is_accepted(value: object, wanted: object) -> bool:
    if isinstance(wanted, dict):
        options = {key: each if isinstance(each, list) else [each] for key, each in wanted.items()}
        if not isinstance(value, dict) or not value.keys() <= options.keys():
            return False
        return all(
            any(_is_accepted(value[key], each) for each in accepted) if key in value else "" in accepted
            for key, accepted in options.items()
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and len(value) == len(wanted) and all(map(_is_accepted, value, wanted))
    if isinstance(wanted, str):
        return isinstance(value, str) and _folded(value) == _folded(wanted)
    return value == wanted and isinstance(value, bool) == isinstance(wanted, bool)


def _folded(text: str) -> str:
    """As the leaderboard compares strings."""
    return re.sub(r"[-\s,./_*^]", "", text).casefold().replace("'", '"')


def read_cases(path: Path, half: str, most: int | None = None) -> list[Case]:
    """The turns of one half of the tasks. Steps of longer jobs are left out: their answers are no ground truth."""
    rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    rows = [row for row in rows if row["group"] != "steps" and HALVES[_digest(row)[0] % 2] == half]
    rows.sort(key=_digest)
    short = [row for row in rows if len(json.dumps(_request_of(row))) <= _LONGEST_REQUEST]
    of_form = [_recorded(RECORDED, row) for row in rows if row["answers"] and _is_of_form(row["kind"])]
    mistyped = [case for case in of_form if case.calls][:_MOST_OF_A_KIND]
    as_text = [case for case in of_form if not case.calls][:_MOST_OF_A_KIND]
    broken = [each for case in _broken(short)[:most] for each in (case, replace(case, group=LIVE))]
    others = (_lacking(rows, short), _with_no_tool(rows), _json_answers())
    return [*(mistyped + as_text)[:most], *broken, *(case for group in others for case in group[:most])]


def _digest(row: dict) -> bytes:
    return hashlib.sha256(row["task"].encode()).digest()


def _request_of(row: dict) -> dict:
    return {"messages": row["messages"], "tools": row["tools"]}


def _recorded(group: str, row: dict) -> Case:
    calls = [Call(**call) for call in row["output"]["calls"]]
    return Case(group, row["task"], row["kind"], _request_of(row), row["output"]["text"], calls, row["answers"])


def _one_for_each_task(rows: list[dict]) -> list[dict]:
    return list({row["task"]: row for row in rows}.values())


def _right_calls(rows: list[dict]) -> Iterator[tuple[dict, dict]]:
    """Each task that wants one call of several plain values, with the arguments that it cannot leave out."""
    for row in _one_for_each_task([row for row in rows if len(row["answers"]) == 1]):
        (answer,) = row["answers"]
        arguments = {key: values[0] for key, values in answer["arguments"].items() if values and "" not in values}
        if len(arguments) > 1 and not any(isinstance(value, dict | list) for value in arguments.values()):
            yield row, arguments


def _made_up(group: str, row: dict, kind: str, name: str, arguments: str) -> Case:
    return Case(group, row["task"], f"made up: {kind}", _request_of(row), "", [Call(name, arguments)], row["answers"])


def _required_keys(row: dict, name: str) -> list[str]:
    tools = {tool["function"]["name"]: tool["function"] for tool in row["tools"]}
    return tools.get(name, {}).get("parameters", {}).get("required", [])


def _broken(rows: list[dict]) -> list[Case]:
    """Right calls, damaged in turn so that no repair can read them. Few recorded faults are left for the model."""
    cases = []
    for row, arguments in _right_calls(rows):
        *_, last = arguments
        if len(cases) % 2:
            kind, text = "last value in an object", json.dumps({**arguments, last: {"value": arguments[last]}})
        else:
            whole = json.dumps(arguments)
            kind, text = "stops before its last value", whole[: whole.rindex(f'"{last}":') + len(last) + 3]
        cases.append(_made_up(BROKEN, row, kind, row["answers"][0]["name"], text))
    return cases[:_GROUP_SIZE]


def _lacking(rows: list[dict], short: list[dict]) -> list[Case]:
    """The recorded ones, and right calls without their last required key to fill the group."""
    cases = [_recorded(LACKING, row) for row in rows if row["answers"] and _is_lacking(row["kind"])]
    taken = {case.task for case in cases}
    for row, arguments in _right_calls([row for row in short if row["task"] not in taken]):
        name = row["answers"][0]["name"]
        if required := [key for key in _required_keys(row, name) if key in arguments]:
            del arguments[required[-1]]
            cases.append(_made_up(LACKING, row, "missing key", name, json.dumps(arguments)))
    return cases[:_GROUP_SIZE]


def _with_no_tool(rows: list[dict]) -> list[Case]:
    """The recorded calls with a fault that shows, and a made-up one for each other task that wants no call."""
    cases = [_recorded(NO_TOOL, row) for row in rows if not row["answers"] and _shows_a_fault(row["kind"])]
    taken = {case.task for case in cases}
    for row in _one_for_each_task([row for row in rows if not row["answers"] and row["task"] not in taken]):
        name = row["tools"][0]["function"]["name"] if row["tools"] else ""
        if not _required_keys(row, name):
            continue
        if len(cases) % 2:
            cases.append(_made_up(NO_TOOL, row, "missing key", name, "{}"))
        else:
            query = json.dumps({"query": row["messages"][-1]["content"]})
            cases.append(_made_up(NO_TOOL, row, "unknown tool", "look_up", query))
    return cases


def _json_answers() -> list[Case]:
    request = {
        "messages": [{"role": "user", "content": "Ada is 36 years old. Give her name and age as JSON."}],
        "response_format": {"type": "json_schema", "json_schema": {"name": "person", "schema": _PERSON}},
    }
    wanted = [{"name": ["Ada"], "age": [36]}]
    return [Case(JSON_ANSWER, "person", "made up", request, text, [], wanted) for text in _FAULTY_ANSWERS]
