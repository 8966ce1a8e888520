"""Compaction for an upstream that has none: the model writes a summary, which rides in a `compaction` item."""

from toolstitch.apis.responses.request import COMPACTION, NAME, TRIGGER, declared_tools, input_items
from toolstitch.base.errors import bad_request
from toolstitch.base.ids import fresh_id
from toolstitch.base.jsonio import Json, as_dict, as_str, dicts
from toolstitch.model.state import ProviderState, pack, unpack

_PROMPT = (
    "The conversation so far is about to be deleted, and the work will go on from your next message alone. "
    "Write that message now, as notes to yourself. Say what the user wants, with every instruction that still holds; "
    "what has been done and learned, with exact names, paths, commands and values; and what is left to do. "
    "Write only the notes, and call no tool."
)
_PREFACE = "The earlier conversation was replaced by these notes, which you wrote. Carry on from them.\n\n"
# These shape the answer to the conversation, and would spoil its summary.
_NOT_FOR_A_SUMMARY = ("tools", "tool_choice", "parallel_tool_calls", "text", "max_output_tokens")


def asks_for_compaction(request: Json) -> bool:
    return any(item.get("type") == TRIGGER for item in dicts(request.get("input")))


def compaction_request(request: Json) -> Json:
    """A request to `/responses/compact`, as an ordinary one with a trigger."""
    items = input_items(request)
    if not (items or request.get("previous_response_id")):
        raise bad_request("There is nothing to compact. Send `input` or `previous_response_id`.", "input")
    changes: Json = {"input": [*items, {"type": TRIGGER}], "stream": False, "store": False, "background": None}
    return {key: value for key, value in {**request, **changes}.items() if value is not None}


def summary_request(request: Json) -> Json:
    """A request with a trigger, as an ordinary one whose answer is the summary."""
    items = [item for item in request["input"] if as_dict(item).get("type") not in (TRIGGER, "additional_tools")]
    ordinary = {key: value for key, value in request.items() if key not in _NOT_FOR_A_SUMMARY}
    ordinary["input"] = [*items, _user_message(_PROMPT)]
    if any(declared_tools(ordinary)):
        ordinary["tool_choice"] = "none"
    return ordinary


def compaction_item(summary: str) -> Json:
    return {"type": COMPACTION, "encrypted_content": pack(ProviderState(NAME, {"summary": summary}), {})}


def compacted(response: Json) -> Json:
    """The reply of `/responses/compact`, from the response to a trigger."""
    kept = {key: response.get(key) for key in ("created_at", "output", "usage")}
    return {"id": fresh_id("cmp_"), "object": "response.compaction", **kept}


def with_summaries_expanded(request: Json) -> Json:
    """No upstream can read a `compaction` item of ours. The same object if the request holds none."""
    if not any(map(_summary_in, dicts(request.get("input")))):
        return request
    items = [_user_message(_PREFACE + summary) if (summary := _summary_in(item)) else item for item in request["input"]]
    return {**request, "input": items}


def _summary_in(item: object) -> str:
    if not isinstance(item, dict) or item.get("type") != COMPACTION:
        return ""
    carried = unpack(item.get("encrypted_content"))
    return as_str(carried[0].fields.get("summary")) if carried else ""


def _user_message(text: str) -> Json:
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
