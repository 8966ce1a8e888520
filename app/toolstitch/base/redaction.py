"""Find and remove secrets in foreign text, also where a URL, JSON or HTML has escaped them."""

import html
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import Any

from toolstitch.base.errors import ToolstitchError

REDACTED = b"[redacted]"
# A shorter one is a placeholder, and would match ordinary words.
_SHORTEST_SECRET = 6
_ESCAPE = re.compile(
    rb"%(?:25){0,3}(?P<byte>[0-9a-fA-F]{2})"
    rb"|\\{1,8}u(?P<character>[0-9a-fA-F]{4})"
    rb"|\\{1,8}(?P<literal>[/\"'\\])"
    rb"|&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|amp|lt|gt|quot|apos);"
)
_SCHEME = re.compile(r"^(?:bearer|basic|token|key|api-?key) +", re.IGNORECASE)


class Secrets:
    """A set of keys to look for, each in every spelling."""

    def __init__(self, secrets: Iterable[str]) -> None:
        bare = (_SCHEME.sub("", secret) for secret in secrets)
        self._literal = {_encoded(secret) for secret in bare if len(secret) >= _SHORTEST_SECRET}
        self._plain = set(map(_unescaped, self._literal))

    def __bool__(self) -> bool:
        return bool(self._literal)

    def are_in(self, data: bytes) -> bool:
        if any(secret in data for secret in self._literal):
            return True
        return bool(self) and any(map(_unescaped(data).__contains__, self._plain))

    def redact(self, data: bytes) -> bytes:
        pieces, at = [], 0
        for start, end in self._spans(data):
            if start >= at:
                pieces += [data[at:start], REDACTED]
            at = max(at, end)
        return b"".join((*pieces, data[at:]))

    def mask(self, data: bytes) -> bytes:
        """Like `redact`, for a body whose length has been announced."""
        masked = bytearray(data)
        for start, end in self._spans(data):
            masked[start:end] = b"*" * (end - start)
        return bytes(masked)

    def redact_json(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.redact_json(key): self.redact_json(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self.redact_json(inner) for inner in value]
        if isinstance(value, str):
            return self.redact(_encoded(value)).decode(errors="surrogatepass")
        return value

    def redact_error(self, error: ToolstitchError) -> None:
        error.message = self.redact_json(error.message)
        if error.upstream_fields is not None:
            error.code = self.redact_json(error.code)
            error.upstream_fields = self.redact_json(error.upstream_fields)

    def _spans(self, data: bytes) -> list[tuple[int, int]]:
        if not self.are_in(data):
            return []
        # Where each escape ends: once it is undone, and as it stands.
        plain_ends, ends = [0], [0]
        for escape in _ESCAPE.finditer(data):
            plain_ends.append(plain_ends[-1] + escape.start() - ends[-1] + len(_meaning(escape)))
            ends.append(escape.end())

        def in_data(position: int) -> int:
            last = bisect_right(plain_ends, position) - 1
            return ends[last] + position - plain_ends[last]

        escaped = [(in_data(start), in_data(end)) for start, end in _places(self._plain, _unescaped(data))]
        return sorted((*escaped, *_places(self._literal, data)))


def _places(secrets: set[bytes], data: bytes) -> Iterator[tuple[int, int]]:
    for secret in secrets:
        at = data.find(secret)
        while at >= 0:
            yield at, at + len(secret)
            at = data.find(secret, at + len(secret))


def _unescaped(data: bytes) -> bytes:
    # In a query, a plus may stand for a space.
    return _ESCAPE.sub(_meaning, data).replace(b"+", b" ")


def _meaning(escape: re.Match[bytes]) -> bytes:
    if escape["byte"]:
        return bytes.fromhex(escape["byte"].decode())
    if escape["character"]:
        return _encoded(chr(int(escape["character"], 16)))
    return escape["literal"] or _encoded(html.unescape(escape[0].decode()))


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
