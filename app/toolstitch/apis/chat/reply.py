"""A Chat reply as a whole: its envelope, its usage, its vendor fields, and the message that its deltas add up to."""

from typing import Any

from toolstitch.apis.chat.request import NAME
from toolstitch.base.jsonio import Json, as_count, as_dict, as_str, dicts, join_surrogates
from toolstitch.model.context import Context
from toolstitch.model.events import TurnStart, Usage, split_counts, with_count
from toolstitch.model.rules import Rule

CHUNK = "chat.completion.chunk"
ENVELOPE_KEYS = frozenset(("id", "object", "created", "model", "choices", "usage", "toolstitch"))
# Random text that hides a token's length: OpenAI's, then Mistral's and Cloudflare's.
PADDING_KEYS = ("obfuscation", "p")
CHOICE_KEYS = frozenset(("index", "delta", "finish_reason"))


class ReplyState:
    """Keeps what a reply's chunks have said beside their choices: the envelope, the usage and vendor fields."""

    def __init__(self, context: Context) -> None:
        self.start: TurnStart | None = None
        self.usage: Json | None = None
        # Vendor fields of the upstream's finish and usage chunks, kept for ours.
        self.closing_fields: Json = {}
        self._context = context
        # None if the first chunk lacks a part of it, so that every chunk needs the writer's.
        self._envelope: tuple[Any, ...] | None = None
        self._created = -1
        self._is_renamed = bool(context.shown_model)
        self._last_fields: Json = {}
        self._counted: Usage | None = None

    def open(self, chunk: Json) -> TurnStart:
        created = as_count(chunk.get("created"), -1)
        start = TurnStart(as_str(chunk.get("id")), as_str(chunk.get("model")), created if created >= 0 else None)
        if start.id and start.model and start.created is not None:
            self._envelope = (start.id, CHUNK, start.model)
            self._created = start.created
        start.model = self._context.shown_model or start.model
        self.start = start
        return start

    def take_envelope(self, chunk: Json) -> bool:
        """Check a chunk's envelope, and move any usage out. Returns whether the chunk's bytes still hold."""
        is_own = chunk.get("created") == self._created and (
            (chunk.get("id"), chunk.get("object"), chunk.get("model")) == self._envelope
        )
        if not is_own:
            self._context.log.note(Rule.ENVELOPE)
        if chunk.get("usage"):
            self.take_usage(chunk)
            return False
        return is_own and not self._is_renamed

    def take_usage(self, holder: Json) -> bool:
        """Move any usage out of a chunk or choice. Returns whether there was some."""
        if not holder.get("usage"):
            return False
        usage = holder.pop("usage")
        if self.usage is not None:
            self._context.log.note(Rule.USAGE)
        if isinstance(usage, dict):
            self.usage = usage
        return True

    def counted_usage(self) -> Usage | None:
        if self.usage is not None and (self._counted is None or self._counted.native is not self.usage):
            self._counted = read_usage(self.usage)
        return self._counted

    def find_vendor_usage(self, chunk: Json) -> None:
        """Some upstreams put usage only under a key of their own. It stays there too."""
        if self.usage is not None or dict not in map(type, chunk.values()):
            return
        for value in chunk.values():
            if type(value) is dict and "prompt_tokens" in as_dict(value.get("usage")):
                self._context.log.note(Rule.USAGE)
                self.usage = value["usage"]

    def keep_for_the_end(self, chunk: Json) -> None:
        self.closing_fields.update(self._vendor_fields(chunk, self.closing_fields))

    def has_news(self, chunk: Json) -> bool:
        """Whether a chunk that has no content still tells the client something."""
        fields = self._vendor_fields(chunk, self._last_fields)
        for key in PADDING_KEYS:
            fields.pop(key, None)
        is_new = any(self._last_fields.get(key) != value for key, value in fields.items())
        self._last_fields.update(fields)
        return is_new

    def _vendor_fields(self, chunk: Json, known: Json) -> Json:
        fields = {key: value for key, value in chunk.items() if key not in ENVELOPE_KEYS and value is not None}
        if not fields.keys() <= known.keys():
            self._context.budget.charge_fields(fields, known)
        return fields


# Usage under the Chat keys.

_KEYS = ("prompt_tokens", "completion_tokens", "total_tokens", "prompt_tokens_details", "completion_tokens_details")


def read_usage(native: Json) -> Usage:
    input_details = as_dict(native.get("prompt_tokens_details"))
    output_details = as_dict(native.get("completion_tokens_details"))
    # Some gateways use the other APIs' names here.
    prompt = as_count(native.get("prompt_tokens", native.get("input_tokens")))
    output = as_count(native.get("completion_tokens", native.get("output_tokens")))
    usage = split_counts(prompt, output, input_details, output_details)
    usage.total = as_count(native.get("total_tokens")) or prompt + output
    usage.extras = {key: value for key, value in native.items() if key not in _KEYS and value not in (None, {})}
    usage.source, usage.native = NAME, native
    return usage


