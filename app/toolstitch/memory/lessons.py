"""The cures that have worked for each upstream and model. Workers and replicas share them through the store."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from pydantic import TypeAdapter

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import as_list
from toolstitch.providers.cures import Cure
from toolstitch.providers.edits import EDITS
from toolstitch.report.log import log
from toolstitch.store.memory import MemoryStore
from toolstitch.store.scoped import ScopedStore, Store
from toolstitch.upstream.provider import Provider

LESSON_SECONDS = 3600
MOST_LESSONS = 32
_MOST_MODELS = 256
_LARGEST_LESSON = 4096
_SECONDS_BETWEEN_READS = 10
_SECONDS_FOR_THE_STORE = 0.25
_is_a_plain_name = re.compile(r"[\w.:/@-]{1,128}", re.ASCII).fullmatch

# An upstream, and a model.
_Key = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Lesson:
    """A cure that has worked."""

    cure: Cure
    expires_at: float
    # A digest of the credential, if the cure is for that key alone or holds a measure of that client's prompt.
    client: str = ""

    def is_for(self, client: str) -> bool:
        return self.client == client or not self.cure.is_for_one_key

    def cure_for(self, client: str) -> Cure:
        """One client's prompt says nothing of another's, so others get only the window."""
        if self.client in ("", client):
            return self.cure
        return replace(self.cure, values={"window": self.cure.values.get("window")})


class Lessons:
    """What one process knows. It outlives a reload, and goes on by itself while the store is down."""

    def __init__(self, store: Store, now: Callable[[], float] = time.time) -> None:
        # A plain MemoryStore has no other user. The in-process clients share one of a subclass.
        self._is_shared = type(store) is not MemoryStore
        # Whether there may be anything to recall. Until then, a turn need not ask.
        self.is_in_use = self._is_shared
        self.is_logged = True
        self._store = store
        self._now = now
        self._known: dict[_Key, list[Lesson]] = {}
        self._read_at: dict[_Key, float] = {}
        self._told: dict[str, None] = {}

    async def recall(self, provider: Provider, model: str) -> list[Lesson]:
        """The lessons for a model, in the order in which they apply. The store is read only every few seconds."""
        key = _key(provider, model)
        if self._is_shared and self._now() >= self._read_at.get(key, 0) + _SECONDS_BETWEEN_READS:
            await self._read(key)
        return self._current(key)

    def known_of(self, provider: Provider) -> dict[str, list[Lesson]]:
        """What this process knows of an upstream, by model. The store is not read."""
        upstream, _ = _key(provider, "")
        return {model: self._current((name, model)) for name, model in self._known if name == upstream}

    async def keep(
        self, provider: Provider, model: str, cures: Sequence[Cure], client: str = "", stale: Sequence[Cure] = ()
    ) -> None:
        """Remember cures that have worked, after a refusal or otherwise, and forget those that are `stale`."""
        key = _key(provider, model)
        if self._is_shared:
            await self._read(key)
        cures = [cure for cure in cures if cure.is_lasting and len(repr(cure)) <= _LARGEST_LESSON]
        replaced = {cure.subject for cure in (*cures, *stale)}
        lessons = [
            lesson for lesson in self._current(key) if not (lesson.cure.subject in replaced and lesson.is_for(client))
        ]
        for cure in cures:
            is_personal = cure.is_for_one_key or cure.edit == "fit_window"
            lessons.append(Lesson(cure, self._now() + LESSON_SECONDS, client if is_personal else ""))
            if self.is_logged:
                self._tell(provider, model, cure)
        self._note(key, lessons)
        self.is_in_use = True
        if self._is_shared:
            with suppress(ToolstitchError, TimeoutError):
                async with asyncio.timeout(_SECONDS_FOR_THE_STORE):
                    await self._entries(key).set({f"lessons:{model}": list(map(asdict, self._current(key)))})

    def _current(self, key: _Key) -> list[Lesson]:
        now = self._now()
        return [lesson for lesson in self._known.get(key, ()) if lesson.expires_at > now]

    def _note(self, key: _Key, lessons: list[Lesson]) -> None:
        self._known.pop(key, None)
        if lessons:
            self._known[key] = lessons[-MOST_LESSONS:]
            _trim(self._known)

    def _entries(self, key: _Key) -> ScopedStore:
        return ScopedStore(self._store, key[0], b"")

    async def _read(self, key: _Key) -> None:
        """Take the store's lessons. It logs its own outage, and a slow one must not hold up a request."""
        self._read_at[key] = self._now()
        _trim(self._read_at)
        with suppress(ToolstitchError, TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_THE_STORE):
                (stored,) = await self._entries(key).get([f"lessons:{key[1]}"])
            if stored is not None:
                self._note(key, [lesson for entry in as_list(stored) if (lesson := _lesson_in(entry))])

    def _tell(self, provider: Provider, model: str, cure: Cure) -> None:
        shown = model if _is_a_plain_name(model) else "MODEL"
        message = f"learnt the cure {cure.kind} for {shown}"
        if cure.quirks:
            pinned = {"model_quirks": {shown: cure.pinned(provider.rules_for(model)[0])}}
            message += f"; to pin it for all its requests, give the upstream {provider.name} {json.dumps(pinned)}"
        else:
            what = {"window": cure.values["window"]} if cure.edit == "fit_window" else cure.values
            change = {cure.edit: what} if cure.edit else {"drop_beta_flags": cure.betas}
            message += f", which needs no setting: {json.dumps(change)}"
        if (told := f"{provider.name} {message}") not in self._told:
            self._told[told] = None
            _trim(self._told)
            log(logging.WARNING, message, upstream=provider.name, cure=cure.kind)


_LESSON = TypeAdapter(Lesson)


def _lesson_in(entry: object) -> Lesson | None:
    """None for one that is damaged, or from a later release."""
    with suppress(ValueError):
        lesson = _LESSON.validate_python(entry)
        cure = lesson.cure
        if cure.layer and cure.edit in ("", *EDITS) and re.fullmatch("[a-z-]{1,32}", cure.kind):
            return lesson
    return None


def _key(provider: Provider, model: str) -> _Key:
    """Another address, or another server behind it, has other faults."""
    return f"{provider.name} {provider.settings.base_url} {provider.settings.profile}", model


def _trim(entries: dict[Any, Any]) -> None:
    while len(entries) > _MOST_MODELS:
        entries.pop(next(iter(entries)), None)
