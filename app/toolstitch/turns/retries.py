"""How often one upstream may still be asked in a turn, and what its next request adds."""

from toolstitch.model.conversation import Entry
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.carry import RejectedCalls
from toolstitch.turns.checks import Fault, Retry
from toolstitch.turns.feedback import as_history

_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 2.0


class RetryBudget:
    """One upstream's retries in a turn, and the feedback that they have gathered."""

    def __init__(self, retries: int) -> None:
        # Every rejected attempt so far, with its feedback. It is only appended to, so that the prefix cache holds.
        self.appended: list[Entry] = []
        self.rejected = RejectedCalls()
        # Seconds to wait before the next request.
        self.pause = 0.0
        self._used_ids: set[str] = set()
        self._left = retries
        self._has_doubted = False
        self._has_lost_a_call = False

    @property
    def awaits_a_call(self) -> bool:
        """Words alone would hide from the client that a call was made and has not run."""
        return self._has_lost_a_call or bool(self.rejected.sound)

    def spend_on(self, attempt: Attempt, fault: Fault) -> bool:
        """Prepare the next request. False if there is to be none."""
        self.rejected.add(attempt, fault)
        if fault.retry is Retry.UNCHANGED:
            return self.start_over()
        is_doubtful = fault.retry is Retry.ONCE
        if not self._left or fault.retry is Retry.NEVER or (is_doubtful and self._has_doubted):
            return False
        self._left -= 1
        self._has_doubted = self._has_doubted or is_doubtful
        self._has_lost_a_call = self._has_lost_a_call or fault.loses_a_call
        self.tell(attempt, fault)
        if fault.retry is Retry.AFTER_A_PAUSE:
            self.pause = min(max(_FIRST_PAUSE, 2 * self.pause), _LONGEST_PAUSE)
        else:
            self.pause = 0.0
        return True

    def start_over(self) -> bool:
        """Prepare the client's own request again, with no feedback. False if no try is left."""
        if not self._left:
            return False
        self._left -= 1
        self.appended = []
        self.pause = 0.0
        return True

    def tell(self, attempt: Attempt, fault: Fault) -> None:
        """Add the attempt, with the fault's feedback, to the next request."""
        if fault.feedback:
            self._used_ids |= attempt.context.facts.past_call_ids
            self.appended += as_history(attempt, fault.feedback, fault.misfits, self._used_ids)
