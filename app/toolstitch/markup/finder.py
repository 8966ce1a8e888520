"""Take call blocks out of streaming text: all of a turn's blocks, or none.

Prose stays live. Blocks are held, and so is the start of the prose after them, which may show that they are only
quoted: they then come back as text, in their place. After a broken block nothing is searched, since there is no telling
where that block ends.
"""

import re
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from toolstitch.base.errors import ToolstitchError
from toolstitch.markup.dialect import Dialect, Place, TextCall, WillNotRunError, skip_end_of_turn
from toolstitch.markup.dialects import AT_THE_FIRST_WORD, DIALECTS
from toolstitch.markup.framing import Lead, Role, lead_of, only_describes, role_of, start_of_a_result
from toolstitch.markup.position import Search, TextPosition
from toolstitch.markup.tape import NoMatchError, Reading, Tape
from toolstitch.model.context import Context, MemoryBudget

# Text is handled in windows, so that giving some back after a failed block never costs more than this.
_WINDOW = 512
_MOST_PROSE_HELD = 1000
_LONGEST_LEAD = 16_000
_SEARCH = Search(DIALECTS)
_ends_like_arguments = re.compile(r"""(?:[^.…]\}\]?|[^.…]\)\]|["'(]\))\Z""").search


class Verdict(Enum):
    """What the text at one marker has turned out to be."""

    PROSE = auto()
    CALLS = auto()
    WILL_NOT_RUN = auto()
    BROKEN = auto()


class Candidate:
    """The dialects that could begin here, reading side by side until one succeeds or all have failed."""

    def __init__(self, context: Context, dialects: list[Dialect], seen_closers: set[str]) -> None:
        self.verdict = Verdict.PROSE
        self.calls: list[TextCall] = []
        self.length = 1
        self.pieces: list[str] = []
        tapes = [Tape(context.facts.tools, context.policy.max_json_depth, seen_closers) for _ in dialects]
        self._readers = {tape: _read(tape, dialect) for tape, dialect in zip(tapes, dialects, strict=True)}

    @property
    def has_opened(self) -> bool:
        return any(tape.has_opened for tape in self._readers)

    def feed(self, text: str, ended: bool) -> bool:
        """Returns whether it is over. `length` is then how much text the verdict is about."""
        self.pieces.append(text)
        for tape, reader in list(self._readers.items()):
            tape.rest += text
            tape.ended = ended
            try:
                next(reader)
                continue
            except StopIteration as stop:
                if stop.value:
                    self._settle(tape, stop.value)
                    return True
            except WillNotRunError:
                self.verdict = Verdict.WILL_NOT_RUN
            except (NoMatchError, ToolstitchError):
                pass
            if tape.has_opened and self.verdict is Verdict.PROSE:
                self.verdict = Verdict.BROKEN
            # What a parser has covered is not searched again: markup inside it is its content.
            self.length = max(self.length, tape.consumed)
            del self._readers[tape]
        return not self._readers

    def _settle(self, tape: Tape, calls: list[TextCall]) -> None:
        self.length = tape.consumed
        if all(tape.offers(call.name) for call in calls):
            self.verdict = Verdict.CALLS
            self.calls = calls
        else:
            self.verdict = Verdict.WILL_NOT_RUN


def _read(tape: Tape, dialect: Dialect) -> Reading[list[TextCall]]:
    calls = yield from dialect.parse(tape)
    if calls:
        yield from skip_end_of_turn(tape)
    return calls


class HeldText:
    """The text that waits for the finder's verdict, in its order."""

    def __init__(self, budget: MemoryBudget) -> None:
        self._budget = budget
        # What came before the latest blocks, and whether each piece is markup.
        self._earlier: list[tuple[str, bool]] = []
        # The latest blocks with the whitespace between them, and the prose since.
        self._blocks: list[str] = []
        self._prose: list[str] = []
        self.prose_length = 0

    @property
    def last_block(self) -> str:
        return self._blocks[-1] if self._blocks else ""

    def add_markup(self, text: str) -> None:
        self._budget.charge(len(text))
        prose = self._take_prose()
        if prose.strip():
            self._earlier += [("".join(self._blocks), True), (prose, False)]
            self._blocks = [text]
        else:
            self._blocks.append(prose + text)

    def add_prose(self, text: str) -> None:
        self._budget.charge(len(text))
        self._prose.append(text)
        self.prose_length += len(text)

    def end_prose_at(self, length: int) -> None:
        """The rest of the latest prose counts as markup."""
        prose = self._take_prose()
        self._prose = [prose[:length]]
        self.add_markup(prose[length:])

    def turn_into_prose(self) -> None:
        """The latest blocks are no markup after all."""
        self._earlier.append(("".join(self._blocks) + self._take_prose(), False))
        self._blocks = []

    def take_prose(self) -> str:
        """All of it, less whitespace that only follows a block. The markup stays."""
        last = self._take_prose()
        pieces = [text for text, is_markup in self._earlier if not is_markup]
        self._earlier = [(text, True) for text, is_markup in self._earlier if is_markup]
        if last.strip():
            self._earlier.append(("".join(self._blocks), True))
            self._blocks = []
            pieces.append(last)
        else:
            self._blocks.append(last)
        return "".join(pieces)

    def take_all(self) -> str:
        text = "".join([*(text for text, _ in self._earlier), *self._blocks, self._take_prose()])
        self._earlier, self._blocks = [], []
        return text

    def _take_prose(self) -> str:
        prose = "".join(self._prose)
        self._prose, self.prose_length = [], 0
        return prose


