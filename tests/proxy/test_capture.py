import asyncio
import json
import threading
from pathlib import Path
from urllib.parse import quote_plus

import pytest
from click.testing import CliRunner

from tests.support.streams import ROLE, call, chat_stream, chunk, frame, responses_stream
from tests.support.upstream import eventually
from toolstitch.capture.format import facts_model, what_the_client_got
from toolstitch.capture.recorder import CaptureFolder, new_name
from toolstitch.capture.replay import Replay
from toolstitch.cli import main
from toolstitch.diagnose.saved import read_saved

KEPT = sorted((Path(__file__).parents[1] / "captures").glob("*.json"))
BROKEN = chat_stream(chunk({"content": "SECRET-CLIENT SECRET-STORED"}), call('{"n":"1"}', "t", id="c1"))
TOOL = {"name": "t", "parameters": {"properties": {"n": {"type": "integer"}}}}
HISTORY = [{"role": "user", "content": "SECRET-PROMPT"}, {"role": "assistant", "tool_calls": [{"id": "c1"}]}]
CHAT = {"model": "m", "stream": True, "messages": HISTORY, "tools": [{"type": "function", "function": TOOL}]}
HOSTED = {"type": "mcp", "headers": {"x": "SECRET-MCP"}}
RESPONSES = {"model": "m", "input": "SECRET-PROMPT", "tools": [{"type": "function", **TOOL}, HOSTED]}


def replayed(path):
    replay = Replay(read_saved(path.read_bytes()))
    replay.run()
    return what_the_client_got(replay.supervisor)


@pytest.mark.parametrize("path", KEPT, ids=lambda path: path.stem)
def test_a_kept_capture_gives_what_it_expects(path):
    assert replayed(path) == json.loads(path.read_text())["expect"]


