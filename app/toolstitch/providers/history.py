"""The rules that put a request's history into the form that a provider takes.

Each is written once, over a `RequestView`, and holds for every API. To add one, write a function here and call it from
`with_accepted_history`.
"""

import hashlib
import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count, groupby

from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import is_nine_characters, nine_characters
from toolstitch.base.jsonio import Json, as_text, loads
from toolstitch.calls.arguments import BARE, BLANK, CLOSED, read_whole
from toolstitch.calls.mending import may_be_mended, unmended
from toolstitch.model.call import FUNCTION
from toolstitch.model.context import Policy
from toolstitch.model.conversation import INTERRUPTED, STRAY_RESULT, PastCall
from toolstitch.model.view import Rename, RequestView, Segment
from toolstitch.providers.quirks import Quirks

_NO_IMAGE = "[An image was left out, because this model cannot see images.]"
_IMAGE_MOVED = "[The image follows the results.]"
_IMAGE_ARRIVES = "An image from the tool results above:"
_BETWEEN_RESULT_AND_USER = "I have the results."
_CONFORMS: dict[str, Callable[[str], object]] = {
    "nine_characters": is_nine_characters,
    "max_40": lambda call_id: 0 < len(call_id) <= 40,
    "max_64": lambda call_id: 0 < len(call_id) <= 64,
    "word_characters": re.compile(r"[A-Za-z0-9_-]+").fullmatch,
}


def with_accepted_history(view: RequestView, request: Json, quirks: Quirks) -> Json:
    """Apply each rule that the quirks ask for."""
    if quirks.billing_line == "drop":
        request = view.without_billing_line(request)
    if view.system_key:
        request = _with_accepted_entries(view, _with_one_system_prompt(view, request, quirks), quirks)
    else:
        # The system prompt is a message, so the rules for messages come first.
        request = _with_one_system_prompt(view, _with_accepted_entries(view, request, quirks), quirks)
    entries = view.history(request)
    if quirks.tool_results == "paired" and view.is_whole(request):
        entries = _paired(view, entries)
    if quirks.images == "placeholder":
        entries = [view.with_text_for_images(entry, _NO_IMAGE) for entry in entries]
    elif quirks.images == "user_only":
        entries = _with_images_after_results(view, entries)
    if quirks.role_order == "alternate":
        entries = _alternating(view, entries)
    request = view.with_history(request, entries)
    if quirks.history_arguments == "object":
        request = view.map_calls(request, _with_object_arguments)
    return _with_conforming_ids(view, request, quirks.call_ids)


def without_mends(view: RequestView, request: Json) -> Json:
    """The request with each mended call as the model meant it; the same object if it has none."""
    suspects = filter(may_be_mended, view.past_arguments(request))
    meant = {text: plain for text in suspects if (plain := unmended(text)) != text}
    if not meant:
        return request

    def as_meant(call: PastCall) -> PastCall:
        return replace(call, arguments=meant.get(call.arguments, call.arguments)) if call.kind == FUNCTION else call

    # A signature that came with the call's start is the rejected attempt's.
    request = view.with_unsigned_calls(request, set(meant))
    return view.map_calls(request, lambda calls: list(map(as_meant, calls)))


def without_met_rules(view: RequestView, request: Json, quirks: Quirks) -> Quirks:
    """The quirks less those for calls and results that one quick pass shows to be met."""
    has_rules_for_calls = (quirks.tool_results, quirks.images, quirks.call_ids) != ("keep", "keep", "keep")
    ids = view.ids_if_orderly(request) if has_rules_for_calls else None
    if ids is None:
        return quirks
    met = {"tool_results": "keep"}
    if quirks.images == "user_only":
        met["images"] = "keep"
    if quirks.call_ids in _CONFORMS and all(map(_CONFORMS[quirks.call_ids], ids)):
        met["call_ids"] = "keep"
    return quirks.model_copy(update=met)


def _with_accepted_entries(view: RequestView, request: Json, quirks: Quirks) -> Json:
    """Apply the rules that look at one entry alone."""
    entries = view.history(request)
    drops_text = quirks.reasoning_content == "drop"
    if drops_text:
        entries = _map_the_models(view, entries, view.without_reasoning_text)
    if quirks.reasoning_details == "drop":
        entries = _map_the_models(view, entries, view.without_reasoning_details)
    if (place := quirks.reasoning_field) != "keep":
        entries = _map_the_models(view, entries, lambda entry: view.with_reasoning_in(entry, place, drops_text))
    if quirks.empty_tools == "omit":
        entries = _map_the_models(view, entries, view.without_empty_calls)
    if quirks.assistant_content == "not_null" and view.content_may_be_null:
        entries = _map_the_models(view, entries, _without_null_content)
    if by_role := {str(role): fields for role, fields in quirks.message_fields.items()}:
        entries = [view.with_only_fields(entry, by_role) for entry in entries]
    if rules := quirks.message_rules:
        entries = [formed for entry in entries if (formed := view.in_form(entry, rules)) is not None]
    if quirks.assistant_content == "not_empty":
        entries = _map_the_models(view, entries, view.without_empty_content)
    return view.with_history(request, entries)


def _map_the_models(view: RequestView, entries: list[Json], change: Callable[[Json], Json | None]) -> list[Json]:
    changed = (change(entry) if view.is_the_models(entry) else entry for entry in entries)
    return [entry for entry in changed if entry is not None]


