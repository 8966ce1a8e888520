"""What a request's headers say of when its calls may go out."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, cast, get_args

from toolstitch.base.errors import bad_request, quoted
from toolstitch.base.jsonio import Json, dumps
from toolstitch.model.api import Api
from toolstitch.model.policy import ReleaseMode
from toolstitch.upstream.provider import Provider

# What a client asked, and of whom.


@dataclass(slots=True)
class TurnRequest:
    api: Api
    request: Json
    body: bytes
    provider: Provider
    identity: bytes = b""
    # Only its model led to the provider, so a later request that names none would not find it.
    is_found_by_model: bool = False
    # The client did not choose this provider, so its key is not for it.
    is_stranger: bool = False
    # The client's own choice, which beats the quirk.
    release: ReleaseMode | None = None
    repeats_after_an_error: bool = True
    outlasts_an_outage: bool = False
    repeats_an_empty_reply: bool = False
    misses_overflow_in_a_status: bool = False
    # It came to `/responses/compact`, which the upstream lacks.
    needs_summary: bool = False

    def of(self, provider: Provider, changes: Json) -> "TurnRequest":
        """The same request for another upstream, with these fields changed."""
        other = replace(self, provider=provider, is_stranger=self.is_stranger or provider is not self.provider)
        if changes:
            other.request = {**self.request, **changes}
            other.body = dumps(other.request)
        return other


class KnownClient(NamedTuple):
    user_agent: str
    # The only API on which it has the habit, if it differs between them.
    api: str = ""


# Clients that end their run on an error in the stream. A call that had gone live could not be saved for them,
# so theirs never do. The client matrix proves each entry.
ENDS_ON_AN_ERROR = {
    "OpenAI Agents SDK": KnownClient(r"^Agents/Python"),
    "pydantic-ai": KnownClient(r"^pydantic-ai/"),
    "LiteLLM": KnownClient(r"^litellm/", "responses"),
    "AI SDK for OpenAI": KnownClient(r"^ai-sdk-openai/", "responses"),
    "AI SDK for Anthropic": KnownClient(r"^ai-sdk-anthropic/"),
}


@lru_cache(maxsize=256)
def listed_as(user_agent: str, api: str) -> str:
    """The client's name in `ENDS_ON_AN_ERROR`, if it is there."""
    for name, client in ENDS_ON_AN_ERROR.items():
        if client.api in ("", api) and re.search(client.user_agent, user_agent):
            return name
    return ""


def repeats_after_an_error(user_agent: bytes, api: str) -> bool:
    return not listed_as(user_agent[:256].decode("latin-1"), api)


def release_asked_for(header: bytes) -> ReleaseMode | None:
    mode = header.decode("latin-1").strip().lower()
    if not mode:
        return None
    if mode not in get_args(ReleaseMode):
        raise bad_request(f"The header x-toolstitch-release must be auto, live or hold, not {quoted(mode)}.")
    return cast(ReleaseMode, mode)


def misses_overflow_in_a_status(user_agent: bytes) -> bool:
    """Codex compacts after `context_length_exceeded` in a `response.failed` event, but not after it in a 400."""
    return user_agent.lower().startswith(b"codex")


def repeats_an_empty_reply(user_agent: bytes) -> bool:
    """Qwen Code and pydantic-ai send their request again by themselves, which a nudge of ours would prevent."""
    return user_agent.startswith((b"QwenCode/", b"pydantic-ai/"))


def outlasts_an_outage(user_agent: bytes) -> bool:
    """Claude Code repeats a failed request for minutes, which saves its job, unless `x-should-retry` forbids it."""
    return user_agent.startswith(b"claude-cli/")
