"""Write a Chat Completions reply, as a stream or as one body."""

from dataclasses import dataclass, field

from toolstitch.apis.chat.blocks import REASONING_FIELDS, STATE_FIELDS
from toolstitch.apis.chat.entries import call_delta, whole_entry
from toolstitch.apis.chat.marks import mark_behind, take_out_what_must_wait, without_state_on_calls
from toolstitch.apis.chat.reply import CHOICE_KEYS, CHUNK, ENVELOPE_KEYS, Message, accumulate, finished, write_usage
from toolstitch.apis.chat.request import NAME
from toolstitch.base import sse
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, dumps, without
from toolstitch.model.api import Writer, WriterContext
from toolstitch.model.call import FUNCTION, Call, Outcome
from toolstitch.model.events import (
    BlockEnd,
    BlockKind,
    CallDelta,
    CallEnd,
    CallStart,
    Citation,
    Event,
    Frame,
    Opaque,
    TextDelta,
    TurnEnd,
    TurnFailed,
    TurnStart,
    Usage,
    turn_report,
)
from toolstitch.model.provenance import OWN_UPSTREAM

_STATE_KEYS = frozenset(STATE_FIELDS)
_FRAME_OVERHEAD = 256


def delta_of(frame: Frame) -> Json:
    """A frame's text as a delta, with no role or call. The upstream's own lies under it, so unknown fields survive."""
    delta: Json = {}
    if frame.api == NAME and frame.body:
        delta = dict(frame.body["choices"][0]["delta"])
        if delta.get("role") is not None:
            del delta["role"]
        if not frame.is_edited:
            return delta
    written = _written(frame)
    for key in ("content", "refusal"):
        if delta.get(key):
            delta[key] = ""
    delta.pop("annotations", None)
    # The upstream's own reasoning is never edited, and may stand under either name.
    if any(delta.get(key) for key in REASONING_FIELDS):
        written.pop("reasoning_content", None)
    return {**delta, **written}


def _written(frame: Frame) -> Json:
    delta: Json = {}
    for event in frame.events:
        if type(event) is TextDelta and event.text:
            key = _field_for(event)
            delta[key] = delta.get(key, "") + event.text
        elif type(event) is Citation:
            delta.setdefault("annotations", []).append(_annotation(event.fields))
    return delta


def _field_for(event: TextDelta) -> str:
    if event.is_refusal:
        return "refusal"
    if event.block.kind is BlockKind.REASONING:
        return "reasoning_content"
    return "content"


def _annotation(fields: Json) -> Json:
    if fields.get("type") != "url_citation":
        return fields
    return {"type": "url_citation", "url_citation": {key: value for key, value in fields.items() if key != "type"}}


def writer_for(context: WriterContext) -> Writer:
    if context.facts.stream:
        return _StreamWriter(context)
    return _BodyWriter(context)


@dataclass(slots=True)
class _Choice:
    """What the client has been told of one choice."""

    message: Message = field(default_factory=Message)
    calls: list[Call] = field(default_factory=list)
    has_role: bool = False

    def final_message(self) -> Json:
        message = {"role": "assistant", "content": None, **self.message.fields()}
        for call in self.calls:
            if call.is_legacy:
                message["function_call"] = {"name": call.declared_name, "arguments": call.text}
            else:
                message.setdefault("tool_calls", []).append(whole_entry(call))
        if "tool_calls" in message:
            message["content"] = message["content"] or None
        elif message["content"] is None and not message.keys() & {"refusal", "audio", "function_call"}:
            message["content"] = ""
        return message


