"""Finds calls, and their names and arguments, that are not where the Responses API has them."""

from typing import Any

from toolstitch.apis.responses.forms import CALL_FORMS, FUNCTION_CALL, CallForm, call_kind, call_text, with_plain_status
from toolstitch.apis.responses.read.items import Items
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.jsonio import Json, as_dict, as_str, as_text, dicts, dumps, without
from toolstitch.calls.places import ARGUMENT_KEYS, agreed, is_schema, values_under
from toolstitch.model.call import CUSTOM, FUNCTION
from toolstitch.model.context import Context
from toolstitch.model.rules import Rule

_TEXT_KEYS = {FUNCTION: ARGUMENT_KEYS, CUSTOM: ("input", "arguments")}
_HOLDERS = ("function", "custom", "tool_call")
_NO_TEXT: tuple[Any, ...] = (None, "", {}, "{}")


def put_in_place(body: Json) -> Json:
    """The item itself, if nothing in it is misplaced."""
    kind = call_kind(body)
    if kind not in CALL_FORMS:
        return body
    own_key = CALL_FORMS[kind].text_key
    nested = [holder for key in _HOLDERS if (holder := as_dict(body.get(key)))]
    stray_keys = [key for key in _TEXT_KEYS[kind] if key != own_key and _is_text(body.get(key))]
    if not (nested or stray_keys):
        return body
    placed = without(body, *stray_keys, *_HOLDERS)
    holders = [body, *nested]
    if names := [holder["name"] for holder in holders if holder.get("name")]:
        placed["name"] = agreed(names, "names")
    texts = list(filter(_is_text, values_under(holders, _TEXT_KEYS[kind])))
    if texts:
        placed[own_key] = agreed(texts, "sets of arguments")
    return placed


def text_elsewhere(event: Json, form: CallForm) -> str:
    """The text of an arguments event that has none under its own key."""
    keys = ("delta", *_TEXT_KEYS[call_kind({"type": form.item_type})])
    holders = (event, *(as_dict(event.get(key)) for key in _HOLDERS))
    texts = list(filter(_is_text, values_under(holders, keys)))
    return as_text(agreed(texts, "sets of arguments")) if texts else ""


def _is_text(value: Any) -> bool:
    return not is_schema(value) and value not in _NO_TEXT


_PART_TYPES = ("tool_call", "tool_use", FUNCTION_CALL)


def is_call_part(part: object) -> bool:
    return as_dict(part).get("type") in _PART_TYPES


class MessageCalls:
    """Collects calls that stand inside a message. They wait for the turn's end, since each may also come as an item."""

    def __init__(self, context: Context, items: Items) -> None:
        self._context = context
        self._items = items
        # A part comes again with each copy of its message.
        self._waiting: dict[bytes, Json] = {}

    def take_from(self, message: Json, is_done: bool) -> Json:
        """Returns the message without its calls."""
        parts = [*filter(is_call_part, dicts(message.get("content"))), *dicts(message.get("tool_calls"))]
        if not parts:
            return message
        if len(set(map(dumps, parts))) < len(parts):
            raise ToolstitchError("tool_call_ambiguous", "A message holds a call twice. It may be one call or two.")
        for part in parts:
            self.take(part, is_done)
        rest = {key: value for key, value in message.items() if key != "tool_calls"}
        if isinstance(rest.get("content"), list):
            rest["content"] = [part for part in rest["content"] if not is_call_part(part)]
        return rest

    def take(self, part: Json, is_done: bool) -> None:
        self._context.log.note(Rule.CALL_MISPLACED)
        fields = {key: value for key, value in part.items() if key not in ("id", "index", "tool_call_id")}
        call_id = part.get("call_id") or part.get("tool_call_id") or part.get("id")
        body = put_in_place({**fields, "type": FUNCTION_CALL, "call_id": as_str(call_id)})
        if is_done or call_text(body) not in ("", "{}"):
            key = dumps(body)
            self._context.budget.charge(len(key))
            self._waiting[key] = with_plain_status(body)

    def settle(self) -> None:
        for body in self._waiting.values():
            item = self._items.likeness.original_of(body, self._items.tracker.all)
            self._items.close(item or self._items.open(body, None), body)
