"""How often one upstream may still be asked in a turn, and what its next request adds."""

from toolstitch.model.conversation import Entry
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.carry import RejectedCalls
from toolstitch.turns.checks import Cause, Fault
from toolstitch.turns.feedback import feedback

# The model made a call, and no client could have used it.
_LOST_CALLS = (Cause.BROKEN_CALL, Cause.TOKEN_LIMIT, Cause.CONNECTION_LOST, Cause.CALL_REFUSED)
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 2.0


class RetryBudget:
    def __init__(self, retries: int) -> None:
        # Every rejected attempt so far, with its feedback. It is only appended to, so that the prefix cache holds.
        self.appended: list[Entry] = []
        self.rejected = RejectedCalls()
        # Seconds to wait before the next request.
        self.pause = 0.0
        self.used_ids: set[str] = set()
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
        is_first_silence = fault.cause is Cause.EMPTY_REPLY and not attempt.context.provenance.number
        if is_first_silence and attempt.context.client.repeats_an_empty_reply:
            return self.start_over()
        is_doubtful = _is_doubtful(attempt, fault)
        if not self._left or fault.cause is Cause.UNAVAILABLE or (is_doubtful and self._has_doubted):
            return False
        if _would_shorten_an_answer(attempt, fault):
            return False
        self._left -= 1
        self._has_doubted = self._has_doubted or is_doubtful
        if fault.cause in _LOST_CALLS and attempt.context.client.tools_allowed:
            self._has_lost_a_call = True
        self.tell(attempt, fault)
        if fault.cause is Cause.UPSTREAM_FAILED:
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
        if _would_shorten_an_answer(attempt, fault):
            return
        self.used_ids |= attempt.context.facts.past_call_ids
        self.appended += feedback(attempt, fault, self.used_ids)


def _is_doubtful(attempt: Attempt, fault: Fault) -> bool:
    """Whether one further attempt is all that the fault is worth."""
    if fault.cause is Cause.SCHEMA:
        # Extraction libraries ask again by themselves, and the two would multiply.
        return _is_forced(attempt)
    if fault.cause is Cause.CHOICE_IGNORED:
        return not attempt.reader.calls
    # Either may be what the model meant.
    return fault.cause in (Cause.EMPTY_REPLY, Cause.LEAKED_CALL)


def _would_shorten_an_answer(attempt: Attempt, fault: Fault) -> bool:
    """A forced call is the whole answer, so one that fits the token limit would have to leave something out."""
    return fault.cause is Cause.TOKEN_LIMIT and _is_forced(attempt)


def _is_forced(attempt: Attempt) -> bool:
    client = attempt.context.client
    return bool(client.required_tool) or (client.requires_a_call and len(client.allowed_names()) == 1)
