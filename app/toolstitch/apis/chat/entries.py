"""`tool_calls` entries: from the upstream's into call fragments, and from calls into the client's."""

from collections.abc import Iterable
from typing import Any

from toolstitch.apis.chat.request import NAME
from toolstitch.base.errors import ToolstitchError
from toolstitch.base.ids import opaque_index
from toolstitch.base.jsonio import Json, as_dict, as_text, is_blank, without
from toolstitch.calls.places import ARGUMENT_KEYS, find_arguments
from toolstitch.model.call import CUSTOM, FUNCTION, Call, CallFragment
from toolstitch.model.events import CallDelta, Event

_USUAL_KEYS = frozenset(("index", "id", "type", "function"))
_FUNCTION_KEYS = frozenset(("name", "arguments"))
_ENTRY_KEYS = frozenset(("index", "id", "type", "function", "custom", "name", "arguments"))
_BODY_KEYS = frozenset(("name", "arguments", "input"))
TEXT_KEYS = {FUNCTION: "arguments", CUSTOM: "input"}


def is_usual(entry: Any) -> bool:
    """Whether an entry has a function's arguments as text, and no field that does not belong."""
    function = entry.get("function") if isinstance(entry, dict) and _USUAL_KEYS.issuperset(entry) else None
    return type(function) is dict and _FUNCTION_KEYS.issuperset(function) and type(function.get("arguments")) is str


def read_entry(entry: Any) -> CallFragment:
    if entry is None:
        return CallFragment()
    if not isinstance(entry, dict) or not isinstance(entry.get("function") or {}, dict):
        raise ToolstitchError("upstream_invalid", "A `tool_calls` entry, or its `function`, is not an object.")
    is_plain = is_usual(entry) and entry.get("type", FUNCTION) == FUNCTION
    kind, body = (FUNCTION, entry["function"]) if is_plain else _kind_and_body(entry)
    name = body.get("name") or entry.get("name") or ""
    if not isinstance(name, str):
        raise ToolstitchError("tool_call_invalid", "A tool call's name is not a string.")
    usual = body.get(TEXT_KEYS.get(kind, ""))
    holders = (body,) if body is entry else (body, entry)
    arguments = find_arguments(holders) if kind == FUNCTION and not is_plain else usual
    call_id = as_text(entry.get("id"))
    return CallFragment(
        opaque_index(entry.get("index")),
        call_id if call_id.strip() else "",
        name if name.strip() else "",
        as_text(arguments),
        kind,
        None if is_plain else _extras(entry, kind, body, arguments) or None,
        is_object=kind == FUNCTION and not isinstance(arguments, str | None),
        is_misplaced=body is entry or arguments is not usual,
    )


def _kind_and_body(entry: Json) -> tuple[str, Json]:
    function = as_dict(entry.get("function"))
    if any(value not in (None, "") for value in function.values()):
        return FUNCTION, function
    if as_dict(entry.get("custom")):
        return CUSTOM, entry["custom"]
    kind = entry.get("type")
    if isinstance(kind, str) and kind not in TEXT_KEYS and isinstance(entry.get(kind), dict):
        # A kind of call that we do not model travels whole among the extras.
        return kind, {"name": kind}
    return FUNCTION, function or entry


def _extras(entry: Json, kind: str, body: Json, arguments: Any) -> Json:
    def unknown(holder: Json, known: frozenset[str]) -> Json:
        fields = {key: value for key, value in holder.items() if key not in known and not is_blank(value)}
        return {key: value for key, value in fields.items() if not (key in ARGUMENT_KEYS and value == arguments)}

    extras = unknown(entry, _ENTRY_KEYS)
    if body is not entry and (more := unknown(body, _BODY_KEYS)):
        extras[kind] = more
    if kind == FUNCTION and as_text(entry.get("type")).endswith("_function"):
        extras["type"] = entry["type"]
    return extras


def call_delta(event: CallDelta, extras_sent: dict[Call, Json], withheld: Iterable[str] = ()) -> Json:
    """A delta with one piece of a call. The first that `extras_sent` has seen of a call gets its id and name."""
    call = event.call
    is_first = call not in extras_sent
    extras = without(_own_extras(call), *withheld)
    entry = _entry(call, event.text, _unsent(extras, extras_sent.get(call, {})), with_identity=is_first)
    extras_sent[call] = extras
    if call.is_legacy:
        return {"function_call": entry["function"]}
    return {"tool_calls": [{"index": call.position, **entry}]}


def whole_entry(call: Call) -> Json:
    return _entry(call, call.text, _own_extras(call), with_identity=True)


def _own_extras(call: Call) -> Json:
    return call.extras if call.source == NAME else {}


def _entry(call: Call, text: str, extras: Json, *, with_identity: bool) -> Json:
    entry: Json = {"id": call.id, "type": call.kind} if with_identity else {}
    entry.update(extras)
    if call.kind in TEXT_KEYS:
        body = {"name": call.declared_name} if with_identity else {}
        entry[call.kind] = {**body, TEXT_KEYS[call.kind]: text, **as_dict(extras.get(call.kind))}
    return entry


def _unsent(fields: Json, sent: Json) -> Json:
    """Each field goes out once, since clients join what repeats."""
    news = {key: value for key, value in fields.items() if key not in sent}
    for key in fields.keys() & sent.keys():
        if isinstance(fields[key], dict) and (inner := _unsent(fields[key], as_dict(sent[key]))):
            news[key] = inner
    return news


def is_bare(entries: Any) -> bool:
    """Whether the entries are one index and its argument text, as we would write them."""
    entry = entries[0] if type(entries) is list and len(entries) == 1 else None
    if entry is None or not is_usual(entry):
        return False
    return len(entry) == 2 and type(entry.get("index")) is int and len(entry["function"]) == 1


def says_only(events: list[Event], entry: Json) -> bool:
    """Whether the events say what a bare entry says."""
    if len(events) != 1 or type(event := events[0]) is not CallDelta or event.call.extras:
        return False
    return bool(event.text == entry["function"]["arguments"] and event.call.position == entry["index"])
