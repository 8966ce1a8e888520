"""Take out of a Responses request the proxy's marks, and the reasoning and ids that its upstream must not get."""

from collections.abc import Collection
from itertools import groupby

from toolstitch.apis.responses.request import is_reference, is_the_models
from toolstitch.base.jsonio import Json, as_dict, as_str, without
from toolstitch.model.api import Destination
from toolstitch.model.provenance import CARRIED_PREFIX, MARK_PREFIX, OWN_UPSTREAM, scope_in
from toolstitch.model.state import only_its_text


def without_marks(request: Json, destination: Destination) -> Json:
    """The request with only the state that its destination can read; the same object if it has no other."""
    items = request.get("input")
    if not isinstance(items, list):
        return request
    kept: list[Json] = []
    for is_a_turn, run in groupby(items, _is_in_a_turn):
        turn = list(run)
        kept += _cleaned(turn, destination.scopes, destination.is_translated) if is_a_turn else turn
    return request if kept == items else {**request, "input": kept}


def _cleaned(turn: list[Json], scopes: Collection[str], is_translated: bool) -> list[Json]:
    """OpenAI refuses an item that has its id and lacks the reasoning before it, or the item after it."""
    marks = [at for at, item in enumerate(turn) if _scope_of(item)]
    last = marks[-1] if marks else -1
    earlier = [item for item in turn[: last + 1] if not _is_reasoning(item)]
    accepted = turn[last + 1 :]
    # The client may hold that attempt's words in place of the accepted one's, or calls that were carried over.
    is_mixed = bool(earlier) or any(as_str(item.get("id")).startswith(CARRIED_PREFIX) for item in accepted)
    if (_scope_of(turn[last]) if marks else OWN_UPSTREAM) not in scopes:
        accepted = [kept for item in accepted for kept in _for_another_upstream(item, is_translated)]
    elif is_mixed or (marks and not any(map(_is_reasoning, accepted))):
        accepted = [_without_id(item) for item in accepted if _stands_alone(item)]
    words = [_without_id(item) for item in earlier if not is_reference(item)]
    # Messages wants a turn's thinking first, and every API wants it ahead of a call that was mended.
    has_call = any("call_id" in item for item in words)
    if (is_translated or has_call) and accepted and _is_reasoning(accepted[0]):
        return [accepted[0], *words, *accepted[1:]]
    return [*words, *accepted]


def _for_another_upstream(item: Json, is_translated: bool) -> list[Json]:
    if not _is_reasoning(item):
        is_hosted = as_str(item.get("type")).endswith("_call") and "call_id" not in item
        return [] if is_hosted else [_without_id(item)]
    text = only_its_text(item.get("encrypted_content")) if is_translated else ""
    return [{**item, "encrypted_content": text}] if text else []


def _stands_alone(item: Json) -> bool:
    return item.get("type") != "reasoning" or bool(item.get("encrypted_content") or item.get("content"))


def _without_id(item: Json) -> Json:
    """Only the items that a client may write itself can do without."""
    is_writable = item.get("type") in (None, "message", "reasoning", "function_call", "custom_tool_call")
    return without(item, "id") if is_writable and not is_reference(item) else item


def _scope_of(item: Json) -> str:
    item_id = as_str(item.get("id"))
    if item_id.startswith(MARK_PREFIX):
        return item_id.removeprefix(MARK_PREFIX).partition("_")[0]
    return scope_in(item.get("encrypted_content"))


def _is_reasoning(item: Json) -> bool:
    return item.get("type") == "reasoning" or (is_reference(item) and as_str(item.get("id")).startswith("rs_"))


def _is_in_a_turn(item: object) -> bool:
    return is_the_models(as_dict(item)) or is_reference(as_dict(item))
