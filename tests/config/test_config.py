from pathlib import Path

import pytest

from toolstitch.config.document import ConfigError
from toolstitch.config.load import load_file
from toolstitch.server.guards import refuse_open_access

EXAMPLE = Path(__file__).parents[2] / "config.example.yaml"
BASE = "upstreams:\n  a:\n    base_url: http://localhost:1/v1\n"
PARAMS = BASE + "    quirks:\n      set_params: "


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8", **environ):
        (tmp_path / "c.yaml").write_bytes(text.encode(encoding))
        return load_file(tmp_path / "c.yaml", environ)

    return load


def test_the_example_loads_with_no_variable_set():
    config = load_file(EXAMPLE, {})
    assert (config.server.port, config.upstreams["gemini"].api_key) == (8787, None)
    assert load_file(EXAMPLE, {"GEMINI_API_KEY": "k"}).upstreams["gemini"].api_key == "k"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_bom_crlf_and_a_trailing_slash_just_work(load, encoding):
    assert load(BASE.replace("/v1", "/v1/").replace("\n", "\r\n"), encoding) == load(BASE)


def test_variables(load):
    text = BASE + "    api_key: ${KEY}\n    headers: {x: '${UNSET:-a b}$${literal}'}\nserver:\n  port: ${PORT:-1}\n"
    config = load(text, KEY="007: #x\n", PORT="9")
    upstream = config.upstreams["a"]
    assert (upstream.api_key, upstream.headers, config.server.port) == ("007: #x", {"x": "a b${literal}"}, 9)


def test_scalars_take_the_type_of_their_key(load):
    config = load(
        BASE + "    models: [off, 4.10]\n    query: {v: 2024-10-21}\n    quirks:\nlimits: {max_event_bytes: 1MiB}"
    )
    upstream = config.upstreams["a"]
    assert (upstream.models, upstream.query, config.limits.max_event_bytes) == (
        ["off", "4.10"],
        {"v": "2024-10-21"},
        2**20,
    )


