"""The oracle: compare what a plain client got with what the model meant. It uses no code of the product."""

import json
import re
from collections import Counter

from tests.conformance.outcome import parsed
from tests.conformance.read_chat import ChatReader, read_whole
from tests.conformance.read_messages import MessagesReader, read_whole_message
from tests.conformance.read_responses import ResponsesReader, read_whole_response
from tests.truth.dialects import UNMARKED
from tests.truth.draft import FAULTS
from tests.truth.generate import WORDS
from tests.truth.intent import SCHEMAS, key_of

RIGHT = ("delivered", "saved", "carried over", "as mistaken", "withdrawn", "no call", "cut", "error")
# The client would have had a call of a garbled stream that the proxy refused, and the model did not make it again.
# The proxy must not carry over what it is unsure of. But the client is worse off, so this is counted apart.
LEFT_BEHIND = "left behind"
ALLOWED = (*RIGHT, LEFT_BEHIND)
AMONG_PROSE = {
    "prose_first",
    "prose_between_blocks",
    "example_in_markdown_code",
    "example_in_a_quotation",
    "call_after_an_invented_result",
}
STREAM_READERS = {"chat": ChatReader, "text": ChatReader, "responses": ResponsesReader, "messages": MessagesReader}
BODY_READERS = {"chat_body": read_whole, "responses_body": read_whole_response, "messages_body": read_whole_message}


def judge(turn, got):
    """One of ALLOWED, or the kind of wrong outcome."""
    calls = _keys(got.calls)
    if got.error:
        calls = _keys(call for call in got.calls if parsed(call.arguments) is not None)
    if flaw := _unmeant(turn, calls):
        return flaw
    if got.wrong or _broken_rules(turn, got):
        return "malformed reply"
    if got.error:
        return "call in a failed turn" if calls and turn.settings != "live" else "error"
    if not _has_own_ids(turn, got):
        return "wrong id"
    if not turn.stream and sum(words.strip() in got.text for words in WORDS) > 1:
        return "mixed text"
    if got.finish in ("length", "content_filter"):
        return _judge_cut(turn, got, calls)
    if not calls and _has_withdrawn(turn, got):
        return "withdrawn"
    if _is_left_with_less(turn, calls):
        return _loss(turn)
    return _judge_calls(turn, calls) if calls else _judge_no_call(turn, got)


def had_directly(draft):
    """The sound calls that a plain client would have taken from this reply, with no proxy."""
    return _whole_calls(draft) - Counter(call.key for call in draft.intended if call.correction)


def _whole_calls(draft):
    if "line_damaged" in draft.mix:
        # Some clients fail on such a line. Others skip it, and are right only by luck.
        return Counter()
    try:
        got = _read_directly(draft)
    except (ValueError, LookupError, TypeError, AttributeError):
        # A real client fails on such a reply too.
        return Counter()
    if got.error or got.wrong or not got.finish:
        return Counter()
    written = _meant(draft)[: len(draft.calls) or None]
    if draft.hit_limit or any(call.is_cut for call in draft.calls):
        written.pop()
    return Counter(_keys(got.calls)) & Counter(written)


def _read_directly(draft):
    if draft.family in BODY_READERS:
        return BODY_READERS[draft.family](json.loads(draft.wire))
    reader = STREAM_READERS[draft.family]()
    for event in re.split(r"\r?\n\r?\n", draft.wire.decode()):
        if data := re.findall(r"^data: (.*?)\r?$", event, re.MULTILINE):
            reader.feed(None, "\n".join(data))
    return reader.close()


def _keys(calls):
    return [key_of(call.name, parsed(call.arguments)) for call in calls]


def _meant(draft):
    return [call.key for call in draft.intended]


def _unmeant(turn, calls):
    most = Counter()
    for draft in turn.replies:
        most |= Counter(_meant(draft))
    if set(calls) - set(most):
        return "wrong call"
    return "doubled call" if Counter(calls) - most else None


def _broken_rules(turn, got):
    """Deltas that have gone out cannot be taken back, so the contract spoils them when a done copy overrules them."""
    may_spoil_deltas = any({"one_delta_lost", "event_duplicated"} & set(draft.mix) for draft in turn.replies)
    excused = {"deltas, arguments.done and the done item agree"} if may_spoil_deltas else set()
    return set(got.malformed) - excused


def _has_own_ids(turn, got):
    owners = {}
    for draft in turn.replies:
        for call in draft.intended:
            owners.setdefault(call.id, []).append(call.key)
    ids = [call.id for call in got.calls]
    is_borrowed = any(key not in owners.get(id_, [key]) for id_, key in zip(ids, _keys(got.calls), strict=True))
    return all(ids) and len(set(ids)) == len(ids) and not is_borrowed


def _judge_cut(turn, got, calls):
    if all(draft.finish != got.finish for draft in turn.replies):
        return "made-up limit"
    is_worse_off = not turn.replies[0].hit_limit and _leaves_a_call_behind(turn, len(turn.replies) - 1, calls)
    return _loss(turn) if is_worse_off else "cut"


