import httpx
import pytest
from click.testing import CliRunner

from tests.support.process import serving
from tests.support.streams import chat_stream
from toolstitch.cli import main
from toolstitch.config.load import parse_quirks


@pytest.mark.parametrize(
    ("flags", "quirks"),
    [
        (["text_calls=true", " retries = 0 "], {"text_calls": True, "retries": 0}),
        (["drop_params=store"], {"drop_params": ["store"]}),
        (["drop_params=a,b", "carry=[top_k]"], {"drop_params": ["a", "b"], "carry": ["top_k"]}),
        (["set_params.top_k=20", "set_params.a.b=x=y"], {"set_params": {"top_k": 20, "a": {"b": "x=y"}}}),
        (['set_params={"think": false}'], {"set_params": {"think": False}}),
        (["efforts.*=null", "efforts.low=off"], {"efforts": {"*": None, "low": "off"}}),
        (["api_quirks.responses.drop_params=include"], {"api_quirks": {"responses": {"drop_params": ["include"]}}}),
    ],
)
def test_a_flag_means_what_the_file_would(flags, quirks):
    assert parse_quirks(flags).model_dump(exclude_unset=True) == quirks


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["text_calls"], "--quirk takes KEY=VALUE"),
        (["text_calls: true"], "--quirk takes KEY=VALUE"),
        (["retries="], "--quirk takes KEY=VALUE"),
        (["text-calls=true"], "Did you mean text_calls?"),
        (["release=never"], "release must be 'auto', 'live' or 'hold'"),
        (["retries=many"], "retries must be a whole number"),
        (["set_params=top_k"], "Write set_params.NAME=VALUE"),
        (["drop_params=[a"], "--quirk 'drop_params': not valid YAML"),
        (["drop_params=a", "drop_params=b"], "'drop_params' is given twice"),
    ],
)
def test_a_mistake_is_named(flags, message):
    result = CliRunner().invoke(main, ["serve", "--upstream", "http://localhost:1", *(f"--quirk={f}" for f in flags)])
    assert (result.exit_code, message in result.stderr) == (1, True), result.stderr


def test_a_flag_wins_over_the_file_and_leaves_its_other_quirks(upstream):
    upstream.streams(chat_stream())
    by_model = {"m": {"set_params": {"seed": 1}, "drop_params": ["user"]}}
    config = {"upstreams": {"a": {"base_url": upstream.url, "model_quirks": by_model}}}
    with serving("--quirk", "set_params.seed=2", config=config) as served:
        httpx.post(f"{served.base_url}/chat/completions", json={"model": "m", "user": "u"}).raise_for_status()
    assert upstream.requests[0].json == {"model": "m", "seed": 2}
