"""Finds the cures that a refusal points to, the smallest change first.

Each kind looks at what the refusal names, and at the request that was sent. It need not be sure: a cure that changes
nothing is passed over, one that brings the same refusal again is undone, and only one that passed is kept.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_list, as_text, dicts
from toolstitch.base.upstream_errors import least_room, numbers_in, read_crowding, speaks_of_overflow
from toolstitch.model.view import map_object
from toolstitch.providers.cures import Cure, effort_in, has, has_all, presence_feature, value_feature
from toolstitch.providers.edits import EDITS, room_in
from toolstitch.providers.paths import kind_of, values_at
from toolstitch.providers.refusals import FREE_FORM, Field, Refused, is_a_key, text_size
from toolstitch.providers.rewrite import LIMIT_KEYS, output_limit
from toolstitch.providers.schemas import everywhere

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
_NOT = r"(?:\bnot|n't|\bcannot|\bno longer)"
_UNSUPPORTED = (
    rf"unsupported|{_NOT} (?:\w+ ){{0,2}}(?:support|available|enabled|implemented|accept|capable)|unavailable"
)
# The upstream has no use for a field, whatever its value.
_UNKNOWN = (
    rf"{_UNSUPPORTED}|unknown|unrecogni[sz]ed|unexpected|extra.(?:input|field|forbidden|param|argument)|deprecated"
    rf"|{_NOT} (?:be )?(?:permitted|allowed|specified|recogni[sz]ed)|additional propert|no such"
)
_COMPLAINT = rf"{_UNKNOWN}|invalid|illegal|{_NOT}|must|should|only|expected|require|range|too |exceed|wrong|bad|error"
_OF_A_VALUE = r"(?<!\.)value|variant|\btag\b|must be|should be|range|only"
_CONFLICT = r"\bboth\b|together|only one|same time|mutually|simultaneous|conflict|combin|incompatible|\bwith\b|\bwhen\b"
_COUNT = r"maximum|at most|more than|too (?:many|long)|up to|exceed|limit"
_THINKING = r"think|reason"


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
    return not (is_final or refused.has_feedback) and (refused.status < 500 or refused.says(_UNKNOWN))


def _found_for(refused: Refused) -> list[Cure]:
    kinds = (_output_limit,) if speaks_of_overflow(refused.words) or refused.status == 413 else KINDS
    return [cure for kind in kinds for cure in kind(refused) if cure.is_early or cure.betas or _changes(refused, cure)]


def _changes(refused: Refused, cure: Cure) -> bool:
    return cure.applied(refused.sent, refused.api) is not refused.sent


def _quirk(refused: Refused, kind: str, *if_sent: str, **quirks: Any) -> Cure:
    return Cure(kind, refused.api.name, quirks, if_sent=if_sent)


def _edit(refused: Refused, kind: str, edit: str, *if_sent: str, values: Json | None = None) -> Cure:
    return Cure(kind, refused.api.name, edit=edit, values=values or {}, if_sent=if_sent)


def _those_held(refused: Refused, *features: str) -> list[str]:
    return [feature for feature in features if has(feature, refused.api.view, refused.sent)]


def _circumstances(refused: Refused, *apart_from: str) -> list[str]:
    """What else the words name, as in "only with tools". A cure is for requests that are alike in that."""
    keys = {field.key for field in refused.named if len(field.steps) == 1}
    keys |= {key for key in ("tools", "stream", "thinking") if refused.says(rf"{key.rstrip('s')}(?!_)")}
    return [presence_feature(refused.sent, key) for key in sorted(keys - {"model", *apart_from})]


# The output limit.

_LIMIT = r"max\w{0,12}tokens|max(?:imum)? (?:\w+ ){0,4}tokens|(?:output|completion|generat\w+).(?:token|length|limit)"
_SMALLEST_CAP = 256
# Some servers want the sum to stay below the window.
_MARGIN = 16


def _output_limit(refused: Refused) -> Iterator[Cure]:
    asked = output_limit(refused.sent)
    words = refused.words.replace(as_text(refused.sent.get("model")), "") if refused.says(r"-\d") else refused.words
    is_named = refused.says(_LIMIT)
    if not asked or not (is_named or asked in numbers_in(words) or refused.says("requested")):
        return
    if crowding := read_crowding(words, asked):
        window, prompt = crowding.window, crowding.prompt
        size = text_size(refused.sent)
        limit = window - prompt - _MARGIN if prompt else room_in(window, size)
        if not prompt and limit >= asked:
            limit = max(asked // 2 if asked > window // 4 else asked // 4, least_room(window))
        if limit >= least_room(window):
            yield _edit(refused, "output-limit", "fit_window", values={"window": window, "limit": limit, "size": size})
        return
    if not is_named or refused.says("budget") or (speaks_of_overflow(words) and refused.says("prompt|input|messages")):
        return
    is_excluded = refused.says(r"exclusive|(?:less|fewer|smaller) than \W?\d|(?:below|<) \d")
    caps = [number - is_excluded for number in numbers_in(words) if number != refused.status]
    if cap := max((cap for cap in caps if _SMALLEST_CAP <= cap < asked - is_excluded), default=0):
        features = [presence_feature(refused.sent, "stream")] if refused.says("stream") else []
        yield _quirk(refused, "output-limit", *features, max_tokens=cap)
    elif refused.says(r"too (?:large|high|big|many)|exceed"):
        # With no number to go by, a guess must not hold for anyone who asks for less.
        features = [value_feature(key, asked) for key in LIMIT_KEYS if refused.sent.get(key) == asked]
        yield from (_quirk(refused, "output-limit", *features, max_tokens=cap) for cap in (16384, 8192, 4096))


def _limit_name(refused: Refused) -> Iterator[Cure]:
    if refused.api.name != "chat" or not refused.says(_UNKNOWN + "|instead|" + _CONFLICT):
        return
    names = ("max_tokens", "max_completion_tokens")
    for field in refused.named:
        if field.path in names:
            yield _quirk(refused, "parameter-name", rename_params={field.path: names[field.path == names[0]]})


# How the upstream is asked.


def _other_api(refused: Refused) -> Iterator[Cure]:
    routes = {"responses": r"/responses|responses (?:api|endpoint)", "chat": r"chat.completions"}
    asked, view = refused.asked, refused.client_api.view
    features = ["has tools"] if refused.says("tool") and asked.get("tools") else []
    features += ["effort"] if refused.says("effort") and has("effort", view, asked) else []
    features += [f"has {field.path}" for field in refused.named if asked.get(field.path) and field.key != "model"]
    own_route = routes.get(refused.api.name, "/messages")
    is_the_models = not refused.named or [field.path for field in refused.named] == ["model"]
    is_closed = is_the_models and refused.says(
        rf"\bmodel\b.{{0,80}}(?:{_UNSUPPORTED}|{_NOT} accessible).{{0,30}}(?:{own_route})"
    )
    for api, route in routes.items():
        is_advised = refused.says(rf"\b(?:use|only|try|via|through)\b[^.]{{0,60}}(?:{route})")
        if api != refused.api.name and (is_advised or is_closed):
            yield Cure("api", refused.api.name, {"api": api}, if_asked=tuple(features))


_TOOL_USE = r"(?:tools|functions|(?:tool|function)[ _-](?:use|usage|call(?:ing|s)?))\b(?!\.\w)"
_NO_TOOLS = (
    rf"(?:{_NOT} (?:\w+ )?support|that supports?|no support for|{_NOT} capable of)\W{{1,3}}(?:\w+\W+){{0,2}}{_TOOL_USE}"
    rf"|{_TOOL_USE}\W{{1,3}}(?:\w+ ){{0,3}}(?:{_UNSUPPORTED}|disabled|requires? --)|tool.call.parser"
    rf"|(?:unsupported|unknown|unrecognized) (?:\w+\W+){{0,3}}tools\b(?!\.\w)|tools\W+extra inputs"
)
_SOME_TOOLS = r"parallel|multiple|strict|built.?in|hosted|\btype\b|schema|response.format|mime|json mode|tools\.\d"
_FEWEST_TOOLS = 8


def _no_tools(refused: Refused) -> Iterator[Cure]:
    is_of_some = refused.says(_SOME_TOOLS)
    if refused.sent.get("tools") and refused.says(_NO_TOOLS) and not is_of_some:
        features = (
            ("functions", "has stream") if refused.says("stream") and refused.sent.get("stream") else ("functions",)
        )
        yield Cure("tools-by-prompt", refused.api.name, {"tools_by_prompt": True}, if_asked=features)
    elif refused.says(r"tool.?config|\btools\b", r"must|require|without|missing"):
        features = ("lacks tools", "past calls")
        if has_all(features, refused.api.view, refused.sent):
            yield Cure("past-calls-as-text", refused.api.name, {"tools_by_prompt": True}, if_asked=features)


def _too_many_tools(refused: Refused) -> Iterator[Cure]:
    """In the prompt, the model still has them all."""
    count = len(as_list(refused.sent.get("tools")))
    most = max((number for number in numbers_in(refused.words) if _FEWEST_TOOLS <= number < count), default=0)
    if most and refused.says(r"\b(?:tools|functions|function.declarations)\b(?!\.\w)", _COUNT):
        yield Cure("tools-by-prompt", refused.api.name, {"tools_by_prompt": True}, if_asked=(f"over {most} tools",))


def _streaming(refused: Refused) -> Iterator[Cure]:
    # A server's own stream may have broken, which it tells in much the same words.
    is_ruled_out = rf"{_UNKNOWN}|{_NOT}" if refused.status < 500 else rf"{_UNSUPPORTED}|{_NOT} (?:be )?(?:use|allowed)"
    if refused.says(r"\bstream(?:ing)?\b", is_ruled_out) and not refused.says(r"non.?stream|stream_options"):
        if refused.says("tool|function"):
            yield _quirk(refused, "no-stream", upstream_streaming=False)
        elif refused.sent.get("stream") is True and [field.path for field in refused.named] in ([], ["stream"]):
            yield _quirk(refused, "no-stream", "has stream", drop_params=["stream", "stream_options"])
    if refused.says(r"only supports? stream|stream(?:ing)?\W+(?:mode )?(?:is required|only)"):
        yield _edit(refused, "required-value", "set", values={"stream": True})


def _beta_flags(refused: Refused) -> Iterator[Cure]:
    # One of them says how the client has signed in.
    flags = [flag for flag in refused.betas if not flag.startswith("oauth")]
    if flags and refused.says(r"\bbeta", _COMPLAINT):
        yield Cure("beta-flag", refused.api.name, betas=tuple(filter(refused.has_word, flags)) or tuple(flags))


# Tools, and the choice among them.


def _tool_choice(refused: Refused) -> Iterator[Cure]:
    sent, view = refused.sent, refused.api.view
    if not refused.says(r"tool.?choice|\bforc(?:e[sd]?|ing)\b|function.calling.(?:mode|config)"):
        return
    choice, forced = sent.get("tool_choice"), view.forced_tool(sent)
    same = value_feature("tool_choice", choice)
    if not view.has_tools(sent):
        if forced is None:
            yield _quirk(refused, "empty-tools", empty_tools="omit")
    elif (kind_of(choice) or choice) == "auto" and not refused.says("parser"):
        yield _quirk(refused, "tool-choice", same, drop_params=["tool_choice"])
    elif (kind_of(choice) or choice) == "none":
        yield _quirk(refused, "tool-choice", same, drop_params=["tools", "tool_choice", "parallel_tool_calls"])
    elif forced == "" or forced in (*values_at(sent, "tools.*.name"), *values_at(sent, "tools.*.function.name")):
        if forced and refused.api.name != "messages" and not refused.says(_THINKING):
            yield _edit(refused, "tool-choice", "require_the_only_tool")
        if choice == "required" and refused.says(r"['\"`]any['\"`]"):
            yield _edit(refused, "tool-choice", "set", same, values={"tool_choice": "any"})
        features = ["named call" if forced else same, *_circumstances(refused, "tool_choice")]
        yield _quirk(refused, "tool-choice", *features, forced_choice="auto")


_is_hosted = re.compile(r"web_|file_search|image_generation|code_(?:interpreter|execution)").match


def _tool_types(refused: Refused) -> Iterator[Cure]:
    types = {kind_of(tool) for tool in dicts(refused.sent.get("tools"))} - {"", "function"}
    types = set(filter(is_a_key, types))
    is_named = any(map(refused.has_word, types)) or refused.says(r"tool|function", r"\btype|variant|discriminator")
    if not (types and is_named and refused.says(_COMPLAINT)):
        return
    of_type = {kind: value_feature("tools.*.type", kind) for kind in sorted(types)}
    hosted = [kind for kind in of_type if _is_hosted(kind)]
    # A request with no other tool is there for the search, and would be answered from memory.
    may_drop = has("functions", refused.api.view, refused.sent) and refused.api.view.forced_tool(refused.sent) is None
    for kinds in (list(filter(refused.has_word, hosted)), hosted) if may_drop else ():
        paths = [f"tools.*:{kind}" for kind in kinds]
        yield _quirk(refused, "hosted-tool", "functions", *map(of_type.__getitem__, kinds), drop_params=paths)
    if refused.api.with_function_tools and (
        own := [of_type[kind] for kind in ("custom", "namespace") if kind in types]
    ):
        quirks = {"function_tools_only": True, "hosted_tools": "keep"}
        yield Cure("function-tools", refused.api.name, quirks, if_asked=tuple(own))
        if hosted and may_drop:
            yield Cure(
                "function-tools", refused.api.name, {**quirks, "hosted_tools": "drop"}, if_asked=(*of_type.values(),)
            )


def _tool_definitions(refused: Refused) -> Iterator[Cure]:
    if refused.says("tool|function", r"\bname", r"pattern|match|character|too long|length|a-z|letter|invalid \w+ name"):
        yield Cure("tool-names", refused.api.name, {"tool_names": "plain"})
    if refused.says("description", r"required|missing|empty|must be a string|at least"):
        yield _edit(refused, "tool-schema", "describe_tools")
    if refused.says("description", _COUNT) and (lengths := [each for each in numbers_in(refused.words) if each >= 100]):
        most = min(set(lengths) - {refused.status}, default=lengths[0])
        yield _edit(refused, "tool-schema", "shorten_descriptions", values={"most": most})
    if refused.says("tool|function", "unique|duplicate|more than once"):
        yield _edit(refused, "tool-schema", "drop_repeated_tools")
    if refused.says(r"tool", r"empty|too short|at least|minimum length|non-?empty"):
        yield _quirk(refused, "empty-tools", empty_tools="omit")


_SCHEMA = r"schema|\bparameters\b|properties|grammar|function.?declaration|tools\.\d|\bregex"
# What the words speak of, and the rule or the edit for it. None of these touches a schema that lacks its fault.
_SCHEMA_CURES = (
    (r"\brequired\b", "require_only_properties"),
    (r"\bitems\b", "give_arrays_items"),
    (r"\bitems\b|tuple", "prefix_items"),
    (r"\benum\b", "only_text_enums"),
    (r"\bbool|\btrue\b|must be an object", "no_booleans"),
    (r"(?:any|one|all)_?of.*(?:top|root)|(?:top|root).*(?:any|one|all)_?of", "no_root_union"),
    (r"object|empty|missing|required", "object_root"),
    (r"non-?empty", "omit_empty_schemas"),
    (
        r"(?:have|missing|specify|without|no)\W+(?:\w+\W+){0,3}type\b|\btype\W+(?:\w+ ){0,2}(?:missing|required)",
        "give_types",
    ),
    (r"any_?of", "typed_branches"),
    (r"one_?of", "any_of"),
    (r"\bref|\bdefs|definitions|all_?of|recurs", "inline_refs"),
    (r"\btype\b|unhashable", "one_type_each"),
    (r"pattern|regex|grammar", "no_unicode_classes"),
    (r"anchor|start with|grammar", "anchored_patterns"),
    (r"repetition|length|grammar", "short_repeats"),
)
_STRUCTURE = frozenset(("type", "properties", "items", "required", "description", "anyOf", "oneOf", "allOf", "$ref"))
_STRUCTURE |= {"$defs", "definitions", "not", "if", "then", "else"}


def _tool_schemas(refused: Refused) -> Iterator[Cure]:
    if not (refused.sent.get("tools") and refused.says(_SCHEMA)) or refused.says(r"response.format|output.format"):
        return
    same_tools = value_feature("tools", refused.sent["tools"])
    if refused.says(r"strict|required to be|must be (?:set to )?false|every key"):
        yield _quirk(refused, "tool-schema", same_tools, drop_tool_fields=["strict"])
    named = [keyword for keyword in _keywords_in(refused) if refused.has_word(keyword)]
    is_unknown = refused.says(_UNKNOWN) and not refused.says(_OF_A_VALUE + r"|\bformat\b|pattern\b|\benum\b")
    if is_unknown:
        yield _quirk(refused, "tool-schema", drop_schema_keywords=named)
    for cue, name in _SCHEMA_CURES:
        if refused.says(cue):
            is_an_edit = name in EDITS
            yield (
                _edit(refused, "tool-schema", name)
                if is_an_edit
                else _quirk(refused, "tool-schema", schema_rules=[name])
            )
    # Other tools may well use these keywords in a way that the upstream takes.
    yield _quirk(refused, "tool-schema", same_tools, drop_schema_keywords=named)
    yield from _plainest_schemas(refused)


def _plainest_schemas(refused: Refused) -> Iterator[Cure]:
    same_tools = value_feature("tools", refused.sent.get("tools"))
    rules = [name for _, name in _SCHEMA_CURES if name not in EDITS]
    rules = [rule for rule in rules if _changes(refused, _quirk(refused, "", schema_rules=[rule]))]
    yield _quirk(refused, "tool-schema", same_tools, schema_rules=rules)
    if refused.says("grammar|regex"):
        yield _quirk(refused, "tool-schema", same_tools, schema_rules=rules, drop_schema_keywords=["pattern", "format"])


def _keywords_in(refused: Refused) -> list[str]:
    found: set[str] = set()

    def note(schema: Json) -> Json:
        found.update(filter(is_a_key, schema))
        return schema

    view = refused.api.view
    view.map_functions(refused.sent, lambda tool: map_object(tool, view.schema_key, lambda it: everywhere(it, [note])))
    return sorted(found - _STRUCTURE)


# The history.

_CALL = r"tool.?(?:call|use)|function.?call|\bcall.?id|tool id"
_RESULT = (
    r"tool.?(?:result|response|output|message)|function.?(?:call.)?(?:response|output)|role\W{1,3}tool|response mess"
)
_MISSING = r"missing|must be (?:passed|sent|provided|included)|required|passed back|must (?:start|contain|include)"
_SIGNATURES = {"thought_signatures": "restore", "signature_placeholder": "skip_thought_signature_validator"}
_DETAILS = {"reasoning_details": "restore"}
_REASONING = {"reasoning_content": "restore", "reasoning_placeholder": " "}
_ID_FORMS = {40: "max_40", 9: "nine_characters", 64: "max_64"}


def _images(refused: Refused) -> Iterator[Cure]:
    if not refused.says(
        r"image|vision|multi.?modal|mmproj|only\W+(?:\w+\W+)?text|text.only|content\W+type|be a string"
    ):
        return
    if refused.says(r"\brole\b|\btool\b|function|be a string"):
        yield _quirk(refused, "image-moved", images="user_only")
    if has("no new image", refused.client_api.view, refused.asked):
        is_blind = refused.says(rf"{_UNKNOWN}|only|{_NOT} an? |no endpoints")
        is_this_image = refused.says(
            r"format|size|large|exceed|decod|download|fetch|corrupt|base64|many|mime|media|\bat most"
        )
        cure = _quirk(refused, "image-note", images="placeholder")
        yield replace(cure, if_asked=("no new image",), is_lasting=is_blind and not is_this_image)


def _past_reasoning(refused: Refused) -> Iterator[Cure]:
    api = refused.api.name
    if refused.says(r"thought.?signature", _MISSING):
        yield Cure("past-reasoning", api, _SIGNATURES)
    if refused.says(r"reasoning.?details", _MISSING + "|preserv"):
        yield Cure("past-reasoning", api, _DETAILS)
    if refused.says(r"reasoning.?(?:content|text)|thinking", _MISSING) and not refused.says("signature"):
        yield Cure("past-reasoning", api, _REASONING)
    if refused.says(r"signature|encrypted|decrypt|\brs_|reasoning\W+(?:item|was)|thinking\W+block", _COMPLAINT):
        paths = ["input.*:reasoning", "messages.*.content.*:thinking", "messages.*.content.*:redacted_thinking"]
        paths = [path for path in paths if values_at(refused.sent, path)]
        # Another conversation's signatures may be sound.
        yield replace(_quirk(refused, "past-reasoning", drop_params=paths), is_lasting=False)


def _past_calls(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"arguments|tool_use\.input|mapping", r"json|pars|invalid|object|dict|mapping|required|empty"):
        yield _quirk(refused, "past-arguments", history_arguments="object")
    if refused.says(_CALL, r"(?:\b|_)ids?\b", r"length|long|character|pattern|a-z|match|format|alphanumeric"):
        forms = [_ID_FORMS[number] for number in numbers_in(refused.words) if number in _ID_FORMS]
        forms += ["kimi"] if refused.says(r"functions\.") else []
        yield from (_quirk(refused, "call-ids", call_ids=form) for form in (*forms, "word_characters"))
    if refused.says(f"{_CALL}|{_RESULT}", r"follow|preced|previous|respon|found|correspond|match|without|after|number"):
        yield _quirk(refused, "unpaired-call", tool_results="paired")
    if refused.says(_RESULT + r"|\btool\b", r"\bname\b", r"empty|missing|required"):
        yield _edit(refused, "message-form", "name_results")


def _roles(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"\bsystem\b|developer|\brole\b"):
        yield from _one_system_message(refused)
    if refused.says(r"(?:system|developer)\W+(?:role|message|prompt|instruction)|role\W.{0,40}system", _UNKNOWN):
        yield _edit(refused, "system-message", "system_as_user")
    if refused.says(
        r"alternat|consecutive|successive|in a row|after|follow|order|or more|adjacent", r"role|assistant|user"
    ):
        yield from _alternating_roles(refused)
    if refused.says(r"first|start|begin|no user|at least one", r"\buser\b|message"):
        yield _edit(refused, "role-order", "begin_with_user")
    if refused.says("trailing", "space"):
        yield _edit(refused, "message-form", "trim_prefill")
    elif refused.says(r"\blast\b|final|\bends?\b|prefill", r"\buser\b|assistant|prefill"):
        yield _edit(refused, "role-order", "end_with_user")


def _one_system_message(refused: Refused) -> Iterator[Cure]:
    developer = value_feature(f"{refused.api.history_key}.*.role", "developer")
    if features := _those_held(refused, "late system", developer):
        yield _quirk(refused, "system-message", *features, system_messages="single")


def _alternating_roles(refused: Refused) -> Iterator[Cure]:
    if features := _those_held(refused, "roles user user", "roles assistant assistant", "roles tool user"):
        yield _quirk(refused, "role-order", *features, role_order="alternate")


def _content(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"\blist\b|array|sequence"):
        yield _edit(refused, "message-form", "history_as_a_list")
    if not refused.says(r"content|\btext\b|message|output"):
        return
    if refused.says(r"\bnull|\bnone|\bnil\b|required|missing|string"):
        yield _quirk(refused, "message-form", assistant_content="not_null")
    if refused.says(r"empty|blank|whitespace|at least 1|too short|either content|content or"):
        yield _quirk(refused, "message-form", assistant_content="not_empty")
        yield _edit(refused, "message-form", "fill_empty_content")
    if refused.says(r"\bstr(?:ing)?\b"):
        yield _edit(refused, "message-form", "join_text_parts")


def _marks(refused: Refused) -> Iterator[Cure]:
    """What a client adds for one provider's billing and caching."""
    if refused.says(r"billing.header"):
        yield _quirk(refused, "billing-line", billing_line="drop")
    if refused.says(r"cache.?(?:control|point|breakpoint)", _COUNT):
        most = min((number for number in numbers_in(refused.words) if number), default=4)
        yield _edit(refused, "cache-marks", "keep_last_cache_marks", values={"most": most})


