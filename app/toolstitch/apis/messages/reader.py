"""Read a Messages reply, streamed or whole, into frames. A frame's body is the upstream's event."""

from collections.abc import Hashable, Sequence
from functools import partial

from toolstitch.apis.messages.blocks import Blocks
from toolstitch.apis.messages.ending import Stop, known_counts, read_usage, with_required_counts
from toolstitch.apis.messages.request import NAME
from toolstitch.apis.messages.tool_uses import ToolUses
from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.base.ids import opaque_index
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, is_blank, loads
from toolstitch.base.sse import Take, is_event_name, open_holes
from toolstitch.base.upstream_errors import find_error
from toolstitch.calls.places import find_arguments
from toolstitch.model.api import Emit
from toolstitch.model.call import Call
from toolstitch.model.context import Context
from toolstitch.model.events import STOP, TOOL_CALLS, Block, BlockKind, Frame, Opaque, TurnEnd, TurnStart, Usage
from toolstitch.model.rules import Rule

# Some upstreams give no type, or the wrong one. Here is each type by the key that gives it away.
_EVENT_TYPES = {"content_block": "content_block_start", "message": "message_start", "content": "message"}
_DELTA_TYPES = {"partial_json": "input_json_delta", "thinking": "thinking_delta", "text": "text_delta"}
TEXT_KEYS = {kind: key for key, kind in _DELTA_TYPES.items()}


def event_type(event: Json) -> str:
    if "delta" in event and "index" in event:
        return "content_block_delta"
    if "stop_reason" in as_dict(event.get("delta")):
        return "message_delta"
    return next((kind for key, kind in _EVENT_TYPES.items() if key in event), "")


def arguments_in(delta: Json) -> str:
    """Reading nothing where there is something would deliver the call without its arguments."""
    text = as_text(delta.get("partial_json")) or as_text(find_arguments([delta])) or as_text(delta.get("text"))
    if not text and not all(is_blank(value) for key, value in delta.items() if key not in ("type", "index")):
        raise ToolstitchError("upstream_invalid", "A call's delta has no `partial_json`.")
    return text


def block_type(block: Json) -> str:
    if "name" in block:
        return "tool_use"
    return "thinking" if "thinking" in block else "text"


def delta_type(delta: Json) -> str:
    stated = as_str(delta.get("type"))
    if stated and stated not in ("text_delta", "thinking_delta"):
        return stated
    for key, kind in _DELTA_TYPES.items():
        if kind == stated and key in delta:
            return kind
    return next((kind for key, kind in _DELTA_TYPES.items() if delta.get(key)), stated)


_BLOCK_EVENTS = ("content_block_start", "content_block_delta", "content_block_stop")
_CALL_TYPES = ("tool_use", "tool_call", "function_call")


