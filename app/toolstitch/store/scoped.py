"""The key-value interface behind bridged responses, turn memory and id maps."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from toolstitch.base.jsonio import dumps, loads

FORMAT_VERSION = 1


class Store(Protocol):
    """Bytes by key, which expire some time after their last use. An outage raises `store_unavailable`."""

    async def get(self, keys: Sequence[str]) -> list[bytes | None]: ...

    async def touch(self, keys: Sequence[str]) -> list[bool]:
        """Count as a use of each key, and say which exist."""

    async def set(self, entries: Mapping[str, bytes]) -> None: ...

    async def delete(self, keys: Sequence[str]) -> None: ...

    async def close(self) -> None: ...


class ScopedStore:
    """One credential's JSON values in a store. No name on one store can reach another."""

    def __init__(self, store: Store, upstream: str, credential: bytes) -> None:
        self._store = store
        self._owner = hashlib.sha256(dumps([upstream, credential.hex()])).digest()

    async def get(self, names: Sequence[str]) -> list[Any]:
        found = await self._store.get(self._keys(names)) if names else []
        return [None if data is None else _unwrap(data) for data in found]

    async def touch(self, names: Sequence[str]) -> list[bool]:
        return await self._store.touch(self._keys(names)) if names else []

    async def set(self, values: Mapping[str, Any]) -> None:
        if values:
            wrapped = (dumps({"version": FORMAT_VERSION, "value": value}) for value in values.values())
            await self._store.set(dict(zip(self._keys(list(values)), wrapped, strict=True)))

    async def delete(self, names: Sequence[str]) -> None:
        await self._store.delete(self._keys(names))

    def _keys(self, names: Sequence[str]) -> list[str]:
        digests = (hashlib.sha256(self._owner + name.encode(errors="surrogatepass")) for name in names)
        return [f"toolstitch:{digest.hexdigest()}" for digest in digests]


def _unwrap(data: bytes) -> Any:
    """The value in an entry. One from a later release, or a damaged one, counts as a miss."""
    try:
        entry = loads(data)
    except ValueError:
        return None
    return entry.get("value") if isinstance(entry, dict) and entry.get("version") == FORMAT_VERSION else None
