"""Cures for a request's parameters and other fields, and the fields that no cure may take away."""

import re
from collections.abc import Iterator
from dataclasses import replace

from toolstitch.base.jsonio import as_dict, as_list, as_text
from toolstitch.providers.cure_kinds.common import (
    COMPLAINT,
    CONFLICT,
    COUNT,
    LIMIT,
    OF_A_VALUE,
    SMALLEST_CAP,
    THINKING,
    UNKNOWN,
    by_edit,
    by_quirks,
    circumstances,
)
from toolstitch.providers.cures import Cure, effort_in, value_feature
from toolstitch.providers.refusals import FREE_FORM, Field, Refused, is_a_key
from toolstitch.providers.rewrite import LIMIT_KEYS

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def reasoning_effort(refused: Refused) -> Iterator[Cure]:
    effort = effort_in(refused.api.view, refused.sent)
    if not (isinstance(effort, str) and is_a_key(effort) and refused.says(COMPLAINT)):
        return
    if not refused.says(rf"effort|(?:{THINKING})\w*+(?!\.\w)|['\"`]{re.escape(effort)}['\"`]"):
        return
    if refused.says(r"reasoning.?(?:content|details)|signature|tool.?choice"):
        return
    others = [field for field in _optional(refused) if field.key not in (refused.api.view.effort_key, "reasoning")]
    if others and not refused.says("effort"):
        return
    features = circumstances(refused, "reasoning_effort", "reasoning", "output_config", "thinking")
    listed = [each for each in _EFFORTS if each != effort and refused.has_word(each)]
    if listed and effort in _EFFORTS:
        place = _EFFORTS.index(effort)
        nearest = min(listed, key=lambda each: (each == "none", abs(_EFFORTS.index(each) - place)))
        yield by_quirks(refused, "effort", *features, efforts={effort: nearest})
    is_unknown = refused.says(UNKNOWN) and not (listed or refused.has_word(effort) or refused.says(OF_A_VALUE))
    if not others:
        yield by_quirks(
            refused, "effort", *features, efforts={"*" if is_unknown and effort in _EFFORTS else effort: None}
        )


def thinking_mode(refused: Refused) -> Iterator[Cure]:
    kind = as_dict(refused.sent.get("thinking")).get("type")
    same = value_feature("thinking.type", kind)
    if refused.says("budget", LIMIT):
        yield by_edit(refused, "thinking", "fit_thinking_budget")
    if kind == "enabled" and refused.says("adaptive"):
        yield by_edit(refused, "thinking", "set", same, values={"thinking": {"type": "adaptive"}})
    is_of_its_type = any(field.path == "thinking.type" for field in refused.named)
    if isinstance(kind, str) and (is_of_its_type or (refused.has_word(kind) and kind != "enabled")):
        yield by_quirks(refused, "thinking", same, drop_params=["thinking"])


def reply_format(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"json", r"\bword|contain|mention|include"):
        yield by_edit(refused, "reply-format", "ask_for_json")
    if refused.says(
        r"response.?format|json.(?:schema|object|mode)|structured output|(?:text|output)\W?(?:config.)?format"
    ):
        yield by_edit(refused, "reply-format", "schema_for_any_object")
        if refused.says(UNKNOWN + "|json_object") and not refused.says(r"invalid (?:json.)?schema|in context"):
            features = circumstances(refused, "response_format")
            yield by_quirks(refused, "reply-format", *features, json_schema="json_object")


_DEMANDED = re.compile(
    r"(\w+)\W{1,3}(?:\w+ )?(?:must|should|has to|needs to) be (?:set to )?\W?(true|false)"
    r"|\bset\W{1,2}(\w+)\W{0,2}(?:to |=)\W?(true|false)",
    re.IGNORECASE,
)


def required_value(refused: Refused) -> Iterator[Cure]:
    for found in _DEMANDED.finditer(refused.words):
        key, value = (found[1] or found[3]).lower(), (found[2] or found[4]).lower() == "true"
        is_harmless = key == "stream" or (not value and re.search("think|store|parallel", key) and is_a_key(key))
        if is_harmless:
            yield by_edit(refused, "required-value", "set", *circumstances(refused, key), values={key: value})
    limit_key = refused.api.max_tokens_key
    for key, default in {limit_key: 8192, "instructions": "Follow the conversation."}.items():
        if not refused.sent.get(key) and refused.says(
            rf"{key}\W+(?:\w+ ){{0,2}}(?:required|missing)|missing.{{0,30}}{key}"
        ):
            yield by_edit(refused, "required-value", "set", f"lacks {key}", values={key: default})


# A request that has lost one of these no longer means the same, or costs more, or is less safe.
_ESSENTIAL = FREE_FORM - {"logit_bias"} | {
    *LIMIT_KEYS, "model", "messages", "input", "system", "instructions", "prompt", "stream", "role", "type", "content",
    "text", "output", "tools", "functions", "function", "tool_calls", "function_call", "tool_choice", "tool_call_id",
    "tool_use_id", "call_id", "response_format", "output_format", "json_schema", "format", "previous_response_id",
    "conversation", "container", "background", "mcp_servers", "modalities", "n", "service_tier", "provider", "source",
    "data", "url", "description", "is_error", "max_tool_calls", "max_uses", "inference_geo", "filters", "namespace",
}  # fmt: skip
_is_precious = re.compile(
    r"moderat|safe|guard|policy|approval|allowed_|blocked_|retention|image|audio|video|file|document|attachment|guided_"
    r"|grammar|structured|search_|zdr|privacy|data_?(?:collection|sources)|price|cost|cached_?content|authoriz"
).search
# All that these hold is a choice of where the request may go, or a part of the prompt.
_KEPT_WHOLE = ("provider", "prompt")
_HARMLESS_VALUES = {"n": (1,), "service_tier": ("auto", "default"), "modalities": (["text"],), "background": (False,)}
# Of two that exclude each other, the earlier one goes.
_PENALTIES = ("frequency_penalty", "presence_penalty", "repetition_penalty")
_LEAST_MISSED = ("top_k", "top_p", *_PENALTIES, "temperature")


