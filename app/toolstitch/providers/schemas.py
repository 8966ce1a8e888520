"""Rewrites a tool's JSON Schema into the subset that a provider takes.

`with_accepted_schema`, at the end, applies the rules that the quirks name. Most look at one schema alone, and
`everywhere` takes them to those inside it. References and a compound root need the whole.
"""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache, reduce
from typing import Any
from urllib.parse import unquote

from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, dumps, loads, without
from toolstitch.providers.quirks import Quirks

Rule = Callable[[Json], Json]

DEFINITIONS = ("$defs", "definitions")
# Where a schema holds other schemas. A property's name, a default or an example is never taken for a keyword.
_BY_NAME = frozenset(("properties", "patternProperties", "dependentSchemas", "dependencies", *DEFINITIONS))
_ONE_OR_A_LIST = frozenset((
    "additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not", "oneOf",
    "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties",
))  # fmt: skip
_OF_ARRAYS = ("items", "prefixItems", "additionalItems")


def map_children(schema: Json, change: Rule) -> Json:
    def changed(child: Any) -> Any:
        return change(child) if isinstance(child, dict) else child

    mapped = dict(schema)
    for key, value in schema.items():
        if key in _BY_NAME and isinstance(value, dict):
            mapped[key] = {name: changed(child) for name, child in value.items()}
        elif key in _ONE_OR_A_LIST:
            mapped[key] = [changed(child) for child in value] if isinstance(value, list) else changed(value)
    return mapped


def everywhere(schema: Json, rules: Iterable[Rule]) -> Json:
    """Apply the rules to the schema, and then to each one inside it."""
    for rule in rules:
        schema = rule(schema)
    return map_children(schema, lambda child: everywhere(child, rules))


def required_keys(schema: Json) -> list[str]:
    required = schema.get("required")
    return [key for key in required if isinstance(key, str)] if isinstance(required, list) else []


def both(first: Json, second: Json) -> Json:
    """One schema for the values that fit both. Where they have the same keyword, only the second's is kept."""
    if any(key in second for key in _OF_ARRAYS):
        first = without(first, *_OF_ARRAYS)
    merged = {**first, **second}
    for keyword in ("properties", "patternProperties"):
        ours, theirs = as_dict(first.get(keyword)), as_dict(second.get(keyword))
        if ours and keyword in second:
            shared = {name: both(as_dict(ours[name]), as_dict(theirs[name])) for name in ours if name in theirs}
            merged[keyword] = {**ours, **theirs, **shared}
    if required := required_keys(first) + required_keys(second):
        merged["required"] = list(dict.fromkeys(required))
    return merged


_LONGEST_REPEAT = 1999
_REPEATS = ("maxLength", "minLength", "maxItems", "minItems")
# Without the first, the second would apply to more.
_DEPENDENTS = {
    "properties": "additionalProperties",
    "patternProperties": "additionalProperties",
    "prefixItems": "items",
}
_INVERTING = ("not", "if", "then", "else", "maxContains", "unevaluatedItems", "unevaluatedProperties")


def any_of(schema: Json) -> Json:
    if "oneOf" not in schema:
        return schema
    return {"anyOf": schema["oneOf"], **without(schema, "oneOf")}


def safe_to_widen(schema: Json) -> Json:
    """Under these keywords, a part that allows more makes the whole allow less."""
    return any_of(without(schema, *_INVERTING))


def no_booleans(schema: Json) -> Json:
    schema = dict(schema)
    required = required_keys(schema)
    if "properties" in schema:
        properties = {name: each for name, each in as_dict(schema["properties"]).items() if each is not False}
        schema["properties"] = {name: _spelled_out(each) for name, each in properties.items()}
        required += [name for name, each in properties.items() if as_dict(each).get("required") is True]
    if required:
        schema["required"] = list(dict.fromkeys(required))
    elif schema.get("required") != []:
        schema.pop("required", None)
    for key in ("items", "prefixItems", "anyOf", "oneOf", "allOf"):
        if isinstance(schema.get(key), list):
            schema[key] = [_spelled_out(each) for each in schema[key]]
        elif key in schema:
            schema[key] = _spelled_out(schema[key])
    return schema


