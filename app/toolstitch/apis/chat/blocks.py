"""The text, reasoning and provider state in one choice's deltas, as block events."""

from typing import Any

from toolstitch.apis.chat.reply import Message
from toolstitch.apis.chat.request import NAME
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, dumps, is_blank
from toolstitch.model.context import MemoryBudget
from toolstitch.model.events import Block, BlockEnd, BlockKind, BlockStart, Citation, Event, Opaque, TextDelta
from toolstitch.model.state import ProviderState

REASONING_FIELDS = ("reasoning_content", "reasoning")
# What a provider wants back on the assistant message, beside its reasoning.
STATE_FIELDS = ("reasoning_details", "extra_content", "reasoning_opaque", "thinking_blocks", "reasoning_signature")
_USUAL_KEYS = frozenset(("role", "content", "refusal", *REASONING_FIELDS))
_MODELLED = _USUAL_KEYS | {"annotations"}
_CALL_PARTS = ("tool_use", "tool_call", "function_call")
_OTHER_OUTPUT = frozenset(("refusal", "annotations", "audio", "images", "content_parts", "executed_tools"))
_PIECE_OVERHEAD = 8
TEXT_KINDS = {"content": BlockKind.TEXT, **dict.fromkeys(REASONING_FIELDS, BlockKind.REASONING)}


class Blocks:
    """One is open at a time. It ends when text of another kind or a call begins."""

    def __init__(self, budget: MemoryBudget, choice: int) -> None:
        self.all: list[Block] = []
        self.has_other_output = False
        self._budget = budget
        self._choice = choice
        self._open: Block | None = None
        self._reasoning_field = REASONING_FIELDS[0]
        self._state: Message | None = None

    @property
    def has_text(self) -> bool:
        return any(block.kind is BlockKind.TEXT and block.pieces for block in self.all)

    def read(self, delta: Json, events: list[Event]) -> bool:
        """Add a delta's events to `events`. Returns whether the delta said anything."""
        count = len(events)
        for key in REASONING_FIELDS:
            if (text := delta.get(key)) and type(text) is str:
                self._reasoning_field = key
                self.add_text(BlockKind.REASONING, text, events)
                break
        if (text := delta.get("content")) and type(text) is str:
            self.add_text(BlockKind.TEXT, text, events)
        if _USUAL_KEYS.issuperset(delta) and not delta.get("refusal"):
            return len(events) > count
        if any(delta[key] for key in _OTHER_OUTPUT.intersection(delta)):
            self.has_other_output = True
        if text := as_str(delta.get("refusal")):
            self._budget.charge(len(text) + _PIECE_OVERHEAD)
            events.append(TextDelta(self._block(BlockKind.TEXT, events), text, is_refusal=True))
        for annotation in dicts(delta.get("annotations")):
            self._budget.charge(len(dumps(annotation)))
            events.append(Citation(self._block(BlockKind.TEXT, events), _flattened(annotation)))
        for key in [key for key in delta if key not in _MODELLED]:
            self._read_other(key, delta[key], events)
        return len(events) > count

    def end(self, is_cut: bool = False) -> list[Event]:
        block = self._open
        if block is None:
            return []
        self._open = None
        if block.kind is BlockKind.REASONING:
            fields = {self._reasoning_field: block.text} if block.pieces else {}
            block.state = ProviderState(NAME, {**fields, **block.native})
        return [BlockEnd(block, is_cut)]

    def end_with_state(self, is_cut: bool = False) -> list[Event]:
        """Put the provider's state into the open reasoning block, or into one made for it."""
        if self._state is None or not (message := self._state.fields()):
            return self.end(is_cut)
        self._state = None
        state = {key: message[key] for key in STATE_FIELDS if key in message}
        events: list[Event] = []
        if self._open and self._open.kind is BlockKind.TEXT:
            events += self.end(is_cut)
        self._block(BlockKind.REASONING, events).native = state
        return events + self.end()

    def add_text(self, kind: BlockKind, text: str, events: list[Event], lone_key: str | None = None) -> None:
        """`lone_key` is the text's field, in a chunk that is like the last and says nothing else."""
        self._budget.charge(len(text) + _PIECE_OVERHEAD)
        block = self._open
        if block is None or block.kind is not kind:
            block = self._block(kind, events)
        block.pieces.append(text)
        events.append(TextDelta(block, text, False, lone_key))

    def _block(self, kind: BlockKind, events: list[Event]) -> Block:
        if self._open is None or self._open.kind is not kind:
            events += self.end()
            self._open = Block(kind, self._choice, NAME)
            self.all.append(self._open)
            events.append(BlockStart(self._open))
        return self._open

    def _read_other(self, key: str, value: Any, events: list[Event]) -> None:
        if value is None:
            return
        self._budget.charge(len(dumps(value)))
        if is_blank(value):
            return
        if key in STATE_FIELDS:
            self._state = self._state or Message()
            self._state.add({key: value})
            events.append(Opaque())
        else:
            events.append(Opaque(f"reply.{key}"))


def _flattened(annotation: Json) -> Json:
    flat = {**annotation, **as_dict(annotation.get("url_citation"))}
    flat.pop("url_citation", None)
    return flat


def flatten_content(delta: Json) -> list[Json]:
    """Turn `content` that is no string into text and reasoning, in place. Returns the parts that are calls."""
    content = delta["content"]
    text, thinking, calls, others = [], [], [], []
    for part in content if isinstance(content, list) else [content]:
        if not isinstance(part, dict):
            text.append(as_text(part))
        elif part.get("type") in ("thinking", "reasoning"):
            thinking.append(_text_of(part.get("thinking") or part.get("text") or part.get("reasoning")))
            if signature := as_str(part.get("signature")):
                delta["reasoning_signature"] = signature
        elif part.get("type") in _CALL_PARTS and (part.get("name") or part.get("function")):
            calls.append(part)
        elif isinstance(part.get("text"), str):
            text.append(part["text"])
        elif part:
            others.append(part)
    delta["content"] = "".join(text)
    if any(thinking):
        delta["reasoning_content"] = as_str(delta.get("reasoning_content")) + "".join(thinking)
    if others:
        delta["content_parts"] = others
    return calls


def _text_of(value: Any) -> str:
    if isinstance(value, list):
        return "".join(map(_text_of, value))
    if isinstance(value, dict):
        return as_str(value.get("text"))
    return as_str(value)
