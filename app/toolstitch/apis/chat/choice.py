"""One choice of a Chat reply: its calls, wherever a chunk puts them, and how it ends."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from toolstitch.apis.chat.blocks import Blocks
from toolstitch.apis.chat.entries import read_entry
from toolstitch.base.errors import Origin, ToolstitchError, quoted
from toolstitch.base.jsonio import Json, as_dict, as_text, dicts
from toolstitch.calls.arguments import BARE, BLANK
from toolstitch.calls.entry import LedgerEntry
from toolstitch.calls.ledger import Ledger
from toolstitch.calls.verdict import Ending
from toolstitch.model.call import CallFragment, Outcome
from toolstitch.model.context import Context
from toolstitch.model.events import (
    CUTS,
    LEGACY_FINISH,
    LENGTH,
    STOP,
    TOOL_CALLS,
    UNKNOWN,
    CallStart,
    Event,
    standard_finish,
)
from toolstitch.model.rules import RepairLog, Rule


def not_yet_streamed(ledger: Ledger, listed: list[CallFragment]) -> list[CallFragment]:
    """Let each listed call confirm or fill in its streamed self, and return those that have none."""
    unpaired = {call: None for call in ledger.calls if not call.is_dropped}
    known_ids = {call.upstream_id for call in ledger.calls}
    readings = {id(fragment): ledger.read(fragment.kind, fragment.name, fragment.arguments) for fragment in listed}

    def has_same_name(call: LedgerEntry, fragment: CallFragment) -> bool:
        return not (call.name and fragment.name) or call.name == ledger.offered_name(fragment.name)

    def has_same_id(call: LedgerEntry, fragment: CallFragment) -> bool:
        return bool(fragment.id) and call.upstream_id == fragment.id

    def is_equal(call: LedgerEntry, fragment: CallFragment) -> bool:
        fingerprints = readings[id(fragment)].fingerprints
        return bool(fingerprints and call.name) and call.arguments.fingerprints[:1] == fingerprints[:1]

    def is_the_same(call: LedgerEntry, fragment: CallFragment) -> bool:
        return has_same_id(call, fragment) and is_equal(call, fragment)

    def is_the_same_with_arguments(call: LedgerEntry, fragment: CallFragment) -> bool:
        # A spare header also equals `{}`, and would become a call by being filled in.
        return not call.is_blank and is_the_same(call, fragment)

    def could_be_the_same(call: LedgerEntry, fragment: CallFragment) -> bool:
        if not (call.upstream_id and fragment.id):
            return True
        is_lacking = not call.is_closed or readings[id(fragment)].state in (BLANK, BARE)
        return is_lacking and fragment.id not in known_ids

    tests: tuple[Callable[[LedgerEntry, CallFragment], bool], ...] = (
        is_the_same_with_arguments,
        is_the_same,
        is_equal,
        has_same_id,
        could_be_the_same,
    )
    for fits in tests:
        left = []
        for fragment in listed:
            call = next((call for call in unpaired if has_same_name(call, fragment) and fits(call, fragment)), None)
            if call is None:
                left.append(fragment)
                continue
            del unpaired[call]
            ledger.identify(call, fragment)
            ledger.confirm(call, fragment.arguments)
        listed = left
    return listed


# Nothing that comes later replaces one of these.
_FINAL_REASONS = (*CUTS, LEGACY_FINISH)


class Choice:
    """Follows one choice of a reply: hands its calls to the ledger, and decides how it ends."""

    def __init__(self, context: Context, index: int) -> None:
        self.index = index
        self.blocks = Blocks(context.budget, index)
        self.has_role = False
        self.has_entries_in_delta = False
        self.reason = ""
        self.stop_text = ""
        # Vendor fields of the upstream's finish chunks, kept for ours.
        self.closing_fields: Json = {}
        # The calls in the latest running copy of the message.
        self.listed_calls: list[Any] = []
        # Why its calls cannot be delivered, where other choices may still be sound.
        self.error: ToolstitchError | None = None
        self._context = context
        self._log = context.log
        # Content came after the finish reason, so that may not have been the end.
        self._has_resumed = False
        # Since the last piece of a call, something hinted at a failure. A later `stop` does not take that back.
        self._is_in_doubt = False
        # The finish says `tool_calls`, and the provider's own names a limit.
        self._has_hidden_limit = False
        self._whole_entries = 0
        # Where the text stood when the last piece of a call came.
        self._text_mark = (0, 0)
        # Most replies have no call, and so no ledger.
        self._ledger: Ledger | None = None
        # The deprecated field has a ledger of its own, since some upstreams send each call in both forms.
        self._legacy: Ledger | None = None

    @property
    def ledger(self) -> Ledger:
        if self._ledger is None:
            self._ledger = Ledger(self._context, self.index)
        return self._ledger

    @property
    def finished(self) -> bool:
        if not self.reason:
            return False
        return not self._has_resumed or self.reason in CUTS or bool(self.error) or self.ledger.all_closed

    @property
    def calls(self) -> list[LedgerEntry]:
        calls = self._ledger.calls if self._ledger else []
        if self._legacy and not self._context.is_translated:
            return calls + self._legacy.calls
        return calls

    def add_entries(self, entries: Any, whole: bool) -> CallFragment | None:
        """Returns the fragment of a lone, plain entry that went to a call already begun."""
        if not entries:
            self._log.note(Rule.CALL_EMPTY)
            return None
        if type(entries) is not list:
            entries = [entries]
        for entry in entries:
            fragment = read_entry(entry)
            continues_a_call = self._add_entry(entry, fragment, whole)
        is_plain = not (fragment.is_object or fragment.is_misplaced)
        return fragment if len(entries) == 1 and continues_a_call and is_plain else None

    def _add_entry(self, entry: Any, fragment: CallFragment, whole: bool) -> bool:
        """Returns whether the entry's fragment went to a call already begun."""
        known = len(self.ledger.calls)
        call = self._add(fragment, whole)
        if call is None:
            return False
        is_new = call.number >= known
        if is_new and entry.get("type") not in (call.kind, call.extras.get("type", call.kind)):
            self._log.note(Rule.TYPE_MISSING, call)
        return not is_new

    def add_repeated_entry(self, entry: Json, fragment: CallFragment) -> list[Event]:
        """For a lone entry that is like the last. Returns what may go out."""
        needs_matching = fragment.id or fragment.name or fragment.extras or self._legacy or self.error
        ledger = None if needs_matching else self._ledger
        events = ledger.lengthen(fragment.index, fragment.arguments) if ledger else None
        if events is None:
            self._add_entry(entry, fragment, whole=False)
            return self.pump()
        self._is_in_doubt = False
        return self._after_the_text(events) if len(events) > 1 else events

    def add_summary(self, entries: list[Any]) -> None:
        """Take whole calls that may or may not have been streamed."""
        if not entries or self.error:
            return
        for fragment in not_yet_streamed(self.ledger, [read_entry(entry) for entry in entries]):
            self._log.note(Rule.CALL_MISPLACED, self._add(fragment, whole=True))

    def add_legacy(self, function: Any) -> None:
        fragment = read_entry({"function": function})
        if not (fragment.name or fragment.arguments):
            self._log.note(Rule.CALL_EMPTY)
            return
        if self._legacy is None:
            self._legacy = Ledger(self._context, self.index)
        fragment.index = ("function_call",)
        fragment.id = f"function_call_{self.index}"
        if call := self._legacy.add(fragment):
            call.is_legacy = True
        self._is_in_doubt = False
        self._mark_the_text()
        self.note_content()

    def pump(self) -> list[Event]:
        """The call events that may go out now."""
        if self.reason in CUTS or self.error:
            # Once a limit has struck, whatever is still open is cut, and is better not begun.
            return []
        events = self._ledger.release.pump() if self._ledger else []
        if self._legacy and len(self._legacy.calls) == 1 and not self._context.is_translated:
            events += self._legacy.release.pump()
        return self._after_the_text(events)

    def _after_the_text(self, events: list[Event]) -> list[Event]:
        for event in events:
            if type(event) is CallStart:
                return self.blocks.end() + events
        return events

    def note_content(self) -> None:
        if self.reason:
            self._log.note(Rule.FINISH_EARLY)
            self._has_resumed = True

    def note_finish(self, value: Any) -> None:
        reason = standard_finish(value)
        if reason != value:
            self._log.note(Rule.FINISH_REASON)
        if not reason:
            return
        if reason == UNKNOWN:
            self.note_doubt()
        self._has_resumed = False
        if self.reason not in _FINAL_REASONS:
            self.reason = reason

    def note_native_finish(self, value: Any) -> None:
        """A gateway may report a clean end for a turn that its provider cut or failed."""
        reason = standard_finish(value)
        if reason in CUTS and self.reason in ("", STOP, UNKNOWN):
            self._log.note(Rule.FINISH_REASON)
            self.reason = reason
        elif reason in CUTS or reason == UNKNOWN:
            self._has_hidden_limit |= reason in CUTS
            self.note_doubt()

    def note_doubt(self) -> None:
        self._is_in_doubt = True

    def judge(self) -> None:
        if self.error or not (self._ledger or self._legacy):
            return
        ending = self._ending()
        ends_in_text = (ending is Ending.CUT or self._has_hidden_limit) and self._has_text_after_the_calls()
        if self._has_hidden_limit:
            self.ledger.cut_the_last(ends_in_text)
        try:
            if self._legacy:
                self._judge_legacy(self._legacy, ending, ends_in_text)
            self.ledger.judge(ending, ends_in_text=ends_in_text)
        except ToolstitchError as error:
            self._break(error)

    @property
    def is_sound(self) -> bool:
        return not self.error and Outcome.CUT not in [call.outcome for call in self.calls]

    def give_way(self) -> None:
        """Drop what is broken or cut, so that the sound choices can be delivered."""
        calls = [call for call in self.calls if self.error or call.outcome is Outcome.CUT]
        if not all(call.can_be_voided for call in calls):
            if self.error:
                raise self.error
            return
        for call in calls:
            call.outcome = Outcome.DROPPED
        if self.error:
            self._log.note(Rule.CHOICE_BROKEN)

    def release(self) -> list[Event]:
        """The rest of the calls, and the end of the last block. Provider state goes ahead of the calls if it can."""
        is_cut = self.reason in CUTS
        calls = self._ledger.release.finish() if self._ledger else []
        if self._legacy and not self._context.is_translated:
            calls += self._legacy.release.finish()
        if calls and type(calls[0]) is not CallStart:
            return self.blocks.end(is_cut) + calls + self.blocks.end_with_state()
        return self.blocks.end_with_state(is_cut) + calls

    def finish_reason(self) -> str:
        if self.error:
            # No standard reason says "broken", and `stop` would pass for an answer.
            return self.reason if self.reason in CUTS else LENGTH
        outcomes = {call.outcome for call in self._ledger.calls} if self._ledger else set()
        is_passed_on = Outcome.PASSED in outcomes and self.reason not in ("", UNKNOWN)
        if is_passed_on or self.reason in _FINAL_REASONS:
            return self.reason
        reason = TOOL_CALLS if outcomes & {Outcome.DONE, Outcome.PASSED} else STOP
        if reason != self.reason:
            self._log.note(Rule.FINISH_REASON)
        return reason

    def _add(self, fragment: CallFragment, whole: bool) -> LedgerEntry | None:
        if self.error:
            return None
        known = len(self.ledger.calls)
        if whole:
            self._whole_entries += 1
            fragment.index = ("entry", self._whole_entries)
            fragment.whole = True
        try:
            call = self.ledger.add(fragment)
        except ToolstitchError as error:
            self._break(error)
            return None
        if call is None:
            return None
        if fragment.is_object:
            self._log.note(Rule.ARGUMENTS_OBJECT, call)
        if fragment.is_misplaced:
            self._log.note(Rule.CALL_MISPLACED, call)
        if fragment.arguments or call.number >= known:
            self._is_in_doubt = False
            self._mark_the_text()
            if self.reason and not whole:
                self.note_content()
        return call

    def _break(self, error: ToolstitchError) -> None:
        if self._context.facts.choices == 1 or error.origin is not Origin.MODEL:
            raise error
        self.error = error

    def _mark_the_text(self) -> None:
        if blocks := self.blocks.all:
            self._text_mark = (len(blocks) - 1, len(blocks[-1].pieces))

    def _has_text_after_the_calls(self) -> bool:
        first, start = self._text_mark
        for block in self.blocks.all[first:]:
            if "".join(block.pieces[start:]).strip():
                return True
            start = 0
        return False

    def _ending(self) -> Ending:
        if self.reason in CUTS:
            return Ending.CUT
        if self.reason == UNKNOWN or self._is_in_doubt:
            return Ending.UNKNOWN
        if self.reason and not self._has_resumed:
            return Ending.CLEAN
        return Ending.UNSTATED

    def _judge_legacy(self, legacy: Ledger, ending: Ending, ends_in_text: bool) -> None:
        legacy.judge(ending, ends_in_text=ends_in_text)
        calls = [call for call in legacy.calls if call.is_deliverable]
        if self._context.is_translated:
            # No other API has the field, so its call becomes an ordinary one.
            self.add_summary([{"function": {"name": call.name, "arguments": call.text}} for call in calls])
        elif len(calls) > 1:
            raise ToolstitchError("tool_call_invalid", "Two calls arrived in `function_call`, which holds only one.")


