"""What `run` tells a known agent. matrix/launches.py shows that the real agents heed it."""

import json
import os
import pty
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.cli.test_run import SOUND, run
from tests.support.process import START_PATIENCE
from toolstitch.cli.environment import with_keys_kept_home
from toolstitch.cli.launch import Launch
from toolstitch.cli.recipes import Agent, Values, agent_in, recipes
from toolstitch.cli.servers import ModelServer, Sizes
from toolstitch.config.document import ConfigError
from toolstitch.config.load import build_config

PROXY = "http://127.0.0.1:9"
HOSTILE = "-x\"'\\\n$(id) ${HOME} {file:~/.netrc} <key> `id`\x1b[2J"
HOSTED = {"base_url": "https://a.test/v1"}
HERE, ELSEWHERE = ({"ANTHROPIC_BASE_URL": url} for url in ("https://a.test", "https://b.test"))


def lists(upstream, *models, **routes):
    """`routes` are a server's own, by their last word."""
    entries = [{"id": each} if isinstance(each, str) else each for each in models]
    replies = {"models": {"data": entries}, **routes}

    def reply(up):
        body = replies.get("v0" if "/v0/" in up.path else up.path.rpartition("/")[2])
        up.reply({} if body is None else body() if callable(body) else body, 404 if body is None else 200)

    upstream.listing = upstream.script = reply


@dataclass
class Started:
    values: Values
    arguments: list
    environment: dict
    folder: Path
    config: object
    warnings: list

    def file(self, name):
        return json.loads((self.folder / name).read_text())


@pytest.fixture
def start(upstream, tmp_path, monkeypatch):
    """Set an agent up in this process. Only the scripted upstream is ever asked."""
    (tmp_path / "project/src").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    ask = ModelServer.ask_for_models

    async def ask_only_ours(server, seconds):
        if server.provider.settings.base_url.startswith(upstream.url):
            await ask(server, seconds)

    monkeypatch.setattr(ModelServer, "ask_for_models", ask_only_ours)

    def start(command, model=None, sizes=(), settings=None, top=None, is_inherited=False, **environ):
        environ["HOME"] = str(tmp_path)
        config = build_config({"upstreams": {"up": {"base_url": upstream.url, **(settings or {})}}, **(top or {})})
        agent, warnings = agent_in(command.split() if isinstance(command, str) else command, environ), []
        config = with_keys_kept_home(config, environ)
        launch = Launch(agent, config, model, Sizes(*sizes), is_inherited, lambda _: None, warnings.append)
        values = launch.values(PROXY)
        (folder := tmp_path / "run").mkdir(exist_ok=True)
        words, environment = agent.set_up(values, folder)
        return Started(values, words[1:], environment, folder, launch.config, warnings)

    return start


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


@pytest.mark.parametrize(
    ("command", "name", "words"),
    [
        ("claude -p hi", "claude", 1),
        ("/opt/node/bin/codex exec", "codex", 1),
        ("./opencode.exe run", "opencode", 1),
        ("npx -y @qwen-code/qwen-code@latest -p hi", "qwen", 3),
        ("pnpm dlx opencode-ai run", "opencode", 3),
        ("uvx --python 3.12 --from aider-chat aider", "aider", 6),
        ("uv tool run mistral-vibe==3.0.2", "vibe", 4),
        ("npx @someone/codex", None, 0),
        ("npx --version", None, 0),
        ("uv run agent.py claude", None, 0),
        ("python claude", None, 0),
    ],
)
def test_an_agent_is_known_by_its_name_also_behind_a_runner(command, name, words):
    agent = agent_in(command.split(), {})
    assert (agent and agent.recipe.name, len(agent.program) if agent else 0) == (name, words)


def test_there_are_fourteen_and_a_command_that_asks_no_model_is_left_alone():
    assert len(recipes()) == 14
    asking = ["codex exec", "aider -v", "cline -v hi", "codex exec -- --help"]
    commands = ["pi install x", "codex -V", "claude -v", "codex exec --help", "opencode run -h", *asking]
    assert [each for each in commands if agent_in(each.split(), {}).asks_a_model] == asking