class _ChatWriter:
    def __init__(self, context: WriterContext) -> None:
        self.out: list[bytes] = []
        self.dropped: dict[str, None] = {}
        self.result: Json | None = None
        self._context = context
        self._envelope: Json = {}
        self._choices: dict[int, _Choice] = {}
        # The state of the attempt that is being written must not go to the upstream that the client asks.
        self._hides_state = False

    def write(self, frame: Frame) -> None:
        self._take_out_state(frame)
        self._write_events(frame)

    def _take_out_state(self, frame: Frame) -> None:
        """Of a frame whose attempt hides it. Turn memory still has it for a fallback."""
        self._hides_state = frame.provenance is not None and frame.provenance.scope != OWN_UPSTREAM
        if self._hides_state and (option := _option_of(frame)) and not _STATE_KEYS.isdisjoint(option["delta"]):
            option["delta"] = without(option["delta"], *STATE_FIELDS)
            frame.raw = None

    def _write_events(self, frame: Frame) -> None:
        first = frame.events[0] if frame.events else None
        if type(first) is TurnStart:
            self._start(first)
        elif type(first) is TurnEnd:
            self._end(first, frame.body if frame.api == NAME and frame.body else {})
        elif type(first) is TurnFailed:
            self._fail(first)
        else:
            self._write_content(frame)

    def heartbeat(self, may_start: bool) -> None:
        """Only a stream has one."""

    def _start(self, start: TurnStart) -> None:
        self._envelope = {
            "id": start.id or fresh_id("chatcmpl-"),
            "object": CHUNK,
            "created": int(self._context.now()) if start.created is None else start.created,
            "model": start.model or self._context.facts.model or "unknown",
        }

    def _choice(self, index: int) -> _Choice:
        if index not in self._choices:
            self._choices[index] = _Choice()
        return self._choices[index]

    def _handed_out(self, message: Json) -> Json:
        """A message or a delta, as the client gets it."""
        return without_state_on_calls(message) if self._hides_state else message

    def _take_note(self, frame: Frame, choice: _Choice) -> None:
        for event in frame.events:
            # A call that gave up its place ends twice.
            if type(event) is CallEnd and event.outcome is Outcome.DROPPED:
                continue
            if type(event) is CallEnd and event.call.is_deliverable and event.call.position is not None:
                choice.calls.append(event.call)
            elif type(event) is Opaque and event.name and frame.api != NAME:
                self.dropped[event.name] = None

    def _write_content(self, frame: Frame) -> None:
        raise NotImplementedError

    def _end(self, end: TurnEnd, closing: Json) -> None:
        """`closing` is a chunk with the vendor fields that came with the upstream's finish."""
        raise NotImplementedError

    def _fail(self, failure: TurnFailed) -> None:
        raise NotImplementedError