# Chunks that do not keep their delta or their calls where they belong.

_ODD_KEYS_IN_DELTA = frozenset(("tool_call", "toolCalls"))
_CALL_KEYS = _ODD_KEYS_IN_DELTA | {"tool_calls", "function_call"}
_KEYS_BESIDE_DELTA = _CALL_KEYS | {"message"}
_WRAPPER_KEYS = ("data", "result", "chunk", "payload")
_CHUNK_KEYS = _CALL_KEYS | {"choices", "usage", "error"}


@dataclass(slots=True)
class Found:
    """What `put_in_place` has learnt of a chunk's calls."""

    # The delta's calls are whole ones, as in a non-streamed reply.
    is_whole: bool = False
    was_beside_delta: bool = False
    # Whole calls that may or may not have been streamed.
    summary: list[Any] = field(default_factory=list)


def wrapped_chunk(event: Json) -> Json | None:
    """The chunk that a gateway put inside an event with no choices of its own."""
    if "choices" in event and event.keys().isdisjoint(_WRAPPER_KEYS):
        return None
    keys = [key for key in _WRAPPER_KEYS if not _CHUNK_KEYS.isdisjoint(as_dict(event.get(key)))]
    if len(keys) == 1:
        return {"usage": event.get("usage"), **event[keys[0]]} if event.get("usage") else as_dict(event[keys[0]])
    # A chunk's own vendor fields may echo what was already sent.
    for key in _WRAPPER_KEYS if "choices" in event else event:
        if '"choices"' in as_text(event.get(key)):
            raise ToolstitchError("upstream_invalid", f"An event holds its `choices` under {quoted(key)}.")
    return None


