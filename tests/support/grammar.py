"""The grammar of events in toolstitch/model/events.py, as a writer that checks what it passes on."""

from toolstitch.model import events as e
from toolstitch.model.call import Outcome

TURN_EVENTS = (e.TurnStart, e.TurnEnd, e.TurnFailed)


class GrammarCheck:
    def __init__(self, writer):
        self.kinds = set()
        self._writer = writer
        self._turn = "new"
        self._blocks = {}
        self._calls = {}
        self._sent = {}

    def __getattr__(self, name):
        return getattr(self._writer, name)

    def write(self, frame):
        assert len(frame.events) == 1 or not any(isinstance(event, TURN_EVENTS) for event in frame.events)
        assert frame.raw is None or (frame.body and not frame.is_edited)
        for event in frame.events:
            self.kinds.add(type(event))
            self._check(event)
        self._writer.write(frame)

    def _check(self, event):
        assert self._turn == ("new" if type(event) is e.TurnStart else "open") or (
            type(event) is e.TurnFailed and self._turn == "new"
        )
        match event:
            case e.TurnStart():
                self._turn = "open"
            case e.TurnFailed():
                self._turn = "ended"
            case e.TurnEnd():
                assert {*self._blocks.values(), *self._calls.values()} <= {"ended", "withdrawn"}
                self._turn = "ended"
            case e.BlockStart(block):
                assert block not in self._blocks
                self._blocks[block] = "open"
            case e.TextDelta(block) | e.Citation(block):
                assert self._blocks[block] == "open"
            case e.BlockEnd(block):
                assert self._blocks[block] == "open"
                self._blocks[block] = "ended"
            case e.CallPending() | e.CallStart() | e.CallDelta() | e.CallEnd():
                self._check_call(event, event.call)

    def _check_call(self, event, call):
        state = self._calls.get(call)
        match event:
            case e.CallPending():
                assert state is None
                self._calls[call] = "pending"
            case e.CallStart():
                assert state in (None, "pending", "withdrawn") and call.id and call.name
                others = (other for other, its_state in self._calls.items() if its_state == "started")
                assert not any((other.choice, other.is_legacy) == (call.choice, call.is_legacy) for other in others)
                self._calls[call], self._sent[call] = "started", ""
            case e.CallDelta():
                assert state == "started"
                self._sent[call] += event.text
            case e.CallEnd(outcome=Outcome.DONE | Outcome.PASSED):
                assert state == "started"
                assert event.contradicts_deltas or event.is_mended or _joined(self._sent[call]) == call.text
                self._calls[call] = "ended"
            case e.CallEnd():
                assert state != "ended"
                self._calls[call] = "ended" if state == "started" else "withdrawn"


def _joined(text):
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def check_grammar(supervisor):
    """Put the check between the supervisor and its writer. Call it before the first attempt begins."""
    supervisor._writer = GrammarCheck(supervisor._writer)
    return supervisor._writer
