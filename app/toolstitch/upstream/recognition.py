"""Tell which self-hosted server is behind a base URL, and notice when another has taken its place.

The model list decides, since a gateway relays the headers and fingerprints of whichever server answered. Fingerprints
decide only where the list says nothing. A change in the headers is a reason to ask for the list again.
"""

import asyncio
import math
import re
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import NamedTuple

import httpx

from toolstitch.base.jsonio import Json, as_dict, as_str
from toolstitch.upstream.transport import Body, Shortcut

# The longest that a request waits for the list. A later answer serves the requests after it.
MOMENT = 1.0
# How long an answer is trusted. A known server is near, and another may be started in its place.
_KNOWN_SECONDS = 60
_UNKNOWN_SECONDS = 600
# After no clear answer, doubled each time; and the least between two looks that refusals cause.
_SOON_SECONDS = 15
_MOST_SOFTWARE = 16
_NO_LIST_STATUSES = (404, 405, 501)

_PROFILES_BY_OWNER = {
    "llamacpp": "llamacpp",
    "vllm": "vllm",
    "sglang": "sglang",
    "library": "ollama",
    "organization_owner": "lmstudio",
}
_FINGERPRINTS = {
    "llamacpp": re.compile(r"b\d+-[0-9a-f]{7,}"),
    "ollama": re.compile(r"fp_ollama"),
    "vllm": re.compile(r"vllm-\d.*"),
    "mlx": re.compile(r"\d+\.\d+\.\d+-\d+\.\d+\.\d+[^-]*-(?:macOS|Linux)-.*"),
}
_find_fingerprint = re.compile(rb'"system_fingerprint":\s*"([^"]{1,200})"').search

# A reply's `Server` and `X-Powered-By`.
Software = tuple[bytes, bytes]


class Listing(NamedTuple):
    """An upstream's answer to GET /models."""

    # 0 if there was no whole reply.
    status: int
    # None if the reply is no list.
    models: list[Json] | None = None
    software: Software = (b"", b"")
    is_reachable: bool = True


def window_in(model: Json) -> int | None:
    """The context window that an entry of a model list states. llama.cpp's `n_ctx_train` is not the running size."""
    stated = model.get("max_model_len") or as_dict(model.get("meta")).get("n_ctx")
    return stated if type(stated) is int and stated > 0 else None


def profile_in(listing: Listing) -> str | None:
    """The profile that an answer points to: empty for a gateway or another server, and None if it does not tell."""
    server = listing.software[0].decode("latin-1")
    by_header = "llamacpp" if server == "llama.cpp" else None
    if not listing.models:
        # What has no GET at all is none of these servers, nor a plain relay to one.
        return "" if listing.status == httpx.codes.NOT_IMPLEMENTED else by_header
    profiles = {_profile_of(model, server) for model in listing.models}
    if len(profiles) > 1:
        return ""
    profile = profiles.pop()
    return profile or by_header or profile


def _profile_of(model: Json, server: str) -> str | None:
    name, owner = as_str(model.get("id")), as_str(model.get("owned_by"))
    if "owned_by" not in model:
        runs_on_plain_python = server.startswith("BaseHTTP/") and model.get("object") == "model"
        return "mlx" if runs_on_plain_python or "mlx" in name.lower() else None
    if owner in _PROFILES_BY_OWNER:
        return _PROFILES_BY_OWNER[owner]
    # Ollama's owner is the namespace, as in `someone/name:tag`. Other hosts do that too, but have no tags.
    *namespaces, last = name.split("/")
    if namespaces[-1:] == [owner]:
        return "ollama" if ":" in last else None
    return ""


class _Fingerprinted(Body):
    """A reply's body, searched for its fingerprint as it passes. That is told once, and is empty if there was none."""

    def __init__(self, inner: Body, tell: Callable[[str], None]) -> None:
        self._inner = inner
        self._tell: Callable[[str], None] | None = tell
        self._tail = b""

    async def __anext__(self) -> bytes:
        data = await anext(self._inner)
        self._search(data)
        return data

    def offer_reads(self, shortcut: Shortcut | None) -> None:
        def searching(data: bytes) -> bool:
            assert shortcut
            if is_taken := shortcut(data):
                self._search(data)
            return is_taken

        self._inner.offer_reads(searching if shortcut else None)

    async def aclose(self) -> None:
        if self._tell and self._tail:
            self._tell("")
        await self._inner.aclose()

    def _search(self, data: bytes) -> None:
        if self._tell is None:
            return
        if found := _find_fingerprint(self._tail + data):
            tell, self._tell = self._tell, None
            tell(found[1].decode("latin-1"))
        self._tail = (self._tail + data)[-256:]


