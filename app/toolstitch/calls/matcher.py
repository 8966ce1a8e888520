"""Which call does a fragment belong to? A call's identity is decided here, for every API.

No single key is reliable, so `CallMatcher.match` weighs id, index, name and the state of each call's JSON. Its checks
run in the order of the table in docs/contract.md, and the first that fits decides. A call that may be a copy of an
earlier one is opened all the same; `twins` and `headers` drop it once its arguments show what it is.
"""

from collections.abc import Hashable
from enum import Enum

from toolstitch.base.errors import ToolstitchError
from toolstitch.calls.arguments import BARE, BLANK, CLOSED, OPEN, TEXT, read_whole
from toolstitch.calls.entry import LedgerEntry
from toolstitch.calls.twins import Habits, Twins, ambiguous, may_hide_a_call
from toolstitch.model.call import FUNCTION, CallFragment
from toolstitch.model.context import Context
from toolstitch.model.rules import Rule

_NAME_PREFIX = "functions."


class MatchReason(Enum):
    """Why a fragment went where it did. `explain` shows the values."""

    EMPTY = "it is empty"
    KNOWN_ID = "it has that call's id"
    KNOWN_INDEX = "that is the newest call on its index"
    ONLY_UNFINISHED = "that is the only unfinished call"
    NEWEST = "it has no index, and that is the newest call"
    REPEAT = "it repeats a finished call"
    NEW_INDEX = "it has a name, on an unseen index"
    BRINGS_NAME = "it brings the name that the call lacked"
    SAME_IDENTITY = "it repeats the identity of a call that has no arguments yet"
    NEW_OBJECT = "it has a new id, and begins an object that cannot continue the open call"
    CONTINUES_NAME = "it continues the name of an offered tool"
    SAME_NAME = "it repeats the name of the open call"
    NEW_NAME = "it has a name, and no open call fits"
    AWAITS_NAME = "it fits no call, so a new one waits for its name"
    ITEM = "it belongs to that output item"


# No call means a new one, except with MatchReason.EMPTY.
Match = tuple[LedgerEntry | None, MatchReason]
# The answer for nearly every chunk, and a member costs more to look up than a global.
_KNOWN_INDEX = MatchReason.KNOWN_INDEX


