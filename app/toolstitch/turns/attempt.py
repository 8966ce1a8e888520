"""One upstream reply, from bytes to frames. An attempt reports its failure; only the supervisor writes it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from toolstitch.base import sse
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import loads, says_the_same
from toolstitch.base.upstream_errors import refused_text, reported_error
from toolstitch.calls.entry import LedgerEntry
from toolstitch.markup.finder import holds_a_call
from toolstitch.markup.lookalike import ends_in_a_call
from toolstitch.markup.stage import MarkupStage, calls_in
from toolstitch.markup.think_tags import ThinkStage
from toolstitch.model.api import Api, Emit
from toolstitch.model.call import Call, Outcome
from toolstitch.model.context import Context, Gate
from toolstitch.model.conversation import AssistantTurn, PastCall, Reasoning, Text
from toolstitch.model.events import Block, BlockKind, Usage
from toolstitch.model.rules import RepairLog
from toolstitch.turns.answer import AnswerStage
from toolstitch.turns.correction import Correction
from toolstitch.turns.hold import Hold, TextRelease

# Changes an error in place, before the client is told.
ErrorFilter = Callable[[ToolstitchError], None]


def nested_too_deeply() -> ToolstitchError:
    return ToolstitchError("upstream_invalid", "An event is nested too deeply.")


class Attempt:
    """Reads the reply to one upstream request.

    Once it has `ended`, it has an `error`, or else its calls have been judged and wait to be released.
    """

    def __init__(
        self,
        api: Api,
        context: Context,
        emit: Emit,
        error_filters: Sequence[ErrorFilter] = (),
        correction: Correction | None = None,
    ) -> None:
        self.api = api
        self.context = context
        self.ended = False
        self.error: ToolstitchError | None = None
        # It was answered with an error status, or not at all.
        self.was_refused = False
        # Its request went twice, since a kept connection was closed just as it was used.
        self.was_resent = False
        # The supervisor's verdict: why it was rejected, and whether it counts as unanswered.
        self.cause = ""
        self.is_unavailable = False
        # Where its frames wait, unless they go straight to the writer.
        self.hold: Hold | None = None
        # Its request told the model of an earlier attempt.
        self.answers_feedback = False
        # Its request asked for one call's arguments, so its text is those and no answer.
        self.correction = correction
        # If it mended an earlier attempt's live call: that call's id, with the upstream's id of its heir, or "".
        self.took_over: dict[str, str] = {}
        self.event_count = 0
        # How many bytes had come when its gate was opened, which a replay must know.
        self.opened_at: int | None = None
        self._bytes_read = 0
        self._error_filters = error_filters
        self._is_abandoned = False
        is_an_answer = context.client.checks_answer and not (context.is_summary or correction)
        self.answer = AnswerStage(context, emit) if is_an_answer else None
        emit = self.answer.take if self.answer else emit
        reads_text = context.policy.text_calls or (context.follows_a_leak and context.policy.seeks_text_calls)
        # In a correction's answer, markup is part of a value.
        self._markup = MarkupStage(context, emit) if reads_text and context.facts.may_call and not correction else None
        emit = self._markup.take if self._markup else emit
        moves_thinking = context.policy.think_tags or (self.answer is not None and not context.facts.may_call)
        self._think = ThinkStage(context, emit) if moves_thinking else None
        self.reader = api.reader(context, self._think.take if self._think else emit)
        self._events = sse.EventReader(context.policy.max_event_bytes)

    @property
    def upstream(self) -> str:
        return self.context.upstream

    @property
    def is_translated(self) -> bool:
        return self.context.is_translated

    @property
    def is_spliced(self) -> bool:
        """It goes on with a reply that an earlier attempt began."""
        return self.hold is not None and self.hold.continues

    @property
    def repairs(self) -> RepairLog:
        return self.context.log

    @property
    def usage(self) -> Usage | None:
        return self.reader.usage

    @property
    def has_finished(self) -> bool:
        """The upstream has said that it is finished, though its last event may not have come."""
        return self.reader.finished

    @property
    def pending_bytes(self) -> int:
        return self._events.pending_bytes

    @property
    def calls(self) -> list[Call]:
        """The calls that the client gets if the turn ends as this attempt."""
        if self.hold and self.hold.carried:
            return self.hold.calls
        return [call for call in self.reader.calls if call.is_deliverable]

    @property
    def carried(self) -> list[Call]:
        """The sound calls of earlier attempts that go out with this one's."""
        return self.hold.carried if self.hold else []

    @property
    def all_calls(self) -> list[Call]:
        """The carried calls, and every call that was read, whatever became of it."""
        return [*self.carried, *self.reader.calls]

    @property
    def has_call(self) -> bool:
        """A call has begun to arrive."""
        return self.context.has_call

    @property
    def has_cut_call(self) -> bool:
        return Outcome.CUT in [call.outcome for call in self.reader.calls]

    @property
    def is_empty(self) -> bool:
        return not (self.all_calls or self.has_text or self.holds_markup or self.reader.has_other_output)

    @property
    def is_flawed(self) -> bool:
        """It was rejected, or has a call that is cut or broken."""
        return bool(self.cause) or any(call.outcome in (Outcome.CUT, Outcome.PASSED) for call in self.all_calls)

    @property
    def is_committed(self) -> bool:
        """Some of a call has gone out."""
        return any(call.position is not None for call in self.reader.calls)

    @property
    def text(self) -> str:
        """Its text as the model wrote it, less the reasoning."""
        return "".join([block.text for block in self._blocks(BlockKind.TEXT)])

    @property
    def has_text(self) -> bool:
        """Some text has been let through, other than whitespace."""
        if self._markup:
            return self._markup.has_shown_text
        return any(piece.strip() for block in self._blocks(BlockKind.TEXT) for piece in block.pieces)

    @property
    def has_live_text(self) -> bool:
        """It has text that did not wait to be judged."""
        if self.answer and self.answer.holds_all:
            return False
        return (self.hold is None or self.hold.text is TextRelease.LIVE) and self.has_text

    @property
    def has_sent_text(self) -> bool:
        """The client has some of its text."""
        return self.context.client.stream and self.has_live_text

    @property
    def has_open_answer(self) -> bool:
        """The client has the start of its JSON answer, and a later attempt could end that."""
        return self.answer is not None and self.answer.is_open and self.context.policy.release == "auto"

    @property
    def holds_markup(self) -> bool:
        """Text that opens a call is held back, and has not become one."""
        return self._markup is not None and self._markup.holds_a_block

    def feed(self, data: bytes) -> None:
        self._bytes_read += len(data)
        if not self.ended:
            self._run(self._events.feed(data))

    def close(self) -> None:
        """The upstream's body has ended cleanly."""
        if not self.ended:
            self._run(self._events.close(), is_last=True)

    def fail(self, error: ToolstitchError) -> None:
        self.ended = True
        self.error = error
        reads_text = self._markup is not None and self.context.policy.text_calls
        if reads_text and not self.reader.calls and (refused := refused_text(error)):
            with suppress(ToolstitchError, RecursionError):
                self._recover(refused)

    def prepare_for_the_client(self, error: ToolstitchError) -> None:
        error.name_upstream(self.context.upstream)
        for adjust in self._error_filters:
            adjust(error)

    def open_gate(self, gate: Gate) -> None:
        self.context.gate = gate
        self.opened_at = self._bytes_read
        try:
            self.reader.pump()
        except ToolstitchError as error:
            self.fail(error)

    def abandon(self) -> None:
        """Make way for another attempt. This one can still be released afterwards."""
        if not self._is_abandoned:
            self._is_abandoned = True
            if self._think:
                self._think.finish()
            if self._markup:
                self._markup.close_blocks()
            self.reader.abandon()

    def release_text(self) -> None:
        """Let go of held text that turned out to be no call, and of the rest of a JSON answer."""
        if self._markup:
            self._markup.release()
        if self.answer:
            self.answer.release()

    def has_leaked_call(self) -> bool:
        """Whether `text_calls`, which is off, would have found a call in a reply that has none."""
        if self.context.policy.text_calls or not self.context.facts.may_call or self.reader.calls:
            return False
        return holds_a_call(self.context, self.text)

    def seems_to_call(self) -> bool:
        """Whether a reply with no call ends in what looks like one, in any notation."""
        if not self.context.policy.seeks_text_calls or self.reader.calls:
            return False
        return ends_in_a_call(self.context, self.text)

    def shows_no_parser(self) -> bool:
        """Whether its calls were read from its text, though `text_calls` is off."""
        if self._markup is None or self.context.policy.text_calls:
            return False
        return any(isinstance(call, LedgerEntry) and call.is_from_text for call in self.reader.calls)

    def said(self) -> list[str]:
        """Every text, and every call's arguments, as the model wrote them."""
        return [part.text if isinstance(part, Block) else part.received() for part in self.reader.parts]

    def words(self) -> list[Text | Reasoning]:
        """Its text and reasoning, as the history takes them."""
        self.abandon()
        return [each for part in self._parts() if isinstance(part, Block) for each in _as_history(part)]

    def delivered(self, choice: int = 0) -> AssistantTurn:
        """What the client got of one choice, as a turn of the history."""
        turn = AssistantTurn()
        parts = self._parts()
        if self.carried:
            parts = [*(part for part in parts if isinstance(part, Block)), *self.calls]
        for part in parts:
            if part.choice != choice:
                continue
            if isinstance(part, Block):
                turn.parts += _as_history(part)
            elif part.is_deliverable and not part.is_legacy:
                turn.parts.append(PastCall(part.id, part.name, part.text, part.kind, part.state))
        return turn

    def _blocks(self, kind: BlockKind) -> list[Block]:
        return [part for part in self._parts() if isinstance(part, Block) and part.kind is kind]

    def _parts(self) -> Sequence[Block | Call]:
        return [*self._think.blocks, *self.reader.parts] if self._think else self.reader.parts

    def _recover(self, refused: str) -> None:
        """Read the call that Groq or llama.cpp quotes when its own parser refuses it."""
        found = calls_in(self.context, refused)
        if not found:
            return
        self.reader.end_early()
        self.reader.add_text_calls(0, found)
        self._judge()
        self.error = None

    def _run(self, events: Iterator[sse.Event], is_last: bool = False) -> None:
        try:
            self._read(events)
            if is_last and not self.reader.ended:
                self._read_end(saw_done=False)
            if self.reader.ended:
                self._judge()
        except ToolstitchError as error:
            self.fail(error)
        except RecursionError:
            self.fail(nested_too_deeply())

    def _read(self, events: Iterator[sse.Event]) -> None:
        reader = self.reader
        for name, value, raw in events:
            if type(value) is dict and name != b"error":
                self.event_count += 1
                if raw and reader.skim(value, raw):
                    continue
                reader.read(value, raw, name)
            else:
                self._read_unusual(name, value)
            if reader.ended:
                return

    def _read_unusual(self, name: bytes, value: Any) -> None:
        if value is sse.DONE:
            self._read_end(saw_done=True)
        elif name == b"error":
            if isinstance(value, dict) and value.get("error"):
                raise reported_error(value["error"], value)
            raise reported_error(value)
        elif isinstance(value, list) and all(isinstance(event, dict) for event in value):
            self._read((b"", event, None) for event in value)
        elif value is not None:
            raise ToolstitchError("upstream_invalid", "An event is not a JSON object.")

    def _read_end(self, saw_done: bool) -> None:
        if not self.event_count:
            raise ToolstitchError("upstream_invalid", "The reply holds no event and no JSON.")
        self.reader.read_end(saw_done)

    def _judge(self) -> None:
        if self._think:
            self._think.finish()
        if self._markup:
            self._markup.finish(self.reader, self._blocks(BlockKind.REASONING))
        if self.correction:
            self._make_the_call(self.correction)
        self.reader.judge()
        for call in self.reader.calls:
            if call.is_deliverable and self.context.forbids(call):
                raise _forbidden(call)
        if self.context.is_summary and not self._is_whole_text():
            # The client would give up its history for it.
            raise ToolstitchError("upstream_invalid", "The model wrote no whole summary, so nothing was compacted.")
        if self.answer:
            self._judge_answer(self.answer)
        self.ended = True

    def _judge_answer(self, answer: AnswerStage) -> None:
        reader = self.reader
        if reader.calls or reader.cut_by(0) or reader.has_other_output or self.holds_markup:
            return
        if self._markup:
            self._markup.release()
        answer.judge()

    def _make_the_call(self, correction: Correction) -> None:
        is_an_answer = not (self.reader.calls or self.reader.cut_by(0))
        if is_an_answer and (arguments := correction.arguments_from(self.text)):
            self.reader.add_text_calls(0, [(correction.tool, arguments)])
        for block in self._blocks(BlockKind.TEXT):
            block.pieces, block.is_edited = [], True

    def _is_whole_text(self) -> bool:
        reader = self.reader
        return self.has_text and not (reader.cut_by(0) or reader.calls or reader.has_other_output)


def _forbidden(call: Call) -> ToolstitchError:
    return ToolstitchError("tool_call_invalid", f"{call.label} is forbidden by the request's `tool_choice`.")


def _as_history(block: Block) -> list[Text | Reasoning]:
    if block.kind is BlockKind.TEXT:
        return [Text(block.text, str(block.native.get("phase") or ""))]
    if block.kind is BlockKind.REASONING:
        return [Reasoning(block.text, block.state)]
    return []


class WholeReply:
    """The bytes of a reply that is no stream, which go out as they came if the repair changes nothing."""

    def __init__(self, most_bytes: int) -> None:
        self._body: bytearray | None = bytearray()
        self._most_bytes = most_bytes

    def add(self, data: bytes) -> None:
        if self._body is None:
            return
        self._body += data
        is_no_json = bytes(self._body[:64]).lstrip()[:1] not in (b"", b"{")
        if is_no_json or len(self._body) > self._most_bytes:
            self._body = None

    def replace_if_equal(self, out: list[bytes]) -> None:
        if not self._body:
            return
        body = bytes(self._body)
        try:
            if says_the_same(loads(body), loads(out[0])):
                out[:] = [body]
        except ValueError:
            return
