"""The stage between a reader and the supervisor that takes call markup out of the text."""

import contextlib
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from toolstitch.markup.dialect import TextCall
from toolstitch.markup.finder import Finder
from toolstitch.model.api import Emit, Reader
from toolstitch.model.call import Call
from toolstitch.model.context import Context
from toolstitch.model.events import Block, BlockEnd, BlockKind, BlockStart, CallStart, Event, Frame, TextDelta, block_of
from toolstitch.model.rules import Rule
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.model.tools import Tools

_PYTHON_WORDS = {"True": True, "False": False, "None": None}


def calls_in(context: Context, text: str) -> list[TextCall]:
    """The calls in whole text that is not the answer, such as a provider's error."""
    return _read(Finder(context), text)


def calls_that_end(context: Context, reasoning: str) -> list[TextCall]:
    """The calls in reasoning that nothing follows but whitespace. Earlier ones are drafts."""
    return _read(Finder(context, is_reasoning=True), reasoning)


def _read(finder: Finder, text: str) -> list[TextCall]:
    finder.feed(text)
    finder.finish(was_cut=False)
    return finder.calls


def are_copies(found: Sequence[TextCall], calls: Sequence[Call], tools: Tools) -> bool:
    """Whether the calls in the text are only copies of the structured ones."""
    written = Counter(_gist(tools, tools.resolve(call.name), call.arguments) for call in found)
    return written <= Counter(_gist(tools.within(call.namespace), call.name, call.reading().text) for call in calls)


def _gist(tools: Tools, name: str, arguments: str) -> tuple[str, str]:
    """What is left of a call whether or not the server's parser trimmed or typed values, or filled in defaults."""
    try:
        value = json.loads(arguments.strip() or "{}")
    except ValueError:
        return name, arguments
    return name, json.dumps(_loosely(value, tools.shape(name)), sort_keys=True)


def _loosely(value: Any, shape: SchemaTypes | None) -> Any:
    if isinstance(value, dict):
        members = {}
        for key, inner in value.items():
            place = shape and shape.child(key)
            member = _loosely(inner, place)
            is_default = place is not None and member == _loosely(place.default, None)
            if member is not None and not is_default:
                members[key] = member
        return members
    if isinstance(value, list):
        return [_loosely(item, shape and shape.child(at)) for at, item in enumerate(value)]
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return _loosely(json.loads(value), shape)
        return _PYTHON_WORDS.get(value.strip(), value.strip())
    return value


@dataclass(slots=True)
class _Choice:
    finder: Finder
    # The latest text, while its block is open. Text that was held goes back to the same place.
    last_delta: TextDelta | None = None
    # What has gone out of each text block.
    shown: dict[Block, list[str]] = field(default_factory=dict)
    held_count: int = 0
    # The frames that close the block. They wait while some of its text is held.
    closing: list[Frame] = field(default_factory=list)
    # Text that was held, and turned out to be no call.
    rest: str = ""


