"""Finds the cures that a refusal points to, the smallest change first.

Each kind looks at what the refusal names, and at the request that was sent. It need not be sure: a cure that changes
nothing is passed over, one that brings the same refusal again is undone, and only one that passed is kept.

The kinds are in `requests`, `tools`, `history` and `fields`, and share `common`. `KINDS`, below, has their order.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from toolstitch.base.jsonio import Json, as_text
from toolstitch.base.upstream_errors import speaks_of_overflow
from toolstitch.providers.cure_kinds import fields, history, requests, tools
from toolstitch.providers.cure_kinds.common import UNKNOWN, by_edit, by_quirks, changes
from toolstitch.providers.cures import Cure, value_feature
from toolstitch.providers.paths import values_at
from toolstitch.providers.refusals import Refused

Kind = Callable[[Refused], Iterable[Cure]]

# No change to a request's form helps with these.
_FINAL_STATUSES = (401, 402, 403, 407, 408, 409, 429, 503, 504, 529)
_FINAL = (
    r"api.?key|unauthori[sz]ed|authenticat|permission.denied|rate.?limit|quota|billing(?!.header)|credits?\b"
    r"|balance|per min|\bTPM|overloaded|model.not.found"
    r"|moderat|content.(?:filter|policy|management|exists)|usage polic|safety|guardrail|flagged|sensitive"
    r"|inspection|inappropriate|prohibited"
)
# The next request might have passed as it was.
_PASSING = r"temporar|again (?:later|shortly)|timed out|unexpected(?:ly| EOF)|connection (?:\w+ )?(?:reset|closed|lost)"
_OF_THE_ACCOUNT = (
    r"\b(?:your|this) (?:\w+ )?(?:organi[sz]ation|account|project|workspace|key)|\b(?:plan|tier|subscription)\b"
)


def cures_for(refused: Refused) -> list[Cure]:
    """The cures to try, in order. One that rests on the request's own words is not to be remembered."""
    refused = refused.without_incidentals()
    trusted = refused.without_echoes()
    if refused.status in _FINAL_STATUSES or trusted.says(_FINAL):
        return []
    cures = _found_for(trusted)
    if trusted.words != refused.words:
        cures += [replace(cure, is_lasting=False) for cure in _found_for(refused) if cure not in cures]
    if routing := refused.asked.get("provider"):
        # The client chose a gateway's hosts, and others may take more.
        cures = [replace(cure, if_asked=(*cure.if_asked, value_feature("provider", routing))) for cure in cures]
    if trusted.says(_PASSING):
        return [replace(cure, is_lasting=False) for cure in cures]
    if trusted.says(_OF_THE_ACCOUNT):
        return [replace(cure, is_for_one_key=True) for cure in cures]
    return cures


def may_be_cured(refused: Refused) -> bool:
    """Whether the request's form may be what was refused."""
    is_final = refused.status in _FINAL_STATUSES or refused.says(_FINAL) or speaks_of_overflow(refused.words)
    return not (is_final or refused.has_feedback) and (refused.status < 500 or refused.says(UNKNOWN))


def _found_for(refused: Refused) -> list[Cure]:
    kinds = (requests.limit_size,) if speaks_of_overflow(refused.words) or refused.status == 413 else KINDS
    return [cure for kind in kinds for cure in kind(refused) if cure.is_early or cure.betas or changes(refused, cure)]


def _anything_unusual(refused: Refused) -> Iterator[Cure]:
    """Put right what strict servers are known to refuse. For Responses, the bridge is the general cure."""
    is_of_form = refused.says(r"template|jinja|deserializ|unmarshal|variant|validation|determine type|not an array")
    if refused.has_feedback or not (refused.status in (400, 422) or is_of_form):
        return
    history_key = refused.api.history_key
    if any(field.steps[0] not in (history_key, "tools", "model") for field in refused.named):
        return
    if refused.says(r"\bmodel\b.{0,80}(?:not found|not exist)|(?:invalid|unknown|no such) model|image|\bfile"):
        return
    yield by_edit(refused, "null-field", "drop_nulls")
    yield by_quirks(refused, "past-arguments", history_arguments="object")
    yield by_quirks(refused, "unpaired-call", tool_results="paired")
    yield from history.one_system_message(refused)
    yield by_quirks(refused, "message-form", assistant_content="not_empty")
    yield by_edit(refused, "role-order", "begin_with_user")
    yield from tools.plainest_schemas(refused)
    yield from history.alternating_roles(refused)
    if refused.api.storage and refused.client_api is refused.api:
        paths = (f"{history_key}.*.type", "tools.*.type")
        types = {(path, as_text(kind)) for path in paths for kind in values_at(refused.asked, path)}
        if unusual := sorted(value_feature(path, kind) for path, kind in types if kind != "function"):
            yield Cure("api", refused.api.name, {"responses": "bridge"}, if_asked=tuple(unusual[:16]))


# Too blunt to try on a client's request unless the refusal points to them. The probe tries them on its own requests.
LIMIT_NAME_GUESS: Json = {"rename_params": {"max_tokens": "max_completion_tokens"}}
TOOL_GUESSES: tuple[Json, ...] = ({"upstream_streaming": False}, {"tools_by_prompt": True})
_STATE = {**history.SIGNATURES, **history.REASONING, **history.DETAILS, "assistant_content": "not_null"}
HISTORY_GUESSES: tuple[Json, ...] = (
    _STATE,
    *({**_STATE, "call_ids": form} for form in (*history.ID_FORMS.values(), "kimi")),
)

KINDS: tuple[Kind, ...] = (
    requests.other_api,
    requests.limit_size,
    requests.limit_name,
    requests.beta_flags,
    history.provider_marks,
    fields.required_value,
    history.past_reasoning,
    tools.tool_choice,
    history.images,
    history.past_calls,
    history.roles,
    fields.thinking_mode,
    fields.reasoning_effort,
    fields.reply_format,
    fields.value_range,
    history.past_items,
    fields.named_fields,
    tools.tool_definitions,
    tools.tool_schemas,
    tools.tool_types,
    history.content,
    requests.streaming,
    requests.no_tools,
    requests.too_many_tools,
    _anything_unusual,
)
