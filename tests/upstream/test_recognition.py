"""With only a URL, the server behind it is found out, and its profile is applied."""

import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

import toolstitch
from tests.support.process import serving
from tests.support.streams import DONE, ROLE, chunk
from tests.support.upstream import PATIENCE, eventually, is_look
from toolstitch.config.document import ConfigError
from toolstitch.config.load import build_config
from toolstitch.server.app import create_app
from toolstitch.upstream import recognition

# Each of the six profiles joins the two system messages.
ASK = {
    "model": "m",
    "messages": [
        {"role": "system", "content": "One."},
        {"role": "user", "content": "Hello."},
        {"role": "system", "content": "Two."},
    ],
}
ANSWER = {
    "id": "c",
    "object": "chat.completion",
    "created": 1,
    "model": "m",
    "choices": [{"index": 0, "message": {"role": "assistant", "content": "Hi."}, "finish_reason": "stop"}],
}


def owned_by(*owners, **more):
    return [{"id": f"m{at or ''}", "object": "model", "owned_by": owner, **more} for at, owner in enumerate(owners)]


def is_adapted(request):
    return [message["role"] for message in request["messages"]].count("system") == 1


class Server:
    """An upstream that a test can stop, or turn into another."""

    def __init__(self):
        self.looks, self.posts = [], []
        self.become(None)

    def become(self, models, headers=None, fingerprint=None, key=None, status=200):
        self.is_up = True
        self.models, self.headers, self.fingerprint, self.key, self.status = models, headers, fingerprint, key, status

    def __call__(self, request):
        if not self.is_up:
            raise httpx.ConnectError("Refused.")
        (self.looks if is_look(request.method, request.headers) else self.posts).append(request)
        if self.key and request.headers.get("authorization") != f"Bearer {self.key}":
            status, body = 401, {"error": "No key."}
        elif request.method == "GET":
            status, body = (404, {}) if self.models is None else (200, {"data": self.models})
        else:
            status, body = self.status, {**ANSWER, "system_fingerprint": self.fingerprint}
        headers = {"content-type": "application/json", **(self.headers or {})}
        return httpx.Response(status, headers=headers, stream=httpx.ByteStream(json.dumps(body).encode()))


class Rig:
    def __init__(self, server, top=None, **settings):
        self.server = server
        app = create_app(self.config(top, **settings), lambda _: httpx.MockTransport(server))
        self.service, self.proxy = app.state.service, app.state.service.proxy
        self.client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost/v1")

    @staticmethod
    def config(top=None, **settings):
        return build_config({"upstreams": {"up": {"base_url": "http://up.test/v1", **settings}}, **(top or {})})

    @property
    def provider(self):
        return self.proxy.routes.upstreams["up"]

    @property
    def profile(self):
        return self.provider.settings.profile

    async def ask(self, **headers):
        """Whether the request went up as a profile makes it; None if it failed."""
        reply = await self.client.post("/chat/completions", json=ASK, headers=headers)
        return is_adapted(json.loads(self.server.posts[-1].content)) if reply.is_success else None


@pytest.fixture
def server():
    return Server()


@pytest.mark.parametrize(
    ("models", "headers", "profile"),
    [
        (owned_by("llamacpp"), {}, "llamacpp"),
        (None, {"server": "llama.cpp"}, "llamacpp"),
        (owned_by("vllm", "vllm"), {"server": "uvicorn"}, "vllm"),
        (owned_by("sglang"), {"server": "uvicorn"}, "sglang"),
        (owned_by("library"), {}, "ollama"),
        (owned_by("someone", id="someone/name:latest"), {}, "ollama"),
        ([*owned_by("library"), *owned_by("org", id="hf.co/org/name:Q4_K_M")], {}, "ollama"),
        (owned_by("organization_owner"), {"x-powered-by": "Express"}, "lmstudio"),
        ([{"id": "org/name", "object": "model"}], {"server": "BaseHTTP/0.6 Python/3.12.0"}, "mlx"),
        ([{"id": "mlx-community/name"}], {"server": "nginx"}, "mlx"),
    ],
)
async def test_the_first_request_is_already_right(server, caplog, models, headers, profile):
    caplog.set_level(logging.INFO, "toolstitch")
    server.become(models, headers)
    rig = Rig(server)
    assert [await rig.ask() for _ in range(3)] == [True] * 3
    assert (rig.profile, len(server.looks), len(server.posts)) == (profile, 1, 3)
    said = [record.fields for record in caplog.records if "recognised" in record.message]
    assert said == [{"upstream": "up", "profile": profile}]


@pytest.mark.parametrize(
    ("models", "fingerprint"),
    [
        (owned_by("openai"), "fp_ollama"),
        (owned_by("vllm", "library"), "fp_ollama"),
        (owned_by("vllm", "openai"), None),
        (owned_by("org", id="org/name"), "fp_44709d6fcb"),
        ([{"id": "org/name:free", "object": "model"}], None),
        (owned_by(["vllm"], None), None),
        ([1], None),
        ([], None),
        (None, None),
    ],
)
async def test_a_gateway_or_another_server_gets_the_request_as_it_came(server, models, fingerprint):
    server.become(models, fingerprint=fingerprint)
    rig = Rig(server)
    assert [await rig.ask() for _ in range(3)] == [False] * 3
    assert (rig.profile, len(server.looks), json.loads(server.posts[0].content)) == (None, 1, ASK)