def _optional(refused: Refused) -> list[Field]:
    """The named fields that a request can do without."""
    fields = [field for field in refused.named if _may_go(field)]
    if not refused.says(UNKNOWN) or refused.says(OF_A_VALUE):
        # A server that knows this field would then keep the conversation.
        fields = [field for field in fields if field.path != "store" or field.value is not False]
    if not fields and refused.says(r"\bpenalt"):
        return [Field((key,), (key,), value) for key, value in refused.sent.items() if key in _PENALTIES]
    return fields


def _may_go(field: Field) -> bool:
    key, value, is_top = field.key, field.value, len(field.steps) == 1
    if is_top and value in _HARMLESS_VALUES.get(key, ()):
        return True
    if is_top and key == "text":
        return "format" not in as_dict(value)
    if key == "name" or (key == "id" and field.steps[0] != "input"):
        return key == "name" and field.path == "messages.*.name"
    is_in_a_part = key == "thinking" and not is_top
    is_a_ban = value is False and "access" in key
    inner = [*as_dict(value), *(name for each in as_dict(value).values() for name in as_dict(each))]
    if key in _ESSENTIAL or is_in_a_part or is_a_ban or "format" in inner or field.steps[0] in _KEPT_WHOLE:
        return False
    is_a_setting = key in ("detail", "search_context_size", "search_content_types", "prompt_cache_retention")
    return is_a_setting or not any(_is_precious(name.lower()) for name in (*field.steps, *inner))


def value_range(refused: Refused) -> Iterator[Cure]:
    if not refused.says(r"range|between|than|at (?:most|least)|[<>]|maximum|minimum|positive|\d, ?\d[\d.]*[\])]"):
        return
    bounds = [float(each) for each in re.findall(r"(?<![\w.])-?\d{1,9}(?:\.\d+)?(?![\w-])", refused.words)]
    for field in refused.named:
        value, is_a_limit = field.value, field.path in LIMIT_KEYS
        if type(value) not in (int, float) or "*" in field.path or not (_may_go(field) or is_a_limit):
            continue
        others = [bound for bound in bounds if bound not in (value, refused.status)]
        nearest: float | None = min(others, key=lambda bound: abs(bound - value), default=None)
        if is_a_limit and not (nearest and value < nearest < SMALLEST_CAP):
            continue
        if field.key in ("temperature", "top_p") and (value == 0 or (value == 1 and not any(others))):
            # The bound itself is excluded.
            nearest = abs(value - 0.01)
        if nearest is not None:
            values = {field.path: int(nearest) if nearest.is_integer() else nearest}
            yield by_edit(refused, "value-range", "set", value_feature(field.path, value), values=values)


def named_fields(refused: Refused) -> Iterator[Cure]:
    if not refused.says(COMPLAINT):
        return
    if any(field.value is None for field in refused.named) or refused.says(r"\bnull\b"):
        yield by_edit(refused, "null-field", "drop_nulls")
    fields = [field for field in _optional(refused) if not (field.key == "user" and refused.says(r"\brole"))]
    if len(fields) > 1 and refused.says(UNKNOWN) and not refused.says(CONFLICT):
        yield _dropping(refused, fields)
    order = {key: at - len(_LEAST_MISSED) for at, key in enumerate(_LEAST_MISSED)}
    for field in sorted(fields, key=lambda field: order.get(field.key, 0)):
        # A field may be refused in one place, and welcome in others.
        yield _dropping(refused, [field], is_everywhere=False)
        yield _dropping(refused, [field])


def _dropping(refused: Refused, fields: list[Field], is_everywhere: bool = True) -> Cure:
    """Drop fields: whatever their value if the upstream does not know them, and else only with the refused one."""
    paths: list[str] = []
    for field in fields:
        if field.key in ("name", "id", "status", "index"):
            paths.append(field.narrow_path)
        elif not is_everywhere:
            paths.append(field.path)
        else:
            alike = [other for others in refused.fields.values() for other in others if other.key == field.key]
            paths += [other.path for other in alike if ("*" in other.path) == ("*" in field.path) and _may_go(other)]
    features = circumstances(refused, *(field.steps[0] for field in fields))
    values = " ".join(as_text(field.value)[:200] for field in fields)
    is_unknown = (
        refused.says(UNKNOWN) and not refused.says(f"{OF_A_VALUE}|{COUNT}") and not re.search(UNKNOWN, values, re.I)
    )
    is_lasting = True
    if not is_unknown or any(_is_about_its_value(refused, field) for field in fields):
        features += [value_feature(field.path, field.value) for field in fields]
        # A mark that many elements carry alike may be refused only for where it stands.
        is_lasting = not any("*" in field.path and isinstance(field.value, dict) for field in fields)
    return replace(
        by_quirks(refused, "field", *features, drop_params=list(dict.fromkeys(paths))), is_lasting=is_lasting
    )


def _is_about_its_value(refused: Refused, field: Field) -> bool:
    """Whether the words repeat a field's value, or speak of it as in "unsupported temperature"."""
    value = field.value
    if refused.says(rf"\bun\w+ {re.escape(field.key)}\b(?! (?:param|field|arg))") and "*" not in field.path:
        return True
    scalars = [value, *as_list(value), *as_dict(value).values()][:32]
    return any(refused.has_word(str(each)[:64]) for each in scalars if type(each) in (str, int, float) and each != "")
