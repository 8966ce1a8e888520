"""What a client asks for on a repaired route, and what is known of that client's habits."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple, cast, get_args

from toolstitch.base.errors import bad_request, quoted
from toolstitch.base.jsonio import Json, as_str, dumps
from toolstitch.model.api import Api
from toolstitch.model.context import ReleaseMode
from toolstitch.upstream.provider import Provider

_LONGEST_NAME = 256


class KnownClient(NamedTuple):
    """How a client with some habit is recognised."""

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


def listed_as(user_agent: str, api: str) -> str:
    """The client's name in `ENDS_ON_AN_ERROR`, if it is there."""
    for name, client in ENDS_ON_AN_ERROR.items():
        if client.api in ("", api) and re.search(client.user_agent, user_agent):
            return name
    return ""


class Habits(NamedTuple):
    """How a client reacts to a failure."""

    repeats_after_an_error: bool
    # It repeats a failed request for minutes, which saves its job, unless `x-should-retry` forbids it.
    outlasts_an_outage: bool
    # It sends its request again after an empty reply, which a nudge of ours would prevent.
    repeats_an_empty_reply: bool
    # It compacts after `context_length_exceeded` in the stream, but not after it in a 400.
    misses_overflow_in_a_status: bool


@lru_cache(maxsize=256)
def habits_of(user_agent: str, api: str) -> Habits:
    return Habits(
        repeats_after_an_error=not listed_as(user_agent, api),
        outlasts_an_outage=user_agent.startswith("claude-cli/"),
        repeats_an_empty_reply=user_agent.startswith(("QwenCode/", "pydantic-ai/")),
        misses_overflow_in_a_status=user_agent.lower().startswith("codex"),
    )


@dataclass(slots=True)
class TurnRequest:
    """A client's request, and the upstream that it is for."""

    api: Api
    json: Json
    body: bytes
    provider: Provider
    identity: bytes
    habits: Habits
    # The client's own choice of when calls go out, which beats the quirk.
    release: ReleaseMode | None
    # Only its model led to the provider, so a later request that names none would not find it.
    is_found_by_model: bool
    # The client did not choose this provider, so its key is not for it.
    withholds_client_key: bool = False
    # It came to `/responses/compact`, which the upstream lacks.
    needs_summary: bool = False

    @property
    def model(self) -> str:
        return model_in(self.json)

    @property
    def starts_a_job(self) -> bool:
        return bool(self.json.get("background")) and not self.json.get("stream")

    def to(self, provider: Provider, changes: Json) -> "TurnRequest":
        """The same request for another upstream, with these fields changed."""
        withholds_client_key = self.withholds_client_key or provider is not self.provider
        other = replace(self, provider=provider, withholds_client_key=withholds_client_key)
        if changes:
            other.json = {**self.json, **changes}
            other.body = dumps(other.json)
        return other


def model_in(request: Json) -> str:
    return as_str(request.get("model"))[:_LONGEST_NAME]


def release_asked_for(header: bytes) -> ReleaseMode | None:
    mode = header.decode("latin-1").strip().lower()
    if not mode:
        return None
    if mode not in get_args(ReleaseMode):
        raise bad_request(f"The header x-toolstitch-release must be auto, live or hold, not {quoted(mode)}.")
    return cast(ReleaseMode, mode)