def _past_items(refused: Refused) -> Iterator[Cure]:
    """Leave out a type of item or block that only the model or its server writes."""
    for path in sorted({field.narrow_path.removesuffix(".type") for field in refused.fields.get("type", [])}):
        kind = path.rpartition("*:")[2]
        is_the_servers = _is_hosted(kind) or kind in ("reasoning", "thinking", "redacted_thinking")
        is_past = path.startswith(refused.api.history_key) and "." not in kind
        if is_the_servers and is_past and refused.has_word(kind) and refused.says(r"\btype|variant|\btag|item|block"):
            cure = _quirk(refused, "past-item", drop_params=[path])
            yield replace(cure, is_lasting=refused.says(_UNKNOWN + "|expected tags|invalid value"))


# Parameters, and other fields.

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def _effort(refused: Refused) -> Iterator[Cure]:
    effort = effort_in(refused.api.view, refused.sent)
    if not (isinstance(effort, str) and is_a_key(effort) and refused.says(_COMPLAINT)):
        return
    if not refused.says(rf"effort|(?:{_THINKING})\w*+(?!\.\w)|['\"`]{re.escape(effort)}['\"`]"):
        return
    if refused.says(r"reasoning.?(?:content|details)|signature|tool.?choice"):
        return
    others = [field for field in _optional(refused) if field.key not in (refused.api.view.effort_key, "reasoning")]
    if others and not refused.says("effort"):
        return
    features = _circumstances(refused, "reasoning_effort", "reasoning", "output_config", "thinking")
    listed = [each for each in _EFFORTS if each != effort and refused.has_word(each)]
    if listed and effort in _EFFORTS:
        place = _EFFORTS.index(effort)
        nearest = min(listed, key=lambda each: (each == "none", abs(_EFFORTS.index(each) - place)))
        yield _quirk(refused, "effort", *features, efforts={effort: nearest})
    is_unknown = refused.says(_UNKNOWN) and not (listed or refused.has_word(effort) or refused.says(_OF_A_VALUE))
    if not others:
        yield _quirk(refused, "effort", *features, efforts={"*" if is_unknown and effort in _EFFORTS else effort: None})


