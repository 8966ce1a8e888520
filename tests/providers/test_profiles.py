import json
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from tests.support.streams import chat_stream, responses_stream
from toolstitch.cli import main
from toolstitch.config.document import ConfigError
from toolstitch.config.load import build_config, load_file
from toolstitch.config.model import config_schema
from toolstitch.config.profiles import built_in_families, built_in_profiles

ROOT = Path(__file__).parents[2]


def upstream_for(**settings):
    return build_config({"upstreams": {"up": settings}}).upstreams["up"]


def quirks_in(profile):
    layers = [profile.quirks, *profile.model_quirks.values()]
    layers += [inner for layer in layers for inner in layer.api_quirks.values()]
    return {quirk for layer in layers for quirk in layer.model_fields_set} - {"api_quirks"}


@pytest.mark.parametrize("name", built_in_families())
def test_each_family_has_sources_and_a_host(name):
    family = built_in_families()[name]
    assert set(family.sources) == quirks_in(family)
    assert any(name in profile.families for profile in built_in_profiles().values())


@pytest.mark.parametrize("name", built_in_profiles())
async def test_each_profile_has_sources_and_does_what_its_fixture_says(name, mocked_proxy, mock):
    profile = built_in_profiles()[name]
    assert set(profile.sources) == quirks_in(profile)
    fixture = yaml.safe_load((ROOT / "tests" / "fixtures" / "profiles" / f"{name}.yaml").read_text())
    route = mock.route().respond(content=chat_stream())
    await mocked_proxy(profile=name).post("/chat/completions", json=fixture["client_sends"])
    assert json.loads(route.calls[0].request.content) == fixture["upstream_gets"]


def test_a_profile_brings_its_base_url_and_a_known_host_its_profile():
    assert upstream_for(profile="gemini").base_url.startswith("https://generativelanguage.googleapis.com/")
    assert upstream_for(base_url="https://mine.openai.azure.com/openai/v1").api_key_header == "api-key"
    assert upstream_for(base_url="https://api.mistral.ai/v1", profile="none").quirks.call_ids == "keep"
    assert upstream_for(base_url="https://api.mistral.ai.example/v1").profile is None
    with pytest.raises(ConfigError, match="Did you mean gemini"):
        upstream_for(profile="gemni")
    with pytest.raises(ConfigError, match="base_url is missing"):
        upstream_for(profile="azure")


def test_quirks_layer_as_defaults_profile_upstream_model(mocked_proxy):
    settings = {"quirks": {"text_calls": False, "call_ids": "max_40"}, "model_quirks": {"*-x": {"text_calls": True}}}
    upstream = mocked_proxy(profile="vllm", **settings).service.routes.only
    plain, special = upstream.rules_for("kimi-k2")[0], upstream.rules_for("Kimi-K2-X")[0]
    assert (plain.release, plain.history_arguments, plain.call_ids) == ("auto", "object", "max_40")
    assert (plain.text_calls, special.text_calls) == (False, True)


def test_a_user_defines_profiles_in_the_config_or_in_a_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "base_url: http://mine/v1\nquirks: {set_params: {a: 1, b: '1', c: null, d: off}}"
    )
    (tmp_path / "c.yaml").write_text(
        "profiles: {acme: {hosts: [acme.test], quirks: {release: hold}}}\n"
        "upstreams: {a: {base_url: 'http://acme.test/v1'}, b: {profile: mine.yaml}}"
    )
    upstreams = load_file(tmp_path / "c.yaml").upstreams
    assert upstreams["a"].quirks.release == "hold"
    assert upstreams["b"].quirks.set_params == {"a": 1, "b": "1", "c": None, "d": "off"}


def test_the_commands_profiles_and_check(tmp_path):
    run = CliRunner().invoke
    assert len(run(main, ["profiles"]).output.splitlines()) == len(built_in_profiles())
    assert yaml.safe_load(run(main, ["profiles", "gemini"]).output)["quirks"]["thought_signatures"] == "restore"
    secrets = "api_key: SECRET, headers: {x-team: SECRET}, query: {code: SECRET}, base_url: 'http://x/v1?key=SECRET'"
    (tmp_path / "c.yaml").write_text(f"upstreams: {{a: {{profile: mistral, {secrets}}}}}")
    output = run(main, ["check", str(tmp_path / "c.yaml")]).output
    assert yaml.safe_load(output)["upstreams"]["a"]["quirks"]["call_ids"] == "nine_characters"
    assert "SECRET" not in output
    assert json.loads(run(main, ["check", "--schema"]).output) == config_schema()


