"""The page at `/`: who gets it, what it shows and keeps, and how it behaves in Chromium."""

import gc
import json
import re
import socket
import subprocess
import sys
from html import unescape

import httpx
import pytest

from tests.support.browser import new_tab
from tests.support.process import serving
from tests.support.scripts import BROKEN, GOOD, PATIENT, ask, calling, in_turn, request_for
from tests.support.streams import call, chat_stream
from tests.support.upstream import PATIENCE, eventually
from toolstitch.config.load import build_config
from toolstitch.server.app import create_app
from toolstitch.server.process.listener import in_background
from toolstitch.turns.attempt import Attempt

BROWSER = {"accept": "text/html,application/xhtml+xml,*/*;q=0.8"}
KEY = "sk-client-0123456789"
MARKUP = '"><img src=/hit onerror="window.hit=1"></td></table><script>window.hit=1</script>'
HOSTILE_MODELS = [MARKUP, "W" * 1000, "evil\u202etxt.exe\x1b[31m", "half\ud83d", "{0}%s&amp;", ""]


def words_of(reply):
    assert reply.status_code == 200, reply.text
    body = re.sub("<script>.*</script>", "", reply.text.partition("<body>")[2], flags=re.DOTALL)
    return " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())


def look(proxy, query=""):
    eventually(lambda: not proxy.service.relays)
    return proxy.get(f"{proxy.address}/{query}", headers=BROWSER)


def ask_as(proxy, model):
    body = json.dumps(request_for("chat", model=model))
    return proxy.post("/chat/completions", content=body, headers={"content-type": "application/json"})


def link_to_a_capture(proxy, folder):
    eventually(lambda: list(folder.glob("*.json")))
    return re.search(r'href="/(\?turn=[^"]+)"', look(proxy).text)[1]


# Who gets it.


async def at_the_root(server=None, peer="127.0.0.1", own="127.0.0.1", method="GET", **headers):
    config = build_config({"upstreams": {"up": {"base_url": "http://up.test/v1"}}, "server": server or {}})
    app = create_app(config, lambda _: httpx.MockTransport(lambda _: httpx.Response(404)))
    headers = {**BROWSER, "host": "localhost:8787", **{key.replace("_", "-"): value for key, value in headers.items()}}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app, client=(peer, 1))) as client:
        return await client.request(method, f"http://{own}/", headers=headers)


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"method": "HEAD"},
        {"accept": "*/*"},
        {"accept": ""},
        {"peer": "::1", "own": "[::1]", "host": "[::1]:8787"},
        {"peer": "::ffff:127.0.0.1", "server": {"host": "::"}},
        {"server": {"host": "0.0.0.0"}},
        {"server": {"client_keys": [KEY], "page": True}},
        {"sec_fetch_site": "same-origin", "sec_fetch_dest": "empty"},
        {"sec_fetch_site": "cross-site", "sec_fetch_dest": "document"},
    ],
    ids=str,
)
async def test_a_browser_on_this_machine_gets_the_page(case):
    reply = await at_the_root(**case)
    assert (reply.status_code, reply.headers["content-type"]) == (200, "text/html; charset=utf-8")
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy
    assert "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy
    assert reply.headers["cache-control"] == "no-store"


@pytest.mark.parametrize(
    ("case", "code"),
    [
        ({"accept": "application/json"}, "not_found"),
        ({"method": "POST"}, "not_found"),
        ({"server": {"page": False}}, "not_found"),
        ({"server": {"client_keys": [KEY]}}, "invalid_api_key"),
        ({"server": {"client_keys": [KEY]}, "authorization": f"Bearer {KEY}"}, "not_found"),
        ({"host": "evil.test"}, "forbidden_host"),
        ({"host": "localhost.evil.test", "server": {"host": "0.0.0.0"}}, "not_found"),
        ({"host": "llm.test", "server": {"allowed_hosts": ["llm.test"], "page": True}}, "not_found"),
        # A port that Docker publishes, and a service mesh's sidecar.
        ({"peer": "172.17.0.1", "server": {"host": "0.0.0.0", "page": True}}, "not_found"),
        ({"peer": "127.0.0.6", "own": "10.0.0.5", "server": {"host": "0.0.0.0"}}, "not_found"),
        ({"x_forwarded_for": "127.0.0.1"}, "not_found"),
        ({"forwarded": "for=192.0.2.1"}, "not_found"),
        ({"x_real_ip": "192.0.2.1"}, "not_found"),
        ({"cf_connecting_ip": "192.0.2.1"}, "not_found"),
        ({"via": "1.1 caddy"}, "not_found"),
        ({"origin": "https://app.test", "server": {"allowed_origins": ["https://app.test"]}}, "not_found"),
        ({"sec_fetch_site": "cross-site", "sec_fetch_dest": "iframe"}, "forbidden_origin"),
    ],
    ids=str,
)
async def test_anyone_else_gets_the_proxys_own_answer(case, code):
    assert (await at_the_root(**case)).json()["error"]["code"] == code


