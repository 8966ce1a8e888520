"""The writer's record of one output item. Every copy that the client gets is written from it."""

import json
import re
from dataclasses import dataclass, field

from toolstitch.apis.responses.forms import (
    CALL_FORMS,
    FUNCTION_CALL,
    ITEM_TYPES,
    OUTPUT_TEXT,
    TEXT_FIELDS,
    TEXT_ITEMS,
    PartKind,
    UpstreamPart,
)
from toolstitch.base.jsonio import Json, join_surrogates, whole_characters
from toolstitch.model.call import CUSTOM, FUNCTION, TOOL_SEARCH, Call, Outcome, ToolAlias, unparsable_tail
from toolstitch.model.events import Block

_match_opening = re.compile(r'\s*\{\s*"input"\s*:\s*"').match
_LONGEST_OPENING = 64


def as_declared(body: Json, call: Call, alias: ToolAlias, is_done: bool) -> Json:
    """Show a function call as the kind of tool that the client declared."""
    shown = {key: value for key, value in body.items() if key not in ("name", "namespace")}
    shown["type"] = ITEM_TYPES[alias.kind]
    if alias.kind == TOOL_SEARCH:
        return {**shown, "execution": "client", "arguments": payload(call, alias) if is_done else {}}
    if alias.kind == CUSTOM:
        del shown["arguments"]
        shown["input"] = payload(call, alias) if is_done else ""
    shown["name"] = alias.name
    if alias.namespace:
        shown["namespace"] = alias.namespace
    if alias.asks_for_encryption:
        # Without this, Codex passes the plain arguments on as ciphertext.
        shown["encrypted_function_args"] = []
    return shown


def payload(call: Call, alias: ToolAlias) -> str | Json:
    """A finished call's arguments in the declared form."""
    if alias.kind == FUNCTION or call.outcome is Outcome.PASSED:
        return call.text
    arguments: Json = json.loads(call.text)
    if alias.kind == CUSTOM:
        return str(arguments["input"])
    return arguments


class InputReader:
    """Takes the bare string out of `{"input": "..."}` as it streams. The scanner never cuts an escape in two."""

    def __init__(self) -> None:
        self._head: str | None = ""
        self._is_over = False
        self._half_character = ""
        self._sent: list[str] = []

    def feed(self, piece: str) -> str:
        if self._is_over:
            return ""
        if self._head is not None:
            self._head += piece
            opening = _match_opening(self._head)
            if opening is None:
                self._is_over = len(self._head) > _LONGEST_OPENING
                return ""
            piece, self._head = self._head[opening.end() :], None
        text, end = json.JSONDecoder().raw_decode(f'"{piece}"')
        self._is_over = end < len(piece) + 2
        text, self._half_character = whole_characters(self._half_character + text)
        self._sent.append(text)
        return text

    def rest_of(self, whole: str) -> str:
        sent = "".join(self._sent)
        return whole[len(sent) :] if whole.startswith(sent) else ""


@dataclass(slots=True, eq=False)
class Part:
    """One part of an item's content or summary, with its text so far."""

    kind: PartKind
    index: int
    body: Json
    annotations: list[Json] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)
    # The upstream's done copy, where it contradicts the deltas.
    restated: str = ""
    text_done: bool = False
    done: bool = False

    @property
    def text(self) -> str:
        return self.restated or join_surrogates("".join(self.pieces))

    def render(self) -> Json:
        body = {**self.body, "type": self.kind.type, self.kind.text_key: self.text}
        if self.kind is OUTPUT_TEXT:
            body["annotations"] = self.body.get("annotations") or list(self.annotations)
        return body


@dataclass(slots=True, eq=False)
class Item:
    """One output item as the client sees it."""

    type: str
    body: Json
    id: str = ""
    call: Call | None = None
    block: Block | None = None
    parts: list[Part] = field(default_factory=list)
    part_for: dict[UpstreamPart, Part] = field(default_factory=dict)
    # The argument text that has gone out.
    sent: list[str] = field(default_factory=list)
    input_reader: InputReader | None = None
    # The client's `output_index`; None while the item waits its turn, and its events wait in `backlog`.
    position: int | None = None
    backlog: list[Json] = field(default_factory=list)
    # A call only keeps its place until it starts.
    is_pending: bool = False
    # A call that will not be delivered. No final output shows it, since the SDKs would hand it over.
    is_withdrawn: bool = False
    done: bool = False

    @property
    def shown_type(self) -> str:
        if self.call and self.call.alias:
            return ITEM_TYPES[self.call.alias.kind]
        return self.type

    def parts_in(self, field_name: str) -> list[Part]:
        return [part for part in self.parts if part.kind.field == field_name]

    def opening(self) -> Json:
        """The item as `output_item.added` shows it: its identity, and no text yet."""
        body = self.render()
        if "status" in body:
            body["status"] = "in_progress"
        if self.call and self.call.kind in CALL_FORMS:
            body.update({key: "" for key in ("arguments", "input") if isinstance(body.get(key), str)})
        elif self.type in TEXT_ITEMS:
            body.update({key: [] for key in TEXT_FIELDS if isinstance(body.get(key), list)})
        return body

    def render(self) -> Json:
        body = {"type": self.type, "id": self.id, **self.body}
        body["id"] = self.id
        if self.call:
            return self._render_call(self.call, body)
        if self.type == "message":
            body["role"] = body.get("role") or "assistant"
        if self.type in TEXT_ITEMS:
            self._render_text(body)
        return body

    def abandoned(self) -> Json:
        """The item as the final output shows it if it never finished. Some clients run what they find there."""
        body = self.render()
        if self.call and self.call.kind not in CALL_FORMS:
            body = {key: body[key] for key in ("id", "type", "call_id") if key in body}
        return {**body, "status": "incomplete"}

    def unparsable_tail(self) -> str:
        """A last delta for JSON that must not run. LangChain closes cut JSON, but gives up at a stray bracket."""
        if self.shown_type != FUNCTION_CALL:
            return ""
        return unparsable_tail(self.sent)

    def _render_text(self, body: Json) -> None:
        required = "content" if self.type == "message" else "summary"
        copy_holds = self.done and not (self.block and self.block.is_edited)
        for name in TEXT_FIELDS:
            if copy_holds and isinstance(body.get(name), list):
                continue
            parts = self.parts_in(name)
            if parts or name == required:
                body[name] = [part.render() for part in parts]

    def _render_call(self, call: Call, body: Json) -> Json:
        was_incomplete = call.outcome is Outcome.PASSED and body.get("status") == "incomplete"
        if call.kind in CALL_FORMS:
            body["name"] = call.name
            body[CALL_FORMS[call.kind].text_key] = self._call_text(call)
            body["status"] = "in_progress"
        if call.kind in CALL_FORMS or "call_id" in body:
            body["call_id"] = call.id
        if self.done and "status" in body:
            body["status"] = "incomplete" if was_incomplete else "completed"
        if call.alias:
            return as_declared(body, call, call.alias, self.done)
        return body

    def _call_text(self, call: Call) -> str:
        if self.done:
            return call.text
        # Half of a patch is as good as a whole one to a client, so only JSON, which cannot be parsed, is shown.
        if call.kind == FUNCTION:
            return join_surrogates("".join(self.sent))
        return ""
