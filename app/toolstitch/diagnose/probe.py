"""Run a few small tool loops against a provider, and work out the quirks that it needs."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from toolstitch.apis.registry import APIS, DEFAULT_API
from toolstitch.base.errors import Origin, ToolstitchError, quoted
from toolstitch.base.jsonio import Json, as_str, dicts, dumps, without
from toolstitch.config.model import Config
from toolstitch.diagnose.wording import counted
from toolstitch.memory.turn_memory import TurnMemory
from toolstitch.model.api import Api
from toolstitch.model.events import LENGTH
from toolstitch.model.rules import Rule
from toolstitch.providers.cure_kinds import HISTORY_GUESSES, LIMIT_NAME_GUESS, TOOL_GUESSES
from toolstitch.providers.cures import Cure
from toolstitch.providers.quirks import Quirks
from toolstitch.proxy.client import Client, Request
from toolstitch.proxy.proxy import Proxy
from toolstitch.turns.attempt import Attempt
from toolstitch.upstream.headers import JSON_TYPE, Headers
from toolstitch.upstream.provider import Provider

_PAUSES = (1.0, 4.0)
_SECONDS_PER_REQUEST = 300
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 15
_NOT_IMPLEMENTED = 501


class InconclusiveError(Exception):
    """The provider was busy or failing, which says nothing about the quirks that it needs."""


@dataclass(slots=True)
class Reply:
    """What came of one of the probe's requests."""

    # The HTTP status; 0 if none came.
    status: int
    attempt: Attempt
    # For a Chat request, the assistant's message.
    message: Json
    error: ToolstitchError | None
    # What the proxy learnt from its refusals.
    cures: list[Cure]

    @property
    def calls(self) -> list[Json]:
        return dicts(self.message.get("tool_calls"))

    @property
    def was_refused(self) -> bool:
        """Whether the provider rejected the request. A bad tool call does not count."""
        return self.error is not None and self.error.origin is not Origin.MODEL

    @property
    def was_cut(self) -> bool:
        """Whether the cap struck in the reasoning or in a call. A model that wrote prose was not about to call."""
        attempt = self.attempt
        return attempt.reader.cut_by(0) == LENGTH and (bool(attempt.reader.calls) or not attempt.has_text)

    @property
    def is_an_accident(self) -> bool:
        error = self.error
        if error is None or self.status == _NOT_IMPLEMENTED:
            return False
        if not self.status or self.status in (408, 429) or self.status >= 500:
            return True
        if error.upstream_fields is None:
            return str(error.code) == "upstream_truncated"
        # A stream that began well may report either too.
        return error.origin is Origin.UPSTREAM and (error.status == 429 or error.status >= 500)

    def __str__(self) -> str:
        if self.error:
            kind = self.status if self.status >= 300 else "error"
            return f"{kind}: {self.error.message[:300]}"
        if self.calls:
            return counted(len(self.calls), "call")
        text = as_str(self.message.get("content")).strip()
        said = f"it said {quoted(text, 200)}" if text else "no text either"
        return f"{'a call written as text' if self.attempt.has_leaked_call() else 'no call'}; {said}"


class _NoClient(Client):
    """A `Client` that throws the reply away, since the probe reads only the report."""

    async def start(self, status: int, headers: Headers) -> None: ...

    async def write(self, data: bytes, *, last: bool = False) -> None: ...

    async def wait_until_gone(self) -> None:
        await asyncio.Event().wait()


class Sender:
    """Sends one of the probe's requests through a proxy, and again if its failure was an accident."""

    def __init__(self, upstream: Provider, progress: Callable[[str], None]) -> None:
        self._upstream = upstream
        self._progress = progress

    async def send(self, api: Api, request: Json, quirks: Quirks, earlier: Reply | None = None) -> Reply:
        """With these quirks and no others, having remembered the turn `earlier`."""
        pauses = list(_PAUSES)
        while (reply := await self._patiently(api, request, quirks, earlier)).is_an_accident:
            if reply.error and reply.error.code == "upstream_unreachable" and not pauses:
                raise reply.error
            if not pauses:
                raise InconclusiveError(str(reply))
            self._progress(f"  {reply}; sending it again ...")
            await asyncio.sleep(pauses.pop(0))
        return reply

    async def _patiently(self, api: Api, request: Json, quirks: Quirks, earlier: Reply | None) -> Reply:
        ticker = asyncio.create_task(self._show_life())
        try:
            async with asyncio.timeout(_SECONDS_PER_REQUEST):
                return await self._serve(api, request, quirks, earlier)
        except TimeoutError:
            raise InconclusiveError(f"no whole reply in {_SECONDS_PER_REQUEST} s; try a lower --max-tokens") from None
        finally:
            ticker.cancel()

    async def _show_life(self) -> None:
        started = time.monotonic()
        while True:
            await asyncio.sleep(_SECONDS_BETWEEN_SIGNS_OF_LIFE)
            self._progress(f"  waiting, {time.monotonic() - started:.0f} s so far ...")

    async def _serve(self, api: Api, request: Json, quirks: Quirks, earlier: Reply | None) -> Reply:
        upstream = self._upstream
        proxy = Proxy(self._config_with(quirks), lambda _: upstream.transport)
        # The probe says what it finds in its own words, and not in a log.
        proxy.observers.clear()
        proxy.lessons.is_logged = False
        provider = proxy.routes.upstreams[upstream.name]
        provider.hinted_text_calls = True
        if earlier:
            await TurnMemory(proxy.store, upstream.name, b"").remember(earlier.attempt, provider.settings.quirks)
        path = f"/{upstream.name}/v1/{api.path}".encode()
        report = await proxy.serve(Request("POST", path, b"", [JSON_TYPE], dumps(request)), _NoClient())
        if report.final_attempt is None:
            assert report.failure
            raise report.failure
        cures = [lesson.cure for lesson in await proxy.lessons.recall(provider, request["model"])]
        return Reply(report.upstream_status, report.final_attempt, report.result or {}, report.failure, cures)

    def _config_with(self, quirks: Quirks) -> Config:
        settings = self._upstream.settings
        # The probe has a time limit of its own.
        never = dict.fromkeys(("headers", "idle", "heartbeat", "patience"), 2 * _SECONDS_PER_REQUEST)
        changes = {
            # A second attempt would hide the faults that the probe is looking for.
            "quirks": quirks.overlaid(Quirks(retries=0)),
            "model_quirks": {},
            "profile": settings.profile or "none",
            "fallback": [],
            "timeouts": settings.timeouts.model_copy(update=never),
        }
        return Config.model_construct(upstreams={self._upstream.name: settings.model_copy(update=changes)})


_CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
_TOOLS = [
    {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}
    for name, description, parameters in (
        ("get_weather", "Get the weather in one city.", _CITY),
        ("get_time", "Get the time.", {"type": "object", "properties": {}}),
    )
]
_GREETING = "Say OK."
_PARALLEL = "Call get_weather for Paris and for Tokyo, both at once."
_NO_ARGUMENTS = "Call get_time."
# In the order in which one is preferred.
_APIS = tuple(dict.fromkeys((DEFAULT_API.name, *APIS)))
# No quirk helps with these, and trying on would only spend requests.
_HOPELESS_STATUSES = (401, 402, 403, 404)


class Probe:
    """Finds a provider's quirks by a Chat client's tool loops, which the proxy carries to any API."""

    def __init__(self, upstream: Provider, model: str, max_tokens: int, progress: Callable[[str], None]) -> None:
        self.quirks: Json = {}
        self.repairs: dict[Rule, None] = {}
        # What no quirk could put right, and what could not be found out.
        self.problems: list[str] = []
        self._given = upstream.rules_for(model)[0]
        self._sender = Sender(upstream, progress)
        self._model = model
        self._max_tokens = max_tokens
        self._progress = progress

    async def run(self) -> None:
        await self._choose_the_api()
        answered: list[tuple[str, Reply]] = []
        for title, prompt in (("parallel calls", _PARALLEL), ("a call with no arguments", _NO_ARGUMENTS)):
            with self._step(f"Asking for {title}"):
                if (reply := await self._first_turn(title, prompt)).calls:
                    answered.append((prompt, reply))
        if answered:
            with self._step("Sending the results back, as a client that drops vendor fields"):
                await self._second_turn(*answered[0])

    @contextmanager
    def _step(self, title: str) -> Iterator[None]:
        self._progress(f"{title} ...")
        try:
            yield
        except InconclusiveError as error:
            self._progress(f"  {error}")
            self.problems.append(f"{title}: {error}. No quirk follows from that; probe again later.")

    async def _choose_the_api(self) -> None:
        apis = [APIS[name] for name in _APIS if self._given.api in (None, name)]
        # By API: whether its route works. One that may be failing only now is left out.
        works: dict[str, bool] = {}
        failures = []
        for api in apis:
            self._progress(f"Looking for the route /{api.path} ...")
            try:
                reply = await self._greet(api)
            except InconclusiveError as error:
                outcome = f"cannot tell ({error})"
            else:
                works[api.name] = reply.error is None
                outcome = f"it fails ({reply})" if reply.error else "it answers"
            self._progress(f"  {outcome}")
            failures.append(f"/{api.path}: {outcome}")
        working = [name for name in works if works[name]]
        if not working or apis[0].name not in works:
            advice = f" To probe the route that answers, add --quirk api={working[0]}." if working else ""
            raise ToolstitchError("upstream_invalid", f"No tool loop was run. {failures[0]}.{advice}")
        if self._given.api or "api" in self.quirks:
            return
        is_the_only_one = len(working) == 1 and len(works) == len(apis)
        if is_the_only_one or not works[DEFAULT_API.name]:
            self.quirks["api"] = working[0]
        elif works.get("responses") is False and self._given.responses == "auto":
            self.quirks["responses"] = "bridge"

    async def _greet(self, api: Api) -> Reply:
        request: Json = {"model": self._model, "stream": True}
        request[api.history_key] = [{"role": "user", "content": _GREETING}]
        request[api.max_tokens_key] = self._max_tokens
        native: Json = {"api": api.name, "tools_by_prompt": False}
        reply = await self._sender.send(api, request, self._quirks_with(native))
        self._pin(reply.cures)
        if api is not DEFAULT_API or reply.status not in (400, 422):
            return reply
        # The probe's own cap may be what it refuses.
        renamed = {"rename_params": {**self._given.rename_params, **LIMIT_NAME_GUESS["rename_params"]}}
        second = await self._sender.send(api, request, self._quirks_with({**native, **renamed}))
        if second.error:
            return reply
        self.quirks.update(renamed)
        return second

    async def _first_turn(self, title: str, prompt: str) -> Reply:
        messages = [{"role": "user", "content": prompt}]
        reply = first = await self._ask(messages, {})
        self._progress(f"  {reply}")
        for remedy in self._remedies_for(first):
            self._progress(f"  trying {_shown(remedy)} ...")
            reply = await self._ask(messages, remedy)
            self._progress(f"  {reply}")
            if reply.calls:
                await self._keep_if_needed(remedy, messages, first)
                break
        if not reply.calls:
            advice = f" It was cut at {self._max_tokens} tokens; raise --max-tokens." if first.was_cut else ""
            self.problems.append(f"Asked for {title}: {str(first).rstrip('.')}.{advice}")
        return reply

    def _remedies_for(self, reply: Reply) -> list[Json]:
        if reply.calls or reply.was_cut:
            return []
        if reply.attempt.has_leaked_call():
            return [{"text_calls": True}]
        if reply.error and reply.error.remedy:
            return [reply.error.remedy]
        quirks = self._quirks_with({})
        changed = ((guess, self._quirks_with(guess)) for guess in TOOL_GUESSES)
        return [guess for guess, new in changed if dict(new) != dict(quirks) and not new.without_effect()]

    async def _keep_if_needed(self, remedy: Json, messages: list[Json], failed: Reply) -> None:
        """A model that gave no call may just as well give one the next time, with no quirk."""
        if failed.error is None and not failed.attempt.has_leaked_call():
            self._progress("  trying once more without it ...")
            reply = await self._ask(messages, {})
            self._progress(f"  {reply}")
            if reply.calls:
                return
        self.quirks.update(remedy)

    async def _second_turn(self, prompt: str, earlier: Reply) -> None:
        calls = [{key: call[key] for key in ("id", "type", "function") if key in call} for call in earlier.calls]
        results = [{"role": "tool", "tool_call_id": call["id"], "content": "Sunny, at noon."} for call in calls]
        assistant = {"role": "assistant", "content": earlier.message["content"], "tool_calls": calls}
        messages = [{"role": "user", "content": prompt}, assistant, *results]

        async def is_accepted(trial: Json) -> bool:
            return not (await self._ask(messages, trial, earlier)).was_refused

        first = await self._ask(messages, {}, earlier)
        if not first.was_refused:
            self._progress("  accepted")
            return
        # Try everything at once, then take away whatever is not needed.
        self._progress(f"  {first}; looking for the quirks that help ...")
        for needed in HISTORY_GUESSES:
            if await is_accepted(needed):
                break
        else:
            self.problems.append(f"The second turn fails with every quirk: {str(first).rstrip('.')}.")
            return
        for key in list(needed):
            fewer = without(needed, key)
            if await is_accepted(fewer):
                needed = fewer
        self._progress(f"  accepted with {_shown(needed) or 'no change, on a later try'}")
        self.quirks.update(needed)

    async def _ask(self, messages: list[Json], trial: Json, earlier: Reply | None = None) -> Reply:
        request = {"model": self._model, "stream": True, "max_tokens": self._max_tokens}
        quirks = self._quirks_with(trial)
        reply = await self._sender.send(
            DEFAULT_API, {**request, "tools": _TOOLS, "messages": messages}, quirks, earlier
        )
        if reply.error and reply.status in _HOPELESS_STATUSES:
            raise ToolstitchError(reply.error.code, f"The provider answered {reply}")
        self._pin(reply.cures)
        if quirks.upstream_streaming:
            self.repairs.update({rule: None for rule, _ in reply.attempt.repairs.entries})
        return reply

    def _pin(self, cures: list[Cure]) -> None:
        """Take over what the proxy has learnt, as far as quirks can say it."""
        for cure in cures:
            pinned = cure.pinned(self._quirks_with({}))
            self._progress(f"  refused at first, and cured by {_shown(pinned) or 'a change that needs no quirk'}")
            found = Quirks(**self.quirks).overlaid(Quirks(**pinned))
            self.quirks = found.model_dump(mode="json", exclude_unset=True)

    def _quirks_with(self, trial: Json) -> Quirks:
        return self._given.overlaid(Quirks(**{**self.quirks, **trial}))


def as_flags(quirks: Json) -> list[str]:
    """Each as the value of one `--quirk`."""
    return [f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in quirks.items()]


def _shown(quirks: Json) -> str:
    return ", ".join(as_flags(quirks))