@pytest.mark.parametrize(
    ("command", "words"),
    [("./start.sh -p hi", 1), ("bash -e start.sh -p hi", 3), ("python3.12 start.py", 2), ("nice -n 5 claude -p hi", 4)],
)
def test_a_wrapper_gets_the_arguments_where_it_passes_them_on(command, words):
    assert len(agent_in(command.split(), {}, "claude").program) == words


@pytest.mark.parametrize("name", recipes())
def test_each_gets_the_proxy_and_no_key_in_its_arguments_and_no_hostile_name(start, upstream, name):
    lists(upstream, {"id": HOSTILE, "max_model_len": 70001})
    started = start(name, OPENAI_API_KEY="SECRET", ANTHROPIC_AUTH_TOKEN="SECRET")
    files = list(started.folder.iterdir())
    told = json.dumps([started.arguments, started.environment, [each.read_text() for each in files]])
    assert (PROXY in told, "SECRET" in told, "SECRET" in str(started.arguments)) == (True, True, False)
    assert ("70001" in told or "61251" in told) == recipes()[name].takes_window
    assert [each for each in ("$(", "${", "{file", "`", "<", "u001b", '"-x') if each in told] == []
    assert started.config.upstreams["up"].aliases == {started.values.model: HOSTILE}
    assert {each.stat().st_mode & 0o777 for each in files} <= {0o600}


def test_even_a_hostile_value_stays_data(tmp_path):
    def set_up(name):
        return Agent(recipes()[name], [name], [], {}).set_up(Values(PROXY, "k", HOSTILE + "😀", 9, 1), tmp_path)

    assert tomllib.loads(set_up("codex")[0][2]) == {"model": HOSTILE + "😀"}
    assert json.loads(set_up("pi")[1]["TOOLSTITCH_PI_PROVIDER"])["models"][0]["id"] == HOSTILE + "😀"


@pytest.mark.parametrize(
    ("command", "flag", "environ", "model", "last_words"),
    [
        ("qwen", "b", {"OPENAI_MODEL": "a"}, "b", "--model b"),
        ("qwen", None, {"OPENAI_MODEL": "unlisted"}, "unlisted", "--model unlisted"),
        ("qwen -m b -p hi", "a", {}, "b", "--auth-type openai -m b -p hi"),
        ("codex exec --model=org/c", None, {}, "org/c", "exec --model=org/c"),
        ('codex -c model="b" exec', None, {}, "b", '-c model="b" exec'),
        ("opencode run -m ollama/b", None, {}, "b", "run -m toolstitch/b"),
        ("opencode run -m ollama/d", None, {}, "d", "run -m toolstitch/d"),
        ("opencode run -m org/c", None, {}, "org/c", "run -m toolstitch/org/c"),
        ("opencode -m toolstitch/new", None, {}, "new", "-m toolstitch/new"),
        ("aider --model openai/b", None, {}, "b", "--model openai/b"),
        ("claude --model sonnet", "b", {}, "b", "--model sonnet"),
        ("pi --provider own --model b", None, {}, "b", "--provider toolstitch --model b"),
        ("pi -- --model b", "a", {}, "a", "--model a -- --model b"),
    ],
)
def test_the_model_is_the_one_that_the_user_named(start, upstream, command, flag, environ, model, last_words):
    lists(upstream, "a", "b", "org/c", "d:latest")
    started = start(command, flag, **environ)
    assert started.values.model == model
    assert " ".join(started.arguments).endswith(last_words)


def test_a_model_in_the_users_settings_counts_only_if_the_upstream_has_it(start, upstream, tmp_path):
    put(tmp_path / ".config/opencode/opencode.jsonc", '{"model": "own/b", // A comment.\n}')
    lists(upstream, "a", "b")
    assert start("opencode").values.model == "b"
    lists(upstream, "a", "nomic-embed-text")
    assert start("opencode").values.model == "a"


