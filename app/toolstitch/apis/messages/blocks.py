"""The upstream's content blocks that are no calls: text, thinking, and whatever else it has.

One block of text or thinking is open at a time, since some upstreams never close theirs. A delta that fits no open
block begins one of its own kind.
"""

from collections.abc import Hashable
from copy import deepcopy
from dataclasses import dataclass, field

from toolstitch.apis.messages.request import NAME
from toolstitch.base.jsonio import Json, as_str, as_text, dicts, dumps, join_surrogates, loads
from toolstitch.model.api import Emit
from toolstitch.model.context import Context
from toolstitch.model.events import Block, BlockEnd, BlockKind, BlockStart, Citation, Event, Frame, Opaque, TextDelta
from toolstitch.model.rules import Rule
from toolstitch.model.state import ProviderState, pack

# For each of these types, the key of its text is the type's own name.
PROSE = {"text": BlockKind.TEXT, "thinking": BlockKind.REASONING}
_KINDS = {**PROSE, "redacted_thinking": BlockKind.REASONING}
# A signature of our own keeps its thinking out of later requests.
_BROKEN_OFF = pack(ProviderState(NAME, {}), {})
_BLOCK_OVERHEAD = 256
_PIECE_OVERHEAD = 8


@dataclass(slots=True)
class _OpenBlock:
    block: Block
    index: Hashable
    # What its deltas have brought, if we do not model it: by their keys.
    pieces: dict[str, list[str]] = field(default_factory=dict)


