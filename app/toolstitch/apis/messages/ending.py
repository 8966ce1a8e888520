"""How a message stops: what the upstream said of it, and what the client is told."""

from toolstitch.apis.messages.request import NAME
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_count, as_dict
from toolstitch.base.upstream_errors import OVERFLOW_CODE, is_overflow, limit_too_high
from toolstitch.calls.verdict import Ending
from toolstitch.model.events import CUTS, FILTERED, LENGTH, STOP, TOOL_CALLS, UNKNOWN, Usage, standard_finish

_FINISHES = {
    "end_turn": STOP,
    "stop_sequence": STOP,
    "pause_turn": STOP,
    "compaction": STOP,
    "tool_use": TOOL_CALLS,
    "max_tokens": LENGTH,
    "model_context_window_exceeded": LENGTH,
    "refusal": FILTERED,
}
STOP_REASONS = {STOP: "end_turn", TOOL_CALLS: "tool_use", LENGTH: "max_tokens", FILTERED: "refusal"}


class Stop:
    """Keeps what the upstream has said of why its message stopped."""

    def __init__(self) -> None:
        # One of the finishes in `events`, or UNKNOWN; empty until the upstream gives a reason.
        self.finish = ""
        # Content came after the reason, so that may not have been the end.
        self.has_resumed = False
        # Every `message_delta` in one, and its bytes if there was only one.
        self.event: Json = {}
        self.raw: bytes | None = None
        self._stated = ""

    @property
    def cut_by(self) -> str:
        return self.finish if self.finish in CUTS else ""

    @property
    def ending(self) -> Ending:
        if self.cut_by:
            return Ending.CUT
        if self.finish == UNKNOWN:
            return Ending.UNKNOWN
        if self.finish and not self.has_resumed:
            return Ending.CLEAN
        return Ending.UNSTATED

    def read_event(self, event: Json, raw: bytes | None) -> None:
        delta = as_dict(event.get("delta"))
        self.raw = None if self.event else raw
        merged = self.event.get("delta", {})
        merged.update(delta)
        self.event.update(event, delta=merged)
        self.read_reason(delta.get("stop_reason") or event.get("stop_reason"))

    def read_reason(self, reason: object) -> None:
        if reason == "schema_enforcement_failed":
            raise ToolstitchError("tool_call_invalid", "The upstream says that no call of this reply may run.")
        finish = _FINISHES.get(str(reason)) or standard_finish(reason)
        if not finish:
            return
        self.has_resumed = False
        if not self.cut_by:
            self.finish = finish
            self._stated = str(reason)

    def reason_for(self, finish: str) -> str:
        """The upstream's own word, where it fits how the turn ended."""
        return self._stated if _FINISHES.get(self._stated) == finish else STOP_REASONS[finish]


# Usage under the Messages keys, where `input_tokens` leaves out the cache's share.

_INPUT_KEYS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


def known_counts(later: Json) -> Json:
    """Those that replace earlier ones. A later event may say "no input" only for want of knowing."""
    knows_the_input = any(later.get(key) for key in _INPUT_KEYS)
    ignored = () if knows_the_input else _INPUT_KEYS
    return {key: value for key, value in later.items() if value is not None and key not in ignored}


def with_required_counts(stated: Json) -> Json:
    """The official SDKs crash without these."""
    return {**stated, **{key: as_count(stated.get(key)) for key in ("input_tokens", "output_tokens")}}


def read_usage(stated: Json) -> Usage:
    fresh, cached, written = (as_count(stated.get(key)) for key in _INPUT_KEYS)
    output = as_count(stated.get("output_tokens"))
    return Usage(
        fresh=fresh,
        cached=cached,
        cache_written=written,
        output=output,
        reasoning=as_count(as_dict(stated.get("output_tokens_details")).get("thinking_tokens")),
        total=fresh + cached + written + output,
        source=NAME,
        native=with_required_counts(stated),
    )


def write_usage(usage: Usage) -> Json:
    if usage.source == NAME:
        return usage.native
    details = {"output_tokens_details": {"thinking_tokens": usage.reasoning}} if usage.reasoning else {}
    return {
        **details,
        "input_tokens": usage.fresh,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_written,
        # Some upstreams count reasoning only in their total.
        "output_tokens": max(usage.output, usage.total - usage.input),
    }


# Errors in the Messages shape.

_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    408: "timeout_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_OVERFLOW_WORDS = "prompt is too long"
# On these, Claude Code asks again with a limit that fits.
_TOO_HIGH_WORDS = "input length and `max_tokens` exceed context limit"


def error_body(error: ToolstitchError, request_id: str | None = None) -> Json:
    fields = {key: value for key, value in error.to_dict().items() if value is not None}
    return {"type": "error", "error": {**fields, "type": _type_of(error)}, "request_id": request_id}


def mark_overflow(error: ToolstitchError) -> None:
    """Claude Code compacts its history on these words, and repeats a request that fails with a 5xx."""
    crowding = limit_too_high(error)
    if crowding and crowding.prompt and not error.message.startswith(_TOO_HIGH_WORDS):
        error.message = f"{_TOO_HIGH_WORDS}: {crowding.prompt} + {crowding.limit} > {crowding.window}. {error.message}"
        error.status, error.is_recoded = 400, True
    is_in_form = error.message.startswith(_OVERFLOW_WORDS)
    if not is_overflow(error) or (is_in_form and error.status == 400):
        return
    if not is_in_form:
        error.message = f"{_OVERFLOW_WORDS}: {error.message}"
    error.status = 400
    error.code = OVERFLOW_CODE
    error.is_recoded = True


def _type_of(error: ToolstitchError) -> str:
    stated = (error.upstream_fields or {}).get("type")
    # An error event has no status, so its own type says more than the 502 that it was given.
    if error.status == 502 and stated in _TYPES.values():
        return str(stated)
    return _TYPES.get(error.status) or _TYPES[400 if error.status < 500 else 500]