def write_usage(usage: Usage) -> Json:
    if usage.source == NAME:
        return usage.native
    input_details = with_count(usage.input_details, "cached_tokens", usage.cached)
    if usage.cache_written:
        input_details = with_count(input_details, "cache_write_tokens", usage.cache_written)
    return {
        **usage.extras,
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
        "prompt_tokens_details": input_details,
        "completion_tokens_details": with_count(usage.output_details, "reasoning_tokens", usage.reasoning),
    }


# The assistant message.

_STREAMED_TEXT = frozenset(
    ("content", "refusal", "reasoning", "reasoning_content", "reasoning_text", "transcript", "data", "arguments")
)
_DETAIL_TEXT = ("text", "summary")


class _Text:
    """Pieces of one string, joined only once."""

    def __init__(self) -> None:
        self.pieces: list[str] = []


class Message:
    """Adds deltas up to the assistant message."""

    def __init__(self) -> None:
        self._fields: Json = {}
        self._details: list[Json] = []
        # How many of them earlier attempts brought, and the first index that those left free.
        self._closed_details = 0
        self._first_index = 0

    def add(self, delta: Json) -> None:
        for key, value in delta.items():
            if value is None or key == "role":
                continue
            if key == "reasoning_details" and isinstance(value, list):
                for detail in dicts(value):
                    self._add_detail(detail)
            else:
                accumulate(self._fields, key, value)

    def add_text(self, key: str, text: str) -> None:
        """As `add`, for a delta that says nothing else."""
        known = self._fields.get(key)
        if type(known) is _Text:
            known.pieces.append(text)
        else:
            accumulate(self._fields, key, text)

    def close_details(self) -> None:
        """Another attempt begins. Its signatures would not hold for text that was joined to this one's."""
        self._closed_details = len(self._details)
        indexes = [each["index"] for each in self._details if type(each.get("index")) is int]
        self._first_index = max(indexes, default=-1) + 1

    def renumbered(self, delta: Json) -> Json:
        """The delta, with its reasoning blocks counted on from those of earlier attempts."""
        if not (self._first_index and dicts(delta.get("reasoning_details"))):
            return delta
        details = [
            {**each, "index": each["index"] + self._first_index} if type(each.get("index")) is int else each
            for each in dicts(delta["reasoning_details"])
        ]
        return {**delta, "reasoning_details": details}

    def fields(self) -> Json:
        fields: Json = finished(self._fields)
        if self._details:
            fields["reasoning_details"] = finished(self._details)
        return fields

    def _add_detail(self, detail: Json) -> None:
        """Join the fragments of a reasoning block. Encrypted blocks, and blocks that are signed, stay apart."""
        last = self._details[-1] if len(self._details) > self._closed_details else None
        if last is None or not _continues(last, detail):
            self._details.append(last := {})
        for key, value in detail.items():
            if key in _DETAIL_TEXT and isinstance(value, str):
                if not isinstance(last.get(key), _Text):
                    last[key] = _Text()
                last[key].pieces.append(value)
            elif value or key not in last:
                last[key] = value


def _continues(block: Json, fragment: Json) -> bool:
    if "data" in block or "data" in fragment or "encrypted" in as_str(fragment.get("type")):
        return False
    if any(block.get(k) is not None and fragment.get(k) not in (None, block[k]) for k in ("type", "index", "id")):
        return False
    adds = any(fragment.get(key) for key in _DETAIL_TEXT) or fragment.get("signature") not in (None, "")
    return not (block.get("signature") and adds and fragment.get("signature") != block["signature"])


def accumulate(fields: Json, key: str, value: Any) -> None:
    """Merge a later chunk's field into what came before: text and lists grow, and other values are replaced."""
    old = fields.get(key)
    if isinstance(value, str) and key in _STREAMED_TEXT:
        if not isinstance(old, _Text):
            old = fields[key] = _Text()
        old.pieces.append(value)
    elif isinstance(value, dict):
        nested = fields[key] = as_dict(old)
        for inner_key, inner_value in value.items():
            accumulate(nested, inner_key, inner_value)
    elif isinstance(value, list):
        if type(old) is list:
            old.extend(value)
        else:
            fields[key] = list(value)
    elif value not in (None, "") or key not in fields:
        fields[key] = value


def finished(value: Any) -> Any:
    if isinstance(value, _Text):
        return join_surrogates("".join(value.pieces))
    if isinstance(value, dict):
        return {key: finished(inner) for key, inner in value.items()}
    return [finished(inner) for inner in value] if isinstance(value, list) else value
