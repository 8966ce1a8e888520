"""What a client asked, and of whom."""

from dataclasses import dataclass, replace

from toolstitch.base.jsonio import Json, dumps
from toolstitch.model.api import Api
from toolstitch.model.policy import ReleaseMode
from toolstitch.upstream.provider import Provider


@dataclass(slots=True)
class Asked:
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

    def of(self, provider: Provider, changes: Json) -> "Asked":
        """The same request for another upstream, with these fields changed."""
        other = replace(self, provider=provider, is_stranger=self.is_stranger or provider is not self.provider)
        if changes:
            other.request = {**self.request, **changes}
            other.body = dumps(other.request)
        return other
