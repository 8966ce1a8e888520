"""Server-sent events that carry JSON: bytes to events and back.

The reader also takes what upstreams send in place of SSE: data lines with no blank line between them, JSON lines,
and one whole JSON body.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Final

import orjson

from toolstitch.base import jsonio
from toolstitch.base.errors import ToolstitchError, over_limit
from toolstitch.base.jsonio import Json

DONE: Final = object()
DONE_FRAME = b"data: [DONE]\n\n"
COMMENT_FRAME = b": keep-alive\n\n"

# The event's name, its parsed data (or DONE), and its own bytes where they are fit to forward as one line.
Event = tuple[bytes, Any, bytes | None]

_BOM = b"\xef\xbb\xbf"
_FIELDS = (b"data:", b"event:")
_PINGS = (b"ping", b"keepalive", b"keep-alive", b"heartbeat")
# As numbers, which `in` finds several times faster than it does bytes.
_LF: Final = 10
_CR: Final = 13
_BRACE: Final = 123
_TELLING_KEYS = frozenset(("choices", "type", "error", "output", "usage"))
_ERROR_NAME_ENDINGS = (b"Exception", b"exception", b"Error", b"_error")
# A line break in a name would forge an event.
is_event_name = re.compile(r"[\x21-\x7e]{1,200}").fullmatch
_match_head = re.compile(rb"(?:event: ([\w.]+)\n)?").fullmatch
_match_field = re.compile(rb"([A-Za-z][\w.-]*):(.*)").fullmatch
_find_event_key = re.compile(rb'data:\s*\{|"(?:choices|delta|content|arguments|tool_calls|partial_json)"\s*:').search

# Takes an event's text, the event and its bytes.
Take = Callable[[str, Json, bytes | None], None]


class EventReader:
    """Turns a reply's bytes into events, wherever its reads are cut."""

    def __init__(self, max_event_bytes: int) -> None:
        self._limit = max_event_bytes
        self._partial: list[bytes] = []
        self._partial_size = 0
        self._after_cr = False
        self._name = b""
        self._lines: list[bytes] = []
        self._lines_size = 0
        self._unframed = False
        # A block named an event that may carry a call, and ended with no data. Some servers send that in the next.
        self._owes_data = False
        # The last event, until a blank line shows that no `event:` line follows its data.
        self._unnamed: Event | None = None
        self._is_between_events = True
        # What stood before the last block's `data: `, and the ordinary name that it gave.
        self._head = b""
        self._head_name: bytes | None = b""

    @property
    def pending_bytes(self) -> int:
        """The size of the event that is still arriving."""
        return self._partial_size + self._lines_size

    def feed(self, data: bytes) -> Iterator[Event]:
        """Nearly every event is one block in the usual form. Only the others are read line by line."""
        if _CR in data or len(data) > self._limit or jsonio.may_hold_long_number(data):
            yield from self._feed_lines(data)
            return
        blocks = data.split(b"\n\n")
        rest = blocks.pop()
        for block in blocks:
            head, _, line = block.partition(b"data: ")
            if head != self._head:
                self._head, self._head_name = head, _ordinary_name(head)
            if self._is_between_events and self._head_name is not None and line and _LF not in line:
                try:
                    value = orjson.loads(line) if line[0] == _BRACE else None
                except orjson.JSONDecodeError:
                    value = None
                if value is not None:
                    yield self._head_name, value, line
                    continue
                if line == b"[DONE]":
                    yield self._head_name, DONE, None
                    continue
            yield from self._feed_lines(block + b"\n\n")
        if rest:
            yield from self._feed_lines(rest)

    def _feed_lines(self, data: bytes) -> Iterator[Event]:
        for line in self._split(data):
            if not (line or self._lines):
                if self._name and not self._unnamed and _may_name_part_of_a_call(self._name):
                    self._owes_data = True
                if self._unnamed and (late := self._end_block()):
                    yield late
                self._name = b""
                continue
            if self._owes_data and line.startswith(b"event:"):
                raise ToolstitchError("upstream_invalid", "An event has a name, but its data is lost.")
            if self._unnamed and line.startswith(b"data:"):
                # With no blank lines, an `event:` line goes with the data after it.
                unnamed, self._unnamed = self._unnamed, None
                if not _speaks_for_itself(unnamed[1]):
                    yield unnamed
            if not self._lines and line.startswith(b"data: {"):
                line = line[6:]
                event = self._first_line(line)
            elif not self._lines and line.startswith(b"event: ") and b"{" not in line:
                self._name = line[7:].strip()
                continue
            else:
                if self._unframed and self._lines and line.startswith(_FIELDS):
                    yield from filter(None, [self._flush()])
                event = self._line(line)
            if event and not event[0] and line[:1] != b"[":
                self._unnamed = event
                if not _speaks_for_itself(event[1]):
                    continue
            if event:
                yield event
        if self._partial_size + self._lines_size > self._limit:
            raise self._too_large()
        is_in_a_block = self._partial or self._lines or self._name or self._unnamed
        self._is_between_events = not (is_in_a_block or self._after_cr or self._unframed or self._owes_data)

    def close(self) -> Iterator[Event]:
        """The body has ended: the last event needs no line end, but it must be whole."""
        was_cut = bool(self._partial)
        yield from self._feed_lines(b"\n\n" if self._after_cr else b"\n")
        if self._lines:
            yield from filter(None, [self._flush(was_cut)])
        if self._unnamed and (late := self._end_block()):
            yield late

    def _end_block(self) -> Event | None:
        """The last event again, under the name that came after it, if that changes its meaning."""
        assert self._unnamed
        (_, value, raw), self._unnamed = self._unnamed, None
        event = _named(self._name, value, raw)
        if event[0] == b"error" or not _speaks_for_itself(value):
            return event
        return None

    def _split(self, data: bytes) -> list[bytes]:
        if not data:
            return []
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data[-1:] == b"\r"
        if _CR in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        lines = data.split(b"\n")
        rest = lines.pop()
        if lines and self._partial:
            lines[0] = b"".join((*self._partial, lines[0]))
            self._partial, self._partial_size = [], 0
        if rest:
            self._partial.append(rest)
            self._partial_size += len(rest)
        return lines

    def _line(self, line: bytes) -> Event | None:
        line = line.removeprefix(_BOM).strip()
        if self._lines and self._unframed:
            self._keep(line)
            return None
        if not line:
            return self._flush() if self._lines else None
        if not line.startswith((b"data:", b"error:", b"{", b"[")) and _is_damaged(line):
            # SSE says to ignore it, but then a call would lose a fragment and still parse.
            raise ToolstitchError("upstream_invalid", "A line holds part of an event, but does not start with `data:`.")
        if line.startswith(b"data:"):
            if not self._lines:
                return self._first_line(line[5:].lstrip())
            self._keep(line[5:])
        elif line.startswith(b"error:") and not self._lines:
            self._name = b"error"
            return self._first_line(line[6:].lstrip())
        elif line.startswith(b"event:"):
            self._name = line[6:].strip()
        elif line[0] in b"{[" and not self._lines:
            self._unframed = True
            return self._first_line(line)
        return None

    def _first_line(self, data: bytes) -> Event | None:
        # A whole JSON value cannot be continued, so it need not wait for a blank line that may never come.
        if len(data) > self._limit:
            raise self._too_large()
        try:
            return self._event(DONE, None) if data == b"[DONE]" else self._event(jsonio.loads(data), data)
        except ValueError:
            pass
        try:
            return self._event(jsonio.loads(data, allow_nan=True), None)
        except ValueError:
            if data and (self._name not in _PINGS or _holds_part_of_an_event(data)):
                self._keep(data)
            return None

    def _keep(self, data: bytes) -> None:
        self._lines.append(data)
        self._lines_size += len(data) + 1
        if self._lines_size > self._limit:
            raise self._too_large()

    def _flush(self, was_cut: bool = False) -> Event | None:
        data = b"\n".join(self._lines)
        self._lines, self._lines_size = [], 0
        try:
            return self._event(jsonio.loads(data, allow_nan=True), None)
        except ValueError as problem:
            if self._name == b"error":
                return self._event(data.decode(errors="replace"), None)
            if self._name in _PINGS and not _holds_part_of_an_event(data):
                self._name = b""
                return None
            if was_cut:
                raise ToolstitchError("upstream_truncated", "The body ended inside an event.") from None
            raise ToolstitchError("upstream_invalid", f"An event is not JSON: {problem}.") from None

    def _event(self, value: Any, raw: bytes | None) -> Event:
        name, self._name, self._unframed = self._name, b"", False
        self._owes_data = False
        return _named(name, value, raw) if name else (name, value, raw)

    def _too_large(self) -> ToolstitchError:
        return over_limit("An event's size", "max_event_bytes", self._limit)


