"""Recognise an error in whatever shape an upstream reports it, a context overflow included."""

import re
from typing import Any

from toolstitch.base.errors import Origin, ToolstitchError, quoted
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, is_blank, loads

_FLAT_MESSAGE_KEYS = ("error_message", "error_msg", "errorMessage", "errorMsg", "errmsg", "err_msg")
_FLAT_CODE_KEYS = ("error_code", "errorCode", "errcode", "err_code")
_FLAT_ERROR_KEYS = frozenset(_FLAT_MESSAGE_KEYS + _FLAT_CODE_KEYS)
_MESSAGE_KEYS = ("message", "msg", "detail", *_FLAT_MESSAGE_KEYS, "status_msg", "error")
_SUCCESS_WORDS = frozenset(("0", "200", "ok", "success", "successful", "succeeded", "no error"))
_HEALTHY_WORDS = _SUCCESS_WORDS | {
    "queued", "pending", "waiting", "starting", "loading", "processing", "running", "in_progress",
    "ping", "keepalive", "keep-alive", "heartbeat",
}  # fmt: skip
_STATUS_BY_TYPE = {"invalid_request_error": 400, "rate_limit_error": 429}
_STATUS_BY_CODE = {"rate_limit_exceeded": 429, "insufficient_quota": 429, "invalid_prompt": 400}
_DATA_KEYS = ("metadata", "response", "item", "usage")
_ENVELOPE_KEYS = ("sequence_number", "object", "choices")
# A server whose parser gave up on what the model wrote.
_PARSER_ERRORS = (
    # Groq
    "tool_use_failed",
    "output_parse_failed",
    # Ollama
    "error parsing tool call",
    r"XML syntax error on line \d",
    "failed to parse XML",
    r"expected element type <\w+> but have",
    # llama.cpp. Its "Failed to parse tool call arguments as JSON" is about a call in the request's history.
    "failed to parse tool call(?! arguments as JSON)",
    r"failed to parse input at pos \d",
    "model produced output that does not match",
    "now finding less tool calls",
)
_blames_the_model = re.compile("|".join(_PARSER_ERRORS), re.IGNORECASE).search
_match_unparsed_output = re.compile(r"Failed to parse input at pos \d+: ").match
_names_a_lasting_fault = re.compile(
    r"filter|policy|moderation|safety|sensitive|inspection|quota|billing|credit|rate.?limit|auth|permission|invalid"
    r"|not.?found|unsupported|validation",
    re.IGNORECASE,
).search

_is_overflow = re.compile(
    r"(?<!search_)context[ _](?:length|window|size)|(?:prompt|input|context) (?:is )?too long|context limit"
    r"|(?:prompt|input)(?: length| tokens)?(?: \d+)? exceeds? (?:the )?max"
    r"|maximum (?:allowed )?(?:prompt|model|input) length|input token count.{0,40}exceeds|too large for model"
    r"|exceeded model token limit|range of input length"
    # Groq, then Copilot, then TGI.
    r"|reduce the length of the messages|max_prompt_tokens_exceeded|prompt token count of \d+ exceeds"
    r"|`inputs` tokens \+ `max_new_tokens` must be|`inputs` must have less than",
    re.IGNORECASE,
).search
OVERFLOW_CODE = "context_length_exceeded"
_NUMBER = re.compile(r"(?<![A-Za-z0-9_-])(?<!\d\.)(?:\d{1,3}(?:,\d{3})+|\d{1,9})(?![\w-]|\.\d)")
_find_sum = re.compile(r"(\d{1,9}) ?\+ ?(\d{1,9}) ?(?:= ?\d+ ?)?> ?(\d{1,9})").search
_find_window = re.compile(
    r"(\d{3,9})[ -]tokens? (?:context|window)"
    r"|(?:context[ _](?:length|window|size|limit)|model[ _]len|max\w*[ _](?:seq|total)|n_ctx|model token limit"
    r"|(?:\+|plus|sum of|and)\D{1,60}(?:<=|not exceed|exceeds|at most))\D{0,30}(\d{3,9})",
    re.IGNORECASE,
).search
_find_output_limit = re.compile(
    r"(\d{1,9}) (?:tokens )?(?:for the |in the |`?max_new_)?(?:output|completion|tokens`)"
    r"|max\w*_tokens\W\D{0,25}(\d{1,9})"
).search


