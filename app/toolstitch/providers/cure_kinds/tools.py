"""Cures for a request's tools: the choice among them, their types, their definitions and their schemas."""

from collections.abc import Iterator

from toolstitch.base.jsonio import Json, dicts
from toolstitch.base.upstream_errors import numbers_in
from toolstitch.model.view import map_object
from toolstitch.providers.cure_kinds.common import (
    COMPLAINT,
    COUNT,
    OF_A_VALUE,
    THINKING,
    UNKNOWN,
    by_edit,
    by_quirks,
    changes,
    circumstances,
    is_hosted,
)
from toolstitch.providers.cures import Cure, has, value_feature
from toolstitch.providers.edits import EDITS
from toolstitch.providers.paths import kind_of, values_at
from toolstitch.providers.refusals import Refused, is_a_key
from toolstitch.providers.schemas import everywhere


def tool_choice(refused: Refused) -> Iterator[Cure]:
    sent, view = refused.sent, refused.api.view
    if not refused.says(r"tool.?choice|\bforc(?:e[sd]?|ing)\b|function.calling.(?:mode|config)"):
        return
    choice, forced = sent.get("tool_choice"), view.forced_tool(sent)
    same = value_feature("tool_choice", choice)
    if not view.has_tools(sent):
        if forced is None:
            yield by_quirks(refused, "empty-tools", empty_tools="omit")
    elif (kind_of(choice) or choice) == "auto" and not refused.says("parser"):
        yield by_quirks(refused, "tool-choice", same, drop_params=["tool_choice"])
    elif (kind_of(choice) or choice) == "none":
        yield by_quirks(refused, "tool-choice", same, drop_params=["tools", "tool_choice", "parallel_tool_calls"])
    elif forced == "" or forced in (*values_at(sent, "tools.*.name"), *values_at(sent, "tools.*.function.name")):
        if forced and refused.api.has_required_choice and not refused.says(THINKING):
            yield by_edit(refused, "tool-choice", "require_the_only_tool")
        if choice == "required" and refused.says(r"['\"`]any['\"`]"):
            yield by_edit(refused, "tool-choice", "set", same, values={"tool_choice": "any"})
        features = ["named call" if forced else same, *circumstances(refused, "tool_choice")]
        yield by_quirks(refused, "tool-choice", *features, forced_choice="auto")


def tool_types(refused: Refused) -> Iterator[Cure]:
    types = {kind_of(tool) for tool in dicts(refused.sent.get("tools"))} - {"", "function"}
    types = set(filter(is_a_key, types))
    is_named = any(map(refused.has_word, types)) or refused.says(r"tool|function", r"\btype|variant|discriminator")
    if not (types and is_named and refused.says(COMPLAINT)):
        return
    of_type = {kind: value_feature("tools.*.type", kind) for kind in sorted(types)}
    hosted = [kind for kind in of_type if is_hosted(kind)]
    # A request with no other tool is there for the search, and would be answered from memory.
    may_drop = has("functions", refused.api.view, refused.sent) and refused.api.view.forced_tool(refused.sent) is None
    for kinds in (list(filter(refused.has_word, hosted)), hosted) if may_drop else ():
        paths = [f"tools.*:{kind}" for kind in kinds]
        yield by_quirks(refused, "hosted-tool", "functions", *map(of_type.__getitem__, kinds), drop_params=paths)
    if refused.api.with_function_tools and (
        own := [of_type[kind] for kind in ("custom", "namespace") if kind in types]
    ):
        quirks = {"function_tools_only": True, "hosted_tools": "keep"}
        yield Cure("function-tools", refused.api.name, quirks, if_asked=tuple(own))
        if hosted and may_drop:
            yield Cure(
                "function-tools", refused.api.name, {**quirks, "hosted_tools": "drop"}, if_asked=(*of_type.values(),)
            )


def tool_definitions(refused: Refused) -> Iterator[Cure]:
    if refused.says("tool|function", r"\bname", r"pattern|match|character|too long|length|a-z|letter|invalid \w+ name"):
        yield Cure("tool-names", refused.api.name, {"tool_names": "plain"})
    if refused.says("description", r"required|missing|empty|must be a string|at least"):
        yield by_edit(refused, "tool-schema", "describe_tools")
    if refused.says("description", COUNT) and (lengths := [each for each in numbers_in(refused.words) if each >= 100]):
        most = min(set(lengths) - {refused.status}, default=lengths[0])
        yield by_edit(refused, "tool-schema", "shorten_descriptions", values={"most": most})
    if refused.says("tool|function", "unique|duplicate|more than once"):
        yield by_edit(refused, "tool-schema", "drop_repeated_tools")
    if refused.says(r"tool", r"empty|too short|at least|minimum length|non-?empty"):
        yield by_quirks(refused, "empty-tools", empty_tools="omit")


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


def tool_schemas(refused: Refused) -> Iterator[Cure]:
    if not (refused.sent.get("tools") and refused.says(_SCHEMA)) or refused.says(r"response.format|output.format"):
        return
    same_tools = value_feature("tools", refused.sent["tools"])
    if refused.says(r"strict|required to be|must be (?:set to )?false|every key"):
        yield by_quirks(refused, "tool-schema", same_tools, drop_tool_fields=["strict"])
    named = [keyword for keyword in _keywords_in(refused) if refused.has_word(keyword)]
    is_unknown = refused.says(UNKNOWN) and not refused.says(OF_A_VALUE + r"|\bformat\b|pattern\b|\benum\b")
    if is_unknown:
        yield by_quirks(refused, "tool-schema", drop_schema_keywords=named)
    for cue, name in _SCHEMA_CURES:
        if refused.says(cue):
            is_an_edit = name in EDITS
            yield (
                by_edit(refused, "tool-schema", name)
                if is_an_edit
                else by_quirks(refused, "tool-schema", schema_rules=[name])
            )
    # Other tools may well use these keywords in a way that the upstream takes.
    yield by_quirks(refused, "tool-schema", same_tools, drop_schema_keywords=named)
    yield from plainest_schemas(refused)


def plainest_schemas(refused: Refused) -> Iterator[Cure]:
    same_tools = value_feature("tools", refused.sent.get("tools"))
    rules = [name for _, name in _SCHEMA_CURES if name not in EDITS]
    rules = [rule for rule in rules if changes(refused, by_quirks(refused, "", schema_rules=[rule]))]
    yield by_quirks(refused, "tool-schema", same_tools, schema_rules=rules)
    if refused.says("grammar|regex"):
        yield by_quirks(
            refused, "tool-schema", same_tools, schema_rules=rules, drop_schema_keywords=["pattern", "format"]
        )


def _keywords_in(refused: Refused) -> list[str]:
    found: set[str] = set()

    def note(schema: Json) -> Json:
        found.update(filter(is_a_key, schema))
        return schema

    view = refused.api.view
    view.map_functions(refused.sent, lambda tool: map_object(tool, view.schema_key, lambda it: everywhere(it, [note])))
    return sorted(found - _STRUCTURE)