class Blocks:
    """Turns the upstream's text, thinking and other blocks into block events."""

    def __init__(self, context: Context, emit: Emit, parts: list[Block]) -> None:
        """Each new block is added to `parts`."""
        self._context = context
        self._emit = emit
        self._parts = parts
        self._prose: _OpenBlock | None = None
        self._others: dict[Hashable, _OpenBlock] = {}

    def start(self, index: Hashable, fields: Json, event: Json | None = None, raw: bytes | None = None) -> None:
        self.make_way(index)
        self._context.budget.charge(len(raw or dumps(fields)) + _BLOCK_OVERHEAD)
        kind = fields["type"]
        block = Block(_KINDS.get(kind, BlockKind.OTHER), 0, NAME, dict(fields))
        self._parts.append(block)
        if kind not in PROSE:
            self._others[index] = _OpenBlock(block, index)
            named = [Opaque(f"reply.{kind[:40]}", block)] if block.kind is BlockKind.OTHER else []
            self._emit(Frame([BlockStart(block), *named], NAME, _start_event(event, fields), raw))
            return
        self._prose = _OpenBlock(block, index)
        block.native[kind] = ""
        if kind == "thinking":
            block.native["signature"] = as_str(fields.get("signature"))
        if fields.get("citations"):
            block.native["citations"] = []
        start = _start_event(event, deepcopy(block.native))
        self._emit(Frame([BlockStart(block)], NAME, start, raw if block.native == fields else None))
        for citation in dicts(fields.get("citations")):
            self._cite(block, citation, None, None)
        if text := as_text(fields.get(kind)):
            self.add_text(kind, index, text)

    def add_text(
        self, kind: str, index: Hashable, text: str, event: Json | None = None, raw: bytes | None = None
    ) -> None:
        prose = self._prose
        if prose is None or prose.block.native["type"] != kind:
            if not text:
                return
            prose = self._implied(kind, index)
        self._context.budget.charge(len(text) + _PIECE_OVERHEAD)
        prose.block.pieces.append(text)
        self._emit(Frame([TextDelta(prose.block, text)], NAME, event, raw))

    def sign(self, index: Hashable, signature: str, event: Json, raw: bytes | None) -> None:
        prose = self._prose
        if prose is None or prose.block.kind is not BlockKind.REASONING:
            if not signature:
                self._context.log.note(Rule.EVENT_STRAY)
                return
            prose = self._implied("thinking", index)
        self._context.budget.charge(len(signature))
        prose.block.native["signature"] = signature or prose.block.native["signature"]
        self._emit(Frame([Opaque(owner=prose.block)], NAME, event, raw))

    def cite(self, index: Hashable, citation: Json, event: Json, raw: bytes | None) -> None:
        prose = self._prose
        if prose is None or prose.block.kind is not BlockKind.TEXT:
            prose = self._implied("text", index)
        self._cite(prose.block, citation, event, raw)

    def is_open(self, index: Hashable) -> bool:
        return self._at(index) is not None

    def is_other(self, index: Hashable) -> bool:
        return index in self._others

    def add_other(self, index: Hashable, delta: Json, event: Json, raw: bytes | None) -> None:
        """A delta that we do not model."""
        open_block = self._at(index)
        if open_block is None:
            self._context.log.note(Rule.EVENT_STRAY)
            return
        self._context.budget.charge(len(raw or dumps(delta)))
        for key, value in delta.items():
            if key != "type" and isinstance(value, str):
                open_block.pieces.setdefault(key, []).append(value)
        self._emit(Frame([Opaque(owner=open_block.block)], NAME, event, raw))

    def stop(self, index: Hashable, event: Json | None = None, raw: bytes | None = None) -> None:
        if open_block := self._at(index):
            self._end(open_block, event, raw)

    def make_way(self, index: Hashable) -> None:
        """Another block begins, on this index."""
        for open_block in (self._prose, self._others.get(index) or self._redacted()):
            if open_block:
                self._context.log.note(Rule.EVENT_MISSING)
                self._end(open_block)

    def end_all(self, is_cut: bool = False) -> None:
        for open_block in (*self._others.values(), self._prose):
            if open_block:
                self._context.log.note(Rule.EVENT_MISSING)
                self._end(open_block, is_cut=is_cut)

    def abandon(self) -> None:
        """Another attempt takes over. The API would refuse a block that broke off when it came back in the history."""
        if prose := self._prose:
            block = prose.block
            is_signed = bool(block.native.get("signature"))
            if not (block.text or is_signed):
                block.is_edited = True
            if block.kind is BlockKind.REASONING and not is_signed:
                block.native["signature"] = _BROKEN_OFF
        self.end_all()

    def _redacted(self) -> _OpenBlock | None:
        """Redacted thinking that was left open. It is whole from its start, and what follows would wait behind it."""
        newest = next(reversed(self._others.values()), None)
        return newest if newest and newest.block.kind is BlockKind.REASONING else None

    def _at(self, index: Hashable) -> _OpenBlock | None:
        if self._prose and self._prose.index == index:
            return self._prose
        return self._others.get(index)

    def _implied(self, kind: str, index: Hashable) -> _OpenBlock:
        self._context.log.note(Rule.EVENT_MISSING)
        self.start(index, {"type": kind})
        assert self._prose
        return self._prose

    def _cite(self, block: Block, citation: Json, event: Json | None, raw: bytes | None) -> None:
        self._context.budget.charge(len(dumps(citation)))
        if not isinstance(block.native.get("citations"), list):
            block.native["citations"] = []
        block.native["citations"].append(citation)
        events: list[Event] = [Opaque("" if citation.get("url") else "reply.citations", block)]
        if url := as_str(citation.get("url")):
            place = {"start_index": 0, "end_index": 0}
            title = as_str(citation.get("title"))
            events.append(Citation(block, {"type": "url_citation", "url": url, "title": title, **place}))
        body = event or {"delta": {"type": "citations_delta", "citation": citation}}
        self._emit(Frame(events, NAME, body, raw))

    def _end(
        self, open_block: _OpenBlock, event: Json | None = None, raw: bytes | None = None, is_cut: bool = False
    ) -> None:
        block = open_block.block
        if open_block is self._prose:
            self._prose = None
        else:
            del self._others[open_block.index]
        block.native = {**block.native, **_joined(open_block.pieces)}
        if block.native["type"] == "thinking":
            block.native["thinking"] = block.text
        if block.kind is BlockKind.REASONING and block.native.get("signature") != _BROKEN_OFF:
            block.state = ProviderState(NAME, block.native)
        self._emit(Frame([BlockEnd(block, is_cut)], NAME, event, raw))


def _start_event(event: Json | None, content_block: Json) -> Json:
    return {"type": "content_block_start", **(event or {}), "content_block": content_block}


def _joined(pieces: dict[str, list[str]]) -> Json:
    fields: Json = {key: join_surrogates("".join(texts)) for key, texts in pieces.items()}
    if text := fields.pop("partial_json", ""):
        try:
            fields["input"] = loads(text.encode(errors="surrogatepass"))
        except ValueError:
            # A limit cut the input of a tool that the upstream would have run itself.
            return fields
    return fields
