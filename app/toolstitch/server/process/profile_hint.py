"""Name the profile for a self-hosted server that was given none."""

import asyncio
import logging
import threading

from toolstitch.base.jsonio import Json, as_str
from toolstitch.config.model import Config
from toolstitch.config.profiles import built_in_profiles
from toolstitch.proxy.models import models_of
from toolstitch.report.log import log
from toolstitch.upstream.aiohttp_transport import transport_for
from toolstitch.upstream.provider import Provider

# What each server writes in a model's `owned_by`.
_PROFILES_BY_OWNER = {
    "llamacpp": "llamacpp",
    "vllm": "vllm",
    "sglang": "sglang",
    "library": "ollama",
    "organization_owner": "lmstudio",
}


def hint_at_profiles(config: Config) -> threading.Thread:
    """It returns at once. A server that is down, slow or unknown gets no hint."""
    thread = threading.Thread(target=lambda: asyncio.run(_hint(config)), daemon=True)
    thread.start()
    return thread


async def _hint(config: Config) -> None:
    for name, settings in config.upstreams.items():
        if settings.profile:
            continue
        async with transport_for(settings) as transport:
            upstream = Provider(name, settings, config.limits, transport)
            models = await models_of(upstream, [], config.limits.max_event_bytes)
        if isinstance(models, list) and (profile := _profile_for(models)) in built_in_profiles():
            about = built_in_profiles()[profile].description
            log(logging.WARNING, f"the upstream looks like {about}; add `--profile {profile}` to apply its quirks")


def _profile_for(models: list[Json]) -> str:
    """A gateway may list several servers' models, and is none of them."""
    profiles = set(map(_profile_of, models)) - {""}
    return profiles.pop() if len(profiles) == 1 else ""


def _profile_of(model: Json) -> str:
    if "owned_by" not in model and "mlx" in as_str(model.get("id")).lower():
        return "mlx"
    return _PROFILES_BY_OWNER.get(as_str(model.get("owned_by")), "")
