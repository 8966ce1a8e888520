"""What the reader and the writer share: the kinds of output item and of text part, and an upstream's parts."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, NamedTuple

from toolstitch.base.jsonio import Json, as_str, as_text, dicts, join_surrogates
from toolstitch.model.call import CUSTOM, FUNCTION, TOOL_SEARCH

FUNCTION_CALL = "function_call"
CUSTOM_CALL = "custom_tool_call"
TOOL_SEARCH_CALL = "tool_search_call"
ITEM_TYPES = {FUNCTION: FUNCTION_CALL, CUSTOM: CUSTOM_CALL, TOOL_SEARCH: TOOL_SEARCH_CALL}
TEXT_ITEMS = ("message", "reasoning")
TEXT_FIELDS = ("content", "summary")


class CallForm(NamedTuple):
    """A kind of call whose text we stream."""

    item_type: str
    text_key: str
    event: str


CALL_FORMS = {
    FUNCTION: CallForm(FUNCTION_CALL, "arguments", "response.function_call_arguments"),
    CUSTOM: CallForm(CUSTOM_CALL, "input", "response.custom_tool_call_input"),
}
ARGUMENTS_DELTA = f"{CALL_FORMS[FUNCTION].event}.delta"


class PartKind(NamedTuple):
    """One kind of streamed text: where it lives in its item, and what its events are called."""

    type: str
    item_type: str
    field: str
    index_key: str
    text_key: str
    text_event: str
    part_event: str


OUTPUT_TEXT = PartKind(
    "output_text", "message", "content", "content_index", "text", "response.output_text", "response.content_part"
)
REFUSAL = PartKind(
    "refusal", "message", "content", "content_index", "refusal", "response.refusal", "response.content_part"
)
REASONING_TEXT = PartKind(
    "reasoning_text", "reasoning", "content", "content_index", "text",
    "response.reasoning_text", "response.content_part"
)  # fmt: skip
SUMMARY_TEXT = PartKind(
    "summary_text", "reasoning", "summary", "summary_index", "text",
    "response.reasoning_summary_text", "response.reasoning_summary_part",
)  # fmt: skip
PART_KINDS = {kind.type: kind for kind in (OUTPUT_TEXT, REFUSAL, REASONING_TEXT, SUMMARY_TEXT)}

_CLIENT_RUN = ("apply_patch_call", "shell_call", "local_shell_call", "computer_call", "mcp_approval_request")
_ID_PREFIXES = {
    "message": "msg_",
    "reasoning": "rs_",
    "compaction": "cmp_",
    FUNCTION_CALL: "fc_",
    CUSTOM_CALL: "ctc_",
    TOOL_SEARCH_CALL: "fc_",
}


class TextCopy(NamedTuple):
    """One part of an item's full copy."""

    kind: PartKind
    body: Json
    text: str


def call_kind(body: Json) -> str:
    """The ledger's kind for an item that the client runs; "" for any other item."""
    item_type = as_str(body.get("type"))
    for kind, form in CALL_FORMS.items():
        if item_type == form.item_type:
            return kind
    is_client_search = item_type == TOOL_SEARCH_CALL and body.get("execution") == "client"
    if is_client_search or item_type in _CLIENT_RUN:
        return item_type
    return ""


def with_plain_status(body: Json) -> Json:
    """A call that failed or was cancelled must no more run than one that is incomplete."""
    if call_kind(body) and body.get("status") in ("failed", "cancelled", "canceled"):
        return {**body, "status": "incomplete"}
    return body


def call_text(body: Json) -> str:
    for form in CALL_FORMS.values():
        if body.get("type") == form.item_type:
            return as_text(body.get(form.text_key))
    return ""


def id_prefix(item_type: str) -> str:
    return _ID_PREFIXES.get(item_type, "item_")


def as_parts(content: Any) -> Any:
    """A message's content as a list of parts, if it came as a bare string."""
    if isinstance(content, str):
        return [{"type": "output_text", "text": content, "annotations": []}]
    return content


def text_copies(body: Json, field: str) -> list[TextCopy]:
    kinds = ((_kind_of(part, body, field), part) for part in dicts(body.get(field)))
    return [TextCopy(kind, part, as_str(part.get(kind.text_key))) for kind, part in kinds if kind]


def _kind_of(part: Json, item: Json, field: str) -> PartKind | None:
    if field == "summary":
        return SUMMARY_TEXT
    kind = PART_KINDS.get(as_str(part.get("type")))
    if kind and kind.field == field and kind.item_type == item.get("type"):
        return kind
    if not isinstance(part.get("text"), str):
        return None
    # Reasoning must not reach the client as the answer, whatever its parts are called.
    return OUTPUT_TEXT if item.get("type") == "message" else REASONING_TEXT


def text_of(body: Json) -> str:
    if isinstance(content := body.get("content"), str):
        return content
    return "".join(copy.text for field in TEXT_FIELDS for copy in text_copies(body, field))


# The `native` of an Opaque event whose body needs a snapshot of the response so far.
PROGRESS = "progress"


@dataclass(slots=True, eq=False)
class UpstreamPart:
    """One text part of an upstream's item, with what has been streamed of it."""

    kind: PartKind
    # Its place among its item's parts in the same field.
    index: int
    body: Json
    pieces: list[str] = field(default_factory=list)
    # The upstream's done copy, where it contradicts the deltas.
    restated: str = ""
    text_done: bool = False
    done: bool = False

    @property
    def streamed(self) -> str:
        return join_surrogates("".join(self.pieces))


class PartStage(Enum):
    """Which event of a part has come."""

    ADDED = auto()
    TEXT_DONE = auto()
    DONE = auto()
    # Such as an annotation.
    OTHER = auto()


class PartStep(NamedTuple):
    """The `native` of an Opaque event about a part."""

    part: UpstreamPart
    step: PartStage