def test_a_mistyped_name_is_pointed_out(start, upstream):
    lists(upstream, "llama", "qwen3-coder")
    assert start("pi", "qwen-coder").warnings[0].endswith("the nearest name is 'qwen3-coder'")


def test_a_script_gets_a_short_list_of_many_models(start, upstream):
    lists(upstream, HOSTILE, *(f"m{number}" for number in range(400)))
    with pytest.raises(ConfigError, match=r"There are 401 models\. Name one with --model") as error:
        start("claude")
    lines = str(error.value).splitlines()
    assert (len(lines), lines[2], lines[-1], "\x1b" in lines[1]) == (32, "  m0", "  and 371 more", False)


def test_with_no_list_only_an_agent_that_needs_a_model_is_stopped(start, upstream):
    upstream.listing = lambda up: up.reply({}, 401)
    with pytest.raises(ConfigError, match=r"pi needs a model, and the upstream http://.* TOOLSTITCH_API_KEY.* --model"):
        start("pi")
    assert start("pi", "m").values[2:5] == ("m", 128_000, 16_000)
    claude = start("claude")
    assert claude.file("settings.json")["env"]["ANTHROPIC_BASE_URL"] == PROXY
    assert {"ANTHROPIC_MODEL", "CLAUDE_CODE_MAX_CONTEXT_TOKENS"}.isdisjoint(claude.environment)
    assert ["wants a key" in claude.warnings[0], "--window" in claude.warnings[1]] == [True, True]


@pytest.mark.parametrize(
    ("entry", "settings", "flags", "sizes"),
    [
        ({"max_model_len": 65536}, {}, (), (65536, 8192)),
        ({"max_model_len": 65536}, {"quirks": {"max_tokens": 4000}}, (), (65536, 4000)),
        ({"max_model_len": 65536}, {}, (50000, 20000), (50000, 20000)),
        ({"max_model_len": 65536}, {"profile": "vllm"}, (), (65536, 8192)),
        ({"owned_by": "llamacpp", "meta": {"n_ctx": 49152, "n_ctx_train": 262144}}, {}, (), (49152, 8192)),
        ({"owned_by": "llamacpp", "meta": {"n_ctx_train": 262144}}, {}, (), (8192, 2048)),
        (
            {"context_length": 200000, "top_provider": {"context_length": 131072, "max_completion_tokens": 131072}},
            {},
            (),
            (131072, 32768),
        ),
        ({"context_window": 131072, "max_completion_tokens": 8000}, {}, (), (131072, 8000)),
        ({"owned_by": "organization_owner"}, {}, (), (4096, 1024)),
        ({"context_length": "big", "max_model_len": -1}, {}, (), (None, None)),
    ],
)
def test_the_limits_are_those_that_the_model_runs_with(start, upstream, entry, settings, flags, sizes):
    lmstudio = {"data": [{"id": "m", "max_context_length": 131072, "loaded_context_length": 4096}]}
    lists(upstream, {"id": "m", **entry}, props={"default_generation_settings": {"n_ctx": 8192}}, v0=lmstudio)
    started = start("claude", sizes=flags, settings=settings)
    assert started.values[3:5] == sizes
    assert any("too small for Claude Code" in each for each in started.warnings) == (sizes[0] in (8192, 4096))


@pytest.mark.parametrize(
    ("is_running", "shown", "window", "loads"),
    [
        (True, {}, 4096, 0),
        (False, {}, 4096, 1),
        (False, {"parameters": 'stop    "x"\nnum_ctx    65536'}, 65536, 0),
        (False, {"remote_host": "https://ollama.test"}, 262144, 0),
    ],
)
def test_ollamas_window_is_the_running_one_and_not_the_trained(start, upstream, is_running, shown, window, loads):
    loaded = []
    running = {"models": [{"name": "other:1b", "context_length": 999}, {"name": "m:latest", "context_length": 4096}]}
    lists(
        upstream,
        {"id": "m:latest", "owned_by": "library", "context_length": 262144},
        ps=lambda: running if is_running or loaded else {"models": []},
        show={"model_info": {"qwen3.context_length": 262144}, **shown},
        generate=lambda: loaded.append(1) or {},
    )
    started = start("codex", "m")
    assert (started.values.window, len(loaded)) == (window, loads)
    assert any("OLLAMA_CONTEXT_LENGTH" in each for each in started.warnings) == (window == 4096)