async def test_a_gateway_that_relays_its_servers_headers_is_not_asked_for_ever(server):
    rig = Rig(server)
    for name in ("llama.cpp", "uvicorn") * 5:
        server.become(owned_by("llamacpp", "vllm"), {"server": name})
        assert await rig.ask() is False
    assert len(server.looks) <= 3


@pytest.mark.parametrize(
    ("fingerprint", "profile"),
    [
        ("fp_ollama", "ollama"),
        ("b9222-3c585b3", "llamacpp"),
        ("vllm-0.36.0-1a2b3c4d", "vllm"),
        ("0.31.0-0.31.0-macOS-26.1-arm64-applegpu_g16s", "mlx"),
    ],
)
async def test_with_no_list_the_fingerprint_decides_until_replies_disagree(server, fingerprint, profile):
    server.become(None, fingerprint=fingerprint)
    rig = Rig(server)
    assert ([await rig.ask(), await rig.ask()], rig.profile) == ([False, True], profile)
    server.fingerprint = None
    await rig.ask()
    server.fingerprint = fingerprint
    assert [await rig.ask(), await rig.ask()] == [False, False]


@pytest.mark.parametrize(
    "settings", [{"profile": "none"}, {"profile": "groq"}, {"base_url": "https://api.groq.com/openai/v1"}]
)
async def test_an_upstream_with_a_profile_or_none_is_not_asked(server, settings):
    server.become(owned_by("vllm"), fingerprint="fp_ollama")
    rig = Rig(server, **settings)
    await rig.proxy.recognise_servers()
    assert ([await rig.ask(), await rig.ask()], server.looks) == ([False, False], [])


async def test_the_users_own_quirks_and_profiles_win(server):
    server.become(owned_by("vllm"))
    rig = Rig(server, quirks={"system_messages": "keep"})
    assert (await rig.ask(), rig.provider.rules_for("m")[0].text_calls) == (False, True)
    rig = Rig(server, {"profiles": {"vllm": {"quirks": {"set_params": {"seed": 7}}}}})
    assert (await rig.ask(), json.loads(server.posts[-1].content)["seed"]) == (False, 7)
    with pytest.raises(ConfigError, match="no model family"):
        Rig.config({"profiles": {"vllm": {"families": ["unheard-of"]}}})


async def test_a_server_that_starts_later_or_again_is_right_at_once(server):
    server.is_up = False
    rig = Rig(server, quirks={"retries": 0})
    await rig.proxy.recognise_servers()
    for owner, profile in (("sglang", "sglang"), ("vllm", "vllm"), ("openai", None)):
        server.is_up = False
        assert await rig.ask() is None
        server.become(owned_by(owner))
        assert (await rig.ask(), rig.profile) == (profile is not None, profile)


async def test_a_swap_between_requests_shows_in_the_headers(server):
    rig = Rig(server)
    for owner, software, profile in [("llamacpp", "llama.cpp", "llamacpp"), ("openai", "uvicorn", None)] * 2:
        server.become(owned_by(owner), {"server": software})
        await rig.ask()
        assert (await rig.ask(), rig.profile) == (profile is not None, profile)


async def test_a_swap_that_shows_in_nothing_is_found_in_time(server, monkeypatch):
    server.become(owned_by("vllm", max_model_len=4096))
    rig = Rig(server)
    await rig.ask()
    server.become(owned_by("sglang", max_model_len=8192))
    await rig.ask()
    assert rig.profile == "vllm"
    now = recognition.time.monotonic
    monkeypatch.setattr(recognition.time, "monotonic", lambda: now() + 61)
    await rig.ask()
    assert rig.profile == "sglang"


async def test_refusals_bring_the_next_look_forward_but_do_not_each_cause_one(server, monkeypatch):
    server.become(owned_by("openai"), status=400)
    rig = Rig(server)
    assert ([await rig.ask() for _ in range(3)], len(server.looks)) == ([None] * 3, 1)
    server.become(owned_by("vllm"))
    now = recognition.time.monotonic
    monkeypatch.setattr(recognition.time, "monotonic", lambda: now() + 16)
    assert await rig.ask()


def test_a_listed_window_is_the_running_one():
    assert recognition.window_in({"max_model_len": 4096}) == 4096
    assert recognition.window_in({"meta": {"n_ctx": 2048, "n_ctx_train": 32768}}) == 2048
    assert recognition.window_in({"meta": {"n_ctx_train": 32768}}) is None


