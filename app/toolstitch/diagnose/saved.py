"""Read a reply as people really save it: curl's output, JSON lines, a whole JSON body, or a capture."""

import gzip
import json
import re
import zlib
from typing import Any

from toolstitch.apis.registry import DEFAULT_API, api_of
from toolstitch.base import sse
from toolstitch.base.errors import ToolstitchError, bad_request
from toolstitch.base.jsonio import Json, as_dict, dicts, dumps, loads
from toolstitch.base.upstream_errors import error_in_body, status_error
from toolstitch.capture.format import VERSION_KEY, from_capture
from toolstitch.capture.replay import Saved, SavedAttempt
from toolstitch.model.api import Api
from toolstitch.model.context import Policy

_HTTP_HEAD = re.compile(rb"\s*HTTP/[\d.]+ (\d{3})[^\n]*\n(?:[^\r\n][^\n]*\n)*\r?\n")
# What `curl -v 2>&1` and a Markdown fence put around a body.
_NOISE = re.compile(rb"^(?:[{}] \[\d+ bytes data\]|```\w*|[*<>](?: .*)?)\r?(?:\n|\Z)", re.MULTILINE)
# curl's progress meter: its heading, and records that may land anywhere, even inside an event.
_METER = re.compile(
    rb"^ *% Total +% Received.*\n.*Dload.*\n|\r[ \d]{2}\d [ \d.kMGT]{39,43} (?:[ \d:dh-]{7,8} ){3}[ \d.kMGT]{5}",
    re.MULTILINE,
)
_ENDING = re.compile(rb"^(?:data: ?\[DONE\]|event: ?(?:response\.completed|message_stop))", re.MULTILINE)


def read_saved(data: bytes) -> Saved:
    body, status = _METER.sub(b"", as_utf8(data)), 200
    while head := _HTTP_HEAD.match(body):
        body, status = body[head.end() :], int(head.group(1))
    body = _NOISE.sub(b"", _unzipped(body))
    if status >= 300:
        return _one_reply(DEFAULT_API, b"", {"stream": True}, status_error(status, body))
    values = _json_values(body)
    only = as_dict(values[0]) if len(values) == 1 else {}
    if VERSION_KEY in only:
        return from_capture(only)
    if f'"{VERSION_KEY}":'.encode() in body:
        problem = "put each in a file of its own, and give their folder" if values else _json_problem(body)
        raise bad_request(f"The input is not JSON that holds one capture: {problem}.")
    if values and not only:
        body = b"".join(sse.frame(dumps(event)) for value in values for event in dicts(value) or [value])
    events = _events(body)
    api = next(filter(None, map(api_of, events)), None)
    if api is None and not any(error_in_body(dumps(event)) for event in events):
        what = "is empty" if not body.strip() else "holds no reply of a known API"
        raise bad_request(f"The input {what}. Save one with: curl -N URL ... > reply.sse")
    is_an_event = only.get("type") not in (None, "message") or any(
        "delta" in each for each in dicts(only.get("choices"))
    )
    is_whole = bool(only) and not is_an_event
    if (
        values
        and not is_whole
        and any(each.get("finish_reason") for event in events for each in dicts(event.get("choices")))
    ):
        # JSON lines have no place for it, so its absence is not the provider's fault.
        body += b"\n" + sse.DONE_FRAME
    return _one_reply(api or DEFAULT_API, body, _likely_request(events, streamed=not is_whole))


def reply_count(saved: Saved) -> int:
    """More than one if several were appended to one file. Only the first is read."""
    endings = _ENDING.findall(saved.attempts[0].body)
    return max(map(endings.count, set(endings)), default=1)


def _one_reply(api: Api, body: bytes, request: Json, failure: ToolstitchError | None = None) -> Saved:
    facts = api.facts(request)
    return Saved(api, facts, [SavedAttempt(api, facts, body, failure=failure)])


def as_utf8(data: bytes) -> bytes:
    data = _unzipped(data)
    encoding = json.detect_encoding(data)
    if encoding.startswith("utf-8"):
        return data.removeprefix(b"\xef\xbb\xbf")
    try:
        return data.decode(encoding).encode()
    except UnicodeError:
        raise bad_request(f"The input looks like {encoding.upper()} text, but is cut or damaged.") from None


def _unzipped(data: bytes) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error):
        raise bad_request("The input is gzip data that is cut or damaged.") from None


def _json_values(body: bytes) -> list[Any]:
    """The values, if the body is nothing but JSON, on however many lines."""
    values, decoder, space = [], json.JSONDecoder(), re.compile(r"[\s,]*")
    try:
        text, at = body.decode().strip(), 0
        while at < len(text):
            value, end = decoder.raw_decode(text, at)
            values.append(value)
            at = space.match(text, end).end()  # type: ignore[union-attr]
    except (ValueError, RecursionError):
        return []
    return values


def _events(body: bytes) -> list[Json]:
    reader, events = sse.EventReader(Policy().max_event_bytes), []
    try:
        for source in (reader.feed(body), reader.close()):
            for _, value, _ in source:
                events += dicts([value])
    except ToolstitchError as error:
        if not events and body.lstrip().startswith(b"{"):
            raise bad_request(f"The input is not JSON: {_json_problem(body)}.") from None
        if not events and b"data:" in body:
            raise bad_request(error.message) from None
    return events


def _json_problem(body: bytes) -> str:
    try:
        loads(body)
    except ValueError as problem:
        return str(problem)
    return "it is too large"


def _likely_request(events: list[Json], streamed: bool) -> Json:
    """What the reply shows of its request, so that nothing which was asked for is taken for a fault."""
    choices = [choice for event in events for choice in dicts(event.get("choices"))]
    finished = {str(choice.get("index")) for choice in choices if choice.get("finish_reason")}
    usage_apart = any(event.get("usage") and not event.get("choices") for event in events)
    response = next((as_dict(event.get("response")) or event for event in events), {})
    return {
        "stream": streamed,
        "n": len(finished),
        "stream_options": {"include_usage": usage_apart},
        "tools": response.get("tools"),
    }
