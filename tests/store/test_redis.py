"""Two proxy processes that share a real Redis."""

import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.support.process import program, serving
from tests.support.streams import call, chat_stream, chunk
from tests.support.upstream import PATIENCE, eventually
from toolstitch.config.document import ConfigError

SIGNED = {"google": {"thought_signature": "U0lH"}}


@contextmanager
def redis_at(socket_path, *options):
    command = [program("redis-server"), "--port", "0", "--unixsocket", socket_path, "--save", "", *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=socket_path.parent) as process:
        try:
            eventually(socket_path.exists)
            yield
        finally:
            process.terminate()


def post(served, path, **body):
    return httpx.post(f"{served.base_url}/{path}", json={"model": "m", **body}, timeout=PATIENCE)


@pytest.fixture
def shared(upstream, tmp_path_factory):
    program("redis-server")
    socket_path = tmp_path_factory.mktemp("r") / "s"
    upstream.streams(chat_stream(chunk({"content": "Hi"}), call("{}", "now", id="c1", extra_content=SIGNED)))
    flags = ("--upstream", upstream.url, "--profile", "gemini", "--store", f"unix://{socket_path}")
    with serving(*flags) as one, serving(*flags) as other:
        yield one, other, socket_path


def test_turn_memory_and_responses_are_shared(upstream, shared):
    one, other, socket_path = shared
    with redis_at(socket_path):
        message = post(one, "chat/completions", messages=[]).json()["choices"][0]["message"]
        del message["tool_calls"][0]["extra_content"]
        post(other, "chat/completions", messages=[message])
        assert upstream.requests[-1].json["messages"][0]["tool_calls"][0]["extra_content"] == SIGNED

        first = post(one, "responses", input="Go.").json()
        assert httpx.get(f"{other.base_url}/responses/{first['id']}").json() == first
        assert post(other, "responses", previous_response_id=first["id"], input="More.").is_success
        assert [each["role"] for each in upstream.requests[-1].json["messages"]] == [
            "user",
            "assistant",
            "tool",
            "user",
        ]


def test_without_redis_only_what_needs_it_fails_and_it_recovers(shared):
    one, _, socket_path = shared
    with redis_at(socket_path):
        first = post(one, "responses", input="Go.").json()
    history = [{"role": "assistant", "tool_calls": [{"id": "c1", "function": {"name": "now"}}]}]
    assert post(one, "chat/completions", messages=history, stream=True).text.endswith("[DONE]\n\n")
    assert post(one, "responses", input="Go.").json()["status"] == "completed"
    refused = post(one, "responses", previous_response_id=first["id"], input="More.")
    assert (refused.status_code, refused.json()["error"]["code"]) == (503, "store_unavailable")
    assert one.log("the store is unavailable")
    with redis_at(socket_path):
        again = post(one, "responses", input="Go.").json()
        assert post(one, "responses", previous_response_id=again["id"], input="More.").is_success


@pytest.mark.parametrize(
    ("options", "suffix", "cause"),
    [
        (("--requirepass", "right"), "?password=SECRET", "authentication"),
        (("--requirepass", "right"), "", "authentication"),
        (("--rename-command", "GETEX", ""), "", "command"),
        ((), "-elsewhere", "connection"),
    ],
)
def test_a_failure_shows_at_start_with_its_cause_and_is_counted(
    start_proxy, tmp_path_factory, caplog, options, suffix, cause
):
    socket_path = tmp_path_factory.mktemp("r") / "s"
    with redis_at(socket_path, *options):
        proxy = start_proxy({"store": f"unix://{socket_path}{suffix}"})
        counted = f'toolstitch_store_failures_total{{cause="{cause}"}}'
        assert f"{counted} 1.0" in proxy.get(f"{proxy.address}/metrics").text
        refused = proxy.post("responses", json={"model": "m", "previous_response_id": "resp_bridge_1", "input": "Go."})
        assert (refused.status_code, cause in refused.text) == (503, True)
        assert f"{counted} 1.0" not in proxy.get(f"{proxy.address}/metrics").text
    (logged,) = (record.fields for record in caplog.records if "the store cannot be used" in record.message)
    assert (logged["cause"], bool(logged["redis_message"]), "SECRET" in str(logged)) == (cause, True, False)


def test_an_unknown_option_in_the_url_stops_the_start(start_proxy):
    with pytest.raises(ConfigError, match="options after"):
        start_proxy({"store": "unix:///nowhere?database=1"})
