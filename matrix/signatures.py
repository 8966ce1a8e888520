"""A provider that signs its reasoning over the conversation that it saw, and checks what comes back."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import replace

from matrix.script import REASONING, Api, Json, RejectedError, Turn
from matrix.wires.wire import parts, without

# Only this model's reasoning is documented to be bound to its conversation, on whichever API it is served.
CLAUDE = "claude-opus-5-5"
NOT_MINE = "Invalid signature: this provider did not make it."
BOUND_ELSEWHERE = "Invalid signature: the reasoning is bound to a different conversation."
NO_FOLLOWER = "A reasoning item was provided without its required following item."
# A signature has three fields of this length: the turn's id, a digest of its conversation, and a seal over both.
_FIELD = 12


def signed(turn: Turn, api: Api, request: Json) -> Turn:
    """The turn as a reasoning model makes it, with no words before a call."""
    body = turn.id + _conversation(request, _entries(api, request))
    text = "" if turn.calls else turn.text
    return replace(turn, text=text, reasoning=REASONING, signature=body + _digest(body))


def check(api: Api, request: Json) -> int:
    """Refuse reasoning that is not as it was signed. Return how many signatures the request has."""
    entries = _entries(api, request)
    if api == "responses":
        _check_followers(entries)
    signatures = list(_signatures(entries))
    for place, signature in signatures:
        body, seal = signature[: 2 * _FIELD], signature[2 * _FIELD :]
        is_reworded = api == "messages" and entries[place].get("thinking") != "".join(REASONING)
        if seal != _digest(body) or is_reworded:
            raise RejectedError(NOT_MINE)
        if request["model"] == CLAUDE and body[_FIELD:] != _conversation(request, entries[:place]):
            raise RejectedError(BOUND_ELSEWHERE)
    return len(signatures)


def _entries(api: Api, request: Json) -> list[Json]:
    """The conversation's messages, items or blocks."""
    if api == "chat":
        return list(request["messages"])
    if api == "responses":
        items = request["input"]
        return [{"role": "user", "content": items}] if isinstance(items, str) else list(items)
    return [{"role": each["role"], **block} for each in request["messages"] for block in parts(each["content"])]


def _signatures(entries: list[Json]) -> Iterator[tuple[int, str]]:
    for place, entry in enumerate(entries):
        if entry.get("type") == "thinking":
            yield place, entry.get("signature") or ""
        elif signature := entry.get("encrypted_content") or entry.get("reasoning_opaque"):
            yield place, signature


def _is_reasoning(entry: Json) -> bool:
    return entry.get("type") in ("thinking", "reasoning") or str(entry.get("id")).startswith("rs_")


def _check_followers(items: list[Json]) -> None:
    for item, follower in zip(items, [*items[1:], {}], strict=True):
        if not _is_reasoning(item):
            continue
        is_output = follower.get("role") == "assistant" or follower.get("type") in ("function_call", "item_reference")
        # The ids of one turn's items all hold the turn's id. A client may leave ids out.
        turn_id, follower_id = (item.get("id") or "").removeprefix("rs_"), follower.get("id")
        if _is_reasoning(follower) or not is_output or (follower_id and turn_id not in follower_id):
            raise RejectedError(NO_FOLLOWER)


def _conversation(request: Json, entries: list[Json]) -> str:
    """Earlier reasoning may be left out, and cache marks may move."""
    said = [{**entry, "content": parts(entry.get("content", []))} for entry in entries if not _is_reasoning(entry)]
    seen = [request.get("system"), request.get("instructions"), request.get("tools"), said]
    return _digest(json.dumps(without("cache_control", seen), sort_keys=True))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:_FIELD]
