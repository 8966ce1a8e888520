"""One upstream's part in an exchange: the request in its API and with its quirks, and what is remembered for it."""

import logging
from dataclasses import replace

from toolstitch.apis.chat import marks as chat_marks
from toolstitch.apis.chat.api import CHAT
from toolstitch.apis.messages.api import MESSAGES
from toolstitch.apis.messages.marks import with_thinking_that_fits, without_own_marks, without_void_state
from toolstitch.apis.responses.api import RESPONSES
from toolstitch.apis.responses.compaction import asks_for_compaction, summary_request
from toolstitch.base.jsonio import Json, as_str, dumps
from toolstitch.base.upstream_errors import tell_overflow_in_the_stream
from toolstitch.proxy.stored_responses import StoredResponses
from toolstitch.memory.turn_memory import Memory, prefixes
from toolstitch.model.api import Api
from toolstitch.model.conversation import Entry
from toolstitch.model.provenance import NOWHERE, binds_its_signatures, may_have_marks, scopes_of
from toolstitch.providers.adapt import adapt
from toolstitch.providers.carrying import fit_to
from toolstitch.providers.token_cap import with_token_cap
from toolstitch.providers.tool_names import with_plain_names
from toolstitch.providers.tool_prompt import with_tools_in_the_prompt
from toolstitch.proxy.plan import (
    UpstreamRequest,
    translated,
    with_function_tools_only,
    with_more_history,
    with_renamed_tools,
)
from toolstitch.proxy.request import TurnRequest
from toolstitch.proxy.routing import apis_to_try
from toolstitch.report.log import log
from toolstitch.store.scoped import Store
from toolstitch.turns.attempt import Attempt, ErrorFilter

_LONGEST_MODEL = 256


