"""Give tools names that a provider takes. The exchange gives their calls the client's names again."""

import re
from collections import Counter

from toolstitch.base.jsonio import Json
from toolstitch.model.tools import LONGEST_NAME, hashed_name
from toolstitch.providers.quirks import Quirks
from toolstitch.providers.shapes.registry import SHAPES

_is_plain = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}").fullmatch


def with_plain_names(request: Json, api: str, quirks: Quirks) -> tuple[Json, dict[str, str]]:
    """The request, and the new name of each tool that has one."""
    if quirks.on(api).tool_names == "keep":
        return request, {}
    names: set[str] = set()

    def note(name: str) -> str:
        names.add(name)
        return name

    SHAPES[api].map_names(request, note)
    claims = Counter(map(_respelled, names))
    new_names: dict[str, str] = {}
    for name in sorted(name for name in names if name and not _is_plain(name)):
        new = _respelled(name)
        while claims[new] > 1 or len(new) > LONGEST_NAME:
            new = hashed_name((name, new), name)
            claims[new] += 1
        new_names[name] = new
    if not new_names:
        return request, {}
    return SHAPES[api].map_names(request, lambda name: new_names.get(name, name)), new_names


def _respelled(name: str) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if _is_plain(plain[:1]) else f"t_{plain}"
