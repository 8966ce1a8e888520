"""Cures for a request's history: its images, reasoning, calls, roles and content."""

from collections.abc import Iterator
from dataclasses import replace

from toolstitch.base.upstream_errors import numbers_in
from toolstitch.providers.cure_kinds.common import (
    COMPLAINT,
    COUNT,
    NOT,
    UNKNOWN,
    by_edit,
    by_quirks,
    is_hosted,
    those_held,
)
from toolstitch.providers.cures import Cure, has, value_feature
from toolstitch.providers.paths import values_at
from toolstitch.providers.refusals import Refused

_CALL = r"tool.?(?:call|use)|function.?call|\bcall.?id|tool id"
_RESULT = (
    r"tool.?(?:result|response|output|message)|function.?(?:call.)?(?:response|output)|role\W{1,3}tool|response mess"
)
_MISSING = r"missing|must be (?:passed|sent|provided|included)|required|passed back|must (?:start|contain|include)"
SIGNATURES = {"thought_signatures": "restore", "signature_placeholder": "skip_thought_signature_validator"}
DETAILS = {"reasoning_details": "restore"}
REASONING = {"reasoning_content": "restore", "reasoning_placeholder": " "}
ID_FORMS = {40: "max_40", 9: "nine_characters", 64: "max_64"}


def images(refused: Refused) -> Iterator[Cure]:
    if not refused.says(
        r"image|vision|multi.?modal|mmproj|only\W+(?:\w+\W+)?text|text.only|content\W+type|be a string"
    ):
        return
    if refused.says(r"\brole\b|\btool\b|function|be a string"):
        yield by_quirks(refused, "image-moved", images="user_only")
    if has("no new image", refused.client_api.view, refused.asked):
        is_blind = refused.says(rf"{UNKNOWN}|only|{NOT} an? |no endpoints")
        is_this_image = refused.says(
            r"format|size|large|exceed|decod|download|fetch|corrupt|base64|many|mime|media|\bat most"
        )
        cure = by_quirks(refused, "image-note", images="placeholder")
        yield replace(cure, if_asked=("no new image",), is_lasting=is_blind and not is_this_image)


def past_reasoning(refused: Refused) -> Iterator[Cure]:
    api = refused.api.name
    if refused.says(r"thought.?signature", _MISSING):
        yield Cure("past-reasoning", api, SIGNATURES)
    if refused.says(r"reasoning.?details", _MISSING + "|preserv"):
        yield Cure("past-reasoning", api, DETAILS)
    if refused.says(r"reasoning.?(?:content|text)|thinking", _MISSING) and not refused.says("signature"):
        yield Cure("past-reasoning", api, REASONING)
    if refused.says(r"signature|encrypted|decrypt|\brs_|reasoning\W+(?:item|was)|thinking\W+block", COMPLAINT):
        paths = ["input.*:reasoning", "messages.*.content.*:thinking", "messages.*.content.*:redacted_thinking"]
        paths = [path for path in paths if values_at(refused.sent, path)]
        # Another conversation's signatures may be sound.
        yield replace(by_quirks(refused, "past-reasoning", drop_params=paths), is_lasting=False)


def past_calls(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"arguments|tool_use\.input|mapping", r"json|pars|invalid|object|dict|mapping|required|empty"):
        yield by_quirks(refused, "past-arguments", history_arguments="object")
    if refused.says(_CALL, r"(?:\b|_)ids?\b", r"length|long|character|pattern|a-z|match|format|alphanumeric"):
        forms = [ID_FORMS[number] for number in numbers_in(refused.words) if number in ID_FORMS]
        forms += ["kimi"] if refused.says(r"functions\.") else []
        yield from (by_quirks(refused, "call-ids", call_ids=form) for form in (*forms, "word_characters"))
    if refused.says(f"{_CALL}|{_RESULT}", r"follow|preced|previous|respon|found|correspond|match|without|after|number"):
        yield by_quirks(refused, "unpaired-call", tool_results="paired")
    if refused.says(_RESULT + r"|\btool\b", r"\bname\b", r"empty|missing|required"):
        yield by_edit(refused, "message-form", "name_results")


def roles(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"\bsystem\b|developer|\brole\b"):
        yield from one_system_message(refused)
    if refused.says(r"(?:system|developer)\W+(?:role|message|prompt|instruction)|role\W.{0,40}system", UNKNOWN):
        yield by_edit(refused, "system-message", "system_as_user")
    if refused.says(
        r"alternat|consecutive|successive|in a row|after|follow|order|or more|adjacent", r"role|assistant|user"
    ):
        yield from alternating_roles(refused)
    if refused.says(r"first|start|begin|no user|at least one", r"\buser\b|message"):
        yield by_edit(refused, "role-order", "begin_with_user")
    if refused.says("trailing", "space"):
        yield by_edit(refused, "message-form", "trim_prefill")
    elif refused.says(r"\blast\b|final|\bends?\b|prefill", r"\buser\b|assistant|prefill"):
        yield by_edit(refused, "role-order", "end_with_user")


def one_system_message(refused: Refused) -> Iterator[Cure]:
    developer = value_feature(f"{refused.api.history_key}.*.role", "developer")
    if features := those_held(refused, "late system", developer):
        yield by_quirks(refused, "system-message", *features, system_messages="single")


def alternating_roles(refused: Refused) -> Iterator[Cure]:
    if features := those_held(refused, "roles user user", "roles assistant assistant", "roles tool user"):
        yield by_quirks(refused, "role-order", *features, role_order="alternate")


def content(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"\blist\b|array|sequence"):
        yield by_edit(refused, "message-form", "history_as_a_list")
    if not refused.says(r"content|\btext\b|message|output"):
        return
    if refused.says(r"\bnull|\bnone|\bnil\b|required|missing|string"):
        yield by_quirks(refused, "message-form", assistant_content="not_null")
    if refused.says(r"empty|blank|whitespace|at least 1|too short|either content|content or"):
        yield by_quirks(refused, "message-form", assistant_content="not_empty")
        yield by_edit(refused, "message-form", "fill_empty_content")
    if refused.says(r"\bstr(?:ing)?\b"):
        yield by_edit(refused, "message-form", "join_text_parts")


def provider_marks(refused: Refused) -> Iterator[Cure]:
    """What a client adds for one provider's billing and caching."""
    if refused.says(r"billing.header"):
        yield by_quirks(refused, "billing-line", billing_line="drop")
    if refused.says(r"cache.?(?:control|point|breakpoint)", COUNT):
        most = min((number for number in numbers_in(refused.words) if number), default=4)
        yield by_edit(refused, "cache-marks", "keep_last_cache_marks", values={"most": most})


def past_items(refused: Refused) -> Iterator[Cure]:
    """Leave out a type of item or block that only the model or its server writes."""
    for path in sorted({field.narrow_path.removesuffix(".type") for field in refused.fields.get("type", [])}):
        kind = path.rpartition("*:")[2]
        is_the_servers = is_hosted(kind) or kind in ("reasoning", "thinking", "redacted_thinking")
        is_past = path.startswith(refused.api.history_key) and "." not in kind
        if is_the_servers and is_past and refused.has_word(kind) and refused.says(r"\btype|variant|\btag|item|block"):
            cure = by_quirks(refused, "past-item", drop_params=[path])
            yield replace(cure, is_lasting=refused.says(UNKNOWN + "|expected tags|invalid value"))
