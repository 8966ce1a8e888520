"""The stage that keeps a JSON answer open until it has been judged. `answer_text.py` reads its text.

Invariants:
- An answer of which no text has gone out leaves no trace: its block's start waits too.
- The block of one that has begun stays open, so that a later attempt can end it in the same place.
- A reply that turns out to be no answer goes on as it was written.
"""

from dataclasses import replace

from toolstitch.base.jsonio import dumps, loads
from toolstitch.model.api import Emit
from toolstitch.model.context import Context
from toolstitch.model.events import Block, BlockEnd, BlockKind, BlockStart, Citation, Event, Frame, TextDelta, block_of
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.turns.answer_text import AnswerText, Reading, read_answer

_FRAME_OVERHEAD = 256


class AnswerStage:
    """Passes a reader's frames on, with only as much of the answer as is certain."""

    def __init__(self, context: Context, emit: Emit) -> None:
        # It has let go of its text, and frames pass as they are.
        self.is_over = False
        # Set once the reply has come to its own end as an answer.
        self.reading: Reading | None = None
        self._context = context
        self._emit = emit
        schema = context.client.answer_schema
        self._shape = SchemaTypes(schema) if schema else None
        self.text = self._new_text()
        self._last_delta: TextDelta | None = None
        self._blocks: list[Block] = []
        # The frames that wait ahead of the held text, and those behind it.
        self._opening: list[Frame] = []
        self._closing: list[Frame] = []
        # Other blocks that began among those frames.
        self._late: set[Block] = set()

    @property
    def is_open(self) -> bool:
        """Some of its text has gone out, and the rest waits."""
        return self.text.has_sent and not self.is_over

    @property
    def holds_all(self) -> bool:
        return not (self.text.has_sent or self.is_over)

    def take(self, frame: Frame) -> None:
        if not self.is_over and (self._context.has_call or any(map(self._shows_no_answer, frame.events))):
            self.release()
        if self.is_over:
            self._emit(frame)
            return
        for at, event in enumerate(frame.events):
            if type(event) is TextDelta and _may_be_the_answer(event.block):
                self._take_text(frame, at, event)
                return
        self._wait(frame, self._closing if self._last_delta else self._opening)
        if self.text.is_blank and any(map(_ends_a_run_of_text, frame.events)):
            # Some Chat servers send a line break, and only then the reasoning.
            self._let_out(self.text.written)
            self.text, self._last_delta, self._blocks = self._new_text(), None, []

    def judge(self) -> None:
        """The reply has come to its own end, with no call."""
        if not self.is_over:
            self.reading = read_answer(self.text.written, self._shape, self._context.policy.max_json_depth)

    def release(self) -> None:
        """End the text as its reading, or as it was written if it has none."""
        if self.is_over:
            return
        reading, sent = self.reading, self.text.sent
        if reading is None or reading.problem or not reading.text.lstrip().startswith(sent.lstrip()):
            self.end_with(self.text.rest_as_written())
            return
        for rule in reading.rules:
            self._context.log.note(rule)
        self.end_with(reading.text.lstrip()[len(sent.lstrip()) :] if sent else reading.text)

    def end_with(self, rest: str) -> None:
        self.is_over = True
        whole = self.text.sent + rest
        if whole != self.text.written:
            for block in self._blocks:
                block.is_edited = True
                block.pieces = [whole] if block is self._blocks[-1] else []
        self._let_out(rest)

    def _new_text(self) -> AnswerText:
        context, policy = self._context, self._context.policy
        is_live = context.client.stream and policy.release != "hold" and not context.holds_answer
        # Text ahead of a call keeps its fence.
        return AnswerText(self._shape, policy.max_json_depth, is_live=is_live, drops_a_fence=not context.facts.may_call)

    def _shows_no_answer(self, event: Event) -> bool:
        """Whether the reply is a refusal, or has parts that the client may tell apart or count characters in."""
        if type(event) is TextDelta:
            return event.is_refusal
        if type(event) is BlockStart:
            block = event.block
            # Only a block with an object of its own is a message or a content block to the upstream.
            is_another_text = block.kind is BlockKind.TEXT and bool(block.native) and not self.text.is_blank
            return is_another_text or block.kind is BlockKind.OTHER
        return type(event) is Citation

    def _take_text(self, frame: Frame, at: int, delta: TextDelta) -> None:
        if self._closing and self._last_delta:
            # Its held text moves on to this part.
            self._last_delta.block.is_edited = True
            self._opening += self._closing
            self._closing = []
        if not self._blocks or self._blocks[-1] is not delta.block:
            self._blocks.append(delta.block)
        self._last_delta = delta
        before, after = frame.events[:at], frame.events[at + 1 :]
        text = self.text.feed(delta.text)
        if not text:
            frame.edit(before)
            self._wait(frame, self._opening)
        else:
            if after or text != delta.text:
                frame.edit([*before, replace(delta, text=text)])
            if self._opening:
                self._flush(self._opening)
                self._late.clear()
            self._emit(frame)
        if after:
            self.take(Frame(after, choice=frame.choice))

    def _wait(self, frame: Frame, queue: list[Frame]) -> None:
        """Queue a frame from its first event that must keep its place beside the held text."""
        waiting = [at for at, event in enumerate(frame.events) if self._must_wait(event)]
        if not waiting:
            self._emit(frame)
            return
        if first := waiting[0]:
            rest = frame.events[first:]
            frame.edit(frame.events[:first])
            self._emit(frame)
            frame = Frame(rest, choice=frame.choice)
        self._late.update(event.block for event in frame.events if type(event) is BlockStart)
        # The reader may use the same body for its next event.
        body = dumps(frame.body)
        self._context.budget.charge(len(body) + _FRAME_OVERHEAD)
        frame.body = loads(body)
        queue.append(frame)

    def _must_wait(self, event: Event) -> bool:
        block = block_of(event)
        if block is None:
            return False
        if block in self._late or _may_be_the_answer(block):
            return True
        return type(event) is BlockStart and not self.text.is_blank

    def _let_out(self, text: str) -> None:
        self._flush(self._opening)
        if text and self._last_delta:
            self._emit(Frame([replace(self._last_delta, text=text)]))
        self._flush(self._closing)
        self._late.clear()

    def _flush(self, queue: list[Frame]) -> None:
        for frame in queue:
            self._emit(frame)
        queue.clear()


def _ends_a_run_of_text(event: Event) -> bool:
    return type(event) is BlockEnd and event.block.kind is BlockKind.TEXT and not event.block.native


def _may_be_the_answer(block: Block) -> bool:
    return block.kind is BlockKind.TEXT and block.native.get("phase") != "commentary"
