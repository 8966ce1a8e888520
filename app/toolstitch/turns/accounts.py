"""What a turn of several attempts says of them. Nothing that was billed is hidden."""

from collections.abc import Sequence
from dataclasses import replace

from toolstitch.base.jsonio import Json
from toolstitch.model.usage import Usage, sum_of
from toolstitch.turns.attempt import Attempt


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
