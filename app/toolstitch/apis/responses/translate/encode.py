"""A conversation as a Responses request."""

from toolstitch.apis.responses.forms import CALL_FORMS
from toolstitch.apis.responses.request import NAME
from toolstitch.base.errors import unsupported
from toolstitch.base.jsonio import Json, as_count
from toolstitch.model.call import FUNCTION
from toolstitch.model.conversation import (
    AssistantTurn,
    Content,
    Conversation,
    Entry,
    File,
    Image,
    PastCall,
    Reasoning,
    Text,
    Tool,
    media_in,
)
from toolstitch.model.state import fields_for

# An item's id would make the upstream look it up, and demand the items that stood beside it.
_NOT_REPLAYED = ("id", "status", "call_id", "name", "arguments", "input", "function", "parameters")
_SAMPLING = ("temperature", "top_p", "user")
# The API refuses a lower limit.
_FEWEST_TOKENS = 16


def encode(conversation: Conversation) -> Json:
    request: Json = {"model": conversation.model} if conversation.model else {}
    request.update(_sampling(conversation))
    request.update(conversation.accepted_terms())
    if any(conversation.system):
        request["instructions"] = "\n\n".join(conversation.system)
    request["input"] = encode_entries(conversation.entries)
    # The client holds the history, so the reasoning must come back with the reply.
    request.update(store=False, include=["reasoning.encrypted_content"])
    if conversation.tools:
        request.update(_tool_settings(conversation))
    if conversation.stream:
        request["stream"] = True
    if conversation.max_tokens is not None:
        request["max_output_tokens"] = max(as_count(conversation.max_tokens), _FEWEST_TOKENS)
    if conversation.effort:
        request["reasoning"] = {"effort": conversation.effort}
    if conversation.wants_summary:
        request.setdefault("reasoning", {})["summary"] = "auto"
    if conversation.output_format:
        request["text"] = {"format": conversation.output_format}
    if conversation.verbosity:
        request.setdefault("text", {})["verbosity"] = conversation.verbosity
    return request


def _sampling(conversation: Conversation) -> Json:
    if conversation.sampling.get("stop"):
        raise unsupported(conversation.field_name("stop"), "a stop sequence")
    conversation.dropped += [key for key in conversation.sampling if key not in _SAMPLING]
    return {key: value for key, value in conversation.accepted_sampling().items() if key in _SAMPLING}


def _tool_settings(conversation: Conversation) -> Json:
    settings: Json = {"tools": [_tool(tool) for tool in conversation.tools]}
    if choice := conversation.tool_choice:
        kind = next((tool.kind for tool in conversation.tools if tool.name == choice.name), FUNCTION)
        settings["tool_choice"] = {"type": kind, "name": choice.name} if choice.name else choice.mode
    if conversation.parallel_calls is not None:
        settings["parallel_tool_calls"] = conversation.parallel_calls
    return settings


def _tool(tool: Tool) -> Json:
    fields: Json = {"type": tool.kind, "name": tool.name}
    if tool.description:
        fields["description"] = tool.description
    if tool.kind != FUNCTION:
        return {**fields, "format": tool.parameters or {"type": "text"}}
    # Here alone a tool is strict unless it says otherwise.
    return {**fields, "parameters": tool.parameters or {"type": "object", "properties": {}}, "strict": tool.strict}


def encode_entries(entries: list[Entry]) -> list[Json]:
    items: list[Json] = []
    for entry in entries:
        if isinstance(entry, AssistantTurn):
            items += _assistant_items(entry)
        else:
            items.append({"type": "message", "role": "user", "content": [_part(part) for part in entry.content]})
    return items


def _assistant_items(turn: AssistantTurn) -> list[Json]:
    items: list[Json] = []
    for part in turn.parts:
        if isinstance(part, PastCall):
            items.append(_call(part))
        elif isinstance(part, Reasoning):
            items += _reasoning(part)
        elif part.text:
            phase = {"phase": part.phase} if part.phase else {}
            items.append({"type": "message", "role": "assistant", "content": part.text, **phase})
    return items + [_result(call) for call in turn.calls]


def _own_fields(part: Reasoning | PastCall) -> Json:
    fields = fields_for(NAME, part.state)
    return {key: value for key, value in fields.items() if key not in _NOT_REPLAYED and value is not None}


def _reasoning(reasoning: Reasoning) -> list[Json]:
    fields = _own_fields(reasoning)
    if not (fields.get("encrypted_content") or fields.get("content")):
        # A summary is for people. No model reads it back.
        return []
    return [{"summary": [], **fields, "type": "reasoning"}]


def _call(call: PastCall) -> Json:
    form = CALL_FORMS[call.kind]
    identity = {"type": form.item_type, "call_id": call.id, "name": call.name}
    return {**_own_fields(call), **identity, form.text_key: call.arguments}


def _result(call: PastCall) -> Json:
    output = [_part(part) for part in call.result] if media_in(call.result) else call.result_text
    return {"type": f"{CALL_FORMS[call.kind].item_type}_output", "call_id": call.id, "output": output}


def _part(part: Content) -> Json:
    if isinstance(part, Text):
        return {"type": "input_text", "text": part.text}
    if isinstance(part, Image):
        return {"type": "input_image", "image_url": part.url, "detail": part.detail or "auto"}
    if isinstance(part, File) and part.url_field:
        return {"type": "input_file", "file_url": part.data}
    if isinstance(part, File):
        return {"type": "input_file", "filename": part.name or "file", "file_data": part.data}
    return {"type": "input_audio", "input_audio": {"data": part.data, "format": part.format}}
