"""What a tool's JSON Schema allows at one place in its arguments.

This is no validator. Whatever it cannot work out counts as allowed, so nothing is converted on a guess.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from toolstitch.base.jsonio import Json, as_dict, as_list

# Schemas that all hold at once. A place in a document is a list of these, any one of which may apply.
Branch = list[Json]

_MAX_BRANCHES = 64
# Work is counted in schemas visited: for one place, and for all the places of one tool's schema.
_MAX_STEPS = 2000
_MAX_TOTAL_STEPS = 100_000
_ALL_TYPES = frozenset(("string", "integer", "number", "boolean", "null", "array", "object"))
_TYPE_NAMES = {str: "string", bool: "boolean", int: "integer", list: "array", dict: "object", type(None): "null"}


class _TooComplexError(Exception):
    pass


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return _TYPE_NAMES[type(value)]


class SchemaTypes:
    """The types and keys that a schema allows at one place in the arguments."""

    def __init__(self, root: "Json | _Document", alternatives: list[Branch] | None = None) -> None:
        if not isinstance(root, _Document):
            root = _Document(root)
        self._document = root
        self._children: dict[str | int | None, SchemaTypes | None] = {}
        self._branches = root.branches(alternatives or [[root.schema]])
        self._branch_types = [root.types(branch) for branch in self._branches]
        self._schemas = _distinct([schema for branch in self._branches for schema in branch])
        self.types = frozenset().union(*self._branch_types) or _ALL_TYPES
        if any(schema.get("nullable") is True for schema in self._schemas):
            # OpenAPI's mark may stand beside a union or a reference, whose own types lack null.
            self.types |= {"null"}
        self.wants_integer = "integer" in self.types and "number" not in self.types
        self.wants_string = self.types - {"null"} == {"string"}
        # List items from this place on all have one shape.
        self.leading_items = max((len(_leading_items(schema)) for schema in self._schemas), default=0)

    def child(self, key: str | int) -> "SchemaTypes | None":
        """The shape of a property or list item; None where anything goes."""
        if key in self._children:
            return self._children[key]
        place: str | int | None = key
        if isinstance(key, int):
            place = min(key, self.leading_items)
        elif key not in self.declared_keys:
            place = None  # All undeclared keys have one shape.
        if place not in self._children:
            self._children[place] = self._find_child(key)
        return self._children[place]

    def has_required(self, keys: Collection[str]) -> bool:
        return any(all(key in keys for key in required) for required in self._required_keys)

    def null_means_absent(self, key: str) -> bool:
        """Whether a declared key may be left out, but may not be null."""
        if key not in self.declared_keys or any(key in required for required in self._required_keys):
            return False
        member = self.child(key)
        return member is not None and "null" not in member.types

    @cached_property
    def default(self) -> Any:
        """The declared default; None unless there is exactly one."""
        declared = [schema["default"] for schema in self._schemas if "default" in schema]
        return declared[0] if len(declared) == 1 else None

    @cached_property
    def only_item(self) -> "SchemaTypes | None":
        """The shape of a list's items, where nothing but a flat list of like items will do."""
        if self.types - {"null"} != {"array"} or self.leading_items:
            return None
        item = self.child(0)
        if item is None or item.types == _ALL_TYPES:
            return _ANY_SINGLE_VALUE
        return None if "array" in item.types else item

    @cached_property
    def listed_strings(self) -> set[str]:
        """Those that an `enum` names."""
        return {value for schema in self._schemas for value in as_list(schema.get("enum")) if isinstance(value, str)}

    @cached_property
    def takes_only_listed_strings(self) -> bool:
        branches = zip(self._branches, self._branch_types, strict=True)
        is_listed = (any("enum" in schema for schema in branch) for branch, types in branches if "string" in types)
        return bool(self.listed_strings) and all(is_listed)

    @cached_property
    def declared_keys(self) -> set[str]:
        return set().union(*(as_dict(schema.get("properties")) for schema in self._schemas), *self._required_keys)

    @cached_property
    def invites_other_keys(self) -> bool:
        """Whether the object is a map or free-form, and not only silent about other keys."""
        if not any("properties" in schema or "additionalProperties" in schema for schema in self._schemas):
            return True
        return any(
            schema.get("additionalProperties", False) is not False or "patternProperties" in schema
            for schema in self._schemas
        )

    @cached_property
    def _required_keys(self) -> list[set[str]]:
        return [set().union(*map(_own_required_keys, branch)) for branch in self._branches]

    def _find_child(self, key: str | int) -> "SchemaTypes | None":
        container = "array" if isinstance(key, int) else "object"
        alternatives = []
        for branch, types in zip(self._branches, self._branch_types, strict=True):
            if container not in types:
                continue
            if not self._document.spend(len(branch)):
                return None
            members = [_member(schema, key) for schema in branch]
            if any(member is False for member in members):
                continue
            constraints = [member for member in members if isinstance(member, dict) and member]
            if not constraints:
                return None
            alternatives.append(_distinct(constraints))
        if not alternatives:
            return None
        return self._document.shape(alternatives)