@pytest.mark.parametrize(("version", "status"), [(b"1.1", b"200"), (b"1.0", b"404")])
def test_a_reverse_proxy_that_adds_no_header_is_known_by_its_protocol(start_proxy, version, status):
    with socket.create_connection(("127.0.0.1", httpx.URL(start_proxy().address).port), PATIENCE) as connection:
        connection.sendall(b"GET / HTTP/%b\r\nHost: 127.0.0.1\r\nAccept: text/html\r\n\r\n" % version)
        assert connection.recv(12).split()[1] == status


async def test_a_reload_that_adds_keys_takes_the_page_away():
    settings = {"upstreams": {"up": {"base_url": "http://up.test/v1"}}}
    app = create_app(build_config(settings), lambda _: httpx.MockTransport(lambda _: httpx.Response(404)))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), headers=BROWSER) as client:
        before = await client.get("http://localhost/")
        await app.state.service.reload(build_config({**settings, "server": {"client_keys": [KEY]}}))
        assert (before.status_code, (await client.get("http://localhost/")).status_code) == (200, 401)


def test_its_code_is_loaded_only_for_a_browser():
    code = "import sys, toolstitch.server.app; print([name for name in sys.modules if name.endswith('.page')])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


# What it shows.


def test_before_any_turn_it_says_how_to_point_a_client(start_proxy):
    proxy = start_proxy()
    words = words_of(look(proxy))
    assert "No turn has come yet" in words
    assert f"OPENAI_BASE_URL={proxy.address}/v1 export ANTHROPIC_BASE_URL={proxy.address} " in words
    assert "workers" not in words
    assert "toolstitch_requests_total{" not in proxy.get(f"{proxy.address}/metrics").text


def test_it_counts_the_turns_and_tells_each_one(upstream, start_proxy):
    def billed(arguments):
        return lambda exchange: exchange.stream(chat_stream(call(arguments, "sh", index=0, id="c1")))

    proxy = start_proxy(timeouts=PATIENT)
    in_turn(upstream, billed(GOOD), billed("{'cmd': 'ls'}"), billed(BROKEN), billed(GOOD))
    for model in ("small", "small", "large"):
        ask(proxy, model=model)
    proxy.post(f"{proxy.address}/chat/completions", json={})
    proxy.get(f"{proxy.address}/favicon.ico")
    words = words_of(look(proxy))
    assert re.search(r"3 turns since .*\. 1 further attempt; 7 tokens went to attempts", words)
    assert re.findall(r"(\d+) (\w+)", words.partition("not accepted.")[2].partition("Base URLs")[0]) == [
        *(("1", each) for each in ("sound", "repaired", "saved")),
        *(("0", each) for each in ("flawed", "empty", "lost")),
    ]
    assert "small 1 sound 1 repaired 1 1 large 1 saved 1 Latest" in words
    assert re.findall(r"\d\d:\d\d:\d\d (.*?) [\d.]+ m?s", words.partition("Latest turns")[2]) == [
        "refused no model not_found . Check the client's base URL.",
        "saved large sh 2 attempts: broken-call",
        "repaired small sh python-literal",
        "sound small sh",
    ]


def test_it_shows_the_recognised_profile_and_what_was_learnt(upstream, start_proxy):
    def strict(exchange):
        if "/chat/" not in exchange.path:
            exchange.reply({"detail": "Not Found"}, 404)
        elif "user" in exchange.json:
            exchange.reply({"error": {"message": "Unsupported parameter: 'user'.", "param": "user"}}, 400)
        else:
            calling("c1", GOOD)(exchange)

    upstream.listing = lambda exchange: exchange.reply({"data": [{"id": "m", "owned_by": "vllm"}]})
    upstream.script = strict
    proxy = start_proxy()
    kind = ask(proxy, user="ana").headers["x-toolstitch-cures"]
    ask(proxy, "responses", model="other")
    words = words_of(look(proxy))
    assert f"up {upstream.url} vllm recognised m : {kind} (" in words
    assert "other : no Responses route" in words


