from dataclasses import replace

import pytest

from tests.conformance.asking import judge_requests
from tests.conformance.load import FOLDER, load_cases
from tests.conformance.outcome import judge
from tests.support.exchanges import ScriptedProxy

CASES = load_cases(FOLDER / "retry")
RUNS = [pytest.param(case, mode, id=f"{case.group}-{case.name}-{mode}") for case in CASES for mode in case.modes]


def in_single_bytes(reply):
    steps = []
    for step in reply.steps:
        steps += [step[at : at + 1] for at in range(len(step))] if isinstance(step, bytes) else [step]
    return replace(reply, steps=steps)


@pytest.mark.parametrize(("case", "mode"), RUNS)
def test_case(case, mode):
    replies = list(map(in_single_bytes, case.replies)) if mode == "split" else case.replies
    quirks = {**case.quirks, **({"release": "hold"} if mode == "hold" else {})}
    proxy = ScriptedProxy(case.route(mode), replies, **quirks)
    request, user_agent = case.body(proxy.api, "m", mode != "whole"), case.headers.get("User-Agent", "")
    got = proxy.ask(request, user_agent)
    expect = case.expect
    if mode == "whole":
        expect = {**expect, "text": expect.get("whole_text", expect.get("text", ""))}
    judge(got, expect, proxy.api, mode, case.history)
    judge_requests(got, case, proxy.requests)
    assert (got.wrong, got.malformed) == ([], [])