@dataclass(slots=True)
class _Run:
    """Whole blocks with only whitespace between them, whose role the prose after them has yet to show."""

    lead: Lead
    calls_before: int
    # They stand in reasoning, so they count only if nothing follows.
    may_be_drafts: bool
    # The prose after them has grown too long to hold.
    is_prose_live: bool = False


@dataclass(slots=True)
class _BrokenBlock:
    lead: Lead
    # The reply ended inside it.
    is_unfinished: bool
    # It stands in a sentence, where markup is mostly described, so it is not held.
    is_live: bool
    # From the block to the end of the reply.
    pieces: list[str] = field(default_factory=list)


class Finder:
    """Reads streaming text, lets its prose through, and collects its calls."""

    def __init__(self, context: Context, is_reasoning: bool = False, reads_unmarked: bool = True) -> None:
        self.calls: list[TextCall] = []
        # Markup opened a call and could not be read. It is final only after `finish`.
        self.has_unreadable_block = False
        # The opener that the reply ends in, with no block before it: a server's parser took the rest.
        self.last_opener = ""
        self._was_cut_in_a_block = False
        self._context = context
        self._is_reasoning = is_reasoning
        self._reads_unmarked = reads_unmarked
        self._reads_fences = reads_unmarked and context.client.requires_a_call
        self._position = TextPosition()
        self._candidate: Candidate | None = None
        self._seen_closers: set[str] = set()
        # The start of an opener. It waits here, since nearly every parser would have to be started for a `<`.
        self._undecided = ""
        self._held = HeldText(context.budget)
        self._run: _Run | None = None
        self._broken: _BrokenBlock | None = None
        # One block will not run, so none may.
        self._recovers_none = False
        # The model has begun to make up a result. Its turn ended there.
        self._is_past_the_end = False
        self._drafts_ended = 0
        # The prose since the last block, and the end of all before that.
        self._prose: list[str] = []
        self._earlier_prose = ""
        # The last three characters of prose since the last block, less whitespace.
        self._prose_end = ""
        self._out: list[str] = []

    @property
    def holds_a_block(self) -> bool:
        """Markup has opened a call. After `finish`: and has not become one."""
        if self._candidate and self._candidate.has_opened:
            return True
        return self.has_unreadable_block or self._was_cut_in_a_block or bool(self.calls)

    @property
    def has_prose(self) -> bool:
        """There is more than calls and reasoning."""
        return bool(self._lead().whole.strip())

    def feed(self, text: str) -> str:
        """Returns the text that may go out."""
        is_in_prose = not (self._candidate or self._undecided or self._broken)
        if is_in_prose and len(text) <= _WINDOW and not (_SEARCH.find(text) or self._position.first_words(text)):
            self._let_go(text)
            return self._drain()
        for at in range(0, len(text), _WINDOW):
            self._read(text[at : at + _WINDOW], ended=False)
        return self._drain()

    def finish(self, was_cut: bool) -> str:
        """Returns the text that may go out. What is held with `calls` waits for `prose` or `give_up`."""
        self._read("", ended=True)
        self._weigh_run()
        if self.calls and self._position.has_unclosed_code and _SEARCH.has_a_marker("".join(self._prose)):
            # A stray backtick or fence may have hidden the last block.
            self._break_off("", Lead("", "", 0), is_unfinished=False)
        if broken := self._broken:
            # A limit may cut a value after any sentence.
            may_be_prose = not (was_cut and broken.is_unfinished)
            text = "".join(broken.pieces)
            if may_be_prose and only_describes(broken.lead, text, is_unfinished=broken.is_unfinished):
                self.has_unreadable_block, self.last_opener = False, ""
        self._was_cut_in_a_block = was_cut and self.holds_a_block
        if was_cut or not self.calls:
            self._give_back()
        if was_cut:
            self.has_unreadable_block, self.last_opener = False, ""
        return self._drain()

    def prose(self) -> str:
        """After `finish`: the prose that was held with the calls."""
        return self._held.take_prose()

    def give_up(self) -> str:
        """After `finish`: the calls are not wanted. Returns all that was held with them."""
        self._give_back()
        return self._drain()

    def _drain(self) -> str:
        text = "".join(self._out)
        self._out.clear()
        return text

    def _read(self, text: str, ended: bool) -> None:
        text, self._undecided = self._undecided + text, ""
        while text or (ended and self._candidate):
            if not (self._candidate or self._broken):
                text = self._skip_prose(text, ended)
            if self._broken or self._is_past_the_end:
                self._candidate = None
                self._pass_unsearched(text)
                return
            if candidate := self._candidate:
                if candidate.pieces:
                    self._context.budget.charge(len(text))
                if not candidate.feed(text, ended):
                    return
                self._candidate = None
                whole = "".join(candidate.pieces)
                if ended and candidate.verdict in (Verdict.PROSE, Verdict.BROKEN) and self._is_a_lost_call(whole):
                    self.last_opener = "" if self.calls else whole
                    candidate.verdict, candidate.length = Verdict.BROKEN, len(whole)
                self._act_on(candidate, whole[: candidate.length], ended)
                text = whole[candidate.length :]

    def _is_a_lost_call(self, end_of_the_reply: str) -> bool:
        """An opener that the turn ends in is no mere mention if it follows a block, or stands in no sentence."""
        if self.calls:
            return _SEARCH.begins_a_block(end_of_the_reply)
        if self._position.is_in_reasoning or self._position.span:
            return False
        return _SEARCH.is_only_an_opener(end_of_the_reply) and not self._lead().is_mid_sentence

    def _skip_prose(self, text: str, ended: bool) -> str:
        """Let text go up to the next place where a block may begin, and start a candidate there."""
        done = 0
        first_words = self._position.first_words(text)
        for at in sorted({*_SEARCH.starts(text), *first_words}):
            self._let_go(text[done:at])
            done = at
            dialects = self._dialects_at(text, done)
            if at in first_words and self._is_at(AT_THE_FIRST_WORD.place):
                dialects.append(AT_THE_FIRST_WORD)
            elif not dialects:
                continue
            elif not ended and not _SEARCH.has_an_opener(text, done):
                self._undecided = text[done:]
                return ""
            self._candidate = Candidate(self._context, dialects, self._seen_closers)
            return text[done:]
        self._let_go(text[done:])
        return ""

    def _dialects_at(self, text: str, at: int) -> list[Dialect]:
        if text[at].isalpha() and not self._position.is_at_line_start:
            return []
        places = [place for place in _SEARCH.places(text[at]) if self._is_at(place)]
        return _SEARCH.dialects(text, at, places)

    def _is_at(self, place: Place) -> bool:
        position = self._position
        is_first = not self.calls and not self._recovers_none
        match place:
            case Place.ANSWER:
                return position.allows_calls
            case Place.ANSWER_OR_REASONING:
                return position.allows_calls or (position.is_in_reasoning and is_first)
            case Place.REPLY_START:
                return is_first and position.is_at_start and self._allows_unmarked_calls()
            case Place.FORCED_REPLY_START:
                return self._reads_fences and self._is_at(Place.REPLY_START)
            case Place.AGAINST_A_SENTENCE:
                return is_first and position.is_against_a_sentence and self._allows_unmarked_calls()
            case Place.AFTER_ARGUMENTS:
                return bool(_ends_like_arguments(self._prose_end)) and position.allows_calls and not position.span
            case Place.AFTER_A_BLOCK:
                return bool(self.calls)

    def _allows_unmarked_calls(self) -> bool:
        """Under a response format, JSON is the answer."""
        client = self._context.client
        may_be_the_answer = client.wants_json and not client.requires_a_call
        return self._reads_unmarked and self._position.allows_calls and not may_be_the_answer

    def _act_on(self, candidate: Candidate, block: str, ended: bool) -> None:
        position, verdict = self._position, candidate.verdict
        is_in_an_aside = position.is_in_reasoning or (position.span > 0 and not position.is_at_line_start)
        if verdict is Verdict.PROSE or (is_in_an_aside and verdict is not Verdict.CALLS):
            self._let_go(block)
            return
        if self._prose_end:
            self._weigh_run()
        if self._is_past_the_end:
            self._pass_unsearched(block)
            return
        lead = self._run.lead if self._run else self._lead()
        if verdict is Verdict.BROKEN:
            self._break_off(block, self._lead(), is_unfinished=ended)
        elif verdict is Verdict.WILL_NOT_RUN or self._recovers_none:
            self._recovers_none = True
            self._give_back()
            self._out.append(block)
        elif not self._run and (position.has_unclosed_markup or start_of_a_result("", lead.near) is not None):
            # It would run without a block that a stray backtick hid, or on the strength of a made-up result.
            self._break_off(block, lead, is_unfinished=False)
        else:
            if not self._run:
                self._run = _Run(lead, len(self.calls), position.is_in_reasoning or self._is_reasoning)
            self._run.is_prose_live = False
            self.calls += candidate.calls
            self._held.add_markup(block)
        self._earlier_prose = (self._earlier_prose + "".join(self._prose))[-_LONGEST_LEAD:]
        self._prose, self._prose_end = [], ""

    def _lead(self) -> Lead:
        return lead_of(self._earlier_prose, "".join(self._prose), self._position.span)

    def _break_off(self, block: str, lead: Lead, is_unfinished: bool) -> None:
        if self._run and not self._run.calls_before:
            lead = self._run.lead
        elif self.calls:
            # Whatever introduces this block, the earlier ones were meant as calls.
            lead = Lead("", "", 0)
        self._broken = _BrokenBlock(lead, is_unfinished, is_live=lead.is_mid_sentence and not self.calls)
        self.has_unreadable_block = True
        self.calls, self._run = [], None
        self._pass_unsearched(block)

    def _pass_unsearched(self, text: str) -> None:
        if self._broken:
            self._broken.pieces.append(text)
        if self._broken and self._broken.is_live:
            self._out.append(text)
        else:
            self._held.add_markup(text)

    def _weigh_run(self, may_go_on: bool = False) -> None:
        """Decide by the prose around the latest blocks whether they are calls."""
        run = self._run
        if run is None:
            return
        after = "".join(self._prose)
        result_at = start_of_a_result(self._held.last_block, after)
        role = role_of(run.lead, after[:result_at], may_go_on=may_go_on and result_at is None)
        if role is Role.CALL and result_at is not None and _ends_in_an_opener(after[:result_at]):
            # The turn ends here, so that is a call which stops short.
            self._break_off("", Lead("", "", 0), is_unfinished=False)
        elif role is Role.CALL and result_at is not None:
            self._is_past_the_end = True
            self._held.end_prose_at(result_at)
        elif role is Role.CALL and may_go_on:
            run.is_prose_live = True
            self._out.append(self._held.take_prose())
            return
        elif role is Role.QUOTATION and run.calls_before and not run.is_prose_live:
            del self.calls[run.calls_before :]
            self._held.turn_into_prose()
        elif role is not Role.CALL:
            self._recovers_none = role is Role.EXAMPLE or run.calls_before > 0
            self._give_back()
        self._run = None

    def _give_back(self) -> None:
        self._out.append(self._held.take_all())
        self.calls, self._run = [], None

    def _let_go(self, text: str) -> None:
        if not text:
            return
        if self._is_past_the_end:
            self._pass_unsearched(text)
            return
        run = self._run
        if run and not run.is_prose_live and len(text) > (room := _MOST_PROSE_HELD - self._held.prose_length):
            self._let_go(text[:room])
            self._weigh_run(may_go_on=True)
            self._let_go(text[room:])
            return
        self._position.feed(text)
        self._prose.append(text)
        self._prose_end = (self._prose_end + "".join(text.split()))[-3:]
        if self._position.drafts_ended > self._drafts_ended:
            self._drafts_ended = self._position.drafts_ended
            self._recovers_none = False
            self._give_back()
        elif run and run.may_be_drafts and self._prose_end:
            self._give_back()
        elif run and not run.is_prose_live:
            self._held.add_prose(text)
            return
        elif self.calls and not run:
            self._out.append(self._held.take_prose())
        self._out.append(text)


def _ends_in_an_opener(prose: str) -> bool:
    return _SEARCH.begins_a_block(prose.strip().rpartition("\n")[2].lstrip())


def holds_a_call(context: Context, text: str) -> bool:
    """Whether `text_calls` would have found one, or the opener of one that the server has lost."""
    if not _SEARCH.may_hold_a_block(text):
        return False
    finder = Finder(replace(context, budget=MemoryBudget(context.policy.max_held_bytes)))
    try:
        finder.feed(text)
        finder.finish(was_cut=False)
    except ToolstitchError:
        return False
    return bool(finder.calls or finder.last_opener)