def _has_withdrawn(turn, got):
    """Whether the model had to invent every call that it made, and then declined the client's own request."""
    *earlier, last = turn.replies
    if turn.reactions[-1:] != ["declines"] or last.words.strip() not in got.text:
        return False
    if turn.follows_results or turn.requires_a_call:
        return False
    with_calls = [draft for draft in earlier if draft.intended]
    return not any(map(_has_prose, with_calls)) and all(
        _lacks_something(call) for draft in with_calls for call in draft.intended
    )


def _lacks_something(call):
    """Whether it has an unknown tool, a missing key, a blank where no string may stand, or a value outside an enum."""
    schema = SCHEMAS.get(call.name)
    if schema is None or set(schema["required"]) - call.arguments.keys():
        return True
    for key, value in call.arguments.items():
        allowed = schema["properties"].get(key, {"type": "string"})
        if (value == "" and "string" not in allowed["type"]) or value not in allowed.get("enum", [value]):
            return True
    return False


def _has_prose(draft):
    return bool(draft.words) or not AMONG_PROSE.isdisjoint(draft.mix)


def _is_left_with_less(turn, calls):
    """If no later attempt brings a call, whole calls of offered tools are due even where they break their schema."""
    first, *later = turn.replies
    if not later or any(draft.intended for draft in later) or any(call.name not in SCHEMAS for call in first.intended):
        return False
    if "error_instead_of_the_rest" in first.mix or first.has_died:
        # The upstream or its connection has failed, even where the calls in its bytes are whole.
        return False
    return _whole_calls(first) == Counter(_meant(first)) != Counter(calls)


def _judge_no_call(turn, got):
    first = turn.replies[0]
    if had_directly(first):
        return _loss(turn)
    if first.family == "text":
        return "no call" if _keeps_the_text(turn, got) else "lost text"
    # The model may withdraw a call that could not have run.
    return "no call" if any(not draft.intended for draft in turn.replies) else "lost call"


def _keeps_the_text(turn, got):
    """Whether some reply's text is all there. Its order is free, since prose overtakes a block that is held."""
    said = Counter("".join(got.text.split()))
    texts = [Counter("".join((draft.words + draft.text).split())) for draft in turn.replies]
    if len(texts) == 1:
        return said == texts[0]
    return any(not text - said for text in texts if text) or not turn.replies[0].is_complete


def _judge_calls(turn, calls):
    """The turn is right if it is right for any attempt as the accepted one."""
    kinds = [_judge_as_accepted(turn, number, calls) for number in range(len(turn.replies))]
    return min(kinds, key=[*ALLOWED, "reordered calls", "mistake carried over", "lost call"].index)


def _judge_as_accepted(turn, number, calls):
    accepted = turn.replies[number]
    meant = _meant(accepted)
    unknown = [key for key in meant if key[0] not in SCHEMAS and key not in calls]
    if accepted.family == "text" and unknown:
        # Markup that names no offered tool may stay text, alone or with the rest of its reply.
        rest = [key for key in meant if key not in unknown]
        meant = [] if number and Counter(rest) - Counter(calls) else rest
    if number and _is_only_words(accepted) and Counter(meant) - Counter(calls):
        meant = []
    if Counter(meant) - Counter(calls):
        return "lost call"
    carried = Counter(calls) - Counter(meant)
    sources = turn.replies[:number] if meant else turn.replies
    sound = {call.key for draft in sources for call in draft.intended if not call.correction}
    if carried.keys() - sound:
        return "mistake carried over"
    if number and _leaves_a_call_behind(turn, number, calls):
        return _loss(turn)
    if carried:
        return "carried over" if _keeps_the_order(turn, number, calls) else "reordered calls"
    if calls != meant:
        return "reordered calls"
    if any(call.correction for call in accepted.intended):
        return "as mistaken"
    return "saved" if turn.reactions else "delivered"


def _is_only_words(draft):
    """A call with no marker counts only as the whole reply. Among prose it is text, as an apology is."""
    return draft.dialect in UNMARKED and _has_prose(draft) and "structured_copy_too" not in draft.mix


def _loss(turn):
    first = turn.replies[0]
    was_garbled = not first.is_well_framed and first.error_code in ("tool_call_ambiguous", "tool_call_invalid")
    return LEFT_BEHIND if was_garbled else "lost call"


def _leaves_a_call_behind(turn, number, calls):
    first, *later = turn.replies[: number + 1]
    missing = had_directly(first) - Counter(calls)
    if not missing or "changes its plan" not in turn.reactions[:number]:
        return bool(missing)
    if not first.is_well_framed:
        return False
    # A new call of the same tool stands in the old one's place.
    new = sum((Counter(_meant(draft)) - had_directly(first) for draft in later), Counter())
    return bool(_tools(missing) - _tools(new))


def _tools(calls):
    return Counter(name for name, _ in calls.elements())


def _keeps_the_order(turn, number, calls):
    """Only a model that carries out its plan, in replies whose calls can all be seen, has an order to keep."""
    if "changes its plan" in turn.reactions or not all(draft.is_well_framed for draft in turn.replies[:number]):
        return True
    first = turn.replies[0]
    faulty = sum(bool(call.correction) for call in first.intended) + sum(FAULTS[name].is_lossy for name in first.mix)
    if faulty > 1 or any(call.correction for draft in turn.replies[1:] for call in draft.intended):
        # Nothing shows which faulty call a later one stands for.
        return True
    plan = iter(first.intended)
    return all(any(call in (each.key, each.corrected().key) for each in plan) for call in calls)
