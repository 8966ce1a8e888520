"""The ledger of one choice. Fragments go in, and call events come out. It notes what was repaired."""

from collections.abc import Hashable, Sequence
from typing import Any

from toolstitch.base.errors import ToolstitchError, over_limit
from toolstitch.base.jsonio import Json, as_text
from toolstitch.calls.arguments import BARE, CLOSED, OPEN, TEXT, Arguments, FreeText
from toolstitch.calls.compare import extends, has_rival_keys, value_of
from toolstitch.calls.entry import Arrival, Delivery, FullCopy, LedgerEntry
from toolstitch.calls.matcher import CallMatcher, MatchReason
from toolstitch.calls.places import call_in_name, wrapper_keys
from toolstitch.calls.release import Release, changed_after_sending
from toolstitch.calls.twins import Habits, Twins, ambiguous
from toolstitch.calls.verdict import (
    COPIES_DIFFER,
    Ending,
    Judge,
    agrees,
    invalid,
    is_contradicted,
    misfit,
    take_if_better,
)
from toolstitch.model.call import CUSTOM, FUNCTION, CallFragment, Outcome
from toolstitch.model.context import Context
from toolstitch.model.events import Event
from toolstitch.model.rules import Rule

# What a stored fragment costs beyond its characters.
_FRAGMENT_OVERHEAD = 16
# Read for every chunk, and a member costs more to look up than a global.
_EMPTY = MatchReason.EMPTY
_REPEAT = MatchReason.REPEAT