def _spelled_out(schema: Any) -> Any:
    return {} if isinstance(schema, bool) else schema


def typed_branches(schema: Json) -> Json:
    if "type" not in schema or not isinstance(schema.get("anyOf"), list):
        return schema
    branches = [_spelled_out(branch) for branch in schema["anyOf"]]
    typed = [{"type": schema["type"], **each} if _can_take_a_type(each) else each for each in branches]
    return {**without(schema, "type"), "anyOf": typed}


def _can_take_a_type(branch: Any) -> bool:
    return isinstance(branch, dict) and "$ref" not in branch


def prefix_items(schema: Json) -> Json:
    if not isinstance(schema.get("items"), list):
        return schema
    rest = {"items": schema["additionalItems"]} if isinstance(schema.get("additionalItems"), dict) else {}
    return {**without(schema, "items", "additionalItems"), "prefixItems": schema["items"], **rest}


def anchored_patterns(schema: Json) -> Json:
    pattern = as_str(schema.get("pattern"))
    return schema if pattern.startswith("^") and pattern.endswith("$") else without(schema, "pattern")


def no_unicode_classes(schema: Json) -> Json:
    return without(schema, "pattern") if r"\p{" in as_str(schema.get("pattern")).lower() else schema


def short_repeats(schema: Json) -> Json:
    too_long = (key for key in _REPEATS if isinstance(schema.get(key), int | float) and schema[key] > _LONGEST_REPEAT)
    return without(schema, *too_long)


def dropping(keywords: tuple[str, ...]) -> Rule:
    def drop(schema: Json) -> Json:
        found = [key for key in keywords if key in schema]
        kept = without(schema, *found, *(_DEPENDENTS[key] for key in found if key in _DEPENDENTS))
        return {**kept, "enum": [schema["const"]]} if "const" in found else kept

    return drop


# Put what `$ref` and `allOf` stand for in their place.

# References can double a schema at every level. Beyond these limits, one stands only for its type.
_MOST_GROWTH = 16
_DEEPEST = 24
_OUTLINE = ("type", "description")
_is_a_whole_definition = re.compile(r"#(?:/(?:\$defs|definitions)/[^/]+)?").fullmatch


def inlined(root: Json) -> Json:
    return _Inliner(root).expand(root, ("#",))


def has_inner_references(root: Json) -> bool:
    """Whether a reference points into a schema, so that a rewrite could move its target."""
    references: list[str] = []

    def note(schema: Json) -> Json:
        if isinstance(schema.get("$ref"), str):
            references.append(schema["$ref"])
        return schema

    everywhere(root, [note])
    return not all(map(_is_a_whole_definition, references))


class _Inliner:
    def __init__(self, root: Json) -> None:
        self._root = root
        self._bytes_left = _MOST_GROWTH * len(dumps(root))

    def expand(self, schema: Json, trail: tuple[str, ...]) -> Json:
        own = map_children(without(schema, "$ref", *DEFINITIONS), lambda child: self.expand(child, trail))
        parts = dicts(own.pop("allOf", None))
        if isinstance(schema.get("$ref"), str):
            parts.append(self._follow(schema["$ref"], trail))
        return reduce(both, [*parts, own])

    def _follow(self, reference: str, trail: tuple[str, ...]) -> Json:
        target = self._target(reference)
        if reference in trail or len(trail) > _DEEPEST or self._bytes_left < 0:
            return {key: target[key] for key in _OUTLINE if key in target and len(dumps(target[key])) <= 256}
        self._bytes_left -= len(dumps(target))
        return self.expand(without(target, "$id", "$schema"), (*trail, reference))

    def _target(self, reference: str) -> Json:
        """A reference that leads nowhere in this schema allows anything."""
        if reference != "#" and not reference.startswith("#/"):
            return {}
        found: Any = self._root
        for step in unquote(reference).split("/")[1:]:
            if isinstance(found, list):
                found = {str(at): each for at, each in enumerate(found)}
            found = as_dict(found).get(step.replace("~1", "/").replace("~0", "~"))
        return as_dict(found)


# Make the root of a schema a plain object.

