import json

import pytest
import yaml
from click.testing import CliRunner

from tests.support.answers import answer
from tests.support.streams import call, chat_stream, chunk
from toolstitch.cli import main
from toolstitch.config.load import build_config
from toolstitch.diagnose import probe as probe_sender

SIGNED = {"google": {"thought_signature": "U0lH"}}
CALLS = chat_stream(
    call('{"city":"Paris"}', "get_weather", id="c1", extra_content=SIGNED), call("", "get_time", id="c2")
)
TEXT = chat_stream(chunk({"content": "Sunny."}), finish="stop")
MARKUP = chat_stream(chunk({"content": '<tool_call>{"name":"get_time"}</tool_call>'}), finish="stop")
WHOLE = {"choices": [{"message": {"tool_calls": [{"id": "c1", "function": {"name": "get_time"}}]}}]}
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(probe_sender, "_PAUSES", (0, 0))


def failing(status):
    return lambda up: up.reply({"error": {"message": "Not now."}}, status)


def in_turn(*scripts):
    """The last goes on."""
    left = list(scripts)
    return lambda up: (left.pop(0) if len(left) > 1 else left[0])(up)


def streams(data):
    return lambda up: up.stream(data)


def provider(first_turn, accepts=lambda assistant: True, elsewhere=lambda up: up.reply({"detail": "Not Found"}, 404)):
    def script(up):
        if "chat" not in up.path:
            elsewhere(up)
        elif b"get_time" not in up.body:
            up.stream(TEXT)
        elif b"Sunny" not in up.body:
            first_turn(up)
        elif accepts(up.json["messages"][1]):
            up.stream(TEXT)
        else:
            up.reply({"error": {"message": "bad \x1b[2Jhistory"}}, 400)

    return script


def speaking(*apis):
    def script(up):
        api = next((api for api in apis if PATHS[api] == up.path), None)
        if api is None:
            up.reply({"detail": "Not Found"}, 404)
        elif api == "messages" and "anthropic-version" not in up.headers:
            failing(400)(up)
        elif b"get_time" in up.body and b"Sunny" not in up.body:
            up.stream(answer(api, reasoning="Hm.", calls=[("c1", "get_time", "{}")]))
        else:
            up.stream(answer(api, "OK"))

    return script


def probe(upstream, script, *flags):
    upstream.script = script
    command = ["probe", "--upstream", upstream.url, "--model", "m", "--api-key", "SECRET-KEY", *flags]
    return CliRunner().invoke(main, command, catch_exceptions=False)


def advice(result):
    return yaml.safe_load(result.stdout)["upstreams"]["default"].get("quirks", {})


def signed_and_nine(assistant):
    first = assistant["tool_calls"][0]
    return first.get("extra_content") == SIGNED and len(first["id"]) == 9


@pytest.mark.parametrize(
    ("script", "quirks"),
    [
        (provider(lambda up: up.stream(CALLS)), {}),
        (
            provider(lambda up: up.stream(CALLS), signed_and_nine),
            {"thought_signatures": "restore", "call_ids": "nine_characters"},
        ),
        (provider(lambda up: up.stream(MARKUP)), {"text_calls": True}),
        (provider(lambda up: up.stream(TEXT) if up.json["stream"] else up.reply(WHOLE)), {"upstream_streaming": False}),
        (provider(lambda up: failing(400)(up) if "tools" in up.json else up.stream(MARKUP)), {"tools_by_prompt": True}),
        (provider(in_turn(streams(TEXT), lambda up: up.stream(CALLS) if up.json["stream"] else up.reply(WHOLE))), {}),
    ],
    ids=["repairs-suffice", "second-turn", "text-calls", "no-streaming", "no-tools", "by-chance"],
)
def test_it_prints_the_least_quirks_that_work(upstream, script, quirks):
    result = probe(upstream, script)
    config = yaml.safe_load(result.stdout)
    assert (result.exit_code, config["upstreams"]["default"]["quirks"]) == (0, {**quirks, "api": "chat"})
    assert build_config(config).upstreams["default"].base_url == upstream.url
    assert ("SECRET" in result.output, "\x1b" in result.output, len(upstream.requests) <= 20) == (False, False, True)


def test_it_reports_faults_and_what_it_could_not_solve(upstream):
    result = probe(upstream, provider(lambda up: up.stream(CALLS), lambda _: False))
    assert (result.exit_code, "index-missing" in result.stderr, "Not solved" in result.stderr) == (1, True, True)


def test_it_stops_at_a_bad_key(upstream):
    result = probe(upstream, lambda up: up.reply({"error": {"message": "SECRET-KEY is wrong"}}, 401))
    assert (result.exit_code, len(upstream.requests), result.stdout) == (1, 3, "")
    assert "401: [redacted] is wrong" in result.stderr


