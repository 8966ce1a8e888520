"""One turn's cures at one upstream: those that were learnt before, and the search for more after a refusal."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache

from toolstitch.apis.registry import APIS
from toolstitch.base.errors import Origin, ToolstitchError
from toolstitch.base.jsonio import Json, dumps
from toolstitch.base.upstream_errors import status_error
from toolstitch.memory.lessons import Lesson, Lessons
from toolstitch.model.api import Payload
from toolstitch.model.conversation import Entry
from toolstitch.providers.cure_kinds import cures_for, may_be_cured
from toolstitch.providers.cures import Cure, has_all
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.refusals import Refused, is_a_key, words_in
from toolstitch.proxy.leg import Leg
from toolstitch.proxy.remedies import Refusal
from toolstitch.proxy.routing import refers_to_history, shows_no_route
from toolstitch.upstream.headers import Headers

MOST_TRIES = 8
_BETA = b"anthropic-beta"
Cures = tuple[Cure, ...]
# A lesson gives every request the same quirks, and so the same rewrites.
_overlaid = lru_cache(maxsize=256)(Quirks.overlaid)


async def learn_to_read_text(lessons: Lessons, leg: Leg) -> None:
    """Remember that the server has no parser for this model's calls."""
    if leg.quirks.learn:
        cure = Cure("text-calls", leg.api.name, {"text_calls": True})
        await lessons.keep(leg.provider, leg.alias or leg.incoming.model, [cure])


@dataclass(slots=True)
class _Search:
    """The latest refusal that was news, with what is left to try for it."""

    refusal: Refusal
    refused: Refused
    # Those that the refused request had.
    cures: Cures
    untried: list[Cures]


