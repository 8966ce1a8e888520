"""Write a Messages reply, as a stream or as one body."""

from toolstitch.apis.messages.content_blocks import ContentBlocks, Outbox
from toolstitch.apis.messages.ending import STOP_REASONS, error_body, write_usage
from toolstitch.apis.messages.request import NAME, request_tokens
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_dict, as_text, dumps
from toolstitch.model.api import WriterContext
from toolstitch.model.call import Call
from toolstitch.model.events import (
    CUTS,
    Block,
    BlockEnd,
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
    retry_counts,
    turn_report,
    with_count,
)
from toolstitch.model.marks import Marks
from toolstitch.model.provenance import NOWHERE
from toolstitch.model.tokens import text_tokens

_MOST_DROPPED = 64


class MessagesWriter:
    """The `Writer` for Messages. It writes the start and the end, and `ContentBlocks` what lies between."""

    def __init__(self, context: WriterContext) -> None:
        self.out: list[bytes] = []
        self.dropped: dict[str, None] = {}
        self.result: Json | None = None
        self._context = context
        self._outbox = Outbox(context, self.out)
        self._blocks = ContentBlocks(self._outbox)
        self._marks = Marks()
        self._message: Json = {}
        # Its usage is not the upstream's own, so `message_delta` must state every count.
        self._has_own_start = False

    def write(self, frame: Frame) -> None:
        is_native = frame.api == NAME
        body = frame.body if is_native else None
        raw = frame.raw if is_native else None
        for event in frame.events:
            if type(event) is TextDelta:
                self._blocks.text(event, body, raw)
            elif type(event) is CallDelta:
                self._blocks.call_text(event.call, event.text)
            else:
                self._write_rarer(event, frame, body, raw)

    def heartbeat(self, may_start: bool) -> None:
        if may_start:
            self._start(TurnStart(), None, None)
        self._outbox.open_message()
        self._outbox.send({"type": "ping"})

    def _write_rarer(self, event: Event, frame: Frame, body: Json | None, raw: bytes | None) -> None:
        if scope := self._marks.due_before(event, frame.provenance):
            self._blocks.mark(scope)
        match event:
            case TurnStart():
                self._start(event, body, raw)
            case BlockStart():
                is_void = frame.provenance is not None and frame.provenance.scope == NOWHERE
                self._blocks.start_block(event.block, body, raw, is_void)
            case Citation() if body is None:
                self._note_dropped("reply.annotations")
            case BlockEnd():
                self._blocks.end_block(event.block, body, raw, _starting(frame))
            case CallPending():
                self._blocks.keep_place(event.call)
            case CallStart():
                if event.call.extras:
                    self._blocks.carry(_starting(frame))
                self._blocks.start_call(event.call)
            case CallEnd():
                self._blocks.end_call(event)
            case Opaque():
                self._write_opaque(event, body, raw)
            case TurnEnd():
                self._end(event, body or {}, raw)
            case TurnFailed():
                self._fail(event)

    def _start(self, start: TurnStart, event: Json | None, raw: bytes | None) -> None:
        """`event` is a Messages upstream's own."""
        if self._message:
            return
        self._has_own_start = event is None
        if event is None:
            usage = {"input_tokens": request_tokens(self._context.request), "output_tokens": 0}
            event = {"message": {"type": "message", "role": "assistant", "usage": usage}}
            start = TurnStart()
        self._message = {
            **event["message"],
            "id": start.id or fresh_id("msg_"),
            "model": start.model or self._context.facts.model or "unknown",
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
        }
        self._outbox.opening.append(({"type": "message_start", **event, "message": self._message}, raw))

    def _write_opaque(self, event: Opaque, body: Json | None, raw: bytes | None) -> None:
        if body is None:
            is_native = isinstance(event.owner, Block) and event.owner.source == NAME
            if event.name and not is_native:
                self._note_dropped(event.name)
        elif event.owner is None:
            self._outbox.put_between(body, raw)
        elif isinstance(event.owner, Block) and "delta" in body:
            self._blocks.other_delta(event.owner, body, raw)

    def _note_dropped(self, name: str) -> None:
        if len(self.dropped) < _MOST_DROPPED:
            self.dropped[name] = None

    def _end(self, end: TurnEnd, closing: Json, raw: bytes | None) -> None:
        """`closing` holds a Messages upstream's last two events, by type. `raw` is the bytes of the first."""
        self._blocks.finish()
        self._outbox.open_message()
        event = closing.get("message_delta") or {"delta": self._stop_of(end)}
        delta = {"stop_sequence": None, **event["delta"]}
        usage = self._usage_of(end)
        if end.attempts:
            counts = retry_counts(end.attempts, end.usage)
            # The SDKs' stream helpers copy only the fields of usage that they know, but this one whole.
            details = with_count(as_dict(usage.get("output_tokens_details")), "thinking_tokens", 0)
            usage = {**usage, **counts, "output_tokens_details": {**details, **counts}}
        report = turn_report(end.attempts, self._context.dropped)
        self.result = {**self._message, **delta, "content": [slot.content for slot in self._outbox.shown]}
        self.result["usage"] = usage
        if not self._context.facts.stream:
            extras = {key: value for key, value in event.items() if key not in ("type", "delta", "usage")}
            self.out.append(dumps({**extras, **self.result, **({"toolstitch": report} if report else {})}))
            return
        event = {"type": "message_delta", **event, "delta": delta, "usage": usage}
        repairs = end.log.report()
        if report or (repairs and self._context.policy.final_message != "never"):
            event["toolstitch"] = {"repairs": repairs, **report}
            raw = None
        self._outbox.send(event, None if self._has_own_start else raw)
        self._outbox.send({**closing.get("message_stop", {}), "type": "message_stop"})

    def _stop_of(self, end: TurnEnd) -> Json:
        finish = end.finishes[0]
        if finish in CUTS:
            return {"stop_reason": STOP_REASONS[finish]}
        if self._blocks.started_calls:
            return {"stop_reason": "tool_use"}
        sequences = self._context.request.get("stop_sequences") if end.stop_text else None
        if isinstance(sequences, list) and end.stop_text in sequences:
            return {"stop_reason": "stop_sequence", "stop_sequence": end.stop_text}
        return {"stop_reason": "end_turn"}

    def _usage_of(self, end: TurnEnd) -> Json:
        if end.usage and (end.usage.source == NAME or end.usage.input or end.usage.output):
            return write_usage(end.usage)
        # Agents compact by usage, so an estimate serves them better than a zero.
        said = (slot.content.get(key) for slot in self._outbox.shown for key in ("text", "thinking", "input"))
        output = sum(text_tokens(as_text(value)) for value in said)
        return {"input_tokens": request_tokens(self._context.request), "output_tokens": output}

    def _fail(self, failure: TurnFailed) -> None:
        """No block is closed: a stop would make the SDKs complete a call's cut JSON, and run it."""
        event = error_body(failure.error)
        if failure.attempts:
            event["toolstitch"] = turn_report(failure.attempts, [])
        self._outbox.send(event)


def _starting(frame: Frame) -> list[Call]:
    return [event.call for event in frame.events if type(event) is CallStart]
