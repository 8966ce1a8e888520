"""Weigh an upstream's own full copy of a call's arguments against the deltas."""

from toolstitch.calls.arguments import BARE, BLANK, BROKEN, CLOSED, OPEN, TEXT, Arguments
from toolstitch.calls.compare import extends, fingerprint, value_of
from toolstitch.calls.entry import FullCopy, LedgerEntry
from toolstitch.calls.release import changed_after_sending
from toolstitch.calls.verdict import COPIES_DIFFER, invalid


def agrees(call: LedgerEntry, copy: Arguments) -> bool:
    return call.is_closed and copy.state == CLOSED and call.arguments.fingerprints == copy.fingerprints


def take_if_better(call: LedgerEntry, copy: Arguments) -> bool:
    """A done copy wins if it is valid or says more. One that is stale or casts doubt leaves the call in dispute."""
    if not call.is_blank:
        if _is_stale(copy, call.arguments) or _breaks_a_restated(copy, call) or _casts_doubt(copy, call):
            call.is_disputed = True
            return False
        if not _is_better(copy, call.arguments):
            return False
    if call.is_delivered:
        raise changed_after_sending(call)
    if call.is_disputed and _says_it_all(copy, call.arguments):
        call.is_disputed = False
    if call.arguments.state == OPEN:
        call.full_copy = FullCopy.COMPLETED
    elif call.full_copy is not FullCopy.COMPLETED:
        call.full_copy = FullCopy.REPLACED
    call.arguments = copy
    return True


def refuse_contradiction(call: LedgerEntry, copy: Arguments, *, may_be_a_fragment: bool) -> None:
    """For a call that is whole already, and a copy from the turn's closing summary."""
    if _breaks_a_restated(copy, call) or (not may_be_a_fragment and _casts_doubt(copy, call)):
        raise invalid(call, COPIES_DIFFER)
    if copy.state not in (CLOSED, TEXT):
        return
    if not set(copy.fingerprints) <= set(call.arguments.fingerprints):
        raise invalid(call, COPIES_DIFFER)
    call.is_disputed = False


def _is_better(copy: Arguments, current: Arguments) -> bool:
    if copy.state == BARE and copy.takes_no_keys:
        return current.state in (OPEN, BROKEN) and not "".join(current.fragments).strip("{} ")
    if copy.state in (BLANK, BARE):
        return False
    if copy.state == CLOSED or current.state == BARE:
        return True
    return current.state != CLOSED and copy.size > current.size


def _says_it_all(copy: Arguments, current: Arguments) -> bool:
    if copy.state != CLOSED or current.state != CLOSED:
        return False
    return all(extends(value_of(each), value_of(copy.text)) for each in current.objects or [current.text])


def _breaks_a_restated(copy: Arguments, call: LedgerEntry) -> bool:
    return copy.state == BROKEN and call.is_restated


def _casts_doubt(copy: Arguments, call: LedgerEntry) -> bool:
    """Whether a copy that cannot be read holds something that the call lacks, so that the call may be stale."""
    if copy.state not in (BROKEN, OPEN) or not call.is_closed:
        return False
    said = _squeezed("".join(copy.fragments))
    # Such as "[object Object]".
    has_no_member = not any(mark in said for mark in "\"':")
    is_only_a_piece = said in _squeezed(call.received()) or said in _squeezed(call.arguments.text)
    return not (has_no_member or is_only_a_piece)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _is_stale(copy: Arguments, current: Arguments) -> bool:
    """Whether a full copy looks like an earlier snapshot of what has arrived."""
    if copy.state != CLOSED:
        return False
    if not current.objects:
        return _ends_inside_a_value(copy, current)
    arrived = current.objects[-1]
    if copy.fingerprints == (fingerprint(arrived),):
        return False
    # An early snapshot of wrapped arguments may be too short to be unwrapped.
    if copy.is_still_wrapped and not current.is_still_wrapped:
        return True
    return extends(value_of(copy.text), value_of(arrived))


def _ends_inside_a_value(copy: Arguments, current: Arguments) -> bool:
    """Whether deltas that cannot be read say all that the copy says, and then go on with its last value."""
    said = _squeezed("".join(copy.fragments)).lstrip('{"').rstrip('"}]')
    _, found, rest = _squeezed("".join(current.fragments)).rpartition(said or "{")
    return bool(found) and rest[:1] not in '"}],{'