def test_it_shows_no_key_prompt_or_argument(upstream, start_proxy):
    stored = "stored-private-0123"
    proxy = start_proxy(
        {"server": {"client_keys": ["own-private-0123"], "page": True}},
        base_url=upstream.url.replace("/v1", "/path-private/v1?key=query-private"),
        api_key=stored,
        headers={"x-token": "header-private"},
        timeouts=PATIENT,
    )
    proxy.headers["authorization"] = "Bearer own-private-0123"
    quoting = {"error": {"message": f"Bad: prompt-private, {stored}, reworded-private", "code": "code-private"}}
    in_turn(
        upstream,
        lambda exchange: exchange.reply(quoting, 400),
        calling("c1", '{"cmd":"argument-private'),
        lambda exchange: exchange.stream(chat_stream(call("{}", 'sh("name-private")', index=0, id="c1"))),
    )
    for model in ("m", "m", stored, "own-private-0123"):
        ask(proxy, model=model, messages=[{"role": "user", "content": "prompt-private"}])
    proxy.post(f"{proxy.address}/route-private/v1/chat/completions", json={})
    reply = look(proxy)
    assert "4 turns" in words_of(reply)
    assert "upstream_error , status 400" in words_of(reply)
    assert re.findall(r"\w+-private", reply.text) == []


def test_what_it_keeps_is_bounded_and_its_totals_stay_right(upstream, start_proxy):
    in_turn(upstream, calling("c1", GOOD))
    proxy = start_proxy()
    for model in ("usual", "usual", *(f"model-{number}" for number in range(70))):
        ask(proxy, model=model)
    reply = look(proxy)
    assert (reply.text.count('<tr id="turn-'), reply.text.count('<tr id="model-')) == (50, 51)
    assert all(each in words_of(reply) for each in ("72 turns", "usual 2 sound", "other models 21 sound", "model-69 1"))
    gc.collect()
    attempts = [each for each in gc.get_objects() if isinstance(each, Attempt)]
    assert [each for each in attempts if each.context.facts.model == "model-60"] == []


def test_with_several_workers_it_says_what_it_covers(upstream):
    with serving("--upstream", upstream.url, "--workers", "2") as served:
        reply = httpx.get(served.base_url.removesuffix("v1"), headers=BROWSER, timeout=180, trust_env=False)
    assert re.search(r"covers one of 2 workers, process \d+", words_of(reply))


def test_a_captured_turn_opens_by_its_id_and_by_nothing_else(upstream, start_proxy, tmp_path):
    folder = tmp_path / "captures"
    in_turn(upstream, calling("c1", BROKEN), calling("c2", GOOD))
    proxy = start_proxy({"server": {"capture": str(folder)}}, timeouts=PATIENT)
    ask(proxy)
    link = link_to_a_capture(proxy, folder)
    assert f"sh({GOOD})" in words_of(look(proxy, link))

    (file,) = folder.iterdir()
    (folder / "capture-x").mkdir()
    (tmp_path / "other.json").write_bytes(file.read_bytes())
    for path in (file.name, file, "x/../../other", f"x/../{file.stem}", f"{link[6:]}%00", f"{link[6:]}%0A"):
        reply = look(proxy, f"?turn={path}")
        assert (reply.status_code, "not the id of a captured turn" in reply.text) == (404, True)
    assert "Captures are off" in look(start_proxy(), link).text
    file.write_text("{")
    assert "cannot be read" in look(proxy, link).text
    file.unlink()
    assert "not in the folder" in look(proxy, link).text


# In Chromium.


@pytest.fixture(scope="module")
def tab():
    with new_tab() as opened:
        yield opened


OVERFLOWING = """[...document.querySelectorAll("body *")].filter((each) => {
  const isCut = each.matches("td, th") && each.scrollWidth > each.clientWidth + 1;
  return isCut || each.getBoundingClientRect().right > innerWidth;
}).map((each) => each.outerHTML.slice(0, 100))"""