class _Document:
    """One tool's schema, with what has been worked out about it. Its parts are known by their identity."""

    def __init__(self, schema: Json) -> None:
        self.schema = schema
        self._shapes: dict[frozenset[frozenset[int]], SchemaTypes] = {}
        self._types: dict[int, frozenset[str]] = {}
        self._targets: dict[str, Any] = {}
        self._expanding: set[str] = set()
        self._steps = 0
        self._total_steps = 0

    def spend(self, steps: int) -> bool:
        """Count work, and say whether it is still allowed."""
        self._total_steps += steps
        return self._total_steps <= _MAX_TOTAL_STEPS

    def shape(self, alternatives: list[Branch]) -> SchemaTypes:
        distinct = {frozenset(map(id, schemas)): schemas for schemas in alternatives}
        source = frozenset(distinct)
        if source not in self._shapes:
            self._shapes[source] = SchemaTypes(self, list(distinct.values()))
        return self._shapes[source]

    def types(self, branch: Branch) -> frozenset[str]:
        for schema in branch:
            if id(schema) not in self._types:
                self._types[id(schema)] = _own_types(schema)
        return _ALL_TYPES.intersection(*(self._types[id(schema)] for schema in branch))

    def branches(self, alternatives: list[Branch]) -> list[Branch]:
        self._steps = 0
        self._expanding.clear()
        try:
            return [branch for schemas in alternatives for branch in self._expand_all(schemas)]
        except (_TooComplexError, RecursionError):
            return [[]]

    def _expand_all(self, schemas: list[Any]) -> list[Branch]:
        branches: list[Branch] = [[]]
        for schema in schemas:
            branches = self._both(branches, self._expand(schema))
        return branches

    def _expand(self, schema: Any) -> list[Branch]:
        self._steps += 1
        if self._steps > _MAX_STEPS or not self.spend(1):
            raise _TooComplexError
        if not isinstance(schema, dict):
            return [[]]
        branches = [[schema]]
        if isinstance(schema.get("$ref"), str):
            branches = self._both(branches, self._expand_target(schema["$ref"]))
        if isinstance(schema.get("allOf"), list):
            branches = self._both(branches, self._expand_all(schema["allOf"]))
        for union in (schema.get("anyOf"), schema.get("oneOf")):
            if isinstance(union, list) and union:
                branches = self._both(branches, [branch for option in union for branch in self._expand(option)])
        return branches

    def _both(self, left: list[Branch], right: list[Branch]) -> list[Branch]:
        if len(left) * len(right) > _MAX_BRANCHES:
            raise _TooComplexError
        branches = [_distinct(first + second) for first in left for second in right]
        if not self.spend(sum(map(len, branches))):
            raise _TooComplexError
        return branches

    def _expand_target(self, reference: str) -> list[Branch]:
        if reference in self._expanding:
            raise _TooComplexError
        if reference not in self._targets:
            self._targets[reference] = _follow(self.schema, reference)
        self._expanding.add(reference)
        branches = self._expand(self._targets[reference])
        self._expanding.remove(reference)
        return branches


def _follow(root: Json, reference: str) -> Any:
    if reference != "#" and not reference.startswith("#/"):
        return None
    target: Any = root
    for step in reference.split("/")[1:]:
        if isinstance(target, list):
            target = {str(at): item for at, item in enumerate(target)}
        target = as_dict(target).get(unquote(step).replace("~1", "/").replace("~0", "~"))
    return target


def _distinct(schemas: list[Json]) -> list[Json]:
    return list({id(schema): schema for schema in schemas}.values())


def _member(schema: Json, key: str | int) -> Any:
    if isinstance(key, str):
        properties = as_dict(schema.get("properties"))
        if key in properties:
            return properties[key]
        return None if "patternProperties" in schema else schema.get("additionalProperties")
    leading = _leading_items(schema)
    if key < len(leading):
        return leading[key]
    return schema.get("items")


def _leading_items(schema: Json) -> list[Any]:
    for leading in (schema.get("items"), schema.get("prefixItems")):
        if isinstance(leading, list):
            return leading
    return []


def _own_required_keys(schema: Json) -> list[str]:
    required = schema.get("required")
    if not isinstance(required, list):
        return []
    return [key for key in required if isinstance(key, str)]


def _listed_type(value: Any) -> str:
    # A schema that lists `1.0` is not asking for `1`.
    return "number" if isinstance(value, float) else type_of(value)


def _own_types(schema: Json) -> frozenset[str]:
    declared = schema.get("type")
    if isinstance(declared, str | list):
        names = {str(name).lower() for name in ([declared] if isinstance(declared, str) else declared)}
    elif "const" in schema:
        names = {_listed_type(schema["const"])}
    elif isinstance(schema.get("enum"), list):
        names = set(map(_listed_type, schema["enum"]))
    else:
        return _ALL_TYPES
    if "number" in names:
        names.add("integer")
    return frozenset(names) if names <= _ALL_TYPES else _ALL_TYPES


_ANY_SINGLE_VALUE = SchemaTypes({"type": ["string", "number", "boolean", "object"]})