class Learner:
    """Applies cures to one upstream's requests, and finds the next to try when one is refused."""

    def __init__(self, lessons: Lessons, leg: Leg, headers: Headers) -> None:
        # The kinds of those that changed the latest request.
        self.applied: list[str] = []
        self._lessons = lessons
        # As the configuration has it.
        self._leg = leg
        self._model = leg.alias or leg.incoming.model
        self._client = hashlib.sha256(leg.incoming.identity).hexdigest()[:16]
        flags = b",".join(value for name, value in headers if name == _BETA).decode("latin-1").split(",")
        self._betas = tuple(filter(is_a_key, map(str.strip, flags)))
        self._cures: Cures = ()
        # Those that were recalled, or have been kept.
        self._proven: Cures = ()
        self._search: _Search | None = None
        self._sent: Payload | None = None
        self._tried: set[int] = set()
        self._tries = 0

    def begin_with(self, lessons: list[Lesson]) -> Leg:
        """The leg to begin with: one with the lessons that this request has the features for."""
        incoming = self._leg.incoming
        cures = [lesson.cure_for(self._client) for lesson in lessons if lesson.is_for(self._client)]
        fitting = (cure for cure in cures if has_all(cure.if_asked, incoming.api.view, incoming.json))
        self._cures = self._proven = tuple(filter(self._is_allowed, fitting))
        return self._leg_with(self._cures)

    def cured(self, leg: Leg, finished: Payload) -> Payload:
        """A finished request with the cures. One that needs none keeps its bytes."""
        request, self.applied = self._applied(self._cures, leg, finished.json)
        self._sent = finished.changed_to(request)
        return self._sent

    def cured_headers(self, headers: Headers) -> Headers:
        kept = self._betas_with(self._cures)
        if kept == self._betas:
            return headers
        others = [pair for pair in headers if pair[0] != _BETA]
        return [*others, (_BETA, ",".join(kept).encode())] if kept and others != headers else others

    async def next_leg(self, refusal: Refusal, leg: Leg, feedback: Sequence[Entry]) -> Leg | None:
        """The leg with the next cure to try, now that `leg` was refused. None if there is none."""
        if not any(cure.is_a_route for cure in self._cures):
            self._leg = replace(self._leg, apis=leg.apis)
        with suppress(RecursionError):
            # A learner that was made after the request went up has not seen it.
            self._sent = self._sent or await leg.finish(await leg.prepare(), feedback)
            self._tried.add(self._fingerprint(leg, self._sent.json, self._cures))
            search = self._search = self._search_after(refusal, leg, self._sent.json, bool(feedback))
            while search.untried and self._tries < MOST_TRIES:
                cures = search.untried.pop(0)
                if await self._makes_a_new_request(cures, feedback):
                    self._cures = cures
                    self._tries += 1
                    return self._leg_with(cures)
            # A later attempt may pass, which must not count for a cure that did not help.
            self._cures = search.cures
        return None

    def refusal_to_relay(self, last: Refusal) -> Refusal:
        """What the client is told when no cure has helped. What a wrong cure ran into would only mislead it."""
        return self._search.refusal if self._search else last

    async def note_success(self) -> None:
        """The upstream has taken the request, so its cures are kept."""
        if self._search:
            new = [cure for cure in self._cures if cure not in self._proven]
            stale = [cure for cure in self._proven if cure not in self._cures]
            self._proven, self._search = self._cures, None
            await self._lessons.keep(self._leg.provider, self._model, new, self._client, stale)

    def _search_after(self, refusal: Refusal, leg: Leg, sent: Json, has_feedback: bool) -> _Search:
        incoming, earlier = leg.incoming, self._search
        words, betas = words_in(refusal.body), self._betas_with(self._cures)
        refused = Refused(refusal.status, words, leg.api, sent, incoming.api, incoming.json, betas, has_feedback)
        if earlier and words == earlier.refused.words:
            return earlier
        if earlier and refused.without_incidentals().words == earlier.refused.without_incidentals().words:
            # The last cure may only have moved the fault. If it is needed, a later request will show that.
            self._cures = tuple(
                each if each in earlier.cures else replace(each, is_lasting=False) for each in self._cures
            )
        is_the_models = status_error(refusal.status, refusal.body).origin is Origin.MODEL
        cures = [] if is_the_models else list(filter(self._is_allowed, cures_for(refused)))
        is_a_dead_end = not cures and shows_no_route(leg.api, refusal.status, refusal.body)
        if earlier and is_a_dead_end and leg.api is not earlier.refused.api:
            return earlier
        untried = [self._with(cure) for cure in cures]
        if self._proven and not is_the_models and may_be_cured(refused):
            # The server may have changed, and now refuse what it once asked for.
            untried.append(())
        return _Search(refusal, refused, self._cures, untried)

    def _with(self, cure: Cure) -> Cures:
        return (*(each for each in self._cures if each.subject != cure.subject), cure)

    def _is_allowed(self, cure: Cure) -> bool:
        leg = self._leg
        if cure.is_a_route and refers_to_history(leg.incoming) and not leg.holds_history(leg.api):
            # Only that route has the conversation.
            return False
        return not cure.overrules(leg.provider.settings.own_quirks(self._model))

    async def _makes_a_new_request(self, cures: Cures, feedback: Sequence[Entry]) -> bool:
        leg = self._leg_with(cures)
        try:
            request = (await leg.finish(await leg.prepare(), feedback)).json
        except ToolstitchError:
            # The other API cannot carry all of the request.
            return False
        return self._fingerprint(leg, self._applied(cures, leg, request)[0], cures) not in self._tried

    def _fingerprint(self, leg: Leg, request: Json, cures: Cures) -> int:
        return hash((leg.api.name, dumps(request), self._betas_with(cures)))

    def _leg_with(self, cures: Cures) -> Leg:
        leg = self._leg
        for cure in cures:
            if not cure.is_early or ("api" in cure.quirks and cure.api not in [api.name for api in leg.apis]):
                continue
            quirks = _overlaid(leg.quirks, cure.layer)
            names = quirks.upstream_apis(leg.incoming.api.name)
            apis = tuple(APIS[name] for name in names) if cure.is_a_route else leg.apis
            reads_text = leg.policy.text_calls or quirks.text_calls or quirks.tools_by_prompt
            leg = replace(leg, quirks=quirks, apis=apis, policy=replace(leg.policy, text_calls=reads_text))
        return leg

    def _applied(self, cures: Cures, leg: Leg, request: Json) -> tuple[Json, list[str]]:
        kinds = []
        for cure in cures:
            before, request = request, cure.applied(request, leg.api)
            if request is not before or cure.is_early or self._betas_with((cure,)) != self._betas:
                kinds.append(cure.kind)
        return request, list(dict.fromkeys(kinds))

    def _betas_with(self, cures: Cures) -> tuple[str, ...]:
        refused = {flag for cure in cures if set(cure.betas) <= set(self._betas) for flag in cure.betas}
        return tuple(flag for flag in self._betas if flag not in refused)
