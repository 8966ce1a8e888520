"""Stored responses, behind `previous_response_id`, `item_reference`, GET and DELETE.

Each input item is stored under the hash of its content, and so is each block of those hashes. A response lists only its
blocks. So a client that resends its whole history on every turn still stores each item once, and whatever was evicted
is written again with the next turn.
"""

import hashlib
from collections.abc import Callable
from typing import Any

from toolstitch.base.errors import ToolstitchError, bad_request, quoted
from toolstitch.base.ids import is_nine_characters
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts, dumps
from toolstitch.memory.stores import OptionalStore
from toolstitch.model.api import Reader, Storage
from toolstitch.store.scoped import ScopedStore

_BLOCK = 32
_ADVICE = (
    "It has expired, was not stored, or belongs to another key or proxy process. "
    "Send the whole history in `input` with `store: false`, or give the proxy a shared store."
)


class Archive:
    """One client's stored responses. An outage of the store is raised."""

    def __init__(self, store: ScopedStore) -> None:
        self._store = store

    async def conversation(self, storage: Storage, request: Json) -> list[Json]:
        """The stored history, then the request's own items with each reference filled in."""
        previous_id, items = request.get("previous_response_id"), storage.input_items(request)
        references = {at: as_str(item.get("id")) for at, item in enumerate(items) if storage.is_reference(item)}
        found = await self._store.get([f"item:{item_id}" for item_id in references.values()])
        items = list(items)
        for (at, item_id), item in zip(references.items(), found, strict=True):
            if not _is_item(item):
                message = f"The item {quoted(item_id)} was not found. {_ADVICE}"
                raise bad_request(message, f"input[{at}].id", "item_not_found")
            items[at] = item
        return [*await self._history(as_str(previous_id)), *items] if previous_id else items

    async def save(self, items: list[Json], response: Json) -> None:
        names = list(map(_name_for, items))
        shared: Json = dict(zip(names, items, strict=True))
        blocks = [names[at : at + _BLOCK] for at in range(0, len(names), _BLOCK)]
        shared.update({_name_for(block): block for block in blocks})
        exists = await self._store.touch(list(shared))
        entries = {name: value for (name, value), found in zip(shared.items(), exists, strict=True) if not found}
        entries.update({f"item:{item['id']}": item for item in response["output"]})
        entries[f"response:{response['id']}"] = {"response": response, "blocks": list(map(_name_for, blocks))}
        await self._store.set(entries)

    async def get(self, response_id: str) -> Json | None:
        (entry,) = await self._store.get([f"response:{response_id}"])
        return entry["response"] if _is_response_entry(entry) else None

    async def delete(self, response: Json) -> None:
        """Its input stays until it expires, since later responses may share it."""
        await self._store.delete([f"response:{response['id']}", *(f"item:{item['id']}" for item in response["output"])])

    async def _history(self, response_id: str) -> list[Json]:
        (entry,) = await self._store.get([f"response:{response_id}"])
        if not _is_response_entry(entry):
            raise _not_found(response_id)
        blocks = await self._shared(entry["blocks"], _is_block)
        items = await self._shared([name for block in blocks for name in block or ()], _is_item)
        if None in blocks or None in items:
            raise _not_found(response_id)
        return [*items, *entry["response"]["output"]]

    async def _shared(self, names: list[str], fits: Callable[[object], bool]) -> list[Any]:
        found = [value if fits(value) else None for value in await self._store.get(names)]
        # `save` skips what exists, so a damaged entry would otherwise never be written again.
        if unusable := [name for name, value in zip(names, found, strict=True) if value is None]:
            await self._store.delete(unusable)
        return found


def _is_item(stored: object) -> bool:
    return isinstance(stored, dict) and bool(stored)


def _is_block(stored: object) -> bool:
    return isinstance(stored, list) and all(isinstance(name, str) for name in stored)


def _is_response_entry(stored: object) -> bool:
    entry = as_dict(stored)
    response = as_dict(entry.get("response"))
    output = response.get("output")
    if not (isinstance(output, list) and _is_block(entry.get("blocks"))):
        return False
    return all(as_str(as_dict(each).get("id")) for each in (response, *output))


def _name_for(value: object) -> str:
    return hashlib.sha256(dumps(value)).hexdigest()[:32]


def _not_found(response_id: str) -> ToolstitchError:
    message = f"The previous response {quoted(response_id)} was not found. {_ADVICE}"
    return bad_request(message, "previous_response_id", "previous_response_not_found")


async def remember_ids(store: OptionalStore, storage: Storage, reader: Reader, response_id: str) -> None:
    """Store the ids that were replaced, for an upstream that keeps the conversation under its own."""
    calls = [call for call in reader.calls if call.is_deliverable]
    replaced = {call.id: call.upstream_id for call in calls if call.upstream_id not in ("", call.id)}
    if reader.upstream_id and response_id.startswith(storage.own_prefix):
        replaced[response_id] = reader.upstream_id
    await store.set({f"id:{ours}": theirs for ours, theirs in replaced.items()}, "replaced ids were not stored")


async def restore_ids(store: OptionalStore, storage: Storage, request: Json) -> Json:
    """The request with the upstream's own ids; the same object if none was replaced."""
    items, previous = dicts(request.get("input")), as_str(request.get("previous_response_id"))
    if not (previous or request.get("conversation") or any(map(storage.is_reference, items))):
        return request
    # A call that is spelled out in the input is known to the upstream by the id that it has there.
    spelled_out = {as_str(item.get("call_id")) for item in items if as_str(item.get("type")).endswith("_call")}
    ours = [i for item in items if is_nine_characters(i := as_str(item.get("call_id"))) and i not in spelled_out]
    ours += [previous] if previous.startswith(storage.own_prefix) else []
    found = await store.get([f"id:{name}" for name in ours], "replaced ids were not mapped back")
    theirs = {name: original for name, original in zip(ours, found, strict=True) if as_str(original)}
    if not theirs:
        return request
    restored = dict(request)
    if previous in theirs:
        restored["previous_response_id"] = theirs[previous]
    if items:
        restored["input"] = [
            {**item, "call_id": theirs[item["call_id"]]} if as_str(item.get("call_id")) in theirs else item
            for item in items
        ]
    return restored