def _ordinary_name(head: bytes) -> bytes | None:
    """The name in an `event:` line, which may be absent. None for a ping's or an error's, and for any other line."""
    found = _match_head(head)
    name = found.groups(b"")[0] if found else None
    return None if name is None or name in _PINGS or name.endswith(_ERROR_NAME_ENDINGS) else name


def _named(name: bytes, value: Any, raw: bytes | None) -> Event:
    """Give every kind of failure the name `error`, and take the data out of a mere ping."""
    if name in _PINGS and _is_small_talk(value):
        return name, None, None
    if name.endswith(_ERROR_NAME_ENDINGS) and b"." not in name:
        return b"error", value, raw
    return name, value, raw


def _may_name_part_of_a_call(name: bytes) -> bool:
    """Or the limit that cut one, in an API that sends no second copy. The name itself may be cut."""
    return any(whole.startswith(name) for whole in (b"content_block_delta", b"content_block_start", b"message_delta"))


def _is_small_talk(value: Any) -> bool:
    if _speaks_for_itself(value) or isinstance(value, list):
        return False
    fields = jsonio.as_dict(value).items()
    is_bad_news = any(key.startswith("err") or field in ("error", "failed") for key, field in fields)
    return not (is_bad_news or any(isinstance(field, dict | list) for _, field in fields))