@pytest.mark.parametrize(
    ("apis", "quirks"),
    [
        (["chat"], {"api": "chat"}),
        (["responses"], {"api": "responses"}),
        (["messages"], {"api": "messages"}),
        (["responses", "messages"], {"api": "responses"}),
        (["chat", "messages"], {"responses": "bridge"}),
        (["chat", "responses", "messages"], {}),
    ],
)
def test_it_finds_the_routes_and_runs_its_loops_on_one_with_a_cap(upstream, apis, quirks):
    result = probe(upstream, speaking(*apis), "--max-tokens", "99")
    assert (result.exit_code, advice(result), upstream.requests[-1].path) == (0, quirks, PATHS[apis[0]])
    assert ("  accepted" in result.stderr, "--quirk" in result.stderr) == (True, bool(quirks))
    sent = map(json.loads, upstream.bodies)
    assert [each.get("max_tokens") or each["max_output_tokens"] for each in sent] == [99] * 6


def test_a_quirk_chooses_the_route_and_signed_reasoning_goes_back_on_it(upstream):
    result = probe(upstream, speaking("chat", "messages"), "--quirk", "api=messages")
    assert (advice(result), {up.path for up in upstream.requests}) == ({"api": "messages"}, {PATHS["messages"]})
    assert json.loads(upstream.bodies[-1])["messages"][1]["content"][0]["signature"] == "s"


def test_a_provider_that_refuses_the_caps_name_gets_the_other(upstream):
    result = probe(upstream, lambda up: failing(400)(up) if "max_tokens" in up.json else speaking("chat")(up))
    assert advice(result) == {"api": "chat", "rename_params": {"max_tokens": "max_completion_tokens"}}


def test_it_pins_the_cures_that_the_proxy_finds(upstream):
    def script(up):
        is_too_high = up.json.get("max_tokens", 0) > 512 and "chat" in up.path
        up.reply({"error": "max_tokens may be at most 512"}, 400) if is_too_high else speaking("chat")(up)

    assert advice(probe(upstream, script)) == {"api": "chat", "max_tokens": 512}


def dies_midway(up):
    up.start()
    up.write(chunk({"content": "So"}))
    up.die()


ACCIDENTS = {
    "429": failing(429),
    "500": failing(500),
    "no-reply": lambda up: up.die(),
    "cut-off": dies_midway,
    "in-the-stream": streams(b'data: {"error": {"code": 500, "message": "Not now."}}\n\n'),
}
accidents = pytest.mark.parametrize("accident", ACCIDENTS.values(), ids=ACCIDENTS)


@accidents
def test_it_sends_again_after_an_accident(upstream, accident):
    result = probe(upstream, provider(in_turn(accident, accident, streams(CALLS))))
    assert (result.exit_code, advice(result), "sending it again" in result.stderr) == (0, {"api": "chat"}, True)


@accidents
def test_a_lasting_accident_in_a_loop_leads_to_no_advice(upstream, accident):
    result = probe(upstream, provider(lambda up: accident(up) if up.json["stream"] else up.reply(WHOLE)))
    assert (result.exit_code, advice(result), "probe again later" in result.stderr) == (1, {"api": "chat"}, True)


@accidents
def test_an_accident_on_another_route_leads_to_no_advice_and_costs_no_finding(upstream, accident):
    result = probe(upstream, provider(streams(CALLS), elsewhere=accident))
    assert (result.exit_code, advice(result), "index-missing" in result.stderr) == (0, {}, True)


def test_a_busy_chat_route_is_not_taken_for_a_missing_one(upstream):
    result = probe(upstream, lambda up: failing(429)(up) if "chat" in up.path else speaking("messages")(up))
    assert (result.exit_code, result.stdout, "cannot tell (429: Not now.)" in result.stderr) == (1, "", True)


def test_a_second_turn_that_fails_with_500_leads_to_no_advice(upstream):
    working = provider(streams(CALLS))
    result = probe(upstream, lambda up: failing(500)(up) if b'"content":null' in up.body else working(up))
    assert (result.exit_code, advice(result)) == (1, {"api": "chat"})


@pytest.mark.parametrize(
    ("field", "said"),
    [("content", "it said 'I cannot'.\n"), ("reasoning_content", "no text either. It was cut at 1024 tokens")],
)
def test_it_quotes_a_reply_that_has_no_call(upstream, field, said):
    result = probe(upstream, provider(streams(chat_stream(chunk({field: "I cannot"}), finish="length"))))
    assert f"Not solved: Asked for parallel calls: no call; {said}" in result.stderr
    assert ("trying" in result.stderr) == (field == "content")


def test_it_shows_that_it_is_waiting_and_gives_up_in_the_end(upstream, monkeypatch):
    monkeypatch.setattr(probe_sender, "_SECONDS_BETWEEN_SIGNS_OF_LIFE", 0.01)
    monkeypatch.setattr(probe_sender, "_SECONDS_PER_REQUEST", 0.5)
    result = probe(upstream, lambda up: up.hang(), "--quirk", "api=chat")
    assert (result.exit_code, "s so far" in result.stderr, "no whole reply in" in result.stderr) == (1, True, True)
