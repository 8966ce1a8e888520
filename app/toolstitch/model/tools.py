"""The tools that a request offers."""

from typing import Any

from toolstitch.base.errors import ToolstitchError, bad_request, quoted
from toolstitch.model.schema_types import SchemaTypes
from toolstitch.model.template_tokens import bare_name

_PREFIX = "functions."


class Tools:
    def __init__(self) -> None:
        self.namespaces: dict[str, Tools] = {}
        self._schemas: dict[str, Any] = {}
        self._strict: set[str] = set()
        self._shapes: dict[str, SchemaTypes] = {}
        self._names_by_letters: dict[str, set[str]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._schemas

    def __bool__(self) -> bool:
        return bool(self._schemas)

    def add(self, name: Any, schema: Any = None, strict: Any = False) -> None:
        if isinstance(name, str) and name:
            self._schemas[name] = schema
            self._names_by_letters.setdefault(_letters(name), set()).add(name)
            if strict is True:
                self._strict.add(name)

    def schema(self, name: str) -> Any:
        return self._schemas.get(name)

    def is_strict(self, name: str) -> bool:
        return name in self._strict

    def names(self) -> list[str]:
        return list(self._schemas)

    def all_names(self) -> list[str]:
        within = (f"{namespace}.{name}" for namespace, tools in self.namespaces.items() for name in tools._schemas)
        return [*self._schemas, *within]

    def within(self, namespace: str) -> "Tools":
        if namespace in self.namespaces and namespace:
            return self.namespaces[namespace]
        # OpenAI calls a top-level tool that was loaded late with its own name for a namespace.
        return self if not namespace or namespace in self._schemas else Tools()

    def shape(self, name: str) -> SchemaTypes | None:
        if name not in self._shapes and isinstance(self._schemas.get(name), dict):
            self._shapes[name] = SchemaTypes(self._schemas[name])
        return self._shapes.get(name)

    def needs_arguments(self, name: str) -> bool:
        shape = self.shape(name)
        return shape is not None and not shape.has_required(())

    def any_starts_with(self, prefix: str) -> bool:
        return any(name.startswith(prefix) for name in self._schemas)

    def resolve(self, name: str) -> str:
        """The one offered tool that `name` is a misspelling of, or else `name`."""
        if name in self._schemas:
            return name
        matches = self._spelt_like(name) or self._spelt_like(bare_name(name))
        if len(matches) == 1:
            return matches[0]
        return name

    def _spelt_like(self, name: str) -> list[str]:
        if name in self._schemas:
            return [name]
        spellings = {_letters(name)}
        if name.lower().startswith(_PREFIX):
            spellings.add(_letters(name[len(_PREFIX) :]))
        return [offered for letters in spellings if letters for offered in self._names_by_letters.get(letters, ())]


def no_tool_left(dropped: list[str]) -> ToolstitchError:
    """The error for a request whose every tool was dropped. The model would make up what the tools were to find."""
    kinds = ", ".join(name.removeprefix("tools.") for name in dict.fromkeys(dropped))
    return bad_request(f"This upstream cannot run {quoted(kinds, 200)}, and the request has no other tool.", "tools")


def _letters(name: str) -> str:
    return name.lower().translate(_NO_SEPARATORS)


_NO_SEPARATORS = str.maketrans("", "", "_-. \t\r\n")