class CallMatcher:
    """Finds the call that a fragment continues, or says that it begins a new one."""

    def __init__(self, context: Context, twins: Twins, habits: Habits) -> None:
        self._habits = habits
        self._context = context
        self._twins = twins
        self._newest: LedgerEntry | None = None
        self._on_index: dict[Hashable, LedgerEntry] = {}
        self._with_id: dict[str, LedgerEntry] = {}
        self._with_id_on_index: dict[tuple[str, Hashable], LedgerEntry] = {}
        self._mid_json: dict[LedgerEntry, None] = {}
        self._mid_json_on_index: dict[Hashable, dict[LedgerEntry, None]] = {}
        self._blank: dict[LedgerEntry, None] = {}
        # The latest foreign id and index under which a call took a fragment. A late header may prove that wrong.
        self._lent_id: tuple[str, LedgerEntry] | None = None
        self._lent_index: tuple[Hashable, LedgerEntry] | None = None
        self._has_guessed = False

    def newest_on(self, index: Hashable) -> LedgerEntry | None:
        return self._on_index.get(index)

    def is_alone_on(self, index: Hashable, call: LedgerEntry) -> bool:
        """Whether a fragment with only this index can be no other call's."""
        return len(self._mid_json) == 1 and self._on_index.get(index) is call

    def register(self, call: LedgerEntry, fragment: CallFragment) -> None:
        if borrower := self._borrower(self._lent_id, fragment.id, fragment):
            raise ambiguous(call, borrower)
        if self._lent_index and self._lent_index[0] == fragment.index and self._lent_index[1].split_count > 1:
            # The object that was split off came on this index, so it may be this call's.
            raise ambiguous(call, self._lent_index[1])
        call.index_lent_to = self._borrower(self._lent_index, fragment.index, fragment)
        self._newest = call
        self._blank[call] = None
        if call.index is not None:
            self._on_index[call.index] = call

    def register_id(self, call: LedgerEntry) -> None:
        self._with_id[call.upstream_id] = call
        self._with_id_on_index[call.upstream_id, call.index] = call

    def lend_id(self, call: LedgerEntry, call_id: str) -> None:
        self._lent_id = (call_id, call)

    def lend_index(self, call: LedgerEntry, index: Hashable) -> None:
        self._lent_index = (index, call)

    def state_changed(self, call: LedgerEntry) -> None:
        state = call.arguments.state
        neighbours = self._mid_json_on_index.setdefault(call.index, {})
        if state != BLANK:
            self._blank.pop(call, None)
        if state == OPEN:
            self._mid_json[call] = None
            neighbours[call] = None
        else:
            self._mid_json.pop(call, None)
            neighbours.pop(call, None)

    def open_rival(self, call: LedgerEntry) -> LedgerEntry | None:
        """Another call that is mid-JSON, and whose fragments no steady index tells from this one's."""
        for other in self._mid_json:
            has_own_index = None not in (call.index, other.index) and call.index != other.index
            if other is not call and (self._habits.drifts_indexes or not has_own_index):
                return other
        return None

    def match(self, fragment: CallFragment) -> Match:
        if fragment.name:
            return self._match_named(fragment)
        if not (fragment.arguments or fragment.id or fragment.extras):
            return None, MatchReason.EMPTY
        if fragment.whole:
            return None, MatchReason.AWAITS_NAME
        if fragment.id and (call := self._by_id(fragment)):
            if self._only_shares_its_id(call, fragment):
                return None, MatchReason.AWAITS_NAME
            if len(self._mid_json) > 1:
                rivals = self._mid_json_on_index.get(call.index, ())
                _refuse_to_guess(fragment, [rival for rival in rivals if rival.upstream_id == fragment.id])
            return call, MatchReason.KNOWN_ID
        if call := self._on_index.get(fragment.index):
            if len(self._mid_json) > 1:
                _refuse_to_guess(fragment, list(self._mid_json_on_index.get(fragment.index, ())))
            if fragment.id and self._marks_a_new_call(call, fragment) and _cannot_continue(call, fragment):
                return None, MatchReason.AWAITS_NAME
            if fragment.id and self._marks_a_new_call(call, fragment) and self._may_hold_two_calls(call, fragment):
                raise may_hide_a_call(call)
            return call, _KNOWN_INDEX
        if fragment.id:
            return self._match_by_unseen_id(fragment)
        return self._match_anonymous(fragment)

    def _has_same_name(self, call: LedgerEntry, fragment: CallFragment) -> bool:
        return fragment.name == call.upstream_name or self._context.facts.tools.resolve(fragment.name) == call.name

    def _borrower(
        self, lent: tuple[Hashable, LedgerEntry] | None, key: Hashable, fragment: CallFragment
    ) -> LedgerEntry | None:
        """The call of another name that took a fragment under this id or index."""
        if lent is None or lent[0] != key or self._has_same_name(lent[1], fragment):
            return None
        return lent[1]

    def _by_id(self, fragment: CallFragment) -> LedgerEntry | None:
        if call := self._with_id_on_index.get((fragment.id, fragment.index)):
            return call
        here = self._on_index.get(fragment.index)
        known = self._with_id.get(fragment.id)
        if here is None or known is None or here.upstream_id:
            return known
        # The id may be late, and shared with an earlier call.
        is_late = here.arguments.state in (BLANK, OPEN) or not (fragment.name or known.is_mid_json)
        return None if is_late else known

    def _only_shares_its_id(self, call: LedgerEntry, fragment: CallFragment) -> bool:
        """Whether a nameless fragment under a finished call's id opens another call, on an index of its own."""
        if fragment.index is None or fragment.index in self._on_index or self._habits.drifts_indexes:
            return False
        is_all_it_needs = call.arguments.state == BARE and call.arguments.may_be_empty
        if call.index is None or call.arguments.in_doubt or not (call.is_closed or is_all_it_needs):
            return False
        if not fragment.arguments:
            return not fragment.extras
        return _begins_object(fragment) and fragment.arguments != call.received()

    def _marks_a_new_call(self, call: LedgerEntry, fragment: CallFragment) -> bool:
        return _has_new_id(call, fragment) and not self._habits.changes_ids

    def _may_hold_two_calls(self, call: LedgerEntry, fragment: CallFragment) -> bool:
        """Whether a new id may be the late one of a second call, whose start this call has taken."""
        if call.arguments.follows_placeholder:
            return True
        return self._habits.repeats_names and call.is_blank and call.arguments.may_be_empty and not fragment.arguments

    def _match_by_unseen_id(self, fragment: CallFragment) -> Match:
        """A fragment with no name and no known index: its id is late, or has changed, or is a new call's."""
        newest = self._newest
        if newest is None:
            return None, MatchReason.AWAITS_NAME
        is_unfinished = newest.arguments.state in (BLANK, OPEN)
        is_only_an_id = not fragment.arguments and bool(newest.name)
        if fragment.index is None and (is_unfinished or is_only_an_id) and not newest.upstream_id:
            return newest, MatchReason.NEWEST
        # A header alone is no call of a tool that has required keys.
        is_a_header = newest.is_blank and newest.is_named_in_a_delta
        awaits_arguments = is_a_header and self._context.facts.tools.needs_arguments(newest.name)
        if fragment.index is None and awaits_arguments and fragment.arguments and not self._mid_json:
            return newest, MatchReason.ONLY_UNFINISHED
        cannot_begin_a_call = bool(fragment.arguments.strip()) and not _begins_object(fragment)
        if cannot_begin_a_call and list(self._mid_json) == [newest]:
            return newest, MatchReason.ONLY_UNFINISHED
        return None, MatchReason.AWAITS_NAME

    def _match_anonymous(self, fragment: CallFragment) -> Match:
        newest = self._newest
        has_text = bool(fragment.arguments.strip())
        if fragment.index is None and newest:
            is_for_an_earlier_call = has_text and bool(self._mid_json) and newest.arguments.state in (CLOSED, BARE)
            if not is_for_an_earlier_call:
                if has_text and len(self._mid_json) > 1:
                    self._has_guessed = True
                    newest.has_guessed_text = True
                return newest, MatchReason.NEWEST
            candidates = list(self._mid_json)
            if self._has_guessed:
                # Had an earlier fragment been this call's, each would now be closed with the other's value.
                candidates.append(newest)
            _refuse_to_guess(fragment, candidates)
            # An object may also be a later snapshot of the call that has closed.
            newest.has_guessed_text = newest.has_guessed_text or _begins_object(fragment)
        if self._mid_json and newest in self._blank and _begins_object(fragment):
            _refuse_to_guess(fragment, [*self._mid_json, *self._blank])
        unfinished = self._mid_json or [call for call in self._blank if call is newest or not self._is_spare(call)]
        if len(unfinished) == 1:
            return next(iter(unfinished)), MatchReason.ONLY_UNFINISHED
        if newest and (newest.arguments.state == TEXT or newest.arguments.in_doubt):
            return newest, MatchReason.NEWEST
        if has_text or fragment.extras:
            return None, MatchReason.AWAITS_NAME
        return None, MatchReason.EMPTY

    def _is_spare(self, call: LedgerEntry) -> bool:
        """Whether a call with no arguments looks like a stray id, or a second header of another."""
        return not call.name or bool(call.twins) or len(self._twins.namesakes(call.upstream_id, call.name)) > 1

    def _match_named(self, fragment: CallFragment) -> Match:
        known = self._by_id(fragment) if fragment.id else None
        if known and (original := self._repeated(known, fragment)):
            return original, MatchReason.REPEAT
        if fragment.index is not None and fragment.index not in self._on_index:
            return self._match_on_unseen_index(fragment, known)
        call = self._candidate(fragment, known)
        if call is None:
            return None, MatchReason.NEW_NAME
        if not call.upstream_name:
            return _match_to_nameless(call, fragment)
        has_new_id = _has_new_id(call, fragment)
        has_same_name = self._has_same_name(call, fragment)
        state = call.arguments.state
        if has_same_name and not has_new_id and self._awaits_arguments(call, fragment):
            if call.has_had_an_empty_delta and call.arguments.may_be_empty and not (call.upstream_id or fragment.id):
                # That delta may have been all of its arguments.
                raise may_hide_a_call(call)
            return call, MatchReason.SAME_IDENTITY
        if has_new_id and state == OPEN and _begins_object(fragment):
            if not call.arguments.could_continue(fragment.arguments):
                return None, MatchReason.NEW_OBJECT
        if state == OPEN and self._marks_a_new_call(call, fragment):
            # An upstream that changes its ids would have done so with the call's second fragment.
            has_kept_its_id = len(call.arguments.fragments) > 1
            if not fragment.arguments or (has_kept_its_id and _begins_object(fragment)):
                return None, MatchReason.NEW_NAME
        if state == BLANK and not has_same_name and self.joined_name(call, fragment):
            return call, MatchReason.CONTINUES_NAME
        if not (has_same_name and _goes_on(call, fragment)):
            return None, MatchReason.NEW_NAME
        if state == OPEN and not self._habits.repeats_names and self._may_name_another(call, fragment):
            raise may_hide_a_call(call)
        return call, MatchReason.SAME_NAME

    def _may_name_another(self, call: LedgerEntry, fragment: CallFragment) -> bool:
        """Whether the name, which comes again in mid-JSON, may be a second call's."""
        if call.arguments.follows_placeholder or call.arguments.objects:
            # What has closed may have been all of one call, and this the late name of the next.
            return True
        has_shared_id = len(self._twins.namesakes(call.upstream_id, call.name)) > 1
        starts_over = _begins_object(fragment) and call.received().startswith(fragment.arguments)
        return has_shared_id and starts_over

    def _match_on_unseen_index(self, fragment: CallFragment, known: LedgerEntry | None) -> Match:
        """It opens a call, unless it is the middle of one whose index drifts."""
        begun = known or self._newest
        if begun and not fragment.whole and self._has_half_a_name(begun) and self.joined_name(begun, fragment):
            return begun, MatchReason.CONTINUES_NAME
        if begun and begun is self._newest and self._habits.drifts_indexes and _awaits_this_name(begun, fragment):
            return begun, MatchReason.BRINGS_NAME
        if known is None or fragment.whole or not self._has_same_name(known, fragment):
            return None, MatchReason.NEW_INDEX
        cannot_begin_a_call = bool(fragment.arguments) and not _begins_object(fragment)
        if cannot_begin_a_call and list(self._mid_json) == [known]:
            return known, MatchReason.SAME_NAME
        return None, MatchReason.NEW_INDEX

    def _has_half_a_name(self, call: LedgerEntry) -> bool:
        tools = self._context.facts.tools
        is_unknown = bool(tools) and call.name not in tools
        return is_unknown and call.is_blank and bool(call.upstream_name)

    def _candidate(self, fragment: CallFragment, known: LedgerEntry | None) -> LedgerEntry | None:
        """The one call that a named fragment could continue."""
        here = self._newest if fragment.index is None else self._on_index[fragment.index]
        if known and here and _was_opened_by(here, known):
            return here
        if here is None or fragment.index is None:
            return known or here
        is_anonymous = not (here.upstream_name or here.upstream_id)
        if is_anonymous:
            return here
        return known or here

    def _awaits_arguments(self, call: LedgerEntry, fragment: CallFragment) -> bool:
        if call.is_blank:
            # With neither id nor index, a second bare header can only be a second call.
            return bool(fragment.id or fragment.index is not None or fragment.arguments)
        if call.arguments.state == BARE:
            return bool(fragment.id) or self._context.facts.tools.needs_arguments(call.name)
        return False

    def joined_name(self, call: LedgerEntry, fragment: CallFragment) -> str:
        """The name so far, if the fragment continues it; else ""."""
        tools = self._context.facts.tools
        begun = call.upstream_name
        is_offered = tools.resolve(fragment.name) in tools
        if is_offered and fragment.id and fragment.id != call.upstream_id:
            return ""
        joined = begun + fragment.name
        if tools.resolve(joined) in tools:
            return joined
        if not is_offered and tools.any_starts_with(joined.removeprefix(_NAME_PREFIX)):
            return joined
        was_offered = tools.resolve(begun) in tools
        is_no_call_yet = not was_offered or (fragment.id == call.upstream_id and tools.needs_arguments(begun))
        if is_no_call_yet and fragment.name.startswith(begun) and tools.any_starts_with(fragment.name):
            return fragment.name
        # An upstream that gives its calls ids does not open one without.
        lacks_an_id = bool(call.upstream_id) and not fragment.id
        if lacks_an_id and not (is_offered and was_offered):
            return joined
        is_in_its_place = fragment.index is not None and fragment.index == call.index
        is_made_up = bool(tools) and not (is_offered or was_offered)
        if is_made_up and is_in_its_place and not (fragment.whole or _has_new_id(call, fragment)):
            return joined
        return ""

    def _repeated(self, known: LedgerEntry, fragment: CallFragment) -> LedgerEntry | None:
        """The finished call that a fragment with a known id only repeats."""
        state = known.arguments.state
        has_same_name = self._has_same_name(known, fragment)
        if known.kind != FUNCTION and state == TEXT:
            return known if has_same_name and _repeats_free_text(known, fragment) else None
        if not fragment.arguments.strip():
            is_on_its_index = fragment.index in (None, known.index)
            return known if has_same_name and is_on_its_index and state in (CLOSED, BARE) else None
        if "}" not in fragment.arguments:
            return None
        is_alone = has_same_name and len(self._twins.namesakes(fragment.id, known.name)) == 1
        # A tail such as `No` may yet become `None`, so neither copy counts as finished.
        has_open_tail = bool(known.arguments.objects) and not known.arguments.fingerprints
        if is_alone and has_open_tail and fragment.arguments == known.received():
            return None if self._twins.is_meant_again(known, fragment.index) else known
        if is_alone and state in (OPEN, BLANK):
            return None
        name = self._context.facts.tools.resolve(fragment.name)
        shape = self._context.facts.tools.shape(name)
        fingerprints = read_whole(fragment.arguments, shape, self._context.policy.max_json_depth).fingerprints
        original = self._twins.original(fragment.id, name, fingerprints) if fingerprints else None
        if original and self._twins.is_meant_again(original, fragment.index):
            return None
        return original


