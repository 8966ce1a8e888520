"""Read a Responses reply, streamed or whole, into frames."""

from collections.abc import Hashable, Sequence
from functools import partial

from toolstitch.apis.responses.forms import (
    CALL_FORMS,
    CUSTOM_CALL,
    FUNCTION_CALL,
    OUTPUT_TEXT,
    PART_KINDS,
    PROGRESS,
    REASONING_TEXT,
    SUMMARY_TEXT,
    CallForm,
    PartKind,
    with_plain_status,
)
from toolstitch.apis.responses.read.final_output import (
    doubt_halves,
    doubt_unlisted_copies,
    refuse_late_calls,
    take_output,
)
from toolstitch.apis.responses.read.items import Items
from toolstitch.apis.responses.read.misplaced import MessageCalls, is_call_part, put_in_place, text_elsewhere
from toolstitch.apis.responses.read.upstream_item import UpstreamItem
from toolstitch.apis.responses.request import NAME
from toolstitch.apis.responses.response import read_usage
from toolstitch.base.errors import ToolstitchError, quoted
from toolstitch.base.ids import opaque_index
from toolstitch.base.jsonio import Json, as_count, as_dict, as_str, as_text, dicts, loads
from toolstitch.base.sse import Take, is_event_name, open_holes
from toolstitch.base.upstream_errors import find_error, holds_error, reported_error
from toolstitch.calls.verdict import Ending, refuse_doubts
from toolstitch.model.api import Emit
from toolstitch.model.call import Call
from toolstitch.model.context import Context
from toolstitch.model.events import (
    FILTERED,
    LENGTH,
    STOP,
    TOOL_CALLS,
    Block,
    BlockKind,
    Frame,
    Opaque,
    TurnEnd,
    TurnStart,
    Usage,
)
from toolstitch.model.rules import Rule

_ENDINGS = ("response.completed", "response.incomplete", "response.failed", "response.done", "response.cancelled")
_MOST_PROGRESS_KINDS = 4
_HOLES = ("delta", "sequence_number", "obfuscation", "logprobs")
_STEPS = ("delta", "done")
_TEXT_EVENTS = {f"{kind.text_event}.{step}": (kind, step) for kind in PART_KINDS.values() for step in _STEPS}
_CALL_EVENTS = {f"{form.event}.{step}": (form, step) for form in CALL_FORMS.values() for step in _STEPS}
_PART_EVENTS = {
    "response.content_part": None,
    "response.reasoning_part": REASONING_TEXT,
    "response.reasoning_summary_part": SUMMARY_TEXT,
}