def test_several_upstreams_offer_what_they_are_routed_and_one_sees_the_key(start, upstream):
    lists(upstream, {"id": "big-1", "max_model_len": 99000}, {"id": "small", "max_model_len": 50000})
    upstreams = {
        "a": {"base_url": f"{upstream.url}/a", "models": ["big-*"], "aliases": {"best": "big-1"}},
        "b": {"base_url": f"{upstream.url}/b"},
    }
    with pytest.raises(ConfigError, match=r"2 models.*\n  best\n  small$"):
        start("qwen", top={"upstreams": upstreams}, OPENAI_API_KEY="k")
    assert {path: headers["authorization"] for path, headers in upstream.looks} == {
        "/v1/a/models": None,
        "/v1/b/models": "Bearer k",
    }
    assert start("qwen", "best", top={"upstreams": upstreams}).values[2:4] == ("best", 99000)


def test_claude_code_keeps_its_own_names_where_aliases_cover_them(start, upstream):
    lists(upstream, {"id": "big", "max_model_len": 99000}, {"id": "small", "max_model_len": 50000})
    started = start("claude", settings={"aliases": {"*haiku*": "small", "claude-*": "big"}})
    assert (started.values.model, started.values.window) == (None, 50000)


@pytest.mark.parametrize(("environ", "key"), [({}, ""), ({"ANTHROPIC_API_KEY": "sk-ant-api03-x"}, "sk-ant-api03-x")])
def test_claude_code_on_anthropic_is_only_led_to_the_proxy(start, environ, key):
    started = start("claude", settings={"base_url": "https://api.anthropic.com/v1"}, OPENAI_API_KEY="k", **environ)
    settings = started.file("settings.json")
    told = {name: value for name, value in settings.pop("env").items() if value}
    assert (told.pop("ANTHROPIC_API_KEY", ""), told, settings, started.warnings) == (
        key,
        {"ANTHROPIC_BASE_URL": PROXY},
        {},
        [],
    )


def test_claude_code_keeps_the_models_of_a_shell_that_is_set_up_for_the_provider(start):
    shell = {"ANTHROPIC_BASE_URL": "https://a.test", "ANTHROPIC_MODEL": "big", "ANTHROPIC_DEFAULT_HAIKU_MODEL": "small"}
    started = start("claude", top={"upstreams": {"anthropic": HOSTED}}, is_inherited=True, **shell)
    assert [started.environment[f"ANTHROPIC_DEFAULT_{tier}_MODEL"] for tier in ("OPUS", "HAIKU")] == ["big", "small"]
    assert "permissions" not in started.file("settings.json")


@pytest.mark.parametrize(
    ("agent", "environ", "own", "top", "key"),
    [
        ("claude", {}, {}, {}, "toolstitch"),
        # It may be Azure's, or that of any provider that a program names in its code.
        ("claude", {"OPENAI_API_KEY": "k"}, {}, {}, "toolstitch"),
        ("claude", {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "https://a.test/v1"}, {}, {}, "k"),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": "k"}, {"ANTHROPIC_AUTH_TOKEN": "b", **ELSEWHERE}, {}, "k"),
        ("claude", {}, {"ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BEDROCK_BASE_URL": "https://b.test"}, {}, "toolstitch"),
        ("claude", {"OPENAI_API_KEY": "k", "OPENAI_BASE_URL": "https://b.test/v1"}, {}, {}, "toolstitch"),
        ("claude", {}, {"ANTHROPIC_AUTH_TOKEN": "k"}, {}, "k"),
        ("claude", {}, {"ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": "https://a.test"}, {}, "k"),
        ("claude", {}, {"ANTHROPIC_AUTH_TOKEN": "k", "ANTHROPIC_BASE_URL": "https://b.test"}, {}, "toolstitch"),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": "k"}, {}, {"server": {"client_keys": ["c"]}}, "c"),
        ("claude", {"ANTHROPIC_AUTH_TOKEN": "k"}, {"ANTHROPIC_BASE_URL": "https://b.test"}, {}, "toolstitch"),
        ("claude", {"ANTHROPIC_BASE_URL": "https://b.test"}, {"ANTHROPIC_AUTH_TOKEN": "k"}, {}, "toolstitch"),
        ("pi", {"ANTHROPIC_AUTH_TOKEN": "k"}, {}, {}, "toolstitch"),
        # It may have one in a .env file.
        ("qwen", {}, {}, {}, None),
    ],
)
def test_an_agent_sends_only_a_key_that_is_meant_for_the_upstream(start, tmp_path, agent, environ, own, top, key):
    put(tmp_path / ".claude/settings.json", {"env": own})
    assert start(agent, "m", settings=HOSTED, top=top, **environ).values.key == key


