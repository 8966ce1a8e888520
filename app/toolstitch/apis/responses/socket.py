"""Responses over a WebSocket: a client's frames as HTTP requests, their replies as frames, and the history between."""

import re
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from toolstitch.apis.responses.request import COMPACTION, input_items
from toolstitch.apis.responses.response import BRIDGED_PREFIX, new_response
from toolstitch.base import sse
from toolstitch.base.errors import ToolstitchError, bad_request, quoted
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, dumps, loads, object_in, without
from toolstitch.base.upstream_errors import status_error
from toolstitch.model.provenance import MARK_PREFIX

ROUTE = ("responses",)
# Codex's idle timer counts messages, and no pings.
_KEEPALIVE = b'{"type":"keepalive"}'
_is_lane = re.compile(r"[A-Za-z0-9_.-]{1,256}").fullmatch
_NOT_FIELDS = ("type", "stream_id", "generate", "previous_response_id", "input")
_ENDINGS = (b"response.completed", b"response.incomplete", b"response.failed")
_BEGINNINGS = (b"response.created", b"response.queued", b"response.in_progress")
_NEED_NO_ID = ("message", "function_call", "custom_tool_call")
_BETA = b"openai-beta"
_NO_USAGE: Json = {
    "input_tokens": 0,
    "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
    "output_tokens": 0,
    "output_tokens_details": {"reasoning_tokens": 0},
    "total_tokens": 0,
}

_MOST_LANES = 256
_MOST_UNSTORED_IDS = 16384
# What a frame or a response takes in memory beside its text.
_OVERHEAD = 512


