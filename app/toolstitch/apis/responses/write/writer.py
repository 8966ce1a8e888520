"""Write a Responses reply, as a stream or as one body."""

from toolstitch.apis.responses.compaction import compaction_item
from toolstitch.apis.responses.forms import PROGRESS, PartStep
from toolstitch.apis.responses.request import COMPACTION, NAME
from toolstitch.apis.responses.response import BRIDGED_PREFIX, OWN_PREFIX, new_response, with_named_code, write_usage
from toolstitch.apis.responses.write.items import BlockItems, CallItems
from toolstitch.apis.responses.write.outbox import Outbox
from toolstitch.apis.responses.write.output import Item
from toolstitch.base import sse
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_str, dumps, join_surrogates
from toolstitch.model.api import WriterContext
from toolstitch.model.call import Call
from toolstitch.model.events import (
    FILTERED,
    LENGTH,
    Block,
    BlockEnd,
    BlockKind,
    BlockStart,
    CallDelta,
    CallEnd,
    CallPending,
    CallStart,
    Citation,
    Event,
    Frame,
    Opaque,
    TextDelta,
    TurnEnd,
    TurnFailed,
    TurnStart,
    turn_report,
)
from toolstitch.model.marks import Marks
from toolstitch.model.provenance import Provenance

_INCOMPLETE_REASONS = {LENGTH: "max_output_tokens", FILTERED: "content_filter"}
_MOST_DROPPED = 64


