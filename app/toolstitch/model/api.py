"""What a wire format must provide. Each has one reader and one writer, so any client runs on any upstream."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, dumps, loads
from toolstitch.base.upstream_errors import mark_overflow
from toolstitch.model.call import Call, ToolAlias
from toolstitch.model.context import Context, MemoryBudget, Policy
from toolstitch.model.conversation import Conversation, Entry
from toolstitch.model.events import Block, Frame, TurnStart, Usage
from toolstitch.model.facts import RequestFacts
from toolstitch.model.provenance import Provenance, binds_its_signatures
from toolstitch.model.view import RequestView

Emit = Callable[[Frame], None]


def stamped(emit: Emit, provenance: Provenance) -> Emit:
    """`emit`, with each frame saying which attempt it is from. A sound turn's frames need not."""
    if not (provenance.number or provenance.fallback or provenance.has_feedback):
        return emit

    def stamp(frame: Frame) -> None:
        frame.provenance = provenance
        if frame.events and type(start := frame.events[0]) is TurnStart:
            provenance.reply_id = start.id
            # A gateway may be asked under a name that hides the model.
            provenance.binds = provenance.binds or binds_its_signatures(start.model)
        emit(frame)

    return stamp


class Reader(Protocol):
    """Reads one upstream reply, and emits frames. It raises where the reply has no safe reading.

    Its end has three steps: the last event is read, `judge` decides on every call, and `release` lets them go.
    """

    # The last event has been read.
    ended: bool
    # The id under which the upstream knows the reply.
    upstream_id: str

    @property
    def finished(self) -> bool:
        """The upstream has said that it is finished, though its last event has not come."""

    @property
    def has_started(self) -> bool:
        """It has emitted TurnStart."""

    @property
    def has_other_output(self) -> bool:
        """A hosted tool has run, or the model has answered with neither text nor a call: a refusal, audio, an image."""

    @property
    def promises_calls(self) -> bool:
        """The upstream's finish reason says that the turn has calls."""

    @property
    def calls(self) -> Sequence[Call]: ...

    @property
    def parts(self) -> Sequence[Block | Call]:
        """Every block and call, in the upstream's order."""

    @property
    def usage(self) -> Usage | None: ...

    def skim(self, event: Json, raw: bytes) -> bool:
        """The fast path: read an event that only repeats the last with other text. False leaves it unread."""

    def read(self, event: Json, raw: bytes | None, name: bytes) -> None: ...

    def read_end(self, saw_done: bool) -> None:
        """The body has ended, or `[DONE]` has come."""

    def end_early(self) -> None:
        """End as if the upstream had finished. Its error has held the rest of the reply."""

    def cut_by(self, choice: int) -> str:
        """LENGTH or FILTERED, if that ended the choice; else ""."""

    def add_text_calls(self, choice: int, found: Sequence[tuple[str, str]]) -> None:
        """Take the names and arguments of calls that were written as text."""

    def judge(self) -> None: ...

    def pump(self) -> None:
        """Emit what a wider gate lets out."""

    def abandon(self) -> None:
        """End every open block, and give up the places of the calls."""

    def release(self) -> Frame:
        """Emit the calls, and return the frame of TurnEnd."""


class Payload:
    """A request in one API: its JSON, its bytes and its facts. Each is made when it is first needed."""

    def __init__(self, api: "Api", json: Json, body: bytes = b"", facts: RequestFacts | None = None) -> None:
        self.api = api
        self._json: Json | None = json
        self._body = body
        self._facts = facts

    @property
    def json(self) -> Json:
        if self._json is None:
            parsed: Json = loads(self._body)
            self._json = parsed
        return self._json

    @property
    def body(self) -> bytes:
        if not self._body:
            self._body = dumps(self._json)
        return self._body

    @property
    def facts(self) -> RequestFacts:
        if self._facts is None:
            self._facts = self.api.facts(self.json)
        return self._facts

    def changed_to(self, json: Json) -> "Payload":
        """Itself if nothing has changed. Such a request goes up byte for byte, or prompt caches would miss."""
        return self if json is self._json else Payload(self.api, json)

    def shed(self) -> None:
        """Keep the bytes in place of the JSON, which takes several times their room."""
        self._body, self._json = self.body, None


class WriterContext:
    """What a writer knows of the client's request and of the turn."""

    def __init__(self, payload: Payload, policy: Policy, now: Callable[[], float]) -> None:
        self.payload = payload
        self.facts = payload.facts
        self.policy = policy
        self.budget = MemoryBudget(policy.max_held_bytes)
        # For the times that the upstream does not state. The core has no clock of its own.
        self.now = now
        # The client asked for compaction, and the reply is the model's summary.
        self.gets_a_summary = False
        # Another attempt may follow the one that is being read.
        self.may_be_rejected = False
        # The request's fields and tools that the upstream did not get.
        self.dropped: list[str] = []

    @property
    def request(self) -> Json:
        """Once a native request has gone up, this parses it again. So a sound turn reads only `facts`."""
        return self.payload.json


class Writer(Protocol):
    """Appends one API's bytes to `out`; for a client that asked for no stream, one JSON body. It rejects nothing."""

    out: list[bytes]
    # What had no form in this API.
    dropped: dict[str, None]

    @property
    def result(self) -> Json | None:
        """Once the turn has ended well: the final message or response object."""

    def write(self, frame: Frame) -> None: ...

    def heartbeat(self, may_start: bool) -> None:
        """`may_start` says that the upstream will give the reply no id of this API."""


@dataclass(frozen=True, slots=True)
class Destination:
    """The upstream that a request is going to, as far as it decides which state the request may keep."""

    # The scopes that the upstream is in. `provenance.py` says what they are.
    scopes: Collection[str]
    is_translated: bool
    # Turn memory will put back the reasoning that is taken out.
    restores_reasoning: bool = False