class Recogniser:
    """What is known of one upstream's server, and when to look at it again. It calls `on_change` with a new profile."""

    def __init__(self, on_change: Callable[[str], None]) -> None:
        self.profile = ""
        self.due_at = -math.inf
        # That of the last reply. The caller checks these two, so that a reply like the last costs nothing here.
        self.software: Software = (b"", b"")
        self.wants_fingerprints = False
        self._on_change = on_change
        self._listing = Listing(0)
        self._looked_at = -math.inf
        self._pause = _SOON_SECONDS
        self._look: asyncio.Task[None] | None = None
        # What has led to a look already, since a gateway's replies differ for ever.
        self._seen: set[Software] = set()
        self._fingerprinted: set[str] = set()

    def go_on_from(self, earlier: "Recogniser") -> None:
        """Start with what was found before a reload."""
        self.profile, self._listing = earlier.profile, earlier._listing
        self._fingerprinted = set(earlier._fingerprinted)

    async def look(self, ask: Callable[[], Coroutine[None, None, Listing]], is_for_a_request: bool) -> None:
        """Ask for the list, unless that is under way, and wait until a moment after it was asked for."""
        if self._look is None or self._look.done():
            self._looked_at = time.monotonic()
            self._look = asyncio.create_task(self._ask(ask, is_for_a_request))
        if (left := self._looked_at + MOMENT - time.monotonic()) > 0:
            await asyncio.wait([self._look], timeout=left)

    async def close(self) -> None:
        if self._look and self._look.cancel():
            with suppress(asyncio.CancelledError):
                await self._look

    def note_outage(self) -> None:
        """Nothing listens, so whatever listens next may be another server."""
        self.due_at = -math.inf

    def note_refusal(self) -> None:
        self.due_at = min(self.due_at, self._looked_at + _SOON_SECONDS)

    def note_software(self, software: Software) -> None:
        self.software = software
        if software not in self._seen and len(self._seen) < _MOST_SOFTWARE:
            self._seen.add(software)
            self.due_at = -math.inf

    def read_fingerprint(self, body: Body) -> Body:
        """The same body, which takes note of its fingerprint once its reader gets to it."""
        return _Fingerprinted(body, self._note_fingerprint)

    def _note_fingerprint(self, fingerprint: str) -> None:
        self._fingerprinted.add(next((name for name, form in _FINGERPRINTS.items() if form.fullmatch(fingerprint)), ""))
        self._decide()

    async def _ask(self, ask: Callable[[], Coroutine[None, None, Listing]], is_for_a_request: bool) -> None:
        listing = await ask()
        if not listing.is_reachable:
            self._fingerprinted.clear()
            return
        is_clear = bool(listing.models) or listing.status in _NO_LIST_STATUSES
        is_other_software = bool(listing.status) and listing.software != self._listing.software
        if is_other_software:
            self._fingerprinted.clear()
        if is_clear or is_other_software:
            self._listing, self.software = listing, listing.software
        self._decide()
        if is_clear:
            self._pause = _SOON_SECONDS
            is_near = self.profile and time.monotonic() < self._looked_at + MOMENT
            self.due_at = time.monotonic() + (_KNOWN_SECONDS if is_near else _UNKNOWN_SECONDS)
        # An error at start-up leaves it due: the first request may bring a key, or find the model loaded.
        elif is_for_a_request or listing.status < 400:
            self.due_at = time.monotonic() + self._pause
            self._pause = min(2 * self._pause, _UNKNOWN_SECONDS)

    def _decide(self) -> None:
        profile = profile_in(self._listing)
        # Replies from several servers mean a gateway, and then no later one can change the answer.
        self.wants_fingerprints = profile is None and len(self._fingerprinted) < 2 and "" not in self._fingerprinted
        if profile is None:
            profile = next(iter(self._fingerprinted), "") if self.wants_fingerprints else ""
        if profile != self.profile:
            self.profile = profile
            self._seen.clear()
            self._on_change(profile)
