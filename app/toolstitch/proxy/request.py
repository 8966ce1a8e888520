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
# The JSON parsers of Python and JavaScript take the last of two equal keys, and some others take the first.
# Add a language or a client only with a run of it in the client matrix.
_LAST_KEY_LANGUAGES = ("python", "js")
_names_such_a_language = re.compile(
    r"\bpython\b|\bnode(?:\.js)?/|\bruntime/(?:node|bun|deno)\b|^(?:OpenAI|Anthropic)/JS\b"
    r"|^(?:pydantic-ai|litellm|claude-cli|QwenCode)/|\bai-sdk[-/]",
    re.IGNORECASE,
).search


class Habits(NamedTuple):
    """How a client reads a call, and how it reacts to a failure."""

    # A mended call may repeat a key: its parser takes the last, or it parses only the Responses done events.
    takes_last_key: bool
    reads_done_events: bool
    # It repeats a failed request for minutes, which saves its job, unless `x-should-retry` forbids it.
    outlasts_an_outage: bool
    # It sends its request again after an empty reply, which a nudge of ours would prevent.
    repeats_an_empty_reply: bool
    # It compacts after `context_length_exceeded` in the stream, but not after it in a 400.
    misses_overflow_in_a_status: bool


@lru_cache(maxsize=256)
def habits_of(user_agent: str, language: str, api: str) -> Habits:
    """`language` is what the header `x-stainless-lang` says, which most SDKs send."""
    is_codex = user_agent.lower().startswith("codex")
    reads_done_events = is_codex and api == "responses"
    has_such_a_parser = language.lower() in _LAST_KEY_LANGUAGES if language else _names_such_a_language(user_agent)
    return Habits(
        takes_last_key=bool(has_such_a_parser) or reads_done_events,
        reads_done_events=reads_done_events,
        outlasts_an_outage=user_agent.startswith("claude-cli/"),
        repeats_an_empty_reply=user_agent.startswith(("QwenCode/", "pydantic-ai/")),
        misses_overflow_in_a_status=is_codex,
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
