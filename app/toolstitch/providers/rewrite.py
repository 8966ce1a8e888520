"""Rewrites a request for a provider's quirks. Every rewrite is deterministic, and none changes its input.

`adapt` does most of it, just before a request goes up. Three steps come earlier, since others build on them: `fit_to`
during translation, `with_plain_names` when the request is planned, and `with_token_cap`.
"""

import re
from collections import Counter

from toolstitch.base.jsonio import Json, as_count, as_dict, as_text, without
from toolstitch.model.api import Api
from toolstitch.model.conversation import GUARDS, AssistantTurn, Conversation, File, Text, UserTurn
from toolstitch.model.tools import LONGEST_NAME, hashed_name
from toolstitch.model.view import RequestView
from toolstitch.providers.history import with_accepted_history, without_met_rules
from toolstitch.providers.paths import without_path
from toolstitch.providers.quirks import Quirks, RequestQuirks
from toolstitch.providers.schemas import with_accepted_schema

_REWRITING_QUIRKS = frozenset((*RequestQuirks.model_fields, "api_quirks"))
# No list of allowed parameters can do without these.
_ESSENTIAL = ("model", "stream", "tools", "tool_choice")
LIMIT_KEYS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SMALLEST_BUDGET = 1024
_NO_FILE = "[A document was left out, because this model reads only text.]"
_is_plain = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}").fullmatch


def adapt(request: Json, api: Api, quirks: Quirks) -> Json:
    """The request as this provider needs it; the same object if it needs no change."""
    if _REWRITING_QUIRKS.isdisjoint(quirks.model_fields_set):
        return request
    view = api.view
    quirks = without_met_rules(view, request, quirks.on(api.name))
    adapted = _with_accepted_tools(view, request, quirks)
    adapted = _with_demands_in_words(view, adapted, quirks)
    adapted = with_accepted_history(view, adapted, quirks)
    adapted = _with_accepted_params(view, adapted, quirks)
    return request if adapted == request else adapted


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


def _with_accepted_params(view: RequestView, request: Json, quirks: Quirks) -> Json:
    if quirks.empty_tools == "omit" and not view.has_tools(request):
        request = without(request, "tools", "tool_choice", "parallel_tool_calls")
    if not quirks.upstream_streaming and request.get("stream") and view.has_tools(request):
        # Asked for no stream, a job in the background would answer before it had begun.
        request = request if request.get("background") else {**without(request, "stream_options"), "stream": False}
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
    return _with_accepted_effort(view, request, quirks)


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


def with_plain_names(request: Json, api: Api, quirks: Quirks) -> tuple[Json, dict[str, str]]:
    """Give tools names that the provider takes. Returns the request, and the new name of each tool that has one."""
    if quirks.on(api.name).tool_names == "keep":
        return request, {}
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
    conversation.takes_prefill = "prefill" in quirks.carry
    conversation.thinks_adaptively = quirks.thinking == "adaptive"
    conversation.keeps_call_ids = quirks.call_ids in ("kimi", "restore")
    if "top_k" in conversation.sampling and "top_k" not in quirks.carry:
        del conversation.sampling["top_k"]
        conversation.dropped.append("top_k")
    if quirks.images == "placeholder":
        _replace_files(conversation)
    if _ends_with_prefill(conversation) and not conversation.takes_prefill:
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