def test_the_schema_takes_the_example_and_refuses_a_typo():
    example = yaml.load((ROOT / "config.example.yaml").read_text(), yaml.SafeLoader)
    jsonschema.validate({**example, "server": {"port": "${PORT}"}}, config_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"upstreams": {"a": {"quirks": {"release": "later"}}}}, config_schema())


@pytest.mark.parametrize("host", ["r.services.ai.azure.com", "r.cognitiveservices.azure.com"])
def test_azures_other_hosts_take_the_key_in_azures_header_and_may_lack_a_responses_route(host):
    upstream = upstream_for(base_url=f"https://{host}/models")
    assert (upstream.api_key_header, upstream.quirks.responses) == ("api-key", "auto")


async def test_the_examples_azure_upstream_is_asked_where_azure_has_its_routes(mocked_proxy, mock):
    azure = load_file(ROOT / "config.example.yaml", {}).upstreams["azure"]
    mock.post(path="/openai/v1/responses").respond(content=responses_stream())
    mock.post(path="/openai/v1/chat/completions").respond(content=chat_stream(finish="stop"))
    mock.route().respond(404, json={"error": {"code": "404", "message": "Resource not found"}})
    proxy = mocked_proxy(base_url=azure.base_url, query=azure.query)
    for path in ("/responses", "/chat/completions"):
        assert (await proxy.post(path, json={"model": "gpt-4o"})).status_code == 200


def test_a_family_beats_its_hosts_profile_and_yields_to_the_upstream(mocked_proxy):
    def call_ids(model, **settings):
        return mocked_proxy(profile="azure", **settings).service.routes.only.rules_for(model)[0].call_ids

    assert [call_ids(model) for model in ("gpt-4o", "Kimi-K2.5", "kimi-k3.1")] == ["max_40", "kimi", "kimi"]
    assert call_ids("kimi-k3", quirks={"call_ids": "keep"}) == "keep"


def test_a_users_profile_takes_families_by_name():
    def built(family):
        config = {"profiles": {"mine": {"families": [family]}}}
        return build_config({**config, "upstreams": {"up": {"profile": "mine", "base_url": "http://x/v1"}}})

    assert built("kimi").upstreams["up"].model_quirks["*kimi-k2*"].call_ids == "kimi"
    with pytest.raises(ConfigError, match=r"no model family .kimmy.. They are claude, "):
        built("kimmy")


def test_quirks_for_one_api_layer_like_the_others():
    def on(api, **quirks):
        return upstream_for(profile="deepseek", quirks=quirks).quirks.on(api)

    assert [on(api).forced_choice for api in ("chat", "messages")] == ["keep", "auto"]
    assert on("messages", forced_choice="keep").forced_choice == "keep"
    mine = on("responses", forced_params={"a": 1}, set_params={"b": 1}, api_quirks={"responses": {"images": "keep"}})
    assert (mine.forced_params, mine.set_params, mine.images) == ({"reasoning": {"effort": "none"}}, {}, "keep")


def test_a_profile_is_printed_with_its_families_and_their_sources():
    shown = yaml.safe_load(CliRunner().invoke(main, ["profiles", "vllm"]).output)
    assert shown["model_quirks"]["*stral*"]["role_order"] == "alternate"
    assert "K2-Vendor-Verifier" in shown["sources"]["call_ids (kimi)"]


def test_parameters_for_one_api_are_typed_and_their_secrets_masked(tmp_path):
    quirks = "{api_quirks: {responses: {forced_params: {n: 1, api_key: SECRET}}}}"
    (tmp_path / "c.yaml").write_text(f"upstreams: {{a: {{profile: vllm, quirks: {quirks}}}}}")
    shown = yaml.safe_load(CliRunner().invoke(main, ["check", str(tmp_path / "c.yaml")]).output)["upstreams"]["a"]
    assert shown["quirks"]["api_quirks"] == {"responses": {"forced_params": {"n": 1, "api_key": "****"}}}
