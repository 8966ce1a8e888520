"""Give the history's call ids the form that a provider demands, in each call and its result alike."""

import hashlib
import re
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count

from toolstitch.base.ids import is_nine_characters, nine_characters
from toolstitch.base.jsonio import Json
from toolstitch.model.conversation import PastCall
from toolstitch.model.view import Rename, Shape

_CONFORMS: dict[str, Callable[[str], object]] = {
    "nine_characters": is_nine_characters,
    "max_40": lambda call_id: 0 < len(call_id) <= 40,
    "max_64": lambda call_id: 0 < len(call_id) <= 64,
    "word_characters": re.compile(r"[A-Za-z0-9_-]+").fullmatch,
}


def all_conform(ids: list[str], form: str) -> bool:
    return form in _CONFORMS and all(map(_CONFORMS[form], ids))


def with_conforming_ids(shape: Shape, request: Json, form: str) -> Json:
    if not shape.is_whole(request):
        # The upstream knows the calls that it has stored by the ids that they have there.
        return request
    if form == "kimi":
        numbers = count()
        return with_new_ids(shape, request, lambda call: f"functions.{call.name}:{next(numbers)}")
    if form in _CONFORMS:
        return with_new_ids(shape, request, lambda call: _conforming(call.id, form), lambda old: _conforming(old, form))
    return request


def with_new_ids(shape: Shape, request: Json, new_id: Callable[[PastCall], str], for_a_stray: Rename = str) -> Json:
    # Where a turn has one id twice, its results take the new ids in order.
    renamed: dict[str, deque[str]] = {}

    def of_calls(calls: list[PastCall]) -> list[PastCall]:
        changed = [replace(call, id=new_id(call)) for call in calls]
        renamed.update({call.id: deque() for call in calls})
        for old, new in zip(calls, changed, strict=True):
            renamed[old.id].append(new.id)
        return changed

    def of_result(old: str) -> str:
        if not (waiting := renamed.get(old)):
            return for_a_stray(old)
        return waiting.popleft() if len(waiting) > 1 else waiting[0]

    return shape.map_calls(request, of_calls, of_result)


def _conforming(call_id: str, form: str) -> str:
    if _CONFORMS[form](call_id):
        return call_id
    # A hash, because ids that are cut short collide.
    return nine_characters(int.from_bytes(hashlib.sha256(call_id.encode(errors="surrogatepass")).digest()[:8]))
