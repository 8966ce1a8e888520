"""Rewrites a request for a provider's quirks. Every rewrite is deterministic, and none changes its input.

`Rewrites.adapted` does most of it, just before a request goes up. Three steps come earlier, since others build on them:
`fit_to` during translation, `with_plain_names` when the request is planned, and `with_token_cap`.
"""

import re
from collections import Counter
from functools import lru_cache

from toolstitch.base.jsonio import Json, as_count, as_dict, as_text, without
from toolstitch.model.api import Api, Payload
from toolstitch.model.conversation import GUARDS, AssistantTurn, Conversation, File, Text, UserTurn
from toolstitch.model.tools import LONGEST_NAME, ToolList, hashed_name
from toolstitch.model.view import RequestView
from toolstitch.providers.history import HISTORY_RULES, Rule
from toolstitch.providers.paths import without_path
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.schemas import with_accepted_schema

# No list of allowed parameters can do without these.
_ESSENTIAL = ("model", "stream", "tools", "tool_choice")
LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SMALLEST_BUDGET = 1024
_NO_FILE = "[A document was left out, because this model reads only text.]"
_is_plain = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}").fullmatch


class Rewrites:
    """What one set of quirks does to the requests in one API. `rewrites_for` works that out once."""

    def __init__(self, api: Api, quirks: Quirks) -> None:
        self.quirks = quirks = quirks.on(api.name)
        # Whether turn memory puts anything back.
        self.needs_memory = quirks.restores_reasoning or "restore" in (quirks.thought_signatures, quirks.call_ids)
        self._view = api.view
        self._rules = [rule for rule in _RULES if rule.is_asked_for(api.view, quirks)]
        for_tools = (quirks.schema_rules, quirks.drop_schema_keywords, quirks.drop_tool_fields)
        self._tool_rules = repr((api.name, for_tools)) if any(for_tools) else ""
        self.has_rules = bool(self._rules or self._tool_rules)

    def adapted(self, payload: Payload) -> Payload:
        """The request as this provider needs it; the same object if it needs no change."""
        view, quirks, facts = self._view, self.quirks, payload.facts
        request = original = payload.json
        if self._tool_rules:
            request = self._with_accepted_tools(request, facts.survey.tool_list)
        for rule in self._rules:
            if not (rule.is_met and rule.is_met(facts, quirks)):
                request = rule.apply(view, request, quirks)
        return payload if request is original or request == original else Payload(payload.api, request)

    def _with_accepted_tools(self, request: Json, shared: ToolList | None) -> Json:
        if shared is None:
            return _with_accepted_tools(self._view, request, self.quirks)
        if self._tool_rules not in shared.rewritten:
            tools = _with_accepted_tools(self._view, {"tools": shared.listed}, self.quirks)["tools"]
            shared.keep_rewritten(self._tool_rules, None if tools == shared.listed else tools)
        tools = shared.rewritten[self._tool_rules]
        return request if tools is None else {**request, "tools": tools}


rewrites_for = lru_cache(maxsize=512)(Rewrites)


def adapt(request: Json, api: Api, quirks: Quirks) -> Json:
    """The request as these quirks need it; the same object if it needs no change."""
    rewrites = rewrites_for(api, quirks)
    return rewrites.adapted(Payload(api, request)).json if rewrites.has_rules else request


def _with_accepted_tools(view: RequestView, request: Json, quirks: Quirks) -> Json:
    if quirks.schema_rules or quirks.drop_schema_keywords:
        request = view.map_functions(request, lambda tool: with_accepted_schema(tool, view.schema_key, quirks))
    if quirks.drop_tool_fields:
        request = view.map_functions(request, lambda tool: without(tool, *quirks.drop_tool_fields))
    return request


def _with_demands_in_words(view: RequestView, request: Json, quirks: Quirks) -> Json:
    """Ask the model for what the provider cannot enforce. The supervisor still checks the choice."""
    if quirks.json_schema == "json_object":
        request, schema = view.without_json_schema(request)
        if schema is not None:
            request = view.with_note(request, f"Answer with one JSON object that fits this schema: {as_text(schema)}")
    tool = view.forced_tool(request) if quirks.forced_choice == "auto" else None
    if tool is None or not view.has_tools(request):
        return request
    note = f"Reply with a call to the tool {tool}." if tool else "Reply with a tool call."
    return view.with_note(view.with_free_choice(request), note)


def _without_empty_tools(view: RequestView, request: Json, _: Quirks) -> Json:
    return request if view.has_tools(request) else without(request, "tools", "tool_choice", "parallel_tool_calls")


def _without_streaming(view: RequestView, request: Json, _: Quirks) -> Json:
    # Asked for no stream, a job in the background would answer before it had begun.
    if request.get("stream") and view.has_tools(request) and not request.get("background"):
        return {**without(request, "stream_options"), "stream": False}
    return request


def _has_rules_for_params(_: RequestView, quirks: Quirks) -> bool:
    return any((quirks.drop_params, quirks.rename_params, quirks.allow_params, quirks.set_params, quirks.forced_params))


