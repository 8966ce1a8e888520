"""A Messages or Responses upstream wants its signed reasoning back with its calls, and other APIs' clients drop it.

Each call's entry holds the reasoning that came between it and the call before it. Where a signature covers
the conversation, the entry has a digest of that, and is put back only behind the same.
"""

import hashlib

from toolstitch.base.jsonio import Json, as_dict, dicts
from toolstitch.model.conversation import AssistantTurn, Conversation, PastCall, Reasoning, Text
from toolstitch.model.state import PLAIN, ProviderState, call_key


def prefixes(conversation: Conversation) -> list[str]:
    """A digest of all that comes before each entry, and then one of the whole. Reasoning does not count."""
    digest = hashlib.sha256(_as_bytes([conversation.system, conversation.tools]))
    found = [digest.hexdigest()]
    for entry in conversation.entries:
        for part in entry.parts if isinstance(entry, AssistantTurn) else entry.content:
            if isinstance(part, PastCall):
                digest.update(_as_bytes([key_of(part), part.result]))
            elif not isinstance(part, Reasoning):
                digest.update(_as_bytes(part))
        found.append(digest.hexdigest())
    return found


def entries_for(turn: AssistantTurn, prefix: str) -> Json:
    entries: Json = {}
    before: list[ProviderState] = []
    for part in turn.parts:
        if isinstance(part, Reasoning) and part.state and part.state.source != PLAIN:
            before.append(part.state)
        elif isinstance(part, PastCall) and before:
            entries[key_of(part)] = {"source": before[0].source, "reasoning": [state.fields for state in before]}
            if prefix:
                entries[key_of(part)]["prefix"] = prefix
            before = []
    return entries


def lacking(conversation: Conversation, source: str) -> dict[int, AssistantTurn]:
    """The turns with calls and no reasoning that `source` signed, by their place."""
    turns = ((at, entry) for at, entry in enumerate(conversation.entries) if isinstance(entry, AssistantTurn))
    return {at: turn for at, turn in turns if turn.calls and not any(_is_signed(part, source) for part in turn.parts)}


def restore(turn: AssistantTurn, stored: list[object], source: str, prefix: str) -> None:
    """`stored` has what the store held for each of the turn's calls."""
    for at, (call, value) in enumerate(zip(turn.calls, stored, strict=True)):
        entry = as_dict(value)
        if entry.get("source") != source or entry.get("prefix", prefix) != prefix:
            continue
        reasoning = [Reasoning("", ProviderState(source, fields)) for fields in dicts(entry.get("reasoning"))]
        place = next(place for place, part in enumerate(turn.parts) if part is call) if at else 0
        turn.parts[place:place] = reasoning


def key_of(call: PastCall) -> str:
    return "reasoning:" + call_key(call.id, call.name, call.arguments)


def _is_signed(part: Text | Reasoning | PastCall, source: str) -> bool:
    return isinstance(part, Reasoning) and bool(part.state and part.state.source == source and part.state.fields)


def _as_bytes(value: object) -> bytes:
    return repr(value).encode(errors="backslashreplace")
