"""Read a Chat Completions reply, streamed or whole, into frames.

A frame's body is a chunk with at most one choice, and with no call, finish reason or usage.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from toolstitch.apis.chat.blocks import STATE_FIELDS, TEXT_KINDS, flatten_content
from toolstitch.apis.chat.choice import (
    Choice,
    Found,
    is_in_place,
    move_calls_into_a_choice,
    put_in_place,
    wrapped_chunk,
)
from toolstitch.apis.chat.entries import is_bare, is_usual, says_only
from toolstitch.apis.chat.reply import CHOICE_KEYS, CHUNK, PADDING_KEYS, ReplyState
from toolstitch.apis.chat.request import NAME
from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.ids import opaque_index
from toolstitch.base.jsonio import Json, as_str, dicts, dumps, is_blank, loads
from toolstitch.base.sse import open_holes
from toolstitch.base.upstream_errors import holds_error, reported_error, section_error, stated_error
from toolstitch.model.api import Emit
from toolstitch.model.call import Call, CallFragment
from toolstitch.model.context import Context
from toolstitch.model.events import CUTS, TOOL_CALLS, Block, Frame, TurnEnd, Usage
from toolstitch.model.rules import Rule

# Where these have shown that they vary, the reader looks at them again in each chunk.
_ENVELOPE = ("id", "created", "usage")
# What comes with the text, and is only passed on.
_BESIDE_TEXT = ("text", "logprobs", "token_id", "token_ids")
_MAX_CHOICES = 128
_SAID_KEYS = (*TEXT_KINDS, *STATE_FIELDS, "refusal")
_CALL_KEYS = ("tool_calls", "function_call")


@dataclass(slots=True)
class TextRepeat:
    """The pattern of a chunk that only added text, by which the next one like it skips the checks."""

    pattern: Json
    choice: Choice
    # The delta's one field of text, if all its others are empty.
    lone_key: str
    # The fields for calls that the delta has, though they are empty.
    empty_keys: list[str]


@dataclass(slots=True)
class CallRepeat:
    """The same for a chunk that only added arguments to a call."""

    pattern: Json
    choice: Choice
    fragment: CallFragment
    # The call's entry is as we would write it.
    is_bare: bool
    # The client has been sent the chunk's vendor fields, so one that lets out no arguments has nothing to add.
    is_known: bool = False


def text_repeat(raw: bytes, choice: Choice, is_steady: bool) -> TextRepeat | None:
    chunk = _pattern(raw, is_steady)
    delta = chunk["choices"][0]["delta"]
    if "error" in chunk or delta.get("tool_calls") or delta.get("function_call") is not None:
        return None
    said = [key for key, value in delta.items() if value not in (None, "") and key not in _CALL_KEYS]
    is_lone = len(said) == 1 and said[0] in TEXT_KINDS and type(delta[said[0]]) is str and delta.get("role") is None
    open_holes(delta, said if is_lone else [key for key in said if key in _SAID_KEYS and not is_blank(delta[key])])
    open_holes(chunk["choices"][0], _BESIDE_TEXT)
    empty_keys = [key for key in _CALL_KEYS if key in delta]
    return TextRepeat(chunk, choice, said[0] if is_lone else "", empty_keys)


def call_repeat(raw: bytes, fragment: CallFragment, choice: Choice, is_steady: bool) -> CallRepeat | None:
    chunk = _pattern(raw, is_steady)
    option = chunk["choices"][0]
    entries = option["delta"].get("tool_calls")
    has_fields = not all(is_blank(value) for key, value in option.items() if key not in CHOICE_KEYS)
    if "error" in chunk or has_fields or option["delta"].get("function_call"):
        return None
    if not (isinstance(entries, list) and is_usual(entries[0])):
        return None
    repeat = CallRepeat(chunk, choice, fragment, is_bare(entries))
    open_holes(entries[0]["function"], ["arguments"])
    return repeat


def _pattern(raw: bytes, is_steady: bool) -> Json:
    chunk: Json = loads(raw)
    open_holes(chunk, PADDING_KEYS if is_steady else PADDING_KEYS + _ENVELOPE)
    return chunk


class ChatReader:
    """The `Reader` for Chat Completions. It hands each choice of a chunk to a `Choice`."""

    def __init__(self, context: Context, emit: Emit) -> None:
        self.ended = False
        self.upstream_id = ""
        self._context = context
        self._log = context.log
        self._emit = emit
        self._reply = ReplyState(context)
        self._choices: dict[int, Choice] = {}
        self._before_envelope: list[Json] = []
        self._is_whole = False
        self._chunk_count = 0
        self._has_reason = False
        # It may concern only a side feature, such as a search, so it counts only if the turn does not finish.
        self._section_error: ToolstitchError | None = None
        # The last chunk had the reply's own envelope, and no usage.
        self._is_steady = False
        self._has_blank_model = False
        self._repeat: TextRepeat | CallRepeat | None = None

    @property
    def finished(self) -> bool:
        if not self._has_reason or len(self._choices) < self._context.facts.choices:
            return False
        return all(choice.finished for choice in self._choices.values())

    @property
    def has_started(self) -> bool:
        return self._reply.start is not None

    @property
    def has_other_output(self) -> bool:
        return any(choice.blocks.has_other_output for choice in self._choices.values())

    @property
    def promises_calls(self) -> bool:
        return any(choice.reason == TOOL_CALLS for choice in self._choices.values())

    @property
    def calls(self) -> Sequence[Call]:
        return [call for choice in self._choices.values() for call in choice.calls] if self._context.has_call else ()

    @property
    def parts(self) -> Sequence[Block | Call]:
        parts: list[Block | Call] = [block for choice in self._choices.values() for block in choice.blocks.all]
        parts += self.calls
        return parts

    @property
    def usage(self) -> Usage | None:
        return self._reply.counted_usage()

    def skim(self, chunk: Json, raw: bytes) -> bool:
        repeat = self._repeat
        if repeat is None or repeat.pattern != chunk:
            return False
        is_untouched = self._is_steady or self._reply.take_envelope(chunk)
        frame = Frame([], NAME, chunk, raw if is_untouched else None, repeat.choice.index)
        delta = chunk["choices"][0]["delta"]
        if isinstance(repeat, CallRepeat):
            self._skim_call(frame, delta, repeat)
            return True
        for key in repeat.empty_keys:
            del delta[key]
            frame.raw = None
        key = repeat.lone_key
        if key and (text := delta[key]):
            repeat.choice.blocks.add_text(TEXT_KINDS[key], text, frame.events, key)
        else:
            self._read_delta(frame, delta, repeat.choice)
        if frame.events:
            self._emit(frame)
        else:
            self._read_empty(frame, repeat.choice, is_closing=False)
        return True

    def read(self, event: Json, raw: bytes | None, name: bytes) -> None:
        self._repeat = None
        section = None
        is_a_chunk = event.get("choices") or (event.get("usage") and "choices" in event and "type" not in event)
        if raw is None or not is_a_chunk or _may_report_an_error(raw):
            if error := stated_error(event):
                raise error
            section = section_error(event)
        if not event.get("choices") and (chunk := wrapped_chunk(event)):
            self._log.note(Rule.ENVELOPE)
            self.read(chunk, None, name)
            return
        if section:
            self._section_error = section
            for choice in self._choices.values():
                choice.note_doubt()
        if event.pop("error", None):
            raw = None
        if move_calls_into_a_choice(event):
            raw = None
        options = event.get("choices")
        if not options:
            self._read_without_choices(event)
            return
        is_one_object = type(options) is list and len(options) == 1 and type(options[0]) is dict
        if not is_one_object and (type(options) is not list or dicts(options) != options):
            raise ToolstitchError("upstream_invalid", "`choices` is not a list of objects.")
        self._read_choices(event, options, raw)

    def read_end(self, saw_done: bool) -> None:
        is_one_whole_reply = self._is_whole and self._chunk_count == 1
        if self._section_error and not (self.finished or is_one_whole_reply):
            raise self._section_error
        if not (saw_done or is_one_whole_reply):
            self._refuse_an_unfinished_body()
            self._log.note(Rule.DONE_MISSING)
        if self._reply.start is None:
            self._open(self._before_envelope[0] if self._before_envelope else {})
        if not self._choices:
            self._choice_at(0)
        elif len(self._choices) > 1:
            self._choices = dict(sorted(self._choices.items()))
        for choice in self._choices.values():
            choice.add_summary(choice.listed_calls)
        self.ended = True

    def end_early(self) -> None:
        self.read_end(saw_done=True)

    def cut_by(self, choice: int) -> str:
        reason = self._choices[choice].reason if choice in self._choices else ""
        return reason if reason in CUTS else ""

    def add_text_calls(self, choice: int, found: Sequence[tuple[str, str]]) -> None:
        self._choices[choice].ledger.add_text_calls(found)

    def judge(self) -> None:
        choices = self._choices.values()
        for choice in choices:
            choice.judge()
        unsound = [choice for choice in choices if not choice.is_sound]
        if len(unsound) < len(choices):
            for choice in unsound:
                choice.give_way()
        elif errors := [choice.error for choice in unsound if choice.error]:
            raise errors[0]

    def pump(self) -> None:
        for choice in self._choices.values():
            if events := choice.pump():
                self._emit(Frame(events, choice=choice.index))

    def abandon(self) -> None:
        for choice in self._choices.values():
            if events := choice.blocks.end_with_state():
                self._emit(Frame(events, choice=choice.index))

    def release(self) -> Frame:
        choices = self._choices.values()
        for choice in choices:
            if events := choice.release():
                self._emit(Frame(events, choice=choice.index))
        end = TurnEnd({choice.index: choice.finish_reason() for choice in choices}, self.usage, self._log)
        end.stop_text = next(iter(choices)).stop_text
        options = [{**choice.closing_fields, "index": choice.index} for choice in choices]
        return Frame([end], NAME, {**self._reply.closing_fields, "choices": options})

    def _skim_call(self, frame: Frame, delta: Json, repeat: CallRepeat) -> None:
        choice, fragment = repeat.choice, repeat.fragment
        entry = delta.pop("tool_calls")[0]
        if delta:
            self._read_delta(frame, delta, choice)
        fragment.arguments = entry["function"]["arguments"]
        if events := choice.add_repeated_entry(entry, fragment):
            frame.events = events
            if frame.raw and not (repeat.is_bare and says_only(events, entry)):
                frame.raw = None
            self._emit(frame)
        elif not repeat.is_known:
            repeat.is_known = True
            self._read_empty(frame, choice, is_closing=False)

    def _refuse_an_unfinished_body(self) -> None:
        if not (self._choices or self._before_envelope or self._reply.usage):
            raise ToolstitchError("upstream_invalid", "The reply is not a chat completion.")
        if not self._choices or not all(choice.finished for choice in self._choices.values()):
            error = ToolstitchError("upstream_truncated", "The body ended with neither a finish reason nor [DONE].")
            if self._has_blank_model and self._context.facts.may_call:
                # Once Ollama has begun to stream, such a last chunk is all that it shows of its parser's error.
                error.origin = Origin.MODEL
            raise error

    def _open(self, event: Json) -> None:
        """Fix the envelope. It waits for a chunk with a choice, since earlier ones may leave it blank."""
        first = (event.get("choices") or [{}])[0]
        start = self._reply.open(event)
        self.upstream_id = start.id
        self._is_whole = "message" in first and not first.get("delta") and event.get("object") != CHUNK
        if self._is_whole and event.get("object") == "chat.completion":
            event["object"] = CHUNK
        if self._is_whole == self._context.client.stream:
            self._log.note(Rule.REPLY_FORM)
        self._emit(Frame([start], NAME))
        for early in self._before_envelope:
            self._read_without_choices(early)

    def _choice_at(self, value: object) -> Choice:
        if type(value) is int and value in self._choices:
            return self._choices[value]
        asked = self._context.facts.choices
        index = opaque_index(value) if asked > 1 else 0
        if type(index) is not int or not 0 <= index < max(asked, _MAX_CHOICES):
            raise ToolstitchError("upstream_invalid", "Several choices were asked for, and one has no usable index.")
        if index not in self._choices:
            self._choices[index] = Choice(self._context, index)
        return self._choices[index]

    def _read_without_choices(self, event: Json) -> None:
        reply = self._reply
        has_usage = reply.take_usage(event)
        reply.find_vendor_usage(event)
        if has_usage:
            reply.keep_for_the_end(event)
        elif reply.start is None:
            if "choices" in event or "id" in event:
                self._context.budget.charge(len(dumps(event)))
                self._before_envelope.append(event)
        elif event.get("type") != "ping" and reply.has_news(event):
            event.pop("toolstitch", None)
            self._emit(Frame([], NAME, {**event, "choices": []}))

    def _read_choices(self, chunk: Json, options: list[Json], raw: bytes | None) -> None:
        self._chunk_count += 1
        self._has_blank_model = chunk.get("model") == "" and chunk.get("system_fingerprint") == "fp_ollama"
        if self._reply.start is None:
            self._open(chunk)
        has_usage = bool(chunk.get("usage"))
        is_untouched = self._reply.take_envelope(chunk)
        was_repaired_before = bool(chunk.pop("toolstitch", None))
        if self._has_reason or options[0].get("finish_reason"):
            self._reply.find_vendor_usage(chunk)
        if len(options) == 1:
            is_untouched = is_untouched and not was_repaired_before
            self._is_steady = is_untouched
            frame = Frame([], NAME, chunk, raw if is_untouched else None)
            is_routine = not (was_repaired_before or self._section_error or "usage" in options[0])
            self._read_choice(frame, options[0], has_usage, raw if is_routine else None)
            return
        for option in options:
            self._read_choice(Frame([], NAME, {**chunk, "choices": [option]}), option, has_usage, None)
            # The chunk's vendor fields go out once.
            chunk = {}

    def _read_choice(self, frame: Frame, option: Json, has_usage: bool, original: bytes | None) -> None:
        """`original` is the upstream's bytes, even if they are not fit to forward; None if nothing may be learnt."""
        choice = self._choice_at(option.get("index"))
        frame.choice = choice.index
        found = None
        if not is_in_place(option, choice):
            found = put_in_place(option, choice, self._is_whole, self._log)
            frame.raw = None
        delta = option["delta"]
        if "error" in option or "error" in delta:
            _raise_reported_error(option, delta, frame)
        if "usage" in option and not has_usage and self._reply.take_usage(option):
            has_usage = True
            frame.raw = None
        has_calls = "tool_calls" in delta or "function_call" in delta
        entries = delta.pop("tool_calls", None)
        is_first = not choice.has_role
        has_content = (is_first or bool(delta)) and self._read_delta(frame, delta, choice)
        fragment = self._read_calls(entries, found, choice) if has_calls or found else None
        finish = option.get("finish_reason")
        if finish is not None:
            self._read_finish(frame, option, choice)
        if native_finish := option.get("native_finish_reason"):
            choice.note_native_finish(native_finish)
        if original and not (found or native_finish or finish is not None or self._has_reason):
            if has_content and not entries:
                self._repeat = text_repeat(original, choice, self._is_steady)
            elif fragment and not has_content:
                self._repeat = call_repeat(original, fragment, choice, self._is_steady)
        if has_calls:
            self._release_calls(frame, entries, choice)
        if frame.events or is_first:
            self._emit(frame)
        else:
            self._read_empty(frame, choice, is_closing=bool(finish or (has_usage and choice.reason)))

    def _read_delta(self, frame: Frame, delta: Json, choice: Choice) -> bool:
        """Read all but `tool_calls`. Returns whether there was content."""
        expected_role = None if choice.has_role else "assistant"
        choice.has_role = True
        if delta.get("role") != expected_role:
            self._log.note(Rule.ROLE)
            frame.raw = None
        if "function_call" in delta:
            frame.raw = None
            if (legacy := delta.pop("function_call")) is not None:
                choice.add_legacy(legacy)
        if not isinstance(delta.get("content"), str | None):
            self._log.note(Rule.CONTENT_NOT_TEXT)
            choice.add_summary(flatten_content(delta))
            frame.raw = None
        has_content = choice.blocks.read(delta, frame.events)
        if has_content:
            choice.note_content()
        return has_content

    def _read_calls(self, entries: object, found: Found | None, choice: Choice) -> CallFragment | None:
        fragment = None
        if entries is not None:
            if entries and not (found and found.was_beside_delta):
                choice.has_entries_in_delta = True
            fragment = choice.add_entries(entries, whole=bool(found and found.is_whole))
        if found:
            choice.add_summary(found.summary)
        return fragment

    def _read_finish(self, frame: Frame, option: Json, choice: Choice) -> None:
        choice.note_finish(option["finish_reason"])
        # vLLM's name for it, and SGLang's.
        choice.stop_text = as_str(option.get("stop_reason") or option.get("matched_stop"))
        self._has_reason = self._has_reason or bool(choice.reason)
        option["finish_reason"] = None
        frame.raw = None

    def _release_calls(self, frame: Frame, entries: Any, choice: Choice) -> None:
        events = choice.pump()
        frame.events += events
        if frame.raw and not (is_bare(entries) and says_only(events, entries[0])):
            frame.raw = None

    def _read_empty(self, frame: Frame, choice: Choice, is_closing: bool) -> None:
        """A chunk with no content goes out only for its vendor fields."""
        assert frame.body
        option = frame.body["choices"][0]
        fields = {key: value for key, value in option.items() if key not in CHOICE_KEYS and not is_blank(value)}
        if is_closing:
            self._context.budget.charge_fields(fields, choice.closing_fields)
            choice.closing_fields.update(fields)
            self._reply.keep_for_the_end(frame.body)
        elif self._reply.has_news(frame.body) or fields:
            frame.raw = None
            self._emit(frame)


def _may_report_an_error(raw: bytes) -> bool:
    return max(raw.find(b'"err'), raw.find(b'"base_resp"'), raw.find(b'Exception"')) >= 0


def _raise_reported_error(option: Json, delta: Json, frame: Frame) -> None:
    for holder in (option, delta):
        if "error" in holder and holds_error(holder["error"]):
            raise reported_error(holder["error"], frame.body)