def _with_accepted_params(view: RequestView, request: Json, quirks: Quirks) -> Json:
    request = _renamed(without(request, *quirks.drop_params), quirks.rename_params)
    for path in quirks.drop_params:
        if "." in path:
            request = without_path(request, path)
    if quirks.allow_params:
        allowed = {*_ESSENTIAL, *GUARDS, view.history_key, *quirks.allow_params}
        request = {key: value for key, value in request.items() if key in allowed}
    request = {**request, **quirks.set_params}
    if quirks.forced_params and view.forced_tool(request) is not None:
        request = {**request, **quirks.forced_params}
    return request


def _renamed(request: Json, names: dict[str, str]) -> Json:
    for old, new in names.items():
        if old in request:
            value, request = request[old], without(request, old)
            if request.get(new) is None:
                request = {**request, new: value}
    return request


def _with_accepted_effort(view: RequestView, request: Json, quirks: Quirks) -> Json:
    holder = as_dict(request.get(view.effort_holder)) if view.effort_holder else request
    asked = holder.get(view.effort_key)
    if not isinstance(asked, str):
        return request
    effort = quirks.efforts.get(asked, quirks.efforts.get("*", asked))
    if quirks.effort_without_thinking == "drop" and as_dict(request.get("thinking")).get("type") == "disabled":
        effort = None
    holder = without(holder, view.effort_key) if effort is None else {**holder, view.effort_key: effort}
    if not view.effort_holder:
        return holder
    return {**request, view.effort_holder: holder} if holder else without(request, view.effort_holder)


# In the order in which they apply, after the rules for tools.
_RULES = (
    Rule(lambda _, quirks: quirks.json_schema != "keep" or quirks.forced_choice != "keep", _with_demands_in_words),
    *HISTORY_RULES,
    Rule(lambda _, quirks: quirks.empty_tools == "omit", _without_empty_tools),
    Rule(lambda _, quirks: not quirks.upstream_streaming, _without_streaming),
    Rule(_has_rules_for_params, _with_accepted_params),
    Rule(lambda _, quirks: quirks.efforts or quirks.effort_without_thinking == "drop", _with_accepted_effort),
)


def with_plain_names(request: Json, api: Api) -> tuple[Json, dict[str, str]]:
    """Give tools names that the provider takes. Returns the request, and the new name of each tool that has one."""
    names: set[str] = set()

    def note(name: str) -> str:
        names.add(name)
        return name

    api.view.map_names(request, note)
    claims = Counter(map(_respelled, names))
    new_names: dict[str, str] = {}
    for name in sorted(name for name in names if name and not _is_plain(name)):
        new = _respelled(name)
        while claims[new] > 1 or len(new) > LONGEST_NAME:
            new = hashed_name((name, new), name)
            claims[new] += 1
        new_names[name] = new
    if not new_names:
        return request, {}
    return api.view.map_names(request, lambda name: new_names.get(name, name)), new_names


def _respelled(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if _is_plain(plain[:1]) else f"t_{plain}"


def output_limit(request: Json) -> int:
    """The most tokens that a request asks for; 0 if it sets no limit."""
    return max(as_count(request.get(key)) for key in LIMIT_KEYS)


def with_token_cap(request: Json, cap: int | None) -> Json:
    """Hold the output limit to the model's, since agents ask for 32,000 or 64,000 tokens whatever the model."""
    if cap is None:
        return request
    too_high = [key for key in LIMIT_KEYS if as_count(request.get(key)) > cap]
    if not too_high:
        return request
    return with_budget_below({**request, **dict.fromkeys(too_high, cap)}, cap)


def with_budget_below(request: Json, limit: int) -> Json:
    """A thinking budget must stay below the output limit."""
    thinking = as_dict(request.get("thinking"))
    if as_count(thinking.get("budget_tokens")) < limit:
        return request
    is_room = limit // 2 >= _SMALLEST_BUDGET
    return {**request, "thinking": {**thinking, "budget_tokens": limit // 2} if is_room else {"type": "disabled"}}


def fit_to(conversation: Conversation, quirks: Quirks) -> None:
    """Fit a translated request to its upstream. What few providers take is left out, unless `carry` lists it."""
    conversation.token_cap = quirks.max_tokens or 0
    conversation.carry = tuple(quirks.carry)
    conversation.thinks_adaptively = quirks.thinking == "adaptive"
    conversation.keeps_call_ids = quirks.call_ids in ("kimi", "restore")
    if "top_k" in conversation.sampling and "top_k" not in quirks.carry:
        del conversation.sampling["top_k"]
        conversation.dropped.append("top_k")
    if quirks.images == "placeholder":
        _replace_files(conversation)
    if _ends_with_prefill(conversation) and "prefill" not in quirks.carry:
        conversation.entries.pop()
        conversation.dropped.append("prefill")


def _replace_files(conversation: Conversation) -> None:
    for entry in conversation.entries:
        for content in [entry.content] if isinstance(entry, UserTurn) else [call.result for call in entry.calls]:
            content[:] = [Text(_NO_FILE) if isinstance(part, File) else part for part in content]


def _ends_with_prefill(conversation: Conversation) -> bool:
    if not (conversation.ends_with_prefill and conversation.entries):
        return False
    last = conversation.entries[-1]
    return isinstance(last, AssistantTurn) and not last.calls
