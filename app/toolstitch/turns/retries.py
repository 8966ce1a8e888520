"""What one upstream's rejected attempts leave for the next: the feedback, the way of asking and the sound calls."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from toolstitch.base.errors import Origin
from toolstitch.calls.compare import fingerprint, look_alike, squeezed
from toolstitch.calls.entry import Arrival, FullCopy, LedgerEntry
from toolstitch.model.call import FUNCTION, Call, Outcome
from toolstitch.model.conversation import Entry
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.checks import Cause, Fault, Retry
from toolstitch.turns.correction import Correction, correction_of
from toolstitch.turns.feedback import as_history

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 2.0


class Retries:
    """How one upstream is asked again in a turn, and what its rejected attempts have gathered."""

    def __init__(self) -> None:
        # Every rejected attempt so far, with its feedback. It is only appended to, so that the prefix cache holds.
        self.appended: list[Entry] = []
        self.rejected = RejectedCalls()
        # Set if the next request may ask for the faulty call's arguments alone.
        self.correction: Correction | None = None
        # Seconds to wait before the next request.
        self.pause = 0.0
        self._used_ids: set[str] = set()
        self._has_doubted = False
        self._has_lost_a_call = False
        self._has_started_over = False

    @property
    def awaits_a_call(self) -> bool:
        """Words alone would hide from the client that a call was made and has not run."""
        return self._has_lost_a_call or bool(self.rejected.sound)

    @property
    def may_start_over(self) -> bool:
        """Whether that is worth a try after feedback has brought only words: once, if no call so far is of any use."""
        has_only_faulty_calls = bool(self.rejected.calls) and not self.rejected.sound
        return has_only_faulty_calls and not (self._has_started_over or self._has_doubted)

    def prepare_for(self, attempt: Attempt, fault: Fault) -> bool:
        """Prepare the request that answers a fault. False if none is worth making."""
        self.correction = None
        if fault.retry is Retry.UNCHANGED:
            self.start_over()
            return True
        is_doubtful = fault.retry is Retry.ONCE
        if fault.retry is Retry.NEVER or (is_doubtful and self._has_doubted):
            return False
        self._has_doubted = self._has_doubted or is_doubtful
        self._has_lost_a_call = self._has_lost_a_call or fault.loses_a_call
        self._tell(attempt, fault)
        if attempt.context.policy.grammars:
            self.correction = self._correction_of(attempt, fault)
        if fault.retry is Retry.AFTER_A_PAUSE:
            self.pause = min(max(_FIRST_PAUSE, 2 * self.pause), _LONGEST_PAUSE)
        else:
            self.pause = 0.0
        return True

    def start_over(self) -> None:
        """Prepare the client's own request again, with no feedback."""
        self.appended = []
        self.correction = None
        self.pause = 0.0
        self._has_started_over = True

    def _correction_of(self, attempt: Attempt, fault: Fault) -> Correction | None:
        """The answer makes one call, so every other call that the model has meant must be sound."""
        faulty = [call for call in self.rejected.calls if call not in self.rejected.sound]
        if fault.cause not in (Cause.SCHEMA, Cause.BROKEN_CALL) or len(faulty) != 1:
            return None
        is_ambiguous = attempt.error is not None and attempt.error.code == "tool_call_ambiguous"
        if is_ambiguous or attempt.context.client.wants_json:
            return None
        return correction_of(faulty[0], attempt.context)

    def _tell(self, attempt: Attempt, fault: Fault) -> None:
        """Add the attempt, with the fault's feedback, to the next request."""
        if fault.feedback:
            self._used_ids |= attempt.context.facts.past_call_ids
            self.appended += as_history(attempt, fault.feedback, fault.mistakes, self._used_ids)