def _thinking(refused: Refused) -> Iterator[Cure]:
    kind = as_dict(refused.sent.get("thinking")).get("type")
    same = value_feature("thinking.type", kind)
    if refused.says("budget", _LIMIT):
        yield _edit(refused, "thinking", "fit_thinking_budget")
    if kind == "enabled" and refused.says("adaptive"):
        yield _edit(refused, "thinking", "set", same, values={"thinking": {"type": "adaptive"}})
    is_of_its_type = any(field.path == "thinking.type" for field in refused.named)
    if isinstance(kind, str) and (is_of_its_type or (refused.has_word(kind) and kind != "enabled")):
        yield _quirk(refused, "thinking", same, drop_params=["thinking"])


def _reply_format(refused: Refused) -> Iterator[Cure]:
    if refused.says(r"json", r"\bword|contain|mention|include"):
        yield _edit(refused, "reply-format", "ask_for_json")
    if refused.says(
        r"response.?format|json.(?:schema|object|mode)|structured output|(?:text|output)\W?(?:config.)?format"
    ):
        yield _edit(refused, "reply-format", "schema_for_any_object")
        if refused.says(_UNKNOWN + "|json_object") and not refused.says(r"invalid (?:json.)?schema|in context"):
            features = _circumstances(refused, "response_format")
            yield _quirk(refused, "reply-format", *features, json_schema="json_object")


