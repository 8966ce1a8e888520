"""`toolstitch explain DIR`"""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
from click.testing import CliRunner

from tests.support.attempts import BROKEN, CHAT, GOOD, MISFIT, one_call
from tests.support.browser import dom_of
from tests.support.streams import call, chat_stream, chunk
from toolstitch.cli import main

RELEASED = Path(__file__).parents[1] / "released" / "data" / "dcdce1d" / "captures"
HOSTILE = "</a><img src=x onerror=alert(1)>[red]\x1b[2J"
LONG = chat_stream(*(chunk({"content": f"word{at} "}) for at in range(200)), call("{}", "t", id="c1"))
TURNS = [
    ("a", "small", [one_call('{"n":"1"}')]),
    ("a", "small", [BROKEN, GOOD]),
    ("a", "small", [BROKEN, MISFIT, GOOD]),
    ("a", "small", [BROKEN] * 3),
    ("a", "small", [GOOD]),
    ("a", "large", [MISFIT] * 3),
    ("b", HOSTILE, [LONG]),
    ("b", HOSTILE, [chat_stream(finish="stop")] * 2),
]
# Follows links as a reader would, and notes what shows after each.
TOUR = """<script>
const shown = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
const follow = (words) => shown("a").find((each) => each.textContent.includes(words)).click();
const seen = {headings: [], bars: {}};
const look = () => seen.headings.push(shown("h1").map((each) => each.textContent));
look();
for (const piece of shown(".chart tbody tr")[0].querySelectorAll(".bar svg")) {
  seen.bars[piece.classList[0]] = [piece.getBoundingClientRect().width, getComputedStyle(piece).backgroundColor];
}
follow("broken-call"); look();
seen.listed = shown(".outcome").map((each) => each.textContent);
shown("td a")[0].click(); look();
seen.turn = shown("section")[0].innerText;
follow("Back"); look();
seen.every = shown("a[href^='#turn-']").map((each) => document.querySelector(each.hash + " h1").textContent);
seen.foreign = document.querySelectorAll("img").length;
document.title = encodeURIComponent(JSON.stringify(seen));
</script>"""


@pytest.fixture
async def folder(mocked_proxy, mock, tmp_path):
    upstreams = {name: {"base_url": "http://up.test/v1"} for name in "ab"}
    proxy = mocked_proxy({"server": {"capture": tmp_path / "captures"}, "upstreams": upstreams})
    mock.route().mock(side_effect=[httpx.Response(200, content=each) for *_, replies in TURNS for each in replies])
    for upstream, model, _ in TURNS:
        await proxy.post(f"http://localhost/{upstream}/v1/chat/completions", json={**CHAT, "model": model})
    return tmp_path / "captures"


def explain(*arguments):
    return CliRunner().invoke(main, ["explain", *map(str, arguments)], catch_exceptions=False)


def counts(row):
    return {outcome: count for outcome, count in row["outcomes"].items() if count}


def test_it_sums_up_by_upstream_model_and_fault(folder):
    summary = json.loads(explain(folder, "--json").stdout)
    assert counts(summary) == {"repaired": 2, "saved": 2, "flawed": 1, "empty": 1, "lost": 1}
    assert (summary["further_attempts"], summary["unused_tokens"]) == (8, 9 * 7)
    assert [(row["upstream"], row["model"], counts(row)) for row in summary["models"]] == [
        ("a", "small", {"repaired": 1, "saved": 2, "lost": 1}),
        ("b", HOSTILE, {"repaired": 1, "empty": 1}),
        ("a", "large", {"flawed": 1}),
    ]
    assert [(row["fault"], counts(row)) for row in summary["models"][0]["faults"]] == [
        ("broken-call", {"saved": 2, "lost": 1}),
        ("schema", {"saved": 1}),
        ("value-type", {"repaired": 1}),
    ]
    output = explain(folder).stdout
    assert re.search(r"repaired +saved +flawed +empty +lost.*\n   broken-call +- +2 +- +- +1 ", output, re.DOTALL)
    assert ("7 captured turns" in output, "[red]" in output, "\x1b" in output) == (True, True, False)


def test_released_captures_count_and_files_that_are_none_are_named(tmp_path):
    for name in ("chat-refused", "bridged-failed", "chat-good"):
        shutil.copy(RELEASED / f"{name}.json", tmp_path)
    (tmp_path / "half.json").write_bytes((RELEASED / "chat-good.json").read_bytes()[:300])
    (tmp_path / "reply.json").write_text(json.dumps({"choices": [{"message": {"content": "Hi."}}]}))
    (tmp_path / "folder.json").mkdir()
    (tmp_path / "notes.txt").write_text("Mine.")
    summary = json.loads(explain(tmp_path, "--json").stdout)
    assert counts(summary) == {"repaired": 1, "lost": 2}
    assert [each["file"] for each in summary["unread"]] == ["reply.json", "half.json", "folder.json"]
    for flags in ((), ("--html",)):
        assert "The input is not JSON" in explain(tmp_path, *flags).stdout


def test_an_empty_folder_and_an_option_for_one_file_get_a_message(tmp_path):
    assert "holds no capture" in explain(tmp_path).stderr
    assert "--text-calls is for one file" in explain(tmp_path, "--text-calls").stderr


def test_the_page_shortens_a_long_stream_but_keeps_its_repairs(folder):
    page = explain(folder, "--html").stdout
    assert (page.count("This is shortened"), "word100 &quot;" in page, "word199 &quot;" in page) == (1, False, True)
    assert "Repairs: <code><b>index-missing" in page


def test_the_page_charts_it_and_leads_to_each_turn_in_a_browser(folder, tmp_path):
    explain(folder, "--html", tmp_path / "page.html")
    seen = json.loads(unquote(re.search("<title>(.*?)</title>", dom_of(tmp_path / "page.html", TOUR))[1]))
    files = sorted(each.name for each in folder.iterdir())
    summary = ["What went wrong"]
    assert seen["headings"] == [summary, ["a / small: broken-call"], [f"{files[3]} lost"], summary]
    widths = {outcome: width / seen["bars"]["lost"][0] for outcome, (width, _) in seen["bars"].items()}
    assert widths == pytest.approx({"repaired": 1, "saved": 2, "lost": 1}, rel=0.02)
    assert len({colour for _, colour in seen["bars"].values()}) == 3
    assert seen["listed"] == ["lost", "saved", "saved"]
    assert ("tool_call_invalid" in seen["turn"], "The stream of attempt 3" in seen["turn"]) == (True, True)
    assert (sorted(heading.split()[0] for heading in seen["every"]), seen["foreign"]) == (files, 0)
