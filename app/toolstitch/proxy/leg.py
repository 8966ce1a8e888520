"""One upstream's part in a turn: the request in its API and with its quirks, and what is remembered for it.

A request is built in two steps. `prepare` does what holds for every attempt: stored state, translation and tool names.
`finish` adds one attempt's feedback, and then applies the quirks, which must cover the feedback too.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from toolstitch.base.jsonio import Json
from toolstitch.base.upstream_errors import tell_overflow_in_the_stream
from toolstitch.memory.turn_memory import TurnMemory, prefixes
from toolstitch.model.api import Api, Destination, Payload, WriterContext
from toolstitch.model.call import FUNCTION, ToolAlias
from toolstitch.model.context import Context, Policy
from toolstitch.model.conversation import Conversation, Entry
from toolstitch.model.provenance import binds_its_signatures, may_have_marks, scopes_of
from toolstitch.providers.history import without_mends
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.rewrite import fit_to, rewrites_for, with_plain_names, with_token_cap
from toolstitch.providers.tool_prompt import with_tools_in_the_prompt
from toolstitch.proxy.client import TurnRequest
from toolstitch.proxy.routing import apis_to_try, refers_to_history
from toolstitch.proxy.stored_responses import StoredResponses
from toolstitch.report.log import log
from toolstitch.store.scoped import Store
from toolstitch.turns.attempt import Attempt, ErrorFilter
from toolstitch.turns.correction import Correction
from toolstitch.turns.supervisor import Supervisor
from toolstitch.upstream.provider import Provider

_MOST_DROPPED = 64


@dataclass(slots=True)
class UpstreamRequest:
    """A request in the upstream's API, before any quirks, with what its reply must be read by."""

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