_DEMANDED = re.compile(
    r"(\w+)\W{1,3}(?:\w+ )?(?:must|should|has to|needs to) be (?:set to )?\W?(true|false)"
    r"|\bset\W{1,2}(\w+)\W{0,2}(?:to |=)\W?(true|false)",
    re.IGNORECASE,
)


def _required_value(refused: Refused) -> Iterator[Cure]:
    for found in _DEMANDED.finditer(refused.words):
        key, value = (found[1] or found[3]).lower(), (found[2] or found[4]).lower() == "true"
        is_harmless = key == "stream" or (not value and re.search("think|store|parallel", key) and is_a_key(key))
        if is_harmless:
            yield _edit(refused, "required-value", "set", *_circumstances(refused, key), values={key: value})
    limit_key = refused.api.max_tokens_key
    for key, default in {limit_key: 8192, "instructions": "Follow the conversation."}.items():
        if not refused.sent.get(key) and refused.says(
            rf"{key}\W+(?:\w+ ){{0,2}}(?:required|missing)|missing.{{0,30}}{key}"
        ):
            yield _edit(refused, "required-value", "set", f"lacks {key}", values={key: default})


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
    if not refused.says(_UNKNOWN) or refused.says(_OF_A_VALUE):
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


def _range(refused: Refused) -> Iterator[Cure]:
    if not refused.says(r"range|between|than|at (?:most|least)|[<>]|maximum|minimum|positive|\d, ?\d[\d.]*[\])]"):
        return
    bounds = [float(each) for each in re.findall(r"(?<![\w.])-?\d{1,9}(?:\.\d+)?(?![\w-])", refused.words)]
    for field in refused.named:
        value, is_a_limit = field.value, field.path in LIMIT_KEYS
        if type(value) not in (int, float) or "*" in field.path or not (_may_go(field) or is_a_limit):
            continue
        others = [bound for bound in bounds if bound not in (value, refused.status)]
        nearest: float | None = min(others, key=lambda bound: abs(bound - value), default=None)
        if is_a_limit and not (nearest and value < nearest < _SMALLEST_CAP):
            continue
        if field.key in ("temperature", "top_p") and (value == 0 or (value == 1 and not any(others))):
            # The bound itself is excluded.
            nearest = abs(value - 0.01)
        if nearest is not None:
            values = {field.path: int(nearest) if nearest.is_integer() else nearest}
            yield _edit(refused, "value-range", "set", value_feature(field.path, value), values=values)