def move_calls_into_a_choice(chunk: Json) -> bool:
    """Move any call at a chunk's top level into its first choice. Returns whether there was one."""
    if _KEYS_BESIDE_DELTA.isdisjoint(chunk):
        return False
    found = {key: chunk.pop(key) for key in _CALL_KEYS if chunk.get(key)}
    if as_dict(chunk.get("message")).get("tool_calls"):
        found["message"] = chunk.pop("message")
    if not found:
        return False
    chunk["choices"] = chunk.get("choices") or [{"index": 0, "delta": {}}]
    for option in dicts(chunk["choices"])[:1]:
        option.update({key: value for key, value in found.items() if not option.get(key)})
    return True


def is_in_place(option: Json, choice: Choice) -> bool:
    delta, index = option.get("delta"), option.get("index")
    if type(delta) is not dict or type(index) is not int or index != choice.index:
        return False
    return _KEYS_BESIDE_DELTA.isdisjoint(option) and _ODD_KEYS_IN_DELTA.isdisjoint(delta)


def put_in_place(option: Json, choice: Choice, is_whole_reply: bool, log: RepairLog) -> Found:
    """Give a choice its index and a delta that holds its calls."""
    found = Found()
    delta = as_dict(option.get("delta"))
    message = as_dict(option.get("message"))
    has_delta = isinstance(option.get("delta"), dict)
    has_its_index = type(option.get("index")) is int and option["index"] == choice.index
    if not (has_its_index and (has_delta or message)):
        log.note(Rule.CHOICE)
    if message and (is_whole_reply or not (has_delta or choice.has_role)):
        delta = option.pop("message")
        found.is_whole = True
    elif message and has_delta and not option.get("finish_reason"):
        choice.listed_calls = _as_list(message.pop("tool_calls", None)) or choice.listed_calls
    elif message:
        found.summary = _take_closing_message(message, delta, choice)
    option["index"] = choice.index
    option["delta"] = delta
    if not (_CALL_KEYS.isdisjoint(option) and _ODD_KEYS_IN_DELTA.isdisjoint(delta)):
        _gather_calls(option, delta, choice, found)
    if found.was_beside_delta:
        log.note(Rule.CALL_MISPLACED)
    return found