@dataclass(slots=True)
class RejectedCalls:
    """What the model has meant to call so far, in its order, so that the sound calls can be carried over.

    The model is asked to make every call again, but often repeats only the faulty one. A sound call goes out with the
    accepted attempt unless that has made it again: unchanged, or as a spare call of the same tool, which means that the
    model has changed its mind.
    """

    calls: list[Call] = field(default_factory=list)
    # A copy, ready to go out, of each call that has nothing wrong with it.
    sound: dict[Call, Call] = field(default_factory=dict)
    # Calls that were found wrong. One may still go out when the tries end, but it replaces no sound call.
    faulty: set[Call] = field(default_factory=set)

    def add(self, attempt: Attempt, fault: Fault) -> None:
        """Take the calls of an attempt that was rejected too."""
        calls = [call for call in attempt.reader.calls if call.outcome is not Outcome.DROPPED]
        copies = {call: _copy_of(call) for call in calls if _is_sound(call, attempt, fault)}
        self.faulty.update(call for call in calls if call not in copies)
        remade = self._remade_in(calls)
        # A sound call that was made again with a fault has not been replaced yet.
        spoilt = {new for old, new in remade.items() if old in self.sound and new not in copies}
        remade = {old: new for old, new in remade.items() if new not in spoilt}
        left = [call for call in self.calls if call not in remade]
        self.calls = self._in_order([call for call in calls if call not in spoilt], left, remade)
        known = {**self.sound, **copies}
        self.sound = {call: known[call] for call in self.calls if call in known}

    def joined_with(self, accepted: Sequence[Call]) -> list[Call]:
        """The accepted calls, and among them the sound ones that they leave out."""
        remade = self._remade_in(accepted)
        remade = {old: new for old, new in remade.items() if not (old in self.sound and new in self.faulty)}
        left = [call for call in self.sound if call not in remade]
        return [self.sound[call] if call in left else call for call in self._in_order(accepted, left, remade)]

    def _remade_in(self, later: Sequence[Call]) -> dict[Call, Call]:
        """For each of these calls, the later one that takes its place."""
        if not self.calls:
            return {}
        if len(self.calls) == len(later) == 1 and not self.sound:
            # The usual retry has one way to pair, so long arguments need not be compared.
            return {self.calls[0]: later[0]}
        remade: dict[Call, Call] = {}
        spare = list(later)

        def likeness(match: tuple[Call, Call]) -> tuple[int, bool]:
            old, new = match
            return len(values[old] & values[new]), _spelling(new).startswith(_spelling(old))

        def pair(earlier: Sequence[Call], fits: Callable[[Call, Call], bool]) -> None:
            matches = [(old, new) for old in earlier if old not in remade for new in spare if fits(old, new)]
            for old, new in sorted(matches, key=likeness, reverse=True):
                if old not in remade and new in spare:
                    remade[old] = new
                    spare.remove(new)

        values = {call: _values_of(call) for call in (*self.calls, *later)}
        sound = list(self.sound)
        faulty = [call for call in self.calls if call not in self.sound]

        def is_unchanged(old: Call, new: Call) -> bool:
            return _is_same_tool(old, new) and values[old] == values[new]

        def takes_its_place(old: Call, new: Call) -> bool:
            """Whether a faulty call stands ahead of the one that would replace `old`, which may then be a new one."""
            namesakes = [at for at, each in enumerate(spare) if _is_same_tool(old, each)]
            return new in self.faulty and bool(namesakes) and spare.index(new) < namesakes[0]

        in_place = dict(zip(self.calls, later, strict=True)) if len(later) == len(self.calls) else {}
        pair(sound, lambda old, new: new is in_place.get(old) and is_unchanged(old, new) and new not in self.faulty)
        # An equal sound call comes before an equal faulty one, or the call would be kept twice.
        pair(sound, lambda old, new: is_unchanged(old, new) and new not in self.faulty)
        pair(sound, is_unchanged)
        # The model went through its calls again, and spoilt one that was sound.
        pair(sound, lambda old, new: new is in_place.get(old) and new in self.faulty)
        # The same arguments say more than the same name, since a name may be what is wrong.
        pair(faulty, lambda old, new: bool(values[old]) and (values[old] == values[new] or _spell_alike(old, new)))
        pair(sound, lambda old, new: new in self.faulty and values[old] == values[new])
        # A faulty call that is put right comes first, or its correction would seem to replace a sound one.
        pair(faulty, lambda old, new: _is_same_tool(old, new) and new not in self.faulty)
        pair(faulty, _is_same_tool)
        # The model may have put a faulty call right with another tool.
        pair(faulty, lambda _, new: not any(_is_same_tool(old, new) for old in sound if old not in remade))
        pair(faulty, lambda _, new: new not in self.faulty)
        pair(faulty, lambda _, __: True)
        pair(sound, takes_its_place)
        pair(sound, _is_same_tool)
        return remade

    def _in_order(self, later: Sequence[Call], left: Sequence[Call], remade: dict[Call, Call]) -> list[Call]:
        """`later`, with each call of `left` ahead of what has replaced the calls that followed it."""
        ordered = list(later)
        place = len(ordered)
        for call in reversed(self.calls):
            if call in remade:
                place = min(place, ordered.index(remade[call]))
            elif call in left:
                ordered.insert(place, call)
        return ordered