def _fields(refused: Refused) -> Iterator[Cure]:
    if not refused.says(_COMPLAINT):
        return
    if any(field.value is None for field in refused.named) or refused.says(r"\bnull\b"):
        yield _edit(refused, "null-field", "drop_nulls")
    fields = [field for field in _optional(refused) if not (field.key == "user" and refused.says(r"\brole"))]
    if len(fields) > 1 and refused.says(_UNKNOWN) and not refused.says(_CONFLICT):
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
    features = _circumstances(refused, *(field.steps[0] for field in fields))
    values = " ".join(as_text(field.value)[:200] for field in fields)
    is_unknown = (
        refused.says(_UNKNOWN) and not refused.says(f"{_OF_A_VALUE}|{_COUNT}") and not re.search(_UNKNOWN, values, re.I)
    )
    is_lasting = True
    if not is_unknown or any(_is_about_its_value(refused, field) for field in fields):
        features += [value_feature(field.path, field.value) for field in fields]
        # A mark that many elements carry alike may be refused only for where it stands.
        is_lasting = not any("*" in field.path and isinstance(field.value, dict) for field in fields)
    return replace(_quirk(refused, "field", *features, drop_params=list(dict.fromkeys(paths))), is_lasting=is_lasting)


def _is_about_its_value(refused: Refused, field: Field) -> bool:
    """Whether the words repeat a field's value, or speak of it as in "unsupported temperature"."""
    value = field.value
    if refused.says(rf"\bun\w+ {re.escape(field.key)}\b(?! (?:param|field|arg))") and "*" not in field.path:
        return True
    scalars = [value, *as_list(value), *as_dict(value).values()][:32]
    return any(refused.has_word(str(each)[:64]) for each in scalars if type(each) in (str, int, float) and each != "")


