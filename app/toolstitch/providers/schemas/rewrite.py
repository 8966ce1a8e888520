"""A tool's definition with a profile's schema rules applied."""

from functools import lru_cache

from toolstitch.base.jsonio import Json, as_dict, dumps, loads, without
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.schemas import keywords, root
from toolstitch.providers.schemas.references import has_inner_references, inlined
from toolstitch.providers.schemas.tree import Rule, everywhere, map_children

# With the cache's 256 entries, and their results, that is 8 MiB at most.
_LARGEST_CACHED = 16 << 10
# In the order in which they apply.
_EVERYWHERE: dict[str, Rule] = {
    "any_of": keywords.any_of,
    "prefix_items": keywords.prefix_items,
    "no_booleans": keywords.no_booleans,
    "anchored_patterns": keywords.anchored_patterns,
    "no_unicode_classes": keywords.no_unicode_classes,
    "short_repeats": keywords.short_repeats,
}


def with_accepted_schema(function: Json, key: str, quirks: Quirks) -> Json:
    """`key` is the field of `function` that holds its schema."""
    schema = as_dict(function.get(key))
    text = dumps(schema)
    rewrite = _rewritten if len(text) <= _LARGEST_CACHED else _rewritten.__wrapped__
    rewritten = rewrite(bytes(memoryview(text)), tuple(quirks.schema_rules), tuple(quirks.drop_schema_keywords))
    if rewritten is None:
        return function
    if "no_root_union" in quirks.schema_rules and root.is_compound(schema):
        # The merged branches have optional keys, which strict mode refuses.
        function = without(function, "strict")
    return {**function, key: loads(rewritten)}


@lru_cache(maxsize=256)
def _rewritten(text: bytes, names: tuple[str, ...], dropped: tuple[str, ...]) -> bytes | None:
    """None if the schema needs nothing. An agent sends the same ones with every request."""
    original: Json = loads(text)
    schema = original
    is_flattened = "no_root_union" in names and root.is_compound(original)
    is_inlined = is_flattened or "inline_refs" in names
    if is_flattened or _by_the_rules(inlined(original) if is_inlined else original, names, dropped) != original:
        schema = inlined(original) if is_inlined or has_inner_references(original) else original
        schema = root.flattened(schema) if is_flattened else schema
        schema = _by_the_rules(everywhere(schema, [keywords.safe_to_widen]), names, dropped)
    if "object_root" in names:
        schema = root.as_an_object(schema)
    # A serialiser's output may keep a far larger buffer alive; the copy is exact.
    return None if schema == original else bytes(memoryview(dumps(schema)))


def _by_the_rules(schema: Json, names: tuple[str, ...], dropped: tuple[str, ...]) -> Json:
    rules = [rule for name, rule in _EVERYWHERE.items() if name in names]
    schema = everywhere(schema, [*rules, keywords.dropping(dropped)])
    if "typed_branches" in names:
        # The root keeps its type.
        return map_children(schema, lambda child: everywhere(child, [keywords.typed_branches]))
    return schema