def _is_sound(call: Call, attempt: Attempt, fault: Fault) -> bool:
    context, error = attempt.context, attempt.error
    if not call.name or call.is_legacy or context.forbids(call) or context.is_unknown(call) or call in fault.mistakes:
        return False
    if not isinstance(call, LedgerEntry) or call.is_disputed or call.doubt:
        return False
    kept = [each for each in attempt.reader.calls if isinstance(each, LedgerEntry) and not each.is_dropped]
    later = [each for each in kept[kept.index(call) + 1 :] if not _is_a_stray_piece(each, call, kept)]
    if any(_may_continue(each, call) for each in later if each is later[0] or each.doubt):
        return False
    if call.is_named_last and not all(each.name for each in later):
        return False
    if error and error.code == "tool_call_ambiguous" and not _is_beyond_the_doubt(call, later, attempt):
        return False
    if call.outcome is not None:
        return call.outcome is Outcome.DONE
    return (bool(later) or not _has_broken_off(attempt)) and _is_whole(call, attempt)


def _has_broken_off(attempt: Attempt) -> bool:
    error = attempt.error
    if error is None or error.origin is Origin.MODEL:
        return False
    # Some finish reasons come early, and a damaged line after one may have been the true one, which named a limit.
    return not attempt.reader.finished or error.code == "upstream_invalid"


def _is_a_stray_piece(later: LedgerEntry, call: LedgerEntry, kept: list[LedgerEntry]) -> bool:
    """Whether an entry that found no call adds nothing to this one."""
    if later.name:
        return False
    if later.is_blank:
        # Only an id, which the verdict would have dropped.
        return later is not kept[-1]
    if later.upstream_id:
        return False
    if _are_equal(later, call):
        # A limit that struck the copy has struck the call.
        return later.arrival is Arrival.SEALED
    if call.full_copy is not FullCopy.NONE:
        return later.received() in call.received()
    # They begin no object, this call has closed, and an earlier one still lacks its end.
    is_a_rest = call.is_closed and not later.received().lstrip().startswith("{")
    return is_a_rest and any(each.name and each.is_mid_json for each in kept[: kept.index(call)])


def _may_continue(later: LedgerEntry, call: LedgerEntry) -> bool:
    """Whether what was read as another call may be the rest of this one, or a fuller snapshot of it."""
    if not later.name:
        return True
    if later.name != call.name or _are_equal(later, call):
        return False
    if later.upstream_id and not call.upstream_id and not _differ(later, call):
        # An upstream that gives its calls ids may only have been late with this one's.
        return True
    may_be_its_header = call.is_empty and call.outcome is None
    if may_be_its_header and later.upstream_id in ("", call.upstream_id):
        return True
    is_only_a_name = later.is_blank and later.arrival is Arrival.UNCONFIRMED
    says_nothing = is_only_a_name or (later.outcome is Outcome.CUT and later.is_empty)
    if later.outcome is Outcome.DONE or says_nothing or call not in later.twins:
        return False
    return later.is_closed or later.may_be_copy


