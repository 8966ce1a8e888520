"""The stage that moves a `<think>` block, or a family's equivalent, from the start of the text into the reasoning."""

from dataclasses import replace
from enum import Enum, auto

from toolstitch.model.api import Emit
from toolstitch.model.context import Context
from toolstitch.model.events import Block, BlockEnd, BlockKind, BlockStart, Event, Frame, TextDelta, block_of
from toolstitch.model.rules import Rule
from toolstitch.model.state import plain_reasoning

TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
# What may stand between the reasoning and the answer.
_ANSWER_OPENERS = ("<|start|>assistant<|channel|>final<|message|>", "<|channel|>final<|message|>")
_LONGEST_GAP = 256


class _State(Enum):
    BEFORE = auto()
    THINKING = auto()
    AFTER = auto()
    ANSWERING = auto()


class ThinkStage:
    """Passes a reader's frames on, with the text between think tags turned into reasoning."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self._context = context
        self._emit = emit
        self._choices: dict[int, _Opening] = {}

    @property
    def blocks(self) -> list[Block]:
        return [opening.reasoning for opening in self._choices.values() if opening.reasoning]

    def take(self, frame: Frame) -> None:
        if frame.choice not in self._choices:
            self._choices[frame.choice] = _Opening(self._context, self._emit)
        self._choices[frame.choice].take(frame)

    def finish(self) -> None:
        for opening in self._choices.values():
            opening.settle()


class _Opening:
    """One choice's first text block. Its start waits until the answer begins, so that the reasoning stands ahead."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self.reasoning: Block | None = None
        self._context = context
        self._emit = emit
        self._state = _State.BEFORE
        self._block: Block | None = None
        self._waiting: list[Frame] = []
        self._last_delta: TextDelta | None = None
        self._unread = ""
        self._closer = ""

    def take(self, frame: Frame) -> None:
        if self._state is _State.ANSWERING or not self._concerns(frame):
            self._emit(frame)
            return
        delta = next((e for e in frame.events if type(e) is TextDelta and e.block is self._block), None)
        if delta and not delta.is_refusal and self._could_be_reasoning(delta.text):
            self._take_text(frame, delta)
        elif delta or self._last_delta or any(type(event) is BlockEnd for event in frame.events):
            self.settle()
            self._emit(frame)
        else:
            self._waiting.append(frame)

    def settle(self) -> None:
        """No tag can come any more."""
        if self._state is _State.ANSWERING:
            return
        if self._state is _State.THINKING:
            self._emit_own([*self._think(self._unread), self._end_reasoning()])
            self._unread = ""
        self._begin_answer()
        self._emit_own(self._answer())

    def _concerns(self, frame: Frame) -> bool:
        blocks = [block for event in frame.events if (block := block_of(event)) and block.kind is BlockKind.TEXT]
        self._block = self._block or next(iter(blocks), None)
        return bool(blocks)

    def _could_be_reasoning(self, text: str) -> bool:
        return self._state is not _State.BEFORE or _may_begin(self._unread + text, tuple(TAGS))

    def _take_text(self, frame: Frame, delta: TextDelta) -> None:
        block = delta.block
        block.is_edited = True
        block.pieces.clear()
        self._last_delta = delta
        self._unread += delta.text
        starts: list[Event] = [e for e in frame.events if type(e) is BlockStart and e.block is block]
        if starts:
            self._waiting.append(Frame(starts, choice=frame.choice))
        at = frame.events.index(delta)
        before = [event for event in frame.events[:at] if event not in starts]
        after = frame.events[at + 1 :]
        frame.edit([*before, *self._read()])
        self._emit(frame)
        if after or (self._state is _State.AFTER and not _may_begin(self._unread, _ANSWER_OPENERS)):
            self.settle()
        self._emit_own(after)

    def _read(self) -> list[Event]:
        events: list[Event] = []
        if self._state is _State.BEFORE:
            events += self._read_opener()
        if self._state is _State.THINKING:
            thought, closer, rest = self._unread.partition(self._closer)
            if closer:
                events += [*self._think(thought), self._end_reasoning()]
                self._unread = rest
            else:
                certain = len(thought) - _overlap(thought, self._closer)
                events += self._think(thought[:certain])
                self._unread = thought[certain:]
        if self._state is _State.AFTER:
            self._unread = self._unread.lstrip()
            for opener in _ANSWER_OPENERS:
                self._unread = self._unread.removeprefix(opener)
        return events

    def _read_opener(self) -> list[Event]:
        assert self._block
        text = self._unread.lstrip()
        opener = next((opener for opener in TAGS if text.startswith(opener)), None)
        if opener is None:
            return []
        self._context.log.note(Rule.REASONING_IN_TEXT)
        self._state = _State.THINKING
        self._closer = TAGS[opener]
        self._unread = text.removeprefix(opener)
        self.reasoning = Block(BlockKind.REASONING, self._block.choice)
        return [BlockStart(self.reasoning)]

    def _think(self, text: str) -> list[Event]:
        assert self.reasoning
        self.reasoning.pieces.append(text)
        return [TextDelta(self.reasoning, text)] if text else []

    def _end_reasoning(self) -> BlockEnd:
        assert self.reasoning
        self._state = _State.AFTER
        if self._context.is_translated and self.reasoning.text.strip():
            self.reasoning.state = plain_reasoning(self.reasoning.text)
        return BlockEnd(self.reasoning)

    def _begin_answer(self) -> None:
        self._state = _State.ANSWERING
        for frame in self._waiting:
            self._emit(frame)
        self._waiting.clear()

    def _answer(self) -> list[Event]:
        if not (self._last_delta and self._unread):
            return []
        self._last_delta.block.pieces.insert(0, self._unread)
        return [replace(self._last_delta, text=self._unread)]

    def _emit_own(self, events: list[Event]) -> None:
        if events and self._block:
            self._emit(Frame(events, choice=self._block.choice))


def _may_begin(text: str, markers: tuple[str, ...]) -> bool:
    start = text.lstrip()
    if len(text) - len(start) > _LONGEST_GAP:
        return False
    return start.startswith(markers) or any(marker.startswith(start) for marker in markers)


def _overlap(text: str, marker: str) -> int:
    """How much of the text's end could be the marker's start."""
    return next((size for size in range(len(marker) - 1, 0, -1) if text.endswith(marker[:size])), 0)