@pytest.mark.parametrize(
    ("path", "body", "script", "expect"),
    [
        ("/chat/completions", CHAT, lambda up: up.stream(BROKEN), {"calls": [[None, "t", '{"n":1}']]}),
        (
            "/chat/completions",
            CHAT,
            lambda up: (up.start(), up.write(ROLE + b": \xff"), up.die()),
            {"error": "upstream_truncated"},
        ),
        (
            "/chat/completions",
            CHAT,
            lambda up: up.reply({"error": {"code": "key", "message": "SECRET-STORED"}}, 401),
            {"error": "key"},
        ),
        (
            "/responses",
            RESPONSES,
            lambda up: up.stream(
                responses_stream(output=[{"type": "function_call", "name": "t", "echo": "SECRET-MCP"}])
            ),
            {"calls": [[None, "t", "{}"]]},
        ),
        (
            "/responses",
            RESPONSES,
            lambda up: up.stream(BROKEN) if "chat" in up.path else up.reply(b"", 404),
            {"calls": [["c1", "t", '{"n":1}']]},
        ),
    ],
    ids=["repaired", "died", "rejected", "responses", "bridged"],
)
def test_a_capture_replays_is_private_and_holds_no_secret(upstream, start_proxy, tmp_path, path, body, script, expect):
    upstream.script, folder = script, tmp_path / "captures"
    proxy = start_proxy({"server": {"capture": folder}}, api_key="SECRET-STORED")
    proxy.post(path, json=body, headers={"authorization": "Bearer SECRET-CLIENT"})
    (file,) = eventually(lambda: [each for each in folder.glob("*.json") if each.read_text().endswith("}\n")])
    assert (folder.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert "SECRET" not in file.read_text()
    assert replayed(file) == json.loads(file.read_text())["expect"] == expect
    assert CliRunner().invoke(main, ["explain", str(file)]).exit_code == 0


async def test_the_folder_is_bounded_and_healthy_replies_are_not_kept(mocked_proxy, mock, tmp_path):
    (tmp_path / "mine.json").write_text("x" * 40_000)
    proxy = mocked_proxy({"server": {"capture": tmp_path}, "limits": {"capture_bytes": 20_000}})
    route = mock.route().respond(content=chat_stream(chunk({"content": "Hi."}), finish="stop"))
    await proxy.post("/chat/completions", json=CHAT)
    assert not list(tmp_path.glob("capture-*"))
    route.respond(content=BROKEN)
    for _ in range(20):
        await proxy.post("/chat/completions", json=CHAT)
    assert 10_000 < sum(each.stat().st_size for each in tmp_path.glob("capture-*.json")) <= 20_000
    assert (tmp_path / "mine.json").exists()


def dropped(proxy, reason):
    start = f'toolstitch_captures_dropped_total{{reason="{reason}"}} '
    lines = proxy.server.metrics.render().decode().splitlines()
    return sum(float(line.removeprefix(start)) for line in lines if line.startswith(start))


def halves(field):
    return chunk({field: "SECRET/"}) + chunk({field: "STORED"})


@pytest.mark.parametrize(
    "body",
    [
        chat_stream(call('{"k":"SECRET/', "t"), call('STORED"}')),
        chat_stream(call('{"k":"SECRET\\', "t"), call('/STORED"}')),
        chat_stream(call('{"k":"SECRET/', "t", index=0), call("{}", "t", index=1), call('STORED"}', index=0)),
        ROLE + halves("content"),
        ROLE + halves("reasoning_content") + frame({"error": "No."}),
        ROLE + frame({"error": "No."}) + halves("content"),
        ROLE + chunk({"content": "SECRET%2"}) + chunk({"content": "FSTORED"}),
        ROLE + halves("content").rpartition(b'"}')[0],
        chat_stream(chunk({"content": "SECRET/STORED"}), halves("content"), call("{}", "t")),
        responses_stream(*({"type": "response.output_text.delta", "delta": text} for text in ("SECRET/", "STORED"))),
    ],
    ids=["call", "escaped", "interleaved", "text", "reasoning", "unread", "url", "cut", "also-whole", "responses"],
)
async def test_a_reply_that_spells_out_a_key_in_fragments_is_not_saved(mocked_proxy, mock, tmp_path, caplog, body):
    mock.route().respond(content=body)
    proxy = mocked_proxy({"server": {"capture": tmp_path}}, api_key="SECRET/STORED")
    await proxy.post("/responses" if b"response.created" in body else "/chat/completions", json=CHAT)
    assert (list(tmp_path.iterdir()), "spells out a key" in caplog.text, dropped(proxy, "secret")) == ([], True, 1)


async def test_escaped_keys_and_a_gateways_are_redacted(mocked_proxy, mock, tmp_path):
    mock.route().respond(401, content=f'{{"error": "?key={quote_plus("SECRET/+=")} SECRET\\/GATE"}}')
    proxy = mocked_proxy({"server": {"capture": tmp_path}}, api_key="SECRET/+=")
    await proxy.post("/chat/completions", json=CHAT, headers={"x-litellm-api-key": "SECRET/GATE"})
    (file,) = tmp_path.iterdir()
    assert "SECRET" not in file.read_text()
    assert json.loads(file.read_text())["attempts"][0]["body"] == '{"error": "?key=[redacted] [redacted]"}'


async def test_a_slow_disk_drops_captures_and_counts_them(mocked_proxy, mock, tmp_path, monkeypatch):
    disk_is_ready, write = threading.Event(), CaptureFolder.write
    monkeypatch.setattr(CaptureFolder, "write", lambda *given: disk_is_ready.wait(60) and write(*given))
    mock.route().respond(content=BROKEN)
    proxy, large = mocked_proxy({"server": {"capture": tmp_path}}), {**CHAT, "user": "x" * (1 << 20)}
    posts = [asyncio.create_task(proxy.post("/chat/completions", json=large)) for _ in range(12)]
    try:
        await asyncio.to_thread(eventually, lambda: dropped(proxy, "backlog") == 5)
    finally:
        disk_is_ready.set()
    assert all(reply.is_success for reply in await asyncio.gather(*posts))
    await proxy.post("/chat/completions", json=large)
    assert (len(list(tmp_path.iterdir())), dropped(proxy, "backlog")) == (8, 5)


@pytest.mark.parametrize(("max_bytes", "most_files"), [(60_000, 600), (1 << 20, 1000)])
def test_workers_keep_one_folder_bounded_and_seldom_list_it(tmp_path, monkeypatch, max_bytes, most_files):
    listings, glob = [], Path.glob
    monkeypatch.setattr(Path, "glob", lambda *given: listings.append(given) or glob(*given))
    workers = [CaptureFolder(tmp_path, max_bytes, 2) for _ in range(2)]
    for number in range(1200):
        workers[number % 2].write(new_name(), b"x" * 100)
        if number > most_files and number % 7 == 0:
            assert most_files * 0.9 <= len(list(tmp_path.iterdir())) <= most_files
    assert 0 < len(listings) <= 40


def test_every_fact_of_a_kept_request_is_still_read():
    kept = json.loads((KEPT[0].parent / "bridged-saved.json").read_text())
    assert set(kept["request"]) <= set(facts_model().model_fields)