@dataclass(frozen=True, slots=True)
class OwnHeaders:
    """The headers and query parameters of an API that does not make do with a bearer token."""

    # Every request has this header. The value is for a client that sent none.
    version: tuple[bytes, bytes]
    key: bytes
    prefix: bytes
    query_parameters: tuple[bytes, ...]


@dataclass(frozen=True, slots=True)
class ModelList:
    """The form of an API's reply to `GET /models`."""

    # It takes entries in any API's form, and a function that writes a Unix time as RFC 3339.
    body: Callable[[list[Json], Callable[[int], str]], Json]
    # Asks an upstream for the whole list, where it comes in pages.
    query: bytes = b""


@dataclass(frozen=True, slots=True)
class FunctionTools:
    """A request whose tools have all become functions."""

    request: Json
    # What each function stands for.
    aliases: dict[str, ToolAlias]
    # The client's own values of the fields that were rewritten.
    echo: Json
    dropped: list[str]


@dataclass(frozen=True, slots=True)
class Storage:
    """What an API offers whose server stores conversations, and so can compact them."""

    # These begin the reply ids that no upstream has heard of: of a native reply that had none, and of a translated one.
    own_prefix: str
    bridged_prefix: str
    # A request's history as a list. It raises if that is malformed.
    input_items: Callable[[Json], list[Json]]
    # Whether an item only names a stored one.
    is_reference: Callable[[Json], bool]
    asks_for_compaction: Callable[[Json], bool]
    # From a request to the route `compact`, to an ordinary request that asks for compaction; and back from its reply.
    compaction_request: Callable[[Json], Json]
    compacted: Callable[[Json], Json]
    # From a request that asks for compaction, to one whose answer is the summary.
    summary_request: Callable[[Json], Json]
    with_summaries_expanded: Callable[[Json], Json]


def _plain_error_body(error: ToolstitchError, request_id: str) -> Json:
    return {"error": error.to_dict()}


def has_dated_form(model: Json) -> bool:
    """Whether an entry of a model list is in Anthropic's form, and not in OpenAI's."""
    return model.get("type") == "model" and "created_at" in model


def _plain_model_list(models: list[Json], as_date: Callable[[int], str]) -> Json:
    required = {"object": "model", "created": 0, "owned_by": "unknown"}
    return {"object": "list", "data": [{**required, **each} if has_dated_form(each) else each for each in models]}


PLAIN_MODEL_LIST = ModelList(_plain_model_list)


@dataclass(frozen=True, slots=True, eq=False)
class Api:
    """One wire format: all that the rest of the program knows of it."""

    name: str
    # Below an upstream's base URL.
    path: str

    # Replies.

    # Whether an event or a whole reply shows that it is of this API.
    recognises: Callable[[Json], bool]
    reader: Callable[[Context, Emit], Reader]
    writer: Callable[[WriterContext], Writer]

    # Requests.

    facts: Callable[[Json], RequestFacts]
    view: RequestView
    # Entries in the form of the request's history.
    encode_entries: Callable[[list[Entry]], list[Json]]
    # It also takes how many of the history's first entries came from the store, and not from the client.
    decode: Callable[[Json, int], Conversation]
    encode: Callable[[Conversation], Json]
    # A request without our marks, the state that they void, and another upstream's state; the same object if none.
    without_marks: Callable[[Json, Destination], Json]
    max_tokens_key: str = "max_tokens"
    # A newer name of that field, which some servers want and others refuse.
    newer_max_tokens_key: str = ""
    # The request's fields that a reply repeats.
    echoed_fields: tuple[str, ...] = ()

    # Errors.

    # The body of an HTTP error. It also takes the request's id.
    error_body: Callable[[ToolstitchError, str], Json] = _plain_error_body
    # The `type` of every such body, if it has one. A 401 without it comes from a server that lacks this API.
    error_type: str = ""
    # Puts a context overflow in the words on which this API's clients shorten their history.
    mark_overflow: Callable[[ToolstitchError], None] = mark_overflow
    # If its clients do no such thing, a native upstream's errors keep their bytes.
    clients_act_on_overflow: bool = True
    # Some of its clients act on an overflow only if the stream reports it.
    can_stream_overflow: bool = False

    # Habits of its servers.

    # They sign their reasoning, and want it back with its calls. Otherwise the quirks say what they want back.
    signs_reasoning: bool = True
    # Some send a finish reason after each call, so that only the usage shows the end.
    may_finish_after_each_call: bool = False

    # What only some APIs have.

    own_headers: OwnHeaders | None = None
    model_list: ModelList = PLAIN_MODEL_LIST
    storage: Storage | None = None
    takes_stop_sequences: bool = True
    # Its `tool_choice` can be "required".
    has_required_choice: bool = True
    # Local servers hold a reply in this API to a schema, so a call's arguments can be asked for under one.
    has_grammars: bool = False
    # Its streams repeat each finished call in an event of its own.
    has_done_events: bool = False
    # Its model labels each message with a phase, and wants that back.
    has_phases: bool = False
    # The route below `path` that counts a request's tokens, and what its reply has beside the count.
    count_path: str = ""
    count_fields: Json = field(default_factory=dict)
    # For that route, where the upstream lacks it. It raises if the request is malformed.
    estimate_tokens: Callable[[Json], int] | None = None
    # For the quirk `function_tools_only`. It also takes whether hosted tools stay.
    with_function_tools: Callable[[Json, bool], FunctionTools] | None = None

    @property
    def history_key(self) -> str:
        return self.view.history_key
