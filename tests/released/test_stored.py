"""What a release put in Redis, or gave a client to send back."""

import json
from contextlib import ExitStack
from functools import cache

import pytest

from tests.released.changes import expected
from tests.released.observe import each_recorded, recorded, refill, running_proxy, running_redis

ENTRIES = [(release, "stored", name) for release, name in each_recorded("stored")]
# One of the requests in stored.json needs only what it carries.
NEED_REDIS = [each for each in ENTRIES if each[2] != "encrypted-content"]
CARRIED = [each for each in ENTRIES if each not in NEED_REDIS]
CARRIED += [(release, "carried", name) for release, name in each_recorded("carried")]


@pytest.fixture(scope="module")
def proxies():
    """Gives the proxy for a release's requests, with the arguments for its store."""
    with ExitStack() as stack:
        yield cache(lambda release, *flags: stack.enter_context(running_proxy(release, *flags)))


@pytest.fixture(scope="module")
def store():
    with running_redis() as running:
        yield running


def what_was_recalled(answer):
    """What the upstream got of the conversation, or the client's answer if no upstream was asked."""
    if not answer["upstream_routes"]:
        return {"status": answer["status"], "body": answer["body"]}
    sent = answer["upstream_body"] or {}
    conversation = {key: sent.get(key) for key in ("model", "messages", "input", "previous_response_id")}
    return {"status": answer["status"], "routes": answer["upstream_routes"], **conversation}


def request_and_result(release, file, name):
    exchange = recorded(release, file)[name]
    return exchange["request"], expected(release, file, name, what_was_recalled(exchange["answer"]))


@pytest.mark.parametrize(("release", "file", "name"), NEED_REDIS)
def test_a_redis_entry_opens_whole(store, proxies, release, file, name):
    url, redis = store
    proxy, (request, then) = proxies(release, "--store", url), request_and_result(release, file, name)
    refill(redis, {})
    with_no_entries = what_was_recalled(proxy.ask(**request))
    assert with_no_entries != then, "the request does not need the entries"
    refill(redis, recorded(release, "redis"))
    # Feedback for a repeated request lapsed after five minutes. A call is now mended in its own turn, so it is ignored.
    assert what_was_recalled(proxy.ask(**request)) == (with_no_entries if name.startswith("feedback-") else then)


@pytest.mark.parametrize(("release", "file", "name"), CARRIED)
def test_packed_state_or_an_encoded_id_opens_whole(proxies, release, file, name):
    proxy, (request, then) = proxies(release), request_and_result(release, file, name)
    assert what_was_recalled(proxy.ask(**request)) == then
    foreign = json.loads(json.dumps(request).replace("toolstitch", "another"))
    assert what_was_recalled(proxy.ask(**foreign)) != then, "the request does not need what it carries"