class Leg:
    def __init__(self, asked: TurnRequest, store: Store, is_stand_in: bool = False) -> None:
        self.asked = asked
        self.provider = asked.provider
        asked_model = as_str(asked.request.get("model"))[:_LONGEST_MODEL]
        self._alias = self.provider.alias_for(asked_model)
        self.quirks, self.policy = self.provider.rules_for(self._alias or asked_model)
        if asked.release:
            self.policy = replace(self.policy, release=asked.release)
        self.memory = Memory(store, self.provider.name, asked.identity)
        self.stored = StoredResponses(asked, self.quirks, store, is_stand_in)
        # The APIs to try, in order. One is left once the upstream has answered.
        self.apis = apis_to_try(asked.api, asked.request, self.provider, self.quirks)
        # By API: what the model was told when this request last failed.
        self.earlier_feedback: dict[str, list[Json]] = {}
        self._plan: UpstreamRequest | None = None

    async def plan(self) -> UpstreamRequest:
        if self._plan is None or self._plan.api is not self.apis[0]:
            plan = await self._plan_for(self.apis[0])
            request, new_names = with_plain_names(plan.request, plan.api.name, self.quirks)
            self._plan = with_renamed_tools(plan, request, new_names)
            self._plan.fallback = self.provider.name if self.asked.is_stranger else ""
            if self._alias:
                self._plan.echo["model"] = self.asked.request["model"]
        return self._plan

    def with_upstream_model(self, request: Json) -> Json:
        return {**request, "model": self._alias} if self._alias else request

    def error_filters(self, plan: UpstreamRequest) -> list[ErrorFilter]:
        filters: list[ErrorFilter] = []
        # No Chat client acts on the mark, so a Chat upstream's errors keep their bytes.
        if plan.api is not CHAT or self.asked.api is not CHAT:
            filters.append(self.asked.api.mark_overflow)
        if self.asked.api is RESPONSES and self.asked.misses_overflow_in_a_status:
            filters.append(tell_overflow_in_the_stream)
        if self.provider.hidden:
            filters.append(self.provider.hidden.redact_error)
        return filters

    async def request(self, plan: UpstreamRequest, appended: list[Entry]) -> tuple[Json, bytes]:
        """What goes up, as a value and as bytes."""
        items = [*self.earlier_feedback.get(plan.api.name, ()), *plan.api.encode_entries(appended)]
        plan.has_feedback = bool(items)
        request = with_token_cap(with_more_history(plan.api, plan.request, items), self.quirks.max_tokens)
        if self.quirks.tools_by_prompt:
            request = with_tools_in_the_prompt(request)
        request = await self.memory.with_provider_state(request, plan.api, self.quirks)
        request = adapt(request, plan.api.name, self.quirks)
        plan.hide_changes(request)
        # A request that nothing changed goes up byte for byte, or prompt caches would miss.
        return request, self.asked.body if request is self.asked.request else dumps(request)

    async def remember(self, attempt: Attempt, result: Json | None) -> None:
        """`result` is the reply as the client has it."""
        await self.memory.store_provider_state(attempt, self.quirks)
        if attempt.api is not CHAT and attempt.context.is_translated and attempt.context.provenance.scope != NOWHERE:
            await self.memory.store_reasoning(attempt.delivered(), self._plan.prefix if self._plan else "")
        if self.asked.api is RESPONSES and result is not None:
            await self.stored.remember(attempt, result)

    def hint_at_text_calls(self, attempt: Attempt) -> None:
        if not self.provider.hinted_text_calls and attempt.has_leaked_call():
            self.provider.hinted_text_calls = True
            hint = "a reply holds a tool call written as text; `--quirk text_calls=true` would recover it"
            log(logging.WARNING, hint, upstream=self.provider.name)

    async def _plan_for(self, api: Api) -> UpstreamRequest:
        if self.asked.api is RESPONSES:
            return await self._plan_with_stored_state(api)
        request = self.with_upstream_model(self.asked.request)
        if self.asked.is_stranger or may_have_marks(self.asked.body):
            request = self._without_void_state(request, api)
        if api is not self.asked.api:
            return await self._translated(request, api)
        return UpstreamRequest(api, request)

    def _without_void_state(self, request: Json, api: Api) -> Json:
        """A Chat or Messages request without our marks, the state that they void, and another upstream's state."""
        scopes = scopes_of(self.provider.name, self.asked.is_stranger)
        if self.asked.api is CHAT:
            return chat_marks.without_void_state(request, scopes)
        cleaned = without_void_state(request, scopes)
        if api is not MESSAGES:
            return cleaned
        cleaned = without_own_marks(cleaned)
        if cleaned is request or self.quirks.restores_reasoning:
            return cleaned
        return with_thinking_that_fits(cleaned, request)

    async def _plan_with_stored_state(self, api: Api) -> UpstreamRequest:
        asked = self.asked
        request = self.with_upstream_model(await self.stored.whole_request(api))
        is_held_here = self.stored.is_held_here(api)
        is_summary = asks_for_compaction(asked.request) and (is_held_here or asked.needs_summary)
        if is_summary:
            request = summary_request(request)
        if api is not RESPONSES:
            plan = await self._translated(request, api, self.stored.recalled_count)
        elif self.quirks.function_tools_only:
            plan = with_function_tools_only(request, keeps_hosted=self.quirks.hosted_tools == "keep")
        else:
            plan = UpstreamRequest(api, request)
        plan.is_summary = is_summary
        if is_held_here and (previous := asked.request.get("previous_response_id")):
            plan.echo["previous_response_id"] = previous
        return plan

    async def _translated(self, request: Json, api: Api, recalled: int = 0) -> UpstreamRequest:
        conversation = self.asked.api.decode(request, recalled)
        fit_to(conversation, self.quirks.on(api.name))
        if api is CHAT:
            # Chat providers differ in what they want back, so there the quirks decide.
            return translated(conversation, api)
        digests = prefixes(conversation) if binds_its_signatures(conversation.model) else []
        await self.memory.restore_reasoning(conversation, api.name, digests)
        plan = translated(conversation, api)
        plan.prefix = digests[-1] if digests else ""
        return plan