_UNIONS = ("anyOf", "oneOf")
_NOT_AT_THE_ROOT = (*_UNIONS, "allOf", "not", "enum", "const", "$ref")


def as_an_object(schema: Json) -> Json:
    return {**schema, "type": "object", "properties": as_dict(schema.get("properties"))}


def is_compound(schema: Json) -> bool:
    return any(key in schema for key in _NOT_AT_THE_ROOT)


def flattened(schema: Json) -> Json:
    """One object with the properties of every branch. The schema's references must have been inlined."""
    flat = without(schema, *_NOT_AT_THE_ROOT)
    for union in _UNIONS:
        # Arguments are an object, so no other branch can ever be meant.
        branches = [flattened(each) for each in dicts(schema.get(union)) if _takes_an_object(each)]
        if branches:
            flat = both(_either(branches), flat)
    return as_an_object(flat)


def _takes_an_object(branch: Json) -> bool:
    kind = branch.get("type", "object")
    return kind == "object" or (isinstance(kind, list) and "object" in kind)


def _either(branches: list[Json]) -> Json:
    options: dict[str, dict[bytes, Any]] = {}
    for branch in branches:
        for name, schema in branch["properties"].items():
            options.setdefault(name, {})[dumps(schema)] = schema
    properties = {name: _any_of(list(schemas.values())) for name, schemas in options.items()}
    in_all = set.intersection(*(set(required_keys(branch)) for branch in branches))
    required = [key for key in required_keys(branches[0]) if key in in_all]
    return {"properties": properties, "required": required} if required else {"properties": properties}


def _any_of(schemas: list[Any]) -> Any:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


# With the cache's 256 entries, and their results, that is 8 MiB at most.
_LARGEST_CACHED = 16 << 10
# In the order in which they apply.
_EVERYWHERE: dict[str, Rule] = {
    "any_of": any_of,
    "prefix_items": prefix_items,
    "no_booleans": no_booleans,
    "anchored_patterns": anchored_patterns,
    "no_unicode_classes": no_unicode_classes,
    "short_repeats": short_repeats,
}


def with_accepted_schema(function: Json, key: str, quirks: Quirks) -> Json:
    """A tool's definition with the schema rules applied. `key` is the field of `function` that holds its schema."""
    schema = as_dict(function.get(key))
    text = dumps(schema)
    rewrite = _rewritten if len(text) <= _LARGEST_CACHED else _rewritten.__wrapped__
    rewritten = rewrite(bytes(memoryview(text)), tuple(quirks.schema_rules), tuple(quirks.drop_schema_keywords))
    if rewritten is None:
        return function
    if "no_root_union" in quirks.schema_rules and is_compound(schema):
        # The merged branches have optional keys, which strict mode refuses.
        function = without(function, "strict")
    return {**function, key: loads(rewritten)}


@lru_cache(maxsize=256)
def _rewritten(text: bytes, names: tuple[str, ...], dropped: tuple[str, ...]) -> bytes | None:
    """None if the schema needs nothing. An agent sends the same ones with every request."""
    original: Json = loads(text)
    schema = original
    is_flattened = "no_root_union" in names and is_compound(original)
    is_inlined = is_flattened or "inline_refs" in names
    if is_flattened or _by_the_rules(inlined(original) if is_inlined else original, names, dropped) != original:
        schema = inlined(original) if is_inlined or has_inner_references(original) else original
        schema = flattened(schema) if is_flattened else schema
        schema = _by_the_rules(everywhere(schema, [safe_to_widen]), names, dropped)
    if "object_root" in names:
        schema = as_an_object(schema)
    # A serialiser's output may keep a far larger buffer alive; the copy is exact.
    return None if schema == original else bytes(memoryview(dumps(schema)))


def _by_the_rules(schema: Json, names: tuple[str, ...], dropped: tuple[str, ...]) -> Json:
    rules = [rule for name, rule in _EVERYWHERE.items() if name in names]
    schema = everywhere(schema, [*rules, dropping(dropped)])
    if "typed_branches" in names:
        # The root keeps its type.
        return map_children(schema, lambda child: everywhere(child, [typed_branches]))
    return schema
