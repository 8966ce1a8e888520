"""Which of its attempts a turn ends as, and what it says of their usage.

A later attempt never leaves the client with less than an earlier one, and nothing that was billed is hidden.
"""

from collections.abc import Sequence
from dataclasses import replace

from toolstitch.base.jsonio import Json
from toolstitch.model.events import Usage, sum_of
from toolstitch.turns.attempt import Attempt
from toolstitch.turns.checks import Cause
from toolstitch.turns.schema import FlawKind, flaws_of


def best_attempt(attempts: Sequence[Attempt], withdrawal: Attempt | None) -> Attempt:
    """The attempt to end as when none was accepted.

    In a `withdrawal` the model gave up its faulty call, and the sound ones are carried over.
    """
    if whole := next(filter(_has_whole_calls, attempts), None):
        return whole
    if withdrawal:
        return withdrawal
    spoken = [attempt for attempt in attempts if attempt.has_sent_text]
    answered = [attempt for attempt in attempts if not attempt.is_unavailable]
    return spoken[-1] if spoken else (answered or attempts)[0]


def brings_an_answer(attempt: Attempt) -> bool:
    """Whether a later attempt says anything. One that was refused, or cut at once, is no better than the others."""
    if attempt.has_sent_text:
        return True
    if attempt.error:
        return False
    return attempt.reader.has_other_output or not attempt.reader.cut_by(0) or bool(attempt.calls)


def outweighs_words(earlier: Attempt) -> bool:
    """Whether a rejected attempt is better than a later one's words, which may only answer our feedback."""
    has_sent_json = earlier.context.client.wants_json and earlier.has_sent_text
    return has_sent_json or _has_whole_calls(earlier) or _is_an_answer_in_words(earlier)


def declines(attempts: Sequence[Attempt]) -> bool:
    """Whether the last attempt's words withdraw calls that the model had to invent.

    Words that answer feedback prove nothing, since small models apologise for any error. These answer the client's own
    request. In the middle of a job the calls still go out: words would end it, and an agent's error does not.
    """
    *earlier, last = attempts
    client = last.context.client
    if last.answers_feedback or last.reader.calls or client.follows_results or client.requires_a_call:
        return False
    if not last.has_text or last.reader.cut_by(0) or client.wants_json:
        return False
    with_calls = [attempt for attempt in earlier if attempt.reader.calls]
    return bool(with_calls) and all(map(_has_only_invented_calls, with_calls))


def _has_only_invented_calls(attempt: Attempt) -> bool:
    context = attempt.context
    # A call that the model announced in words was meant.
    if attempt.cause not in (Cause.SCHEMA, Cause.UNKNOWN_TOOL) or attempt.has_text:
        return False
    offered = (call for call in attempt.calls if not context.is_unknown(call))
    return all(any(flaw.kind is FlawKind.LACKING for flaw in flaws_of(call, context.facts.tools)) for call in offered)


def was_silent_after_results(attempts: Sequence[Attempt]) -> bool:
    """Whether the model has answered tool results with an empty reply."""
    return any(each.cause == Cause.EMPTY_REPLY and each.context.client.follows_results for each in attempts)


def repeats_what_has_run(attempt: Attempt, attempts: Sequence[Attempt]) -> bool:
    """Whether a model that had nothing to add took our feedback for an order to act again."""
    if not (attempt.answers_feedback and was_silent_after_results(attempts)):
        return False
    return any(attempt.context.facts.has_just_run(call.name, call.text) for call in attempt.calls)


def _has_whole_calls(attempt: Attempt) -> bool:
    """Whether a rejected attempt has calls that a client can take, at least one of them to an offered tool."""
    is_a_repeat = attempt.cause == Cause.EMPTY_REPLY
    if attempt.error or is_a_repeat or attempt.has_cut_call:
        return False
    return not all(map(attempt.context.is_unknown, attempt.calls))


def _is_an_answer_in_words(attempt: Attempt) -> bool:
    """Whether a rejected attempt is text that the client could have had as it stands."""
    if attempt.error or attempt.reader.calls or attempt.reader.cut_by(0) or attempt.answers_feedback:
        return False
    return attempt.has_text or attempt.holds_markup


def usage_for_the_client(attempts: Sequence[Attempt], accepted: Attempt) -> Usage | None:
    """Its tokens are those that the client holds, and its cost is the whole turn's."""
    usage = _tokens_held(attempts, accepted)
    billed = (attempt.reader.usage for attempt in attempts)
    costs = [each.cost for each in billed if each and each.cost is not None]
    if usage is None or not costs:
        return usage
    cost = {"cost": sum_of(costs)}
    return replace(usage, extras={**usage.extras, **cost}, native={**usage.native, **cost})


def _tokens_held(attempts: Sequence[Attempt], accepted: Attempt) -> Usage | None:
    """Agents compact by usage, so it describes what the client holds: its own prompt, and the accepted answer."""
    own = accepted.reader.usage
    first = next((usage for attempt in attempts if (usage := attempt.reader.usage)), None)
    if own is None or first is None or accepted is attempts[0]:
        return own
    return replace(
        own,
        fresh=first.fresh,
        cached=first.cached,
        cache_written=first.cache_written,
        input_details=first.input_details,
        total=own.total - own.input + first.input,
        source="",
        native={},
    )


def account_of(attempt: Attempt, is_accepted: bool) -> Json:
    usage = attempt.reader.usage
    return {
        "upstream": attempt.context.upstream,
        "model": attempt.context.facts.model,
        "accepted": is_accepted,
        "cause": attempt.cause or None,
        "usage": usage and _billed(usage),
    }


def _billed(usage: Usage) -> Json:
    tokens: Json = {"input_tokens": usage.input, "output_tokens": usage.output, "total_tokens": usage.total}
    return tokens if usage.cost is None else {**tokens, "cost": usage.cost}
