"""Who may read a stored response."""

import pytest

from tests.support.streams import chat_stream, chunk
from toolstitch.config.load import build_config
from toolstitch.upstream.headers import KeyHeaders

KEY_HEADERS = [
    "x-litellm-api-key",
    "x-portkey-api-key",
    "x-portkey-virtual-key",
    "x-portkey-config",
    "cf-aig-authorization",
    "apikey",
    "helicone-auth",
    "x-auth-token",
    "cf-access-client-secret",
    "x-functions-key",
    "x_api_key",
    "x-amzn-oidc-accesstoken",
    "x-bf-vk",
]
OTHER_HEADERS = [
    "idempotency-key",
    "x-idempotency-key",
    "x-stainless-retry-count",
    "x-request-id",
    "x-portkey-trace-id",
    "traceparent",
    "x-portkey-metadata",
    "cf-aig-cache-key",
    "x-max-tokens",
    "x-csrf-token",
    "x-auth-nonce",
    "cookie",
    "proxy-authorization",
]


@pytest.fixture
def proxy(mocked_proxy, mock):
    mock.route().respond(content=chat_stream(chunk({"content": "Hi"}), finish="stop"))
    return mocked_proxy(quirks={"responses": "bridge"})


async def stored(proxy, headers):
    reply = await proxy.post("/responses", json={"model": "m", "input": "Go."}, headers=headers)
    return f"/responses/{reply.json()['id']}"


@pytest.mark.parametrize("shared", [{}, {"authorization": "Bearer unused"}])
@pytest.mark.parametrize("name", KEY_HEADERS)
async def test_a_key_in_any_header_keeps_users_apart(proxy, name, shared):
    path = await stored(proxy, {**shared, name: "ann"})
    replies = [await proxy.get(path, headers={**shared, **own}) for own in ({name: "ann"}, {name: "bob"}, {})]
    assert [reply.status_code for reply in replies] == [200, 404, 404]


@pytest.mark.parametrize("name", OTHER_HEADERS)
async def test_other_headers_do_not_split_a_user(proxy, name):
    path = await stored(proxy, {"apikey": "ann", name: "1"})
    assert (await proxy.get(path, headers={"apikey": "ann", name: "2"})).status_code == 200


def test_the_identity_that_released_versions_stored_under_is_unchanged():
    headers = [(b"x-api-key", b"two"), (b"authorization", b"Bearer one"), (b"idempotency-key", b"1")]
    config = build_config({"upstreams": {"up": {"base_url": "http://up.test/v1"}}})
    assert KeyHeaders(config).identity(headers, b"key=three") == b"one\ntwo\nthree"


async def test_listing_models_shows_a_gateway_key_to_one_upstream_only(mocked_proxy, mock):
    route = mock.route().respond(json={"data": []})
    keyed = {"base_url": "http://b.test/v1", "api_key": "stored", "models": ["b*"]}
    proxy = mocked_proxy({"upstreams": {"a": {"base_url": "http://a.test/v1"}, "b": keyed}})
    await proxy.get("/models", headers={"apikey": "ann"})
    seen = {each.request.url.host: each.request.headers.get("apikey") for each in route.calls}
    assert seen == {"a.test": "ann", "b.test": None}
