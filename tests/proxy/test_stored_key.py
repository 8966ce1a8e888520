"""An upstream that quotes the stored key does not show it to the client."""

import gzip
import html
import json
from urllib.parse import quote, quote_plus

import pytest

from tests.support.streams import ROLE, call, chat_stream, chunk, frame, responses_stream
from toolstitch.base.redaction import Secrets
from toolstitch.upstream.reply import with_errors_masked

KEY = "sk-HEAD/a+b=&c-TAIL"
SPELLINGS = [
    KEY,
    quote(KEY),
    quote_plus(KEY),
    quote_plus(KEY).replace("%2F", "%2f"),
    quote_plus(quote_plus(KEY)),
    KEY.replace("/", "\\/").replace("&", "\\u0026"),
    "".join(f"\\u{ord(each):04x}" for each in KEY),
    "".join(f"%{ord(each):02X}" for each in KEY),
    html.escape(KEY).replace("/", "&#x2F;"),
]
ERROR = {"message": f"Bad key {KEY}.", "code": KEY, "details": [{KEY: quote_plus(KEY)}]}
ASKED = {"model": "m", "messages": [], "input": "Go."}
ROUTES = [("chat/completions", "native"), ("responses", "native"), ("responses", "bridge"), ("embeddings", "native")]


def assert_hidden(reply):
    shown = f"{reply.headers.raw} {reply.text}"
    assert ("Bad key" in shown, "HEAD" in shown, "TAIL" in shown) == (True, False, False)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_goes_and_nothing_around_it(spelling):
    text, secrets = f"%20\\n\\/ {spelling}%26{spelling}\\u00e9".encode(), Secrets([f"Basic {KEY}"])
    assert secrets.redact(text) == text.replace(spelling.encode(), b"[redacted]")
    assert secrets.mask(text) == text.replace(spelling.encode(), b"*" * len(spelling))


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(("path", "mode"), [*ROUTES, ("models", "native")])
def test_an_http_error_keeps_its_status_and_loses_the_key(upstream, start_proxy, path, mode, zipped):
    body, headers = json.dumps({"error": ERROR}).encode(), {"www_authenticate": f"key={quote_plus(KEY)}"}
    if zipped:
        body, headers["content_encoding"] = gzip.compress(body), "gzip"
    upstream.script = lambda up: up.reply(body, 401, **headers)
    proxy = start_proxy(api_key=KEY, quirks={"responses": mode})
    reply = proxy.get(path) if path == "models" else proxy.post(path, json=ASKED)
    assert_hidden(reply)
    assert (reply.status_code, reply.json()["error"]["message"]) == (401, "Bad key [redacted].")
    assert upstream.requests[0].headers["accept-encoding"] == "identity"


def test_a_message_that_is_cut_short_shows_no_part_of_the_key(upstream, start_proxy):
    upstream.script = lambda up: up.reply(f"Bad key {'.' * 482}{KEY}".encode(), 500, "text/plain")
    assert_hidden(start_proxy(api_key=KEY, quirks={"responses": "bridge"}).post("responses", json=ASKED))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("path", "mode"), ROUTES)
def test_an_error_inside_a_stream_loses_the_key(upstream, start_proxy, path, mode, stream):
    body = ROLE + chunk({"content": "Hi"}) + frame({"error": ERROR})
    if (path, mode) == ("responses", "native"):
        body = responses_stream({"type": "response.failed", "response": {"status": "failed", "error": ERROR}})
    upstream.streams(body)
    assert_hidden(start_proxy(api_key=KEY, quirks={"responses": mode}).post(path, json={**ASKED, "stream": stream}))


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("path", ["chat/completions", "responses", "embeddings"])
def test_an_error_with_the_status_200_loses_the_key(upstream, start_proxy, path, background):
    upstream.script = lambda up: up.reply({"id": "r", "object": "response", "status": "failed", "error": ERROR})
    assert_hidden(start_proxy(api_key=KEY).post(path, json={**ASKED, "background": background}))


@pytest.mark.parametrize("path", ["chat/completions", "completions"])
def test_a_placeholder_key_stays_in_what_the_model_says(upstream, start_proxy, path):
    upstream.streams(chat_stream(call('{"run":"ollama list"}', "sh", id="c1", index=0)))
    assert "ollama list" in start_proxy(api_key="ollama").post(path, json={**ASKED, "stream": True}).text


@pytest.mark.parametrize(("padding", "step"), [(0, 1), (0, 7), (0, 999), *((65_500 + n, 65_560) for n in (0, 9, 18))])
async def test_an_error_is_masked_wherever_the_reads_end(padding, step):
    body = f'event: error\ndata: {{"message": "{"." * padding}{KEY}"}}\n\n'.encode()

    async def reads():
        for at in range(0, len(body), step):
            yield body[at : at + step]

    masked = b"".join([data async for data in with_errors_masked(reads(), Secrets([KEY]))])
    assert masked == body.replace(KEY.encode(), b"*" * len(KEY))