def assert_is_sound(tab, address):
    assert tab.value("[window.hit ?? 0, document.querySelectorAll('img, td script').length]") == [0, 0]
    assert tab.value(OVERFLOWING) == []
    assert tab.problems() == []
    assert {url.partition("?")[0] for url in tab.requested() if url.startswith("http")} == {f"{address}/"}


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (820, "light"), (360, "dark")])
def test_hostile_names_stay_text_and_fit_the_screen(tab, upstream, start_proxy, tmp_path, width, scheme):
    proxy = start_proxy({"server": {"capture": str(tmp_path)}}, quirks={"retries": 0})
    tab.open(proxy.address, width, scheme=scheme)
    assert_is_sound(tab, proxy.address)
    upstream.streams(chat_stream(call(json.dumps({"cmd": MARKUP}), MARKUP, id="c1"), call("{}", "T" * 128, id="c2")))
    for model in HOSTILE_MODELS:
        ask_as(proxy, model)
    eventually(lambda: len(list(tmp_path.glob("*.json"))) == len(HOSTILE_MODELS))

    # First as the refresh has built it, and then as it is served.
    for _ in range(2):
        tab.wait_for(f"document.querySelectorAll('#latest tbody tr').length == {len(HOSTILE_MODELS)}")
        names = tab.value("[...document.querySelectorAll('#models td.who')].map((each) => each.innerText)")
        shown = [f"{MARKUP[:64]}…", "W" * 64 + "…", r"evil\u202etxt.exe\x1b[31m", r"half\ud83d", "{0}%s&amp;"]
        assert names == [*shown, "no model"]
        assert_is_sound(tab, proxy.address)
        tab.open(proxy.address, width, scheme=scheme)
    is_dark = tab.value("getComputedStyle(document.body).color") == "rgb(255, 255, 255)"
    assert is_dark == (scheme == "dark")

    tab.value("document.querySelector('#latest a').click()")
    tab.wait_for("document.title.startsWith('Tool calls') && document.readyState == 'complete'")
    assert f"{MARKUP}(" in tab.value("document.body.innerText")
    assert_is_sound(tab, proxy.address)


@pytest.mark.parametrize("width", [1280, 360])
def test_a_refresh_keeps_the_place_the_selection_and_the_focus(tab, upstream, start_proxy, tmp_path, width):
    def turns(*models):
        for model in models:
            ask(proxy, model=model)
        tab.wait_for(f"document.querySelector('#latest tbody tr').innerText.includes('{models[-1]}')")

    in_turn(upstream, calling("c1", "{'cmd': 'ls'}"))
    proxy = start_proxy({"server": {"capture": str(tmp_path)}})
    ask(proxy, model="first")
    tab.open(proxy.address, width, 500)
    turns(*["usual"] * 20, "chosen", *["usual"] * 20, "last")
    tab.value("""
      var row = [...document.querySelectorAll("#latest tr")].find((each) => each.innerText.includes("chosen"));
      row.scrollIntoView({block: "center"});
      row.nextSibling.querySelector("a").focus();
      var link = document.activeElement;
      getSelection().selectAllChildren(row.cells[2]);
    """)
    state = "[row.getBoundingClientRect().top, String(getSelection()).trim(), document.activeElement == link]"
    top, *held = tab.value(state)
    assert held == ["chosen", True]
    # The second time, the proxy has forgotten that row.
    for models in (("new-a", "new-b"), (*["usual"] * 50, "new-c")):
        turns(*models)
        assert tab.value(state) == [pytest.approx(top, abs=1), *held]

    tab.value("getSelection().empty(); link.blur(); scrollTo(0, 0)")
    tab.wait_for("document.querySelectorAll('#latest tbody tr').length == 50")
    assert "96 turns" in tab.value("document.body.innerText")
    assert tab.problems() == []


def test_it_says_when_the_proxy_has_gone_and_carries_on_when_it_is_back(tab, upstream):
    def app(name):
        return create_app(build_config({"upstreams": {name: {"base_url": upstream.url}}}))

    with in_background(app("before")) as address:
        tab.open(address)
        assert "not answering" not in tab.value("document.body.innerText")
    tab.wait_for("document.body.innerText.includes('The proxy is not answering')")
    assert "before" in tab.value("document.body.innerText")
    with in_background(app("after"), port=httpx.URL(address).port):
        tab.wait_for("document.body.innerText.includes('after')")
        assert tab.value("[document.title, /not answering|before/.test(document.body.innerText)]") == [
            "toolstitch",
            False,
        ]