def _take_closing_message(message: Json, delta: Json, choice: Choice) -> list[Json]:
    """A final copy counts only where no delta has said the same. Returns its calls."""
    if message.get("content") and not (delta.get("content") or choice.blocks.has_text):
        delta["content"] = message["content"]
    if message.get("function_call") and not (delta.get("function_call") or choice.calls):
        delta["function_call"] = message["function_call"]
    calls = _as_list(message.pop("tool_calls", None)) or choice.listed_calls
    choice.listed_calls = []
    return calls


def _gather_calls(option: Json, delta: Json, choice: Choice, found: Found) -> None:
    """Move the calls beside a delta into it. If deltas have calls of their own, they are a summary instead."""
    if legacy := option.pop("function_call", None):
        delta["function_call"] = delta.get("function_call") or legacy
    calls = [entry for key in sorted(_CALL_KEYS) for entry in _as_list(option.pop(key, None))]
    calls += [entry for key in sorted(_ODD_KEYS_IN_DELTA) for entry in _as_list(delta.pop(key, None))]
    if not calls or calls == delta.get("tool_calls"):
        return
    if choice.has_entries_in_delta or delta.get("tool_calls"):
        found.summary += calls
        return
    delta["tool_calls"] = calls
    found.was_beside_delta = True


def _as_list(entries: Any) -> list[Any]:
    if isinstance(entries, list):
        return entries
    return [entries] if entries else []