class Ledger:
    """Keeps the calls of one choice, and turns their fragments into events.

    With `itemized`, the upstream opens and closes each call itself, and may correct it with a full copy. With that or
    `keeps_places`, it lists calls among its other output, and each keeps its place in that order.
    """

    def __init__(
        self, context: Context, choice: int = 0, *, itemized: bool = False, keeps_places: bool = False
    ) -> None:
        self.calls: list[LedgerEntry] = []
        self.release = Release(context, self.calls, itemized, keeps_places=itemized or keeps_places)
        self._context = context
        self._log = context.log
        self._choice = choice
        self._itemized = itemized
        self._keeps_places = keeps_places
        self._habits = Habits()
        self._twins = Twins(self.calls, self._habits)
        self._matcher = CallMatcher(context, self._twins, self._habits)
        self._split_values: dict[LedgerEntry, list[Any]] = {}
        self._last_fed: LedgerEntry | None = None
        # The name in the last fragment, if that repeated a call's header. It may have begun another that shares its id.
        self._trailing_name = ""

    @property
    def all_closed(self) -> bool:
        return all(call.arguments.state in (CLOSED, BARE) for call in self.calls)

    def add(self, fragment: CallFragment) -> LedgerEntry | None:
        """Give a fragment to its call, which may be new."""
        call, reason = self._matcher.match(fragment)
        if reason is _EMPTY:
            if here := self._matcher.newest_on(fragment.index):
                here.has_had_an_empty_delta = True
            else:
                self._log.note(Rule.CALL_EMPTY)
        elif call is None:
            call = self.open(fragment)
            call.is_named_in_a_delta = bool(fragment.name) and not (fragment.whole or self._keeps_places)
        elif reason is _REPEAT:
            self._log.note(Rule.CALL_REPEATED if fragment.arguments else Rule.IDENTITY_REPEATED, call)
            self._add_extras(call, fragment.extras or {})
            if fragment.arguments.strip():
                self._twins.note_copy(call, fragment.index)
        else:
            if fragment.id or fragment.name or fragment.extras or fragment.index != call.index:
                self._take_header(call, fragment, reason)
            if fragment.arguments:
                self.extend(call, fragment.arguments)
        if call:
            self._trailing_name = fragment.name if reason is _REPEAT and not fragment.arguments else ""
            if fragment.index is None:
                self._log.note(Rule.INDEX_MISSING, call)
        if self._log.observer:
            self._log.observer(fragment, call, reason.value)
        return call

    def lengthen(self, index: Hashable, text: str) -> list[Event] | None:
        """The fast path, for bare text inside a string of the only unfinished call. Returns what may go out.

        None leaves the text unread, for `add` or `extend`.
        """
        call = self._last_fed
        if call is None or call.twins or self._log.observer or not self._matcher.is_alone_on(index, call):
            return None
        added = call.arguments.feed_plain(text) if text else None
        if added is None:
            return None
        self._context.budget.charge(len(text) + _FRAGMENT_OVERHEAD)
        self._trailing_name = ""
        return self.release.lengthen(call, added)

    def open(self, fragment: CallFragment, *, may_be_copy: bool = False, place: Hashable = None) -> LedgerEntry:
        call = self._new_call(fragment.kind or FUNCTION, fragment.index)
        call.place = fragment.index if place is None else place
        call.reuses_index = self._matcher.newest_on(fragment.index) is not None
        if call.reuses_index:
            self._log.note(Rule.INDEX_REUSED, call)
        call.may_be_copy = may_be_copy or call.reuses_index or fragment.index is None
        self._matcher.register(call, fragment)
        self.identify(call, fragment)
        if fragment.arguments:
            self.extend(call, fragment.arguments)
        return call

    def add_text_calls(self, found: Sequence[tuple[str, str]]) -> None:
        """Take calls that were written as text."""
        for number, (name, arguments) in enumerate(found):
            call = self.add(CallFragment(("text", number), "", name, arguments, whole=True))
            assert call
            self._log.note(Rule.CALL_IN_TEXT, call)
            call.is_from_text = True
            if self._itemized:
                self.seal(call)

    def identify(self, call: LedgerEntry, fragment: CallFragment) -> None:
        """Take what the call still lacks of its id, name and extra fields."""
        was_known = call.upstream_id and call.upstream_name
        if fragment.id and not call.upstream_id:
            if call.is_dropped and call.twins and not self._twins.namesakes(fragment.id, call.name):
                # It was taken for a copy because it had no id.
                raise ambiguous(call, call.twins[-1])
            call.upstream_id = fragment.id
            self._matcher.register_id(call)
        call.namespace = call.namespace or fragment.namespace
        if fragment.name and not call.upstream_name:
            call.kind = fragment.kind or call.kind
            self.name(call, fragment.name)
            self._twins.find(call)
            if call.arguments.fragments:
                self._refuse_stray_text(call)
                self._review(call)
        if call.upstream_id and call.upstream_name and not was_known:
            self._twins.add(call)
        if fragment.extras:
            self._add_extras(call, fragment.extras)

    def name(self, call: LedgerEntry, name: str) -> None:
        if call.has_begun:
            raise changed_after_sending(call)
        self._context.budget.charge(len(name) + len(call.upstream_id))
        call.upstream_name = name
        call.name = name
        if call.kind in (FUNCTION, CUSTOM):
            call.name = self.offered_name(name, call.namespace)
        elif self._context.is_translated:
            raise ToolstitchError("tool_call_invalid", f"{call.label} is of a type that the client's API lacks.")
        if call.kind == FUNCTION:
            call.alias = self._context.aliases.get(call.name)
        # The name brings the schema, so anything that came before it is read again.
        fragments = call.arguments.fragments
        call.arguments = self.read(call.kind, call.name, "", call.namespace)
        for fragment in fragments:
            call.arguments.feed(fragment)
        self._matcher.state_changed(call)

    def extend(self, call: LedgerEntry, text: str) -> None:
        self._context.budget.charge(len(text) + _FRAGMENT_OVERHEAD)
        arguments = call.arguments
        was_mid_json = arguments.state == OPEN
        if call is not self._last_fed:
            if was_mid_json and not self._itemized:
                self._log.note(Rule.CALL_INTERLEAVED, call)
            self._last_fed = call
        arguments.feed(text)
        is_mid_json = arguments.state == OPEN
        if call.twins and is_mid_json and not call.doubt:
            self._twins.narrow(call)
        if not (was_mid_json and is_mid_json):
            self._refuse_stray_text(call)
            self._review(call)

    def restate(self, call: LedgerEntry, text: str) -> None:
        """Take the upstream's done copy of the arguments."""
        if call.full_copy is FullCopy.NONE:
            call.full_copy = FullCopy.AGREED
        if not text:
            return
        if call.has_foreign_text and call.split_count == 1:
            call.has_foreign_text = False
            self._start_over(call, text)
        if text == call.received():
            call.is_disputed = False
            return
        self._context.budget.charge(len(text))
        copy = self.read(call.kind, call.name, text, call.namespace)
        if agrees(call, copy) and not self._has_a_spare_value(call, copy):
            call.is_disputed = False
            return
        if not call.is_blank:
            self._log.note(Rule.ARGUMENTS_RESTATED, call)
        if take_if_better(call, copy):
            self._review(call)

    def confirm(self, call: LedgerEntry, text: str) -> None:
        """Take a closing summary's copy. It may fill in what is lacking, but not contradict."""
        if call.is_dropped:
            return
        if call.arguments.state in (CLOSED, TEXT) and text != call.received() and not call.has_foreign_text:
            copy = self.read(call.kind, call.name, text, call.namespace)
            # Some Chat upstreams fill `message` with the last delta, which may be another call's.
            if not is_contradicted(call, copy, may_be_a_fragment=not self._itemized):
                call.is_disputed = call.is_disputed and copy.state not in (CLOSED, TEXT)
                return
            call.has_false_copy = True
            if call.is_delivered:
                raise invalid(call, COPIES_DIFFER)
            call.problem = COPIES_DIFFER
            call.doubt = call.doubt or invalid(call, COPIES_DIFFER)
        else:
            self.restate(call, text)

    def take_id(self, call: LedgerEntry, call_id: str) -> None:
        """The upstream's done copy has the last word on the id of a call that has not gone out."""
        if call_id in ("", call.upstream_id):
            return
        self._habits.changes_ids = True
        self._log.note(Rule.ID_CHANGED, call)
        if not call.has_begun:
            call.upstream_id = call_id
            self._matcher.register_id(call)
            self._twins.add(call)

    def seal(self, call: LedgerEntry, *, incomplete: bool = False) -> None:
        """The upstream says that nothing more is coming for this call."""
        if incomplete:
            call.arrival = Arrival.INCOMPLETE
        elif call.arrival is not Arrival.INCOMPLETE:
            if call.arrival is Arrival.OPEN:
                call.arrival = Arrival.SEALED
            call.arguments.settle()
        self._review(call)

    def note_other_content(self) -> None:
        """The upstream has begun something that is no call, so a call that it has closed is over."""
        if self.calls and self.calls[-1].arrival is Arrival.SEALED:
            self.calls[-1].arrival = Arrival.FOLLOWED

    def judge(self, ending: Ending, *, ends_in_text: bool = False) -> None:
        """Give every call its outcome, or fail. Nothing goes out here."""
        if self._trailing_name and ending is Ending.UNKNOWN:
            # It is listed, or its next try would seem to replace the call before it.
            self.name(self._new_call(FUNCTION, None), self._trailing_name)
            raise ToolstitchError("tool_call_truncated", "The turn ended for an unknown reason, after a call's name.")
        if not self.calls:
            return
        last = self.calls[-1]
        for call in self.calls[:]:
            self._read_name_as_call(call)
            if not call.is_sealed:
                self._seal_at_the_end(call, ending, was_being_written=call in (last, self._last_fed))
            if call.arguments.problem and not self._itemized:
                self._doubt_broken_text(call)
        if ending is Ending.CUT:
            self.cut_the_last(ends_in_text)
        Judge(self._context, self._habits, ending).judge_all(self.calls)
        self._twins.refuse_doubtful_copies()
        for call in self.calls:
            if call.is_deliverable and call.delivery is not Delivery.ENDED:
                self.release.settle(call)

    def cut_the_last(self, ends_in_text: bool) -> None:
        """Mark the call that the limit struck. Closed JSON proves nothing: servers close it, or drop a cut value."""
        for call in reversed(self.calls):
            if call.is_dropped or call.is_from_text or self._may_be_a_stray_header(call):
                continue
            is_followed = ends_in_text or call.arrival is Arrival.FOLLOWED
            if call.full_copy is FullCopy.COMPLETED or not is_followed:
                call.arrival = Arrival.INCOMPLETE
            return

    def offered_name(self, name: str, namespace: str = "") -> str:
        return self._context.facts.tools.within(namespace).resolve(name)

    def read(self, kind: str, name: str, text: str, namespace: str = "") -> Arguments:
        """Read a call that is not in the ledger as if it were, to compare it with those that are."""
        arguments: Arguments
        if kind == FUNCTION:
            tools = self._context.facts.tools.within(namespace)
            types = tools.shape(tools.resolve(name)) if name else None
            arguments = Arguments(types, self._context.policy.max_json_depth)
        else:
            arguments = FreeText()
        if text:
            arguments.feed(text)
            arguments.settle()
        return arguments

    def _may_be_a_stray_header(self, call: LedgerEntry) -> bool:
        """A header is sent again beside its own call. After another tool's, it begins a new one."""
        if call.has_had_an_empty_delta or not (call.is_named_in_a_delta and call.is_blank and call.twins):
            return False
        if all(self._twins.ids_differ(call, twin) for twin in call.twins):
            return False
        return self._habits.drifts_indexes or self.calls[call.number - 1].name == call.name

    def _has_a_spare_value(self, call: LedgerEntry, copy: Arguments) -> bool:
        """Whether only the deltas give a key two values, as when one came twice. Some clients would take the first."""
        if call.kind != FUNCTION or (call.has_begun and self._context.facts.takes_last_key):
            return False
        return has_rival_keys(call.arguments.text) and not has_rival_keys(copy.text)

    def _start_over(self, call: LedgerEntry, text: str) -> None:
        """Put a full copy in the place of deltas that prove nothing."""
        copy = self.read(call.kind, call.name, text, call.namespace)
        if agrees(call, copy) or text == call.received():
            return
        if call.is_delivered:
            raise changed_after_sending(call)
        self._context.budget.charge(len(text))
        self._log.note(Rule.ARGUMENTS_RESTATED, call)
        call.arguments = copy
        call.full_copy = FullCopy.REPLACED
        self._review(call)

    def _new_call(self, kind: str, index: Hashable) -> LedgerEntry:
        limit = self._context.policy.max_calls
        self._context.has_call = True
        if len(self.calls) + self._context.earlier_calls >= limit:
            raise over_limit("The number of tool calls", "max_calls", limit)
        arguments = self.read(kind, "", "")
        call = LedgerEntry(
            self._context.facts.api, len(self.calls), self._choice, kind, index=index, arguments=arguments
        )
        self.calls.append(call)
        return call

    def _read_name_as_call(self, call: LedgerEntry) -> None:
        tools = self._context.facts.tools.within(call.namespace)
        if call.name in tools or call.kind != FUNCTION or call.outcome or not call.is_empty:
            return
        found = call_in_name(call.upstream_name, tools)
        if found is None:
            return
        name, text = found
        arguments = self.read(FUNCTION, name, text, call.namespace)
        if arguments.state == CLOSED and len(arguments.objects) == 1:
            call.arguments = arguments
            self.name(call, name)
            self._review(call)
            self._log.note(Rule.CALL_MISPLACED, call)

    def _take_header(self, call: LedgerEntry, fragment: CallFragment, reason: MatchReason) -> None:
        self._note_name(call, fragment, reason)
        self._note_drift(call, fragment)
        self.identify(call, fragment)

    def _note_name(self, call: LedgerEntry, fragment: CallFragment, reason: MatchReason) -> None:
        if reason is MatchReason.BRINGS_NAME:
            self._log.note(Rule.NAME_LATE, call)
            self._habits.names_late = True
            call.is_named_last = call.arguments.state in (CLOSED, BARE)
        elif reason is MatchReason.CONTINUES_NAME:
            self._log.note(Rule.NAME_SPLIT, call)
            self.name(call, self._matcher.joined_name(call, fragment))
            self._twins.find(call)
            if call.upstream_id:
                self._twins.add(call)
        elif fragment.name:
            self._log.note(Rule.IDENTITY_REPEATED, call)
            self._habits.repeats_names = True
        elif fragment.id and fragment.id == call.upstream_id:
            self._log.note(Rule.IDENTITY_REPEATED, call)

    def _note_drift(self, call: LedgerEntry, fragment: CallFragment) -> None:
        if call.upstream_id and fragment.id not in ("", call.upstream_id):
            self._log.note(Rule.ID_CHANGED, call)
            self._habits.changes_ids = True
            self._matcher.lend_id(call, fragment.id)
        if fragment.index not in (None, call.index):
            self._log.note(Rule.INDEX_DRIFTED, call)
            self._habits.drifts_indexes = True
            self._matcher.lend_index(call, fragment.index)

    def _refuse_stray_text(self, call: LedgerEntry) -> None:
        """Prose after a call, or a brace that it lacks, may be a fragment that went to the wrong one."""
        if self._itemized or not (call.arguments.ends_in_prose or call.arguments.lacks_opening):
            return
        if other := self._matcher.open_rival(call):
            raise ambiguous(call, other)

    def _doubt_broken_text(self, call: LedgerEntry) -> None:
        """What a call cannot read may be the rest that another lacks."""
        other = self._matcher.open_rival(call)
        if other and other.number < call.number and self._context.policy.broken_calls != "pass":
            call.doubt = call.doubt or ambiguous(call, other)

    def _add_extras(self, call: LedgerEntry, extras: Json) -> None:
        for key, value in extras.items():
            if call.extras.get(key) != value:
                self._context.budget.charge(len(key) + len(as_text(value)))
                call.extras[key] = _merged(call.extras.get(key), value)

    def _seal_at_the_end(self, call: LedgerEntry, ending: Ending, was_being_written: bool) -> None:
        if self._itemized:
            is_confirmed = ending is not Ending.CUT and call.full_copy is not FullCopy.NONE
        else:
            is_confirmed = ending is Ending.CLEAN or not was_being_written
        call.arrival = Arrival.SEALED if is_confirmed else Arrival.UNCONFIRMED
        if is_confirmed or ending not in (Ending.CUT, Ending.UNKNOWN):
            call.arguments.settle()
        self._review(call)

    def _review(self, call: LedgerEntry) -> None:
        """Act on what the arguments have become."""
        self._matcher.state_changed(call)
        if not call.name or (self._itemized and not call.is_sealed):
            return
        if call.twins and (call.is_closed or call.is_sealed):
            self._drop_if_copy(call)
        while len(call.arguments.objects) > call.split_count and not call.problem:
            self._split(call)
        if call.is_closed and not call.problem:
            call.problem = misfit(call)
        problem = call.problem or call.arguments.problem
        if problem and call.outcome:
            raise invalid(call, problem)

    def _drop_if_copy(self, call: LedgerEntry) -> None:
        is_only_a_header = call.kind == FUNCTION and not (call.arguments.fragments or self._itemized)
        if call.is_dropped or call.doubt or is_only_a_header:
            return
        try:
            original = self._twins.decide(call)
        except ToolstitchError as error:
            call.doubt = error
            return
        if original:
            call.outcome = Outcome.DROPPED
            call.split_count = max(1, len(call.arguments.objects))
            self._twins.note_copy(original, call.place)
            self._log.note(Rule.CALL_REPEATED, original)
        elif not (call.is_empty or call.arguments.in_doubt) and (call.is_closed or self._itemized):
            # A delta that cannot be read may still be a snapshot, so such a call keeps its twins.
            call.twins = []

    def _split(self, call: LedgerEntry) -> None:
        """Give a further object in a call's arguments a call of its own."""
        if not call.may_split:
            call.has_false_copy = True
            call.problem = COPIES_DIFFER
            return
        text = call.arguments.objects[call.split_count]
        if call not in self._split_values:
            self._split_values[call] = [value_of(each) for each in call.arguments.objects[: call.split_count]]
        earlier = self._split_values[call]
        value = value_of(text)
        if any(extends(each, value) for each in earlier):
            call.problem = "a second object extends the first, so it may be a correction or another call"
            return
        if not (value and self._both_fit(call, earlier[0], value)):
            call.problem = "they hold two different objects, and not both fit the tool"
            return
        if not self._context.client.allows_parallel_calls:
            call.problem = "they hold two different objects, and the request allows only one call"
            return
        call.split_count += 1
        earlier.append(value)
        other = self._new_call(FUNCTION, None)
        other.namespace = call.namespace
        other.arrival = Arrival.SEALED
        self.name(other, call.upstream_name)
        other.arguments.feed(text)
        other.problem = misfit(other)
        self._twins.add_split(call, other)
        self._log.note(Rule.CALL_SPLIT, other)

    def _both_fit(self, call: LedgerEntry, first: Json, second: Json) -> bool:
        types = self._context.facts.tools.within(call.namespace).shape(call.name)
        if types is None:
            return first.keys() == second.keys()
        # A wrapper that stayed on may hold an early snapshot of the other object.
        if wrapper_keys(types).intersection([*first, *second]):
            return False
        return types.has_required(first) and types.has_required(second)


def _merged(old: object, new: object) -> object:
    if isinstance(old, dict) and isinstance(new, dict):
        return {**old, **{key: _merged(old.get(key), value) for key, value in new.items()}}
    if old is not None and new in (None, ""):
        return old
    return new