def without_beta(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """A handshake's headers without the beta that asks for this protocol."""
    kept = []
    for name, value in headers:
        if name == _BETA:
            value = b",".join(beta for beta in value.split(b",") if b"responses_websockets" not in beta).strip()
        if value or name != _BETA:
            kept.append((name, value))
    return kept


@dataclass(slots=True)
class Command:
    """One frame of the client. Its parts are kept as text, which takes far less memory while it waits."""

    lane: str = ""
    # Only a `response.create` waits for the earlier ones in its lane.
    is_in_order: bool = False
    error: ToolstitchError | None = None
    generates: bool = True
    asks_to_store: bool = True
    previous_id: str = ""
    # The input as a list's inside, and the other fields as an object.
    items: bytes = b""
    fields: bytes = b"{}"
    has_input: bool = False

    @property
    def size(self) -> int:
        return _OVERHEAD + len(self.previous_id) + len(self.items) + len(self.fields)


def read_command(frame: bytes, is_text: bool) -> Command | None:
    """What a frame asks for, or why it is refused. None if it needs no answer."""
    command = Command()
    try:
        event = _event_in(frame, is_text)
        command.lane = _lane_of(event)
        # Codex says so after a turn.
        if event.get("type") == "response.processed":
            return None
        if event.get("type") != "response.create":
            message = f"The event type {quoted(event.get('type'))} is not supported. Send `response.create`."
            raise bad_request(message, "type")
        command.is_in_order = True
        _read_request(command, event)
    except ToolstitchError as error:
        # Its traceback would keep the parsed frame alive.
        command.error = bad_request(error.message, error.param, error.code)
    except RecursionError:
        command.error = bad_request("The request is nested too deeply.")
    return command


def _event_in(frame: bytes, is_text: bool) -> Json:
    if not is_text:
        raise bad_request("The frame is binary. Send each event as JSON in a text frame.")
    try:
        event = loads(frame)
    except ValueError as problem:
        raise bad_request(f"The frame is not JSON: {problem}.") from None
    if not isinstance(event, dict):
        raise bad_request("The frame must be a JSON object.")
    return event


def _lane_of(event: Json) -> str:
    lane = event.get("stream_id")
    if lane is not None and not _is_lane(as_str(lane)):
        message = "`stream_id` must be 1 to 256 letters, digits, underscores, hyphens or periods."
        raise bad_request(message, "stream_id", "invalid_stream_id")
    return as_str(lane)


def _read_request(command: Command, event: Json) -> None:
    if event.get("background"):
        raise bad_request("`background` is not supported over a WebSocket.", "background", "unsupported_parameter")
    if not isinstance(event.get("previous_response_id"), str | None):
        raise bad_request("`previous_response_id` must be a string.", "previous_response_id")
    if not isinstance(event.get("generate"), bool | None):
        raise bad_request("`generate` must be true or false.", "generate")
    command.generates = event.get("generate") is not False
    command.asks_to_store = command.generates and event.get("store") is not False
    command.previous_id = as_str(event.get("previous_response_id"))
    command.has_input = event.get("input") is not None
    command.items = dumps(input_items(event))[1:-1]
    command.fields = dumps(without(event, *_NOT_FIELDS) | {"stream": True})


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """What one response added to its conversation: its input and its output, as a list's inside."""

    response_id: str
    items: bytes


@dataclass(frozen=True, slots=True)
class History:
    """A conversation: a response that is stored elsewhere, if any, and the steps after it that only we know."""

    stored_id: str = ""
    steps: tuple[Step, ...] = ()

    def request_body(self, command: Command) -> list[bytes]:
        """The pieces of the HTTP request that goes on from here."""
        body = [command.fields[:-1]]
        if self.stored_id:
            body.append(b',"previous_response_id":' + dumps(self.stored_id))
        runs = [run for run in (*(step.items for step in self.steps), command.items) if run]
        if runs or command.has_input:
            body += [b',"input":[', *[piece for run in runs for piece in (b",", run)][1:], b"]"]
        return [*body, b"}"]


class UnstoredIds:
    """The ids of the latest responses that nobody has stored, from all of a process's connections.

    Some upstreams would answer for such an id as if nothing had come before.
    """

    def __init__(self) -> None:
        # An id is an upstream's text, of any length.
        self._hashes: OrderedDict[int, None] = OrderedDict()

    def __contains__(self, response_id: str) -> bool:
        return hash(response_id) in self._hashes

    def note(self, response_id: str, may_be_stored: bool) -> None:
        self._hashes.pop(hash(response_id), None)
        if not may_be_stored:
            self._hashes[hash(response_id)] = None
        if len(self._hashes) > _MOST_UNSTORED_IDS:
            self._hashes.popitem(last=False)


class Conversations:
    """One connection's memory: the latest conversation of each lane, as far as nobody else has stored it."""

    def __init__(self, unstored: UnstoredIds) -> None:
        self.size = 0
        self._by_lane: dict[str, History] = {}
        self._unstored = unstored

    def before(self, command: Command) -> History:
        """The conversation that a command continues. An unknown id is left to the store or the upstream."""
        if not command.previous_id:
            return History()
        for history in (self._by_lane.get(command.lane, History()), *self._by_lane.values()):
            for at in range(len(history.steps), 0, -1):
                if history.steps[at - 1].response_id == command.previous_id:
                    return History(history.stored_id, history.steps[:at])
        if command.previous_id in self._unstored:
            message = (
                f"The previous response {quoted(command.previous_id)} was not stored, and is not in this connection's "
                "memory. It failed, or was another connection's, or its lane went on to another conversation, or "
                "limits.max_memory_bytes was reached. Send the whole history."
            )
            raise bad_request(message, "previous_response_id", "previous_response_not_found")
        return History(command.previous_id)

    def remember(self, command: Command, before: History, response: Json) -> None:
        """Add a response as the client got it. One that is stored needs no memory, and is continued by its id."""
        response_id, output = as_str(response.get("id")), dicts(response.get("output"))
        self._unstored.note(response_id, may_be_stored=command.asks_to_store)
        # Most servers that store nothing take `store` all the same, and leave it out of their response.
        is_stored = command.asks_to_store and response.get("store") is True
        if is_stored or response.get("status") == "failed":
            return
        if not response_id.startswith(BRIDGED_PREFIX):
            output = _without_unstored_reasoning(output)
        said = dumps(output)[1:-1]
        if any(item.get("type") == COMPACTION for item in output):
            # It stands for all that came before it.
            history = History("", (Step(response_id, said),))
        else:
            step = Step(response_id, b",".join([run for run in (command.items, said) if run]))
            history = History(before.stored_id, (*before.steps, step))
        # The lane that was used longest ago comes first.
        self._by_lane.pop(command.lane, None)
        self._by_lane[command.lane] = history
        if len(self._by_lane) > _MOST_LANES:
            del self._by_lane[next(iter(self._by_lane))]
        self._weigh()

    def forget(self, lane: str) -> None:
        self._by_lane.pop(lane, None)
        self._weigh()

    def clear(self) -> None:
        self._by_lane.clear()
        self._weigh()

    def _weigh(self) -> None:
        histories = self._by_lane.values()
        steps = {step for history in histories for step in history.steps}
        self.size = sum([_OVERHEAD + len(step.response_id) + len(step.items) for step in steps])
        self.size += sum([_OVERHEAD + len(history.stored_id) + 8 * len(history.steps) for history in histories])


def _without_unstored_reasoning(output: list[Json]) -> list[Json]:
    """OpenAI refuses reasoning that is only an id if it stored none, and then the ids of the items that followed."""
    kept = [item for item in output if not _is_only_an_id(item)]
    if len(kept) == len(output):
        return output
    return [without(item, "id") if item.get("type") in _NEED_NO_ID else item for item in kept]


def _is_only_an_id(item: Json) -> bool:
    is_a_mark = as_str(item.get("id")).startswith(MARK_PREFIX)
    return item.get("type") == "reasoning" and not (is_a_mark or item.get("encrypted_content") or item.get("content"))


def warm_up_stream(request: Json, now: float) -> bytes:
    """The reply to `generate: false`, which no upstream is asked for."""
    response = new_response(request)
    response.update(object="response", created_at=int(now), model=as_str(request.get("model")), output=[], store=False)
    ended = {"status": "completed", "completed_at": int(now), "usage": _NO_USAGE}
    events: list[Json] = [
        {"type": "response.created", "sequence_number": 0, "response": {**response, "status": "in_progress"}},
        {"type": "response.completed", "sequence_number": 1, "response": {**response, **ended}},
    ]
    return b"".join([sse.named_frame(event["type"], dumps(event)) for event in events])


class ReplyFrames:
    """Turns the HTTP reply to one command into frames, of which exactly one ends it."""

    def __init__(self, command: Command) -> None:
        # Gets the finished response, before the client does.
        self.on_response: Callable[[Json], None] | None = None
        self.has_ended = False
        self._previous_id = command.previous_id
        self._tail = b',"stream_id":"%b"}' % command.lane.encode() if command.lane else b""

    def of_stream(self, data: bytes) -> list[bytes]:
        """`data` is whole events, as our own writer spells them."""
        frames = []
        for block in data.split(b"\n\n"):
            head, _, event = block.partition(b"\ndata: ")
            name = head.removeprefix(b"event: ")
            if block.startswith(b":"):
                frames.append(self.heartbeat())
            elif name in _ENDINGS or (self._previous_id and name in _BEGINNINGS):
                frames.append(self._of_response(name, loads(event)))
            # `response.failed` follows an `error`, and clients would take it for the next response's ending.
            elif event and name != b"error":
                frames.append(self._in_lane(event))
        return frames

    def of_refusal(self, status: int, body: bytes, headers: dict[str, str]) -> bytes:
        """An HTTP error as an event. Codex reads the headers beside the error, and the SDKs inside it."""
        self.has_ended = True
        error = status_error(status, body).to_dict()
        # Codex cannot read a code that is a number, and would wait for another ending.
        error.update(code=None if error["code"] is None else str(error["code"]), headers=headers)
        event: Json = {"type": "error", "status": status, "error": error, "headers": headers}
        if report := as_dict(object_in(body.decode(errors="replace"))).get("toolstitch"):
            event["toolstitch"] = report
        return self._in_lane(dumps(event))

    def of_error(self, error: ToolstitchError) -> bytes:
        return self.of_refusal(error.status, dumps({"error": error.to_dict()}), {})

    def heartbeat(self) -> bytes:
        return self._in_lane(_KEEPALIVE)

    def _of_response(self, name: bytes, event: Json) -> bytes:
        response = event["response"]
        if self._previous_id:
            response["previous_response_id"] = self._previous_id
        if name in _ENDINGS:
            self.has_ended = True
            if self.on_response:
                self.on_response(response)
        return self._in_lane(dumps(event))

    def _in_lane(self, event: bytes) -> bytes:
        return event.rstrip()[:-1] + self._tail if self._tail else event
