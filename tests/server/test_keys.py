"""A key goes only where its owner meant it to go."""

import pytest

SIGN_IN, PERSONAL, OURS = "sk-ant-oat01-made-up", "sk-ant-api03-made-up", "client-key-1"
TEAM = {"server": {"client_keys": [OURS]}}
ASKED = {"model": "m", "max_tokens": 9, "input": "Go.", "messages": [{"role": "user", "content": "Go."}]}
POSTED = ("chat/completions", "responses", "responses/compact", "messages", "messages/count_tokens", "embeddings")
ROUTES = [*(("POST", path) for path in POSTED), ("GET", "models"), ("GET", "files"), ("DELETE", "files/f")]


@pytest.fixture
def sent_up(mocked_proxy, mock):
    """The URLs and headers that reach the upstream for one request."""
    mock.route().respond(401, json={"error": {"message": "No."}})

    async def send(headers, /, route=("POST", "messages"), query="", top=None, **settings):
        method, path = route
        body = ASKED if method == "POST" else None
        await mocked_proxy(top, **settings).request(method, f"/{path}{query}", json=body, headers=headers)
        assert mock.calls
        return "\n".join(f"{each.request.url} {each.request.headers.raw}" for each in mock.calls)

    return send


@pytest.mark.parametrize(("route", "api"), [*((route, "messages") for route in ROUTES), (("POST", "messages"), "chat")])
async def test_a_claude_sign_in_reaches_no_other_host(sent_up, route, api):
    headers = {"authorization": f"Bearer {SIGN_IN}", "x-api-key": SIGN_IN, "x-own": SIGN_IN}
    assert SIGN_IN not in await sent_up(headers, route, f"?key={SIGN_IN}", quirks={"api": api}, pass_client_key=True)


@pytest.mark.parametrize(
    ("settings", "passes"),
    [
        ({"base_url": "https://api.anthropic.com/v1"}, True),
        ({"pass_claude_sign_in": True}, True),
        ({"base_url": "https://api.anthropic.com.up.test/v1"}, False),
        ({"profile": "anthropic"}, False),
    ],
)
async def test_a_claude_sign_in_reaches_anthropic_or_a_chosen_host(sent_up, caplog, settings, passes):
    assert (f"Bearer {SIGN_IN}" in await sent_up({"authorization": f"Bearer {SIGN_IN}"}, **settings)) == passes
    assert caplog.text.count("--pass-claude-sign-in") == (0 if passes else 1)


@pytest.mark.parametrize("api", ["chat", "messages"])
@pytest.mark.parametrize("token", [SIGN_IN, "toolstitch"])
async def test_neither_a_sign_in_nor_the_stand_in_hides_the_real_key(sent_up, token, api):
    sent = await sent_up({"authorization": f"Bearer {token}", "x-api-key": "real-key"}, quirks={"api": api})
    assert ("real-key" in sent, f"Bearer {token}" in sent) == (True, False)


@pytest.mark.parametrize("settings", [{}, {"headers": {"api-key": "stored"}}, {"pass_client_key": True}])
@pytest.mark.parametrize("route", ROUTES)
async def test_beside_a_client_key_a_personal_key_passes_only_by_choice(sent_up, route, settings):
    sent = await sent_up({"authorization": f"Bearer {OURS}", "x-api-key": PERSONAL}, route, top=TEAM, **settings)
    assert (OURS in sent, PERSONAL in sent) == (False, "pass_client_key" in settings)


@pytest.mark.parametrize("passes_keys", [False, True])
async def test_a_client_key_is_taken_from_wherever_it_stands_and_nothing_else_is(sent_up, passes_keys):
    headers = {"authorization": f"Bearer {OURS}", "x-team-token": OURS, "x-portkey-api-key": "gateway"}
    query = "?key=client%2Dkey-1&page_token=a%20b&token=client-key-1&flag"
    sent = await sent_up(headers, ("GET", "files"), query, TEAM, pass_client_key=passes_keys)
    assert sent.startswith("http://up.test/v1/files?page_token=a%20b&flag ")
    assert (OURS in sent, "gateway" in sent) == (False, True)


@pytest.mark.parametrize(
    ("site", "mode", "more", "status"),
    [
        ("cross-site", "no-cors", {"referer": "https://page.test/"}, 403),
        ("cross-site", "navigate", {}, 403),
        ("same-site", "no-cors", {"referer": "http://localhost:30001/"}, 403),
        ("cross-site", "cors", {"origin": "https://page.test"}, 403),
        ("same-site", "cors", {"origin": "http://localhost:3000"}, 200),
        ("same-site", "no-cors", {"referer": "http://localhost:3000/chat"}, 200),
        ("none", "navigate", {}, 200),
        ("cross-site", "cors", {}, 200),
    ],
)
async def test_a_foreign_page_cannot_use_the_stored_key(mocked_proxy, mock, site, mode, more, status):
    mock.route().respond(json={"data": []})
    proxy = mocked_proxy({"server": {"allowed_origins": ["http://localhost:3000"]}}, api_key="stored-key")
    reply = await proxy.get("/files", headers={"sec-fetch-site": site, "sec-fetch-mode": mode, **more})
    assert (reply.status_code, bool(mock.calls)) == (status, status == 200)
