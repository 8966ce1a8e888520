"""A cure: a change to a request that an upstream refused, as data, with the features of the requests that need it."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import dropwhile, pairwise, takewhile
from typing import Any

from toolstitch.base.jsonio import Json, as_dict, as_list, dicts, dumps, without
from toolstitch.model.api import Api
from toolstitch.model.view import RequestView
from toolstitch.providers.edits import EDITS
from toolstitch.providers.paths import kind_of, values_at
from toolstitch.providers.quirks import DEFAULT_API_NAME, Quirks, RequestQuirks
from toolstitch.providers.rewrite import adapt, with_token_cap

# Routing, turn memory or the reading of the reply go by these, so they hold before the request is built.
_ROUTING = frozenset(("api", "responses", "tools_by_prompt"))
_REWRITING = frozenset((*RequestQuirks.model_fields, "max_tokens")) - {"tool_names"}
# The quirks by which a user has already decided what an edit, or another quirk, would change.
_DECIDED_BY = {
    **dict.fromkeys(("api", "responses"), _ROUTING),
    "tools_by_prompt": {*_ROUTING, "text_calls"},
    "require_the_only_tool": {"forced_choice"},
    "schema_for_any_object": {"json_schema"},
    "system_as_user": {"system_messages"},
    "begin_with_user": {"role_order"},
    "end_with_user": {"role_order"},
}


@dataclass(frozen=True)
class Cure:
    """What to change in a request to one upstream and model. It holds only names and numbers, never a client's text."""

    # One of a fixed set of names, for the reply, the log and the metrics.
    kind: str
    # The API in which the upstream refused.
    api: str
    quirks: dict[str, Any] = field(default_factory=dict)
    # One of `EDITS`, with its values.
    edit: str = ""
    values: dict[str, Any] = field(default_factory=dict)
    # Flags to take out of the header `anthropic-beta`, if it has them all.
    betas: tuple[str, ...] = ()
    # The features that the client's request must have, and those of the request as it would go up. See `has`.
    if_asked: tuple[str, ...] = ()
    if_sent: tuple[str, ...] = ()
    # False if the fault may be this one request's alone.
    is_lasting: bool = True
    # The refusal was about the client's account, so other keys may be allowed more.
    is_for_one_key: bool = False

    @cached_property
    def is_early(self) -> bool:
        """Whether it changes how the upstream is asked, and not just the finished request."""
        return "restore" in self.quirks.values() or not _REWRITING.issuperset(self.quirks)

    @property
    def is_a_route(self) -> bool:
        return not _ROUTING.isdisjoint(self.quirks)

    @property
    def subject(self) -> str:
        """What it is about. A later cure with the same subject takes its place."""
        return repr(replace(self, values={} if self.edit == "fit_window" else self.values, is_lasting=True))

    @cached_property
    def layer(self) -> Quirks:
        return Quirks(**self._for_its_api(self.quirks))

    def _for_its_api(self, quirks: Json) -> Json:
        of_request = {name: value for name, value in quirks.items() if name in RequestQuirks.model_fields}
        others = without(quirks, *of_request)
        return {**others, "api_quirks": {self.api: of_request}} if of_request else others

    def applied(self, request: Json, api: Api) -> Json:
        """The finished request with this cure; the same object if it does not need it."""
        if self.is_early or api.name != self.api or not has_all(self.if_sent, api.view, request):
            return request
        changed = adapt(with_token_cap(request, self.layer.max_tokens), api, self.layer)
        if self.edit:
            changed = EDITS[self.edit](api.view, changed, self.values)
        return request if changed == request else changed

    def overrules(self, own: Quirks) -> bool:
        """Whether it would undo something that the user has set. Adding to a list or a mapping does not."""
        own = own.on(self.api)
        for name in (*self.quirks, self.edit):
            for decided in own.model_fields_set & _DECIDED_BY.get(name, {name}):
                if not _can_join(getattr(own, decided), self.quirks.get(decided)):
                    return True
        wanted = {*own.set_params, *own.forced_params, *own.allow_params, *own.rename_params.values()}
        touched = [*self.quirks.get("drop_params", ()), *self.quirks.get("rename_params", ())]
        if "efforts" in self.quirks and not wanted.isdisjoint(("reasoning_effort", "reasoning", "output_config")):
            return True
        if self.edit == "set":
            return any(path.partition(".")[0] in (*wanted, *own.drop_params) for path in self.values)
        return any(path.partition(".")[0] in wanted for path in touched)

    def pinned(self, configured: Quirks) -> Json:
        """The quirks that would make this change for good. A list or a mapping has the configured entries too."""
        joined = {}
        for name, new in self.quirks.items():
            old = getattr(configured.on(self.api), name)
            if isinstance(new, list):
                new = list(dict.fromkeys((*old, *new)))
            elif isinstance(new, dict):
                # The cure came after the configured mapping, and so applies to its results too.
                new = {**{key: new.get(value, new.get("*", value)) for key, value in old.items()}, **new}
            joined[name] = new
        is_for_all = self.api == DEFAULT_API_NAME and self.api not in configured.api_quirks
        return joined if is_for_all else self._for_its_api(joined)