def _without_null_content(entry: Json) -> Json:
    is_null = entry.get("role") == "assistant" and entry.get("content") is None
    return {**entry, "content": ""} if is_null else entry


def _with_one_system_prompt(view: RequestView, request: Json, quirks: Quirks) -> Json:
    """Join the leading system messages. Later ones become the user's, since moving them would change the prefix."""
    if quirks.system_messages == "keep":
        return request
    entries = view.history(request)
    leading = next((at for at, entry in enumerate(entries) if not view.is_system(entry)), len(entries))
    if leading:
        request, leading = view.with_system_joined(request, leading, quirks.stored_responses == "upstream")
        entries = view.history(request)
    later = (view.as_the_users(entry) if view.is_system(entry) else entry for entry in entries[leading:])
    return view.with_history(request, [*entries[:leading], *(entry for entry in later if entry is not None)])


@dataclass(slots=True)
class _Place:
    """A segment of the history, with the results that belong behind it."""

    segment: Segment
    # By id: the calls that have no result yet.
    waiting: dict[str, deque[Json]] = field(default_factory=dict)
    results: list[Segment] = field(default_factory=list)


def _paired(view: RequestView, entries: list[Json]) -> list[Json]:
    """Follow each turn at once with one result for each call, wherever the client left it.

    A further result joins its call's, as it does in a translated request.
    """
    places: list[_Place] = []
    # Ids may repeat between turns; a result belongs to the latest turn that has its id.
    place_of: dict[str, _Place] = {}
    for segment in view.segments(entries):
        if segment.answers is None:
            places.append(_Place(segment))
            for call_id, call in segment.calls:
                places[-1].waiting.setdefault(call_id, deque()).append(call)
                place_of[call_id] = places[-1]
            continue
        place = place_of.get(segment.answers)
        if place is None:
            places.append(_Place(Segment([view.as_words(segment.entries[0], STRAY_RESULT)])))
        elif place.waiting[segment.answers]:
            place.waiting[segment.answers].popleft()
            place.results.append(segment)
        else:
            earlier = next(result for result in reversed(place.results) if result.answers == segment.answers)
            earlier.entries = [view.as_one_result(earlier.entries[0], segment.entries[0])]
    ordered: list[Segment] = []
    for place in places:
        ordered += [place.segment, *place.results]
        for call_id, calls in place.waiting.items():
            ordered += [Segment([view.failed_result(call, INTERRUPTED)], answers=call_id) for call in calls]
    return view.entries_of(ordered)


def _with_images_after_results(view: RequestView, entries: list[Json]) -> list[Json]:
    def moved(results: list[Json]) -> tuple[list[Json], list[Json]]:
        images = [image for result in results for image in view.images_in(result.get(view.result_key))]
        if not images:
            return results, []
        results = [view.with_text_for_images(result, _IMAGE_MOVED) for result in results]
        return results, [view.text(_IMAGE_ARRIVES), *images]

    return view.map_results(entries, moved)


def _alternating(view: RequestView, entries: list[Json]) -> list[Json]:
    """Merge neighbours of one role, and have the model speak between a result and the user."""
    ordered: list[Json] = []
    for _, neighbours in groupby(entries, lambda entry: entry.get("role")):
        for entry in view.as_one_turn(list(neighbours)):
            is_the_users = entry.get("role") == "user" and not view.is_result(entry)
            if is_the_users and ordered and view.is_result(ordered[-1]):
                ordered.append(view.assistant(_BETWEEN_RESULT_AND_USER))
            ordered.append(entry)
    return ordered


def _with_object_arguments(calls: list[PastCall]) -> list[PastCall]:
    """Make each past call's arguments a JSON object, since one that is not fails every later turn."""
    return [
        replace(call, arguments=_as_object_text(call.arguments)) if call.kind == FUNCTION else call for call in calls
    ]


def _as_object_text(text: str) -> str:
    try:
        if isinstance(loads(text.encode(errors="surrogatepass")), dict):
            return text
    except ValueError:
        pass
    try:
        arguments = read_whole(text, None, Policy().max_json_depth)
        if arguments.state in (BLANK, BARE, CLOSED) and len(arguments.objects) <= 1:
            return arguments.text
    except ToolstitchError:
        pass
    # Removing the call would orphan its result, and the model should see what it wrote.
    return as_text({"raw_arguments": text})


def _with_conforming_ids(view: RequestView, request: Json, form: str) -> Json:
    if form == "keep" or not view.is_whole(request):
        # The upstream knows the calls that it has stored by the ids that they have there.
        return request
    if form == "kimi":
        numbers = count()
        return with_new_ids(view, request, lambda call: f"functions.{call.name}:{next(numbers)}")
    if form in _CONFORMS:
        return with_new_ids(view, request, lambda call: _conforming(call.id, form), lambda old: _conforming(old, form))
    return request


def with_new_ids(
    view: RequestView, request: Json, new_id: Callable[[PastCall], str], for_a_stray: Rename = str
) -> Json:
    """Give each past call a new id, in the call and its result alike."""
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

    return view.map_calls(request, of_calls, of_result)


def _conforming(call_id: str, form: str) -> str:
    if _CONFORMS[form](call_id):
        return call_id
    # A hash, because ids that are cut short collide.
    return nine_characters(int.from_bytes(hashlib.sha256(call_id.encode(errors="surrogatepass")).digest()[:8]))