def _speaks_for_itself(value: Any) -> bool:
    """Whether an event can be read before its name is known."""
    return value is DONE or (type(value) is dict and not _TELLING_KEYS.isdisjoint(value))


def _is_damaged(line: bytes) -> bool:
    return _holds_part_of_an_event(line) and not _is_field_of_its_own(line)


def _is_field_of_its_own(line: bytes) -> bool:
    """Whether a line is an unknown field with whole JSON that is no event, such as a trace."""
    field = _match_field(line)
    if field is None or _find_event_key(field[2]):
        return False
    try:
        value = jsonio.loads(field[2])
    except ValueError:
        return False
    return field[1].lower().startswith(b"x-") or not _speaks_for_itself(value)


def _holds_part_of_an_event(line: bytes) -> bool:
    if _find_event_key(line):
        return True
    if line.startswith(b":"):
        # A comment may hold JSON of its own, such as a gateway's costs, but not the end of something else.
        return line.endswith(b"}") and line.count(b"}") > line.count(b"{")
    return b'{"' in line or b'"}' in line


def frame(data: bytes) -> bytes:
    return b"data: %b\n\n" % data


def named_frame(name: str, data: bytes) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (name.encode(), data)


def escape_line_breaks(frames: bytes) -> bytes:
    """Escape the characters that are legal inside JSON but that some clients split lines on."""
    if frames.isascii():
        return frames
    for raw, escaped in ((b"\xe2\x80\xa8", rb"\u2028"), (b"\xe2\x80\xa9", rb"\u2029"), (b"\xc2\x85", rb"\u0085")):
        # Looking for one byte is far faster than for three, and mostly finds none.
        if raw[-1] in frames:
            frames = frames.replace(raw, escaped)
    return frames


# A hole equals any value of its type. Its test is a builtin, so a whole pattern is compared with no Python call.
_HOLES = {
    kind: type("Hole", (), {"__eq__": type.__instancecheck__.__get__(kind)})() for kind in (str, int, float, list, dict)
}


def open_holes(holder: Json, keys: Iterable[str]) -> None:
    """Make an event the fast path's pattern: one that equals any event that differs only under these keys.

    `holder` is the event or a part of it. It must be a copy, since readers and writers change theirs in place.
    """
    for key in keys:
        if key in holder:
            holder[key] = _HOLES.get(type(holder[key]), holder[key])
