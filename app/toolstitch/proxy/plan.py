"""A client's request as one upstream API takes it, before any provider's quirks."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from toolstitch.base.jsonio import Json
from toolstitch.model.api import Api, Payload, WriterContext
from toolstitch.model.call import FUNCTION, ToolAlias
from toolstitch.model.context import Context, MemoryBudget, Policy
from toolstitch.model.conversation import Conversation, Entry
from toolstitch.model.provenance import binds_its_signatures
from toolstitch.turns.supervisor import Supervisor

_MOST_DROPPED = 64


@dataclass(slots=True)
class UpstreamRequest:
    """A request in the upstream's API, with what its reply must be read by."""

    payload: Payload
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
    # The latest request's feedback, and that in the API's form.
    _feedback: Sequence[Entry] = ()
    _items: Sequence[Json] = ()

    @property
    def api(self) -> Api:
        return self.payload.api

    def context(self, writer_context: WriterContext, policy: Policy, upstream: str = "") -> Context:
        """The context for one attempt at this request."""
        facts = self.payload.facts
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
        provenance = context.provenance
        provenance.fallback, provenance.has_feedback = self.fallback, self.has_feedback
        # It matters only to a request with feedback.
        provenance.binds = self.has_feedback and binds_its_signatures(facts.model)
        writer_context.dropped = list(dict.fromkeys(self.dropped))[:_MOST_DROPPED] if self.dropped else []
        return context

    def with_feedback(self, request: Json, feedback: Sequence[Entry]) -> Json:
        """The request with the feedback at the end of its history. Only what is new in that is encoded."""
        if feedback[: len(self._feedback)] != self._feedback:
            self._feedback = self._items = ()
        self._items = [*self._items, *self.api.encode_entries(list(feedback[len(self._feedback) :]))]
        self._feedback = list(feedback)
        history = request.get(self.api.history_key) or []
        if not isinstance(history, list):
            history = [{"role": "user", "content": history}]
        return {**request, self.api.history_key: [*history, *self._items]}

    def hide_changes(self, sent: Json) -> None:
        """Have the reply echo the client's own values, where `sent` has others."""
        request = self.payload.json
        changed = {key: request.get(key) for key in self.api.echoed_fields if sent.get(key) != request.get(key)}
        self.echo = {**changed, **self.echo}

    def rename_tools(self, request: Json, new_names: dict[str, str]) -> None:
        """Take the request with other names for its tools. The reply is read, and the model is told, by those."""
        self.hide_changes(request)
        renamed = {new: self.aliases.get(old, ToolAlias(FUNCTION, old)) for old, new in new_names.items()}
        self.payload, self.aliases = self.payload.changed_to(request), {**self.aliases, **renamed}


def translated(conversation: Conversation, upstream: Api) -> UpstreamRequest:
    payload = Payload(upstream, upstream.encode(conversation))
    return UpstreamRequest(payload, conversation.aliases, dropped=conversation.dropped)


def supervisor_of(payload: Payload, policy: Policy, now: Callable[[], float] = time.time) -> Supervisor:
    budget = MemoryBudget(policy.max_held_bytes)
    return Supervisor(payload.api, WriterContext(payload, payload.facts, policy, budget, now))


def new_supervisor(api: Api, request: Json, policy: Policy, now: Callable[[], float] = time.time) -> Supervisor:
    return supervisor_of(Payload(api, request), policy, now)


def supervisor_for(api: Api, request: Json, policy: Policy) -> Supervisor:
    """A supervisor that expects a reply to the request as it is."""
    payload = Payload(api, request)
    supervisor = supervisor_of(payload, policy)
    supervisor.begin(api, UpstreamRequest(payload).context(supervisor.writer_context, policy))
    return supervisor
