"""Provider state: the signatures and reasoning that a provider wants back.

For a client of another API it rides in an opaque field, such as `encrypted_content`. It is encoded there, not secret.
"""

import base64
import json
from typing import Any, NamedTuple

from toolstitch.base.jsonio import Json, as_dict, as_str, dumps, loads

_TAG = "toolstitch.1."
# Packed state that names no source is from this API.
_DEFAULT_SOURCE = "chat"
# The source of reasoning that is only text, and may go to any API.
PLAIN = "text"


class ProviderState(NamedTuple):
    """Opaque fields that a provider wants back. They return only to an upstream of the API `source`."""

    source: str
    fields: Json


def fields_for(api: str, state: ProviderState | None) -> Json:
    """What an upstream of this API may have of the state."""
    return state.fields if state and state.source == api else {}


def plain_reasoning(text: str) -> ProviderState:
    return ProviderState(PLAIN, {"text": text})


def pack(state: ProviderState, calls: Json) -> str:
    """State as one opaque string for a client. `calls` holds the extra fields of the turn's calls, by id."""
    packed = dict(state.fields)
    if state.source != _DEFAULT_SOURCE:
        packed = {"source": state.source, "fields": state.fields}
    if calls:
        packed["calls"] = calls
    return _TAG + base64.urlsafe_b64encode(dumps(packed)).decode()


def is_packed(opaque: Any) -> bool:
    return as_str(opaque).startswith(_TAG)


def unpack(opaque: Any) -> tuple[ProviderState, Json] | None:
    """Undo `pack`. None for another service's content."""
    if not is_packed(opaque):
        return None
    try:
        packed = as_dict(loads(base64.urlsafe_b64decode(opaque[len(_TAG) :])))
    except ValueError:
        return None
    calls = as_dict(packed.pop("calls", None))
    if source := as_str(packed.get("source")):
        return ProviderState(source, as_dict(packed.get("fields"))), calls
    return ProviderState(_DEFAULT_SOURCE, packed), calls


def only_its_text(opaque: Any) -> str:
    """Packed state with nothing left but its reasoning's words, which any upstream may read; "" if it has none."""
    unpacked = unpack(opaque)
    if unpacked is None or unpacked[0].source not in (_DEFAULT_SOURCE, PLAIN):
        return ""
    fields = unpacked[0].fields
    text = as_str(fields.get("text") or fields.get("reasoning_content") or fields.get("reasoning"))
    return text and pack(plain_reasoning(text), {})


def call_key(call_id: Any, name: Any, arguments: str) -> str:
    """What a call's state is remembered by. Ids repeat, so the arguments count too: by value, since clients parse
    them and write them anew."""
    try:
        content = json.loads(arguments or "{}", parse_int=float)
    except (ValueError, RecursionError):
        content = arguments
    return json.dumps([call_id, name, content], sort_keys=True)