def _can_join(own: Any, new: Any) -> bool:
    if isinstance(own, dict) and isinstance(new, dict):
        return bool(own) and "*" not in new and {"*", *new}.isdisjoint((*own, *own.values()))
    return bool(own) if isinstance(own, list) else bool(own == new)


# The features of a request. Each is written as text, so that a cure can be stored.


def value_feature(path: str, value: Any) -> str:
    return f"value {path} {_digest(value)}"


def presence_feature(request: Json, key: str) -> str:
    return f"has {key}" if _is_set(request, key) else f"lacks {key}"


def has_all(features: Iterable[str], view: RequestView, request: Json) -> bool:
    return all(has(feature, view, request) for feature in features)


def has(feature: str, view: RequestView, request: Json) -> bool:
    match feature.split():
        case ["has", path]:
            return _is_set(request, path)
        case ["lacks", path]:
            return not _is_set(request, path)
        case ["value", path, digest]:
            return digest in map(_digest, values_at(request, path))
        case ["over", count, key] if count.isdecimal():
            return len(as_list(request.get(key))) > int(count)
        case ["roles", first, second]:
            return (first, second) in pairwise(_roles(view, request))
    return feature in _FEATURES and _FEATURES[feature](view, request)


def effort_in(view: RequestView, request: Json) -> Any:
    return (as_dict(request.get(view.effort_holder)) if view.effort_holder else request).get(view.effort_key)


def _is_set(request: Json, path: str) -> bool:
    return any(value is not False and value not in (None, [], {}) for value in values_at(request, path))


def _digest(value: Any) -> str:
    return hashlib.sha256(dumps(value, sort_keys=True)).hexdigest()[:16]


def _roles(view: RequestView, request: Json) -> Sequence[str]:
    return ["tool" if view.is_result(entry) else kind_of(entry) for entry in view.history(request)]


def _has_no_new_image(view: RequestView, request: Json) -> bool:
    """Whether what the user has said since the model's last turn is free of images. A tool's do not count."""
    # A prefill is no turn of the model's.
    before_a_prefill = dropwhile(view.is_the_models, reversed(view.history(request)))
    latest = takewhile(lambda entry: not view.is_the_models(entry), before_a_prefill)
    return not any(entry.get("role") == "user" and view.images_in(entry.get("content")) for entry in latest)


def _offers_functions(view: RequestView, request: Json) -> bool:
    return any(kind_of(tool) in ("", "function", "custom", "namespace") for tool in dicts(request.get("tools")))


_FEATURES: dict[str, Callable[[RequestView, Json], bool]] = {
    "effort": lambda view, request: bool(effort_in(view, request)),
    "named call": lambda view, request: bool(view.forced_tool(request)),
    "late system": lambda view, request: any(map(view.is_system, view.history(request)[0 if view.system_key else 1 :])),
    "past calls": lambda view, request: any(map(view.is_result, view.history(request))),
    "no new image": _has_no_new_image,
    "functions": _offers_functions,
}
