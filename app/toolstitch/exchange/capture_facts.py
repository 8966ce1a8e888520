"""A request as a capture holds it: only what the core reads of it, in one form for every API, and so no prompt."""

from dataclasses import fields
from functools import cache
from typing import Any, get_type_hints

from pydantic import BaseModel, create_model

from toolstitch.base.jsonio import Json
from toolstitch.model.facts import RequestFacts
from toolstitch.model.tools import Tools

_PLAIN_FIELDS = [each.name for each in fields(RequestFacts) if each.name not in ("api", "tools", "answered_calls")]


class _Tool(BaseModel):
    name: str
    namespace: str | None = None
    parameters: Any = None
    strict: bool = False


def facts_as_json(facts: RequestFacts) -> Json:
    values = {name: getattr(facts, name) for name in _PLAIN_FIELDS}
    values["answered_digests"] = facts.digests_of_answered_calls()
    tools = [
        {"name": name, "namespace": namespace, "parameters": scope.schema(name), "strict": scope.is_strict(name)}
        for namespace, scope in ((None, facts.tools), *facts.tools.namespaces.items())
        for name in scope.names()
    ]
    return {
        **{name: sorted(value) if isinstance(value, set) else value for name, value in values.items()},
        "tools": tools,
    }


@cache
def facts_model() -> type[BaseModel]:
    """Checks what `facts_as_json` wrote. A fact that an older capture lacks has its default."""
    hints, defaults = get_type_hints(RequestFacts), RequestFacts("")
    plain: dict[str, Any] = {name: (hints[name], getattr(defaults, name)) for name in _PLAIN_FIELDS}
    return create_model("Facts", tools=(list[_Tool], []), **plain)


def facts_from(api: str, checked: Any) -> RequestFacts:
    """`checked` is an instance of `facts_model`."""
    facts = RequestFacts(api, **{name: getattr(checked, name) for name in _PLAIN_FIELDS})
    for tool in checked.tools:
        scope = facts.tools if tool.namespace is None else facts.tools.namespaces.setdefault(tool.namespace, Tools())
        scope.add(tool.name, tool.parameters, tool.strict)
    return facts