class _StreamWriter(_ChatWriter):
    def __init__(self, context: WriterContext) -> None:
        super().__init__(context)
        self._extras_sent: dict[Call, Json] = {}
        # Each attempt's signatures and logprobs, by its number, until the turn is sure to end as one of them.
        self._withheld: dict[int, list[Frame]] = {}
        self._is_settled = False
        # The number of the attempt that wrote last.
        self._attempt = 0
        # A heartbeat gave the reply its id, before the upstream had.
        self._has_own_id = False

    def write(self, frame: Frame) -> None:
        """Most frames only go on with text or with a call, and take a short way."""
        event = frame.events[0] if len(frame.events) == 1 else None
        chunk = frame.body if frame.api == NAME else None
        choice = self._choices.get(frame.choice)
        is_new_attempt = frame.provenance is not None and frame.provenance.number != self._attempt
        if is_new_attempt or frame.is_edited or (self._withheld and not self._context.facts.may_call):
            self._write_with_care(frame)
        elif type(event) is TextDelta and chunk and event.native and choice and choice.has_role:
            choice.message.add_text(event.native, event.text)
            self._pass_on(chunk, frame.raw)
        elif type(event) is CallDelta and self._goes_on_plainly(event.call):
            self._write_arguments(frame, event, chunk)
        elif frame.raw and chunk and _STATE_KEYS.isdisjoint(chunk["choices"][0]["delta"]) and not self._has_own_id:
            self._write_now(frame)
        elif type(event) is TurnStart:
            self._start(event)
        elif type(event) is not BlockEnd or chunk:
            self._write_with_care(frame)

    def heartbeat(self, may_start: bool) -> None:
        """It is a chunk, since some clients fail on a comment, and the idle timers of others ignore one."""
        if not self._envelope:
            self._start(TurnStart())
            self._has_own_id = True
        self._send_delta(0, {})

    def _start(self, start: TurnStart) -> None:
        if not self._has_own_id:
            super()._start(start)
        elif start.model:
            self._envelope["model"] = start.model

    def _write_with_care(self, frame: Frame) -> None:
        """The long way, for a frame that may begin an attempt, settle the turn, or hold what must wait."""
        number = frame.provenance.number if frame.provenance else 0
        if number != self._attempt and not any(type(event) is TurnFailed for event in frame.events):
            self._turn_to(number)
        self._take_out_state(frame)
        if not self._is_settled and any(map(self._settles, frame.events)):
            self._is_settled = True
            for held in self._withheld.get(number, ()):
                self._write_now(held)
            self._withheld.clear()
        if not self._withholds_all_of(frame, number):
            self._write_now(frame)

    def _settles(self, event: Event) -> bool:
        """Whether the turn is sure to end as the event's attempt. One that can have no call is, by its first words."""
        if type(event) is TextDelta and not self._context.facts.may_call:
            return event.block.kind is BlockKind.TEXT and bool(event.text.strip())
        return type(event) is CallStart or type(event) is TurnEnd

    def _withholds_all_of(self, frame: Frame, number: int) -> bool:
        """Take out of a frame what must wait. True if nothing is left to write."""
        option = None if self._is_settled else _option_of(frame)
        if not option or (_STATE_KEYS.isdisjoint(option["delta"]) and not option.get("logprobs")):
            return False
        if not self._context.may_be_rejected or self._context.facts.choices > 1:
            return False
        if held := take_out_what_must_wait(frame, option):
            self._context.budget.charge(len(held.raw or dumps(held.body)) + _FRAME_OVERHEAD)
            self._withheld.setdefault(number, []).append(held)
        return held is frame

    def _write_now(self, frame: Frame) -> None:
        if frame.raw is None or frame.api != NAME or not frame.body or self._has_own_id:
            self._write_events(frame)
            return
        choice = self._choice(frame.choice)
        choice.has_role = True
        choice.message.add(frame.body["choices"][0]["delta"])
        self.out.append(sse.frame(frame.raw))

    def _pass_on(self, chunk: Json, raw: bytes | None) -> None:
        """Send the upstream's chunk: as its own bytes, if they still hold."""
        if raw is None or self._has_own_id:
            chunk |= self._envelope
            raw = dumps(chunk)
        self.out.append(sse.frame(raw))

    def _turn_to(self, number: int) -> None:
        """Another attempt goes on with the reply. A mark voids the reasoning that the client has."""
        self._attempt = number
        for index, choice in self._choices.items():
            message = choice.message
            message.close_details()
            if (fields := message.fields()) and (mark := mark_behind(fields)):
                self._withheld.clear()
                mark = message.renumbered(mark)
                message.add(mark)
                message.close_details()
                self._send_delta(index, mark)

    def _write_arguments(self, frame: Frame, event: CallDelta, chunk: Json | None) -> None:
        delta = chunk["choices"][0]["delta"] if chunk else {}
        if delta:
            if any(delta.values()) or delta.get("role") is not None or not _STATE_KEYS.isdisjoint(delta):
                self._write_with_care(frame)
                return
            self._choices[frame.choice].message.add(delta)
        delta["tool_calls"] = [{"index": event.call.position, "function": {"arguments": event.text}}]
        if chunk:
            self._pass_on(chunk, frame.raw)
        else:
            self._send_delta(frame.choice, delta)

    def _goes_on_plainly(self, call: Call) -> bool:
        return call in self._extras_sent and call.kind == FUNCTION and not (call.extras or call.is_legacy)

    def _write_content(self, frame: Frame) -> None:
        chunk = frame.body if frame.api == NAME and frame.body else None
        if chunk and not chunk["choices"]:
            self._send({**chunk, **self._envelope})
            return
        choice = self._choice(frame.choice)
        self._take_note(frame, choice)
        delta = choice.message.renumbered(delta_of(frame))
        choice.message.add(delta)
        calls = [self._handed_out(each) for each in self._call_deltas(frame)]
        if calls:
            delta.update(calls.pop(0))
        is_unedited = chunk is not None and not frame.is_edited
        if is_unedited or any(delta.values()) or (chunk and not choice.has_role):
            self._send_delta(frame.choice, delta, chunk)
        for each in calls:
            self._send_delta(frame.choice, each)

    def _call_deltas(self, frame: Frame) -> list[Json]:
        """A live call may be mended by another attempt, so its signature comes only with its end."""
        may_be_mended = self._context.may_be_rejected and self._context.policy.release == "auto"
        deltas = []
        for event in frame.events:
            if type(event) is CallDelta:
                is_live = may_be_mended and not event.call.is_delivered
                deltas.append(call_delta(event, self._extras_sent, _STATE_KEYS if is_live else ()))
            elif type(event) is CallEnd and event.is_mended and event.call.extras:
                deltas.append(call_delta(CallDelta(event.call, ""), self._extras_sent))
        return deltas

    def _send_delta(self, index: int, delta: Json, chunk: Json | None = None) -> None:
        choice = self._choice(index)
        if not choice.has_role:
            choice.has_role = True
            delta = {"role": "assistant", **{key: value for key, value in delta.items() if key != "role"}}
        if chunk is None:
            self._send({**self._envelope, "choices": [{"index": index, "delta": delta, "finish_reason": None}]})
        else:
            self._send({**chunk, **self._envelope, "choices": [{**chunk["choices"][0], "delta": delta}]})

    def _end(self, end: TurnEnd, closing: Json) -> None:
        for index in end.finishes:
            if not self._choice(index).has_role:
                self._send_delta(index, {})
        is_usage_apart = self._context.facts.include_usage
        for index, reason in end.finishes.items():
            chunk = {**self._envelope, **self._final_message(index, end)}
            if index == max(end.finishes):
                chunk.update(closing)
                if end.usage and not is_usage_apart:
                    chunk["usage"] = write_usage(end.usage)
            option = {"index": index, "delta": {}, **_closing_fields(closing, index), "finish_reason": reason}
            self._send({**chunk, "choices": [option]})
        if is_usage_apart:
            self._send_usage(end.usage)
        self.out.append(sse.DONE_FRAME)

    def _final_message(self, index: int, end: TurnEnd) -> Json:
        message = self._handed_out(self._choices[index].final_message())
        self.result = self.result or message
        wanted = self._context.policy.final_message
        ours: Json = turn_report(end.attempts, self._context.dropped)
        if wanted == "always" or (wanted == "calls" and ("tool_calls" in message or ours)):
            ours = {"message": message, "repairs": end.log.report(index), **ours}
        return {"toolstitch": ours} if ours else {}

    def _fail(self, failure: TurnFailed) -> None:
        self._send_usage(failure.usage)
        ours = {"toolstitch": turn_report(failure.attempts, [])} if failure.attempts else {}
        self._send({"error": failure.error.to_dict(), **ours})

    def _send_usage(self, usage: Usage | None) -> None:
        if usage:
            self._send({**self._envelope, "choices": [], "usage": write_usage(usage)})

    def _send(self, chunk: Json) -> None:
        self.out.append(sse.frame(dumps(chunk)))