def _has_new_id(call: LedgerEntry, fragment: CallFragment) -> bool:
    return bool(fragment.id and call.upstream_id) and fragment.id != call.upstream_id


def _awaits_this_name(call: LedgerEntry, fragment: CallFragment) -> bool:
    """Whether a call has only its id so far, and the fragment has no other."""
    has_only_an_id = bool(call.upstream_id) and not call.upstream_name and call.is_blank
    return has_only_an_id and not (fragment.whole or _has_new_id(call, fragment))


def _was_opened_by(call: LedgerEntry, header: LedgerEntry) -> bool:
    """Whether a closed call with no id has the arguments that the header before it still lacks."""
    is_next = call.number == header.number + 1 and call.name == header.name
    return is_next and header.is_empty and call.is_closed and not call.upstream_id


def _begins_object(fragment: CallFragment) -> bool:
    return fragment.arguments.lstrip().startswith("{")


def _cannot_continue(call: LedgerEntry, fragment: CallFragment) -> bool:
    if call.is_blank:
        return False
    if not (fragment.arguments or fragment.extras):
        return True
    is_encoded_too = Rule.ARGUMENTS_ENCODED_TWICE in call.arguments.rules and fragment.arguments.startswith('"')
    return call.arguments.state in (CLOSED, BARE) and (is_encoded_too or _begins_object(fragment))


