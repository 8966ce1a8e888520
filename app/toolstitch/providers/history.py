"""The rules that put a request's history into the form that a provider takes.

Each is written once, over a `RequestView`, and holds for every API. To add one, write a function here and list it in
`HISTORY_RULES`.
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
from toolstitch.model.facts import RequestFacts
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


@dataclass(frozen=True, slots=True)
class Rule:
    """One rewrite of a request."""

    # It is asked once for each set of quirks and API.
    is_asked_for: Callable[[RequestView, Quirks], object]
    apply: Callable[[RequestView, Json, Quirks], Json]
    # Whether the request's facts show that there is nothing to change, which saves a pass over its history.
    is_met: Callable[[RequestFacts, Quirks], bool] | None = None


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


def _without_empty_calls(view: RequestView, request: Json, _: Quirks) -> Json:
    return view.with_history(request, _map_the_models(view, view.history(request), view.without_empty_calls))


def _has_rules_for_entries(_: RequestView, quirks: Quirks) -> bool:
    drops_reasoning = "drop" in (quirks.reasoning_content, quirks.reasoning_details)
    changes_fields = (quirks.reasoning_field, quirks.assistant_content) != ("keep", "keep")
    return drops_reasoning or changes_fields or bool(quirks.message_fields or quirks.message_rules)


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


def _paired(view: RequestView, request: Json, _: Quirks) -> Json:
    """Follow each turn at once with one result for each call, wherever the client left it.

    A further result joins its call's, as it does in a translated request.
    """
    if not view.is_whole(request):
        return request
    places: list[_Place] = []
    # Ids may repeat between turns; a result belongs to the latest turn that has its id.
    place_of: dict[str, _Place] = {}
    for segment in view.segments(view.history(request)):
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
    return view.with_history(request, view.entries_of(ordered))


def _without_images(view: RequestView, request: Json, _: Quirks) -> Json:
    return view.with_history(request, [view.with_text_for_images(entry, _NO_IMAGE) for entry in view.history(request)])


def _with_images_after_results(view: RequestView, request: Json, _: Quirks) -> Json:
    def moved(results: list[Json]) -> tuple[list[Json], list[Json]]:
        images = [image for result in results for image in view.images_in(result.get(view.result_key))]
        if not images:
            return results, []
        results = [view.with_text_for_images(result, _IMAGE_MOVED) for result in results]
        return results, [view.text(_IMAGE_ARRIVES), *images]

    return view.with_history(request, view.map_results(view.history(request), moved))


def _alternating(view: RequestView, request: Json, _: Quirks) -> Json:
    """Merge neighbours of one role, and have the model speak between a result and the user."""
    ordered: list[Json] = []
    for _role, neighbours in groupby(view.history(request), lambda entry: entry.get("role")):
        for entry in view.as_one_turn(list(neighbours)):
            is_the_users = entry.get("role") == "user" and not view.is_result(entry)
            if is_the_users and ordered and view.is_result(ordered[-1]):
                ordered.append(view.assistant(_BETWEEN_RESULT_AND_USER))
            ordered.append(entry)
    return view.with_history(request, ordered)


def _with_object_arguments(view: RequestView, request: Json, _: Quirks) -> Json:
    """Make each past call's arguments a JSON object, since one that is not fails every later turn."""
    past = view.past_arguments(request)
    if past and all(map(_is_object_text, past)):
        return request

    def as_objects(call: PastCall) -> PastCall:
        return replace(call, arguments=_as_object_text(call.arguments)) if call.kind == FUNCTION else call

    return view.map_calls(request, lambda calls: list(map(as_objects, calls)))


def _is_object_text(text: str) -> bool:
    try:
        return isinstance(loads(text.encode(errors="surrogatepass")), dict)
    except ValueError:
        return False


def _as_object_text(text: str) -> str:
    if _is_object_text(text):
        return text
    try:
        arguments = read_whole(text, None, Policy().max_json_depth)
        if arguments.state in (BLANK, BARE, CLOSED) and len(arguments.objects) <= 1:
            return arguments.text
    except ToolstitchError:
        pass
    # Removing the call would orphan its result, and the model should see what it wrote.
    return as_text({"raw_arguments": text})


def _with_conforming_ids(view: RequestView, request: Json, quirks: Quirks) -> Json:
    if not view.is_whole(request):
        # The upstream knows the calls that it has stored by the ids that they have there.
        return request
    form = quirks.call_ids
    if form == "kimi":
        numbers = count()
        return with_new_ids(view, request, lambda call: f"functions.{call.name}:{next(numbers)}")
    return with_new_ids(view, request, lambda call: _conforming(call.id, form), lambda old: _conforming(old, form))


def _has_conforming_ids(facts: RequestFacts, quirks: Quirks) -> bool:
    conforms = _CONFORMS.get(quirks.call_ids)
    return conforms is not None and facts.survey.is_orderly and all(map(conforms, facts.past_call_ids))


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


def _is_orderly(facts: RequestFacts, _: Quirks) -> bool:
    return facts.survey.is_orderly


def _has_one_system_prompt(facts: RequestFacts, _: Quirks) -> bool:
    return not facts.survey.has_other_system


# In the order in which they apply.
HISTORY_RULES = (
    Rule(lambda _, quirks: quirks.billing_line == "drop", lambda view, request, _: view.without_billing_line(request)),
    Rule(
        lambda view, quirks: quirks.system_messages == "single" and view.system_key,
        _with_one_system_prompt,
        _has_one_system_prompt,
    ),
    Rule(
        lambda _, quirks: quirks.empty_tools == "omit",
        _without_empty_calls,
        lambda facts, _: not facts.survey.has_empty_calls,
    ),
    Rule(_has_rules_for_entries, _with_accepted_entries),
    # Where the system prompt is a message, the rules for messages come first.
    Rule(
        lambda view, quirks: quirks.system_messages == "single" and not view.system_key,
        _with_one_system_prompt,
        _has_one_system_prompt,
    ),
    Rule(lambda _, quirks: quirks.tool_results == "paired", _paired, _is_orderly),
    Rule(lambda _, quirks: quirks.images == "placeholder", _without_images),
    Rule(lambda _, quirks: quirks.images == "user_only", _with_images_after_results, _is_orderly),
    Rule(lambda _, quirks: quirks.role_order == "alternate", _alternating),
    Rule(
        lambda _, quirks: quirks.history_arguments == "object",
        _with_object_arguments,
        lambda facts, _: not facts.survey.has_argument_text,
    ),
    Rule(lambda _, quirks: quirks.call_ids not in ("keep", "restore"), _with_conforming_ids, _has_conforming_ids),
)
