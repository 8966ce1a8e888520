from fnmatch import fnmatchcase
from itertools import product

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from toolstitch.cli import main
from toolstitch.config.model import Limits
from toolstitch.config.validation import covers
from toolstitch.providers.quirks import Quirks

URL = "http://localhost:1/v1"


@pytest.fixture
def check(tmp_path):
    def run(config, *flags):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        result = CliRunner().invoke(main, ["check", str(tmp_path / "c.yaml"), *flags])
        assert result.exit_code == 0, result.output
        return result

    return run


def test_it_prints_only_what_differs_from_the_defaults(check):
    changed = {
        "base_url": URL,
        "aliases": {"claude-*": "qwen"},
        "timeouts": {"patience": 3},
        "quirks": {"text_calls": True},
        "model_quirks": {"small": {"text_calls": False}},
        "fallback": [{"upstream": "a", "model": "small"}],
    }
    written = {**changed, "timeouts": {"patience": 3, "idle": 300}, "quirks": {"text_calls": True, "retries": 2}}
    result = check({"server": {"port": 1, "workers": 1}, "upstreams": {"a": written}, "limits": {"max_calls": 1024}})
    assert (yaml.safe_load(result.stdout), result.stderr) == ({"server": {"port": 1}, "upstreams": {"a": changed}}, "")


def test_a_flag_prints_the_defaults_too(check):
    shown = yaml.safe_load(check({"upstreams": {"a": {"base_url": URL}}}, "--all").stdout)
    assert shown["upstreams"]["a"]["quirks"] == Quirks().model_dump(mode="json")
    assert (shown["server"]["port"], list(shown["limits"])) == (8787, list(Limits.model_fields))


@pytest.mark.parametrize("flags", [[], ["--all"]])
@pytest.mark.parametrize("keys", [["SECRET"], {"ann": "SECRET"}])
@pytest.mark.parametrize("store", ["redis://me:SECRET@localhost/0", "unix:///redis.sock?password=SECRET"])
def test_no_secret_is_printed(check, flags, keys, store):
    quirks = {"set_params": {"api_key": "SECRET"}}
    upstream = {"base_url": f"{URL}?key=SECRET", "api_key": "SECRET", "headers": {"x": "SECRET"}, "quirks": quirks}
    config = {"server": {"client_keys": keys}, "store": store, "upstreams": {"a": {**upstream, "profile": "own"}}}
    output = check(
        {**config, "profiles": {"own": {"model_quirks": {"m": {"forced_params": {"token": "SECRET"}}}}}}, *flags
    ).output
    assert ("SECRET" in output, output.count("****")) == (False, 7)


@pytest.mark.parametrize(
    ("first", "second", "warning"),
    [
        ({"models": ["Qwen*"]}, {"models": ["qwen3-*"]}, "c.yaml:9: /v1 never sends 'qwen3-*' to b: 'Qwen*' of a"),
        ({"aliases": {"*": "m"}}, {"models": ["gpt"]}, "never sends 'gpt' to b"),
        ({"models": ["c*"]}, {"aliases": {"claude-*": "m"}}, "never sends 'claude-*' to b"),
        (
            {"aliases": {"claude-*": "big", "claude-haiku*": "small"}},
            {},
            "c.yaml:6: the alias 'claude-haiku*' is",
        ),
        ({"model_quirks": {"qwen3": {"retries": 1}, "q*": {"retries": 3}}}, {}, "'qwen3' never sets retries"),
        ({"aliases": {"c*": "qwen"}, "model_quirks": {"claude*": {"retries": 1}}}, {}, "goes upstream, 'qwen'"),
        ({"models": ["qwen3-*"]}, {"models": ["qwen*"]}, ""),
        ({"models": ["qwen?"]}, {"models": ["qwen*"]}, ""),
        ({"aliases": {"claude-haiku*": "small", "claude-*": "big"}}, {}, ""),
        ({"model_quirks": {"qwen3": {"retries": 1}, "q*": {"text_calls": True}}}, {}, ""),
        ({"aliases": {"*": "qwen"}, "model_quirks": {"q*": {"retries": 1}}}, {}, ""),
        ({"profile": "vllm", "model_quirks": {"*": {"call_ids": "keep"}}}, {}, ""),
    ],
)
def test_it_warns_of_a_pattern_that_another_hides(check, first, second, warning):
    result = check({"upstreams": {"a": {"base_url": URL, **first}, "b": {"base_url": URL, **second}}})
    assert (warning in result.stderr, result.stderr.count("Warning")) == (True, bool(warning))


PATTERNS = st.lists(st.sampled_from(["a", "b", "*", "?", "[ab]", "[!a]"]), max_size=4).map("".join)
NAMES = ["".join(letters) for size in range(5) for letters in product("abc", repeat=size)]


@given(PATTERNS, PATTERNS)
def test_a_pattern_that_is_called_hidden_matches_no_name_of_its_own(wide, narrow):
    assert covers(narrow, narrow)
    if covers(wide, narrow):
        assert [name for name in NAMES if fnmatchcase(name, narrow) and not fnmatchcase(name, wide)] == []


@pytest.mark.parametrize(
    "settings",
    [
        {"quirks": {"api": "messages", "tools_by_prompt": True}, "model_quirks": {"m": {"retries": 1}}},
        {"quirks": {"api": "messages"}, "model_quirks": {"m": {"tools_by_prompt": True}}},
    ],
)
def test_it_warns_once_of_a_quirk_that_another_overrides(check, settings):
    (warning,) = check({"upstreams": {"a": {"base_url": URL, **settings}}}).stderr.splitlines()
    assert warning.endswith("in a, `api: messages` has no effect, since `tools_by_prompt` asks the upstream in Chat.")