class MessagesReader:
    """The `Reader` for Messages. It hands calls to `ToolUses`, and other blocks to `Blocks`."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self.ended = False
        self.has_started = False
        self.upstream_id = ""
        self._context = context
        self._log = context.log
        self._emit = emit
        self._all_blocks: list[Block] = []
        # For each block, how many calls began before it.
        self._calls_before: list[int] = []
        self._blocks = Blocks(context, emit, self._all_blocks)
        self._tool_uses = ToolUses(context)
        self._ledger = self._tool_uses.ledger
        self._stop = Stop()
        self._start_count = 0
        self._usage: Json = {}
        self._last_event: Json = {}
        # The pattern of the last event, and what takes the next one that fits it.
        self._pattern: Json = {}
        self._take: Take | None = None
        self._text_key = ""
        self._repeats_a_call = False

    @property
    def finished(self) -> bool:
        return bool(self._stop.finish) and (not self._stop.has_resumed or self._ledger.all_closed)

    @property
    def has_other_output(self) -> bool:
        return any(block.kind is BlockKind.OTHER for block in self._all_blocks)

    @property
    def promises_calls(self) -> bool:
        return self._stop.finish == TOOL_CALLS

    @property
    def calls(self) -> Sequence[Call]:
        return self._ledger.calls

    @property
    def parts(self) -> Sequence[Block | Call]:
        self._note_places()
        placed: list[tuple[int, Block | Call]] = list(zip(self._calls_before, self._all_blocks, strict=True))
        placed += [(call.number, call) for call in self.calls]
        return [part for _, part in sorted(placed, key=lambda pair: pair[0])]

    @property
    def usage(self) -> Usage | None:
        return read_usage(self._usage) if self._usage else None

    def skim(self, event: Json, raw: bytes) -> bool:
        take = self._take
        if take is None or self._pattern != event:
            return False
        text = event["delta"][self._text_key]
        events = self._ledger.lengthen(event.get("index"), text) if self._repeats_a_call else None
        if events is None:
            take(text, event, raw)
        elif events:
            self._emit(Frame(events))
        return True

    def read(self, event: Json, raw: bytes | None, name: bytes) -> None:
        kind = event.get("type")
        if kind != "ping":
            self._take = None
        if kind == "content_block_delta" and self.has_started and "error" not in event:
            self._read_delta(event, raw)
            return
        if error := find_error(event):
            raise error
        if type(kind) is not str:
            kind = name.decode(errors="replace") or event_type(event)
            event["type"] = kind
            raw = None
        if kind == "message":
            self._read_whole(event)
        elif kind == "message_start":
            self._read_start(event, raw)
        elif kind in _BLOCK_EVENTS or kind in ("message_delta", "message_stop"):
            self._read_step(kind, event, raw)
        elif not kind:
            self._pass_over(event)
        elif self.has_started:
            self._relay(kind, event, raw)

    def read_end(self, saw_done: bool) -> None:
        if not self.has_started:
            raise ToolstitchError("upstream_invalid", "The reply is not a message.")
        if not (self.finished or saw_done):
            raise ToolstitchError("upstream_truncated", "The stream ended with no stop reason and no `message_stop`.")
        self._log.note(Rule.EVENT_MISSING)
        self._end()

    def end_early(self) -> None:
        if not self.has_started:
            self._begin({}, {}, None)
        self._end()

    def cut_by(self, choice: int) -> str:
        return self._stop.cut_by

    def add_text_calls(self, choice: int, found: Sequence[tuple[str, str]]) -> None:
        self._note_places()
        self._ledger.add_text_calls(found)

    def judge(self) -> None:
        self._ledger.judge(self._stop.ending)

    def pump(self) -> None:
        # Once a limit has struck, whatever is still open is cut, and is better not begun.
        if not self._stop.cut_by and (events := self._ledger.release.pump()):
            self._emit(Frame(events))

    def abandon(self) -> None:
        self._emit(Frame(self._ledger.release.withdraw()))
        self._blocks.abandon()

    def release(self) -> Frame:
        self._blocks.end_all(is_cut=bool(self._stop.cut_by))
        self._emit(Frame(self._ledger.release.finish()))
        has_calls = any(call.is_deliverable for call in self.calls)
        finish = self._stop.cut_by or (TOOL_CALLS if has_calls else STOP)
        event, raw = self._closing_event(finish)
        end = TurnEnd({0: finish}, self.usage, self._log, stop_text=as_str(event["delta"].get("stop_sequence")))
        return Frame([end], NAME, {"message_delta": event, "message_stop": self._last_event}, raw)

    def _closing_event(self, finish: str) -> tuple[Json, bytes | None]:
        stated = self._stop.event
        delta = {**stated.get("delta", {}), "stop_reason": self._stop.reason_for(finish)}
        if delta != stated.get("delta"):
            self._log.note(Rule.FINISH_REASON)
            return {**stated, "delta": delta}, None
        usage = as_dict(stated.get("usage"))
        is_usage_sound = "output_tokens" in usage and all(
            value in (None, self._usage.get(key, value)) for key, value in usage.items()
        )
        return stated, self._stop.raw if is_usage_sound else None

    def _read_start(self, event: Json, raw: bytes | None) -> None:
        message = as_dict(event.get("message"))
        if not self.has_started:
            if not self._context.client.stream:
                self._log.note(Rule.REPLY_FORM)
            self._begin(message, event, raw)
        elif (self._all_blocks or self.calls) and message.get("id") != self.upstream_id:
            # A gateway has asked again by itself. Joining the two replies would double their calls.
            raise ToolstitchError("upstream_invalid", "A second message begins inside the first.")
        else:
            self._log.note(Rule.EVENT_STRAY)
        self._read_message(message)

    def _read_whole(self, message: Json) -> None:
        if self.has_started:
            raise ToolstitchError("upstream_invalid", "A whole message stands inside a stream.")
        if self._context.client.stream:
            self._log.note(Rule.REPLY_FORM)
        self._begin(message, {}, None)
        self._read_message(message)
        self._end()

    def _begin(self, message: Json, event: Json, raw: bytes | None) -> None:
        self.has_started = True
        self.upstream_id = as_str(message.get("id"))
        usage = with_required_counts(as_dict(message.get("usage")))
        opening = {**message, "type": "message", "role": "assistant", "usage": usage}
        start = TurnStart(self.upstream_id, as_str(message.get("model")))
        if opening != message or not (start.id and start.model) or "content" not in message:
            self._log.note(Rule.ENVELOPE)
            raw = None
        if message.get("content") != [] or message.get("stop_reason") or self._context.echo:
            raw = None
        start.model = self._context.shown_model or start.model
        self._emit(Frame([start], NAME, {**event, "message": opening}, raw))

    def _read_message(self, message: Json) -> None:
        """Take what a message holds already. After a hosted tool's pause, even a `message_start` may hold calls."""
        self._usage.update(self._usage_in(message))
        content = message.get("content") or []
        for at, block in enumerate(content if isinstance(content, list) else [content]):
            index = ("listed", at)
            self._start_block(index, {"type": "text", "text": block} if isinstance(block, str) else block, None, None)
            self._blocks.stop(index)
        if message.get("stop_reason"):
            delta = {key: message.get(key) for key in ("stop_reason", "stop_sequence")}
            self._stop.read_event({"delta": delta}, None)

    def _read_step(self, kind: str, event: Json, raw: bytes | None) -> None:
        if not self.has_started:
            self._log.note(Rule.EVENT_MISSING)
            self._begin({}, {}, None)
        index = opaque_index(event.get("index"))
        if kind == "content_block_start":
            if index != self._start_count:
                self._log.note(Rule.INDEX_RENUMBERED)
            self._start_count += 1
            self._start_block(index, event.get("content_block"), event, raw)
        elif kind == "content_block_delta":
            self._read_delta(event, raw)
        elif kind == "content_block_stop":
            self._tool_uses.stop(index, as_dict(event.get("content_block")))
            self._blocks.stop(index, event, raw)
        elif kind == "message_delta":
            self._context.budget.charge_fields([*event, *as_dict(event.get("delta"))], self._stop.event)
            self._usage.update(known_counts(self._usage_in(event)))
            self._stop.read_event(event, raw)
        else:
            self._last_event = event
            self._end()

    def _usage_in(self, holder: Json) -> Json:
        usage = as_dict(holder.get("usage"))
        self._context.budget.charge_fields(list(usage), self._usage)
        return usage

    def _start_block(self, index: Hashable, block: object, event: Json | None, raw: bytes | None) -> None:
        """`event` is None for a block that came whole."""
        if not isinstance(block, dict):
            raise ToolstitchError("upstream_invalid", "A content block is not an object.")
        self._note_content()
        kind = as_str(block.get("type")) or block_type(block)
        if kind in _CALL_TYPES:
            self._blocks.make_way(index)
            self._note_places()
            self._tool_uses.start(index, block, is_whole=event is None)
            self.pump()
            return
        self._tool_uses.note_other_content(index)
        self.pump()
        self._blocks.start(index, {**block, "type": kind}, event, raw if "type" in block else None)

    def _read_delta(self, event: Json, raw: bytes | None) -> None:
        delta = event.get("delta")
        if type(delta) is not dict:
            raise ToolstitchError("upstream_invalid", "A `content_block_delta` has no delta.")
        if self._stop.finish:
            self._note_content()
        index = opaque_index(event.get("index"))
        kind = delta_type(delta)
        may_be_arguments = kind == "text_delta" and self._tool_uses.is_open(index)
        if may_be_arguments and self._tool_uses.expects(index, as_text(delta.get("text"))):
            kind = "input_json_delta"
        if key := TEXT_KEYS.get(kind):
            take = self._taker(key, index)
            is_sound = kind == delta.get("type") and type(delta.get(key)) is str
            if raw and is_sound and len(delta) == 2 and not (self._stop.finish or may_be_arguments):
                self._text_key = key
                self._pattern, self._take = loads(raw), take
                open_holes(self._pattern["delta"], [key])
            text = arguments_in(delta) if key == "partial_json" else as_text(delta.get(key))
            take(text, event, raw if is_sound else None)
            is_call = key == "partial_json" and not (self._blocks.is_other(index) or self._tool_uses.has_waiting)
            self._repeats_a_call = is_call and type(event.get("index")) is int
        elif kind == "signature_delta":
            self._blocks.sign(index, as_str(delta.get("signature")), event, raw)
        elif kind == "citations_delta":
            self._blocks.cite(index, as_dict(delta.get("citation")), event, raw)
        else:
            self._read_unknown_delta(index, delta, event, raw)

    def _taker(self, key: str, index: Hashable) -> Take:
        if key != "partial_json":
            return partial(self._blocks.add_text, key, index)
        if self._blocks.is_other(index):
            return lambda _, event, raw: self._blocks.add_other(index, event["delta"], event, raw)
        return partial(self._add_arguments, index)

    def _add_arguments(self, index: Hashable, text: str, event: Json, raw: bytes | None) -> None:
        self._note_places()
        self._tool_uses.extend(index, text)
        self.pump()

    def _read_unknown_delta(self, index: Hashable, delta: Json, event: Json, raw: bytes | None) -> None:
        is_for_a_call = not self._blocks.is_open(index) and any(call.index == index for call in self._ledger.calls)
        if is_for_a_call and any(value for key, value in delta.items() if key != "type"):
            # Leaving it out might deliver the call without some of its arguments.
            raise ToolstitchError("upstream_invalid", f"A call has a delta of the type {quoted(delta.get('type'))}.")
        self._blocks.add_other(index, delta, event, raw)

    def _relay(self, kind: str, event: Json, raw: bytes | None) -> None:
        if not is_event_name(kind):
            raise ToolstitchError("upstream_invalid", f"An event has the type {quoted(kind)}.")
        self._emit(Frame([Opaque()], NAME, event, raw))

    def _pass_over(self, event: Json) -> None:
        """An event with no type and no name, which the SDKs skip."""
        if event.get("choices"):
            raise ToolstitchError("upstream_invalid", "It answers in Chat Completions. Set the quirk `api: chat`.")
        if event.get("delta"):
            raise ToolstitchError("upstream_invalid", "An event has a delta, but no type.")
        self._log.note(Rule.EVENT_STRAY)

    def _note_content(self) -> None:
        if self._stop.finish:
            self._log.note(Rule.FINISH_EARLY)
            self._stop.has_resumed = True

    def _note_places(self) -> None:
        """Call this before a call may begin."""
        unplaced = len(self._all_blocks) - len(self._calls_before)
        if unplaced:
            self._calls_before += [len(self._ledger.calls)] * unplaced

    def _end(self) -> None:
        self._note_places()
        self._tool_uses.take_waiting()
        self.ended = True