def _match_to_nameless(call: LedgerEntry, fragment: CallFragment) -> Match:
    starts_over = _begins_object(fragment) and not call.is_blank
    if _has_new_id(call, fragment) and (fragment.index is None or starts_over):
        return None, MatchReason.NEW_NAME
    return call, MatchReason.BRINGS_NAME


def _goes_on(call: LedgerEntry, fragment: CallFragment) -> bool:
    """Whether a fragment that repeats a call's name continues its arguments."""
    state = call.arguments.state
    has_new_id = _has_new_id(call, fragment)
    if state == OPEN:
        return not has_new_id or fragment.index is not None
    if state != CLOSED:
        return not has_new_id and state not in (BLANK, BARE)
    if not fragment.arguments or _begins_object(fragment):
        return False
    # What cannot begin a call is the end of a fence, or shows that "snapshots" were a plain join.
    is_tail = not has_new_id and call.arguments.takes_tail(fragment.arguments)
    is_prose = bool(fragment.id) and not has_new_id and call.arguments.takes_prose(fragment.arguments)
    return is_tail or is_prose or call.arguments.in_doubt


def _repeats_free_text(call: LedgerEntry, fragment: CallFragment) -> bool:
    """Two equal fragments in a row may be meant; only all of several, in one piece, is a copy."""
    count = len(call.arguments.fragments)
    if len(fragment.arguments.strip()) <= count or not (fragment.whole or count > 1):
        return False
    return fragment.arguments == call.arguments.text


def _refuse_to_guess(fragment: CallFragment, candidates: list[LedgerEntry]) -> None:
    if len(candidates) > 1 and fragment.arguments:
        first, second = candidates[:2]
        raise ToolstitchError(
            "tool_call_ambiguous",
            f"{first.label} and {second.label.replace('Tool', 'tool', 1)} were open at once, "
            "and nothing tells which of them a fragment continues.",
        )