class ResponsesReader:
    """The `Reader` for Responses. It hands the items' events to `Items`, and settles them against the final output."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self.ended = False
        # A Responses upstream says that it is finished only in its last event.
        self.finished = False
        self.has_started = False
        self.promises_calls = False
        self.upstream_id = ""
        self.usage: Usage | None = None
        self._context = context
        self._log = context.log
        self._emit = emit
        self._items = Items(context, emit)
        self._message_calls = MessageCalls(context, self._items)
        # The pattern of the last event, and what takes the next one that fits it.
        self._pattern: Json = {}
        self._take: Take | None = None
        self._count = 0
        self._progress_kinds: set[str] = set()
        self._last_event: Json = {}
        self._output: list[Json] = []
        self._cut_by = ""

    @property
    def has_other_output(self) -> bool:
        blocks = [item.block for item in self._items.tracker.all if item.block]
        return any(block.kind is BlockKind.OTHER or _is_refusal(block) for block in blocks)

    @property
    def calls(self) -> Sequence[Call]:
        return self._items.ledger.calls

    @property
    def parts(self) -> Sequence[Block | Call]:
        self._items.track_new_calls()
        return [part for item in self._items.tracker.all if (part := item.call or item.block)]

    def skim(self, event: Json, raw: bytes) -> bool:
        take = self._take
        if take is None or self._pattern != event or not event["delta"]:
            return False
        if event.get("sequence_number") != self._count:
            self._log.note(Rule.EVENT_NUMBERING)
        self._count += 1
        take(event["delta"], event, raw)
        return True

    def read(self, event: Json, raw: bytes | None, name: bytes) -> None:
        self._take = None
        if "type" not in event and name.startswith(b"response."):
            event["type"] = name.decode(errors="replace")
            raw = None
        kind = event.get("type")
        if type(kind) is not str or kind in ("error", "response.error") or "error" in event:
            if error := find_error(event):
                raise error
            if event.get("error"):
                event["error"] = None
                raw = None
        if type(kind) is not str:
            self._read_untyped(event)
            return
        if event.get("sequence_number") != self._count:
            self._log.note(Rule.EVENT_NUMBERING)
        self._count += 1
        if "response" in event or kind in _ENDINGS:
            _raise_failure(kind, as_dict(event.get("response")))
        if self.has_started or self._start(kind, event):
            self._read_typed(kind, event, raw)

    def read_end(self, saw_done: bool) -> None:
        if not self.has_started:
            raise ToolstitchError("upstream_invalid", "The reply is not a response.")
        raise ToolstitchError("upstream_truncated", "The stream ended before `response.completed`.")

    def end_early(self) -> None:
        if not self.has_started:
            self._begin({}, {})
        self._last_event = {"response": {}}
        self._items.is_ending = True
        self.ended = True

    def cut_by(self, choice: int) -> str:
        return self._cut_by

    def add_text_calls(self, choice: int, found: Sequence[tuple[str, str]]) -> None:
        self._items.ledger.add_text_calls(found)

    def judge(self) -> None:
        ledger = self._items.ledger
        try:
            ledger.judge(Ending.CUT if self._cut_by else Ending.CLEAN)
        finally:
            self._doubt_copies()
        refuse_doubts(ledger.calls)
        refuse_late_calls(self._items.tracker.all)

    def pump(self) -> None:
        self._items.pump()

    def abandon(self) -> None:
        self._emit(Frame(self._items.ledger.release.withdraw()))
        for item in self._open_blocks():
            self._close_at_the_end(item)

    def release(self) -> Frame:
        self._items.pump()
        for item in self._open_blocks():
            self._log.note(Rule.EVENT_MISSING)
            self._close_at_the_end(item)
        self._emit(Frame(self._items.ledger.release.finish()))
        has_calls = any(call.is_deliverable for call in self.calls)
        finish = self._cut_by or (TOOL_CALLS if has_calls else STOP)
        return Frame([TurnEnd({0: finish}, self.usage, self._log)], NAME, self._last_event)

    def _doubt_copies(self) -> None:
        """Call this beside another fault too, or a copy would be carried over to the next attempt."""
        doubt_unlisted_copies(self._items.ledger.calls, self._output)
        doubt_halves(self._items.tracker.all)

    def _open_blocks(self) -> list[UpstreamItem]:
        return [item for item in self._items.tracker.all if item.block and not item.closed]

    def _close_at_the_end(self, item: UpstreamItem) -> None:
        body = dict(item.body)
        if "status" in body:
            body["status"] = "incomplete" if self._cut_by else "completed"
        self._items.close(item, body)

    def _start(self, kind: str, event: Json) -> bool:
        """Begin the turn. Returns whether the event has more to tell."""
        if not kind.startswith("response."):
            return False
        response = as_dict(event.get("response"))
        if not self._context.client.stream:
            self._log.note(Rule.REPLY_FORM)
        if kind != "response.created":
            self._log.note(Rule.EVENT_MISSING)
            self._begin(_before_the_end(response), {})
            return True
        if not all(key in response for key in ("id", "created_at", "model", "output")):
            self._log.note(Rule.ENVELOPE)
        self._begin(response, event)
        return False

    def _begin(self, response: Json, event: Json) -> None:
        self.has_started = True
        self.upstream_id = as_str(response.get("id"))
        model = self._context.shown_model or as_str(response.get("model"))
        start = TurnStart(self.upstream_id, model, as_count(response.get("created_at")) or None)
        self._emit(Frame([start], NAME, self._with_echo(event, response)))

    def _with_echo(self, event: Json, response: Json) -> Json:
        return {**event, "response": {**response, **self._context.echo}}

    def _read_untyped(self, body: Json) -> None:
        if body.get("object") != "response" and "output" not in body:
            if self.has_started:
                raise ToolstitchError("upstream_invalid", "An event has no `type`.")
            return
        if self._context.client.stream:
            self._log.note(Rule.REPLY_FORM)
        if body.get("status") in ("queued", "in_progress"):
            raise ToolstitchError("upstream_truncated", "The reply is a response that has not finished.")
        if not all(body.get(key) for key in ("id", "model", "status")):
            self._log.note(Rule.ENVELOPE)
        _raise_failure("", body)
        was_streamed = self.has_started
        if not was_streamed:
            self._begin(_before_the_end(body), {})
        self._end("response.done", {"response": body}, was_streamed)

    def _read_typed(self, kind: str, event: Json, raw: bytes | None) -> None:
        index = opaque_index(event.get("output_index"))
        item_id = as_str(event.get("item_id"))
        if kind in _CALL_EVENTS:
            form, step = _CALL_EVENTS[kind]
            is_whole = step == "done"
            text = as_text(event.get(form.text_key if is_whole else "delta"))
            if not text or (is_whole and text == "{}"):
                text = self._misplaced_text(form, event, is_whole) or text
            self._items.arguments(form.item_type, item_id, index, text, is_whole)
            if raw and not is_whole:
                self._expect_more(raw, partial(self._items.repeated_arguments, form.item_type, item_id, index))
        elif kind in _TEXT_EVENTS:
            part_kind, step = _TEXT_EVENTS[kind]
            self._read_text(part_kind, step, item_id, index, event, raw)
        elif kind == "response.output_item.added":
            self._items.added(self._read_item(event.get("item"), is_done=False), index)
        elif kind == "response.output_item.done":
            self._items.done(self._read_item(event.get("item")), index)
        elif kind in _ENDINGS:
            self._end(kind, event, was_streamed=True)
        else:
            self._read_other(kind, item_id, index, event)

    def _misplaced_text(self, form: CallForm, event: Json, is_whole: bool) -> str:
        text = text_elsewhere(event, form)
        if text:
            self._log.note(Rule.CALL_MISPLACED)
        if is_whole and form.item_type == CUSTOM_CALL:
            index = opaque_index(event.get("output_index"))
            self._items.refuse_doubtful_copy(as_str(event.get("item_id")), index, text)
        return text

    def _read_item(self, stated: object, is_done: bool = True) -> Json:
        body = _checked_item(stated)
        if body["type"] == "message":
            return self._message_calls.take_from(body, is_done)
        placed = put_in_place(body)
        if placed is not body:
            self._log.note(Rule.CALL_MISPLACED)
        return with_plain_status(placed)

    def _open_item(self, kind: PartKind, item_id: str, index: Hashable, is_closing: bool) -> UpstreamItem | None:
        tracker = self._items.tracker
        item = tracker.for_event(item_id, index, kind.item_type)
        if item and not item.closed:
            if item_id and item_id != item.id:
                self._log.note(Rule.ITEM_ID)
            return item
        if is_closing and (item or tracker.for_event("", index, kind.item_type)):
            self._log.note(Rule.EVENT_STRAY)
            return None
        return self._items.imply(kind.item_type, item_id, index)

    def _read_text(
        self, kind: PartKind, step: str, item_id: str, index: Hashable, event: Json, raw: bytes | None
    ) -> None:
        known = len(self._items.tracker.all)
        item = self._open_item(kind, item_id, index, is_closing=step == "done")
        if item is None:
            return
        if step == "done":
            self._items.texts.text_done(item, kind, event)
            return
        part_count = len(item.parts)
        part = self._items.texts.delta(item, kind, event, raw)
        has_implied_something = known < len(self._items.tracker.all) or part_count < len(item.parts)
        if raw and not has_implied_something:
            self._expect_more(raw, partial(self._items.texts.add_text, item, part))

    def _expect_more(self, raw: bytes, take: Take) -> None:
        event = loads(raw)
        if type(event.get("delta")) is str and "response" not in event:
            open_holes(event, _HOLES)
            self._pattern, self._take = event, take

    def _read_other(self, kind: str, item_id: str, index: Hashable, event: Json) -> None:
        if not is_event_name(kind):
            raise ToolstitchError("upstream_invalid", f"An event has the type {quoted(kind)}.")
        family, _, step = kind.rpartition(".")
        if family in _PART_EVENTS and step in ("added", "done"):
            self._read_part(family, step, item_id, index, event)
        elif kind == "response.created":
            self._log.note(Rule.EVENT_STRAY)
        elif "response" in event:
            self._read_progress(kind, event)
        elif "output_index" in event or "item_id" in event:
            self._relay_to_item(item_id, index, event)
        else:
            self._emit(Frame([Opaque()], NAME, event))

    def _read_progress(self, kind: str, event: Json) -> None:
        """Each of ours holds the whole response so far, so only the first of each kind gets one."""
        response = as_dict(event["response"])
        if kind not in self._progress_kinds and len(self._progress_kinds) < _MOST_PROGRESS_KINDS:
            self._progress_kinds.add(kind)
            self._emit(Frame([Opaque(native=PROGRESS)], NAME, self._with_echo(event, response)))
        elif kind not in ("response.in_progress", "response.queued"):
            self._emit(Frame([Opaque()], NAME, {**event, "response": response}))

    def _read_part(self, family: str, step: str, item_id: str, index: Hashable, event: Json) -> None:
        if is_call_part(event.get("part")):
            self._message_calls.take(event["part"], is_done=step == "done")
            return
        kind = _PART_EVENTS[family] or self._content_kind(item_id, index, event)
        if kind is None:
            self._relay_to_item(item_id, index, event)
            return
        item = self._open_item(kind, item_id, index, is_closing=step == "done")
        if item and step == "added":
            self._items.texts.part_added(item, kind, event)
        elif item:
            self._items.texts.part_done(item, kind, event)

    def _content_kind(self, item_id: str, index: Hashable, event: Json) -> PartKind | None:
        part_type = as_str(as_dict(event.get("part")).get("type"))
        kind = OUTPUT_TEXT if part_type in ("", "text") else PART_KINDS.get(part_type)
        if kind is None or kind is SUMMARY_TEXT:
            return None
        item = self._items.tracker.for_event(item_id, index)
        is_in_reasoning = item is not None and item.type == "reasoning" and bool(item_id) and item.id == item_id
        return REASONING_TEXT if is_in_reasoning else kind

    def _relay_to_item(self, item_id: str, index: Hashable, event: Json) -> None:
        item = self._items.tracker.for_event(item_id, index)
        if item is None or item.closed:
            self._log.note(Rule.EVENT_STRAY)
        else:
            self._items.texts.other(item, event)

    def _end(self, kind: str, event: Json, was_streamed: bool) -> None:
        response = dict(as_dict(event.get("response")))
        if kind == "response.incomplete" or response.get("status") == "incomplete":
            is_filtered = as_dict(response.get("incomplete_details")).get("reason") == "content_filter"
            self._cut_by = FILTERED if is_filtered else LENGTH
        if as_str(response.get("id")) not in ("", self.upstream_id):
            self._log.note(Rule.ENVELOPE)
            self.upstream_id = response["id"]
        self._read_usage(response)
        self._last_event = self._with_echo(event, response)
        self._output = [self._read_item(body) for body in dicts(response.get("output"))]
        try:
            self._settle_items(was_streamed)
        except ToolstitchError:
            self._doubt_copies()
            raise
        self.ended = True

    def _read_usage(self, response: Json) -> None:
        stated = response.get("usage")
        if stated is None:
            return
        self.usage = read_usage(stated) if as_dict(stated) else None
        response["usage"] = self.usage.native if self.usage else None
        if response["usage"] != stated:
            self._log.note(Rule.USAGE)

    def _settle_items(self, was_streamed: bool) -> None:
        items = self._items
        items.is_ending = True
        take_output(items, self._output, was_streamed, self._log)
        items.settle_early_events(was_cut=bool(self._cut_by))
        self._message_calls.settle()
        last = items.tracker.all[-1].call if items.tracker.all else None
        if self._cut_by and last and not last.is_closed:
            # It was being written when the limit struck, and nothing in it shows that it is whole.
            items.ledger.seal(last, incomplete=True)


def _is_refusal(block: Block) -> bool:
    return any(part.get("type") == "refusal" for part in dicts(block.native.get("content")))


def _raise_failure(kind: str, response: Json) -> None:
    if holds_error(response.get("error")):
        raise reported_error(response["error"])
    if kind in ("response.failed", "response.cancelled") or response.get("status") in ("failed", "cancelled"):
        raise ToolstitchError("upstream_error", "The response failed or was cancelled, with no reason given.")


def _checked_item(body: object) -> Json:
    if not isinstance(body, dict):
        raise ToolstitchError("upstream_invalid", "An output item is not an object.")
    if as_str(body.get("type")):
        return body
    if "arguments" in body:
        return {**body, "type": FUNCTION_CALL}
    if "role" in body:
        return {**body, "type": "message"}
    raise ToolstitchError("upstream_invalid", "An output item has no `type`.")


def _before_the_end(response: Json) -> Json:
    return {**response, **{key: None for key in ("usage", "incomplete_details", "completed_at") if key in response}}
