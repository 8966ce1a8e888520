"""Tells a writer where a mark is due. `provenance.py` says what a mark means."""

from toolstitch.model.events import BlockKind, BlockStart, CallPending, CallStart, Event, TurnEnd
from toolstitch.model.provenance import NOWHERE, OWN_UPSTREAM, Provenance


class Marks:
    """Follows the events that a writer writes, and knows whose state has gone out since the last mark."""

    def __init__(self) -> None:
        # The attempt whose state has gone out since the last mark, and that mark's scope.
        self._holder: int | None = None
        self._scope = OWN_UPSTREAM

    def due_before(self, event: Event, provenance: Provenance | None) -> str:
        """The scope of the mark that must precede the event; "" if none must."""
        if type(event) is BlockStart:
            has_state = event.block.kind is BlockKind.REASONING
        elif type(event) is CallStart:
            has_state = "extra_content" in event.call.extras
        elif type(event) is CallPending or type(event) is TurnEnd:
            has_state = False
        else:
            return ""
        number, scope = (provenance.number, provenance.scope) if provenance else (0, OWN_UPSTREAM)
        # Some clients keep only the last of adjacent reasoning items, so what is void has a mark behind it too.
        ends_void_state = self._holder is not None and self._scope == NOWHERE and not has_state
        is_due = self._holder not in (None, number) or (has_state and scope != self._scope) or ends_void_state
        if is_due:
            self._holder, self._scope = None, scope
        if has_state:
            self._holder = number
        return scope if is_due else ""