class MarkupStage:
    """Passes a reader's frames on without their call markup, and hands the calls to the reader at the end.

    Without `text_calls` it is a trial, after a call has leaked. It then reads only a reply that is nothing but markup,
    which shows that the server has no parser. A call with no marker shows nothing, since any model may write one.
    """

    def __init__(self, context: Context, emit: Emit) -> None:
        self._context = context
        self._is_a_trial = not context.policy.text_calls
        self._emit = emit
        self._choices: dict[int, _Choice] = {}

    @property
    def has_shown_text(self) -> bool:
        shown = (pieces for choice in self._choices.values() for pieces in choice.shown.values())
        return any(piece.strip() for pieces in shown for piece in pieces)

    @property
    def holds_a_block(self) -> bool:
        return any(choice.finder.holds_a_block for choice in self._choices.values())

    def take(self, frame: Frame) -> None:
        choice = self._choices.get(frame.choice)
        if choice and choice.held_count and _only_closes(frame, choice):
            choice.closing.append(frame)
            return
        if choice and choice.closing and any(type(e) in (BlockStart, TextDelta, CallStart) for e in frame.events):
            self._close(choice)
        events = [self._filtered(event) for event in frame.events]
        if events != frame.events:
            frame.edit([event for event in events if event])
        self._emit(frame)

    def finish(self, reader: Reader, reasoning: list[Block]) -> None:
        """The reply has ended: hand over the calls that were found."""
        for index, choice in self._choices.items():
            choice.rest = choice.finder.finish(was_cut=bool(reader.cut_by(index)))
            self._hand_over(reader, choice, index)
        if self._is_a_trial:
            return
        for index, block in {block.choice: block for block in reasoning}.items():
            if self._said_nothing(reader, index) and (found := calls_that_end(self._context, block.text)):
                # The model never closed its reasoning, so the server's parser took the call for more of it.
                reader.add_text_calls(index, found)

    def release(self) -> None:
        """Let go of the text that was held."""
        for index, choice in self._choices.items():
            self._let_go(choice, index)
        self.close_blocks()

    def close_blocks(self) -> None:
        for choice in self._choices.values():
            choice.held_count = 0
            self._close(choice)

    def _hand_over(self, reader: Reader, choice: _Choice, index: int) -> None:
        finder = choice.finder
        structured = [call for call in reader.calls if call.choice == index]
        if structured and finder.last_opener:
            # The server's parser read the call, and left the start of its markup.
            choice.rest = choice.rest.removesuffix(finder.last_opener)
        elif not finder.calls:
            return
        elif self._is_a_trial and finder.has_prose:
            choice.rest += finder.give_up()
            return
        elif not structured:
            reader.add_text_calls(index, finder.calls)
        elif are_copies(finder.calls, structured, self._context.facts.tools):
            self._context.log.note(Rule.CALL_REPEATED)
        else:
            # The server's parser works, so what it left in the text was no call.
            choice.rest += finder.give_up()
            return
        choice.rest += finder.prose()
        if choice.last_delta:
            choice.shown[choice.last_delta.block].append(choice.rest)
        self._let_go(choice, index)
        for block, shown in choice.shown.items():
            block.pieces = shown

    def _let_go(self, choice: _Choice, index: int) -> None:
        if choice.rest:
            self._emit(Frame(_events_for(choice, index), choice=index))
            choice.rest = ""

    def _close(self, choice: _Choice) -> None:
        for frame in choice.closing:
            choice.last_delta = None
            self._emit(frame)
        choice.closing.clear()

    def _said_nothing(self, reader: Reader, index: int) -> bool:
        if reader.cut_by(index) or reader.has_other_output or any(call.choice == index for call in reader.calls):
            return False
        blocks = (part for part in reader.parts if isinstance(part, Block) and part.choice == index)
        return not any(block.kind is BlockKind.TEXT and block.text.strip() for block in blocks)

    def _filtered(self, event: Event) -> Event | None:
        if type(event) is BlockEnd and (choice := self._choices.get(event.block.choice)):
            if choice.last_delta and choice.last_delta.block is event.block:
                choice.last_delta = None
        if type(event) is not TextDelta or event.block.kind is not BlockKind.TEXT or event.is_refusal:
            return event
        block = event.block
        if block.choice not in self._choices:
            self._choices[block.choice] = _Choice(Finder(self._context, reads_unmarked=not self._is_a_trial))
        choice = self._choices[block.choice]
        choice.last_delta = event
        text = choice.finder.feed(event.text)
        choice.shown.setdefault(block, []).append(text)
        if text == event.text:
            return event
        choice.held_count += len(event.text) - len(text)
        block.is_edited = True
        return replace(event, text=text) if text else None


def _only_closes(frame: Frame, choice: _Choice) -> bool:
    if choice.last_delta is None or not frame.events:
        return False
    block = choice.last_delta.block
    return all(type(event) is not TextDelta and block_of(event) is block for event in frame.events)


def _events_for(choice: _Choice, index: int) -> list[Event]:
    if choice.last_delta:
        return [replace(choice.last_delta, text=choice.rest)]
    block = Block(BlockKind.TEXT, index)
    return [BlockStart(block), TextDelta(block, choice.rest), BlockEnd(block)]
