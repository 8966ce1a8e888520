"""The total bound on what open requests take in memory."""

import gc
import gzip
import json
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.streams import chat_stream, chunk
from tests.support.upstream import PATIENCE, eventually
from toolstitch.base.errors import ToolstitchError
from toolstitch.config.load import build_config
from toolstitch.model.context import MIB
from toolstitch.proxy.memory_limit import SHARED_FOLDER_VARIABLE, Claim, InFlight, parsed_size, room_for_a_worker

pytestmark = pytest.mark.filterwarnings("ignore:Sending a large body:ResourceWarning")

# It leaves a worker the least room, which is 32 MiB.
TIGHT = {"limits": {"max_memory_bytes": "64MiB"}}
HELLO = chat_stream(chunk({"content": "Hi"}))


def config_with(**top):
    return build_config({"upstreams": {"up": {"base_url": "http://up.test/v1"}}, **top})


def body_of(size, **fields):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * size}], **fields}).encode()


def post(proxy, body, path="/chat/completions", **headers):
    return proxy.post(path, content=body, headers={"content-type": "application/json", **headers})


def assert_refused(reply):
    error = reply.json()["error"]
    assert (reply.status_code, error["code"], reply.headers["retry-after"]) == (503, "limit_exceeded", "1")
    assert "limits.max_memory_bytes" in error["message"]
    assert "x-should-retry" not in reply.headers


@contextmanager
def an_open_turn(upstream, proxy, size):
    release = threading.Event()
    upstream.script = lambda up: (arrived.set(), release.wait(PATIENCE), up.stream(HELLO))
    arrived = threading.Event()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(post, proxy, body_of(size))
        assert arrived.wait(PATIENCE)
        upstream.streams(HELLO)
        try:
            yield
        finally:
            release.set()
        assert reply.result().status_code == 200
    eventually(lambda: proxy.service.in_flight.used == 0)


LARGE = body_of(4 * MIB)
FORMS = {
    "plain": lambda proxy: post(proxy, LARGE),
    "chunked": lambda proxy: post(proxy, iter([LARGE])),
    "compressed": lambda proxy: post(proxy, gzip.compress(LARGE), **{"content-encoding": "gzip"}),
    "many values": lambda proxy: post(proxy, body_of(1, x=[[]] * 100_000)),
    "routed": lambda proxy: post(proxy, LARGE, "/embeddings"),
    "form": lambda proxy: post(proxy, LARGE, "/audio/transcriptions", **{"content-type": "multipart/form-data"}),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_request_that_does_not_fit_is_refused_until_there_is_room(upstream, start_proxy, form):
    proxy = start_proxy(TIGHT, aliases={"other": "m"})
    with an_open_turn(upstream, proxy, 9 * MIB):
        assert_refused(FORMS[form](proxy))
        assert len(upstream.bodies) == 1
    assert FORMS[form](proxy).status_code == 200


def test_a_request_above_the_bound_is_served_alone_and_beside_small_ones(upstream, start_proxy):
    proxy = start_proxy(TIGHT)
    with an_open_turn(upstream, proxy, 20 * MIB):
        assert post(proxy, body_of(1000)).status_code == 200
        assert_refused(post(proxy, LARGE))


@pytest.mark.parametrize(
    "script",
    [
        lambda up: up.stream(chat_stream(*[chunk({"content": "y" * 4000})] * 1000)),
        lambda up: up.reply({"choices": [{"message": {"content": "y" * 4 * MIB}, "finish_reason": "stop"}]}),
        lambda up: up.reply({"error": {"message": "y" * 4 * MIB}}, 400),
    ],
    ids=["stream", "whole", "error"],
)
def test_what_a_reply_holds_counts(upstream, start_proxy, script):
    proxy = start_proxy(TIGHT)
    with an_open_turn(upstream, proxy, 9 * MIB):
        upstream.script = script
        assert_refused(post(proxy, body_of(1)))
    assert post(proxy, body_of(1)).status_code in (200, 400)


def test_a_thousand_ordinary_turns_fit_by_default():
    in_flight = InFlight(config_with())
    body = json.dumps({"messages": [{"role": "user", "content": "Some words. " * 80}] * 30}).encode()
    for _ in range(1000):
        claim = Claim(in_flight)
        claim.hold_request(parsed_size(body, 64 * MIB))
        claim.hold_reply(24 << 10)
    assert 100 * MIB < in_flight.used < room_for_a_worker(config_with())


def test_a_history_from_the_store_counts(upstream, start_proxy):
    upstream.streams(HELLO)
    proxy = start_proxy(TIGHT, quirks={"responses": "bridge"})
    first = proxy.post("/responses", json={"model": "m", "input": "x" * 3 * MIB}).json()
    with an_open_turn(upstream, proxy, 9 * MIB):
        assert_refused(proxy.post("/responses", json={"input": "Go on.", "previous_response_id": first["id"]}))


async def test_only_one_worker_at_a_time_passes_its_share(tmp_path, monkeypatch):
    monkeypatch.setenv(SHARED_FOLDER_VARIABLE, str(tmp_path))
    one, other = (Claim(InFlight(config_with(**TIGHT))) for _ in range(2))
    one.hold_request(100 * MIB)
    with pytest.raises(ToolstitchError, match="max_memory_bytes"):
        other.hold_request(100 * MIB)
    one.release()
    other.hold_request(100 * MIB)
    other.release()


def test_ended_requests_are_freed_before_their_room_is_given_away(upstream, start_proxy):
    proxy = start_proxy(TIGHT)
    gc.disable()
    try:
        with an_open_turn(upstream, proxy, 9 * MIB):
            (ended,) = map(weakref.ref, proxy.service.relays)
        with an_open_turn(upstream, proxy, 9 * MIB):
            assert ended() is None
    finally:
        gc.enable()


def test_the_workers_divide_what_their_processes_and_the_store_leave():
    rooms = [room_for_a_worker(config_with(server={"workers": count})) // MIB for count in (1, 2, 4)]
    assert rooms == [314, 69, 32]
    assert room_for_a_worker(config_with(store="redis://localhost")) == 400 * MIB


@pytest.mark.parametrize("ensure_ascii", [True, False])
@pytest.mark.parametrize(("character", "mib"), [("a", 2), ("\u2014", 4), ("\U0001f600", 6)])
def test_one_wide_character_widens_a_whole_string(character, mib, ensure_ascii):
    body = json.dumps([character + "x" * MIB], ensure_ascii=ensure_ascii).encode()
    assert int(parsed_size(body, 64 * MIB) / MIB) == mib


@pytest.mark.parametrize("value", [b"[]", b"0", b'{"":0}'])
def test_a_short_body_of_many_values_is_never_taken_for_text(value):
    body = b"[%b]" % b",".join([value] * 100_000)
    sizes = [parsed_size(body, 64 * MIB) for _ in range(50)]
    assert min(sizes) > 100_000 * 96