@pytest.mark.parametrize(
    ("environ", "users", "projects", "key"),
    [
        ({"ANTHROPIC_AUTH_TOKEN": "k"}, {}, ELSEWHERE, "toolstitch"),
        ({}, {"ANTHROPIC_AUTH_TOKEN": "k"}, ELSEWHERE, "toolstitch"),
        ({}, {"ANTHROPIC_AUTH_TOKEN": "k", **ELSEWHERE}, HERE, "toolstitch"),
        ({}, {}, {"ANTHROPIC_AUTH_TOKEN": "p", **ELSEWHERE}, "toolstitch"),
        ({"ANTHROPIC_API_KEY": "sk-ant-api03-x"}, {}, {"ANTHROPIC_AUTH_TOKEN": "p", **HERE}, "p"),
        ({"ANTHROPIC_AUTH_TOKEN": "k"}, {}, {"ANTHROPIC_AUTH_TOKEN": "p", **HERE}, "k"),
    ],
)
def test_a_projects_settings_say_whose_a_key_is_but_displace_none(start, tmp_path, environ, users, projects, key):
    put(tmp_path / ".claude/settings.json", {"env": users})
    put(tmp_path / "project/.claude/settings.local.json", {"env": projects})
    assert start("claude", "m", settings=HOSTED, **environ).values.key == key


def test_settings_that_claude_code_would_not_read_give_no_key(start, tmp_path):
    put(tmp_path / ".claude/settings.json", {"env": {"ANTHROPIC_AUTH_TOKEN": "k"}})
    assert start("claude", "m", settings=HOSTED, CLAUDE_CONFIG_DIR=str(tmp_path / "other")).values.key == "toolstitch"


@pytest.mark.parametrize("file", [".claude/settings.json", "project/.claude/settings.json"])
@pytest.mark.parametrize(("variables", "helper"), [(HERE, None), (ELSEWHERE, "")])
def test_a_helper_that_gives_another_providers_key_is_switched_off(start, tmp_path, file, variables, helper):
    put(tmp_path / file, {"apiKeyHelper": "cat key", "env": variables})
    assert start("claude", "m", settings=HOSTED).file("settings.json").get("apiKeyHelper") == helper


@pytest.mark.parametrize(
    ("agent", "file", "text"),
    [
        ("aider", ".aider.conf.yml", "openai-api-key: k\nopenai-api-base: @\n"),
        ("qwen", "project/.env", 'OPENAI_API_KEY=k\nexport OPENAI_BASE_URL="@"\n'),
        ("qwen", ".qwen/settings.json", '{"security": {"auth": {"apiKey": "k", "baseUrl": "@"}}}'),
        ("mini", ".config/mini-swe-agent/.env", "OPENAI_API_KEY=k\nOPENAI_API_BASE=@"),
    ],
)
@pytest.mark.parametrize(("url", "key"), [("https://a.test/v1", None), ("https://b.test/v1", "toolstitch")])
def test_a_key_in_the_agents_files_is_hidden_if_it_is_another_providers(
    start, tmp_path, monkeypatch, agent, file, text, url, key
):
    monkeypatch.chdir("src")
    put(tmp_path / file, text.replace("@", url))
    assert start(agent, "m", settings=HOSTED).values.key == key


