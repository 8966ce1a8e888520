"""What `run` asks model servers before an agent starts: which one is there, its models, and a model's limits."""

import asyncio
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import httpx

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, dumps, object_in
from toolstitch.cli.environment import SDK_OF_API
from toolstitch.config.model import Limits, Upstream
from toolstitch.upstream.connections import transport_for
from toolstitch.upstream.headers import JSON_TYPE, UNCOMPRESSED, Headers
from toolstitch.upstream.provider import OWN_USER_AGENT, Provider
from toolstitch.upstream.recognition import Listing, profile_in, window_in

USUAL_PORTS = {11434: "Ollama", 1234: "LM Studio", 8080: "llama.cpp or MLX LM", 8000: "vLLM", 30000: "SGLang"}
_NEAR_SECONDS = 2
_ANSWER_SECONDS = 5
_LOADING_SECONDS = 120
_LARGEST_REPLY = 8 << 20
# As hosted providers state them.
_WINDOW_KEYS = ("context_length", "context_window", "max_context_length", "max_input_tokens")
_OUTPUT_KEYS = ("max_completion_tokens", "max_output_tokens")
_makes_no_text = re.compile(r"embed|rerank|whisper|\btts\b|\bbge-|minilm", re.IGNORECASE).search


class Sizes(NamedTuple):
    """A model's context window, and the most that it writes, in tokens."""

    window: int | None = None
    output: int | None = None


class ModelServer:
    """One upstream, and what it has said of its models."""

    def __init__(self, name: str, settings: Upstream) -> None:
        self.provider = Provider(name, settings, Limits(), transport_for(settings))
        self.listing = Listing(0)
        self._headers: Headers = [OWN_USER_AGENT, UNCOMPRESSED]
        self._is_like_anthropic = "anthropic" in (SDK_OF_API.get(settings.quirks.api or ""), settings.profile)
        if self._is_like_anthropic:
            self._headers.append((b"anthropic-version", b"2023-06-01"))

    @property
    def models(self) -> dict[str, Json]:
        return {name: model for model in self.listing.models or () if (name := as_str(model.get("id")))}

    @property
    def chat_models(self) -> list[str]:
        return [name for name in self.models if not _makes_no_text(name)]

    @property
    def profile(self) -> str:
        return self.provider.settings.profile or profile_in(self.listing) or ""

    @property
    def title(self) -> str:
        """Its address, without a query, which may hold a key."""
        return f"the upstream {self.provider.settings.base_url.partition('?')[0]}"

    @property
    def problem(self) -> str:
        """Why there is no model to choose."""
        return f"{self.title} {self._fault()}"

    def _fault(self) -> str:
        status = self.listing.status
        if not self.listing.is_reachable:
            return "cannot be reached"
        if status in (401, 403):
            if self.provider.secrets:
                return f"refused its key ({status})"
            return f"wants a key of its own ({status}); put that in TOOLSTITCH_API_KEY, or in a file's `api_key`"
        if self.listing.models is not None:
            return "lists no model that can chat"
        if not status:
            return "did not list its models in time"
        return f"answered {status} with no list of models" + ("" if "/v1" in self.title else " (most URLs end in /v1)")

    def lists(self, name: str) -> bool:
        # Ollama's default tag need not be typed.
        return any(model.get("id") in (name, f"{name}:latest") for model in self.listing.models or ())

    def send_key(self, key: str) -> None:
        if not (key and key.isascii() and key.isprintable()):
            return
        self._headers.append((b"authorization", b"Bearer " + key.encode()))
        if self._is_like_anthropic:
            self._headers.append((b"x-api-key", key.encode()))

    async def ask_for_models(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                self.listing = await self.provider.list_models(b"", self._headers, is_own=True)

    async def sizes_of(self, name: str, say: Callable[[str], None]) -> Sizes:
        """The limits that the model runs with. On a self-hosted server, those that it was trained for are no guide."""
        model = self.models.get(name, {})
        if self.profile == "ollama":
            return Sizes(await self._ollama_window(name, say))
        if self.profile == "lmstudio":
            its = [each for each in dicts((await self._ask("api/v0/models")).get("data")) if each.get("id") == name]
            return Sizes(_first_size(its, "loaded_context_length"))
        if self.profile == "llamacpp" and len(self.models) == 1:
            # It serves its one model under any name, and older builds state the window only here.
            window = window_in(*self.models.values())
            return Sizes(
                window or _first_size([(await self._ask("props")).get("default_generation_settings")], "n_ctx")
            )
        # OpenRouter's `top_provider` has the limits of the host that it prefers.
        places = [model.get("top_provider"), model]
        return Sizes(window_in(model) or _first_size(places, *_WINDOW_KEYS), _first_size(places, *_OUTPUT_KEYS))

    async def _ollama_window(self, name: str, say: Callable[[str], None]) -> int | None:
        if window := await self._running_window(name):
            return window
        shown = await self._ask("api/show", {"model": name})
        facts = as_dict(shown.get("model_info"))
        trained = _first_size([facts], *(key for key in facts if key.endswith(".context_length")))
        if shown.get("remote_host") or name.endswith((":cloud", "-cloud")):
            return trained
        if stated := re.search(r"^num_ctx\s+([1-9]\d{0,8})$", as_str(shown.get("parameters")), re.MULTILINE):
            return min(int(stated[1]), trained or int(stated[1]))
        if not shown:
            return None
        # The default depends on the server's memory and variables. With no prompt, it only loads the model.
        say(f"loading {name}, since Ollama chooses the window only then")
        await self._ask("api/generate", {"model": name, "stream": False}, _LOADING_SECONDS)
        return await self._running_window(name)

    async def _running_window(self, name: str) -> int | None:
        running = dicts((await self._ask("api/ps")).get("models"))
        return _first_size([each for each in running if each.get("name") in (name, f"{name}:latest")], "context_length")

    async def _ask(self, path: str, body: Json | None = None, seconds: float = _ANSWER_SECONDS) -> Json:
        """A route of the server's own, beside /v1. Empty if that fails."""
        settings = self.provider.settings
        beside = settings.model_copy(update={"base_url": re.sub(r"/v1(?=$|\?)", "", settings.base_url)})
        provider = Provider(self.provider.name, beside, Limits(), self.provider.transport)
        method, headers = ("POST", [*self._headers, JSON_TYPE]) if body else ("GET", self._headers)
        with suppress(ToolstitchError, httpx.HTTPError, TimeoutError):
            async with asyncio.timeout(seconds):
                reply = await provider.send(method, path, b"", headers, dumps(body) if body else b"")
                data = bytearray()
                try:
                    async for piece in reply.body():
                        data += piece
                        if len(data) > _LARGEST_REPLY:
                            return {}
                finally:
                    await reply.close()
                return (reply.is_success and object_in(data.decode(errors="replace"))) or {}
        return {}


def _first_size(places: list[Any], *keys: str) -> int | None:
    stated = (as_dict(place).get(key) for place in places for key in keys)
    return next((size for size in stated if type(size) is int and size > 0), None)


async def local_servers() -> Mapping[str, ModelServer]:
    """By base URL, the servers on their usual ports that list a model. They are sent no key."""
    urls = (f"http://127.0.0.1:{port}/v1" for port in USUAL_PORTS)
    servers = {url: ModelServer("local", Upstream(base_url=url)) for url in urls}
    await asyncio.gather(*(each.ask_for_models(_NEAR_SECONDS) for each in servers.values()))
    await asyncio.gather(*(each.provider.close() for each in servers.values()))
    return {url: server for url, server in servers.items() if server.chat_models}