def holds_error(value: Any) -> bool:
    """Whether the value of an `error` field reports one. In a healthy chunk it may be blank, zero or "success"."""
    if isinstance(value, dict):
        return any(not is_blank(field) and not _means_success(field) for field in value.values())
    return bool(value) and not _means_success(value)


def find_error(body: Json) -> ToolstitchError | None:
    """The error that a body reports. A reply's sections are left out, since a side feature may fail on its own."""
    return stated_error(body) or (None if _is_reply(body) else section_error(body))


def stated_error(body: Json) -> ToolstitchError | None:
    """The error that a chunk or a reply reports for the turn as a whole."""
    for key in ("error", "errors"):
        if holds_error(body.get(key)):
            return reported_error(body[key], body)
    if body.get("object") == "error" or body.get("type") in ("error", "response.error"):
        return reported_error(body)
    if as_dict(body.get("base_resp")).get("status_code"):
        return reported_error(body["base_resp"])
    for key, value in body.items():
        if key in _FLAT_ERROR_KEYS and holds_error(value):
            return reported_error(body)
        if key.endswith("Exception") and value not in (None, "", False):
            return reported_error(value, {"code": key})
        # A provider's own section of a chunk, such as `x_groq`.
        if key.startswith(("x_", "x-")) and holds_error(as_dict(value).get("error")):
            return reported_error(value["error"], value)
    if not _is_reply(body) and _is_bad_news(body):
        return reported_error(body)
    return None


def section_error(body: Json) -> ToolstitchError | None:
    """An error inside any of a body's objects."""
    for key, value in body.items():
        if key not in _DATA_KEYS and holds_error(as_dict(value).get("error")):
            return reported_error(value["error"], value)
    return None


def error_in_body(body: bytes) -> ToolstitchError | None:
    """The error in the body of a failed request. Some providers wrap it in a list."""
    try:
        value = loads(body)
    except ValueError:
        return None
    return find_error(as_dict(value[0] if isinstance(value, list) and value else value))


def status_error(status: int, body: bytes) -> ToolstitchError:
    said = quoted(body.decode(errors="replace").strip(), 500)
    error = error_in_body(body) or reported_error(f"The upstream answered with the status {status}: {said}")
    error.status = status
    return error


def refused_text(error: ToolstitchError) -> str:
    """What the model wrote, where a parser's error quotes it: Groq's in a field, llama.cpp's in the message."""
    if error.upstream_fields is None:
        return ""
    if found := _match_unparsed_output(error.message):
        return error.message[found.end() :]
    return as_str(error.upstream_fields.get("failed_generation"))


def is_passing(error: ToolstitchError) -> bool:
    """Whether the same request might well succeed a moment later."""
    if error.upstream_fields is None:
        return True
    if error.status < 500 or is_overflow(error):
        return False
    return not _names_a_lasting_fault(f"{error.code} {error.upstream_fields.get('type')}"[:200])


def _means_success(value: Any) -> bool:
    return value in (0, 200) or _word(value) in _SUCCESS_WORDS


def _word(value: Any) -> str:
    return as_str(value).strip(" .!").lower()


def _is_reply(body: Json) -> bool:
    return bool(body.get("choices") or body.get("usage")) or "type" in body or "output" in body


def _is_bad_news(notice: Json) -> bool:
    """Whether an event that is no reply reports a failure. A bare message does, unless something says otherwise."""
    status = _word(notice.get("status"))
    if status in ("error", "failed"):
        return True
    said = notice.get("detail") or ("choices" not in notice and as_str(notice.get("message") or notice.get("msg")))
    if not said:
        return False
    return holds_error(notice.get("code")) or _HEALTHY_WORDS.isdisjoint((status, _word(said)))