class ResponsesWriter:
    """The `Writer` for Responses. It writes the response's own events, and hands blocks and calls to `items`."""

    def __init__(self, context: WriterContext) -> None:
        self.out: list[bytes] = []
        self.dropped: dict[str, None] = {}
        self.result: Json | None = None
        self._context = context
        self._outbox = Outbox(context, self.out)
        self._blocks = BlockItems(self._outbox)
        self._calls = CallItems(self._outbox)
        self._marks = Marks()
        self._response: Json = {}
        self._is_bridged = False
        # The first attempt's id, and the one for a later attempt that is of another API.
        self._first_id = self._bridged_id = ""
        self._summary: list[str] = []

    def write(self, frame: Frame) -> None:
        body = frame.body if frame.api == NAME else None
        if self._outbox.response_id:
            self._take_the_id_of(frame.provenance)
        if self._context.gets_a_summary:
            self._write_summary(frame, body)
            return
        for event in frame.events:
            if type(event) is CallDelta:
                self._calls.text(event.call, event.text)
            elif type(event) is TextDelta:
                self._blocks.text(event, body, frame.raw)
            else:
                self._write_rarer(event, frame, body)
        self._outbox.advance()

    def heartbeat(self, may_start: bool) -> None:
        if may_start:
            self._start(TurnStart(), None)
        if self._response:
            self._outbox.open()
            self._progress({"type": "response.in_progress", "response": {}})
        else:
            # Only the upstream can give the response its id.
            self.out.append(sse.COMMENT_FRAME)

    def _write_summary(self, frame: Frame, body: Json | None) -> None:
        """The client gets one `compaction` item with the model's text in it, and nothing else."""
        for event in frame.events:
            if isinstance(event, TextDelta) and event.block.kind is BlockKind.TEXT:
                self._summary.append(event.text)
            elif isinstance(event, TurnEnd):
                summary = join_surrogates("".join(self._summary)).strip()
                self._outbox.close(self._outbox.add(Item(COMPACTION, compaction_item(summary))))
                self._end(event, body)
            elif isinstance(event, TurnStart | TurnFailed):
                self._write_rarer(event, frame, body)

    def _write_rarer(self, event: Event, frame: Frame, body: Json | None) -> None:
        if scope := self._marks.due_before(event, frame.provenance):
            self._blocks.mark(scope)
        match event:
            case TurnStart():
                self._start(event, body)
            case BlockStart():
                self._blocks.start(event.block, self._item_of(event.before))
            case Citation():
                self._blocks.cite(event)
            case BlockEnd():
                self._blocks.end(event, self._calls.started + _starting(frame))
            case CallPending():
                self._calls.keep_place(event.call)
            case CallStart():
                if event.call.extras:
                    self._blocks.carry(_starting(frame))
                self._calls.start(event.call)
            case CallEnd():
                self._calls.end(event)
            case Opaque():
                self._write_opaque(event, body)
            case TurnEnd():
                self._end(event, body)
            case TurnFailed():
                self._fail(event)

    def _item_of(self, owner: Block | Call | None) -> Item | None:
        if isinstance(owner, Call):
            return self._calls.items.get(owner)
        return self._blocks.items.get(owner) if owner else None

    def _start(self, start: TurnStart, event: Json | None) -> None:
        """`event` is a Responses upstream's own. Without one, the response is made from the request."""
        if self._response:
            return
        self._is_bridged = event is None
        response = event["response"] if event else new_response(self._context.request)
        created = response.get("created_at")
        self._response = {
            **response,
            "id": as_str(response.get("id")) or fresh_id(OWN_PREFIX),
            "object": "response",
            "created_at": created if type(created) in (int, float) else int(self._context.now()),
            "model": start.model or self._context.facts.model or "unknown",
        }
        if event and self._may_change_its_id():
            self._first_id, self._bridged_id = self._response["id"], fresh_id(BRIDGED_PREFIX)
            self._outbox.hold(self._first_id)
        self._progress({**(event or {}), "type": "response.created", "response": {}})
        if event is None:
            self._progress({"type": "response.in_progress", "response": {}})

    def _progress(self, event: Json) -> None:
        snapshot = self._snapshot(event["response"])
        if snapshot.get("status") != "queued":
            snapshot["status"] = "in_progress"
        self._outbox.send({**event, "response": snapshot})

    def _write_opaque(self, event: Opaque, body: Json | None) -> None:
        if body is None:
            is_kept = isinstance(event.owner, Block) and event.owner.source == NAME
            if event.name and not is_kept and len(self.dropped) < _MOST_DROPPED:
                self.dropped[event.name] = None
            return
        item = self._item_of(event.owner)
        if item and isinstance(event.native, PartStep):
            self._blocks.part_step(item, event.native, body)
        elif item:
            self._outbox.emit(item, body)
        elif event.native == PROGRESS:
            self._progress(body)
        elif "response" in body:
            self._outbox.send({**body, "response": {**body["response"], "id": self._response["id"]}})
        elif event.owner is None:
            self._outbox.send(body)

    def _may_change_its_id(self) -> bool:
        """Whether the upstream would go on from this id, though another attempt may take its place."""
        context = self._context
        is_stored = context.facts.stores_reply and not context.facts.is_background
        return is_stored and context.may_be_rejected and context.facts.may_call and context.facts.stream

    def _take_the_id_of(self, provenance: Provenance | None) -> None:
        """The client has no id yet, so it gets that of the attempt which first has something to show."""
        response_id = self._first_id
        if provenance and provenance.number:
            response_id = provenance.reply_id if provenance.api == NAME else self._bridged_id
        self._response["id"] = self._outbox.response_id = response_id or self._first_id

    def _end(self, end: TurnEnd, event: Json | None) -> None:
        self._blocks.carry(self._calls.started)
        reason = _INCOMPLETE_REASONS.get(end.finishes[0])
        if event:
            response = dict(event["response"])
        elif reason:
            response = {"incomplete_details": {"reason": reason}}
        else:
            response = {"completed_at": int(self._context.now())}
        if end.usage:
            response["usage"] = write_usage(end.usage)
        if report := turn_report(end.attempts, self._context.dropped):
            response["toolstitch"] = report
        status = "incomplete" if reason else "completed"
        self.result = {**self._snapshot(response, is_last=True), "status": status}
        if self._context.facts.stream:
            self._outbox.send({**(event or {}), "type": f"response.{status}", "response": self.result})
            self._end_stream()
        else:
            self.out.append(dumps(self.result))

    def _fail(self, failure: TurnFailed) -> None:
        self._start(TurnStart(), {"response": {}})
        fields = failure.error.to_dict()
        # The SDKs type the code as a string, and Codex fails to read any other.
        fields["code"] = str(fields["code"])
        self._outbox.send({**fields, "type": "error", "error": fields})
        response = {**self._snapshot({}, is_last=True), "status": "failed", "error": with_named_code(fields)}
        if failure.attempts:
            response["toolstitch"] = turn_report(failure.attempts, [])
        self._outbox.send({"type": "response.failed", "response": response})
        self._end_stream()

    def _end_stream(self) -> None:
        if self._is_bridged:
            self.out.append(sse.DONE_FRAME)

    def _snapshot(self, response: Json, is_last: bool = False) -> Json:
        identity = {key: self._response[key] for key in ("id", "object", "created_at")}
        identity["model"] = as_str(response.get("model")) or self._response["model"]
        shown = [item for item in self._outbox.opened if not item.is_withdrawn]
        output = [item.abandoned() if is_last and not item.done else item.render() for item in shown]
        return {**self._response, **response, **identity, "output": output}


def _starting(frame: Frame) -> list[Call]:
    return [event.call for event in frame.events if type(event) is CallStart]