def _is_beyond_the_doubt(call: LedgerEntry, later: list[LedgerEntry], attempt: Attempt) -> bool:
    """Whether a call of a reply whose calls could not be told apart is meant under every reading."""
    if not all(each.name for each in later):
        return False
    before = [each for each in attempt.reader.calls[: call.number] if each.name == call.name]
    after = [each for each in later if each.name == call.name]
    if later and not after and not any(call.upstream_id in ("", each.upstream_id) for each in before):
        return True
    # Only the whole reply shows all that could be this call's. Of equal calls, the first is sure.
    if not attempt.reader.ended or call.has_guessed_text:
        return False
    is_new = all(each.outcome is Outcome.DROPPED or _differ(each, call) for each in before)
    return is_new and all(_are_equal(each, call) or _differ(each, call) for each in after)


def _are_equal(one: LedgerEntry, other: LedgerEntry) -> bool:
    """Whether both spell out the same arguments."""
    is_spelled_out = not (one.is_blank or other.is_blank) and bool(one.arguments.fingerprints)
    return is_spelled_out and one.arguments.fingerprints == other.arguments.fingerprints


def _differ(one: Call, other: Call) -> bool:
    """Whether both are whole, and neither could be a snapshot of the other."""
    first, second = one.reading().text, other.reading().text
    return one.kind == other.kind == FUNCTION and bool(first and second) and not look_alike(first, second)


def _is_whole(call: LedgerEntry, attempt: Attempt) -> bool:
    """Whether a call is whole that was never judged, since its attempt failed first."""
    if call.twins or call.has_guessed_text or call.has_foreign_text or call.arguments.in_doubt:
        return False
    is_last = call is attempt.reader.calls[-1]
    may_be_cut = is_last and (call.arrival is Arrival.UNCONFIRMED or bool(attempt.reader.cut_by(0)))
    if may_be_cut or call.arrival is Arrival.INCOMPLETE:
        return False
    if call.is_restated and attempt.error and any(map(_has_copies_that_differ, attempt.reader.calls)):
        # It rests on a copy, from an upstream whose copies have just proved false.
        return False
    if call.is_empty:
        needs_arguments = attempt.context.facts.tools.within(call.namespace).needs_arguments(call.name)
        may_lack_its_arguments = call.is_blank or needs_arguments or call.arguments.ends_in_prose
        return call.kind == FUNCTION and not (may_lack_its_arguments or call.reading().problem)
    return call.is_closed and len(call.arguments.objects) == call.split_count and bool(call.reading().text)


def _has_copies_that_differ(call: Call) -> bool:
    return isinstance(call, LedgerEntry) and (call.has_false_copy or call.is_disputed)


def _copy_of(call: Call) -> Call:
    copy = Call(call.source, call.number, call.choice, call.kind, call.name, call.namespace, call.alias)
    copy.upstream_id = call.upstream_id
    copy.extras = call.extras
    copy.native = call.native
    copy.outcome = Outcome.DONE
    copy.text = _text_of(call)
    return copy


def _text_of(call: Call) -> str:
    """Its arguments, if they are whole."""
    has_only_braces = isinstance(call, LedgerEntry) and call.is_empty and not call.is_blank
    return call.text or call.reading().text or ("{}" if has_only_braces else "")


def _is_same_tool(one: Call, other: Call) -> bool:
    return (one.name, one.namespace) == (other.name, other.namespace)


def _spell_alike(one: Call, other: Call) -> bool:
    return ":" in _spelling(one) and _spelling(one) == _spelling(other)


def _spelling(call: Call) -> str:
    """Its arguments' text without spaces or a fence, and without the ends that a server may lose or add."""
    return squeezed(call.received()).removeprefix("```json").strip("`").lstrip('{"').rstrip('\\"]}')


def _values_of(call: Call) -> set[str]:
    """Each argument with its value, spelt in one way."""
    text = _text_of(call)
    if not text or call.kind != FUNCTION or call.outcome is Outcome.PASSED:
        return {call.received()}
    return {json.dumps(member) for member in json.loads(fingerprint(text)).items()}