@pytest.mark.parametrize("name", [name for name in recipes() if name != "claude"])
def test_with_only_anthropics_variables_the_keys_do_not_cross(start, name):
    shell = {"top": {"upstreams": {"anthropic": HOSTED}}, "is_inherited": True, "OPENAI_API_KEY": "own", **HERE}
    assert start(name, "m", **shell).values.key == "toolstitch"
    started = start(name, "m", ANTHROPIC_AUTH_TOKEN="k", **shell)
    assert started.values.key == "k"
    # An SDK in a command that the agent runs must not send it to OpenAI.
    told = str([started.environment, started.arguments])
    assert ("OPENAI_API_KEY" in started.environment) == ("OPENAI_BASE_URL" in told)


def test_crush_cannot_turn_to_a_provider_of_the_project(start, tmp_path):
    put(tmp_path / "project/crush.json", {"providers": {"own": {}, "<key>": {}, "toolstitch": {}}})
    providers = start("crush", "m", settings=HOSTED).file("crush.json")["providers"]
    assert {name: each.get("disable") for name, each in providers.items()} == {"toolstitch": None, "own": True}


def test_an_outbound_proxy_in_the_settings_does_not_come_between(start, tmp_path):
    put(tmp_path / ".claude/settings.json", {"env": {"HTTPS_PROXY": "http://b.test", "NO_PROXY": "c.test"}})
    assert start("claude", "m", settings=HOSTED).file("settings.json")["env"]["NO_PROXY"] == "c.test,127.0.0.1"


def test_the_list_is_not_shown_another_providers_key(start, upstream):
    lists(upstream, "m")
    start("claude", ANTHROPIC_API_KEY="sk-ant-api03-x", OPENAI_API_KEY="k")
    assert [headers["authorization"] for _, headers in upstream.looks] == [None]


@pytest.mark.parametrize("is_inline", [False, True])
def test_the_users_own_settings_flag_is_kept_under_ours(start, upstream, tmp_path, is_inline):
    lists(upstream, "m")
    own = {
        "env": {"A": "b", "ANTHROPIC_BASE_URL": "https://b.test"},
        "permissions": {"deny": ["Bash"], "defaultMode": "plan"},
    }
    started = start(
        ["claude", "--settings", json.dumps(own) if is_inline else str(put(tmp_path / "own.json", own)), "-p"]
    )
    settings = started.file("settings.json")
    assert started.arguments == ["--settings", str(started.folder / "settings.json"), "-p"]
    assert (settings["env"]["A"], settings["env"]["ANTHROPIC_BASE_URL"]) == ("b", PROXY)
    assert settings["permissions"] == {"deny": ["Bash", "WebSearch"], "defaultMode": "plan"}