def reported_error(error: Any, around: Json | None = None) -> ToolstitchError:
    if isinstance(error, list) and error:
        error = error[0]
    fields = dict(error) if isinstance(error, dict) else {"message": as_text(error)}
    for key in _ENVELOPE_KEYS:
        fields.pop(key, None)
    if fields.get("type") in ("error", "response.error") or not isinstance(fields.get("type"), str):
        fields.pop("type", None)
    outer = around or {}
    message = next((as_text(fields[key]) for key in _MESSAGE_KEYS if fields.get(key)), "")
    if not isinstance(error, dict) and as_str(outer.get("message")):
        message = outer["message"] if error is True else f"{message}: {outer['message']}"
    flat_code = next((fields[key] for key in _FLAT_CODE_KEYS if fields.get(key)), None)
    code = fields.get("code") or outer.get("code") or flat_code or "upstream_error"
    hints = (code, fields.get("status"), fields.get("status_code"), outer.get("status_code"), outer.get("status"))
    status = next((hint for hint in hints if type(hint) is int and 400 <= hint <= 599), None)
    if status is None:
        status = _STATUS_BY_CODE.get(as_str(code)) or _STATUS_BY_TYPE.get(as_str(fields.get("type")), 502)
    message = message or "The upstream reported an error with no message."
    reported = ToolstitchError(code, message, status=status, upstream_fields=fields)
    if _blames_the_model(f"{code} {message[:500]}"):
        reported.origin = Origin.MODEL
    return reported


def speaks_of_overflow(words: str) -> bool:
    return _is_overflow(words) is not None


def is_overflow(error: ToolstitchError) -> bool:
    """Whether the error says that the prompt leaves no room in the model's context window."""
    is_reported = error.upstream_fields is not None
    if not is_reported or error.status == 429 or not speaks_of_overflow(f"{error.code} {error.message}"):
        return False
    return limit_too_high(error) is None


class Crowding:
    """A prompt and an output limit that together exceed the window, in tokens. `prompt` is 0 if it is not known."""

    def __init__(self, window: int, prompt: int, limit: int) -> None:
        self.window = window
        self.prompt = prompt
        self.limit = limit


def least_room(window: int) -> int:
    """With less room than this for a reply, a shorter prompt serves better than a lower limit."""
    return min(1024, window // 8)


def numbers_in(words: str) -> list[int]:
    """The whole numbers that stand alone, and not in a name or an id."""
    return [int(number.replace(",", "")) for number in _NUMBER.findall(words)]


def read_crowding(words: str, limit: int = 0) -> Crowding | None:
    """What an error says of a window. `limit` is the output limit that was asked for, if that is known."""
    words = re.sub(r"(?<=\d),(?=\d{3}\b)", "", words[:4000])
    if found := _find_sum(words):
        first, second = int(found[1]), int(found[2])
        return Crowding(int(found[3]), second, first) if first == limit else Crowding(int(found[3]), first, second)
    if not limit and (found := _find_output_limit(words)):
        limit = int(found[1] or found[2])
    found = _find_window(words)
    if not (found and limit):
        return None
    window, others = int(found[1] or found[2]), numbers_in(words)
    if limit not in others and not re.search(r"max\w*_tokens|output|completion|requested", words):
        return None
    others = [number for number in others if number not in (window, limit)]
    total = max(others, default=0)
    possible_prompts = [*others, sum(others) - total]
    is_a_total = total > limit and (total - limit in possible_prompts or limit not in numbers_in(words))
    prompt = total - limit if is_a_total else total
    # vLLM stops counting at the first token too many. And a number that would fit is no prompt's.
    is_unknown = ("at least" in words and prompt + limit == window + 1) or prompt + limit < window
    return Crowding(window, 0 if is_unknown else prompt, limit)


def limit_too_high(error: ToolstitchError) -> Crowding | None:
    """The numbers of an error which shows that the prompt would fit behind a lower output limit."""
    crowding = read_crowding(error.message) if error.upstream_fields is not None and error.status != 429 else None
    if crowding is None or (not crowding.prompt and crowding.limit < crowding.window):
        return None
    return crowding if crowding.window - crowding.prompt >= least_room(crowding.window) else None


def mark_overflow(error: ToolstitchError) -> None:
    """Put a context overflow in the form that clients act on.

    Codex retries most errors, but compacts its history on this code.
    """
    if is_overflow(error) and error.code != OVERFLOW_CODE:
        error.code = OVERFLOW_CODE
        error.is_recoded = True


def tell_overflow_in_the_stream(error: ToolstitchError) -> None:
    error.is_told_in_the_stream = is_overflow(error)