def test_anchors_and_merges(load):
    config = load("upstreams:\n  a: &a {base_url: 'http://x/v1', api_key: k}\n  b: {<<: *a, api_key: other}\n")
    assert (config.upstreams["b"].base_url, config.upstreams["b"].api_key) == ("http://x/v1", "other")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (BASE + "    apikey: x\n", r"c.yaml:4: upstreams.a.apikey is not a known key. Did you mean api_key\?"),
        (BASE + "    fallback: spare\n", "c.yaml:4: .* `- upstream: NAME`"),
        (BASE + "    fallback: [spare]\n", "c.yaml:4: .* `- upstream: NAME`"),
        (BASE + "    quirks: {max_tokens: 8.000}\n", "c.yaml:4: .* no separator"),
        (BASE + "    release: hold\n", "c.yaml:4: .* belongs under `quirks`"),
        (BASE + "    quirks:\n      release: off\n", "c.yaml:5: .*release must be 'auto', 'live' or 'hold'"),
        (BASE + "  a:\n    base_url: http://y/v1\n", "c.yaml:4: 'a' is already set on line 2"),
        (BASE + "    api_key: ${NOPE}\n", "c.yaml:4: the environment variable NOPE is not set"),
        (BASE + "    api_key: ${NOPE\n", r"c.yaml:4: write a variable as \$\{NAME\}"),
        (BASE + "    models: gpt\n", "c.yaml:4: .*models must be a list"),
        (BASE + "server:\n  port: true\n", "c.yaml:5: server.port must be a whole number"),
        (BASE + "server:\n  client_keys: [${KEY}]\n", "c.yaml:5: not valid YAML.*Put quotes"),
        (BASE + "server:\n  client_keys: ['']\n", "c.yaml:5: .*must not be empty"),
        (
            BASE + "server:\n  client_keys:\n    a: k\n    b: ''\n",
            "^[^\n]*c.yaml:7: server.client_keys.b must not be empty.$",
        ),
        (BASE + "server:\n  client_keys:\n    server:\n", "c.yaml:6: server.client_keys.server must be text"),
        (BASE + "server:\n  client_keys: {a: k, b: k}\n", "c.yaml:5: .*'a' and 'b' the same key"),
        (BASE + "server:\n  client_keys:\n    - a: k\n", "c.yaml:5: .*with no dash"),
        (BASE + "server:\n  client_keys: k\n", "c.yaml:5: .*must be a list of keys"),
        (BASE + "\tapi_key: x\n", "c.yaml:4: not valid YAML.*not tabs"),
        (BASE.replace("http://", ""), "c.yaml:3: .*starts with http"),
        (BASE.replace("/v1", "/v1/chat/completions"), "c.yaml:3: .*remove /chat/completions"),
        (BASE.replace("  a:", "  a/b:"), "c.yaml:2: .*part of a URL"),
        ("upstreams:\n  a: {api_key: x}\n", "c.yaml:2: .*base_url"),
        ("", "c.yaml:1: .*`upstreams`"),
        ("upstreams: &a {b: *a}", "refers to itself"),
        *(
            (f"{BASE}    api_key: {spelling}\n", r"c.yaml:4: upstreams.a.api_key .* Write that as \$\{NAME\}")
            for spelling in ("$KEY", '"$A_KEY"', "'%KEY%'", "$env:KEY", "$(cat key)", "os.environ/KEY", "'{env:KEY}'")
        ),
        (BASE + "    headers: {authorization: Bearer $KEY}\n", "c.yaml:4: .* environment variable"),
        (BASE + "store: redis://:$PASSWORD@localhost\n", "c.yaml:4: store .* environment variable"),
        (BASE + "store: redis://localhost/one\n", "c.yaml:4: store .* database's number"),
        (PARAMS + "{enable_thinking: off}\n", 'c.yaml:5: .*enable_thinking .* true or false, or else "off"'),
        (PARAMS + "\n        temperature: 0,5\n", "c.yaml:6: .*temperature is no JSON number"),
        (PARAMS + "{temperature: 0,5}\n", "c.yaml:5: .* a point in a number"),
        (PARAMS + "{temperature:0.5}\n", "c.yaml:5: .* a space after each colon"),
        (BASE + "server: {allowed_origins: ['*']}\n", "c.yaml:4: .* no wildcard"),
        (BASE + "server: {allowed_origins: ['localhost:3000']}\n", "c.yaml:4: .* a scheme and a host"),
        (BASE + "server: {allowed_origins: ['http://a.test/app']}\n", "c.yaml:4: .* no path"),
        (BASE + "server: {allowed_hosts: ['*.a.test']}\n", "c.yaml:4: .* one whole host name"),
        (BASE + "server: {allowed_hosts: ['http://a.test']}\n", "c.yaml:4: .* no scheme"),
        (BASE + "limits:\n  store_bytes: 1,5GiB\n", "c.yaml:5: .* no separator"),
        (BASE + "limits:\n  store_bytes: 64.000\n", "c.yaml:5: .* no separator"),
        (BASE + "limits:\n  max_streams: 4.000\n", "c.yaml:5: .* no separator"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_fix(load, text, message):
    with pytest.raises(ConfigError, match=message):
        load(text)


def test_a_message_never_repeats_a_secret(load):
    with pytest.raises(ConfigError, match="api_key") as caught:
        load(BASE + "    api_key: ${KEY}\n", KEY="sk-secret\nmore")
    assert "sk-secret" not in str(caught.value)


@pytest.mark.parametrize("key", ["api_key: k", "headers: {Authorization: k}", "query: {key: k}"])
def test_a_stored_key_is_not_served_to_the_network_by_accident(load, key):
    keyed = f"{BASE}    {key}\n"
    with pytest.raises(ConfigError, match="client_keys"):
        refuse_open_access(load(keyed + "server: {host: 0.0.0.0}"))
    for server in ("{}", "{host: 0.0.0.0, client_keys: [c]}", "{host: 0.0.0.0, allow_open_access: true}"):
        refuse_open_access(load(f"{keyed}server: {server}"))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("temperature: .5", 0.5),
        ("temperature: 1.", 1.0),
        ("temperature: '${UNSET:-0.5}'", 0.5),
        ("version: '0.5'", "0.5"),
        ("penalty: +1e-2", 0.01),
        ("budget: 8_000", 8000),
        ("enable_thinking: no", False),
        ("enable_thinking: Yes", True),
        ("enable_thinking: 'no'", "no"),
        ("reasoning_effort: off", "off"),
        ("reasoning: off", "off"),
        ("stop: [no, $END]", ["no", "$END"]),
        ("user: 007", "007"),
        ("user:", None),
    ],
)
def test_a_parameter_is_read_as_it_was_meant(load, typed, meant):
    (value,) = load(f"{PARAMS}\n        {typed}\n").upstreams["a"].quirks.set_params.values()
    assert (value, type(value)) == (meant, type(meant))


def test_a_dollar_that_names_no_variable_stays(load):
    text = BASE + "    api_key: ${KEY}\n    headers: {x: a$BC}\n    quirks: {drop_schema_keywords: [$ref]}\n"
    upstream = load(text, KEY="$REAL").upstreams["a"]
    assert (upstream.api_key, upstream.headers, upstream.quirks.drop_schema_keywords) == (
        "$REAL",
        {"x": "a$BC"},
        ["$ref"],
    )


def test_an_origin_and_a_size_may_be_spelled_as_elsewhere(load):
    config = load(BASE + "server: {allowed_origins: ['https://a.test:443/', 'app://.']}\nlimits: {store_bytes: 2Mi}")
    assert (config.server.allowed_origins, config.limits.store_bytes) == (["https://a.test", "app://."], 2 << 20)


@pytest.mark.parametrize("password", ["Zm9v/x9", "4711/x9", "Zm9v#x9", "4711?x9", "Zm9v[x9]"])
def test_a_password_that_breaks_a_url_is_refused_and_not_quoted(load, password):
    with pytest.raises(ConfigError, match=r"store is not a valid URL\. In a password, write / as %2F") as caught:
        load(f"{BASE}store: redis://:{password}@localhost:6379/0\n")
    said = str(caught.value).partition("c.yaml")[2]
    assert (password[:4] in said, "x9" in said) == (False, False)