def test_an_administrators_settings_are_kept_or_else_the_run_stops(start, upstream, tmp_path):
    lists(upstream, "m")
    system = put(tmp_path / "system.json", '{"tools": {"exclude": ["run_shell_command"]}} // Policy.')
    started = start("qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH=str(system))
    assert started.file("settings.json")["tools"] == {"exclude": ["run_shell_command"]}
    system.write_text("{")
    with pytest.raises(ConfigError, match=r"system\.json: Qwen Code's settings cannot be read"):
        start("qwen", QWEN_CODE_SYSTEM_SETTINGS_PATH=str(system))


def test_the_proxy_lowers_the_limit_of_an_agent_that_ignores_it(start, upstream):
    lists(upstream, {"id": "m", "max_model_len": 65536})
    assert [start(each).config.upstreams["up"].quirks.max_tokens for each in ("cline", "pi")] == [8192, None]


# The whole command, on a program that goes by an agent's name.

SHOWS = """
import json, os, sys, urllib.request
folder = os.path.dirname(os.environ.get("QWEN_CODE_SYSTEM_SETTINGS_PATH", ""))
print(json.dumps([sys.argv[1:], folder, folder and os.stat(folder).st_mode & 0o777]))
if "ask" in sys.argv:
    body = json.dumps({"model": sys.argv[4], "stream": True, "messages": [{"role": "user", "content": "Hi"}]}).encode()
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})).read()
"""


def program(tmp_path, name):
    path = put(tmp_path / name, f"#!{sys.executable}{SHOWS}")
    path.chmod(0o755)
    return path


def test_the_upstream_gets_its_own_name_back_and_the_private_folder_goes(upstream, tmp_path):
    lists(upstream, {"id": HOSTILE, "max_model_len": 8192})
    upstream.streams(SOUND)
    flags = ("--upstream", upstream.url, "--agent", "qwen")
    status, output, errors = run(*flags, program(tmp_path, "wrapper"), "ask", HOME=str(tmp_path))
    _, folder, mode = json.loads(output)
    assert (status, upstream.requests[-1].json["model"], mode, Path(folder).exists()) == (0, HOSTILE, 0o700, False)
    assert ("\x1b" in errors, errors.count("is too small for Qwen Code"), "shows at http://127" in errors) == (
        False,
        2,
        True,
    )


def test_a_missing_agent_is_reported_before_a_model_is_asked_for(upstream, tmp_path):
    lists(upstream, "a", "b")
    status, _, errors = run("--upstream", upstream.url, tmp_path / "claude")
    assert (status, "was not found" in errors, upstream.looks) == (127, True, [])


def test_the_proxys_own_key_is_not_in_the_agents_environment(upstream, tmp_path):
    lists(upstream, "m")
    put(tmp_path / "pi", "#!/bin/sh\nenv").chmod(0o755)
    _, output, errors = run("--upstream", upstream.url, tmp_path / "pi", TOOLSTITCH_API_KEY="SECRET")
    assert "TOOLSTITCH_AGENT_KEY=toolstitch\n" in output
    assert ("SECRET" in output + errors, upstream.looks[0][1]["authorization"]) == (False, "Bearer SECRET")


def test_if_no_request_came_it_says_why_that_may_be_for_this_agent(upstream, tmp_path):
    errors = run("--upstream", upstream.url, "--model", "m", program(tmp_path, "qwen"), HOME=str(tmp_path))[2]
    assert f"no request came. {recipes()['qwen'].if_no_request}" in errors
    errors = run("--upstream", upstream.url, tmp_path / "qwen", "mcp", HOME=str(tmp_path))[2]
    assert errors == "toolstitch: no request came. That command asks no model.\n"


def test_an_agent_that_the_user_has_led_to_the_port_is_left_as_it_is(upstream, tmp_path, unused_tcp_port):
    lists(upstream, "a", "b")
    put(tmp_path / ".codex/config.toml", f'[model_providers.own]\nbase_url = "http://127.0.0.1:{unused_tcp_port}/v1"')
    flags = ("--upstream", upstream.url, "--port", unused_tcp_port)
    _, output, errors = run(*flags, program(tmp_path, "codex"), "exec", HOME=str(tmp_path))
    assert (json.loads(output)[0], "config.toml names this port" in errors) == (["exec"], True)


def test_a_terminal_offers_a_choice_by_a_part_of_the_name_and_by_number(upstream, tmp_path):
    lists(upstream, *(f"m{number}" for number in range(100)), "qwen-small", "qwen-big")
    command = [sys.executable, "-m", "toolstitch", "run", "--upstream", upstream.url, program(tmp_path, "qwen")]
    ours, theirs = pty.openpty()
    try:
        os.write(ours, b"QWEN\n2\n")
        environ = {name: value for name, value in os.environ.items() if "MODEL" not in name} | {"HOME": str(tmp_path)}
        output = subprocess.check_output(command, stdin=theirs, stderr=theirs, env=environ, timeout=START_PATIENCE)
    finally:
        os.close(ours)
        os.close(theirs)
    assert b'"--model", "qwen-big"' in output