# A refusal that names nothing.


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
    yield _edit(refused, "null-field", "drop_nulls")
    yield _quirk(refused, "past-arguments", history_arguments="object")
    yield _quirk(refused, "unpaired-call", tool_results="paired")
    yield from _one_system_message(refused)
    yield _quirk(refused, "message-form", assistant_content="not_empty")
    yield _edit(refused, "role-order", "begin_with_user")
    yield from _plainest_schemas(refused)
    yield from _alternating_roles(refused)
    if refused.api.storage and refused.client_api is refused.api:
        paths = (f"{history_key}.*.type", "tools.*.type")
        types = {(path, as_text(kind)) for path in paths for kind in values_at(refused.asked, path)}
        if unusual := sorted(value_feature(path, kind) for path, kind in types if kind != "function"):
            yield Cure("api", refused.api.name, {"responses": "bridge"}, if_asked=tuple(unusual[:16]))


# Too blunt to try on a client's request unless the refusal points to them. The probe tries them on its own requests.
LIMIT_NAME_GUESS: Json = {"rename_params": {"max_tokens": "max_completion_tokens"}}
TOOL_GUESSES: tuple[Json, ...] = ({"upstream_streaming": False}, {"tools_by_prompt": True})
_STATE = {**_SIGNATURES, **_REASONING, **_DETAILS, "assistant_content": "not_null"}
HISTORY_GUESSES: tuple[Json, ...] = (_STATE, *({**_STATE, "call_ids": form} for form in (*_ID_FORMS.values(), "kimi")))

KINDS: tuple[Kind, ...] = (
    _other_api,
    _output_limit,
    _limit_name,
    _beta_flags,
    _marks,
    _required_value,
    _past_reasoning,
    _tool_choice,
    _images,
    _past_calls,
    _roles,
    _thinking,
    _effort,
    _reply_format,
    _range,
    _past_items,
    _fields,
    _tool_definitions,
    _tool_schemas,
    _tool_types,
    _content,
    _streaming,
    _no_tools,
    _too_many_tools,
    _anything_unusual,
)