class _BodyWriter(_ChatWriter):
    def __init__(self, context: WriterContext) -> None:
        super().__init__(context)
        self._fields: Json = {}
        self._choice_fields: dict[int, Json] = {}

    def _write_content(self, frame: Frame) -> None:
        if frame.api == NAME and frame.body:
            self._keep(self._fields, frame.body, ENVELOPE_KEYS)
            if not frame.body["choices"]:
                return
            self._keep(self._choice_fields.setdefault(frame.choice, {}), frame.body["choices"][0], CHOICE_KEYS)
        choice = self._choice(frame.choice)
        self._take_note(frame, choice)
        choice.message.add(choice.message.renumbered(delta_of(frame)))

    def _end(self, end: TurnEnd, closing: Json) -> None:
        options = [self._option(index, reason, closing) for index, reason in end.finishes.items()]
        self.result = options[0]["message"]
        body = {**self._envelope, "object": "chat.completion", "choices": options, **self._fields}
        body.update({**closing, "choices": options})
        if end.usage:
            body["usage"] = write_usage(end.usage)
        if report := turn_report(end.attempts, self._context.dropped):
            body["toolstitch"] = report
        self.out.append(dumps(body))

    def _fail(self, failure: TurnFailed) -> None:
        """The error becomes an HTTP status."""

    def _keep(self, kept: Json, fields: Json, standard: frozenset[str]) -> None:
        budget = self._context.budget
        for key, value in fields.items():
            if key in standard or key == "obfuscation":
                continue
            if key == "logprobs" and value:
                budget.charge(len(dumps(value)))
                accumulate(kept, key, value)
            elif value or key not in kept:
                budget.charge_fields([key], kept)
                kept[key] = value

    def _option(self, index: int, reason: str, closing: Json) -> Json:
        fields = self._choice_fields.setdefault(index, {})
        self._keep(fields, _closing_fields(closing, index), CHOICE_KEYS)
        message = self._handed_out(self._choice(index).final_message())
        return {"index": index, **finished(fields), "message": message, "finish_reason": reason}


def _option_of(frame: Frame) -> Json | None:
    """The choice of a Chat upstream's chunk."""
    options = frame.body.get("choices") if frame.api == NAME and frame.body else None
    return options[0] if options and "delta" in options[0] else None


def _closing_fields(closing: Json, index: int) -> Json:
    return next((option for option in closing.get("choices", ()) if option["index"] == index), {})