@dataclass(slots=True)
class Leg:
    """How one upstream is asked. A remedy changes that by returning a copy."""

    incoming: TurnRequest
    # The model's name at the upstream; empty if it is the client's.
    alias: str
    quirks: Quirks
    policy: Policy
    # The APIs to try, in order. One is left once the upstream has taken a request.
    apis: tuple[Api, ...]
    store: Store
    # Only for a client whose API stores conversations.
    stored: StoredResponses | None
    is_fallback: bool = False

    @classmethod
    def first(cls, incoming: TurnRequest, store: Store, is_fallback: bool = False) -> "Leg":
        """The leg that the configuration gives a request, before any remedy."""
        provider, storage = incoming.provider, incoming.api.storage
        alias = provider.alias_for(incoming.model)
        quirks, policy = provider.rules_for(alias or incoming.model)
        if incoming.release:
            policy = replace(policy, release=incoming.release)
        apis = apis_to_try(incoming.api, incoming.json, provider, quirks)
        stored = StoredResponses(incoming, storage, quirks, store, is_fallback) if storage else None
        return cls(incoming, alias, quirks, policy, apis, store, stored, is_fallback)

    @classmethod
    def fallback(cls, incoming: TurnRequest, store: Store) -> "Leg":
        """A fallback's leg. It has not seen the conversation, so it gets only APIs in which we send that whole."""
        leg = cls.first(incoming, store, is_fallback=True)
        if not refers_to_history(incoming):
            return leg
        return replace(leg, apis=tuple(filter(leg.holds_history, leg.apis)))

    @property
    def provider(self) -> Provider:
        return self.incoming.provider

    @property
    def memory(self) -> TurnMemory:
        return TurnMemory(self.store, self.provider.name, self.incoming.identity)

    @property
    def api(self) -> Api:
        """The API of the next request."""
        return self.apis[0]

    def settled(self) -> "Leg":
        """This leg, with no other API left to try."""
        return self if len(self.apis) == 1 else replace(self, apis=self.apis[:1])

    def holds_history(self, api: Api) -> bool:
        """Whether the proxy stores the conversation, when the upstream is asked in `api`."""
        return self.stored is not None and self.stored.is_held_here(api)

    def with_upstream_model(self, request: Json) -> Json:
        return {**request, "model": self.alias} if self.alias else request

    async def prepare(self) -> UpstreamRequest:
        """Put the client's request in the upstream's API."""
        incoming, api, stored = self.incoming, self.api, self.stored
        if stored and (incoming.facts.survey.involves_storage or stored.is_held_here(api)):
            outgoing = await self._with_stored_state(stored)
        else:
            outgoing = await self._in_upstream_api(self._without_marks())
        if rewrites_for(api, self.quirks).quirks.tool_names == "plain":
            outgoing.rename_tools(*with_plain_names(outgoing.payload.json, api))
        if incoming.withholds_client_key:
            outgoing.fallback = self.provider.name
        if self.alias:
            outgoing.echo["model"] = incoming.facts.model
        return outgoing

    async def finish(
        self, outgoing: UpstreamRequest, feedback: Sequence[Entry], correction: Correction | None = None
    ) -> Payload:
        """Add the feedback and apply the quirks. Returns what goes up."""
        api, quirks, payload = self.api, self.quirks, outgoing.payload
        rewrites, request = rewrites_for(api, quirks), payload.json
        # A forced call that is asked for in words is a note too, which the client's history will lack.
        has_note = rewrites.quirks.forced_choice == "auto" and payload.facts.requires_a_call
        outgoing.has_feedback = bool(feedback) or has_note
        if feedback:
            request = outgoing.with_feedback(request, feedback)
        if quirks.max_tokens:
            request = with_token_cap(request, quirks.max_tokens)
        if correction:
            request = correction.added_to(request)
        if quirks.tools_by_prompt:
            request = with_tools_in_the_prompt(request)
        if rewrites.needs_memory:
            request = await self.memory.with_provider_state(request, api, quirks)
        sent = payload.changed_to(request)
        if rewrites.has_rules:
            sent = rewrites.adapted(sent)
        if sent is not payload:
            outgoing.hide_changes(sent.json)
        return sent

    def shed(self, outgoing: UpstreamRequest, sent: Payload) -> None:
        """Keep only bytes while the reply comes, unless a sound turn will read the client's JSON again."""
        if self.api is self.incoming.api and not self.holds_history(self.api):
            for payload in {sent, outgoing.payload, self.incoming.payload}:
                payload.shed()

    def error_filters(self) -> list[ErrorFilter]:
        """The changes that an upstream's error gets on its way to the client."""
        client_api = self.incoming.api
        filters: list[ErrorFilter] = []
        if self.api is not client_api or client_api.clients_act_on_overflow:
            filters.append(client_api.mark_overflow)
        if client_api.can_stream_overflow and self.incoming.habits.misses_overflow_in_a_status:
            filters.append(tell_overflow_in_the_stream)
        if self.provider.secrets:
            filters.append(self.provider.hidden.redact_error)
        return filters

    async def remember(self, outgoing: UpstreamRequest, supervisor: Supervisor) -> None:
        """Store what the next request needs: signatures, reasoning and the response as the client has it."""
        attempt = supervisor.attempt
        if attempt.is_translated or rewrites_for(attempt.api, self.quirks).needs_memory:
            await self.memory.remember(attempt, self.quirks, outgoing.prefix)
        if self.stored and (result := supervisor.result) is not None:
            await self.stored.remember(attempt, result)

    def hint_at_text_calls(self, attempt: Attempt) -> None:
        """Say once for each upstream that `text_calls` would have helped."""
        passed_the_checks = attempt.context.is_checked and attempt.context.client.may_be_repeated and not attempt.cause
        if not (passed_the_checks or self.provider.hinted_text_calls) and attempt.has_leaked_call():
            self.provider.hinted_text_calls = True
            hint = "a reply holds a tool call written as text; `--quirk text_calls=true` would recover it"
            log(logging.WARNING, hint, upstream=self.provider.name)

    def _without_marks(self) -> Json:
        """The client's request without our marks, the state that they void, and another upstream's state."""
        incoming = self.incoming
        is_marked = incoming.facts.survey.may_have_marks and may_have_marks(incoming.payload.body)
        if not (is_marked or incoming.withholds_client_key):
            return incoming.json
        scopes = scopes_of(self.provider.name, incoming.withholds_client_key)
        destination = Destination(scopes, self.api is not incoming.api, self.quirks.restores_reasoning)
        return incoming.api.without_marks(incoming.json, destination)

    async def _with_stored_state(self, stored: StoredResponses) -> UpstreamRequest:
        incoming, storage = self.incoming, stored.storage
        request = await stored.whole_request(self.api)
        is_held_here = stored.is_held_here(self.api)
        is_summary = storage.asks_for_compaction(incoming.json) and (is_held_here or incoming.needs_summary)
        if is_summary:
            request = storage.summary_request(request)
        outgoing = await self._in_upstream_api(request, stored.recalled_count)
        outgoing.is_summary = is_summary
        if is_held_here and (previous := incoming.json.get("previous_response_id")):
            outgoing.echo["previous_response_id"] = previous
        return outgoing

    async def _in_upstream_api(self, request: Json, recalled_count: int = 0) -> UpstreamRequest:
        incoming, api = self.incoming, self.api
        # The survey has not seen what came from the store.
        if incoming.facts.survey.may_have_mends or incoming.facts.survey.involves_storage:
            request = without_mends(incoming.api.view, request)
        request = self.with_upstream_model(request)
        if api is not incoming.api:
            return await self._translated(request, recalled_count)
        if api.with_function_tools and self.quirks.function_tools_only:
            flat = api.with_function_tools(request, self.quirks.hosted_tools == "keep")
            return UpstreamRequest(incoming.payload.changed_to(flat.request), flat.aliases, flat.echo, flat.dropped)
        return UpstreamRequest(incoming.payload.changed_to(request))

    async def _translated(self, request: Json, recalled_count: int) -> UpstreamRequest:
        api = self.api
        conversation = self.incoming.api.decode(request, recalled_count)
        fit_to(conversation, rewrites_for(api, self.quirks).quirks)
        if not api.signs_reasoning:
            return translated(conversation, api)
        digests = prefixes(conversation) if binds_its_signatures(conversation.model) else []
        await self.memory.restore_reasoning(conversation, api, digests)
        outgoing = translated(conversation, api)
        outgoing.prefix = digests[-1] if digests else ""
        return outgoing
