"""An entry of the wrong shape counts as a miss."""

import pickle

import pytest
from redis import Redis

from tests.store.test_redis import SIGNED, redis_at
from tests.support.streams import call, chat_stream
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import dumps
from toolstitch.memory.archive import restore_ids
from toolstitch.memory.stores import OptionalStore
from toolstitch.store.memory import MemoryStore
from toolstitch.store.redis import RedisStore
from toolstitch.store.scoped import ScopedStore

WRONG = [7, True, [7], [[]], {"signature": 7, "response": 7}, {"response": {"id": "r", "output": [7]}, "blocks": []}]
ASKED = {"model": "m", "input": "Go."}


async def damage(store, value, holding=b""):
    keys = [key for key, (_, data) in store._entries.items() if holding in data]
    assert keys
    await store.set(dict.fromkeys(keys, dumps({"version": 1, "value": value})))


@pytest.fixture
def proxy(mocked_proxy, mock):
    mock.route().respond(content=chat_stream(call("{}", "now", id="c1", extra_content=SIGNED)))
    return mocked_proxy(quirks={"responses": "bridge", "thought_signatures": "restore"})


@pytest.mark.parametrize("value", [*WRONG, "text"])
async def test_a_response(proxy, value):
    first = (await proxy.post("/responses", json=ASKED)).json()
    await damage(proxy.service.store, value)
    for method in ("GET", "DELETE"):
        assert (await proxy.request(method, f"/responses/{first['id']}")).status_code == 404
    reply = await proxy.post("/responses", json={**ASKED, "previous_response_id": first["id"]})
    assert reply.json()["error"]["code"] == "previous_response_not_found"
    reply = await proxy.post("/responses", json={**ASKED, "input": [{"id": first["output"][0]["id"]}]})
    assert reply.status_code == 400


@pytest.mark.parametrize("value", [7, "text", [7]])
@pytest.mark.parametrize("holding", [b"Go.", b'"value":["'], ids=["item", "block"])
async def test_shared_history_is_written_again(proxy, holding, value):
    async def continued(first):
        reply = await proxy.post("/responses", json={**ASKED, "previous_response_id": first.json()["id"]})
        return reply.status_code

    first = await proxy.post("/responses", json=ASKED)
    await damage(proxy.service.store, value, holding)
    assert await continued(first) == 400
    assert await continued(await proxy.post("/responses", json=ASKED)) == 200


@pytest.mark.parametrize("value", [*WRONG, "text"])
async def test_turn_memory(proxy, mock, value):
    message = (await proxy.post("/chat/completions", json={"messages": []})).json()["choices"][0]["message"]
    del message["tool_calls"][0]["extra_content"]
    await damage(proxy.service.store, value)
    assert (await proxy.post("/chat/completions", json={"messages": [message]})).status_code == 200
    await proxy.service.store.close()
    await proxy.post("/chat/completions", json={"messages": [message]})
    assert mock.calls[-2].request.content == mock.calls[-1].request.content


@pytest.mark.parametrize("value", WRONG)
async def test_an_id(value):
    shelf, request = OptionalStore(MemoryStore(9999, 60), "", b""), {"previous_response_id": "resp_ts_1"}
    await shelf.set({"id:resp_ts_1": value}, "")
    assert await restore_ids(shelf, RESPONSES.storage, request) is request


@pytest.mark.parametrize("reference", [{"type": "item_reference"}, {"type": None}, {}])
async def test_every_form_of_a_reference_has_ids_mapped_back(reference):
    shelf = OptionalStore(MemoryStore(9999, 60), "", b"")
    await shelf.set({"id:abcdefghi": "theirs"}, "")
    items = [{**reference, "id": "fc_1"}, {"type": "function_call_output", "call_id": "abcdefghi", "output": ""}]
    assert (await restore_ids(shelf, RESPONSES.storage, {"input": items}))["input"][1]["call_id"] == "theirs"


@pytest.mark.parametrize("value", WRONG)
async def test_an_owner(mocked_proxy, mock, value):
    mock.route(host="a.test").respond(json={})
    upstreams = {"a": {"base_url": "http://a.test/v1"}, "b": {"base_url": "http://b.test/v1", "models": ["b*"]}}
    proxy = mocked_proxy({"upstreams": upstreams})
    await ScopedStore(proxy.service.store, "", b"").set({"owner:resp_1": value})
    assert (await proxy.get("/responses/resp_1")).status_code == 200


async def test_a_redis_key_of_another_type(tmp_path_factory):
    socket_path = tmp_path_factory.mktemp("r") / "s"
    with redis_at(socket_path), Redis(unix_socket_path=str(socket_path)) as redis:
        redis.rpush("list", "x")
        store = RedisStore(f"unix://{socket_path}", 60, on_failure=print)
        await store.set({"good": b"1"})
        assert await store.get(["list", "good"]) == [None, b"1"]
        redis.config_set("maxmemory", 1)
        with pytest.raises(ToolstitchError, match="Redis cannot be used"):
            await store.set({"good": b"2"})
        await store.close()


def test_an_error_survives_pickling():
    error = ToolstitchError(7, "No.", status=429, param="p", upstream_fields={"type": "t"})
    copy = pickle.loads(pickle.dumps(error))
    assert (vars(copy), str(copy)) == (vars(error), "No.")
