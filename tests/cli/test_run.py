import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from tests.support.answers import answer
from tests.support.process import START_PATIENCE
from tests.support.streams import call, chat_stream
from toolstitch.cli.environment import inherited_upstreams, pointed_at, with_keys_kept_home
from toolstitch.config.load import build_config
from toolstitch.upstream.headers import KeyFilter

CLIENT = """
import json, os, signal, sys, urllib.request
def ask(variable="OPENAI_BASE_URL", path="/chat/completions"):
    tools = [{"type": "function", "function": {"name": "now"}}] if "chat" in path else []
    request = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}], "tools": tools}
    body = json.dumps({**request, "stream": True}).encode()
    headers = {"content-type": "application/json", "x-api-key": os.environ.get("ANTHROPIC_API_KEY", "")}
    urllib.request.urlopen(urllib.request.Request(os.environ[variable] + path, body, headers)).read()
    print("answered", flush=True)
"""
SOUND = answer("chat", "Hello.")
PROXY = "http://127.0.0.1:9"


@contextmanager
def running(*arguments, **environ):
    # With no upstream it would search this machine's ports, as only test_local_server.py may.
    assert {"--upstream", "--config", "--demo", "--profile"} & set(arguments) or "OPENAI_BASE_URL" in environ
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("OPENAI_", "ANTHROPIC_"))}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, "-m", "toolstitch", "run", *map(str, arguments)]
    with subprocess.Popen(
        command,
        env={**clean, **environ},
        text=True,
        process_group=0,
        # A shell ignores it for a job in the background, such as these tests may be.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def ending(process, typed=None):
    output, errors = process.communicate(typed, START_PATIENCE)
    return process.returncode, output, errors


def run(*arguments, **environ):
    with running(*arguments, **environ) as process:
        return ending(process)


def client(code):
    return "--", sys.executable, "-c", CLIENT + code


def test_it_keeps_quiet_and_then_says_what_it_repaired_and_saved(upstream, tmp_path):
    replies = [
        chat_stream(call("{}", "now", id="c1")),
        answer("chat", calls=[("c2", "now", '{"a": "b')]),
        answer("chat", calls=[("c3", "now", "{}")]),
        answer("chat", '<tool_call>{"name": "now", "arguments": {}}</tool_call>'),
        answer("chat", calls=[("c4", "now", "{}")]),
    ]
    upstream.script = lambda up: up.stream(replies.pop(0)) if up.command == "POST" else up.reply({}, 404)
    flags = ("--upstream", upstream.url, "--log-file", tmp_path / "log", "--log-format", "json")
    status, output, errors = run(*flags, *client("ask(); ask(); ask(); print('last', file=sys.stderr); sys.exit(3)"))
    assert (status, output) == (3, "answered\n" * 3)
    assert errors.splitlines() == [
        "last",
        "toolstitch: 3 turns: 1 repaired, 2 saved.",
        "  repaired: index-missing (1)",
        "  saved from: broken-call (1), leaked-call (1)",
        "  asked again: 2 times, for 10 tokens in and 4 out",
        "  warning: a reply holds a tool call written as text; `--quirk text_calls=true` would recover it",
    ]
    logged = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert [line["outcome"] for line in logged if line["message"] == "request"] == ["repaired", "saved", "saved"]


def test_it_says_what_it_learnt_and_what_the_further_attempts_cost(upstream):
    def billed(stream, tokens, cost):
        usage = {"prompt_tokens": tokens, "completion_tokens": 7, "total_tokens": tokens + 7, "cost": cost}
        return stream.replace(
            b"data: [DONE]", b"data: %b\n\ndata: [DONE]" % json.dumps({"choices": [], "usage": usage}).encode()
        )

    broken, sound = (chat_stream(call(arguments, "now", id="c", index=0)) for arguments in ('{"a": "b', "{}"))
    replies = [billed(broken, 1000, 0.5), billed(broken, 1100, 0.001), billed(sound, 1200, 0.002)]
    refusal = {"error": {"message": "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."}}
    upstream.script = lambda up: up.reply(refusal, 400) if "max_tokens" in up.json else up.stream(replies.pop(0))
    lines = run("--upstream", upstream.url, *client("ask()"))[2].splitlines()
    assert "  asked again: 2 times, for 2,300 tokens in and 14 out, at a stated cost of 0.003" in lines
    assert [line for line in lines if line.startswith("  learnt: the cure") and "max_completion_tokens" in line]


def test_the_command_starts_before_the_proxy_is_loaded():
    code = """
import subprocess, sys
from toolstitch.cli import main
sys.addaudithook(lambda event, given: event == "subprocess.Popen" and given[1] == ["true"] and print(*sys.modules))
main(["run", "--upstream", "http://a.test", "true"])
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "toolstitch.cli.run" in loaded
    assert {"fastapi", "jsonschema", "toolstitch.apis", "toolstitch.proxy", "toolstitch.turns"}.isdisjoint(loaded)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--capture", f"{__file__}/captures"), "captures"),
        (("--host", "0.0.0.0", "--api-key", "k"), "could spend the key"),
    ],
)
def test_a_mistake_stops_the_run_before_the_command(upstream, flags, message):
    status, output, errors = run("--upstream", upstream.url, *flags, "echo", "ran")
    assert (status, output, message in errors, "Traceback" in errors) == (1, "", True, False)


def test_it_says_why_a_turn_was_lost(upstream):
    upstream.script = lambda up: up.reply({"error": {"message": "No such \x1b[2Jmodel"}}, 400)
    status, _, errors = run("--upstream", upstream.url, *client("ask()"))
    assert (status, "toolstitch: 1 turn: 1 lost." in errors, "\x1b" in errors) == (1, True, False)
    assert "the upstream last said: No such" in errors


def test_the_upstream_may_come_from_the_variable_and_both_sdks_find_the_proxy(upstream):
    upstream.streams(SOUND)
    code = "ask(); ask('ANTHROPIC_BASE_URL', '/v1/messages')"
    status, _, errors = run("--quirk", "api=chat", *client(code), OPENAI_BASE_URL=upstream.url)
    assert (status, errors) == (0, "toolstitch: 2 turns: 2 sound.\n")


def test_a_file_for_a_team_does_not_decide_where_it_listens(upstream, tmp_path):
    upstream.streams(SOUND)
    server = {"port": upstream.server_port, "workers": 4}
    (tmp_path / "c.yaml").write_text(json.dumps({"server": server, "upstreams": {"a": {"base_url": upstream.url}}}))
    assert run("--config", tmp_path / "c.yaml", *client("ask()"))[:2] == (0, "answered\n")


def test_ctrl_c_and_the_input_are_the_commands(upstream):
    upstream.streams(SOUND)
    code = "signal.signal(signal.SIGINT, lambda *_: os.write(1, b'caught\\n')); ask(); print(input()); ask()"
    with running("--upstream", upstream.url, *client(code)) as process:
        assert process.stdout.readline() == "answered\n"
        os.killpg(process.pid, signal.SIGINT)
        assert process.stdout.readline() == "caught\n"
        assert ending(process, "typed\n") == (0, "typed\nanswered\n", "toolstitch: 2 turns: 2 sound.\n")


@pytest.mark.parametrize(
    ("send", "number", "status"),
    [
        (os.killpg, signal.SIGINT, -signal.SIGINT),
        (os.kill, signal.SIGINT, -signal.SIGINT),
        (os.kill, signal.SIGTERM, 128 + signal.SIGTERM),
    ],
    ids=["Ctrl-C", "stop-button", "passed-on"],
)
def test_a_signal_that_ends_the_command_shows_in_the_status(upstream, send, number, status):
    with running("--upstream", upstream.url, "cat", "-u") as process:
        print("up", file=process.stdin, flush=True)
        assert process.stdout.readline() == "up\n"
        send(process.pid, number)
        assert process.wait(START_PATIENCE) == status
        assert process.stderr.read().startswith("toolstitch: no request came.")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--demo", "--", "no-such-agent"], 127, "The command 'no-such-agent' was not found."),
        (["--demo", "--", "KEY=SECRET", "true"], 127, "'KEY' was not found. No shell reads it"),
        (["--demo", "--", __file__], 126, "cannot be run: Permission denied."),
        (["--demo", "--window", "8.000", "true"], 2, "give a number of tokens"),
        (
            ["--demo", "--window", "8k", "--max-tokens", "8192", "--model", "m", "--agent", "pi", "true"],
            1,
            "must be less than the window",
        ),
        (["--demo", "--agent", "clod", "true"], 2, "give one of aider, claude,"),
        (["--demo", "--workers", "2", "true"], 2, "`run` has one worker"),
    ],
)
def test_what_cannot_start_is_named(arguments, status, message):
    got, _, errors = run(*arguments)
    assert (got, message in errors, "Traceback" in errors) == (status, True, False)


def changes(environ, upstream=None, **top):
    upstreams = {name: {"base_url": url} for name, url in inherited_upstreams(environ).items()}
    config = build_config({"upstreams": {"a": upstream} if upstream else upstreams, **top})
    changed = pointed_at(PROXY, config, environ, is_inherited=not upstream)
    return {name: value for name, value in changed.items() if environ.get(name) != value}


@pytest.mark.parametrize(
    ("environ", "upstream", "top", "keys"),
    [
        ({}, {"base_url": "http://a.test"}, {}, ("toolstitch", "toolstitch")),
        ({}, {"base_url": "https://a.test", "api_key": "k"}, {}, ("toolstitch", "toolstitch")),
        ({}, {"base_url": "https://a.test"}, {}, (None, None)),
        ({"OPENAI_API_KEY": "k", "ANTHROPIC_AUTH_TOKEN": "k"}, {"base_url": "http://a.test"}, {}, (None, None)),
        (
            {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "b"},
            {"base_url": "https://a.test"},
            {"server": {"client_keys": {"ann": "a", "bob": "b"}}},
            ("a", None),
        ),
    ],
)
def test_the_command_gets_a_key_only_where_its_own_would_not_matter_or_work(environ, upstream, top, keys):
    changed = changes(environ, upstream, **top)
    assert (changed.get("OPENAI_API_KEY"), changed.get("ANTHROPIC_API_KEY")) == keys


def test_two_variables_keep_their_two_providers():
    environ = {"OPENAI_BASE_URL": "https://a.test/v1", "ANTHROPIC_BASE_URL": "https://b.test/"}
    assert inherited_upstreams(environ) == {"openai": "https://a.test/v1", "anthropic": "https://b.test/v1"}
    assert changes(environ) == {
        "OPENAI_BASE_URL": f"{PROXY}/openai/v1",
        "OPENAI_API_BASE": f"{PROXY}/openai/v1",
        "ANTHROPIC_BASE_URL": f"{PROXY}/anthropic",
        "ANTHROPIC_AUTH_TOKEN": "toolstitch",
    }


def test_a_key_for_another_provider_is_not_led_to_an_inherited_upstream():
    assert "ANTHROPIC_BASE_URL" not in changes({"OPENAI_BASE_URL": "https://a.test/v1", "ANTHROPIC_API_KEY": "k"})


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "https_proxy"])
def test_an_outbound_proxy_does_not_come_between(variable):
    environ = {"OPENAI_BASE_URL": "https://a.test/v1", variable: "http://b.test", "NO_PROXY": "c.test"}
    assert changes(environ)["no_proxy"] == changes(environ)["NO_PROXY"] == "c.test,127.0.0.1"


def test_each_interrupt_arrives_once_whether_the_group_or_only_run_got_it(upstream):
    code = """
for number in (signal.SIGINT, signal.SIGUSR1):
    signal.signal(number, lambda got, _: os.write(1, signal.Signals(got).name.encode() + b"\\n"))
print("up", flush=True)
# Python runs a handler only between steps, so one long read could miss a signal that came just before it.
import select
while not select.select([0], [], [], 0.05)[0]:
    pass
"""
    with running("--upstream", upstream.url, *client(code)) as process:
        assert process.stdout.readline() == "up\n"
        for send in (os.killpg, os.kill, os.kill, os.killpg):
            send(process.pid, signal.SIGINT)
            assert process.stdout.readline() == "SIGINT\n"
            # `run` handles signals in order, so a second SIGINT would come before this one.
            os.kill(process.pid, signal.SIGUSR1)
            assert process.stdout.readline() == "SIGUSR1\n"
        assert ending(process, "\n")[:2] == (0, "")


@pytest.mark.parametrize(
    ("environ", "upstream", "top", "token"),
    [
        ({}, {"base_url": "https://a.test"}, {}, "toolstitch"),
        ({"ANTHROPIC_AUTH_TOKEN": ""}, {"base_url": "http://a.test"}, {}, "toolstitch"),
        ({"ANTHROPIC_API_KEY": "k"}, {"base_url": "https://a.test"}, {}, "k"),
        ({"ANTHROPIC_API_KEY": "k"}, {"base_url": "https://a.test"}, {"server": {"client_keys": ["c"]}}, "c"),
        ({"ANTHROPIC_AUTH_TOKEN": "own"}, {"base_url": "https://a.test"}, {}, None),
        ({}, {"profile": "anthropic", "api_key": "k"}, {}, "toolstitch"),
        ({}, {"profile": "anthropic"}, {}, None),
        ({}, {"base_url": "https://a.test", "pass_claude_sign_in": True}, {}, None),
    ],
)
def test_claude_code_gets_a_token_unless_its_sign_in_is_wanted(environ, upstream, top, token):
    assert changes(environ, upstream, **top).get("ANTHROPIC_AUTH_TOKEN") == token


@pytest.mark.parametrize(
    ("environ", "base_url", "key", "passes"),
    [
        ({}, "https://a.test", "sk-ant-api03-x", False),
        ({}, "https://api.anthropic.com/v1", "sk-ant-api03-x", True),
        ({}, "https://api.anthropic.com.a.test/v1", "sk-ant-api03-x", False),
        ({}, "https://api.anthropic.com/v1", "sk-proj-x", False),
        ({}, "https://a.test", "sk-xxT3BlbkFJxx", False),
        ({}, "https://eu.api.openai.com/v1", "sk-proj-x", True),
        ({"OPENAI_API_KEY": "k"}, "https://a.test", "k", True),
        ({"ANTHROPIC_AUTH_TOKEN": "k"}, "https://a.test", "k", True),
        ({"ANTHROPIC_BASE_URL": "https://a.test/anthropic"}, "https://a.test:443/v1", "sk-ant-api03-x", True),
        ({"ANTHROPIC_BASE_URL": "https://b.test", "ANTHROPIC_AUTH_TOKEN": "k"}, "https://a.test", "k", False),
        ({"ANTHROPIC_BASE_URL": "https://b.test", "ANTHROPIC_AUTH_TOKEN": "k"}, "https://a.test", "k2", True),
        ({"OPENAI_BASE_URL": "http://127.0.0.1:8787/v1", "OPENAI_API_KEY": "k"}, "https://a.test", "k", True),
        ({"OPENAI_BASE_URL": "https://a.test", "OPENAI_API_KEY": "sk-ant-x"}, "https://a.test", "sk-ant-x", True),
    ],
)
def test_the_commands_key_goes_only_to_its_issuer_or_where_the_shell_sends_it(environ, base_url, key, passes):
    config = with_keys_kept_home(build_config({"upstreams": {"a": {"base_url": base_url}}}), environ)
    headers = [(b"x-api-key", key.encode()), (b"authorization", f"Bearer {key}".encode())]
    assert KeyFilter("a", config.upstreams["a"], ()).headers(headers) == (headers if passes else [])


@pytest.mark.parametrize(("flags", "sent"), [((), None), (("--pass-client-key",), "Bearer sk-ant-api03-x")])
def test_a_key_that_is_kept_back_is_reported_with_the_flag_that_sends_it(upstream, flags, sent):
    upstream.streams(SOUND)
    flags = ("--upstream", upstream.url, "--quirk", "api=chat", *flags)
    status, _, errors = run(
        *flags, *client("ask('ANTHROPIC_BASE_URL', '/v1/messages')"), ANTHROPIC_API_KEY="sk-ant-api03-x"
    )
    assert (status, upstream.requests[-1].headers["authorization"]) == (0, sent)
    assert ("--pass-client-key" in errors) == (not sent)