async def test_a_list_behind_a_key_gets_that_of_the_request(server):
    server.become(owned_by("vllm"), key="k")
    rig = Rig(server)
    await rig.proxy.recognise_servers()
    assert await rig.ask(authorization="Bearer k", **{"idempotency-key": "once"})
    assert [look.headers.get("authorization") for look in server.looks] == [None, "Bearer k"]
    assert "idempotency-key" not in server.looks[1].headers


@pytest.mark.parametrize(
    ("top", "settings", "key", "sent"),
    [
        ({"server": {"client_keys": ["ours"]}}, {}, "ours", None),
        ({}, {}, "sk-ant-oat01-made-up", None),
        ({}, {"api_key": "stored"}, "theirs", "Bearer stored"),
    ],
)
async def test_a_key_that_the_request_would_not_send_is_not_sent(server, top, settings, key, sent):
    await Rig(server, top, **settings).ask(authorization=f"Bearer {key}")
    assert [each.headers.get("authorization") for each in (*server.looks, *server.posts)] == [sent, sent]


async def test_a_reload_keeps_what_was_found_at_the_same_address(server, caplog):
    server.become(owned_by("vllm"))
    rig = Rig(server)
    await rig.ask()
    caplog.clear()
    caplog.set_level(logging.INFO, "toolstitch")
    await rig.service.reload(Rig.config(quirks={"text_calls": False}))
    assert (rig.profile, await rig.ask(), rig.provider.rules_for("m")[0].text_calls) == ("vllm", True, False)
    assert "recognised" not in caplog.text
    server.become(owned_by("library"))
    await rig.service.reload(Rig.config(base_url="http://other.test/v1"))
    assert (rig.profile, await rig.ask(), rig.profile) == (None, True, "ollama")
    await rig.service.reload(Rig.config(profile="none"))
    assert await rig.ask() is False


def test_a_slow_list_holds_up_no_request_and_serves_the_later_ones(upstream, start_proxy, monkeypatch):
    monkeypatch.setattr(recognition, "MOMENT", 0.01)
    may_answer = threading.Event()
    upstream.listing = lambda exchange: may_answer.wait(PATIENCE) and exchange.reply({"data": owned_by("vllm")})
    upstream.script = lambda exchange: exchange.reply(ANSWER)
    proxy = start_proxy()
    assert [proxy.post("/chat/completions", json=ASK).status_code for _ in range(3)] == [200] * 3
    may_answer.set()
    eventually(lambda: proxy.service.routes.only.settings.profile)
    proxy.post("/chat/completions", json=ASK)
    assert [is_adapted(json.loads(body)) for body in upstream.bodies] == [False, False, False, True]
    assert len(upstream.looks) == 1


def test_the_in_process_client_looks_once_for_requests_that_come_together(upstream, monkeypatch):
    monkeypatch.setattr(recognition, "MOMENT", PATIENCE)
    upstream.listing = lambda exchange: exchange.reply({"data": owned_by("library")})
    upstream.script = lambda exchange: exchange.reply(ANSWER)
    with toolstitch.http_client() as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: client.post(f"{upstream.url}/chat/completions", json=ASK), range(4)))
    assert ([is_adapted(json.loads(body)) for body in upstream.bodies], len(upstream.looks)) == ([True] * 4, 1)


def test_each_worker_recognises_the_server(upstream):
    upstream.listing = lambda exchange: exchange.reply({"data": owned_by("llamacpp")})
    upstream.script = lambda exchange: exchange.reply(ANSWER)
    with serving("--upstream", upstream.url, "--workers", "2") as served:
        assert httpx.post(f"{served.base_url}/chat/completions", json=ASK, timeout=180).is_success
        eventually(lambda: len(served.log("recognised the server")) == 2)
        httpx.post(f"{served.base_url}/chat/completions", json=ASK, timeout=180)
    assert is_adapted(json.loads(upstream.bodies[-1]))


def test_a_fingerprint_on_a_streams_last_chunk_is_read(upstream, start_proxy):
    def script(exchange):
        exchange.start()
        exchange.write(ROLE + chunk({"content": "Hi."}))
        exchange.write(chunk(finish="stop", system_fingerprint="vllm-0.36.0") + DONE)
        exchange.write(b"")

    upstream.script = script
    proxy = start_proxy()
    assert ["Hi." in proxy.post("/chat/completions", json={**ASK, "stream": True}).text for _ in "ab"] == [True] * 2
    assert [is_adapted(json.loads(body)) for body in upstream.bodies] == [False, True]


async def test_a_fallback_is_recognised_without_the_clients_key(server):
    def answer(request):
        return (
            server(request) if request.url.host == "spare.test" else httpx.Response(503, stream=httpx.ByteStream(b""))
        )

    server.become(owned_by("vllm"))
    first = {"base_url": "http://up.test/v1", "fallback": [{"upstream": "spare"}], "quirks": {"retries": 0}}
    rig = Rig(answer, {"upstreams": {"up": first, "spare": {"base_url": "http://spare.test/v1"}}})
    rig.server = server
    assert await rig.ask(authorization="Bearer theirs")
    assert [look.headers.get("authorization") for look in server.looks] == [None]
