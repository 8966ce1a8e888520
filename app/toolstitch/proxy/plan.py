"""A client's request as one upstream API takes it, before any provider's quirks."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from toolstitch.apis.responses.api import RESPONSES
from toolstitch.apis.responses.translate.toolset import Toolset
from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api, WriterContext
from toolstitch.model.call import FUNCTION, ToolAlias
from toolstitch.model.context import Context
from toolstitch.model.conversation import Conversation
from toolstitch.model.facts import RequestFacts
from toolstitch.model.policy import MemoryBudget, Policy
from toolstitch.model.provenance import Provenance, binds_its_signatures
from toolstitch.turns.supervisor import Supervisor

_ECHOED = ("tools", "tool_choice", "instructions", "text", "reasoning")
_MOST_DROPPED = 64


@dataclass(slots=True)
class UpstreamRequest:
    api: Api
    request: Json
    aliases: dict[str, ToolAlias] = field(default_factory=dict)
    # The client's own values of the fields that were rewritten, and that a reply echoes.
    echo: Json = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    is_summary: bool = False
    # The upstream's name, if the client did not ask that one; and whether the latest request had our feedback.
    fallback: str = ""
    has_feedback: bool = False
    # A digest of the conversation, if the model's signatures are bound to it.
    prefix: str = ""

    def context(self, writer_context: WriterContext, policy: Policy, upstream: str = "") -> Context:
        facts = writer_context.facts if self.request is writer_context.request else self.api.facts(self.request)
        context = Context(
            facts,
            writer_context.facts,
            policy,
            writer_context.budget,
            upstream,
            self.aliases,
            self.echo,
            self.is_summary,
        )
        context.provenance = Provenance(
            fallback=self.fallback, has_feedback=self.has_feedback, binds=binds_its_signatures(facts.model)
        )
        writer_context.dropped = list(dict.fromkeys(self.dropped))[:_MOST_DROPPED]
        return context

    def hide_changes(self, sent: Json) -> None:
        """Have the reply echo the client's own values, where `sent` has others."""
        if self.api is RESPONSES:
            changed = {key: self.request.get(key) for key in _ECHOED if sent.get(key) != self.request.get(key)}
            self.echo = {**changed, **self.echo}


def with_more_history(api: Api, request: Json, items: list[Json]) -> Json:
    if not items:
        return request
    history = request.get(api.history_key) or []
    if not isinstance(history, list):
        history = [{"role": "user", "content": history}]
    return {**request, api.history_key: [*history, *items]}


def translated(conversation: Conversation, upstream: Api) -> UpstreamRequest:
    return UpstreamRequest(upstream, upstream.encode(conversation), conversation.aliases, dropped=conversation.dropped)


def with_function_tools_only(request: Json, keeps_hosted: bool) -> UpstreamRequest:
    toolset = Toolset(request, keeps_hosted=keeps_hosted)
    flat = toolset.flattened()
    if flat is request:
        return UpstreamRequest(RESPONSES, request, dropped=toolset.dropped)
    echo: Json = {key: request[key] for key in ("tools", "tool_choice") if key in request}
    return UpstreamRequest(RESPONSES, flat, toolset.aliases, echo, toolset.dropped)


def with_renamed_tools(plan: UpstreamRequest, request: Json, new_names: dict[str, str]) -> UpstreamRequest:
    """Unlike other quirks, this is part of the plan: the reply is read, and the model is told, by the new names."""
    plan.hide_changes(request)
    aliases = {new: plan.aliases.get(old, ToolAlias(FUNCTION, old)) for old, new in new_names.items()}
    return replace(plan, request=request, aliases={**plan.aliases, **aliases})


# Put a supervisor together. The library and the command line need no more of an exchange than this.


def new_supervisor(api: Api, request: Json, policy: Policy, now: Callable[[], float] = time.time) -> Supervisor:
    return Supervisor(api, WriterContext(request, api.facts(request), policy, MemoryBudget(policy.max_held_bytes), now))


def supervisor_with(api: Api, facts: RequestFacts, policy: Policy) -> Supervisor:
    """For a request of which only the facts are left."""
    return Supervisor(api, WriterContext({}, facts, policy, MemoryBudget(policy.max_held_bytes), time.time))


def supervisor_for(api: Api, request: Json, policy: Policy) -> Supervisor:
    """One that expects a reply to the request as it is."""
    supervisor = new_supervisor(api, request, policy)
    supervisor.begin(api, UpstreamRequest(api, request).context(supervisor.writer_context, policy))
    return supervisor
